"""Corpora as people have them."""

import bz2
import gzip
import itertools
import json
import lzma
import random
import zipfile
from pathlib import Path

import pytest

from wwm_tf.errors import UserError
from wwm_tf.pretraining.create import blocks
from wwm_tf.readers import lines
from wwm_tf.readers.corpus import Corpus, find_files
from wwm_tf.text.tokenizer import Tokenizer
from wwm_tf.text.vocabulary import Vocabulary

DOCUMENTS = [["图书馆开门。", "学生看书。"], ["火车到站。", "乘客下车。", "天黑了。"]]
BLOCKS = "\n\n".join("\n".join(document) for document in DOCUMENTS) + "\n"
JSON_LINES = "".join(json.dumps({"id": 1, "text": "\n\n".join(document)}) + "\n" for document in DOCUMENTS)
TAGGED = "".join('<doc id="1" title="a>b">\n' + "\n\n".join(document) + "\n</doc>\n" for document in DOCUMENTS)


def documents(pattern, **options):
    stream = Corpus(find_files(str(pattern)), **options).read()
    return [list(group) for has_text, group in itertools.groupby(stream, bool) if has_text]


def saved(folder, name, content):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.mark.parametrize("text", [BLOCKS, JSON_LINES, TAGGED], ids=["blocks", "json", "tagged"])
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("a", lambda text: text),
        ("a", lambda text: "\ufeff" + text),
        ("a", lambda text: text.replace("\n", "\r\n")),
        ("a", lambda text: text.replace("\n", "\r")),
        ("a", lambda text: "\n \n" + text.replace("\n", " \u3000\t\n") + "\n\n"),
        ("a", lambda text: text.rstrip()),
        ("a.GZ", lambda text: gzip.compress(text.encode())),
        ("a.bz2", lambda text: bz2.compress(text.encode())),
        ("a[1], b.xz", lambda text: lzma.compress(text.encode())),
    ],
)
def test_every_layout_however_it_was_saved(tmp_path, text, name, change):
    assert documents(saved(tmp_path, name, change(text))) == DOCUMENTS


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_another_encoding_needs_the_flag(tmp_path, encoding):
    path = saved(tmp_path, "a.txt", ("ok\n\n" * (encoding == "gbk") + BLOCKS).encode(encoding))
    with pytest.raises(UserError, match=rf"a\.txt:{3 if encoding == 'gbk' else 1}: not UTF-8.*--input_encoding"):
        documents(path)
    assert documents(path, encoding=encoding)[-2:] == DOCUMENTS


def test_where_most_blocks_are_one_line_the_file_is_the_document(tmp_path):
    saved(tmp_path, "a.md", "一。\n\n二。\n\n三。\n四。\n")
    saved(tmp_path, "b.md", "五。\n\n六。")
    assert documents(tmp_path) == [["一。", "二。", "三。", "四。"], ["五。", "六。"]]
    assert documents(tmp_path / "b.md", layout="blocks") == [["五。"], ["六。"]]
    assert len(documents(tmp_path, layout="lines")) == 6


