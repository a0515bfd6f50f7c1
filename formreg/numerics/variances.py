"""Search for the variances of random effects.

A term's covariance is T L L′ T′. T makes the term's columns orthonormal, so that no step depends on
their units or origins. L is lower triangular, and its entries are the parameters. They have no
bounds: a variance of zero is then an ordinary minimum, which Newton's method reaches quickly.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.linalg import block_diag

from formreg.numerics.arrays import Floats, Ints
from formreg.numerics.objective import Point
from formreg.numerics.optimisers import newton
from formreg.numerics.random_effects import Groupings

SINGULAR = 1e-4  # a standard deviation of orthonormal effects that counts as zero, as in lme4
CONVERGED = 1e-3  # a Newton step of this many standard errors
FINISHED = 1e-7
MOST_ROUNDS = 12

Criterion = Callable[
    [Floats], tuple[float, Floats]
]  # minus twice a log-likelihood, and its gradient


@dataclass(frozen=True)
class Variances:
    """The random terms: for each, its grouping and its T. A grouping's terms are independent."""

    groupings: Groupings
    owners: tuple[int, ...]
    whiteners: tuple[Floats, ...]

    @cached_property
    def count(self) -> int:
        """The number of parameters."""
        return sum(len(rows) for rows, _ in self._entries)

    def lower(self, position: Floats) -> list[Floats]:
        """Each term's L. A position starts with their entries."""
        found, start = [], 0
        for whitener, (rows, columns) in zip(self.whiteners, self._entries, strict=True):
            found.append(np.zeros_like(whitener))
            found[-1][rows, columns] = position[start : (start := start + len(rows))]
        return found

    def packed(self, lowers: Sequence[Floats]) -> Floats:
        """The entries of such matrices."""
        return np.concatenate([m[at] for m, at in zip(lowers, self._entries, strict=True)])

    def identity(self) -> Floats:
        return self.packed([np.eye(len(whitener)) for whitener in self.whiteners])

    def factors(self, position: Floats) -> list[Floats]:
        """Each grouping's Λ."""
        factors = [np.zeros((width, width)) for width in self.groupings.widths]
        for (owner, own), whitener, lower in zip(
            self.places, self.whiteners, self.lower(position), strict=True
        ):
            factors[owner][own, own] = whitener @ lower
        return factors

    def gradient(self, slopes: Sequence[Floats]) -> Floats:
        """A gradient in the parameters, from that in each grouping's Λ."""
        pairs = zip(self.places, self.whiteners, strict=True)
        return self.packed(
            [whitener.T @ slopes[owner][own, own] for (owner, own), whitener in pairs]
        )

    def sizes(self, position: Floats) -> Floats:
        """For each parameter, the standard deviation that it is a part of."""
        rows = (np.linalg.norm(lower, axis=1, keepdims=True) for lower in self.lower(position))
        return self.packed([np.tile(row, len(row)) for row in rows])

    def counts(self) -> Floats:
        """For each parameter, the number of groups that tell of it."""
        sizes = (self.groupings.sizes[owner] for owner in self.owners)
        return self.packed(
            [np.full(w.shape, float(n)) for w, n in zip(self.whiteners, sizes, strict=True)]
        )

    def singular(self, position: Floats) -> list[bool]:
        """Whether each term has a direction of no variance."""
        return [
            bool(np.linalg.svd(m, compute_uv=False)[-1] < SINGULAR) for m in self.lower(position)
        ]

    def covariances(self, position: Floats) -> list[Floats]:
        """Each term's, with any direction that counts as having no variance given none."""
        found = []
        for whitener, lower in zip(self.whiteners, self.lower(position), strict=True):
            axes, sizes, _ = np.linalg.svd(lower)
            root = whitener @ axes * np.where(sizes < SINGULAR, 0, sizes)
            found.append(root @ root.T)
        return found

    @cached_property
    def places(self) -> list[tuple[int, slice]]:
        """Each term's grouping, and its place among that grouping's effects."""
        found, used = [], [0] * len(self.groupings.widths)
        for owner, whitener in zip(self.owners, self.whiteners, strict=True):
            found.append((owner, slice(used[owner], used[owner] + len(whitener))))
            used[owner] += len(whitener)
        return found

    @cached_property
    def _entries(self) -> list[tuple[Ints, ...]]:
        return [np.tril_indices(len(whitener)) for whitener in self.whiteners]


class Minimum(NamedTuple):
    """`root` times its transpose is the covariance of the parameters. Flat directions have none."""

    position: Floats
    value: float
    root: Floats
    converged: bool


