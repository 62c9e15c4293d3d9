"""BERT's embeddings and its stack of layers."""

import tensorflow as tf

from wwm_tf.errors import UserError
from wwm_tf.modeling import packing
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.embeddings import Embeddings
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.modeling.layers import ScopedLayer
from wwm_tf.modeling.layout import LENGTH_MULTIPLE, CompactLayout, Layout, layout_of, round_up
from wwm_tf.modeling.transformer import TransformerLayer

Batch = dict[str, tf.Tensor]

_MIN_FUSED_HIDDEN_SIZE = 256  # A smaller model's whole step is quicker than compiling kernels for its shape.
_UNSEEN_SCORE = -10000.0


class BertEncoder(ScopedLayer):
    """Turns input_ids, input_mask and segment_ids, each [batch, length], into hidden states.

    A variant may take further features. With position_ids, a row holds several examples, and each sees only
    itself. Dropout is on only with `keys`.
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
        """Every layer's states, each [batch, length, hidden], with zeros for padding."""
        layout = layout or self.layout(inputs["input_mask"] > 0)
        states = self._run(inputs, layout, self.transformer_layers, keys)
        return [layout.to_grid(layer_states) for layer_states in states[1:]]

    def last_states(self, inputs: Batch, keys: DropoutKeys | None = None) -> tuple[tf.Tensor, Layout]:
        """The last layer's states, [tokens, hidden], and their layout, which may lack the last padding columns."""
        layout = self.layout(self._trimmed(inputs["input_mask"] > 0))
        return self._run(inputs, layout, self.transformer_layers, keys)[-1], layout

    def states_at(
        self, inputs: Batch, positions: tf.Tensor, wanted: Layout, keys: DropoutKeys | None = None
    ) -> tf.Tensor:
        """The last layer's states at `positions` [batch, count], flat as `wanted` lays them out.

        The last layer is computed only there, which spares most of its work.
        """
        layout = self.layout(self._trimmed(inputs["input_mask"] > 0))
        *lower_layers, last_layer = self.transformer_layers
        context = self._run(inputs, layout, lower_layers, keys)[-1]
        readers = tf.gather(context, wanted.flatten(layout.rows_at(positions)))
        offsets = _score_offsets(inputs, layout, positions)
        return last_layer(readers, wanted, context, layout, offsets, last_layer.draw_keys(keys), False)

    def layout(self, is_real: tf.Tensor) -> Layout:
        return layout_of(is_real, self.execution.static_shapes)

    def _trimmed(self, is_real: tf.Tensor) -> tf.Tensor:
        """Cuts off the columns that are padding in every row."""
        if self.execution.static_shapes:
            return is_real
        ends = tf.where(is_real, tf.range(tf.shape(is_real)[1]) + 1, 1)
        return is_real[:, : round_up(tf.reduce_max(ends), LENGTH_MULTIPLE)]

    def _run(
        self, inputs: Batch, layout: Layout, layers: list[TransformerLayer], keys: DropoutKeys | None
    ) -> list[tf.Tensor]:
        """The embeddings, then each layer's states, each [tokens, hidden]."""
        # Only a training run is long enough to repay compiling. With static shapes, the whole step is compiled.
        fuse = self.fuses and keys is not None and isinstance(layout, CompactLayout)
        offsets = _score_offsets(inputs, layout)

        def apply(layer: TransformerLayer, states: tf.Tensor) -> tf.Tensor:
            layer_keys = layer.draw_keys(keys)  # Drawn out here, so that a second computation drops the same values.

            def compute(states: tf.Tensor) -> tf.Tensor:
                return layer(states, layout, states, layout, offsets, layer_keys, fuse)

            return (tf.recompute_grad(compute) if self.execution.recomputes and keys else compute)(states)

        states = [tf.cast(self.embeddings(inputs, layout, keys), self.execution.precision)]
        for layer in layers:
            states.append(apply(layer, states[-1]))
        return states


def _layer(config: BertConfig, index: int) -> TransformerLayer:
    scope = f"bert/encoder/layer_{index}"
    layers = filter(None, (variant.transformer_layer(config, scope) for variant in config.variants))
    return next(layers, None) or TransformerLayer(config, scope)


def is_among(ids: tf.Tensor, wanted: list[int]) -> tf.Tensor:
    return tf.reduce_any(tf.expand_dims(ids, -1) == wanted, axis=-1)


def _score_offsets(inputs: Batch, layout: Layout, reader_positions: tf.Tensor | None = None) -> tf.Tensor:
    """[batch, 1, readers or 1, length]: zero where a reader may look. Every token reads, unless told otherwise."""
    may_see = tf.expand_dims(layout.is_real, 1)  # LiteRT cannot index with None where two sizes vary.
    if "position_ids" in inputs:
        examples = packing.example_numbers(inputs)[:, : layout.length]
        readers = examples if reader_positions is None else tf.gather(examples, reader_positions, batch_dims=1)
        may_see &= readers[:, :, None] == examples[:, None, :]
    return tf.expand_dims(tf.where(may_see, 0.0, _UNSEEN_SCORE), 1)
