"""Search for the variances of random effects.

A term's covariance is T S S T′. T makes the term's columns orthonormal, so that no step depends on
their units or origins. S is symmetric, and its entries are the parameters. They have no bounds: a
variance of zero is then an ordinary minimum, which Newton's method reaches quickly. lme4's
triangular root would do the same, but has flat valleys wherever its first variance is small.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import scipy
from scipy.linalg import block_diag

from formreg.models.mixed.latent.random_effects import Groupings
from formreg.numerics.arrays import Floats, Ints
from formreg.numerics.newton.objective import Point
from formreg.numerics.newton.optimisers import newton

SINGULAR = 1e-4  # a standard deviation of orthonormal effects that counts as zero, as in lme4
CONVERGED = 1e-3  # a Newton step of this many standard errors
FINISHED = 1e-7  # and one that is not worth taking
MOST_ROUNDS = 6
MANY_GROUPS = 500

# Gives minus twice a log-likelihood, and its gradient.
Criterion = Callable[[Floats], tuple[float, Floats]]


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

    def roots(self, position: Floats) -> list[Floats]:
        """Each term's S. A position starts with the entries of their lower triangles."""
        found, start = [], 0
        for whitener, (rows, columns) in zip(self.whiteners, self._entries, strict=True):
            root = np.empty_like(whitener)
            root[rows, columns] = root[columns, rows] = position[start : start + len(rows)]
            found.append(root)
            start += len(rows)
        return found

    def packed(self, matrices: Sequence[Floats]) -> Floats:
        """The lower triangles of a matrix for each term."""
        return np.concatenate([m[at] for m, at in zip(matrices, self._entries, strict=True)])

    def positive(self, position: Floats) -> Floats:
        """The same covariances, from roots with no negative eigenvalue."""
        pairs = map(np.linalg.eigh, self.roots(position))
        roots = [vectors * np.abs(values) @ vectors.T for values, vectors in pairs]
        return np.concatenate([self.packed(roots), position[self.count :]])

    def identity(self) -> Floats:
        """The position at which every S is the identity."""
        return self.packed([np.eye(len(whitener)) for whitener in self.whiteners])

    def factors(self, position: Floats) -> list[Floats]:
        """Each grouping's Λ."""
        factors = [np.zeros((width, width)) for width in self.groupings.widths]
        for (owner, own), whitener, root in zip(
            self.places, self.whiteners, self.roots(position), strict=True
        ):
            factors[owner][own, own] = whitener @ root
        return factors

    def gradient(self, slopes: Sequence[Floats]) -> Floats:
        """A gradient in the parameters, from that in each grouping's Λ."""
        pairs = zip(self.places, self.whiteners, strict=True)
        full = (whitener.T @ slopes[owner][own, own] for (owner, own), whitener in pairs)
        return self.packed([m + m.T - np.diag(m.diagonal()) for m in full])

    def sizes(self, position: Floats) -> Floats:
        """For each parameter, about the standard deviation that it is a part of."""
        rows = (np.linalg.norm(root, axis=1) for root in self.roots(position))
        return self.packed([np.minimum.outer(row, row) for row in rows])

    def counts(self) -> Floats:
        """For each parameter, the number of groups that tell of it."""
        sizes = (self.groupings.sizes[owner] for owner in self.owners)
        return self.packed(
            [np.full(w.shape, float(n)) for w, n in zip(self.whiteners, sizes, strict=True)]
        )

    def singular(self, position: Floats) -> list[bool]:
        """Whether each term has a direction of no variance."""
        return [
            bool(np.linalg.svd(m, compute_uv=False)[-1] < SINGULAR) for m in self.roots(position)
        ]

    def covariances(self, position: Floats) -> list[Floats]:
        """Each term's, with any direction that counts as having no variance given none."""
        found = []
        for whitener, root in zip(self.whiteners, self.roots(position), strict=True):
            axes, sizes, _ = np.linalg.svd(root)
            half = whitener @ axes * np.where(sizes < SINGULAR, 0, sizes)
            found.append(half @ half.T)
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
    position = rough_minimum(criterion, variances, starts, others)[1]
    return finished(criterion, variances, position, others)


def rough_minimum(
    criterion: Criterion, variances: Variances, starts: Sequence[Floats], others: Floats
) -> tuple[float, Floats]:
    """Its value and position, to about a thousandth of a standard error."""
    return min(
        (_quasi_newton(criterion, variances, at, others) for at in starts), key=itemgetter(0)
    )


def finished(
    criterion: Criterion, variances: Variances, position: Floats, others: Floats
) -> Minimum:
    """The minimum to full accuracy, from near it."""
    for _ in range(MOST_ROUNDS):
        best, onward = _newton(criterion, variances, variances.positive(position), others)
        if best.converged:
            break
        position = _quasi_newton(criterion, variances, variances.positive(onward), others)[1]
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
    found = scipy.optimize.minimize(
        scaled, np.zeros(len(start)), jac=True, method="L-BFGS-B", options=options
    )
    return found.fun, start + axes @ found.x


def _newton(
    criterion: Criterion, variances: Variances, position: Floats, others: Floats
) -> tuple[Minimum, Floats]:
    """Finish with steps whose Hessian comes from differences of the exact gradient.

    Also return where to search next, if this is no minimum. A variance of zero is stationary even
    when a larger one fits better, and the way on is then the direction that curves downward.
    """
    # With few groups the Hessian changes quickly, and the degrees of freedom depend on it.
    few = variances.counts().min() < MANY_GROUPS
    near = 1e-6 if few else 0.01
    for _ in range(MOST_ROUNDS):
        axes = _axes(variances, position, others, 0.01)
        value, gradient = criterion(position)
        hessian = _hessian(criterion, position, axes, None if few else gradient)
        values, vectors = np.linalg.eigh(hessian)
        kept = np.abs(values) > 1e-8
        root = axes @ vectors[:, kept] / np.sqrt(np.abs(values[kept]) / 2)
        whitened = partial(_whitened, criterion, position, root)
        first = _point(np.zeros(kept.sum()), root, value, gradient)
        last = newton(whitened, first, FINISHED, 8).last
        position = position + root @ last.point.position
        if np.linalg.norm(last.point.position) < near:  # so the Hessian still holds
            break
    saddle = values[0] < -1e-8
    converged = bool(last.decrement < CONVERGED and not saddle)
    onward = position + saddle * 10 * axes @ vectors[:, 0]
    return Minimum(position, 2 * last.point.loss, root, converged), onward


def _hessian(
    criterion: Criterion, position: Floats, axes: Floats, gradient: Floats | None
) -> Floats:
    """The Hessian along these axes, by central differences, or forward ones from a `gradient`."""

    def change(step: Floats) -> Floats:
        ahead = criterion(position + step)[1]
        return (ahead - criterion(position - step)[1]) / 2 if gradient is None else ahead - gradient

    hessian = np.nan_to_num(np.array([change(step) for step in 1e-3 * axes.T]) @ axes / 1e-3)
    return np.asarray((hessian + hessian.T) / 2)


def _whitened(criterion: Criterion, origin: Floats, root: Floats, steps: Floats, _: bool) -> Point:
    return _point(steps, root, *criterion(origin + root @ steps))


def _point(steps: Floats, root: Floats, value: float, gradient: Floats) -> Point:
    return Point(steps, value / 2, root.T @ gradient / 2, np.eye(len(steps)))
