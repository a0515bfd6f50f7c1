"""The diagnostic plots of a regression."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from formreg.base.errors import counted
from formreg.numerics.arrays import Floats, Mask
from formreg.numerics.sketch import Sketch, quantiles
from formreg.render.plots import canvas, overlay
from formreg.render.plots.canvas import Caption
from formreg.render.plots.point_labels import label_points

MOST_QUANTILES = 1000
TREND_BINS, LEAST_IN_BIN = 10, 50
COOKS_DISTANCE = 0.5
MOST_NAMED = 3  # as in R
FAMILY_READING = (
    "If the family suits the response, the points lie near the line. Ends that bend away from it "
    "mean that the response varies more, or less, than the family allows."
)


@dataclass(frozen=True)
class Residuals:
    """Some of a fit's rows, and the distribution of the standardised residuals of all.

    `random` flags the rows that were drawn at random. The others are extreme or influential.
    `influence` ranks them as Cook's distance does, and `labels` names them, or is empty.
    `name` and `along` say what `residuals` and `fitted` are. `linear` is true of least squares.
    """

    fitted: Floats
    residuals: Floats
    standardised: Floats
    leverages: Floats
    influence: Floats
    counts: Floats
    random: Mask
    labels: tuple[str, ...]
    distribution: Sketch
    rows: int
    rank: int
    name: str
    along: str
    linear: bool

    @property
    def standardised_name(self) -> str:
        return self.name if self.name == "Quantile residual" else "Standardised residual"

    @property
    def remark(self) -> str:
        if len(self.fitted) == self.rows:
            return ""
        drawn, others = np.count_nonzero(self.random), np.count_nonzero(~self.random)
        extra = f", and {others} extreme or influential (+)" if others else ""
        return f"{drawn:,} of {counted(self.rows, 'row')} at random{extra}."


class Points(NamedTuple):
    """Labelled points. Those with the largest `sizes` are the most extreme."""

    x: Floats
    y: Floats
    sizes: Floats
    labels: Sequence[str]


@dataclass(frozen=True)
class Panel:
    """One view of the residuals or of the random effects.

    A report is passed on to others, so its panels are not `named`: labels may identify people.
    """

    caption: Caption
    view: Callable[[Any, int], Points]
    named: bool = False
    size: tuple[float, float] = canvas.SIZE

    def draw(self, ax: Any) -> None:
        # Colours go in pairs, for points and trend, so that a fit has the same in every panel.
        points = self.view(ax, next(i for i in overlay.free_styles(ax) if i % 2 == 0))
        ax.locator_params(axis="x", nbins=6)
        if self.named and points.labels:
            _name_extremes(ax, points)


def diagnostic_panels(sample: Residuals) -> list[Panel]:
    """Residuals against fitted values, their quantiles, their spread, and their leverage."""
    readings = (
        "The points should scatter evenly about zero. A bend in the line of local means suggests "
        "a missing curve or interaction.",
        "Points on the line are as a normal distribution would have them. Ends that leave it mean "
        "skew or heavy tails, which matter most in small samples.",
        "A level line means that the errors are equally large throughout. If it slopes, transform "
        "the response, or use errors that allow for it: robust ones, or the bootstrap.",
        "Rows to the right have unusual predictors. If dashed curves (a Cook's distance of "
        f"{COOKS_DISTANCE}) are in view, a row beyond them moves the fit markedly by itself.",
    )
    normality = readings[1] if sample.linear else FAMILY_READING
    ranked = f"Quantiles of all {sample.rows:,} rows." if sample.remark else ""
    captions = (
        Caption("Residuals and fitted values", readings[0], sample.remark),
        Caption("Normal quantiles", normality, ranked),
        Caption("Spread of the residuals", readings[2], sample.remark),
        Caption("Leverage and influence", readings[3], sample.remark),
    )
    views = (_residuals, _quantiles, _spread, _leverage)[: 4 if sample.leverages.any() else 3]
    return [
        Panel(caption, partial(view, sample))
        for caption, view in zip(captions, views, strict=False)
    ]


def effects_panel(grouping: str, term: str, labels: Sequence[str], effects: Floats) -> Panel:
    """One random effect of each group, against the quantiles of a normal distribution."""
    reading = (
        "The model takes the groups' effects to be normal, which would put them on the line. A "
        "group far from it may not belong with the others."
    )
    caption = Caption(
        f"Random effects of {grouping}", reading, "All are zero." * (not effects.any())
    )
    return Panel(caption, partial(_effects, term, labels, effects))


def _residuals(sample: Residuals, ax: Any, style: int) -> Points:
    ax.axhline(0, **canvas.GUIDE)
    _rows(ax, sample, sample.fitted, sample.residuals, style)
    _trend(ax, sample, sample.residuals, style)
    canvas.name_axes(ax, sample.along, sample.name)
    return Points(sample.fitted, sample.residuals, np.abs(sample.residuals), sample.labels)


def _quantiles(sample: Residuals, ax: Any, style: int) -> Points:
    values = sample.standardised
    if sample.linear and not sample.leverages.any():  # a mixed model's residuals are shrunken
        _quartile_line(ax, sample.distribution)
    else:
        ax.axline((0, 0), slope=1, **canvas.GUIDE)
    _against_normal(ax, sample.distribution, sample.standardised_name, style)
    return Points(
        _normal_scores(sample.distribution, values), values, np.abs(values), sample.labels
    )


def _effects(term: str, labels: Sequence[str], effects: Floats, ax: Any, style: int) -> Points:
    distribution = Sketch.of(effects, np.ones((1, len(effects))), exact=True)
    _quartile_line(ax, distribution)
    _against_normal(ax, distribution, term, style)
    return Points(_normal_scores(distribution, effects), effects, np.abs(effects), labels)


def _quartile_line(ax: Any, distribution: Sketch) -> None:
    """R's qqline, for values whose spread is not known beforehand."""
    shares = np.array([0.25, 0.75])
    quartiles = quantiles(distribution.points(), distribution.weights[0], shares)
    ax.axline(*np.c_[special.ndtri(shares), quartiles], **canvas.GUIDE)


