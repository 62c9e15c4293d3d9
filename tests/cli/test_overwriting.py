"""No command replaces one of its inputs, or a part of a model."""

import dataclasses
import itertools
import os
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, snapshot, write_lines
from hypothesis import given
from hypothesis import strategies as st

from wwm_tf import catalog
from wwm_tf.checkpoints import overwriting
from wwm_tf.cli import flags
from wwm_tf.cli.dispatch import COMMANDS, command_named
from wwm_tf.errors import UserError
from wwm_tf.options import REQUIRED, is_path

RELEASED = ROOT / "tests/released/0.3.0"
REFUSED = "Nothing was changed"


def flags_of(command):
    return catalog.with_variants(command_named(command).Options)


def check(command, *arguments):
    overwriting.check(flags.parse(flags_of(command), arguments))


def unchecked(kind, **values):
    """Settings that need not make sense together."""
    settings = object.__new__(kind)
    for field in dataclasses.fields(kind):
        default = None if field.default is REQUIRED else field.default
        object.__setattr__(settings, field.name, values.get(field.name, default))
    return settings


@pytest.fixture
def model(cli):
    write_lines("x.txt", ["很好吃"])
    return shutil.copytree(RELEASED / "run_classifier", "m")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_output_of_every_command_is_checked_against_every_input(cli, command):
    kind = flags_of(command)
    paths = [field.name for field in dataclasses.fields(kind) if is_path(field.name)]
    os.mkdir("out")
    os.symlink(write_lines("out/vocab.txt", ["mine"]), "link")
    write_lines("out/eval_results.txt", ["mine"])
    for output, source in itertools.product(filter(overwriting.is_output, paths), paths):
        if overwriting.is_output(source):
            continue
        victim = "out/eval_results.txt" if command.startswith(("run_", "distill")) else "link"
        values = {output: "out/vocab.txt" if output.endswith("_file") else "out", source: victim, "do_train": True}
        if command == "compare":
            values[source] = write_lines("out/comparison.txt", ["mine"])
        with pytest.raises(UserError, match=f"--{output}=.* --{source} reads"):
            overwriting.check(unchecked(kind, **values))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_flag_that_writes_is_named_as_an_output(command):
    for field in dataclasses.fields(flags_of(command)):
        if field.metadata["writes"] or "output" in field.name or "dump" in field.name:
            assert overwriting.is_output(field.name), field.name


def test_neither_an_input_nor_a_model_is_overwritten(cli, model):
    os.mkdir("o")
    for name in ("o/predictions.jsonl", "o/lexicon.tsv", "o/result.json", "data.zip"):
        write_lines(name, ['{"text": "很好吃"}'])
    os.mkdir("data")
    os.symlink("../o/predictions.jsonl", "data/test.jsonl")
    os.link("x.txt", "hard.txt")
    shutil.copytree(RELEASED / "export", "export")
    Path("empty.txt").touch()
    before = snapshot(".")
    predicting = ["run_classifier", "--init_checkpoint=m", "--output_dir=o"]
    creating = ["create_pretraining_data", "--vocab_file=m"]
    for command in [
        [*predicting, "--predict_file=o/predictions.jsonl"],
        [*predicting, "--do_predict", "--data_dir=data"],
        ["run_squad", "--output_dir=o", "--predict_file=o/result.json"],
        ["predict", "m", "data.zip/test.txt", "--output_file=data.zip"],
        [
            "run_ner",
            "--train_file=x.txt",
            "--output_dir=o",
            "--lexicon_encoder=cgn",
            "--lexicon_file=x.txt,o/lexicon.tsv",
        ],
        ["predict", "m", "x.txt", "--output_file=m/vocab.txt"],
        ["predict", "m", "x.txt", "--output_file=o/../hard.txt"],
        ["predict", "m/model.ckpt-50", "x.txt", "--output_file=m/added_tokens.json"],
        ["predict", "m", "x.txt", "--output_file=export/quantized/model.tflite"],
        ["predict", "m", "x.txt", "--output_file=export/saved_model/variables/variables.index"],
        ["extract_features", "--init_checkpoint=m", "--input_file=x.txt", "--output_file=m/checkpoint"],
        [*creating, "--input_file=*.txt", "--output_file=r,empty.txt"],
        [*creating, "--input_file=x.txt", "--output_file=r", "--eval_output_file=m/second.index"],
    ]:
        assert REFUSED in cli.fails(*command), command
    assert snapshot(".") == before


def test_every_file_of_a_released_model_is_protected(cli):
    for name in ("run_ner_bundle", "lexicon", "export/quantized", "export/saved_model"):
        parts = [path for path in (RELEASED / name).rglob("*.*") if path.suffix != ".bmes"]
        for path in (path for path in parts if path.name not in ("history.tsv", "eval_results.txt")):
            with pytest.raises(UserError, match="part of the model"):
                check("predict", "other", "x.txt", f"--output_file={path}")


def test_files_that_nothing_would_overwrite_may_stay_in_the_output_folder(model):
    write_lines("m/result.json", ["[]"])
    write_lines("m/predictions.jsonl", ["{}"])
    own = ["--output_dir=m", "--init_checkpoint=m/model.ckpt-50", "--vocab_file=m/vocab.txt"]
    check("run_classifier", *own, "--train_file=m/train.tsv", "--predict_file=m/result.json")
    check("run_classifier", *own, "--eval_file=m/predictions.jsonl")
    check("predict", "m", "m/dev.tsv", "--output_file=m/predictions.jsonl")
    check("convert_to_tf", "m", ".")
    shutil.copytree(RELEASED / "pretraining", "corpus")
    check("create_pretraining_data", "--input_file=corpus", "--vocab_file=m", "--output_file=corpus/records")
    with pytest.raises(UserError, match="--eval_file reads"):  # Training further would remove it.
        check("run_classifier", *own, "--train_file=m/train.tsv", "--eval_file=m/predictions.jsonl")


def test_urls_are_compared_by_their_spelling():
    with pytest.raises(UserError, match="--predict_file reads"):
        check("run_ner", "--output_dir=ram://o/", "--predict_file=ram://o/predictions.jsonl")
    with pytest.raises(UserError, match="part of the model in ram://m"):
        check("predict", "ram://m/bert_model.ckpt", "x", "--output_file=ram://m/vocab.txt")
    check("run_ner", "--output_dir=ram://o", "--predict_file=ram://o/old/predictions.jsonl")


@given(name=st.text("a[]*?! 好,-", min_size=1, max_size=6))
def test_any_folder_name_is_taken_literally(tmp_path_factory, name):
    folder = tmp_path_factory.mktemp("names") / name
    folder.mkdir()
    source = write_lines(folder / "predictions.jsonl", ["{}"])
    with pytest.raises(UserError, match="--predict_file reads"):
        overwriting.check(unchecked(flags_of("run_ner"), output_dir=str(folder), predict_file=source))
