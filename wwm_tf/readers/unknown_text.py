"""Refuses a file whose text the model cannot read. The usual cause is a wrong encoding that still decodes."""

import itertools
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from wwm_tf.errors import UserError
from wwm_tf.readers.data_file import DataFile

if TYPE_CHECKING:
    from wwm_tf.text.tokenizer import Tokenizer

SAMPLED_TEXTS = 50
_MAX_UNCHECKED_TEXTS = 5


def refuse_mostly_unknown(file: DataFile, texts: Iterable[str], tokenizer: "Tokenizer") -> None:
    """Raises UserError if there are more than a few texts, and most tokens of the first ones are [UNK]."""
    sample = [text[:100] for text in itertools.islice(filter(None, texts), SAMPLED_TEXTS)]
    ids = tokenizer.word_pieces(joined := "\n".join(sample)).ids
    dropped = len(re.findall("[\ue000-\uf8ff]", joined))  # The tokenizer drops private-use characters.
    share = ((ids == tokenizer.vocabulary.ids["[UNK]"]).sum() + dropped) / max(len(ids) + dropped, 1)
    if len(sample) > _MAX_UNCHECKED_TEXTS and share > 0.5:
        raise UserError(
            f"{file}: {share:.0%} of its text is [UNK] for this vocabulary, as in {sample[0][:12]!r}. If that looks "
            f"garbled, pass --{file.encoding_flag} as utf-8, gb18030, big5 or utf-16. Otherwise use another model."
        )
