"""The numbers of one variable, in each column of the table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from formreg.baseline.variables import Variable
from formreg.metrics.balance import (
    Spread,
    difference_of_means,
    difference_of_shares,
    over_pairs,
    shares_of,
)
from formreg.numerics.arrays import Floats, Ints, Mask
from formreg.numerics.quantiles import quantile

QUARTILES = {"median": 0.5, "q1": 0.25, "q3": 0.75}


class OfNumbers(NamedTuple):
    """`quartiles` are in the order of `QUARTILES`."""

    rows: int
    missing: int
    spread: Spread
    quartiles: tuple[float, ...]

    def record(self, level: int) -> dict[str, float]:
        found = {"n": self.rows, "missing": self.missing}
        moments = {"mean": self.spread.mean, "sd": np.sqrt(self.spread.variance)}
        return found | moments | dict(zip(QUARTILES, self.quartiles, strict=True))


class OfLabels(NamedTuple):
    """The rows of each level, and its share of the weight of those that have a value."""

    rows: int
    missing: int
    counts: Ints
    shares: Floats

    def record(self, level: int) -> dict[str, float]:
        percent = 100 * self.shares[level] if self.rows else np.nan
        count = self.counts[level] if self.rows else 0
        return {"n": count, "missing": self.missing, "percent": percent}


@dataclass(frozen=True)
class Described:
    """A variable's numbers for all the rows and then for each group."""

    variable: Variable
    columns: tuple[Any, ...]
    difference: float

    @classmethod
    def of(cls, variable: Variable, members: Sequence[Mask], weights: Floats) -> Described:
        """Groups that have no value take no part in the standardised difference."""
        columns = tuple(_summary(variable, rows, weights) for rows in members)
        groups = [own for own in columns[1:] if own.rows]
        if variable.kind in ("mean", "median"):
            difference = over_pairs(difference_of_means, [own.spread for own in groups])
        else:
            difference = over_pairs(difference_of_shares, [own.shares for own in groups])
        return cls(variable, columns, difference)

    def records(self, groups: Sequence[Any]) -> list[dict[str, Any]]:
        """A row of the frame for each level and column. Yes or no has only that of yes."""
        variable = self.variable
        levels = list(enumerate(variable.levels))[variable.kind == "flag" :] or [(0, None)]
        return [
            {"variable": variable.name, "level": level, "group": group, "smd": self.difference}
            | own.record(code)
            for code, level in levels
            for group, own in zip(groups, self.columns, strict=True)
        ]


def _summary(variable: Variable, members: Mask, weights: Floats) -> Any:
    rows = members & variable.known
    values, weights = variable.values[rows], weights[rows]
    sizes, levels = (len(values), int(members.sum()) - len(values)), len(variable.levels)
    if variable.kind in ("flag", "labels"):
        counts = np.bincount(values, minlength=levels)
        return OfLabels(*sizes, counts, shares_of(values, weights, levels))
    quartiles = (np.nan,) * len(QUARTILES)
    if len(values):  # weights with a mean of 1 stand for as many rows as there are
        copies = weights / weights.mean() if np.ptp(weights) else None
        quartiles = tuple(quantile(values, q, copies) for q in QUARTILES.values())
    return OfNumbers(*sizes, Spread.of(values, weights), quartiles)
