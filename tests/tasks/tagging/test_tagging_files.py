"""The files that hold sentences and their entities."""

import json
import logging
import os
import re
import tracemalloc

import pyarrow.parquet
import pytest
from examples import column_lines, sentences
from helpers import write_lines
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from wwm_tf.errors import UserError
from wwm_tf.readers.data_file import DataFile
from wwm_tf.tasks.tagging.sentence_format import SentenceFormat
from wwm_tf.tasks.tagging.sentences import read_sentences
from wwm_tf.tasks.tagging.tagged_tokens import TaggedSentence
from wwm_tf.text.tags import Entity, Scheme

BIO, BIOES = Scheme(), Scheme("I", True, True)
TAGGED = [*sentences(3), ('在 "杭,州";1O', [Entity(3, 6, "LOC"), Entity(9, 10, "PER")])]
LINES = column_lines(TAGGED)


@pytest.fixture
def read(tmp_path):
    def read(lines, needs_entities=True, encoding="utf-8", newline="\n", name="data", **flags):
        lines = [line if isinstance(line, str) else json.dumps(line) for line in lines]
        path = write_lines(tmp_path / name, lines, encoding, newline)
        return read_sentences(DataFile(path, encoding.removesuffix("-sig")), needs_entities, SentenceFormat(**flags))

    return read


def as_csv(line):
    token, tag = line[:1], line[2:]
    return ",".join(['"' + token.replace('"', '""') + '"' if token and token in ',"' else token, tag])


def cluener(text, entities):
    label = {}
    for entity in entities:
        mentions = label.setdefault(entity.type, {})
        mentions.setdefault(text[entity.start : entity.end], []).append([entity.start, entity.end - 1])
    return {"text": text, "label": label}


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        (LINES, {}),
        (LINES[:-1], {"encoding": "utf-8-sig", "newline": "\r\n"}),
        (column_lines(TAGGED, BIO, "\t"), {"encoding": "gb18030"}),
        (column_lines(TAGGED, BIOES, "  "), {"encoding": "utf-16"}),
        ([line.strip() for line in LINES], {}),
        ([line[:2] + line[2:3].lower() + line[3:].replace("-", "_") for line in LINES], {}),
        (["人名和地名", "", "char tag", *(line + " " if line else "\t\n" for line in LINES)], {}),
        (
            [
                "-DOCSTART- O",
                "",
                *(line and f"{line[0]}\tn\t{line[2:]}" if line[:1] != " " else line for line in LINES),
            ],
            {},
        ),
        (["word,tag", *map(as_csv, LINES)], {}),
        ([line and f"{number}\t{line}" for number, line in enumerate(column_lines(TAGGED, BIO, "\t"))], {}),
        (
            [
                "sentence_id,words,labels",
                *(f"{n},{as_csv(x)}" for n, s in enumerate(TAGGED) for x in column_lines([s])[:-1]),
            ],
            {},
        ),
        ([json.dumps(cluener(*sentence)) for sentence in TAGGED], {}),
        (
            [json.dumps({"text": text, "label": [[e.start, e.end, e.type] for e in found]}) for text, found in TAGGED],
            {},
        ),
        ([json.dumps({"tokens": list(text), "ner_tags": BIO.tags(found, len(text))}) for text, found in TAGGED], {}),
    ],
)
def test_every_way_of_saving_gives_the_same_sentences(read, lines, options):
    assert read(lines, **options) == [TaggedSentence(text, tuple(entities)) for text, entities in TAGGED]


def test_weibos_position_numbers_are_not_text(read):
    lines = ["10\tO", "21\tO", "杭10\tB-GPE.NAM", "州11\tI-GPE.NAM"]
    assert read(lines) == [TaggedSentence("12杭州", (Entity(2, 4, "GPE.NAM"),))]
    assert read([*lines, *lines, "好\tO", " 0\tO"])[0].text == "12杭州12杭州好 "
    assert read(["2008 B-TIME", "年 I-TIME"]) == [TaggedSentence("2008年", (Entity(0, 5, "TIME"),))]


