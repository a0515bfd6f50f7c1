"""What every regression of times to an event adds: its answers at chosen times."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, FormregError, warn
from formreg.fitting.fit import Details
from formreg.fitting.hints import hinting
from formreg.inference.estimates import led_by
from formreg.inference.intervals import SIDES, Prediction, pooled_prediction
from formreg.models.survival.asked import CHANCES, checked_times, checked_which
from formreg.models.survival.showing.members import TimesPlots
from formreg.models.survival.view import TimesView
from formreg.numerics.arrays import Floats
from formreg.prediction.predictor import Labelled
from formreg.results.asking.predicting import with_own_predictions
from formreg.results.inferential import InferentialResult
from formreg.results.showing.report import PlotMakers


class TimesPrediction(Prediction):
    """The predictions at each of several times, side by side."""

    _each: Sequence[Prediction]
    _times: pd.Index

    def __init__(self, each: Sequence[Prediction], times: Floats) -> None:
        vars(self).update(_each=each, _times=pd.Index(times, name="time"))

    @property
    def predicted_mean(self) -> Any:
        """The predictions, shaped like `predict()`. Also `predicted`."""
        return self._beside([own.predicted for own in self._each])

    @property
    def se_mean(self) -> Any:
        """Their standard errors. Also `se`."""
        return self._beside([own.se for own in self._each])

    predicted = predicted_mean
    se = se_mean

    def conf_int(self, alpha: float = 0.05, *, obs: bool = False) -> pd.DataFrame:
        """The `lower` and `upper` 1 − alpha limits, each with a column for each time."""
        limits = [own.conf_int(alpha, obs=obs).clip(0, 1) for own in self._each]
        sides = {side: self._beside([own[side] for own in limits]) for side in SIDES}
        return pd.concat(sides, axis=1)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """`predicted`, `se`, `ci_lower` and `ci_upper`, each with a column for each time."""
        limits = self.conf_int(alpha)
        ends = {f"ci_{side}": limits[side] for side in SIDES}
        return pd.concat({"predicted": self.predicted, "se": self.se} | ends, axis=1)

    def _pooled_with(self, others: Sequence[Any], df_resid: float) -> Prediction:
        by_time = zip(self._each, *(own._each for own in others), strict=True)
        each = [pooled_prediction(at_time, df_resid) for at_time in by_time]
        return TimesPrediction(each, self._times.to_numpy())

    def _beside(self, columns: Sequence[pd.Series]) -> pd.DataFrame:
        return pd.DataFrame(np.transpose(columns), columns[0].index, self._times)


class TimesResult(TimesPlots[Details], InferentialResult[Details]):
    """A fitted regression of times to an event."""

    _view: TimesView[Details]
    _needs = "a regression of times to an event"
    _prediction_heading = "predicted"

    @property
    def concordance(self) -> float:
        """Harrell's share of the comparable pairs in which the higher risk had the event first."""
        if self._view.origin is not None:
            self._view.rows("concordance").sample.piece("concordance")
        return float(self._view.metrics.get("concordance", np.nan))

    @hinting
    def predict(self, data: Any = None, *, times: Any = None, **options: Any) -> Labelled:
        """Predict the chance of survival to some times, or else the model's usual number.

        Parameters
        ----------
        data : DataFrame, dict or Series, optional
            New rows. By default, the fitted rows.
        times : number or list of numbers, optional
            Without them, `coxph` and `finegray` give the hazard ratio to a row whose columns are
            all zero, and `survreg` gives the median time.
        **options
            `which` is "mean", "survival", "risk" or "linear". The risk is one less the survival.
            By default `finegray` gives the risk, which is its cumulative incidence, and the others
            the survival. `unseen`, `offset` and `random` are as for any model, or a mixed one.

        Returns
        -------
        Series or DataFrame
            With `times`, a column for each.
        """
        if times is None:
            return super().predict(data, **_untimed(options))
        at, which = checked_times(times), checked_which(options.pop("which", "mean"))
        if (found := self._view.chances(data, at, which, **options)) is not None:
            return found
        columns = [super(TimesResult, self._at(t, which)).predict(data, **options) for t in at]
        if not isinstance(columns[0], pd.Series):
            raise DataError("predict(times=) needs rows in memory. Pass a pandas DataFrame.")
        return pd.DataFrame(np.transpose(columns), columns[0].index, pd.Index(at, name="time"))

    def get_prediction(self, data: Any = None, *, times: Any = None, **options: Any) -> Prediction:
        """Predict with standard errors and intervals, which allow for those of the baseline.

        The arguments are those of `predict`, but a mixed `survreg` always predicts for an average
        group, and takes no `random`. With `times`, each frame has a column for each.
        """
        if times is None:
            return super().get_prediction(data, **_untimed(options))
        at, which = checked_times(times), checked_which(options.pop("which", "mean"))
        each = [super(TimesResult, self._at(t, which)).get_prediction(data, **options) for t in at]
        return TimesPrediction(each, at)

    def marginal_predictions(
        self, variables: Any, *, times: Any = None, **options: Any
    ) -> pd.DataFrame:
        """The adjusted chance of survival, if every fitted row had each value of some variables.

        `times` and `which` are as for `predict`, and the other options as for any model. The
        table starts with a column `time`.
        """

        def ask(result: Self) -> pd.DataFrame:
            return super().marginal_predictions(variables, **options)

        return self._over_times(ask, times, options)

    def marginal_effects(
        self, at: Any = None, *, times: Any = None, **options: Any
    ) -> pd.DataFrame:
        """How the chance of survival to some times changes with each variable, on average.

        `which="risk"` gives risk differences, or risk ratios with `scale="ratio"`. The other
        options are as for any model. The table starts with a column `time`.
        """

        def ask(result: Self) -> pd.DataFrame:
            return super().marginal_effects(at, **options)

        return self._over_times(ask, times, options)

    def plot_effect(
        self, variable: str, by: str | None = None, *, times: Any = None, **options: Any
    ) -> Any:
        """Plot the chance of survival to one time along a variable, and return the Axes.

        With no time in `times`, `coxph` and `finegray` draw the hazard ratio against a typical
        value, and `survreg` the median time. `which` is as for `predict`, and the other options
        are as for any model.
        """
        if times is None:
            return super().plot_effect(variable, by, **_untimed(options))
        time, *others = checked_times(times)
        if others:
            raise FormregError("plot_effect takes one time. For many, use plot_survival().")
        fit = self._at(time, checked_which(options.pop("which", "mean")))
        options.setdefault("label", f"{self._view.time_name} = {time:g}")
        return super(TimesResult, fit).plot_effect(variable, by, **options)

    def augment(self, data: Any = None) -> pd.DataFrame:
        """A copy of `data`, or of the fitted rows, with what `predict` gives as `fitted`.

        The fitted rows also get their martingale residuals, as `resid`.
        """
        return with_own_predictions(self, data)

    def _plots(self) -> PlotMakers:
        return self._times_plots()

    def _over_times(
        self, ask: Callable[[Self], pd.DataFrame], times: Any, options: dict[str, Any]
    ) -> pd.DataFrame:
        if times is None:
            relative = self._view.design.formula.baseline and options.get("scale") != "ratio"
            if relative and _untimed(options).get("which") != "linear":
                raise FormregError(
                    "A hazard is only known relative to others, so its averages mean nothing. For "
                    "the chance of survival, give times=, such as times=[365]."
                )
            return ask(self)
        at, which = checked_times(times), checked_which(options.pop("which", "mean"))
        random = options.get("random") != "zero"
        tables = [ask(self._at(time, which, random)) for time in at]
        parts = [led_by("time", time, own) for time, own in zip(at, tables, strict=True)]
        table = pd.concat(parts, ignore_index=True)
        table.attrs = dict(tables[0].attrs)
        return table

    def _at(self, time: float, which: str, random: bool = True) -> Self:
        warn(*self._view.notes_at(time))
        other = object.__new__(type(self))
        vars(other)["_view"] = self._view.at_time(time, which, random)
        return other

    @property
    def _by_sampling_weights(self) -> bool:
        weighted = "weights" in self._view.record.options and self._view.covariance.robust
        return weighted or super()._by_sampling_weights


def _untimed(options: dict[str, Any]) -> dict[str, Any]:
    """Options that make sense with no time."""
    if options.get("which") in CHANCES[1:]:
        raise FormregError(f"which={options['which']!r} is a chance by some time, so give times=.")
    return options
