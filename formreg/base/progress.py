"""One progress bar for the outermost piece of work, fed by the passes inside it."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

PATIENCE_SECONDS = 2.0


class _Bar:
    """Counts passes and rows from the start, but draws nothing until its delay is over."""

    def __init__(self, title: str, delay: float) -> None:
        self.title = title
        self.stage = ""
        self.passes = 0
        self.rows = 0
        self.due = time.monotonic() + delay
        self.display: Any = None

    def advance(self, rows: int) -> None:
        self.rows += rows
        if time.monotonic() < self.due:
            return
        label = ", ".join(filter(None, [self.title, self.stage, f"pass {self.passes}"]))
        if self.display is None:
            self.display = tqdm(desc=label, unit=" rows", unit_scale=True, leave=False, miniters=0)
        self.display.set_description_str(label, refresh=False)
        self.display.update(self.rows - self.display.n)


_current: ContextVar[_Bar | None] = ContextVar("progress", default=None)


@contextmanager
def showing(title: str, wanted: bool | None = None) -> Iterator[None]:
    """Show a bar while the block runs: at once, never, or (None) if someone is kept waiting."""
    if _current.get() is not None:
        yield
        return
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    delay = 0.0 if wanted else PATIENCE_SECONDS if wanted is None and watched else float("inf")
    bar = _Bar(title, delay)
    token = _current.set(bar)
    try:
        yield
    finally:
        _current.reset(token)
        if bar.display is not None:
            bar.display.close()


def begin_stage(stage: str) -> None:
    """Name the part of the work that starts now, such as a fold."""
    if bar := _current.get():
        bar.stage = stage
        bar.advance(0)


def begin_pass() -> None:
    """Count one more pass over the rows."""
    if bar := _current.get():
        bar.passes += 1
        bar.advance(0)


def advance(rows: int) -> None:
    """Count rows that have been read."""
    if bar := _current.get():
        bar.advance(rows)
