"""Each coefficient over time, from the scaled Schoenfeld residuals, as R's `plot.cox.zph`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy

from formreg.base.errors import DataError, FormregError, listed
from formreg.design.layout import term_name
from formreg.models.survival.view import TimesView
from formreg.numerics.arrays import Floats
from formreg.prediction.scenarios import several, value_text
from formreg.render.plots import canvas, overlay
from formreg.render.plots.canvas import Caption
from formreg.results.labels import column_labels

KNOTS, GRID = 4, 40  # those of R's smooth
MOST_POINTS, MOST_PANELS, TICKS = 2000, 12, 6


class Events(NamedTuple):
    """The rows with the event. `root` is that of the coefficients' classical covariance."""

    times: Floats
    clock: Floats
    counts: Floats
    weights: Floats
    residuals: Floats
    root: Floats


@dataclass(frozen=True)
class SchoenfeldPlot:
    """`clock` has each event's place on the axis, and `smooth` is (3, grid) with its limits."""

    name: str
    estimate: float
    clock: Floats
    residuals: Floats
    grid: Floats
    smooth: Floats
    ticks: dict[float, str]
    along: str
    scale: str
    remark: str
    size: tuple[float, float] = canvas.SIZE

    @property
    def caption(self) -> Caption:
        reading = (
            "Each point is an event's scaled Schoenfeld residual, and the curve shows how the "
            "coefficient moves over time. Under proportional hazards it follows the dashed line."
        )
        return Caption(f"{self.name} over time", reading, self.remark)

    def draw(self, ax: Any) -> None:
        style = next(index for index in overlay.free_styles(ax) if index % 2 == 0)
        colour, (middle, low, high) = canvas.colour(style + 1), self.smooth
        size, alpha = (14, 0.5) if len(self.clock) <= 500 else (7, 0.3)
        ax.scatter(self.clock, self.residuals, size, canvas.colour(style), alpha=alpha, lw=0)
        ax.fill_between(self.grid, low, high, color=colour, alpha=0.2, linewidth=0)
        ax.plot(self.grid, middle, color=colour, linewidth=1.8)
        ax.axhline(self.estimate, **canvas.GUIDE)
        canvas.name_ticks(ax.xaxis, list(self.ticks), list(self.ticks.values()))
        canvas.name_axes(ax, self.along, self.scale)


def schoenfeld_plots(view: TimesView[Any], events: Events, terms: Any) -> list[SchoenfeldPlot]:
    """A plot for each column of these terms. Of too many, those that drift most are kept."""
    chosen, (times, clock, counts, weights, residuals, root) = _columns(view, terms), events
    if len(np.unique(times)) < KNOTS:
        raise DataError(f"A coefficient over time needs events at {KNOTS} or more distinct times.")
    spread, estimates = weights.sum() * root @ root.T, view.solved.estimates
    scaled = estimates + residuals @ spread
    grid = np.linspace(clock.min(), clock.max(), GRID)
    smooths, factors = _smoothed(clock, grid, scaled[:, chosen], counts, weights)
    margins = 2 * np.outer(factors, np.sqrt(np.diag(spread))[chosen])
    drifts = np.abs((smooths - estimates[chosen]) / margins).max(axis=0)
    kept = np.sort(np.argsort(-drifts, kind="stable")[:MOST_PANELS])

    remarks = ["The band is two standard errors."]
    remarks += ["It takes the events as independent."] * bool(view.covariance.clusters)
    if len(shown := np.random.default_rng(0).permutation(len(times))[:MOST_POINTS]) < len(times):
        remarks.append(f"{len(shown):,} of {len(times):,} events at random.")
    if len(kept) < len(chosen):
        remarks.append(f"Of {len(chosen):,} columns, the {len(kept)} that drift most are drawn.")
    along = f"{view.time_name} (nonlinear Kaplan-Meier scale)"
    words = (along, f"Log {view.family.ratio_name} ratio", " ".join(remarks))
    labels, ticks = column_labels(view.design), _ticks(clock, times)
    return [
        SchoenfeldPlot(
            labels[chosen[at]].short(),
            float(estimates[chosen[at]]),
            clock[shown],
            scaled[shown, chosen[at]],
            grid,
            smooths[:, at] + np.outer([0, -1, 1], margins[:, at]),
            ticks,
            *words,
        )
        for at in kept
    ]


def _columns(view: TimesView[Any], terms: Any) -> list[int]:
    """The estimated columns among those that are named, by themselves or by their terms."""
    layout = view.design.layout
    spans = {name: [at] for at, name in enumerate(layout.names)}
    spans |= {term_name(term): list(span) for term, span in layout.terms.items()}
    if unknown := [name for name in several(terms) if name not in spans]:
        raise FormregError(f"{listed(unknown)} is not among the terms: {listed(list(spans))}.")
    named = sorted({at for name in several(terms) or spans for at in spans[name]})
    named = [at for at in named if layout.names[at] in view.parameters.terms]  # and so no smooth's
    if not (found := [at for at in named if np.isfinite(view.solved.estimates[at])]):
        raise DataError("plot_diagnostics() needs at least one coefficient.")
    return found


def _smoothed(
    clock: Floats, grid: Floats, values: Floats, counts: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """A natural spline through (events, columns) values, and its errors for a variance of one."""
    places = np.r_[grid, clock.repeat(counts.astype(np.intp))]
    knots = np.unique(np.quantile(places, np.linspace(0, 1, KNOTS)))
    basis = scipy.interpolate.CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    x = basis(clock)
    to_grid = basis(grid) @ np.linalg.pinv(x.T * weights @ x, hermitian=True)
    variances = (to_grid @ (x.T * weights**2 / counts @ x) * to_grid).sum(axis=1)
    return to_grid @ (x.T * weights @ values), np.sqrt(variances)


def _ticks(clock: Floats, times: Floats) -> dict[float, str]:
    """Round times at about even steps of the clock."""
    times, first = np.unique(times, return_index=True)
    even = np.interp(np.linspace(clock.min(), clock.max(), TICKS + 2)[1:-1], clock[first], times)
    marks = np.unique([float(f"{time:.2g}") for time in even])
    marks = marks if len(marks) > 2 else np.unique(even)
    places = np.interp(marks, times, clock[first])
    return {float(at): value_text(float(mark)) for at, mark in zip(places, marks, strict=True)}
