"""A bundle gives in transformers what the model gives here, or it plainly has no head. The weights are random."""

import importlib.util
import json
import random
import runpy
from pathlib import Path

import pytest
import transformers
from examples import BAD, CONFIG, FILLER, GOOD, VOCABULARY
from helpers import ROOT

import wwm_tf
from wwm_tf import catalog
from wwm_tf.checkpoints import google_format, tokenizer_json, transformers_heads
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.settings import Settings
from wwm_tf.modeling import weights
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.execution import PLAIN
from wwm_tf.tasks.classification.head import ClassifierConfig
from wwm_tf.tasks.question_answering.head import AnswerHeadConfig
from wwm_tf.tasks.tagging.head import TaggerConfig
from wwm_tf.text.tags import Entity, Scheme, entities_in
from wwm_tf.text.vocabulary import Vocabulary
from wwm_tf.variants.markbert.markers import PLAIN_MARKER, Markers
from wwm_tf.variants.markbert.variant import MarkBert

LENGTH = 16
BMES = ("O", "B-LOC", "M-LOC", "E-LOC", "S-LOC")


def save(head, markers=None):
    """Writes the folder "model", and returns its name."""
    config = BertConfig(**CONFIG | {"vocab_size": len(VOCABULARY) + 1})
    settings = Settings(True, max_seq_length=LENGTH, head=head, variants=(MarkBert(markers),) if markers else ())
    description = Description("model", config, Vocabulary((*VOCABULARY.entries, PLAIN_MARKER)), settings)
    weights.randomize(model := catalog.task_of(head).model(description, PLAIN), 0, 0.3)
    Path("model").mkdir()
    description.write("model")
    google_format.write("model/bert_model.ckpt", {name: item.numpy() for name, item in weights.by_name(model).items()})
    return "model"


def random_texts(count, seed):
    generator, parts = random.Random(seed), [*FILLER, "2019", "Blue", " ", "，", "[SEP]", "龘", "é", "\u200b"]
    return ["好" + "".join(generator.choices(parts, k=generator.randint(0, 24))) for _ in range(count)]


def test_a_classifier_keeps_its_trained_length_and_cuts_pairs_alike(cli):
    head = ClassifierConfig((GOOD, BAD), pair_truncation="transformers")
    assert f"truncation=True, so that it reads at most {LENGTH}" in cli("convert_to_pytorch", save(head), "bundle")
    model, pipeline = wwm_tf.load("model"), transformers.pipeline("text-classification", model="bundle")
    firsts, seconds = random_texts(30, 0), random_texts(30, 1)
    pairs = [{"text": first, "text_pair": second} for first, second in zip(firsts, seconds, strict=True)]
    ours, theirs = model.classify(firsts) + model.classify(firsts, seconds), pipeline(firsts + pairs, truncation=True)
    assert [item["label"] for item in theirs] == [item.label for item in ours]
    assert [item["score"] for item in theirs] == pytest.approx([item.probability for item in ours], abs=1e-5)


@pytest.mark.parametrize("says_yes_or_no", [False, True])
@pytest.mark.slow
def test_answer_py_gives_our_answers_with_the_saved_threshold(cli, says_yes_or_no):
    head = AnswerHeadConfig(True, says_yes_or_no, 5, 4, 3, null_score_diff_threshold=-4.0)
    assert ("answers yes or no" in cli("convert_to_pytorch", save(head), "bundle")) == says_yes_or_no
    assert Path("bundle/head.safetensors").exists() == says_yes_or_no
    answerer = runpy.run_path("bundle/answer.py")["QuestionAnswerer"]("bundle")
    questions, passages = random_texts(30, 0), [*random_texts(29, 1), ""]
    ours = [(item.text, item.start, item.end) for item in wwm_tf.load("bundle").answer(questions, passages)]
    assert [(item["answer"], item["start"], item["end"]) for item in map(answerer, questions, passages)] == ours
    assert 1 < [text for text, _, _ in ours].count("") < 30
    answerer.settings["null_score_diff_threshold"] = 0
    assert [item["answer"] for item in map(answerer, questions, passages)] != [text for text, _, _ in ours]


@pytest.mark.parametrize("scheme", [Scheme(), Scheme("I", True, True), Scheme("M", True, True)])
def test_renamed_tags_spell_the_same_entities(scheme):
    generator = random.Random(0)
    for _ in range(100):
        edges = sorted(generator.sample(range(12), 6))
        entities = [Entity(*edges[at : at + 2], generator.choice(["A", "B-C"])) for at in generator.sample(range(5), 3)]
        tags = TaggerConfig(tuple(scheme.tags(entities, 12))).transformers_labels()
        assert {tag[0] for tag in tags} <= set("BIO") and entities_in(tags) == sorted(entities)


@pytest.mark.parametrize(
    ("head", "markers", "cause"),
    [
        (TaggerConfig(BMES, "crf"), None, "no class for a CRF"),
        (TaggerConfig(BMES, "bigru_crf", 4), None, "no class for a bigru_crf head"),
        (ClassifierConfig((GOOD, BAD)), Markers(), "word markers"),
    ],
)
def test_a_head_that_cannot_go_over_is_kept_apart(cli, head, markers, cause):
    output = cli("convert_to_pytorch", save(head, markers), "bundle")
    assert cause in output and "the same token ids and hidden states." in output
    config = json.loads(Path("bundle/config.json").read_text())
    assert config["architectures"] == ["BertModel"] and "id2label" not in config
    _, report = transformers.AutoModel.from_pretrained("bundle", output_loading_info=True)
    assert not report["unexpected_keys"]
    method = "classify" if markers else "tag"
    ours, copy = (getattr(wwm_tf.load(folder), method)(random_texts(3, 0)) for folder in ("model", "bundle"))
    assert ours == copy


def test_the_crf_of_0_3_0_is_kept_apart(cli):
    assert "train it further" in cli("convert_to_pytorch", ROOT / "tests/released/0.3.0/run_ner", "bundle")


@pytest.mark.parametrize(
    ("head", "fault", "named"),
    [
        (ClassifierConfig((GOOD, BAD)), "length", "text-classification results"),
        (AnswerHeadConfig(), "length", "answer.py:QuestionAnswerer results"),
        (TaggerConfig(BMES), "words", "token ids"),
        (TaggerConfig(BMES), "tags", "token-classification results"),
    ],
)
def test_the_check_refuses_a_bundle_that_gives_other_results(cli, monkeypatch, head, fault, named):
    write, entries = tokenizer_json.write, transformers_heads.config_entries
    in_bmes = {"id2label": dict(enumerate(BMES)), "label2id": {label: index for index, label in enumerate(BMES)}}
    module, name, faulty = {
        "length": (tokenizer_json, "write", lambda *given: write(*given[:3], 48, head)),
        "words": (tokenizer_json, "write", lambda *given: write(*given[:4], None)),
        "tags": (transformers_heads, "config_entries", lambda *given: entries(*given) | in_bmes),
    }[fault]
    monkeypatch.setattr(module, name, faulty)
    assert named in cli.fails("convert_to_pytorch", save(head), "bundle")
    assert not Path("bundle").exists()


def test_without_transformers_only_the_read_back_is_claimed(cli, monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name, *rest: name != "torch" and find_spec(name, *rest))
    output = cli("convert_to_pytorch", save(TaggerConfig(BMES)), "bundle")
    assert "were read back" in output and "not run in transformers, because that needs `pip install torch`" in output
