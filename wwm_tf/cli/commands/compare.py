"""Fine-tunes several models with several seeds, and tells whether each is better than the first."""

from collections.abc import Sequence

from wwm_tf import catalog, jobs
from wwm_tf.cli import flags
from wwm_tf.errors import FlagError
from wwm_tf.tasks.comparison.options import ComparisonOptions, of_task

Options = ComparisonOptions


def options_for(arguments: Sequence[str]) -> type[ComparisonOptions]:
    named = [argument.removeprefix("--task=") for argument in arguments if argument.startswith("--task=")]
    if (task := (named[-1:] or arguments or [""])[0].lower()) in catalog.TASKS:
        return of_task(task)
    if flags.asks_for_help(arguments):
        return ComparisonOptions
    raise FlagError(f"Name the task first, as in wwm-tf compare classification. The tasks: {', '.join(catalog.TASKS)}.")


def run(options: ComparisonOptions) -> None:
    jobs.compare(options)
