"""Negative binomial regression: a count has the mean μ = exp(offset + xβ) and variance μ + αμ².

β and α are estimated together, by maximum likelihood.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from formreg.base.errors import DataWarning, Note
from formreg.covariance.solution import Solution
from formreg.design.response import ResponseSpec
from formreg.design.rows import DesignRows
from formreg.families.links import LOG
from formreg.families.negative_binomial import JointNegativeBinomial, NegativeBinomial
from formreg.fitting.deviance import Scale, with_deviances, with_expected_information
from formreg.fitting.fit import Fit
from formreg.fitting.hints import hinting
from formreg.fitting.likelihood import (
    LikelihoodModel,
    MaximumLikelihood,
    fit_from,
    given_start,
)
from formreg.fitting.model import Inputs
from formreg.fitting.null_model import null_model
from formreg.inference.parameters import Parameters
from formreg.models.glm.likelihood import LikelihoodResult
from formreg.models.glm.result import GLMResult, GLMView
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.newton.likelihood import Search
from formreg.numerics.rows import Batch, Rows
from formreg.results.result import Result

TRIAL_ALPHAS = 10.0 ** np.arange(-4, 2.1, 0.5)
NO_GAIN = 1e-6  # a rise of the log-likelihood over the Poisson's that counts as none
AT_LIMIT = (
    "The estimate of alpha is at its limit of zero, so the fit is the Poisson's. Use poisson, or a "
    "quasi-Poisson model if the counts vary less than that allows."
)


class NegativeBinomialView(GLMView):
    """Alpha is reported after the coefficients."""

    @cached_property
    def parameters(self) -> Parameters:
        solved, alpha = self.solved, cast(NegativeBinomial, self.family).alpha
        width = len(self.columns)
        # What is solved for is log(1 + alpha), and in the Poisson limit not even that.
        gradient = (1 + alpha) * np.eye(1, len(solved.values), width)
        return solved.reported(slice(width), {"alpha": alpha}, gradient, np.array([alpha == 0]))


class NegativeBinomialResult(GLMResult):
    """A fitted negative binomial regression. The last entry of `params` is `alpha`.

    As in statsmodels, `fittedvalues` is the linear predictor.
    """

    _titles = {"negativebinomial": "Negative binomial regression"}
    _view_type = NegativeBinomialView
    _prediction_heading = "predicted"
    fittedvalues = Result.fittedvalues
    llr = LikelihoodResult.llr


class NegativeBinomialModel(LikelihoodModel[NegativeBinomialResult]):
    """A negative binomial model, ready to be fitted."""

    _result_type = NegativeBinomialResult

    @staticmethod
    def _estimate(
        family: NegativeBinomial, search: Search, rows: DesignRows
    ) -> Fit[MaximumLikelihood]:
        start = given_start(search, rows, [*rows.design.layout.names, "alpha"])
        search = replace(search, start=None if start is None else start[:-1])
        return _with_null_deviance(with_deviances(_joint_maximum(family, search, rows)))


def negative_binomial_glm(
    family: NegativeBinomial, search: Search, rows: DesignRows, scale: Scale = None
) -> Fit[MaximumLikelihood]:
    """The fit as `MASS::glm.nb` has it: once alpha is estimated, it counts as known."""
    fit = with_deviances(with_expected_information(_joint_maximum(family, search, rows)), scale)
    fit = _with_null_deviance(fit)
    details = fit.details
    llnull = details.llf - (details.null_deviance - details.deviance) / 2
    return replace(fit, details=replace(details, llnull=llnull))


@hinting
def negativebinomial(
    formula: str,
    data: Any,
    *,
    offset: Any = None,
    exposure: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    subset: Any = None,
) -> NegativeBinomialModel:
    """Set up a regression of counts that vary more than a Poisson model allows.

    As in statsmodels, the dispersion `alpha` is a parameter with a standard error of its own. For
    R's `glm.nb`, use ``glm(family="negative_binomial")``.

    Parameters
    ----------
    formula, data, offset, exposure, weights, freq_weights, missing, env, subset
        As for `glm`.

    Returns
    -------
    NegativeBinomialModel
        Call its `fit()`.
    """
    inputs = Inputs(formula, data, weights, freq_weights, missing, env, offset, exposure, subset)
    family = NegativeBinomial(LOG, with_deviance=True)
    return NegativeBinomialModel("negativebinomial", inputs, ResponseSpec("numbers"), {}, family)


def _joint_maximum(
    limit: NegativeBinomial, search: Search, rows: DesignRows
) -> Fit[MaximumLikelihood]:
    """Fit the Poisson limit, and go on from there if some alpha does better."""
    null = null_model(rows, limit)
    start = given_start(search, rows, rows.design.layout.names)
    poisson = fit_from(null, limit, replace(search, start=start), rows)
    assert poisson.solution is not None
    alpha = _first_alpha(limit, poisson.solution, poisson.solution.coefficients)
    null_alpha = _first_alpha(limit, rows.intercept_only(), np.array([[null.intercept]]))
    joint = JointNegativeBinomial(limit.link, with_deviance=True, alpha=alpha or null_alpha)
    if null_alpha:
        null = null_model(rows, joint)
    if alpha:
        return fit_from(null, joint, replace(search, start=poisson.solution.estimates), rows)
    notes = (*poisson.notes, Note(DataWarning, AT_LIMIT))
    return replace(poisson, details=replace(poisson.details, llnull=-null.loss), notes=notes)


def _first_alpha(limit: NegativeBinomial, rows: Solution | Rows, coefficients: Floats) -> float:
    """An alpha from which the likelihood rises above the Poisson's, or zero if there is none."""
    score, information = rows.reduce(partial(_score_sums, limit, coefficients))
    if score > 0 and score**2 / information / 2 > NO_GAIN:
        return float(score / information)
    # A few large counts that are fitted closely can hide the overdispersion of the rest.
    losses = rows.reduce(partial(_trial_losses, limit, coefficients))
    return float(TRIAL_ALPHAS[losses.argmin()]) if losses.min() < -NO_GAIN else 0.0


def _score_sums(limit: NegativeBinomial, coefficients: Floats, batch: Batch) -> Floats:
    """The score of alpha at zero, and its information."""
    mean = limit.mean(batch.linear(coefficients))[0]
    series = np.stack([(batch.y - mean) ** 2 - batch.y, mean**2]) / 2
    return np.asarray(weighted(series, batch.weights).sum(axis=1))


def _trial_losses(limit: NegativeBinomial, coefficients: Floats, batch: Batch) -> Floats:
    """The loss at each of the trial alphas, less the Poisson's."""
    linear = batch.linear(coefficients)
    families = (JointNegativeBinomial(limit.link, alpha=alpha) for alpha in TRIAL_ALPHAS)
    first, *losses = (f.derivatives(linear, batch.y, False).loss for f in (limit, *families))
    return np.asarray(weighted(np.array(losses) - first, batch.weights).sum(axis=1))


def _with_null_deviance(fit: Fit[MaximumLikelihood]) -> Fit[MaximumLikelihood]:
    """Two deviances can be compared only at one alpha, so the null model gets this fit's."""
    assert fit.solution is not None
    null = null_model(fit.solution.rows, fit.solution.family.in_submodels)
    return replace(fit, details=replace(fit.details, null_deviance=2 * null.loss))
