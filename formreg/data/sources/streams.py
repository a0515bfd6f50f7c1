"""Sources that this process reads one frame at a time."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

import pandas as pd

from formreg.base import progress
from formreg.base.errors import DataError
from formreg.data.sources.chunked import ChunkedSource, Outcome, Work
from formreg.data.sources.parquet import parquet_names, parquet_tables
from formreg.data.sources.tables import Table, as_table
from formreg.numerics.merging import merge

Frames = Generator[Table, None, None]


class ParquetSource(ChunkedSource):
    """A Parquet file or folder, of which only the columns in use are read."""

    def __init__(self, path: str) -> None:
        columns, indexed = parquet_names(path)
        super().__init__(columns + indexed, indexed, path)
        self.path = path

    def run(self, names: Sequence[str], work: Work) -> Outcome | None:
        return _run_sequentially(parquet_tables(self.path, names), work)


class FunctionSource(ChunkedSource):
    """A function that returns an iterator of frames, called once for each pass."""

    def __init__(self, function: Callable[[], Iterable[Any]]) -> None:
        # One frame is read here for its column names. The first pass reuses it and reads on.
        self.function, frames = function, _frames(function)
        first = next((frame for frame in frames if frame.names), None)
        if first is None:
            raise DataError("The data has no rows: its function gave no frames.")
        self._begun = [_resumed([first], frames)]
        super().__init__(first.names, first.indexed, function)

    def run(self, names: Sequence[str], work: Work) -> Outcome | None:
        return _run_sequentially(self._begun.pop() if self._begun else _frames(self.function), work)

    def __getstate__(self) -> dict[str, Any]:
        """An open iterator cannot be copied, so a copy starts its own."""
        return vars(self) | {"_begun": []}


def _run_sequentially(frames: Frames, work: Work) -> Outcome | None:
    total, number = None, 0
    with closing(frames):
        for frame in frames:
            total, number = merge(total, work(number, frame)), number + bool(len(frame))
            progress.advance(len(frame))
            del frame  # or two chunks would be in memory while the next is read
    return total


def _resumed(taken: list[Table], rest: Frames) -> Frames:
    with closing(rest):
        yield taken.pop()
        yield from rest


def _frames(function: Callable[[], Iterable[Any]]) -> Frames:
    chunks = function()
    is_table = not isinstance(chunks, list | tuple) and as_table(chunks) is not None
    if is_table or not isinstance(chunks, Iterable):
        raise DataError(
            f"The function given as `data` must return an iterator of frames, not a "
            f"{type(chunks).__name__}. For pd.read_csv or pd.read_sql, add chunksize=500_000."
        )
    iterator: Iterator[Any] = iter(chunks)
    try:
        yield from map(_checked, iterator)
    except (pd.errors.ParserError, UnicodeError, EOFError) as error:
        raise DataError(f"The file that `data` reads is corrupt or cut short. {error}") from error
    finally:
        getattr(iterator, "close", lambda: None)()


def _checked(chunk: Any) -> Table:
    if isinstance(chunk, pd.Series) or (table := as_table(chunk)) is None:
        raise DataError(f"Each chunk of `data` must be a frame, not a {type(chunk).__name__}.")
    return table
