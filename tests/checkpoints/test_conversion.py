import json
import os
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from helpers import MASK, TINY_CONFIG, VOCABULARY, assert_same_tensors, snapshot

import wwm_tf
from wwm_tf.checkpoints import google_format, locations, names, pytorch_format
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.opening import read_tensors
from wwm_tf.serving.fill_mask import MaskFiller

TEXT = "我用GPU训练，今晚[MASK]雨[MASK]。"


def filled(path, top_k=5):
    return wwm_tf.load(path).fill_mask(TEXT, top_k)


def ids_of(path, text=TEXT):
    description = Description.read(str(path), locations.find_weights(str(path)))
    return MaskFiller(description).row(text)["input_ids"].tolist()


def weights_of(path):
    tensors = read_tensors(locations.find_weights(str(path)))
    return {name: tensors[name] for name in names.without_optimizer_state(tensors)}


def save_variant(tiny, folder, change):
    """The tiny model's folder, with `change` applied to its tensors."""
    shutil.copytree(tiny.model, folder, ignore=shutil.ignore_patterns("model.ckpt*", "checkpoint"))
    google_format.write(f"{folder}/bert_model.ckpt", change(weights_of(tiny.model)))
    return folder


def assert_transformers_agrees(folder, ours):
    encoded = transformers.AutoTokenizer.from_pretrained(folder)(TEXT, return_tensors="pt")
    assert encoded["input_ids"][0].tolist() == ids_of(ours)
    model, report = transformers.AutoModelForMaskedLM.from_pretrained(folder, output_loading_info=True)
    assert not report["missing_keys"] and not report["mismatched_keys"]
    best = model(**encoded).logits[encoded["input_ids"] == MASK].softmax(-1).topk(5)
    for candidates, ids, probabilities in zip(filled(ours), best.indices, best.values, strict=True):
        assert [item.token for item in candidates] == [VOCABULARY.token(index) for index in ids]
        assert [item.probability for item in candidates] == pytest.approx(probabilities.tolist(), rel=1e-4)


def test_the_bundle_loads_in_transformers_whatever_its_name(cli, tiny):
    output = cli("convert_to_pytorch", tf_checkpoint_path=tiny.model, pytorch_dump_path="my-roberta-wwm")
    assert "computes the same token ids, hidden states and fill-mask results" in output
    assert {"pytorch_model.bin", "bert_config.json", "vocab.txt", "config.json"} <= set(os.listdir("my-roberta-wwm"))
    model, report = transformers.AutoModel.from_pretrained("my-roberta-wwm", output_loading_info=True)
    assert type(model) is transformers.BertModel and not report["missing_keys"]
    assert_transformers_agrees("my-roberta-wwm", tiny.model)

    plain = transformers.BertForPreTraining(transformers.BertConfig.from_json_file("my-roberta-wwm/bert_config.json"))
    plain.load_state_dict(torch.load("my-roberta-wwm/pytorch_model.bin", weights_only=True), strict=True)
    activation = plain.bert.encoder.layer[0].intermediate.intermediate_act_fn
    assert float(activation(torch.tensor(1.0))) == pytest.approx(0.84119, abs=1e-5)


def test_a_round_trip_is_bit_exact(cli, tiny):
    cli("convert_to_pytorch", tiny.model, "bundle")
    cli("convert_to_tf", "bundle", "released")
    cli("convert_to_pytorch", "released", "again")
    assert_same_tensors(weights_of("released"), weights_of(tiny.model))
    assert {p.name: c for p, c in snapshot("again").items()} == {p.name: c for p, c in snapshot("bundle").items()}
    assert Path("released/bert_config.json").read_text() == (tiny.model / "bert_config.json").read_text()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_model_that_transformers_saved_keeps_its_erf_gelu(cli, dtype):
    torch.manual_seed(0)
    model = transformers.BertForMaskedLM(transformers.BertConfig(**TINY_CONFIG))
    torch.nn.init.normal_(model.cls.predictions.bias)
    model.to(dtype).save_pretrained("theirs")
    VOCABULARY.write("theirs/vocab.txt")
    assert "has no pooler" in cli("convert_to_tf", "theirs", "released")
    cli("convert_to_pytorch", "released", "bundle")
    assert json.loads(Path("bundle/config.json").read_text())["hidden_act"] == "gelu"
    assert_transformers_agrees("bundle", "theirs")
    for name, tensor in safetensors.torch.load_file("bundle/model.safetensors").items():
        assert torch.equal(tensor, model.state_dict()[name].float())


