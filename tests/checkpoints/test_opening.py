"""Finding a model's files, and refusing those that would give wrong results."""

import json
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY_CONFIG, VOCABULARY, read_checkpoint, write_json
from transformers_folders import edit_json

import wwm_tf
from wwm_tf import UserError
from wwm_tf.checkpoints import google_format, locations, names
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.opening import open_model
from wwm_tf.modeling.config import BertConfig
from wwm_tf.variants.chinesebert.layout import GLYPH_SIZE, GLYPHS
from wwm_tf.variants.chinesebert.variant import ChineseBert


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def tensors(tiny):
    stored = read_checkpoint(tiny.model / "model.ckpt-4")
    return {name: stored[name] for name in names.without_optimizer_state(stored)}


def write_released(tensors, config_name="bert_config.json"):
    os.mkdir("model")
    google_format.write("model/bert_model.ckpt", tensors)
    write_json(f"model/{config_name}", TINY_CONFIG)
    VOCABULARY.write("model/vocab.txt")


def classifier_head():
    return {"output_weights": np.ones([2, 16], np.float32), "output_bias": np.zeros(2, np.float32)}


@pytest.mark.slow
def test_any_optimizers_slots_are_passed_over(folder, tiny, tensors):
    slots = {f"{name}/{slot}": tensor for name, tensor in tensors.items() for slot in ("BERTAdam", "Momentum/v")}
    write_released(tensors | slots | {"good_steps": np.int32(3)})
    np.testing.assert_array_equal(wwm_tf.load("model").embed("雨伞"), wwm_tf.load(tiny.model).embed("雨伞"))


def test_a_head_with_layers_of_its_own_is_refused(folder, tensors):
    write_released(tensors | classifier_head() | {"crf_loss/transitions": np.ones([2, 2], np.float32)})
    with pytest.raises(UserError, match="a head with the tensors crf_loss/transitions"):
        wwm_tf.load("model")


def test_a_regression_in_googles_format_is_not_taken_for_a_classifier(folder, tensors):
    write_released(tensors | {name: tensor[:1] for name, tensor in classifier_head().items()})
    with pytest.raises(UserError, match="a head with the tensors output_weights"):
        wwm_tf.load("model")


def test_a_zip_may_name_its_config_after_the_model(folder, tensors):
    write_released(tensors, "bert_config_small.json")
    with zipfile.ZipFile("small.zip", "w") as archive:
        for path in Path("model").iterdir():
            archive.write(path)
    assert open_model("small.zip").description.config.hidden_size == 16


def test_an_index_with_no_data_does_not_hide_the_model(folder):
    for name in ("faiss.index", "bert_model.ckpt.index", "model.safetensors"):
        Path(name).write_text("")
    assert locations.find_weights(".").path == "./model.safetensors"
    Path("bert_model.ckpt.data-00000-of-00001").write_text("")
    assert locations.find_weights(".").path == "./bert_model.ckpt"
    write_json("config.json", {"architectures": ["BertForTokenClassification"]})
    assert locations.find_weights(".").path == "./model.safetensors"


@pytest.mark.parametrize("name", ["bert_model.ckpt.data-00000-of-00001", "bert_model.ckpt.index", "vocab.txt"])
def test_a_git_lfs_pointer_is_named_as_one(folder, tensors, name):
    write_released(tensors)
    Path("model", name).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:12ab\nsize 9\n")
    with pytest.raises(UserError, match=f"{name}: is a Git LFS pointer"):
        open_model("model")


def test_a_chinesebert_is_known_by_its_tensors(folder, tensors):
    write_released(tensors | {GLYPHS: np.zeros([len(VOCABULARY), GLYPH_SIZE], np.float32)})
    assert open_model("model").description.variant(ChineseBert).glyph_size == GLYPH_SIZE


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"embedding_size": 8, "num_hidden_groups": 1}, "embedding_size .* and shared layers"),
        ({"use_relative_position": True}, "use_relative_position is True"),
        ({"pruned_heads": {"0": [1]}}, "pruned_heads"),
        ({"auto_map": {"AutoModel": "modeling.Mine"}}, "code of its own"),
        ({"hidden_act": "mish"}, "hidden_act must be"),
    ],
)
def test_the_config_of_another_architecture_is_refused(change, message):
    assert BertConfig.from_dict(TINY_CONFIG | {"embedding_size": 16, "pruned_heads": {}}).hidden_size == 16
    with pytest.raises(UserError, match=message):
        BertConfig.from_dict(TINY_CONFIG | change)


