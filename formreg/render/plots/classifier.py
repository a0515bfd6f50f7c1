"""ROC and calibration curves, from the weight of members and non-members at each score."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from formreg.base.errors import DataError
from formreg.metrics.calibration_curve import calibration_curve
from formreg.metrics.risk import are_whole
from formreg.metrics.sums import mean_auc
from formreg.numerics.arrays import Floats, Ints, ratio
from formreg.numerics.sketch import Sketch
from formreg.prediction.risks import Sampling
from formreg.render.plots import canvas, overlay
from formreg.render.plots.canvas import Caption

USUAL_BINS = 10
MOST_POINTS = 2000
MOST_BINS = 2**53  # float64 cannot tell finer shares apart
SQUARE_HEIGHT = 4.0  # the height that makes the axes about square


@dataclass(frozen=True)
class RocPlot:
    """A curve for the event, or for each class against the rest."""

    rankings: dict[str, Sketch]
    remark: str

    @property
    def caption(self) -> Caption:
        reading = (
            "Each point is a threshold. The nearer a curve comes to the top left, the better the "
            "model ranks that class above the rest. The diagonal is guessing."
        )
        return Caption("ROC curve", reading, self.remark)

    @property
    def size(self) -> tuple[float, float]:
        return canvas.size_with_legend(self._names, SQUARE_HEIGHT)

    @property
    def _names(self) -> list[str]:
        return [f"{name} (AUC {mean_auc((curve,)):.3f})" for name, curve in self.rankings.items()]

    def draw(self, ax: Any) -> None:
        handles = []
        for ranking, index in zip(self.rankings.values(), overlay.free_styles(ax), strict=False):
            handles += ax.plot(*_roc(ranking), canvas.dashes(index), color=canvas.colour(index))
        overlay.diagonal(ax, np.array([0, 1]))
        ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        canvas.name_axes(ax, "False positive rate", "True positive rate")
        canvas.add_legend(ax, handles, self._names)


@dataclass(frozen=True)
class CalibrationPlot:
    """The observed share against the mean prediction, in bins of about equal weight and as a curve.

    Each row is in the rankings `repeats` times.
    """

    rankings: dict[str, Sketch]
    remark: str
    bins: int
    sampling: Sampling
    repeats: int = 1

    @property
    def caption(self) -> Caption:
        reading = (
            "Rows are grouped by their prediction. On the diagonal, what is given 30% happens 30% "
            "of the time. Below it, the model predicts too much."
        )
        intervals = "No intervals, as the weights or proportions are not counts."
        if self._counted:
            intervals = "95% Wilson intervals."
        elif self.sampling.clustered:
            intervals = "No intervals, as the rows are not independent trials."
        curve = curve_remark(self._curves)
        return Caption("Calibration", reading, f"{self.remark} {intervals}{curve}")

    @cached_property
    def _curves(self) -> list[Floats | None]:
        return [self._curve(ranking) for ranking in self.rankings.values()]

    def _curve(self, ranking: Sketch) -> Floats | None:
        if not self.sampling.probabilistic:
            return None
        totals = ranking.weights.sum(axis=0)
        shares, counts = ratio(ranking.weights[1], totals), totals / self.repeats
        if self.sampling.uncounted:  # only the ratios of such weights mean anything
            counts = totals * totals.sum() / (totals @ totals)
        curve = calibration_curve(ranking.points(), shares, counts, counts)
        if curve is not None and not self._counted:
            curve[2:] = np.nan
        return curve

    @property
    def _counted(self) -> bool:
        whole = all(are_whole(ranking.weights) for ranking in self.rankings.values())
        return whole and not (self.sampling.uncounted or self.sampling.clustered)

    @property
    def size(self) -> tuple[float, float]:
        return canvas.size_with_legend(list(self.rankings), SQUARE_HEIGHT)

    def draw(self, ax: Any) -> None:
        handles, intervals, drawn, counted = [], [], [], self._counted
        series = list(zip(self._curves, overlay.free_styles(ax), strict=False))
        for ranking, (curve, index) in zip(self.rankings.values(), series, strict=True):
            scores, shares, totals = _binned(ranking, self.bins)
            style, colour = point_style(curve, index), canvas.colour(index)
            handles += ax.plot(scores, shares, style, color=colour, ms=4.5, linewidth=1.2)
            drawn += [scores, shares] + ([] if curve is None else [curve[0]])
            if counted:
                ends = _wilson(shares, totals / self.repeats)
                intervals.append((np.vstack([scores, ends]), colour))
        overlay.bars(ax, intervals)
        overlay.curves(ax, [(curve, index) for curve, index in series if curve is not None])
        points = np.hstack(drawn)
        limits = np.array([min(points.min(), 0), max(points.max(), min(1.2 * points.max(), 1))])
        overlay.diagonal(ax, limits)
        ax.locator_params(nbins=6)
        scale = "Mean predicted probability" if self.sampling.probabilistic else "Mean score"
        canvas.name_axes(ax, scale, "Observed share")
        canvas.add_legend(ax, handles, list(self.rankings))


def point_style(curve: Floats | None, index: int) -> str:
    """The groups' points are joined only if there is no curve through them."""
    return canvas.marker(index) + canvas.dashes(index) * (curve is None)


