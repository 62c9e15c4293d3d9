"""BERT's embeddings and its stack of layers."""

import tensorflow as tf

from wwm_tf.errors import UserError
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.embeddings import Embeddings
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.modeling.fusion import for_tapes
from wwm_tf.modeling.layers import ScopedLayer
from wwm_tf.modeling.layout import CompactLayout, Layout, layout_of, round_up
from wwm_tf.modeling.recording import record
from wwm_tf.modeling.transformer import TransformerLayer

Batch = dict[str, tf.Tensor]

_MIN_FUSED_HIDDEN_SIZE = 256  # A smaller model's whole step is quicker than compiling kernels for its shape.
_MASKED_SCORE = -10000.0


class BertEncoder(ScopedLayer):
    """Turns input_ids, input_mask and segment_ids, each [batch, length], into hidden states.

    A variant may take further features. With position_ids, a row holds several examples end to end, and each attends
    only to itself. Dropout is on only if `keys` are given.
    """

    def __init__(self, config: BertConfig, execution: Execution = PLAIN) -> None:
        super().__init__(config, "bert")
        if not config.is_bert:
            raise UserError("The model has no BERT layers (num_hidden_layers is 0), so only run_ner.py can use it.")
        self.execution = execution
        self.fuses = config.hidden_size >= _MIN_FUSED_HIDDEN_SIZE
        self.embeddings = Embeddings(config)
        self.transformer_layers = [_layer(config, index) for index in range(config.num_hidden_layers)]

    def call(self, inputs: Batch, keys: DropoutKeys | None = None, layout: Layout | None = None) -> list[tf.Tensor]:
        """Returns every layer's states, each [batch, length, hidden], with zeros for padding."""
        layout = layout or self.layout(inputs["input_mask"] > 0)
        return [layout.to_grid(states) for states in self._run(inputs, layout, None, keys)[1:]]

    def last_states(self, inputs: Batch, keys: DropoutKeys | None = None) -> tuple[tf.Tensor, Layout]:
        """Returns the last layer's states, [tokens, hidden], and their layout, which may omit trailing padding."""
        layout = self._trimmed_layout(inputs)
        return self._run(inputs, layout, None, keys)[-1], layout

    def states_at(
        self, inputs: Batch, positions: tf.Tensor, wanted: Layout, keys: DropoutKeys | None = None
    ) -> tf.Tensor:
        """Computes the last layer only at `positions` [batch, count]. The result is flat, in the layout `wanted`."""
        layout = self._trimmed_layout(inputs)
        context, last_layer = self._run(inputs, layout, -1, keys)[-1], self.transformer_layers[-1]
        queries = tf.gather(context, wanted.flatten(layout.rows_at(positions)))
        offsets = _score_offsets(inputs, layout, positions)
        return record(last_layer(queries, wanted, context, layout, offsets, last_layer.draw_keys(keys), False), wanted)

    def layout(self, is_real: tf.Tensor) -> Layout:
        return layout_of(is_real, self.execution.static_shapes)

    def _trimmed_layout(self, inputs: Batch) -> Layout:
        """Leaves out the columns that are padding in every row, unless shapes must be static."""
        is_real = inputs["input_mask"] > 0
        if self.execution.static_shapes:
            return self.layout(is_real)
        ends = tf.where(is_real, tf.range(tf.shape(is_real)[1]) + 1, 1)
        return self.layout(is_real[:, : round_up(tf.reduce_max(ends))])

    def _run(self, inputs: Batch, layout: Layout, depth: int | None, keys: DropoutKeys | None) -> list[tf.Tensor]:
        """Returns the embeddings and the states of the layers up to `depth`, each [tokens, hidden]."""
        # Only a training run is long enough to gain from compiling. With static shapes, the whole step is compiled.
        fuse = self.fuses and keys is not None and isinstance(layout, CompactLayout)
        offsets = _score_offsets(inputs, layout)

        def apply(layer: TransformerLayer, states: tf.Tensor) -> tf.Tensor:
            layer_keys = layer.draw_keys(keys)  # They are drawn here, so that recomputing drops the same values.

            def compute(states: tf.Tensor) -> tf.Tensor:
                return layer(states, layout, states, layout, offsets, layer_keys, fuse)

            return (for_tapes(tf.recompute_grad(compute)) if self.execution.recomputes and keys else compute)(states)

        states = [record(tf.cast(self.embeddings(inputs, layout, keys), self.execution.precision), layout)]
        for layer in list(self.transformer_layers)[:depth]:
            states.append(record(apply(layer, states[-1]), layout))
        return states


def _layer(config: BertConfig, index: int) -> TransformerLayer:
    scope = f"bert/encoder/layer_{index}"
    layers = filter(None, (variant.transformer_layer(config, scope) for variant in config.variants))
    return next(layers, None) or TransformerLayer(config, scope)


def is_among(ids: tf.Tensor, wanted: list[int]) -> tf.Tensor:
    return tf.reduce_any(tf.expand_dims(ids, -1) == wanted, axis=-1)


def example_numbers(inputs: Batch) -> tf.Tensor:
    """Returns [batch, length]: 1 on the first example of a packed row, 2 on the second, and 0 on padding."""
    if "position_ids" not in inputs:
        return inputs["input_mask"]
    return tf.cumsum(tf.cast(inputs["position_ids"] == 0, tf.int32), axis=1) * inputs["input_mask"]


def _score_offsets(inputs: Batch, layout: Layout, query_positions: tf.Tensor | None = None) -> tf.Tensor:
    """Returns [batch, 1, queries or 1, length], with zero where a query may attend. By default all tokens query."""
    may_attend = tf.expand_dims(layout.is_real, 1)  # LiteRT cannot index with None where two sizes vary.
    if "position_ids" in inputs:
        examples = example_numbers(inputs)[:, : layout.length]
        queries = examples if query_positions is None else tf.gather(examples, query_positions, batch_dims=1)
        may_attend &= queries[:, :, None] == examples[:, None, :]
    return tf.expand_dims(tf.where(may_attend, 0.0, _MASKED_SCORE), 1)
