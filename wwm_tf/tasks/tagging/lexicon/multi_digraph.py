"""The multi-digraph (Ding et al. 2019): a match is a path from its gazetteer's start node to its end node."""

import tensorflow as tf

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys, dropped
from wwm_tf.modeling.layers import Dense, ScopedLayer
from wwm_tf.modeling.layout import layout_of
from wwm_tf.tasks.tagging.head import LexiconConfig
from wwm_tf.tasks.tagging.lexicon.base import SCOPE
from wwm_tf.tasks.tagging.lexicon.matches import Matches, as_float
from wwm_tf.tasks.tagging.recurrent import BidirectionalRnn

_ROUNDS = 2


class MultiDigraph(ScopedLayer):
    """The nodes are the characters, the gazetteers' start nodes and their end nodes. There are no word vectors."""

    def __init__(self, config: BertConfig, lexicon: LexiconConfig, inputs: int, tags: int) -> None:
        super().__init__(config, SCOPE)
        size, types = lexicon.size, 2 + 2 * lexicon.gazetteers
        self.first_states = Dense(config, f"{SCOPE}/first_states", inputs, size)
        self.terminals = self.variable("terminals", 2 * lexicon.gazetteers, size)
        self.messages = [Dense(config, f"{SCOPE}/message_{index}", size, size) for index in range(types)]
        self.contributions = self.variable("contributions", types, value=1.0)
        self.gates = Dense(config, f"{SCOPE}/cell/gates", (types + 1) * size, 2 * size)
        self.candidate = Dense(config, f"{SCOPE}/cell/candidate", (types + 1) * size, size)
        self.lstms = [BidirectionalRnn(config, f"{SCOPE}/layer_{at}", (at + 1) * size, size) for at in range(2)]
        self.output_size = 2 * size

    def call(self, states: tf.Tensor, matches: Matches, keys: DropoutKeys | None) -> tf.Tensor:
        characters, terminals = matches.layout, tf.tile(self.terminals[None], [tf.shape(states)[0], 1, 1])
        is_node = tf.pad(matches.is_character, [[0, 0], [0, terminals.shape[1]]], constant_values=True)
        layout = layout_of(is_node, matches.static_shapes)  # Only the passing of messages needs the grid.
        first_states = characters.to_grid(self.first_states(characters.flatten(states)))
        nodes = layout.flatten(tf.concat([first_states, terminals], axis=1))
        graphs = [graph for edges in self._edges(matches) for graph in (edges, tf.linalg.matrix_transpose(edges))]
        shares = tf.unstack(tf.sigmoid(self.contributions))
        for _ in range(_ROUNDS):
            received = [
                share * layout.flatten(tf.matmul(graph, layout.to_grid(message(nodes))))
                for share, graph, message in zip(shares, graphs, self.messages, strict=True)
            ]
            updates, resets = tf.split(tf.sigmoid(self.gates(tf.concat([*received, nodes], axis=-1))), 2, axis=-1)
            nodes += updates * (tf.tanh(self.candidate(tf.concat([*received, resets * nodes], axis=-1))) - nodes)
        lower, upper = self.lstms
        states = lower(layout.to_grid(nodes)[:, : matches.width], characters)
        return upper(dropped(states, self.config, keys), characters)

    def _edges(self, matches: Matches) -> list[tf.Tensor]:
        """Returns adjacency matrices, [batch, to, from]: one for neighbours, and then one for each gazetteer."""
        count, width = self.terminals.shape[0] // 2, matches.width

        def by_node(values: tf.Tensor) -> tf.Tensor:
            return tf.pad(values, [[0, 0], [0, 2 * count]])

        def by_gazetteer(mask: tf.Tensor) -> list[tf.Tensor]:
            is_set = tf.sign(tf.matmul(as_float(mask), matches.gazetteer_bits(count)))
            return [by_node(values) for values in tf.unstack(is_set, count, axis=-1)]

        node = tf.range(width + 2 * count)
        steps = as_float(node[:, None] == node + 1)
        edges = [by_node(as_float(matches.is_character))[:, :, None] * steps]
        firsts, lasts = matches.firsts, matches.lasts
        masks = (matches.at(firsts), matches.between(firsts + 1, lasts), matches.at(lasts))
        for index, (begins, continues, ends) in enumerate(zip(*map(by_gazetteer, masks), strict=True)):
            start, end = as_float(node == width + index), as_float(node == width + count + index)
            edges.append(begins[:, :, None] * start + continues[:, :, None] * steps + end[:, None] * ends[:, None])
        return edges