def found(sentences):
    return [(item.text, [f"{item.text[e.start : e.end]}/{e.type}" for e in item.entities]) for item in sentences]


def columns(text, tags, form="{} {}"):
    return [*map(form.format, text, tags.split()), ""]


@pytest.mark.parametrize(
    ("tags", "form", "flags"),
    [
        ("O LOC-B LOC-I LOC-B LOC-I O LOC-B", "{}\t{}", {}),
        ("O B-LOC L-LOC B-LOC L-LOC O U-LOC", "{} {}", {}),
        ("O I-LOC I-LOC B-LOC I-LOC O I-LOC", "{} {}", {}),
        ("O I-LOC E-LOC I-LOC E-LOC O E-LOC", "{} {}", {}),
        ("O B-LOC E-LOC B-LOC E-LOC O B-LOC", "{} {}", {}),
        ("0 B-LOC I-LOC B-LOC I-LOC 0 B-LOC", "{} {}", {}),
        ("O B-LOC I-LOC B-LOC I-LOC O B-LOC", "{} {} ns", {}),
        ("O B-LOC I-LOC B-LOC I-LOC O B-LOC", "{}\t{}\t0\tS", {}),
        ("O B-LOC I-LOC B-LOC I-LOC O B-LOC", "{} B-NP {}", {}),
        ("O B-LOC I-LOC B-LOC I-LOC O B-LOC", "{} {} B-NP", {"label_column": "2"}),
        ("O B-LOC I-LOC B-LOC I-LOC O B-LOC", "{1} {0}", {}),
        ("0 1 2 1 2 0 1", "{} {}", {"tag_names": "O,B-LOC,I-LOC"}),
    ],
)
@pytest.mark.parametrize("needs_entities", [True, False])
def test_each_scheme_and_order_of_columns(read, tags, form, flags, needs_entities):
    sentences = read(2 * columns("从苏州无锡到沪", tags, form), needs_entities, **flags)
    assert found(sentences) == 2 * [("从苏州无锡到沪", ["苏州/LOC", "无锡/LOC", "沪/LOC"])]


def test_bare_tags(read):
    assert found(read(columns("小林去苏州", "B I O B I"))) == [("小林去苏州", ["小林/ENTITY", "苏州/ENTITY"])]
    assert found(read(columns("小林去苏州", "PER PER O LOC LOC"))) == [("小林去苏州", ["小林/PER", "苏州/LOC"])]


def test_what_is_left_out_is_named(read, caplog):
    caplog.set_level(logging.INFO)
    read(["word\ttag\tpos", *columns("苏州", "B-LOC I-LOC", "{}\t{}\tns")])
    read([{"id": 1, "text": "苏州", "entities": [], "relations": []}])
    assert found(read(columns("苏州和州", "B-LOC I-LOC O I-LOC") + 2 * columns("沪", "B-LOC")))[0][1] == ["苏州/LOC"]
    assert all(part in caplog.text for part in ("left out: pos.", "left out: relations.", "no whole entity"))


def test_a_comment_may_stand_before_a_sentence(read):
    lines = ["# 第一句", *columns("#苏州", "O B-LOC I-LOC"), "# id = 2", *columns("去沪#", "O B-LOC O")]
    assert found(read(lines)) == [("#苏州", ["苏州/LOC"]), ("去沪#", ["沪/LOC"])]


def test_words_stay_apart_and_letters_do_not(read):
    lines = columns(["去", "San", "Jose", "了"], "O B-LOC I-LOC O") + columns(["I", "met", "Ann", "."], "O O B-PER O")
    assert found(read([*lines, *columns("用GPU", "O B-CHIP I-CHIP I-CHIP")])) == [
        ("去San Jose了", ["San Jose/LOC"]),
        ("I met Ann .", ["Ann/PER"]),
        ("用GPU", ["GPU/CHIP"]),
    ]


