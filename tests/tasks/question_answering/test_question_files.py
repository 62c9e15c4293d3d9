"""Questions in tables. Those in SQuAD's format are tested with the task."""

import json
import logging

import pyarrow.parquet
import pytest
from helpers import write_lines

from wwm_tf.errors import UserError
from wwm_tf.readers.data_file import DataFile
from wwm_tf.tasks.question_answering.questions import Question, ReferenceAnswer, read_questions

EXPECTED = [Question("1", "去哪里？", "小林去苏州", (ReferenceAnswer("苏州", 3),))]
RECORD = {"question": "去哪里？", "context": "小林去苏州", "answers": {"text": ["苏州"], "answer_start": [3]}}


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("a.csv", ["context,question,answer,answer_start", "小林去苏州,去哪里？,苏州,3.0"]),
        ("a.tsv", ["问答", "", "问题\t文章\t答案\tanswer_start", "去哪里？\t小林去苏州\t苏州\t3"]),
        ("a.csv", ["id,question,context,answers", f'1,去哪里？,小林去苏州,"{RECORD["answers"]}"']),
        ("a.jsonl", [json.dumps(RECORD)]),
    ],
)
def test_a_table_of_questions(tmp_path, name, lines):
    assert read_questions(DataFile(write_lines(tmp_path / name, lines)), True) == EXPECTED


def test_parquet_is_read_and_its_other_fields_are_named(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([RECORD | {"title": "出行"}]), path := tmp_path / "a.parquet")
    assert read_questions(DataFile(str(path)), True) == EXPECTED
    assert "left out: title." in caplog.text


def test_an_empty_answer_cell_is_a_missing_answer(tmp_path):
    file = DataFile(write_lines(tmp_path / "a.csv", ["question,context,answer", "去哪里？,小林去苏州,"]))
    assert read_questions(file, False)[0].answers is None
    with pytest.raises(UserError, match=r"a\.csv:2, question 1: has no answers"):
        read_questions(file, True)
