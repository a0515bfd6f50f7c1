"""Predicted risks by a time against observed ones, which allow for censoring and other causes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from formreg.base.errors import DataError, Note, counted
from formreg.data.gaps import lost_rows
from formreg.data.sample import Sample, no_rows
from formreg.data.units import Units
from formreg.fitting.independence import units_of
from formreg.metrics.calibration_curve import calibration_curve, logit_of_shares
from formreg.metrics.risk import wald_table
from formreg.models.survival.curves.estimates import risks_at
from formreg.models.survival.curves.steps import Steps
from formreg.models.survival.view import TimesView
from formreg.numerics.arrays import Floats, Ints, Mask, weighted
from formreg.numerics.risk_sets.timeline import (
    COMPETING,
    EVENT,
    START,
    STATUS,
    STOP,
    STRATUM,
    Endings,
    Timeline,
)
from formreg.prediction.new_rows import NewRows
from formreg.prediction.scenarios import value_text
from formreg.render.plots import canvas, overlay
from formreg.render.plots.canvas import Caption
from formreg.render.plots.classifier import SQUARE_HEIGHT, curve_remark, equal_bins, point_style

MOST_GROUPS, LEAST_IN_GROUP = 10, 50  # of the groups within which pseudo-values are made
FEWEST_CLUSTERS = 10
NO_ERRORS = (
    f"There are no errors. With related rows they need {FEWEST_CLUSTERS} or more clusters, and a "
    "fit that was not saved."
)


@dataclass(frozen=True)
class Forecasts:
    """The rows with a predicted risk by one time. `known` flags them among all of the sample's."""

    time: float
    risks: Floats
    y: Floats
    counts: Floats
    weights: Floats
    known: Mask

    @classmethod
    def of(cls, view: TimesView[Any], sample: Sample, time: float) -> tuple[Forecasts, list[Note]]:
        if not (tally := sample.tally()).rows:
            raise no_rows(tally)
        piece, predictor = sample.piece("Calibration"), view.at_time(time, "risk").predictor
        rows = NewRows.of_piece(predictor, piece, strict=True, with_response=True)
        assert rows.encoded is not None and rows.encoded.y is not None
        y, risks = rows.encoded.y, predictor.family.mean(predictor.linear(rows.encoded))[0]
        risks = risks if rows.unusable is None else np.where(rows.unusable, np.nan, risks)
        if np.isnan(y[:, START]).any():
            raise DataError("Calibration needs times that are exact or right-censored.")
        if not (known := np.isfinite(risks)).any() or time > y[known, STOP].max():
            raise DataError(f"No row is followed to time {time:g}, so its risk cannot be checked.")
        ones = np.ones(len(y))
        counts, weights = (weighted(ones, own)[known] for own in (piece.counts, piece.weights))
        found = cls(time, risks[known], y[known], counts, weights, known)
        return found, [*lost_rows(tally), *rows.notes()]


def groups_of(values: Floats, weights: Floats, count: int) -> Ints:
    """Each row's group, of about equal weight and in the order of the values. Ties stay in one."""
    codes = np.unique(values, return_inverse=True)[1]
    return equal_bins(np.bincount(codes, weights), count)[1][codes]


def calibration_table(
    view: TimesView[Any], sample: Sample, found: Forecasts, alpha: float
) -> pd.DataFrame:
    """The intercept and the slope of a logit of the pseudo-values on the predicted log-odds."""
    if (found.y[:, START] > 0).any():
        raise DataError(
            "The calibration line needs rows that are followed from time zero. "
            "plot_calibration() allows for late entry."
        )
    outcomes, log_odds = pseudo_values(found), special.logit(found.risks)
    if not (found.y[found.y[:, STOP] <= found.time, STATUS] == EVENT).any():
        raise DataError(f"No row has the event by time {found.time:g}, so nothing is calibrated.")
    usable = np.isfinite(log_odds)
    log_odds, weights, ones = np.where(usable, log_odds, 0), found.weights * usable, usable * 1.0
    lines = ((ones[:, None], log_odds), (np.column_stack([ones, log_odds]), 0.0))
    fits = [_logit(x, offset, outcomes, weights) for x, offset in lines]
    units = _units(view, sample, found.known)
    units = None if units and units.grouped and units.df + 1 < FEWEST_CLUSTERS else units
    pairs = [(last, np.sqrt(units.variance(own)) if units else np.nan) for last, own in fits]
    df = units.df if units and units.grouped else np.inf
    table = wald_table(["intercept", "slope"], pairs, alpha, df=df)
    notes = ["Risks that are right have an intercept of 0 and a slope of 1. The tests are of 0."]
    notes += [NO_ERRORS] * (not units)
    if left_out := int(np.count_nonzero(~usable)):
        notes.append(f"At time {found.time:g}, {counted(left_out, 'risk')} of 0 or 1 is left out.")
    table.attrs["notes"] = tuple(notes)
    return table


