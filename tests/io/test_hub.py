"""Models by name. The last tests download real models (500 MB), and skip if that fails."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import torch
import transformers
from helpers import ROOT
from hub_server import commit_of, serving

import wwm_tf
from wwm_tf.checkpoints import loading, locations
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.opening import read_tensors
from wwm_tf.errors import UserError
from wwm_tf.io import hub
from wwm_tf.modeling.pretrainer import BertPretrainer

NAME = "google-bert/bert-base-chinese"


def test_a_slip_in_a_local_path_is_not_sent_to_the_hub(cli):
    os.mkdir("models")
    for path in ("model", "models/typo", "./a/b", "/a/b", "a/b/c", "a/vocab.txt", "a/model.ckpt-5", "a/b.zip"):
        assert not hub.is_name(path), path
    assert hub.is_name("hfl/chinese-bert-wwm") and hub.is_name("bert-base-chinese@refs/pr/1")


@pytest.fixture
def on_a_hub(tmp_path):
    """Runs Python in a new process, because the client reads HF_ENDPOINT and HF_HOME as it is imported."""

    def run(address, code):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment |= {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "home"), "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
        prelude = "import huggingface_hub; from wwm_tf.io import hub; from wwm_tf.checkpoints import locations; "
        result = subprocess.run(
            [sys.executable, "-c", prelude + code], env=environment, capture_output=True, text=True, timeout=120
        )
        return (result.stdout if result.returncode == 0 else result.stderr.splitlines()[-1]).strip()

    return run


@pytest.fixture
def tagger():
    """A CRF tagger's bundle, and a file that nobody needs."""
    bundle = ROOT / "tests/released/0.3.0/run_ner_bundle"
    return {path.name: path.read_bytes() for path in bundle.iterdir()} | {"flax_model.msgpack": b"large"}


@pytest.mark.slow
def test_only_the_needed_files_are_fetched_and_then_the_cache_serves_them(on_a_hub, tagger):
    with serving("someone/tagger", {"main": tagger}) as (address, requested):
        folder = Path(on_a_hub(address, "print(locations.find_vocabulary('someone/tagger'))")).parent
        assert {"vocab.txt", "wwm_tf.json"} <= set(os.listdir(folder)) and not (folder / "model.safetensors").exists()
        find = "print(locations.find_weights('someone/tagger').path)"
        assert on_a_hub(address, find) == str(folder / "model.safetensors")
        assert tagger.keys() - set(os.listdir(folder)) == {
            "pytorch_model.bin",
            "bert_config.json",
            "flax_model.msgpack",
        }
        requested.clear()
        assert on_a_hub(address, find) == str(folder / "model.safetensors") and not requested


@pytest.mark.slow
def test_a_model_that_transformers_cached_first_is_fetched_whole(on_a_hub, tagger):
    find = "print(locations.find_weights('someone/tagger').folder)"
    with serving("someone/tagger", {"main": tagger}) as (address, _):
        known = ["config.json", "vocab.txt", "tokenizer_config.json", "model.safetensors"]
        on_a_hub(address, f"[huggingface_hub.hf_hub_download('someone/tagger', name) for name in {known}]")
    assert "To use the cached copy, which may lack files, name /" in on_a_hub(address, find)  # The hub is gone.
    with serving("someone/tagger", {"main": tagger}) as (address, _):
        assert wwm_tf.load(on_a_hub(address, find)).tag("就杭州")[0].text == "杭州"
        assert {"wwm_tf.json", "tagger_head.safetensors"} <= set(os.listdir(on_a_hub(address, find)))


@pytest.mark.slow
def test_a_revision_can_be_named_and_patterns_fetch_all_their_matches(on_a_hub):
    revisions = {"main": {"a-1": b"new"}, "v1.0": {"a-1": b"old", "a-2": b"", "b": b""}}
    with serving("someone/model", revisions) as (address, _):
        for revision in ("v1.0", commit_of("v1.0")):
            folder = Path(on_a_hub(address, f"print(hub.download('someone/model@{revision}', [['c', 'a-*', 'b']]))"))
            assert sorted(os.listdir(folder)) == ["a-1", "a-2"] and (folder / "a-1").read_text() == "old"
        assert "no branch, tag or commit v2 " in on_a_hub(address, "hub.download('someone/model@v2', [['b']])")
        assert "has no b or c" in on_a_hub(address, "hub.download('someone/model', [['b', 'c']])")
        assert "no such model on the hub" in on_a_hub(address, "hub.download('someone/absent', [['b']])")


