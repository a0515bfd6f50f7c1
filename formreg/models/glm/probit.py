"""Probit regression: an event has the probability Φ(offset + xβ), by maximum likelihood."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from formreg.design.response import ResponseSpec
from formreg.families.distributions.binomial import Binomial
from formreg.families.links import PROBIT
from formreg.fitting.imputed import model_function
from formreg.fitting.likelihood import LikelihoodModel
from formreg.fitting.model import Inputs
from formreg.models.glm.deviance import DevianceResult


class ProbitResult(DevianceResult):
    """A fitted probit regression."""

    _titles = {"probit": "Probit regression"}


class Probit(LikelihoodModel[ProbitResult]):
    """A probit model, ready to be fitted."""

    _result_type = ProbitResult


@model_function
def probit(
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
) -> Probit:
    """Set up a probit regression of two classes, or of proportions.

    As in statsmodels, its standard errors come from the observed information. For R's, use
    ``glm(family="binomial", link="probit")``.

    Parameters
    ----------
    formula, data, event, offset, weights, freq_weights, missing, env, subset
        As for `logit`.

    Returns
    -------
    Probit
        Call its `fit()`.
    """
    inputs = Inputs(formula, data, weights, freq_weights, missing, env, offset, subset=subset)
    family = Binomial(PROBIT, with_deviance=True)
    return Probit("probit", inputs, ResponseSpec("shares", event), {"event": event}, family)
