"""What the fits by a partial likelihood add, and what those of hazards add to that."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import pandas as pd

from formreg.base.errors import Note, check_choice, warn
from formreg.data.sample import Sample
from formreg.design.design import Design
from formreg.models.glm.likelihood import LIKELIHOOD, LikelihoodResult, LikelihoodView
from formreg.models.survival.follow_up import event_facts
from formreg.models.survival.hazards.at_time import (
    AtTimeView,
    follow_up_notes,
    predictor_at,
    with_strata,
)
from formreg.models.survival.hazards.baseline import BASELINE, Baseline
from formreg.models.survival.hazards.estimation import Partial
from formreg.models.survival.hazards.family import RelativeRisk
from formreg.models.survival.hazards.frailty import FRAILTIES
from formreg.models.survival.hazards.proportional import event_shares
from formreg.models.survival.hazards.solution import RiskSolution, martingale_residuals
from formreg.models.survival.result import TimesResult
from formreg.models.survival.showing.schoenfeld import Events, SchoenfeldPlot, schoenfeld_plots
from formreg.models.survival.view import TimesView
from formreg.numerics.arrays import Floats, Mask, weighted
from formreg.numerics.risk_sets.timeline import EVENT, STOP
from formreg.prediction.new_rows import read_new, with_new_offsets
from formreg.prediction.predictor import Predictor
from formreg.render.plots.canvas import show_panels
from formreg.render.summary import EXPONENTIATED
from formreg.results.showing.report import PlotMakers
from formreg.results.view import View
from formreg.storage.codec import optional, record
from formreg.validation.held_out import Candidate

MOST_ENDS = 7  # the strata whose curves are drawn to their very end


class PartialView(LikelihoodView):
    """Its solution knows the risk sets."""

    details: Partial

    def risk_solution(self, purpose: str) -> RiskSolution:
        return cast(RiskSolution, self.optimum(purpose))

    @property
    def events(self) -> float:
        assert self.response.totals is not None
        return float(self.response.totals[EVENT])

    @cached_property
    def metrics(self) -> Mapping[str, float]:
        """The concordance compares the rows with each other, so it needs them in memory."""
        if self.origin is None or self.origin.rows.in_memory:
            return super().metrics
        solution, family = cast(RiskSolution, self.fit.solution), cast(RelativeRisk, self.family)
        loss, efron = -self.details.llf, family.kind == "cox"
        # As for any rows, the metric takes the frailties as known, and ties by Efron's method.
        if self.design.groups or efron != (family.ties == "efron"):
            loss = replace(solution.sets_of(solution.rows.fresh()), efron=efron).loss(solution.raw)
        events = solution.hazards.timeline.weights[:, EVENT].sum()
        return {"concordance": np.nan, "partial_deviance": 2 * loss / events}


class PartialResult(LikelihoodResult):
    """A model that was fitted by a partial likelihood."""

    _saved_details = record(
        Partial,
        **LIKELIHOOD,
        baseline=optional(BASELINE),
        frailties=optional(FRAILTIES),
    )
    _view_type = PartialView
    _view: PartialView
    _needs = "a fit by a partial likelihood, such as coxph's"

    @property
    def df_model(self) -> float:
        """The number of estimated coefficients."""
        return float(self._view.rank)

    @property
    def bic(self) -> float:
        """As in R, it counts the events, and not the rows."""
        return -2 * self._comparable_llf + math.log(self._view.events) * self._estimated

    @property
    def _estimated(self) -> float:
        return self._view.rank + self._view.variance_parameters

    def _statistics(self) -> dict[str, Any]:
        statistics = super()._statistics()
        del statistics["prsquared"]  # a partial likelihood gives it no scale
        return statistics

    def _printed_statistics(self) -> dict[str, Any]:
        """There is no intercept, but the model of zeros is nested all the same."""
        hidden = ("llr", "llr_pvalue") * self._view.covariance.robust
        hidden += ("llf", "llnull", "aic", "bic") * self._by_sampling_weights
        return {name: value for name, value in self._statistics().items() if name not in hidden}

    @property
    def _by_sampling_weights(self) -> bool:
        weighted = "weights" in self._view.record.options and self._view.covariance.robust
        return weighted or super()._by_sampling_weights

    def _remarks(self) -> list[str]:
        return [EXPONENTIATED.format(self._view.family.ratio_name)]


class HazardsView(TimesView[Any], PartialView):
    """Its baseline gives the chance of the event by any time."""

    @property
    def baseline(self) -> Baseline:
        assert self.details.baseline is not None
        return self.details.baseline

    @property
    def variance_parameters(self) -> int:
        return len(self.design.groups)

    @property
    def refits(self) -> bool:
        return super().refits and not self.design.groups

    def candidate(self, purpose: str) -> Candidate:
        """The groups that are held out have no fitted frailty, so they count as typical."""
        found = super().candidate(purpose)
        return replace(found, refit=partial(_for_new_groups, found.refit))

    def at_time(self, time: float, which: str, random: bool = True) -> View[Any]:
        predictor = self.predictor if random else self.predictor.without_groups()
        fit = replace(self.fit, predictor=self._predictor_at(predictor, time, which))
        parts = (fit, self.record, self.origin, self.saved, self.result_type)
        return AtTimeView(*parts, fitted=self, time=time)

    def notes_at(self, time: float) -> list[Note]:
        return follow_up_notes(self.design, self.baseline, time)

    def absolute(self) -> tuple[View[Any], str]:
        time = self.typical_time
        return self.at_time(time, "mean"), f" at {self.time_name} = {time:g}"

    @property
    def settable_design(self) -> Design:
        return with_strata(self.design) if self.design.strata else self.design

    def curve_times(self, count: int) -> tuple[Floats, bool]:
        """Every step of the baseline if they are few. The ends of follow-up count too."""
        timeline = self.timeline
        ends = np.unique(timeline.times[timeline.bounds[1:] - 1])
        times = np.unique(np.r_[0, timeline.times[timeline.weights[:, EVENT] > 0], ends])
        if len(times) <= count:
            return times, True
        # Some go by rank, where the curve is steep, and some by time, where events are rare.
        even = np.searchsorted(times, np.linspace(0, times[-1], count // 2))
        ranks = np.linspace(0, len(times) - 1, count // 2).astype(np.intp)
        return np.union1d(times[np.r_[even, ranks]], ends[:MOST_ENDS]), False

    def schoenfeld(self, purpose: str) -> tuple[Mask, Floats]:
        """Which rows have the event, and the (rows, columns) residuals, of which theirs count."""
        solution = self.risk_solution(purpose)
        contrasts, means = self.design.layout.coding.contrasts, solution.hazards.mean_rows
        statuses = solution.hazards.timeline.statuses

        def of_batch(batch: Any) -> Floats:
            gaps = batch.x.expanded() - means[batch.y.ends // statuses].T
            return np.vstack([batch.y.events, contrasts.T @ gaps[: contrasts.shape[0]]])

        found = solution.per_row(of_batch, purpose)
        return found[0] > 0, found[1:].T

    def drift_plots(self, terms: Any = None) -> list[SchoenfeldPlot]:
        """The plots of these terms' coefficients over time."""
        solution = self.risk_solution(purpose := "plot_diagnostics()")
        (events, residuals), encoded = self.schoenfeld(purpose), solution.rows.encoded(purpose)
        times, piece = np.asarray(encoded.y)[events, STOP], encoded.piece
        counts, weights = (weighted(1.0 * events, w)[events] for w in (piece.counts, piece.weights))
        clock = event_shares(solution.rows, times)
        root = solution.basis.to_params @ solution.inverse_root
        found = Events(times, clock, counts, weights, residuals[events], root)
        return schoenfeld_plots(self, found, terms)

    def chances(  # type: ignore[override]
        self,
        data: Any,
        times: Floats,
        which: str,
        unseen: str = "raise",
        offset: Any = None,
        random: bool | None = None,
    ) -> pd.DataFrame:
        check_choice("random", random, (None, True, False))
        predictor = self.predictor.without_groups() if random is False else self.predictor
        predictor, data = with_new_offsets(predictor, data, offset, None)
        if data is None:
            data = self.rows("predict() without data").sample.as_source("predict() without data")
        first = self._predictor_at(predictor, 0.0, which)
        rows, index = read_new(first, data, "predict(times=)", unseen)
        strata = np.zeros(rows.size, np.intp)
        if rows.encoded is not None and self.design.strata:
            strata[rows.encoded.piece.places] = rows.encoded.members[0][1]
        beyond = (self.baseline.ends[strata] < times.max()).any()
        warn(*rows.notes(), *(self.notes_at(times.max()) if beyond else ()))
        logs = np.array([self.baseline.at(time) for time in times])
        zero = replace(first, constant=0.0, effects=_without_logs(first, len(logs.T)))
        chances = first.family.mean(rows.linear(zero) + logs[:, strata])
        return pd.DataFrame(chances.T, index, pd.Index(times, name="time"))

    def _predictor_at(self, predictor: Predictor, time: float, which: str) -> Any:
        competing = cast(RelativeRisk, self.family).kind == "fine_gray"
        risk = competing if which == "mean" else which == "risk"
        return predictor_at(predictor, self.baseline, time, risk)


