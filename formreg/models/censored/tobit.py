"""Tobit regression: a latent normal response, which is recorded as a limit where it passes one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, cast

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, FormregError
from formreg.design.language.parts import has_random_terms
from formreg.design.response import ResponseSpec
from formreg.design.rows import DesignRows
from formreg.families.distributional import Distributional
from formreg.families.distributions.gaussian import Gaussian
from formreg.families.links import IDENTITY
from formreg.families.observation import Censored
from formreg.fitting.fit import Details, Fit
from formreg.fitting.imputed import model_function
from formreg.fitting.likelihood import MaximumLikelihood
from formreg.fitting.model import Inputs
from formreg.models.glm.distributional import DistributionalResult
from formreg.models.glm.glm import DistributionalModel
from formreg.models.mixed.fitting import Mixed
from formreg.models.mixed.generalised.model import GeneralisedModel
from formreg.models.mixed.mixedglm import MixedGLMResult
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.merging import Span
from formreg.numerics.newton.likelihood import Search
from formreg.numerics.rows import Batch
from formreg.render import numbers
from formreg.results.inferential import InferentialResult

ROUNDING = 1e-6  # of a limit, which covers a few steps of float32
NEGLIGIBLE = 1e-3  # of the response's range
LATENT = (
    "The coefficients are effects on the latent response. Predictions and marginal effects are of "
    "the observed one."
)


class _Tobit(InferentialResult[Details]):
    """What a tobit fit has, with or without random effects."""

    @property
    def scale(self) -> float:
        """The standard deviation σ of the latent response about its linear predictor."""
        return float(np.sqrt(self._view.family.values["dispersion"]))

    @property
    def family_params(self) -> pd.Series:
        """The `scale`."""
        return pd.Series({"scale": self.scale})

    def _facts(self) -> dict[str, str]:
        limits = cast(Censored, cast(Distributional, self._view.family).observed)
        sides = zip(("Left", "Right"), (limits.left, limits.right), limits.totals, strict=True)
        counts = {
            f"{side}-censored": f"{numbers.count(total)} (at {limit:g})"
            for side, limit, total in sides
            if np.isfinite(limit)
        }
        return counts | {k: v for k, v in super()._facts().items() if k not in ("Family", "Link")}

    def _remarks(self) -> list[str]:
        return [LATENT]


class TobitResult(_Tobit[MaximumLikelihood], DistributionalResult):
    """A fitted tobit regression."""

    _titles = {"tobit": "Tobit regression"}
    _needs = "a censored response"

    @property
    def _title(self) -> str:
        return self._titles["tobit"]


class MixedTobitResult(_Tobit[Mixed], MixedGLMResult):
    """A fitted tobit regression with random effects."""

    _titles = {"tobit": "Mixed tobit regression"}


def _fit_censored(
    family: Distributional, search: Search, rows: DesignRows
) -> Fit[MaximumLikelihood]:
    span = rows.intercept_only().reduce(_span)
    family = replace(family, observed=_as_recorded(cast(Censored, family.observed), span))
    limits = cast(Censored, family.observed)
    *totals, inside = rows.intercept_only().reduce(partial(_count, limits)).tolist()
    if not inside:
        limits.refuse(rows.intercept_only().reduce(lambda batch: family.faults(batch.y)))
        raise DataError(
            f"Every row of {rows.design.response.name} is at a limit, so the latent response has "
            "no scale. For two outcomes, use probit."
        )
    family = replace(family, observed=replace(limits, totals=tuple(totals)))
    return DistributionalModel._estimate(family, search, rows)


def _span(batch: Batch) -> Span:
    return Span.of(batch.y)


def _as_recorded(limits: Censored, span: Span) -> Censored:
    """A limit that the response meets but for rounding, as in float32, takes its value."""

    def recorded(limit: float, end: float) -> float:
        slack = min(ROUNDING * abs(end), NEGLIGIBLE * (span.high - span.low))
        return float(end) if abs(end - limit) <= slack else limit

    left, right = recorded(limits.left, span.low), recorded(limits.right, span.high)
    return replace(limits, left=left, right=right)


def _count(limits: Censored, batch: Batch) -> Floats:
    y = batch.y
    sides = np.array([y == limits.left, y == limits.right, (limits.left < y) & (y < limits.right)])
    return np.asarray(weighted(1.0 * sides, batch.counts).sum(axis=1))


class Tobit(DistributionalModel):
    """A tobit model, ready to be fitted."""

    _result_type = TobitResult
    _estimate = staticmethod(_fit_censored)


class MixedTobit(GeneralisedModel[MixedTobitResult]):
    """A tobit model with random effects, ready to be fitted."""

    _result_type = MixedTobitResult
    _estimate = staticmethod(_fit_censored)


@model_function
def tobit(
    formula: str,
    data: Any,
    *,
    left: float | None = 0,
    right: float | None = None,
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    subset: Any = None,
) -> Any:
    """Set up a regression of an amount that is censored at a limit, as R's `AER::tobit`.

    Parameters
    ----------
    formula : str
        It can have random terms, as for `mixedlm`.
    left, right : float or None
        The limits. A row at one of them has a latent value there or beyond it.
    data, offset, weights, freq_weights, missing, env, subset
        As for `glm`.

    Returns
    -------
    Model
        Call its `fit()`. That gives a `TobitResult`, or with random terms a `MixedTobitResult`.
    """
    low, high = _limit("left", left, -np.inf), _limit("right", right, np.inf)
    if not low < high:
        raise FormregError(
            f"left must be below right, but they are {low:g} and {high:g}. left is 0 by default, "
            "and None gives no lower limit."
        )
    family = Distributional.of(Censored(Gaussian(IDENTITY), low, high))
    inputs = Inputs(formula, data, weights, freq_weights, missing, env, offset, subset=subset)
    options = {
        "left": low if np.isfinite(low) else None,
        "right": high if np.isfinite(high) else None,
    }
    if has_random_terms(formula):
        return MixedTobit(
            "tobit", inputs._replace(syntax="random"), ResponseSpec("numbers"), options, family
        )
    return Tobit("tobit", inputs, ResponseSpec("numbers"), options, family)


def _limit(name: str, given: Any, default: float) -> float:
    if given is None:
        return default
    if not isinstance(given, Real) or isinstance(given, bool) or np.isnan(float(given)):
        raise FormregError(f"{name} must be one number, or None for no limit, not {given!r}.")
    return float(given)
