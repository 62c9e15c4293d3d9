"""The tasks whose examples are groups of rows, under the real TPUStrategy. See test_steps.py for the method."""

import json
from pathlib import Path

import pytest
from test_steps import SAMPLES, TPU, assert_all_on_the_tpu, traced  # noqa: F401

from wwm_tf.cli import main

TEXTS = ["我住杭州", "小林住在杭州", "好吃", "难吃"]
SCORED = [{"text": text, "text_b": TEXTS[0], "score": score} for score, text in enumerate(TEXTS)]
MATCHES = [{"query": text, "positive": text[::-1], "negative": TEXTS[0][n:]} for n, text in enumerate(TEXTS, 1)]
QUESTIONS = [{"context": TEXTS[1], "question": "哪里？", "choices": TEXTS[:size], "answer": 0} for size in (2, 3, 4)]


@pytest.mark.parametrize(
    ("command", "train", "dev", "model", "options"),
    [
        ("run_embedding", SCORED, SCORED, "pretraining", []),
        ("run_embedding", MATCHES, MATCHES, "exbert", ["--gradient_accumulation_steps=2", "--pooling=cls"]),
        ("run_embedding", [{"text": text} for text in TEXTS], SCORED, "markbert", ["--pooling=max"]),
        ("run_multiple_choice", QUESTIONS, QUESTIONS, "chinesebert", []),
    ],
    ids=["cosent", "in_batch_negatives", "simcse", "multiple_choice"],
)
def test_fine_tuning(traced, command, train, dev, model, options):  # noqa: F811
    for name, rows in (("train", train), ("eval", dev)):
        Path(f"{name}.json").write_text(json.dumps(rows))
        options = [*options, f"--{name}_file={name}.json", f"--{name}_batch_size=4"]
    assert main.run([command, *TPU, f"--init_checkpoint={SAMPLES / model}", "--num_train_epochs=1", *options]) == 0
    assert_all_on_the_tpu(traced, {"train", "predict"})
    assert Path("out/eval_results.txt").exists()
