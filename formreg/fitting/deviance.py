"""Fit a generalised linear model, and measure its deviance, dispersion and log-likelihood."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from formreg.design.rows import DesignRows
from formreg.families.exponential import ExponentialFamily
from formreg.fitting.fit import Fit
from formreg.fitting.least_squares import ordinary_least_squares
from formreg.fitting.likelihood import MaximumLikelihood, maximum_likelihood
from formreg.fitting.null_model import null_model
from formreg.numerics.arrays import Floats, ratio, weighted
from formreg.numerics.likelihood import Search
from formreg.numerics.rows import Batch


def generalised_linear(
    family: ExponentialFamily, search: Search, rows: DesignRows
) -> Fit[MaximumLikelihood]:
    """The fit with its scale, which is Pearson's if the family has one to estimate."""
    fit = _linear(family, rows) if family.quadratic else maximum_likelihood(family, search, rows)
    assert fit.solution is not None and fit.covariance is not None
    solution, count = fit.solution, rows.tally.observations
    measure = partial(_sums, coefficients=solution.coefficients)
    deviance, pearson, llf = solution.reduce(partial(measure, family)).tolist()
    gain, scale = fit.details.llf - fit.details.llnull, 1.0  # half of the deviance explained
    llnull = llf - gain
    if family.estimates_scale:
        df = count - solution.basis.rank
        scale = pearson / df if df else np.nan
        llf = solution.reduce(partial(measure, replace(family, dispersion=scale)))[2]
        llnull, dispersion = llf - float(ratio(gain, scale)), scale
        if family.quadratic:  # like ols and statsmodels, use the variance that maximises it
            dispersion = pearson / count
            llf = solution.reduce(partial(measure, replace(family, dispersion=dispersion)))[2]
        # The metrics take weights for shares of the rows, so this is for a row of mean weight.
        family = replace(family, dispersion=dispersion * count / rows.weight)
    statistics = (deviance, deviance + 2 * gain, pearson)
    search_record = (fit.details.method, fit.details.converged, fit.details.history)
    return replace(
        fit,
        predictor=replace(fit.predictor, family=family),
        details=MaximumLikelihood(float(llf), float(llnull), *search_record, *statistics),
        covariance=replace(fit.covariance, scale=scale),
    )


def _linear(family: ExponentialFamily, rows: DesignRows) -> Fit[MaximumLikelihood]:
    """One step of least squares is exact, and keeps more digits than Newton's method would."""
    fit: Fit[Any] = ordinary_least_squares(family, "auto", rows)
    squares = fit.details
    if squares.constant is None:
        squares = replace(squares, total=2 * null_model(rows, family).loss)
    history = np.array([[squares.residual / rows.weight / 2, 0.0]])
    details = MaximumLikelihood(-squares.residual / 2, -squares.total / 2, "newton", True, history)
    return replace(fit, details=details)


def _sums(family: ExponentialFamily, batch: Batch, coefficients: Floats) -> Floats:
    """The deviance, Pearson's chi-squared and the log-likelihood."""
    linear, y = batch.linear(coefficients), batch.y
    precisions = 1.0 if batch.precisions is None else batch.precisions
    squares = [family.deviances(linear, y), family.pearson_residuals(linear, y) ** 2]
    series = [
        *(precisions * part for part in squares),
        family.log_likelihood(linear, y, precisions),
    ]
    return np.array([weighted(values, batch.counts).sum() for values in series])
