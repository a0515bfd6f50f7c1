"""Fit a generalised linear model, and measure its deviance, dispersion and log-likelihood."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from formreg.base.errors import DataWarning
from formreg.covariance.solution import Solution
from formreg.design.rows import DesignRows
from formreg.families.distributional import Distributional
from formreg.families.exponential import ExponentialFamily
from formreg.families.family import Family
from formreg.families.observation import Observed
from formreg.fitting.distributional import full_likelihood
from formreg.fitting.fit import Fit
from formreg.fitting.least_squares import ordinary_least_squares
from formreg.fitting.likelihood import MaximumLikelihood, given_start, maximum_likelihood
from formreg.fitting.null_model import null_model
from formreg.numerics.arrays import Floats, ratio, weighted
from formreg.numerics.newton.likelihood import Search
from formreg.numerics.rows import Batch

Scale = str | float | None  # as `fit(scale=)` takes it


class Sums(NamedTuple):
    """What a generalised linear model measures at its estimates."""

    deviance: float
    pearson_chi2: float
    llf: float
    not_binary: int  # the rows whose response is neither 0 nor 1


def generalised_linear(
    family: ExponentialFamily, search: Search, rows: DesignRows, scale: Scale = None
) -> Fit[MaximumLikelihood]:
    """The fit as R's `glm` has it."""
    if family.values:  # as in `MASS::glm.nb`, what was estimated then counts as known
        start = given_start(search, rows, rows.design.layout.names)
        fit = _with_variance_estimated(family, replace(search, start=start), rows)
        fit = _with_measures(fit, scale, expected=True, null_deviance=True)
        gain = (fit.details.null_deviance - fit.details.deviance) / 2
        return replace(fit, details=replace(fit.details, llnull=fit.details.llf - gain))
    fit = _linear(family, rows) if family.quadratic else maximum_likelihood(family, search, rows)
    return _with_measures(fit, scale, expected=True, null_deviance=False)


def with_own_variance(
    family: ExponentialFamily, search: Search, rows: DesignRows
) -> Fit[MaximumLikelihood]:
    """The fit whose errors allow for estimating a parameter of the variance function."""
    fit = _with_variance_estimated(family, search, rows, with_null=True)
    return _with_measures(fit, None, expected=False, null_deviance=True)


def _with_variance_estimated(
    family: ExponentialFamily, search: Search, rows: DesignRows, with_null: bool = False
) -> Fit[MaximumLikelihood]:
    """The full likelihood's maximum. If that is at a limit, it is the fit of the simpler family."""
    full = Distributional.of(Observed(family))
    fit = full_likelihood(full, search, rows, with_null)
    assert fit.covariance is not None
    if not fit.covariance.undefined[-1]:
        return fit
    ends = [own.limit[0] if own.limit else np.nan for own in full.estimated]
    limit = full.with_ancillary(np.array(ends)).in_submodels
    simpler = maximum_likelihood(limit, replace(search, start=None), rows)
    gain = fit.details.llf - fit.details.llnull
    notes = (*simpler.notes, *(note for note in fit.notes if note.category is DataWarning))
    details = replace(simpler.details, llnull=simpler.details.llf - gain)
    return replace(simpler, details=details, notes=notes)


def _with_measures(
    fit: Fit[MaximumLikelihood], scale: Scale, *, expected: bool, null_deviance: bool
) -> Fit[MaximumLikelihood]:
    """The fit with its deviances, and perhaps the `expected` information, from shared passes.

    Two deviances compare only under one variance function. So where that was estimated, the
    `null_deviance` comes from a null model that has this fit's.
    """
    solution = fit.solution
    assert solution is not None
    family = cast(ExponentialFamily, solution.family.in_submodels)
    sums, as_glm, null = solution.rows.together(
        lambda rows: measured(replace(solution, rows=rows), family),
        lambda rows: replace(solution, rows=rows).as_glm() if expected else solution,
        lambda rows: null_model(rows, family) if null_deviance else None,
    )
    if as_glm.expected and not solution.expected:
        fit = _with_solution(fit, replace(as_glm, rows=solution.rows))
    fit = with_deviances(fit, scale, sums)
    return replace(fit, details=replace(fit.details, null_deviance=2 * null.loss)) if null else fit


