import os
import re

import numpy as np
import pytest
import tensorflow as tf
from helpers import TINY_CONFIG, read_records, read_results
from hypothesis import given
from hypothesis import strategies as st

from wwm_tf.modeling import weights
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.execution import Execution
from wwm_tf.pretraining import inputs
from wwm_tf.pretraining.create import packing
from wwm_tf.pretraining.objective import PretrainingObjective
from wwm_tf.pretraining.records import batches
from wwm_tf.pretraining.records.record_files import RecordSet
from wwm_tf.training.objective import means


@pytest.fixture
def create(cli, tiny):
    def create(name, *arguments, **flags):
        flags = {"input_file": tiny.corpus, "vocab_file": tiny.vocab, "max_seq_length": 32, "dupe_factor": 1} | flags
        return cli("create_pretraining_data", *arguments, output_file=name, **{"short_seq_prob": 0.7} | flags)

    return create


def examples_in(records):
    rows = ({name: feature[row] for name, feature in records.items()} for row in range(len(records["input_ids"])))
    return sorted(
        sorted((name, feature.tolist()) for name, feature in example.items())
        for row in rows
        for example in packing.unpack(row)
    )


@pytest.mark.parametrize("do_next_sentence", [True, False])
def test_packed_records_hold_the_very_examples_of_unpacked_ones(create, do_next_sentence):
    flags = {"dupe_factor": 3, "num_shards": 2, "do_next_sentence": do_next_sentence, "max_seq_length": 128}
    create("plain", **flags)
    create("packed", "--pack", **flags)
    plain, packed = (read_records(f"{name}-00000-of-00002", f"{name}-00001-of-00002") for name in ("plain", "packed"))
    assert len(packed["input_ids"]) < 0.8 * len(plain["input_ids"])
    assert examples_in(packed) == examples_in(plain)


@given(st.lists(st.integers(1, 32), min_size=1, max_size=40))
def test_no_record_overflows_and_no_example_is_dropped(lengths):
    is_real = np.arange(32) < np.array(lengths)[:, None]
    numbers = is_real * np.arange(1, len(lengths) + 1)[:, None]
    features = {"input_mask": is_real * 1, "input_ids": numbers, "word_ids": is_real * 1}
    features["next_sentence_labels"] = numbers[:, :1]
    packed = packing.Packing(4, 0).apply(features, np.random.default_rng(0))
    assert np.bincount(packed["input_ids"].ravel())[1:].tolist() == lengths
    for ids, positions, labels in zip(
        *map(packed.get, ("input_ids", "position_ids", "next_sentence_labels")), strict=True
    ):
        assert ids[(positions == 0) & (ids > 0)].tolist() == labels[labels > 0].tolist()


@pytest.mark.parametrize("static_shapes", [False, True])
def test_loss_and_gradients_are_those_of_the_examples_unpacked(create, static_shapes):
    create("plain")
    create("packed", "--pack")
    objective = PretrainingObjective(BertConfig(**TINY_CONFIG), True, Execution(static_shapes))
    weights.randomize(objective.model, 0, 0.2)
    results = []
    for name in ("plain", "packed"):
        records = read_records(name)
        batch = {name: tf.constant(f, tf.float32 if f.dtype.kind == "f" else tf.int32) for name, f in records.items()}
        with tf.GradientTape() as tape:
            metrics = means(objective.sums(batch, None), objective.counts(batch))
        gradients = tape.gradient(metrics["loss"], objective.model.trainable_variables, unconnected_gradients="zero")
        results.append([*metrics.values(), *map(tf.convert_to_tensor, gradients)])
    assert records["position_ids"][:, 1:][records["input_mask"][:, 1:] > 0].min() == 0
    for plain, packed in zip(*results, strict=True):
        np.testing.assert_allclose(packed, plain, atol=1e-5)


def test_dynamic_masks_on_packed_records_take_whole_words_and_no_special_token(create):
    create("packed", "--pack", "--dynamic_masking", max_seq_length=128)
    records, words = RecordSet.open(["packed"]), read_records("packed")["word_ids"]
    masking = inputs.masking_for(records, inputs.vocabulary_of(records))
    (batch,) = batches.evaluation_batches(records, masking, len(words), len(words), tf.distribute.InputContext())
    for row, positions, is_used in zip(
        words, batch["masked_lm_positions"].numpy(), batch["masked_lm_weights"].numpy() > 0, strict=True
    ):
        chosen = row[positions[is_used]]
        assert chosen.min() > 0 and np.isin(row, chosen).sum() == len(chosen)
    assert np.sum(batch["masked_lm_weights"]) / np.sum(batch["input_mask"]) == pytest.approx(0.15, abs=0.01)


@pytest.mark.slow
def test_the_commands_recognise_packed_records_even_without_their_metadata_file(cli, create, tiny):
    create("plain")
    records, examples = map(int, re.search(r"(\d+) records of (\d+) examples", create("packed", "--pack")).groups())
    assert "Example 5" in cli("inspect", "packed", num_examples=5)
    os.remove("packed.info.json")
    for name in ("plain", "packed"):
        cli("run_pretraining", "--do_eval", input_file=name, init_checkpoint=tiny.model, output_dir=f"{name}_out")
    assert read_results("packed_out") == pytest.approx(read_results("plain_out"), abs=1e-5)
    flags = {"init_checkpoint": tiny.model, "output_dir": "out", "train_batch_size": records, "dry_run": True}
    assert f"about {examples} examples a step" in cli("run_pretraining", "--do_train", input_file="packed", **flags)
    assert "made alike" in cli.fails("run_pretraining", "--do_train", input_file="plain,packed", **flags)


@pytest.mark.parametrize("arguments", [[], ["--dynamic_masking"]])
@pytest.mark.slow
def test_wikipedia_fills_its_records(create, reference, released, arguments):
    paths = {"input_file": reference / "data/corpus/wiki.txt", "vocab_file": released / "vocab.txt"}
    create("packed", "--pack", *arguments, max_seq_length=512, short_seq_prob=0.1, **paths)
    assert read_records("packed")["input_mask"].mean() >= 0.97
