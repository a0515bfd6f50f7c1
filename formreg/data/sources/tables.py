"""Any table in memory, of which a column is converted only when it is asked for."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_scalar

from formreg.base.errors import DataError
from formreg.data.columns.arrow import arrow_series, column_places, index_names, index_ranges
from formreg.data.columns.series import aligned, as_series, is_from, plain_series
from formreg.data.sources.source import locate
from formreg.numerics.arrays import Ints


class Deferred(NamedTuple):
    """A column that is not yet a Series. It is `indexed` if it is a level of a stored index."""

    label: Hashable
    convert: Callable[[], pd.Series]
    indexed: bool = False


@dataclass(frozen=True)
class Table:
    """A pandas frame, or the columns of another container with an empty frame for their index.

    A named level of the index can be read like a column, unless a column has that name.
    """

    frame: pd.DataFrame
    deferred: tuple[Deferred, ...] = ()

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def _labels(self) -> list[Hashable]:
        return list(self.frame.columns.tolist())

    @cached_property
    def names(self) -> list[str]:
        """Everything that can be read: the columns, and then the levels of the index."""
        labels = [*self._labels, *(column.label for column in self.deferred)]
        names = [str(label) for label in labels]
        return names + [n for n in self.frame.index.names if isinstance(n, str) and n not in names]

    @property
    def indexed(self) -> list[str]:
        """The names that are levels of the index."""
        stored = [str(column.label) for column in self.deferred if column.indexed]
        return stored + self.names[self.frame.shape[1] + len(self.deferred) :]

    def series(self, names: Sequence[str]) -> dict[str, pd.Series]:
        """These columns. Their rows are in order, but their own index means nothing."""
        labels, found = self._labels, {}
        for name, place in zip(names, locate(self.names, names), strict=True):
            if place < len(labels):
                series = self.frame[labels[place]]
                found[name] = series if series.ndim == 1 else self.frame.iloc[:, place]
            elif place < len(labels) + len(self.deferred):
                found[name] = self.deferred[place - len(labels)].convert()
            else:
                found[name] = _level(self.frame.index, name)
        return found

    def take(self, places: Ints) -> Table:
        """Only these rows."""
        deferred = tuple(c._replace(convert=partial(_taken, c, places)) for c in self.deferred)
        try:
            return Table(self.frame.take(places), deferred)
        except (ValueError, NotImplementedError):  # as for a big-endian or string_view column
            plain = [plain_series(series) for _, series in self.frame.items()]
            return Table(_frame(plain, self.frame.columns, self.frame.index).take(places), deferred)

    def whole(self) -> pd.DataFrame:
        """A frame of all the columns."""
        if not (columns := [column for column in self.deferred if not column.indexed]):
            return self.frame
        return _frame([c.convert() for c in columns], [c.label for c in columns], self.frame.index)


def as_table(data: Any, wanted: Collection[str] = ()) -> Table | None:
    """The table of `data`, or None if it is not one. `wanted` names the columns to be read."""
    if isinstance(data, pd.DataFrame):
        return Table(data)
    if isinstance(data, pd.Series):
        return Table(data.to_frame()) if _is_column(data, wanted) else _of_row(data)
    if isinstance(data, Mapping):
        return _of_columns(data)
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        return _of_columns({name: [row.get(name) for row in data] for name in names})
    if is_from(data, "polars", "DataFrame"):
        columns = (Deferred(s.name, partial(as_series, s)) for s in data.clone().get_columns())
        return Table(pd.DataFrame(index=pd.RangeIndex(len(data))), tuple(columns))
    return _of_arrow(data) if is_from(data, "pyarrow", "Table", "RecordBatch") else None


def _is_column(series: pd.Series, wanted: Collection[str]) -> bool:
    """A row has the variables' names as its index, and a column has one as its name."""
    if wanted:
        return series.name in wanted and not set(wanted) <= set(map(str, series.index[:10_000]))
    return isinstance(series.name, str) and series.index.inferred_type != "string"


