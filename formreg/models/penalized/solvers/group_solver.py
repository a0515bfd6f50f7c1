"""Minimise a quadratic plus a group penalty.

Proximal gradient steps find which groups are nonzero, and Newton steps converge on those groups.
"""

from __future__ import annotations

import numpy as np

from formreg.models.penalized.solvers.active_set import DAMPING
from formreg.models.penalized.solvers.penalty import Penalty
from formreg.numerics.arrays import EPSILON, Floats, Mask
from formreg.numerics.matrix.triangles import forced_cholesky, solved

MOST_ROUNDS = 500
MOST_HALVINGS = 40


def solve_groups(
    hessian: Floats, gradient: Floats, start: Floats, penalty: Penalty, tol: float
) -> tuple[Floats, bool]:
    """The minimum and whether the solver converged, given the Hessian and gradient at `start`."""
    # The ridge penalty is smooth, so it joins the quadratic and leaves only the groups' norms.
    hessian = hessian + np.diag(penalty.l2 + DAMPING * hessian.diagonal())
    norms_only = Penalty(penalty.l1, 0 * penalty.l2, penalty.groups)
    position, gradient = start, gradient + penalty.l2 * start
    for _ in range(MOST_ROUNDS):
        if norms_only.violation(position, gradient) <= tol:
            return position, True
        for take_step in (_proximal_step, _newton_step):
            step = take_step(hessian, gradient, position, norms_only)
            position, gradient = position + step, gradient + hessian @ step
    return position, False


def _decrease(
    hessian: Floats, gradient: Floats, position: Floats, penalty: Penalty, step: Floats
) -> float:
    """How much a step lowers the objective, with an allowance for rounding error."""
    before = penalty.value(position)
    smooth = step @ (gradient + hessian @ step / 2)
    return float(before * (1 + 16 * EPSILON) - penalty.value(position + step) - smooth)


def _proximal_step(hessian: Floats, gradient: Floats, position: Floats, penalty: Penalty) -> Floats:
    """A gradient step that shrinks each group, which is how groups enter and leave."""
    sizes = penalty.group_sums(np.ones(len(position)))
    rate = sizes / (penalty.group_sums(hessian.diagonal()) + 1e-300)
    for _ in range(MOST_HALVINGS):
        moved = position - rate * gradient
        shrunk = np.maximum(penalty.norms(moved) - rate * penalty.l1, 0)
        step = shrunk * penalty.directions(moved) - position
        if _decrease(hessian, gradient, position, penalty, step) >= step @ (step / rate) / 4:
            return np.asarray(step)
        rate = rate / 2
    return np.zeros(len(position))


def _newton_step(hessian: Floats, gradient: Floats, position: Floats, penalty: Penalty) -> Floats:
    """A Newton step on the active groups. A group that would reverse direction is set to zero."""
    directions = penalty.directions(position)
    active = (penalty.norms(position) > 0) | (penalty.l1 == 0)

    def reverses(step: Floats) -> Mask:
        along = penalty.group_sums(directions * (position + step))
        return np.asarray((along < 0) & (penalty.l1 > 0))

    step = full_step = _solve_newton(hessian, gradient, position, penalty, active)
    while (reversing := reverses(step) & active).any():
        active = active & ~reversing
        step = _solve_newton(hessian, gradient, position, penalty, active)
    for halvings in range(MOST_HALVINGS):
        if _decrease(hessian, gradient, position, penalty, step) >= 0:
            return step
        step = full_step / 2**halvings
        step = np.where(reverses(step), -position, step)
    return np.zeros(len(position))


def _solve_newton(
    hessian: Floats, gradient: Floats, position: Floats, penalty: Penalty, active: Mask
) -> Floats:
    """The Newton step for the active variables, given that the others move to zero."""
    assert penalty.groups is not None
    step = np.where(active, 0.0, -position)
    units, norms = penalty.directions(position)[active], penalty.norms(position)[active]
    groups, l1 = penalty.groups[active], penalty.l1[active]
    # The Hessian of a group's norm is (I − u u′) / norm, where u is the group's unit vector.
    projection = np.eye(len(groups)) - (groups == groups[:, None]) * np.outer(units, units)
    penalty_hessian = (l1 / np.where(l1 > 0, norms, 1.0))[:, None] * projection
    total_hessian = hessian[np.ix_(active, active)] + penalty_hessian
    total_gradient = (gradient + hessian @ step)[active] + l1 * units
    step[active] = -solved(forced_cholesky(total_hessian), total_gradient) if active.any() else 0.0
    return step
