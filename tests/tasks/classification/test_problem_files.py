"""How files with several labels or with scores, and CLUE's files, are read and scored. It needs no model."""

import json

import numpy as np
import pytest
from examples import CONFIG, VOCABULARY
from helpers import write_lines
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics, preprocessing

from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.settings import Settings
from wwm_tf.errors import UserError
from wwm_tf.modeling.config import BertConfig
from wwm_tf.readers.columns import ColumnOptions
from wwm_tf.readers.data_file import DataFile
from wwm_tf.tasks import prediction_scoring
from wwm_tf.tasks.classification.data_set import ClassificationFiles
from wwm_tf.tasks.classification.head import ClassifierConfig, MultiLabelConfig, RegressorConfig
from wwm_tf.tasks.classification.multi_label import MultiLabel
from wwm_tf.tasks.classification.options import ClassificationOptions
from wwm_tf.tasks.classification.problem import Guess
from wwm_tf.tasks.classification.processor import ClassificationProcessor
from wwm_tf.tasks.classification.regression import Regression

MULTI, SCORES = {"problem_type": "multi_label"}, {"problem_type": "regression"}


@pytest.fixture(autouse=True)
def collected(tmp_path, monkeypatch):
    """Replaces the shared fixture, whose collection would take longer than these tests."""
    monkeypatch.chdir(tmp_path)


def files_with(**options):
    return ClassificationFiles(ClassificationOptions(output_dir="out", train_file="unused", **options))


def rows_with(labels):
    return DataFile.of_rows("rows", [{"text": f"第{n}句", "label": label} for n, label in enumerate(labels)])


def labels_in(file, head=None, needs_labels=True, **options):
    return [example.label for example in files_with(**options).read(file, head, needs_labels)]


@pytest.mark.parametrize(
    ("written", "options"),
    [
        ([["b", "a"], ["c"], []], {}),
        ([["b", " a", "a"], "c", ""], {}),
        (['["a", "b"]', "['c']", "[]"], {}),
        (["['a' 'b']", "['c']", "[]"], {}),
        (["{'a', 'b'}", "{'c'}", ""], {}),
        ([{"choices": ["a", "b"]}, "c", []], {}),
        (["a， b", "c,", ""], MULTI),
        (["a；b", "c", ""], {"label_separator": ";"}),
        (["a\u3000 b", "c", ""], {"label_separator": " "}),
        (["a##b", "c", ""], {"label_separator": "##"}),
        ([[1, 1, 0], [0.0, 0.0, 1.0], [False] * 3], {"labels": "a,b,c"}),
        (["[1 1 0]", "[0. 0. 1.]", "0,0,0"], {"labels": "a,b,c"}),
    ],
    ids=str,
)
def test_several_labels_may_be_written_in_many_ways(written, options):
    assert labels_in(rows_with([*written, None, "N/A"]), **options) == [("a", "b"), ("c",), ()]


def test_each_label_may_have_a_column():
    file = DataFile(write_lines("wide.csv", ["text,Price,油耗", "又贵又费油,1,TRUE", "很贵,1.0,", "不错,0E+00,0"]))
    assert labels_in(file, label_column="Price, 油耗") == [("Price", "油耗"), ("Price",), ()]
    with pytest.raises(UserError, match="has no column 空间"):
        labels_in(file, label_column="Price,空间")
    write_lines("wide.csv", ["text,a,b", "很贵,1,2"])
    with pytest.raises(UserError, match=r"wide\.csv:2: column b has '2'"):
        labels_in(file, label_column="a,b")
    write_lines("wide.csv", ["text,a,b"])
    with pytest.raises(UserError, match="has a header, but no rows"):
        labels_in(file, label_column="a,b")


def test_column_numbers_count_the_files_own_columns():
    file = DataFile(write_lines("wide.csv", ["Price,油耗,正文,标题,备注", "1,1,又贵又费油,甲,乙", "0,1,费油,丙,丁"]))
    examples = files_with(label_column="1,2", text_column="3").read(file, None, True)
    assert [(item.text, item.label) for item in examples] == [("又贵又费油", ("price", "油耗")), ("费油", ("油耗",))]
    head = MultiLabelConfig(("Price", "油耗"))
    assert labels_in(file, head, label_column="1,2", text_column="3") == [("Price", "油耗"), ("油耗",)]
    with pytest.raises(UserError, match="name the same column"):
        labels_in(file, label_column="Price,油耗", text_column="2")


