"""Choose the penalties of a generalised mixed model's smooths, along with its variances."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from formreg.covariance.solution import Solution
from formreg.models.mixed.generalised.search import others_root
from formreg.models.mixed.latent.laplace import GeneralisedMixed
from formreg.models.mixed.latent.variances import Minimum, finished
from formreg.numerics.arrays import Floats
from formreg.numerics.newton.objective import Point
from formreg.numerics.smoothing.reml import Penalties
from formreg.numerics.smoothing.search import Problem, settle

NUDGE = 1e-4  # of a variance's root, for the differences that give its row of the Hessian
LARGEST = 1e8  # a penalty for each row that leaves nothing, and still leaves the solvers digits


def with_first_penalties(model: GeneralisedMixed, start: Solution) -> GeneralisedMixed:
    """The model with those of the fit without random effects."""
    if start.penalties is None:
        return model
    others = (model.variances.count, len(model.family.ancillary))
    sizes = np.pad(start.penalties @ start.basis.to_params**2, others)
    return replace(model, sizes=np.minimum(sizes, LARGEST * start.rows.size))


def smoothed(
    model: GeneralisedMixed, penalties: Penalties, first: Minimum
) -> tuple[GeneralisedMixed, Minimum, Floats]:
    """The model with the best penalties, its minimum, and their logs."""
    plain, count, rows = replace(model, sizes=0.0), model.variances.count, model.batch.x.rows
    places = np.arange(len(first.position)) - count
    coefficients = (places >= 0) & (places < model.batch.x.width)
    problem = Problem(
        partial(_point, plain), rows, penalties, coefficients, partial(_hessian, plain)
    )
    found = settle(problem, first.position)
    sizes, tilt = found.objective.sizes.clip(max=LARGEST) * rows, found.objective.tilt * rows
    model = replace(model, sizes=sizes, tilt=tilt)
    best = finished(model, model.variances, found.position, others_root(model, found.position))
    return model, best._replace(converged=best.converged and found.converged), found.logs


def _hessian(model: GeneralisedMixed, position: Floats) -> Floats:
    """That of the mean loss, with zeros for the variances."""
    count = model.variances.count
    return np.asarray(np.pad(model.information(position), (count, 0)) / model.batch.x.rows)


def _point(model: GeneralisedMixed, position: Floats, _: bool) -> Point:
    """The mean loss. Its Hessian is only close, which is enough for Newton's method to settle."""
    value, gradient = model(position)
    if not np.isfinite(value):
        return Point(position, np.inf, gradient, np.eye(len(position)))
    hessian, twice = _hessian(model, position), 2 * model.batch.x.rows
    for at, step in enumerate(NUDGE * np.eye(model.variances.count, len(position))):
        hessian[at] = hessian[:, at] = (model(position + step)[1] - gradient) / NUDGE / twice
    return Point(position, value / twice, gradient / twice, hessian)
