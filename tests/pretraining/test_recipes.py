import dataclasses
import json
import re
from pathlib import Path

import pytest
from helpers import TINY_CONFIG, read_checkpoint

from wwm_tf.pretraining import recipes
from wwm_tf.pretraining.records import metadata

TRAIN = ("run_pretraining", "--do_train")
SIZES = {"num_hidden_layers": 1, "hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 8}


@pytest.fixture
def create(cli, tiny):
    def create(name, **flags):
        cli("create_pretraining_data", input_file=tiny.corpus, vocab_file=tiny.vocab, output_file=name, **flags)
        return metadata.read(name).format

    return create


@pytest.fixture(autouse=True)
def tiny_starting_points(cli, tiny, tmp_path_factory, monkeypatch):
    """Stand-ins for Google's Chinese BERT and for the large model."""
    base = tmp_path_factory.getbasetemp() / "recipe_base"
    if not base.exists():
        Path("config.json").write_text(json.dumps(TINY_CONFIG | SIZES | {"max_position_embeddings": 512}))
        cli(*TRAIN, input_file=tiny.records, bert_config_file="config.json", num_train_steps=1, output_dir=base)
    monkeypatch.setattr(recipes, "CHINESE_BERT", str(base))
    large = dataclasses.replace(recipes.RECIPES["roberta_wwm_ext_large"], new_model=SIZES)
    monkeypatch.setitem(recipes.RECIPES, "roberta_wwm_ext_large", large)


@pytest.mark.parametrize(
    ("recipe", "optimizer", "phases"),
    [
        ("bert_wwm", "lamb_wwm", [(None, 128, 100_000, 2560), (2, 512, 100_000, 384)]),
        ("bert_wwm_ext", "lamb_wwm", [(1, 128, 1_000_000, 2560), (2, 512, 400_000, 384)]),
        ("roberta_wwm_ext", "adamw", [(None, 512, 1_000_000, 384)]),
        ("roberta_wwm_ext_large", "adamw", [(2, 512, 2_000_000, 512)]),
    ],
)
@pytest.mark.slow
def test_each_recipe_runs_from_text_to_a_model(cli, create, recipe, optimizer, phases):
    previous, has_pairs = None, not recipe.startswith("roberta")
    for phase, length, steps, batch_size in phases:
        made = create(f"records{length}", recipe=recipe, phase=phase)
        assert (made.max_seq_length, made.next_sentence, made.is_masked) == (length, has_pairs, True)
        flags = {"recipe": recipe, "phase": phase, "input_file": f"records{length}", "init_checkpoint": previous}
        plan = cli(*TRAIN, "--dry_run", output_dir=f"out{length}", **flags)
        assert f"{steps:,} steps of {batch_size} records" in plan
        assert f"Optimizer {optimizer}, learning rate 0.0001, {steps // 10:,} steps of warm-up" in plan
        start = "random weights" if recipe.endswith("large") else previous or recipes.CHINESE_BERT
        assert f"Starting from {start}" in plan
        if recipe == "bert_wwm_ext":  # It differs from bert_wwm only in its steps, so a short run would be the same.
            previous = recipes.CHINESE_BERT
            continue
        short = {"num_train_steps": 2, "train_batch_size": 2, "max_eval_steps": 1}
        cli(*TRAIN, "--do_eval", output_dir=f"out{length}", **flags | short)
        assert read_checkpoint(f"out{length}/model.ckpt-2")["global_step"] == 2
        assert ("next_sentence_loss" in Path(f"out{length}/eval_results.txt").read_text()) == has_pairs
        previous = f"out{length}"


@pytest.mark.slow
def test_flags_override_a_recipe_and_mixed_up_phases_are_refused(cli, create):
    made = create("short", recipe="roberta_wwm_ext", max_seq_length=24, do_next_sentence=True, dupe_factor=1)
    assert (made.max_seq_length, made.next_sentence) == (24, True)
    flags = {"output_dir": "out", "dry_run": True}
    output = cli(*TRAIN, recipe="bert_wwm", input_file="short", optimizer="adamw", learning_rate=0.5, **flags)
    assert re.search("Optimizer adamw, learning rate 0.5", output)
    assert "holds sentence pairs" in cli.fails(*TRAIN, recipe="roberta_wwm_ext", input_file="short", **flags)
    assert "--init_checkpoint" in cli.fails(*TRAIN, recipe="bert_wwm", phase=2, input_file="short", **flags)
    create("first", phase=1)
    assert "this phase is at 512" in cli.fails(*TRAIN, recipe="bert_wwm", phase=2, input_file="first", **flags)