@pytest.mark.slow
def test_every_way_to_name_a_checkpoint_gives_the_same_model(cli, tiny):
    cli("convert_to_tf", tiny.model, "released")
    cli("convert_to_pytorch", tiny.model, "bundle")
    with zipfile.ZipFile("released.zip", "w") as archive:
        for path in Path("released").iterdir():
            archive.write(path, f"chinese_wwm/{path.name}")
            archive.writestr(f"__MACOSX/chinese_wwm/._{path.name}", "")
    prefix, expected = "released/bert_model.ckpt", filled(tiny.model)
    for path in (
        *("released", "released/", prefix, f"{prefix}.index", f"{prefix}.data-00000-of-00001", "released.zip"),
        *("bundle", "bundle/pytorch_model.bin", "bundle/model.safetensors"),
    ):
        assert filled(path) == expected, path
        assert Path(locations.find_vocabulary(path)).read_bytes() == tiny.vocab.read_bytes(), path


def test_older_pytorch_names(tiny, tmp_path):
    expected = {name: tensor for name, tensor in weights_of(tiny.model).items() if name.startswith("bert/")}
    state = {"embeddings.position_ids": torch.arange(32)}
    for name, tensor in (names.to_pytorch(*item) for item in expected.items()):
        name = name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta")
        state["module." + name.removeprefix("bert.")] = torch.tensor(tensor)
    torch.save(state, tmp_path / "pytorch_model.bin")
    assert_same_tensors(weights_of(tmp_path), expected)


@pytest.mark.slow
def test_a_choice_not_to_lower_case_is_saved_exported_and_obeyed(cli, tiny):
    text = {"input_file": tiny.corpus, "vocab_file": tiny.model, "max_seq_length": 16}
    cli("create_pretraining_data", do_lower_case=False, output_file="r", **text)
    cli("run_pretraining", "--do_train", input_file="r", init_checkpoint=tiny.model, output_dir="m", num_train_steps=1)
    cli("convert_to_pytorch", "m", "bundle")
    assert VOCABULARY.ids["gpu"] in ids_of(tiny.model)
    assert VOCABULARY.ids["gpu"] not in ids_of("bundle")
    assert_transformers_agrees("bundle", "m")


def test_fill_mask(cli, tiny):
    lines = cli("fill_mask", tiny.model, TEXT, top_k=3).splitlines()
    assert [line.split()[2::2] for line in lines] == [[item.token for item in mask] for mask in filled(tiny.model, 3)]
    assert ids_of(tiny.model, "今晚[MASK]雨").count(MASK) == 1
    assert "no [MASK]" in cli.fails("fill_mask", tiny.model, "今晚有雨")
    assert "length 40 is beyond the model's 32" in cli.fails("fill_mask", tiny.model, "雨" * 37 + "[MASK]")


def test_a_missing_or_untrained_head_is_said_and_never_invented(cli, tiny):
    save_variant(tiny, "headless", lambda tensors: {n: t for n, t in tensors.items() if n.startswith("bert/")})
    assert "has no masked-LM head" in cli.fails("fill_mask", "headless", TEXT)
    assert "has no masked-LM head" in cli("convert_to_pytorch", "headless", "bundle")
    assert not [name for name in torch.load("bundle/pytorch_model.bin") if name.startswith("cls")]

    def reset(tensors):
        vectors = [name for name in tensors if name.startswith(names.MASKED_LM) and tensors[name].ndim == 1]
        return tensors | {name: np.full_like(tensors[name], name.endswith("gamma")) for name in vectors}

    assert "untrained" in cli.fails("fill_mask", save_variant(tiny, "untrained", reset), TEXT)
    assert "never trained" in cli("convert_to_pytorch", "untrained", "bundle")


