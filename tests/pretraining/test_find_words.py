import random
from pathlib import Path

import pytest
from helpers import UNIQUE_VOCABULARY, write_lines

from wwm_tf.pretraining.create import blocks
from wwm_tf.pretraining.words import sampling
from wwm_tf.pretraining.words.terms import find_terms
from wwm_tf.readers.data_file import DataFile
from wwm_tf.readers.word_lists import read_word_list

FILLERS = "苹果 汽车 学校 电脑 医生 河流 音乐 桌子 城市 历史 手机 花园 飞机 面包 窗户 森林".split()  # noqa: SIM905


def sentences(terms, count=40, separator=""):
    """Each term stands `count` times among random words."""
    generator = random.Random(0)
    rows = ([*generator.sample(FILLERS, 4), term, *generator.sample(FILLERS, 4)] for term in terms * count)
    return [separator.join(words) + "。" for words in rows]


def write_text(lines):
    return write_lines("text", [f'{{"text": "{line}"}}' for line in lines])


def rows_of(path, separator="\t"):
    return [tuple(line.split(separator)) for line in Path(path).read_text("utf-8-sig").splitlines()]


def test_terms_are_listed_with_their_counts_and_without_their_fragments(cli):
    lines = sentences(["无民事行为能力人", "宇宙卷饼", "图书馆", "我们的"]) + sentences(["無民事行為能力人"], 3)
    assert "2 terms that jieba splits" in cli("find_words", write_text(lines), output_file="terms.txt")
    assert sorted(rows_of("terms.txt")) == [("宇宙卷饼", "40"), ("无民事行为能力人", "43")]
    cli("find_words", "text", output_file="best.csv", num_words=1)
    assert rows_of("best.csv", ",") == rows_of("terms.txt")[:1]

    UNIQUE_VOCABULARY.write("vocab.txt")
    flags = {"input_file": "text", "vocab_file": "vocab.txt", "output_file": "records", "dupe_factor": 1}
    assert "83 times, with 2 of its 2 words" in cli("create_pretraining_data", user_dict="terms.txt,best.csv", **flags)


def test_a_term_is_spelled_as_in_the_corpus():
    lines = sentences(["機器 學習", "GPU 集群", "Deep Learning 框架", "第 3 章"], separator=" ")
    assert set(find_terms(["\n".join(lines)], str.split, True, 5)) == {"機器學習", "GPU集群", "Deep Learning框架"}


@pytest.mark.parametrize(
    "edited",
    [
        "\ufeff关键词\t9\r\n租赁物\t5\r\n转委托\r\n\r\n",  # A word was added in Notepad.
        "关键词\t\r\n\t\r\n租赁物\t5\t保留\r\n转委托\t1,234\r\n",  # Excel leaves an empty row where one was cleared.
        '\ufeff词语,词频,\r\n关键词,9,\r\n,,\r\n租赁物,"1,234",好\r\n转委托,,\r\n',
        "\t关键词\t9\r\n\t租赁物\t5\r\n\t转委托\t5\r\n",  # A column was inserted.
        "转委托\n关键词\t9\n租赁物\t5\n",
    ],
)
def test_the_list_can_be_edited(tmp_path, edited):
    words = read_word_list(DataFile(write_lines(tmp_path / "terms.txt", [edited], newline=""))).words
    assert sorted(words) == sorted(["关键词", "租赁物", "转委托"])


def test_a_large_corpus_is_sampled_but_counted_in_full(cli, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CHARACTERS", 500)
    monkeypatch.setattr(sampling, "_SAMPLED_BLOCKS", 2)
    cli("find_words", write_text(sentences(["宇宙卷饼"], 400)), output_file="terms.txt", min_count=15)
    assert rows_of("terms.txt") == [("宇宙卷饼", "400")]


def test_bad_input_is_one_line_and_an_edited_list_is_never_overwritten(cli):
    write_lines("text", ["宇宙卷饼。"])
    assert "found no term" in cli.fails("find_words", "text", output_file="terms.txt")
    assert "plain text" in cli.fails("find_words", "text", output_file="terms.xlsx")
    assert not list(Path().glob("*terms*"))
    assert "is not overwritten" in cli.fails("find_words", "text", output_file=write_lines("terms.txt", ["物权法"]))


@pytest.mark.slow
def test_the_statutes_give_legal_terms(cli, reference):
    cli("find_words", reference / "data/corpus/statutes", output_file="terms.txt")
    first = {term for term, _ in rows_of("terms.txt")[:200]}
    assert {"无民事行为能力人", "犯罪嫌疑人", "建设用地使用权"} <= first
    assert not first & {"无民事行为能力", "人民法院", "应当承担"}
    assert len(first & {*read_word_list(DataFile(str(reference / "data/lexicons/THUOCL_law.txt"))).words}) >= 30
