import json
import os
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import torch
from helpers import TINY_CONFIG, VOCABULARY, extracted_states, read_checkpoint, write_json, write_lines
from hypothesis import given
from hypothesis import strategies as st

from wwm_tf.checkpoints import loading, locations
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.opening import read_tensors
from wwm_tf.checkpoints.settings import Settings
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.pretrainer import BertPretrainer
from wwm_tf.readers.corpus import Corpus
from wwm_tf.tasks.question_answering.head import AnswerHeadConfig
from wwm_tf.tasks.question_answering.processor import QuestionProcessor
from wwm_tf.tasks.question_answering.questions import Question, ReferenceAnswer
from wwm_tf.text.vocabulary import Vocabulary
from wwm_tf.variants.exbert.options import ExtensionFile
from wwm_tf.variants.exbert.variant import ExBert
from wwm_tf.variants.exbert.vocabulary_extension import Extender

EXTENDER = Extender(VOCABULARY, 0, True)


@pytest.fixture
def golden(reference):
    folder = reference / "golden/exbert"
    names = ("Best_stat_dic_exBERT", "bert_config.json", "vocab.txt", "bert_config_ex.json")
    flags = ("init_checkpoint", "bert_config_file", "vocab_file", "extension_config_file")
    return folder, {flag: str(folder / name) for flag, name in zip(flags, names, strict=True)}


@pytest.mark.slow
def test_the_originals_state_dict_gives_its_outputs_quirks_included(cli, golden):
    folder, flags = golden
    expected, weights = (
        json.loads((folder / "expected.json").read_text()),
        locations.find_weights(flags["init_checkpoint"]),
    )
    named = ExtensionFile(**{name: path for name, path in flags.items() if name != "init_checkpoint"})
    model = BertPretrainer(Description.read("", weights, named).config)
    loading.load(model, read_tensors(weights), "golden")
    theirs = {name: np.array(values) for name, values in expected["batch"].items()}
    batch = {name: tf.constant(theirs[name], tf.int32) for name in ("input_ids", "segment_ids", "input_mask")}
    batch |= {"masked_lm_positions": tf.constant(theirs["mlm_positions"], tf.int32)}
    logits = model(batch | {"masked_lm_weights": tf.ones(theirs["mlm_positions"].shape)})
    is_real, wanted = theirs["input_mask"] > 0, np.concatenate(theirs["mlm_logits"])
    np.testing.assert_allclose(
        model.encoder(batch)[-1][is_real], theirs["last_hidden_state"][is_real], atol=5e-5, rtol=0
    )
    np.testing.assert_allclose(logits["masked_lm"][: len(wanted)], wanted, atol=5e-5, rtol=0)
    np.testing.assert_allclose(logits["next_sentence"][:, 0], theirs["nsp_logits"], atol=5e-5, rtol=0)

    cli("convert_to_pytorch", flags["init_checkpoint"], "bundle", **flags | {"init_checkpoint": None})
    for source in (flags, {"init_checkpoint": "bundle"}):
        for sentence, states in zip(
            expected["sentences"], extracted_states(cli, folder / "sentences.txt", **source), strict=True
        ):
            np.testing.assert_allclose(states, sentence["last_hidden_state"], atol=5e-5, rtol=0)
    ours, original = (torch.load(path, weights_only=True) for path in ("bundle/pytorch_model.bin", weights.path))
    assert ours.keys() == original.keys()
    assert all(torch.equal(tensor, original[name]) for name, tensor in ours.items())
    assert "--extension_config_file" in cli.fails("fill_mask", flags["init_checkpoint"], "[MASK]")


@pytest.mark.slow
def test_the_originals_pickle_is_a_corpus_and_its_weights_train_on(cli, golden):
    folder, flags = golden
    lines = list(Corpus({"": [str(folder / "data.pkl")]}).read())
    assert lines.count("") == 12 and not any("[" in line for line in lines)
    create = {"input_file": folder / "data.pkl", "vocab_file": flags["vocab_file"], "output_file": "records"}
    assert "12 documents" in cli("create_pretraining_data", recipe="exbert", **create)
    flags |= {"input_file": "records", "output_dir": "model", "train_batch_size": 4, "num_train_steps": 1}
    assert "Adding" not in cli("run_pretraining", "--do_train", recipe="exbert", **flags)
    assert json.loads(Path("model/bert_config.json").read_text())["has_exbert_quirks"]


class MakesFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (pickle.dumps([[MakesFolder()], []]), "code is never loaded"),
        (pickle.dumps({"a": 1}), "does not hold exBERT's"),
        (pickle.dumps([["[CLS] a [SEP]"], []])[:-5], "cut short"),
    ],
)
def test_another_pickle_is_refused_and_runs_nothing(cli, tiny, content, expected):
    Path("data.pkl").write_bytes(content)
    assert expected in cli.fails(
        "create_pretraining_data", input_file="data.pkl", vocab_file=tiny.vocab, output_file="r"
    )
    assert os.listdir() == ["data.pkl"]


def test_added_words_become_single_tokens_but_not_inside_a_latin_word_or_for_a_tagger():
    entries = EXTENDER.usable(["水豚", "水豚鼠", "T恤", "我", "covid-19", "two words", "##itis", "##水豚", "水豚"])
    assert entries == ["水豚", "水豚鼠", "t恤", "##itis"]
    tokenizer = EXTENDER.tokenizer(entries)
    tokens = tokenizer.tokenize("我水豚鼠水豚 T恤 gpt恤")
    assert list(map(tokenizer.vocabulary.token, tokens.ids)) == [
        "我",
        "水豚鼠",
        "水豚",
        "t恤",
        "g",
        "##p",
        "##t",
        "[UNK]",
    ]
    assert tokens.spans[1:4].tolist() == [[1, 4], [4, 6], [7, 9]]
    assert len(next(tokenizer.tokenize_characters(["水豚"]))) == 2


