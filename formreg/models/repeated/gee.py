"""Generalised estimating equations: a model of the mean, for rows that are correlated in groups."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from formreg.base.errors import FormregError, check_choice, check_count
from formreg.covariance.choice import CovarianceChoice
from formreg.families.exponential import ExponentialFamily
from formreg.fitting.hints import hinting
from formreg.fitting.imputed import model_function
from formreg.fitting.model import Inputs, wants_progress
from formreg.models.glm.glm import glm_of
from formreg.models.glm.likelihood import LikelihoodResult
from formreg.models.repeated.equations import Equations, solve
from formreg.models.repeated.model import (
    VISITS,
    RepeatedModel,
    RepeatedResult,
    RepeatedView,
    with_subjects,
)
from formreg.models.repeated.structures import CORRELATIONS
from formreg.results.members import never
from formreg.results.view import view_of
from formreg.storage.codec import FLAG, FLOAT, record

Function = TypeVar("Function", bound=Callable[..., Any])

MOST_VISITS = {"unstructured": 40, "toeplitz": 100, "ar1": 400}
# statsmodels' names for the working correlations and for the covariances.
STRUCTURES = {"Independence": "independence", "Exchangeable": "exchangeable"}
STRUCTURES |= {"Autoregressive": "ar1", "Unstructured": "unstructured"}
KINDS = {"robust": "CR1", "naive": "nonrobust", "bias_reduced": "CR3"}


class GEEView(RepeatedView[Equations]):
    """A fit with no likelihood to compare."""

    @property
    def has_likelihood(self) -> bool:
        return False


class GEEResult(RepeatedResult[Equations]):
    """A fitted model of the population's mean, for rows that are correlated within subjects."""

    _titles = {"gee": "Generalised estimating equations"}
    _view_type = GEEView
    _needs = "a working correlation, as gee fits"
    _prediction_heading = "predicted"
    _saved_details = record(Equations, **VISITS, qic=FLOAT, converged=FLAG)

    simulate = never("a model of the response's whole distribution")(RepeatedResult.simulate)
    odds_ratios = vars(LikelihoodResult)["odds_ratios"]

    @property
    def qic(self) -> float:
        """Pan's criterion, as geepack's `QIC`, which takes the dispersion as 1. Lower is better."""
        return self._view.details.qic

    @property
    def working_correlation(self) -> pd.DataFrame:
        """The correlation among the visits, or between any two rows if time does not matter."""
        details = self._view.details
        return self._by_visit() if details.labels else pd.DataFrame(details.matrix, copy=True)

    @property
    def scale(self) -> float:
        """The dispersion, which is the mean of the squared Pearson residuals."""
        return self._view.covariance.scale

    @property
    def converged(self) -> bool:
        """Whether the estimates solve the equations."""
        return self._view.details.converged

    @property
    def llf(self) -> float:
        """NaN, as are `aic` and `bic`, since the model has no likelihood. Use `qic`."""
        return np.nan

    def _statistics(self) -> dict[str, Any]:
        names = ("scale", "qic", "converged", "df_model", "df_resid")
        return {name: getattr(self, name) for name in names}

    def _facts(self) -> dict[str, str]:
        details, family = self._view.details, self._view.family
        facts = {"Family": family.name} | family.settings | super()._facts()
        if isinstance(details.dependence, float):
            facts["Correlation"] += f" ({details.dependence:.3f})"
        return facts


