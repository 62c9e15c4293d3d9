"""The training loop. It shows progress, saves, evaluates, and stops safely when it is interrupted."""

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
from wwm_tf.training.history import History
from wwm_tf.training.optimizers import Schedule
from wwm_tf.training.options import TrainingOptions
from wwm_tf.training.output_folder import OutputFolder
from wwm_tf.training.trainer import Trainer

_SECONDS_PER_CALL = 2.0  # Except on a TPU, calls are this short so that the progress bar and Ctrl-C respond.
_SECONDS_PER_LOG_LINE = 60.0
_MIN_POINTS, _MAX_POINTS = 100, 10_000  # The number of points in a run's loss curve.

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """By default, a run evaluates before its first step and at each save."""

    score: Callable[[int], dict[str, float]]  # Takes the step, and returns the metrics.
    steps: Sequence[int] = ()  # If these are given, it evaluates only after these steps.
    deciding_metric: str = ""  # The checkpoint at which this metric is highest is kept as the model.
    remark: str = ""  # It is shown beside every score.

    def is_missing(self, step: int, is_regular_save: bool, folder: OutputFolder) -> bool:
        """Returns whether a run that starts at this step must evaluate it first."""
        if self.steps:
            return step in self.steps and step not in folder.scores()
        return step == 0 or (is_regular_save and History(folder, step).lacks_evaluation(step))


@dataclasses.dataclass
class TrainingLoop:
    trainer: Trainer
    variables: Mapping[str, tf.Variable]  # All that a checkpoint holds.
    folder: OutputFolder
    schedule: Schedule
    options: TrainingOptions
    evaluation: Evaluation | None
    stale_files: Sequence[str]  # The results of the earlier model. They are removed at the first save.

    def run(self, step: int, evaluates_first: bool) -> dict[str, float] | None:
        """Trains from `step` to the schedule's end, and returns the last evaluation."""
        total, devices, history = self.schedule.total_steps, self.trainer.devices, History(self.folder, step)
        metrics = self._evaluate(step, history) if evaluates_first else None
        steps_per_call = self.options.iterations_per_loop if devices.is_tpu else 1
        with _deferred_interrupts() as signals, (display := _Display(step, total)).bar:
            while step < total:
                next_save = self._next_save(step)
                steps = min(steps_per_call, next_save - step)
                started = time.perf_counter()
                result = self.trainer.train(steps)
                seconds = time.perf_counter() - started
                step += steps
                # The workers must act alike, so all stop if one is interrupted, and all use their mean time.
                interrupted, microseconds = devices.sum_over_workers([len(signals), int(seconds * 1e6) + 1]).tolist()
                seconds = microseconds / 1e6 / devices.workers
                if not math.isfinite(result["loss"]):
                    raise self._diverged(f"The loss is {result['loss']} at step {step}")
                rate = result["tokens"] / seconds
                display.update(steps, result["loss"], seconds, rate)
                if step * _MAX_POINTS // total > (step - steps) * _MAX_POINTS // total:
                    learning_rate = float(self.schedule(tf.constant(step - 1)))
                    history.add(step, "train", result | {"learning_rate": learning_rate, "tokens_per_second": rate})
                if step == next_save or interrupted:
                    self._save(step, history)
                    metrics = None if interrupted else self._evaluate(step, history)
                    history.save_plot()
                if interrupted:
                    _log.info("Saved step %d. Run the same command to resume from there.", step)
                    raise KeyboardInterrupt
                if not devices.is_tpu:
                    affordable = int(_SECONDS_PER_CALL * steps / seconds)
                    steps_per_call = max(1, min(affordable, self.options.iterations_per_loop, total // _MIN_POINTS))
        if devices.sum_over_workers(len(signals)):  # A signal came during the last save or evaluation.
            raise KeyboardInterrupt
        return metrics

    def _next_save(self, step: int) -> int:
        scored = (later for later in (self.evaluation.steps if self.evaluation else ()) if later > step)
        interval = self.options.save_checkpoints_steps
        return min(self.schedule.total_steps, (step // interval + 1) * interval, *scored)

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
            "--output_dir. To continue from such a checkpoint, pass it as --init_checkpoint."
        )


class _Display:
    """Shows a bar in a terminal or notebook. It logs a line at each tenth of the run, and without a bar each minute."""

    def __init__(self, step: int, total: int) -> None:
        self._step, self._total = step, total
        self.bar = progress.bar("Training", total, "step", initial=step, disable=not progress.is_interactive())
        self._logged_step, self._seconds, self._losses = step, 0.0, 0.0  # The sums since the last line.

    def update(self, steps: int, loss: float, seconds: float, tokens_per_second: float) -> None:
        self._step += steps
        self._losses += loss * steps
        self._seconds += seconds
        speed = f"{tokens_per_second:,.0f} tokens/s"
        self.bar.set_postfix_str(f"loss {loss:.3f}, {speed}", refresh=False)
        self.bar.update(steps)
        is_due = self.bar.disable and self._seconds > _SECONDS_PER_LOG_LINE
        if is_due or 10 * self._step // self._total > 10 * self._logged_step // self._total:
            mean_loss = self._losses / (self._step - self._logged_step)
            left = tqdm.tqdm.format_interval((self._total - self._step) * seconds / steps)
            _log.info(f"step {self._step}/{self._total}: loss {mean_loss:.4f}, {speed}, {left} left")
            self._logged_step, self._seconds, self._losses = self._step, 0.0, 0.0


@contextlib.contextmanager
def _deferred_interrupts() -> Iterator[list[int]]:
    """Records the first Ctrl-C or SIGTERM in the list, so that the loop can save. A second one stops it at once."""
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
