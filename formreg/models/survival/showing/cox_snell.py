"""The cumulative hazard that a parametric model gives each row, and what follows from it.

At a row's true time it is exponential with a mean of one. That is Cox and Snell's residual.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from formreg.design.design import Encoded
from formreg.models.survival.curves.steps import Steps, risk_sums
from formreg.models.survival.showing.calibration import groups_of
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.risk_sets.timeline import (
    EVENT,
    START,
    STATUS,
    STOP,
    STRATUM,
    Endings,
    Timeline,
)
from formreg.prediction.predictor import Predictor
from formreg.render.plots import canvas, overlay
from formreg.render.plots.canvas import Caption

MOST_POINTS, BINS = 2000, 10
# The standardised log time at which the cumulative hazard has a value.
STANDARD_AT: dict[str, Callable[[Floats], Floats]] = {
    "weibull": np.log,
    "exponential": np.log,
    "lognormal": lambda hazards: -special.ndtri_exp(-hazards),
    "loglogistic": lambda hazards: hazards + np.log(-np.expm1(-hazards)),
}


@dataclass(frozen=True)
class Lifespans:
    """Rows with the location and the scale of their log times."""

    family: Any
    y: Floats
    linear: Floats
    scale: float

    @classmethod
    def of(cls, predictor: Predictor, encoded: Encoded, scale: float) -> Lifespans:
        return cls(predictor.family, np.asarray(encoded.y), predictor.linear(encoded)[0], scale)

    def hazards(self, column: int) -> Floats:
        """The cumulative hazard at a column of the response."""
        times = self.y[:, column]
        inside = (times > 0) & np.isfinite(times)
        standard = (np.log(np.where(inside, times, 1)) - self.linear) / self.scale
        found = -self.family.base.log_tail(standard, 1.0, 0.0, 1.0)
        return np.where(inside, found, np.where(times == np.inf, np.inf, 0))

    @property
    def martingale(self) -> Floats:
        """The event less the hazard met. For an interval, that hazard is its expected value."""
        exact = self.y[:, STATUS] == EVENT
        found = exact - self.hazards(STOP) + self.hazards(START)
        if self.has_intervals:
            inside = ~exact & np.isfinite(self.y[:, STRATUM])
            widths = (self.hazards(STRATUM) - self.hazards(STOP))[inside]
            found[inside] += 1 / special.exprel(widths)
        return np.asarray(found)

    @property
    def has_intervals(self) -> bool:
        return bool(np.isnan(self.y[:, START]).any())

    def drawn(self, rng: np.random.Generator, rows: Any) -> Floats:
        """An uncensored time for each of some rows, given that it lasted until its entry."""
        hazards = self.hazards(START)[rows] + rng.exponential(size=len(rows))
        standard = STANDARD_AT[self.family.dist](hazards)
        return np.asarray(np.exp(self.linear[rows] + self.scale * standard))


@dataclass(frozen=True)
class ResidualPlot:
    """Points with `margins` about zero, or else a curve of steps along the diagonal."""

    caption: Caption
    x: Floats
    y: Floats
    names: tuple[str, str]
    margins: Floats | None = None
    size: tuple[float, float] = canvas.SIZE

    def draw(self, ax: Any) -> None:
        colour = canvas.colour(next(overlay.free_styles(ax)))
        if self.margins is None:
            ax.plot(self.x, self.y, color=colour, drawstyle="steps-post")
            overlay.diagonal(ax, np.array([0, max(self.x.max(), self.y.max())]))
        else:
            ax.axhline(0, **canvas.GUIDE)
            ax.vlines(self.x, self.y - self.margins, self.y + self.margins, colour, linewidth=1.2)
            ax.plot(self.x, self.y, "o", color=colour, ms=4.5)
        ax.locator_params(axis="x", nbins=6)
        canvas.name_axes(ax, *self.names)


def distribution_plot(rows: Lifespans, counts: Any, weights: Any) -> ResidualPlot:
    """Nelson and Aalen's cumulative hazard of the residuals, which should be the diagonal."""
    y = np.zeros_like(rows.y)
    y[:, START], y[:, STOP], y[:, STATUS] = (
        rows.hazards(START),
        rows.hazards(STOP),
        rows.y[:, STATUS],
    )
    y[:, START] = np.where(y[:, START] > 0, np.minimum(y[:, START], y[:, STOP] - 1e-6), -np.inf)
    timeline = Timeline.of(Endings.of(y, counts, weights, 2))
    hazards = Steps.of(timeline, risk_sums(timeline, y, counts, weights)).hazards[:, 0]
    jumps = np.flatnonzero(hazards)
    # The last steps are long, so thinning spares them.
    jumps = np.union1d(jumps[:: 1 + len(jumps) // MOST_POINTS], jumps[-100:])
    reading = (
        f"If the times are {rows.family.dist}, the curve follows the diagonal. Its upper end rests "
        "on few rows, and wanders."
    )
    x, heights = np.r_[0, timeline.times[jumps]], np.r_[0, hazards.cumsum()[jumps]]
    names = ("Cox-Snell residual", "Cumulative hazard of the residuals")
    return ResidualPlot(Caption("Distribution of the times", reading), x, heights, names)


def location_plot(rows: Lifespans, counts: Any, weights: Any, medians: Floats) -> ResidualPlot:
    """The mean martingale residual in groups of rows with a like prediction."""
    copies, each = (weighted(np.ones(len(medians)), own) for own in (counts, weights))
    bins, residuals = groups_of(medians, each, BINS), rows.martingale
    totals = np.bincount(bins, each)
    x, means = (np.bincount(bins, each * values) / totals for values in (medians, residuals))
    errors = np.sqrt(np.bincount(bins, (each * residuals) ** 2 / copies)) / totals
    reading = (
        "Rows are grouped by their prediction. Above zero, a group had more events than the model "
        "expects. A bend suggests a missing curve or interaction."
    )
    caption = Caption("Residuals and fitted values", reading, "Bars are two standard errors.")
    return ResidualPlot(caption, x, means, ("Median time", "Mean martingale residual"), 2 * errors)
