"""run_classifier.py, and through it all that the fine-tuning commands share."""

import json
import shutil
import signal
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from examples import BAD, GOOD, VOCABULARY, reviews, write_model, write_reviews
from helpers import assert_same_tensors, read_checkpoint, read_json_lines, read_results, snapshot, write_lines
from hypothesis import given
from hypothesis import strategies as st

from wwm_tf.checkpoints import locations
from wwm_tf.cli.dispatch import dispatch
from wwm_tf.runtime import shuffling
from wwm_tf.runtime.rows import Rows
from wwm_tf.tasks.fine_tuning.scoring import Scorer
from wwm_tf.text import inputs
from wwm_tf.text.tokenizer import Tokenizer
from wwm_tf.training.output_folder import OutputFolder
from wwm_tf.training.trainer import Trainer

RUN = "run_classifier"


def short_run(folder):
    files = {"train_file": write_reviews(folder / "train.tsv", reviews(20))}
    files["eval_file"] = write_reviews(folder / "dev.tsv", reviews(10, seed=1))
    return write_model(folder / "new") | files | {"learning_rate": 0.01, "train_batch_size": 8}


def train(flags):
    dispatch([RUN, *(f"--{name}={value}" for name, value in flags.items())])
    return flags["output_dir"]


@pytest.fixture
def flags(tmp_path):
    return short_run(tmp_path)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Returns a model that was trained on a file that is sorted by label."""
    folder = tmp_path_factory.mktemp("classifier")
    flags = short_run(folder) | {"output_dir": folder / "model", "num_train_epochs": 1, "learning_rate": 0.003}
    write_reviews(flags["train_file"], sorted(reviews(640), key=lambda row: row[1]))
    return train(flags)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Returns the flags of an uninterrupted run of three epochs, and its folder. Tests only read that folder."""
    flags = short_run(folder := tmp_path_factory.mktemp("finished"))
    return flags, train(flags | {"output_dir": folder / "model"})


@pytest.mark.slow
def test_a_file_sorted_by_label_trains_well(trained):
    assert read_results(trained)["eval_accuracy"] == 1
    assert "true \\ predicted" in (trained / "eval_report.txt").read_text("utf-8")


@pytest.mark.slow
def test_prediction_needs_no_labels_and_no_other_flag(cli, trained):
    cli(RUN, init_checkpoint=trained, predict_file=write_lines("new.txt", ["很好吃"]), output_dir="out")
    (prediction,) = read_json_lines("out/predictions.jsonl")
    assert (prediction["text"], prediction["label"]) == ("很好吃", GOOD)
    assert np.loadtxt("out/test_results.tsv")[0] == pytest.approx(prediction["probability"], abs=1e-6)
    assert not Path("out/predict_results.txt").exists()


@pytest.mark.parametrize("use_xla", [False, True])
@pytest.mark.slow
def test_the_last_batch_counts(cli, trained, use_xla):
    rows = reviews(10, seed=2)
    rows[8:] = [(text, GOOD if label == BAD else BAD) for text, label in rows[8:]]
    files = dict.fromkeys(("eval_file", "predict_file"), write_reviews("ten.tsv", rows))
    cli(
        RUN,
        init_checkpoint=trained,
        output_dir="out",
        eval_batch_size=8,
        predict_batch_size=8,
        use_xla=use_xla,
        **files,
    )
    assert read_results("out")["eval_accuracy"] == 0.8
    assert [row["text"] for row in read_json_lines("out/predictions.jsonl")] == [text for text, _ in rows]
    assert cli("score", "ten.tsv", "out/predictions.jsonl") == Path("out/eval_report.txt").read_text("utf-8")


@pytest.mark.slow
def test_a_prediction_depends_on_neither_dropout_nor_its_batch(cli, trained):
    model = shutil.copytree(trained, "model")
    config = json.loads(Path("model/bert_config.json").read_text())
    Path("model/bert_config.json").write_text(json.dumps(config | {"hidden_dropout_prob": 0.5}))
    lines = ["一般"] * 10 + [text for text, _ in reviews(9)]
    results = []
    for size in (1, None):
        cli(RUN, output_dir=model, predict_file=write_lines("new.txt", lines), predict_batch_size=size)
        results.append(np.loadtxt("model/test_results.tsv"))
    assert (results[0][:10] == results[0][0]).all()
    np.testing.assert_allclose(*results, atol=1e-6)