def test_numbers_separate_sentences_where_no_blank_lines_do(read):
    expected = 2 * [("去苏州", ["苏州/LOC"])]
    assert found(read(2 * ["1 去 O", "2 苏 B-LOC", "3 州 I-LOC"])) == expected
    assert (
        found(read(["1.0,去,O", ",,", "1.0,苏,B-LOC", "1.0,州,I-LOC", "2.0,去,O", "2.0,苏,B-LOC", "2.0,州,I-LOC"]))
        == expected
    )
    rows = ("Sentence: {},去,O", ",苏,B-LOC", ",州,I-LOC")
    assert found(read(["Sentence #,Word,Tag", *(row.format(n) for n in (1, 2) for row in rows)])) == expected


ROWS = [("去 苏 州", "O B-LOC I-LOC"), ("小 林 来", "B-PER I-PER O"), ("好", "O"), ("下 雨 了", "O O O")]
IN_ROWS = [("去苏州", ["苏州/LOC"]), ("小林来", ["小林/PER"]), ("好", []), ("下雨了", [])]


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("a.tsv", ["text_a\tlabel", *map("\t".join, ROWS)]),
        ("a.txt", [*map("\t".join, ROWS)]),
        ("a.txt", ["tokens\tner_tags", *map("\t".join, ROWS)]),
        ("a.tsv", ["text_a\tlabel", *("\t".join(row).replace(" ", "\x02") for row in ROWS)]),
        ("a.csv", ["id,text,labels", *(f"{n},{text.replace(' ', '')},{tags}" for n, (text, tags) in enumerate(ROWS))]),
        ("a.csv", ["tokens,tags", *(f'"{text.split()}","{tags.split()}"' for text, tags in ROWS)]),
        ("a.jsonl", [{"text": text.replace(" ", ""), "labels": tags.split()} for text, tags in ROWS]),
    ],
)
@pytest.mark.parametrize("needs_entities", [True, False])
def test_each_row_of_tags_is_a_sentence(read, name, lines, needs_entities):
    assert found(read(lines, needs_entities, name=name)) == IN_ROWS


def test_numbered_tags_in_parquet(tmp_path):
    names = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
    rows = [{"tokens": text.split(), "ner_tags": [*map(names.index, tags.split())]} for text, tags in ROWS]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path := str(tmp_path / "a.parquet"))
    assert found(read_sentences(DataFile(path), True, SentenceFormat(tag_names=",".join(names)))) == IN_ROWS
    with pytest.raises(UserError, match=r"row 1: cannot read the tag '[34]'.* --tag_names"):
        read_sentences(DataFile(path), True)


@pytest.mark.parametrize(
    "record",
    [
        {"entities": [{"start": 2, "end": 3, "type": "LOC", "entity": "苏州"}]},
        {"entities": [{"start": "2", "end": 4.0, "type": "LOC ", "word": "苏州"}]},
        {"entities": [{"start": 3, "end": 5, "type": "LOC", "mention": "苏州"}]},
        {"entities": [{"start_idx": 2, "end_idx": 3, "type": "LOC", "entity": "苏州"}]},
        {"label": [{"start": 3, "end": 5, "text": "苏州", "labels": ["LOC"]}]},
        {"label": {"LOC": {"苏州": [[2, 3]]}}},
        {"spans": [{"start": 2, "end": 4, "label": "LOC", "text": "苏州"}], "tokens": [{"text": "去"}]},
    ],
)
def test_an_entitys_own_text_settles_how_its_offsets_count(read, record):
    assert found(read([[{"text": "🙂去苏州玩玩"} | record]])) == [("🙂去苏州玩玩", ["苏州/LOC"])]


