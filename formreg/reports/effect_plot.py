"""The prediction as one variable changes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from formreg.numerics.arrays import Array, Floats
from formreg.reports import canvas, overlay
from formreg.reports.canvas import Caption

MOST_TICKS = 25


@dataclass(frozen=True)
class EffectPlot:
    """Predictions along a variable.

    Attributes
    ----------
    along : array, or tuple of str
        Numbers or dates, which get lines, or levels, which get points.
    values : (classes, groups, along, 3) array
        Each prediction with its two limits, which are NaN if there are none.
    classes, groups : tuple of str
        Empty where there is only one.
    stacked : bool
        Whether the classes are ordered, and their probabilities are drawn on top of each other.
    """

    variable: str
    along: Array | tuple[str, ...]
    values: Floats
    classes: tuple[str, ...]
    by: str
    groups: tuple[str, ...]
    scale: str
    probabilities: bool
    remark: str
    stacked: bool = False
    joined: bool = False  # whether lines join the points of levels

    @property
    def caption(self) -> Caption:
        reading = f"What the model predicts as {self.variable} alone changes."
        if self.stacked:
            reading += " The height of each colour is the probability of its class."
        elif np.isfinite(self.values[..., 1]).any():
            marks = "Bars" if isinstance(self.along, tuple) else "Bands"
            reading += f" {marks} show the uncertainty of that average, not the spread of cases."
        return Caption(f"Effect of {self.variable}", reading, self.remark)

    @property
    def size(self) -> tuple[float, float]:
        crowded = isinstance(self.along, tuple) and _crowded(self.along)
        return canvas.size_with_legend(self._names, canvas.SIZE[1] + 0.7 * crowded)

    @property
    def _names(self) -> list[str]:
        if self.classes and self.groups:
            return [f"{name}, {group}" for name in self.classes for group in self.groups]
        return list(self.classes or self.groups)

    def draw(self, ax: Any) -> None:
        handles = self._stack(ax) if self.stacked else self._curves(ax)
        if isinstance(self.along, tuple):
            name_levels(ax, overlay.places(ax.xaxis, self.along)[1])
        elif self.along.dtype.kind == "f":
            ax.locator_params(axis="x", nbins=6)
        else:
            ax.tick_params(axis="x", labelrotation=30, labelsize="small")
        if self.probabilities:
            top = 1 if self.stacked else min(1.1 * np.nanmax(self.values) or 1, 1)
            overlay.cover(ax, "y", -0.02 * top, 1.02 * top)
        canvas.name_axes(ax, self.variable, self.scale)
        if self._names:
            canvas.add_legend(ax, handles, self._names, self.by)

    def _curves(self, ax: Any) -> list[Any]:
        series = list(np.ndindex(self.values.shape[:2]))
        styles = list(islice(overlay.free_styles(ax), len(series)))
        handles = []
        for (class_, group), dodge in zip(series, overlay.dodges(styles, 0.5), strict=True):
            colour = canvas.colour(styles[class_ if self.classes else group])
            style, values = styles[group if self.groups else class_], self.values[class_, group]
            if isinstance(self.along, tuple):
                x = overlay.places(ax.xaxis, self.along)[0] + dodge
                handles += _points(ax, x, values, colour, style)
                if self.joined:
                    ax.plot(x, values[:, 0], canvas.dashes(style), color=colour, linewidth=1)
            else:
                handles += self._line(ax, values, colour, style)
        return handles

    def _stack(self, ax: Any) -> list[Any]:
        shares, handles = self.values[:, 0, :, 0], []
        colours = canvas.graded_colours(len(shares))
        for share, top, colour in zip(shares, shares.cumsum(axis=0), colours, strict=True):
            if isinstance(self.along, tuple):
                x = overlay.places(ax.xaxis, self.along)[0]
                handles.append(ax.bar(x, share, 0.7, top - share, color=colour, edgecolor="white"))
            else:
                handles.append(ax.fill_between(self.along, top - share, top, color=colour))
                ax.plot(self.along, top, color="white", linewidth=0.8)
        return handles

    def _line(self, ax: Any, values: Floats, colour: str, style: int) -> Any:
        prediction, low, high = values.T
        if np.isfinite(low).any():
            ax.fill_between(self.along, low, high, color=colour, alpha=0.18, linewidth=0)
        return ax.plot(self.along, prediction, canvas.dashes(style), color=colour, linewidth=1.8)


def _points(ax: Any, x: Floats, values: Floats, colour: str, style: int) -> Any:
    (prediction, low, high), many = values.T, len(x) > MOST_TICKS
    if (known := np.isfinite(low)).any():
        ax.vlines(x[known], low[known], high[known], colour, linewidth=0.4 if many else 1.5)
    return ax.plot(x, prediction, canvas.marker(style), color=colour, ms=2 if many else 5)


def name_levels(ax: Any, levels: Sequence[str]) -> None:
    """Put the names of levels along the x axis, thinned and turned if there are many."""
    indices, crowded = range(0, len(levels), -(-len(levels) // MOST_TICKS)), _crowded(levels)
    texts = [canvas.wrapped(levels[i], 18 if crowded else 40, 1) for i in indices]
    rotation = {"rotation": 90, "fontsize": "small"} if crowded else {}
    ax.set_xticks(indices, texts, **rotation, **canvas.PLAIN)
    overlay.remember(ax.xaxis, levels)
    ax.set_xlim(-0.5, len(levels) - 0.5)


def _crowded(levels: Sequence[str]) -> bool:
    return len(levels) * max(map(len, levels)) > 40
