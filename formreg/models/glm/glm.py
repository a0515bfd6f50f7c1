"""Generalised linear models: link(mean) = offset + xβ, with β chosen to minimise the deviance."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, ClassVar, TypeVar

import numpy as np

from formreg.base.errors import FormregError
from formreg.design.response import ResponseSpec
from formreg.design.rows import DesignRows
from formreg.families.distribution import Distribution
from formreg.families.distributional import Distributional
from formreg.families.exponential import ExponentialFamily
from formreg.families.naming import family_in_parts, family_named
from formreg.fitting.deviance import Scale, generalised_linear
from formreg.fitting.distributional import full_likelihood
from formreg.fitting.fit import Fit, described
from formreg.fitting.imputed import model_function
from formreg.fitting.likelihood import METHODS, LikelihoodModel, MaximumLikelihood, given_start
from formreg.fitting.model import Inputs, Model
from formreg.models.glm.distributional import DISPERSION, DistributionalResult
from formreg.models.glm.result import GLMResult
from formreg.numerics.newton.likelihood import Search

Chosen = TypeVar("Chosen", bound=Model)


class GLM(LikelihoodModel[GLMResult]):
    """A generalised linear model, ready to be fitted."""

    _methods: ClassVar[tuple[str, ...]] = (*METHODS, "IRLS")
    _result_type = GLMResult
    _given_family: Any  # a name, or statsmodels' object

    @staticmethod
    def _estimate(
        family: ExponentialFamily, search: Search, rows: DesignRows, scale: Scale = None
    ) -> Fit[MaximumLikelihood]:
        return generalised_linear(family, search, rows, scale)

    def _with_scale(self, estimator: partial[Any], scale: str | float) -> partial[Any]:
        names = {"x2": "X2", "dev": "dev"}
        if isinstance(scale, str) and scale.lower() in names:
            return partial(estimator, scale=names[scale.lower()])
        if not isinstance(scale, Real) or not 0 < scale < np.inf:
            raise FormregError(f'scale must be "X2", "dev" or a positive number, not {scale!r}.')
        return partial(estimator, scale=scale)


class DistributionalModel(LikelihoodModel[DistributionalResult]):
    """A model that is ready to be fitted by its full likelihood."""

    _result_type = DistributionalResult

    @staticmethod
    def _estimate(
        family: Distributional, search: Search, rows: DesignRows
    ) -> Fit[MaximumLikelihood]:
        names = rows.design.layout.names
        shown = [DISPERSION] * any(own.part == "dispersion" for own in family.scalar_parameters)
        start = given_start(search, rows, [*names, *shown])
        search = replace(search, start=None if start is None else start[: len(names)])
        return full_likelihood(family, search, rows)

    def _with_scale(self, estimator: partial[Any], scale: str | float) -> partial[Any]:
        raise FormregError("scale= is for fits by deviance, and this one has a full likelihood.")


@model_function
def glm(
    formula: str,
    data: Any,
    family: Any = "gaussian",
    *,
    link: str | None = None,
    power: float | None = None,
    zero: str | None = None,
    hurdle: str | None = None,
    dispersion: str | None = None,
    offset: Any = None,
    exposure: Any = None,
    event: Any = None,
    weights: Any = None,
    var_weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    subset: Any = None,
) -> Any:
    """Set up a generalised linear model.

    Parameters
    ----------
    formula, data, offset, weights, freq_weights, missing, env, subset
        As for `ols`. `var_weights` is statsmodels' name for `weights`.
    family : str
        The distribution of the response: "gaussian", "binomial", "poisson", "gamma",
        "inverse_gaussian", "quasibinomial", "quasipoisson", "tweedie", "negative_binomial",
        "beta", "beta_binomial", "student_t" or "lognormal". A statsmodels family works too.
    link : str, optional
        "identity", "log", "logit", "probit", "cloglog", "inverse", "inverse_squared" or "sqrt".
        By default the family's usual one, as in R, and "log" for Tweedie.
    power : float, optional
        Tweedie's variance is the mean to this power. Between 1 and 2, it allows exact zeros.
        By default it is estimated.
    zero : str, optional
        For counts, a formula such as ``"~ 1"`` or ``"~ z"`` for the log-odds of an extra zero.
    hurdle : str, optional
        A formula for the log-odds of a zero. The other values follow the family, less any zeros.
    dispersion : str, optional
        A formula for the log of the spread: σ, α, the gamma's φ, or 1 / φ for the beta.
    exposure : str, Series or array, optional
        The time or the size that each count was taken over. Its log is an offset, so that the
        model is one of rates.
    event : optional
        For the binomial family, as for `logit`.

    Returns
    -------
    Model
        Call its `fit()`. That gives a `GLMResult`, or a `DistributionalResult` if there are several
        parts, or the family is not exponential, or Tweedie's power is estimated.
    """
    if weights is not None and var_weights is not None:
        raise FormregError("var_weights is another name for weights. Give one of them.")
    weights = var_weights if weights is None else weights
    inputs = Inputs(formula, data, weights, freq_weights, missing, env, offset, exposure, subset)
    parts, base = (
        {"zero": zero, "hurdle": hurdle, "dispersion": dispersion},
        family_named(family, link, power),
    )
    if base.is_glm and all(text is None for text in parts.values()):
        return glm_of(GLM, "glm", inputs, family, link, power, event)
    chosen, options = family_in_parts(base, **parts), family_options(family, link, power, event)
    return DistributionalModel(
        "glm", inputs._replace(parts=parts), response_of(chosen, event), options, chosen
    )


def glm_of(
    cls: type[Chosen],
    name: str,
    inputs: Inputs,
    family: Any,
    link: Any,
    power: Any,
    event: Any,
    **more: Any,
) -> Chosen:
    """A model of this class, of the family that a user gave."""
    chosen = family_named(family, link, power)
    if not chosen.is_glm:
        advice = "Give its power, as in power=1.5." if chosen.name == "tweedie" else "Use glm."
        raise FormregError(f"{name} does not fit this {chosen.name} family. {advice}")
    options = family_options(family, link, power, event) | more
    model = cls(name, inputs, response_of(chosen, event), options, chosen)
    vars(model)["_given_family"] = family
    return model


def family_options(family: Any, link: Any, power: Any, event: Any) -> dict[str, Any]:
    """What a fit records of them."""
    return {"family": described(family), "link": link, "power": power, "event": event}


def response_of(family: Distribution | Distributional, event: Any) -> ResponseSpec:
    """What a family needs of the response. A full likelihood needs any trials in each row."""
    base = family.base if isinstance(family, Distributional) else family
    if event is not None and base.response == "numbers":
        raise FormregError('event= needs family="binomial".')
    return ResponseSpec(
        base.response, event, with_trials=base is not family and base.response == "shares"
    )
