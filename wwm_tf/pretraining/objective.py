"""The pre-training objective: masked tokens and, where the records have them, pairs and replaced words."""

import statistics

import tensorflow as tf

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.encoder import Batch
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.modeling.pretrainer import BertPretrainer
from wwm_tf.pretraining.create.confusions import CLASSES


class PretrainingTask:
    def __init__(
        self, config: BertConfig, next_sentence: bool, execution: Execution = PLAIN, detects_words: bool = False
    ) -> None:
        self.model = BertPretrainer(config, execution, detects_words)
        self._next_sentence = next_sentence
        self._detects_words = detects_words
        # Without pairs these get no gradient, and weight decay must not wear them down.
        self.model.pooler.trainable = self.model.next_sentence.trainable = next_sentence

    def counts(self, batch: Batch) -> dict[str, tf.Tensor]:
        totals = {"masked_lm": tf.reduce_sum(batch["masked_lm_weights"])}
        if self._next_sentence:
            totals["next_sentence"] = tf.reduce_sum(self._example_weights(batch))
        counts: dict[str, tf.Tensor] = {}
        if self._detects_words:
            by_class = tf.reduce_sum(_marker_classes(batch), axis=[0, 1])
            totals["replaced_word"] = tf.reduce_sum(by_class)
            for name, count in zip(CLASSES, tf.unstack(by_class), strict=True):
                counts |= {f"{name}_recall": count, f"{name}_share": totals["replaced_word"]}
        return counts | {f"{name}_{kind}": total for name, total in totals.items() for kind in ("loss", "accuracy")}

    def sums(self, batch: Batch, keys: DropoutKeys | None) -> dict[str, tf.Tensor]:
        logits, masks = self.model(batch, keys), self.model.mask_layout(batch)
        labels, weights = masks.flatten(batch["masked_lm_ids"]), masks.flatten(batch["masked_lm_weights"])
        sums = _score("masked_lm", logits["masked_lm"], labels, weights)
        if self._next_sentence:
            labels, weights = batch["next_sentence_labels"], self._example_weights(batch)
            sums |= _score("next_sentence", logits["next_sentence"], labels, weights)
        if self._detects_words:
            classes, labels = _marker_classes(batch), tf.maximum(batch["marker_labels"] - 1, 0)
            sums |= _score("replaced_word", logits["replaced_word"], labels, tf.reduce_sum(classes, axis=-1))
            found = classes * tf.one_hot(tf.argmax(logits["replaced_word"], axis=-1), len(CLASSES))
            for index, name in enumerate(CLASSES):
                sums[f"{name}_recall"] = tf.reduce_sum(found[..., index])
                sums[f"{name}_share"] = tf.reduce_sum(classes[..., index])
        return sums

    def _example_weights(self, batch: Batch) -> tf.Tensor:
        return tf.cast(self.model.examples(batch)[1], tf.float32)


def summarize(metrics: dict[str, float]) -> dict[str, float]:
    """Balanced accuracy is the mean recall of the classes that occur, so that always guessing one cannot look good."""
    recalls = {f"{name}_recall": metrics[f"{name}_recall"] for name in CLASSES if metrics.get(f"{name}_share")}
    rest = {name: value for name, value in metrics.items() if not name.startswith(CLASSES)}
    balanced = {"replaced_word_balanced_accuracy": statistics.fmean(recalls.values())} if len(recalls) > 1 else {}
    return rest | recalls | balanced


def _marker_classes(batch: Batch) -> tf.Tensor:
    """[batch, length, classes], with zeros where no marker is scored."""
    return tf.one_hot(batch["marker_labels"] - 1, len(CLASSES))


def _score(name: str, logits: tf.Tensor, labels: tf.Tensor, weights: tf.Tensor) -> dict[str, tf.Tensor]:
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
    is_right = tf.argmax(logits, axis=-1, output_type=tf.int32) == labels
    return {
        f"{name}_loss": tf.reduce_sum(weights * losses),
        f"{name}_accuracy": tf.reduce_sum(weights * tf.cast(is_right, tf.float32)),
    }
