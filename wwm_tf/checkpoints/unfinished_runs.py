"""Tells from a training run's folder how far the run got."""

import logging
import os

from wwm_tf.checkpoints import locations
from wwm_tf.errors import UserError
from wwm_tf.io import formats

_log = logging.getLogger(__name__)


def check(weights: locations.WeightsPath, name: str, needs_one_epoch: bool) -> None:
    """Reports an unfinished run. With `needs_one_epoch`, one that stopped in its first epoch is refused."""
    steps = locations.saved_steps(weights.folder)
    if weights.is_pytorch or not (steps and locations.holds(weights.folder, locations.RUN_FILE)):
        return
    run = formats.read(os.path.join(weights.folder, locations.RUN_FILE))
    scored = [int(step) for step in run.get("scores", {})]
    step, total = max(steps + scored), run.get("schedule", {}).get("total_steps", 0)
    if step >= total:
        return
    # Up to 0.3.0 the epoch's length was not recorded, but a dev file was scored at the end of each epoch.
    awaits_first_score = not scored and "eval_file" in run.get("identity", {})
    if needs_one_epoch and (step < run["first_epoch_steps"] if "first_epoch_steps" in run else awaits_first_score):
        raise UserError(
            f"{name}: its fine-tuning stopped at step {step:,} of {total:,}, before the end of the first epoch. "
            "To resume it, run the same training command again."
        )
    _log.warning(f"The training of {name} is not finished: it has reached step {step:,} of {total:,}.")
