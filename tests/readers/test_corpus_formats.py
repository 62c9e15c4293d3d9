"""Archives, JSON lists and Parquet give the documents of the plain file, without being held in memory."""

import gzip
import io
import json
import os
import tarfile
import tracemalloc
import zipfile

import pyarrow.parquet
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from test_corpus import BLOCKS, DOCUMENTS, documents, saved

from wwm_tf.errors import UserError
from wwm_tf.readers import archives, corpus, lines, tables
from wwm_tf.readers.archives import zstd
from wwm_tf.readers.corpus import Corpus, find_files
from wwm_tf.readers.data_file import find_split
from wwm_tf.readers.json_stream import json_items

ROWS = [{"label": index, "Text": "\n".join(document)} for index, document in enumerate(DOCUMENTS)]


def parquet(rows):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), stream := io.BytesIO(), write_batch_size=10)
    return stream.getvalue()


def tar(files, compression=""):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if content is None:
                member.type, member.linkname = tarfile.SYMTYPE, "elsewhere.txt"
            member.size = len(content or b"")
            archive.addfile(member, io.BytesIO(content or b""))
    return stream.getvalue()


def zipped(files):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


TEXT = BLOCKS.encode()
MIXED = {
    "./b/1.txt.gz": gzip.compress("\n".join(DOCUMENTS[0]).encode()),
    "./b/._1.txt": bytes(9),
    "./link": None,
    "../a.parquet": parquet(ROWS[1:]),
}
FORMS = {
    "a.txt.zst": zstd.compress(TEXT[:10]) + zstd.compress(TEXT[10:]),
    "a.json": json.dumps(ROWS).encode(),
    "a.JSON.zstd": zstd.compress(json.dumps(ROWS, indent=1).encode("utf-8-sig")),
    "strings.txt": json.dumps([row["Text"] for row in ROWS], ensure_ascii=False).encode(),
    "objects.json": "\n".join(json.dumps(row, indent=1) for row in ROWS).encode(),
    "chat.json": json.dumps([{"text": [{"role": "user", "content": text} for text in d]} for d in DOCUMENTS]).encode(),
    "a.parquet": parquet(ROWS),
    "a.zip": zipped({"a.parquet": parquet(ROWS)}),
    "a.tar": tar(MIXED),
    "a.TGZ": tar(MIXED, "gz"),
    "a.tar.bz2": tar(MIXED, "bz2"),
    "a.tar.xz": tar(MIXED, "xz"),
    "a.tar.zst": zstd.compress(tar(MIXED)),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_documents_here_and_at_a_url(tmp_path, name):
    assert documents(saved(tmp_path / "in", name, FORMS[name])) == DOCUMENTS
    assert [path.name for path in tmp_path.rglob("*")] == ["in", name]
    with tf.io.gfile.GFile(url := f"ram://formats/{name}", "wb") as stream:
        stream.write(FORMS[name])
    assert documents(url) == DOCUMENTS


def test_a_file_or_folder_in_a_tar_can_be_named(tmp_path):
    path = saved(tmp_path, "a.tar.gz", tar({"set/train.txt": TEXT, "README": b"no"}, "gz"))
    assert documents(f"{path}/set") == documents(f"{path}/set/train.txt") == DOCUMENTS
    assert find_split(str(path), "train") == f"{path}/set/train.txt"


TWO = tar({"1.txt": TEXT, "2.txt": TEXT})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.zst", zstd.compress(TEXT)[:-3], "a.zst: cut short or damaged"),
        ("a.zst", TEXT, "a.zst: cut short or damaged"),
        ("a.tar", TWO[:530], "a.tar: cut short"),
        ("a.tar", TWO[:1024], "a.tar: cut short"),
        ("a.tar", TWO[:1030] + b"x" + TWO[1031:], "a.tar: cut short or damaged"),
        ("a.tar", TWO + TWO, "data follows the end"),
        ("a.tgz", gzip.compress(TWO)[:-4], "a.tgz: cut short"),
        ("a.tar", tar({"link": None}), "a.tar: holds no files"),
        ("a.tar", tar({"b.zip": zipped({"c": TEXT})}), "a.tar/b.zip: is an archive inside an archive"),
        ("a.tar", tar({"b.txt": BLOCKS.encode("gbk")}), "a.tar/b.txt:1: not UTF-8"),
        ("a.json", json.dumps(ROWS)[:-1], "a.json:1: not valid JSON .it ends inside a list"),
        ("a.json", '[{"text": "一"},\n{"text": "二"}\n{"text": "三"}]', "a.json:3: not valid JSON"),
        ("a.json", '[{"text": "一"}, 2]', "a.json:1: item 2: expected a JSON object"),
        ("a.json", '{"text": {"0": "一", "1": "二"}}', "the text is an object"),
        ("a.json", json.dumps({"text": [*map(str, range(30))]}), '"text" lists texts that may not belong together'),
        ("a.parquet", parquet(ROWS)[:-9], "a.parquet: cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        documents(saved(tmp_path, name, content))


def test_the_limits_of_archives(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_MAX_HELD_PARQUET_BYTES", 10)
    with pytest.raises(UserError, match=r"a\.parquet: over the limit.*Unpack"):
        documents(saved(tmp_path, "b.tgz", FORMS["a.TGZ"]))
    monkeypatch.setattr(archives, "MAX_MEMBERS", 1)
    for name, content in {"a.tar": TWO, "a.zip": zipped({"1": TEXT, "2": TEXT})}.items():
        with pytest.raises(UserError, match="over the limit of 1 files"):
            documents(saved(tmp_path, name, content))


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
    max_leaves=3,
)


@given(st.lists(VALUES, max_size=4), st.integers(1, 9), st.sampled_from([None, 1]))
def test_a_json_list_may_be_cut_into_chunks_anywhere(items, size, indent):
    text = json.dumps(items, indent=indent)
    chunks = (text[start : start + size] for start in range(0, len(text), size))
    assert [value for *_, value in json_items("a", chunks)] == items


@given(st.text("a\n\ufeff", max_size=12), st.integers(1, 5))
def test_lines_may_be_cut_into_chunks_anywhere(text, size):
    chunks = (text[start : start + size] for start in range(0, len(text), size))
    expected = [line.lstrip("\ufeff").removesuffix("\n") for line in io.StringIO(text)]
    assert list(lines.split_lines("a", chunks)) == expected


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.json", "a.parquet", "a.tar.zst"])
def test_a_large_file_is_streamed(tmp_path, monkeypatch, name):
    monkeypatch.setattr(corpus, "_SAMPLE_CHARACTERS", 5000)
    monkeypatch.setattr(lines, "MAX_LINE_CHARACTERS", 100_000)
    monkeypatch.setattr(tables, "_PARQUET_BATCH_BYTES", 100_000)
    rows = [{"text": os.urandom(5000).hex()} for _ in range(2000)]  # 20 MB, on one line or in one row group.
    content = parquet(rows) if name == "a.parquet" else json.dumps(rows).encode()
    path = saved(tmp_path, name, zstd.compress(tar({"a.json": content}), 1) if name == "a.tar.zst" else content)
    tracemalloc.start()
    in_arrow = []

    def mapper(function, batches):
        for batch in batches:
            in_arrow.append(pyarrow.total_allocated_bytes())
            yield function(batch)

    (source := Corpus(find_files(str(path)))).clean(mapper=mapper)
    assert sum(map(bool, source.read())) == len(rows)
    peak = tracemalloc.get_traced_memory()[1] + max(in_arrow)
    tracemalloc.stop()
    assert peak < 10e6
