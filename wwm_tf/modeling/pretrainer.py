"""The encoder with BERT's two pre-training heads, and MarkBERT's third."""

import tensorflow as tf
import tf_keras

from wwm_tf.modeling import packing
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.encoder import Batch, BertEncoder
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.modeling.heads import ClassHead, MaskedLmHead, Pooler
from wwm_tf.modeling.layout import Layout


class BertPretrainer(tf_keras.Model):
    def __init__(self, config: BertConfig, execution: Execution = PLAIN, detects_words: bool = False) -> None:
        super().__init__(name="bert_pretrainer")
        self.encoder = BertEncoder(config, execution)
        self.pooler = Pooler(config)
        self.masked_lm = MaskedLmHead(config)
        self.next_sentence = ClassHead(config, "cls/seq_relationship", classes=2)
        self.replaced_word = ClassHead(config, "cls/replaced_word", classes=3) if detects_words else None
        self.built = True

    def call(self, inputs: Batch, keys: DropoutKeys | None = None) -> dict[str, tf.Tensor]:
        """Logits: masked_lm [masks, vocabulary], next_sentence [batch, examples, 2], replaced_word [batch, length, 3].

        `inputs` also holds masked_lm_positions and masked_lm_weights, [batch, predictions]. The rows of masked_lm
        are those of `mask_layout`. replaced_word is there only with marker_labels, and only right where they are set.
        """
        masks = self.mask_layout(inputs)
        read = [self.examples(inputs), (inputs["masked_lm_positions"], masks.is_real)]  # Positions, and which count.
        if detect := self.replaced_word if "marker_labels" in inputs else None:
            is_scored = inputs["marker_labels"] > 0
            read.append((tf.where(is_scored, tf.range(is_scored.shape[1]), 0), is_scored))
        positions, is_wanted = (tf.concat(columns, axis=1) for columns in zip(*read, strict=True))
        wanted = self.encoder.layout(is_wanted)
        grid = wanted.to_grid(self.encoder.states_at(inputs, positions, wanted, keys))
        firsts, masked, *markers = tf.split(grid, [part.shape[1] for part, _ in read], axis=1)
        return {
            "masked_lm": self.masked_lm(masks.flatten(masked), self.encoder.embeddings.word_tables),
            "next_sentence": self.next_sentence(self.pooler(firsts)),
        } | ({"replaced_word": detect(markers[0])} if detect else {})

    def examples(self, inputs: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        """A row has a slot for each of its next-sentence labels. An empty row, which fills a batch, uses none."""
        return packing.example_starts(
            inputs, inputs["next_sentence_labels"].shape[1] if "position_ids" in inputs else 1
        )

    def mask_layout(self, inputs: Batch) -> Layout:
        return self.encoder.layout(inputs["masked_lm_weights"] > 0)
