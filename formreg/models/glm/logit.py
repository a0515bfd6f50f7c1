"""Logistic regression: the log-odds of an event are offset + xβ, fitted by maximum likelihood."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from formreg.design.response import ResponseSpec
from formreg.families.distributions.binomial import Binomial
from formreg.families.links import LOGIT
from formreg.fitting.imputed import model_function
from formreg.fitting.likelihood import METHODS, LikelihoodModel
from formreg.fitting.model import Inputs
from formreg.models.glm.deviance import DevianceResult


class LogitResult(DevianceResult):
    """A fitted logistic regression."""

    _titles = {"logit": "Logistic regression"}


class Logit(LikelihoodModel[LogitResult]):
    """A logistic model, ready to be fitted."""

    _methods = (*METHODS, "firth")
    _result_type = LogitResult


@model_function
def logit(
    formula: str,
    data: Any,
    *,
    event: Any = None,
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    subset: Any = None,
) -> Logit:
    """Set up a logistic regression of two classes, or of proportions.

    Parameters
    ----------
    formula, data, offset, freq_weights, missing, env, subset
        As for `ols`.
    event : optional
        The class whose probability is modelled. By default the last level: 1 of 0/1, True, or
        the last label in sorted order unless the column is Categorical.
    weights : str, Series or array, optional
        The number of trials behind each row, which scales its loss.

    Returns
    -------
    Logit
        Call its `fit()`.
    """
    inputs = Inputs(formula, data, weights, freq_weights, missing, env, offset, subset=subset)
    return Logit(
        "logit", inputs, ResponseSpec("shares", event=event), {"event": event}, Binomial(LOGIT)
    )
