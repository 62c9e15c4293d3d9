"""Each text has any number of labels, and the model decides on each label separately."""

import collections
import itertools
import logging
import operator
import re
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np

from wwm_tf.errors import UserError
from wwm_tf.readers.columns import NUMBER, canonical_label
from wwm_tf.readers.labelled_texts import LabelledText
from wwm_tf.results import Labels
from wwm_tf.tasks.classification import labels as label_rules
from wwm_tf.tasks.classification.head import MultiLabelConfig
from wwm_tf.tasks.classification.labels import Reading
from wwm_tf.tasks.classification.problem import Guess, Problem, by_label
from wwm_tf.tasks.scores import Scores, Tally

_BOTH_WIDTHS = (",，", ";；", "|｜")
_BITS = {"0": False, "false": False, "1": True, "true": True}

_log = logging.getLogger(__name__)

type Names = tuple[str, ...]  # They are sorted, and none is repeated.


class MultiLabel(Problem[Names, MultiLabelConfig]):
    deciding_metric = "eval_micro_f1"
    result_keys = ("labels", "probabilities")

    def read_labels(self, examples: Sequence[LabelledText], reading: Reading) -> None:
        labelled = []
        for example in examples:
            if example.listed_labels is None and (example.label or "-").lower() in label_rules.MISSING:
                example.label = None  # A cell such as N/A does not say that no label applies.
            else:
                labelled.append(example)
        separator = _pattern(reading.separator or ",")
        lists = [_items(example, separator) for example in labelled]
        if _are_vectors(lists, reading):
            names = _positions(labelled, lists, reading)
            lists = [tuple(itertools.compress(names, (_BITS[canonical_label(bit)] for bit in row))) for row in lists]
        renamed = reading.spellings({name for row in lists for name in row})
        for example, row in zip(labelled, lists, strict=True):
            example.label = tuple(sorted(set(filter(None, map(renamed.get, row)))))

    def flaw(self, label: Names, known: frozenset[str]) -> str | None:
        return label_rules.unknown_among(label, known)

    def check_new_labels(self, origin: str, examples: Sequence[LabelledText]) -> None:
        counts = collections.Counter(name for example in examples for name in example.label)
        cells = {name: example for example in examples if example.listed_labels is None for name in example.label}
        is_unsplit = all(len(example.label) < 2 for example in examples)
        suspects = [name for name in cells if is_unsplit and len(label_rules.parts_of(name)) > 1]
        if several := label_rules.first_list(cells) or next(iter(suspects), None):
            raise UserError(
                f"{cells[several].place}: {several!r} looks like several labels. Pass what stands between them as "
                f"--label_separator. {label_rules.CONFIRM}"
            )
        if fraction := next((name for name in counts if NUMBER.fullmatch(name) and float(name) % 1), None):
            raise UserError(
                f"{origin}: labels such as {fraction} look like scores, but a label either applies or does not. "
                f"List the labels that apply. {label_rules.CONFIRM}"
            )
        label_rules.check_enough_rows(origin, counts, counts.total())

    def new_head(self, training: Sequence[LabelledText], named: Names, usual: Names) -> MultiLabelConfig:
        if without := sum(not example.label for example in training):
            _log.info(f"In {without:,} of {len(training):,} rows, none of the labels applies.")
        found = {name for example in training for name in example.label}
        return MultiLabelConfig(label_rules.chosen(training[0].origin, found, named, usual, least=1))

    def targets(self, head: MultiLabelConfig, label: Names | None) -> dict[str, Any]:
        return {"label_numbers": [head.label_ids[name] + 1 for name in label or ()]}  # Zero is padding.

    def decide(self, head: MultiLabelConfig, outputs: np.ndarray) -> Names:
        return tuple(sorted(head.labels[index] for index in np.flatnonzero(outputs > head.threshold)))

    def result(self, head: MultiLabelConfig, guess: Guess) -> Labels:
        probabilities = by_label(head, guess)
        return Labels(sorted(guess.label, key=lambda name: -probabilities[name]), probabilities)

    def record(self, head: MultiLabelConfig, guess: Guess) -> dict[str, Any]:
        result = self.result(head, guess)
        rounded = {name: round(probability, 6) for name, probability in result.probabilities.items()}
        return {"labels": result.labels, "probabilities": rounded}

    def score(self, wanted: Sequence[Names], predicted: Sequence[Names]) -> Scores:
        """Macro F1 is the mean over the labels that are true or predicted at least once."""
        right = (set(true).intersection(found) for true, found in zip(wanted, predicted, strict=True))
        tally = Tally(
            *(collections.Counter(itertools.chain.from_iterable(side)) for side in (wanted, predicted, right))
        )
        micro, macro = tally.rates()[2], statistics.fmean([tally.rates(name)[2] for name in tally.classes] or [0])
        exact = statistics.fmean(map(operator.eq, wanted, predicted))
        report = f"{tally.table('label')}\nmicro F1 {micro:.4f}, macro F1 {macro:.4f}, exact match {exact:.4f}\n"
        return Scores({"eval_micro_f1": micro, "eval_macro_f1": macro, "eval_exact_match": exact}, report)


