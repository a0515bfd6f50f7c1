"""The members of statsmodels' results for `glm` and the discrete models."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import check_choice
from formreg.fitting.hints import borrowed, borrowed_method
from formreg.interop.arrays import Arrays
from formreg.interop.family import FamilyFunctions, exponential
from formreg.models.glm.deviance import DevianceResult
from formreg.models.glm.likelihood import LikelihoodResult
from formreg.models.glm.result import GLMResult
from formreg.results.view import view_of

DISCRETE = ("logit", "probit", "poisson", "negativebinomial", "mnlogit")

attribute = borrowed("result", "glm")


@attribute
def mu(fit: GLMResult) -> Any:
    return fit.fittedvalues.to_numpy(copy=True)


@attribute
def family(fit: GLMResult) -> Any:
    """statsmodels' own object, if the model was given one."""
    given = vars(fit.model).get("_given_family", "")
    own = exponential(view_of(fit).family, "family")
    return FamilyFunctions(own) if isinstance(given, str) else given


@attribute
def resid_working(fit: GLMResult) -> pd.Series:
    """As R's. For successes and failures, statsmodels multiplies them by the trials squared."""
    own = exponential(view_of(fit).family, "resid_working")
    arrays = Arrays.of(fit.model, "resid_working")
    linear, endog = view_of(fit).predictor.linear(arrays.encoded), arrays.endog
    return pd.Series(own.working_residuals(linear, endog.to_numpy()), endog.index)


@attribute
def bic_llf(fit: GLMResult) -> float:
    return fit.bic


@attribute
def bic_deviance(fit: GLMResult) -> float:
    return fit.deviance - fit.df_resid * math.log(fit.nobs)


@borrowed_method("glm")
def pseudo_rsquared(fit: GLMResult, kind: str = "cs") -> float:
    """Cox and Snell's, or with "mcf" McFadden's."""
    check_choice("kind", kind := kind.lower(), ("cs", "cox-snell", "lr", "mcf", "mcfadden"))
    if kind.startswith("mcf"):
        return fit.prsquared
    return float(-np.expm1(2 * (fit.llnull - fit.llf) / fit.nobs))


@borrowed("result", "logit", "probit")
def resid_dev(fit: DevianceResult) -> pd.Series:
    return fit.resid_deviance


@borrowed("result", *DISCRETE, "ordinal")
def mle_retvals(fit: LikelihoodResult) -> dict[str, Any]:
    """The iterations are those of formreg's own optimiser."""
    steps = len(fit.history) - 1
    return {"fopt": -fit.llf / fit.nobs, "iterations": steps, "converged": fit.converged}
