"""Negative binomial regression: a count has the mean μ = exp(offset + xβ) and variance μ + αμ².

β and α are estimated together, by maximum likelihood.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from formreg.design.response import ResponseSpec
from formreg.design.rows import DesignRows
from formreg.families.distributions.negative_binomial import NegativeBinomial
from formreg.families.links import LOG
from formreg.fitting.deviance import with_own_variance
from formreg.fitting.fit import Fit
from formreg.fitting.imputed import model_function
from formreg.fitting.likelihood import (
    LikelihoodModel,
    MaximumLikelihood,
    given_start,
)
from formreg.fitting.model import Inputs
from formreg.inference.parameters import Parameters
from formreg.models.glm.likelihood import LikelihoodResult
from formreg.models.glm.result import GLMResult, GLMView
from formreg.numerics.newton.likelihood import Search
from formreg.results.result import Result


class NegativeBinomialView(GLMView):
    """Alpha is reported after the coefficients."""

    @cached_property
    def reported(self) -> Parameters:
        solved, alpha = self.solved, self.family.values["alpha"]
        width = len(self.columns)
        # What is solved for is log(alpha), and in the Poisson limit not even that.
        gradient = alpha * np.eye(1, len(solved.values), width)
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
        return with_own_variance(family, search, rows)


@model_function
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