def pseudo_values(found: Forecasts) -> Floats:
    """Each row's stand-in for whether it had the event, which is just that if none is censored.

    It is the observed risk, plus the row's influence on it. They are made within groups of like
    risk, so that censoring may depend on the risk. Each group must be followed for long enough.
    """
    most = int(np.clip(found.counts.sum() // LEAST_IN_GROUP, 1, MOST_GROUPS))
    for count in range(most, 0, -1):
        y = found.y.copy()
        y[:, STRATUM] = groups = groups_of(found.risks, found.weights, count)
        statuses = 2 + int(y[:, STATUS].max() >= COMPETING)
        timeline = Timeline.of(Endings.of(y, found.counts, found.weights, statuses))
        steps, ends = Steps.of(timeline, None), timeline.bounds[1:] - 1
        if ((timeline.times[ends] >= found.time) | (steps.survival[ends] == 0)).all():
            break
    slots, status = np.divmod(timeline.places(y).ends, statuses)
    last = timeline.slots_through(groups, np.full(len(y), found.time + timeline.tolerance)) - 1
    begun = last >= timeline.bounds[groups]
    sums = steps.jumps[slots, status, 0] * (slots <= last)[:, None]
    sums -= timeline.through(steps.expected)[np.minimum(slots, last), 0]
    estimates = steps.estimates[last, 0]
    influence = sums[:, 0] - estimates * sums[:, 1]
    values = estimates + np.bincount(groups, found.weights)[groups] * influence
    return np.where(begun, values if steps.competing else 1 - values, 0)


def _logit(x: Floats, offset: Any, outcomes: Floats, weights: Floats) -> tuple[float, Floats]:
    """The last coefficient, and the rows' influence on it. The outcomes may lie outside [0, 1]."""
    if (found := logit_of_shares(x, offset, outcomes, weights)) is None:
        return np.nan, np.full(len(x), np.nan)
    return float(found[0][-1]), found[2][-1]


def _curve(found: Forecasts, related: bool) -> Floats | None:
    """The smooth curve through the pseudo-values, which late entry does not allow."""
    if (found.y[:, START] > 0).any():
        return None
    outcomes = pseudo_values(found)
    curve = calibration_curve(found.risks, outcomes, found.weights, found.counts, robust=True)
    if curve is not None and related:
        curve[2:] = np.nan
    return curve


def _units(view: TimesView[Any], sample: Sample, known: Mask) -> Units | None:
    if not view.sampling(sample).clustered:
        return Units.of_rows(sample.piece("")).take(known)
    return units_of(view.origin, "calibration()", sample).take(known) if view.origin else None


@dataclass(frozen=True)
class RiskCalibrationPlot:
    """For each time, the (4, groups) mean predictions, observed risks and the limits of those."""

    points: dict[str, Floats]
    curves: list[Floats | None]
    remark: str
    label: str | None = None

    @classmethod
    def of(
        cls, view: TimesView[Any], sample: Sample, each: list[Forecasts], bins: int, new: bool
    ) -> RiskCalibrationPlot:
        related = view.sampling(sample).clustered
        points, curves = {}, {}
        for own in each:
            groups = groups_of(own.risks, own.weights, bins)
            means = np.bincount(groups, own.weights * own.risks) / np.bincount(groups, own.weights)
            weights = None if (own.weights == own.counts).all() else own.weights
            observed, _, *limits = risks_at(own.y, groups, own.time, own.counts, weights)
            values = np.array([means, observed, *np.where(related, np.nan, limits)])
            name = f"{view.time_name} = {value_text(own.time)}"
            points[name], curves[name] = values, _curve(own, related)
        competing = any(own.y[:, STATUS].max() >= COMPETING for own in each)
        remarks = ["On the rows given." if new else "On the fitted rows."]
        remarks.append(f"{'Aalen-Johansen' if competing else 'Kaplan-Meier'} estimates,")
        remarks.append(
            "with no intervals, as rows are related." if related else "with 95% intervals."
        )
        if short := sum(int(np.isnan(own[1]).sum()) for own in points.values()):
            remarks.append(f"Left out: {counted(short, 'group')} whose follow-up ends too soon.")
        return cls(points, [*curves.values()], " ".join(remarks) + curve_remark(curves.values()))

    @property
    def caption(self) -> Caption:
        reading = (
            "Rows are grouped by their predicted risk by a time. On the diagonal, what is given "
            "30% happens by then 30% of the time. Below it, the model predicts too much."
        )
        return Caption("Calibration", reading, self.remark)

    @property
    def size(self) -> tuple[float, float]:
        return canvas.size_with_legend(self._names, SQUARE_HEIGHT)

    @property
    def _names(self) -> list[str]:
        return canvas.series_names(self.label, list(self.points))

    def draw(self, ax: Any) -> None:
        handles, intervals = [], []
        series = list(zip(self.curves, overlay.free_styles(ax), strict=False))
        for values, (curve, index) in zip(self.points.values(), series, strict=True):
            style, colour = point_style(curve, index), canvas.colour(index)
            handles += ax.plot(*values[:2], style, color=colour, ms=4.5, linewidth=1.2)
            intervals.append((values[[0, 2, 3]][:, np.isfinite(values[2])], colour))
        overlay.bars(ax, intervals)
        overlay.curves(ax, [(curve, index) for curve, index in series if curve is not None])
        top = np.nanmax(np.hstack(list(self.points.values()))[:2])
        overlay.diagonal(ax, np.array([0, min(1.2 * top, 1) or 1]))
        ax.locator_params(nbins=6)
        canvas.name_axes(ax, "Mean predicted risk", "Observed risk")
        canvas.add_legend(ax, handles, self._names)
