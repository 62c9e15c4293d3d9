"""Replaced word detection: each marker tells whether the word before it is the original one."""

import statistics

import tensorflow as tf

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.encoder import Batch
from wwm_tf.modeling.heads import ExtraHead, loss_and_accuracy
from wwm_tf.variants.markbert.replacements import CLASSES


class ReplacedWordHead(ExtraHead):
    def __init__(self, config: BertConfig) -> None:
        super().__init__(config, "cls/replaced_word", len(CLASSES))

    def positions(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        is_scored = batch["marker_labels"] > 0
        return tf.where(is_scored, tf.range(is_scored.shape[1]), 0), is_scored

    def counts(self, batch: Batch) -> dict[str, tf.Tensor]:
        by_class = tf.reduce_sum(_classes(batch), axis=[0, 1])
        totals = ["replaced_word_loss", "replaced_word_accuracy", *(f"{name}_share" for name in CLASSES)]
        recalls = {f"{name}_recall": by_class[index] for index, name in enumerate(CLASSES)}
        return dict.fromkeys(totals, tf.reduce_sum(by_class)) | recalls

    def sums(self, batch: Batch, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        classes, labels = _classes(batch), tf.maximum(batch["marker_labels"] - 1, 0)
        sums = loss_and_accuracy("replaced_word", logits, labels, tf.reduce_sum(classes, axis=-1))
        found = classes * tf.one_hot(tf.argmax(logits, axis=-1), len(CLASSES))
        for index, name in enumerate(CLASSES):
            sums[f"{name}_recall"] = tf.reduce_sum(found[..., index])
            sums[f"{name}_share"] = tf.reduce_sum(classes[..., index])
        return sums

    def summarize(self, metrics: dict[str, float]) -> dict[str, float]:
        """Adds the balanced accuracy, the mean recall of the classes that occur. Always guessing one scores badly."""
        recalls = {f"{name}_recall": metrics[f"{name}_recall"] for name in CLASSES if metrics.get(f"{name}_share")}
        rest = {name: value for name, value in metrics.items() if not name.startswith(CLASSES)}
        balanced = {"replaced_word_balanced_accuracy": statistics.fmean(recalls.values())} if len(recalls) > 1 else {}
        return rest | recalls | balanced


def _classes(batch: Batch) -> tf.Tensor:
    """Returns one-hot labels, [batch, length, classes], with zeros where no marker is scored."""
    return tf.one_hot(batch["marker_labels"] - 1, len(CLASSES))
