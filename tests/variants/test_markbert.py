import collections
import json
import os
import random
from pathlib import Path

import examples
import numpy as np
import pypinyin
import pytest
from helpers import read_records, unmasked_ids, write_json, write_lines
from hypothesis import given
from hypothesis import strategies as st

from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.settings import Settings
from wwm_tf.modeling.config import BertConfig
from wwm_tf.pretraining.records import metadata
from wwm_tf.readers.data_file import DataFile
from wwm_tf.readers.synonyms import read_synonyms
from wwm_tf.tasks.question_answering.answers import AnswerFinder
from wwm_tf.tasks.question_answering.head import AnswerHeadConfig
from wwm_tf.tasks.question_answering.questions import Question, read_questions
from wwm_tf.tasks.question_answering.windows import locate, windows_of
from wwm_tf.text.tokenizer import Tokenizer
from wwm_tf.text.user_dict import UserDict
from wwm_tf.text.vocabulary import Vocabulary
from wwm_tf.variants.markbert.inserter import MarkerInserter
from wwm_tf.variants.markbert.markers import TAG_MARKERS, Markers
from wwm_tf.variants.markbert.options import MarkerOptions
from wwm_tf.variants.markbert.variant import MarkBert

UNUSED = tuple(f"[unused{number}]" for number in range(1, 32))
CHINESE = map(chr, range(0x4E00, 0x9FA6))
VOCABULARY = Vocabulary(
    ("[PAD]", *UNUSED, "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"，。ab", "##a", "##b", "play", "##ing", *CHINESE)
)
SIGNS = {"[unused1]": "|"} | {token: f"/{tag} " for tag, token in TAG_MARKERS.items()}


def tokenizer_with(markers):
    return Tokenizer(VOCABULARY, True, [MarkerInserter(markers, VOCABULARY)])


PLAIN = tokenizer_with(Markers())


def shown(tokens):
    return "".join(SIGNS.get(token, token) for token in map(VOCABULARY.token, tokens.ids))


def test_a_marker_follows_every_word_and_the_last():
    assert shown(PLAIN.tokenize("我们在圖書館 playing。")) == "我们|在|圖書館|play##ing|。|"
    assert shown(next(PLAIN.tokenize_characters(["我们 ab"]))) == "我们|ab|"


def test_parts_of_speech_have_the_originals_ids():
    assert [VOCABULARY.ids[TAG_MARKERS[tag]] for tag in ("VV", "NN", "NR", "ETC")] == [6, 9, 19, 31]
    tokens = tokenizer_with(Markers("pos")).tokenize("他把北京的问题解决了，吃的是第一")
    assert shown(tokens) == "他/PN 把/BA 北京/NR 的/DEG 问题/NN 解决/VV 了/AS ，/PU 吃/VV 的/DEC 是/VC 第一/OD "


def test_a_list_limits_the_markers_to_its_words_however_the_segmenter_cuts_them():
    tokenizer = tokenizer_with(Markers(words=("书馆开", "AB", "书")))
    assert shown(tokenizer.tokenize("图书馆开门看书 ab")) == "图书馆开|门看书|a##b|"
    assert shown(tokenizer.tokenize("aba 书")) == "a##b##a书|"


def test_markers_take_no_room_from_a_question():
    ((window,),) = windows_of([Question("", "我们在图书馆。", "书")], PLAIN, 48, AnswerHeadConfig(max_query_length=6))
    assert shown(window.question) == "我们|在|图书馆|"


def test_replacements_follow_frequency_and_are_never_the_other_script(cli):
    VOCABULARY.write("vocab.txt")
    write_lines("text", ["权利 全力 全力 全力 全力 中国 中國"] * 200)
    flags = {"recipe": "markbert", "max_seq_length": 32, "segmenter": "whitespace", "vocab_file": "vocab.txt"}
    flags |= {"input_file": "text", "output_file": "records", "replaced_word_prob": 1, "unmarked_prob": 0}
    flags |= {"input_layout": "blocks"}
    cli("create_pretraining_data", sound_alikes_file=write_lines("words", ["权力"]), **flags)
    text = "".join(map(VOCABULARY.token, unmasked_ids(records := read_records("records")).ravel()))
    assert text.count("权力") < 0.02 * text.count("权利")
    assert (records["marker_labels"] == 2).sum() == sum(map(text.count, ("权利", "权力", "全力")))
    assert "would get no marker" in cli.fails("create_pretraining_data", marked_words_file="words", **flags)


@given(st.lists(st.text("我们图书馆，。ab \t\n\u200b\ud83d한é", max_size=12), max_size=4))
def test_markers_change_no_token_and_do_not_depend_on_the_neighbouring_texts(texts):
    for text, tokens in zip(texts, PLAIN.tokenize_each(texts), strict=True):
        plain, real = Tokenizer(VOCABULARY).tokenize(text), tokens[tokens.text_places]
        assert (real.ids.tolist(), real.spans.tolist()) == (plain.ids.tolist(), plain.spans.tolist())
        assert tokens.ids.tolist() == PLAIN.tokenize(text).ids.tolist()
        assert not len(tokens) or tokens.is_inserted[-1]


@pytest.mark.parametrize("length", [11, 12, 16, 48])
def test_no_answer_begins_or_ends_at_a_marker(tmp_path, length):
    questions = read_questions(DataFile(write_json(tmp_path / "q.json", examples.questions(30))), True)
    head, finder = AnswerHeadConfig(doc_stride=1, max_query_length=2), AnswerFinder(False, False, 3)
    for question, windows in zip(questions, windows_of(questions, PLAIN, length, head), strict=True):
        scores = np.full([len(windows), length, 2], -9.0)
        for window, values in zip(windows, scores, strict=True):
            values[window.passage_start + np.flatnonzero(window.passage.is_inserted)] = 5  # The most tempting.
            values[window.target(locate(question)), [0, 1]] = 0
        assert finder.read(question.passage, windows, scores).answer.text == question.answers[0].text


@pytest.mark.slow
def test_the_papers_rates_hold_on_real_text(cli, reference, released):
    vocabulary, lexicons = Vocabulary.read(str(released / "vocab.txt")), reference / "data/lexicons"
    flags = {"input_file": reference / "data/corpus/wiki.txt", "vocab_file": released / "vocab.txt", "dupe_factor": 1}
    flags |= {"recipe": "markbert", "max_seq_length": 128, "num_workers": 1}
    cli("create_pretraining_data", output_file="plain", confusions="none", **flags)
    cli("create_pretraining_data", output_file="mixed", synonyms_file=lexicons / "wn-data-cmn.tab", **flags)
    plain, mixed = read_records("plain"), read_records("mixed")
    before, after, labels = unmasked_ids(plain), unmasked_ids(mixed), mixed["marker_labels"]
    assert "marker_labels" not in plain
    is_marker = after == 1
    assert 1 - is_marker.any(axis=1).mean() == pytest.approx(0.3, abs=0.015)
    assert mixed["masked_lm_weights"].sum() / mixed["input_mask"].sum() == pytest.approx(0.15, abs=0.005)
    assert (mixed["masked_lm_ids"] == 1).sum() > 0.1 * is_marker.sum()
    assert is_marker[labels > 0].all()
    assert (labels == 1).sum() / (is_marker & (labels < 2)).sum() == pytest.approx(0.15, abs=0.005)
    assert 0.1 < (labels > 1).sum() / is_marker.sum() < 0.3

    whole_rows, kinds = [], collections.Counter()
    for row in np.flatnonzero(is_marker.sum(axis=1) > 30)[:1500]:
        ends = np.flatnonzero(is_marker[row])
        masked, masked_plain = (set(records["masked_lm_positions"][row].tolist()) for records in (mixed, plain))
        words = [range(start + 1, end) for start, end in zip([0, *ends], ends, strict=False)]
        whole_rows.append(all(masked_plain.isdisjoint(word) or masked_plain.issuperset(word) for word in words))
        for word, label in zip(words, labels[row, ends], strict=True):
            old, new = ("".join(map(vocabulary.token, ids[row, word])) for ids in (before, after))
            assert (old != new) == (label > 1)
            assert not label or masked.isdisjoint([*word, word.stop])
            if label == 2 and row < 300:
                assert pypinyin.lazy_pinyin(old) == pypinyin.lazy_pinyin(new)
            kinds[label] += 1
    assert np.mean(whole_rows) == pytest.approx(0.5, abs=0.04)
    assert min(kinds[2], kinds[3]) > 1000
    report = cli("inspect", "mixed", num_examples=20)
    assert all(part in report for part in ("|", "scored as sound-alike: ", "scored as synonym: ", "synonyms put in"))


@pytest.mark.parametrize(("kind", "classes"), [("sound", {2}), ("synonyms", {3}), ("both", {2, 3})])
def test_either_kind_of_confusion_can_be_used_alone(cli, kind, classes):
    VOCABULARY.write("vocab.txt")
    generator = random.Random(0)
    write_lines("text", [" ".join(generator.choices(["权利", "高兴", "苹果"], k=8)) for _ in range(60)])
    flags = {"recipe": "markbert", "max_seq_length": 32, "segmenter": "whitespace", "vocab_file": "vocab.txt"}
    flags |= {"sound_alikes_file": write_lines("words", ["权力"]), "replaced_word_prob": 1, "unmarked_prob": 0}
    flags |= {
        "synonyms_file": write_lines("cilin", ["Ga01A01= 高兴 开心 乐呵呵", "Ga01A02# 苹果 香蕉"]),
        "input_layout": "blocks",
    }
    flags |= {"sound": {"synonyms_file": None}, "synonyms": {"sound_alikes_file": None}}.get(kind, {})
    cli("create_pretraining_data", input_file="text", output_file="records", confusions=kind, **flags)
    records = read_records("records")
    assert set(records["marker_labels"].ravel()) - {0, 1} == classes
    text = "".join(map(VOCABULARY.token, unmasked_ids(records).ravel()))
    assert ("权力" in text, "开心" in text, "香蕉" in text) == (2 in classes, 3 in classes, False)


def test_the_three_real_files_of_synonyms(reference):
    def synonyms(name, word, encoding="utf-8"):
        return {
            other for _, other in read_synonyms(DataFile(str(reference / "data/lexicons" / name), encoding), {word})
        }

    assert "闷热" in synonyms("wn-data-cmn.tab", "闷热")  # Written there as 闷热+的.
    assert {"人员", "人丁"} <= synonyms("cilin.head.gbk.txt", "人手", "gb18030")
    assert not synonyms("cilin.head.gbk.txt", "党群", "gb18030")
    assert "南" in synonyms("w2v_model_wiki_char.vec", "北")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"synonyms_file": "gbk"}, "--word_list_encoding=gb18030"),
        ({"synonyms_file": "text"}, "none of an Open Wordnet"),
        ({"confusions": "both"}, "needs --synonyms_file"),
        ({"markers": "none", "confusions": "sound"}, "--confusions needs markers"),
        ({"markers": "pos", "segmenter": "whitespace"}, "need --segmenter"),
        ({"vocab_file": "small.txt"}, "lacks [unused1]"),
    ],
)
def test_bad_flags_and_files_are_one_line(cli, flags, expected):
    VOCABULARY.write("vocab.txt")
    examples.VOCABULARY.write("small.txt")
    write_lines("gbk", ["Aa01A01= 人 士"], "gbk")
    common = {"input_file": write_lines("text", ["我们在图书馆。"]), "vocab_file": "vocab.txt", "output_file": "out"}
    assert expected in cli.fails("create_pretraining_data", recipe="markbert", **common | flags)
    assert not Path("out").exists()


