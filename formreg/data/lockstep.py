"""Let several fits to one chunked source share their passes, since reading is the cost.

Each fit runs unchanged in a thread, and waits whenever it asks for a pass. Once all are waiting,
the caller's thread reads the data once for all of them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from formreg.data.sample import Sample
from formreg.data.source import Chunk, Source
from formreg.numerics.passes import Summary

Value = TypeVar("Value")

MOST_TOGETHER = 12  # each adds its summary to the memory and the traffic of a pass


def in_lockstep(sample: Sample, jobs: Sequence[Callable[[Sample], Value]]) -> Iterator[Value]:
    """What each job makes of the sample. A job must not keep the sample that it is given."""
    if sample.in_memory:
        yield from (job(sample) for job in jobs)
        return
    for start in range(0, len(jobs), MOST_TOGETHER):
        yield from _together(sample, jobs[start : start + MOST_TOGETHER])


@dataclass(frozen=True)
class _Request:
    names: Sequence[str]
    summarise: Callable[[Chunk], Any]
    in_order: bool
    answer: Future[Any] = field(default_factory=Future)


@dataclass(frozen=True)
class _Waiting:
    """A source whose passes are requests. None in the queue says that a job has ended."""

    source: Source
    queue: SimpleQueue[_Request | None]

    @property
    def names(self) -> Sequence[str]:
        return self.source.names

    def reduce(
        self, names: Sequence[str], summarise: Callable[[Chunk], Summary], *, in_order: bool = False
    ) -> Summary | None:
        self.queue.put(request := _Request(names, summarise, in_order))
        summary: Summary | None = request.answer.result()
        return summary

    def with_column(self, role: str, values: Any) -> tuple[Source, str]:
        return self, self.source.with_column(role, values)[1]


def _together(sample: Sample, jobs: Sequence[Callable[[Sample], Value]]) -> list[Value]:
    waiting = _Waiting(sample.source, SimpleQueue())
    requests: list[_Request] = []
    with ThreadPoolExecutor(len(jobs)) as pool:
        running = [pool.submit(job, replace(sample, source=waiting)) for job in jobs]
        for future in running:
            future.add_done_callback(lambda _: waiting.queue.put(None))
        try:
            live = len(jobs)
            while live:
                request = waiting.queue.get()
                requests += [request] if request else []
                live -= request is None
                if requests and len(requests) == live:
                    _answer(sample.source, requests)
                    requests = []
        finally:  # after an error or Ctrl-C, the jobs that are left must be released
            while not all(future.done() for future in running):
                for unanswered in (request for request in requests if not request.answer.done()):
                    unanswered.answer.set_exception(CancelledError())
                requests = [request] if (request := waiting.queue.get()) else []
    return [future.result() for future in running]


def _answer(source: Source, requests: Sequence[_Request]) -> None:
    names = list(dict.fromkeys(name for request in requests for name in request.names))
    summarise = partial(_each, [request.summarise for request in requests])
    found = source.reduce(names, summarise, in_order=any(request.in_order for request in requests))
    for request, summary in zip(requests, found or [None] * len(requests), strict=True):
        request.answer.set_result(summary)


def _each(summarisers: Sequence[Callable[[Chunk], Any]], chunk: Chunk) -> tuple[Any, ...]:
    return tuple(summarise(chunk) for summarise in summarisers)
