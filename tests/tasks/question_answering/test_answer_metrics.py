"""The scorers of CMRC 2018 and CJRC, against scores worked out from their rules and against naive versions."""

import json
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wwm_tf.tasks.question_answering import metrics
from wwm_tf.tasks.question_answering.questions import Question, ReferenceAnswer

CMRC_DELETES = "-:_*^/\\~`+=，。：？！“”；’《》·、「」（）－～『』"


@pytest.mark.parametrize(
    ("prediction", "references", "exact", "f1"),
    [
        (" 《西湖》。", ["西湖"], 1, 1),
        ("西湖" + CMRC_DELETES, ["西湖"], 1, 1),
        ("西湖……", ["西湖"], 0, 2 * 2 / (3 + 2)),  # An ellipsis stays.
        ("杭州的西湖区", ["杭州西湖区"], 0, 2 * 3 / (6 + 5)),  # Only the longest common run counts.
        ("湖西", ["西湖"], 0, 2 * 1 / (2 + 2)),
        ("Blue Lab公司", ["blue lab"], 0, 2 * 2 / (4 + 2)),
        ("1-2号", ["12号"], 1, 1),  # Deleted punctuation does not split a token.
        ("2008年", ["2009年"], 0, 2 * 1 / (2 + 2)),
        ("30%", ["30"], 0, 2 * 1 / (2 + 1)),  # NLTK makes the percent sign a token.
        ("西湖", ["太湖", "西湖区", "苏州"], 0, 2 * 2 / (2 + 3)),
        ("", [""], 1, 0),
    ],
)
def test_cmrc_cases(prediction, references, exact, f1):
    assert metrics.cmrc_score(prediction, references) == pytest.approx((exact, f1))


@pytest.mark.parametrize(
    ("prediction", "references", "exact", "f1"),
    [
        ("湖西", ["西湖"], 0, 1),  # The order of the characters does not matter to F1.
        ("1,200 元。", ["1200元"], 1, 1),
        ("人人人", ["人民"], 0, 2 * 1 / (3 + 2)),
        ("yes", ["YES"], 1, 1),
        ("NO", ["YES"], 0, 0),
        ("", [""], 1, 1),
        ("", ["西湖"], 0, 0),
        ("西湖", [""], 0, 0),
        ("西湖", ["西湖", "太湖", ""], 2 / 3, (1 / 2 + 1 + 1) / 3),  # Each reference is left out in turn.
    ],
)
def test_cjrc_cases(prediction, references, exact, f1):
    assert metrics.cjrc_score(prediction, references) == pytest.approx((exact, f1))


def naive_cmrc(prediction, reference):
    def tokens(text):
        text = "".join(character for character in text.lower().strip() if character not in CMRC_DELETES)
        return text, "".join(f" {c} " if "\u4e00" <= c <= "\u9fa5" else c for c in text).split()

    (text, ours), (other_text, theirs) = tokens(prediction), tokens(reference)
    runs = [ours[start:end] for start in range(len(ours)) for end in range(start + 1, len(ours) + 1)]
    shared = [len(run) for run in runs for start in range(len(theirs)) if theirs[start : start + len(run)] == run]
    return text == other_text, 2 * max(shared) / (len(ours) + len(theirs)) if shared else 0


def naive_cjrc(prediction, reference):
    ours, theirs = ("".join(filter(str.isalnum, text.lower())) for text in (prediction, reference))
    if not (ours and theirs):
        return ours == theirs, ours == theirs
    shared = sum(min(ours.count(character), theirs.count(character)) for character in set(ours))
    return ours == theirs, 2 * shared / (len(ours) + len(theirs))


_ANSWERS = st.text("西湖区aA1 ，-", max_size=6)


@given(_ANSWERS, st.lists(_ANSWERS, min_size=2, max_size=3))
def test_any_answer_scores_as_in_the_naive_versions(prediction, references):
    columns = zip(*(naive_cmrc(prediction, reference) for reference in references), strict=True)
    assert metrics.cmrc_score(prediction, references) == pytest.approx([float(max(column)) for column in columns])
    columns = zip(*(naive_cjrc(prediction, reference) for reference in references), strict=True)
    means = [statistics.fmean(max(c[:out] + c[out + 1 :]) for out in range(len(c))) for c in columns]
    assert metrics.cjrc_score(prediction, references) == pytest.approx(means)


def test_the_reports():
    domains = {"1": "civil", "2": "civil", "3": "criminal"}
    asked = [Question(name, "哪里？", "西湖区", (ReferenceAnswer("西湖"),), domain) for name, domain in domains.items()]
    predictions = {"1": "西湖", "2": "西湖区"}  # They score 1 and 0.8, and the missing one 0.
    cmrc, cjrc = (json.loads(metrics.score(name, asked, predictions, "a.json").report) for name in ("cmrc2018", "cjrc"))
    assert cmrc == {"AVERAGE": "46.667", "F1": "60.000", "EM": "33.333", "TOTAL": 3, "SKIP": 1, "FILE": "a.json"}
    assert cjrc == {
        "civil": {"em": 50.0, "f1": 90.0, "qas": 2},
        "criminal": {"em": 0.0, "f1": 0.0, "qas": 1},
        "overall": {"em": 33.3, "f1": 60.0, "qas": 3},
    }
