"""The layers that turn hidden states into logits, which are float32 in any precision."""

import tensorflow as tf

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.layers import Dense, LayerNorm, ScopedLayer, activate


class Pooler(ScopedLayer):
    def __init__(self, config: BertConfig) -> None:
        super().__init__(config, "bert/pooler")
        self.dense = Dense(config, f"{self.scope}/dense", config.hidden_size, config.hidden_size)

    def call(self, first_states: tf.Tensor) -> tf.Tensor:
        return tf.tanh(self.dense(first_states))


class MaskedLmHead(ScopedLayer):
    def __init__(self, config: BertConfig) -> None:
        super().__init__(config, "cls/predictions")
        self.dense = Dense(config, f"{self.scope}/transform/dense", config.hidden_size, config.hidden_size)
        self.norm = LayerNorm(config, f"{self.scope}/transform/LayerNorm")
        sizes = {"output_bias": config.vocab_size, "output_bias_ADD": config.added_vocab_size}
        self.biases = [self.variable(name, size) for name, size in sizes.items() if size]

    def call(self, states: tf.Tensor, word_tables: list[tf.Variable]) -> tf.Tensor:
        """[tokens, hidden] -> [tokens, vocabulary]. The decoder is the embedding table itself."""
        transformed = self.norm(activate(self.dense(states), self.config))
        products = [tf.matmul(transformed, tf.cast(table, states.dtype), transpose_b=True) for table in word_tables]
        return tf.nn.bias_add(tf.cast(tf.concat(products, axis=-1), tf.float32), tf.concat(list(self.biases), axis=0))


class ClassHead(ScopedLayer):
    """A linear head, stored [classes, hidden] as Google stores all of them."""

    def __init__(self, config: BertConfig, scope: str, classes: int, inputs: int | None = None) -> None:
        super().__init__(config, scope)
        self.kernel = self.variable("output_weights", classes, inputs or config.hidden_size)
        self.bias = self.variable("output_bias", classes)

    def call(self, states: tf.Tensor) -> tf.Tensor:
        return tf.nn.bias_add(tf.matmul(tf.cast(states, tf.float32), self.kernel, transpose_b=True), self.bias)
