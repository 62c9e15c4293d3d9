"""The pre-training objective: masked tokens and, where the records have them, sentence pairs and a variant's labels."""

from collections.abc import Iterable

import tensorflow as tf

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.encoder import Batch
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.modeling.heads import ExtraHead, loss_and_accuracy
from wwm_tf.modeling.pretrainer import BertPretrainer


class PretrainingObjective:
    def __init__(
        self,
        config: BertConfig,
        next_sentence: bool,
        execution: Execution = PLAIN,
        extra_heads: Iterable[ExtraHead | None] = (),
    ) -> None:
        self.model = BertPretrainer(config, execution, extra_heads)
        self._next_sentence = next_sentence
        # Without pairs, these layers get no gradient, and weight decay must not shrink them.
        self.model.pooler.trainable = self.model.next_sentence.trainable = next_sentence

    def counts(self, batch: Batch) -> dict[str, tf.Tensor]:
        totals = {"masked_lm": tf.reduce_sum(batch["masked_lm_weights"])}
        if self._next_sentence:
            totals["next_sentence"] = tf.reduce_sum(self._example_weights(batch))
        counts = {f"{name}_{kind}": total for name, total in totals.items() for kind in ("loss", "accuracy")}
        for head in self.model.extra_heads:
            counts |= head.counts(batch)
        return counts

    def sums(self, batch: Batch, keys: DropoutKeys | None) -> dict[str, tf.Tensor]:
        return self.sums_of(self.model(batch, keys), batch)

    def sums_of(self, logits: dict[str, tf.Tensor], batch: Batch) -> dict[str, tf.Tensor]:
        masks = self.model.mask_layout(batch)
        labels, weights = masks.flatten(batch["masked_lm_ids"]), masks.flatten(batch["masked_lm_weights"])
        sums = loss_and_accuracy("masked_lm", logits["masked_lm"], labels, weights)
        if self._next_sentence:
            labels, weights = batch["next_sentence_labels"], self._example_weights(batch)
            sums |= loss_and_accuracy("next_sentence", logits["next_sentence"], labels, weights)
        for head in self.model.extra_heads:
            sums |= head.sums(batch, logits[head.scope])
        return sums

    def summarize(self, metrics: dict[str, float]) -> dict[str, float]:
        for head in self.model.extra_heads:
            metrics = head.summarize(metrics)
        return metrics

    def _example_weights(self, batch: Batch) -> tf.Tensor:
        return tf.cast(self.model.examples(batch)[1], tf.float32)