def _pattern(separator: str) -> re.Pattern[str]:
    """A comma, a semicolon or a bar stands for its full-width form too, and a space for any white space."""
    if separator.isspace():
        return re.compile(r"\s")
    return re.compile(next((f"[{pair}]" for pair in _BOTH_WIDTHS if separator in set(pair)), re.escape(separator)))


def _items(example: LabelledText, separator: re.Pattern[str]) -> Names:
    if example.listed_labels is not None:
        return example.listed_labels
    if example.label[0] + example.label[-1] in ("[]", "{}") or example.label.startswith(("('", '("')):
        raise UserError(
            f"{example.place}: cannot read {example.label[:40]!r} as labels. Write a JSON list such as "
            '["a", "b"], or a text such as a,b.'
        )
    return tuple(filter(None, map(str.strip, separator.split(example.label))))


def _are_vectors(lists: Sequence[Names], reading: Reading) -> bool:
    """Tells whether the rows are meant to have a 0 or a 1 for every label, as transformers takes its labels.

    Most rows decide, so that an odd one can be named. Only a row such as [0, 1] could also list two labels.
    """
    rows = collections.Counter[Names]()
    for written, count in collections.Counter(filter(None, lists)).items():
        rows[tuple(map(canonical_label, written))] += count
    numeric = {row: count for row, count in rows.items() if all(x in _BITS or NUMBER.fullmatch(x) for x in row)}
    bits = sum(count for row, count in numeric.items() if len(row) > 1 and {*row} <= _BITS.keys())
    if repeating := sum(count for row, count in numeric.items() if len({*row}) < len(row)):
        return 2 * repeating >= rows.total() or 2 * bits > rows.total()
    if reading.are_names or (len(reading.known) > 2 and {*itertools.chain.from_iterable(rows)} <= {*reading.known}):
        return False
    return 2 * bits > rows.total() and (bits == rows.total() or {("0", "1"), ("1", "0")} <= rows.keys())


def _positions(examples: Sequence[LabelledText], vectors: Sequence[Names], reading: Reading) -> Sequence[str]:
    """Returns the label that each position of a vector stands for. Without names, that is its number from 0."""
    names, width = reading.known, statistics.mode(filter(None, map(len, vectors)))
    if (len(names) != width or not reading.is_ordered) and all(name.isdecimal() or name in _BITS for name in names):
        names = [*map(str, range(width))]
    elif not reading.is_ordered:
        raise UserError(
            f'{examples[0].origin}: has zeros and ones, but the predictions have no "probabilities" that give the '
            "order of the labels. Write the labels by their names."
        )
    for example, vector in zip(examples, vectors, strict=True):
        if odd := [item for item in vector if canonical_label(item) not in _BITS]:
            raise UserError(f"{example.place}: has {odd[0]!r:.40}, where a 0 or a 1 for each label is expected.")
        if len(vector) not in (0, len(names)):
            raise UserError(f"{example.place}: has {len(vector)} zeros and ones, but there are {len(names)} labels.")
    return names
