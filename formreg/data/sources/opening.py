"""Turn whatever was passed as `data` into a source."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from formreg.base.errors import DataError
from formreg.data.columns.series import is_from
from formreg.data.sources.chunked import ChunkedSource
from formreg.data.sources.cluster import DaskSource
from formreg.data.sources.frames import FrameSource
from formreg.data.sources.source import Source
from formreg.data.sources.streams import (
    DatasetSource,
    FunctionSource,
    ParquetSource,
    RelationSource,
)
from formreg.data.sources.tables import as_table

TEXT_SUFFIXES = {".csv", ".tsv", ".txt"}


class Completed(ABC):
    """Several completed copies of a frame, which only a model's own function takes."""

    @abstractmethod
    def _pooled(self, build: Callable[[Any], Any]) -> Any:
        """The models that `build` gives for each frame, to be fitted and pooled."""


def pooled_model(data: Completed, build: Callable[[Any], Any]) -> Any:
    """One model of all the completed frames."""
    return data._pooled(build)


def open_source(data: Any, *, lasting: bool = True, wanted: Collection[str] = ()) -> Source:
    """The source for `data`. A `lasting` one is kept, and read again later.

    `wanted` names the columns to be read, which tell whether a Series is a row or a column.
    """
    if isinstance(data, FrameSource | ChunkedSource):
        return data
    if isinstance(data, Completed):
        raise DataError("This takes one frame, and not imputations. Pass one, as in imputed[0].")
    if (table := as_table(data, wanted)) is not None:
        return FrameSource(table.frame, table.deferred, lasting=lasting)
    if isinstance(data, str | os.PathLike):
        return ParquetSource(_parquet_path(data))
    if is_from(data, "dask.dataframe", "DataFrame"):
        return DaskSource(data)
    if is_from(data, "pyarrow.dataset", "Dataset"):
        return DatasetSource(data)
    if is_from(data, "duckdb", "DuckDBPyRelation"):
        return RelationSource(data)
    if callable(data):
        return FunctionSource(data)
    if isinstance(data, Iterator) or is_from(data, "pyarrow", "RecordBatchReader"):
        raise DataError(
            "`data` is an iterator, which can be read only once, and a fit takes several passes. "
            "Pass a function that makes it, as in lambda: pd.read_csv(path, chunksize=500_000)."
        )
    if is_from(data, "polars", "LazyFrame"):
        raise DataError(
            "`data` is a LazyFrame. Call .collect(), or pass lambda: data.collect_batches()."
        )
    raise DataError(
        "`data` must be a DataFrame, a dict of columns, a list of dicts, an Arrow table or "
        "Dataset, a DuckDB relation, the path of Parquet data, or a function that returns an "
        f"iterator of frames, not {type(data).__name__}."
    )


def _parquet_path(given: str | os.PathLike[str]) -> str:
    path = Path(given).expanduser()
    if TEXT_SUFFIXES & {suffix.lower() for suffix in path.suffixes} and path.suffix != ".parquet":
        raise DataError(
            f"formreg reads no CSV. Pass pd.read_csv({str(given)!r}), or for a large file a "
            f"function such as lambda: pd.read_csv({str(given)!r}, chunksize=500_000)."
        )
    if not path.exists():
        plain = "*" not in str(given) and "://" not in str(given)
        advice = "" if plain else " For a pattern or a URL, pass dask.dataframe.read_parquet(path)."
        raise DataError(f"There is no Parquet file or folder at {given}.{advice}")
    return str(path.resolve())
