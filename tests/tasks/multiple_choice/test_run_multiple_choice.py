"""run_multiple_choice from the command to its bundle and exports, on questions whose right choice says 对."""

import json
import random
import runpy
import shutil

import examples
import numpy as np
import pytest
import random_models
import tensorflow as tf
import transformers_folders
from helpers import ROOT, assert_same_tensors, read_checkpoint, read_json_lines, read_results, write_lines
from interruptions import train_and_copy
from replicas import without_plots

import wwm_tf
from wwm_tf.checkpoints import conversion, names
from wwm_tf.checkpoints.opening import open_model

pytestmark = pytest.mark.slow


def questions(count, seed):
    generator = random.Random(seed)

    def question():
        answer = generator.randrange(size := generator.randint(2, 4))
        choices = [word + "错对"[index == answer] for index, word in enumerate(generator.sample(examples.FILLER, size))]
        context = "".join(generator.choices(examples.FILLER, k=generator.randint(0, 12)))
        return {"context": context, "question": "哪里？", "choices": choices, "answer": answer}

    return [question() for _ in range(count)]


DEV = questions(12, 1)
COLUMNS = [[row[name] for row in DEV] for name in ("question", "choices", "context")]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The folder of a run, and its command line."""
    folder = tmp_path_factory.mktemp("choice")
    flags = examples.write_model(folder / "new") | {"max_seq_length": 16, "learning_rate": 0.002}
    flags |= {"train_file": write_lines(folder / "train.jsonl", map(json.dumps, questions(48, 0)))}
    flags |= dict.fromkeys(("eval_file", "predict_file"), write_lines(folder / "dev.jsonl", map(json.dumps, DEV)))
    line = ["run_multiple_choice", "--train_batch_size=8", *(f"--{name}={value}" for name, value in flags.items())]
    train_and_copy(line, folder, 8)
    return folder / "out", line


@pytest.fixture(scope="module")
def model(trained):
    return wwm_tf.load(trained[0])


def probabilities(results):
    return np.concatenate([item["probabilities"] if isinstance(item, dict) else item.probabilities for item in results])


def test_it_learns_and_every_way_to_use_it_agrees(trained, model, cli):
    folder, results = trained[0], model.choose(*COLUMNS)
    assert [(item.index, item.text) for item in results] == [(r["answer"], r["choices"][r["answer"]]) for r in DEV]
    assert read_results(folder)["eval_accuracy"] == model.evaluate(DEV)["accuracy"] == 1
    cli("predict", folder, folder.parent / "dev.jsonl", output_file="new.jsonl")
    for path in ("new.jsonl", folder / "predictions.jsonl"):
        np.testing.assert_allclose(probabilities(read_json_lines(path)), probabilities(results), atol=1e-5)
        assert "accuracy 1.0000 on 12 questions" in cli("score", folder.parent / "dev.jsonl", path)
    wrong = [row | {"answer": (row["answer"] + (n < 3)) % len(row["choices"])} for n, row in enumerate(DEV)]
    assert "accuracy 0.7500" in cli("score", write_lines("wrong.jsonl", map(json.dumps, wrong)), "new.jsonl")


def test_one_question_or_many(model):
    choices = ["的错"] * 9 + ["的对"]
    assert model.choose("哪里？", choices).index == model.predict("哪里？", choices).index == 9
    assert [item.index for item in model.choose("哪里？", choices, context=["的", "了"])] == [9, 9]
    assert model.choose([], []) == []
    with pytest.raises(wwm_tf.UserError, match="choices, not 0"):
        model.choose("谁", [])
    for arguments, message in [(("谁", "对"), "a list of texts"), ((["谁"] * 3, [choices] * 2), "not 2 and 3")]:
        with pytest.raises(wwm_tf.UserError, match=message):
            model.choose(*arguments)


def test_the_loss_is_the_cross_entropy_over_each_questions_own_choices(model):
    asked = [model.processor.example(question, context, own) for question, own, context in zip(*COLUMNS, strict=True)]
    for question in asked:
        question.answer = question.choices[1]
    batch = model.processor.encode(asked, for_training=True)[0].batch()
    outputs = model._runtime.model.forward(tf.nest.map_structure(tf.constant, batch), None)
    logits = [own[: len(row["choices"])] for own, row in zip(outputs["logits"].numpy(), DEV, strict=True)]
    np.testing.assert_allclose(outputs["loss"], [np.log(np.exp(own).sum()) - own[1] for own in logits], atol=1e-5)
    np.testing.assert_allclose(
        outputs["loss"], [-np.log(c.probabilities[1]) for c in model.choose(*COLUMNS)], atol=1e-4
    )


def test_the_bundles_script_gives_the_same_results(model, cli):
    model.save("bundle", "pytorch")
    chooser, expected = runpy.run_path("bundle/choose.py")["Chooser"]("bundle"), probabilities(model.choose(*COLUMNS))
    np.testing.assert_allclose(probabilities(map(chooser, *COLUMNS)), expected, atol=1e-5)
    np.testing.assert_allclose(probabilities(wwm_tf.load("bundle").choose(*COLUMNS)), expected, atol=1e-6)


def test_a_model_from_transformers_gives_the_same_results(tmp_path):
    tokenizer = transformers_folders.plain_tokenizer(model_max_length=24)
    tokenizer.save_pretrained(tmp_path)
    theirs = transformers_folders.save_model(tmp_path, "BertForMultipleChoice", len(tokenizer))
    context, choices = "杭州核酸，" * 6, ["新冠", "ab c", "病毒，核酸"]
    batch = tokenizer([context] * 3, [f"杭州 {choice}" for choice in choices], truncation=True, return_tensors="pt")
    expected = theirs(**{name: rows[None] for name, rows in batch.items()}).logits[0].softmax(0).tolist()
    assert wwm_tf.load(tmp_path).choose("杭州", choices, context).probabilities == pytest.approx(expected, abs=1e-5)


def test_the_exports_give_the_same_results(trained, model, cli):
    cli("export", trained[0], "served")
    batch = model.inputs("的了", ["哪里？ 的对", "哪里？ 在错"])
    logits = tf.saved_model.load("served/saved_model").signatures["serving_default"](**batch)["logits"]
    np.testing.assert_allclose(
        tf.nn.softmax(logits), model.choose("哪里？", ["的对", "在错"], "的了").probabilities, atol=1e-5
    )
    quantized = wwm_tf.load("served/quantized").choose(*COLUMNS)
    np.testing.assert_allclose(probabilities(quantized), probabilities(model.choose(*COLUMNS)), atol=0.02)


def test_an_interrupted_run_resumes_exactly(trained, cli):
    folder, line = trained
    shutil.copytree(folder.parent / "interrupted", "out")
    with without_plots():
        assert "Resuming from out/model.ckpt-6" in cli(*line, output_dir="out")
    assert_same_tensors(read_checkpoint("out/model.ckpt-18"), read_checkpoint(folder / "model.ckpt-18"))


def test_a_variant_trains_with_static_shapes(cli):
    rows = [{"content": "我住在#idiom#。", "candidates": ["杭州", "小林", "好"][:size], "answer": 0} for size in (2, 3)]
    start = ROOT / "tests/released/0.3.0/chinesebert"
    with without_plots():
        tuned = wwm_tf.finetune(
            "multiple_choice", start, train=rows, test=rows, output_dir="out", train_batch_size=2, use_xla=True
        )
    expected = tuned.choose("", [row["candidates"] for row in rows], rows[0]["content"])
    np.testing.assert_allclose(
        probabilities(read_json_lines("out/predictions.jsonl")), probabilities(expected), atol=1e-5
    )


def test_training_gives_the_weights_that_transformers_gets(cli):
    import torch
    import transformers

    start = random_models.write("start", "chooser", hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    stored = open_model(start)
    conversion.to_pytorch(stored.description, stored.tensors, "bundle")
    rows = [row for row in questions(30, 2) if len(row["choices"]) == 3 and row["context"]][:4]
    settings = {"train_batch_size": 4, "num_train_epochs": 3, "learning_rate": 0.001, "warmup_proportion": 0}
    settings |= {"answer_format": "index"}
    ours = wwm_tf.finetune("multiple_choice", start, train=rows, output_dir="out", **settings)._runtime.tensors()

    theirs = transformers.AutoModelForMultipleChoice.from_pretrained("bundle")
    pairs = [(row["context"], f"{row['question']} {choice}") for row in rows for choice in row["choices"]]
    batch = transformers.AutoTokenizer.from_pretrained("bundle")(pairs, padding=True, return_tensors="pt")
    groups = [{"params": [weight], "weight_decay": 0.01 * (weight.ndim > 1)} for weight in theirs.parameters()]
    optimizer = torch.optim.AdamW(groups, 0.001, eps=1e-6)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 0, 3)
    for _ in range(3):
        labels = torch.tensor([row["answer"] for row in rows])
        theirs(**{name: ids.view(4, 3, -1) for name, ids in batch.items()}, labels=labels).loss.backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 1.0)
        for step in (optimizer.step, schedule.step, optimizer.zero_grad):
            step()
    expected = dict(names.to_google(name, weight.detach().numpy()) for name, weight in theirs.named_parameters())
    assert_same_tensors(ours, expected, 1e-4)
    assert np.abs(ours["output_weights"] - stored.tensors["output_weights"]).max() > 1e-3
