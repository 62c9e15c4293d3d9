import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from helpers import (
    TINY_CONFIG,
    VOCABULARY,
    assert_same_tensors,
    read_checkpoint,
    read_records,
    read_results,
    snapshot,
)

from wwm_tf.checkpoints import google_format
from wwm_tf.io import staging
from wwm_tf.text.vocabulary import Vocabulary
from wwm_tf.training.trainer import Trainer

TRAIN = ("run_pretraining", "--do_train")
KERNEL = "bert/encoder/layer_1/output/dense/kernel"


@pytest.fixture
def flags(tiny):
    return {"input_file": tiny.records, "bert_config_file": tiny.config, "output_dir": "out", "train_batch_size": 8}


def config_with(**changes):
    Path("changed.json").write_text(json.dumps(TINY_CONFIG | changes))
    return "changed.json"


@pytest.mark.slow
def test_defaults_make_one_pass_and_leave_a_whole_model_folder(cli, tiny, flags):
    output = cli(*TRAIN, "--do_eval", eval_file=tiny.held_out, save_checkpoints_steps=1, **flags)
    steps = -(-len(read_records(tiny.records)["input_ids"]) // 8)
    assert output.startswith(f"{steps} steps of 8 records: 1.") and "tokens/s" in output
    assert output.count("evaluation:") == steps + 1 and "training records" not in output
    assert read_results("out")["global_step"] == steps

    state = tf.train.get_checkpoint_state("out")
    assert list(state.all_model_checkpoint_paths) == [f"out/model.ckpt-{n}" for n in range(steps - 4, steps + 1)]
    assert len(list(Path("out").glob("model.ckpt-*"))) == 10
    assert f"{KERNEL}/lamb_v" in read_checkpoint(tf.train.latest_checkpoint("out"))
    assert Path("out/vocab.txt").read_bytes() == tiny.vocab.read_bytes()
    assert Path("out/loss.png").read_bytes().startswith(b"\x89PNG")
    (events,) = Path("out").glob("events.out.*")
    logged = [
        e.step for e in tf.compat.v1.train.summary_iterator(str(events)) for v in e.summary.value if v.tag == "loss"
    ]
    assert logged == list(range(1, steps + 1))

    trained = read_results("out")
    scoring = {"eval_file": tiny.held_out, "output_dir": "out"}
    assert "was not trained from" in cli.fails("run_pretraining", "--do_eval", init_checkpoint=tiny.model, **scoring)
    output = cli("run_pretraining", "--do_eval", **scoring)
    assert "model in --output_dir" in output and read_results("out") == trained


@pytest.mark.parametrize("optimizer", ["lamb", "adamw"])
@pytest.mark.slow
def test_resuming_gives_an_unbroken_runs_weights_with_dropout_and_dynamic_masks(cli, tiny, flags, optimizer):
    text = {"input_file": tiny.corpus, "vocab_file": tiny.vocab, "max_seq_length": 24}
    cli("create_pretraining_data", "--dynamic_masking", output_file="r", num_shards=5, **text)
    flags |= {"input_file": "r", "num_train_steps": 9, "save_checkpoints_steps": 4, "optimizer": optimizer}
    cli(*TRAIN, **flags)
    unbroken, history = read_checkpoint("out/model.ckpt-9"), Path("out/history.tsv").read_text()
    for path in Path("out").glob("model.ckpt-[89].*"):
        path.unlink()
    Path("out/model.ckpt-8.data-00000-of-00001.tempstate123").write_text("half a save")
    assert "Resuming from out/model.ckpt-4" in cli(*TRAIN, **flags)
    assert_same_tensors(read_checkpoint("out/model.ckpt-9"), unbroken)
    assert len(Path("out/history.tsv").read_text().splitlines()) == len(history.splitlines())
    assert not list(Path("out").glob("*tempstate*"))


@pytest.mark.slow
def test_a_warm_start_is_not_a_resume(cli, tiny, flags):
    flags |= {"bert_config_file": None, "num_train_steps": 2}
    cli(*TRAIN, init_checkpoint=tiny.model, **flags)
    cli("convert_to_pytorch", tiny.model, "bundle")  # The same weights without the step or the optimizer state.
    cli(*TRAIN, init_checkpoint="bundle", **(flags | {"output_dir": "fresh"}))
    assert read_checkpoint("out/model.ckpt-2")["global_step"] == 2
    assert_same_tensors(read_checkpoint("out/model.ckpt-2"), read_checkpoint("fresh/model.ckpt-2"))
    assert "another --init_checkpoint" in cli.fails(*TRAIN, init_checkpoint="fresh", **flags)


@pytest.mark.slow
def test_a_finished_run_says_so_and_more_steps_continue_it(cli, tiny, flags):
    shutil.copytree(tiny.model, "out")
    before = snapshot("out")
    assert "Nothing is left to do" in cli(*TRAIN, num_train_steps=4, **flags)
    assert snapshot("out") == before
    Path("out/history.tsv").write_text("edited\n\n")
    assert "schedule has changed" in cli(*TRAIN, num_train_steps=6, init_checkpoint="out/model.ckpt-4", **flags)
    assert read_checkpoint("out/model.ckpt-6")["global_step"] == 6


@pytest.mark.slow
def test_an_output_folder_of_another_run_is_left_alone(cli, tiny, flags):
    shutil.copytree(tiny.model, "out")
    cli("convert_to_pytorch", "out", "bundle")
    cli("convert_to_tf", "out", "released")
    config_with(hidden_size=32)
    before = snapshot(".")
    for changes, expected in [
        ({"optimizer": "lamb_wwm"}, "--optimizer=lamb, not lamb_wwm"),
        ({"input_file": tiny.held_out}, "another --input_file"),
        ({"train_batch_size": 4}, "--train_batch_size=8, not 4"),
        ({"random_seed": 1}, "--random_seed"),
        ({"learning_rate": 0.01}, "--learning_rate=0.05, not 0.01"),
        ({"num_train_steps": 3}, "--num_train_steps now gives only 3"),
        ({"num_train_steps": 4, "num_warmup_steps": 2}, "--num_warmup_steps now gives 2"),
        ({"init_checkpoint": "released"}, "another --init_checkpoint"),
        ({"bert_config_file": "changed.json"}, "hidden_size 16, not 32"),
        ({"output_dir": "bundle"}, "holds another model"),
        ({"output_dir": "released"}, "holds another model"),
    ]:
        assert expected in cli.fails(*TRAIN, **(flags | {"num_train_steps": 9} | changes))
    assert snapshot(".") == before


@pytest.mark.slow
def test_a_glob_takes_neither_metadata_files_nor_held_out_records(cli, tiny, flags):
    output = cli(*TRAIN, num_train_steps=1, **(flags | {"input_file": f"{tiny.records.parent}/*tfrecord*"}))
    assert f"over {len(read_records(tiny.records)['input_ids'])} records" in output
    assert "eval.tfrecord, which is held out" in output


@pytest.mark.slow
def test_records_without_a_metadata_file_need_no_vocabulary_and_are_counted_once(cli, tiny, flags, monkeypatch):
    shutil.copy(tiny.records, "google.tfrecord")
    flags |= {"input_file": "google.tfrecord", "learning_rate": 0.05}
    cli(*TRAIN, num_train_steps=4, **flags)
    assert_same_tensors(read_checkpoint("out/model.ckpt-4"), read_checkpoint(tiny.model / "model.ckpt-4"))
    assert "--vocab_file" in cli.fails("convert_to_pytorch", "out", "bundle")
    monkeypatch.delattr("wwm_tf.pretraining.records.record_files._scan")
    assert "Nothing is left" in cli(*TRAIN, num_train_steps=4, **flags)


@pytest.mark.slow
def test_records_without_pairs_leave_the_next_sentence_head_alone(cli, tiny, flags):
    text = {"input_file": tiny.corpus, "vocab_file": tiny.vocab, "max_seq_length": 24}
    cli("create_pretraining_data", "--nodo_next_sentence", output_file="r", **text)
    cli(*TRAIN, "--do_eval", init_checkpoint=tiny.model, num_train_steps=2, **(flags | {"input_file": "r"}))
    before, after = read_checkpoint(tiny.model / "model.ckpt-4"), read_checkpoint("out/model.ckpt-2")
    for name in ("bert/pooler/dense/kernel", "cls/seq_relationship/output_weights", KERNEL):
        assert np.array_equal(before[name], after[name]) == (name != KERNEL)
    assert list(read_results("out")) == ["global_step", "loss", "masked_lm_accuracy", "masked_lm_loss"]


@pytest.mark.slow
def test_a_loss_that_is_not_finite_spares_the_last_checkpoint(cli, tiny, flags):
    shutil.copytree(tiny.model, "out")
    Path("out/run.json").unlink()  # As in a folder of Google's, so that another rate is accepted.
    assert "not a finite number" in cli.fails(*TRAIN, num_train_steps=40, learning_rate=1e30, **flags)
    assert tf.train.latest_checkpoint("out") == "out/model.ckpt-4"
    assert_same_tensors(read_checkpoint("out/model.ckpt-4"), read_checkpoint(tiny.model / "model.ckpt-4"))


@pytest.mark.slow
def test_weights_that_overflow_in_the_last_update_are_not_saved(cli, flags, monkeypatch):
    train = Trainer.train

    def overflowing(self, steps):
        result = train(self, steps)
        self.objective.model.masked_lm.biases[0].assign_add(tf.fill([TINY_CONFIG["vocab_size"]], np.inf))
        return result

    monkeypatch.setattr(Trainer, "train", overflowing)
    assert "cls/predictions/output_bias is not finite" in cli.fails(*TRAIN, num_train_steps=1, **flags)
    assert not list(Path("out").glob("model.ckpt*"))


@pytest.mark.slow
def test_a_missing_head_may_be_trained_but_not_evaluated(cli, tiny, flags):
    tensors = read_checkpoint(tiny.model / "model.ckpt-4")
    google_format.write("headless", {name: t for name, t in tensors.items() if not name.startswith("cls/")})
    flags |= {"init_checkpoint": "headless"}
    assert "has no masked-LM head" in cli.fails("run_pretraining", "--do_eval", "--nodo_train", **flags)
    assert "a new one starts from random weights" in cli(*TRAIN, num_train_steps=1, learning_rate=0, **flags)
    trained = read_checkpoint("out/model.ckpt-1")
    assert np.array_equal(trained[KERNEL], tensors[KERNEL])
    assert trained["cls/predictions/transform/dense/kernel"].std() > 0.1


@pytest.mark.slow
def test_a_larger_vocab_size_is_fine(cli, tiny, flags):
    cli(*TRAIN, num_train_steps=1, **(flags | {"bert_config_file": config_with(vocab_size=len(VOCABULARY) + 8)}))
    assert read_checkpoint("out/model.ckpt-1")["cls/predictions/output_bias"].shape == (len(VOCABULARY) + 8,)


def test_bad_settings_stop_before_the_first_step(cli, tiny, flags):
    Vocabulary((*VOCABULARY.entries[:-2], "]", "[")).write("other.txt")
    tensors = read_checkpoint(tiny.model / "model.ckpt-4")
    google_format.write("renamed", {name.replace(KERNEL, "oops"): tensor for name, tensor in tensors.items()})
    size = len(VOCABULARY)
    for config, changes, expected in [
        ({}, {"max_seq_length": 128}, ["--max_seq_length=128", "24"]),
        ({}, {"max_predictions_per_seq": 20}, ["=20", "with 4"]),
        ({"max_position_embeddings": 20}, {}, ["length 24", "20 positions"]),
        ({"vocab_size": 10}, {}, [f"{size} entries", "vocab_size is 10"]),
        ({"type_vocab_size": 1}, {}, ["type_vocab_size"]),
        ({}, {"vocab_file": "other.txt"}, ["another vocabulary"]),
        ({"num_hidden_layers": 3}, {"init_checkpoint": tiny.model}, ["lacks bert/encoder/layer_2/"]),
        ({"intermediate_size": 8}, {"init_checkpoint": tiny.model}, ["intermediate/dense/kernel", "[16, 24]"]),
        ({}, {"init_checkpoint": "renamed"}, [f"lacks {KERNEL}", "oops"]),
        ({}, {"init_checkpoint": "nowhere"}, ["nowhere: no such file"]),
        ({}, {"bert_config_file": None}, ["--init_checkpoint", "--bert_config_file"]),
        ({}, {"bert_config_file": tiny.vocab}, ["vocab.txt:1: not valid JSON"]),
    ]:
        message = cli.fails(*TRAIN, **(flags | {"bert_config_file": config_with(**config)} | changes))
        assert all(part in message for part in expected), message
        assert not os.path.exists("out")


@pytest.mark.slow
def test_bad_records_are_named(cli, tiny, flags):
    content, metadata = tiny.records.read_bytes(), tiny.records.with_name("train_tfrecord.info.json").read_text()
    flipped = content[:900] + bytes([content[900] ^ 1]) + content[901:]
    text = {"input_file": tiny.corpus, "vocab_file": tiny.vocab, "max_seq_length": 16}
    cli("create_pretraining_data", output_file="short", **text)
    for name, stored, info, expected in [
        ("empty", b"", None, "is empty"),
        ("text", tiny.corpus.read_bytes(), None, "not a TFRecord"),
        ("cut", content[:-5], None, "cut short"),
        ("cut_with_metadata", content[:-5], metadata, "cut short"),
        ("flipped", flipped, metadata, "damaged"),
        ("joined", content + Path("short").read_bytes(), None, "at one length"),
        ("future", content, metadata.replace('"format_version": 1', '"format_version": 9'), "Upgrade"),
        ("edited", content, metadata.replace('"records"', '"count"'), "records is missing"),
    ]:
        Path(name).write_bytes(stored)
        if info:
            Path(f"{name}.info.json").write_text(info)
        message = cli.fails(*TRAIN, **(flags | {"input_file": name}))
        assert message.startswith(f"error: {name}") and expected in message, message
    assert "missing*: no such file" in cli.fails(*TRAIN, **(flags | {"input_file": "missing*"}))
    assert "max_seq_length 24, but short has 16" in cli.fails(
        *TRAIN, **(flags | {"input_file": f"{tiny.records},short"})
    )


@pytest.mark.slow
def test_records_that_were_not_held_out_are_refused_as_such(cli, tiny, flags):
    text = {"vocab_file": tiny.vocab, "max_seq_length": 24}
    cli("create_pretraining_data", input_file=tiny.corpus, output_file="everything", **text)
    assert "also in everything" in cli.fails(*TRAIN, eval_file=tiny.held_out, **(flags | {"input_file": "everything"}))
    assert "scores training text" in cli(*TRAIN, eval_file="everything", num_train_steps=1, **flags)


def test_a_missing_shard_is_named(cli, tiny, flags):
    cli("create_pretraining_data", input_file=tiny.corpus, vocab_file=tiny.vocab, output_file="r", num_shards=3)
    os.remove("r-00001-of-00003")
    assert "r: lacks r-00001-of-00003" in cli.fails(*TRAIN, **(flags | {"input_file": "r"}))


def test_two_runs_cannot_write_to_one_folder(cli, flags):
    os.mkdir("out")
    with staging.locked("out", "out"):
        assert "out: another process is writing" in cli.fails(*TRAIN, **flags)
    assert not os.listdir("out")


@pytest.mark.slow
def test_a_head_that_nothing_trained_is_not_saved_and_the_folders_vocabulary_is_kept(cli, tiny, flags):
    text = {"input_file": tiny.corpus, "vocab_file": tiny.vocab, "max_seq_length": 24}
    cli("create_pretraining_data", "--nodo_next_sentence", output_file="r", **text)
    os.remove("r.info.json")
    os.mkdir("out")
    shutil.copy(tiny.vocab, "out")
    for steps in (1, 2):
        cli(*TRAIN, num_train_steps=steps, **(flags | {"input_file": "r"}))
    assert "has no next-sentence head" in cli("convert_to_pytorch", "out", "bundle")
    assert json.loads(Path("bundle/config.json").read_text())["architectures"] == ["BertForMaskedLM"]
