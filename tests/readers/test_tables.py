"""Reading a classifier's files, as people save them."""

import csv
import gzip
import io
import json
import zipfile

import pyarrow.parquet
import pytest
from examples import reviews
from helpers import write_lines
from hypothesis import given
from hypothesis import strategies as st

from wwm_tf.errors import UserError
from wwm_tf.readers import data_file
from wwm_tf.readers.columns import ColumnOptions, Expected
from wwm_tf.readers.data_file import DataFile, find_split
from wwm_tf.readers.labelled_texts import LabelledText, read_texts
from wwm_tf.tasks.classification.presets import PRESETS

THUCNEWS_LABELS = ("体育", "娱乐", "家居", "房产", "教育", "时尚", "时政", "游戏", "科技", "财经")
ROWS = reviews(6)
TRAINING = Expected(needs_labels=True)
SINGLE = Expected(False, ("好评", "差评"), takes_pairs=False)


@pytest.fixture
def read(tmp_path):
    def read(lines, expected=TRAINING, name="data.tsv", encoding="utf-8", newline="\n", **flags):
        path = write_lines(tmp_path / name, lines, encoding, newline)
        return read_texts(DataFile(path, encoding.removesuffix("-sig")), ColumnOptions(**flags), expected)

    return read


def lines_of(pattern):
    return [pattern.format(text=text, label=label, number=number) for number, (text, label) in enumerate(ROWS)]


TSV = lines_of("{text}\t{label}")


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        (TSV, {}),
        (["text\tlabel", *TSV], {"encoding": "utf-8-sig", "newline": "\r\n"}),
        (["text\tlabel", *TSV], {"encoding": "utf-16", "newline": "\r"}),
        ([" TEXT \tLabel", *TSV], {"encoding": "gb18030"}),
        (["评论\t标签", *TSV], {}),
        (["酒店评论, 第一批", "", "text\tlabel", "", *TSV[:3], "\t", " ", *TSV[3:], "", ""], {}),
        (lines_of("{label}\t{text}"), {}),
        (lines_of("{number}\t{label}\t{text}"), {}),
        (lines_of("{text},{label}"), {"name": "data.csv"}),
        (lines_of("{text},{label}"), {"name": "data.txt"}),
        (lines_of("{text};{label}"), {}),
        (["text\tlabel", *TSV], {"name": "data.csv"}),
        (["sep=;", "Label;Text", *lines_of("{label};{text}")], {"name": "DATA.CSV"}),
        (["标题,,,", "text,label,,", *lines_of("{text},{label},,"), ",,,"], {"name": "data.csv"}),
        ([",text,label", *lines_of("{number},{text},{label}")], {"name": "data.csv"}),
        (['"text"\t"label"', *lines_of('"{text}"\t"{label}"')], {}),
        (["text, label", *lines_of('"{text}", {label}')], {"name": "data.csv"}),
        (["id\t正文\tlabel", *lines_of("{number}\t{text}\t{label}")], {}),
        (["甲\t乙\t丙", *lines_of("{label}\t备注\t{text}")], {"text_column": "丙", "label_column": "甲"}),
        (lines_of("{label}\t备注\t{text}"), {"text_column": "3", "label_column": "1"}),
        (["甲\t乙", *TSV], {"header": True}),
        (["正文\t情感", *TSV], {}),
        (["标题", "甲\t乙", *TSV], {"header": True}),
        (["text\tlabel", *TSV[:2], "text\tlabel", *TSV[2:]], {}),
        (lines_of("dev-{number}\t{text}\t{label}"), {}),
        ([json.dumps({"text": text, "label": [label], "source": text[0]}) for text, label in ROWS], {}),
        ([json.dumps({"Text": text, "label": label, "tags": []}) for text, label in ROWS], {"name": "data.jsonl"}),
        (json.dumps([{"text": text, "label": label} for text, label in ROWS], indent=2).split("\n"), {}),
    ],
)
def test_every_way_of_saving_gives_the_same_examples(read, lines, options):
    assert read(lines, **options) == [LabelledText(text, None, label) for text, label in ROWS]


@pytest.mark.parametrize("header", [[], ["text"], ["TEXT_A"], ["sentence"], ["text\tlabel"]])
def test_line_one_is_a_header_only_if_it_names_a_column(read, header):
    assert [example.text for example in read([*header, "好吃", "难吃, 真的", "一般"], SINGLE)] == [
        "好吃",
        "难吃, 真的",
        "一般",
    ]


