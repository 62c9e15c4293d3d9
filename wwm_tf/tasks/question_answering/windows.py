"""Splits a passage into windows, and finds the tokens in each that the model should point to.

The model points to [CLS] if a window does not hold the answer. It points to the first [SEP] for yes, and to the second
for no, so that every question-answering model has the same head.
"""

import dataclasses
import re
from collections.abc import Iterator, Sequence

import numpy as np

from wwm_tf.tasks.question_answering.head import AnswerHeadConfig
from wwm_tf.tasks.question_answering.questions import NO, YES, Question, ReferenceAnswer
from wwm_tf.text import inputs
from wwm_tf.text.tokenizer import Tokenizer
from wwm_tf.text.tokens import Tokens


@dataclasses.dataclass(frozen=True)
class Window:
    """Holds one input of the form: [CLS] question [SEP] part of the passage [SEP]."""

    question: Tokens
    passage: Tokens  # Its spans are offsets in the whole passage.
    covers: tuple[int, int]  # The characters between the token before this window and the token after it.

    @property
    def passage_start(self) -> int:
        return len(self.question) + 2

    @property
    def positions(self) -> np.ndarray:
        """Returns the positions at which an answer may start or end: the passage's tokens, without markers."""
        return self.passage_start + self.passage.text_places

    @property
    def spans(self) -> np.ndarray:
        """Returns the character offsets of the same tokens."""
        return self.passage.spans[self.passage.text_places]

    @property
    def special_positions(self) -> dict[str, int]:
        return {"": 0, YES: self.passage_start - 1, NO: self.passage_start + len(self.passage)}

    def target(self, answer: ReferenceAnswer) -> tuple[int, int]:
        """Returns the first and last position of an answer that `locate` returned."""
        if answer.start is None:
            return (self.special_positions[answer.text],) * 2
        end = answer.start + len(answer.text)
        first = int(self.spans[:, 1].searchsorted(answer.start, side="right"))
        last = int(self.spans[:, 0].searchsorted(end)) - 1
        if answer.start < self.covers[0] or end > self.covers[1] or last < first:
            return 0, 0
        return int(self.positions[first]), int(self.positions[last])


def windows_of(
    questions: Sequence[Question], tokenizer: Tokenizer, length: int, head: AnswerHeadConfig
) -> Iterator[list[Window]]:
    """Yields the windows of each question. A question takes at most half of a window, so the passage has room."""
    passages = list(dict.fromkeys(question.passage for question in questions))
    tokens_of = dict(zip(passages, tokenizer.tokenize_each(passages), strict=True))
    for question, asked in zip(questions, tokenizer.tokenize_each(item.text for item in questions), strict=True):
        end = next(iter(asked.text_places[head.max_query_length :]), len(asked))  # Markers do not count.
        asked = asked[: min(end, (length - 3) // 2)]
        tokens, room = tokens_of[question.passage], length - 3 - len(asked)
        windows = []
        for start in inputs.window_starts(len(tokens.ids), room, head.doc_stride):
            end = start + room
            before = int(tokens.spans[start - 1, 1]) if start else 0
            following = tokens[end : end + 2]  # At most one of them is a marker.
            after = int(next(iter(following.spans[following.text_places, 0]), len(question.passage)))
            windows.append(Window(asked, tokens[start:end], (before, after)))
        yield windows


def locate(question: Question) -> ReferenceAnswer | None:
    """Returns the first reference answer that is in the passage, at the match nearest to its given offset.

    Yes, no and the empty answer are returned without a start. The result is None if no answer is in the passage.
    """
    for answer in (ReferenceAnswer(""),) if question.answers == () else question.answers or ():
        if answer.is_yes_or_no or not answer.text.strip():
            return ReferenceAnswer(answer.text.strip())
        matches = re.finditer(f"(?={re.escape(answer.text.strip())})", question.passage)
        if starts := [match.start() for match in matches]:
            given = answer.start or 0
            return ReferenceAnswer(answer.text.strip(), min(starts, key=lambda start: abs(start - given)))
    return None
