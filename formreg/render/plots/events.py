"""An event study: the estimates of an `i()` term along its levels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from formreg.numerics.arrays import Floats, Mask
from formreg.render.plots import canvas, overlay
from formreg.render.plots.canvas import Caption
from formreg.render.plots.effect import name_levels
from formreg.render.plots.intervals import draw_intervals
from formreg.render.plots.ratio_axis import set_log_scale


@dataclass(frozen=True)
class EventPlot:
    """`values` is (levels, 3): each estimate with its limits, or no effect at a reference."""

    variable: str
    along: Floats | tuple[str, ...]
    values: Floats
    references: Mask
    scale: str
    ratios: bool = False
    remark: str = ""
    label: str | None = None

    @property
    def size(self) -> tuple[float, float]:
        return canvas.size_with_legend(canvas.series_names(self.label, ()))

    @property
    def caption(self) -> Caption:
        null = "one" if self.ratios else "zero"
        reading = (
            f"Each point is the estimate at one {self.variable}, against the reference, which is "
            f"drawn hollow at {null}. Before a treatment starts, the points should lie near {null}."
        )
        title = "Estimates against the reference" if self._start is None else "Event study"
        return Caption(title, reading, self.remark)

    @property
    def _start(self) -> float | None:
        """Where treatment starts, if the levels are times since then: just before zero."""
        if isinstance(self.along, tuple) or 0 not in self.along[~self.references]:
            return None
        before = self.along < 0
        timed = before.any() and before[self.references].all()
        return float(self.along[before].max() / 2) if timed else None

    def draw(self, ax: Any) -> None:
        style, estimated = next(overlay.free_styles(ax)), ~self.references
        estimates = np.where(np.isinf(self.values[:, 0]), np.nan, self.values[:, 0])
        colour = canvas.colour(style)
        places = (
            overlay.places(ax.xaxis, self.along)[0] if isinstance(self.along, tuple) else self.along
        )
        room = 0.5 * np.diff(np.sort(places)).min(initial=np.ptp(places) or 1)
        x = places + overlay.dodges([style], room)[0]
        ax.axhline(1 if self.ratios else 0, **canvas.GUIDE)
        if self._start is not None:
            ax.axvline(self._start, **canvas.GUIDE | {"linestyle": ":"})
        draw_intervals(ax, "y", x[estimated], self.values[estimated], colour, ratios=self.ratios)
        handles = ax.plot(x, estimates, canvas.marker(style), color=colour, ms=4.5)
        ax.scatter(x[self.references], estimates[self.references], 12, "white", zorder=3, lw=0)
        if isinstance(self.along, tuple):
            name_levels(ax, overlay.places(ax.xaxis, self.along)[1])
        else:
            ax.locator_params(axis="x", integer=bool((places % 1 == 0).all()))
        if self.ratios:
            set_log_scale(ax, "y")
        canvas.name_axes(ax, self.variable, self.scale)
        if names := canvas.series_names(self.label, ()):
            canvas.add_legend(ax, handles, names)
