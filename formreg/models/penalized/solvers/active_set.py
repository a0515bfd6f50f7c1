"""Minimise a quadratic plus an elastic-net penalty exactly, with LAPACK on an active set.

Coordinate descent would be too slow as a Python loop. Instead, each round adds every variable that
violates the optimality conditions to the active set, and takes one Newton step in which no
variable changes sign.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from formreg.models.penalized.solvers.active_factor import ActiveFactor
from formreg.models.penalized.solvers.penalty import Penalty
from formreg.numerics.arrays import EPSILON, Floats, Ints, Mask
from formreg.numerics.matrix.triangles import forced_cholesky, solved

DAMPING = 1e-12  # keeps the factor defined when active columns repeat or outnumber the rows
MOST_ROUNDS = 200
FLOOR = 0.9  # below this share of its L1 weight, a variable's gradient may be approximate
REFACTOR_EVERY = 10  # rounds, so that rounding errors from updating the factor do not build up


@runtime_checkable
class Quadratic(Protocol):
    """A loss whose Hessian is the same everywhere."""

    def gradient(self, position: Floats, floor: Floats) -> Floats:
        """The gradient. An entry below `floor` may be approximate if its variable is zero."""

    def hessian_block(self, rows: Ints, columns: Ints) -> Floats:
        """The Hessian's entries in these rows and columns."""


@dataclass(frozen=True)
class DenseQuadratic:
    """A quadratic given by its whole Hessian, and its gradient at `start`."""

    hessian: Floats
    start_gradient: Floats
    start: Floats | float = 0.0

    def gradient(self, position: Floats, floor: Floats | None = None) -> Floats:
        return np.asarray(self.start_gradient + self.hessian @ (position - self.start))

    def hessian_block(self, rows: Ints, columns: Ints) -> Floats:
        return self.hessian.take(rows, axis=0).take(columns, axis=1)


def solve_lasso(
    hessian: Floats, gradient: Floats, start: Floats, penalty: Penalty, tol: float
) -> tuple[Floats, bool]:
    """The minimum and whether the solver converged, given the Hessian and gradient at `start`."""
    quadratic, factor = DenseQuadratic(hessian, gradient, start), ActiveFactor()
    position, _, converged = solve_active_set(quadratic, factor, start, gradient, penalty, tol)
    return position, converged


def solve_active_set(
    quadratic: Quadratic,
    factor: ActiveFactor,
    start: Floats,
    gradient: Floats,
    penalty: Penalty,
    tol: float,
    expected: Floats | None = None,
) -> tuple[Floats, Floats, bool]:
    """The minimum, the gradient there, and whether the solver converged.

    On return `factor` is that of the active set, so a lasso can reuse it at the next alpha.
    `expected` is an estimate of the gradient at the minimum. It predicts which variables will
    enter better than the current gradient does, so the first round uses it.
    """
    position, l1, l2 = start.copy(), penalty.l1, penalty.l2
    floor, free = FLOOR * l1, l1 == 0
    for round_ in range(1, MOST_ROUNDS + 1):
        with_ridge, signs = gradient + l2 * position, np.sign(position)
        at_zero = signs == 0
        violation = np.abs(with_ridge + l1 * signs) - l1 * at_zero
        # Large coefficients that cancel leave this much rounding error in the gradient.
        if violation.max(initial=0.0) <= tol + EPSILON * np.abs(position).sum():
            return position, gradient, True
        entering = violation > tol if expected is None else np.abs(expected) > l1 + tol
        expected = None
        wanted = ~at_zero | entering | free
        factor.keep(wanted[factor.order] & bool(round_ % REFACTOR_EVERY))
        wanted[factor.order] = False
        if len(new := np.flatnonzero(wanted)):
            _add_to_factor(quadratic, factor, new, l2)
        if not len(active := factor.order):
            continue
        # An entering variable takes the sign that leads downhill. An unpenalised one may cross 0.
        signs = np.where(at_zero[active], -np.sign(with_ridge[active]), signs[active])
        signs *= ~free[active]
        newton = _PinnedNewton(factor, with_ridge[active] + l1[active] * signs, position[active])
        position[active] += _signed_step(newton, signs)
        gradient = quadratic.gradient(position, floor)
    return position, gradient, False


def _add_to_factor(quadratic: Quadratic, factor: ActiveFactor, new: Ints, l2: Floats) -> None:
    """Add variables to the factor, with the ridge penalty and the damping on their diagonal."""
    hessian = quadratic.hessian_block(new, np.concatenate([factor.order, new]))
    diagonal = np.arange(len(new)), len(factor.order) + np.arange(len(new))
    hessian[diagonal] += l2[new] + DAMPING * hessian[diagonal]
    factor.add(new, hessian)


class _PinnedNewton:
    """Newton steps under the constraint that the `pinned` variables end at zero.

    Multiplied by the Cholesky factor, the constrained step is the orthogonal projection of the
    unconstrained step onto the constraints. One factor therefore serves any set of constraints.
    `decrease` is how much the latest step lowers the objective.
    """

    def __init__(self, factor: ActiveFactor, gradient: Floats, position: Floats) -> None:
        self.factor, self.position, self.unconstrained = factor, position, factor.forward(-gradient)
        self.indices: Ints = np.empty(0, np.intp)
        self.normals = np.empty((0, len(gradient)))
        self.decrease = 0.0

    def step(self, pinned: Mask) -> Floats:
        projected = self.unconstrained
        if pinned.any():
            normals, indices = self._normals(pinned)
            residuals = normals @ projected + self.position[indices]
            multipliers = solved(forced_cholesky(normals @ normals.T), residuals)
            projected = projected - multipliers @ normals
        self.decrease = float(projected @ (self.unconstrained - projected / 2))
        return np.where(pinned, -self.position, self.factor.backward(projected))

    def _normals(self, pinned: Mask) -> tuple[Floats, Ints]:
        """The constraints' normal vectors and their variables. Each normal is computed once."""
        unknown = pinned.copy()
        unknown[self.indices] = False
        if len(new := np.flatnonzero(unknown)):
            units = np.zeros((len(new), len(pinned)))
            units[np.arange(len(new)), new] = 1.0
            self.normals = np.concatenate([self.normals, self.factor.forward(units.T).T])
            self.indices = np.concatenate([self.indices, new])
        used = pinned[self.indices]
        return self.normals[used], self.indices[used]


def _signed_step(newton: _PinnedNewton, signs: Floats) -> Floats:
    """A step that lowers the objective, in which no variable passes through zero."""
    position, pinned = newton.position, np.zeros(len(signs), bool)
    step = newton.step(pinned)
    # Pinning every variable that crosses is nearly always right, and takes few solves.
    while (crossing := (position + step) * signs < 0).any():
        pinned |= crossing
        step = newton.step(pinned)
    if not pinned.any() or newton.decrease > 0:
        return step
    # Otherwise move only as far as the first crossing and pin that variable, which always descends.
    pinned[:], taken = False, np.zeros(len(signs))
    while (crossing := (position + (step := newton.step(pinned))) * signs < 0).any():
        distance = np.maximum((position + taken) * signs, 0)[crossing]
        fractions = distance / (distance - ((position + step) * signs)[crossing])
        taken += fractions.min() * (step - taken)
        pinned[np.flatnonzero(crossing)[fractions == fractions.min()]] = True
    return step
