"""Maximum likelihood: find a basis, choose a start, and run Newton's method."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from formreg.base.errors import DataError
from formreg.numerics.arrays import Floats
from formreg.numerics.losses import Likelihood
from formreg.numerics.matrix.basis import find_basis, full_rank_basis
from formreg.numerics.newton.boundary import STEPS_BEFORE_BARRIER, follow_barrier, is_bounded
from formreg.numerics.newton.convergence import FINISHED, finish
from formreg.numerics.newton.firth import maximise_firth
from formreg.numerics.newton.maximum import Maximum
from formreg.numerics.newton.objective import MeanLoss
from formreg.numerics.newton.optimisers import first_order, newton
from formreg.numerics.newton.warm_start import warm_run
from formreg.numerics.rows import Rows
from formreg.numerics.subsample import rough_rows

TOLERANCE = 1e-6
MOST_ITERATIONS = {"newton": 200, "firth": 1000, "lbfgs": 2000, "gd": 5000}
HOPELESS_LOSS = 100.0  # a start whose mean loss is this far above the null model's is ignored


@dataclass(frozen=True)
class Search:
    """How to look for the maximum. The method is "newton", "lbfgs", "gd" or "firth"."""

    method: str = "newton"
    tol: float = TOLERANCE
    maxiter: int | None = None
    start: Any = None  # (columns, outputs) coefficients


def maximise(
    rows: Rows,
    loss: Likelihood,
    search: Search,
    null: Floats | None = None,
    unit: float = 1.0,
    stride: float = 1.0,
    sample: Rows | None = None,
) -> Maximum:
    """Maximise a likelihood.

    `null` holds the coefficients of a safe start, which by default are zero. `unit` is the
    natural size of the loss, and `stride` that of the linear predictor. `sample` is
    `rough_rows`, if that is at hand.
    """
    sample = sample or rough_rows(rows)
    objective = mean_loss(rows, loss, unit, stride, sample)
    safe = objective.position(null)
    start = safe if search.start is None else usable_start(objective, search.start, safe)
    return climb(objective, loss, search, safe, start, sample if start is safe else None)


def mean_loss(
    rows: Rows, loss: Likelihood, unit: float = 1.0, stride: float = 1.0, sample: Rows | None = None
) -> MeanLoss:
    """The objective in orthonormal coordinates, which a `sample` of the rows may give sooner."""
    basis = (full_rank_basis(sample) if sample else None) or find_basis(rows)
    if basis.rank == 0 and not len(loss.ancillary):
        raise DataError("Every column of the design is zero, so there is nothing to fit.")
    return MeanLoss(rows, basis.stretched(stride, rows.coding), loss, unit)


def climb(
    objective: MeanLoss,
    loss: Likelihood,
    search: Search,
    safe: Floats,
    start: Floats,
    sample: Rows | None = None,
) -> Maximum:
    """The maximum that a start leads to. With a `sample`, most of the work is done on that."""
    maxiter = MOST_ITERATIONS[search.method] if search.maxiter is None else search.maxiter
    tol = max(search.tol, FINISHED)
    if search.method == "firth":
        return maximise_firth(objective, loss, start, tol, maxiter)
    bounded = is_bounded(loss)
    if search.method == "newton":
        steps = min(STEPS_BEFORE_BARRIER, maxiter) if bounded else maxiter
        warm = warm_run(objective, sample, start, maxiter) if sample else None
        run = warm or newton(
            objective, objective(start, True), tol, steps, while_well_conditioned=True
        )
    else:
        run = first_order(search.method, objective, safe, start, tol, maxiter)
    if bounded and (run.last.ill_conditioned or not run.last.decrement <= tol):
        if run.iterations >= maxiter:
            return Maximum.at(objective, run, converged=False)
        return follow_barrier(objective, loss, safe)
    best = finish(objective, loss, run)
    if run.iterations >= maxiter and run.last.decrement > tol and best.separation is None:
        return Maximum.at(objective, run, converged=False)
    return best


def usable_start(objective: MeanLoss, start: Floats, safe: Floats) -> Floats:
    """The position of the user's start, or the safe one if theirs would lead nowhere."""
    with np.errstate(over="ignore", invalid="ignore"):
        position = objective.position(start)
    if not np.abs(position).max() < 1e100:
        return safe
    excess = objective(position, False).loss - objective(safe, False).loss
    return position if excess < HOPELESS_LOSS else safe
