"""Fit a decreasing list of alphas, starting each fit from the solution of the one before."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from formreg.models.penalized.solvers.active_factor import ActiveFactor
from formreg.models.penalized.solvers.active_set import (
    FLOOR,
    Quadratic,
    solve_active_set,
    solve_lasso,
)
from formreg.models.penalized.solvers.group_solver import solve_groups
from formreg.models.penalized.solvers.penalty import Penalty
from formreg.numerics.arrays import EPSILON, Floats, Ints
from formreg.numerics.threads import check_wanted

PATH_LENGTH = 100
STOP_RATIO, MOST_STOPS = 0.75, 80  # intermediate alphas reach 0.75⁸⁰ = 1e-10 of the largest
MOST_STEPS = 100
MOST_STALLS = 3  # a step stalls if its subproblem is unsolved and the violation does not halve
MOST_HALVINGS = 200  # under a log link, a first step can be as long as the response is large


@dataclass(frozen=True)
class Local:
    """The loss and its derivatives at a position. `hessian` takes the variables to include."""

    position: Floats
    loss: float
    gradient: Floats
    hessian: Callable[[Ints], Floats]


class Smooth(Protocol):
    """The loss without the penalty.

    With several outputs, a position holds all the variables of the first, then of the second, etc.
    """

    @property
    def quadratic(self) -> bool:
        """Whether the loss is quadratic, so that a Newton step needs no line search."""

    @property
    def unit(self) -> float:
        """The typical size of the gradient, by which tolerances are multiplied."""

    def at(self, position: Floats) -> Local: ...


def null_fit(smooth: Smooth, penalty: Penalty, start: Local, tol: float) -> Local:
    """The fit of the unpenalised variables alone."""
    barrier = Penalty(np.where(penalty.free, 0.0, 1e100), np.zeros(len(penalty.l1)), None)
    return minimise(smooth, barrier, start, tol)[0]


def default_alphas(null: Local, penalty: Penalty, curvatures: Floats, fraction: float) -> Floats:
    """The alphas to fit when the user gives none.

    With an L1 penalty they run from the smallest alpha that zeroes every penalised coefficient,
    down to `fraction` of it. No alpha zeroes a ridge, so its path runs from almost no fit to almost
    no penalty, as judged by `curvatures`, the diagonal of the loss's Hessian.
    """
    if (penalised := penalty.l1 > 0).any():
        top = (penalty.norms(null.gradient)[penalised] / penalty.l1[penalised]).max()
        top = top * (1 + 1e-12) if top > 0 else 1.0
        return np.geomspace(top, top * fraction, PATH_LENGTH)
    curvatures = curvatures if len(curvatures) else np.ones(1)
    return np.geomspace(100 * curvatures.sum(), fraction * curvatures.min(), PATH_LENGTH)


def with_stops(top: float, alphas: Floats) -> Floats:
    """The decreasing alphas, with intermediate ones added in any long gap below `top`."""
    stops, positive = top * STOP_RATIO ** np.arange(1, MOST_STOPS), alphas[alphas > 0]
    far = np.abs(np.log(stops[:, None]) - np.log(positive)) > -np.log(STOP_RATIO) / 2
    needed = far.all(axis=1) & (stops > positive.min(initial=top))
    return np.sort(np.r_[alphas, stops[needed]])[::-1]


def follow(
    smooth: Smooth, penalty: Penalty, local: Local, alphas: Floats, tol: float
) -> tuple[list[Floats], Local, bool]:
    """The position at each alpha, the last fit, and whether all of them converged."""
    if isinstance(smooth, Quadratic) and penalty.groups is None and not penalty.l2.any():
        return _follow_lasso(smooth, penalty, local, alphas, tol * smooth.unit)
    positions, converged = [], True
    for index, alpha in enumerate(alphas):
        check_wanted()
        # The strong rule: a variable this far below its threshold will very likely stay at zero.
        screen = max(2 - alphas[index - 1] / alpha, 0.9) if index and alpha else 1.0
        local, solved = minimise(smooth, penalty.times(alpha), local, tol, screen)
        positions.append(local.position)
        converged &= solved
    return positions, local, converged


def _follow_lasso(
    quadratic: Quadratic, penalty: Penalty, local: Local, alphas: Floats, tol: float
) -> tuple[list[Floats], Local, bool]:
    """The Hessian is the same at every alpha, so one Cholesky factor is updated along the path."""
    factor, positions, converged = ActiveFactor(), [], True
    position, gradient = local.position, local.gradient
    previous = gradient
    for index, alpha in enumerate(alphas):
        check_wanted()
        scaled, expected = penalty.times(alpha), None
        # After a large drop in alpha, entries that were only approximate may now matter.
        if index and alpha < FLOOR * alphas[index - 1]:
            gradient = quadratic.gradient(position, FLOOR * scaled.l1)
        if index > 1:  # while the active set is unchanged, the gradient is linear in alpha
            steps = np.diff(alphas[index - 2 : index + 1])
            expected = gradient + (gradient - previous) * (steps[1] / steps[0])
        previous = gradient
        position, gradient, solved = solve_active_set(
            quadratic, factor, position, gradient, scaled, tol, expected
        )
        positions.append(position)
        converged &= solved or scaled.violation(position, gradient) <= 100 * tol
    return positions, replace(local, position=position, gradient=gradient), converged


def minimise(
    smooth: Smooth, penalty: Penalty, local: Local, tol: float, screen: float = 1.0
) -> tuple[Local, bool]:
    """Take proximal Newton steps on a working set, until every variable is optimal.

    The working set has the nonzero variables, and those whose gradient is at least `screen` times
    their L1 weight.
    """
    solve = solve_lasso if penalty.groups is None else solve_groups
    stalls, violation = 0, penalty.violation(local.position, local.gradient)
    for _ in range(MOST_STEPS):
        position, gradient = local.position, local.gradient
        allowed = _allowance(smooth, local, tol)
        # Large coefficients that cancel leave this much rounding error in the gradient.
        if violation <= allowed + EPSILON * np.abs(position).sum():
            return local, True
        near = penalty.norms(gradient) >= screen * penalty.l1
        working = np.flatnonzero(near | (penalty.norms(position) > 0))
        hessian, target = local.hessian(working), position.copy()
        target[working], solved = solve(
            hessian, gradient[working], position[working], penalty.on(working), allowed / 2
        )
        trial = _line_search(smooth, penalty, local, target)
        if trial is None:
            break
        local, before = trial, violation
        violation = penalty.violation(local.position, local.gradient)
        stalls += not solved and violation > before / 2
        if stalls == MOST_STALLS:
            break
    return local, violation <= 100 * _allowance(smooth, local, tol)


def _allowance(smooth: Smooth, local: Local, tol: float) -> float:
    """The violation to accept. With no intercept, a log link's gradient can dwarf its unit."""
    return tol * float(np.abs(local.gradient).max(initial=smooth.unit))


def _line_search(smooth: Smooth, penalty: Penalty, local: Local, target: Floats) -> Local | None:
    """Halve the step to `target` until the objective does not rise. None if that never happens."""
    if smooth.quadratic:
        return smooth.at(target)
    before = local.loss + penalty.value(local.position)
    for _ in range(MOST_HALVINGS):
        trial = smooth.at(target)
        if trial.loss + penalty.value(target) <= before + 64 * EPSILON * max(before, 1.0):
            return trial
        target = (local.position + target) / 2
    return None
