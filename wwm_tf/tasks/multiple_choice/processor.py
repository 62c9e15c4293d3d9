"""Encodes a row for each choice, and turns their logits into probabilities. bundled_choose.py does the same."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from wwm_tf.errors import FlagError
from wwm_tf.readers.columns import ColumnOptions
from wwm_tf.readers.data_file import DataFile
from wwm_tf.results import Choice
from wwm_tf.runtime.rows import Outputs, Row, Rows
from wwm_tf.tasks.multiple_choice.head import ChoiceHead
from wwm_tf.tasks.multiple_choice.layouts import each_question
from wwm_tf.tasks.multiple_choice.question import BLANK, Question
from wwm_tf.tasks.processor import Decoder, Processor
from wwm_tf.text import inputs
from wwm_tf.text.tokenizer import Tokenizer
from wwm_tf.text.tokens import Tokens

_QUESTIONS_AT_ONCE = 1024


class ChoiceProcessor(Processor[Question, Choice, ChoiceHead]):
    text_keys, result_keys = ("question", "context", "choices"), ("answer", "index", "probability", "probabilities")

    def example(self, text: str, second_text: str = "", choices: Sequence[str] = ()) -> Question:
        return Question(text, second_text, tuple(choices)).checked()

    def result(self, example: Question, prediction: Choice) -> Choice:
        return prediction

    def each_input(self, file: DataFile, columns: ColumnOptions, sample_size: int) -> Iterator[Question]:
        if columns.given or columns.header is not None:
            raise FlagError("A multiple-choice model finds its columns by their names, so leave the column flags out.")
        return each_question(file, sample_size)

    def arguments(self, given: Question) -> tuple[Any, ...]:
        return given.text, given.passage, given.choices

    def encode(self, examples: Sequence[Question], for_training: bool = False) -> tuple[Rows, Decoder[Choice]]:
        self.description.check_takes_pairs()

        def encoded() -> Iterator[Row | list[Row]]:
            cut = 0
            for example, (rows, was_cut) in zip(
                examples, rows_of(self.tokenizer, examples, self.max_length), strict=True
            ):
                cut += was_cut
                if not for_training:
                    yield from rows
                    continue
                # A copy of the right choice is not a wrong one.
                kept = dict(zip(example.choices, rows, strict=True))
                yield [row | {"is_answer": choice == example.answer} for choice, row in kept.items()]
            self.report_truncation(cut, len(examples), examples[0].origin)

        def decode(outputs: Sequence[Outputs]) -> list[Choice]:
            logits = (float(output["logits"]) for output in outputs)
            return [_best(item.choices, np.fromiter(logits, float, len(item.choices))) for item in examples]

        return Rows(encoded()), decode


def rows_of(
    tokenizer: Tokenizer, examples: Sequence[Question], length: int
) -> Iterator[tuple[list[dict[str, Any]], bool]]:
    """Yields each question's rows, and whether any was truncated.

    The longer text gives way first. The first text keeps its start, or else the place of its blank. The second one
    loses the start of the question before any of the choice, because otherwise the rows would not differ.
    """
    for group in itertools.batched(examples, _QUESTIONS_AT_ONCE):
        pairs = [_pairs(example) for example in group]
        texts = dict.fromkeys(text for own in pairs for pair in own for text in pair)  # Choices share their context.
        tokens = dict(zip(texts, tokenizer.tokenize_each(texts), strict=True))
        for example, own in zip(group, pairs, strict=True):
            rows, was_cut, room, blank = [], False, length - 3, (example.passage or example.text).find(BLANK)
            for choice, pair in zip(example.choices, own, strict=True):
                first, second = tokens[pair[0]], tokens[pair[1]]
                was_cut |= len(first) + len(second) > room
                size = min(len(second), max(room - len(first), room // 2))
                start = min(len(second) - size, _tokens_before(second, len(pair[1]) - len(choice)))
                middle = _tokens_before(first, blank + len(choice) // 2) if blank >= 0 else 0
                begin = max(min(middle - (room - size) // 2, len(first) - (room - size)), 0)
                kept = first[begin : begin + room - size], second[start : start + size]
                rows.append(inputs.joined(tokenizer.vocabulary, *kept))
            yield rows, was_cut


def _pairs(example: Question) -> list[tuple[str, str]]:
    """Returns the two texts of each choice: the context with its blank filled, and the question with the choice."""
    context, question = (example.passage, example.text) if example.passage else (example.text, "")
    return [(context.replace(BLANK, choice), f"{question} {choice}".lstrip()) for choice in example.choices]


def _tokens_before(tokens: Tokens, offset: int) -> int:
    return int(tokens.spans[:, 0].searchsorted(offset))


def _best(choices: Sequence[str], logits: np.ndarray) -> Choice:
    shares = np.exp(logits - logits.max())
    index, probabilities = int(logits.argmax()), (shares / shares.sum()).tolist()
    return Choice(choices[index], index, probabilities[index], probabilities)
