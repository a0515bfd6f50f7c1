"""The prediction as one variable changes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import islice
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from formreg.numerics.arrays import Array, Floats, Ints
from formreg.prediction.scenarios import value_text
from formreg.render.labels import check_renamed
from formreg.render.phrases import names_in, reworded
from formreg.render.plots import canvas, overlay
from formreg.render.plots.canvas import Caption
from formreg.render.plots.ratio_axis import set_log_scale

MOST_TICKS = 25
MOST_BESIDE = 12  # the classes whose names fit in one column beside their stack
MINUS = "\N{MINUS SIGN}"
BETWEEN_LEVELS = re.compile(f"(, | {MINUS} | / )")  # in the name of a cell or of a contrast


class Observed(NamedTuple):
    """Rows of the data. Along levels, `x` is each row's place among them.

    `groups` is the place of each row's curve, or -1 if it belongs to none.
    """

    x: Array
    y: Floats
    groups: Ints


@dataclass(frozen=True)
class EffectPlot:
    """Predictions along a variable.

    Attributes
    ----------
    along : array, or tuple of str
        Numbers or dates, or else levels.
    values : (classes, groups, along, 3) array
        Each prediction with its two limits, which are NaN if there are none.
    classes, groups : tuple of str
        Empty where there is only one.
    stacked : bool
        Whether the classes are ordered, and their probabilities are drawn on top of each other.
    separate : bool
        Whether numbers or dates get a point each, as levels do, in place of a curve.
    joined : bool
        Whether lines join the points.
    ratios, differences : bool
        Whether the values are those, against some reference. Ratios get a log axis.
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
    separate: bool = False
    joined: bool = False
    label: str | None = None
    observed: Observed | None = None
    ratios: bool = False
    differences: bool = False
    title: str = ""

    def renamed(self, rename: Mapping[str, str], known: Iterable[str] = ()) -> EffectPlot:
        """With new names for variables and levels. The model may have others that are `known`."""
        levels = self.along if isinstance(self.along, tuple) else ()
        texts = (*levels, *self.classes, *self.groups, self.title, self.variable, self.by)
        known = {*known, *texts, *(name for text in texts for name in BETWEEN_LEVELS.split(text))}
        check_renamed(rename, known.union(*map(names_in, (*texts, self.scale, self.remark))))

        def new(text: str) -> str:
            if text in rename or names_in(text):
                return rename.get(text) or reworded(text, rename)
            return "".join(rename.get(name, name) for name in BETWEEN_LEVELS.split(text))

        return replace(
            self,
            variable=new(self.variable),
            along=tuple(map(new, levels)) or self.along,
            classes=tuple(map(new, self.classes)),
            by=new(self.by),
            groups=tuple(map(new, self.groups)),
            scale=reworded(self.scale, rename),
            remark=reworded(self.remark, rename),
            title=new(self.title),
        )

    @property
    def caption(self) -> Caption:
        reading = f"What the model predicts as {self.variable} alone changes."
        if self.ratios or self.differences:
            reading = f"How the prediction at each {self.variable} compares with the reference."
        if self.stacked:
            reading += " The height of each colour is the probability of its class."
        elif np.isfinite(self.values[..., 1]).any():
            marks = "Bars" if self._has_points else "Bands"
            reading += f" {marks} show the uncertainty of that average, not the spread of cases."
        return Caption(self.title or f"Effect of {self.variable}", reading, self.remark)

    @property
    def size(self) -> tuple[float, float]:
        crowded = isinstance(self.along, tuple) and _crowded(self.along)
        height = canvas.SIZE[1] + 0.7 * crowded
        if self._legend_beside:
            return canvas.SIZE[0] + 0.3 + 0.07 * min(max(map(len, self._names)), 40), height
        return canvas.size_with_legend(self._names, height)

    @property
    def _legend_beside(self) -> bool:
        return self.stacked and len(self.classes) <= MOST_BESIDE

    @property
    def _has_points(self) -> bool:
        return self.separate or isinstance(self.along, tuple)

    @property
    def _names(self) -> list[str]:
        crossed = [f"{name}, {group}" for name in self.classes for group in self.groups]
        return canvas.series_names(self.label, crossed or self.classes or self.groups)

    def draw(self, ax: Any) -> None:
        handles = self._stack(ax) if self.stacked else self._curves(ax)
        if isinstance(self.along, tuple):
            name_levels(ax, overlay.places(ax.xaxis, self.along)[1])
        elif self.along.dtype.kind == "f" and self.separate and _far_apart(self.along):
            ax.set_xticks(self.along, list(map(value_text, self.along)))
        elif self.along.dtype.kind == "f":
            ax.locator_params(axis="x", nbins=6, integer=not (self.along % 1).any())
        else:
            ax.tick_params(axis="x", labelrotation=30, labelsize="small")
        if self.ratios:
            ax.axhline(1, **canvas.GUIDE)
            set_log_scale(ax, "y")
        elif self.differences:
            ax.axhline(0, **canvas.GUIDE)
        if self.probabilities:
            top = 1 if self.stacked or self.observed else min(1.1 * np.nanmax(self.values) or 1, 1)
            overlay.cover(ax, "y", -0.02 * top, 1.02 * top)
        canvas.name_axes(ax, self.variable, self.scale)
        if self._legend_beside:  # it reads from the top down, as the stack does
            canvas.add_legend(ax, handles[::-1], self._names[::-1], beside=True)
        elif self._names:
            canvas.add_legend(ax, handles, self._names, self.by)

    def _curves(self, ax: Any) -> list[Any]:
        series = list(np.ndindex(self.values.shape[:2]))
        styles = list(islice(overlay.free_styles(ax), len(series)))
        (places, room), handles = self._places(ax), []
        dodges = overlay.dodges(styles, room)
        if self.observed:
            self._rows(ax, self.observed, places, dodges, styles)
        for (class_, group), dodge in zip(series, dodges, strict=True):
            colour = canvas.colour(styles[class_ if self.classes else group])
            style, values = styles[group if self.groups else class_], self.values[class_, group]
            if not self._has_points:
                handles += draw_curve(ax, self.along, values, colour, style)
                continue
            handles += _points(ax, places + dodge, values, colour, style)
            if self.joined:
                ax.plot(places + dodge, values[:, 0], canvas.dashes(style), color=colour, lw=1)
        return handles

    def _places(self, ax: Any) -> tuple[Array, float]:
        """Where each value lies along the axis, and the room that the series share there."""
        if isinstance(self.along, tuple):
            return overlay.places(ax.xaxis, self.along)[0], 0.5
        ax.xaxis.update_units(self.along)  # dates become numbers, which can be nudged
        places = np.asarray(ax.convert_xunits(self.along), float)
        return places, np.diff(places).min(initial=np.ptp(places) / 10) / 2

    def _rows(
        self, ax: Any, observed: Observed, places: Array, dodges: Floats, styles: list[int]
    ) -> None:
        """The data, faint and behind the predictions. At a level, the rows are spread out."""
        x, y, groups = observed
        if isinstance(self.along, tuple):
            spread = np.random.default_rng(0).uniform(-0.2, 0.2, len(x)) / len(dodges)
            x = places[x] + np.append(dodges, 0)[groups] + spread
        colours = np.array([*map(canvas.colour, styles), canvas.GREY])[groups]
        size, alpha = (12, 0.3) if len(x) <= 500 else (6, 0.15)
        ax.scatter(x, y, size, colours, alpha=alpha, linewidths=0, zorder=0.5)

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


