import dataclasses
import logging
import os
import random
from pathlib import Path

import numpy as np
import pytest
from examples import FILLER, column_lines, write_model
from helpers import read_json_lines, read_results, write_lines
from hypothesis import given
from hypothesis import strategies as st
from test_lexicon_encoders import batch_of, describe

from wwm_tf.checkpoints.settings import Settings
from wwm_tf.modeling.config import BertConfig
from wwm_tf.readers.data_file import DataFile
from wwm_tf.tasks.tagging.data_set import TaggingFiles
from wwm_tf.tasks.tagging.head import TaggerConfig
from wwm_tf.tasks.tagging.lexicon import building
from wwm_tf.tasks.tagging.options import TaggingOptions
from wwm_tf.tasks.tagging.tagged_tokens import TaggedSentence
from wwm_tf.text.tags import Entity

RUN = "run_ner"


@pytest.fixture
def flags(tmp_path):
    """Names are made of the same characters as the rest, and none recurs, so only the lists can tell them."""
    generator = random.Random(0)
    names = generator.sample([a + b + c + d for a in FILLER for b in FILLER for c in FILLER for d in FILLER], 260)
    tagged = []
    for number, name in enumerate(names):
        before, after = ("".join(generator.choices(FILLER, k=generator.randint(0, 2))) for _ in range(2))
        tagged.append((before + name + after, [Entity(len(before), len(before) + 4, ("LOC", "PER")[number % 2])]))
    return {
        "train_file": write_lines(tmp_path / "train", column_lines(tagged[:240])),
        "eval_file": write_lines(tmp_path / "dev", column_lines(tagged[240:])),
        "lexicon_file": ",".join(write_lines(tmp_path / f"list{at}", names[at::2]) for at in range(2)),
        "output_dir": "out",
    } | {"learning_rate": 0.01, "train_batch_size": 16, "num_train_epochs": 4, "rnn_size": 16}


@pytest.mark.slow
def test_words_that_training_never_saw_are_found_and_the_model_needs_no_file(cli, flags):
    cli(RUN, lexicon_encoder="lattice", **flags | {"num_train_epochs": 8})
    assert read_results("out")["eval_f1"] > 0.9
    assert "another head" in cli.fails(RUN, lexicon_encoder="lattice", **flags | {"lexicon_file": "list0"})
    name = Path("list1").read_text().split()[-1]
    os.remove("list1")
    predict = {
        "init_checkpoint": "out",
        "output_dir": "tagged",
        "predict_file": write_lines("new", [name := f"{name[0]} {name[1:]}"]),
    }
    cli(RUN, **predict)
    assert read_json_lines("tagged/predictions.jsonl")[0]["entities"] == [
        {"start": 0, "end": 5, "type": "PER", "text": name}
    ]
    assert "the model has lattice" in cli.fails(RUN, lexicon_encoder="lgn", **predict)
    write_lines("out/lexicon.tsv", Path("out/lexicon.tsv").read_text().splitlines()[::-1])
    assert "not what the model was trained with" in cli.fails(RUN, **predict)


@pytest.mark.slow
def test_over_markbert_with_vectors_it_resumes_and_survives_a_bundle(cli, flags, tiny):
    words = [f"{word} 0.5 {place}.0" for place, word in enumerate(Path("list0").read_text().split())]
    flags |= {"lexicon_file": write_lines("vectors", words), "init_checkpoint": tiny.model, "markers": "plain"}
    flags |= {"lexicon_encoder": "soft_lexicon", "learning_rate": 0.001}
    assert "130 of them with vectors" in cli(RUN, **flags | {"num_train_epochs": 0.2})
    head = Settings.read("out").head
    assert head.has_skip_connection and head.has_character_loss
    assert "Resuming" in cli(RUN, **flags | {"num_train_epochs": 0.4})
    other = write_lines("other", [word.replace("0.5", "0.7") for word in words])
    assert "another head" in cli.fails(RUN, **flags | {"lexicon_file": other})
    further = {"init_checkpoint": "out", "train_file": flags["eval_file"], "learning_rate": 0, "num_train_epochs": 0.1}
    cli(RUN, output_dir="further", eval_file=flags["eval_file"], **further)
    assert read_results("further")["eval_loss"] == read_results("out")["eval_loss"]
    assert "Pass them again" in cli.fails(RUN, output_dir="smaller", rnn_size=4, **further)
    assert "no class for a soft_lexicon head" in cli("convert_to_pytorch", "out", "bundle")
    cli(RUN, init_checkpoint="bundle", output_dir="again", eval_file=flags["eval_file"])
    assert read_results("again") == read_results("out") | {"global_step": 0}


