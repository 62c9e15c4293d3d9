"""A question with its choices."""

import dataclasses
from typing import Any, Self

from wwm_tf.errors import UserError
from wwm_tf.readers.located import Located

BLANK = "#idiom#"  # In a context, it marks the place of the choice.
OTHER_BLANK = "____"  # It stands for a blank that another question fills.
MAX_CHOICES = 1000


@dataclasses.dataclass(slots=True)
class Question(Located):
    text: str
    passage: str  # The context. Either it or the text may be empty.
    choices: tuple[str, ...]
    answer: str | None = None  # The text of the right choice.
    written_answer: Any = dataclasses.field(default=None, compare=False)  # The file's text, letter or number.
    prefix: str = dataclasses.field(default="", compare=False)
    line: int = dataclasses.field(default=0, compare=False)
    id: Any = dataclasses.field(default=None, compare=False)
    keys: tuple[str, ...] = dataclasses.field(default=(), compare=False)  # The file's own name for each choice, if any.
    answer_format: str | None = dataclasses.field(default=None, compare=False)  # How `written_answer` was read.

    @property
    def shared_text(self) -> str:
        """It is the same for all the blanks of a passage, so that --eval_fraction keeps them together."""
        return (self.passage or self.text).replace(BLANK, OTHER_BLANK)

    @property
    def text_b(self) -> str:
        """Two questions that differ only in their choices are not the same example."""
        return "\t".join(self.choices)

    @property
    def is_empty(self) -> bool:
        return not (self.text.strip() or self.passage.strip())

    def checked(self) -> Self:
        place = f"{self.place}: " if self.prefix else ""
        if not 2 <= len(self.choices) <= MAX_CHOICES:
            raise UserError(f"{place}a question needs 2 to {MAX_CHOICES:,} choices, not {len(self.choices):,}.")
        if not all(map(str.strip, self.choices)):
            raise UserError(f"{place}one of the choices is empty.")
        if (self.passage or self.text).count(BLANK) > 1:
            raise UserError(f"{place}the context has several {BLANK}, but a question can fill only one.")
        return self
