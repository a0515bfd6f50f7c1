"""Sources that this process reads one frame at a time."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

import pandas as pd

from formreg.base import progress
from formreg.base.errors import DataError
from formreg.base.extras import require
from formreg.data.columns.arrow import column_places, index_names
from formreg.data.sources.chunked import ChunkedSource, Outcome, Work
from formreg.data.sources.parquet import arrow_tables, batch_rows, parquet_names, parquet_tables
from formreg.data.sources.source import Chunk
from formreg.data.sources.tables import Table, as_table
from formreg.numerics.merging import merge
from formreg.numerics.rows import Summary

Frames = Generator[Table, None, None]


class ParquetSource(ChunkedSource):
    """A Parquet file or folder, of which only the columns in use are read."""

    def __init__(self, path: str) -> None:
        columns, indexed = parquet_names(path)
        super().__init__(columns + indexed, indexed, path)
        self.path = path

    def run(self, names: Sequence[str], work: Work) -> Outcome | None:
        return _run_sequentially(parquet_tables(self.path, names), work)


class DatasetSource(ChunkedSource):
    """A pyarrow Dataset, with its own schema and filter. Only the columns in use are read."""

    def __init__(self, dataset: Any) -> None:
        self.dataset, schema = dataset, dataset.schema
        columns = [schema.names[place] for place in column_places(schema)]
        indexed = [name for name in index_names(schema) if name in schema.names]
        super().__init__(columns + indexed, indexed, dataset)

    def run(self, names: Sequence[str], work: Work) -> Outcome | None:
        rows = batch_rows(names)
        batches = self._batches(list(names), rows)
        return _run_sequentially(arrow_tables(batches, self.dataset.schema, rows), work)

    def _batches(self, names: list[str], rows: int) -> Iterator[Any]:
        try:
            # By default a scan reads so far ahead of a fit that whole files pile up in memory.
            yield from self.dataset.to_batches(
                columns=names, batch_size=rows, batch_readahead=1, fragment_readahead=1
            )
        except (OSError, require("pyarrow", "arrow").ArrowException) as error:
            raise DataError(f"The Dataset cannot be read. {error}") from error


class RelationSource(ChunkedSource):
    """A DuckDB relation, whose query runs again in each pass for the columns in use."""

    def __init__(self, relation: Any) -> None:
        require("pyarrow", "arrow")
        super().__init__(relation.columns, (), relation)
        self.relation = relation

    def reduce(
        self, names: Sequence[str], summarise: Callable[[Chunk], Summary], *, in_order: bool = False
    ) -> Summary | None:
        # A join or a grouping can give its rows in any order, which only a second run shows.
        if in_order and self._ledger.rows is None:
            super().reduce(names, bool)
        return super().reduce(names, summarise, in_order=in_order)

    def run(self, names: Sequence[str], work: Work) -> Outcome | None:
        rows, quoted = batch_rows(names), ('"' + name.replace('"', '""') + '"' for name in names)
        reader = self.relation.select(", ".join(quoted) or "1").to_arrow_reader(rows)
        with closing(reader):
            return _run_sequentially(arrow_tables(reader, reader.schema, rows), work)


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
