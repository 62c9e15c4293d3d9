"""A fine-tuning task, as `wwm_tf.catalog` lists it. See docs/architecture.md for how to add one."""

import dataclasses
import pkgutil
from collections.abc import Callable
from typing import Any

from wwm_tf.checkpoints.heads import HeadConfig
from wwm_tf.modeling.execution import Execution
from wwm_tf.tasks.fine_tuning.options import FineTuningOptions


@dataclasses.dataclass(frozen=True, kw_only=True)
class Task:
    """The command line imports every task, so the classes that need NumPy or TensorFlow are given by name."""

    package: str
    method: str  # The name of its results in a loaded model and in exports.
    command: str
    head_type: type[HeadConfig]
    options: type[FineTuningOptions]
    file_options: type = object  # The base of `options` that says how to read a labelled file.
    # Each is "module:Class", inside the package. A processor or a model may also come from a function there.
    files_class: str  # A `TaskFiles`.
    processor_class: str  # A `Processor`.
    model_class: str  # A `TaskModel`.
    check_class: str | None = None  # A `PipelineCheck`, if transformers can run the head.

    def resolve(self, name: str) -> Any:
        return pkgutil.resolve_name(f"{self.package}.{name}")

    def files(self, options: FineTuningOptions) -> Any:
        return self.resolve(self.files_class)(options)

    def processor(self, description: Any, read_weight: Callable[[str], Any]) -> Any:
        return self.resolve(self.processor_class)(description, read_weight)

    def model(self, description: Any, execution: Execution) -> Any:
        return self.resolve(self.model_class)(description, execution)
