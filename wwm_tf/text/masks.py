"""The [MASK] that a user writes for a hidden character. In a corpus, those six letters are ordinary text."""

import re

from wwm_tf.errors import UserError


def parts_around(text: str) -> list[str]:
    """The text before, between and after its masks. It must have one."""
    if len(parts := re.split(r"\[MASK\]", text, flags=re.IGNORECASE)) == 1:
        raise UserError(f"{text[:20]!r} has no [MASK]. Write one for each hidden character: 今晚[MASK]雨.")
    return parts