def minimise(
    criterion: Criterion, variances: Variances, starts: Sequence[Floats], others: Floats
) -> Minimum:
    """The lowest minimum from these starts.

    `others` is about a root of the covariance of any parameters that follow the variances'.
    """
    ends = [_quasi_newton(criterion, variances, start, others) for start in starts]
    best = _newton(criterion, variances, min(ends, key=itemgetter(0))[1], others)
    for _ in range(MOST_ROUNDS):
        if (inside := _off_the_boundary(criterion, variances, best.position)) is None:
            break
        end = _quasi_newton(criterion, variances, inside, others)[1]
        if not (other := _newton(criterion, variances, end, others)).value < best.value - 1e-9:
            break
        best = other
    return best


def _axes(variances: Variances, position: Floats, others: Floats, least: float) -> Floats:
    """Directions that are each about a standard error long."""
    sizes = np.maximum(variances.sizes(position), least)
    return np.asarray(block_diag(np.diag(sizes / np.sqrt(variances.counts())), others))


def _quasi_newton(
    criterion: Criterion, variances: Variances, start: Floats, others: Floats
) -> tuple[float, Floats]:
    axes = _axes(variances, start, others, 0.1) / np.sqrt(2)

    def scaled(steps: Floats) -> tuple[float, Floats]:
        value, gradient = criterion(start + axes @ steps)
        return (value, axes.T @ gradient) if np.isfinite(value) else (np.inf, 0 * steps)

    options = {"gtol": 1e-3, "ftol": 0.0, "maxiter": 500, "maxcor": 30}
    found = optimize.minimize(
        scaled, np.zeros(len(start)), jac=True, method="L-BFGS-B", options=options
    )
    return found.fun, start + axes @ found.x


def _newton(
    criterion: Criterion, variances: Variances, position: Floats, others: Floats
) -> Minimum:
    """Finish with steps whose Hessian comes from differences of the exact gradient."""
    for _ in range(MOST_ROUNDS):
        axes = _axes(variances, position, others, 0.01)
        changes = [
            criterion(position + 1e-3 * a)[1] - criterion(position - 1e-3 * a)[1] for a in axes.T
        ]
        hessian = np.nan_to_num(np.array(changes) @ axes / 2e-3)
        values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
        kept = np.abs(values) > 1e-8
        root = axes @ vectors[:, kept] / np.sqrt(np.abs(values[kept]) / 2)
        whitened = partial(_whitened, criterion, position, root)
        last = newton(whitened, whitened(np.zeros(kept.sum()), True), FINISHED, 8).last
        position = position + root @ last.point.position
        if np.linalg.norm(last.point.position) < 0.01:  # so the Hessian still holds
            break
    converged = last.decrement < CONVERGED and values[0] > -1e-3
    return Minimum(position, 2 * last.point.loss, root, bool(converged))


def _whitened(criterion: Criterion, origin: Floats, root: Floats, steps: Floats, _: bool) -> Point:
    value, gradient = criterion(origin + root @ steps)
    return Point(steps, value / 2, root.T @ gradient / 2, np.eye(len(steps)))


def _off_the_boundary(
    criterion: Criterion, variances: Variances, position: Floats
) -> Floats | None:
    """A start with more variance in a direction where that helps, if a singular fit has one.

    Where L is singular, its entries can be at a minimum though the covariance is not.
    """
    if not any(singular := variances.singular(position)):
        return None
    rest, lowers = position[variances.count :], variances.lower(position)
    ridged = [
        np.linalg.cholesky(m @ m.T + 1e-6 * (1 + (m**2).sum()) * np.eye(len(m))) for m in lowers
    ]
    lowers = [new if flat else old for old, new, flat in zip(lowers, ridged, singular, strict=True)]
    gradients = variances.lower(criterion(np.r_[variances.packed(lowers), rest])[1])
    for at in np.flatnonzero(singular):
        values, vectors = np.linalg.eigh(_in_covariance(lowers[at], gradients[at]))
        if values[0] < -1e-3:
            added = 0.1 * np.outer(vectors[:, 0], vectors[:, 0])
            lowers[at] = np.linalg.cholesky(lowers[at] @ lowers[at].T + added)
            return np.asarray(np.r_[variances.packed(lowers), rest])
    return None


def _in_covariance(lower: Floats, gradient: Floats) -> Floats:
    """The symmetric M of which a gradient in L is the lower triangle of 2 M L."""
    half = np.tril(lower.T @ gradient) / 2
    inverse = np.linalg.inv(lower)
    return np.asarray(inverse.T @ (half + np.tril(half, -1).T) @ inverse)