def test_always_guessing_normal_has_the_balanced_accuracy_of_chance():
    metrics = {"normal_recall": 1, "normal_share": 0.9, "sound_alike_recall": 0, "sound_alike_share": 0.1}
    summary = MarkBert.extra_head(BertConfig(8)).summarize(metrics | {"synonym_recall": 0, "synonym_share": 0})
    assert summary == {"normal_recall": 1, "sound_alike_recall": 0, "replaced_word_balanced_accuracy": 0.5}


def test_a_long_list_is_stored_once_for_all_shards(cli):
    VOCABULARY.write("vocab.txt")
    words = [chr(0x4E00 + number % 9973) + chr(0x4E00 + number**2 % 9967) for number in range(20_000)]
    flags = {"input_file": write_lines("text", ["小林去杭州。"]), "user_dict": write_lines("words", words)}
    cli("create_pretraining_data", vocab_file="vocab.txt", output_file="r", markers="plain", num_shards=3, **flags)
    first, *others = metadata.shard_names("r", 3)
    for shard in others:
        assert os.path.getsize(metadata.path_for(shard)) < 1000
        assert metadata.read(shard).format.flat()["markers"].user_dict == UserDict.of(words)
    metadata._shared_format.cache_clear()
    os.remove(metadata.path_for(first))
    assert "is missing or was replaced" in cli.fails("inspect", others[0])


def test_a_folder_remembers_its_markers(tmp_path):
    markers = Markers("pos", words=("杭州", "小林"), user_dict=UserDict.of(["物权法"]))
    Description("", BertConfig(len(VOCABULARY)), VOCABULARY, Settings(variants=(MarkBert(markers),))).write(
        str(tmp_path)
    )
    assert Settings.read(str(tmp_path)).variants == (MarkBert(markers),)
    assert MarkBert(markers).with_options(MarkerOptions(markers="plain"), "").markers.user_dict == markers.user_dict
    assert "glyph_size" not in json.loads((tmp_path / "bert_config.json").read_text())
