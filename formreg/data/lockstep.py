"""Let several fits share their passes over a chunked source, because reading is the main cost.

Each fit runs unchanged in a thread, and waits whenever it asks for a pass. Once all are waiting,
the caller's thread reads the data once for all of them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from threading import Condition
from typing import Any, TypeVar

from formreg.base.errors import FormregError
from formreg.data.sample import Sample
from formreg.data.sources.chunked import Failure
from formreg.data.sources.source import Chunk, Source
from formreg.numerics.rows import Summary

Value = TypeVar("Value")

MOST_TOGETHER = 12  # each job's summary adds to a pass's memory use and network traffic


def in_lockstep(sample: Sample, jobs: Sequence[Callable[[Sample], Value]]) -> Iterator[Value]:
    """Run each job on the sample, and yield the results."""
    if sample.in_memory:
        yield from (job(sample) for job in jobs)
        return
    for start in range(0, len(jobs), MOST_TOGETHER):
        yield from _run_together(sample, jobs[start : start + MOST_TOGETHER])


@dataclass(frozen=True)
class _Request:
    names: Sequence[str]
    summarise: Callable[[Chunk], Any]
    in_order: bool


class _Scheduler:
    """Collects the jobs' requests for a pass. One lock guards all state, so none can be lost."""

    def __init__(self, jobs: int) -> None:
        self.changed, self.active, self.closed = Condition(), jobs, False
        self.requests: dict[int, _Request] = {}
        self.answers: dict[int, Any] = {}

    def ask(self, job: int, request: _Request) -> Any:
        with self.changed:
            self.requests[job] = request
            self.changed.notify_all()
            self.changed.wait_for(lambda: self.closed or job in self.answers)
            if self.closed:
                raise CancelledError
            return self.answers.pop(job)

    def leave(self) -> None:
        with self.changed:
            self.active -= 1
            self.changed.notify_all()

    def serve(self, source: Source) -> None:
        """Run a pass each time that all the jobs are waiting, until none is left."""
        with self.changed:
            while self.changed.wait_for(lambda: len(self.requests) == self.active) and self.active:
                jobs = sorted(self.requests)
                found = _shared_pass(source, [self.requests.pop(job) for job in jobs])
                self.answers.update(zip(jobs, found, strict=True))
                self.changed.notify_all()

    def close(self) -> None:
        """Release the jobs that are left, as after an error or Ctrl-C."""
        with self.changed:
            self.closed = True
            self.changed.notify_all()


@dataclass(frozen=True)
class _SharedSource:
    """The source that one job sees. Each pass waits until the scheduler has run it."""

    source: Source
    scheduler: _Scheduler
    job: int

    @property
    def names(self) -> Sequence[str]:
        return self.source.names

    @property
    def indexed(self) -> Sequence[str]:
        return self.source.indexed

    def reduce(
        self, names: Sequence[str], summarise: Callable[[Chunk], Summary], *, in_order: bool = False
    ) -> Summary | None:
        if not self.scheduler.active:  # every job has ended, and a result has kept its sample
            return self.source.reduce(names, summarise, in_order=in_order)
        found, failure = self.scheduler.ask(self.job, _Request(names, summarise, in_order))
        if failure is not None:
            raise failure.error
        summary: Summary | None = found
        return summary

    def with_column(self, role: str, values: Any) -> tuple[Source, str]:
        return self, self.source.with_column(role, values)[1]


def _run_together(sample: Sample, jobs: Sequence[Callable[[Sample], Value]]) -> list[Value]:
    scheduler = _Scheduler(len(jobs))

    def run_job(number: int) -> Value:
        source = _SharedSource(sample.source, scheduler, number)
        try:
            return jobs[number](replace(sample, source=source))
        finally:
            scheduler.leave()

    with ThreadPoolExecutor(len(jobs)) as pool, closing(scheduler):
        running = [pool.submit(run_job, number) for number in range(len(jobs))]
        scheduler.serve(sample.source)
    return [future.result() for future in running]


_Answer = tuple[Any, Failure | None]


def _shared_pass(source: Source, requests: Sequence[_Request]) -> Sequence[_Answer]:
    names = list(dict.fromkeys(name for request in requests for name in request.names))
    summarise = partial(_each, [request.summarise for request in requests])
    found = source.reduce(names, summarise, in_order=any(request.in_order for request in requests))
    return found or [(None, None)] * len(requests)


def _each(summarisers: Sequence[Callable[[Chunk], Any]], chunk: Chunk) -> tuple[_Answer, ...]:
    return tuple(_attempt(summarise, chunk) for summarise in summarisers)


def _attempt(summarise: Callable[[Chunk], Any], chunk: Chunk) -> _Answer:
    """Catch a job's error, so that it is raised in that job and the others can continue."""
    try:
        return summarise(chunk), None
    except FormregError as error:
        return None, Failure(error)
