"""Records a run's metrics as TensorBoard events, as a table and as a plot."""

import io
import re
from collections.abc import Mapping

import tensorflow as tf

from wwm_tf.checkpoints.folder_layout import HISTORY_FILE, PLOT_FILE
from wwm_tf.io import files, staging
from wwm_tf.training.output_folder import OutputFolder

_HEADER = "step\tsplit\tmetric\tvalue\n"
_ROW = re.compile(r"^(\d+)\t(\w+)\t(\w+)\t(-?\d+(?:\.\d+)?(?:e[-+]\d+)?)$", re.MULTILINE)


class History:
    def __init__(self, folder: OutputFolder, resumed_step: int) -> None:
        self._folder = folder
        self._writers: dict[str, tf.summary.SummaryWriter] = {}
        self._values: dict[tuple[int, str, str], float] = {}  # By step, split and metric.
        if resumed_step and folder.is_chief and files.exists(folder.file(HISTORY_FILE)):
            # Any line that is not a row is skipped, because this file must never prevent a run from resuming.
            for step, split, metric, value in _ROW.findall(files.read_text(folder.file(HISTORY_FILE))):
                if int(step) <= resumed_step:
                    self._values[int(step), split, metric] = float(value)

    def lacks_evaluation(self, step: int) -> bool:
        """Returns whether the run was stopped after it saved this step, but before it evaluated it."""
        scored = [at for at, split, _ in self._values if split == "eval"]
        return bool(scored) and step not in scored

    def add(self, step: int, split: str, metrics: Mapping[str, float]) -> None:
        """`split` is "train" or "eval"."""
        if not self._folder.is_chief:
            return
        if split not in self._writers:  # The events go where Google's scripts put them.
            path = self._folder.path if split == "train" else self._folder.file(split)
            self._writers[split] = tf.summary.create_file_writer(path)
        with self._writers[split].as_default(step):
            for metric, value in metrics.items():
                tf.summary.scalar(metric, value)
                self._values[step, split, metric] = value

    def save_table(self) -> None:
        if not self._values:
            return
        for writer in self._writers.values():
            writer.flush()
        rows = (f"{step}\t{split}\t{metric}\t{value:.8g}\n" for (step, split, metric), value in self._values.items())
        staging.write(self._folder.file(HISTORY_FILE), _HEADER + "".join(rows))

    def save_plot(self) -> None:
        if not self._values:
            return
        from matplotlib.figure import Figure

        figure = Figure(figsize=(7, 4), layout="constrained")
        axes = figure.subplots()
        for split, label in (("train", "training"), ("eval", "evaluation")):
            if points := {key[0]: value for key, value in self._values.items() if key[1:] == (split, "loss")}:
                marker = "o" if split == "eval" else "." if len(points) < 3 else ""
                axes.plot(list(points), list(points.values()), label=label, marker=marker)
        axes.set(xlabel="step", ylabel="loss")
        axes.grid(alpha=0.3)
        axes.legend()
        figure.savefig(image := io.BytesIO(), format="png", dpi=120)
        staging.write(self._folder.file(PLOT_FILE), image.getvalue())
