"""A command that meets its own earlier results: what it refuses, what it removes, and what it reports."""

import dataclasses
import json
import shutil
from pathlib import Path

import pytest
from examples import GOOD, reviews, write_model, write_reviews
from helpers import ROOT, read_results, snapshot, write_lines
from hypothesis import given
from hypothesis import strategies as st

from wwm_tf import catalog
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.settings import Settings
from wwm_tf.cli.dispatch import COMMANDS, command_named, dispatch
from wwm_tf.errors import UserError
from wwm_tf.modeling.config import BertConfig
from wwm_tf.options import is_path, option
from wwm_tf.tasks.fine_tuning import lengths
from wwm_tf.training.output_folder import OutputFolder

RUN = "run_classifier"
RELEASED = ROOT / "tests/released/0.3.0"
RUNNERS = [command for command in COMMANDS if command.startswith("run_")]
LONG = [("好吃" * 70, GOOD)] * 3


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The flags of a run of two steps. Three of its texts are long, and three dev examples are also in training."""
    folder = tmp_path_factory.mktemp("finished")
    write_model(folder / "out", max_position_embeddings=256)
    (folder / "out/config.json").rename(folder / "out/bert_config.json")
    flags = {"bert_config_file": folder / "out/bert_config.json", "vocab_file": folder / "out/vocab.txt"}
    flags["train_file"] = write_reviews(folder / "train.tsv", [*reviews(13), *LONG])
    flags["eval_file"] = write_reviews(folder / "dev.tsv", [*reviews(3), ("一般", GOOD), ("啊", GOOD)])
    flags |= {"train_batch_size": 8, "num_train_epochs": 1, "output_dir": folder / "out"}
    config = flags["bert_config_file"].read_bytes()
    dispatch([RUN, f"--predict_file={flags['eval_file']}", *(f"--{name}={flags[name]}" for name in flags)])
    assert flags["bert_config_file"].read_bytes() == config
    return flags


@pytest.fixture
def flags(cli, finished):
    return finished | {"output_dir": shutil.copytree(finished["output_dir"], "out")}


@pytest.mark.parametrize("command", RUNNERS)
def test_every_flag_identifies_a_run_unless_it_is_declared_not_to(cli, command):
    kind = catalog.with_variants(command_named(command).Options)
    kind = dataclasses.make_dataclass(
        "Flags", [("new_setting", int, option(1, ""))], bases=(kind,), frozen=True, kw_only=True
    )
    settings = kind(output_dir="out", do_train=True, **{"input_file" if "pre" in command else "train_file": "t"})
    folder, description = OutputFolder("out"), Description("", BertConfig(10), None, Settings())
    folder.write("run.json", json.dumps({"format_version": 1, "identity": settings.identity}))
    folder.check_same_run(description, settings.identity)
    refused = set()
    for field in dataclasses.fields(kind):
        if not is_path(field.name) and (field.name.startswith("do_") or field.name == "dry_run"):
            continue
        changed = dataclasses.replace(settings)
        object.__setattr__(changed, field.name, write_lines("other", ["content"]))
        try:
            folder.check_same_run(description, changed.identity)
        except UserError as error:
            assert f"--{field.name}" in str(error)
            refused.add(field.name)
        assert (field.name in refused) == field.metadata["identifies_run"], field.name
    assert {"new_setting", "learning_rate", "optimizer", "random_seed", "train_batch_size"} <= refused
    assert not refused & {"precision", "use_tpu", "use_xla", "distribution_strategy", "gradient_accumulation_steps"}
    if command == "run_ner":
        assert {"crf_lr_multiplier", "rnn_lr_multiplier"} <= refused


@pytest.mark.slow
def test_a_finished_run_with_other_settings_is_refused(cli, flags):
    before = snapshot("out")
    for change, message in [
        ({"learning_rate": 0.1}, "--learning_rate=5e-05, not 0.1"),
        ({"warmup_proportion": 0.5}, "--warmup_proportion=0.1, not 0.5"),
        ({"num_train_epochs": 0.5}, "--num_train_epochs now gives only 1"),
        ({"do_lower_case": False}, "--do_lower_case=True, not False"),
    ]:
        assert message in cli.fails(RUN, **flags | change)
    assert "--learning_rate=5e-05, not 0.1" in cli.fails(RUN, "--do_eval", learning_rate=0.1, **flags)
    assert snapshot("out") == before


def test_a_run_of_0_3_0_is_refused_with_another_rate(cli):
    shutil.copytree(RELEASED / "pretraining", "out")
    flags = {"input_file": "out/records", "output_dir": "out", "train_batch_size": 2, "num_train_steps": 2}
    assert "--learning_rate=0.01, not 0.02" in cli.fails("run_pretraining", "--do_train", learning_rate=0.02, **flags)


@pytest.mark.slow
def test_training_further_removes_the_earlier_predictions_and_nothing_else(cli, flags):
    write_lines("out/result.json", ["mine"])
    earlier = [Path("out", name) for name in ("predictions.jsonl", "test_results.tsv", "predict_results.txt")]
    assert all(map(Path.exists, earlier))
    output = cli(RUN, **flags | {"num_train_epochs": 2, "learning_rate": 5e-5, "gradient_accumulation_steps": 2})
    assert not any(map(Path.exists, earlier)) and Path("out/result.json").exists()
    assert "at length 160" in output
    assert output.count("3 of the 5 examples in") == 2  # Beside the epoch's score, and beside the last one.


@pytest.mark.slow
def test_a_later_evaluation_counts_the_examples_that_were_trained_on(cli, finished):
    assert read_results(finished["output_dir"])["examples_also_in_training"] == 3
    flags = {"init_checkpoint": finished["output_dir"], "eval_file": finished["train_file"]}
    assert "16 of the 16 examples in" in cli(RUN, output_dir="again", **flags)
    assert read_results("again")["examples_also_in_training"] == 16


@pytest.mark.slow
def test_the_default_length_fits_the_training_texts(finished):
    assert Settings.read(str(finished["output_dir"])).max_seq_length == 160


@given(st.lists(st.integers(3, 512), min_size=1, max_size=300))
def test_a_fitting_length_cuts_at_most_one_example_in_a_hundred(counts):
    length = lengths.fitting(counts)
    assert sum(count > length for count in counts) <= len(counts) / 100
    assert length < max(counts) + 32


def test_only_a_folders_own_start_may_be_named_beside_it(cli):
    folder = OutputFolder(str(shutil.copytree(RELEASED / "run_ner", "out")))
    for own in (RELEASED / "pretraining", RELEASED / "run_ner", "out/model.ckpt-50"):
        folder.check_started_from(str(own))
    unrelated = {"init_checkpoint": RELEASED / "lexicon", "predict_file": write_lines("new.txt", ["杭州"])}
    assert "was not trained from --init_checkpoint" in cli.fails("run_ner", output_dir="out", **unrelated)
    Path("out/run.json").unlink()  # Google's scripts write none.
    folder.check_started_from(str(RELEASED / "markbert"))
    assert "was not trained from --init_checkpoint" in cli.fails("run_ner", output_dir="out", **unrelated)


def test_training_does_not_take_over_an_export(cli, flags):
    before = snapshot(shutil.copytree(RELEASED / "export/quantized", "export"))
    assert "holds an exported model" in cli.fails(RUN, **flags | {"output_dir": "export"})
    assert snapshot("export") == before


def test_a_data_folder_does_not_offer_the_training_file_for_scoring(cli, flags):
    shutil.copy(flags["eval_file"], "dev.tsv")
    changes = {"train_file": "dev.tsv", "eval_file": None, "data_dir": "."}
    assert "is the --train_file" in cli.fails(RUN, **flags | changes)


def test_a_wrong_encoding_names_the_flag_of_that_file(cli, flags):
    new = write_lines("new.txt", ["很好吃"], "gbk")
    assert "--predict_encoding" in cli.fails(RUN, output_dir="out", predict_file=new, predict_encoding="ascii")
    assert "--predict_encoding" in cli.fails(RUN, predict_file=new, **flags)
    assert "--input_encoding" in cli.fails(RUN, output_dir="out", predict_file=new)


@pytest.mark.slow
def test_the_history_is_whole_after_a_death_just_after_a_save(cli, tiny, monkeypatch):
    flags = {"input_file": tiny.records, "eval_file": tiny.held_out, "bert_config_file": tiny.config}
    flags |= {"num_train_steps": 3, "train_batch_size": 2, "save_checkpoints_steps": 2, "max_eval_steps": 1}
    save = OutputFolder.save

    def save_and_die(*arguments):
        save(*arguments)
        raise SystemExit  # Like kill -9, it lets nothing else be written.

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(OutputFolder, "save", save_and_die)
        cli("run_pretraining", "--do_train", output_dir="out", **flags)
    cli("run_pretraining", "--do_train", output_dir="out", **flags)
    rows = map(str.split, Path("out/history.tsv").read_text().splitlines())
    losses = [f"{split} {step}" for step, split, metric, _ in rows if metric == "loss"]
    assert losses == ["eval 0", "train 1", "train 2", "eval 2", "train 3", "eval 3"]
