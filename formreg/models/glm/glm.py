"""Generalised linear models: link(mean) = offset + xβ, with β chosen to minimise the deviance."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import Any, ClassVar, cast

import numpy as np

from formreg.base.errors import FormregError
from formreg.design.response import ResponseSpec
from formreg.design.rows import DesignRows
from formreg.families.exponential import ExponentialFamily
from formreg.families.naming import family_named
from formreg.families.negative_binomial import NegativeBinomial
from formreg.fitting.deviance import Scale, generalised_linear
from formreg.fitting.fit import Fit, described
from formreg.fitting.hints import hinting
from formreg.fitting.likelihood import METHODS, LikelihoodModel, MaximumLikelihood
from formreg.fitting.model import Inputs
from formreg.models.glm.negativebinomial import negative_binomial_glm
from formreg.models.glm.result import GLMResult
from formreg.numerics.newton.likelihood import Search


class GLM(LikelihoodModel[GLMResult]):
    """A generalised linear model, ready to be fitted."""

    _methods: ClassVar[tuple[str, ...]] = (*METHODS, "IRLS")
    _result_type = GLMResult
    _given_family: Any  # a name, or statsmodels' object

    @staticmethod
    def _estimate(
        family: ExponentialFamily, search: Search, rows: DesignRows, scale: Scale = None
    ) -> Fit[MaximumLikelihood]:
        if family.estimated_alpha is not None:
            return negative_binomial_glm(cast(NegativeBinomial, family), search, rows, scale)
        return generalised_linear(family, search, rows, scale)

    def _with_scale(self, estimator: partial[Any], scale: str | float) -> partial[Any]:
        names = {"x2": "X2", "dev": "dev"}
        if isinstance(scale, str) and scale.lower() in names:
            return partial(estimator, scale=names[scale.lower()])
        if not isinstance(scale, Real) or not 0 < scale < np.inf:
            raise FormregError(f'scale must be "X2", "dev" or a positive number, not {scale!r}.')
        return partial(estimator, scale=scale)


@hinting
def glm(
    formula: str,
    data: Any,
    family: Any = "gaussian",
    *,
    link: str | None = None,
    power: float | None = None,
    offset: Any = None,
    exposure: Any = None,
    event: Any = None,
    weights: Any = None,
    var_weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    subset: Any = None,
) -> GLM:
    """Set up a generalised linear model.

    Parameters
    ----------
    formula, data, offset, weights, freq_weights, missing, env, subset
        As for `ols`. `var_weights` is statsmodels' name for `weights`.
    family : str
        The distribution of the response: "gaussian", "binomial", "poisson", "gamma",
        "inverse_gaussian", "quasibinomial", "quasipoisson", "tweedie" or "negative_binomial".
        A statsmodels family works too.
    link : str, optional
        "identity", "log", "logit", "probit", "cloglog", "inverse", "inverse_squared" or "sqrt".
        By default the family's usual one, as in R, and "log" for Tweedie.
    power : float, optional
        Tweedie's variance is the mean to this power. Between 1 and 2, it allows exact zeros.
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
    if weights is not None and var_weights is not None:
        raise FormregError("var_weights is another name for weights. Give one of them.")
    weights = var_weights if weights is None else weights
    inputs = Inputs(formula, data, weights, freq_weights, missing, env, offset, exposure, subset)
    return glm_of(GLM, "glm", inputs, family, link, power, event)


def glm_of(
    cls: type[GLM],
    name: str,
    inputs: Inputs,
    family: Any,
    link: Any,
    power: Any,
    event: Any,
    **more: Any,
) -> GLM:
    """A model of this class, of the family that a user gave."""
    chosen = family_named(family, link, power)
    if event is not None and chosen.response == "numbers":
        raise FormregError('event= needs family="binomial".')
    options = {"family": described(family), "link": link, "power": power, "event": event}
    model = cls(name, inputs, ResponseSpec(chosen.response, event), options | more, chosen)
    model._given_family = family
    return model
