"""Time a job and its peak memory in a process of its own, so that nothing is cached or shared."""

from __future__ import annotations

import gc
import multiprocessing
import re
import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PATIENCE_SECONDS = 120
ENOUGH_SECONDS = 3.0
LEAST_RUNS, MOST_RUNS = 3, 200


@dataclass(frozen=True)
class Measure:
    """The median time, the peak memory above what the job started with, and its answer."""

    seconds: float
    gigabytes: float
    answer: Any


def resident_gigabytes(field: str) -> float:
    """A figure from Linux's account of this process: VmRSS now, or VmHWM at its peak."""
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(found[1]) * 1024 / 1e9


def measure(job: Callable[[], Any], check: Callable[[Any], None] | None = None) -> Measure:
    """Run once for the answer and the memory, check the answer, and then repeat for the time.

    A job that is slow is timed by that first run alone.
    """
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, start = resident_gigabytes("VmRSS"), time.perf_counter()
    answer = job()
    first, peak = time.perf_counter() - start, resident_gigabytes("VmHWM") - before
    if check:
        check(answer)
    times = [first] if first > 2 * ENOUGH_SECONDS else []
    while first <= 2 * ENOUGH_SECONDS and len(times) < MOST_RUNS:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
        if len(times) >= LEAST_RUNS and sum(times) > ENOUGH_SECONDS:
            break
    return Measure(statistics.median(times), peak, answer)


def apart(function: Callable[..., Any], *arguments: Any, patience: float = PATIENCE_SECONDS) -> Any:
    """What the function returns in a new process, or None if it is cut off."""
    with multiprocessing.get_context("spawn").Pool(1, warnings.simplefilter, ("ignore",)) as pool:
        try:
            return pool.apply_async(function, arguments).get(patience)
        except multiprocessing.TimeoutError:
            return None


def shown(seconds: float) -> str:
    """A time to three digits."""
    return f"{seconds * 1000:.3g} ms" if seconds < 0.1 else f"{seconds:.3g} s"