def _with_solution(fit: Fit[MaximumLikelihood], solution: Solution) -> Fit[MaximumLikelihood]:
    """The fit with the covariance of `Solution.as_glm`."""
    assert fit.covariance is not None
    covariance = solution.classical(1.0, fit.covariance.undefined[: len(solution.estimates)])
    if fit.covariance.withheld is not None:
        covariance = covariance.withholding(fit.covariance.cause)
    predictor = replace(fit.predictor, family=solution.family)
    return replace(fit, predictor=predictor, covariance=covariance, solution=solution)


def with_deviances(
    fit: Fit[MaximumLikelihood], given: Scale = None, sums: Sums | None = None
) -> Fit[MaximumLikelihood]:
    """The fit with its deviances, its whole log-likelihood and its scale."""
    assert fit.solution is not None and fit.covariance is not None
    solution, family = fit.solution, cast(ExponentialFamily, fit.solution.family.in_submodels)
    rows, sums = solution.rows, sums or measured(solution, family)
    count = rows.tally.observations
    df = solution.df_resid or np.nan
    estimates: dict[Scale, float] = {"X2": sums.pearson_chi2 / df, "dev": sums.deviance / df}
    estimates[None] = estimates["X2"] if family.estimates_scale else 1.0
    scale = estimates[given] if given in estimates else float(cast(float, given))
    gain, llf = fit.details.llf - fit.details.llnull, sums.llf  # half of the deviance explained
    llnull = llf - gain
    if family.estimates_scale:
        llf = measured(solution, replace(family, dispersion=scale)).llf
        llnull, dispersion = llf - float(ratio(gain, scale)), scale
        if family.quadratic:  # like ols and statsmodels, use the variance that maximises it
            dispersion = sums.pearson_chi2 / count
            llf = measured(solution, replace(family, dispersion=dispersion)).llf
        # The metrics take weights for shares of the rows, so this is for a row of mean weight.
        family = replace(family, dispersion=dispersion * count / rows.weight)
    if not sums.not_binary and not rows.design.formula.offsets:
        family = family.for_indicator()
    fitted: Family = family
    if isinstance(full := solution.family, Distributional):  # the covariance has its scalars too
        fitted = replace(full, observed=Observed(family))
    return replace(
        fit,
        predictor=replace(fit.predictor, family=fitted),
        details=replace(with_sums(fit.details, sums), llf=llf, llnull=llnull),
        covariance=replace(fit.covariance, scale=scale),
        solution=replace(solution, dispersion=estimates["X2"]),
    )


def measured(solution: Solution, family: ExponentialFamily) -> Sums:
    """Take the sums in one pass."""
    return solution.reduce(partial(_sums, family, solution.coefficients))


def with_sums(details: MaximumLikelihood, sums: Sums) -> MaximumLikelihood:
    """The details with the deviances and Pearson's chi-squared."""
    null = sums.deviance + 2 * (details.llf - details.llnull)
    return replace(
        details, deviance=sums.deviance, null_deviance=null, pearson_chi2=sums.pearson_chi2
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


def _sums(family: ExponentialFamily, coefficients: Floats, batch: Batch) -> Sums:
    linear, y = batch.linear(coefficients), batch.y
    precisions = 1.0 if batch.precisions is None else batch.precisions
    deviance, pearson, llf = (
        float(weighted(values, batch.counts).sum())
        for values in (
            precisions * family.deviances(linear, y),
            precisions * family.pearson_residuals(linear, y) ** 2,
            family.log_likelihood(linear, y, precisions),
        )
    )
    return Sums(deviance, pearson, llf, int(np.count_nonzero(y * (1 - y))))