def test_a_file_for_prediction_may_have_labels_dummies_or_neither(read):
    assert read(["很好吃"], SINGLE) == [LabelledText("很好吃")]
    assert [example.text for example in read(["0\t好吃", "0\t难吃"], SINGLE)] == ["好吃", "难吃"]
    assert read(["差评\t难吃"], SINGLE) == [LabelledText("难吃", None, "差评")]
    assert read(["好吃"], SINGLE, text_column="3", label_column="1") == [LabelledText("好吃")]


def test_a_quote_in_a_tsv_swallows_no_rows(read):
    texts = ['"开头有引号', "普通", '结尾有引号"', '"整句"', '说"好"的']
    for pattern in ("{text}\t{label}", "{label}\t{text}"):
        lines = [pattern.format(text=text, label=number % 2) for number, text in enumerate(texts)]
        assert [example.text for example in read(lines)] == texts
        assert [example.text for example in read(lines[:3])] == texts[:3]
    assert [example.text for example in read(texts[:3], SINGLE)] == texts[:3]


_TEXTS = st.text('好吃难a ,;"\n', min_size=1, max_size=8).map(lambda text: f"字{text}字")


@given(st.lists(_TEXTS, min_size=1, max_size=5), st.sampled_from(["excel", "excel-tab", "unix"]))
def test_what_a_csv_writer_saves_reads_back(tmp_path_factory, texts, dialect):
    csv.writer(content := io.StringIO(), dialect).writerows([["label", "text"], *enumerate(texts)])
    path = tmp_path_factory.getbasetemp() / "saved.txt"
    path.write_bytes(content.getvalue().encode())
    assert [example.text for example in read_texts(DataFile(str(path)), ColumnOptions(), TRAINING)] == texts


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        ([*TSV, "多\t出\t一列"], {}, "data.tsv:7: has 3 columns"),
        (["", *TSV, "没有标签"], {}, "data.tsv:8: has 1 columns"),
        (["text,label", "好吃,1", '"没关,0', "难吃,0"], {"name": "a.csv"}, "a.csv:3: a cell opens with a quote"),
        (["text,label", "好吃,1", "好吃,真的,1", "难吃,0"], {"name": "a.csv"}, "a.csv:3: has 3 columns"),
        (["吐槽\t态度", *TSV], {}, "data.tsv:1: '态度' could be the name of a column"),
        (["吐槽", "房间很干净，早餐也不错"], {"expected": SINGLE}, "data.tsv:1: '吐槽' could be the name"),
        (["remark", "好吃", "难吃"], {"expected": SINGLE}, "data.tsv:1: 'remark' could be the name"),
        (["text\ttext\tlabel", "好\t吃\t1"], {}, "both text and text.2"),
        (['{"abst": "水稻", "keyword": ["稻", "田"], "label": 1}'], {}, '"keyword" holds a list'),
        (['{"text": "它跑了", "target": {"span": "猫"}, "label": 1}'], {}, '"target" holds a list or an object'),
        (TSV, {"name": "data.xlsx"}, "not a spreadsheet"),
        (TSV, {"name": "data.parquet"}, "not a Parquet file"),
        (TSV, {"name": "data.zip"}, "not a zip file"),
        (["好吃", "难吃"], {}, "has no column of labels"),
        (["甲\t乙\tlabel", "好\t吃\t1"], {}, "--text_column"),
        ([f"第{number}句\t第{number}对" for number in range(30)], {}, "--label_column"),
        ([f"第{number}句\t{number % 2}\t{number % 3}" for number in range(40)], {}, "--label_column"),
        (TSV, {"label_column": "9"}, "has no column 9"),
        (["text\tlabel"], {}, "no rows"),
        (["", " "], {}, "is empty"),
        (['{"text": "好", "label": 1}', '{"text": "差", "lab', '{"text": "好"}'], {}, "data.tsv:2: not valid JSON"),
        (["好吃\t难吃", "一般\t不错"], {"expected": SINGLE}, "the model takes one text"),
        (["标题", "text", "好吃"], {"expected": SINGLE}, "row 2 looks like a header"),
        (["label,text", "1,不贵,好吃", "0,很贵,难吃"], {"name": "a.csv"}, "a.csv:2: has 3 columns"),
        (["question\tsentence\tlabel", *lines_of("问{number}\t{text}\t{label}")], {}, "both sentence and question"),
        (["content\tsentiment\tcategory", *lines_of("{text}\t{label}\t餐饮")], {}, "--label_column"),
        (["标题", *['{"text": "好", "label": 1}'] * 2], {}, "data.tsv:1: not valid JSON"),
    ],
)
def test_a_doubtful_or_bad_file_names_the_place_and_the_cause(read, lines, options, message):
    with pytest.raises(UserError) as raised:
        read(lines, **options)
    assert message in str(raised.value)


