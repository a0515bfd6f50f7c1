"""What is seen of a factor in the rows, and what the design keeps of it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from formreg.data.columns import Labels, Numbers
from formreg.design.contrasts import Contrast
from formreg.errors import DataError
from formreg.numerics.arrays import Floats, Ints

SAMPLED_ROWS = 255
EXTREME = 1e100  # squares and variances of larger or smaller numbers leave float64's range


@dataclass(frozen=True)
class Numeric:
    """A numeric factor, with a typical value for each of its columns."""

    centre: Floats


@dataclass(frozen=True)
class Categorical:
    """A categorical factor, with its coding beside an intercept and its coding without one."""

    levels: tuple[Any, ...]
    reduced: Contrast
    full: Contrast


Factor: TypeAlias = Numeric | Categorical


class SeenNumbers(NamedTuple):
    """Sums from which a typical value follows, and the count of values that are not finite."""

    rows: int
    centres: Floats
    broken: int


class SeenLabels(NamedTuple):
    """The rows of each level, with each chunk's kind, level type and order of categories."""

    counts: dict[Any, float]
    kinds: frozenset[str]
    floating: bool
    orders: frozenset[tuple[Any, ...]]

    @property
    def kind(self) -> str:
        return "category" if "category" in self.kinds else min(self.kinds)

    def declared(self) -> list[Any]:
        """Every level in order, with any categories that have no rows."""
        every = dict.fromkeys([*self.counts, *(level for order in self.orders for level in order)])
        levels = in_order(float(v) if self.floating and type(v) is int else v for v in every)
        if not self.orders:
            return levels
        if len(self.orders) == 1 and len(only := next(iter(self.orders))) == len(levels):
            return list(only)
        return _reconciled(levels, self.orders)


def see_numbers(name: str, columns: Sequence[Numbers], positions: Ints | None) -> SeenNumbers:
    """Summarise numeric columns, of which only the rows at `positions` count."""
    rows = len(columns[0].values if positions is None else positions)
    every = slice(None, None, rows // SAMPLED_ROWS + 1)
    centres, broken = np.empty(len(columns)), None
    for index, column in enumerate(columns):
        # The median of a few rows is near enough to the middle, and no far point drags it away.
        few = np.sort(column.values[every if positions is None else positions[every]])
        centres[index], largest = few[len(few) // 2], max(abs(float(few[0])), abs(float(few[-1])))
        if (flaws := not_finite(column, positions)) is not None:
            broken = flaws if broken is None else broken | flaws
        elif largest > EXTREME or 0 < largest < 1 / EXTREME:
            raise DataError(f"{name} has values near {largest:.0e}. Give it units nearer to 1.")
    return SeenNumbers(rows, centres * rows, 0 if broken is None else int(broken.sum()))


def not_finite(column: Numbers, positions: Ints | None) -> Floats | None:
    """Which of the rows at `positions` are not finite, or None if all are."""
    if not column.infinite and (column.missing is None or positions is not None):
        return None
    flaws = ~np.isfinite(column.values if positions is None else column.values[positions])
    return flaws if flaws.any() else None


def see_labels(labels: Labels, weights: Floats | None, most: int) -> SeenLabels:
    """Count the rows of each level. Past `most` levels, enough is known to refuse."""
    counts = np.bincount(labels.values, weights, len(labels.levels))
    present = np.flatnonzero(counts)[: most + 1]
    levels = labels.levels.tolist() if len(labels.levels) <= 10 * most else None
    found = [levels[code] for code in present] if levels else labels.levels[present].tolist()
    order = [tuple(levels or found)] if labels.kind == "category" else []
    found = [level.item() if isinstance(level, np.generic) else level for level in found]
    return SeenLabels(
        dict(zip(found, counts[present].tolist(), strict=True)),
        frozenset([labels.kind]),
        labels.levels.dtype.kind == "f",
        frozenset(order),
    )


def in_order(levels: Iterable[Any]) -> list[Any]:
    """Levels sorted by value, and by type first if their types cannot be compared."""
    levels = list(levels)
    try:
        return sorted(levels)
    except TypeError:
        numeric = [level for level in levels if isinstance(level, Real)]
        others = [level for level in levels if not isinstance(level, Real)]
        return sorted(numeric) + sorted(others, key=lambda v: (type(v).__name__, str(v)))


def _reconciled(levels: list[Any], orders: Iterable[tuple[Any, ...]]) -> list[Any]:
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
