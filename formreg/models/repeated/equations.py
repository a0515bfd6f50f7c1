"""Solve generalised estimating equations, with the moment estimates of R's geepack."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import special

from formreg.base.errors import ConvergenceWarning, DataError, Note, SeparationWarning
from formreg.covariance.validity.valid import OwnErrors
from formreg.design.rows import DesignRows
from formreg.families.exponential import ExponentialFamily
from formreg.families.family import LinearPredictor
from formreg.families.links import IDENTITY
from formreg.fitting.deviance import generalised_linear
from formreg.fitting.fit import Fit
from formreg.models.repeated.model import Visits
from formreg.models.repeated.scores import Whitened
from formreg.models.repeated.structures import Correlation
from formreg.models.repeated.subjects import Repeated, Subjects
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.matrix.triangles import forced_cholesky, inverse
from formreg.numerics.newton.likelihood import Search
from formreg.numerics.rows import Batch

FINISHED = 1e-7  # a step of this many standard errors
# What a quasi-likelihood has beyond minus half of the deviance, by the variance function.
SATURATED: dict[str, Any] = {
    "binomial": lambda y: special.xlogy(y, y) + special.xlogy(1 - y, 1 - y),
    "poisson": lambda y: special.xlogy(y, y) - y,
    "gamma": lambda y: -1 - np.log(y),
}


@dataclass(frozen=True)
class Equations(Visits):
    """The details of a `gee` fit."""

    qic: float
    converged: bool

    @property
    def dependence(self) -> Any:
        """The correlation's one parameter, or else its matrix. Independence has neither."""
        if self.correlation not in ("exchangeable", "ar1"):
            return None if self.correlation == "independence" else self.matrix.copy()
        lags = np.diff(self.steps) if self.correlation == "ar1" else np.ones(1)
        nearest = self.matrix.diagonal(1)[np.argmin(lags)]
        return float(np.sign(nearest) * abs(nearest) ** (1 / lags.min()))


class _Step(NamedTuple):
    """The whitened columns and residuals at some estimates, and the change that they call for."""

    values: Floats
    correlations: Floats
    scale: float
    root: Floats
    change: Floats
    length: float


def solve(
    family: ExponentialFamily, repeated: Repeated, correlation: str, maxiter: int, rows: DesignRows
) -> Fit[Equations]:
    """The fit, with the covariance that holds if the working correlation is right."""
    subjects = Subjects.of(rows.sample, repeated)
    start = generalised_linear(family, Search(), rows)
    assert start.solution is not None and start.covariance is not None
    stuck = [n for n in start.notes if n.category in (SeparationWarning, ConvergenceWarning)]
    if stuck and correlation != "independence":
        raise DataError(f"The correlation cannot be estimated. {stuck[0].text}")
    family, basis = cast(ExponentialFamily, start.predictor.family), start.solution.basis
    batch, position = subjects.batch(rows, basis), start.solution.position
    step_at = partial(_step, family, subjects, correlation, batch)
    step = step_at(position)
    for _ in range(0 if stuck else maxiter):
        if not step.length > FINISHED:
            break
        step = step_at(position := _within_bounds(family, batch, position, step.change))
    places = rows.sample.piece("").places[subjects.rows]
    whitened = Whitened.of(basis, step.root, step.values, places, subjects.codes)
    # The independent fit's information measures the sandwich, which gives the effective parameters.
    spread = np.linalg.solve(
        start.solution.inverse_root,
        step.root @ subjects.sums(whitened.columns * whitened.residuals),
    )
    effective = (spread**2).sum() * len(places) / start.details.pearson_chi2
    qic = 2 * float(effective - _quasi_likelihood(family, batch, position))
    visits = Visits.of(correlation, step.correlations, subjects, rows, repeated.groups)
    converged = bool(step.length <= 1000 * FINISHED) and not stuck
    covariance = replace(start.covariance, root=whitened.basis.to_params, scale=step.scale, df=None)
    predictor = replace(start.predictor, coefficients=basis.to_params @ position[:, None])
    details = Equations(**vars(visits), qic=qic, converged=converged)
    fit = Fit(predictor, details, start.notes, covariance)
    if not converged and not stuck:
        text = f"The {correlation} correlation did not converge, so the estimates have no tests."
        fit = fit.without_tests(Note(ConvergenceWarning, f"{text} Choose a simpler one."))
    assert fit.covariance is not None
    scores = partial(whitened.scores, LinearPredictor(IDENTITY), adjusted=False)
    return replace(
        fit, errors=OwnErrors.fixed((fit.covariance, []), start.solution.df_resid, scores)
    )


