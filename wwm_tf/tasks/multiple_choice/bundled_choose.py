"""Answers multiple-choice questions with the model in this folder, as wwm_tf does. It needs only transformers.

transformers has no multiple-choice pipeline, so wwm_tf copies this file into the bundle as choose.py:

    from choose import Chooser

    chooser = Chooser("path/to/bundle")
    chooser("他们在谈什么？", ["旅行", "工作"], "听说公司要派你去南方？")  # {"answer": "工作", "index": 1, ...}
"""

import bisect
from typing import Any

import torch
import transformers

BLANK = "#idiom#"


class Chooser:
    def __init__(self, folder: str) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.model = transformers.AutoModelForMultipleChoice.from_pretrained(folder)

    @torch.no_grad()
    def __call__(self, question: str, choices: list[str], context: str = "") -> dict[str, Any]:
        """Returns the best choice. Each choice is also put in the place of the context's blank, if it has one."""
        context, question = (context, question) if context else (question, "")
        batch = self.tokenizer.pad([self._row(context, question, choice) for choice in choices], return_tensors="pt")
        logits = self.model(**{name: rows[None].to(self.model.device) for name, rows in batch.items()}).logits[0]
        index = int(logits.argmax())
        return {"answer": choices[index], "index": index, "probabilities": logits.softmax(0).tolist()}

    def _row(self, context: str, question: str, choice: str) -> dict[str, list[int]]:
        """A row that is too long keeps the choice, and the start of the context or else the place of its blank."""
        tokenizer, blank, asked = self.tokenizer, context.find(BLANK), f"{question} {choice}".lstrip()
        first, middle = self._tokens(context.replace(BLANK, choice), blank + len(choice) // 2 if blank >= 0 else 0)
        second, choice_start = self._tokens(asked, len(asked) - len(choice))
        room = tokenizer.model_max_length - 3
        size = min(len(second), max(room - len(first), room // 2))
        second, room = second[min(len(second) - size, choice_start) :][:size], room - size
        first = first[max(min(middle - room // 2, len(first) - room), 0) :][:room]
        ids = [tokenizer.cls_token_id, *first, tokenizer.sep_token_id, *second, tokenizer.sep_token_id]
        second_type = int("token_type_ids" in tokenizer.model_input_names)
        return {"input_ids": ids, "token_type_ids": [0] * (len(first) + 2) + [second_type] * (len(second) + 1)}

    def _tokens(self, text: str, offset: int) -> tuple[list[int], int]:
        """Returns the ids, and how many of them start before the offset."""
        tokens = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        return tokens["input_ids"], bisect.bisect_left([start for start, _ in tokens["offset_mapping"]], offset)
