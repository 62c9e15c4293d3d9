"""wwm-tf compare and wwm_tf.compare, from their flags to their files."""

import json
import os
from pathlib import Path

import examples
import pytest
from helpers import read_results

import wwm_tf
from wwm_tf.checkpoints import google_format
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.settings import Settings
from wwm_tf.modeling import weights
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.pretrainer import BertPretrainer
from wwm_tf.tasks.comparison import plot, report
from wwm_tf.tasks.comparison.intervals import SampledScore
from wwm_tf.tasks.comparison.run_scores import RunScores
from wwm_tf.tasks.fine_tuning.run import FineTuningRun
from wwm_tf.text.vocabulary import Vocabulary


def write_model(folder, vocabulary=examples.VOCABULARY):
    config = BertConfig(**examples.CONFIG | {"num_hidden_layers": 1})
    weights.randomize(model := BertPretrainer(config), 0, 0.1)
    os.makedirs(folder)
    Description("", config, vocabulary, Settings()).write(folder)
    google_format.write(f"{folder}/bert_model.ckpt", weights.by_name(model))
    return folder


@pytest.mark.slow
def test_a_model_that_can_learn_the_task_beats_one_that_cannot_and_no_run_is_done_twice(cli, monkeypatch):
    # To the first model, 好吃 and 难吃 are both [UNK]吃.
    blind = Vocabulary(tuple(entry + "_" if entry in "好难" else entry for entry in examples.VOCABULARY.entries))
    flags = {"init_checkpoint": f"{write_model('a/bert', blind)},{write_model('b/bert')}", "output_dir": "out"}
    flags |= {"train_file": examples.write_reviews("train.tsv", examples.reviews(200)), "num_train_epochs": 4}
    flags |= {"predict_file": examples.write_reviews("test.tsv", examples.reviews(80, seed=1))}
    flags |= {"num_runs": 2, "learning_rate": 0.003, "train_batch_size": 8}
    original, started = FineTuningRun.run, []

    def run(self):
        started.append(self.folder.path)
        if len(started) == 3:
            raise KeyboardInterrupt
        return original(self)

    monkeypatch.setattr(FineTuningRun, "run", run)
    cli.fails("compare", "classification", **flags)
    output = cli("compare", "classification", **flags)
    assert len(started) == 5 and started[2] == started[3] == "out/bert_2/rate_0.003/run_1"
    content = json.loads(Path("out/comparison.json").read_text())
    base, better = content["models"]
    assert (content["compared_on"], base["verdict"], better["verdict"]) == ("test", None, "better")
    assert better["sentence"].startswith("b/bert is better than a/bert") and better["sentence"] in output
    scores = [read_results(f"{base['folder']}/run_{n}", "predict_results.txt")["eval_accuracy"] for n in (1, 2)]
    assert base["test"]["scores"] == pytest.approx(scores)
    assert Path("out/comparison.txt").read_text() in output
    assert Path("out/comparison.png").read_bytes().startswith(b"\x89PNG")
    assert wwm_tf.load(better["folder"]).classify("好吃").label == examples.GOOD

    keywords = flags | {"learning_rate": [0.003], "init_checkpoint": None}
    again = wwm_tf.compare("classification", ["a/bert", Path("b/bert")], **keywords)
    assert len(started) == 5 and again | {"format_version": 1} == content
    examples.write_reviews("train.tsv", examples.reviews(200, seed=2))
    assert "another --train_file" in cli.fails("compare", "classification", **flags)


@pytest.mark.parametrize(("task", "runner"), [("question_answering", "run_squad"), ("tagging", "run_ner")])
@pytest.mark.slow
def test_the_other_tasks_are_compared_on_a_part_of_one_file(cli, task, runner):
    train = examples.write_task_files(".")[runner]["train_file"]
    result = wwm_tf.compare(task, [write_model("bert")], train=train, eval_fraction=0.5, num_runs=1, output_dir="out")
    assert (result["metric"], result["compared_on"]) == ("f1", "dev")
    kept = json.loads(Path("out/bert/rate_default/run_1/scores.json").read_text())
    assert len(kept["sampled"]["eval"]["subsets"]) == 400
    assert "a little too high" in Path("out/comparison.txt").read_text()


def trial(model, rate, dev, test):
    def run(seed):
        sampled = {"eval": SampledScore(dev[seed], 50, (0, 0)), "predict": SampledScore(test[seed], 50, (0, 0))}
        return RunScores(seed, rate, 1, "eval_accuracy", {}, sampled, [])

    return report.Trial(model, f"{model}/{rate}", [run(seed) for seed in range(3)])


def test_the_rate_is_chosen_by_the_mean_dev_score_alone():
    base = [trial("base", 1e-5, [0.9, 0.5, 0.5], [0.99] * 3), trial("base", 2e-5, [0.7] * 3, [0.80, 0.82, 0.84])]
    others = [
        [trial("$我的$", 1e-5, [0.7] * 3, [0.7, 0.71, 0.74])],
        [trial("same", 1e-5, [0.7] * 3, [0.84, 0.8, 0.82])],
    ]
    content = report.summary("classification", [base, *others])
    assert [model["verdict"] for model in content["models"]] == [None, "worse", "unclear"]
    text = " ".join(report.as_text(content).split())
    assert "base 2e-05 0.7000 (0.7000) ± 0.0000 0.8400 (0.8200) ± 0.0200" in text
    assert "same is not distinguishable from base" in text
    assert plot.as_png(content).startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--init_checkpoint=bert", "Name the task first"),
        ("classification", "--init_checkpoint is required"),
        ("classification --init_checkpoint=bert --learning_rate=2e-5;3e-5", "numbers such as 2e-5,5e-5"),
        ("classification --init_checkpoint=bert --learning_rate=nan", "numbers such as 2e-5,5e-5"),
        ("classification --init_checkpoint=bert --head=crf", "head"),
        ("classification --init_checkpoint=bert --do_train=false", "trains its models"),
        ("classification --init_checkpoint=bert,./missing", "missing"),
        ("classification --init_checkpoint=bert --output_dir=.", "would write its runs there"),
    ],
)
def test_a_mistake_is_found_before_anything_is_trained(cli, arguments, message):
    write_model("bert")
    files = f"--train_file={examples.write_reviews('train.tsv', examples.reviews(20))}", "--output_dir=out"
    first, *rest = arguments.split()
    assert message in cli.fails("compare", first, *files, *rest)
    assert sorted(os.listdir()) == ["bert", "train.tsv"]
