"""The four diagnostic plots of a regression."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from formreg.errors import counted
from formreg.numerics.arrays import Floats, Mask
from formreg.numerics.sketch import Sketch
from formreg.reports import canvas, overlay
from formreg.reports.canvas import Caption

MOST_QUANTILES = 1000
TREND_BINS, LEAST_IN_BIN = 10, 50
COOKS_DISTANCE = 0.5
FAMILY_READING = (
    "If the family suits the response, the points lie near the line. Ends that bend away from it "
    "mean that the response varies more, or less, than the family allows."
)


@dataclass(frozen=True)
class Residuals:
    """Some of a fit's rows, and the distribution of the standardised residuals of all.

    `random` flags the rows that were drawn at random. The others are the most influential.
    `name` and `along` say what `residuals` and `fitted` are. `linear` is true of least squares.
    """

    fitted: Floats
    residuals: Floats
    standardised: Floats
    leverages: Floats
    counts: Floats
    random: Mask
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
        extra = f", and {others} of the most influential (+)" if others else ""
        return f"{drawn:,} of {counted(self.rows, 'row')} at random{extra}."


@dataclass(frozen=True)
class Panel:
    """One view of the residuals."""

    caption: Caption
    sample: Residuals
    view: Callable[[Any, Residuals, int], None]
    size: tuple[float, float] = canvas.SIZE

    def draw(self, ax: Any) -> None:
        # Colours go in pairs, for points and trend, so that a fit has the same in every panel.
        self.view(ax, self.sample, next(i for i in overlay.free_styles(ax) if i % 2 == 0))
        ax.locator_params(axis="x", nbins=6)


def diagnostic_panels(sample: Residuals) -> list[Panel]:
    """Residuals against fitted values, their quantiles, their spread, and their leverage."""
    readings = (
        "The points should scatter evenly about zero. A bend in the line of local means suggests "
        "a missing curve or interaction.",
        "Points on the line are as a normal distribution would have them. Ends that leave it mean "
        "skew or heavy tails, which matter most in small samples.",
        "A level line means that the errors are equally large throughout. If it slopes, prefer "
        "robust standard errors.",
        "Rows to the right have unusual predictors. If dashed curves (a Cook's distance of "
        f"{COOKS_DISTANCE}) are in view, a row beyond them moves the fit markedly by itself.",
    )
    quantiles = readings[1] if sample.linear else FAMILY_READING
    ranked = f"Quantiles of all {sample.rows:,} rows." if sample.remark else ""
    panels = [
        Panel(
            Caption("Residuals and fitted values", readings[0], sample.remark), sample, _residuals
        ),
        Panel(Caption("Normal quantiles", quantiles, ranked), sample, _quantiles),
        Panel(Caption("Spread of the residuals", readings[2], sample.remark), sample, _spread),
        Panel(Caption("Leverage and influence", readings[3], sample.remark), sample, _leverage),
    ]
    return panels if sample.leverages.any() else panels[:-1]


def _residuals(ax: Any, sample: Residuals, style: int) -> None:
    ax.axhline(0, **canvas.GUIDE)
    _rows(ax, sample, sample.fitted, sample.residuals, style)
    _trend(ax, sample, sample.residuals, style)
    canvas.name_axes(ax, sample.along, sample.name)


def _quantiles(ax: Any, sample: Residuals, style: int) -> None:
    ends = np.cumsum(sample.distribution.weights[0])
    count = round(ends[-1])
    if count <= MOST_QUANTILES:
        ranks = np.arange(count)
    else:  # evenly spaced on the normal scale, so that the tails keep every row
        edge = special.ndtri(0.5 / count)
        ranks = np.unique((special.ndtr(np.linspace(edge, -edge, MOST_QUANTILES)) * count) // 1)
    observed = sample.distribution.points()[np.searchsorted(ends, ranks, side="right")]
    ax.axline((0, 0), slope=1, **canvas.GUIDE)
    _scatter(ax, special.ndtri((ranks + 0.5) / count), observed, style)
    canvas.name_axes(ax, "Normal quantile", sample.standardised_name)


def _spread(ax: Any, sample: Residuals, style: int) -> None:
    roots = np.sqrt(np.abs(sample.standardised))
    _rows(ax, sample, sample.fitted, roots, style)
    _trend(ax, sample, roots, style)
    overlay.cover(ax, "y", 0, 1.05 * roots[np.isfinite(roots)].max(initial=1))
    canvas.name_axes(ax, sample.along, f"√|{sample.standardised_name.lower()}|")


def _leverage(ax: Any, sample: Residuals, style: int) -> None:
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
