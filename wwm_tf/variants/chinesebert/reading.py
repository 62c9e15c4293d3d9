"""Gives each token its pinyin, and hides the pinyin that would give a masked character away."""

import dataclasses
from typing import Any

import numpy as np

from wwm_tf.text import pinyin
from wwm_tf.text.tokens import Annotator, Tokens


@dataclasses.dataclass(frozen=True)
class PinyinReader(Annotator):
    marks_phrases: bool = False  # Masking needs to know the phrases that the readings came from.

    def annotate(self, text: str, tokens: Tokens) -> Tokens:
        syllables, continues = pinyin.read(text)
        starts, ends = tokens.spans.T
        features = {"pinyin_ids": syllables[starts] * ((ends - starts == 1) & ~tokens.is_suffix)}
        if self.marks_phrases:
            features["phrase_mask"] = continues[starts] | tokens.is_suffix
        return dataclasses.replace(tokens, features={**tokens.features, **features})


def after_masking(first_readings: np.ndarray, original_ids: Any, masked: dict[str, Any], ops: Any) -> None:
    """Gives the characters of a partly masked phrase their commonest readings. In [MASK]行, háng would reveal 银."""
    phrases = ops.cumsum(1 - masked.pop("phrase_mask")) - 1
    changes = ops.count_each(ops.where(masked["input_ids"] != original_ids, phrases, 0), original_ids.shape[1])
    alone = ops.look_up(first_readings, masked["input_ids"])
    masked["pinyin_ids"] = ops.where(ops.take(changes, phrases) > 0, alone, masked["pinyin_ids"])
