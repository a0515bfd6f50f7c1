"""A source in memory: one chunk, whose columns are read once and kept by reference."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from formreg.base.errors import DataError, listed
from formreg.data.columns.column import (
    Column,
    Labels,
    Numbers,
    checksum,
    finite_numbers,
    read_column,
)
from formreg.data.columns.row_major import LEAST_ROWS, side_by_side
from formreg.data.columns.series import aligned, as_series, is_foreign, plain_series
from formreg.data.sources.source import Chunk, locate
from formreg.data.sources.tables import Deferred, Table
from formreg.numerics.arrays import Ints
from formreg.numerics.rows import Summary
from formreg.numerics.threads import in_threads

THREADED_ROWS = 100_000


class FrameSource:
    """A table in memory, plus any columns that were passed separately, such as an array of weights.

    A `lasting` source is kept by a result and read again later. It stores checksums, so that it can
    tell if the frame was edited in the meantime.
    """

    def __init__(
        self, frame: pd.DataFrame, deferred: tuple[Deferred, ...] = (), *, lasting: bool = True
    ) -> None:
        self.frame = frame.copy(deep=False) if lasting else frame
        self.lasting, self._deferred = lasting, deferred
        self._beside: dict[str, pd.Series] = {}
        self._read: dict[str, tuple[Column, int]] = {}

    @cached_property
    def table(self) -> Table:
        return Table(self.frame, self._deferred)

    @property
    def size(self) -> int:
        return len(self.frame)

    @property
    def names(self) -> Sequence[str]:
        return [*self.table.names, *self._beside]

    @property
    def indexed(self) -> Sequence[str]:
        return self.table.indexed

    def chunk(self, names: Sequence[str]) -> Chunk:
        """The whole frame's chunk of these columns."""
        if unread := [name for name in names if name not in self._read]:
            series = self._series(unread)
            self._read |= _read_row_major(series) if self.size >= LEAST_ROWS else {}
            others = [named for named in series.items() if named[0] not in self._read]
            mapper = in_threads if self.size >= THREADED_ROWS else map
            self._read |= dict(mapper(self._read_with_checksum, others))
        return Chunk(0, self.size, {name: self._read[name][0] for name in names})

    def reduce(
        self, names: Sequence[str], summarise: Callable[[Chunk], Summary], *, in_order: bool = False
    ) -> Summary:
        return summarise(self.chunk(names))

    def with_column(self, role: str, values: Any) -> tuple[FrameSource, str]:
        if isinstance(values, str):
            locate(self.names, [values])
            return self, values
        name = f"({role})"
        while name in self.names:
            name = f"({name})"
        source = FrameSource(self.frame, self.table.deferred, lasting=self.lasting)
        source._read = dict(self._read)
        source._beside = self._beside | {name: self._aligned(role, values)}
        return source, name

    def take(self, places: Ints) -> FrameSource:
        """A source with only these rows, of the frame and of the separately passed columns."""
        return _Taken(self, places)

    def only(self, names: Sequence[str]) -> FrameSource:
        """A source with only these columns."""
        own = self._series([name for name in names if name not in self._beside])
        frame = pd.DataFrame({name: series.reset_index(drop=True) for name, series in own.items()})
        frame = frame.reindex(range(self.size)).set_axis(self.frame.index)
        source = FrameSource(frame, lasting=self.lasting)
        source._beside = {name: self._beside[name] for name in names if name in self._beside}
        source._read = {name: self._read[name] for name in names if name in self._read}
        return source

    def verify(self) -> None:
        """Refuse to go on if a column was changed in place after it was read."""
        read = list(self._read.items()) if self.lasting else []
        _refuse_changed([name for name, (column, was) in read if checksum(column.values) != was])

    def unchanged_frame(self) -> pd.DataFrame:
        """Return the frame, after checking that the columns that were read have not been edited.

        Text was copied into codes, so `verify` cannot see an edit to it. This reads it again.
        """
        own = self._series([n for n in self._read if self.lasting and n not in self._beside])
        now = {name: _fingerprint(read_column(name, series)) for name, series in own.items()}
        _refuse_changed([name for name in own if now[name] != _fingerprint(self._read[name][0])])
        return self.frame

    def _series(self, names: Sequence[str]) -> dict[str, pd.Series]:
        series = self.table.series([name for name in names if name not in self._beside])
        return series | {name: self._beside[name] for name in names if name in self._beside}

    def _read_with_checksum(self, named: tuple[str, pd.Series]) -> tuple[str, tuple[Column, int]]:
        column = read_column(*named)
        known = column.checksum if isinstance(column, Numbers) else None
        return named[0], (column, (known or checksum(column.values)) if self.lasting else 0)

    def _aligned(self, role: str, values: Any) -> pd.Series:
        """Align values with the frame's rows: a Series by its index, anything else by position."""
        index = self.frame.index
        if isinstance(values, pd.Series):
            if values.index.equals(index):
                return plain_series(values).copy(deep=False)
            if not values.index.is_unique or not index.isin(values.index).any():
                raise DataError(
                    f"The index of `{role}` does not match the data's, so it cannot be aligned. "
                    "Pass a column name, or `.to_numpy()` to match rows by position."
                )
            return aligned(values, index)
        values = as_series(values) if is_foreign(values) else values
        if np.ndim(values) != 1 or len(values) != len(index):
            raise DataError(
                f"`{role}` must be a column name, a Series, or an array with a value for each of "
                f"the data's {len(index):,} rows, but its shape is {np.shape(values)}."
            )
        if not isinstance(values, list | tuple | pd.Series | pd.Index | ExtensionArray):
            values = np.asanyarray(values)
        return plain_series(as_series(values)).copy()


class _Taken(FrameSource):
    """Some rows of a source. The frame is copied only if a column that was not read is wanted."""

    def __init__(self, whole: FrameSource, places: Ints) -> None:
        self.lasting, self._whole, self._places = False, whole, places
        self._beside = {name: values.take(places) for name, values in whole._beside.items()}
        self._read = {name: (column.take(places), 0) for name, (column, _) in whole._read.items()}

    @cached_property
    def table(self) -> Table:
        return self._whole.table.take(self._places)

    @cached_property
    def frame(self) -> pd.DataFrame:
        return self.table.frame

    @property
    def size(self) -> int:
        return len(self._places)


def _read_row_major(series: dict[str, pd.Series]) -> dict[str, tuple[Column, int]]:
    """Those columns that are quicker to read together, with their checksums."""
    arrays = {name: own.to_numpy() for name, own in series.items() if own.dtype == np.float64}
    names = sorted(arrays, key=lambda name: arrays[name].ctypes.data)  # as they lie in memory
    read: dict[str, Numbers | None] = {}
    for places, rows in side_by_side([arrays[name] for name in names]):
        read |= dict(zip(names[places.start : places.stop], finite_numbers(rows), strict=True))
    return {name: (column, column.checksum or 0) for name, column in read.items() if column}


def _fingerprint(column: Column) -> tuple[int, int, list[Any]]:
    missing = 0 if column.missing is None else checksum(column.missing)
    levels = column.levels.tolist() if isinstance(column, Labels) else []
    return checksum(column.values), missing, levels


def _refuse_changed(changed: list[str]) -> None:
    if changed:
        raise DataError(
            f"Column {listed(changed)} was changed in place after the fit, so the fitted rows "
            "are gone. Fit again, and pass a copy of a frame that you mean to edit."
        )
