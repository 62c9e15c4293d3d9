"""BERT's pre-training objective: masked tokens and, for records of pairs, the next sentence."""

import tensorflow as tf

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.encoder import Batch
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.modeling.pretrainer import BertPretrainer


class PretrainingTask:
    def __init__(self, config: BertConfig, next_sentence: bool, execution: Execution = PLAIN) -> None:
        self.model = BertPretrainer(config, execution)
        self._next_sentence = next_sentence
        # Without pairs these get no gradient, and weight decay must not wear them down.
        self.model.pooler.trainable = self.model.next_sentence.trainable = next_sentence

    def counts(self, batch: Batch) -> dict[str, tf.Tensor]:
        counts = {"masked_lm": tf.reduce_sum(batch["masked_lm_weights"])}
        if self._next_sentence:
            counts["next_sentence"] = tf.reduce_sum(self._example_weights(batch))
        return {f"{name}_{kind}": count for name, count in counts.items() for kind in ("loss", "accuracy")}

    def sums(self, batch: Batch, keys: DropoutKeys | None) -> dict[str, tf.Tensor]:
        masked_lm_logits, next_sentence_logits = self.model(batch, keys)
        masks = self.model.mask_layout(batch)
        labels, weights = masks.flatten(batch["masked_lm_ids"]), masks.flatten(batch["masked_lm_weights"])
        sums = _score("masked_lm", masked_lm_logits, labels, weights)
        if self._next_sentence:
            labels, weights = batch["next_sentence_labels"], self._example_weights(batch)
            sums |= _score("next_sentence", next_sentence_logits, labels, weights)
        return sums

    def _example_weights(self, batch: Batch) -> tf.Tensor:
        return tf.cast(self.model.examples(batch)[1], tf.float32)


def _score(name: str, logits: tf.Tensor, labels: tf.Tensor, weights: tf.Tensor) -> dict[str, tf.Tensor]:
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
    is_right = tf.argmax(logits, axis=-1, output_type=tf.int32) == labels
    return {
        f"{name}_loss": tf.reduce_sum(weights * losses),
        f"{name}_accuracy": tf.reduce_sum(weights * tf.cast(is_right, tf.float32)),
    }
