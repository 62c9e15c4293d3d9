"""How a classifier's labels become classes, and which rows are scored."""

import json

import numpy as np
import pytest
from helpers import write_lines
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn_metrics

from wwm_tf.errors import UserError
from wwm_tf.readers.data_file import DataFile
from wwm_tf.tasks import prediction_scoring
from wwm_tf.tasks.classification import data_set
from wwm_tf.tasks.classification.head import ClassifierConfig
from wwm_tf.tasks.classification.options import ClassificationOptions
from wwm_tf.tasks.classification.problem import Guess
from wwm_tf.tasks.classification.single_label import SingleLabel


def files_with(**options):
    return data_set.ClassificationFiles(ClassificationOptions(output_dir="out", train_file="train.tsv", **options))


DATA = files_with()
BINARY = ClassifierConfig(("0", "1"), takes_pairs=False)


@pytest.fixture
def labelled(tmp_path):
    def write(labels, texts=None):
        texts = texts or [f"第{number}句" for number in range(len(labels))]
        rows = (json.dumps({"text": text, "label": label}) for text, label in zip(texts, labels, strict=True))
        return DataFile(write_lines(tmp_path / "data.jsonl", rows))

    return write


def labels_of(examples):
    return [example.label for example in examples]


def test_a_class_has_one_spelling(labelled):
    assert labels_of(DATA.read(labelled([0, 0.0, "1.0", 1]), None, True)) == ["0", "0", "1", "1"]
    assert labels_of(DATA.read(labelled([True, "TRUE", "01", 1]), None, True)) == ["TRUE", "TRUE", "01", "1"]
    assert labels_of(DATA.read(labelled(["１", 0, 1, "#VALUE!"]), None, True)) == ["1", "0", "1"]
    for needs_labels in (True, False):
        assert labels_of(DATA.read(labelled([1.0, 0.0]), BINARY, needs_labels)) == ["1", "0"]
    assert labels_of(DATA.read(labelled([1, 0]), ClassifierConfig(("0.0", "1.0")), True)) == ["1.0", "0.0"]


def test_rows_without_a_label_or_a_text_are_left_out_and_counted(labelled, caplog):
    assert labels_of(DATA.read(labelled(["a", float("nan"), None, "-", "", "NaN", "NA"]), None, True)) == ["a", "NA"]
    assert "5 of 7 rows have no label" in caplog.text and "data.jsonl:2" in caplog.text
    assert labels_of(DATA.read(labelled(["+", "-", "+"], ["好", "差", " "]), None, True)) == ["+", "-"]
    assert "1 of 3 rows have no text" in caplog.text
    with pytest.raises(UserError, match="no row has both"):
        DATA.read(labelled([None, "-"]), None, True)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0.4, 4.2, 5, 1.6], "Pass --problem_type=regression"),
        (["油耗", "空间", "油耗,空间"], "data.jsonl:3: '油耗,空间' looks like several labels.*=multi_label"),
        (["油耗 空间", "空间", "油耗"], "several labels"),
        (["油耗、空间", "空间、动力", "动力、油耗"], "several labels"),
        ([f"类{number // 2}" for number in range(10_000)], "5,000 labels in 10,000 rows"),
    ],
)
def test_labels_that_are_not_classes_need_confirming(labelled, labels, message):
    with pytest.raises(UserError, match=f"{message}.*--labels=all"):
        DATA.read(labelled(labels), None, True)
    assert len(files_with(labels="all").read(labelled(labels), None, True)) == len(labels)


@pytest.mark.parametrize(
    "labels", [["good", "very good", "very bad", "bad"], ["体育|足球", "体育|篮球"], ["A, B", "C"]]
)
def test_a_class_may_have_a_name_of_several_words(labelled, labels):
    assert labels_of(DATA.read(labelled(labels), None, True)) == labels


def test_the_labels_are_shown_in_the_models_order(labelled, caplog):
    caplog.set_level("INFO")
    data = files_with(labels="2,10,1")
    assert data.new_head(data.read(labelled([1, 2, 10]), None, True), None).labels == ("2", "10", "1")
    assert "3 labels: 2, 10, 1." in caplog.text


@pytest.mark.parametrize(
    ("labels", "reason"), [([1, 1], "every label is '1'"), ([1, 7], "data.jsonl:2: the label '7'")]
)
def test_a_test_file_that_is_not_scored_says_why(labelled, caplog, labels, reason):
    assert labels_of(DATA.read(labelled(labels), BINARY, False)) == [None, None]
    assert "is not scored, because" in caplog.text and reason in caplog.text


def test_an_empty_text_gets_a_null_result_and_only_whole_rows_are_scored(labelled, tmp_path, caplog):
    file = labelled([0, None, 1, 0], ["", "一般", "很好", "很差"])
    examples = DATA.read(file, BINARY, False)
    assert "1 of 4 rows have no text" in caplog.text
    guesses = [Guess(label, np.eye(2)[int(label)]) for label in "1010"]
    assert DATA.score(examples, guesses).metrics["eval_accuracy"] == 1
    written = DATA.prediction_files(examples, guesses, BINARY)
    predictions, table = ("".join(written[name]).splitlines() for name in ("predictions.jsonl", "test_results.tsv"))
    assert json.loads(predictions[0]) == {"text": "", "label": None, "probability": None}
    assert table == ["nan\tnan", "1\t0", "0\t1", "1\t0"]
    predicted = DataFile(write_lines(tmp_path / "predictions.jsonl", predictions))
    assert prediction_scoring.score(file, predicted, {}).metrics["eval_accuracy"] == 1
    with pytest.raises(UserError, match="for another kind of task"):
        prediction_scoring.score(file, predicted, {"task_name": "drcd"})


def test_too_many_probabilities_are_refused(labelled, monkeypatch):
    monkeypatch.setattr(data_set, "MAX_PROBABILITIES", 5)
    with pytest.raises(UserError, match="3 rows times 2 labels is over the limit"):
        DATA.read(labelled([0, 1, 0]), BINARY, False)


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("abcd")), min_size=1))
def test_macro_f1_is_that_of_scikit_learn(pairs):
    wanted, predicted = zip(*pairs, strict=True)
    expected = sklearn_metrics.f1_score(wanted, predicted, average="macro", zero_division=0)
    assert SingleLabel().score(wanted, predicted).metrics["eval_macro_f1"] == pytest.approx(expected)