def draw_curve(ax: Any, x: Any, values: Floats, colour: str, style: int) -> Any:
    """Draw (x, 3) estimates and limits as a line in a band, and give the line in a list."""
    prediction, low, high = values.T
    if np.isfinite(low).any():
        ax.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0)
    return ax.plot(x, prediction, canvas.dashes(style), color=colour, linewidth=1.8)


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
    canvas.name_ticks(ax.xaxis, indices, texts, **rotation)
    overlay.remember(ax.xaxis, levels)
    ax.set_xlim(-0.5, len(levels) - 0.5)


def _far_apart(places: Array) -> bool:
    """Whether these are whole numbers, as visits are, with room for a label at each."""
    return not (places % 1).any() and bool(
        np.diff(places).min(initial=np.inf) > np.ptp(places) / 13
    )


def _crowded(levels: Sequence[str]) -> bool:
    return len(levels) * max(map(len, levels)) > 40


def axis_of(values: Sequence[Any], spaced: bool) -> Array | tuple[str, ...]:
    """Numbers or dates, if the values are those and are to keep their spacing. Otherwise names."""
    if spaced and all(isinstance(value, date) for value in values):
        return np.asarray(values, object)
    if spaced and all(isinstance(value, Real) and not isinstance(value, bool) for value in values):
        return np.asarray(values, float)
    return tuple(map(value_text, values))
