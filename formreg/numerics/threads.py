"""Share work between threads, with as many as the user allows BLAS and BLAS itself held to one."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded before it can be found)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Value = TypeVar("Value")

MOST_THREADS = 8  # beyond this the passes wait on memory and on the interpreter

_lock = threading.Lock()
_holders = 0
_found: dict[Any, int] = {}  # the threads that each library had before the first holder came
_this_thread = threading.local()


@cache
def _libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@contextmanager
def blas_held() -> Iterator[int]:
    """Hold BLAS to one thread, and give the number it had.

    Most settings belong to the process, so the first holder records them and the last restores
    them. With MKL or OpenMP each thread may have its own, which that thread has to restore.
    """
    global _holders
    with _lock:
        before = {library: library.num_threads or 1 for library in _libraries()}
        held = [library for library, count in before.items() if count > 1]
        for library in held:
            _set_threads(library, 1)
        own = {library: before[library] for library in held if _is_per_thread(library)}
        _found.update({library: before[library] for library in held if library not in own})
        counts = (before | _found).values()
        _holders += 1
    try:
        yield min([*counts, MOST_THREADS]) if counts else 1
    finally:
        with _lock:
            _holders -= 1
            for library, count in (own if _holders else own | _found).items():
                if library.num_threads == 1:  # or the caller has chosen another number since
                    _set_threads(library, count)
            if not _holders:
                _found.clear()


def _set_threads(library: Any, count: int) -> None:
    """Change a library's setting, without claiming it for this thread.

    From threadpoolctl 3.8, the first thread to call `set_num_threads` owns OpenBLAS for life, and
    calls from other threads do nothing. That would disable the caller's own limits.
    """
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


@cache
def _is_per_thread(library: Any) -> bool:
    """Whether a library that this thread has just held to one is not held in a new thread."""
    with ThreadPoolExecutor(1) as pool:
        return bool(pool.submit(lambda: library.num_threads).result() != 1)


@contextmanager
def alone() -> Iterator[None]:
    """Start no threads inside this block, because it already runs on one of several."""
    before = getattr(_this_thread, "alone", False)
    _this_thread.alone = True
    try:
        yield
    finally:
        _this_thread.alone = before


def check_wanted() -> None:
    """End a long piece of threaded work early if its caller has gone, as after Ctrl-C."""
    if (abandoned := getattr(_this_thread, "abandoned", None)) and abandoned.is_set():
        raise CancelledError


def _join(abandoned: threading.Event) -> None:
    _this_thread.alone, _this_thread.abandoned = True, abandoned


def in_threads(work: Callable[[Item], Value], items: Sequence[Item]) -> Iterator[Value]:
    """Map `work` over the items, in order, so that sums do not depend on timing."""
    if len(items) < 2 or getattr(_this_thread, "alone", False):
        yield from map(work, items)
        return
    with blas_held() as threads:
        if threads == 1:
            yield from map(work, items)
            return
        abandoned = threading.Event()
        pool = ThreadPoolExecutor(threads, initializer=_join, initargs=(abandoned,))
        # A short queue bounds the memory in results, and lets Ctrl-C through promptly.
        queue: deque[Future[Value]] = deque()
        try:
            for item in items:
                queue.append(pool.submit(work, item))
                if len(queue) > 2 * threads:
                    yield queue.popleft().result()
            while queue:
                yield queue.popleft().result()
        finally:
            abandoned.set()
            pool.shutdown(cancel_futures=True)