def random_lines(count, lines_on_a_topic, seed=0):
    """Each line has two of the words that everyone uses, and three on its topic."""
    generator = random.Random(seed)

    def words(first, choices, number):
        return [chr(0x4E00 + first + generator.randrange(choices)) * 2 for _ in range(number)]

    return ["，".join(words(0, 20, 2) + words(20 + index // lines_on_a_topic * 5, 5, 3)) for index in range(count)]


@pytest.mark.parametrize("between", ["\n", "\n\n"])
def test_unrelated_lines_are_not_one_document(tmp_path, between):
    reviews, book = random_lines(400, 1), random_lines(400, 5)
    assert documents(saved(tmp_path, "a.txt", between.join(reviews))) == [[review] for review in reviews]
    assert documents(saved(tmp_path, "a.txt", between.join(book))) == [book]


def test_tags_and_footers_do_not_decide_the_layout(tmp_path):
    book = random_lines(400, 5)
    page = [f'<p class="main text">{line}</p>\n<div>本站所有文章未经许可不得转载</div>' for line in book]
    assert documents(saved(tmp_path, "a.txt", "\n".join(page))) == [book]


def test_a_layout_in_doubt_names_the_flag(tmp_path):
    few, many = [chr(0x4E00 + index) * 2 for index in range(30)], random_lines(500, 1)
    for text in ("\n".join(few), "\n".join([*many[:250], "", *many[250:]])):
        with pytest.raises(UserError, match=r"a\.txt: cannot tell.*--input_layout=lines.*--input_layout=blocks"):
            documents(saved(tmp_path, "a.txt", text))
    assert documents(tmp_path / "a.txt", layout="blocks") == [many[:250], many[250:]]


@pytest.mark.parametrize("blank_before", [(), (1,), (100, 200, 300)])
def test_a_short_list_or_one_with_stray_blank_lines_is_in_doubt(tmp_path, blank_before):
    reviews = random_lines(390 if blank_before else 20, 1)
    text = "\n".join("\n" * (index in blank_before) + line for index, line in enumerate(reviews))
    with pytest.raises(UserError, match="--input_layout=lines"):
        documents(saved(tmp_path, "a.txt", text))


@pytest.mark.parametrize("length", [20, 40])
def test_short_files_are_judged_together(tmp_path, length):
    for seed in range(30):
        saved(tmp_path / "reviews", f"{seed}.txt", "\n".join(random_lines(length, 1, seed)))
        saved(tmp_path / "articles", f"{seed}.txt", "\n".join(random_lines(length, 5 if seed else 1, seed)))
    with pytest.raises(UserError, match="--input_layout=lines"):
        documents(tmp_path / "reviews")
    assert len(documents(tmp_path / "articles")) == 30


def test_a_page_is_one_document_whatever_its_blank_lines(tmp_path):
    saved(tmp_path, "a.md", "# 一\n二。\n\n- 三\n- 四\n")
    saved(tmp_path, "b.htm", "<script>\nvar a;\n\nvar b;\n</script>\n<p>五。\n\n<p>六。\n</p>")
    saved(tmp_path, "c", "<!DOCTYPE html>\n<p>七。\n\n<p>八。\n</p>")
    assert documents(tmp_path) == [["一", "二。", "三", "四"], ["五。", "六。"], ["七。", "八。"]]


@pytest.mark.parametrize("name", ["a.txt", "a.html"])
@pytest.mark.parametrize(("end", "between"), [("</html>", "\n"), ("</HTML>", ""), ("", "\n\n")])
def test_each_page_in_a_file_is_a_document(tmp_path, name, end, between):
    start = "<!DOCTYPE html>\n<html>\n<script>\nvar a;\n\nvar b;\n</script>\n\n"
    pages = (start + "".join(f"<p>{line}</p>" for line in document) + end for document in DOCUMENTS)
    assert documents(saved(tmp_path, name, between.join(pages))) == DOCUMENTS


@pytest.mark.parametrize("row", ['{label},"{text}"', '"{text}",{label}', '"{text}"'])
def test_chinese_labels_and_quotes_show_that_a_file_is_a_table(tmp_path, row):
    texts = random_lines(20, 1)
    rows = (row.format(label=["好评", "差评"][index % 2], text=text) for index, text in enumerate(texts))
    assert documents(saved(tmp_path, "a.txt", "\n".join(rows))) == [[text] for text in texts]


@pytest.mark.parametrize(
    ("name", "start", "advice"),
    [
        ("a.txt", "__label__{0} ", "Put a tab"),
        ("a.txt", "{0} ", "Put a tab"),
        ("a.csv", "{2},{0},", "Pass --text_field"),
        ("a.csv", "2020-01-{1:02} 10:00,", "Pass --text_field"),
    ],
)
def test_what_may_be_a_label_or_a_date_is_not_read_as_text(tmp_path, name, start, advice):
    rows = (start.format(at % 2, at + 1, "甲乙丙"[at % 3]) + text for at, text in enumerate(random_lines(20, 1)))
    with pytest.raises(UserError, match=advice):
        documents(saved(tmp_path, name, "\n".join(rows)))


def test_a_short_question_and_its_long_answer_are_both_read_with_the_flag(tmp_path):
    rows = [[f"问{text[-2:]}", text] for text in random_lines(20, 1)]
    path = saved(tmp_path, "a.tsv", "\n".join(map("\t".join, rows)))
    with pytest.raises(UserError, match="--input_layout=table to read both"):
        documents(path)
    assert documents(path, layout="table") == rows


def test_flags_choose_any_column_of_any_table(tmp_path):
    path = saved(tmp_path, "a.txt", "甲,乙\n一,好吃\n二,难吃\n")
    assert documents(path, text_field="乙") == documents(path, text_field="2", header=True) == [["好吃"], ["难吃"]]


def test_folders_globs_and_lists_read_each_file_once(tmp_path):
    for name in ("b.txt", "a.txt", "deep/c.txt", ".DS_Store"):
        saved(tmp_path, name, name)
    saved(tmp_path, "empty.txt", "")
    (tmp_path / "deep/loop").symlink_to(tmp_path)
    assert documents(tmp_path) == [["a.txt"], ["b.txt"], ["deep/c.txt"]]
    assert documents(f"{tmp_path}/b.txt, {tmp_path}/*.txt") == [["b.txt"], ["a.txt"]]


def test_json_fields(tmp_path):
    path = saved(tmp_path, "a.jsonl", '{"Content": "一。"}\n{"text": null}\n{"TEXT": ["二。", "三。"], "body": "四。"}')
    assert documents(path) == [["一。"], ["二。", "三。"]]
    assert documents(saved(tmp_path, "b", '{"body": "四。"}'), text_field="Body") == [["四。"]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "", r"a\.txt: holds no text"),
        ("a.txt", "\n \n\n", r"a\.txt: holds no text"),
        ("a.txt", BLOCKS.encode()[:-3], r"a\.txt:6: not UTF-8, or cut short"),
        ("a.gz", gzip.compress(BLOCKS.encode(), mtime=0)[:-12], r"a\.gz: cut short"),
        ("a.7z", b"corpus.txt" + bytes(500) + BLOCKS.encode(), r"a\.7z: not utf-8 text. Unpack"),
        ("a.gz", BLOCKS, r"a\.gz: cut short or damaged"),
        ("a", JSON_LINES[:-9], r"a:2: not valid JSON"),
        ("a", "Export\n" + JSON_LINES, r"a:1: not valid JSON"),
        ("a", '{"title": "一", "body": "二"}', r"a: cannot tell which column.*--text_field with one of title, body"),
        ("a", '{"url": "a.cn/b", "parts": ["一", "二"]}', r'a: "parts" holds a list.*--text_field'),
        ("a", '{"text": "一"}\n{"body": "二"}', r'a:2: has no "text" field'),
        ("a", TAGGED[:-8], r"a:6: this <doc> is never closed"),
    ],
)
def test_a_bad_file_is_named(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        documents(saved(tmp_path, name, content))


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("a.csv", "label,review\n", '{label},"{text}"\n'),
        ("a.txt", "label,review\n", '{label},"{text}"\n'),
        ("a.txt", "", '{label},"{text}"\n'),
        ("a.txt", "", '"{text}",{label}\n'),
        ("a.tsv", "", "{text}\t{label}\n"),
        ("a.txt", "", "体育{label}\t{text}\n"),
        ("a.json", '[{"text": null}', ',\n{{"label": {label}, "text": "{text}"}}'),
    ],
)
def test_a_table_gives_only_its_texts(tmp_path, name, header, row):
    texts = [f"第{number}次来,还是很好。" for number in range(8)]
    content = header + "".join(row.format(text=text, label=number % 2) for number, text in enumerate(texts))
    path = saved(tmp_path, name, content + ("]" if name == "a.json" else ""))
    assert documents(path) == [[text] for text in texts]


