"""Tag schemes, the CRF and the entity scores."""

import itertools
import json

import numpy as np
import pytest
import seqeval.metrics
import seqeval.scheme
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from wwm_tf.errors import UserError
from wwm_tf.modeling.config import BertConfig
from wwm_tf.tasks.tagging.crf import Chain, Crf
from wwm_tf.tasks.tagging.data_set import score_entities
from wwm_tf.text.tags import Entity, Scheme, TagSet, entities_in

BIO, BIOES, BMES = Scheme(), Scheme("I", True, True), Scheme("M", True, True)


@pytest.mark.parametrize(
    ("labels", "predicted", "expected"),
    [
        ("O I-LOC I-PER", "O I-LOC I-PER I-LOC I-LOC", [(1, 2, "LOC"), (2, 3, "PER"), (3, 5, "LOC")]),
        ("O LOC PER", "LOC LOC O PER", [(0, 2, "LOC"), (3, 4, "PER")]),
        ("O B-LOC I-LOC", "I-LOC I-LOC B-LOC I-LOC", [(0, 2, "LOC"), (2, 4, "LOC")]),
        ("X O B-LOC I-LOC [CLS] [SEP] <pad>", "[CLS] B-LOC I-LOC X [SEP] <pad>", [(1, 3, "LOC")]),
        ("O B_LOC I_LOC", "O B_LOC I_LOC", [(1, 3, "LOC")]),
        ("O B-LOC I-LOC L-LOC U-LOC", "B-LOC L-LOC U-LOC", [(0, 2, "LOC"), (2, 3, "LOC")]),
        ("O E-B E-I LOC-B", "E-B E-I LOC-B", [(0, 2, "E"), (2, 3, "LOC")]),
        ("O I-LOC E-LOC", "I-LOC E-LOC E-LOC", [(0, 2, "LOC"), (2, 3, "LOC")]),
        ("B I", "B I B", [(0, 2, "ENTITY"), (2, 3, "ENTITY")]),
    ],
)
def test_a_tagger_from_elsewhere_gives_the_entities_that_its_labels_mean(labels, predicted, expected):
    tags = TagSet(labels := labels.split(), is_strict=False)
    assert tags.entities(map(labels.index, predicted.split())) == [Entity(*entity) for entity in expected]


@pytest.mark.parametrize("labels", ["LABEL_0 LABEL_1", "0 1 2", "NOUN VERB", "O B-LOC PER", "O START-LOC END-LOC"])
def test_labels_that_do_not_show_entities_are_refused(labels):
    with pytest.raises(UserError, match="id2label"):
        TagSet(labels.split())


def test_our_own_taggers_are_read_strictly():
    assert TagSet(["O", "B-LOC", "I-LOC"]).entities([2, 0, 1, 2]) == [Entity(2, 4, "LOC")]


@given(st.lists(st.sampled_from(["O", *(f"{letter}-{kind}" for letter in "BIES" for kind in ("LOC", "ORG"))])))
def test_tags_from_elsewhere_are_read_as_in_seqevals_default_mode(tags):
    theirs = seqeval.metrics.sequence_labeling.get_entities(tags)
    assert entities_in(tags) == [Entity(start, last + 1, kind) for kind, start, last in theirs]


@pytest.mark.parametrize(("scheme", "theirs", "letters"), [(BIO, "IOB2", "BI"), (BIOES, "IOBES", "BIES")])
@given(data=st.data())
def test_scores_are_those_of_seqeval_in_strict_mode(scheme, theirs, letters, data):
    tags = st.sampled_from(["O", *(f"{letter}-{kind}" for letter in letters for kind in ("LOC", "ORG"))])
    rows = data.draw(st.lists(st.lists(st.tuples(tags, tags), min_size=1, max_size=8), min_size=1, max_size=4))
    true, found = ([[pair[side] for pair in row] for row in rows] for side in (0, 1))
    options = {"mode": "strict", "scheme": getattr(seqeval.scheme, theirs), "zero_division": 0}
    expected = [
        getattr(seqeval.metrics, f"{name}_score")(true, found, **options) for name in ("precision", "recall", "f1")
    ]
    ours = score_entities(*([scheme.entities(row) for row in side] for side in (true, found)))
    assert list(ours.metrics.values()) == pytest.approx(expected)
    for row in true:
        entities = seqeval.scheme.Entities([row], options["scheme"]).entities[0]
        assert scheme.entities(row) == [Entity(entity.start, entity.end, entity.tag) for entity in entities]


def test_tags_of_two_types_are_no_entity():
    assert BMES.entities(["B-LOC", "E-ORG"]) == []


@pytest.mark.parametrize("compiled", [False, True])
def test_the_crf_computes_what_addons_did(reference, compiled):
    golden = json.loads((reference / "golden/addons/crf.json").read_text())
    emissions, lengths, tags = (tf.constant(golden[name]) for name in ("potentials", "lengths", "tags"))
    chain = Chain(tf.constant(golden["transitions"]), *tf.zeros([2, emissions.shape[-1]]))

    @tf.function(jit_compile=compiled, autograph=False)
    def compute(emissions):
        likelihoods = chain.log_likelihood(emissions, lengths, tags)
        return likelihoods, chain.log_norm(emissions, lengths), *chain.best_paths(emissions, lengths)

    likelihoods, norms, paths, scores = compute(emissions)
    for ours, name in ((likelihoods, "log_likelihood"), (norms, "log_norm"), (scores, "viterbi_scores")):
        np.testing.assert_allclose(ours, golden[name], atol=2e-5, rtol=0)
    assert [path[:length].tolist() for path, length in zip(paths.numpy(), lengths, strict=True)] == golden[
        "viterbi_paths"
    ]


@pytest.mark.parametrize("seed", range(3))
def test_the_crf_weighs_exactly_the_paths_that_spell_entities(seed):
    labels, generator = ["O", "B-LOC", "M-LOC", "E-LOC", "S-LOC", "B-ORG", "E-ORG"], np.random.default_rng(seed)
    crf = Crf(BertConfig(1), labels)
    for variable in crf.weights:
        variable.assign(generator.normal(size=variable.shape))
    transitions, starts, ends = (variable.numpy() for variable in crf.weights)
    emissions, lengths = (
        3 * generator.normal(size=[4, 4, len(labels)]).astype(np.float32),
        np.array([4, 2, 1, 0], np.int32),
    )
    paths, _ = crf.chain().best_paths(emissions, lengths)
    likelihoods = crf.chain().log_likelihood(emissions, lengths, paths)
    assert likelihoods[3] == 0
    for row, length in enumerate(lengths[:3]):
        scores = {}
        for path in itertools.product(range(len(labels)), repeat=length):
            if BMES.tags(BMES.entities(tags := [labels[tag] for tag in path]), length) == tags:
                steps = transitions[path[:-1], path[1:]].sum() + starts[path[0]] + ends[path[-1]]
                scores[path] = emissions[row, range(length), path].sum() + steps
        assert tuple(paths[row, :length].numpy()) == max(scores, key=scores.get)
        assert likelihoods[row].numpy() == pytest.approx(
            max(scores.values()) - np.logaddexp.reduce([*scores.values()]), abs=2e-5
        )
