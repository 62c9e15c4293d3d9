"""The layouts of multiple-choice files, and the rows that a question becomes."""

import json

import examples
import pytest
from helpers import write_json, write_lines
from hypothesis import given, strategies

from wwm_tf.errors import UserError
from wwm_tf.readers.data_file import DataFile
from wwm_tf.tasks.multiple_choice.answers import read_questions
from wwm_tf.tasks.multiple_choice.data_set import ChoiceFiles
from wwm_tf.tasks.multiple_choice.head import ChoiceHead
from wwm_tf.tasks.multiple_choice.options import MultipleChoiceOptions
from wwm_tf.tasks.multiple_choice.processor import rows_of
from wwm_tf.tasks.multiple_choice.question import Question
from wwm_tf.text.tokenizer import Tokenizer

CONTEXT, THREE, TWO = "小林住在杭州。", ("杭州", "苏州", "青山镇"), ("小林", "阿明")
EXPECTED = [Question("哪里？", CONTEXT, THREE, "杭州"), Question("谁？", CONTEXT, TWO, "阿明")]


def json_lines(*answers, choices=(THREE, TWO), names=("context", "question", "choices", "answer")):
    rows = zip([CONTEXT] * 2, ["哪里？", "谁？"], choices, answers, strict=True)
    return [json.dumps(dict(zip(names, row, strict=True)), ensure_ascii=False) for row in rows]


@pytest.fixture
def read(tmp_path):
    return lambda name, lines, form=None: read_questions(DataFile(write_lines(tmp_path / name, lines)), form, True)


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        *(("a.jsonl", json_lines(*answers)) for answers in [(0, 1), (1, 2), "01", "AB", "aＢ", ("杭州", "阿明")]),
        ("a.txt", json_lines(0.0, 1.0, names=("Passage", "Question", "Options", "Label"))),
        ("a.jsonl", json_lines(*"AB", choices=[dict(zip("ABC", own, strict=False)) for own in (THREE, TWO)])),
        (
            "a.csv",
            [
                "题库",
                "context,question,A,B,C,answer",
                f"{CONTEXT},哪里？,杭州,苏州,青山镇,A",
                f"{CONTEXT},谁？,小林,阿明,,B",
            ],
        ),
        (
            "a.tsv",
            [
                "context\tquestion\tchoices\tanswer",
                f"{CONTEXT}\t哪里？\t{[*THREE]}\t0",
                f"{CONTEXT}\t谁？\t{[*TWO]}\t1",
            ],
        ),
    ],
)
def test_every_layout_gives_the_same_questions(read, name, lines):
    assert read(name, lines) == EXPECTED


def answers_in(rows, answer_format=None):
    file = DataFile.of_rows("rows", [{"question": "哪个？"} | row for row in rows])
    return [item.answer for item in read_questions(file, answer_format, True)]


@pytest.mark.parametrize(
    ("choices", "answer", "answer_format"),
    [
        ({"1": "甲", "2": "乙", "3": "丙"}, "1", "number"),
        ({"2": "乙", "1": "甲"}, 1, "number"),
        ({"一": "乙", "二": "甲"}, "二", None),
        ([{"label": "B", "text": "乙"}, {"label": "A", "text": "甲"}], "a", "letter"),
        ([{"label": 2, "text": "乙"}, {"label": 1, "text": "甲"}], 1, "number"),
        ({"label": ["B", "A"], "text": ["乙", "甲"]}, "A", "letter"),
        ([{"label": 1, "text": "甲"}, {"label": 0, "text": "乙"}], 0, "index"),
    ],
    ids=str,
)
def test_an_answer_is_matched_with_the_choices_own_keys(choices, answer, answer_format):
    for named in (None, answer_format):
        assert answers_in([{"choices": choices, "answer": answer}], named) == ["甲"]


@pytest.mark.parametrize("first", [0, 1])
def test_a_small_dev_file_counts_as_the_training_file_does(first):
    def file(*answers):
        return DataFile.of_rows("rows", [{"question": "哪个？", "choices": THREE, "answer": n} for n in answers])

    data = ChoiceFiles(MultipleChoiceOptions(output_dir="out", train_file="unused"))
    with pytest.raises(UserError, match="index from 0 or its number from 1"):
        data.read(file(1, 2), ChoiceHead(), True)
    assert [item.answer for item in data.read(file(1, 1), ChoiceHead(), False)] == [None, None]
    data.read(file(*range(first, first + 3)), None, True)
    assert [item.answer for item in data.read(file(1, 2), ChoiceHead(), True)] == [*THREE[1 - first : 3 - first]]
    assert [item.answer for item in data.read(file("A", "C"), ChoiceHead(), True)] == [*THREE[::2]]


def test_the_choices_are_the_consecutive_letters_of_any_row(read):
    row = {"question": "哪个？", "A": "甲", "B": "乙", "y": 1, "answer": "A"}
    *_, before, last = read("a.jsonl", map(json.dumps, [*[row] * 1001, row | {"C": "丙"}]))
    assert (before.choices, last.choices) == (("甲", "乙"), ("甲", "乙", "丙"))