def test_a_file_past_a_limit_is_refused_before_its_rows_are_parsed(read, tmp_path, monkeypatch):
    (path := tmp_path / "tiny.tsv.gz").write_bytes(gzip.compress(b"\xff\t1\n" * (data_file.MAX_LINES + 1), 1))
    with pytest.raises(UserError, match="over the limit of 10,000,000 lines"):
        read_texts(DataFile(str(path)), ColumnOptions(), TRAINING)
    monkeypatch.setattr(data_file, "MAX_BYTES", 50)
    with pytest.raises(UserError, match="over the limit"):
        read(TSV)


def test_a_column_name_inside_a_text_or_as_a_label_makes_no_header(read):
    rows = [("pos", "clear menus, text, and icons"), ("neg", "slow to start"), ("pos", "fast"), ("neg", "it crashed")]
    assert [(item.label, item.text) for item in read(map("\t".join, rows))] == rows
    rows = [("text", "一封信"), ("image", "一张照片"), ("text", "一首诗"), ("image", "一幅画")]
    assert [(item.label, item.text) for item in read(map("\t".join, rows))] == rows


def test_a_chosen_list_is_joined_and_fields_that_are_left_out_are_named(read, caplog):
    caplog.set_level("INFO")
    lines = ['{"abst": 666, "keyword": ["水稻", "产量"], "label": 1}']
    assert read(lines, text_column="abst", text_b_column="keyword") == [LabelledText("666", "水稻 产量", "1")]
    assert read(lines, text_column="abst") == [LabelledText("666", None, "1")]
    assert "left out: keyword" in caplog.text


def test_a_number_is_a_text_for_training_too(read):
    assert read(['{"text": 666, "label": 1}']) == [LabelledText("666", None, "1")]


def test_a_quoted_cell_of_several_lines_is_read_wherever_it_stands(read):
    lines = ["text\tlabel", *TSV * 200, '"第一行', "", '说""好""的"\t好评', *TSV]
    assert read(lines)[1200].text == '第一行\n\n说"好"的'


def write_workbook(path, sheets):
    """Writes the few parts of an .xlsx file that a reader needs."""
    with zipfile.ZipFile(path, "w") as book:
        names = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
        book.writestr("xl/workbook.xml", f'<workbook xmlns:r="r"><sheets>{names}</sheets></workbook>')
        kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
        link = '<Relationship Id="{}" Type="' + kind + '/{}" Target="{}"/>'
        links = "".join(link.format(name, "worksheet", f"worksheets/{name}.xml") for name in sheets)
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        root = link.format("book", "officeDocument", "xl/workbook.xml")
        book.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")
        cell = {str: '<c t="inlineStr"><is><t>{}</t></is></c>', int: "<c><v>{}</v></c>"}
        for name, rows in sheets.items():
            data = "".join(f"<row>{''.join(cell[type(value)].format(value) for value in row)}</row>" for row in rows)
            book.writestr(f"xl/worksheets/{name}.xml", f"<worksheet><sheetData>{data}</sheetData></worksheet>")


