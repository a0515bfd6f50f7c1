"""Newton's method, L-BFGS and gradient descent, each run by `scipy.optimize.minimize`.

SciPy's own second-order methods stall, and report failure, once the loss stops changing in
float64. So Newton's method is a custom one, which stops by the Newton decrement.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from formreg.numerics.arrays import EPSILON, Floats
from formreg.numerics.matrix.triangles import cholesky, forced_cholesky, inverse, solved
from formreg.numerics.newton.objective import Objective, Point, restricted

ILL_CONDITIONED = 1e-7  # the least pivot of a Hessian, relative to its diagonal
MOST_BACKTRACKS = 60
RESTART = 100  # first-order iterations after which the coordinates are whitened again


@dataclass(frozen=True)
class Step:
    """A point with the Newton step from it."""

    point: Point
    factor: Floats  # Cholesky factor of the Hessian
    change: Floats
    ill_conditioned: bool

    @classmethod
    def at(cls, point: Point) -> Step:
        exact = cholesky(point.hessian)
        factor = _convex_factor(point.hessian) if exact is None else exact
        pivots = factor.diagonal() ** 2
        ill_conditioned = pivots.min(
            initial=np.inf
        ) < ILL_CONDITIONED * point.hessian.diagonal().max(initial=0.0)
        return cls(point, factor, -solved(factor, point.gradient), bool(ill_conditioned))

    @cached_property
    def decrement(self) -> float:
        """The step's length as the Hessian measures it, which no change of units alters."""
        with np.errstate(over="ignore", invalid="ignore"):
            squared = abs(float(self.point.gradient @ self.change))
        return math.inf if math.isnan(squared) else math.sqrt(squared)


@dataclass(frozen=True)
class Run:
    """Where an optimiser ended, with the loss and the gradient's norm at each iteration."""

    last: Step
    history: list[tuple[float, float]]

    @property
    def iterations(self) -> int:
        return len(self.history) - 1


def history_row(point: Point) -> tuple[float, float]:
    """A row of the history."""
    return point.loss, float(np.linalg.norm(point.gradient))


def newton(
    objective: Objective,
    start: Point,
    tol: float,
    maxiter: int,
    *,
    while_well_conditioned: bool = False,
) -> Run:
    """Take damped Newton steps until the decrement is under `tol`."""

    def method(fun: Objective, x0: Floats, **_: Any) -> scipy.optimize.OptimizeResult:
        step, history = Step.at(start), [history_row(start)]
        while step.decrement > tol and len(history) <= maxiter:
            point = _descend(fun, step.point, _bounded(step), with_hessian=True)
            if point is None:
                break
            step = Step.at(point)
            history.append(history_row(point))
            if while_well_conditioned and step.ill_conditioned:
                break
        return scipy.optimize.OptimizeResult(x=step.point.position, run=Run(step, history))

    if not len(start.position):
        return Run(Step.at(start), [history_row(start)])
    run: Run = scipy.optimize.minimize(objective, start.position, method=method).run
    return run


def first_order(
    method: str, objective: Objective, null: Floats, start: Floats, tol: float, maxiter: int
) -> Run:
    """Run "lbfgs" or "gd", in coordinates whitened by the Hessian of the null model.

    A run that proves slow starts again, in coordinates whitened by the Hessian where it stands.
    """
    step = Step.at(objective(null, True))
    factor = step.factor
    step = step if start is null else Step.at(objective(start, True))
    history = [history_row(step.point)]
    while (left := min(maxiter + 1 - len(history), RESTART)) > 0:
        # The curvature usually falls as the fit improves, so the gradient must go well below `tol`.
        position, steps = _whitened_run(method, objective, step.point, factor, tol / 10, left)
        step = Step.at(objective(position, True))
        factor, history = step.factor, history + steps
        if len(steps) < left or step.ill_conditioned or step.decrement <= tol:
            break
    return Run(step, history)


def _whitened_run(
    method: str, objective: Objective, start: Point, factor: Floats, tol: float, maxiter: int
) -> tuple[Floats, list[tuple[float, float]]]:
    whitener = inverse(factor)
    whitened = restricted(objective, start.position, whitener)
    steps: list[tuple[float, float]] = []

    def log(point: Point) -> None:
        steps.append((point.loss, float(np.linalg.norm(factor.T @ point.gradient))))

    first = Point(np.zeros(len(factor)), start.loss, whitener.T @ start.gradient, start.hessian)
    minimise = _lbfgs if method == "lbfgs" else _gradient_descent
    return start.position + whitener @ minimise(whitened, first, tol, maxiter, log), steps


def _lbfgs(
    objective: Objective, start: Point, tol: float, maxiter: int, log: Callable[[Point], None]
) -> Floats:
    latest, size = start, len(start.position)

    def value_and_gradient(position: Floats) -> tuple[float, Floats]:
        nonlocal latest
        if not np.array_equal(position, latest.position):
            latest = objective(position.copy(), False)
        return latest.loss, latest.gradient

    options = {"maxiter": maxiter, "maxfun": 20 * maxiter, "gtol": tol / size**0.5, "ftol": 0.0}
    result = scipy.optimize.minimize(
        value_and_gradient,
        start.position,
        jac=True,
        method="L-BFGS-B",
        options=options,
        callback=lambda _: log(latest),
    )
    return np.asarray(result.x)


def _gradient_descent(
    objective: Objective, start: Point, tol: float, maxiter: int, log: Callable[[Point], None]
) -> Floats:
    def method(fun: Objective, x0: Floats, **_: Any) -> scipy.optimize.OptimizeResult:
        point, rate = start, 1.0
        for _iteration in range(maxiter):
            if np.linalg.norm(point.gradient) <= tol:
                break
            following = _descend(fun, point, -rate * point.gradient, with_hessian=False)
            if following is None:
                break
            # Barzilai and Borwein's rate: the inverse of the curvature along the last step.
            moved, turned = following.position - point.position, following.gradient - point.gradient
            rate = (moved @ turned) / (turned @ turned) if moved @ turned > 0 else 2 * rate
            log(point := following)
        return scipy.optimize.OptimizeResult(x=point.position)

    return np.asarray(scipy.optimize.minimize(objective, start.position, method=method).x)


def _descend(
    objective: Objective, point: Point, change: Floats, with_hessian: bool
) -> Point | None:
    """Shorten the change until the loss falls enough, or is as good as rounding can tell."""
    rounding = 64 * EPSILON * (abs(point.loss) + np.abs(point.position).max())
    for attempt in range(1, MOST_BACKTRACKS + 1):
        trial, slope = objective(point.position + change, with_hessian), point.gradient @ change
        if trial.loss <= point.loss + 1e-4 * slope + rounding:
            return trial
        # The minimum of the parabola through both losses, kept within reason.
        excess = trial.loss - point.loss - slope
        share = -slope / (2 * excess) if excess < np.inf else 0.6 / attempt
        change = change * np.clip(share, 0.1, 0.5)
    return None


def _bounded(step: Step) -> Floats:
    """The Newton step, damped where saturated rows leave too little curvature to trust it."""
    point = step.point
    radius = 10 + 2 * np.linalg.norm(point.position)
    if np.abs(step.change).max() <= radius:
        return step.change
    damping = np.linalg.norm(point.gradient) / radius * np.eye(len(point.position))
    return -solved(_convex_factor(point.hessian + damping), point.gradient)


def _convex_factor(hessian: Floats) -> Floats:
    """The Cholesky factor of the Hessian with any negative curvature turned positive."""
    values, vectors = np.linalg.eigh(hessian)
    return forced_cholesky((vectors * np.abs(values)) @ vectors.T)
