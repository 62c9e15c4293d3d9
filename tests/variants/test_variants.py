"""Each variant, from text through pre-training and all three tasks to a bundle, with no flag after the recipe."""

import json
import re
from pathlib import Path

import examples
import numpy as np
import pytest
from helpers import extracted_states, read_checkpoint, read_json_lines, read_results, write_lines

import wwm_tf
from wwm_tf.checkpoints import google_format
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.settings import Settings
from wwm_tf.modeling import weights
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.pretrainer import BertPretrainer
from wwm_tf.text.vocabulary import Vocabulary

VOCABULARY = Vocabulary((*examples.VOCABULARY.entries, *(f"[unused{number}]" for number in range(1, 32))))
# Between them, the variants also cover packed records, dynamic masks and bfloat16 under XLA.
CREATION = {
    "markbert_pos": {"pack": True, "sound_alikes_file": "words", "user_dict": "terms"},
    "chinesebert": {"pack": True},
    "exbert": {"vocab_file": "extended.txt"},
}
TRAINING = {"markbert_pos": {}, "chinesebert": {"glyph_files": "a.npy,a.npy,a.npy"}, "exbert": {"extension_size": "s1"}}


def write_base(folder):
    config = BertConfig(**examples.CONFIG | {"vocab_size": len(VOCABULARY), "num_hidden_layers": 1})
    weights.randomize(model := BertPretrainer(config), 0, 0.1)
    Path(folder).mkdir()
    Description("", config, VOCABULARY, Settings()).write(folder)
    google_format.write(f"{folder}/bert_model.ckpt", weights.by_name(model))


@pytest.mark.parametrize("recipe", CREATION)
@pytest.mark.slow
def test_from_text_to_a_bundle(cli, recipe):
    write_base("base")
    write_lines("text", [text for text, _ in examples.sentences(200)])
    cli(
        "extend_vocab",
        vocab_file="base",
        words_file=write_lines("words", ["杭州", "小林", "啊"]),
        output_file="extended.txt",
    )
    np.save("a.npy", np.random.default_rng(0).integers(256, size=[len(VOCABULARY), 24, 24]))
    shared = {"recipe": recipe, "max_seq_length": 32}
    create = {"input_file": "text", "vocab_file": "base", "output_file": "train", "eval_output_file": "held_out"}
    create |= {"input_layout": "blocks"}
    write_lines("words", ["再", "河"])
    write_lines("terms", ["林住杭"])
    cli("create_pretraining_data", eval_fraction=0.2, **shared | create | CREATION[recipe])
    Path("terms").unlink()
    assert "Example 1" in cli("inspect", "train")
    train = {"input_file": "train", "init_checkpoint": "base", "output_dir": "model", "train_batch_size": 4}
    train |= {"num_train_steps": 3, "learning_rate": 0.001, "use_xla": True, "precision": "bfloat16"}
    cli("run_pretraining", "--do_train", **shared | train | TRAINING[recipe])
    scores = []
    for use_xla in (False, True):
        cli("run_pretraining", "--do_eval", eval_file="held_out", output_dir="model", use_xla=use_xla)
        scores.append(read_results("model"))
    assert scores[1] == pytest.approx(scores[0], abs=1e-5)
    assert ({"replaced_word_loss", "replaced_word_accuracy"} <= scores[0].keys()) == (recipe == "markbert_pos")

    for runner, flags in examples.write_task_files(".").items():
        flags |= {"num_train_epochs": 1, "predict_file": flags.pop("eval_file")}
        cli(runner, init_checkpoint="model", output_dir=runner, **flags)
    for answer in json.loads(Path("run_squad/predictions.json").read_text()).values():
        assert answer and set(answer) <= set(examples.FILLER + "".join(examples.PLACES))
    assert [line["text"] for line in read_json_lines("run_ner/predictions.jsonl")] == [
        text for text, _ in examples.sentences(10, 1)
    ]
    # A student with all of its teacher's layers, which learns nothing, must read a text as the teacher does.
    cli(
        "distill",
        "run_ner",
        unlabelled_file="text",
        num_layers=1,
        learning_rate=0,
        num_train_epochs=0.01,
        output_dir="small",
    )
    np.testing.assert_array_equal(*(wwm_tf.load(folder).embed("小林住杭州。") for folder in ("run_ner", "small")))

    lines = write_lines("lines", ["小林住杭州。", "好吃 ||| 难吃"])
    for folder in ("model", "run_classifier"):
        remarks = cli("convert_to_pytorch", folder, f"{folder}_bundle")
        assert "Left out" not in remarks
        assert re.search("computes the same .*hidden states" if recipe == "markbert_pos" else "no class for", remarks)
    ours, copy = (extracted_states(cli, lines, init_checkpoint=folder) for folder in ("model", "model_bundle"))
    assert list(map(len, ours)) == [6 if recipe == "exbert" else 8, 7]
    np.testing.assert_array_equal(np.concatenate(ours), np.concatenate(copy))
    assert cli("fill_mask", "model_bundle", "小林住[MASK][MASK]。").count("[MASK] ") >= 2
    if recipe == "markbert_pos":
        assert "[unused9]" in Path("model_bundle/MARKERS.md").read_text()
        assert Path("model_bundle/MARKERS_user_dict.txt").read_text("utf-8") == "林住杭\n"
        for folder in ("model", "model_bundle", "run_ner", "run_classifier_bundle"):
            tokens = wwm_tf.load(folder).tokenizer.tokenize("小林住杭州")
            assert tokens.spans[tokens.is_inserted, 1].tolist() == [1, 4, 5]
        unmarked = extracted_states(cli, lines, init_checkpoint="model", markers="none")
        assert np.abs(unmarked[0] - ours[0]).max() > 0.01


@pytest.mark.slow
def test_fine_tuning_can_train_only_the_top_layers_and_choose_its_markers(cli, tiny):
    flags = examples.write_task_files(".")["run_classifier"] | {"eval_file": None, "num_train_epochs": 1}
    flags |= {"init_checkpoint": tiny.model, "output_dir": "out", "markers": "plain"}
    cli("run_classifier", train_top_layers=1, **flags)
    before, after = read_checkpoint(tiny.model / "model.ckpt-4"), read_checkpoint("out/model.ckpt-3")
    changed = [name for name in before.keys() & after.keys() if not np.array_equal(before[name], after[name])]
    assert {"/".join(name.split("/")[1:3]) for name in changed if "/" in name} == {"encoder/layer_1", "pooler/dense"}
    assert [variant.markers.kind for variant in Settings.read("out").variants] == ["plain"]
    assert "--train_top_layers=1, not all" in cli.fails("run_classifier", **flags)
