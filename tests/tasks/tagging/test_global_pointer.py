"""Nested entities: the windows, the scores and the loss, and the whole path from a file to an export."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from examples import CONFIG, VOCABULARY, sentences, write_model
from helpers import write_lines
from hypothesis import given, settings
from hypothesis import strategies as st
from replicas import without_plots

import wwm_tf
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.settings import Settings
from wwm_tf.errors import UserError
from wwm_tf.modeling import weights
from wwm_tf.modeling.config import BertConfig
from wwm_tf.readers.data_file import DataFile
from wwm_tf.tasks.tagging.data_set import TaggingFiles
from wwm_tf.tasks.tagging.head import PointerConfig
from wwm_tf.tasks.tagging.options import TaggingOptions
from wwm_tf.tasks.tagging.pointer.model import GlobalPointer
from wwm_tf.tasks.tagging.pointer.processor import PointerProcessor
from wwm_tf.tasks.tagging.pointer.windows import Windows
from wwm_tf.tasks.tagging.tagged_tokens import TaggedSentence
from wwm_tf.text.tags import Entity


def described(head=None, length=16, **changes):
    return Description("", BertConfig(**CONFIG | changes), VOCABULARY, Settings(max_seq_length=length, head=head))


def nested(count, seed):
    """Each 青山镇 also holds a hill, and each 小林 is a name as well as a person."""
    for text, entities in sentences(count, seed):
        inner = {"青山镇": "HILL", "小林": "NAME"}
        more = [Entity(e.start, e.start + 2, kind) for e in entities if (kind := inner.get(text[e.start : e.end]))]
        yield TaggedSentence(text, tuple(sorted([*entities, *more])))


def write(path, tagged):
    rows = ({"text": one.text, "label": [[e.start, e.end, e.type] for e in one.entities]} for one in tagged)
    return write_lines(path, map(json.dumps, rows))


def files_with(**options):
    return TaggingFiles(TaggingOptions(output_dir="out", train_file="unused", **options))


def test_the_default_head_depends_on_how_many_entities_nest():
    inner, flat = (
        TaggedSentence("青山镇", (Entity(0, 2, "A"), Entity(0, 3, "B"))),
        TaggedSentence("山", (Entity(0, 1, "A"),)),
    )
    head = files_with().new_head([inner] * 6, described())
    assert (head, head.longest_entity) == (PointerConfig(("A", "B")), 3)
    assert files_with(head="global_pointer").new_head([flat], described()) == PointerConfig(("A",))
    for training, options in [([inner] * 5, {}), ([inner] * 6 + [flat] * 2000, {}), ([inner] * 6, {"head": "crf"})]:
        assert files_with(**options).new_head(training, described()).head == "crf"
    assert files_with().new_head([inner] * 6, described(num_hidden_layers=0)).head == "bilstm_crf"
    with pytest.raises(UserError, match="needs BERT"):
        files_with(head="global_pointer").new_head([flat], described(num_hidden_layers=0))


@settings(max_examples=40)
@given(st.lists(st.integers(1, 2), max_size=90), st.integers(8, 30), st.integers(1, 4))
def test_every_span_up_to_the_longest_entity_is_whole_in_a_window(token_counts, room, longest):
    first_tokens = np.cumsum([0, *token_counts])[:-1]
    windows = Windows.over(first_tokens, room, longest)
    for start in range(len(token_counts)):
        end = min(start + longest, len(token_counts))
        judge = windows.judge_of(start, end)
        assert windows.firsts[judge] <= start and end <= windows.ends[judge]
        assert first_tokens[end - 1] - first_tokens[windows.firsts[judge]] < room


def test_targets_that_are_predicted_exactly_give_back_each_entity_once(caplog):
    text = "的 了" + "杭州" * 20
    entities = sorted(
        [Entity(0, 3, "A"), *(Entity(n, n + size, "AB"[size % 2]) for n in range(3, 33) for size in (1, 10))]
    )
    processor = PointerProcessor(described(PointerConfig(("A", "B"), longest_entity=10)), None)
    rows, decode = processor.encode(
        [TaggedSentence(text, (*entities, Entity(3, 30, "A")), place="x:1"), TaggedSentence(" ")]
    )
    assert "x:1: this is the first of 1 entities that are too long" in caplog.text
    batch, outputs = rows.batch(), []
    for row in zip(batch["entity_types"], batch["entity_starts"], batch["entity_ends"], strict=True):
        outputs.append({"best_scores": np.zeros([14, 2]), "best_spans": np.zeros([14, 2], int)})
        for kind, start, end in zip(*row, strict=True):
            if end:
                outputs[-1]["best_scores"][start, kind], outputs[-1]["best_spans"][start, kind] = (
                    1,
                    (end - 1) * 2 + kind,
                )
    assert decode(outputs) == [entities, []]


def test_the_scores_and_the_loss_follow_their_formulas():
    description = described(PointerConfig(("A", "B"), margin=6.0))
    weights.randomize(model := GlobalPointer(description), 0, 0.2)
    tensors = {name: variable.numpy() for name, variable in weights.by_name(model).items()}
    examples = [
        TaggedSentence("我住青山镇", (Entity(0, 1, "A"), Entity(2, 4, "A"), Entity(2, 5, "B"))),
        TaggedSentence("好吃"),
    ]
    rows, decode = PointerProcessor(description, None).encode(examples)
    batch = tf.nest.map_structure(tf.constant, rows.batch(np.arange(3)))
    outputs, losses, found = model.forward(batch, None), [], []
    for example, states in zip(examples, model.encoder(batch)[-1].numpy(), strict=False):
        size = len(example.text)
        projected = states[1 : size + 1] @ tensors["pointer/dense/kernel"] + tensors["pointer/dense/bias"]
        edges = projected @ tensors["output_weights"].T + tensors["output_bias"]
        turns = np.exp(1j * np.arange(size)[:, None] * 10_000 ** (-np.arange(32) / 32))
        q, k = ((half[:, :32] + 1j * half[:, 32:]) * turns for half in np.split(projected, 2, axis=1))
        scores = {
            Entity(i, j + 1, name): (q[i] @ k[j].conj()).real / 8 + edges[i, t] + edges[j, 2 + t]
            for t, name in enumerate("AB")
            for i in range(size)
            for j in range(i, size)
        }
        sums = {(name, is_true): 0 for name in "AB" for is_true in (False, True)}
        for span, score in scores.items():
            is_true = span in (example.entities or ())
            sums[span.type, is_true] += np.exp(-score if is_true else score)
        losses.append(np.log1p([*sums.values()]).sum())
        found.append(sorted(span for span, score in scores.items() if score > -6))
    np.testing.assert_allclose(outputs["loss"], [*losses, 0], rtol=1e-5)  # The last example only fills the batch.
    assert model.sums(batch, None)["task_loss"].numpy() == pytest.approx(sum(losses), rel=1e-5)
    assert any(found) and decode([{name: x[row].numpy() for name, x in outputs.items()} for row in range(2)]) == found


def test_cmeee_is_read_as_published_and_none_of_its_entities_is_lost(reference, caplog):
    data = files_with(task_name="cmeee")
    training = data.read(DataFile(str(reference / "data/cmeee/dev.json")), None, True)
    assert len(training) == 750
    head = data.new_head(training, described())
    rows, _ = PointerProcessor(described(head, 256, max_position_embeddings=512), None).encode(training)
    assert (head.head, len(head.labels), head.longest_entity) == ("global_pointer", 9, 91)
    assert len(rows) > 750 and "too long" not in caplog.text


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Returns the flags of a run in which many sentences need two windows, and its folder. Tests only read it."""
    folder = tmp_path_factory.mktemp("pointer")
    flags = write_model(folder / "new", hidden_dropout_prob=0.02) | {"train_file": write(folder / "t", nested(128, 0))}
    flags |= {"max_seq_length": 11, "num_train_epochs": 25, "learning_rate": 0.0007}
    with without_plots():
        wwm_tf.finetune("tagging", output_dir=folder / "model", **flags)
    return flags, folder / "model"


