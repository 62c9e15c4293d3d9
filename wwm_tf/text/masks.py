"""Finds the [MASK] that a user writes for a hidden character. In a corpus, [MASK] is ordinary text."""

import re

from wwm_tf.errors import UserError


def parts_around(text: str) -> list[str]:
    """Returns the text before, between and after the masks. A text without a mask is refused."""
    if len(parts := re.split(r"\[MASK\]", text, flags=re.IGNORECASE)) == 1:
        raise UserError(f"{text[:20]!r} has no [MASK]. Write one for each hidden character: 今晚[MASK]雨.")
    return parts
