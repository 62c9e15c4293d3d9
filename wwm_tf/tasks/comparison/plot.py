"""Draws a comparison: each run's score, and beside it each model's difference from the first."""

import io
from typing import Any

from matplotlib.figure import Figure

_COLOURS = {"better": "tab:green", "worse": "tab:red", "unclear": "tab:gray"}
_MAX_LABEL = 32


def as_png(content: dict[str, Any]) -> bytes:
    """Takes the content of comparison.json."""
    models, split = content["models"], content["compared_on"]
    figure = Figure(figsize=(9, 1.4 + 0.5 * len(models)), layout="constrained")
    scores, differences = figure.subplots(1, 2, sharey=True)
    for row, model in enumerate(models):
        scores.plot(model[split]["scores"], [row] * len(content["seeds"]), "o", color="tab:blue", alpha=0.5)
        scores.plot(model[split]["mean"], row, "|", color="black", markersize=20)
        if colour := _COLOURS.get(model["verdict"]):
            differences.plot(model["difference"], row, "o", color=colour)
            if model["interval"]:
                differences.plot(model["interval"], [row, row], "|-", color=colour)
    differences.axvline(0, color="black", linewidth=0.8)
    scores.set_yticks(range(len(models)), [_label(*item) for item in enumerate(models)], parse_math=False)
    scores.set(xlabel=f"{split} {content['metric']} of each seed, and the mean", ylim=(len(models) - 0.5, -0.5))
    differences.set(xlabel=f"difference from the first, with {content['confidence']:.0%} interval")
    for axes in (scores, differences):
        axes.grid(axis="x", alpha=0.3)
        axes.locator_params(axis="x", nbins=5)
    figure.savefig(image := io.BytesIO(), format="png", dpi=120)
    return image.getvalue()


def _label(row: int, model: dict[str, Any]) -> str:
    if not model["name"].isascii():  # Matplotlib's own font has no Chinese characters.
        return f"model {row + 1}"
    return model["name"] if len(model["name"]) <= _MAX_LABEL else "…" + model["name"][-_MAX_LABEL:]