@given(st.lists(st.text("我们水豚aBé-# \u200b", min_size=1, max_size=4), max_size=6))
def test_no_added_entry_is_unreachable(words):
    entries = EXTENDER.usable(words)
    tokenizer = EXTENDER.tokenizer(entries)
    for index, entry in enumerate(entries, len(VOCABULARY)):
        assert index in tokenizer.tokenize(entry.replace("##", "7", 1) if entry[:2] == "##" else entry).ids


def test_words_are_learnt_and_the_saving_is_reported(cli, tiny):
    generator = random.Random(0)
    words = ["图书馆", "葡萄", "蛋糕", "雨伞", " insulin ", "我", "很", "吃"]
    write_lines("text", ["".join(generator.choices(words, k=5)) for _ in range(400)])
    flags = {"input_file": "text", "vocab_file": tiny.vocab, "output_file": "vocab.txt", "num_words": 5}
    flags |= {"input_layout": "blocks"}
    assert "% shorter" in cli("extend_vocab", **flags)
    entries = Vocabulary.read("vocab.txt").entries
    assert entries[:-5] == VOCABULARY.entries
    assert set(entries[-5:]) == {"图书馆", "葡萄", "蛋糕", "雨伞", "insulin"}
    assert "is not overwritten" in cli.fails("extend_vocab", **flags)


@pytest.mark.parametrize("mode", ["extension", "everything", "no new words"])
@pytest.mark.slow
def test_the_three_modes(cli, tiny, mode):
    added = 0 if mode == "no new words" else 2
    cli(
        "extend_vocab",
        vocab_file=tiny.model,
        words_file=write_lines("words", ["图书馆", "每天"]),
        output_file="more.txt",
    )
    create = {"input_file": tiny.corpus, "vocab_file": "more.txt" if added else tiny.vocab, "max_seq_length": 24}
    cli("create_pretraining_data", recipe="exbert", output_file="records", **create)
    flags = {"recipe": "exbert", "input_file": "records", "init_checkpoint": tiny.model, "output_dir": "model"}
    flags |= {"extension_size": "s1", "train_batch_size": 4, "num_train_steps": 2, "learning_rate": 0.01}
    cli("run_pretraining", "--do_train", train_extension_only=False if mode == "everything" else None, **flags)
    before, after = read_checkpoint(tiny.model / "model.ckpt-4"), read_checkpoint("model/model.ckpt-2")
    base = [name for name in before if name.startswith("bert/") and name in after]
    is_frozen = mode != "everything"
    assert all(np.array_equal(before[name], after[name]) for name in base) == is_frozen
    assert {f"{name}/adam_m" in after for name in base} == {not is_frozen}
    assert after["bert/encoder/layer_0/attention_ADD/self/query/kernel/adam_m"].shape == (16, 120)
    assert len(after.get("cls/predictions/output_bias_ADD", ())) == added
    assert "has_exbert_quirks" not in json.loads(Path("model/bert_config.json").read_text())
    if mode == "extension":
        assert "Resuming" in cli("run_pretraining", "--do_train", **flags | {"num_train_steps": 3})
        cli("run_pretraining", "--do_train", **flags | {"learning_rate": 0, "output_dir": "still"})
        biases, still = before["cls/predictions/output_bias"], read_checkpoint("still/model.ckpt-2")
        assert np.array_equal(still["cls/predictions/output_bias"], biases)
        parts = [VOCABULARY.ids[character] for character in "每天"]
        assert still["cls/predictions/output_bias_ADD"][1] == pytest.approx(biases[parts].mean())
        cli("create_pretraining_data", output_file="records", **create)
        assert "cuts the added words" in cli.fails("run_pretraining", "--do_train", **flags)


@pytest.mark.slow
def test_the_originals_two_config_flags_resume_a_new_model_and_give_it_no_quirks(cli, tiny):
    sizes = {"vocab_size": 0, "hidden_size": 4, "intermediate_size": 4, "num_attention_heads": 2}
    configs = {"bert_config_file": str(tiny.config), "extension_config_file": write_json("extension.json", sizes)}
    flags = {"recipe": "exbert", "input_file": tiny.records, "output_dir": "out", "train_batch_size": 2} | configs
    cli("run_pretraining", "--do_train", "--notrain_extension_only", num_train_steps=1, **flags)
    assert "Resuming" in cli("run_pretraining", "--do_train", "--notrain_extension_only", num_train_steps=2, **flags)
    extension = Description.read("", locations.find_weights("out"), ExtensionFile(**configs)).variant(ExBert)
    assert (extension.extension_hidden_size, extension.has_exbert_quirks) == (4, False)


def test_an_answer_can_end_inside_an_added_word():
    config = BertConfig(**TINY_CONFIG, variants=(ExBert(added_vocab_size=1),))
    settings = Settings(True, max_seq_length=16, head=AnswerHeadConfig())
    processor = QuestionProcessor(Description("", config, EXTENDER.tokenizer(["葡萄"]).vocabulary, settings), None)
    rows, _ = processor.encode([Question("1", "吃", "吃葡萄", (ReferenceAnswer("吃葡", 0),))])
    batch = rows.batch(width=16)
    assert list(map(VOCABULARY.token, batch["input_ids"][0, 3 : batch["end_positions"][0] + 1])) == ["吃", "葡"]