def test_a_list_in_a_cell_is_read_as_in_json(read):
    lines = [
        "context\tchoices\tanswer",
        "['男：你好', '女：再见']\t['甲' '乙' \"it's\"]\t['乙']",
        "[1]\t['[0, 1]', '[1, 2]']\t[1, 2]",
        "#idiom#和#idiom#\t[['甲', '乙'], ['丙', '丁']]\t['甲' '丁']",
    ]
    assert read("a.tsv", lines) == [
        Question("", "男：你好\n女：再见", ("甲", "乙", "it's"), "乙"),
        Question("", "[1]", ("[0, 1]", "[1, 2]"), "[1, 2]"),
        Question("", "#idiom#和____", ("甲", "乙"), "甲"),
        Question("", "____和#idiom#", ("丙", "丁"), "丁"),
    ]


@pytest.mark.parametrize("indent", [None, 1])
def test_the_files_of_c3_can_be_concatenated(read, indent):
    asked = [{"question": item.text, "choice": item.choices, "answer": item.answer} for item in EXPECTED]
    assert read("a.json", [json.dumps([[[CONTEXT], asked, "1-1"]], indent=indent)] * 2) == EXPECTED * 2


def test_each_blank_of_chid_is_a_question(read, tmp_path):
    expected = [
        Question("", "#idiom#住在____。", THREE + TWO, "小林"),
        Question("", "____住在#idiom#。", THREE + TWO, "杭州"),
    ]
    original = {"content": "#idiom#住在#idiom#。", "candidates": [THREE + TWO] * 2, "groundTruth": ["小林", "杭州"]}
    assert read("original.json", [json.dumps(original)]) == expected
    clue = [json.dumps({"content": ["#idiom000007#住在#idiom000008#。"], "candidates": THREE + TWO})]
    with pytest.raises(UserError, match=r"train_answer\.json"):
        read("train.json", clue)
    write_json(tmp_path / "train_answer.json", {"#idiom000008#": 0, "#idiom000007#": 3})
    assert read("train.json", clue) == expected


def test_choices_that_are_numbers(read):
    choices = [["1", "0", "2"], ["1", "0"]]
    assert [item.answer for item in read("a.jsonl", json_lines(0, 1, choices=choices))] == ["1", "0"]
    assert [item.answer for item in read("a.jsonl", json_lines(*"01", choices=choices), "text")] == ["0", "1"]
    with pytest.raises(UserError, match="--answer_format"):
        read("a.jsonl", json_lines(*"01", choices=choices))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (json_lines(0, 2), "a.txt:2: the answer 2 is not the index from 0 of one of its 2 choices"),
        (json_lines("杭州", "小明"), "a.txt:2: the answer '小明' is not the text"),
        (json_lines("A", "AB"), "a.txt:2: the answer 'AB' is not the letter"),
        (json_lines(0, 0, choices=[THREE, ["小林"]]), "a.txt:2: a question needs 2 to 1,000 choices"),
        (json_lines(0, 0, choices=[THREE, ["小林", " "]]), "a.txt:2: one of the choices is empty"),
        (json_lines(0, 0, choices=[THREE, "小林 阿明"]), 'a.txt:2: has no list of "choices"'),
        (["谁？\t小林\t阿明\tA"], "needs a header"),
        (["[[1], 2]"], "item 1: expected C3's list"),
    ],
)
def test_a_bad_row_is_named(read, lines, message):
    with pytest.raises(UserError, match=message):
        read("a.txt", lines)


@pytest.mark.parametrize(
    ("path", "count", "sizes"), [("c3/c3-d-dev.json", 1825, {3, 4}), ("fewclue/chid/dev_few_all.json", 202, {7})]
)
def test_the_published_files(reference, path, count, sizes):
    questions = read_questions(DataFile(f"{reference}/data/{path}"), None, True)
    assert sum(item.answer in item.choices for item in questions) == count
    assert {len(item.choices) for item in questions} == sizes


@given(*[strategies.integers(0, 30)] * 3, strategies.integers(9, 40), strategies.booleans())
def test_truncation_keeps_the_choice_and_the_blank(before, after, asked, length, has_blank):
    question = Question("吗" * asked, "小" + "的" * before + "#idiom#" * has_blank + "了" * after, ("杭州", "苏州"))
    ((rows, was_cut),) = rows_of(Tokenizer(examples.VOCABULARY, True), [question], length)
    whole = 3 + 1 + before + 2 * has_blank + after + asked + 2
    for row, choice in zip(rows, question.choices, strict=True):
        first, second, _ = "".join(map(examples.VOCABULARY.token, row["input_ids"][1:])).split("[SEP]")
        assert second.endswith(choice) and (choice in first if has_blank else first[0] == "小")
        assert len(row["input_ids"]) == min(whole, length) and was_cut == (whole > length)
