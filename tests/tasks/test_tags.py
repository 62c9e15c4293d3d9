"""Tag schemes, the files that hold them, the CRF and the entity scores."""

import itertools
import json

import numpy as np
import pytest
import seqeval.metrics
import seqeval.scheme
import tensorflow as tf
from examples import column_lines, sentences
from helpers import write_lines
from hypothesis import given
from hypothesis import strategies as st

from wwm_tf.errors import UserError
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.crf import Chain, Crf
from wwm_tf.readers.data_file import DataFile
from wwm_tf.tasks.tagging import metrics
from wwm_tf.tasks.tagging.sentences import TaggedSentence, read_sentences
from wwm_tf.text.tags import Entity, Scheme

BIO, BIOES, BMES = Scheme(), Scheme("I", True, True), Scheme("M", True, True)
TAGGED = [*sentences(3), ('在 "杭,州";1O', [Entity(3, 6, "LOC"), Entity(9, 10, "PER")])]
LINES = column_lines(TAGGED)


@pytest.fixture
def read(tmp_path):
    def read(lines, needs_entities=True, encoding="utf-8", newline="\n"):
        path = write_lines(tmp_path / "data", lines, encoding, newline)
        return read_sentences(DataFile(path, encoding.removesuffix("-sig")), needs_entities)

    return read


def as_csv(line):
    token, tag = line[:1], line[2:]
    return ",".join(['"' + token.replace('"', '""') + '"' if token and token in ',"' else token, tag])


def cluener(text, entities):
    label = {}
    for entity in entities:
        mentions = label.setdefault(entity.type, {})
        mentions.setdefault(text[entity.start : entity.end], []).append([entity.start, entity.end - 1])
    return {"text": text, "label": label}


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        (LINES, {}),
        (LINES[:-1], {"encoding": "utf-8-sig", "newline": "\r\n"}),
        (column_lines(TAGGED, BIO, "\t"), {"encoding": "gb18030"}),
        (column_lines(TAGGED, BIOES, "  "), {"encoding": "utf-16"}),
        ([line.strip() for line in LINES], {}),
        ([line[:2] + line[2:3].lower() + line[3:].replace("-", "_") for line in LINES], {}),
        (["人名和地名", "", "char tag", *(line + " " if line else "\t\n" for line in LINES)], {}),
        (
            [
                "-DOCSTART- O",
                "",
                *(line and f"{line[0]}\tn\t{line[2:]}" if line[:1] != " " else line for line in LINES),
            ],
            {},
        ),
        (["word,tag", *map(as_csv, LINES)], {}),
        ([line and f"{number}\t{line}" for number, line in enumerate(column_lines(TAGGED, BIO, "\t"))], {}),
        (
            [
                "sentence_id,words,labels",
                *(f"{n},{as_csv(x)}" for n, s in enumerate(TAGGED) for x in column_lines([s])[:-1]),
            ],
            {},
        ),
        ([json.dumps(cluener(*sentence)) for sentence in TAGGED], {}),
        (
            [json.dumps({"text": text, "label": [[e.start, e.end, e.type] for e in found]}) for text, found in TAGGED],
            {},
        ),
        ([json.dumps({"tokens": list(text), "ner_tags": BIO.tags(found, len(text))}) for text, found in TAGGED], {}),
    ],
)
def test_every_way_of_saving_gives_the_same_sentences(read, lines, options):
    assert read(lines, **options) == [TaggedSentence(text, tuple(entities)) for text, entities in TAGGED]


def test_weibos_position_numbers_are_not_text(read):
    lines = ["10\tO", "21\tO", "杭10\tB-GPE.NAM", "州11\tI-GPE.NAM"]
    assert read(lines) == [TaggedSentence("12杭州", (Entity(2, 4, "GPE.NAM"),))]
    assert read([*lines, *lines, "好\tO", " 0\tO"])[0].text == "12杭州12杭州好 "
    assert read(["2008 B-TIME", "年 I-TIME"]) == [TaggedSentence("2008年", (Entity(0, 5, "TIME"),))]


def test_a_file_for_prediction_needs_no_tags(read):
    expected = [TaggedSentence("我住杭州"), TaggedSentence("去 B 站")]
    assert read(["我住杭州", "", "去 B 站"], False) == expected
    assert read([*"我住杭州", "", *"去 B 站"], False) == expected
    assert read(["text", "我住杭州", "去 B 站"], False) == expected
    assert read(["char", *(f"{character}\t" for character in "我住杭州"), "\t", *"去 B 站"], False) == expected
    for lookalike in (["小林的血型是 O"], ["美军 出动 了 B-52"], ["小林的血型是 O", "阿明的血型也是 O"]):
        assert read(lookalike, False) == list(map(TaggedSentence, lookalike))
    assert read(['{"text": "我住杭州"}', '{"text": "去 B 站"}'], False) == expected


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["杭 B-LOC", "州 I-LOC", "的", "了 O"], "data:3: expected a character and its tag"),
        (["杭", "州 B-LOC", "的 O"], "data:1: expected"),
        (["杭 B-LOC", "州 X-LOC", "的 O"], "data:2: expected"),
        (["杭 I-LOC", "州 I-LOC"], "data:1: the tags of this"),
        (["我住杭州"], "has no tags"),
        (['{"text": "杭州", "entities": []}', '{"text": "杭州"}'], 'data:2: has no "entities"'),
        (
            ['{"text": "在杭州", "entities": [{"start": 1, "end": 2, "type": "LOC", "text": "杭州"}]}'],
            "data:1: '杭州' is not at",
        ),
        (['{"text": "杭州", "entities": [{"start": 0}]}'], "data:1: each entity needs"),
        (['{"tokens": ["杭", "州"], "tags": [1, 2]}'], "data:1"),
    ],
)
def test_a_bad_row_names_its_line(read, lines, message):
    with pytest.raises(UserError) as raised:
        read(lines)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("name", "count", "entities", "start"),
    [
        ("resume_ner/dev.char.bmes", 463, 1497, "吴重阳，"),
        ("peopledaily/dev.txt", 4631, 6181, "中共中央"),
        ("weibo_ner/weiboNER_2nd_conll.dev", 270, 389, "口腔溃疡"),
        ("cluener/dev.json", 1343, 3072, "彭小军认"),
    ],
)
def test_each_real_file_is_read_whole(reference, name, count, entities, start):
    read = read_sentences(DataFile(str(reference / "data" / name)), True)
    assert (len(read), sum(len(sentence.entities) for sentence in read), read[0].text[:4]) == (count, entities, start)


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
    ours = metrics.score(*([scheme.entities(row) for row in side] for side in (true, found)))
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
