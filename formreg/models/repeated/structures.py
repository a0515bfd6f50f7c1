"""The covariance among a subject's visits, as a function of a few parameters."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formreg.base.errors import DataError
from formreg.models.repeated.schedule import Schedule
from formreg.numerics.arrays import Floats, Ints

CORRELATIONS = ("unstructured", "ar1", "exchangeable", "toeplitz")
BY_LAG = ("ar1", "toeplitz")
MOST_STEPS = 100


@dataclass(frozen=True)
class Correlation:
    """Each pair of visits has one of the parameters, which for "ar1" is raised to their lag."""

    name: str
    schedule: Schedule

    @cached_property
    def members(self) -> Floats:
        """(parameters, visits, visits): 1 for the pairs that have each parameter."""
        lags = self.schedule.lags
        order = np.arange(len(lags))
        pairs = np.maximum.outer(order, order) * len(lags) + np.minimum.outer(order, order)
        keys = {"unstructured": pairs + 1, "toeplitz": lags}.get(self.name, 1) * (lags > 0)
        return np.asarray(1.0 * (np.unique(keys[keys > 0])[:, None, None] == keys))

    @property
    def count(self) -> int:
        return len(self.members)

    def matrix(self, values: Floats) -> Floats:
        return np.asarray(self._bases(values) ** self._powers)

    def slopes(self, values: Floats, order: int = 1) -> Floats:
        """The first or the second derivative of the matrix in each parameter."""
        powers = self._powers
        factors = powers * (powers - 1) ** (order - 1)
        return np.asarray(self.members * factors * self._bases(values) ** (powers - order).clip(0))

    def nearest(self, products: Floats, pairs: Floats) -> Floats:
        """The parameters that fit the mean product of each two visits best, by least squares.

        `products` are sums over subjects of standardised residuals, and `pairs` their weights.
        """
        values = np.full(self.count, 0.5)
        for _ in range(MOST_STEPS):
            slopes, gaps = self.slopes(values), products - pairs * self.matrix(values)
            step = np.tensordot(slopes, gaps) / np.tensordot(slopes**2, pairs).clip(1e-300)
            values = values + step.clip(-0.5, 0.5)
            if not np.abs(step).max(initial=0) > 1e-13:
                break
        return values

    def check(self, pairs: Floats) -> None:
        """Refuse a parameter that no subject tells of, given how many have each two visits."""
        if not self.count:
            raise DataError("Every row is of one visit, so there is no correlation to estimate.")
        for members in self.members[np.tensordot(self.members, pairs) == 0][:1]:
            first, second = self.schedule.labels[np.argwhere(members)[0]]
            simpler = ' Join visits, or choose "ar1" or "exchangeable".' * (self.count > 1)
            raise DataError(
                f"No subject has both visits {first} and {second}, so their {self.name} "
                f"correlation cannot be estimated.{simpler}"
            )

    @property
    def _powers(self) -> Ints:
        lags = self.schedule.lags
        return lags if self.name == "ar1" else lags.clip(0, 1)

    def _bases(self, values: Floats) -> Floats:
        return np.tensordot(values, self.members, 1)


@dataclass(frozen=True)
class Structure:
    """A position has the logs of the standard deviations, and then the correlation's parameters."""

    correlation: Correlation
    by_time: bool

    @cached_property
    def owners(self) -> Floats:
        """(standard deviations, visits): 1 for the visits that have each."""
        count = len(self.correlation.schedule.steps)
        return np.eye(count) if self.by_time else np.ones((1, count))

    @property
    def count(self) -> int:
        return len(self.owners) + self.correlation.count

    def matrix(self, position: Floats) -> Floats:
        sizes, values = self._parts(position)
        return sizes * self.correlation.matrix(values)

    def slopes(self, position: Floats) -> Floats:
        """(parameters, visits, visits): the derivatives of the matrix."""
        sizes, values = self._parts(position)
        return np.vstack(
            [self._both * self.matrix(position), sizes * self.correlation.slopes(values)]
        )

    def bends(self, position: Floats, gradient: Floats) -> Floats:
        """What the matrix's own curvature adds to a Hessian, given the `gradient` in the matrix."""
        (sizes, values), count = self._parts(position), len(self.owners)
        own = np.tensordot(self.correlation.slopes(values, 2), sizes * gradient)
        found = np.diag(np.r_[np.zeros(count), own])
        found[:count] = np.tensordot(self._both * gradient, self.slopes(position), ([1, 2], [1, 2]))
        found[:, :count] = found[:count].T
        return found

    @property
    def _both(self) -> Floats:
        return np.asarray(self.owners[:, :, None] + self.owners[:, None])

    def _parts(self, position: Floats) -> tuple[Floats, Floats]:
        logs, values = np.split(position, [len(self.owners)])
        sizes = np.exp(logs @ self.owners)
        return np.outer(sizes, sizes), values