@pytest.mark.slow
def test_a_hub_that_never_answers_is_given_up_and_the_mirror_is_named(on_a_hub):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        message = on_a_hub(address, "hub.TIMEOUT_SECONDS = 0.2; locations.find_weights('someone/model')")
    assert message.startswith("wwm_tf.errors.UserError: someone/model:") and "timed out" in message
    assert "set HF_ENDPOINT" in message


def downloaded(name):
    try:
        return locations.find_weights(name)
    except UserError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def real():
    return downloaded(NAME)


@pytest.mark.slow
def test_the_real_sentence_model_gives_normalised_means_of_its_first_256_tokens():
    folder = downloaded(name := "sentence-transformers/all-MiniLM-L6-v2").folder
    texts = ["The café opens at 8 o'clock.", "图书馆 [SEP] GPU", "A long text is truncated here. " * 50]
    tokenizer, model = (
        transformers.AutoTokenizer.from_pretrained(folder),
        transformers.AutoModel.from_pretrained(folder),
    )
    with torch.no_grad():
        rows = (tokenizer(text, truncation=True, max_length=256, return_tensors="pt") for text in texts)
        theirs = torch.nn.functional.normalize(torch.cat([model(**row).last_hidden_state.mean(1) for row in rows]))
    np.testing.assert_allclose(wwm_tf.load(name).embed(texts), theirs, atol=1e-5, rtol=0)


@pytest.mark.slow
def test_the_real_model_gives_transformers_hidden_states(real):
    description = Description.read(NAME, real)
    assert 100 not in description.tokenizer().tokenize("我用GPU训练").ids
    model = BertPretrainer(description.config)
    loading.load(model, read_tensors(real), NAME)
    texts = [("图书馆每天早上八点开门。", "学生们在看书。"), ("圖書館", "gpu"), ("全词遮蔽让任务更难。" * 30, "是的。")]
    encoded = transformers.AutoTokenizer.from_pretrained(real.folder)(texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        theirs = transformers.AutoModel.from_pretrained(real.folder)(**encoded, output_hidden_states=True)
    features = {"input_ids": "input_ids", "input_mask": "attention_mask", "segment_ids": "token_type_ids"}
    ours = model.encoder({ours: encoded[name].int().numpy() for ours, name in features.items()})
    is_real = encoded["attention_mask"].bool().numpy()
    for our_layer, their_layer in zip(ours, theirs.hidden_states[1:], strict=True):
        np.testing.assert_allclose(our_layer.numpy()[is_real], their_layer.numpy()[is_real], atol=1e-4, rtol=0)


@pytest.mark.slow
def test_the_real_model_converts_to_the_released_layout_and_back(cli, real, released):
    cli("convert_to_tf", NAME, "released")
    ours, theirs = (tf.train.list_variables(f"{folder}/bert_model.ckpt") for folder in ("released", released))
    assert ours == theirs and len(ours) == 207
    cli("convert_to_pytorch", "released", "bundle")
    original, copy = read_tensors(real), read_tensors(locations.find_weights("bundle"))
    assert original.keys() == copy.keys()
    assert all(original[name].tobytes() == copy[name].tobytes() for name in original)
    assert Path("bundle/vocab.txt").read_bytes() == (released / "vocab.txt").read_bytes()
    assert transformers.AutoTokenizer.from_pretrained("bundle")("一GPU")["input_ids"][1] == 671
    assert cli("fill_mask", "bundle", "中国的首都是北[MASK]。").split()[2] == "京"
    for folder in ("released", "bundle"):
        shutil.rmtree(folder)
