"""Segmenters, sentences, and how both group tokens."""

from pathlib import Path

import numpy as np
import pytest
from helpers import VOCABULARY, demo_corpus, read_records

from wwm_tf.pretraining.create import blocks
from wwm_tf.text import segmenters
from wwm_tf.text.sentences import sentence_starts
from wwm_tf.text.tokenizer import Tokenizer
from wwm_tf.text.vocabulary import Vocabulary


def groups(text, segmenter="jieba", vocabulary=VOCABULARY, ltp_model_file=None):
    settings = blocks.TextSettings(vocabulary, True, segmenter, ltp_model_file)
    codes = blocks.code_tokens(settings, blocks.TextBlock(text, [0]))["codes"]
    words = np.split(blocks.ids_of(codes), np.flatnonzero(blocks.levels_of(codes))[1:])
    return "|".join(" ".join(map(vocabulary.token, word)) for word in words)


@pytest.mark.parametrize(
    ("text", "cut", "expected"),
    [
        ("去量贩KTV唱歌", "去|量贩KTV|唱歌", "去|量 贩 ktv|唱 歌"),
        ("买了4 8寸蛋糕", "买|了|48|寸|蛋糕", "买|了|4 8|寸|蛋 糕"),
        ("雨\u200b伞\u3000很", "雨伞|\u3000|很", "雨 伞|很"),
        ("龘字很", "龘字|很", "[UNK] 字|很"),
        ("用playing吃", "用|pl|ay|ing|吃", "用|play ##ing|吃"),
        (" 我们 吃 ", " |我们||吃| ", "我 们|吃"),
    ],
)
def test_words_group_tokens_and_never_change_them(monkeypatch, text, cut, expected):
    monkeypatch.setattr(blocks, "_load", lambda settings: (Tokenizer(VOCABULARY), lambda text: cut.split("|")))
    assert groups(text) == expected


def test_traditional_text_has_the_same_words_and_its_own_ids():
    assert groups("图书馆开门") == "图 书 馆|开 门"
    assert groups("圖書館開門") == "圖 書 館|開 門"


def test_jieba_is_not_misled_by_invisible_characters_or_half_an_emoji():
    assert groups("雨\u200b伞\u3000很\ud83d") == "雨 伞|很|[UNK]"


def test_whitespace_takes_the_given_words():
    assert groups("我们吃 葡萄\t很", "whitespace") == "我 们 吃|葡 萄|很"


def test_without_a_segmenter_every_token_stands_alone():
    assert groups("葡萄playing", None) == "葡|萄|play|##ing"


def test_released_ids_are_kept_inside_words(released):
    vocabulary = Vocabulary.read(str(released / "vocab.txt"))
    block = blocks.code_tokens(blocks.TextSettings(vocabulary, True, "jieba"), blocks.TextBlock("葡萄KTV", [0]))
    assert blocks.ids_of(block["codes"]).tolist() == [5868, 5843, 8894]


@pytest.mark.parametrize(
    "sentences",
    [
        ["他说：“好。”", "真的？！", "是的\n", "完"],
        ["圆周率是3.14，见a.b和Mr. Li。", "It works.", " Next"],
    ],
)
def test_sentences(sentences):
    assert sentence_starts("".join(sentences)).tolist() == np.cumsum(list(map(len, sentences)))[:-1].tolist()


@pytest.fixture(scope="module")
def ltp_folder(tmp_path_factory):
    """A real LTP model that has learned to cut differently from jieba: always two characters."""
    from ltp_extension import perceptron

    folder = tmp_path_factory.mktemp("ltp")
    lines = [" ".join(line[start : start + 2] for start in range(0, len(line), 2)) for line in demo_corpus().split()]
    (folder / "train.txt").write_text("\n".join(lines), encoding="utf-8")
    trainer = perceptron.CWSTrainer()
    trainer.load_train_data(str(folder / "train.txt"))
    trainer.epoch, trainer.verbose, trainer.shuffle, trainer.compress = 20, False, False, False
    trainer.train().save(str(folder / "cws_model.bin"))
    return folder


def test_ltp_segments_both_scripts(ltp_folder):
    model_file = segmenters.find_ltp_model(str(ltp_folder))
    assert groups("图书馆每天早上八点开门。", "ltp", ltp_model_file=model_file).startswith("图 书|馆 每|天 早")
    assert groups("圖書館每天早上八点开门。", "ltp", ltp_model_file=model_file).startswith("圖 書|館 每|天 早")
    awkward = "买了4 8寸\u3000蛋糕\n\n😀 é\ta\u2028b"
    assert groups(awkward, "ltp", ltp_model_file=model_file).replace("|", " ") == groups(awkward, None).replace(
        "|", " "
    )


def test_ltp_from_the_command_line(cli, tiny, ltp_folder):
    flags = {"input_file": tiny.corpus, "vocab_file": tiny.vocab, "output_file": "r", "segmenter": "ltp"}
    assert "(ltp)" in cli("create_pretraining_data", "--dynamic_masking", ltp_model=ltp_folder, **flags)
    word_sizes = np.bincount(read_records("r")["word_ids"][0])[1:]
    assert np.median(word_sizes) == 2
    Path("terms").write_text("书馆每天早", encoding="utf-8")
    cli("create_pretraining_data", "--dynamic_masking", ltp_model=ltp_folder, user_dict="terms", **flags)
    records = read_records("r")
    rows = zip(records["input_ids"], records["word_ids"], strict=True)
    words = (ids[numbers == word] for ids, numbers in rows for word in set(numbers))
    assert "书馆每天早" in {"".join(map(VOCABULARY.token, word)) for word in words}
    Path("cws_model.bin").write_bytes((ltp_folder / "cws_model.bin").read_bytes()[:100])
    assert "cws_model.bin: not an LTP" in cli.fails("create_pretraining_data", ltp_model=".", **flags)