def test_a_vocabulary_that_has_lost_lines_is_refused_and_a_padded_table_is_not(folder):
    def size_read(entries, rows):
        write_json("bert_config.json", TINY_CONFIG | {"vocab_size": rows})
        Path("vocab.txt").write_text("\n".join(entries) + "\n", "utf-8")
        return len(Description.read("model", locations.WeightsPath("bert_model.ckpt", False)).vocabulary)

    # The released Chinese vocabulary has these entries in these places.
    known = {0: "[PAD]", 100: "[UNK]", 101: "[CLS]", 102: "[SEP]", 103: "[MASK]", 104: "<S>", 343: "\u2028", 671: "一"}
    whole = [known.get(index, f"t{index}") for index in range(21_128)]
    stripped, other = [entry for entry in whole if entry.strip()], whole[100:104] + whole[1000:18_960]
    assert (size_read(whole, 21_128), size_read(whole, 21_248), size_read(other, 18_000)) == (21_128, 21_128, 17_964)
    for entries, rows in [(stripped, 21_128), (stripped, 21_248), (whole[:21_000], 21_128), (other[:9000], 18_000)]:
        with pytest.raises(UserError, match="cut short, or has lost lines"):
            size_read(entries, rows)


def test_our_own_folder_knows_its_vocabulary(folder, tiny):
    entries = list(VOCABULARY.entries)
    vocab_file = Path(shutil.copytree(tiny.model, "model"), "vocab.txt")
    vocab_file.write_bytes(("\ufeff" + "\r\n".join(entries) + "\r\n\r\n").encode())
    assert open_model("model").description.vocabulary.ids["gpu"] == VOCABULARY.ids["gpu"]
    for changed in (entries[:-1], entries[:9] + entries[10:], [*entries[:-2], entries[-1], entries[-2]]):
        vocab_file.write_text("\n".join(changed), "utf-8")
        with pytest.raises(UserError, match="not the vocabulary that the model was saved with"):
            open_model("model")


@pytest.mark.parametrize(
    ("run", "is_refused"),
    [
        ({"first_epoch_steps": 10}, True),
        ({"first_epoch_steps": 4}, False),
        ({"identity": {"eval_file": "0f"}}, True),  # As 0.3.0 wrote it.
        ({"identity": {"eval_file": "0f"}, "scores": {"4": 0.5}}, False),
    ],
)
def test_fine_tuning_must_have_finished_one_epoch(folder, tiny, caplog, run, is_refused):
    shutil.copytree(tiny.model, "model")
    write_json("model/run.json", {"format_version": 1, "schedule": {"total_steps": 40}} | run)
    open_model("model")  # It has no fine-tuned head yet.
    assert "reached step 4 of 40" in caplog.text
    edit_json("model/wwm_tf.json", head={"kind": "classifier", "labels": ["a", "b"]})
    open_model("model", needs_head=False)
    if is_refused:
        with pytest.raises(UserError, match=r"stopped at step 4 of 40.*run the same training command again"):
            wwm_tf.load("model")
    else:
        assert open_model("model").description.settings.head.labels == ("a", "b")


def test_a_finished_run_is_opened_without_a_word(tiny, caplog):
    open_model(str(tiny.model))
    assert not caplog.text


def test_nobody_is_told_to_delete_the_only_checkpoint(folder, tiny):
    shutil.copytree(tiny.model, "model")
    Path("model/model.ckpt-4.data-00000-of-00001").write_bytes(b"cut")
    with pytest.raises(UserError, match=r"no earlier checkpoint\. Restore this one"):
        wwm_tf.load("model")
    shutil.copy("model/model.ckpt-4.index", "model/model.ckpt-2.index")
    with pytest.raises(UserError, match="fall back on step 2"):
        wwm_tf.load("model")


def test_a_config_with_fewer_layers_takes_the_first_unless_a_head_must_predict(cli, tiny, tensors):
    shallow = write_json("shallow.json", TINY_CONFIG | {"num_hidden_layers": 1})
    assert "Only the first 1" in cli("convert_to_tf", tiny.model, "copy", bert_config_file=shallow)
    assert json.loads(Path("copy/bert_config.json").read_text())["num_hidden_layers"] == 1
    whole = wwm_tf.load(tiny.model)
    first_layer = whole.encoder(whole.inputs("雨伞"))[0][0, 0]
    np.testing.assert_allclose(
        wwm_tf.load(tiny.model, bert_config_file=shallow).embed("雨伞", "cls"), first_layer, atol=1e-6
    )
    write_released(tensors | classifier_head())
    assert "trained on all of them" in cli.fails("convert_to_tf", "model", "other", bert_config_file=shallow)
