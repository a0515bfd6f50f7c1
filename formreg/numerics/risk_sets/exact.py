"""The exact conditional likelihood of sets that have several cases.

Its denominator is a sum over every way to choose the cases, which a recursion over the members
finds. That keeps the log of the sum, and the mean and covariance of the chosen rows' total, so
nothing overflows however large a set is.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from formreg.numerics.arrays import Floats, Ints, Mask
from formreg.numerics.threads import in_threads

MOST_CELLS = 200_000  # of the covariances of the sets that are worked on together
FLAT = 1e-14  # an eigenvalue of a set's information, beside its largest, that is only rounding


@dataclass(frozen=True)
class Alike:
    """Sets of one size and one number of cases, which come first among the (members, sets) rows.

    Where most members are cases, the controls are chosen instead, and `sign` is −1.
    """

    rows: Ints
    chosen: int
    sign: float

    def sums(self, linear: Floats, x: Floats, with_hessian: bool) -> tuple[Floats, Floats, Floats]:
        """Each set's loss, (columns, sets) gradient and Hessian. `x` is (columns, rows)."""
        linear, x = self.sign * linear[self.rows], self.sign * x[:, self.rows].swapaxes(0, 1)
        (size, width, sets), count = x.shape, self.chosen
        logs, means = np.zeros((count + 1, sets)), np.zeros((count + 1, width, sets))
        covariances = np.zeros((count + 1, width * with_hessian, width * with_hessian, sets))
        logs[1:] = -np.inf
        for member in range(size):
            # The numbers chosen so far from which the rest can still reach the set's own.
            low, high = max(1, count - (size - 1 - member)), min(member + 1, count) + 1
            now, fewer = slice(low, high), slice(low - 1, high - 1)
            with_it = logs[fewer] + linear[member]
            share = special.expit(with_it - logs[now])[:, None]
            gap = means[fewer] + x[member] - means[now]
            if with_hessian:
                between = ((1 - share) * gap)[:, :, None] * gap[:, None]
                covariances[now] += share[:, None] * (
                    covariances[fewer] - covariances[now] + between
                )
            means[now] += share * gap
            logs[now] = np.logaddexp(logs[now], with_it)
        return logs[-1] - linear[:count].sum(0), means[-1] - x[:count].sum(0), covariances[-1]


def alike_sets(sets: Ints, cases: Mask, width: int) -> Iterator[Alike]:
    """The sets that have both cases and controls, in batches."""
    order = np.lexsort((~cases, sets))
    sizes, counts = np.bincount(sets), np.bincount(sets, cases).astype(np.intp)
    starts, kinds = np.cumsum(sizes) - sizes, sizes * (sizes.max() + 1) + counts
    for kind in np.unique(kinds[(counts > 0) & (counts < sizes)]):
        size, count = divmod(int(kind), int(sizes.max()) + 1)
        rows = order[starts[kinds == kind] + np.arange(size)[:, None]]
        sign, chosen = (1.0, count) if 2 * count <= size else (-1.0, size - count)
        step = max(MOST_CELLS // ((chosen + 1) * max(width, 1) ** 2), 1)
        for start in range(0, rows.shape[1], step):
            yield Alike(rows[:: int(sign), start : start + step], chosen, sign)


@dataclass(frozen=True)
class ExactSets:
    """Some rows, with the weight of each one's set. `x` is (columns, rows)."""

    x: Floats
    offset: Floats
    weights: Floats
    batches: tuple[Alike, ...]

    @classmethod
    def of(cls, x: Floats, offset: Floats, weights: Floats, sets: Ints, cases: Mask) -> ExactSets:
        return cls(x, offset, weights, tuple(alike_sets(sets, cases, len(x))))

    def sums(self, coefficients: Floats, with_hessian: bool) -> tuple[float, Floats, Floats]:
        """The loss, its gradient, and its Hessian, which is empty unless it is wanted."""
        linear, width = coefficients @ self.x + self.offset, len(self.x)
        totals = [np.zeros(shape) for shape in ((), width, (width * with_hessian,) * 2)]

        def weighed(sets: Alike) -> list[Floats]:
            weights = self.weights[sets.rows[0]]
            return [part @ weights for part in sets.sums(linear, self.x, with_hessian)]

        for parts in in_threads(weighed, self.batches):
            totals = [total + part for total, part in zip(totals, parts, strict=True)]
        return float(totals[0]), totals[1], totals[2]

    def factored(self, coefficients: Floats) -> Iterator[tuple[Ints, Floats, Floats]]:
        """Each set as a few rows of least squares that have its own score and information.

        A batch gives a row of each set, then the (sets, any, columns) rows, largest first, and
        their (sets, any) residuals. The sets' weights are left out.
        """
        linear = coefficients @ self.x + self.offset
        for sets in self.batches:
            _, gradient, hessian = sets.sums(linear, self.x, True)
            values, axes = (own[..., ::-1] for own in np.linalg.eigh(hessian.T))
            sizes = np.sqrt(np.where(values > FLAT * values[:, :1].clip(0), values, 0))
            residuals = -np.einsum("sck,cs->sk", axes, gradient) / np.where(sizes, sizes, np.inf)
            yield sets.rows[0], axes.swapaxes(1, 2) * sizes[:, :, None], residuals
