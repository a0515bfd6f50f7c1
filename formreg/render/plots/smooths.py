"""A smooth as curves with their bands, or as the contours of a surface."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from formreg.base.extras import require
from formreg.numerics.arrays import Floats
from formreg.render.plots import canvas, overlay
from formreg.render.plots.canvas import Caption
from formreg.render.plots.effect import draw_curve

RUG = 0.025  # the height of a mark, as a share of the axes'


class Curve(NamedTuple):
    """`values` has a row of an estimate and its limits at each `x`. `rug` is where the data lie."""

    name: str
    x: Floats
    values: Floats
    rug: Floats


@dataclass(frozen=True)
class CurvePlot:
    """One smooth, or one for each level of `by`."""

    caption: Caption
    variable: str
    scale: str
    curves: tuple[Curve, ...]
    by: str = ""

    @property
    def size(self) -> tuple[float, float]:
        return canvas.size_with_legend([curve.name for curve in self.curves] if self.by else [])

    def draw(self, ax: Any) -> None:
        handles, styles = [], list(islice(overlay.free_styles(ax), len(self.curves)))
        for at, (curve, style) in enumerate(zip(self.curves, styles, strict=True)):
            colour = canvas.colour(style)
            handles += draw_curve(ax, curve.x, curve.values, colour, style)
            look = {"linewidth": 0.5, "alpha": 0.5 if len(curve.rug) <= 500 else 0.2}
            below = ax.get_xaxis_transform()
            ax.vlines(curve.rug, at * RUG, (at + 1) * RUG, colour, transform=below, **look)
        ax.axhline(0, **canvas.GUIDE)
        self._frame(ax)
        ax.locator_params(axis="x", nbins=6)
        canvas.name_axes(ax, self.variable, self.scale)
        if self.by:
            canvas.add_legend(ax, handles, [curve.name for curve in self.curves], self.by)

    def _frame(self, ax: Any) -> None:
        """Keep zero in view, and leave room for the rugs under the bands."""
        heights = np.concatenate([[0], *(curve.values.ravel() for curve in self.curves)])
        low, high = np.nanmin(heights), np.nanmax(heights)
        rugs, span = RUG * sum(len(curve.rug) > 0 for curve in self.curves), high - low or 1
        overlay.cover(ax, "y", low - span * (0.05 + 1.3 * rugs), high + span * 0.05)


@dataclass(frozen=True)
class SurfacePlot:
    """`heights` has a column for each `x`, and is NaN far from the (2, rows) `points`."""

    caption: Caption
    variables: tuple[str, ...]
    scale: str
    x: Floats
    y: Floats
    heights: Floats
    points: Floats
    size: tuple[float, float] = canvas.SIZE

    def draw(self, ax: Any) -> None:
        heights = np.ma.masked_invalid(self.heights)
        locator = require("matplotlib.ticker", "report").MaxNLocator(10, steps=[1, 2, 2.5, 5, 10])
        levels = locator.tick_values(heights.min(), heights.max())
        surface, reach = (self.x, self.y, heights, levels), np.abs(levels).max()
        filled = ax.contourf(*surface, cmap="RdBu_r", vmin=-1.2 * reach, vmax=1.2 * reach)
        # Negative contours are dashed, which tells the two sides apart in grey print.
        ax.contour(*surface, colors=canvas.GREY, linewidths=0.5)
        ax.scatter(*self.points, 3, "black", alpha=0.3, linewidths=0)
        bar = ax.figure.colorbar(filled, ax=ax)
        bar.set_label(canvas.escaped(canvas.wrapped(self.scale, 34)), **canvas.ESCAPED)
        canvas.name_axes(ax, *self.variables)
