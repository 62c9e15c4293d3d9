"""The tables of tasks and variants. To add one, write its package and name it here (see docs/architecture.md).

They are imported by name, so the packages below `tasks` and `variants` use them without depending on them.
"""

import dataclasses
import importlib
import importlib.util
from typing import Any

TASKS = (
    "classification",
    "question_answering",
    "tagging",
    "multiple_choice",
    "embedding",
)
# If a model has several variants, their hooks run in this order.
VARIANTS = (
    "exbert",
    "markbert",
    "chinesebert",
    "macbert",
)


def tasks() -> dict[str, Any]:
    """Returns each task's `Task` object by its name."""
    return {name: importlib.import_module(f"wwm_tf.tasks.{name}.task").TASK for name in TASKS}


def variants() -> list[Any]:
    """Returns each variant's subclass of `Variant`."""
    return [importlib.import_module(f"wwm_tf.variants.{name}.variant").VARIANT for name in VARIANTS]


def with_variants[Options](kind: type[Options]) -> type[Options]:
    """Returns a subclass of the options class `kind` that also has the options which the variants add to it."""
    added = [extra for variant in variants() for extra in variant.options if issubclass(kind, extra.__bases__[0])]
    return dataclasses.make_dataclass(kind.__name__, [], bases=(*added, kind), frozen=True, kw_only=True)


def variant_hooks(module: str) -> list[Any]:
    """Returns `HOOKS` from the module of this name, for each variant whose package has one."""
    names = (f"wwm_tf.variants.{name}.{module}" for name in VARIANTS)
    return [importlib.import_module(name).HOOKS for name in names if importlib.util.find_spec(name)]


def task_of(head: object) -> Any:
    """Returns the task that a head's config belongs to."""
    (task,) = (task for task in tasks().values() if isinstance(head, task.head_type))
    return task