def test_a_list_in_a_cell_is_read_as_in_json():
    lists = [["价格"], ["油耗"], [], {"choices": ["价格"]}, [{"id": 3}]]
    assert labels_in(rows_with(map(str, lists))) == labels_in(rows_with(lists)) == ["价格", "油耗", "价格", "3"]
    assert labels_in(rows_with(["[1]", "[笑]"]), ClassifierConfig(("[1]", "[笑]"))) == ["[1]", "[笑]"]


def test_numbered_labels_are_not_taken_for_zeros_and_ones():
    assert labels_in(rows_with([[0, 1], [0, 1], [2]])) == [("0", "1"), ("0", "1"), ("2",)]
    assert labels_in(rows_with([[0, 1], []]), MultiLabelConfig(("0", "1", "2"))) == [("0", "1"), ()]


def test_a_field_that_first_appears_late_is_not_dropped():
    def file(name):
        return DataFile.of_rows("rows", [*[{"text": "好"}] * 1001, *({"text": "好", name: value} for value in "ab")])

    head = ClassifierConfig(("a", "b"))
    assert labels_in(file("label"), head, False)[-3:] == [None, "a", "b"]
    with pytest.raises(UserError, match='row 1002: has a "text_pair"'):
        labels_in(file("text_pair"), head, False)


def test_lists_choose_multi_label_and_the_model_remembers_its_separator():
    data = files_with()
    assert data.new_head(data.read(rows_with([[2, 10], [1]]), None, True), None) == MultiLabelConfig(("1", "2", "10"))
    assert data.deciding_metric == "eval_micro_f1"
    assert labels_in(rows_with([["a"], ["b"]])) == ["a", "b"]
    assert labels_in(rows_with([[0, 1, 1], [1, 0, 0]])) == [("1", "2"), ("0",)]
    data = files_with(label_separator="|")
    head = data.new_head(data.read(rows_with(["a|b", "a"]), None, True), None)
    assert labels_in(rows_with(["b|a", "b"]), head) == [("a", "b"), ("b",)]


@pytest.mark.parametrize(
    ("written", "options", "message"),
    [
        (["a|b", "a", "b"], MULTI, r"row 1: 'a\|b' looks like several labels.*--label_separator"),
        (["0 1 0", "1 1 0"], MULTI, "--label_separator"),
        ([{"a": 1, "b": 0}], MULTI, "row 1: cannot read"),
        ([{"价格": 1}, {"油耗": True}], MULTI, "row 1: cannot read"),
        ([{"价格": 1}, {"油耗": 1}], {}, "row 1: .* looks like several labels"),
        ([[1, 0, 1], [0, 1, 1], [1, 2, 0]], {}, "row 3: has '2', where a 0 or a 1"),
        ([[1, 0], [0, 1], [2, 0]], {}, "row 3: has '2'"),
        ([[0, 1, 1], [1, 0, -1], [-1, 0, 0]], {}, "row 2: has '-1'"),
        ([[0, 1, 1], [1, 0, 0], [1]], {}, "row 3: has 1 zeros and ones"),
        ([[0.2, 0.8], [1, 0]], {}, "look like scores"),
        ([[0, 1, 1], [1, 0, 0], [1, 0]], {}, "row 3: has 2 zeros and ones, but there are 3"),
        ([["a", "b"], ["c"]], {"labels": "a,b"}, "row 2: the label 'c' is not one of the model's"),
        ([["a"], ["a", "b"]], {"problem_type": "single_label"}, "--problem_type=multi_label"),
        ([1, "3,5"], SCORES, "row 2: the score '3,5' is not a plain number"),
        ([1, "1e999"], SCORES, "beyond the limit"),
        ([1, [1, 2]], SCORES, "not a plain number"),
        (range(200), {}, "--problem_type=regression for scores"),
        ([1], SCORES | {"label_separator": ";"}, "--label_separator is for multi_label"),
        ([1], SCORES | {"task_name": "tnews"}, "--task_name is for single_label"),
        ([1], SCORES | {"labels": "a,b"}, "--labels has no effect"),
    ],
    ids=str,
)
def test_labels_and_flags_that_do_not_fit_are_refused(written, options, message):
    with pytest.raises(UserError, match=message):
        labels_in(rows_with(written), **options)


