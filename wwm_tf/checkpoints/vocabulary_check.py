"""Tells a vocab.txt that has lost lines from one whose model has spare rows in its embedding table."""

from wwm_tf.checkpoints import locations
from wwm_tf.errors import UserError
from wwm_tf.text.vocabulary import UNK, Vocabulary

_CHINESE_SIZE = 21_128
_RELEASED_SIZES = (_CHINESE_SIZE, 28_996, 30_522, 105_879, 119_547)  # Google's. Their tables have no spare rows.
_MOST_PADDING = 1024  # A table is padded to a round number of rows, as ERNIE 1.0's is from 17,964 to 18,000.


def check_whole(vocabulary: Vocabulary, path: str, rows: int, folder: str) -> None:
    """Refuses a vocabulary that cannot be the one that the `rows` of the model in `folder` were trained with."""
    size = vocabulary.largest_id + 1
    is_own = locations.is_own(folder)
    if size >= rows or path.endswith(".json"):
        return
    if is_own and "vocab_digest" in locations.optional_json(folder, locations.SETTINGS_FILE):
        return  # The digest has been compared.
    is_released = vocabulary.ids[UNK] == 100 and rows in _RELEASED_SIZES
    # In the Chinese vocabulary, line 344 looks blank. Without it, 一 and all later tokens move up.
    is_chinese = vocabulary.ids.get("<S>") == 104 and rows >= _CHINESE_SIZE
    is_shifted = is_chinese and (size < _CHINESE_SIZE or vocabulary.ids.get("一") == 670)
    if is_released or is_shifted or (rows - size > max(_MOST_PADDING, rows // 20) and not is_own):
        raise UserError(
            f"{path}: has {size:,} entries, but the model has {rows:,}. The file was cut short, or has lost lines "
            "that look blank, which changes the ids. Get the original file again. If the model was really trained "
            f"with this file, add unused entries until it has {rows:,} lines."
        )