@pytest.mark.parametrize("indent", ["  ", "\u3000\u3000"])
@pytest.mark.parametrize(("name", "separator"), [("a.csv", ","), ("a.tsv", "\t")])
def test_offsets_count_the_spaces_at_the_start_of_a_cell(read, indent, name, separator):
    rows = [("id", "text", "entities"), ("1", f"{indent}去苏州玩玩", "\"[[3, 5, 'LOC']]\"")]
    assert found(read(map(separator.join, rows), name=name)) == [(f"{indent}去苏州玩玩", ["苏州/LOC"])]
    padded = ["id, text, entities", "1, 去苏州玩玩, \"[[1, 3, 'LOC']]\""]
    assert found(read(padded, name="b.csv")) == [("去苏州玩玩", ["苏州/LOC"])]


def test_the_exports_of_labelling_tools(read):
    expected, span = [("去苏州", ["苏州/LOC"])], {"start": 1, "end": 3, "text": "苏州", "labels": ["LOC"]}
    doccano = {"text": "去苏州", "entities": [{"id": 7, "start_offset": 1, "end_offset": 3, "label": "LOC"}]}
    task = {"id": 1, "data": {"text": "去苏州"}, "annotations": [{"result": [{"value": span}]}]}
    assert found(read([doccano])) == found(read([[task]])) == expected
    short = [{"text": "去苏州", "label": [span], "annotation_id": 1}, {"text": "下雨", "annotation_id": 2}]
    assert found(read([short])) == [*expected, ("下雨", [])]
    with pytest.raises(UserError, match="exactly one annotation"):
        read([[task | {"annotations": 2 * task["annotations"]}]])


def test_offsets_that_no_text_settles_need_a_flag(read):
    record = {"text": "🙂🙂去苏州玩玩", "label": [[5, 7, "LOC"]]}
    with pytest.raises(UserError, match="--offset_unit"):
        read([record])
    assert found(read([record], offset_unit="utf16"))[0][1] == ["苏州/LOC"]
    assert found(read([record], offset_unit="characters"))[0][1] == ["玩玩/LOC"]
    assert found(read([record, {"text": "🙂沪", "label": [[2, 3, "LOC", "沪"]]}]))[0][1] == ["苏州/LOC"]
    assert found(read([{"text": "苏州🙂", "label": [[0, 2, "LOC"]]}]))[0][1] == ["苏州/LOC"]
    for entity in ([1, 1, "LOC"], {"start_idx": 1, "end_idx": 1, "type": "LOC"}):
        with pytest.raises(UserError, match="--inclusive_ends"):
            read([{"text": "去沪玩", "entities": [entity]}])
        assert found(read([{"text": "去沪玩", "entities": [entity]}], inclusive_ends=True))[0][1] == ["沪/LOC"]


def test_a_file_for_prediction_needs_no_tags(read):
    expected = [TaggedSentence("我住杭州"), TaggedSentence("去 B 站")]
    assert read(["我住杭州", "", "去 B 站"], False) == expected
    assert read(["我住杭州", "", "去 B 站"], False, text_column="words", label_column="2") == expected
    assert read(["text", "我住杭州", "去 B 站"], False, name="a.csv")[0] == expected[0]
    assert read([{"text": "我住杭州"}, {"text": "去 B 站"}], False) == expected
    assert read(["char", *"我住杭州", "", *"去 B 站"], False, predict_layout="columns") == expected
    assert read(["text_a", *(text for text, _ in ROWS)], False, name="a.tsv") == [TaggedSentence(t) for t, _ in IN_ROWS]
    with pytest.raises(UserError, match="--predict_layout"):
        read(5 * [*"我住杭州", ""], False)
    assert len(read(5 * [*"我住杭州", ""], False, predict_layout="lines")) == 20


@pytest.mark.parametrize(
    "lines",
    [
        ["对", "错", "嗯", "这家店在苏州"],
        ["text", "苏州"],
        ["小林的血型是 O", "阿明的血型也是 O"],
        ["美军 出动 了 B-52"],
        ["维生素 B-12", "轰炸机 B-52"],
        ["甲 1", "乙 2"],
    ],
)
def test_lines_that_only_look_like_tokens_are_sentences(read, lines):
    assert read(lines, False) == list(map(TaggedSentence, lines))