def entities_of(results):
    return [tuple(Entity(item.start, item.end, item.type) for item in found) for found in results]


@pytest.mark.slow
def test_it_finds_nested_entities_in_every_form_of_the_model(cli, trained):
    folder, dev = trained[1], list(nested(12, 1))
    texts, expected = [one.text for one in dev], [one.entities for one in dev]
    model = wwm_tf.load(folder)
    assert model.labels == ("HILL", "LOC", "NAME", "PER")
    assert entities_of(model.tag(texts)) == expected
    assert [item.text for item in model.tag("的青山镇了是" * 9)] == ["青山", "青山镇"] * 9
    assert model.evaluate(write("dev.jsonl", dev))["f1"] == 1
    cli("run_ner", init_checkpoint=folder, predict_file="dev.jsonl", output_dir="out")
    assert "1.0000" in cli("score", "dev.jsonl", "out/predictions.jsonl").splitlines()[-1]

    assert "no class for a global_pointer head" in cli("convert_to_pytorch", folder, "bundle")
    cli("export", folder, "served")
    for copy in ("bundle", "served/quantized"):
        assert entities_of(wwm_tf.load(copy).tag([*texts, "", "的"])) == [*expected, (), ()]
    served = tf.saved_model.load("served/saved_model").signatures["tag"](**model.inputs(["的青山镇了", "是"]))
    assert np.argwhere(served["span_scores"] > 0).tolist() == [[0, 0, 1, 2], [0, 1, 1, 3]]


@pytest.mark.slow
def test_the_same_command_finds_its_own_run(cli, trained):
    flags, folder = trained
    assert "Resuming from" in cli("run_ner", output_dir=shutil.copytree(folder, "copy"), **flags)
