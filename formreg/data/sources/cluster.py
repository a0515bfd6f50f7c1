"""A Dask DataFrame, on whichever scheduler is active. This is the only user of Dask."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import pandas as pd

from formreg.base import progress
from formreg.base.extras import require
from formreg.data.sources.chunked import ChunkedSource, Outcome, Work
from formreg.data.sources.source import locate
from formreg.data.sources.tables import Table
from formreg.numerics.merging import merge
from formreg.numerics.threads import alone

FAN_IN = 8


class DaskSource(ChunkedSource):
    """Workers summarise partitions and merge the summaries as a tree. No row reaches the client."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame.copy()  # assigning a column changes a Dask frame in place
        keys = tuple(map(str, frame.__dask_keys__()))
        empty = Table(frame._meta)
        super().__init__(empty.names, empty.indexed, keys)

    def could_be_key(self, name: str) -> bool:
        """Whether a column looks like numbers that Dask has read from the names of folders.

        It makes a Categorical of those: of int32 if they fit, and otherwise of their text.
        """
        dtype = Table(self.frame._meta).series([name])[name].dtype
        if not isinstance(dtype, pd.CategoricalDtype) or dtype.ordered:
            return False
        levels = dtype.categories
        if levels.inferred_type != "string":
            return bool(levels.dtype == "int32")
        numbers = pd.to_numeric(levels, errors="coerce")
        return bool(numbers.notna().all() and not levels.str.fullmatch(r"-?\d{1,9}").all())

    def run(self, names: Sequence[str], work: Work) -> Outcome | None:
        delayed = require("dask", "dask").delayed
        # Given a name, Dask does not hash the function, which would pickle it a second time.
        task = delayed(partial(_on_worker, work), f"formreg-{uuid.uuid4().hex}", traverse=False)
        level = [task(number, part) for number, part in enumerate(self._select(names).to_delayed())]
        while len(level) > 1:
            groups = (level[start : start + FAN_IN] for start in range(0, len(level), FAN_IN))
            level = [delayed(_merged)(*group) for group in groups]
        found: Outcome | None = level[0].compute().outcome
        progress.advance(found.fingerprint.rows if found else 0)
        return found

    def lazily(
        self,
        names: Sequence[str],
        compute: Callable[[pd.DataFrame], Any],
        empty: Callable[[pd.Index], Any],
    ) -> Any:
        """Map `compute` lazily over the partitions. `empty` makes its result for no rows."""
        meta = empty(self.frame._meta.index)
        return self._select(names).map_partitions(_Opaque(compute), meta=meta)

    def _select(self, names: Sequence[str]) -> Any:
        labels = list(self.frame.columns)
        places = locate(labels, [name for name in names if name not in self.indexed])
        return self.frame[[labels[place] for place in places]]


class _Sealed:
    """Wraps an outcome, so that Dask cannot mistake the tuple for a task or a collection."""

    def __init__(self, outcome: Outcome | None) -> None:
        self.outcome = outcome


class _Opaque:
    """Wraps a function with a random token, so that Dask does not pickle it to hash it."""

    def __init__(self, function: Callable[[pd.DataFrame], Any]) -> None:
        self.function, self.token = function, uuid.uuid4().hex

    def __call__(self, frame: pd.DataFrame) -> Any:
        with alone():
            return self.function(frame)

    def __dask_tokenize__(self) -> str:
        return self.token


def _on_worker(work: Work, number: int, frame: pd.DataFrame) -> _Sealed:
    with alone():
        return _Sealed(work(number, Table(frame)))


def _merged(*parts: _Sealed) -> _Sealed:
    return _Sealed(reduce(merge, (part.outcome for part in parts)))
