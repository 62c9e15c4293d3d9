"""Sums up the runs of a comparison, as the content of comparison.json and as a table with verdicts."""

import dataclasses
import statistics
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from wwm_tf.errors import counted
from wwm_tf.tasks.comparison import intervals
from wwm_tf.tasks.scores import aligned

if TYPE_CHECKING:
    from wwm_tf.tasks.comparison.run_scores import RunScores

_SPLITS = {"eval": "dev", "predict": "test"}
_VERDICTS = {"better": "is better than", "worse": "is worse than", "unclear": "is not distinguishable from"}


@dataclasses.dataclass(frozen=True)
class Trial:
    """The runs of one model at one learning rate."""

    model: str
    folder: str
    runs: Sequence["RunScores"]

    def sampled(self, split: str) -> list[intervals.SampledScore]:
        return [run.sampled[split] for run in self.runs]

    def spread(self, split: str) -> dict[str, Any]:
        scores = [sampled.score for sampled in self.sampled(split)]
        deviation = statistics.stdev(scores) if len(scores) > 1 else None
        return {"best": max(scores), "mean": statistics.fmean(scores), "deviation": deviation, "scores": scores}


def summary(task: str, trials: Sequence[Sequence[Trial]]) -> dict[str, Any]:
    """`trials` has each model's trials. The one with the best mean dev score stands for the model."""
    chosen = [max(own, key=lambda trial: trial.spread("eval")["mean"]) for own in trials]
    baseline, run = chosen[0], chosen[0].runs[0]
    split = "predict" if "predict" in run.sampled else "eval"
    content: dict[str, Any] = {
        "task": task,
        "metric": run.deciding_metric.removeprefix("eval_"),
        "compared_on": _SPLITS[split],
        "confidence": intervals.CONFIDENCE,
        "seeds": [each.seed for each in baseline.runs],
        "remarks": run.remarks,
        "models": [],
    }
    for trial, own in zip(chosen, trials, strict=True):
        entry = {"name": trial.model, "folder": trial.folder, "learning_rate": trial.runs[0].learning_rate}
        entry |= {name: trial.spread(key) if key in run.sampled else None for key, name in _SPLITS.items()}
        entry["rates"] = [{"learning_rate": one.runs[0].learning_rate, "dev": one.spread("eval")} for one in own]
        entry |= dict.fromkeys(("difference", "interval", "verdict", "sentence"))
        if trial is not baseline:
            found = intervals.difference(trial.sampled(split), baseline.sampled(split))
            interval = list(found.interval) if found.interval else None
            entry |= {"difference": found.mean, "interval": interval, "verdict": found.verdict}
            entry["sentence"] = _sentence(trial.model, baseline.model, found, content)
        content["models"].append(entry)
    return content


def _sentence(model: str, baseline: str, found: intervals.Difference, content: dict[str, Any]) -> str:
    if found.interval:
        low, high = found.interval
        certainty = f"with a {intervals.CONFIDENCE:.0%} interval from {low:+.4f} to {high:+.4f}"
    else:
        certainty = f"and an interval needs at least 2 seeds and {intervals.MIN_GROUPS} different examples"
    difference = f"the difference in {content['compared_on']} {content['metric']} is {found.mean:+.4f}"
    return f"{model} {_VERDICTS[found.verdict]} {baseline}: {difference}, {certainty}."


def as_text(content: dict[str, Any]) -> str:
    models = content["models"]
    splits = [name for name in _SPLITS.values() if models[0][name]]
    rows = [
        [model["name"], f"{model['learning_rate']:g}", *(_cell(model[name]) for name in splits)] for model in models
    ]
    title = f"{content['metric']} over {counted(len(content['seeds']), 'seed')}: best (mean) ± standard deviation"
    notes = [*(model["sentence"] for model in models[1:]), *content["remarks"]]
    if len(models[0]["rates"]) > 1:
        notes.append("Each model has the learning rate at which its mean dev score is highest.")
    if content["compared_on"] == "dev":
        notes.append(
            "The dev examples also chose the checkpoints and the rates, so these scores are a little too high. "
            "For an independent score, pass labelled test examples as --predict_file."
        )
    return f"{title}\n{aligned([['model', 'rate', *splits], *rows])}\n" + "".join(f"{note}\n" for note in notes)


def _cell(spread: dict[str, Any]) -> str:
    deviation = "" if spread["deviation"] is None else f" ± {spread['deviation']:.4f}"
    return f"{spread['best']:.4f} ({spread['mean']:.4f}){deviation}"
