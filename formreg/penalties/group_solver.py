"""Minimise a quadratic plus a group penalty: proximal steps find the groups, Newton finishes."""

from __future__ import annotations

import numpy as np

from formreg.numerics.arrays import EPSILON, Floats, Mask
from formreg.numerics.triangles import forced_cholesky, solved
from formreg.penalties.active_set import DAMPING
from formreg.penalties.penalty import Penalty

MOST_ROUNDS = 500
MOST_HALVINGS = 40


def solve_groups(
    hessian: Floats, gradient: Floats, start: Floats, penalty: Penalty, tol: float
) -> tuple[Floats, bool]:
    """The minimum and whether it was reached, from the Hessian and the gradient at `start`."""
    curvature = hessian + np.diag(penalty.l2 + DAMPING * hessian.diagonal())
    norms_only = Penalty(penalty.l1, 0 * penalty.l2, penalty.groups)
    position, slope = start, gradient + penalty.l2 * start
    for _ in range(MOST_ROUNDS):
        if norms_only.violation(position, slope) <= tol:
            return position, True
        for step in (_proximal_step, _newton_step):
            change = step(curvature, slope, position, norms_only)
            position, slope = position + change, slope + curvature @ change
    return position, False


def _gain(
    curvature: Floats, slope: Floats, position: Floats, penalty: Penalty, change: Floats
) -> float:
    """How much a change lowers the objective, with rounding errors counted in its favour."""
    before = penalty.value(position)
    smooth = change @ (slope + curvature @ change / 2)
    return float(before * (1 + 16 * EPSILON) - penalty.value(position + change) - smooth)


def _proximal_step(curvature: Floats, slope: Floats, position: Floats, penalty: Penalty) -> Floats:
    """A gradient step that shrinks each group, which is how groups enter and leave."""
    sizes = penalty.group_sums(np.ones(len(position)))
    rate = sizes / (penalty.group_sums(curvature.diagonal()) + 1e-300)
    for _ in range(MOST_HALVINGS):
        moved = position - rate * slope
        kept = np.maximum(penalty.norms(moved) - rate * penalty.l1, 0)
        change = kept * penalty.directions(moved) - position
        if _gain(curvature, slope, position, penalty, change) >= change @ (change / rate) / 4:
            return np.asarray(change)
        rate = rate / 2
    return np.zeros(len(position))


def _newton_step(curvature: Floats, slope: Floats, position: Floats, penalty: Penalty) -> Floats:
    """A Newton step on the groups in play. One that would turn round goes to zero instead."""
    directions = penalty.directions(position)
    active = (penalty.norms(position) > 0) | (penalty.l1 == 0)

    def turning(change: Floats) -> Mask:
        along = penalty.group_sums(directions * (position + change))
        return np.asarray((along < 0) & (penalty.l1 > 0))

    change = first = _newton_change(curvature, slope, position, penalty, active)
    while (turned := turning(change) & active).any():
        active = active & ~turned
        change = _newton_change(curvature, slope, position, penalty, active)
    for halvings in range(MOST_HALVINGS):
        if _gain(curvature, slope, position, penalty, change) >= 0:
            return change
        change = first / 2**halvings
        change = np.where(turning(change), -position, change)
    return np.zeros(len(position))


def _newton_change(
    curvature: Floats, slope: Floats, position: Floats, penalty: Penalty, active: Mask
) -> Floats:
    assert penalty.groups is not None
    change = np.where(active, 0.0, -position)
    directions, norms = penalty.directions(position)[active], penalty.norms(position)[active]
    groups, l1 = penalty.groups[active], penalty.l1[active]
    bend = np.eye(len(groups)) - (groups == groups[:, None]) * np.outer(directions, directions)
    bent = curvature[np.ix_(active, active)] + (l1 / np.where(l1 > 0, norms, 1.0))[:, None] * bend
    pull = (slope + curvature @ change)[active] + l1 * directions
    change[active] = -solved(forced_cholesky(bent), pull) if active.any() else 0.0
    return change