def test_a_checkpoint_that_google_fine_tuned_predicts_as_it_did_there(cli, reference):
    golden, model = reference / "golden/google/classifier", reference / "golden/google/pretrained"
    paths = {"bert_config_file": model / "bert_config.json", "vocab_file": model / "vocab.txt"}
    paths |= {"data_dir": golden / "data", "init_checkpoint": golden / "model.ckpt-20"}
    cli(RUN, "--do_eval", "--do_predict", task_name="MRPC", max_seq_length=40, output_dir="out", **paths)
    ours, theirs = read_results("out"), read_results(golden)
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs, abs=2e-5)
    np.testing.assert_allclose(np.loadtxt("out/test_results.tsv"), np.loadtxt(golden / "test_results.tsv"), atol=2e-5)


@pytest.mark.slow
def test_the_best_epoch_by_the_dev_file_is_the_model(cli, flags, monkeypatch):
    accuracies = {3: 0.5, 5: 0.9, 8: 0.7}
    monkeypatch.setattr(Scorer, "metrics", lambda self, step: {"eval_accuracy": accuracies[step]})
    cli(RUN, output_dir="out", predict_file=flags["train_file"], save_checkpoints_steps=2, **flags)
    assert locations.saved_steps("out") == [5, 8]
    assert locations.find_weights("out").path == "out/model.ckpt-5"
    assert read_results("out")["global_step"] == 5
    cli(RUN, init_checkpoint="out/model.ckpt-5", predict_file=flags["train_file"], output_dir="again")
    assert Path("out/test_results.tsv").read_text() == Path("again/test_results.tsv").read_text()
    accuracies[10] = 0.95
    assert "Resuming from out/model.ckpt-8" in cli(RUN, output_dir="out", num_train_epochs=4, **flags)
    assert locations.saved_steps("out") == [10]


def interrupt_once(monkeypatch, method, at):
    """Stops a run just before OutputFolder does this for a step, in a folder whose path ends as given."""
    original, stops = getattr(OutputFolder, method), [at]

    def stop(self, step, *arguments):
        if stops and self.path.endswith(at[0]) and step == at[1]:
            stops.pop()
            raise KeyboardInterrupt
        return original(self, step, *arguments)

    monkeypatch.setattr(OutputFolder, method, stop)


@pytest.mark.parametrize(("method", "step"), [("save", 5), ("add_score", 8)])
@pytest.mark.slow
def test_a_resumed_run_equals_an_unbroken_one(cli, finished, monkeypatch, method, step):
    flags, whole = finished
    interrupt_once(monkeypatch, method, ("broken", step))
    assert "Interrupted" in cli.fails(RUN, output_dir="broken", **flags)
    cli(RUN, output_dir="broken", **flags)
    assert_same_tensors(read_checkpoint("broken/model.ckpt-8"), read_checkpoint(whole / "model.ckpt-8"))
    for name in ("run.json", "checkpoint", "eval_results.txt"):
        assert Path("broken", name).read_text() == (whole / name).read_text()


@pytest.mark.slow
def test_several_runs_give_best_and_mean_and_go_on_after_an_interruption(cli, flags, monkeypatch):
    flags |= {"num_runs": 2, "output_dir": "out", "predict_file": flags["train_file"]}
    interrupt_once(monkeypatch, "save", ("run_2", 5))
    cli.fails(RUN, **flags)
    output = cli(RUN, **flags)
    assert "Nothing is left" in output and "Resuming from out/run_2/model.ckpt-3" in output
    runs = [read_results(f"out/run_{number}") for number in (1, 2)]
    assert runs[0]["eval_loss"] != runs[1]["eval_loss"]
    table = {name: cells for name, *cells in map(str.split, Path("out/runs.txt").read_text().splitlines())}
    accuracies = [results["eval_accuracy"] for results in runs]
    assert table["run"][::2] == ["eval_accuracy", "predict_accuracy"]
    assert [float(table[name][0]) for name in ("best", "mean")] == pytest.approx([max(accuracies), np.mean(accuracies)])
    best = int(np.argmax(accuracies))
    assert read_results("out") == runs[best]
    assert locations.find_weights("out").folder == f"out/run_{best + 1}"
    assert "out/run_2/model" in cli(RUN, output_dir="out", init_checkpoint="out/run_2", eval_file=flags["eval_file"])
    assert "holds another model" in cli.fails(RUN, **flags | {"num_runs": 1})


