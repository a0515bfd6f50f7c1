"""Mergeable summaries of a factor's values, and the factors that are learned from them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from formreg.base.errors import DataError
from formreg.data.columns.column import Labels, Numbers
from formreg.data.columns.digits import LONG
from formreg.design.bases.contrasts import Contrast
from formreg.numerics.arrays import Floats, Ints

SAMPLED_ROWS = 255
EXTREME = 1e100  # squares and variances of larger or smaller numbers leave float64's range


@dataclass(frozen=True)
class Numeric:
    """A numeric factor, with a typical value for each of its columns."""

    centre: Floats


@dataclass(frozen=True)
class Categorical:
    """A categorical factor, with its reduced-rank coding and its full-rank coding.

    `stem` is set for the labels of an `i()` term. Its columns' names start with that.
    """

    levels: tuple[Any, ...]
    reduced: Contrast
    full: Contrast
    stem: str | None = None


Factor: TypeAlias = Numeric | Categorical


class SeenNumbers(NamedTuple):
    """A mergeable summary of numeric columns.

    `centres / rows` is a typical value of each column. `broken` counts the rows that are not
    finite.
    """

    rows: int
    centres: Floats
    broken: int


class SeenLabels(NamedTuple):
    """A mergeable summary of a categorical column.

    `counts` has the number of rows of each level. Chunks can differ in type, so the rest records
    their kinds, whether any had float levels, and the order of each one's categories.
    """

    counts: dict[Any, float]
    kinds: frozenset[str]
    floating: bool
    orders: frozenset[tuple[Any, ...]]
    unordered: int = 0  # the chunks that were not ordered Categoricals

    @property
    def kind(self) -> str:
        return "category" if "category" in self.kinds else min(self.kinds)

    def declared(self) -> list[Any]:
        """Every level in order, with any categories that have no rows."""
        every = dict.fromkeys([*self.counts, *(level for order in self.orders for level in order)])
        levels = in_order(map(_as_float, every) if self.floating else every)
        if not self.orders:
            return levels
        if len(self.orders) == 1 and len(only := next(iter(self.orders))) == len(levels):
            return list(only)
        return _merged_order(levels, self.orders)


def see_numbers(name: str, columns: Sequence[Numbers], positions: Ints | None) -> SeenNumbers:
    """Summarise numeric columns, of which only the rows at `positions` count."""
    rows = len(columns[0].values if positions is None else positions)
    every = slice(None, None, rows // SAMPLED_ROWS + 1)
    centres = np.empty(len(columns))
    for index, column in enumerate(columns):
        # The median of a small sample is close enough to the centre, and is robust to outliers.
        few = np.sort(column.values[every if positions is None else positions[every]])
        centres[index], largest = few[len(few) // 2], max(abs(float(few[0])), abs(float(few[-1])))
        extreme = largest > EXTREME or 0 < largest < 1 / EXTREME
        if extreme and not count_not_finite([column], positions):
            raise DataError(f"{name} has values near {largest:.0e}. Give it units nearer to 1.")
    return SeenNumbers(rows, centres * rows, count_not_finite(columns, positions))


def count_not_finite(columns: Sequence[Numbers], positions: Ints | None = None) -> int:
    """Count the rows at `positions` in which any of the columns is not finite."""
    # Most columns are known to be finite. Rows with missing values are never among `positions`.
    masks = [
        ~np.isfinite(column.values if positions is None else column.values[positions])
        for column in columns
        if column.infinite or (column.missing is not None and positions is None)
    ]
    return int(np.count_nonzero(reduce(np.logical_or, masks))) if masks else 0


def see_labels(labels: Labels, weights: Floats | None, most: int) -> SeenLabels:
    """Count the rows of each level. It stops at `most` + 1 levels, enough to report too many."""
    counts = np.bincount(labels.values, weights, len(labels.levels))
    present = np.flatnonzero(counts)[: most + 1]
    levels = labels.levels.tolist() if len(labels.levels) <= 10 * most else None
    found = [levels[code] for code in present] if levels else labels.levels[present].tolist()
    order = [tuple(levels or found)] if labels.kind == "category" else []
    found = [level.item() if isinstance(level, np.generic) else level for level in found]
    by_level = dict(zip(found, counts[present].tolist(), strict=True))
    floating = labels.levels.dtype.kind == "f"
    kinds = frozenset([labels.kind])
    return SeenLabels(by_level, kinds, floating, frozenset(order), int(not labels.ordered))


def in_order(levels: Iterable[Any]) -> list[Any]:
    """Levels sorted by value, and by type first if their types cannot be compared."""
    levels = list(levels)
    try:
        return sorted(levels)
    except TypeError:
        numeric = [level for level in levels if isinstance(level, Real)]
        others = [level for level in levels if not isinstance(level, Real)]
        return sorted(numeric) + sorted(others, key=lambda v: (type(v).__name__, str(v)))


def _as_float(level: Any) -> Any:
    return float(level) if type(level) is int and abs(level) < LONG else level


def _merged_order(levels: list[Any], orders: Iterable[tuple[Any, ...]]) -> list[Any]:
    """One order that agrees with every chunk's categories, or sorted order if none does."""
    rank = {level: place for place, level in enumerate(levels)}
    sorter: TopologicalSorter[int] = TopologicalSorter(dict.fromkeys(rank.values(), ()))
    for order in orders:
        for earlier, later in pairwise(order):
            sorter.add(rank[later], rank[earlier])
    try:
        sorter.prepare()
    except CycleError:
        return levels
    ready: list[int] = []
    merged = []
    while sorter.is_active():
        ready = sorted([*ready, *sorter.get_ready()], reverse=True)
        merged.append(levels[ready[-1]])
        sorter.done(ready.pop())
    return merged
