"""A forest plot, between columns of its counts and of its estimates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from formreg.base.extras import require
from formreg.numerics.arrays import Floats
from formreg.render.plots import canvas
from formreg.render.plots.canvas import Caption
from formreg.render.plots.intervals import draw_intervals
from formreg.render.plots.ratio_axis import as_ratios, set_log_scale

TYPE_SIZE, GAP, INDENT, LINE = 8.5, 11, 8, 10.5  # in points
ROW, MARGINS, AXES_WIDTH = 0.2, 1.15, 2.3  # in inches
REACH = 3  # an interval is cut short at so many times the usual one's half, beyond the estimates
INK = "#1A1A1A"


class Line(NamedTuple):
    """A row of the figure. `values` are an estimate and its limits, as logs if they are ratios."""

    cells: tuple[str, ...]
    values: tuple[float, ...] = (np.nan,) * 3
    heads: bool = False


@dataclass(frozen=True)
class ForestPlot:
    """The first line is the overall effect. So many columns as `left` come before the axes."""

    header: tuple[str, ...]
    lines: Sequence[Line]
    left: int
    scale: str
    ratios: bool
    caption: Caption

    @property
    def size(self) -> tuple[float, float]:
        width = AXES_WIDTH + (sum(self._widths) + GAP * len(self._widths)) / 72
        return width + 0.1, MARGINS + ROW * (len(self.lines) + self._header_lines)

    def draw(self, ax: Any) -> None:
        values, places = self._clipped(), np.arange(len(self.lines))
        values = as_ratios(values) if self.ratios else values
        below = np.array([-0.6, len(places) - 0.4])
        ax.plot([int(self.ratios)] * 2, below, color=canvas.GREY, linewidth=0.8, zorder=1)
        if np.isfinite(overall := values[0]).all():
            ax.plot([overall[0]] * 2, [0, below[1]], **canvas.GUIDE)
            ax.fill(overall[[1, 0, 2, 0]], [0, -0.32, 0, 0.32], color=canvas.colour(0), linewidth=0)
        draw_intervals(ax, "x", places[1:], values[1:], INK, ratios=self.ratios)
        ax.scatter(values[1:, 0], places[1:], self._areas(), INK, marker="s", lw=0, zorder=3)
        ax.set_xlim(np.exp(self._limits) if self.ratios else self._limits)
        ax.set_ylim(below[1], below[0] - self._header_lines * LINE / 72 / ROW - 0.2)
        if self.ratios:
            set_log_scale(ax, "x")
        else:
            ax.locator_params(axis="x", nbins=5)
        ax.set_yticks([])
        ax.spines["left"].set_visible(False)
        canvas.name_axes(ax, self.scale, "")
        ax.xaxis.label.set_fontsize(TYPE_SIZE + 0.5)
        ax.tick_params(labelsize=TYPE_SIZE)
        self._write_columns(ax)

    @property
    def _header_lines(self) -> int:
        return max(len(text.splitlines()) for text in self.header)

    @cached_property
    def _values(self) -> Floats:
        return np.array([line.values for line in self.lines])

    @cached_property
    def _limits(self) -> Floats:
        """They hold every estimate and the null, but one vague subgroup cannot squash the rest."""
        values = self._values
        points, halves = np.r_[0, values[:, 0]], (values[:, 2] - values[:, 1]) / 2
        reach = REACH * np.nanmedian(halves) if np.isfinite(halves).any() else 0
        low, high = np.nanmin(np.r_[0, values.ravel()]), np.nanmax(np.r_[0, values.ravel()])
        ends = np.clip([low, high], np.nanmin(points) - reach, np.nanmax(points) + reach)
        if self.ratios and np.ptp(ends) > np.log(4):  # so that there is a tick on each side of 1
            ends = np.array([min(ends[0], -np.log(2)), max(ends[1], np.log(2))])
        return np.asarray(ends + np.array([-0.05, 0.05]) * (np.ptp(ends) or 1))

    def _clipped(self) -> Floats:
        """A limit that is off the axes gets an arrow."""
        low, high = self._limits
        values = np.where(self._values < low, -np.inf, self._values)
        return np.where(values > high, np.inf, values)

    def _areas(self) -> Floats:
        """Each square's area grows with its estimate's precision."""
        precisions = np.nan_to_num(np.diff(self._values[1:, 1:])[:, 0].clip(1e-100) ** -2)
        return np.asarray((60 * precisions / (precisions.max() or 1)).clip(9))

    @cached_property
    def _widths(self) -> list[float]:
        measure = require("matplotlib.textpath", "report").text_to_path
        fonts = require("matplotlib.font_manager", "report").FontProperties

        def width(text: str, bold: bool) -> float:
            font = fonts(size=TYPE_SIZE, weight="bold" if bold else "normal")
            sizes = (
                measure.get_text_width_height_descent(t, font, False) for t in text.split("\n")
            )
            return float(max(size[0] for size in sizes))

        return [
            max(width(top, True), *(width(x.cells[at], x.heads) for x in self.lines))
            + INDENT * (at == 0)
            for at, top in enumerate(self.header)
        ]

    def _write_columns(self, ax: Any) -> None:
        """They lie at fixed distances from the axes, so that they fit at any size of figure."""
        edges = np.cumsum([0, *self._widths]) + GAP * np.arange(len(self._widths) + 1)
        look = {"xycoords": ("axes fraction", "data"), "textcoords": "offset points"}
        look |= {"fontsize": TYPE_SIZE, "annotation_clip": False, **canvas.PLAIN}  # type: ignore[dict-item]
        for at, top in enumerate(self.header):
            side = int(at >= self.left)
            x = edges[at] - edges[self.left] + GAP * side + (self._widths[at] / 2 if at else 0)
            own = {"ha": "center" if at else "left", **look}
            ax.annotate(top, (side, -0.6), (x, 3), va="bottom", weight="bold", **own)
            for place, line in enumerate(self.lines):
                if text := line.cells[at]:
                    offset = (x + INDENT * (at == 0 and not line.heads), 0)
                    weight = "bold" if line.heads and not at else "normal"
                    ax.annotate(text, (side, place), offset, va="center", weight=weight, **own)
        _rule(ax, -0.6, edges[self.left], edges[-1] - edges[self.left])


def _rule(ax: Any, height: float, before: float, after: float) -> None:
    """One line across the axes, which goes on for so many points on each side."""
    offset = require("matplotlib.transforms", "report").offset_copy
    start, end = (
        offset(ax.get_yaxis_transform(), ax.figure.figure, points, 0, "points")
        for points in (-before, after)
    )
    line = {"arrowstyle": "-", "lw": 0.8, "shrinkA": 0, "shrinkB": 0, "color": INK}
    ax.annotate("", (1, height), (0, height), end, start, line, annotation_clip=False)
