"""Finish a fit whose estimates may run off to infinity, where there are no margins to tell.

As an inflation falls to zero, or a part is separated, the likelihood levels off. So the directions
that run off are those in which the Hessian has vanished once Newton's method can gain no more.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from formreg.numerics.arrays import Floats, Mask
from formreg.numerics.newton.maximum import Maximum
from formreg.numerics.newton.objective import MeanLoss, Point
from formreg.numerics.newton.optimisers import Run, newton
from formreg.numerics.newton.separation import Separation

FLAT = 1e-9  # a curvature of the mean loss that counts as none
FLOOR = 1e-12  # added to every curvature, so that rounding errors cause no steps
SETTLED = 1e-4  # a step of this many standard errors
STAGES = ((1e-6, 100), (1e-10, 2))  # each one's tolerance, and its most steps


def follow_to_limits(objective: MeanLoss, run: Run) -> Maximum:
    """The maximum, with the estimates that have no finite value as its `separation`."""
    floored, point, history = partial(_floored, objective), run.last.point, run.history
    point = _with_floor(point)
    for tol, steps in STAGES:
        more = newton(floored, point, tol, steps)
        point, history = more.last.point, history + more.history[1:]
    run, sizes = Run(more.last, history), _sizes(point.hessian)
    values, axes = np.linalg.eigh(point.hessian / np.outer(sizes, sizes))
    if not run.last.decrement * objective.rows.size**0.5 < SETTLED or values[0] < -FLAT:
        return Maximum.at(objective, run, converged=False)
    if values[0] > FLAT:
        return Maximum.at(objective, run, converged=True)
    separation = _running_off(objective, axes[:, values <= FLAT] / sizes[:, None])
    return replace(Maximum.at(objective, run, converged=False), separation=separation)


def _floored(objective: MeanLoss, position: Floats, _: bool) -> Point:
    return _with_floor(objective(position, True))


def _with_floor(point: Point) -> Point:
    return replace(point, hessian=point.hessian + np.diag(FLOOR * _sizes(point.hessian) ** 2))


def _sizes(hessian: Floats) -> Floats:
    """Precise rows give a large curvature, beside which rounding errors are large too."""
    return np.asarray(np.sqrt(np.maximum(hessian.diagonal(), 1)))


def moving(to_params: Floats, directions: Floats) -> Mask:
    """The parameters that move along these orthonormal directions of their coordinates."""
    moves = np.linalg.norm(to_params @ directions, axis=1)
    return np.asarray(moves > 1e-5 * np.linalg.norm(to_params, axis=1))


def _running_off(objective: MeanLoss, directions: Floats) -> Separation:
    coefficients, ancillary = np.split(np.linalg.qr(directions)[0], [objective.size])
    diverging = moving(objective.basis.to_params, coefficients)[:, None]
    return Separation(diverging, diverging, moving(np.eye(len(ancillary)), ancillary))
