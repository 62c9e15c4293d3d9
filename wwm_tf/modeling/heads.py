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
        self.biases = [self.variable(f"output_bias{suffix}", size) for suffix, size in config.vocabulary_parts.items()]

    def call(self, states: tf.Tensor, word_tables: list[tf.Variable]) -> tf.Tensor:
        """[tokens, hidden] -> [tokens, vocabulary]. The decoder is the embedding table itself."""
        transformed = self.norm(activate(self.dense(states), self.config))
        products = [tf.matmul(transformed, tf.cast(table, states.dtype), transpose_b=True) for table in word_tables]
        return tf.nn.bias_add(tf.cast(tf.concat(products, axis=-1), tf.float32), tf.concat(list(self.biases), axis=0))


class ClassHead(ScopedLayer):
    """A linear head. Its kernel is stored as [classes, hidden], as in Google's checkpoints."""

    def __init__(
        self, config: BertConfig, scope: str, classes: int, inputs: int | None = None, bias: float = 0
    ) -> None:
        super().__init__(config, scope)
        self.kernel = self.variable("output_weights", classes, inputs or config.hidden_size)
        self.bias = self.variable("output_bias", classes, value=bias)

    def call(self, states: tf.Tensor) -> tf.Tensor:
        return tf.nn.bias_add(tf.matmul(tf.cast(states, tf.float32), self.kernel, transpose_b=True), self.bias)


class ExtraHead(ClassHead):
    """The hook through which a variant adds a loss to pre-training. Sums and counts are those of an `Objective`."""

    def positions(self, batch: dict[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the positions whose states it reads, and which of them count. Both are [batch, slots]."""
        raise NotImplementedError

    def counts(self, batch: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        raise NotImplementedError

    def sums(self, batch: dict[str, tf.Tensor], logits: tf.Tensor) -> dict[str, tf.Tensor]:
        raise NotImplementedError

    def summarize(self, metrics: dict[str, float]) -> dict[str, float]:
        """Returns all the metrics as they are to be reported."""
        return metrics


def loss_and_accuracy(name: str, logits: tf.Tensor, labels: tf.Tensor, weights: tf.Tensor) -> dict[str, tf.Tensor]:
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
    is_correct = tf.argmax(logits, axis=-1, output_type=tf.int32) == labels
    return {
        f"{name}_loss": tf.reduce_sum(weights * losses),
        f"{name}_accuracy": tf.reduce_sum(weights * tf.cast(is_correct, tf.float32)),
    }