def test_a_model_of_another_kind_is_refused():
    with pytest.raises(UserError, match="ask for --problem_type=multi_label, but the model has one of 2 labels"):
        files_with(label_threshold=0.3).stored_head(ClassifierConfig(("a", "b")))


def test_zero_is_a_score_and_a_missing_value_is_not():
    assert labels_in(rows_with([0, "３.５", "-1e-1", None, "", "NaN"]), **SCORES) == [0, 3.5, -0.1]


@pytest.mark.parametrize(
    "lines",
    [
        ["甲\t乙\t4.5", "丙\t丁\t0"],
        ["1\t甲\t乙\t4.5", "2\t丙\t丁\t0"],
        ["4.5\t甲\t乙", "0\t丙\t丁"],
        ["index\tyear\tsentence1\tsentence2\tScore", "0\t2012\t甲\t乙\t4.5", "1\t2012\t丙\t丁\t0"],
    ],
)
def test_the_column_of_scores_is_found(lines):
    examples = files_with(**SCORES).read(DataFile(write_lines("pairs.tsv", lines)), None, True)
    assert [(item.text, item.text_b, item.label) for item in examples] == [("甲", "乙", 4.5), ("丙", "丁", 0)]


def test_a_column_of_scores_is_not_guessed_among_two_and_row_numbers_are_not_scores():
    with pytest.raises(UserError, match="both score and label could be the score"):
        labels_in(DataFile.of_rows("rows", [{"text": "好", "label": 1, "score": 0.9}]), **SCORES)
    numbered = DataFile(write_lines("new.tsv", ["1\t甲\t乙", "2\t丙\t丁"]))
    assert labels_in(numbered, RegressorConfig(takes_pairs=True), False) == [None, None]
    with pytest.raises(UserError, match="--problem_type=regression"):
        labels_in(DataFile(write_lines("pairs.tsv", [f"第{n}句\t另{n}句\t{n / 8}" for n in range(30)])))


@pytest.mark.parametrize(
    ("head", "labels", "outputs", "expected"),
    [
        (MultiLabelConfig(("b", "a")), [[1, 1], [0, 0], [0, 1]], [[0.6, 0.9], [0.7, 0.1], [0.2, 0.8]], 6 / 7),
        (RegressorConfig(), [0, 1, 3], [[1], [0], [2]], 0.5),
    ],
)
def test_a_file_of_predictions_gets_the_same_scores(head, labels, outputs, expected):
    data, truth = files_with(), rows_with([*labels, None])
    examples = data.read(truth, head, False)
    problem = Regression() if isinstance(head, RegressorConfig) else MultiLabel()
    guesses = [Guess(problem.decide(head, row), row) for row in np.float32([*outputs, outputs[0]])]
    scores = data.score(examples, guesses)
    assert scores.metrics[data.deciding_metric] == pytest.approx(expected)
    lines = "".join(data.prediction_files(examples, guesses, head)["predictions.jsonl"]).splitlines()
    assert prediction_scoring.score(truth, DataFile(write_lines("predictions.jsonl", lines)), {}) == scores


@pytest.mark.parametrize("names", ["01", "012", ""])
@pytest.mark.parametrize("as_vectors", [False, True])
def test_predicted_labels_may_be_called_0_and_1(names, as_vectors):
    vectors = [[1, 1, 0][: len(names) or 2], [0, 0, 0][: len(names) or 2]]
    rows = (
        {"text": f"第{n}句", "labels": labels, "probabilities": dict.fromkeys(names, 0.5)}
        for n, labels in enumerate(vectors if as_vectors else [["1", "0"], []])
    )
    predicted = DataFile(write_lines("predictions.jsonl", map(json.dumps, rows)))
    assert {*prediction_scoring.score(rows_with(vectors), predicted, {}).metrics.values()} == {1}


def test_positions_are_not_named_in_the_order_in_which_labels_are_predicted():
    predicted = DataFile(write_lines("predictions.jsonl", [json.dumps({"text": "第0句", "labels": ["b", "a"]})]))
    with pytest.raises(UserError, match="order of the labels"):
        prediction_scoring.score(rows_with([[1, 0]]), predicted, {})


NAMES = st.sets(st.sampled_from("abcd")).map(sorted).map(tuple)


