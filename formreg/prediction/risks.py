"""A binary classifier's risks beside the outcomes, whether from a fit or from held-out folds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, FormregError, check_share
from formreg.data.units import Units
from formreg.design.response import Response
from formreg.metrics.risk import (
    are_whole,
    at_thresholds,
    auc_by_units,
    calibration_line,
    counts_between,
    critical,
    delong,
    log_odds_of,
    wald_table,
)
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.sketch import Sketch
from formreg.prediction.scoring import Forecast, scored, spread_near_one

INTERVAL = "An interval that allows for the fit's errors"
# Takes the rows' risks and their (2, rows) weights as non-events and events. Its result adds.
Summarise = Callable[[Floats, Floats], Any]


@dataclass(frozen=True)
class Sampling:
    """What the standard errors of a score depend on, beside the rows.

    `uncounted` is true if the rows have weights that do not count trials, and `clustered` if
    the independent units are other than single trials.
    """

    probabilistic: bool = True
    uncounted: bool = False
    clustered: bool = False


@dataclass(frozen=True)
class Risks:
    """Predicted risks, which `over` summarises. Each row is among them `repeats` times.

    Unless `exact`, near risks share a bin in the AUC and the calibration, which bounds the memory.
    If the sampling is clustered, `units` has those of the rows in order, or why there are none.
    """

    over: Callable[[Summarise], Any]
    sampling: Sampling
    exact: bool = True
    repeats: int = 1
    units: Units | str = "An interval needs independent units, and these are not known."

    def threshold_table(self, thresholds: Any) -> pd.DataFrame:
        return at_thresholds(
            thresholds, lambda ordered: self.over(partial(counts_between, ordered)) / self.repeats
        )

    def auc_interval(self, alpha: float) -> tuple[float, float]:
        check_share("alpha", alpha)
        if self.sampling.clustered:
            risks, outcomes, units = self._by_units()
            (auc, error), df = auc_by_units(risks, outcomes, units), _df(units, outcomes)
        else:
            (auc, error), df = delong(self._counted("auc_interval()", spread_near_one)[1]), np.inf
        low, high = np.clip(auc + np.array([-1, 1]) * critical(alpha, df) * error, 0, 1)
        return float(low), float(high)

    def calibration(self, alpha: float) -> pd.DataFrame:
        check_share("alpha", alpha)
        if not self.sampling.probabilistic:
            raise FormregError("calibration() needs probabilities, and this model gives scores.")
        if self.sampling.clustered:
            risks, outcomes, units = self._by_units()
            (line, notes), df = (
                calibration_line(log_odds_of(risks), outcomes, units),
                _df(units, outcomes),
            )
            notes.append(f"The errors are robust, with t on {df:,.0f} degrees of freedom.")
        else:
            (line, notes), df = (
                calibration_line(*self._counted("calibration()", log_odds_of)),
                np.inf,
            )
        table = wald_table(["intercept", "slope"], line, alpha, df=df)
        text = "Calibrated risks have intercept 0 and slope 1. Each p-value tests against 0."
        if np.isfinite(p_value := wald_table(["slope"], line[1:], alpha, 1, df)["p_value"][0]):
            text += f" Against a slope of 1, p = {p_value:.2g}."
        table.attrs["notes"] = (text, *notes)
        return table

    def _counted(self, purpose: str, scale: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
        """The sorted risks on another scale, with the numbers of non-events and events at each."""
        sketch = self.over(partial(_sketch, scale, self.exact))
        if self.sampling.uncounted or not are_whole(sketch.weights):
            raise DataError(
                f"{purpose} needs whole numbers of events and non-events for its standard errors, "
                "and these rows' weights or proportions are not counts. Give counts as "
                "freq_weights, or as cbind(successes, failures)."
            )
        return sketch.points(), sketch.weights.round() / self.repeats

    def _by_units(self) -> tuple[Floats, Floats, Units]:
        """The rows by rising risk, with their units."""
        if isinstance(self.units, str):
            raise DataError(self.units)
        rows = self.over(HeldOut)
        if len(rows.risks) != len(self.units.codes):
            raise DataError("Some of these rows have no estimable prediction. Leave them out.")
        order = np.argsort(rows.risks)
        return rows.risks[order], rows.outcomes[:, order], self.units.take(order)


def _df(units: Units, outcomes: Floats) -> float:
    """Uneven units count as fewer, and so do those that have few of the rarer class."""
    effective = units.effective(outcomes.T).min() - 1
    return float(max(min(units.df, effective), 1))


@dataclass(frozen=True)
class HeldOut:
    """The risks and outcomes that a cross-validation keeps. Each repeat adds its rows."""

    risks: Floats
    outcomes: Floats

    def __add__(self, other: HeldOut) -> HeldOut:
        return HeldOut(np.r_[self.risks, other.risks], np.c_[self.outcomes, other.outcomes])

    def __call__(self, summarise: Summarise) -> Any:
        return summarise(self.risks, self.outcomes)


def units_or_cause(find: Callable[[], Units]) -> Units | str:
    """Only an interval needs the units, so the lack of them is no error until then."""
    try:
        return find()
    except DataError as error:
        return str(error)


def of_forecast(
    response: Response, summarise: Summarise, forecast: Forecast, weights: Floats | None
) -> Any:
    """Summarise the event's risks and outcomes in a forecast."""
    (actual,), (risks,) = scored(response, forecast)
    return summarise(risks, weighted(np.stack([1 - actual, actual]), weights))


def _sketch(
    scale: Callable[[Floats], Floats], exact: bool, risks: Floats, outcomes: Floats
) -> Sketch:
    return Sketch.of(scale(risks), outcomes, exact)
