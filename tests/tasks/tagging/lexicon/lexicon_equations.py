"""Each lexicon encoder's equations in NumPy, for one sentence, with a loop for every sum.

`w` maps a weight's name to its value, `x` is [characters, width], and a word is (first, last, vector, lists, count).
"""

import collections
import itertools

import numpy as np

Word = collections.namedtuple("Word", "first last vector lists count")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(axis=0)


def leaky(x, slope):
    return np.where(x > 0, x, slope * x)


def dense(w, name, *parts):
    return np.concatenate(parts, axis=-1) @ w[f"{name}/kernel"] + w[f"{name}/bias"]


def norm(w, name, x):
    return (x - x.mean()) / x.std() * w[f"{name}/LayerNorm/gamma"] + w[f"{name}/LayerNorm/beta"]


def under(w, scope):
    return {name.removeprefix(f"{scope}/"): value for name, value in w.items() if name.startswith(f"{scope}/")}


def lstm(w, x):
    h = c = np.zeros(len(w["lstm_cell/recurrent_kernel"]))
    states = []
    for row in x:
        i, f, g, o = np.split(dense(w, "lstm_cell", row) + h @ w["lstm_cell/recurrent_kernel"], 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        states.append(h := sigmoid(o) * np.tanh(c))
    return np.array(states)


def both_ways(direction, w, x, words=()):
    mirrored = [word._replace(first=len(x) - 1 - word.last, last=len(x) - 1 - word.first) for word in words]
    forward, backward = (
        direction(under(w, "forward"), x, words, 0),
        direction(under(w, "backward"), x[::-1], mirrored, 1),
    )
    return np.concatenate([forward, backward[::-1]], axis=-1)


def bilstm(w, x):
    return both_ways(lambda w, x, *_: lstm(w, x), w, x)


def lattice(w, x, words, config):
    def direction(w, x, words, half):
        h, c = ({-1: np.zeros(config.size)} for _ in range(2))
        for e, row in enumerate(x):
            i, o, g = np.split(dense(w, "character", row) + h[e - 1] @ w["character/recurrent_kernel"], 3)
            gates, cells = [sigmoid(i)], [np.tanh(g)]
            for word in (word for word in words if word.last == e):
                own = dense(w, "word", np.split(word.vector, 2)[half]) + h[word.first] @ w["word/recurrent_kernel"]
                i, f, g = np.split(own, 3)
                cells.append(sigmoid(f) * c[word.first] + sigmoid(i) * np.tanh(g))
                gates.append(sigmoid(dense(w, "share", row) + cells[-1] @ w["share/recurrent_kernel"]))
            if len(cells) == 1:
                c[e] = (1 - gates[0]) * c[e - 1] + gates[0] * cells[0]
            else:
                c[e] = (softmax(np.array(gates)) * cells).sum(axis=0)
            h[e] = sigmoid(o) * np.tanh(c[e])
        return np.array([h[e] for e in range(len(x))])

    return both_ways(direction, w, x, words)


def wc_lstm(w, x, words, config):
    def summary(w, ending):
        if not ending:
            return w["no_word"]
        vectors = np.array([word.vector for word in sorted(ending, key=lambda word: word.last - word.first)])
        if config.strategy == "attention":
            return softmax(np.tanh(vectors @ w["attention/kernel"]) @ w["attention/query_kernel"][:, 0]) @ vectors
        return {"shortest": vectors[0], "longest": vectors[-1], "mean": vectors.mean(axis=0)}[config.strategy]

    def direction(w, x, words, _):
        return lstm(w, np.hstack([x, [summary(w, [word for word in words if word.last == e]) for e in range(len(x))]]))

    return both_ways(direction, w, x, words)


def soft_lexicon(w, x, words, config):
    rows = []
    for at, row in enumerate(x):
        pools = [
            [word for word in words if word.first == at < word.last],
            [word for word in words if word.first < at < word.last],
            [word for word in words if word.first < at == word.last],
            [word for word in words if word.first == at == word.last],
        ]
        pools = [[(word.count + 1, word.vector) for word in pool] or [(1, w["no_word"])] for pool in pools]
        total = sum(z for pool in pools for z, _ in pool)
        rows.append(np.concatenate([row, *(4 / total * sum(z * vector for z, vector in pool) for pool in pools)]))
    return bilstm(w, rows)


def multi_digraph(w, x, words, config):
    n, lists = len(x), config.gazetteers
    edges = [{(at, at + 1) for at in range(n - 1)}] + [set() for _ in range(lists)]
    for word in words:
        for number in word.lists:
            path = [n + number, *range(word.first, word.last + 1), n + lists + number]
            edges[1 + number] |= set(itertools.pairwise(path))
    types = [kind for pairs in edges for kind in (pairs, {(to, source) for source, to in pairs})]
    h = np.vstack([dense(w, "first_states", x), w["terminals"]])
    for _ in range(2):
        messages = np.zeros([len(types), *h.shape])
        for k, pairs in enumerate(types):
            for source, to in pairs:
                messages[k, to] += sigmoid(w["contributions"][k]) * dense(w, f"message_{k}", h[source])
        z, r = np.split(sigmoid(dense(w, "cell/gates", *messages, h)), 2, axis=1)
        h = (1 - z) * h + z * np.tanh(dense(w, "cell/candidate", *messages, r * h))
    return bilstm(under(w, "layer_1"), bilstm(under(w, "layer_0"), h[:n]))


def cgn(w, x, words, config):
    def attend(w, h, links):
        heads = []
        for values, a in zip(np.split(h @ w["kernel"], len(w["score_kernel"]), axis=1), w["score_kernel"], strict=True):
            rows = []
            for i in range(len(h)):
                seen = [j for j in range(len(h)) if i == j or (i, j) in links or (j, i) in links]
                scores = [leaky(np.concatenate([values[i], values[j]]) @ a.T.ravel(), 0.1) for j in seen]
                rows.append(softmax(np.array(scores)) @ values[seen])
            heads.append(np.where(np.array(rows) > 0, rows, np.expm1(rows)))
        return np.hstack(heads)

    n, numbered = len(x), list(enumerate(words, len(x)))
    chain = {(at, at + 1) for at in range(n - 1)}
    graphs = {
        "containing": {(node, at) for node, word in numbered for at in range(word.first, word.last + 1)},
        "transition": chain
        | {(node, at) for node, word in numbered for at in (word.first - 1, word.last + 1) if 0 <= at < n}
        | {(node, other) for node, word in numbered for other, after in numbered if word.last + 1 == after.first},
        "lattice": chain | {(node, at) for node, word in numbered for at in (word.first, word.last)},
    }
    outputs = [bilstm(w, x)]
    nodes = np.vstack([outputs[0], *(word.vector for word in words)])
    for name, links in graphs.items():
        outputs.append(
            attend(under(w, f"{name}/layer_1"), attend(under(w, f"{name}/layer_0"), nodes, links), links)[:n]
        )
    return np.hstack(outputs)


def lgn(w, x, words, config):
    def attend(w, name, query, seen):
        heads = np.zeros([10, 20])
        if len(seen):
            q = dense(w, f"{name}/query", query).reshape(10, 20)
            k = (np.array(seen) @ w[f"{name}/key/kernel"]).reshape(-1, 10, 20)
            v = dense(w, f"{name}/value", np.array(seen)).reshape(-1, 10, 20)
            heads = (softmax((k * q).sum(axis=2) / 20**0.5)[..., None] * v).sum(axis=0)
        return norm(w, name, query + leaky(dense(w, f"{name}/merge", heads.ravel()), 0.01))

    def cell(w, name, kept, *others):
        candidate, *gates = np.split(dense(w, name, *kept, *others), len(kept) + 2)
        return (softmax(sigmoid(np.array(gates))) * [np.tanh(candidate), *kept]).sum(axis=0)

    def direction(w, x, words, _):
        nodes, edges = list(lstm(w, x)), [word.vector for word in words]
        whole = np.mean(nodes, axis=0) + (np.mean(edges, axis=0) if edges else 0)
        totals, snapshots = np.array([*nodes, *edges, whole]), [nodes]
        for name in (f"round_{number}" for number in range(4)):
            summary = attend(w, f"{name}/all_nodes", whole, nodes), attend(w, f"{name}/all_edges", whole, edges)
            outputs = []
            for at, node in enumerate(nodes):
                arriving = [
                    np.concatenate([edge, nodes[word.first], w["lengths"][min(at - word.first, 4)]])
                    for word, edge in zip(words, edges, strict=True)
                    if word.last == at
                ]
                message = attend(w, f"{name}/node", node, [w["dummy_edge"], *arriving])
                outputs.append(cell(w, "node_cell", [node, nodes[at - 1] if at else 0 * node], message, *summary))
            for word, edge in zip(words, edges, strict=True):
                roles = w["roles"][[0, *[1] * (word.last - word.first - 1), 2]]
                message = attend(w, f"{name}/edge", edge, np.hstack([nodes[word.first : word.last + 1], roles]))
                outputs.append(cell(w, "edge_cell", [edge], message, *summary))
            totals += [*outputs, cell(w, "global_cell", [whole], *summary)]
            *states, whole = (norm({f"/{k}": v for k, v in w.items()}, "", total) for total in totals)
            nodes, edges = states[: len(x)], states[len(x) :]
            snapshots.append(nodes)
        return np.stack(snapshots, axis=1)

    return np.array(
        [softmax(sigmoid(dense(w, "pooling", five)))[:, 0] @ five for five in both_ways(direction, w, x, words)]
    )