def test_spreadsheets_parquet_zips_and_mappings_give_the_same_examples(tmp_path, monkeypatch):
    def read(name):
        return read_texts(DataFile(f"{tmp_path}/{name}"), ColumnOptions(), TRAINING)

    rows = [[text, number % 2] for number, (text, _) in enumerate(ROWS)]
    records = [{"Text": text, "label": label} for text, label in rows]
    write_workbook(tmp_path / "a.xlsx", {"one": [["标题"], [], ["text", "label"], *rows], "unused": []})
    write_workbook(tmp_path / "b.xlsx", {"train": [["text", "label"], ["别的", 1]], "dev": rows})
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), tmp_path / "a.parquet")
    with zipfile.ZipFile(tmp_path / "one.zip", "w") as archive:
        archive.writestr("a.json.gz", gzip.compress(json.dumps(records).encode()))
    with zipfile.ZipFile(tmp_path / "two.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(tmp_path / "a.xlsx", "set/train.xlsx")
        archive.write(tmp_path / "a.parquet", "set/dev.parquet")
    expected = [LabelledText(text, None, str(label)) for text, label in rows]
    for name in ("a.xlsx", "b.xlsx/dev", "a.parquet", "one.zip", "two.zip/set/train.xlsx", "two.zip/set/dev.parquet"):
        assert read(name) == expected
    assert read_texts(DataFile.of_rows("rows", records), ColumnOptions(), TRAINING) == expected
    assert read("a.xlsx")[0].place.endswith("a.xlsx:4")
    assert find_split(f"{tmp_path}/two.zip", "eval") == f"{tmp_path}/two.zip/set/dev.parquet"
    for name, message in {"b.xlsx": "b.xlsx/dev, ", "two.zip": "Name one", "two.zip/test.tsv": "no such file"}.items():
        with pytest.raises(UserError, match=message):
            read(name)
    monkeypatch.setattr("wwm_tf.readers.tables._MAX_BOOK_BYTES", 100)
    with pytest.raises(UserError, match="unpacks to over the limit"):
        read("a.xlsx")


@pytest.mark.parametrize(
    ("task", "name", "count", "labels"),
    [
        ("chnsenticorp", "chnsenticorp/train.tsv", 9600, 2),
        ("lcqmc", "lcqmc/dev.txt", 300, 2),
        ("bq", "bq/dev.tsv", 200, 2),
        ("bq", "bq/train.bom.csv", 5, 2),
        ("bq", "bq/train.gbk.csv", 200, 2),
        ("bq", "bq/test.tsv", 50, 0),
        ("thucnews", "thucnews/cnews.val.txt", 200, 10),
        ("xnli", "xnli/dev.three_columns.tsv", 2490, 3),
        ("xnli", "xnli/multinli.train.zh.piece.tsv", 8, 3),
        ("xnli", "xnli/xnli.test.tsv", 1, 1),
    ],
)
def test_each_real_file_is_read_whole(reference, task, name, count, labels):
    preset, file = PRESETS[task], DataFile(str(reference / "data" / name), "gb18030" if "gbk" in name else "utf-8")
    examples = preset.read(file, ColumnOptions(), Expected(bool(labels), preset.labels, preset.takes_pairs))
    found = {example.label for example in examples} - {None}
    assert (len(examples), len(found)) == (count, labels)
    assert found <= set(preset.labels or THUCNEWS_LABELS)
    assert all(example.text and bool(example.text_b) == preset.takes_pairs for example in examples)
    if "xnli." not in name:
        assert len(read_texts(file, ColumnOptions(), Expected(bool(labels)))) == count


def test_googles_english_layouts(tmp_path):
    def read(task, lines, needs_labels=True):
        file, preset = DataFile(write_lines(tmp_path / "data.tsv", lines)), PRESETS[task]
        return preset.read(file, ColumnOptions(), Expected(needs_labels, preset.labels, preset.takes_pairs))

    assert read("cola", ["ab01\t1\t\ttext", "ab01\t0\t*\tCats the."]) == [
        LabelledText("text", None, "1"),
        LabelledText("Cats the.", None, "0"),
    ]
    assert read("cola", ["index\tsentence", "0\tCats sleep."], False) == [LabelledText("Cats sleep.")]
    mnli = ["index\tgenre\tsentence1\tsentence2\tlabel1\tgold_label", '0\tfiction\t"Go.\tLeave.\tneutral\tentailment']
    assert read("mnli", mnli) == [LabelledText('"Go.', "Leave.", "entailment")]
    assert read("mrpc", ["index\t#1 ID\t#2 ID\t#1 String\t#2 String", "0\t7\t8\tA.\tB."], False) == [
        LabelledText("A.", "B.")
    ]


def test_a_downloaded_folder_gives_its_files(tmp_path):
    for name in ("cnews.train.txt", "cnews.val.txt", "cnews.vocab.txt", "contest.txt", "evaluate.py"):
        (tmp_path / name).touch()
    found = [find_split(str(tmp_path), split) for split in ("train", "eval", "predict")]
    assert found == [str(tmp_path / "cnews.train.txt"), str(tmp_path / "cnews.val.txt"), None]
    (tmp_path / "small.train.txt").touch()
    with pytest.raises(UserError, match="--train_file"):
        find_split(str(tmp_path), "train")


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["train_val.csv", "test.csv"], ["train_val.csv", None, "test.csv"]),
        (["train.csv", "train_val.csv", "dev_test.csv"], ["train.csv", None, None]),
        (["train_test.csv", "eval_results.txt", "test_results.tsv", "training_digests.bin"], [None, None, None]),
    ],
)
def test_no_file_gets_two_roles(tmp_path, names, expected):
    for name in names:
        (tmp_path / name).touch()
    found = [find_split(str(tmp_path), split) for split in ("train", "eval", "predict")]
    assert found == [name and str(tmp_path / name) for name in expected]
