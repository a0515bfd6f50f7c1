"""One frame as each kind of source."""

from itertools import pairwise

import dask.dataframe as dd
import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds


def cut(frame, pieces=3):
    """The frame in consecutive chunks of unequal size."""
    edges = (np.linspace(0, 1, pieces + 1) ** 2 * len(frame)).astype(int)
    return [frame.iloc[start:end] for start, end in pairwise(edges)]


def as_function(chunks):
    return lambda: iter(chunks)


def as_dask(chunks):
    return dd.from_map(
        lambda number: chunks[number],
        range(len(chunks)),
        meta=chunks[0].iloc[:0],
        enforce_metadata=False,
    )


def as_folder(chunks, folder):
    for number, chunk in enumerate(chunks):
        chunk.to_parquet(folder / f"part-{number:03}.parquet")
    return folder


def _as_file(frame, folder):
    frame.to_parquet(folder / "rows.parquet", row_group_size=120)
    return str(folder / "rows.parquet")


IN_MEMORY = {
    "dict": lambda frame, _: frame.to_dict("list"),
    "polars": lambda frame, _: pl.DataFrame(frame.to_dict("list")),
    "arrow": lambda frame, _: pa.Table.from_pandas(frame),
}
CHUNKED = {
    "file": _as_file,
    "folder": lambda frame, folder: as_folder(cut(frame), folder),
    "function": lambda frame, _: as_function(cut(frame)),
    "dask": lambda frame, _: as_dask(cut(frame)),
}
QUERIED = {
    "dataset": lambda frame, folder: ds.dataset(as_folder(cut(frame), folder)),
    "duckdb": lambda frame, _: duckdb.connect().from_df(frame),
}


class Counting:
    """A source function that counts its passes."""

    def __init__(self, chunks):
        self.chunks, self.passes = chunks, 0

    def __call__(self):
        self.passes += 1
        return iter(self.chunks)
