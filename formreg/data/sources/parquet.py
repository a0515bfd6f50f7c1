"""Parquet files as tables, with the types of the frame that was written."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, listed
from formreg.base.extras import require
from formreg.data.columns.arrow import arrow_series, column_places, index_names, index_ranges
from formreg.data.columns.column import read_column
from formreg.data.sources.folders import data_files, partition_keys, partition_values
from formreg.data.sources.tables import Table

BATCH_CELLS = 4_000_000
MOST_BATCH_ROWS = 262_144


def parquet_names(path: str) -> tuple[list[str], list[str]]:
    """The columns of all the files and folder names, and the levels of a stored index."""
    names: dict[str, None] = {}
    levels: dict[str, None] = {}
    for file in data_files(path):
        with _opened(file) as opened:
            schema = opened.schema_arrow
        stored = schema.names
        levels |= dict.fromkeys(index_names(schema))
        names |= dict.fromkeys(stored[place] for place in column_places(schema))
        names |= dict.fromkeys(key for key in partition_keys(path, file) if key not in levels)
    return list(names), [name for name in levels if name not in names]


def parquet_tables(path: str, names: Sequence[str]) -> Generator[Table, None, None]:
    """Yield these columns in batches, indexed by each row's position in the whole data.

    The files are read one by one. A pyarrow dataset would silently cast each to the first file's
    types, and fill a column that a file lacks with nulls.
    """
    files, start = data_files(path), 0
    keys = [partition_keys(path, file) for file in files]
    partitions: dict[str, pd.Series] = {}
    for place, file in enumerate(files):
        with _opened(file) as opened:
            schema, rows, first = opened.schema_arrow, opened.metadata.num_rows, start
            if not rows:
                continue
            stored, written = set(schema.names), _pandas_types(schema)
            ranges = index_ranges(schema, rows)
            others = [name for name in names if name not in stored]
            if absent := [n for n in others if n not in keys[place] and n not in ranges]:
                raise DataError(f"{file} has no column {listed(absent)}.")
            for name in set(others) - set(ranges) - set(partitions):
                partitions[name] = partition_values(keys, name, written.get(name, {}))
            for batch in _batches(file, opened, [name for name in names if name in stored]):
                frame = _frame(batch, written)
                frame.index = pd.RangeIndex(start, start := start + len(frame))
                for name in others:
                    if name in ranges:
                        frame[name] = ranges[name][frame.index.start - first : start - first]
                    else:
                        values = partitions[name].take(np.full(len(frame), place))
                        frame[name] = values.set_axis(frame.index)
                yield Table(frame)


def batch_rows(names: Sequence[str]) -> int:
    """How many rows of these columns to read at a time."""
    return min(MOST_BATCH_ROWS, BATCH_CELLS // max(len(names), 1) + 1000)


def arrow_tables(batches: Iterable[Any], schema: Any, rows: int) -> Generator[Table, None, None]:
    """Yield Arrow batches as tables of about `rows` rows, indexed by position in the whole data."""
    start, written = 0, _pandas_types(schema)
    for batch in _gathered(batches, rows):
        frame = _frame(batch, written)
        frame.index = pd.RangeIndex(start, start := start + len(frame))
        yield Table(frame)


def _batches(path: str, file: Any, names: list[str]) -> Iterator[Any]:
    """INT96 times are read in nanoseconds, which silently wrap around outside 1677 to 2262."""
    if int96 := [c.path for c in file.schema if c.physical_type == "INT96" and c.path in names]:
        with _opened(path, coerce_int96_timestamp_unit="us") as coarse:
            if not all(map(_fits_nanoseconds, _joined(coarse, int96))):
                yield from _joined(coarse, names)
                return
    yield from _joined(file, names)


def _fits_nanoseconds(table: Any) -> bool:
    counts = (column.drop_null().cast("int64").to_numpy() for column in table.columns)
    return all(np.abs(microseconds).max(initial=0) < 2**63 // 1000 for microseconds in counts)


def _joined(file: Any, names: list[str]) -> Iterator[Any]:
    return _gathered(file.iter_batches(batch_rows(names), columns=names), batch_rows(names))


def _gathered(batches: Iterable[Any], most: int) -> Iterator[Any]:
    """Join small batches, since with a Categorical pyarrow ends a batch at each row group."""
    join = require("pyarrow", "arrow").Table.from_batches
    held, rows = [], 0
    for batch in batches:
        held.append(batch)
        if (rows := rows + batch.num_rows) >= most // 2:
            yield join(held)
            held, rows = [], 0
    if held:
        yield join(held)


def _frame(batch: Any, written: Mapping[str, Any]) -> pd.DataFrame:
    columns = {}
    for place, field in enumerate(batch.schema):
        series = arrow_series(batch.column(place), field)
        was_categorical = written.get(field.name, {}).get("pandas_type") == "categorical"
        columns[place] = _as_categorical(field.name, series) if was_categorical else series
    frame = pd.DataFrame(columns, pd.RangeIndex(batch.num_rows), copy=False)
    frame.columns = batch.schema.names
    return frame


def _as_categorical(name: str, series: pd.Series) -> pd.Series:
    """Restore a numeric Categorical. Parquet returns plain numbers, which would get a slope."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return series
    labels = read_column(name, series).labels()
    levels = labels.levels.dropna().sort_values()
    codes = np.append(levels.get_indexer(labels.levels), -1)[labels.values]
    return pd.Series(pd.Categorical.from_codes(codes, levels))


@contextmanager
def _opened(path: str, **options: Any) -> Iterator[Any]:
    options |= {"pre_buffer": False, "buffer_size": 1 << 20, "page_checksum_verification": True}
    try:
        with require("pyarrow.parquet", "arrow").ParquetFile(path, **options) as file:
            yield file
    except (OSError, require("pyarrow", "arrow").ArrowException) as error:
        raise DataError(f"{path} cannot be read as Parquet. {error}") from error


def _pandas_types(schema: Any) -> dict[str, Any]:
    """What pandas recorded of each column, if the file was written from a pandas frame."""
    return {column["name"]: column for column in (schema.pandas_metadata or {}).get("columns", [])}
