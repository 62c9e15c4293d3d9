"""Examples that a Python caller passes as rows. Small stand-ins take the place of pandas and datasets."""

import json
import os
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import write_lines

from wwm_tf.errors import UserError
from wwm_tf.readers.columns import ColumnOptions, Expected
from wwm_tf.readers.data_file import DataFile
from wwm_tf.readers.labelled_texts import LabelledText, read_texts
from wwm_tf.tasks.question_answering.questions import ReferenceAnswer, read_questions
from wwm_tf.tasks.tagging.sentence_format import SentenceFormat
from wwm_tf.tasks.tagging.sentences import read_sentences
from wwm_tf.tasks.tagging.tagged_tokens import TaggedSentence
from wwm_tf.text.tags import Entity


class NAType:
    """Stands in for the type of pandas.NA."""


class DataFrame:
    def __init__(self, columns, *rows):
        self.columns, self._rows = columns, rows

    def __iter__(self):
        return iter(self.columns)

    def itertuples(self, index, name):
        return iter(self._rows)


class Dataset(list):
    def __init__(self, rows, **features):
        super().__init__(rows)
        self.features = features


def texts(file):
    return read_texts(file, ColumnOptions(), Expected(needs_labels=True))


def sentences(file):
    return read_sentences(file, needs_entities=True)


def questions(file):
    return read_questions(file, needs_answers=True)


CASES = [
    (texts, [{"Text": "很好\n真的", "label": 1}, {"text": 666, "label": None}]),
    (sentences, [{"tokens": ["去", "沪"], "ner_tags": ["O", "B-LOC"]}]),
    (sentences, [{"text": " 去沪", "entities": [{"start": 2, "end": 3, "type": "LOC"}]}]),
    (questions, [{"question": "去哪里？", "context": "去沪", "answers": {"text": ["沪"], "answer_start": [1]}}]),
]


@pytest.mark.parametrize(("read", "rows"), CASES)
@pytest.mark.parametrize("name", ["train", "train.zip", "train.xlsx"])
def test_rows_read_like_json_lines_as_often_as_needed_and_without_files(tmp_path, monkeypatch, read, rows, name):
    expected = read(DataFile(write_lines(tmp_path / "rows.jsonl", map(json.dumps, rows))))
    with monkeypatch.context() as patch:
        patch.delattr(os, "path")
        file = DataFile.of_rows(name, iter(rows))
        results = [read(file), read(file)]
    assert results == [expected, expected] and file.path == name


def test_a_data_frame_may_hold_numpy_values_and_missing_cells():
    rows = [("好", np.int64(1)), ("差", np.float32("nan")), (NAType(), 0), (b"ok", NAType())]
    assert texts(DataFile.of_rows("train", DataFrame(["text", "label"], *rows))) == [
        LabelledText("好", None, "1"),
        LabelledText("差"),
        LabelledText("", None, "0"),
        LabelledText("ok"),
    ]
    frame = DataFrame(["tokens", "tags"], (np.array(["去", "沪"]), np.array(["O", "B-LOC"], object)))
    assert sentences(DataFile.of_rows("train", frame)) == [TaggedSentence("去沪", (Entity(1, 2, "LOC"),))]
    frame = DataFrame(
        ["question", "context", "answer", "answer_start"], ("哪", "沪", "沪", np.nan), ("哪", "沪", np.nan, 0)
    )
    assert [item.answers for item in read_questions(DataFile.of_rows("dev", frame), False)] == [
        (ReferenceAnswer("沪"),),
        None,
    ]


def test_a_data_sets_class_names_replace_its_numbers():
    rows = [{"text": "好", "label": label} for label in (1, 0, -1)]
    named = Dataset(rows, text=object(), label=SimpleNamespace(names=["差评", "好评"]))
    assert [item.label for item in texts(DataFile.of_rows("train", named))] == ["好评", "差评", None]
    assert [item.label for item in texts(DataFile.of_rows("train", Dataset(rows)))] == ["1", "0", "-1"]
    tags = SimpleNamespace(feature=SimpleNamespace(names=["O", "B-LOC"]))
    tagged, untagged = (
        Dataset([{"tokens": ["去", "沪"], "ner_tags": ids}], ner_tags=tags) for ids in ([0, 1], [-1, -1])
    )
    assert sentences(DataFile.of_rows("train", tagged)) == [TaggedSentence("去沪", (Entity(1, 2, "LOC"),))]
    assert read_sentences(DataFile.of_rows("test", untagged), False) == [TaggedSentence("去沪")]


@pytest.mark.parametrize(
    ("read", "rows", "message"),
    [
        (texts, ["很好"], "train: row 1: expected a dictionary, but found str"),
        (texts, [{"text": "好"}, ("差", 0)], "train: row 2: expected a dictionary, but found tuple"),
        (texts, {"text": ["好"], "label": [1]}, "train: expected rows, but found dict"),
        (texts, None, "train: expected rows"),
        (texts, DataFrame(["text", "text"]), "train: two columns have the same name"),
        (texts, [{"text": {(1, 2): 3}}], "train: row 1: cannot be converted"),
        (texts, [], "train: is empty"),
        (texts, [*CASES[0][1], {"label": 1}], 'train: row 3: has no "text"'),
        (sentences, [*CASES[2][1], {"text": np.nan, "entities": []}], 'train: row 2: has no "text"'),
        (questions, [{"question": "哪", "context": "沪"}], "train: row 1, question 1: has no answers"),
    ],
)
def test_bad_rows_get_one_line_that_names_the_row(read, rows, message):
    with pytest.raises(UserError) as raised:
        read(DataFile.of_rows("train", rows))
    assert str(raised.value).startswith(message) and "\n" not in str(raised.value)


def test_rows_have_no_layout_to_choose():
    with pytest.raises(UserError, match="--predict_layout applies only to text files"):
        read_sentences(DataFile.of_rows("test", [{"text": "去沪"}]), False, SentenceFormat(predict_layout="lines"))
