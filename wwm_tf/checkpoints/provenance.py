"""Where a model comes from, for its model card. It holds no local path and nothing of the data but scores."""

import dataclasses
import os
import re
from typing import Any, Self

from wwm_tf.checkpoints import locations
from wwm_tf.io import files, formats, hub

KEY = "provenance"  # In the settings file of a converted model.
_SETTINGS = ("optimizer", "train_batch_size", "random_seed")
_SCHEDULE = {"peak": "learning_rate", "total_steps": "steps", "warmup_steps": "warmup_steps"}
_IN_HUB_CACHE = re.compile(r"/models--([\w.-]+)/snapshots/\w+/?$")
_RESULT = re.compile(r"^(\w+) = (-?[\d.]+(?:e[-+]\d+)?)$", re.MULTILINE)


@dataclasses.dataclass(frozen=True)
class Provenance:
    base_model: str | None = None  # The model on the hub that its first training started from.
    training: dict[str, Any] = dataclasses.field(default_factory=dict)  # The settings of its last training.
    scores: dict[str, float] = dataclasses.field(default_factory=dict)

    @classmethod
    def read(cls, name: str, weights: locations.WeightsPath) -> Self:
        if hub.is_name(name):
            return cls(name.partition("@")[0])
        if cached := _IN_HUB_CACHE.search(weights.folder):  # A loaded model stands for this path.
            return cls(cached[1].replace("--", "/"))
        is_run = locations.saved_steps(weights.folder) and locations.holds(weights.folder, locations.RUN_FILE)
        if weights.is_pytorch or not is_run:
            match locations.optional_json(weights.folder, locations.SETTINGS_FILE).get(KEY):
                case {"base_model": str() | None as base, "training": dict(training), "scores": dict(scores)}:
                    # A bundle that was saved again by transformers may have been trained further.
                    return cls(base, training, scores) if locations.is_own(weights.folder) else cls(base)
            return cls()
        run = formats.read(os.path.join(weights.folder, locations.RUN_FILE))
        identity, schedule = run.get("identity", {}), run.get("schedule", {})
        training = {name: identity[name] for name in _SETTINGS if name in identity}
        training |= {title: schedule[name] for name, title in _SCHEDULE.items() if name in schedule}
        training |= {"distilled": True} if "teacher" in identity else {}
        is_fine_tuned = "train_file" in identity  # Pre-training may have scored its own training records.
        return cls(run.get("base_model"), training, _scores(weights) if is_fine_tuned else {})


def _scores(weights: locations.WeightsPath) -> dict[str, float]:
    """Returns the folder's dev scores, if they are those of this checkpoint."""
    if not files.exists(path := os.path.join(weights.folder, "eval_results.txt")):
        return {}
    scores = {name: float(value) for name, value in _RESULT.findall(files.read_text(path))}
    scores.pop("loss", None)  # It is Google's rougher copy of eval_loss.
    return scores if weights.path.endswith(f"-{scores.pop('global_step', -1):.0f}") else {}
