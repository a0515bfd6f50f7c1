"""Follow a penalised fit down a list of alphas, each started from the one before."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from formreg.numerics.arrays import EPSILON, Floats, Ints
from formreg.numerics.threads import check_wanted
from formreg.penalties.active_factor import ActiveFactor
from formreg.penalties.active_set import FLOOR, Quadratic, descend, solve_lasso
from formreg.penalties.group_solver import solve_groups
from formreg.penalties.penalty import Penalty

PATH_LENGTH = 100
STRIDE, MOST_STOPS = 0.75, 80  # together they reach 1e-10 of the top
MOST_STEPS = 100
MOST_STALLS = 3  # steps whose quadratic was too flat to be solved, and that gained little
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


def lasso_alphas(null: Local, penalty: Penalty, fraction: float) -> Floats:
    """From the least alpha that zeroes everything, down to a fraction of it."""
    held = penalty.l1 > 0
    top = (penalty.norms(null.gradient)[held] / penalty.l1[held]).max()
    top = top * (1 + 1e-12) if top > 0 else 1.0
    return np.geomspace(top, top * fraction, PATH_LENGTH)


def ridge_alphas(curvatures: Floats, fraction: float) -> Floats:
    """From a hundred times the loss's curvature along all columns, to a fraction of the least.

    No alpha zeroes a ridge, so the path must run from hardly any fit to hardly any penalty.
    """
    curvatures = curvatures if len(curvatures) else np.ones(1)
    return np.geomspace(100 * curvatures.sum(), fraction * curvatures.min(), PATH_LENGTH)


def with_stops(top: float, alphas: Floats) -> Floats:
    """The decreasing alphas, with more of them wherever the way down from `top` has a long gap."""
    stops, positive = top * STRIDE ** np.arange(1, MOST_STOPS), alphas[alphas > 0]
    far = np.abs(np.log(stops[:, None]) - np.log(positive)) > -np.log(STRIDE) / 2
    needed = far.all(axis=1) & (stops > positive.min(initial=top))
    return np.sort(np.r_[alphas, stops[needed]])[::-1]


def follow(
    smooth: Smooth, penalty: Penalty, local: Local, alphas: Floats, tol: float
) -> tuple[list[Floats], Local, bool]:
    """The position at each alpha, the last fit, and whether all of them converged."""
    if isinstance(smooth, Quadratic) and penalty.groups is None and not penalty.l2.any():
        return _follow_lasso(smooth, penalty, local, alphas, tol * smooth.unit)
    positions, converged = [], True
    for place, alpha in enumerate(alphas):
        check_wanted()
        # The strong rule: a variable this far below its threshold will very likely stay at zero.
        nearness = max(2 - alphas[place - 1] / alpha, 0.9) if place and alpha else 1.0
        local, reached = minimise(smooth, penalty.times(alpha), local, tol, nearness)
        positions.append(local.position)
        converged &= reached
    return positions, local, converged


def _follow_lasso(
    squares: Quadratic, penalty: Penalty, local: Local, alphas: Floats, tol: float
) -> tuple[list[Floats], Local, bool]:
    """The curvature never changes along this path, so one factor is updated all the way down."""
    factor, positions, converged = ActiveFactor(), [], True
    position, gradient = local.position, local.gradient
    earlier = gradient
    for place, alpha in enumerate(alphas):
        check_wanted()
        scaled, expected = penalty.times(alpha), None
        if place and alpha < FLOOR * alphas[place - 1]:  # the gradient may be rough this far down
            gradient = squares.slopes(position, FLOOR * scaled.l1)
        if place > 1:  # between events, the gradient is linear in alpha
            steps = np.diff(alphas[place - 2 : place + 1])
            expected = gradient + (gradient - earlier) * (steps[1] / steps[0])
        earlier = gradient
        position, gradient, reached = descend(
            squares, factor, position, gradient, scaled, tol, expected
        )
        positions.append(position)
        converged &= reached or scaled.violation(position, gradient) <= 100 * tol
    return positions, replace(local, position=position, gradient=gradient), converged


def minimise(
    smooth: Smooth, penalty: Penalty, local: Local, tol: float, nearness: float = 1.0
) -> tuple[Local, bool]:
    """Proximal Newton steps on a working set, until the optimality conditions hold for all."""
    solve, tol = solve_lasso if penalty.groups is None else solve_groups, tol * smooth.unit
    stalls, gap = 0, penalty.violation(local.position, local.gradient)
    for _ in range(MOST_STEPS):
        position, gradient = local.position, local.gradient
        # Large coefficients that cancel leave this much rounding error in the gradient.
        if gap <= tol + EPSILON * np.abs(position).sum():
            return local, True
        near = penalty.norms(gradient) >= nearness * penalty.l1
        members = np.flatnonzero(near | (penalty.norms(position) > 0))
        hessian, target = local.hessian(members), position.copy()
        target[members], solved = solve(
            hessian, gradient[members], position[members], penalty.on(members), tol / 2
        )
        following = (
            smooth.at(target) if smooth.quadratic else _descend(smooth, penalty, local, target)
        )
        if following is None:
            break
        local, before, gap = (
            following,
            gap,
            penalty.violation(following.position, following.gradient),
        )
        stalls += not solved and gap > before / 2
        if stalls == MOST_STALLS:
            break
    return local, gap <= 100 * tol


def _descend(smooth: Smooth, penalty: Penalty, local: Local, target: Floats) -> Local | None:
    before = local.loss + penalty.value(local.position)
    for _ in range(MOST_HALVINGS):
        trial = smooth.at(target)
        if trial.loss + penalty.value(target) <= before + 64 * EPSILON * max(before, 1.0):
            return trial
        target = (local.position + target) / 2
    return None
