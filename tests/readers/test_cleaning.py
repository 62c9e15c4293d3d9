"""Repeated documents and boilerplate go, and text that is merely common stays."""

import itertools
import os
import random
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from helpers import UNIQUE_VOCABULARY, read_records, unmasked_ids
from hypothesis import given
from hypothesis import strategies as st

from wwm_tf.readers import corpus
from wwm_tf.readers.cleaning import batches, repeats
from wwm_tf.readers.corpus import Corpus, find_files

FOOTER = "本站所有文章未经许可不得转载，违者必究。"
UNCLEANED = {"remove_markup": False, "remove_duplicates": False, "remove_boilerplate": False}


def articles(count, lines=3):
    return [[f"第{number}篇文章的第{line}句话。" for line in range(lines)] for number in range(count)]


def grouped(source):
    return [list(group) for has_text, group in itertools.groupby(source.read(), bool) if has_text]


def saved(folder, documents, **options):
    (path := folder / "corpus.txt").write_text("\n\n".join(map("\n".join, documents)), encoding="utf-8")
    return Corpus(find_files(str(path)), layout="blocks", **options)


@pytest.fixture(params=["at once", "in pieces"])
def cleaned(request, tmp_path, monkeypatch):
    if request.param == "in pieces":
        monkeypatch.setattr(batches, "BATCH_CHARACTERS", 300)
        monkeypatch.setattr(repeats, "ROWS_IN_MEMORY", 100)
    return lambda documents, **options: grouped(saved(tmp_path, documents, **options))


def test_only_the_first_copy_of_a_document_stays(cleaned):
    documents = articles(40)
    reordered, dressed = documents[0][::-1], [f"<p>{line}</p>" for line in documents[1]]
    assert cleaned([*documents, reordered, dressed, *documents * 12]) == [*documents, reordered]


@pytest.mark.parametrize(
    ("count", "every", "change"),
    [
        (5, 1, lambda lines: [*lines, FOOTER]),
        (16, 2, lambda lines: [*lines, FOOTER]),
        (20, 1, lambda lines: ["首页", *lines, FOOTER * 15]),
        (300, 20, lambda lines: [*lines, FOOTER]),
        (300, 20, lambda lines: ["首页 | 新闻 | 体育", *lines]),
        (40, 1, lambda lines: ["首页", "登录", *lines, "谢谢阅读！"]),
        (40, 2, lambda lines: [*lines, "谢谢阅读！"]),
        (40, 2, lambda lines: [lines[0], "点击上方蓝字关注我们的公众号", *lines[1:]]),
        (100, 5, lambda lines: [*lines[:-1], FOOTER, lines[-1]]),
    ],
)
def test_boilerplate_goes(cleaned, count, every, change):
    documents = articles(count, 6)
    assert cleaned([lines if index % every else change(lines) for index, lines in enumerate(documents)]) == documents


@pytest.mark.parametrize(
    ("every", "change"),
    [
        (3, lambda lines: [*lines, "本法自公布之日起施行。"]),
        (3, lambda lines: ["好评", *lines]),
        (2, lambda lines: [*lines[:2], "味道很好。", *lines[2:]]),
        (3, lambda lines: [*lines[:2], "违反本法规定，构成犯罪的，依法追究刑事责任。", *lines[2:]]),
        (15, lambda lines: [*lines, FOOTER]),
        (5, lambda lines: [lines[0], *(f"这是一篇被许多网站转载的文章的第{line}句话。" for line in range(20))]),
    ],
)
def test_a_line_that_is_merely_common_stays(cleaned, every, change):
    documents = [lines if index % every else change(lines) for index, lines in enumerate(articles(120, 4))]
    assert cleaned(documents) == documents


def test_several_versions_of_one_text_stay(cleaned):
    text = articles(1, 30)[0]
    versions = [[*text[:10], f"第{number}版增加的话。", *text[10:]] for number in range(6)]
    assert cleaned(versions) == versions


def test_a_footer_on_each_page_of_one_long_document_goes(cleaned):
    pages = articles(30, 20)
    assert cleaned([[line for page in pages for line in (*page, FOOTER)]]) == [[*itertools.chain(*pages)]]


def test_copies_that_differ_only_in_boilerplate_are_copies(cleaned):
    documents = articles(20)
    assert cleaned([*([*lines, FOOTER] for lines in documents), *documents[:3]]) == documents


def test_a_document_that_is_cleaned_in_parts_stays_one_document(cleaned, monkeypatch):
    monkeypatch.setattr(batches, "PART_CHARACTERS", 100)
    documents = articles(3, 30)
    assert cleaned([*documents, ["短文。"], documents[1]]) == [*documents, ["短文。"]]


