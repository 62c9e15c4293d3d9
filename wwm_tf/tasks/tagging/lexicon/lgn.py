"""The lexicon-based graph network (Gui et al. 2019): characters are nodes and words are edges, with a global node."""

import tensorflow as tf

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.layers import Dense, LayerNorm, ScopedLayer
from wwm_tf.tasks.tagging.head import LexiconConfig
from wwm_tf.tasks.tagging.lexicon.base import SCOPE, WordVectors, both_ways
from wwm_tf.tasks.tagging.lexicon.matches import WORD_LENGTHS, Matches, as_float, masked_softmax
from wwm_tf.tasks.tagging.recurrent import DIRECTIONS, Lstm

ROUNDS, HEADS, HEAD_SIZE, SLOPE = 4, 10, 20, 0.01
_SMALL_SIZE = 10  # The width of the embeddings of roles and of lengths.
_ROLES = 3


class Lgn(ScopedLayer):
    def __init__(self, config: BertConfig, lexicon: LexiconConfig, inputs: int, tags: int) -> None:
        super().__init__(config, SCOPE)
        self.words = WordVectors(config, lexicon, lexicon.size)
        self.directions = [_Direction(config, f"{SCOPE}/{name}", inputs, lexicon.size) for name in DIRECTIONS]
        self.output_size = 2 * lexicon.size
        self.pooling = Dense(config, f"{SCOPE}/pooling", self.output_size, 1)

    def call(self, states: tf.Tensor, matches: Matches, keys: DropoutKeys | None) -> tf.Tensor:
        snapshots = both_ways(self.directions, states, [self.words(matches, keys)] * 2, matches)
        return tf.reduce_sum(tf.nn.softmax(tf.sigmoid(self.pooling(snapshots)), axis=2) * snapshots, axis=2)


class _Direction(ScopedLayer):
    def __init__(self, config: BertConfig, scope: str, inputs: int, size: int) -> None:
        super().__init__(config, scope)
        self.lstm = Lstm(config, scope, inputs, size)
        self.roles = self.variable("roles", _ROLES, _SMALL_SIZE)
        self.lengths = self.variable("lengths", WORD_LENGTHS, _SMALL_SIZE)
        self.dummy = self.variable("dummy_edge", 2 * size + _SMALL_SIZE)
        seen = {"edge": size + _SMALL_SIZE, "node": 2 * size + _SMALL_SIZE, "all_nodes": size, "all_edges": size}
        self.rounds = [
            {name: _Attention(config, f"{scope}/round_{at}/{name}", size, width) for name, width in seen.items()}
            for at in range(ROUNDS)
        ]
        self.node_cell = _Cell(config, f"{scope}/node_cell", size, kept=2, others=3)
        self.edge_cell = _Cell(config, f"{scope}/edge_cell", size, kept=1, others=3)
        self.global_cell = _Cell(config, f"{scope}/global_cell", size, kept=1, others=2)
        self.norm = LayerNorm(config, f"{scope}/LayerNorm", size)

    def call(self, states: tf.Tensor, edges: tf.Tensor, matches: Matches) -> tf.Tensor:
        """Returns the nodes at the start and after each round, [batch, characters, rounds + 1, size]."""
        nodes = self.lstm(states, matches.layout)
        is_node, is_edge = matches.is_character[:, None], matches.is_real[:, None]
        whole = _mean(nodes, is_node) + _mean(edges, is_edge)  # [batch, 1, size]
        # Each node is copied once for each role. An edge attends to the copies for the roles in its word.
        members = tf.linalg.matrix_transpose(tf.concat(matches.roles(), axis=1))
        arrivals = tf.pad(matches.at(matches.lasts), [[0, 0], [0, 0], [1, 0]], constant_values=True)
        beginnings = as_float(matches.at(matches.firsts))
        lengths = tf.gather(self.lengths, matches.length_ids)
        totals, snapshots = [nodes, edges, whole], [nodes]
        for attend in self.rounds:
            summary = [attend["all_nodes"](whole, nodes, is_node), attend["all_edges"](whole, edges, is_edge)]
            in_roles = tf.concat([_beside(nodes, role) for role in tf.unstack(self.roles)], axis=1)
            arriving = tf.concat([edges, tf.matmul(beginnings, nodes, transpose_a=True), lengths], axis=-1)
            arriving = tf.concat([tf.zeros_like(arriving[:, :1]) + self.dummy, arriving], axis=1)
            previous = tf.pad(nodes, [[0, 0], [1, 0], [0, 0]])[:, :-1]
            outputs = (
                self.node_cell([nodes, previous], _beside(attend["node"](nodes, arriving, arrivals), *summary)),
                self.edge_cell([edges], _beside(attend["edge"](edges, in_roles, members), *summary)),
                self.global_cell([whole], tf.concat(summary, axis=-1)),
            )
            totals = [total + output for total, output in zip(totals, outputs, strict=True)]
            nodes, edges, whole = map(self.norm, totals)
            snapshots.append(nodes)
        return tf.stack(snapshots, axis=2)