@settings(max_examples=20)
@given(st.lists(st.tuples(NAMES, NAMES)))
def test_multi_label_metrics_are_those_of_scikit_learn(pairs):
    wanted, predicted = zip(*pairs, (("a",), ("b",)), strict=True)
    binarizer = preprocessing.MultiLabelBinarizer().fit(wanted + predicted)
    sides = binarizer.transform(wanted), binarizer.transform(predicted)
    expected = [metrics.f1_score(*sides, average=average) for average in ("micro", "macro")]
    ours = MultiLabel().score(wanted, predicted).metrics
    assert [*ours.values()] == pytest.approx([*expected, metrics.accuracy_score(*sides)])


@settings(max_examples=20)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(-9, 9))))
def test_regression_metrics_are_those_of_scipy(pairs):
    sides = [*zip(*pairs, (0, 1), (1, 0), strict=True)]
    expected = [stats.spearmanr(*sides)[0], stats.pearsonr(*sides)[0], metrics.mean_squared_error(*sides)]
    assert [*Regression().score(*sides).metrics.values()] == pytest.approx(expected, abs=1e-9)
    assert Regression().score(sides[0], [1] * len(sides[0])).metrics["eval_spearman"] == 0


PAIR = {"sentence1": "甲", "sentence2": "乙"}
TARGET = {"span1_text": "小林", "span1_index": 2, "span2_text": "他", "span2_index": 0}


@pytest.mark.parametrize(
    ("name", "fields", "labels", "texts", "classes"),
    [
        ("tnews", {"sentence": "甲", "keywords": "乙"}, {"label": "102", "label_desc": "news"}, ("甲", None), 15),
        ("iflytek", {"sentence": "甲"}, {"label": "8", "label_des": "交通"}, ("甲", None), 119),
        ("afqmc", PAIR, {"label": "1"}, ("甲", "乙"), 2),
        ("ocnli", PAIR, {"level": "easy", "label": "neutral", "label0": None, "genre": "gov"}, ("甲", "乙"), 3),
        ("cmnli", PAIR, {"label": "entailment"}, ("甲", "乙"), 3),
        ("csl", {"abst": "丙", "keyword": ["甲", "乙"]}, {"label": "0"}, ("甲 乙", "丙"), 2),
        ("wsc", {"target": TARGET, "text": "他是小林"}, {"label": "true"}, ("[他]是_小林_", None), 2),
    ],
)
def test_clue_is_read_as_published_and_the_model_remembers_how(name, fields, labels, texts, classes):
    train = write_lines("train.json", map(json.dumps, [fields | labels, fields | labels | {"label": "-"}]))
    data = files_with(task_name=name)
    (example,) = data.read(DataFile(train), None, True)
    assert (example.text, example.text_b, example.label) == (*texts, labels["label"])
    head = data.new_head([example], None)
    assert len(head.labels) == classes
    (example,) = files_with().read(DataFile(write_lines("test.json", [json.dumps({"id": 0} | fields)])), head, False)
    assert (example.text, example.text_b, example.label) == (*texts, None)
    description = Description("", BertConfig(**CONFIG), VOCABULARY, Settings(max_seq_length=16, head=head))
    assert [*ClassificationProcessor(description, None).each_input(DataFile("test.json"), ColumnOptions(), 9)] == [
        example
    ]


def test_a_wsc_span_must_be_where_its_row_says():
    with pytest.raises(UserError, match="row 1: '小林' is not at span1_index 2"):
        labels_in(
            DataFile.of_rows("rows", [{"target": TARGET, "text": "他就是小林", "label": "true"}]), task_name="wsc"
        )


@pytest.mark.parametrize(
    ("name", "folder", "sizes", "classes"),
    [
        ("tnews", "fewclue/tnews", [1185, 1098], 15),
        ("csl", "fewclue/csl", [160, 160], 2),
        ("wsc", "fewclue/cluewsc", [160, 159], 2),
        ("stsb", "sts_b", [5231, 1458], 1),
        (None, "car_topics", [5000, 1000], 10),
    ],
)
def test_real_data_sets_are_found_and_read_whole(reference, name, folder, sizes, classes):
    options = ClassificationOptions(
        output_dir="out", do_train=True, data_dir=str(reference / "data" / folder), task_name=name
    )
    data = ClassificationFiles(options)
    head = data.new_head(training := data.read(options.file("train"), None, True), None)
    assert [len(training), len(data.read(options.file("eval"), head, True))] == sizes
    assert len(head.labels) == classes
