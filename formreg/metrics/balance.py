"""How far groups differ in a variable: weighted means, shares and standardised differences.

The definitions are those of R's tableone. Only the ratios of the weights matter.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple, TypeVar

import numpy as np

from formreg.numerics.arrays import Floats, Ints

Group = TypeVar("Group")


class Spread(NamedTuple):
    """One group's mean and variance. Each is NaN if there are too few values for it."""

    mean: float
    variance: float

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> Spread:
        """With equal weights, these are the usual ones."""
        if not (count := len(values)):
            return cls(np.nan, np.nan)
        # Measured from one of its values, a constant has a variance of exactly zero.
        shift = np.average(gaps := values - values[0], weights=weights)
        squares = np.average((gaps - shift) ** 2, weights=weights)
        variance = squares * count / (count - 1) if count > 1 else np.nan
        return cls(float(values[0] + shift), float(variance))


def shares_of(codes: Ints, weights: Floats, levels: int) -> Floats:
    """The share of one group's weight that each level has."""
    if not len(codes):
        return np.full(levels, np.nan)
    return np.asarray(np.bincount(codes, weights, levels) / weights.sum())


def difference_of_means(first: Spread, second: Spread) -> float:
    """The first mean less the second, over the root of the mean of their variances."""
    gap, variance = first.mean - second.mean, (first.variance + second.variance) / 2
    if variance == 0:
        return gap * np.inf if gap else 0.0
    return float(gap / np.sqrt(variance))


def difference_of_shares(first: Floats, second: Floats) -> float:
    """Mahalanobis's distance between two groups' shares, as Yang and Dalton define it.

    It is infinite if they have no level in common.
    """
    if np.isnan(gaps := first - second).any():
        return np.nan
    if not (first * second).any():
        return np.inf
    covariance = sum(np.diag(own) - np.outer(own, own) for own in (first, second)) / 2
    free = np.flatnonzero(first + second)[1:]  # the shares add up to 1, so one says nothing more
    solved = np.linalg.solve(np.asarray(covariance)[np.ix_(free, free)], gaps[free])
    return float(np.sqrt(gaps[free] @ solved))


def over_pairs(difference: Callable[[Group, Group], float], groups: Sequence[Group]) -> float:
    """The mean size of the difference over every pair of groups. NaN if any pair has none."""
    sizes = [abs(difference(*pair)) for pair in combinations(groups, 2)]
    return float(np.mean(sizes)) if sizes else np.nan
