"""The official metrics of CMRC 2018 (and DRCD), CJRC and SQuAD. Needs no TensorFlow."""

import collections
import difflib
import functools
import re
import statistics
import string
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from wwm_tf.tasks.question_answering import presets
from wwm_tf.tasks.question_answering.questions import Question
from wwm_tf.tasks.scores import Scores, as_json

Score = tuple[float, float]  # Exact match and F1, from 0 to 1.

# The official list also has a two-character ellipsis, which no single character matches.
_CMRC_IGNORED = str.maketrans("", "", "-:_*^/\\~`+=，。：？！“”；’《》·、「」（）－～『』")
_CMRC_CHINESE = re.compile("([\u4e00-\u9fa5])")
_SQUAD_IGNORED = str.maketrans("", "", string.punctuation)


def cmrc_score(prediction: str, references: Sequence[str]) -> Score:
    """F1 counts the longest run of tokens that the two have in common."""
    predicted, *wanted = (text.lower().strip().translate(_CMRC_IGNORED) for text in (prediction, *references))
    if not references:  # CMRC has no unanswerable questions, but users' files do.
        return (float(not predicted),) * 2
    tokens, best = cmrc_tokens(predicted), 0.0
    for other in map(cmrc_tokens, wanted):
        shared = difflib.SequenceMatcher(None, tokens, other, autojunk=False).find_longest_match().size
        best = max(best, _f1(shared, len(tokens), len(other)))
    return float(predicted in wanted), best


def cmrc_tokens(text: str) -> list[str]:
    """Each Chinese character, and NLTK's words for the runs between."""
    parts = enumerate(_CMRC_CHINESE.split(text))
    return [token for index, part in parts if part for token in ([part] if index % 2 else _english_words()(part))]


def cjrc_score(prediction: str, references: Sequence[str]) -> Score:
    """With several references, each is left out in turn, as it is when people are scored against each other."""
    predicted, *wanted = (
        [character for character in text.lower() if character.isalpha() or character.isdigit()]
        for text in (prediction, *(references or [""]))
    )
    scores = [_bag_score(predicted, other) for other in wanted]
    return _mean([_best(scores[:index] + scores[index + 1 :] or scores) for index in range(len(scores))])


def squad_score(prediction: str, references: Sequence[str]) -> Score:
    predicted, *wanted = (
        re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(_SQUAD_IGNORED)).split()
        for text in (prediction, *references)
    )
    return _best([_bag_score(predicted, other) for other in list(filter(None, wanted)) or [[]]])


def choose(questions: Sequence[Question], task_name: str | None) -> tuple[str, str]:
    """The metric that suits the questions, and why."""
    if task_name:
        return presets.METRICS[task_name], f"--task_name is {task_name}"
    if questions[0].domain:
        return "cjrc", "the file has CJRC's layout"
    sample = [question.passage for question in questions[:: max(len(questions) // 200, 1)]]
    if 2 * sum(10 * len(_CMRC_CHINESE.findall(passage)) > len(passage) for passage in sample) >= len(sample):
        return "cmrc2018", "the passages are Chinese"
    return "squad", "the passages are not Chinese"


def score(metric: str, questions: Sequence[Question], predictions: Mapping[str, str], origin: str = "") -> Scores:
    """The report is what the official script prints. A question without a prediction scores zero."""
    score_one, summarize = _METRICS[metric]
    scored = [
        (question, score_one(predictions[question.id], [answer.text for answer in question.answers or ()]))
        if question.id in predictions
        else (question, (0.0, 0.0))
        for question in questions
    ]
    exact, f1 = _percent(scored)
    report = summarize(scored)
    if metric == "cmrc2018":
        report["SKIP"] = sum(question.id not in predictions for question in questions)
        report |= {"FILE": origin} if origin else {}
    return Scores({"exact_match": exact, "f1": f1}, as_json(report))


_Scored = Sequence[tuple[Question, Score]]


def _cmrc_report(scored: _Scored) -> dict[str, Any]:
    exact, f1 = _percent(scored)
    return {"AVERAGE": f"{(exact + f1) / 2:.3f}", "F1": f"{f1:.3f}", "EM": f"{exact:.3f}", "TOTAL": len(scored)}


def _cjrc_report(scored: _Scored) -> dict[str, Any]:
    domains = sorted({question.domain for question, _ in scored if question.domain})
    groups = {domain: [item for item in scored if item[0].domain == domain] for domain in domains}
    report = {}
    for name, group in (groups | {"overall": list(scored)}).items():
        exact, f1 = _percent(group)
        report[name] = {"em": round(exact, 1), "f1": round(f1, 1), "qas": len(group)}
    return report


def _squad_report(scored: _Scored) -> dict[str, Any]:
    answerable, impossible = ([item for item in scored if bool(item[0].answers) == has] for has in (True, False))
    if not impossible:  # Version 1.1.
        return dict(zip(("exact_match", "f1"), _percent(scored), strict=True))
    report: dict[str, Any] = {}
    for prefix, group in (("", scored), ("HasAns_", answerable), ("NoAns_", impossible)):
        if group:
            exact, f1 = _percent(group)
            report |= {f"{prefix}exact": exact, f"{prefix}f1": f1, f"{prefix}total": len(group)}
    return report


_METRICS = {
    "cmrc2018": (cmrc_score, _cmrc_report),
    "cjrc": (cjrc_score, _cjrc_report),
    "squad": (squad_score, _squad_report),
}


@functools.cache
def _english_words() -> Callable[[str], list[str]]:
    """NLTK's word_tokenize without the splitting into sentences, which would need a download."""
    from nltk.tokenize import NLTKWordTokenizer

    return NLTKWordTokenizer().tokenize


def _bag_score(predicted: list[str], wanted: list[str]) -> Score:
    shared = (collections.Counter(predicted) & collections.Counter(wanted)).total()
    return float(predicted == wanted), _f1(shared, len(predicted), len(wanted)) if predicted or wanted else 1.0


def _f1(shared: int, predicted: int, wanted: int) -> float:
    return 2 * shared / (predicted + wanted) if shared else 0.0


def _best(scores: Sequence[Score]) -> Score:
    return max(exact for exact, _ in scores), max(f1 for _, f1 in scores)


def _mean(scores: Sequence[Score]) -> Score:
    return statistics.fmean(exact for exact, _ in scores), statistics.fmean(f1 for _, f1 in scores)


def _percent(scored: _Scored) -> Score:
    exact, f1 = _mean([score for _, score in scored])
    return 100 * exact, 100 * f1
