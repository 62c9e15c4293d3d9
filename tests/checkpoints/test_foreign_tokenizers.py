"""Tokenizers from transformers give the same ids here, and ours give the same ids there."""

import json
import random

import pytest
import transformers
from transformers_folders import edit_json, plain_tokenizer, random_text, save_random_tokenizer

from wwm_tf.checkpoints import description, tokenizer_json
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.locations import WeightsPath
from wwm_tf.errors import UserError
from wwm_tf.tasks.tagging.head import TaggerConfig
from wwm_tf.text import inputs

CLASSIFIER = {"model_type": "bert", "architectures": ["BertForSequenceClassification"], "vocab_size": 200}


def described(folder):
    return Description.read("model", WeightsPath(f"{folder}/model.safetensors", is_pytorch=True))


def our_rows(model, pairs):
    rows = inputs.fitted_pairs(model.tokenizer(), pairs, model.settings.max_seq_length)
    return [(row["input_ids"].tolist(), row["segment_ids"].tolist()) for row, _ in rows]


def their_rows(folder, pairs):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    rows = (tokenizer(first, second or None, truncation=True) for first, second in pairs)
    return [(row["input_ids"], row.get("token_type_ids", [0] * len(row["input_ids"]))) for row in rows]


@pytest.mark.slow
def test_random_tokenizers_give_the_same_ids_here_once_saved_and_in_a_bundle(tmp_path, seeds=range(60)):
    for seed in seeds:
        generator, (source, own, bundle) = random.Random(seed), (tmp_path / f"{name}{seed}" for name in "abc")
        save_random_tokenizer(source, generator)
        edit_json(source / "config.json", **CLASSIFIER)
        pairs = [(random_text(generator), generator.choice(["", "a" + random_text(generator)])) for _ in range(30)]
        expected, model = their_rows(source, pairs), described(source)
        assert our_rows(model, pairs) == expected, seed

        own.mkdir()
        model.write(str(own))
        assert our_rows(described(own), pairs) == expected, seed

        edit_json(bundle / "config.json", **CLASSIFIER)
        length, head = model.settings.max_seq_length, model.settings.head
        tokenizer_json.write(str(bundle), model.vocabulary, model.lower_cases, length, head)
        assert their_rows(bundle, pairs) == expected, seed


def test_a_taggers_bundle_makes_a_word_of_each_character_and_is_read_back(tmp_path):
    tokenizer = plain_tokenizer()
    tokenizer.add_tokens(["新冠", "“", "核酸"])
    tokenizer.save_pretrained(tmp_path)
    edit_json(tmp_path / "config.json", **CLASSIFIER | {"architectures": ["BertForTokenClassification"]})
    model, text = described(tmp_path), "“新冠 Cov한ab[SEP]É12"
    assert model.settings.head.tags_tokens
    tokenizer_json.write(str(tmp_path), model.vocabulary, True, 24, TaggerConfig(("O", "B-A")))
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)
    (ours,) = model.tokenizer().tokenize_characters([text])
    assert theirs(text)["input_ids"][1:-1] == ours.ids.tolist()
    theirs.save_pretrained(tmp_path)
    assert not described(tmp_path).settings.head.tags_tokens


def test_an_added_token_has_the_span_of_its_characters(tmp_path):
    tokenizer = plain_tokenizer()
    tokenizer.add_tokens(["新冠病毒", "covid"])
    tokenizer.save_pretrained(tmp_path)
    edit_json(tmp_path / "config.json", **CLASSIFIER)
    text = "\u200b杭 新冠病毒COVIDab"
    spans = described(tmp_path).tokenizer().tokenize(text).spans
    assert [text[start:end] for start, end in spans] == ["杭", "新冠病毒", "COVID", "ab"]


@pytest.mark.parametrize(
    ("architecture", "is_lowered"), [("BertForSequenceClassification", False), ("BertForMaskedLM", True)]
)
def test_only_a_model_that_is_not_fine_tuned_is_lower_cased_against_its_setting(
    tmp_path, caplog, architecture, is_lowered
):
    entries = {entry: index for index, entry in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "gpu"])}
    transformers.BertTokenizer(entries, do_lower_case=False).save_pretrained(tmp_path)
    edit_json(tmp_path / "config.json", **CLASSIFIER | {"architectures": [architecture]})
    ids = described(tmp_path).tokenizer().tokenize("GPU").ids.tolist()
    assert ids == [5 if is_lowered else 1] and ("is lower-cased" in caplog.text) == is_lowered


def test_special_tokens_in_a_corpus_stay_text_whatever_the_model(tmp_path):
    plain_tokenizer().save_pretrained(tmp_path)
    edit_json(tmp_path / "config.json", **CLASSIFIER)
    assert described(tmp_path).tokenizer().tokenize("[SEP]").ids.tolist() == [3]
    assert not description.open_vocabulary(str(tmp_path / "tokenizer.json"))[0].rules.matches_special_tokens


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("tokenizer_config.json", {"tokenizer_class": "BertJapaneseTokenizer"}, "tokenizer_class is"),
        ("tokenizer_config.json", {"do_basic_tokenize": False}, "do_basic_tokenize"),
        ("tokenizer_config.json", {"never_split": ["a-b"]}, "never_split"),
        ("tokenizer_config.json", {"do_lower_case": "false"}, "wrongly typed"),
        ("tokenizer_config.json", {"cls_token": "<s>"}, "lacks the tokenizer's token '<s>'"),
        ("tokenizer.json", {"normalizer": {"type": "NFKC"}}, "its normalizer"),
        ("tokenizer.json", {"pre_tokenizer": {"type": "Whitespace"}}, "its pre_tokenizer"),
        ("tokenizer.json", {"post_processor": None}, "its post_processor"),
        ("tokenizer.json", {"model": {"type": "BPE", "vocab": {}}}, "its model"),
        ("added_tokens.json", {"\n": 100}, "whitespace"),
        ("added_tokens.json", {"核酸": 150}, "no place for it"),
    ],
)
def test_a_tokenizer_setting_that_is_not_honoured_is_refused(tmp_path, file, change, message):
    plain_tokenizer().save_pretrained(tmp_path)
    edit_json(tmp_path / "config.json", **CLASSIFIER)
    edit_json(tmp_path / file, **change)
    with pytest.raises(UserError, match=message):
        described(tmp_path)


def test_a_vocab_txt_that_disagrees_with_tokenizer_json_is_refused(tmp_path):
    plain_tokenizer().save_pretrained(tmp_path)
    edit_json(tmp_path / "config.json", **CLASSIFIER)
    entries = list(json.loads((tmp_path / "tokenizer.json").read_text("utf-8"))["model"]["vocab"])
    (tmp_path / "vocab.txt").write_text("\n".join(entries[:7] + entries[8:]), "utf-8")
    with pytest.raises(UserError, match=r"vocab.txt:8: should be 'c'"):
        described(tmp_path)
