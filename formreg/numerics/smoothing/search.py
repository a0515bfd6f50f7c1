"""Minimise any loss with penalties, and choose those by Laplace's approximation to REML.

Each round takes one Newton step, and so one pass over the rows. Between steps, the penalties are
chosen for the quadratic that the step is made from, as in `mgcv::bam`. That alone would overlook
how the Hessian changes with the estimates. Differences on a sample of the rows measure that, so
that the answer is `mgcv::gam`'s.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from formreg.numerics.arrays import Floats, Mask
from formreg.numerics.matrix.triangles import Triangle, cholesky, forced_cholesky, inverse
from formreg.numerics.newton.objective import Objective, Point
from formreg.numerics.newton.optimisers import Step, history_row, newton
from formreg.numerics.smoothing.reml import Penalties, Quadratic, best_logs

SETTLED = 1e-5  # a Newton decrement of the mean loss
MOST_ROUNDS = 100
NEAR = 0.1  # the decrement from which the change of the Hessian is worth measuring
FRESH_ROUNDS = 2  # those in which the penalties start anew, since a rough fit can mislead them
MEASURED_ROUNDS = 30  # after these, the noise of differences could keep a search from settling
NUDGE = 1e-5
FLAT = 1e-7  # the least curvature, beside the largest, whose change can be measured


@dataclass(frozen=True)
class Problem:
    """A mean loss with penalties on its sum.

    Attributes
    ----------
    weight : float
        What turns the mean into the sum.
    coefficients : bool array
        The coordinates that `penalties` has. The others, such as cutpoints and variances, are
        estimated by REML too.
    hessian : function or None
        Gives about the mean loss's Hessian at a position, at little cost.
    observations : float or None
        As in `Quadratic`. `recount` gives a better number, from a position and about the scale.
    """

    objective: Objective
    weight: float
    penalties: Penalties
    coefficients: Mask
    hessian: Callable[[Floats], Floats] | None = None
    observations: float | None = None
    recount: Callable[[Floats, float], float] | None = None


@dataclass(frozen=True)
class PenalisedPoint(Point):
    """A point of `Penalised`, with that of the plain loss."""

    plain: Point


@dataclass(frozen=True)
class Penalised:
    """The mean loss, plus half of `sizes` times the squares, plus `tilt` times the position.

    Its own position is divided by `scales`, so that a huge penalty leaves it well conditioned.
    """

    plain: Objective
    sizes: Floats
    tilt: Floats
    scales: Floats

    def __call__(self, position: Floats, _: bool) -> PenalisedPoint:
        return self.of(self.plain(position * self.scales, True))

    @np.errstate(all="ignore")  # a trial step may overflow, and is then refused
    def of(self, point: Point) -> PenalisedPoint:
        position, scales = point.position, self.scales
        pull = self.sizes * position
        return PenalisedPoint(
            position / scales,
            point.loss + float((pull / 2 + self.tilt) @ position),
            (point.gradient + pull + self.tilt) * scales,
            (point.hessian + np.diag(self.sizes)) * np.outer(scales, scales),
            point,
        )


class Settled(NamedTuple):
    """Where a search ended, which is a short step from the minimum if it `converged`."""

    logs: Floats
    objective: Penalised
    last: Step
    history: list[tuple[float, float]]
    converged: bool

    @property
    def position(self) -> Floats:
        """That of the plain loss, after the last step."""
        step = self.last.change if self.converged else 0
        return np.asarray((self.last.point.position + step) * self.objective.scales)


def settle(
    problem: Problem, start: Floats, tol: float = SETTLED, rounds: int = MOST_ROUNDS
) -> Settled:
    """Take Newton steps, and choose the penalties again before each."""
    point, history = problem.objective(start, True), []
    logs, tilt, measured = None, np.zeros(len(start)), problem.hessian is None
    for done in range(rounds + 1):
        problem = problem if logs is None else _recounted(problem, point, logs)
        quadratic = _quadratic(problem, point, tilt)
        logs = best_logs(problem.penalties, quadratic, logs if done >= FRESH_ROUNDS else None)
        last = Step.at((objective := penalised(problem, point, logs, tilt)).of(point))
        if _is_flat(problem, last.point):
            measured = True
        elif problem.hessian and done < MEASURED_ROUNDS and last.decrement < NEAR:
            tilt, measured = _tilt(problem, point, logs), True
            quadratic = replace(quadratic, tilt=tilt[problem.coefficients])
            logs = best_logs(problem.penalties, quadratic, logs)
            last = Step.at((objective := penalised(problem, point, logs, tilt)).of(point))
        history.append(history_row(last.point))
        if (converged := measured and last.decrement <= tol) or done == rounds:
            break
        following = newton(objective, last.point, 0.0, 1).last.point
        if following is last.point:  # no step lowers the loss
            break
        assert isinstance(following, PenalisedPoint)
        point = following.plain
    assert logs is not None
    return Settled(logs, objective, last, history, converged)


def penalised(problem: Problem, point: Point, logs: Floats, tilt: Any = 0.0) -> Penalised:
    """The objective with these penalties. The tilt moves only what is not a coefficient."""
    sizes = np.zeros(len(point.position))
    sizes[problem.coefficients] = problem.penalties.sizes(logs) / problem.weight
    curvatures = np.where(sizes > 0, np.abs(point.hessian.diagonal()) + sizes, 1.0)
    own = tilt * ~problem.coefficients / problem.weight
    return Penalised(problem.objective, sizes, own, curvatures**-0.5)


def _is_flat(problem: Problem, point: Point) -> bool:
    """Whether differences of this Hessian would be mostly rounding, as they are in separation."""
    hessian = point.hessian[np.ix_(problem.coefficients, problem.coefficients)]
    return cholesky(hessian - FLAT * hessian.diagonal().max() * np.eye(len(hessian))) is None


def _quadratic(problem: Problem, point: Point, tilt: Floats) -> Quadratic:
    own, weight = problem.coefficients, problem.weight
    derivatives = (point.gradient[own] * weight, point.hessian[np.ix_(own, own)] * weight)
    loss = point.loss * weight
    return Quadratic(point.position[own], loss, *derivatives, problem.observations, tilt[own])


def _recounted(problem: Problem, point: Point, logs: Floats) -> Problem:
    if problem.observations is None or problem.recount is None:
        return problem
    penalty = problem.penalties.sizes(logs) @ point.position[problem.coefficients] ** 2
    df = max(problem.observations - problem.penalties.free, 1)
    scale = (2 * point.loss * problem.weight + penalty) / df
    return replace(problem, observations=problem.recount(point.position, scale))


def _tilt(problem: Problem, point: Point, logs: Floats) -> Floats:
    """The slopes of half the log-determinant, as far as the search needs them.

    For the coefficients, that is along the ways in which the penalties move them. For each other
    parameter, it is the slope as the coefficients follow that.
    """
    own, penalties = problem.coefficients, problem.penalties
    sizes = np.diag(penalties.sizes(logs) / problem.weight)
    factor = forced_cholesky(point.hessian[np.ix_(own, own)] + sizes)
    root = inverse(factor)
    ways = np.linalg.qr(root.T @ (penalties.shapes * point.position[own]).T)[0]
    count = ways.shape[1]
    directions = np.zeros((len(own), count + (~own).sum()))
    directions[own] = root @ np.c_[ways, -root.T @ point.hessian[np.ix_(own, ~own)]]
    directions[~own, count:] = np.eye((~own).sum())
    integrated = inverse(Triangle.of(factor[:, penalties.integrated]).upper)
    slopes = _slopes(problem, point.position, integrated @ integrated.T, directions.T)
    tilt = np.zeros(len(own))
    tilt[own], tilt[~own] = factor.T @ ways @ slopes[:count], slopes[count:]
    return tilt


@np.errstate(all="ignore")  # beside a bound of the loss, a slope cannot be measured
def _slopes(problem: Problem, position: Floats, covariance: Floats, directions: Floats) -> Floats:
    """Those of half the log-determinant of the Hessian whose inverse is this covariance."""
    assert problem.hessian is not None
    places = np.flatnonzero(problem.coefficients)[problem.penalties.integrated]
    steps = NUDGE / np.linalg.norm(directions, axis=1)
    here, *there = (
        (covariance * problem.hessian(at)[np.ix_(places, places)]).sum()
        for at in (position, *(position + steps[:, None] * directions))
    )
    return np.asarray(np.nan_to_num((np.array(there) - here) / steps / 2, posinf=0, neginf=0))
