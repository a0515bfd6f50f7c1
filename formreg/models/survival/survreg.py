"""Parametric regression of times to an event, in which the predictors stretch the time."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import check_choice, check_count
from formreg.design.language.parts import has_random_terms
from formreg.design.response import ResponseSpec
from formreg.design.rows import DesignRows
from formreg.fitting.distributional import full_likelihood
from formreg.fitting.fit import Details, Fit
from formreg.fitting.imputed import model_function
from formreg.fitting.likelihood import LikelihoodModel, MaximumLikelihood, given_start
from formreg.fitting.model import Inputs
from formreg.inference.parameters import Parameters
from formreg.models.glm.likelihood import LikelihoodResult, LikelihoodView
from formreg.models.mixed.fitting import Mixed
from formreg.models.mixed.generalised.model import GeneralisedModel
from formreg.models.mixed.result import MixedResult
from formreg.models.mixed.view import MixedView
from formreg.models.survival.follow_up import check_events, event_facts
from formreg.models.survival.lifetimes import LIFETIMES, Accelerated
from formreg.models.survival.result import TimesResult
from formreg.models.survival.showing.cox_snell import Lifespans, distribution_plot, location_plot
from formreg.models.survival.view import TimesView
from formreg.numerics.newton.likelihood import Search
from formreg.prediction.predictor import Predictor
from formreg.render.plots.canvas import Plot, show_panels
from formreg.render.summary import EXPONENTIATED
from formreg.results.members import never
from formreg.results.showing.report import PlotMakers
from formreg.results.view import View


class _View(TimesView[Details]):
    """As in R, `params` leaves out the scale."""

    @cached_property
    def reported(self) -> Parameters:
        solved = self.solved
        none = np.empty((0, len(solved.values)))
        return solved.reported(slice(len(self.columns)), {}, none, np.empty(0, bool))

    @cached_property
    def metrics(self) -> Mapping[str, float]:
        if self.origin is None or self.origin.rows.in_memory:
            return super().metrics
        details: Any = self.details
        return {"concordance": np.nan, "cross_entropy": -details.llf / self.record.tally.weight}

    def at_time(self, time: float, which: str, random: bool = True) -> View[Details]:
        family: Any = self.family
        observed = replace(family.observed, time=time, side=-1.0 if which == "risk" else 1.0)
        predictor = replace(self.predictor, family=replace(family, observed=observed))
        fit: Any = replace(self.fit, predictor=predictor)
        return replace(self, fit=fit)


class SurvregView(_View[MaximumLikelihood], LikelihoodView):
    """That of a fit with no random effects."""


class MixedSurvregView(_View[Mixed], MixedView):
    """That of a fit with random effects."""


class _Survreg(TimesResult[Details]):
    @property
    def scale(self) -> float:
        """The σ of the log of the time. A Weibull's shape is its reciprocal."""
        values = self._view.family.fixed | self._view.family.values
        return float(values["sigma"] if "sigma" in values else np.sqrt(values["dispersion"]))

    @property
    def family_params(self) -> pd.Series:
        """The `scale`."""
        return pd.Series({"scale": self.scale})

    @property
    def fittedvalues(self) -> pd.Series:
        """The median time of each fitted row."""
        return self._fitted_means()

    @property
    def resid(self) -> pd.Series:
        """The martingale residuals: each row's event, less the number that was expected of it."""
        index = self._view.rows("resid").sample.index("resid")
        return pd.Series(self._lifespans("resid").martingale, index)

    resid_martingale = resid
    diagnostics = never("a Cox model or uncensored rows. Use plot_diagnostics() or calibration()")(
        MixedResult.diagnostics
    )

    def plot_diagnostics(self, *, ax: Any = None) -> Any:
        """Plot checks of the predictions and of the distribution, and return the Figure.

        The first panel has the mean martingale residual by predicted median. The second has the
        cumulative hazard of Cox and Snell's residuals, unless some times are intervals.
        """
        return show_panels(self._checking_plots(), ax)

    def _checking_plots(self) -> list[Plot]:
        rows = self._lifespans("plot_diagnostics()")
        piece = self._view.rows("").sample.piece("")
        weights = (piece.counts, piece.weights)
        plots: list[Plot] = [location_plot(rows, *weights, self.fittedvalues.to_numpy())]
        return plots if rows.has_intervals else [*plots, distribution_plot(rows, *weights)]

    def _plots(self) -> PlotMakers:
        return super()._plots() | {"Residual plots": self._checking_plots}

    def _reported_checks(self) -> None:
        return None

    def _lifespans(self, purpose: str, predictor: Predictor | None = None) -> Lifespans:
        encoded = self._view.rows(purpose).encoded(purpose)
        return Lifespans.of(predictor or self._view.predictor, encoded, self.scale)

    def _simulated(
        self, reps: int, seed: int, vary: Callable[[Predictor, np.random.Generator], Predictor]
    ) -> pd.DataFrame:
        """The times are not censored, since the model says nothing of censoring."""
        check_count("reps", reps, 1)
        check_count("seed", seed, 0)
        sample, rng = self._view.rows("simulate()").sample, np.random.default_rng(seed)
        piece = sample.piece("simulate()")
        rows = np.arange(piece.size).repeat(1 if piece.counts is None else piece.counts.astype(int))
        each = (self._lifespans("simulate()", vary(self._view.predictor, rng)) for _ in range(reps))
        return pd.DataFrame(
            np.transpose([own.drawn(rng, rows) for own in each]), sample.index("")[rows]
        )

    def _facts(self) -> dict[str, str]:
        facts = event_facts(self._view.design)
        if "low" in self._view.design.formula.times:
            facts = {"Exact times": facts["Events"]}
        return facts | self._view.family.settings | super()._facts()

    def _statistics(self) -> dict[str, Any]:
        statistics = super()._statistics() | {"scale": self.scale}
        statistics.pop("prsquared", None)  # it has no meaning for a density
        return statistics

    def _remarks(self) -> list[str]:
        return [EXPONENTIATED.format("time"), "A time ratio above 1 means a longer time."]


