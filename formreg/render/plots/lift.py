"""The lift chart: observed and predicted means, in bins of the rows sorted by their prediction."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from formreg.numerics.arrays import Floats
from formreg.numerics.sketch import Sketch
from formreg.render.plots import canvas, overlay
from formreg.render.plots.canvas import Caption
from formreg.render.plots.classifier import USUAL_BINS, equal_bins

SERIES = ("Observed", "Predicted")


@dataclass(frozen=True)
class LiftPlot:
    """At each prediction, `totals` has the weight, and the observed and the predicted sum."""

    totals: Sketch
    bins: int
    quantity: str
    remark: str
    label: str | None = None

    @property
    def caption(self) -> Caption:
        reading = (
            "Rows are sorted by their prediction, and cut into groups of equal weight. The steeper "
            "the observed line, the better the model ranks them. Where the lines part, it "
            "predicts too much or too little."
        )
        return Caption("Lift", reading, self.remark)

    @property
    def size(self) -> tuple[float, float]:
        return canvas.size_with_legend(self._names)

    @property
    def _names(self) -> list[str]:
        return canvas.series_names(self.label, SERIES)

    def draw(self, ax: Any) -> None:
        places, observed, predicted = self._means()
        index = next(overlay.free_styles(ax))
        look = {"color": canvas.colour(index), "marker": canvas.marker(index), "ms": 4.5}
        handles = ax.plot(places, observed, "-", linewidth=1.2, **look)
        handles += ax.plot(places, predicted, "--", linewidth=1.2, mfc="white", **look)
        overlay.cover(ax, "x", 0.5, self.bins + 0.5)
        ax.locator_params(axis="x", integer=True, nbins=USUAL_BINS + 1, min_n_ticks=1)
        along = "Decile" if self.bins == USUAL_BINS else "Bin"
        canvas.name_axes(ax, f"{along} of prediction", self.quantity)
        canvas.add_legend(ax, handles, self._names)

    def _means(self) -> Floats:
        """(3, bins): the number of each bin that has rows, and its two means."""
        numbers, bins = equal_bins(self.totals.weights[0], self.bins)
        weights, *sums = (np.bincount(bins, values) for values in self.totals.weights)
        return np.vstack([numbers + 1, sums / weights])
