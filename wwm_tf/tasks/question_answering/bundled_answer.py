"""Answers questions with the model in this folder, in the same way as wwm_tf does. It needs only transformers.

transformers 5 has no question-answering pipeline, so wwm_tf copies this file into the bundle as answer.py:

    from answer import QuestionAnswerer

    answerer = QuestionAnswerer("path/to/bundle")
    answerer("小河流过哪里？", "小河流过青山镇。")  # {"answer": "青山镇", "start": 4, "end": 7, "score": ...}
"""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import transformers


class QuestionAnswerer:
    def __init__(self, folder: str) -> None:
        self.settings = json.loads(Path(folder, "wwm_tf.json").read_text("utf-8"))["head"]
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.model = transformers.AutoModelForQuestionAnswering.from_pretrained(folder)
        if self.settings["says_yes_or_no"]:  # This head is stored apart, because other code would never say yes or no.
            head = safetensors.torch.load_file(Path(folder, "head.safetensors"))
            weight, bias = head["cls/squad/output_weights"], head["cls/squad/output_bias"]
            self.model.qa_outputs.load_state_dict({"weight": weight, "bias": bias})

    def __call__(self, question: str, passage: str) -> dict[str, Any]:
        """Returns the best answer. Its score is a log-probability. YES, NO and the empty answer have no offsets."""
        candidates = list(self._candidates(question, passage))
        # A window without the answer is right to give none, so only the lowest score for giving none counts.
        empty = min((item for item in candidates if not item["answer"]), key=lambda item: item["score"])
        best = max((item for item in candidates if item["answer"]), key=lambda item: item["score"], default=empty)
        threshold = self.settings["null_score_diff_threshold"] or 0.0
        return empty if self.settings["may_abstain"] and empty["score"] - best["score"] > threshold else best

    def _candidates(self, question: str, passage: str) -> Iterator[dict[str, Any]]:
        """Yields the best span and the special answers of each window over the passage."""
        tokenizer, settings = self.tokenizer, self.settings
        room = tokenizer.model_max_length - 3
        asked = tokenizer.encode(question, add_special_tokens=False)[: min(settings["max_query_length"], room // 2)]
        prefix, room = [tokenizer.cls_token_id, *asked, tokenizer.sep_token_id], room - len(asked)
        tokens = tokenizer(passage, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        stride = min(settings["doc_stride"], room)
        for start in range(0, max(len(tokens["input_ids"]) - room, 0) + stride, stride):
            window, offsets = (tokens[name][start : start + room] for name in ("input_ids", "offset_mapping"))
            special = {"": 0}
            if settings["says_yes_or_no"]:
                special |= {"YES": len(prefix) - 1, "NO": len(prefix) + len(window)}
            positions = [*special.values(), *range(len(prefix), len(prefix) + len(window))]
            starts, ends = self._logits(prefix, window)[:, positions].log_softmax(1)
            for index, text in enumerate(special):
                yield {"answer": text, "start": None, "end": None, "score": float(starts[index] + ends[index])}
            if window:
                totals = starts[len(special) :, None] + ends[len(special) :]  # [first token, last token]
                fits = torch.ones_like(totals, dtype=torch.bool).triu().tril((settings["max_answer_length"] or 100) - 1)
                first, last = divmod(int(totals.where(fits, -math.inf).argmax()), len(window))
                begin, end = offsets[first][0], offsets[last][1]
                yield {"answer": passage[begin:end], "start": begin, "end": end, "score": float(totals[first, last])}

    @torch.no_grad()
    def _logits(self, prefix: list[int], window: list[int]) -> torch.Tensor:
        """Returns the start and end logits, [2, tokens]."""
        ids = torch.tensor([[*prefix, *window, self.tokenizer.sep_token_id]], device=self.model.device)
        segments = (torch.arange(ids.shape[1], device=ids.device) >= len(prefix)).long()[None]
        outputs = self.model(input_ids=ids, token_type_ids=segments)
        return torch.cat([outputs.start_logits, outputs.end_logits])