def curve_remark(curves: Iterable[Floats | None]) -> str:
    """What any smooth curves are, to follow another remark."""
    if not (drawn := [curve for curve in curves if curve is not None]):
        return ""
    return f" The curve is a spline{', with its 95% band' * bool(np.isfinite(drawn[0]).all())}."


def named_rankings(rankings: dict[str, Sketch], label: str | None) -> dict[str, Sketch]:
    """The rankings under their names in the legend. A label stands in for a lone event's name."""
    names = list(rankings) if label is None or len(rankings) > 1 else []
    return dict(zip(canvas.series_names(label, names), rankings.values(), strict=True))


def one_class() -> DataError:
    """The error for rows that no curve can be drawn from."""
    return DataError("This plot needs rows of at least two classes, and these have one.")


def equal_bins(weights: Floats, count: int) -> tuple[Floats, Ints]:
    """Cut sorted values into bins of about equal weight: the bins in use, and each value's."""
    shares = (np.cumsum(weights) - weights / 2) / weights.sum()
    # Only the bins that hold a value are numbered, as there may be far more bins than rows.
    return np.unique(np.floor(shares * min(count, MOST_BINS)), return_inverse=True)


def _roc(ranking: Sketch) -> Floats:
    """(2, points): the false and true positive rates, thinned evenly along the curve."""
    above = np.c_[np.zeros(2), np.cumsum(ranking.weights[:, ::-1], axis=1)]
    rates: Floats = above / above[:, -1:]
    if rates.shape[1] <= MOST_POINTS:
        return rates
    after = np.searchsorted(rates.sum(axis=0), np.linspace(0, 2, MOST_POINTS // 2)[1:])
    return rates[:, np.unique(np.r_[0, after - 1, after])]  # both ends of a long step are kept


def _binned(ranking: Sketch, count: int) -> Floats:
    """(3, bins): the mean score, the share inside the class, and the weight. Ties share a bin."""
    weights = ranking.weights.sum(axis=0)
    bins = equal_bins(weights, count)[1]
    totals = np.bincount(bins, weights)
    summands = (weights * ranking.points(), ranking.weights[1])
    sums = np.array([np.bincount(bins, values) for values in summands])
    used = totals > 0
    return np.vstack([sums[:, used] / totals[used], totals[used]])


def _wilson(shares: Floats, trials: Floats) -> Floats:
    """(2, shares): Wilson's 95% limits, which have a width even at a share of 0 or 1."""
    prior = special.ndtri(0.975) ** 2 / trials
    margin = np.sqrt(prior * (shares * (1 - shares) + prior / 4))
    return np.asarray((shares + prior / 2 + np.array([-margin, margin])) / (1 + prior))
