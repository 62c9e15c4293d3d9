"""Models by name. The last tests use the real bert-base-chinese (400 MB), and skip if it cannot be had."""

import os
import shutil
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import tensorflow as tf
import torch
import transformers

from wwm_tf.checkpoints import loading, locations
from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError
from wwm_tf.io import hub
from wwm_tf.modeling.pretrainer import BertPretrainer

NAME = "google-bert/bert-base-chinese"


def test_a_slip_in_a_local_path_is_not_sent_to_the_hub(cli):
    os.mkdir("models")
    for path in ("model", "models/typo", "./a/b", "/a/b", "a/b/c", "a/vocab.txt", "a/model.ckpt-5", "a/b.zip"):
        assert not hub.is_name(path), path
    assert hub.is_name("hfl/chinese-bert-wwm") and hub.is_name("bert-base-chinese")


def test_only_the_needed_files_are_fetched(cli, tiny, monkeypatch):
    cli("convert_to_pytorch", tiny.model, "served")
    os.mkdir("cache")
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda name: os.listdir("served"))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda name, file: shutil.copy(f"served/{file}", "cache"))
    cli("create_pretraining_data", input_file=tiny.corpus, vocab_file="someone/tiny", output_file="r")
    assert sorted(os.listdir("cache")) == ["tokenizer_config.json", "vocab.txt", "wwm_tf.json"]
    assert cli("fill_mask", "someone/tiny", "[MASK]").startswith(cli("fill_mask", tiny.model, "[MASK]"))
    assert not os.path.exists("cache/pytorch_model.bin")


def test_a_name_that_the_hub_does_not_serve(monkeypatch):
    def refuse(name):
        raise ConnectionError("no route\nand a page of advice")

    monkeypatch.setattr(huggingface_hub, "list_repo_files", refuse)
    with pytest.raises(UserError, match=r"^someone/absent: no such file or folder.*\(no route\)\.$"):
        locations.find_weights("someone/absent")


@pytest.fixture(scope="module")
def real():
    try:
        return locations.find_weights(NAME)
    except UserError as error:
        pytest.skip(str(error))


def test_the_real_model_gives_transformers_hidden_states(real):
    description = Description.read(NAME, real)
    assert 100 not in description.tokenizer().tokenize("我用GPU训练").ids
    model = BertPretrainer(description.config)
    loading.load(model, loading.read_tensors(real), NAME)
    texts = [("图书馆每天早上八点开门。", "学生们在看书。"), ("圖書館", "gpu"), ("全词遮蔽让任务更难。" * 30, "是的。")]
    encoded = transformers.AutoTokenizer.from_pretrained(real.folder)(texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        theirs = transformers.AutoModel.from_pretrained(real.folder)(**encoded, output_hidden_states=True)
    features = {"input_ids": "input_ids", "input_mask": "attention_mask", "segment_ids": "token_type_ids"}
    ours = model.encoder({ours: encoded[name].int().numpy() for ours, name in features.items()})
    is_real = encoded["attention_mask"].bool().numpy()
    for our_layer, their_layer in zip(ours, theirs.hidden_states[1:], strict=True):
        np.testing.assert_allclose(our_layer.numpy()[is_real], their_layer.numpy()[is_real], atol=1e-4, rtol=0)


def test_the_real_model_converts_to_the_released_layout_and_back(cli, real, released):
    cli("convert_to_tf", NAME, "released")
    ours, theirs = (tf.train.list_variables(f"{folder}/bert_model.ckpt") for folder in ("released", released))
    assert ours == theirs and len(ours) == 207
    cli("convert_to_pytorch", "released", "bundle")
    original, copy = loading.read_tensors(real), loading.read_tensors(locations.find_weights("bundle"))
    assert original.keys() == copy.keys()
    assert all(original[name].tobytes() == copy[name].tobytes() for name in original)
    assert Path("bundle/vocab.txt").read_bytes() == (released / "vocab.txt").read_bytes()
    assert transformers.AutoTokenizer.from_pretrained("bundle")("一GPU")["input_ids"][1] == 671
    assert cli("fill_mask", "bundle", "中国的首都是北[MASK]。").split()[2] == "京"
    for folder in ("released", "bundle"):
        shutil.rmtree(folder)
