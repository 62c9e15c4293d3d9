"""The commands as users run them: in processes of their own, with signals and limits."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from helpers import assert_same_tensors, read_checkpoint
from processes import finish, start, wait_until

from wwm_tf.checkpoints import locations
from wwm_tf.cli.dispatch import COMMANDS


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def training_flags(tiny, steps):
    paths = [f"--input_file={tiny.records}", f"--bert_config_file={tiny.config}", "--output_dir=out"]
    return ["--do_train", *paths, f"--num_train_steps={steps}", "--train_batch_size=8", "--learning_rate=0.05"]


@pytest.mark.slow
def test_the_demo_learns_and_makes_no_noise():
    status, output, errors = finish(start("demo", environment={"HF_HUB_OFFLINE": "1"}))
    assert (status, errors) == (0, "")
    losses = [float(loss) for loss in re.findall(r": loss ([\d.]+),", output)]
    assert losses[-1] < losses[0] / 5
    assert "⟦" in output and "[MASK] 1: 馆" in output
    assert Path("demo_output/bundle/pytorch_model.bin").exists()


def test_help_flag_errors_and_the_python_functions_import_nothing_slow():
    code = f"""
import sys
from wwm_tf import finetune
from wwm_tf.cli import main
for command in {COMMANDS}:
    assert (main.run([command, "--help"]), main.run([command, "--no_such_flag=1"])) == (0, 2)
assert not {{"tensorflow", "numpy", "torch"}} & sys.modules.keys()
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0 and result.stdout.count("usage:") == len(COMMANDS), result.stderr


@pytest.mark.slow
def test_another_process_locale_and_hash_seed_give_the_same_records_and_weights(tiny):
    environment = {"PYTHONHASHSEED": "7", "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    paths = [f"--input_file={tiny.corpus}", f"--vocab_file={tiny.vocab}", "--output_file=r", "--eval_output_file=e"]
    sizes = ["--eval_fraction=0.1", "--max_seq_length=24", "--dupe_factor=2"]
    assert finish(start("create_pretraining_data", *paths, *sizes, environment=environment))[0] == 0
    assert Path("r").read_bytes() == tiny.records.read_bytes()
    assert finish(start("run_pretraining", *training_flags(tiny, 4), environment=environment))[::2] == (0, "")
    assert_same_tensors(read_checkpoint("out/model.ckpt-4"), read_checkpoint(tiny.model / "model.ckpt-4"))
    assert (
        finish(start("fill_mask", "out", "图书[MASK]", environment=environment))[1]
        == (finish(start("fill_mask", "out", "图书[MASK]"))[1])
    )


@pytest.mark.parametrize("ending", ["ctrl-c", "terminate", "kill", "full disk"])
@pytest.mark.slow
def test_data_creation_leaves_no_half_file_and_no_stray_process(tiny, ending):
    Path("corpus.txt").write_text((tiny.corpus.read_text("utf-8") + "\n") * 1500, encoding="utf-8")
    flags = ["--input_file=corpus.txt", f"--vocab_file={tiny.vocab}", "--output_file=r", "--dupe_factor=100"]
    flags.append("--noremove_duplicates")
    limit = 20_000_000 if ending == "full disk" else None
    process = start("create_pretraining_data", *flags, "--num_workers=2", max_file_bytes=limit)
    wait_until(lambda: list(Path().glob(".*/plans-0")), process)
    workers = psutil.Process(process.pid).children()
    assert len(workers) >= 2
    if ending == "ctrl-c":
        os.killpg(process.pid, signal.SIGINT)
    elif ending != "full disk":
        getattr(process, ending)()
    status, _, errors = finish(process)
    assert status != 0
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in psutil.wait_procs(workers, timeout=3)[1])
    if ending == "kill":  # It had no chance to tidy up, so the next run does.
        assert not Path("r").exists()
        assert finish(start("create_pretraining_data", *flags[:3], "--dupe_factor=1"))[0] == 0
        assert sorted(os.listdir()) == ["corpus.txt", "r", "r.info.json"]
    else:
        assert errors == ("error: r: File too large.\n" if limit else "error: Interrupted.\n")
        assert os.listdir() == ["corpus.txt"]


@pytest.mark.slow
def test_transformers_is_never_imported_beside_tensorflow(tiny):
    """It would bring in Triton, which crashes there with a CUDA build of PyTorch."""
    code = f"""
import sys
from wwm_tf.cli import main
assert main.run(["convert_to_pytorch", "{tiny.model}", "bundle"]) == 0
print(*{{"tensorflow", "transformers", "triton", "torch"}} & sys.modules.keys())
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0 and "computes the same token ids, hidden states" in result.stdout, result.stderr
    assert result.stdout.splitlines()[-1] == "tensorflow"


@pytest.mark.slow
def test_ctrl_c_saves_the_training_run_first(tiny):
    process = start("run_pretraining", *training_flags(tiny, 10**6), "--save_checkpoints_steps=100000")
    wait_until(lambda: list(Path("out").glob("events.out.*")), process)
    process.send_signal(signal.SIGINT)
    status, output, errors = finish(process)
    step = int(re.search(r"Saved step (\d+)", output)[1])
    assert (status, errors) == (130, "error: Interrupted.\n")
    assert read_checkpoint(f"out/model.ckpt-{step}")["global_step"] == step


@pytest.mark.slow
def test_killing_a_run_at_any_moment_changes_nothing(tiny, cli):
    """It saves at every step, so that most of its time goes to saving."""
    flags = [*training_flags(tiny, 60), "--save_checkpoints_steps=1"]
    moments = [
        lambda: list(Path("out").glob("model.ckpt-*.tempstate*")),
        lambda: max(locations.saved_steps("out"), default=0) > 8,
    ]
    for has_come in moments:
        process = start("run_pretraining", *flags)
        wait_until(has_come, process, pause=0)
        process.kill()
        finish(process)
    assert "Resuming" in cli("run_pretraining", *flags[:-1])
    cli("run_pretraining", *flags[:-1], output_dir="whole")
    assert_same_tensors(read_checkpoint("out/model.ckpt-60"), read_checkpoint("whole/model.ckpt-60"))
    assert not list(Path("out").glob("*.tempstate*"))


@pytest.mark.slow
def test_a_full_disk_leaves_the_last_checkpoint_and_no_half_bundle(tiny):
    shutil.copytree(tiny.model, "out")
    for command, flags in (("run_pretraining", training_flags(tiny, 6)), ("convert_to_pytorch", ["out", "bundle"])):
        status, _, errors = finish(start(command, *flags, max_file_bytes=30_000))
        assert status == 1 and re.fullmatch(r"(.* is not finished.*\n)?error: .*File too large.*\n", errors), errors
    assert sorted(path.name for path in Path("out").glob("model.ckpt*")) == sorted(
        path.name for path in tiny.model.glob("model.ckpt*")
    )
    assert os.listdir() == ["out"]
