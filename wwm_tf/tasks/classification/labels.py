"""Turns the labels of a file into classes, and refuses labels that are not classes. It needs no TensorFlow."""

import collections
import logging
import re
from collections.abc import Collection, Mapping, Sequence

from wwm_tf.errors import UserError
from wwm_tf.readers.columns import NUMBER, canonical_label
from wwm_tf.readers.labelled_texts import LabelledText

ALL = "all"  # --labels=all confirms that every distinct value is a class.
_MISSING = frozenset({"-", "nan", "null", "n/a", "#n/a", "<na>", "#value!", "#ref!", "#name?", "#div/0!"})
_LIST_MARK = re.compile("[,，;；|、]")
_BETWEEN_PARTS = re.compile(r"""[,，;；|、/+#\s\[\]'"]+""")
_MIN_LABELS_TO_JUDGE, _MIN_EXAMPLES_PER_LABEL = 100, 3
_CONFIRM = f"If each value really is one class, pass --labels={ALL}."

_log = logging.getLogger(__name__)


def normalize(examples: Sequence[LabelledText], known: Collection[str], aliases: Mapping[str, str]) -> None:
    """Gives each class one spelling, preferring the one in `known`, and sets missing labels to None."""
    written = {example.label for example in examples if example.label}
    spellings = {canonical_label(label): label for label in [*sorted(written, key=lambda s: (len(s), s))[::-1], *known]}
    kept = {*known, "-"} if "+" in written else set(known)

    def spelling(label: str) -> str | None:
        if label in kept:
            return label
        return None if label.lower() in _MISSING else aliases.get(label) or spellings[canonical_label(label)]

    renamed = {label: spelling(label) for label in written}
    for example in examples:
        example.label = renamed.get(example.label or "")


def usable(origin: str, examples: Sequence[LabelledText]) -> list[LabelledText]:
    """Returns the examples that have a text and a label, and says how many others there are."""
    empty = [example for example in examples if example.is_empty]
    unlabelled = [example for example in examples if example.label is None and not example.is_empty]
    if len(empty) + len(unlabelled) == len(examples):
        raise UserError(f"{origin}: no row has both a text and a label. Check --text_column and --label_column.")
    for rows, lack in ((empty, "text"), (unlabelled, "label")):
        if rows:
            counted = f"{len(rows):,} of {len(examples):,} rows have no {lack} and are left out"
            _log.warning("%s: %s. The first is %s.", origin, counted, rows[0].place)
    return [example for example in examples if example.label is not None and not example.is_empty]


def refuse_other_tasks(origin: str, examples: Sequence[LabelledText]) -> None:
    """Stops at labels that are scores, lists of labels, or nearly all different."""
    counts = collections.Counter(example.label or "" for example in examples)
    parts = {label: set(filter(None, _BETWEEN_PARTS.split(label))) for label in counts}
    uses = collections.Counter(part for found in parts.values() for part in found)

    def is_list(label: str) -> bool:
        is_shared = sum(uses[part] > 1 for part in parts[label]) > 1
        is_marked = _LIST_MARK.search(label) and (is_shared or label[0] + label[-1] in ("[]", "{}"))
        return len(parts[label]) > 1 and bool(is_marked or parts[label] <= counts.keys())

    if several := next(filter(is_list, counts), None):
        place = next(example.place for example in examples if example.label == several)
        raise UserError(
            f"{place}: {several!r} looks like several labels, and multi-label classification is not supported. "
            f"Give each row one label. {_CONFIRM}"
        )
    fractions = [label for label in counts if NUMBER.fullmatch(label) and float(label) % 1]
    if fractions and 2 * sum(bool(NUMBER.fullmatch(label)) for label in counts) > len(counts):
        raise UserError(
            f"{origin}: labels such as {fractions[0]} look like scores, and regression is not supported. "
            f"Group the scores into classes. {_CONFIRM}"
        )
    if len(counts) > max(_MIN_LABELS_TO_JUDGE, len(examples) / _MIN_EXAMPLES_PER_LABEL):
        raise UserError(
            f"{origin}: has {len(counts):,} labels in {len(examples):,} rows, and a classifier needs at least "
            f"{_MIN_EXAMPLES_PER_LABEL} rows for a label on average. Check --label_column. {_CONFIRM}"
        )


def keep_for_scoring(origin: str, examples: Sequence[LabelledText], known: Collection[str]) -> None:
    """Removes the labels of a file to predict if they cannot be scored, and gives the reason."""
    written = {example.label for example in examples if example.label and not example.is_empty}
    if stranger := next((example for example in examples if example.label and example.label not in known), None):
        reason = f"the label {stranger.label!r} at {stranger.place} is not one of the model's"
    elif len(written) == 1 and len(examples) > 1:  # Other tools need a label on every row.
        reason = f"every label is {min(written)!r}, which may be a placeholder. To score it, pass it as --eval_file"
    else:
        if written and (unlabelled := sum(example.label is None for example in examples)):
            _log.warning(f"{origin}: {unlabelled:,} of {len(examples):,} rows have no label, and are not scored.")
        return
    _log.warning("%s: is not scored, because %s.", origin, reason)
    for example in examples:
        example.label = None