def test_damaged_models_are_named_and_nothing_is_written(cli, tiny):
    cli("convert_to_pytorch", tiny.model, "good")
    shutil.make_archive("whole", "zip", "good")
    for index, (source, name, expected) in enumerate(
        [
            (tiny.model, "model.ckpt-4.data-00000-of-00001", "cut short"),
            (tiny.model, "model.ckpt-4.index", "cut short"),
            (tiny.model, "bert_config.json", "not valid JSON"),
            ("good", "model.safetensors", "cut short"),
            ("good", "pytorch_model.bin", "cut short"),
            (".", "whole.zip", "cut short"),
        ]
    ):
        shutil.copytree(source, f"../damaged{index}")
        path = Path(f"../damaged{index}/{name}")
        path.write_bytes(path.read_bytes()[:200])
        message = cli.fails("convert_to_pytorch", path.parent if name.endswith("json") else path, "bundle")
        assert f"damaged{index}/{name[:9]}" in message and expected in message, message
    Path("shallow.json").write_text(json.dumps(TINY_CONFIG | {"num_hidden_layers": 1}))
    assert sorted(os.listdir()) == ["good", "shallow.json", "whole.zip"]
    assert "Only the first 1" in cli("convert_to_pytorch", tiny.model, "shallow", bert_config_file="shallow.json")


def test_loading_runs_no_code(cli, tiny):
    class Payload:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    shutil.copytree(tiny.model, "model", ignore=shutil.ignore_patterns("model.ckpt*"))
    Path("model/pytorch_model.bin").write_bytes(pickle.dumps({"weight": Payload()}, protocol=2))
    assert "pytorch_model.bin" in cli.fails("fill_mask", "model", TEXT)
    assert not os.path.exists("ran")


def test_a_wrong_copy_is_caught_and_another_model_is_not_overwritten(cli, tiny, monkeypatch):
    shutil.copytree(tiny.model, "model")
    assert "already holds a model" in cli.fails("convert_to_pytorch", tiny.model, "model")
    write = pytorch_format.write
    monkeypatch.setattr(pytorch_format, "write", lambda to, tensors, _: write(to, {n: -t for n, t in tensors.items()}))
    assert "did not read back" in cli.fails("convert_to_pytorch", tiny.model, "bundle")
    assert not os.path.exists("bundle")


def test_a_bundle_is_replaced_only_while_it_is_unchanged(cli, tiny):
    for _ in range(2):
        cli("convert_to_pytorch", tiny.model, "bundle")
    for command in ("convert_to_pytorch", "convert_to_tf"):
        assert "would replace" in cli.fails(command, "bundle", "./bundle/")
    transformers.AutoModelForSequenceClassification.from_pretrained("bundle").save_pretrained("bundle")
    fine_tuned = snapshot("bundle")
    assert "already holds a model" in cli.fails("convert_to_pytorch", tiny.model, "bundle")
    assert snapshot("bundle") == fine_tuned


def test_a_folder_with_only_a_tokenizer_json_has_its_vocabulary(cli, tiny):
    cli("convert_to_pytorch", tiny.model, "bundle")
    for kind in (transformers.AutoTokenizer, transformers.AutoModelForMaskedLM):
        kind.from_pretrained("bundle").save_pretrained("theirs")
    Path("theirs/vocab.txt").unlink(missing_ok=True)
    assert filled("theirs") == filled(tiny.model)
    cli("convert_to_tf", "theirs", "released")
    assert Path("released/vocab.txt").read_bytes() == tiny.vocab.read_bytes()


def test_a_config_flag_replaces_a_broken_config_and_keeps_the_weights_gelu(cli, tiny):
    shutil.copytree(tiny.model, "model")
    Path("model/bert_config.json").write_text("{")
    Path("config.json").write_text(json.dumps(TINY_CONFIG | {"model_type": "bert", "hidden_act": "gelu"}))
    cli("convert_to_pytorch", "model", "bundle", bert_config_file="config.json")
    assert json.loads(Path("bundle/config.json").read_text())["hidden_act"] == "gelu_new"
