"""Drives the trainer: progress, saving, evaluation, and stopping safely."""

import contextlib
import dataclasses
import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

import tensorflow as tf
import tqdm

from wwm_tf.errors import UserError
from wwm_tf.io import progress
from wwm_tf.runtime.devices import Devices
from wwm_tf.training.history import History
from wwm_tf.training.optimizers import Schedule
from wwm_tf.training.output_folder import OutputFolder
from wwm_tf.training.trainer import Trainer

_SECONDS_A_CALL = 2.0  # Off a TPU, so that the progress bar and Ctrl-C stay alive.
_SECONDS_A_LOG_LINE = 60.0
_MIN_POINTS, _MAX_POINTS = 100, 10_000  # Of a run's loss curve.

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """By default it comes before the first step and at each save."""

    score: Callable[[int], dict[str, float]]  # Is told the step.
    steps: Sequence[int] = ()  # If given, it comes after these instead...
    deciding_metric: str = ""  # ...and the checkpoint at which this is highest is kept as the model.
    remark: str = ""  # Is shown beside every score.

    def is_owed(self, step: int, is_regular_save: bool, folder: OutputFolder, devices: Devices) -> bool:
        """Whether a run that starts at this step must score it first."""
        if self.steps:
            is_owed = step in self.steps and step not in folder.scores()
        else:
            is_owed = step == 0 or (is_regular_save and History(folder, step).lacks_evaluation(step))
        return bool(devices.from_chief(int(is_owed)))


@dataclasses.dataclass
class TrainingLoop:
    trainer: Trainer
    variables: Mapping[str, tf.Variable]  # All that a checkpoint holds.
    folder: OutputFolder
    schedule: Schedule
    save_every: int
    max_steps_a_call: int
    devices: Devices
    evaluation: Evaluation | None
    stale_files: Sequence[str]  # The results of the model as it was. They go when it is first saved again.

    def run(self, step: int, owes_evaluation: bool) -> dict[str, float] | None:
        """Trains from `step` to the schedule's end, and returns the last evaluation."""
        total = self.schedule.total_steps
        history, metrics = History(self.folder, step), None
        if owes_evaluation:
            metrics = self._evaluate(step, history)
        steps_a_call = self.max_steps_a_call if self.devices.is_tpu else 1
        with _deferred_interrupts() as signals, _Display(step, total) as display:
            while step < total:
                next_save = self._next_save(step)
                steps = min(steps_a_call, next_save - step)
                started = time.perf_counter()
                result = self.trainer.train(steps)
                seconds = time.perf_counter() - started
                step += steps
                # Workers must take the same turns: all stop if one is told to, and all go by the same clock.
                interrupted, microseconds = self.devices.sum_over_workers(
                    [len(signals), int(seconds * 1e6) + 1]
                ).tolist()
                seconds = microseconds / 1e6 / self.devices.workers
                if not math.isfinite(result["loss"]):
                    raise self._diverged(f"The loss is {result['loss']} at step {step}")
                rate = result["tokens"] / seconds
                display.update(steps, result["loss"], seconds, rate)
                if step * _MAX_POINTS // total > (step - steps) * _MAX_POINTS // total:
                    learning_rate = float(self.schedule(tf.constant(step - 1)))
                    values = result | {"learning_rate": learning_rate, "tokens_per_second": rate}
                    history.add(step, "train", values)
                if step == next_save or interrupted:
                    self._save(step, history)
                    metrics = None if interrupted else self._evaluate(step, history)
                    history.save_plot()
                if interrupted:
                    _log.info("Saved step %d. The same command goes on from there.", step)
                    raise KeyboardInterrupt
                if not self.devices.is_tpu:
                    affordable = int(_SECONDS_A_CALL * steps / seconds)
                    steps_a_call = max(1, min(affordable, self.max_steps_a_call, total // _MIN_POINTS))
        if self.devices.sum_over_workers(len(signals)):  # It came during the last save or evaluation.
            raise KeyboardInterrupt
        return metrics

    def _next_save(self, step: int) -> int:
        scored = (later for later in (self.evaluation.steps if self.evaluation else ()) if later > step)
        return min(self.schedule.total_steps, (step // self.save_every + 1) * self.save_every, *scored)

    def _save(self, step: int, history: History) -> None:
        # The loss is from before the last update, which may be the one that overflowed.
        values = {name: tf.convert_to_tensor(variable) for name, variable in self.variables.items()}
        for name, value in values.items():
            if value.dtype.is_floating and not tf.reduce_all(tf.math.is_finite(value)):
                raise self._diverged(f"{name} is not finite at step {step}")
        history.save_table()  # First, because a resumed run cannot measure the steps before its checkpoint again.
        self.folder.remove_files(self.stale_files)
        self.stale_files = ()
        self.folder.save(step, values)

    def _evaluate(self, step: int, history: History) -> dict[str, float] | None:
        if not self.evaluation or (self.evaluation.steps and step not in self.evaluation.steps):
            return None
        metrics = self.evaluation.score(step)
        history.add(step, "eval", metrics)
        history.save_table()
        if self.evaluation.deciding_metric:
            self.folder.add_score(step, metrics[self.evaluation.deciding_metric])
        shown = ", ".join(f"{name} {value:.4f}" for name, value in sorted(metrics.items()))
        remark = self.evaluation.remark
        _log.info("step %d, evaluation: %s", step, f"{shown}. {remark}" if remark else shown)
        return metrics

    def _diverged(self, finding: str) -> UserError:
        return UserError(
            f"{finding}: not a finite number, so training stopped without saving. Any checkpoint in "
            f"{self.folder.path} is intact. Try a --learning_rate below {self.schedule.peak:g} in a new "
            "--output_dir. To go on from such a checkpoint, pass it as --init_checkpoint."
        )


class _Display(contextlib.AbstractContextManager["_Display"]):
    """A bar on a terminal. A log gets a line at each tenth of the run, and at least one a minute."""

    def __init__(self, step: int, total: int) -> None:
        self._step, self._total = step, total
        self._bar = progress.bar("Training", total, "step", initial=step, disable=not progress.is_interactive())
        self._logged_step, self._seconds, self._losses = step, 0.0, 0.0  # The sums since the last line.

    def __exit__(self, *exception: object) -> None:
        self._bar.close()

    def update(self, steps: int, loss: float, seconds: float, tokens_per_second: float) -> None:
        self._step += steps
        self._losses += loss * steps
        self._seconds += seconds
        self._bar.set_postfix_str(f"loss {loss:.3f}, {tokens_per_second:,.0f} tokens/s", refresh=False)
        self._bar.update(steps)
        is_due = self._bar.disable and self._seconds > _SECONDS_A_LOG_LINE
        if is_due or 10 * self._step // self._total > 10 * self._logged_step // self._total:
            mean_loss = self._losses / (self._step - self._logged_step)
            left = tqdm.tqdm.format_interval((self._total - self._step) * seconds / steps)
            _log.info(
                f"step {self._step}/{self._total}: loss {mean_loss:.4f}, {tokens_per_second:,.0f} tokens/s, {left} left"
            )
            self._logged_step, self._seconds, self._losses = self._step, 0.0, 0.0


@contextlib.contextmanager
def _deferred_interrupts() -> Iterator[list[int]]:
    """Notes the first Ctrl-C or SIGTERM in the list, so that the loop can save. A second acts at once."""
    received: list[int] = []
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()

    def note(number: int, frame: object) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)

    previous = {number: signal.signal(number, note) for number in signals}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