def _against_normal(ax: Any, distribution: Sketch, name: str, style: int) -> None:
    ends = np.cumsum(distribution.weights[0])
    count = round(ends[-1])
    if count <= MOST_QUANTILES:
        ranks = np.arange(count)
    else:  # evenly spaced on the normal scale, so that the tails keep every row
        edge = special.ndtri(0.5 / count)
        ranks = np.unique((special.ndtr(np.linspace(edge, -edge, MOST_QUANTILES)) * count) // 1)
    observed = distribution.points()[np.searchsorted(ends, ranks, side="right")]
    _scatter(ax, special.ndtri((ranks + 0.5) / count), observed, style)
    canvas.name_axes(ax, "Normal quantile", name)


def _normal_scores(distribution: Sketch, values: Floats) -> Floats:
    """The normal quantile of each value. Of tied values, it is the one furthest from the middle."""
    points, weights = distribution.points(), distribution.weights[0]
    nearest = np.searchsorted((points[1:] + points[:-1]) / 2, values)
    ends = np.cumsum(weights)[nearest]
    ranks = np.where(values > 0, ends - 0.5, ends - weights[nearest] + 0.5)
    return np.asarray(special.ndtri(ranks / weights.sum()))


def _spread(sample: Residuals, ax: Any, style: int) -> Points:
    roots = np.sqrt(np.abs(sample.standardised))
    _rows(ax, sample, sample.fitted, roots, style)
    _trend(ax, sample, roots, style)
    overlay.cover(ax, "y", 0, 1.05 * roots[np.isfinite(roots)].max(initial=1))
    canvas.name_axes(ax, sample.along, f"√|{sample.standardised_name.lower()}|")
    return Points(sample.fitted, roots, roots, sample.labels)


def _leverage(sample: Residuals, ax: Any, style: int) -> Points:
    ax.axhline(0, color=canvas.FAINT, linewidth=0.8, zorder=1)
    _rows(ax, sample, sample.leverages, sample.standardised, style)
    known = np.isfinite(sample.standardised)
    right, heights = 1.08 * sample.leverages[known].max(), np.r_[0, sample.standardised[known]]
    margin = 0.05 * np.ptp(heights) or 1
    overlay.cover(ax, "x", 0, right or 1)
    overlay.cover(ax, "y", heights.min() - margin, heights.max() + margin)
    leverages = np.linspace(0, min(right or 1, 1), 200)[1:]
    limit = np.sqrt(COOKS_DISTANCE * sample.rank * (1 - leverages) / leverages)
    ax.plot(leverages, np.c_[limit, -limit], **canvas.GUIDE)
    ax.ticklabel_format(axis="x", scilimits=(-3, 4))
    canvas.name_axes(ax, "Leverage", sample.standardised_name)
    return Points(sample.leverages, sample.standardised, sample.influence, sample.labels)


def _name_extremes(ax: Any, points: Points) -> None:
    usable = np.flatnonzero(np.isfinite(points.y) & (points.sizes > 0))
    named = usable[np.argsort(-points.sizes[usable], kind="stable")[:MOST_NAMED]]
    texts = {at: canvas.wrapped(points.labels[at], 20, 1) for at in named}
    label_points(ax, np.c_[points.x, points.y], texts)


def _rows(ax: Any, sample: Residuals, x: Floats, y: Floats, style: int) -> None:
    """Plot the rows. Influential ones get their own marker, or they would suggest heavy tails."""
    _scatter(ax, x[sample.random], y[sample.random], style)
    if (others := ~sample.random).any():
        ax.scatter(x[others], y[others], 20, canvas.GREY, marker="+", linewidths=0.9)


def _scatter(ax: Any, x: Floats, y: Floats, style: int) -> None:
    size, alpha = (16, 0.6) if len(x) <= 500 else (8, 0.4)
    ax.scatter(x, y, size, canvas.colour(style), alpha=alpha, linewidths=0)


def _trend(ax: Any, sample: Residuals, values: Floats, style: int) -> None:
    """Local means of the random rows. Rows with one fitted value stay in one bin."""
    usable = sample.random & np.isfinite(values)
    x, y, counts = sample.fitted[usable], values[usable], sample.counts[usable]
    if len(x) < LEAST_IN_BIN:
        return
    count = int(np.clip(len(x) // LEAST_IN_BIN, 3, TREND_BINS))
    rounded = np.round((x - x.min()) / (np.ptp(x) or 1), 9)
    bins = np.searchsorted(np.quantile(rounded, np.arange(1, count) / count), rounded)
    totals, x_sum, y_sum = (np.bincount(bins, counts * v) for v in (1, x, y))
    used, colour = totals > 0, canvas.colour(style + 1)
    ax.plot(x_sum[used] / totals[used], y_sum[used] / totals[used], color=colour, lw=1.8)
