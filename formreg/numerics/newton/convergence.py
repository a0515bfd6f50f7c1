"""Take a fit to full accuracy, and tell a finite optimum from one that lies at infinity."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.blocks import Gram
from formreg.numerics.losses import Likelihood, Loss
from formreg.numerics.matrix.basis import block_gram
from formreg.numerics.merging import Span
from formreg.numerics.newton.limits import follow_to_limits
from formreg.numerics.newton.maximum import Maximum
from formreg.numerics.newton.objective import MeanLoss
from formreg.numerics.newton.optimisers import Run, Step, newton
from formreg.numerics.newton.separation import find_separation
from formreg.numerics.rows import Batch

FINISHED = 1e-10  # a Newton decrement at which one more step would not change the Hessian
NEGLIGIBLE = 1e-6  # a change of a row's linear predictor that counts as none
MOST_STEPS = 200
MOST_BASES = 16
STEPS_PER_BASIS = 40


def finish(objective: MeanLoss, loss: Likelihood, run: Run) -> Maximum:
    """Finish a run by Newton steps.

    If a Newton step moves no row's linear predictor by much, the optimum is finite. So a healthy
    fit pays nothing for the check for separation.
    """
    for tol, steps in ((1e-6, MOST_STEPS), (FINISHED, 2)):
        if not run.last.ill_conditioned and run.last.decrement > tol:
            run = _continued(objective, run, tol, steps)
    last, reach = run.last, largest_move(objective, run.last)
    if last.ill_conditioned or last.decrement > 100 * FINISHED or not reach < 1e-3:
        if not loss.has_margins:
            return follow_to_limits(objective, run)
        return _follow_divergence(objective, loss, run)
    if reach > NEGLIGIBLE:  # the step would still change the curvature of an outlying row
        run = _continued(objective, run, 0.0, 1)
    return Maximum.at(objective, run, converged=True)


def largest_move(objective: MeanLoss, step: Step) -> float:
    """A bound on how far the step moves the linear predictor of any one row of average weight."""
    return float(np.linalg.norm(step.change) * np.sqrt(objective.rows.size))


def _continued(
    objective: MeanLoss, run: Run, tol: float, steps: int, while_well_conditioned: bool = True
) -> Run:
    more = newton(
        objective, run.last.point, tol, steps, while_well_conditioned=while_well_conditioned
    )
    return Run(more.last, run.history + more.history[1:])


def _follow_divergence(objective: MeanLoss, loss: Likelihood, run: Run) -> Maximum:
    """Go on with a fit whose steps do not shrink, until it settles or proves to be separated."""
    run, separation = _continued(objective, run, 1e-7, STEPS_PER_BASIS, False), None
    for attempt in range(MOST_BASES):
        unsaturated_move, any_move = _moves(objective, loss, run.last)
        settled = any_move < NEGLIGIBLE and run.last.decrement <= 100 * FINISHED
        # An ill-conditioned Hessian gives short steps however far off the optimum is.
        if attempt and settled and not run.last.ill_conditioned:
            return Maximum.at(objective, _continued(objective, run, 0.0, 1), converged=True)
        ended, kept = Maximum.at(objective, run, converged=False), objective.basis.aliasing.kept
        fitted = loss.with_ancillary(ended.ancillary)
        separation = find_separation(objective.rows, fitted, ended.coefficients, kept) or separation
        if separation and unsaturated_move < NEGLIGIBLE:
            break
        rewhitened, step = _rewhitened(objective, run.last)
        if not step.point.loss <= run.last.point.loss + NEGLIGIBLE:
            break
        objective, tol = rewhitened, min(FINISHED, 1e-5 * step.decrement)
        run = Run(step, run.history)
        run = _continued(objective, run, tol, STEPS_PER_BASIS, not step.ill_conditioned)
    return replace(Maximum.at(objective, run, converged=False), separation=separation)


def _moves(objective: MeanLoss, loss: Likelihood, step: Step) -> tuple[float, float]:
    """The most that the Newton step changes the margin of an unsaturated row, and of any row.

    The decrement cannot tell this, since it overlooks one outlying row that holds the fit back.
    """
    at, change = (
        objective.basis.coefficients(objective.coordinates(vector))
        for vector in (step.point.position, step.change)
    )
    loss = loss.with_ancillary(step.point.position[objective.size :])
    summarise = partial(
        _row_moves, loss, at, change, step.change[objective.size :], objective.basis.stride
    )
    spans = objective.basis.reduce(objective.rows, summarise)
    return spans[0].high, spans[1].high


def _row_moves(
    loss: Likelihood,
    at: Floats,
    change: Floats,
    ancillary_change: Floats,
    stride: float,
    batch: Batch,
) -> tuple[Span, Span]:
    linear, shifts = batch.linear(at), batch.x.times(change)
    margins = list(loss.margins(linear, batch.y))
    sizes = np.abs([margin.value(linear, loss.ancillary) for margin in margins]).clip(stride)
    moves = np.abs([margin.value(shifts, ancillary_change) for margin in margins]) / sizes
    return Span.of(moves * ~np.array([margin.saturated for margin in margins])), Span.of(moves)


def _rewhitened(objective: MeanLoss, step: Step) -> tuple[MeanLoss, Step]:
    """Whiten the design again, weighting each row by the curvature of its loss.

    Rows that are already fitted perfectly then stop dominating the Hessian's condition number.
    """
    basis, coordinates = objective.basis.rewriting(), objective.coordinates(step.point.position)
    ancillary = step.point.position[objective.size :]
    summarise = partial(_curvature_gram, objective.loss.with_ancillary(ancillary), coordinates)
    gram = basis.reduce(objective.rows, summarise).matrix() / objective.weight
    # The ridge limits the stretch, which would also magnify the rounding errors of outlying rows.
    basis, factor = basis.whitened(gram + (1e-8 * gram.max() + 1e-30) * np.eye(basis.rank))
    objective = replace(objective, basis=basis)
    return objective, Step.at(objective(np.r_[(factor @ coordinates).T.ravel(), ancillary], True))


def _curvature_gram(loss: Loss, coordinates: Floats, batch: Batch) -> Gram:
    curvature = np.abs(loss.derivatives(batch.linear(coordinates), batch.y, True).hessian)
    return block_gram(batch._replace(weights=weighted(curvature.max(axis=0), batch.weights)))
