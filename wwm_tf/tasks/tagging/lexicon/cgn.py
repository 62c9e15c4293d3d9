"""The collaborative graph network (Sui et al. 2019): attention over three graphs of characters and words."""

import tensorflow as tf

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys, dropped
from wwm_tf.modeling.layers import ScopedLayer
from wwm_tf.tasks.tagging.head import LexiconConfig
from wwm_tf.tasks.tagging.lexicon.base import SCOPE, WordVectors
from wwm_tf.tasks.tagging.lexicon.matches import Matches, masked_softmax
from wwm_tf.tasks.tagging.recurrent import BidirectionalRnn

GRAPHS = ("containing", "transition", "lattice")
_HEADS, _HEAD_SIZE, _SLOPE = 3, 30, 0.1


class Cgn(ScopedLayer):
    """The tagger's linear layer over these outputs is the paper's fusion by matrices."""

    def __init__(self, config: BertConfig, lexicon: LexiconConfig, inputs: int, tags: int) -> None:
        super().__init__(config, SCOPE)
        size = 2 * lexicon.size
        self.words = WordVectors(config, lexicon, size)
        self.lstm = BidirectionalRnn(config, SCOPE, inputs, lexicon.size)
        self.lower = [_GraphAttention(config, f"{SCOPE}/{name}/layer_0", size, _HEADS, _HEAD_SIZE) for name in GRAPHS]
        width = _HEADS * _HEAD_SIZE
        self.upper = [_GraphAttention(config, f"{SCOPE}/{name}/layer_1", width, 1, tags) for name in GRAPHS]
        self.output_size = size + len(GRAPHS) * tags

    def call(self, states: tf.Tensor, matches: Matches, keys: DropoutKeys | None) -> tf.Tensor:
        characters = self.lstm(states, matches.layout)
        nodes = tf.concat([dropped(characters, self.config, keys), self.words(matches, keys)], axis=1)
        layers = zip(self.lower, self.upper, _graphs(matches), strict=True)
        outputs = [upper(lower(nodes, graph), graph)[:, : matches.width] for lower, upper, graph in layers]
        return tf.concat([characters, *outputs], axis=-1)


class _GraphAttention(ScopedLayer):
    def __init__(self, config: BertConfig, scope: str, inputs: int, heads: int, size: int) -> None:
        super().__init__(config, scope)
        self._heads = heads
        self.kernel = self.variable("kernel", inputs, heads * size)
        self.scorer = self.variable("score_kernel", heads, size, 2)  # One column for queries, one for keys.

    def call(self, nodes: tf.Tensor, graph: tf.Tensor) -> tf.Tensor:
        values = tf.stack(tf.split(tf.einsum("bni,io->bno", nodes, self.kernel), self._heads, axis=-1), axis=1)
        # This avoids matmul, because oneDNN's reads stray memory when it broadcasts a single head over the batch.
        queries, keys = tf.unstack(tf.einsum("bhni,hio->bhno", values, self.scorer), 2, axis=-1)  # [batch, heads, n]
        weights = masked_softmax(tf.nn.leaky_relu(queries[..., None] + keys[:, :, None], _SLOPE), graph[:, None])
        return tf.nn.elu(tf.concat(tf.unstack(tf.matmul(weights, values), self._heads, axis=1), axis=-1))


def _graphs(matches: Matches) -> list[tf.Tensor]:
    """Returns undirected graphs with self-loops, each [batch, nodes, nodes]. Characters come before words."""
    firsts, lasts, is_character, places = matches.firsts, matches.lasts, matches.is_character, tf.range(matches.width)
    neighbours = (places[:, None] + 1 == places) & is_character[:, None]
    abutting = (lasts[:, :, None] + 1 == firsts[:, None]) & matches.is_real[:, :, None] & matches.is_real[:, None]

    def graph(characters: tf.Tensor, across: tf.Tensor, words: tf.Tensor) -> tf.Tensor:
        rows = ([characters, across], [tf.linalg.matrix_transpose(across), words])
        links = tf.concat([tf.concat(row, axis=2) for row in rows], axis=1)
        return links | tf.linalg.matrix_transpose(links) | tf.eye(tf.shape(links)[1], dtype=tf.bool)

    return [
        graph(tf.zeros_like(neighbours), matches.between(firsts, lasts), tf.zeros_like(abutting)),
        graph(neighbours, matches.at(firsts - 1) | matches.at(lasts + 1), abutting),
        graph(neighbours, matches.at(firsts) | matches.at(lasts), tf.zeros_like(abutting)),
    ]