@pytest.mark.slow
def test_a_folder_in_use_is_left_alone(cli, finished, tiny):
    flags, before = finished[0], snapshot(shutil.copytree(finished[1], "out"))
    other = write_reviews("other.tsv", reviews(20, seed=5))
    changes = [
        ({"train_file": other}, "another --train_file"),
        ({"eval_file": other}, "another --eval_file"),
        ({"eval_file": None}, "another --eval_file"),
        ({"max_seq_length": 40}, "--max_seq_length=48, not 40"),
        ({"labels": f"{BAD},{GOOD}"}, "other labels"),
        ({"learning_rate": 0.02}, "--learning_rate=0.01, not 0.02"),
        ({"num_runs": 2}, "a single run"),
    ]
    for change, message in changes:
        assert message in cli.fails(RUN, output_dir="out", **flags | change)
    assert snapshot("out") == before
    shutil.copytree(tiny.model, "pretrained")
    files = {name: flags[name] for name in ("train_file", "eval_file")}
    assert "holds a pre-training run" in cli.fails(RUN, output_dir="pretrained", **files)


@pytest.mark.slow
def test_checkpoints_of_another_program_are_never_removed(cli, flags):
    flags |= {"output_dir": "out", "eval_file": None}
    cli(RUN, num_train_epochs=0.1, **flags)
    for name in ("run.json", "wwm_tf.json", "bert_config.json", "vocab.txt"):
        Path("out", name).unlink()
    assert "Nothing is left" in cli(RUN, num_train_epochs=0.1, **flags)
    cli(RUN, num_train_epochs=1, save_checkpoints_steps=1, **flags)
    assert locations.saved_steps("out") == [1, 3]


@pytest.mark.slow
def test_a_signal_in_the_last_step_is_not_lost(cli, flags, monkeypatch):
    original = Trainer.train
    monkeypatch.setattr(Trainer, "train", lambda *given: signal.raise_signal(signal.SIGINT) or original(*given))
    assert "Interrupted" in cli.fails(RUN, output_dir="out", num_train_epochs=0.1, **flags)
    assert "step 1, evaluation" in cli(RUN, output_dir="out", num_train_epochs=0.1, **flags)


@pytest.mark.slow
def test_a_head_is_taken_over_only_for_the_same_labels(cli, trained, flags):
    start = {"init_checkpoint": trained, "learning_rate": 0, "num_train_epochs": 0.1}
    cli(RUN, train_file=flags["train_file"], output_dir="same", **start)
    other = write_reviews("other.tsv", [(text, label[0]) for text, label in reviews(20)])
    assert "a new one starts" in cli(RUN, train_file=other, output_dir="other", **start)
    first, same, other = (
        read_checkpoint(locations.find_weights(str(path)).path) for path in (trained, "same", "other")
    )
    assert (same["output_weights"] == first["output_weights"]).all()
    assert (other["output_weights"] != first["output_weights"]).all()


@pytest.mark.slow
def test_mistakes_are_refused_before_any_training(cli, flags, tiny, trained):
    stranger = write_reviews("stranger.tsv", [*reviews(2), ("一般", "中评")])
    gbk = write_lines("gbk.tsv", ["很好吃"], "gbk")
    mistakes = [
        (flags | {"eval_file": stranger}, "stranger.tsv:4: the label '中评'"),
        (flags | {"predict_file": gbk}, "gbk.tsv:1: not UTF-8"),
        (flags | {"predict_file": "absent.tsv"}, "absent.tsv: no such file"),
        (flags | {"max_seq_length": 49}, "49 is beyond the model's 48"),
        (flags | {"train_file": write_reviews("one.tsv", reviews(8)[::2])}, "needs 2 to"),
        (flags | {"eval_file": None, "num_runs": 2}, "--eval_file"),
        ({"init_checkpoint": tiny.model, "eval_file": flags["eval_file"]}, "is not fine-tuned"),
        ({"init_checkpoint": trained, "eval_file": flags["eval_file"], "labels": "a,b"}, "labels of its own"),
        ({"do_eval": True, "data_dir": "new"}, "Pass --eval_file"),
        (flags | {"header": True, "predict_file": gbk}, "--nopredict_header"),
        ({"data_dir": "."}, "Pass --do_train"),
    ]
    for given_flags, message in mistakes:
        assert message in cli.fails(RUN, output_dir="out", **given_flags)
        assert not Path("out").exists()
    cli(RUN, init_checkpoint=trained, predict_file=gbk, predict_encoding="gb18030", output_dir="out")
    assert read_json_lines("out/predictions.jsonl")[0]["text"] == "很好吃"


