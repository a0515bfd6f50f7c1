"""Arrow tables and Parquet files as pandas frames. This is the only user of pyarrow."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from formreg.data.columns import read_column
from formreg.data.folders import data_files, partition_keys, partition_values
from formreg.errors import DataError, listed
from formreg.extras import require

BATCH_CELLS = 4_000_000
MOST_BATCH_ROWS = 262_144
TEXT = ("str", "string")  # dtypes that pandas may record as "object"


def frame_of_arrow(table: Any) -> pd.DataFrame:
    """A table's or a record batch's columns, sharing their memory where that is possible."""
    schema, hidden = table.schema, _index_columns(table.schema)
    places = [at for at, name in enumerate(schema.names) if name not in hidden]
    columns = {at: _values(table.column(at), schema[at]) for at in places}
    frame = pd.DataFrame(columns, pd.RangeIndex(table.num_rows), copy=False)
    frame.columns = [schema.names[at] for at in places]
    return frame


def parquet_names(path: str) -> list[str]:
    """The columns of all the files, including partition columns from the folder names."""
    names: dict[str, None] = {}
    for file in data_files(path):
        with _opened(file) as opened:
            schema = opened.schema_arrow
        hidden = _index_columns(schema)
        names |= {n: None for n in [*schema.names, *partition_keys(path, file)] if n not in hidden}
    return list(names)


def parquet_frames(path: str, names: Sequence[str]) -> Generator[pd.DataFrame, None, None]:
    """Yield these columns in batches, indexed by each row's position in the whole data.

    The files are read one by one. A pyarrow dataset would silently cast each to the first file's
    types, and fill a column that a file lacks with nulls.
    """
    files, start = data_files(path), 0
    keys = [partition_keys(path, file) for file in files]
    partition = cache(partial(partition_values, keys))
    for place, file in enumerate(files):
        with _opened(file) as opened:
            stored, types = set(opened.schema_arrow.names), _pandas_types(opened.schema_arrow)
            others = [name for name in names if name not in stored]
            if (absent := [n for n in others if n not in keys[place]]) and opened.metadata.num_rows:
                raise DataError(f"{file} has no column {listed(absent)}.")
            for table in _tables(opened, [name for name in names if name in stored]):
                frame = _with_categories(frame_of_arrow(table), types)
                frame.index = pd.RangeIndex(start, start := start + len(frame))
                for name in others:
                    values = partition(name, types.get(name, ""))
                    frame[name] = values.array.take(np.full(len(frame), place))
                yield frame


def _tables(file: Any, names: list[str]) -> Iterator[Any]:
    """Join small batches, since with a Categorical pyarrow ends a batch at each row group."""
    if not file.metadata.num_rows:
        return
    join = require("pyarrow", "arrow").Table.from_batches
    most = min(MOST_BATCH_ROWS, BATCH_CELLS // max(len(names), 1) + 1000)
    held, rows = [], 0
    for batch in file.iter_batches(most, columns=names):
        held.append(batch)
        if (rows := rows + batch.num_rows) >= most // 2:
            yield join(held)
            held, rows = [], 0
    if held:
        yield join(held)


def _with_categories(frame: pd.DataFrame, types: Mapping[str, str]) -> pd.DataFrame:
    """Restore numeric Categoricals. Parquet returns plain numbers, which would get a slope."""
    for name, dtype in frame.dtypes.items():
        if types.get(name) == "categorical" and not isinstance(dtype, pd.CategoricalDtype):
            labels = read_column(name, frame[name]).labels()
            levels = labels.levels.dropna().sort_values()
            codes = np.append(levels.get_indexer(labels.levels), -1)[labels.values]
            frame[name] = pd.Categorical.from_codes(codes, levels)
    return frame


@contextmanager
def _opened(path: str) -> Iterator[Any]:
    options = {"pre_buffer": False, "buffer_size": 1 << 20, "page_checksum_verification": True}
    try:
        with require("pyarrow.parquet", "arrow").ParquetFile(path, **options) as file:
            yield file
    except (OSError, require("pyarrow", "arrow").ArrowException) as error:
        raise DataError(f"{path} cannot be read as Parquet. {error}") from error


def _pandas_types(schema: Any) -> dict[str, str]:
    """Each column's pandas type, if the file was written from a pandas frame."""
    columns = (schema.pandas_metadata or {}).get("columns", [])
    return {
        column["name"]: "unicode" if column["numpy_type"] in TEXT else column["pandas_type"]
        for column in columns
    }


def _index_columns(schema: Any) -> list[Any]:
    """The columns that store a pandas index, and so are not variables."""
    return list((schema.pandas_metadata or {}).get("index_columns", []))


def _values(column: Any, field: Any) -> Any:
    """Convert an Arrow column to an array that pandas can hold."""
    arrow = require("pyarrow", "arrow")
    # A Polars Categorical lists its levels in order of appearance, so it is treated as text.
    if any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or {}):
        column = column.cast(arrow.large_string())
    kind, types = column.type, arrow.types
    if types.is_floating(kind) or (types.is_integer(kind) and not column.null_count):
        return column.to_numpy(zero_copy_only=False)
    if types.is_dictionary(kind):
        signed = arrow.dictionary(arrow.int32(), kind.value_type, kind.ordered)
        return column.cast(signed).to_pandas().array
    if types.is_timestamp(kind) or types.is_duration(kind) or isinstance(kind, arrow.ExtensionType):
        return column.to_pandas().array
    if types.is_date(kind):
        return column.to_pandas(date_as_object=False).array
    if str(kind) == "string_view":
        column = column.cast(arrow.large_string())
    return pd.arrays.ArrowExtensionArray(column)
