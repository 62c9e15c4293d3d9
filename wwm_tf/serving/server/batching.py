"""Runs the requests that wait at the same time as one batch.

Nothing waits for a batch to fill. A lone request starts at once, and those that arrive while the model is busy make
up the next batch.
"""

import asyncio
import collections
import concurrent.futures
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from wwm_tf.errors import UserError

_INPUTS_AT_ONCE, _CHARACTERS_AT_ONCE = 256, 16_384

type Compute = Callable[[Sequence[Any]], Sequence[Any]]  # It returns one result for each input.
type _Outcome = Sequence[Any] | Exception


@dataclasses.dataclass(frozen=True)
class _Job:
    compute: Compute
    inputs: Sequence[Any]
    characters: int
    answer: asyncio.Future[_Outcome]


class Batcher:
    def __init__(self) -> None:
        self._waiting: collections.deque[_Job] = collections.deque()
        self._thread = concurrent.futures.ThreadPoolExecutor(1, "model")
        self._worker: asyncio.Task[None] | None = None

    async def run(self, compute: Compute, inputs: Sequence[Any], size_of: Callable[[Any], int]) -> list[Any]:
        """A large request goes in parts, so that others get their turn in between. `size_of` counts characters."""
        results: list[Any] = []
        for part, characters in _parts(inputs, size_of):
            self._waiting.append(job := _Job(compute, part, characters, asyncio.get_running_loop().create_future()))
            if not self._worker or self._worker.done():
                self._worker = asyncio.create_task(self._work())
            if isinstance(outcome := await job.answer, Exception):
                raise outcome
            results += outcome
        return results

    async def _work(self) -> None:
        while self._waiting:
            jobs = self._next_batch()
            outcomes = await asyncio.get_running_loop().run_in_executor(self._thread, _outcomes, jobs)
            for job, outcome in zip(jobs, outcomes, strict=True):
                if not job.answer.cancelled():
                    job.answer.set_result(outcome)

    def _next_batch(self) -> list[_Job]:
        """Takes the oldest job, and the next ones that are for the same method."""
        jobs = [first := self._waiting.popleft()]
        count, characters = len(first.inputs), first.characters
        for _ in range(len(self._waiting)):
            job = self._waiting.popleft()
            if job.compute == first.compute and _fits(count + len(job.inputs), characters + job.characters):
                jobs.append(job)
                count, characters = count + len(job.inputs), characters + job.characters
            else:
                self._waiting.append(job)
        return jobs


def _fits(count: int, characters: int) -> bool:
    return count <= _INPUTS_AT_ONCE and characters <= _CHARACTERS_AT_ONCE


def _parts(inputs: Sequence[Any], size_of: Callable[[Any], int]) -> Iterator[tuple[list[Any], int]]:
    """Yields each part with its characters. An input that does not fit is a part by itself."""
    part: list[Any] = []
    characters = 0
    for item in inputs:
        if part and not _fits(len(part) + 1, characters + size_of(item)):
            yield part, characters
            part, characters = [], 0
        part.append(item)
        characters += size_of(item)
    if part:
        yield part, characters


def _outcomes(jobs: Sequence[_Job]) -> list[_Outcome]:
    """If the batch fails, its halves are tried apart, until only the jobs that cause the failure are left."""
    try:
        results = iter(jobs[0].compute([item for job in jobs for item in job.inputs]))
        return [list(itertools.islice(results, len(job.inputs))) for job in jobs]
    except Exception as error:
        if middle := len(jobs) // 2:
            return [*_outcomes(jobs[:middle]), *_outcomes(jobs[middle:])]
        return [_located(jobs[0].compute, jobs[0].inputs, error) if isinstance(error, UserError) else error]


def _located(compute: Compute, inputs: Sequence[Any], error: UserError) -> UserError:
    """Returns the error with the place of the first input that causes it."""
    while middle := len(inputs) // 2:
        try:
            compute(inputs[:middle])
            inputs = inputs[middle:]
        except UserError as earlier:
            inputs, error = inputs[:middle], earlier
        except Exception:  # The request fails with its first error, and the server must go on.
            return error
    return UserError(f"{place}: {error}") if (place := getattr(inputs[0], "place", None)) else error
