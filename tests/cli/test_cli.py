import dataclasses
import importlib
import os
import sys
from pathlib import Path

import pytest

from wwm_tf import startup
from wwm_tf.cli import flags
from wwm_tf.cli.commands import create_pretraining_data, run_pretraining

CREATE = ["--input_file=a", "--output_file=b", "--vocab_file=c"]


def test_googles_flags_and_spellings_are_accepted():
    parsed = flags.parse(
        create_pretraining_data.Options,
        [
            *CREATE,
            *["--do_lower_case=True", "--nodo_whole_word_mask", "--max_seq_length", "64", "--random_seed=1"],
            *["--max_predictions_per_seq=9", "--masked_lm_prob=0.2", "--dupe_factor=5", "--short_seq_prob=0"],
        ],
    )
    assert (parsed.do_lower_case, parsed.do_whole_word_mask, parsed.max_seq_length) == (True, False, 64)
    google = """bert_config_file output_dir init_checkpoint do_train train_batch_size learning_rate use_tpu tpu_name
        save_checkpoints_steps iterations_per_loop tpu_zone gcp_project master num_tpu_cores max_seq_length input_file
        max_predictions_per_seq do_eval eval_batch_size num_train_steps num_warmup_steps max_eval_steps"""
    assert set(google.split()) <= {field.name for field in dataclasses.fields(run_pretraining.Options)}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["create_pretraining_data", *CREATE[:2]], "--vocab_file is required"),
        (["create_pretraining_data", *CREATE, "--dupe_facter=3"], "dupe_factor"),
        (["create_pretraining_data", *CREATE, "--dupe_factor=0"], "--dupe_factor must be at least 1, not 0"),
        (["create_pretraining_data", *CREATE, "--masked_lm_prob=nan"], "--masked_lm_prob"),
        (["create_pretraining_data", *CREATE, "--segmenter=thulac"], "jieba, ltp, whitespace"),
        (["create_pretraining_data", *CREATE, "--input_encoding=hex"], "--input_encoding=hex"),
        (["create_pretraining_data", *CREATE, "--do_lower_case", "false"], "Unexpected argument 'false'"),
        (["run_pretraining", "--input_file=a", "--output_dir=b"], "--do_train"),
        (["run_pretraining", "--do_train", "--output_dir=b"], "--input_file is required"),
        (["fill_mask", "model"], "TEXT"),
        (["train"], "Unknown command 'train'"),
    ],
)
def test_a_flag_error_is_one_line(cli, arguments, expected):
    assert expected in cli.fails(*arguments)


def test_a_tilde_in_a_path_is_the_home_folder(monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    parsed = flags.parse(create_pretraining_data.Options, [*CREATE, "--output_file=~/a,~/b", "--text_field=~"])
    assert (parsed.output_file, parsed.text_field) == ("/home/me/a,/home/me/b", "~")


@pytest.mark.parametrize(("own", "expected"), [(None, "1"), ("0", "0")])
def test_onednn_is_on_unless_the_user_turned_it_off(monkeypatch, own, expected):
    monkeypatch.setattr(os, "environ", {"TF_ENABLE_ONEDNN_OPTS": own} if own else {})
    monkeypatch.delitem(sys.modules, "tensorflow")
    monkeypatch.setattr(importlib, "import_module", lambda name: sys.modules.update({name: dict(os.environ)}))
    assert startup.import_tensorflow()["TF_ENABLE_ONEDNN_OPTS"] == expected
    assert os.environ.get("TF_ENABLE_ONEDNN_OPTS") == own


def test_the_demo_does_not_touch_a_folder_in_use(cli):
    Path("notes.txt").write_text("mine")
    assert "is in use" in cli.fails("demo", output_dir=".")
    assert os.listdir() == ["notes.txt"]
