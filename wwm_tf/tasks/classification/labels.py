"""The rules for labels that all kinds share: their spelling, which rows count, and which labels a model gets."""

import collections
import dataclasses
import logging
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from wwm_tf.errors import UserError, some_of
from wwm_tf.readers.columns import NUMBER, canonical_label
from wwm_tf.readers.labelled_texts import LabelledText
from wwm_tf.tasks.scores import in_label_order

MAX_LABELS = 50_000
ALL = "all"  # --labels=all confirms that every distinct value is a class.
CONFIRM = f"If each value really is one class, pass --labels={ALL}."
MISSING = frozenset({"-", "nan", "null", "n/a", "#n/a", "<na>", "#value!", "#ref!", "#name?", "#div/0!"})
_LIST_MARK = re.compile("[,，;；|、]")
_BETWEEN_PARTS = re.compile(r"""[,，;；|、/+#\s\[\]'"]+""")
_OBJECT = re.compile(r"""[\[\s]*+\{\s*['"].*:""")
_MIN_LABELS_TO_JUDGE, _MIN_EXAMPLES_PER_LABEL = 100, 3

_log = logging.getLogger(__name__)

type FindFlaw = Callable[[Any], str | None]  # It takes a label, and says why it cannot be scored, if it cannot.


@dataclasses.dataclass(frozen=True)
class Reading:
    """What is known about a file's labels before they are read."""

    known: Sequence[str] = ()
    separator: str | None = None
    is_ordered: bool = True  # Whether `known` is in the model's order.
    are_names: bool = False  # Whether a list such as ["0", "1"] is known to name two labels.

    def spellings(self, written: Collection[str]) -> dict[str, str | None]:
        """Gives each class one spelling, preferring the known one. A label that stands for none gets None."""
        shortest_last = sorted(written, key=lambda label: (len(label), label), reverse=True)
        preferred = {canonical_label(label): label for label in [*shortest_last, *self.known]}
        kept = {*self.known, "-"} if "+" in written else set(self.known)

        def spelling(label: str) -> str | None:
            if label in kept:
                return label
            return None if label.lower() in MISSING else preferred[canonical_label(label)]

        return {label: spelling(label) for label in written}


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


def parts_of(label: str) -> set[str]:
    return set(filter(None, _BETWEEN_PARTS.split(label)))


def first_list(labels: Collection[str]) -> str | None:
    """Returns the first label that seems to be several labels in one."""
    parts = {label: parts_of(label) for label in labels}
    uses = collections.Counter(part for found in parts.values() for part in found)

    def is_list(label: str) -> bool:
        is_shared = sum(uses[part] > 1 for part in parts[label]) > 1
        is_marked = _LIST_MARK.search(label) and (is_shared or label[0] + label[-1] in ("[]", "{}"))
        return len(parts[label]) > 1 and bool(is_marked or _OBJECT.match(label) or parts[label] <= parts.keys())

    return next(filter(is_list, labels), None)


def check_enough_rows(origin: str, labels: Collection[str], rows: int) -> None:
    if len(labels) > max(_MIN_LABELS_TO_JUDGE, rows / _MIN_EXAMPLES_PER_LABEL):
        scores = ", or pass --problem_type=regression for scores" if all(map(NUMBER.fullmatch, labels)) else ""
        raise UserError(
            f"{origin}: has {len(labels):,} labels in {rows:,} rows, and a classifier needs at least "
            f"{_MIN_EXAMPLES_PER_LABEL} rows for a label on average. Check --label_column{scores}. {CONFIRM}"
        )


def chosen(origin: str, found: set[str], named: tuple[str, ...], usual: tuple[str, ...], least: int) -> tuple[str, ...]:
    """Returns a new model's labels: those that the user has named, or the preset's, or else those of the file."""
    labels = named or (usual if found <= set(usual) else tuple(in_label_order(found)))
    if not least <= len(labels) <= MAX_LABELS:
        raise UserError(
            f"{origin}: a classifier needs {least} to {MAX_LABELS:,} labels, not {len(labels):,} "
            f"({some_of(labels)}). Check --label_column."
        )
    return labels


def unknown_among(labels: Iterable[str], known: Collection[str]) -> str | None:
    stranger = next((label for label in labels if known and label not in known), None)
    return stranger and f"the label {stranger!r} is not one of the model's ({some_of(known, 5)})"


def refuse_flaws(examples: Sequence[LabelledText], flaw: FindFlaw, may_name_labels: bool) -> None:
    if found := _first_flaw(examples, flaw):
        advice = " To train with a label that the training file lacks, name all the labels with --labels."
        raise UserError(f"{found}. Fix the row.{advice if may_name_labels else ''}")


def keep_for_scoring(origin: str, examples: Sequence[LabelledText], flaw: FindFlaw) -> None:
    """Removes the labels of a file to predict if they cannot be scored, and gives the reason."""
    written = {example.label for example in examples if example.label is not None and not example.is_empty}
    if found := _first_flaw(examples, flaw):
        reason = f"at {found}"
    elif len(written) == 1 and len(examples) > 1:  # Other tools need a label on every row.
        shown = list(only) if isinstance(only := min(written), tuple) else only
        reason = f"every label is {shown!r}, which may be a placeholder. To score it, pass it as --eval_file"
    else:
        if written and (unlabelled := sum(example.label is None for example in examples)):
            _log.warning(f"{origin}: {unlabelled:,} of {len(examples):,} rows have no label, and are not scored.")
        return
    _log.warning("%s: is not scored, because %s.", origin, reason)
    for example in examples:
        example.label = None


def _first_flaw(examples: Sequence[LabelledText], flaw: FindFlaw) -> str | None:
    flaws = ((example, flaw(example.label)) for example in examples if example.label is not None)
    return next((f"{example.place}: {phrase}" for example, phrase in flaws if phrase), None)
