"""Arrow tables and Parquet files as pandas frames. This is the only user of pyarrow."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd

from formreg.errors import DataError, listed
from formreg.extras import require

BATCH_CELLS = 4_000_000
MOST_BATCH_ROWS = 262_144


def frame_of_arrow(table: Any) -> pd.DataFrame:
    """A table's or a record batch's columns, sharing their memory where that is possible."""
    hidden = _index_columns(table.schema)
    places = [at for at, name in enumerate(table.schema.names) if name not in hidden]
    columns = {at: _values(table.column(at)) for at in places}
    frame = pd.DataFrame(columns, pd.RangeIndex(table.num_rows), copy=False)
    frame.columns = [table.schema.names[at] for at in places]
    return frame


def parquet_names(path: str) -> list[str]:
    """The columns of a Parquet file or folder, those in its folders' names included."""
    schema = _dataset(path).schema
    hidden = _index_columns(schema)
    return [name for name in schema.names if name not in hidden]


def parquet_frames(path: str, names: Sequence[str]) -> Generator[pd.DataFrame, None, None]:
    """These columns, a batch at a time, under the position of each row in the whole.

    Each file is read on its own terms, since a dataset would cast it to the first one's types
    and fill a column that it lacks with nulls.
    """
    parquet, datasets = require("pyarrow.parquet", "arrow"), require("pyarrow.dataset", "arrow")
    dataset, start = _dataset(path), 0
    partitions = dataset.partitioning.schema.names if dataset.partitioning else []
    rows = min(MOST_BATCH_ROWS, BATCH_CELLS // max(len(names), 1) + 1000)
    for fragment in dataset.get_fragments():
        keys = datasets.get_partition_keys(fragment.partition_expression)
        options = {"pre_buffer": False, "buffer_size": 1 << 20, "page_checksum_verification": True}
        with _reading(fragment.path), parquet.ParquetFile(fragment.path, **options) as file:
            stored = set(file.schema_arrow.names)
            others = [name for name in names if name not in stored]
            if absent := [n for n in others if n not in keys and not (keys and n in partitions)]:
                raise DataError(f"{fragment.path} has no column {listed(absent)}.")
            for batch in file.iter_batches(rows, columns=[n for n in names if n in stored]):
                frame = frame_of_arrow(batch)
                frame.index = pd.RangeIndex(start, start := start + len(frame))
                for name in others:
                    frame[name] = keys.get(name)
                yield frame


def _dataset(path: str) -> Any:
    datasets = require("pyarrow.dataset", "arrow")
    with _reading(path):
        dataset = datasets.dataset(path, format="parquet", partitioning="hive")
    if not dataset.files:
        raise DataError(f"The folder {path} has no Parquet files.")
    return dataset


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, require("pyarrow", "arrow").ArrowException) as error:
        raise DataError(f"{path} cannot be read as Parquet. {error}") from error


def _index_columns(schema: Any) -> list[Any]:
    """The columns that hold a pandas index, which is no variable."""
    return list((schema.pandas_metadata or {}).get("index_columns", []))


def _values(column: Any) -> Any:
    arrow, kind = require("pyarrow", "arrow"), column.type
    types = arrow.types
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
