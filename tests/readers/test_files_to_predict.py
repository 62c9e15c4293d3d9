"""Files and pipes to predict: each row gets one result."""

import os
import threading

import pytest
from helpers import write_lines
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from wwm_tf.errors import UserError
from wwm_tf.readers import grouping
from wwm_tf.readers.columns import ColumnOptions, Expected
from wwm_tf.readers.data_file import DataFile
from wwm_tf.readers.labelled_texts import LabelledText, each_text

SINGLE = Expected(False, ("a", "b"), takes_pairs=False)


@pytest.fixture
def read(tmp_path):
    def read(lines, name="in.txt", expected=SINGLE, **flags):
        file = DataFile(write_lines(tmp_path / name, lines, newline="\r\n"))
        return list(each_text(file, ColumnOptions(**flags), expected))

    return read


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("plain.txt", ["\ufeff好,吃", "", "难吃"]),
        ("excel.csv", ["\ufeffID,Text,Label", '1,"好,吃",a', ",,", "2,难吃,b"]),
        ("semicolons.csv", ["Reviews;", "text;label", "好,吃;a", "难吃;b"]),
        ("one_column.csv", ["TEXT", '"好,吃"', "难吃"]),
        ("unquoted.csv", ["text", "好,吃", "难吃"]),
        ("chinese.csv", ["评价内容", '"好,吃"', "难吃"]),
        ("ids.csv", ["content_id,content", 'k3Pz,"好,吃"', "q8Rw,难吃"]),
        ("piped", ["id,text", '1,"好,吃"', "2,难吃"]),
        ("labelled.txt", ["a\t好,吃", "b\t难吃"]),
        ("numbered.txt", ["7\ta\t好,吃", "8\tb\t难吃"]),
        ("titled.txt", ["第一批", "label\ttext", "a\t好,吃", "b\t难吃"]),
        ("sheet.tsv", ["label\ttext_a", '1\t"好,吃"', "0\t难吃"]),
        ("lines.jsonl", ['{"Text": "好,吃", "label": "a"}', "", '{"text": "难吃"}']),
        ("list", ["[", '{"text": "好,吃"},', '{"text": "难吃"}]']),
    ],
)
def test_a_file_is_read_as_people_save_it(read, name, lines):
    assert [example.text for example in read(lines, name)] == ["好,吃", "难吃"]


@pytest.mark.parametrize(
    "lines",
    [
        ["头一条", "下一条", "size, text, weight", "末一条, 行, 很行"],
        ["text", "好"],
        ["今天", "Text, images", "text,label"],
        ["Text, images and video", '"好'],
        ["好\t吃", "难吃", "还行"],
        ['{"text": "好"}', "就这样"],
        ["[", "好"],
    ],
)
def test_plain_text_is_never_taken_for_a_table(read, lines):
    assert [example.text for example in read(lines)] == lines


_PIECES = [
    "text",
    "label",
    "id",
    "评论",
    "好吃",
    "a",
    "1",
    "\t",
    ",",
    ", ",
    ";",
    "|",
    '"',
    " ",
    "[",
    "{",
    '{"text": "好"}',
]


def is_a_whole_table(lines):
    """The two kinds of file that are not plain text: JSON objects throughout, or names above rows of their width."""
    if all(line.strip().startswith('{"text": "好"}') for line in lines):
        return 2 * sum(line.strip() == '{"text": "好"}' for line in lines) > len(lines)
    return any(
        len(cells := [cell.strip(' "') for cell in line.split(mark)]) > 1
        and any(cell.endswith(("text", "label", "id", "评论")) for cell in cells)
        and all(mark in below for below in lines[index + 1 : index + 2] or [""])
        for index, line in enumerate(lines)
        for mark in ("\t" if index else "\t,;|")
    )


@settings(max_examples=300)
@given(st.lists(st.lists(st.sampled_from(_PIECES) | st.text(max_size=2), max_size=4).map("".join), max_size=6))
def test_each_line_of_plain_text_that_is_not_blank_gets_one_prediction(tmp_path_factory, lines):
    lines = [line.translate(dict.fromkeys(map(ord, "\r\n\0\ufeff"))) for line in lines]
    assume(not is_a_whole_table([line for line in lines if line.strip()]))
    file = DataFile(write_lines(tmp_path_factory.getbasetemp() / "plain.txt", lines))
    expected = [number for number, line in enumerate(lines, 1) if line.strip()]
    assert [example.line for example in each_text(file, ColumnOptions(), SINGLE)] == expected


def test_cells_of_several_lines_numbers_and_empty_texts(read):
    assert read(["text", '"早餐不错', '就是太吵"', "还行"], "a.tsv")[0].text == "早餐不错\n就是太吵"
    assert read(['{"text": 666, "source": "weibo"}']) == [LabelledText("666")]
    assert read(['{"text": "好\t吃", "label": null}']) == [LabelledText("好\t吃")]  # The tab is not escaped.
    assert [(item.id, item.is_empty) for item in read(["id,text", "1,", "2,好"], "a.csv")] == [
        ("1", True),
        ("2", False),
    ]
    assert [item.is_empty for item in read(["text", '""', "", "好"], "a.csv")] == [True, False]


def test_one_odd_line_does_not_decide_how_the_others_are_read(read):
    assert read(["iPhone12\t苹果手机"], expected=Expected(False, (), True)) == [LabelledText("iPhone12", "苹果手机")]
    assert [item.text for item in read(["很好\ta", "不好\tb", "一般"])] == ["很好", "不好", "一般"]
    with pytest.raises(UserError, match="cannot tell which column"):
        read(['{"user": "x-y", "body": ""}', '{"user": "x-z", "body": "很好"}', '{"user": "x", "body": "差"}'])
    with pytest.raises(UserError, match="has no column review"):
        read(["好吃"], expected=Expected(False, reads_labels=False), text_column="review")


def test_a_pipe_is_answered_before_it_ends_and_never_read_far_ahead(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    answered = threading.Event()

    def write():
        with open(pipe, "w") as stream:
            print("谁\t我", file=stream, flush=True)
            print("哪里\t杭州" if answered.wait(20) else "late\tlate", file=stream)

    threading.Thread(target=write, daemon=True).start()
    examples = each_text(DataFile(str(pipe)), ColumnOptions(), Expected(False, (), True, True), sample_size=1)
    groups = grouping.as_they_come(examples)
    assert next(groups) == [LabelledText("谁", "我")]
    answered.set()
    assert list(groups) == [[LabelledText("哪里", "杭州")]]

    source = iter([LabelledText("好")] * 10_000)
    next(grouping.as_they_come(source))
    assert source.__length_hint__() > 5000
