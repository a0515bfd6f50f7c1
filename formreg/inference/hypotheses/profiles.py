"""The likelihood with some combinations of coefficients held fixed."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import linalg, special

from formreg.base.errors import FormregError, check_share
from formreg.covariance.solution import Solution
from formreg.numerics.absorbed.newton import AbsorbedLikelihood, Effects
from formreg.numerics.absorbed.within import Projection
from formreg.numerics.arrays import Floats, Ints, Mask
from formreg.numerics.newton.boundary import (
    STEPS_BEFORE_BARRIER,
    STEPS_PER_STAGE,
    barrier_stages,
    is_bounded,
)
from formreg.numerics.newton.objective import Objective, Point, restricted
from formreg.numerics.newton.optimisers import newton

TOLERANCE = 1e-7  # the loss is then right to its square
MOST_ITERATIONS = 500
MOST_TRIALS = 60
MOST_AXES = 1000  # with more fixed, a quadratic start costs more than the steps that it saves


def least_loss(solution: Solution, fixed: Floats) -> float:
    """The least mean loss with the position at zero along these orthonormal axes."""
    if solution.projection and fixed.shape[1]:
        return _least_absorbed_loss(solution, solution.projection, complement(fixed))
    if not fixed.shape[1]:
        return solution.objective(solution.position, False).loss
    # The quadratic approximation gives a start, unless the null model is a better one.
    guess = solution.position
    if fixed.shape[1] <= MOST_AXES:
        spread = solution.inverse_root @ (solution.inverse_root.T @ fixed)
        guess = guess - spread @ np.linalg.lstsq(fixed.T @ spread, fixed.T @ guess, None)[0]
    free = complement(fixed)
    safe = solution.mean_loss.position(solution.null)
    bounded, starts = is_bounded(solution.family), [free.T @ guess, free.T @ safe]
    steps = STEPS_BEFORE_BARRIER if bounded else MOST_ITERATIONS
    loss = _lowest(solution.objective, 0 * guess, free, starts, steps).loss
    if np.isnan(loss) and bounded:  # the steps have jammed against a bound
        position = free.T @ safe
        for stage, _ in barrier_stages(solution.mean_loss, solution.family, safe):
            position = _lowest(stage, 0 * guess, free, [position], STEPS_PER_STAGE).position
        loss = solution.objective(free @ position, False).loss
    return loss if loss < np.inf else np.nan


def _least_absorbed_loss(solution: Solution, projection: Projection, free: Floats) -> float:
    """The same where the absorbed effects must be fitted again too."""
    assert projection.effects is not None
    kept = linalg.block_diag(free, 1)
    narrower = replace(projection, mix=projection.mix @ kept, effects=projection.effects @ kept)
    rows, widths = narrower.over(solution.rows).holding(), solution.rows.design.group_widths
    problem = AbsorbedLikelihood(rows, widths, solution.family, solution.loss, solution.unit)
    start = Effects(free.T @ solution.position, np.zeros(len(projection.effects)))
    best = problem.maximise(
        start, start._replace(coefficients=0 * start.coefficients), MOST_ITERATIONS
    )
    return best.loss / solution.weight if best.converged else np.nan


def profile_limits(solution: Solution, rows: Ints, wanted: Mask, alpha: float) -> Floats:
    """Where the profile likelihood falls by half of χ²(1 − alpha), for the wanted of these rows."""
    check_share("alpha", alpha)
    if solution.projection or solution.penalties is not None:
        what = "absorbed factors" if solution.projection else "smooths"
        raise FormregError(f'With {what} there are no profile intervals. Use ci="wald".')
    to_params = solution.to_params[rows]
    best, target = solution.objective(solution.position, False).loss, -special.ndtri(alpha / 2)
    limits = np.full((len(wanted), 2), np.nan)
    for row in np.flatnonzero(wanted):
        root = to_params[row] @ solution.inverse_root
        error = np.linalg.norm(root)
        direction, free = solution.inverse_root @ root / error, complement(to_params[row, :, None])
        for side, sign in enumerate((-1, 1)):
            distance = _distance(solution, sign * direction, free, best, target)
            limits[row, side] = to_params[row] @ solution.position + sign * distance * error
    return limits


def _distance(
    solution: Solution, direction: Floats, free: Floats, best: float, target: float
) -> float:
    """How many standard errors away the root of the deviance is `target`, by bracketed secants."""
    inside, outside, before = 0.0, np.inf, (0.0, 0.0)
    distance, others = target, np.zeros(free.shape[1])
    for _ in range(MOST_TRIALS):
        origin = solution.position + distance * direction
        point = _lowest(solution.objective, origin, free, [others])
        if np.isnan(point.loss):
            break
        height = np.sqrt(2 * solution.weight * max(point.loss - best, 0))
        inside, outside = (distance, outside) if height < target else (inside, distance)
        slope = (height - before[1]) / (distance - before[0])
        step = (target - height) / slope if 0 < slope < np.inf else np.inf
        if abs(step) < 1e-7 * distance or outside - inside < 1e-9 * distance:
            return distance + (step if np.isfinite(step) else 0)
        before, others = (distance, height), point.position
        bracketed = inside < distance + step < min(outside, 4 * distance)
        distance = distance + step if bracketed else min((inside + outside) / 2, 4 * distance)
    return np.nan


def _lowest(
    whole: Objective,
    origin: Floats,
    free: Floats,
    starts: list[Floats],
    steps: int = MOST_ITERATIONS,
) -> Point:
    """The minimum on a plane, from the best of the starts. Its loss is NaN if it is not reached."""
    objective = restricted(whole, origin, free)
    best = min(starts, key=lambda at: objective(at, False).loss) if starts[1:] else starts[0]
    start = objective(best, True)
    if not np.isfinite(start.loss) or not free.shape[1]:
        return start
    last = newton(objective, start, TOLERANCE, steps).last
    loss = last.point.loss - last.decrement**2 / 2 if last.decrement <= 100 * TOLERANCE else np.nan
    return Point(last.point.position, loss, last.point.gradient, last.point.hessian)


def complement(axes: Floats) -> Floats:
    """Orthonormal axes for all that is orthogonal to these independent ones."""
    return np.asarray(np.linalg.qr(axes, mode="complete")[0][:, axes.shape[1] :])
