"""A model from another program computes here what it computes there, or is refused."""

import random
import zipfile

import numpy as np
import pytest
import torch
import transformers
from helpers import read_records, unmasked_ids
from transformers_folders import edit_json, plain_tokenizer, random_text, save_model, save_random_tokenizer

import wwm_tf
from wwm_tf.checkpoints import sentence_pooling
from wwm_tf.checkpoints.opening import open_model
from wwm_tf.io import files

TEXTS = ["杭州新冠 abc", "Cov", "病毒" * 20]


def folder_of(path, architecture="BertModel", **settings):
    plain_tokenizer().save_pretrained(path)
    return save_model(path, architecture, len(plain_tokenizer()), **settings)


def their_output(folder, model, *texts, **options):
    with torch.no_grad():
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        return model(**tokenizer(*texts, truncation=True, return_tensors="pt", **options))


@pytest.mark.parametrize("seed", range(6))
def test_a_random_classifier_gives_the_probabilities_of_transformers(tmp_path, seed):
    generator = random.Random(seed)
    settings = {
        "hidden_act": ["gelu", "gelu_new", "relu", "silu", "gelu_python", "gelu_accurate"][seed],
        "layer_norm_eps": generator.choice([1e-12, 0.01]),
        "num_labels": generator.choice([2, 5]),
    }
    family = "Ernie" if seed < 2 else "Bert"
    size = save_random_tokenizer(tmp_path, generator) + generator.choice([0, 7])
    model = save_model(tmp_path, f"{family}ForSequenceClassification", size, seed, use_task_id=seed == 0, **settings)
    if seed % 2:
        (tmp_path / "model.safetensors").unlink()
        model.save_pretrained(tmp_path, max_shard_size=2000)
    pairs = [(random_text(generator), "a" + random_text(generator)) for _ in range(4)]
    ours = [[*result.probabilities.values()] for result in wwm_tf.load(tmp_path).classify(*zip(*pairs, strict=True))]
    theirs = [their_output(tmp_path, model, *pair).logits[0].softmax(0) for pair in pairs]
    np.testing.assert_allclose(ours, theirs, atol=2e-5)


def test_a_tagger_gives_the_entities_of_the_pipeline(tmp_path):
    folder_of(tmp_path, "BertForTokenClassification", id2label=dict(enumerate(["O", "B-A", "I-A", "B-B", "I-B"])))
    text = "abc 杭州新冠 cov 12，核酸"
    found = transformers.pipeline("token-classification", str(tmp_path), aggregation_strategy="simple")(text)
    expected = [(entity["start"], entity["end"], entity["entity_group"]) for entity in found]
    assert expected and [(item.start, item.end, item.type) for item in wwm_tf.load(tmp_path).tag(text)] == expected


@pytest.mark.parametrize(
    "pooling",
    [
        sentence_pooling.Pooling("cls", max_length=24),
        sentence_pooling.Pooling("mean", normalizes=True, prompt="核酸，", max_length=10),
        sentence_pooling.Pooling("max", max_length=24),
    ],
)
def test_a_sentence_model_is_pooled_as_its_folder_says(tmp_path, pooling):
    model = folder_of(tmp_path)
    pooling.write(str(tmp_path), 8, pooling.max_length)
    expected = []
    for text in TEXTS:
        states = their_output(tmp_path, model, pooling.prompt + text, max_length=pooling.max_length)[0][0].numpy()
        vector = {"cls": states[0], "mean": states.mean(0), "max": states.max(0)}[pooling.mode]
        expected.append(vector / np.linalg.norm(vector) if pooling.normalizes else vector)
    np.testing.assert_allclose(wwm_tf.load(tmp_path).embed(TEXTS), expected, atol=2e-5)


def test_pooling_is_read_from_a_zip_and_kept_in_our_own_folder(tmp_path):
    folder_of(source := tmp_path / "source")
    edit_json(source / "1_Pooling/config.json", pooling_mode_cls_token=True, pooling_mode_mean_tokens=False)
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        for path in source.rglob("*"):
            archive.write(path, path.relative_to(tmp_path))
    description = open_model(str(tmp_path / "model.zip")).description
    assert description.settings.pooling == sentence_pooling.Pooling("cls", max_length=24)
    description.write(str(tmp_path))
    assert description.settings.read(str(tmp_path)) == description.settings


