import random
import sys
from pathlib import Path

import pytest
from helpers import VOCABULARY
from hypothesis import given, settings
from hypothesis import strategies as st
from official.nlp.tools import tokenization

from wwm_tf.errors import UserError
from wwm_tf.text.tokenizer import Tokenizer
from wwm_tf.text.vocabulary import Vocabulary

AWKWARD = (
    "aAbeéE\u0301İıΣσςΑα.':·≠`한ᄒ雨豈\uf900 \t\n\u00a0\u2028\u200b\u00ad\x00\x1c\ufffd#8８ßǅ😀\U0001d165\U0001d16d"
)


def google_ids(vocab_file, do_lower_case):
    oracle = tokenization.FullTokenizer(str(vocab_file), do_lower_case)
    oracle.wordpiece_tokenizer.max_input_chars_per_word = 200
    return lambda text: oracle.convert_tokens_to_ids(oracle.tokenize(text))


@pytest.fixture(scope="module", params=[True, False], ids=["lower", "cased"])
def pair(request, tmp_path_factory):
    """Ours and Google's, over a vocabulary in which most awkward words have pieces."""
    letters = sorted({letter for letter in AWKWARD + "i=하ᅡᆫ" if not letter.isspace()})
    path = tmp_path_factory.mktemp("vocab") / "vocab.txt"
    Vocabulary((*VOCABULARY.entries, *letters, *(f"##{letter}" for letter in letters), "ab", "##be")).write(str(path))
    return Tokenizer(Vocabulary.read(str(path)), request.param), google_ids(path, request.param)


@settings(max_examples=600)
@given(text=st.text(st.sampled_from(AWKWARD)) | st.text())
def test_generated_text_has_googles_ids_and_orderly_spans(pair, text):
    ours, google = pair
    tokens = ours.tokenize(text)
    assert tokens.ids.tolist() == google(text)
    spans = tokens.spans.tolist()
    assert all(0 <= start < end <= len(text) for start, end in spans)
    assert spans == sorted(spans)


@pytest.mark.slow
def test_every_code_point_has_googles_ids(pair):
    ours, google = pair
    planes = [*range(0xD800), *range(0xE000, 0x32000), *range(0xE0000, 0xE0200), sys.maxunicode]
    text = " ".join(f"a{chr(code)}b" for code in planes)
    assert ours.tokenize(text).ids.tolist() == google(text)


@pytest.mark.parametrize("text", ["a" * 200, "a" * 201, "a\u0301" * 200, "ΑΣ.Α ΑΣ. Σ", "", " \n"])
def test_limits_and_context(pair, text):
    ours, google = pair
    assert ours.tokenize(text).ids.tolist() == google(text)


@pytest.mark.slow
def test_every_line_of_the_real_corpora_has_googles_ids(reference, released):
    ours, google = Tokenizer(Vocabulary.read(str(released / "vocab.txt"))), google_ids(released / "vocab.txt", True)
    paths = [path for path in (reference / "data/corpus").rglob("*") if path.is_file()]
    assert len(paths) >= 12
    for path in paths:
        for line in path.read_text("utf-8").split("\n"):
            assert ours.tokenize(line).ids.tolist() == google(line), line


def test_spans_point_at_the_original_text():
    text = "我\u200b用 Pla\u00adyING，Cafe\u0301龘"
    spans = Tokenizer(VOCABULARY).tokenize(text).spans
    assert [text[start:end] for start, end in spans] == ["我", "用", "Pla\u00ady", "ING", "，", *"Caf", "e\u0301", "龘"]


def test_a_text_tokenizes_as_its_lines_do():
    generator, tokenizer = random.Random(0), Tokenizer(VOCABULARY)
    lines = ["".join(generator.choices(AWKWARD, k=12)) for _ in range(200)]
    apart = [index for line in lines for index in tokenizer.tokenize(line).ids]
    assert tokenizer.tokenize("\n".join(lines)).ids.tolist() == apart


def test_special_tokens_in_a_corpus_are_text():
    ids = Tokenizer(VOCABULARY).tokenize("[MASK][SEP]").ids
    assert "".join(VOCABULARY.token(index).removeprefix("##") for index in ids) == "[mask][sep]"


def test_marks_missing_from_the_vocabulary_map_back(released):
    text = "他说“好”…"
    tokens = Tokenizer(Vocabulary.read(str(released / "vocab.txt"))).tokenize(text)
    assert tokens.ids.tolist() == [800, 6432, 100, 1962, 100, 100]
    assert [text[start:end] for start, end in tokens.spans] == list(text)


def test_the_released_vocabulary_keeps_its_ids(released, tmp_path):
    vocabulary = Vocabulary.read(str(released / "vocab.txt"))
    assert (len(vocabulary), vocabulary.ids["一"], vocabulary.has_capitals) == (21128, 671, False)
    vocabulary.write(str(tmp_path / "vocab.txt"))
    assert (tmp_path / "vocab.txt").read_bytes() == (released / "vocab.txt").read_bytes()


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_odd_vocabulary_lines_shift_no_id(tmp_path, start, newline):
    entries = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "\u2028", "", "##\u2028", "一")
    path = Path(tmp_path / "vocab.txt")
    path.write_bytes((start + newline.join(entries) + newline).encode())
    vocabulary = Vocabulary.read(str(path))
    assert vocabulary.entries == entries
    assert vocabulary.ids["一"] == 8


def test_a_file_that_is_no_vocabulary_is_named(tmp_path):
    (tmp_path / "vocab.txt").write_text("a\nb\n")
    with pytest.raises(UserError, match=r"vocab\.txt: not a BERT vocabulary.*\[UNK\]"):
        Vocabulary.read(str(tmp_path / "vocab.txt"))
