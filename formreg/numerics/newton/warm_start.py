"""Speed up Newton's method on many rows by doing most of its work on a sample of them."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from formreg.numerics.arrays import Floats
from formreg.numerics.newton.convergence import FINISHED, largest_move
from formreg.numerics.newton.objective import MeanLoss, Point
from formreg.numerics.newton.optimisers import Run, Step, history_row, newton
from formreg.numerics.rows import Rows

WARM_ITERATIONS = 8
SAMPLE_HESSIAN_ERROR = 0.15  # per unit of distance from where the exact Hessian was taken


def warm_run(objective: MeanLoss, sample: Rows, start: Floats, maxiter: int) -> Run | None:
    """Newton's method from the fit to a sample, or None if that proves a poor start."""
    streamed = not objective.rows.in_memory
    if maxiter <= WARM_ITERATIONS + 2 or (streamed and objective.basis.to_raw is None):
        return None  # such a basis needs the rows unshifted, and the sample holds them shifted
    rough = replace(objective, rows=sample)
    first, tol = rough(start, True), 0.05 / sample.size**0.5
    guess = newton(rough, first, tol, 2 * WARM_ITERATIONS, while_well_conditioned=True).last
    if guess.ill_conditioned or largest_move(rough, guess) > 0.7:
        return None
    position = guess.point.position + guess.change
    if streamed:  # the cost is in reading the rows, so every pass makes the exact Hessian
        point = objective(position, True)
        if not np.isfinite(point.loss):
            return None
        run = newton(objective, point, FINISHED, WARM_ITERATIONS, while_well_conditioned=True)
        return run if run.last.decrement <= FINISHED else None
    point = _with_sample_hessian(objective, rough, 0.0, position, True)
    if not point.loss <= first.loss:
        return None
    opening = newton(objective, point, 0.0, 1)
    exact = opening.last.point
    correction = exact.hessian - rough(exact.position, True).hessian
    cheap = partial(_with_sample_hessian, objective, rough, correction)
    # Stop where one more step should finish, so that the next pass can give the covariance.
    tol = FINISHED / max(SAMPLE_HESSIAN_ERROR * opening.last.decrement, 1e-5)
    run = newton(cheap, exact, tol, WARM_ITERATIONS, while_well_conditioned=True)
    if run.last.decrement > tol:
        return None
    last = objective(run.last.point.position + run.last.change, True)
    return Run(Step.at(last), [*opening.history, *run.history[1:], history_row(last)])


def _with_sample_hessian(
    objective: MeanLoss, rough: MeanLoss, correction: Floats | float, position: Floats, _: bool
) -> Point:
    """The exact loss and gradient, with the sample's Hessian in place of the costly exact one."""
    return replace(objective(position, False), hessian=rough(position, True).hessian + correction)