@pytest.mark.parametrize(
    ("modules", "config", "message"),
    [
        (["Pooling", "Dense", "Normalize"], {}, "the modules Transformer, Pooling, Dense"),
        (["Pooling"], {"pooling_mode": "lasttoken"}, "lasttoken pooling"),
        (["Pooling"], {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": True}, "cls and mean pooling"),
    ],
)
def test_sentence_vectors_that_need_another_step_are_refused(tmp_path, modules, config, message):
    folder_of(tmp_path)
    listed = ", ".join(f'{{"path": "1_{kind}", "type": "models.{kind}"}}' for kind in ["Transformer", *modules])
    (tmp_path / "modules.json").write_text(f"[{listed}]")
    edit_json(tmp_path / "1_Pooling/config.json", **config)
    with pytest.raises(wwm_tf.UserError, match=message):
        wwm_tf.load(tmp_path).embed("杭州")


def test_num_labels_gives_the_number_of_unnamed_labels(tmp_path):
    model = folder_of(tmp_path, "BertForSequenceClassification", num_labels=3)
    edit_json(tmp_path / "config.json", id2label=None, label2id=None, num_labels=3)
    expected = their_output(tmp_path, model, "杭州").logits[0].softmax(0).tolist()
    assert wwm_tf.load(tmp_path).classify("杭州").probabilities == pytest.approx(
        dict(zip("012", expected, strict=True)), abs=1e-5
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"problem_type": "regression"}, "a head for regression with several outputs"),
        ({"architectures": ["BertForRanking"]}, "a head of BertForRanking"),
        ({"id2label": {0: "好", 1: "好"}}, "share a name"),
        ({"architectures": None}, "a head with the tensors output_weights"),
    ],
)
def test_a_head_that_is_not_supported_is_refused_but_its_encoder_can_be_trained(tmp_path, change, message):
    folder_of(tmp_path, "BertForSequenceClassification")
    edit_json(tmp_path / "config.json", **change)
    with pytest.raises(wwm_tf.UserError, match=message):
        wwm_tf.load(tmp_path)
    assert open_model(str(tmp_path), needs_head=False).description.settings.head is None


def test_a_bundle_that_transformers_has_rewritten_is_read_as_it_is_now(tmp_path):
    folder_of(tmp_path)
    config = tmp_path / "config.json"
    edit_json(
        tmp_path / "wwm_tf.json",
        format_version=1,
        segmenter="ltp",
        max_seq_length=9,
        exported={"config.json": files.digest(str(config))},
    )
    config.write_bytes(config.read_bytes().replace(b"\n", b"\r\n"))
    assert open_model(str(tmp_path)).description.settings.max_seq_length == 9
    folder_of(tmp_path, "BertForSequenceClassification", id2label={0: "差", 1: "好"})
    assert open_model(str(tmp_path)).description.settings.head.labels == ("差", "好")


@pytest.mark.slow
def test_added_tokens_survive_data_creation_pre_training_and_conversion(cli):
    tokenizer = plain_tokenizer()
    tokenizer.add_tokens(["新冠病毒"])
    tokenizer.save_pretrained("source")
    save_model("source", "BertForPreTraining", len(tokenizer))
    with open("corpus.txt", "w", encoding="utf-8") as stream:
        stream.write("新冠病毒。\n杭州新冠病毒。\n\n" * 8)
    create = {"input_file": "corpus.txt", "max_seq_length": 16, "dupe_factor": 1}
    cli("create_pretraining_data", vocab_file="source", output_file="records", **create)
    assert (unmasked_ids(read_records("records")) == len(tokenizer) - 1).any(axis=1).all()
    train = {"input_file": "records", "init_checkpoint": "source", "output_dir": "trained", "train_batch_size": 2}
    cli("run_pretraining", "--do_train", num_train_steps=1, **train)
    assert "Nothing is left" in cli("run_pretraining", "--do_train", num_train_steps=1, **train)
    cli("convert_to_tf", "trained", "released")
    assert wwm_tf.load("released").tokenizer.tokenize("新冠病毒").ids.tolist() == [len(tokenizer) - 1]
