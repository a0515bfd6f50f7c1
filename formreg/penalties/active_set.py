"""Minimise a quadratic plus an elastic-net penalty exactly, with LAPACK on an active set.

A Python loop over coordinates would be too slow. Each round here admits every variable that
should move, and takes one Newton step in which none changes its sign.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from formreg.numerics.arrays import EPSILON, Floats, Ints, Mask
from formreg.numerics.triangles import forced_cholesky, solved
from formreg.penalties.active_factor import ActiveFactor
from formreg.penalties.penalty import Penalty

DAMPING = 1e-12  # keeps the factor defined when active columns repeat or outnumber the rows
MOST_ROUNDS = 200
FLOOR = 0.9  # of a variable's threshold, below which its slope need not be exact
FRESH_EVERY = 10  # rounds, in case updates have worn the factor


@runtime_checkable
class Quadratic(Protocol):
    """A loss whose Hessian is the same everywhere."""

    def slopes(self, position: Floats, floor: Floats) -> Floats:
        """The gradient. It may be rough where the position is zero and it is below `floor`."""

    def products(self, rows: Ints, columns: Ints) -> Floats:
        """Some entries of the Hessian."""


@dataclass(frozen=True)
class Explicit:
    """A quadratic given by its Hessian, and its gradient at `start`."""

    hessian: Floats
    gradient: Floats
    start: Floats

    def slopes(self, position: Floats, floor: Floats) -> Floats:
        return np.asarray(self.gradient + self.hessian @ (position - self.start))

    def products(self, rows: Ints, columns: Ints) -> Floats:
        return self.hessian.take(rows, axis=0).take(columns, axis=1)


def solve_lasso(
    hessian: Floats, gradient: Floats, start: Floats, penalty: Penalty, tol: float
) -> tuple[Floats, bool]:
    """The minimum and whether it was reached, from the Hessian and the gradient at `start`."""
    quadratic = Explicit(hessian, gradient, start)
    position, _, reached = descend(quadratic, ActiveFactor(), start, gradient, penalty, tol)
    return position, reached


def descend(
    quadratic: Quadratic,
    factor: ActiveFactor,
    start: Floats,
    gradient: Floats,
    penalty: Penalty,
    tol: float,
    expected: Floats | None = None,
) -> tuple[Floats, Floats, bool]:
    """The minimum, the gradient there, and whether it was reached.

    `factor` is left as that of the active variables, so it can serve the next alpha of a lasso.
    `expected` is a guess at the final gradient, which tells better than today's who will enter.
    """
    position, l1, l2 = start.copy(), penalty.l1, penalty.l2
    floor, free = FLOOR * l1, l1 == 0
    for round_ in range(1, MOST_ROUNDS + 1):
        slope, signs = gradient + l2 * position, np.sign(position)
        resting = signs == 0
        excess = np.abs(slope + l1 * signs) - l1 * resting
        # Large coefficients that cancel leave this much rounding error in the gradient.
        if excess.max(initial=0.0) <= tol + EPSILON * np.abs(position).sum():
            return position, gradient, True
        entering = excess > tol if expected is None or round_ > 1 else np.abs(expected) > l1 + tol
        wanted = ~resting | entering | free
        factor.keep(wanted[factor.order] & bool(round_ % FRESH_EVERY))
        wanted[factor.order] = False
        if len(new := np.flatnonzero(wanted)):
            _admit(quadratic, factor, new, l2)
        if not len(active := factor.order):
            continue
        signs = np.where(resting[active], -np.sign(slope[active]), signs[active]) * ~free[active]
        pull = slope[active] + l1[active] * signs
        position[active] += _signed_step(_PinnedNewton(factor, pull, position[active]), signs)
        gradient = quadratic.slopes(position, floor)
    return position, gradient, False


def _admit(quadratic: Quadratic, factor: ActiveFactor, new: Ints, l2: Floats) -> None:
    products = quadratic.products(new, np.concatenate([factor.order, new]))
    own = np.arange(len(new)), len(factor.order) + np.arange(len(new))
    products[own] += l2[new] + DAMPING * products[own]
    factor.add(new, products)


class _PinnedNewton:
    """Newton steps that send chosen variables to zero, all from one factor.

    In the factor's coordinates the step is a projection of `target`, and `gain` is what the last
    one takes off the objective.
    """

    def __init__(self, factor: ActiveFactor, pull: Floats, position: Floats) -> None:
        self.factor, self.position, self.target = factor, position, factor.forward(-pull)
        self.places: Ints = np.empty(0, np.intp)
        self.normals = np.empty((0, len(pull)))
        self.gain = 0.0

    def change(self, pinned: Mask) -> Floats:
        step = self.target
        if pinned.any():
            normals, places = self._normals(pinned)
            gaps = normals @ step + self.position[places]
            step = step - solved(forced_cholesky(normals @ normals.T), gaps) @ normals
        self.gain = float(step @ (self.target - step / 2))
        return np.where(pinned, -self.position, self.factor.backward(step))

    def _normals(self, pinned: Mask) -> tuple[Floats, Ints]:
        unknown = pinned.copy()
        unknown[self.places] = False
        if len(new := np.flatnonzero(unknown)):
            units = np.zeros((len(new), len(pinned)))
            units[np.arange(len(new)), new] = 1.0
            self.normals = np.concatenate([self.normals, self.factor.forward(units.T).T])
            self.places = np.concatenate([self.places, new])
        used = pinned[self.places]
        return self.normals[used], self.places[used]


def _signed_step(newton: _PinnedNewton, signs: Floats) -> Floats:
    """A change that lowers the objective, in which no variable passes through zero."""
    position, pinned = newton.position, np.zeros(len(signs), bool)
    change = newton.change(pinned)
    # Pinning every variable that crosses is nearly always right, and takes few solves.
    while (crossing := (position + change) * signs < 0).any():
        pinned |= crossing
        change = newton.change(pinned)
    if not pinned.any() or newton.gain > 0:
        return change
    # Stopping at each first crossing is sure to descend.
    pinned[:], reached = False, np.zeros(len(signs))
    while (crossing := (position + (change := newton.change(pinned))) * signs < 0).any():
        room = np.maximum((position + reached) * signs, 0)[crossing]
        shares = room / (room - ((position + change) * signs)[crossing])
        reached += shares.min() * (change - reached)
        pinned[np.flatnonzero(crossing)[shares == shares.min()]] = True
    return change