def _step(
    family: ExponentialFamily, subjects: Subjects, correlation: str, batch: Batch, position: Floats
) -> _Step:
    """One of Fisher's scoring, at the correlation that the residuals suggest."""
    linear = batch.linear(position[:, None])
    roots = np.sqrt(weights := weighted(np.ones(batch.x.rows), batch.weights))
    values = np.empty((batch.x.width + 1, batch.x.rows))
    sizes = np.sqrt(family.information(linear).clip(1e-300))
    np.multiply(batch.x.dense, roots * sizes, out=values[:-1])
    # These are Pearson's residuals, with the sign of the link's slope.
    residuals = values[-1] = -roots * family.derivatives(linear, batch.y, False).gradient[0] / sizes
    squares = float(residuals @ residuals) or 1e-300
    # In the correlation, two rows count as the product of their weights.
    standard = residuals * roots * np.sqrt(weights.sum() / squares)
    if correlation in ("independence", "exchangeable"):
        matrix, values = _exchangeable(subjects, values, standard, weights, correlation)
    else:
        matrix, values = _by_visit(subjects, values, standard, weights, correlation)
    products, scale = values @ values.T, squares / batch.x.rows
    root = inverse(forced_cholesky(products[:-1, :-1]))
    gaps = products[-1, :-1] @ root
    return _Step(values, matrix, scale, root, root @ gaps, float(np.sqrt(gaps @ gaps / scale)))


def _exchangeable(
    subjects: Subjects, values: Floats, residuals: Floats, weights: Floats, name: str
) -> tuple[Floats, Floats]:
    """Whitening takes a share of the subject's mean from each row, so subjects can be any size."""
    value, sizes = 0.0, subjects.sizes
    if name == "exchangeable":
        if sizes.max() == 1:
            raise DataError("No subject has two rows, so there is no correlation to estimate.")
        products, pairs = ((subjects.sums(v) ** 2).sum() - v @ v for v in (residuals, weights))
        if not -1 / (sizes.max() - 1) < (value := float(products / pairs)) < 1:
            raise _impossible(name)
        shares = (1 - np.sqrt((1 - value) / (1 + (sizes - 1) * value))) / sizes
        values -= (subjects.sums(values) * shares).repeat(sizes, axis=1)
        values /= np.sqrt(1 - value)
    return value + (1 - value) * np.eye(2), values


def _by_visit(
    subjects: Subjects, values: Floats, residuals: Floats, weights: Floats, name: str
) -> tuple[Floats, Floats]:
    assert subjects.schedule is not None
    correlation = Correlation(name, subjects.schedule)
    products, pairs = (
        own.T @ own for own in subjects.spread(np.array([residuals, weights])).T.swapaxes(1, 2)
    )
    correlation.check(pairs)
    matrix = correlation.matrix(correlation.nearest(products, pairs))
    try:
        return matrix, subjects.whitened(values, matrix)
    except np.linalg.LinAlgError:
        raise _impossible(name) from None


def _impossible(name: str) -> DataError:
    return DataError(
        f"The {name} correlation that the residuals give is not a possible one, as happens with "
        "few subjects, or a variance that changes over time. Choose a simpler correlation=. The "
        'errors hold even with "independence".'
    )


def _within_bounds(
    family: ExponentialFamily, batch: Batch, position: Floats, change: Floats
) -> Floats:
    """The position after the change, or after as much of it as leaves every mean a valid one."""
    low, high = family.bounds
    for share in 0.5 ** np.arange(40 * np.isfinite([low, high]).any()):
        linear = batch.linear((position + share * change)[:, None])
        if low < linear.min() and linear.max() < high:
            return np.asarray(position + share * change)
    return position + change


def _quasi_likelihood(family: ExponentialFamily, batch: Batch, position: Floats) -> float:
    deviances = family.deviances(batch.linear(position[:, None]), batch.y)
    own = SATURATED.get(family.name.removeprefix("quasi"), np.zeros_like)(batch.y)
    return float(weighted(own - deviances / 2, batch.weights).sum())
