"""Draw effects along event times, cohorts or periods."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formreg.design.bases.contrasts import level_text
from formreg.numerics.arrays import Floats
from formreg.render import numbers
from formreg.render.plots import canvas, overlay
from formreg.render.plots.canvas import Caption
from formreg.render.plots.effect import name_levels

POINTWISE, SIMULTANEOUS = ["conf_low", "conf_high"], ["simultaneous_low", "simultaneous_high"]
READING = (
    "Each point is an effect on the treated. A line is its own interval, and the pale bars hold "
    "all the true effects at once."
)
BEFORE = " The hollow point is the base period. Left of the dotted line, they should be near zero."


@dataclass(frozen=True)
class EffectsPlot:
    """`table` is that of `Effects.tidy`. `start` is the first treated value of `along`, if any."""

    table: pd.DataFrame
    along: str
    title: str
    axis: str
    response: str
    start: Any = None
    label: str | None = None
    legend: bool = True

    @property
    def size(self) -> tuple[float, float]:
        return 1.2 * canvas.SIZE[0], canvas.size_with_legend(self._entries)[1]

    @property
    def caption(self) -> Caption:
        untested = self.table["estimate"].notna() & self.table["conf_low"].isna() & ~self._bases
        remark = "A point with no bar has no valid error." * bool(untested.any())
        return Caption(self.title, READING + BEFORE * (self.start is not None), remark)

    def draw(self, ax: Any) -> None:
        style, places = next(overlay.free_styles(ax)), self._places(ax)
        colour, step = (
            canvas.colour(style),
            np.diff(np.sort(places)).min(initial=np.ptp(places) or 1),
        )
        x, estimates = places + overlay.dodges([style], step)[0], self.table["estimate"].to_numpy()
        ax.axhline(0, **canvas.GUIDE)
        if (treated := self._treated).any():
            ax.axvline(places[treated].min() - step / 2, **canvas.GUIDE | {"linestyle": ":"})
        width = float(np.clip(110 * step / (np.ptp(places) + step), 3, 7))
        band = ax.vlines(x, *self._limits(SIMULTANEOUS), colour, linewidth=width, alpha=0.22)
        bars = ax.vlines(x, *self._limits(POINTWISE), colour, linewidth=1.2)
        [points] = ax.plot(x, estimates, canvas.marker(style), color=colour, ms=4.5)
        ax.scatter(x[self._bases], estimates[self._bases], 12, "white", zorder=3, lw=0)
        canvas.name_axes(ax, self.axis, f"Effect on {self.response}")
        if self.label is not None:
            canvas.add_legend(ax, [points], self._entries)
        elif self.legend and ax.get_legend() is None:
            canvas.add_legend(ax, [bars, band], self._entries)

    @property
    def _entries(self) -> list[str]:
        level = numbers.level(self.table.attrs["conf_alpha"])
        return canvas.series_names(self.label, ()) or [
            f"{level} pointwise",
            f"{level} simultaneous",
        ]

    @property
    def _bases(self) -> Any:
        return ((self.table["estimate"] == 0) & self.table["std_error"].isna()).to_numpy()

    @property
    def _treated(self) -> Any:
        if self.start is None:
            return np.zeros(len(self.table), bool)
        return np.logical_or.accumulate(self.table[self.along] == self.start)

    def _limits(self, columns: list[str]) -> Floats:
        return np.asarray(self.table[columns], float).T

    def _places(self, ax: Any) -> Floats:
        """Numbers stand at their values, and dates or labels in a row. It sets the ticks too."""
        along = self.table[self.along]
        if along.dtype.kind in "iuf":
            ax.locator_params(axis="x", integer=bool((along % 1 == 0).all()), min_n_ticks=1)
            ax.ticklabel_format(axis="x", useOffset=False)
            return np.asarray(along, float)
        places, names = overlay.places(ax.xaxis, period_names(along))
        name_levels(ax, names)
        return places.astype(float)


def period_names(periods: pd.Series) -> list[str]:
    """Dates lose a time of day that is midnight in all of them."""
    return list(periods.astype(str) if periods.dtype.kind == "M" else map(level_text, periods))