class _Attention(ScopedLayer):
    def __init__(self, config: BertConfig, scope: str, size: int, seen_size: int) -> None:
        super().__init__(config, scope)
        self.query = Dense(config, f"{scope}/query", size, HEADS * HEAD_SIZE)
        self.key = self.variable("key/kernel", seen_size, HEADS * HEAD_SIZE)
        self.value = Dense(config, f"{scope}/value", seen_size, HEADS * HEAD_SIZE)
        self.merge = Dense(config, f"{scope}/merge", HEADS * HEAD_SIZE, size)
        self.norm = LayerNorm(config, f"{scope}/LayerNorm", size)

    def call(self, states: tf.Tensor, context: tf.Tensor, may_see: tf.Tensor) -> tf.Tensor:
        """`may_see` is [batch, queries, context]. A query that may see nothing gets zeros from the attention."""
        keys = tf.einsum("bni,io->bno", context, self.key)
        queries, keys, values = map(_split_heads, (self.query(states) * HEAD_SIZE**-0.5, keys, self.value(context)))
        attended = tf.matmul(masked_softmax(tf.matmul(queries, keys, transpose_b=True), may_see[:, None]), values)
        attended = tf.reshape(tf.transpose(attended, [0, 2, 1, 3]), [tf.shape(states)[0], -1, HEADS * HEAD_SIZE])
        attended *= as_float(tf.reduce_any(may_see, axis=-1, keepdims=True))
        return self.norm(states + tf.nn.leaky_relu(self.merge(attended), SLOPE))


class _Cell(ScopedLayer):
    """Mixes a new candidate with the `kept` states, by one gate for each."""

    def __init__(self, config: BertConfig, scope: str, size: int, kept: int, others: int) -> None:
        super().__init__(config, scope)
        self.dense = Dense(config, scope, (kept + others) * size, (kept + 2) * size)

    def call(self, kept: list[tf.Tensor], others: tf.Tensor) -> tf.Tensor:
        candidate, *gates = tf.split(self.dense(tf.concat([*kept, others], axis=-1)), len(kept) + 2, axis=-1)
        shares = [tf.exp(tf.sigmoid(gate)) for gate in gates]
        mixed = [share * state for share, state in zip(shares, [tf.tanh(candidate), *kept], strict=True)]
        return tf.add_n(mixed) / tf.add_n(shares)


def _split_heads(states: tf.Tensor) -> tf.Tensor:
    return tf.transpose(tf.reshape(states, [tf.shape(states)[0], -1, HEADS, HEAD_SIZE]), [0, 2, 1, 3])


def _beside(states: tf.Tensor, *shared: tf.Tensor) -> tf.Tensor:
    """Appends the `shared` vectors to each of the `states`."""
    return tf.concat([states, *(tf.zeros_like(states[..., :1]) + vector for vector in shared)], axis=-1)


def _mean(states: tf.Tensor, is_real: tf.Tensor) -> tf.Tensor:
    weights = as_float(is_real)
    return tf.matmul(weights, states) / tf.maximum(tf.reduce_sum(weights, axis=-1, keepdims=True), 1.0)