def _for_new_groups(refit: Any, sample: Sample) -> tuple[Predictor, tuple[Note, ...]]:
    predictor, notes = refit(sample)
    return predictor.without_groups(), notes


def _without_logs(predictor: Predictor, strata: int) -> Any:
    effects: Any = predictor.effects
    if predictor.design.strata is None:
        return effects
    return replace(effects, values=np.r_[np.zeros(strata), effects.values[strata:]])


class HazardsResult(TimesResult[Any], PartialResult):
    """A fitted model of hazards that are proportional to a baseline."""

    _view_type = HazardsView
    _view: HazardsView
    _needs = "a model of proportional hazards, such as coxph"

    @property
    def resid(self) -> pd.Series:
        """The martingale residuals: each row's event, less the number that was expected of it."""
        return self._by_row(self._martingale("resid")[1])

    resid_martingale = resid

    @property
    def resid_deviance(self) -> pd.Series:
        """The same, made more nearly symmetric."""
        events, residuals = self._martingale("resid_deviance")
        logs = np.log(np.where(events > 0, events - residuals, 1))
        return self._by_row(np.sign(residuals) * np.sqrt((-2 * (residuals + logs)).clip(0)))

    @property
    def resid_schoenfeld(self) -> pd.DataFrame:
        """For each row with the event, its columns less the mean of those at risk then."""
        events, residuals = self._view.schoenfeld("resid_schoenfeld")
        index = self._view.rows("").sample.index("")
        return pd.DataFrame(residuals, index, self._view.columns)[events]

    def plot_diagnostics(self, terms: Any = None, *, ax: Any = None) -> Any:
        """Plot each coefficient over time, as R's `plot.cox.zph` does, and return the Figure.

        The points are the scaled Schoenfeld residuals. Their smooth is level if the hazards are
        proportional. Time is stretched so that the events are about evenly spread.

        Parameters
        ----------
        terms : str or list, optional
            Terms or columns. By default all, or the twelve columns that drift most.
        ax : matplotlib Axes, or several, optional
            With fewer axes than panels, the first panels are drawn.
        """
        return show_panels(self._view.drift_plots(terms), ax)

    def _plots(self) -> PlotMakers:
        return super()._plots() | {"Coefficients over time": self._view.drift_plots}

    def _martingale(self, purpose: str) -> Floats:
        solution = self._view.risk_solution(purpose)
        of_batch = partial(martingale_residuals, solution.hazards.exposure(), solution.raw)
        return solution.per_row(of_batch, purpose)

    def _by_row(self, values: Floats) -> pd.Series:
        return pd.Series(values, self._view.rows("").sample.index(""))

    def _facts(self) -> dict[str, str]:
        return event_facts(self._view.design) | self._view.family.settings | super()._facts()
