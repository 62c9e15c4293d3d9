"""Fine-tunes several models with several seeds, and tells whether each is better than the first."""

from collections.abc import Sequence

from wwm_tf import catalog, jobs
from wwm_tf.cli import flags
from wwm_tf.errors import FlagError
from wwm_tf.tasks.comparison.options import ComparisonOptions, of_task

Options = ComparisonOptions


def options_for(arguments: Sequence[str]) -> type[ComparisonOptions]:
    if (task := flags.value_in(arguments, "task", may_be_first=True).lower()) in catalog.TASKS:
        return of_task(task)
    if flags.asks_for_help(arguments):
        return ComparisonOptions
    raise FlagError(f"Name the task first, as in wwm-tf compare classification. The tasks: {', '.join(catalog.TASKS)}.")


def run(options: ComparisonOptions) -> None:
    jobs.compare(options)
