"""The user's own words: how they are matched, masked, counted and kept."""

import numpy as np
import pytest
from helpers import UNIQUE_VOCABULARY, VOCABULARY, read_records, unmasked_ids, write_lines
from hypothesis import given
from hypothesis import strategies as st

from wwm_tf.errors import UserError
from wwm_tf.pretraining.create import blocks
from wwm_tf.text import user_dict
from wwm_tf.text.tokenizer import Tokenizer
from wwm_tf.text.user_dict import UserDict
from wwm_tf.text.vocabulary import Vocabulary
from wwm_tf.variants.exbert.added_words import WordJoiner
from wwm_tf.variants.markbert.inserter import MarkerInserter
from wwm_tf.variants.markbert.markers import TAG_MARKERS, Markers

LETTERS = Vocabulary((*UNIQUE_VOCABULARY.entries, *"ab!", "##a", "##b", *TAG_MARKERS.values()))


def found(words, text):
    return [text[start:end] for _, start, end in UserDict.of(words).find(text)]


def groups(text, words, segmenter="jieba", vocabulary=LETTERS, annotators=()):
    settings = blocks.TextSettings(vocabulary, True, segmenter, None, annotators, UserDict.of(words))
    codes = blocks.code_tokens(settings, blocks.TextBlock(text, [0]))["codes"]
    parts = np.split(blocks.ids_of(codes), np.flatnonzero(blocks.levels_of(codes))[1:])
    return "|".join("".join(map(vocabulary.token, part)) for part in parts)


@pytest.mark.parametrize(
    ("words", "text", "expected"),
    [
        (["民事", "民事行为", "行为能力人"], "民事行为能力人", ["民事行为"]),
        (["物权法", "圖書館"], "物權法在图书馆", ["物權法", "图书馆"]),
        (["AI芯片", "5G 网络"], "ａｉ 芯片和5g网络", ["ａｉ 芯片", "5g网络"]),
        (["AI", "维生素B1", "维生素"], "air 维生素B12 AI", ["维生素", "AI"]),
        (["deep learning"], "Deep  Learning deeplearning", ["Deep  Learning"]),
        (["\ufeff物权法", "\u200b\u200b"], "物\u200b权法\ud83d物权\n法", ["物\u200b权法"]),
        (["人", "物权"], "人民", []),
    ],
)
def test_what_matches(words, text, expected):
    assert found(words, text) == expected


@given(st.lists(st.text("甲乙丙", min_size=2, max_size=4), min_size=1, max_size=5), st.text("甲乙丙\n", max_size=20))
def test_the_leftmost_longest_word_wins(words, text):
    expected, start = [], 0
    while start < len(text):
        length = max((len(word) for word in words if text.startswith(word, start)), default=0)
        if length:
            expected.append([start, start + length])
        start += length or 1
    assert UserDict.of(words).find(text)[:, 1:].tolist() == expected


def test_a_listed_word_is_one_word_whatever_the_segmenter_or_the_sentences_say():
    assert groups("他是无民事行为能力人。", ["无民事行为能力人"]) == "他|是|无民事行为能力人|。"
    assert groups("图书 馆开 门口", ["书馆开门"], "whitespace") == "图|书馆开门|口"
    assert groups("看加油!少年吧。好", ["加油!少年"]) == "看|加油!少年|吧|。|好"


def test_a_token_that_reaches_into_a_listed_word_is_masked_with_it():
    extended = Vocabulary((*LETTERS.entries, "在图", "馆里"))
    assert groups("他 在图书馆里 看", ["图书馆"], "whitespace", extended, (WordJoiner,)) == "他|在图书馆里|看"


@given(
    st.lists(st.text("我们图书ab。 ", min_size=2, max_size=4), min_size=1), st.text("我们图書ab。 \n\u200b", min_size=1)
)
def test_a_list_changes_no_token_and_gets_no_marker_inside_a_word(words, text):
    listed, plain = UserDict.of(words), Tokenizer(LETTERS).tokenize(text)
    assert groups(text, words).replace("|", "") == "".join(map(LETTERS.token, plain.ids))
    for markers in (Markers("pos", user_dict=listed), Markers(words=("我们", "图"), user_dict=listed)):
        tokens = Tokenizer(LETTERS, True, [MarkerInserter(markers, LETTERS)]).tokenize(text)
        assert tokens.ids[tokens.text_places].tolist() == plain.ids.tolist()
        places = set(tokens.spans[tokens.is_inserted, 1].tolist())
        for _, start, end in listed.find(text):
            assert places.isdisjoint(range(start + 1, end))
            assert markers.words or end in places


@pytest.mark.parametrize("flags", [{}, {"dynamic_masking": True}, {"markers": "plain", "confusions": "none"}])
def test_listed_words_are_masked_whole_and_counted(cli, flags):
    VOCABULARY.write("vocab.txt")
    write_lines("text", ["我们吃葡萄去量贩唱歌，圖書館開門了。"] * 30)
    lists = [
        write_lines("a.txt", ["\ufeff吃葡萄去 3 v", "没有的词 5"], newline="\r\n"),
        write_lines("b", ["图书馆开门"]),
    ]
    flags = flags | {"input_file": "text", "vocab_file": "vocab.txt", "output_file": "records", "max_seq_length": 64}
    report = cli("create_pretraining_data", user_dict=",".join(lists), input_layout="blocks", **flags)
    assert "matched 60 times, with 2 of its 3 words. The commonest: 吃葡萄去 (30), 图书馆开门 (30)." in report
    records = read_records("records")
    ids, groups_of = unmasked_ids(records), records.get("word_ids")
    if groups_of is None:
        groups_of = np.zeros_like(ids)
        np.put_along_axis(groups_of, records["masked_lm_positions"], 1, axis=1)
    for word in ("吃葡萄去", "圖書館開門"):
        rows, starts = np.nonzero(ids == VOCABULARY.ids[word[0]])
        spans = groups_of[rows[:, None], starts[:, None] + np.arange(len(word))]
        assert spans.any() and (spans == spans[:, :1]).all()


def test_a_list_that_cannot_help_is_reported(cli, tiny, monkeypatch):
    flags = {"input_file": tiny.corpus, "vocab_file": tiny.vocab, "output_file": "out", "user_dict": "list"}
    assert "list" in cli.fails("create_pretraining_data", **flags)
    write_lines("list", ["人"])
    assert "list: holds no word of two" in cli.fails("create_pretraining_data", **flags)
    write_lines("list", ["物权法", "合同法"], "gbk")
    assert "--word_list_encoding=gb18030" in cli.fails("create_pretraining_data", **flags)
    assert "--user_dict needs" in cli.fails("create_pretraining_data", do_whole_word_mask=False, **flags)
    assert "matched 0 times" in cli("create_pretraining_data", word_list_encoding="gbk", **flags)
    monkeypatch.setattr(user_dict, "MAX_WORDS", 1)
    assert "list: over the limit" in cli.fails("create_pretraining_data", word_list_encoding="gbk", **flags)


@pytest.mark.parametrize("packed", ["not base64!", UserDict.of(["物权法"]).packed[:-8]])
def test_a_damaged_list_is_refused(packed):
    with pytest.raises(UserError, match="damaged"):
        UserDict(packed).words()
