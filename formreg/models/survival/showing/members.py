"""The members that draw and check a regression of times to an event."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from formreg.base import progress
from formreg.base.errors import check_count, check_share, warn
from formreg.data.sample import Sample
from formreg.fitting.fit import Details
from formreg.inference.estimates import led_by
from formreg.models.survival.asked import checked_times, checked_which
from formreg.models.survival.showing.adjusted import survival_plot
from formreg.models.survival.showing.calibration import (
    Forecasts,
    RiskCalibrationPlot,
    calibration_table,
)
from formreg.models.survival.view import TimesView
from formreg.render.options import new_names
from formreg.render.plots.canvas import Plot, show
from formreg.results.asking.classifier import Scored
from formreg.results.showing.effect_plot import MOST_GROUPS
from formreg.results.showing.report import PlotMakers
from formreg.results.view import Viewed

USUAL_BINS = 5  # censoring leaves a group fewer outcomes than a classifier's has
MOST_CURVES, REPORTED_TIMES = 2, 40  # a report's plots of adjusted curves, and the times in each


class TimesPlots(Viewed[Details]):
    _view: TimesView[Details]

    def plot_survival(
        self,
        variable: str | Mapping[str, Any],
        *,
        at: Mapping[str, Any] | None = None,
        times: Any = None,
        which: str = "mean",
        alpha: float = 0.05,
        rename: Mapping[str, str] | None = None,
        label: str | None = None,
        ax: Any = None,
    ) -> Any:
        """Plot `marginal_predictions` over time, with their intervals, and return the Axes.

        Parameters
        ----------
        variable : str or dict
            A predictor or a stratum, with a curve for each level, or for three values of a number.
            A dict chooses the values, as in ``{"age": [50, 70]}``.
        at : dict, optional
            Values to hold other variables at. The rest keep those of the fitted rows.
        times : list of numbers, optional
            Where to compute the curves, which straight lines then join. By default, at each event,
            or where those or the rows are many, at 20 to 200 times across the follow-up.
        which : {"mean", "survival", "risk"}
            As for `predict`.
        alpha, rename, label, ax
            As for `plot_effect`.
        """
        times = None if times is None else checked_times(times)
        with progress.showing("adjusted curves"):
            plot, notes = survival_plot(
                self._view, variable, at, times, checked_which(which), alpha
            )
        plot = plot.renamed(new_names(rename), self._view.design.formula.inputs)
        warn(*notes)
        return show(replace(plot, label=label), ax)

    def calibration(
        self, data: Any = None, *, times: Any = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """The calibration intercept and slope of the risks by some times, ideally 0 and 1.

        They are a classifier's, with a pseudo-value from Kaplan and Meier's or Aalen and Johansen's
        estimate in the place of each row's outcome.

        Parameters
        ----------
        data : DataFrame, optional
            Rows with the response. By default the fitted rows, which flatter the model.
        times : number or list of numbers
        alpha : float

        Returns
        -------
        DataFrame
            `time`, and then the columns of `tidy`, for an `intercept` and a `slope` at each time.
        """
        check_share("alpha", alpha)
        sample, each = self._forecasts(data, times, "calibration()")
        tables = [calibration_table(self._view, sample, own, alpha) for own in each]
        parts = [led_by("time", own.time, one) for own, one in zip(each, tables, strict=True)]
        table = pd.concat(parts, ignore_index=True)
        notes = dict.fromkeys(note for own in tables for note in own.attrs["notes"])
        table.attrs = tables[0].attrs | {"notes": tuple(notes)}
        return table

    def plot_calibration(
        self,
        data: Any = None,
        *,
        times: Any = None,
        bins: int = USUAL_BINS,
        label: str | None = None,
        ax: Any = None,
    ) -> Any:
        """Plot the observed against the predicted risk by some times, and return the Axes.

        Parameters
        ----------
        data, times
            As for `calibration`.
        bins : int
            The rows are sorted by risk, and cut into this many groups of about equal weight.
        label, ax
            As for `plot_effect`.
        """
        check_count("bins", bins, 1)
        sample, each = self._forecasts(data, times, "plot_calibration()")
        plot = RiskCalibrationPlot.of(self._view, sample, each, bins, data is not None)
        return show(replace(plot, label=label), ax)

    def _forecasts(self, data: Any, times: Any, purpose: str) -> tuple[Sample, list[Forecasts]]:
        at = checked_times(times)
        sample = Scored.of(self._view, data, f"{purpose} without data").sample
        found = [Forecasts.of(self._view, sample, float(time)) for time in at]
        notes = [note for time in at for note in self._view.notes_at(time)]
        notes += [note for _, own in found for note in own if data is not None]
        warn(*dict.fromkeys(notes))
        return sample, [own for own, _ in found]

    def _times_plots(self) -> PlotMakers:
        return {
            "Adjusted curves": partial(_reported_curves, self._view),
            "Calibration": partial(_reported_calibration, self._view),
        }


def _reported_curves(view: TimesView[Any]) -> list[Plot]:
    """Those of the first factors, or failing any, of the first number."""
    at_time = view.at_time(view.typical_time, "mean")
    found = {name: v for name, v in at_time.variables.items() if name in at_time.design.readers}
    names = [name for name, v in found.items() if len(v.values) <= MOST_GROUPS]
    names = names or [name for name, v in found.items() if v.continuous][:1]
    return [survival_plot(view, name, most=REPORTED_TIMES)[0] for name in names[:MOST_CURVES]]


def _reported_calibration(view: TimesView[Any]) -> list[Plot]:
    sample = view.rows("This").sample
    found = Forecasts.of(view, sample, view.typical_time)[0]
    return [RiskCalibrationPlot.of(view, sample, [found], USUAL_BINS, False)]
