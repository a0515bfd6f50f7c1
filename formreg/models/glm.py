"""Generalised linear models: link(mean) = offset + xβ, with β chosen to minimise the deviance."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from formreg.design.response import ResponseSpec
from formreg.errors import FormregError, check_choice
from formreg.families import FAMILIES
from formreg.families.links import LINKS
from formreg.fitting.deviance import generalised_linear
from formreg.fitting.hints import hinting
from formreg.fitting.likelihood import LikelihoodModel
from formreg.fitting.model import Inputs
from formreg.results.glm import GLMResult


class GLM(LikelihoodModel[GLMResult]):
    """A generalised linear model, ready to be fitted."""

    _result_type = GLMResult
    _estimate = staticmethod(generalised_linear)


@hinting
def glm(
    formula: str,
    data: Any,
    family: str = "gaussian",
    *,
    link: str | None = None,
    offset: Any = None,
    exposure: Any = None,
    event: Any = None,
    weights: Any = None,
    var_weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> GLM:
    """Set up a generalised linear model.

    Parameters
    ----------
    formula, data, offset, weights, freq_weights, missing, env
        As for `ols`. `var_weights` is statsmodels' name for `weights`.
    family : str
        The distribution of the response, such as "gaussian", "binomial" or "poisson".
    link : str, optional
        By default the family's usual one, as in R.
    exposure : str, Series or array, optional
        The time or the size that each count was taken over. Its log is an offset, so that the
        model is one of rates.
    event : optional
        For the binomial family, as for `logit`.

    Returns
    -------
    GLM
        Call its `fit()`.
    """
    check_choice("family", family, FAMILIES)
    kind = FAMILIES[family]
    check_choice("link", link := link or kind.links[0], kind.links)
    if event is not None and kind.response == "numbers":
        raise FormregError('event= needs family="binomial".')
    if weights is not None and var_weights is not None:
        raise FormregError("var_weights is another name for weights. Give one of them.")
    weights = var_weights if weights is None else weights
    inputs = Inputs(formula, data, weights, freq_weights, missing, env, offset, exposure)
    options = {"family": family, "link": link, "event": event}
    chosen = kind(LINKS[link], with_deviance=True)
    return GLM("glm", inputs, ResponseSpec(kind.response, event), options, chosen)
