"""The official metrics of CMRC 2018 (which DRCD also uses), CJRC and SQuAD."""

import collections
import difflib
import functools
import re
import statistics
import string
from collections.abc import Mapping, Sequence
from typing import Any

from wwm_tf.tasks.question_answering.options import METRICS
from wwm_tf.tasks.question_answering.questions import Question, ReferenceAnswer
from wwm_tf.tasks.scores import Scores, as_json

Score = tuple[float, float]  # Exact match and F1, from 0 to 1.

# The official list also has a two-character ellipsis, which no single character matches.
_CMRC_IGNORED = str.maketrans("", "", "-:_*^/\\~`+=，。：？！“”；’《》·、「」（）－～『』")
_CMRC_CHINESE = re.compile("([\u4e00-\u9fa5])")
_SQUAD_IGNORED = str.maketrans("", "", string.punctuation)


def cmrc_score(prediction: str, references: Sequence[str]) -> Score:
    """F1 counts the longest sequence of tokens that the prediction and a reference have in common."""
    predicted, *wanted = (text.lower().strip().translate(_CMRC_IGNORED) for text in (prediction, *references))
    if not references:  # CMRC has no unanswerable questions, but users' files do.
        return (float(not predicted),) * 2
    tokens, best = cmrc_tokens(predicted), 0.0
    for other in map(cmrc_tokens, wanted):
        shared = difflib.SequenceMatcher(None, tokens, other, autojunk=False).find_longest_match().size
        best = max(best, _f1(shared, len(tokens), len(other)))
    return float(predicted in wanted), best


def cmrc_tokens(text: str) -> list[str]:
    """Returns each Chinese character as a token, and NLTK's words for the text between them."""
    from nltk.tokenize import NLTKWordTokenizer  # Unlike word_tokenize, it needs no download to split sentences.

    parts, words = enumerate(_CMRC_CHINESE.split(text)), NLTKWordTokenizer().tokenize
    return [token for index, part in parts if part for token in ([part] if index % 2 else words(part))]


def cjrc_score(prediction: str, references: Sequence[str]) -> Score:
    """With several references, each is left out in turn, as it is when people are scored against each other."""
    texts = (prediction, *(references or [""]))
    predicted, *wanted = ([item for item in text.lower() if item.isalpha() or item.isdigit()] for text in texts)
    scores = [_bag_score(predicted, other) for other in wanted]
    return _mean([_best(scores[:index] + scores[index + 1 :] or scores) for index in range(len(scores))])


def squad_score(prediction: str, references: Sequence[str]) -> Score:
    texts = (text.lower().translate(_SQUAD_IGNORED) for text in (prediction, *references))
    predicted, *wanted = (re.sub(r"\b(a|an|the)\b", " ", text).split() for text in texts)
    return _best([_bag_score(predicted, other) for other in list(filter(None, wanted)) or [[]]])


def choose(questions: Sequence[Question], task_name: str | None) -> tuple[str, str]:
    """Returns the name of the metric that suits the questions, and the reason."""
    if task_name:
        return METRICS[task_name], f"--task_name is {task_name}"
    if questions[0].domain:
        return "cjrc", "the file has CJRC's format"
    sample = [question.passage for question in questions[:: max(len(questions) // 200, 1)]]
    if 2 * sum(10 * len(_CMRC_CHINESE.findall(passage)) > len(passage) for passage in sample) >= len(sample):
        return "cmrc2018", "the passages are Chinese"
    return "squad", "the passages are not Chinese"


def score(metric: str, questions: Sequence[Question], predictions: Mapping[str, str], origin: str = "") -> Scores:
    """The report is what the official script prints. A question without a prediction scores zero."""
    answered = [question for question in questions if question.id in predictions]
    by_id = {item.id: _score_one(metric, predictions[item.id], item.answers or ()) for item in answered}
    scores = [by_id.get(question.id, (0.0, 0.0)) for question in questions]
    exact, f1 = _percent(scores)
    report: dict[str, Any] = {}
    if metric == "cmrc2018":
        report = {"AVERAGE": f"{(exact + f1) / 2:.3f}", "F1": f"{f1:.3f}", "EM": f"{exact:.3f}", "TOTAL": len(scores)}
        report |= {"SKIP": len(questions) - len(answered)} | ({"FILE": origin} if origin else {})
    elif metric == "cjrc":
        for name, group in (_grouped([item.domain for item in questions], scores) | {"overall": scores}).items():
            group_exact, group_f1 = _percent(group)
            report[name] = {"em": round(group_exact, 1), "f1": round(group_f1, 1), "qas": len(group)}
    else:
        report = _squad_report(questions, scores)
    return Scores({"exact_match": exact, "f1": f1}, as_json(report))


@functools.lru_cache(1 << 17)  # A comparison scores each answer in hundreds of subsets.
def _score_one(metric: str, prediction: str, references: tuple[ReferenceAnswer, ...]) -> Score:
    score_one = {"cmrc2018": cmrc_score, "cjrc": cjrc_score, "squad": squad_score}[metric]
    return score_one(prediction, [reference.text for reference in references])


def _squad_report(questions: Sequence[Question], scores: Sequence[Score]) -> dict[str, Any]:
    if all(question.answers for question in questions):  # This is version 1.1.
        return dict(zip(("exact_match", "f1"), _percent(scores), strict=True))
    prefixes = ["HasAns_" if question.answers else "NoAns_" for question in questions]
    report: dict[str, Any] = {}
    for prefix, group in ({"": scores} | _grouped(prefixes, scores)).items():
        exact, f1 = _percent(group)
        report |= {f"{prefix}exact": exact, f"{prefix}f1": f1, f"{prefix}total": len(group)}
    return report


def _grouped(names: Sequence[str | None], scores: Sequence[Score]) -> dict[str, Sequence[Score]]:
    named = list(zip(names, scores, strict=True))
    return {wanted: [item for name, item in named if name == wanted] for wanted in sorted({*filter(None, names)})}


def _bag_score(predicted: list[str], wanted: list[str]) -> Score:
    shared = (collections.Counter(predicted) & collections.Counter(wanted)).total()
    return float(predicted == wanted), _f1(shared, len(predicted), len(wanted)) if predicted or wanted else 1.0


def _f1(shared: int, predicted: int, wanted: int) -> float:
    return 2 * shared / (predicted + wanted) if shared else 0.0


def _best(scores: Sequence[Score]) -> Score:
    return max(exact for exact, _ in scores), max(f1 for _, f1 in scores)


def _mean(scores: Sequence[Score]) -> Score:
    return statistics.fmean(exact for exact, _ in scores), statistics.fmean(f1 for _, f1 in scores)


def _percent(scores: Sequence[Score]) -> Score:
    exact, f1 = _mean(scores)
    return 100 * exact, 100 * f1
