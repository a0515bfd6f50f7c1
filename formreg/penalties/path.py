"""Follow a penalised fit down a list of alphas, each started from the one before."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from formreg.numerics.arrays import EPSILON, Floats, Ints
from formreg.penalties.active_set import solve_lasso
from formreg.penalties.group_solver import solve_groups
from formreg.penalties.penalty import Penalty

PATH_LENGTH = 100
MOST_STEPS = 100
MOST_HALVINGS = 40


@dataclass(frozen=True)
class Local:
    """The loss near a position. `hessian` gives its curvature among chosen variables."""

    position: Floats
    loss: float
    gradient: Floats
    hessian: Callable[[Ints], Floats]


class Smooth(Protocol):
    """The loss without the penalty. A position holds one output's variables after another's."""

    @property
    def quadratic(self) -> bool:
        """Whether one step with its Hessian is exact."""

    @property
    def unit(self) -> float:
        """The natural size of its gradient."""

    def at(self, position: Floats) -> Local: ...


def null_fit(smooth: Smooth, penalty: Penalty, tol: float) -> Local:
    """The fit of the unpenalised variables alone."""
    zeros = np.zeros(len(penalty.l1))
    barrier = Penalty(np.where(penalty.free, 0.0, 1e100), zeros, None)
    return minimise(smooth, barrier, smooth.at(zeros), tol)[0]


def default_alphas(null: Local, penalty: Penalty, wide: bool, bend: float) -> Floats:
    """From the least alpha that zeroes everything, down by 1e-4, or 1e-2 if `wide`.

    No alpha zeroes a ridge. Its path starts where the penalty is a hundred times the loss's whole
    curvature, and ends at that same fraction of one column's. `bend` is one column's curvature.
    """
    fraction = 1e-2 if wide else 1e-4
    if penalty.l1.any():
        held = penalty.l1 > 0
        top = (penalty.norms(null.gradient)[held] / penalty.l1[held]).max()
        top = top * (1 + 1e-12) if top > 0 else 1.0
        return np.geomspace(top, top * fraction, PATH_LENGTH)
    reach = bend / penalty.l2[penalty.l2 > 0] if penalty.l2.any() else np.ones(1)
    return np.geomspace(100 * reach.sum(), fraction * min(reach.min(), bend), PATH_LENGTH)


def follow(
    smooth: Smooth, penalty: Penalty, local: Local, alphas: Sequence[float], tol: float
) -> tuple[list[Floats], Local, bool]:
    """The position at each alpha, the last fit, and whether all of them converged."""
    positions, converged = [], True
    for place, alpha in enumerate(alphas):
        # The strong rule: a variable this far below its threshold will very likely stay at zero.
        nearness = max(2 - alphas[place - 1] / alpha, 0.9) if place and alpha else 1.0
        local, reached = minimise(smooth, penalty.times(alpha), local, tol, nearness)
        positions.append(local.position)
        converged &= reached
    return positions, local, converged


def minimise(
    smooth: Smooth, penalty: Penalty, local: Local, tol: float, nearness: float = 1.0
) -> tuple[Local, bool]:
    """Proximal Newton steps on a working set, until the optimality conditions hold for all."""
    solve, tol = solve_lasso if penalty.groups is None else solve_groups, tol * smooth.unit
    for _ in range(MOST_STEPS):
        position, gradient = local.position, local.gradient
        if penalty.violation(position, gradient) <= tol:
            return local, True
        near = penalty.norms(gradient) >= nearness * penalty.l1
        members = np.flatnonzero(near | (penalty.norms(position) > 0))
        hessian, target = local.hessian(members), position.copy()
        target[members] = solve(
            hessian, gradient[members], position[members], penalty.on(members), tol / 2
        )
        following = (
            smooth.at(target) if smooth.quadratic else _descend(smooth, penalty, local, target)
        )
        if following is None:
            break
        local = following
    return local, penalty.violation(local.position, local.gradient) <= 100 * tol


def _descend(smooth: Smooth, penalty: Penalty, local: Local, target: Floats) -> Local | None:
    before = local.loss + penalty.value(local.position)
    for _ in range(MOST_HALVINGS):
        trial = smooth.at(target)
        if trial.loss + penalty.value(target) <= before + 64 * EPSILON * max(before, 1.0):
            return trial
        target = (local.position + target) / 2
    return None