@pytest.mark.parametrize("change", [{"head": "softmax"}, {"rnn_size": 3}, {"lexicon_encoder": "wc_lstm"}])
def test_a_new_encoder_over_a_lexicon_tagger_keeps_its_word_lists(tmp_path, change):
    earlier = dataclasses.replace(describe(tmp_path, "multi_digraph"), config=BertConfig(1), vocabulary=None)
    earlier = earlier.with_settings(head=TaggerConfig(("O", "S-A"), "crf", lexicon=earlier.settings.head.lexicon))
    data = TaggingFiles(TaggingOptions(output_dir="out", train_file="train", **change))
    new = data.with_new_head([TaggedSentence("我住青山", (Entity(0, 1, "A"),))], earlier)
    lexicons = (earlier.head_data, new.head_data)
    lists, new_lists = (dict(zip(item.words, item.gazetteers, strict=True)) for item in lexicons)
    assert new_lists == lists and new.settings.head.lexicon.encoder == change.get("lexicon_encoder", "multi_digraph")


def test_bad_flags_and_lists_are_named(cli, flags):
    assert "needs --lexicon_encoder" in cli.fails(RUN, **flags)
    flags |= write_model("new") | {"lexicon_encoder": "cgn"}
    assert "--head=bigru_crf" in cli.fails(RUN, head="bigru_crf", **flags)
    assert "needs --lexicon_encoder=wc_lstm" in cli.fails(RUN, word_strategy="mean", **flags)
    assert "one: no word of two" in cli.fails(RUN, **flags | {"lexicon_file": write_lines("one", ["的", "北京"])})
    lists = f"{write_lines('two', ['的的 0.5 0.5'])},{write_lines('three', ['了了 0.5 0.5 0.5'])}"
    assert "2 numbers, and another's 3" in cli.fails(RUN, **flags | {"lexicon_file": lists})
    assert not Path("out").exists()


def test_with_no_file_the_words_are_those_that_recur_in_the_training_text():
    lexicon = building.build([], ["我在圖書館看书", "圖書館 2019年开门", "2020年开门"], "cgn", has_bigrams=False)
    assert set(lexicon.words) == {"圖書館", "0000", "开门"}


def test_matching_ignores_case_spaces_and_which_digits(tmp_path):
    listed = DataFile(write_lines(tmp_path / "words", ["Blue Lab", "1999年", "x" * 65]))
    lexicon = building.build([listed], ["bluelab"], "lattice", has_bigrams=False)
    found = building.SentenceMatches(lexicon, "２０２４年 BLUE\u200b LAB").found.tolist()
    assert [(lexicon.words[word], start, end) for word, start, end in found] == [("0000年", 0, 5), ("bluelab", 5, 12)]


@given(st.sets(st.text("ab", min_size=2, max_size=5), max_size=12), st.text("ab", max_size=12))
def test_every_occurrence_is_found_and_fits_the_lattices_slots(tmp_path_factory, words, text):
    listed = DataFile(write_lines(tmp_path_factory.getbasetemp() / "words", [*words, "ab"]))
    lexicon = building.build([listed], ["ab"], "lattice", has_bigrams=False)
    _, starts, ends = lexicon.matches(text).T
    spans = [(start, end) for end in range(len(text) + 1) for start in range(end) if text[start:end] in {*words, "ab"}]
    assert sorted(zip(starts, ends, strict=True)) == sorted(spans)
    slots = building.config_of(lexicon, "lattice", "longest", None).most_at_a_character
    assert max(np.bincount(places, minlength=1).max() for places in (starts, ends)) <= slots


def test_a_long_sentence_keeps_its_matches_and_any_loss_is_told(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("wwm_tf"), "propagate", True)
    description = describe(tmp_path, "cgn")
    batch = {name: values.numpy() for name, values in batch_of(description, ["的的青山" * 10]).items()}
    rows, slots = np.nonzero(batch["match_sizes"])
    assert set(rows * 11 + batch["match_starts"][rows, slots]) == set(range(2, 40, 4))  # Windows are 11 apart.
    assert "unused" not in caplog.text
    monkeypatch.setattr(building, "MATCHES_PER_TOKEN", 1)
    assert sorted(batch_of(description, ["啊" * 9])["match_sizes"][0]) == [2] * 3 + [3] * 7 + [4] * 6
    assert "5 matches of the lexicon go unused" in caplog.text