_PIECES = [*'苏州a1 \t,;|"#[]{}', "O", "B", "B-LOC", "text", "label", "-DOCSTART-", "\u3000", "\u2028", "\x02"]


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(st.sampled_from(_PIECES), max_size=6).map("".join), max_size=8))
@pytest.mark.slow
def test_each_line_of_plain_text_is_a_sentence(read, lines):
    """Only a file in which most lines hold a tag in a column of its own, a header or JSON is read in another way."""
    filled = [line for line in lines if line.strip()]
    tagged = [line for line in filled if re.search(r"[ \t,;|]", line) and re.search("[OB]", line)]
    has_header = any(re.search("text|label", line) and re.search(r"[\t,;|]", line) for line in filled[:6])
    is_json = re.match(r'\[?\{"', "".join("".join(filled).split()))
    assume(filled and not (len(filled) > 1 and 2 * len(tagged) > len(filled)) and not has_header and not is_json)
    assert [sentence.text for sentence in read(lines, False)] == filled


@pytest.mark.slow
def test_memory_is_a_few_times_the_file(tmp_path):
    path = write_lines(tmp_path / "data", column_lines([("的" * 38 + "苏州", [Entity(38, 40, "LOC")])] * 1500))
    tracemalloc.start()
    try:
        assert len(read_sentences(DataFile(path), True)) == 1500
        assert tracemalloc.get_traced_memory()[1] < 5 * os.path.getsize(path) + (2 << 20)  # The rest is a buffer.
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["杭 B-LOC", "州 I-LOC", "的", "了 O"], "data:3: expected a character and its tag"),
        (["杭", "州 B-LOC", "的 O"], "data:1: expected"),
        (["杭 B-LOC", "州 X-LOC", "的 O"], "data:2: cannot read the tag 'X-LOC'"),
        (["杭 B-LOC", "州 M-LOC", "的 O", "州 E-LOC"], "data:1: the tags of this"),
        (["杭 B-LOC", "州 I-LOC\0", "的 O"], "data:2: cannot read the tag"),
        (["杭 B-LOC", "州 I-LOC\u200b", "的 O"], "data:2: cannot read the tag"),
        (["杭 B-LOC B-NP n", "州 I-LOC I-NP n"], "--label_column"),
        (["text\tlabel", "去 苏 州\tO B-LOC I-LOC", "去 苏 州\tO O"], "data:3: has 2 tags"),
        ([{"text": "杭", "label": "B-LOC"}, {"text": "州", "label": "I-LOC"}], "has no tags"),
        ([""], "is empty"),
        (5 * ["杭 B-LOC", "", "州 I-LOC", ""], "every sentence has only one token"),
        (["我住杭州"], "has no tags"),
        (['{"text": "杭州", "entities": []}', '{"text": "杭州"}'], 'data:2: has no "entities"'),
        (
            ['{"text": "在杭州", "entities": [{"start": 1, "end": 2, "type": "LOC", "text": "苏州"}]}'],
            "data:1: '苏州' from 1 to 2 does not fit",
        ),
        (['{"text": "杭州", "entities": [{"start": 0}]}'], "data:1: each entity needs"),
        (['{"tokens": ["杭", "州"], "tags": [1, 2]}'], "data:1"),
    ],
)
def test_a_bad_row_names_its_line(read, lines, message):
    with pytest.raises(UserError) as raised:
        read(lines)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("name", "count", "entities", "start"),
    [
        ("resume_ner/dev.char.bmes", 463, 1497, "吴重阳，"),
        ("peopledaily/dev.txt", 4631, 6181, "中共中央"),
        ("weibo_ner/weiboNER_2nd_conll.dev", 270, 389, "口腔溃疡"),
        ("cluener/dev.json", 1343, 3072, "彭小军认"),
    ],
)
def test_each_real_file_is_read_whole(reference, name, count, entities, start):
    read = read_sentences(DataFile(str(reference / "data" / name)), True)
    assert (len(read), sum(len(sentence.entities) for sentence in read), read[0].text[:4]) == (count, entities, start)