def test_each_step_has_its_flag_and_its_line_in_the_summary(tmp_path):
    pages = [[f"<b>{first}</b>", *rest, FOOTER] for first, *rest in articles(20)]
    pages.append(pages[0])
    assert list(saved(tmp_path, pages).summary())[1:] == [
        "Removed markup from 21 documents (147 characters), such as '<b>第0篇文章的第0句话。</b>'. "
        "--noremove_markup turns this off.",
        "Removed 1 repeated document (53 characters), such as '第0篇文章的第0句话。'. "
        "--noremove_duplicates turns this off.",
        f"Removed 20 lines of boilerplate (400 characters), such as '{FOOTER}'. --noremove_boilerplate turns this off.",
    ]
    assert grouped(saved(tmp_path, pages, **UNCLEANED)) == pages
    assert grouped(saved(tmp_path, pages, remove_markup=False)) == [page[:-1] for page in pages[:20]]
    assert grouped(saved(tmp_path, pages, remove_duplicates=False)) == [*articles(20), *articles(1)]
    assert grouped(saved(tmp_path, pages, remove_boilerplate=False)) == [[*lines, FOOTER] for lines in articles(20)]
    assert os.listdir(tmp_path) == ["corpus.txt"]


def test_a_pipe_is_cleaned_and_can_then_be_read_twice():
    reading, writing = os.pipe()
    with open(writing, "w", encoding="utf-8") as stream:
        stream.write("".join("\n".join([*lines, FOOTER, "\n"]) for lines in articles(20)))
    source = Corpus({"pipe": [f"/dev/fd/{reading}"]})
    assert grouped(source) == grouped(source) == articles(20)
    os.close(reading)


@given(st.lists(st.lists(st.sampled_from([0, 1, 2**56, 2**63, 2**64 - 1, 12345]), max_size=6), max_size=5))
def test_repeats_on_disk_agree_with_counting_in_memory(groups):
    arrays, flat = [np.array(group, np.uint64) for group in groups], [*itertools.chain(*groups)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(repeats, "ROWS_IN_MEMORY", 4)
        bits = np.unpackbits(repeats.later_copies(arrays, len(flat), None), count=len(flat), bitorder="little")
        frequent = repeats.frequent(arrays, 3, None)
    assert bits.tolist() == [value in flat[:index] for index, value in enumerate(flat)]
    assert frequent.tolist() == sorted({value for value in flat if flat.count(value) >= 3})


@pytest.mark.slow
def test_memory_hardly_grows_with_text_that_does_not_repeat(tmp_path, monkeypatch):
    monkeypatch.setattr(corpus, "_SAMPLE_CHARACTERS", 5000)
    monkeypatch.setattr(batches, "BATCH_CHARACTERS", 20_000)
    monkeypatch.setattr(repeats, "ROWS_IN_MEMORY", 3000)
    peaks = []
    for count in (10, 8000, 24_000):  # The first only loads the modules.
        source = saved(tmp_path, [[*lines, FOOTER] for lines in articles(count, 2)])
        tracemalloc.start()
        assert sum(map(bool, source.read())) == 2 * count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


def test_messy_text_gives_the_records_of_the_clean_text_and_the_same_held_out_text(cli):
    generator = random.Random(0)
    documents = [
        ["".join(chr(0x4E00 + generator.randrange(9000)) for _ in range(20)) for _ in "abc"] for _ in range(60)
    ]
    UNIQUE_VOCABULARY.write("vocab.txt")
    pages = [[f"<div><p>{line}</p></div>" for line in (*lines, FOOTER)] for lines in documents * 2]
    for name, texts in {"clean": documents, "messy": pages}.items():
        saved(Path(), texts)
        flags = {"output_file": name, "eval_output_file": f"{name}_eval", "eval_fraction": 0.1, "dupe_factor": 1}
        cli("create_pretraining_data", input_file="corpus.txt", vocab_file="vocab.txt", **flags)
    for ending in ("", "_eval"):
        assert Path(f"messy{ending}").read_bytes() == Path(f"clean{ending}").read_bytes()
    assert unmasked_ids(read_records("messy_eval")).any()


def test_a_message_during_reading_draws_no_bar_in_a_log_file(cli):
    UNIQUE_VOCABULARY.write("vocab.txt")
    Path("a.csv").write_text("review,label\n图书馆开门。,1\n", encoding="utf-8")
    output = cli("create_pretraining_data", input_file="a.csv", vocab_file="vocab.txt", output_file="r")
    assert "Reading text from column review" in output and "\r" not in output and "%|" not in output


def test_the_statutes_lose_only_their_markup(reference):
    paths = find_files(str(reference / "data/corpus/statutes"))
    raw = grouped(Corpus(paths, **UNCLEANED))
    assert grouped(Corpus(paths)) == [[line.lstrip("# ") for line in lines if line[:4] != "<!--"] for lines in raw]