class GEE(RepeatedModel):
    """Generalised estimating equations, ready to be solved."""

    @hinting
    def fit(
        self,
        *,
        maxiter: int = 100,
        cov_type: str | None = None,
        groups: Any = None,
        cov_kwds: Mapping[str, Any] | None = None,
        use_t: bool | None = None,
        progress: bool | None = None,
        disp: bool | int | None = None,
    ) -> GEEResult:
        """Solve the equations.

        Parameters
        ----------
        maxiter : int
        cov_type : {"cluster", "CR1", "CR2", "CR3", "nonrobust"}, optional
            The default, "cluster", is the usual sandwich, corrected where the subjects are few.
            "CR1" (also "robust") is never corrected, and "CR3" (also "bias_reduced") is Mancl and
            DeRouen's. "nonrobust" (also "naive") holds only if the working correlation is right.
        groups, cov_kwds, use_t, progress, disp
            As for `ols`. The clusters are by default the subjects, and must hold them whole.

        Returns
        -------
        GEEResult
        """
        check_count("maxiter", maxiter, 0)
        choice = self._choice(cov_type, groups, cov_kwds, use_t)
        family = cast(ExponentialFamily, self._family)
        estimator = partial(solve, family, self._repeated, self._options["correlation"], maxiter)
        show = wants_progress(progress, disp)
        fit = GEEResult(*self._fit(estimator, {"maxiter": maxiter}, show, choice))
        if (given := vars(self).get("_given_structure")) is not None:
            given.dep_params = view_of(fit).details.dependence  # where statsmodels' users read it
        return fit

    def _choice(self, *options: Any) -> CovarianceChoice:
        kind, *others = options
        kind = KINDS.get(kind, kind) if isinstance(kind, str) else kind
        return super()._choice("cluster" if kind is None else kind, *others)


def _taking_statsmodels_order(function: Function) -> Function:
    """Its call is gee(formula, groups, data), and ours gee(formula, data, family)."""

    @wraps(function)
    def reordered(*given: Any, **options: Any) -> Any:
        if len(given) > 1 and "groups" not in options:
            third_is_data = (
                len(given) == 3
                and not isinstance(given[2], str)
                and not hasattr(given[2], "variance")
            )
            if third_is_data or "data" in options:
                given, options = (given[0], *given[2:]), {"groups": given[1], **options}
        return function(*given, **options)

    return cast(Function, reordered)


@_taking_statsmodels_order
@model_function
def gee(
    formula: str,
    data: Any,
    family: Any = "gaussian",
    *,
    groups: Any = None,
    time: Any = None,
    correlation: str = "independence",
    link: str | None = None,
    power: float | None = None,
    event: Any = None,
    offset: Any = None,
    exposure: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    subset: Any = None,
    cov_struct: Any = None,
) -> GEE:
    """Set up generalised estimating equations, as R's `geepack::geeglm`.

    Parameters
    ----------
    formula : str
    data : DataFrame
        Its rows can be in any order. It must be in memory.
    groups : str, Series or array
        Each row's subject. It is needed.
    time : str, Series or array, optional
        Each row's visit, which "ar1", "toeplitz" and "unstructured" need.
    correlation : {"independence", "exchangeable", "ar1", "toeplitz", "unstructured"}
        The working correlation. A good one gives smaller errors, and they hold with any.
    cov_struct : optional
        One of statsmodels' structures, such as `Exchangeable()`, in place of `correlation`.
    family, link, power, event, offset, exposure, weights, freq_weights, missing, env, subset
        As for `glm`.

    Returns
    -------
    GEE
        Call its `fit()`.
    """
    if cov_struct is not None:
        check_choice("cov_struct", type(cov_struct).__name__, STRUCTURES)
        correlation = STRUCTURES[type(cov_struct).__name__]
    check_choice("correlation", correlation, ("independence", *CORRELATIONS))
    if groups is None:
        raise FormregError("gee needs groups=, the column of the subjects.")
    if time is None and correlation in MOST_VISITS:
        raise FormregError(
            f'correlation="{correlation}" needs time=. The order of rows is not used.'
        )
    inputs = Inputs(formula, data, weights, freq_weights, missing, env, offset, exposure, subset)
    parts = ("gaussian" if family is None else family, link, power, event)
    model = glm_of(GEE, "gee", inputs, *parts, correlation=correlation)
    vars(model)["_given_structure"] = cov_struct
    return with_subjects(model, groups, time, MOST_VISITS.get(correlation))