def _of_row(row: pd.Series) -> Table:
    index = pd.Index([0 if row.name is None else row.name])
    cells = zip(row.index, row.array, strict=True)  # unlike `items`, this keeps a float32
    columns = tuple(Deferred(name, partial(as_series, [value])) for name, value in cells)
    return Table(pd.DataFrame(index=index), columns)


def _of_columns(given: Mapping[Any, Any]) -> Table:
    """As in `pd.DataFrame`, Series are aligned by their index, and a scalar fills its column."""
    columns = {name: _kept(values) for name, values in given.items()}
    indexes = [values.index for values in columns.values() if isinstance(values, pd.Series)]
    sizes = {len(v) for v in columns.values() if not (_is_one(v) or isinstance(v, pd.Series))}
    index = pd.RangeIndex(max(sizes, default=1 if columns else 0))
    try:
        if indexes:
            index = pd.DataFrame({at: pd.Series(0, own) for at, own in enumerate(indexes)}).index
    except (ValueError, TypeError) as error:
        raise DataError(f"The dict does not make a table: {error}.") from error
    if sizes - {len(index)}:
        raise DataError("The dict does not make a table: its columns must have the same length.")
    deferred = (Deferred(name, partial(_filled, name, v, index)) for name, v in columns.items())
    return Table(pd.DataFrame(index=index), tuple(deferred))


def _kept(values: Any) -> Any:
    """A dict's column as a scalar or something with a length, safe from later edits to a list."""
    if isinstance(values, Mapping | pd.Series):
        return pd.Series(values).copy(deep=False)
    if isinstance(values, np.ndarray) and not values.ndim:
        return values[()]
    if isinstance(values, set | frozenset):
        raise DataError("The dict does not make a table: a set has no order.")
    if is_scalar(values) or hasattr(values, "__array__"):
        return values
    return list(values) if pd.api.types.is_list_like(values) else pd.Series([values]).iloc[0]


def _is_one(values: Any) -> bool:
    """Whether this is one value for every row. pandas takes a UUID or an Enum for no scalar."""
    return is_scalar(values) or not isinstance(values, Sized)


def _filled(name: Hashable, values: Any, index: pd.Index) -> pd.Series:
    if isinstance(values, pd.Series):
        return aligned(values, index)
    if _is_one(values):
        return as_series([values]).repeat(len(index))
    if len(shape := getattr(values, "shape", ())) > 1:
        raise DataError(f"Column {name!r} has the shape {shape}. Give each part a name of its own.")
    return as_series(values)


def _of_arrow(table: Any) -> Table:
    schema, names = table.schema, table.schema.names
    levels = [names.index(name) for name in index_names(schema) if name in names]
    columns = [
        Deferred(names[at], partial(arrow_series, table.column(at), schema[at]), at in levels)
        for at in [*column_places(schema), *levels]
    ]
    ranges = index_ranges(schema, table.num_rows)
    columns += [Deferred(name, partial(as_series, ranges[name]), True) for name in ranges]
    return Table(pd.DataFrame(index=pd.RangeIndex(table.num_rows)), tuple(columns))


def _level(index: pd.Index, name: str) -> pd.Series:
    if isinstance(index, pd.MultiIndex):  # `get_level_values` makes floats of integers with gaps
        at = index.names.index(name)
        return aligned(pd.Series(index.levels[at]), pd.Index(index.codes[at]))
    return index.to_series()


def _taken(column: Deferred, places: Ints) -> pd.Series:
    return plain_series(column.convert()).take(places)


def _frame(columns: Sequence[pd.Series], labels: Any, index: pd.Index) -> pd.DataFrame:
    joined = pd.concat([series.reset_index(drop=True) for series in columns], axis=1)
    return joined.set_axis(labels, axis=1).set_axis(index)