class SurvregResult(_Survreg[MaximumLikelihood], LikelihoodResult):  # type: ignore[misc]
    """A fitted accelerated failure time model."""

    _titles = {"survreg": "Accelerated failure time regression"}
    _view_type = SurvregView


class MixedSurvregResult(_Survreg[Mixed], MixedResult):  # type: ignore[misc]
    """A fitted accelerated failure time model with random effects."""

    _titles = {"survreg": "Mixed accelerated failure time regression"}
    _view_type = MixedSurvregView

    def _plots(self) -> PlotMakers:
        return {"Caterpillar plots": self._caterpillars} | super()._plots()


def _fit_times(family: Accelerated, search: Search, rows: DesignRows) -> Fit[MaximumLikelihood]:
    if "low" not in rows.design.formula.times:
        check_events(rows.design.response)
    start = given_start(search, rows, rows.design.layout.names)
    return full_likelihood(family, replace(search, start=start), rows)


class Survreg(LikelihoodModel[SurvregResult]):
    """An accelerated failure time model, ready to be fitted."""

    _result_type = SurvregResult
    _estimate = staticmethod(_fit_times)


class MixedSurvreg(GeneralisedModel[MixedSurvregResult]):
    """The same with random effects."""

    _result_type = MixedSurvregResult
    _estimate = staticmethod(_fit_times)


@model_function
def survreg(
    formula: str,
    data: Any,
    dist: str = "weibull",
    *,
    event: Any = None,
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    subset: Any = None,
) -> Any:
    """Set up a parametric regression of times to an event, as R's `survival::survreg`.

    Parameters
    ----------
    formula : str
        The response is ``Surv(time, event)``, or ``Surv(start, stop, event)`` for late entry, or
        ``Surv(low, high, type="interval2")`` for a time that is only known to lie in an interval.
        A `low` that is zero or missing, or a `high` that is infinite or missing, is an open end.
        There can be random terms, as for `mixedlm`.
    dist : {"weibull", "exponential", "lognormal", "loglogistic"}
    data, event, offset, weights, freq_weights, missing, env, subset
        As for `coxph`.

    Returns
    -------
    Model
        Call its `fit()`. That gives a `SurvregResult`, or with random terms a `MixedSurvregResult`.
    """
    check_choice("dist", dist, LIFETIMES)
    inputs = Inputs(formula, data, weights, freq_weights, missing, env, offset, subset=subset)
    parts = (ResponseSpec("times", event), {"dist": dist, "event": event})
    family = Accelerated.of(LIFETIMES[dist])
    if has_random_terms(formula):
        return MixedSurvreg("survreg", inputs._replace(syntax="random"), *parts, family)
    return Survreg("survreg", inputs, *parts, family)
