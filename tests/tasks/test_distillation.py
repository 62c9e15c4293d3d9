"""Small models: --num_layers, distillation for a task, and distillation on plain text."""

import json
from pathlib import Path

import examples
import numpy as np
import pytest
import random_models
import tensorflow as tf
from helpers import TINY_CONFIG, assert_same_tensors, read_checkpoint, read_results, snapshot, write_json, write_lines
from scipy import special

import wwm_tf
from wwm_tf import catalog
from wwm_tf.modeling import divergences, weights
from wwm_tf.modeling.execution import Execution
from wwm_tf.tasks.distillation.objective import DistillationObjective
from wwm_tf.tasks.embedding.pairs import Pair
from wwm_tf.training.loop import TrainingLoop

FINE_TUNED = [kind for kind, head in random_models.HEADS.items() if head]
TEXTS = [text for text, _ in examples.sentences(6)]
NARROW = {"hidden_size": 16, "intermediate_size": 16}


def batch_for(description, width=None):
    processor = catalog.task_of(description.settings.head).processor(description, None)
    extra = [["是", "有"]] if description.name == "chooser" else []
    rows, _ = processor.encode([processor.example(text, "小林" * (n % 2 + 1), *extra) for n, text in enumerate(TEXTS)])
    return tf.nest.map_structure(tf.constant, rows.batch(width=width))


def test_the_divergences_follow_their_formulas():
    own, target = np.random.default_rng(0).normal(size=[2, 5, 3]).astype(np.float32) * 4
    p, q = special.softmax(target / 2, -1), special.softmax(own / 2, -1)
    np.testing.assert_allclose(divergences.of_softmax(own, target, 2), 2 * special.rel_entr(p, q).sum(-1), atol=1e-5)
    p, q = special.expit(target / 2), special.expit(own / 2)
    expected = 2 * (special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q))
    np.testing.assert_allclose(divergences.of_sigmoid(own, target, 2), expected, atol=1e-5)


@pytest.mark.parametrize("kind", FINE_TUNED)
def test_only_the_teacher_itself_has_no_loss_and_padding_never_counts(kind):
    description = random_models.described(kind, num_hidden_layers=2)
    narrow = random_models.described(kind, **NARROW)

    def sums(student, seed, static_shapes=False):
        execution = Execution(static_shapes)
        models = (random_models.built(*given, execution) for given in ((student, seed), (description, 0)))
        weights.randomize((objective := DistillationObjective(*models, 4)).model, seed, 0.2)
        return [*map(float, objective.sums(batch_for(description, 32 if static_shapes else None), None).values())]

    assert sums(description, 0) == [0, 0]
    assert min(losses := sums(narrow, 1)) > 0.01
    assert sums(narrow, 1, static_shapes=True) == pytest.approx(losses, rel=1e-4)


def test_each_layer_of_the_student_learns_from_an_evenly_spaced_one():
    models = [random_models.built(random_models.described("tagger", num_hidden_layers=n), n) for n in (2, 4)]
    batch = batch_for(random_models.described("tagger"))
    is_real = batch["input_mask"].numpy() > 0

    def states_of(encoder):
        layout = encoder.layout(batch["input_mask"] > 0)
        return np.array([layout.to_grid(encoder.embeddings(batch, layout, None)), *encoder(batch)])

    errors = np.square(states_of(models[0].encoder) - states_of(models[1].encoder)[[0, 2, 4]]).mean(axis=3)
    expected = ((errors * is_real).sum(axis=2) / is_real.sum(axis=1)).sum()
    assert float(DistillationObjective(*models, 4).sums(batch, None)["hidden_loss"]) == pytest.approx(
        expected, rel=1e-4
    )


@pytest.fixture
def teacher(cli):
    examples.write_reviews("train.tsv", examples.reviews(24))
    examples.write_reviews("dev.tsv", examples.reviews(10, seed=1))
    return random_models.write("teacher", "classifier", num_hidden_layers=2)


@pytest.mark.slow
def test_a_student_learns_its_teachers_results_also_from_text_without_labels(cli, teacher):
    dev = [text for text, _ in examples.reviews(10, seed=1)]
    write_lines("more.txt", [*(text for text, _ in examples.reviews(104, seed=2)), "", *dev[:3]])
    flags = {"train_file": "train.tsv", "eval_file": "dev.tsv", "unlabelled_file": "more.txt", "num_layers": 1}
    flags |= {"learning_rate": 0.005, "num_train_epochs": 1, "train_batch_size": 1}
    output = cli("distill", teacher, output_dir="small", **flags)
    assert "3 of its inputs are dev or test examples" in output and "128 rows from 128 examples" in output
    losses = [
        float(line.split("\t")[3])
        for line in Path("small/history.tsv").read_text().splitlines()
        if "train\tloss" in line
    ]
    assert np.mean(losses[-20:]) < 0.6 * np.mean(losses[:10])
    rows = {line[:18].strip(): line[18:].split() for line in Path("small/distillation.txt").read_text().splitlines()}
    scores = [wwm_tf.load(folder).evaluate("dev.tsv")["accuracy"] for folder in (teacher, "small")]
    assert list(map(float, rows["dev accuracy"][:2])) == pytest.approx(scores) and rows["layers"][:2] == ["2", "1"]
    sizes = [
        sum(tensor.size for tensor in wwm_tf.load(name)._runtime.tensors().values()) for name in (teacher, "small")
    ]
    assert rows["parameters"][:2] == [f"{size:,}" for size in sizes]

    before = snapshot("small")
    other = random_models.write("other", "classifier", num_hidden_layers=3)
    assert "another --teacher" in cli.fails("distill", other, output_dir="small", **flags)
    assert snapshot("small") == before


