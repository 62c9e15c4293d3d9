"""Fine-tuned heads in transformers, and back."""

from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from examples import BAD, GOOD, column_lines, reviews, sentences, write_model, write_task_files
from helpers import assert_same_tensors, read_json_lines, write_lines

import wwm_tf
from wwm_tf.checkpoints import loading, locations, names
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.opening import read_tensors
from wwm_tf.text.tags import Entity

TEXT = "小林去한 Blue Lab了，好吃"


@pytest.fixture
def convert(cli, tmp_path):
    """Trains a little and converts."""

    def convert(runner, **flags):
        cli(runner, output_dir="model", **write_task_files(tmp_path)[runner] | write_model("new") | flags)
        output = cli("convert_to_pytorch", "model", "bundle")
        cli("convert_to_tf", "bundle", "back")
        assert_same_tensors(weights_of("back"), weights_of("model"))
        assert described("back").settings.to_dict() == described("model").settings.to_dict()
        return output

    return convert


def described(folder):
    return Description.read(folder, locations.find_weights(folder))


def weights_of(folder):
    tensors = read_tensors(locations.find_weights(folder))
    return {name: tensors[name] for name in names.without_optimizer_state(tensors)}


def in_transformers(auto_class, *texts, **options):
    model, report = auto_class.from_pretrained("bundle", output_loading_info=True)
    assert not report["missing_keys"] and not report["unexpected_keys"]
    encoded = transformers.AutoTokenizer.from_pretrained("bundle")(*texts, return_tensors="pt", **options)
    with torch.no_grad():
        return model.config, encoded, model(**encoded)


@pytest.mark.slow
def test_a_classifier(cli, convert):
    assert "label probabilities" in convert("run_classifier")
    config, _, outputs = in_transformers(transformers.AutoModelForSequenceClassification, TEXT)
    assert config.id2label == {0: GOOD, 1: BAD}
    Path("bundle/wwm_tf.json").unlink()  # Now it is any model that transformers saved.
    for model in ("model", "bundle"):
        cli("run_classifier", init_checkpoint=model, predict_file=write_lines("new.txt", [TEXT]), output_dir="out")
        ours = np.log(np.loadtxt("out/test_results.tsv"))
        np.testing.assert_allclose(outputs.logits[0].log_softmax(0), ours, atol=1e-4)
        assert read_json_lines("out/predictions.jsonl")[0]["label"] in (GOOD, BAD)


@pytest.mark.slow
def test_a_classifier_trains_as_it_does_in_transformers(cli, convert):
    convert("run_classifier", **write_model("still", hidden_dropout_prob=0, attention_probs_dropout_prob=0))
    flags = {"train_file": "train.tsv", "train_batch_size": 20, "learning_rate": 0.001, "warmup_proportion": 0}
    cli("run_classifier", init_checkpoint="bundle", output_dir="more", num_train_epochs=3, optimizer="adamw", **flags)

    model = transformers.AutoModelForSequenceClassification.from_pretrained("bundle").train()
    texts, labels = zip(*reviews(20), strict=True)
    batch = transformers.AutoTokenizer.from_pretrained("bundle")(list(texts), padding=True, return_tensors="pt")
    moments = {name: torch.zeros(2, *weight.shape) for name, weight in model.named_parameters()}
    for step in range(3):
        model.zero_grad()
        model(**batch, labels=torch.tensor([model.config.label2id[label] for label in labels])).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for name, weight in model.named_parameters():  # BERT's Adam, which PyTorch lacks.
            mean, square = moments[name][0].lerp_(weight.grad, 0.1), moments[name][1].lerp_(weight.grad**2, 0.001)
            decay = 0.01 * ("bias" not in name and "LayerNorm" not in name)
            weight.data -= 0.001 * (1 - step / 3) * (mean / (square.sqrt() + 1e-6) + decay * weight.data)
    theirs = dict(names.to_google(name, weight.detach().numpy()) for name, weight in model.named_parameters())
    assert_same_tensors(weights_of("more"), theirs, 1e-4)


@pytest.mark.slow
def test_a_question_answering_model(convert):
    assert "answers" in convert("run_squad")
    _, encoded, outputs = in_transformers(transformers.AutoModelForQuestionAnswering, "哪里？", TEXT)
    model, _ = loading.load_whole(described("model"), weights_of("model"))
    theirs = {"input_ids": "input_ids", "input_mask": "attention_mask", "segment_ids": "token_type_ids"}
    ours = model({name: encoded[other].int().numpy() for name, other in theirs.items()})
    np.testing.assert_allclose(torch.stack([outputs.start_logits, outputs.end_logits], -1), ours, atol=1e-4)


@pytest.mark.slow
def test_the_default_tagger_finds_the_same_entities_in_the_pipeline(convert):
    """It has a CRF and BMES tags, and one of its entities has a capital and digits."""

    def tagged(count, seed):
        return [(text.replace("青山镇", "B52"), entities) for text, entities in sentences(count, seed)]

    convert(
        "run_ner",
        train_file=write_lines("latin.bmes", column_lines(tagged(48, 0))),
        eval_file=None,
        num_train_epochs=12,
        crf_lr_multiplier=10,
    )
    head = described("model").settings.head
    assert (head.head, head.has_character_loss) == ("crf", True) and "M-LOC" in head.labels
    texts, expected = zip(*tagged(20, 1), strict=True)
    assert any("B52" in text for text in texts)
    pipeline = transformers.pipeline("token-classification", model="bundle", aggregation_strategy="simple")
    for ours, theirs, wanted in zip(wwm_tf.load("bundle").tag(texts), pipeline(list(texts)), expected, strict=True):
        assert [Entity(item.start, item.end, item.type) for item in ours] == wanted
        assert [Entity(item["start"], item["end"], item["entity_group"]) for item in theirs] == wanted


def test_a_classifier_that_google_fine_tuned(cli, reference):
    golden = reference / "golden/google"
    paths = {"bert_config_file": golden / "pretrained/bert_config.json", "vocab_file": golden / "pretrained/vocab.txt"}
    cli("convert_to_pytorch", golden / "classifier/model.ckpt-20", "bundle", **paths)
    texts = (golden / "classifier/data/test.tsv").read_text("utf-8").splitlines()[2].split("\t")[3:]
    _, _, outputs = in_transformers(transformers.AutoModelForSequenceClassification, *texts)
    np.testing.assert_allclose(
        outputs.logits[0].softmax(0), np.loadtxt(golden / "classifier/test_results.tsv")[1], atol=2e-5
    )