def test_each_file_in_a_zip_is_a_file_of_the_corpus(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name, content in {"x/1.txt": BLOCKS, "x/2.jsonl": JSON_LINES, "__MACOSX/x/._1.txt": "\0" * 9}.items():
            archive.writestr(name, content)
    assert documents(tmp_path / "a.zip", remove_duplicates=False) == DOCUMENTS * 2


def test_big5_read_as_gb18030_is_refused(tmp_path):
    text = "圖書館開門，學生們進來看書。"
    tokenizer = Tokenizer(Vocabulary(("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *dict.fromkeys(text))))
    path = saved(tmp_path, "a.txt", (f"{text}\n" * 6).encode("big5"))
    with pytest.raises(UserError, match=r"a\.txt:1: not UTF-8.*gb18030.*big5.*utf-16"):
        documents(path)
    with pytest.raises(UserError, match=r"a\.txt: \d+% of its text is \[UNK\].*--input_encoding.*big5"):
        documents(path, encoding="gb18030", tokenizer=tokenizer)
    assert documents(path, encoding="big5", tokenizer=tokenizer) == [[text] * 6]
    assert documents(saved(tmp_path, "few.txt", "龘\n" * 5), tokenizer=tokenizer) == [["龘"] * 5]


def test_the_line_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_CHARACTERS", 20)
    with pytest.raises(UserError, match="a:2: over 20 characters"):
        documents(saved(tmp_path, "a", "短\n" + "长" * 21))


def test_a_long_line_is_cut_between_sentences_and_loses_nothing(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CHARACTERS", 50)
    line = "图书馆每天早上开门。学生看书。" * 40
    parts = [part for block in blocks.text_blocks([line]) for part in block.text.split("\n")]
    assert "".join(parts) == line
    assert all(part.endswith("。") and len(part) <= 50 for part in parts)


def test_the_real_corpora(reference):
    corpus = Path(reference / "data/corpus")
    assert len(documents(corpus / "statutes")) == 9
    assert len(documents(corpus / "wiki.txt")) == 1487
    assert len(documents(corpus / "wikiextractor/json_lines")) == 64
    tagged = documents(corpus / "wikiextractor/doc_format")
    assert len(tagged) == (corpus / "wikiextractor/doc_format").read_text("utf-8").count("</doc>")
    assert tagged[0][0] == "数学"


def test_real_reviews_are_lines_and_real_statutes_are_documents(reference, tmp_path):
    rows = next((reference / "data/reviews").glob("*.csv")).read_text("utf-8").splitlines()[1:]
    path = saved(tmp_path, "a.txt", "\n".join(row[2:] for row in rows))
    assert len(documents(path, remove_duplicates=False, remove_markup=False)) == len(rows)
    for statute in (reference / "data/corpus/statutes").iterdir():
        assert len(documents(saved(tmp_path, "a.txt", statute.read_text("utf-8").replace("\n\n", "\n")))) == 1