@pytest.mark.slow
def test_a_narrow_tagger_keeps_the_teachers_crf_and_resumes_exactly(cli, monkeypatch):
    teacher = random_models.write("teacher", "tagger", num_hidden_layers=2)
    keywords = {"unlabelled": TEXTS, "bert_config_file": write_json("narrow.json", examples.CONFIG | NARROW)}
    keywords |= {"num_train_epochs": 2, "train_batch_size": 3, "save_checkpoints_steps": 2, "learning_rate": 0.01}

    def save_and_stop(*given, save=TrainingLoop._save):
        save(*given)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TrainingLoop, "_save", save_and_stop)
        wwm_tf.distill(teacher, output_dir="stopped", **keywords)
    small, _ = (wwm_tf.distill(teacher, output_dir=folder, **keywords) for folder in ("whole", "stopped"))
    assert_same_tensors(tensors := read_checkpoint("whole/model.ckpt-4"), read_checkpoint("stopped/model.ckpt-4"))
    crf = {name: value for name, value in read_checkpoint("teacher/bert_model.ckpt").items() if name.startswith("crf/")}
    assert crf and tensors["distillation/projection_0"].shape == (16, 32)
    assert_same_tensors({name: tensors[name] for name in crf}, crf)
    assert small.labels == random_models.HEADS["tagger"].labels and small.embed("杭州").shape == (16,)
    assert "left out" not in cli("convert_to_tf", "whole", "copy")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"num_layers": None}, "Say how small the student is"),
        ({"num_layers": 3}, "--num_layers=3, but teacher has only 2 layers"),
        ({"train_file": None, "eval_file": "dev.tsv"}, "Distillation trains"),
        ({"do_lower_case": False}, "has its teacher's head and tokenizer"),
        ({"problem_type": "regression"}, "but the model has one of 2 labels"),
        ({"task": "tagging"}, "was not fine-tuned for --task=tagging"),
        ({"output_dir": "teacher"}, "which --teacher reads"),
    ],
)
def test_a_wrong_command_is_refused(cli, teacher, flags, message):
    usual = {"train_file": "train.tsv", "num_layers": 1, "output_dir": "small"}
    assert message in cli.fails("distill", teacher, **usual | flags)
    assert not Path("small").exists()


def test_a_teacher_must_be_fine_tuned_and_share_the_students_vocabulary(cli, teacher, tiny):
    flags = {"train_file": "train.tsv", "output_dir": "small"}
    assert "run_pretraining.py --teacher" in cli.fails("distill", tiny.model, num_layers=1, **flags)
    assert "is not that of the teacher" in cli.fails("distill", teacher, init_checkpoint=tiny.model, **flags)


@pytest.mark.slow
def test_num_layers_starts_from_the_first_layers(cli, tiny):
    flags = {"input_file": tiny.records, "init_checkpoint": tiny.model, "num_train_steps": 1, "learning_rate": 0}
    assert "Only the first" not in cli("run_pretraining", "--do_train", num_layers=1, output_dir="cut", **flags)
    cut, whole = wwm_tf.load("cut")._runtime.tensors(), wwm_tf.load(tiny.model)._runtime.tensors()
    assert_same_tensors(cut, {name: tensor for name, tensor in whole.items() if "layer_1" not in name})
    assert json.loads(Path("cut/bert_config.json").read_text())["num_hidden_layers"] == 1


@pytest.mark.slow
def test_a_narrow_student_learns_its_teacher_on_plain_text(cli, tiny):
    config = write_json("narrow.json", TINY_CONFIG | {"hidden_size": 8, "num_hidden_layers": 1})
    flags = {"input_file": tiny.records, "eval_file": tiny.held_out, "bert_config_file": config, "max_eval_steps": 1}
    flags |= {"num_train_steps": 30, "train_batch_size": 8, "learning_rate": 0.03, "output_dir": "small"}
    cli("run_pretraining", "--do_train", teacher=tiny.model, **flags)
    history = [line.split("\t") for line in Path("small/history.tsv").read_text().splitlines()]
    losses = [float(value) for _, split, name, value in history if (split, name) == ("train", "loss")]
    plain = [float(value) for _, split, name, value in history if (split, name) == ("eval", "loss")]
    assert losses[0] > plain[0] + 1 and losses[-1] - plain[-1] < 0.8 * (losses[0] - plain[0])
    assert "hidden_loss" not in read_results("small") and wwm_tf.load("small").fill_mask("[MASK]")
    assert "another --teacher" in cli.fails("run_pretraining", "--do_train", **flags)


def test_an_embedding_student_learns_no_text_of_a_dev_pair():
    data = (task := catalog.tasks()["embedding"]).files(task.options(output_dir="unused", train_file="unused"))
    inputs = [Pair("甲"), Pair("丙"), Pair("丁", "乙"), Pair("丙", "丁")]
    assert data.are_among(inputs, [Pair("甲", "乙")]).tolist() == [True, False, True, False]


@pytest.mark.slow
def test_several_new_students_start_at_the_teachers_bias(cli):
    teacher, config = random_models.write("teacher", "multi_label"), write_json("narrow.json", examples.CONFIG | NARROW)
    keywords = {"unlabelled": TEXTS, "dev": [{"text": "好吃", "label": ["甲", "乙"]}], "bert_config_file": config}
    small = wwm_tf.distill(teacher, num_runs=2, learning_rate=0, num_train_epochs=1, output_dir="small", **keywords)
    np.testing.assert_array_equal(small._runtime.tensors()["output_bias"], np.float32([0.01] * 3))
    assert Path("small/distillation.txt").exists()