@pytest.mark.parametrize("split", ["train", "eval", "predict"])
def test_a_file_that_is_mostly_unknown_stops_the_run(cli, flags, split):
    right = write_lines("right.tsv", ["text\tlabel", *4 * ["很好吃\t1", "很难吃\t0"]], "gb18030")
    big5 = write_lines("big5.tsv", ["text\tlabel", *4 * ["這家店很好\t1", "價格太貴了\t0"]], "big5")
    files = dict.fromkeys(("train_file", "eval_file", "predict_file"), right) | {f"{split}_file": big5}
    message = cli.fails(RUN, output_dir="out", input_encoding="gb18030", **flags | files)
    assert "big5.tsv: " in message and "[UNK]" in message
    assert f"--{'input' if split == 'train' else split}_encoding" in message and "big5 or utf-16" in message
    assert not Path("out").exists()


@pytest.mark.slow
def test_a_zip_is_a_data_dir_and_each_chosen_or_truncated_file_is_named(cli, flags):
    long = [("的" * 20 + text, label) for text, label in reviews(4)]
    splits = {"train": reviews(16) + long, "dev": reviews(4, seed=1), "test": long[:3] + reviews(1)}
    with zipfile.ZipFile("data.zip", "w") as archive:
        for name, rows in splits.items():
            archive.write(write_reviews(f"{name}.tsv", rows), f"reviews/{name}.tsv")
    flags |= {"train_file": None, "eval_file": None, "num_train_epochs": 0.1, "max_seq_length": 16}
    output = cli(RUN, "--do_train", "--do_predict", data_dir="data.zip", output_dir="out", **flags)
    for name, flag in (("train", "train"), ("dev", "eval"), ("test", "predict")):
        assert f"Using data.zip/reviews/{name}.tsv as --{flag}_file." in output
    assert "train.tsv: 4 of 20 examples (20%) are longer than --max_seq_length=16" in output
    assert "test.tsv: 3 of 4 examples (75%) are longer" in output
    assert output.count("are longer than") == 2
    assert [row["text"] for row in read_json_lines("out/predictions.jsonl")] == [text for text, _ in splits["test"]]


def test_each_epoch_shuffles_all_rows_whatever_the_workers():
    rows = Rows({"input_ids": np.arange(1 + number % 3) + 1, "number": number} for number in range(10))

    def numbers(first_step, context):
        batches = shuffling.training_batches(rows, 4, 7, first_step, context).take(5 - first_step)
        return np.array([batch["number"] for batch in batches])

    whole = numbers(0, tf.distribute.InputContext())
    first, second = whole.reshape(2, 10).tolist()
    assert sorted(first) == sorted(second) == list(range(10)) and first != second
    halves = [numbers(3, tf.distribute.InputContext(2, worker, 2)) for worker in (0, 1)]
    np.testing.assert_array_equal(np.hstack(halves), whole[3:])


@given(st.integers(0, 12), st.integers(0, 12), st.integers(5, 20))
def test_a_pair_is_cut_a_token_at_a_time_from_the_longer_text(first, second, length):
    ((row, was_cut),) = inputs.fitted_pairs(Tokenizer(VOCABULARY), [("好" * first, "难" * second)], length)
    kept = [first, second]
    while sum(kept) > length - (3 if second else 2):
        kept[kept[0] <= kept[1]] -= 1
    text = "".join(map(VOCABULARY.token, row["input_ids"]))
    assert text == f"[CLS]{'好' * kept[0]}[SEP]" + f"{'难' * kept[1]}[SEP]" * bool(second)
    assert row["segment_ids"].sum() == kept[1] + bool(second)
    assert was_cut == (kept != [first, second])
