"""Poisson regression: a count has the mean exp(offset + xβ), by maximum likelihood."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from formreg.design.response import ResponseSpec
from formreg.families.distributions.poisson import Poisson
from formreg.families.links import LOG
from formreg.fitting.deviance import generalised_linear
from formreg.fitting.imputed import model_function
from formreg.fitting.likelihood import LikelihoodModel
from formreg.fitting.model import Inputs
from formreg.models.glm.result import GLMResult
from formreg.results.result import Result


class PoissonResult(GLMResult):
    """A fitted Poisson regression. As in statsmodels, `fittedvalues` is the linear predictor."""

    _titles = {"poisson": "Poisson regression"}
    _prediction_heading = "predicted"
    fittedvalues = Result.fittedvalues


class PoissonModel(LikelihoodModel[PoissonResult]):
    """A Poisson model, ready to be fitted."""

    _result_type = PoissonResult
    _estimate = staticmethod(generalised_linear)


@model_function
def poisson(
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
) -> PoissonModel:
    """Set up a Poisson regression of counts or rates.

    Parameters
    ----------
    formula, data, offset, exposure, weights, freq_weights, missing, env, subset
        As for `glm`.

    Returns
    -------
    PoissonModel
        Call its `fit()`.
    """
    inputs = Inputs(formula, data, weights, freq_weights, missing, env, offset, exposure, subset)
    family = Poisson(LOG, with_deviance=True)
    return PoissonModel("poisson", inputs, ResponseSpec("numbers"), {}, family)
