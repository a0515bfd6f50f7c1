"""A penalised model's coefficients and held-out loss, along the strength of the penalty."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from formreg.base.extras import require
from formreg.numerics.arrays import Floats, Ints
from formreg.render.labels import brief_texts
from formreg.render.plots import canvas, overlay
from formreg.render.plots.canvas import Caption
from formreg.render.plots.ratio_axis import set_log_scale
from formreg.render.ranking import standardised
from formreg.render.summary import Description

MOST_NAMED = 6
STEEP = 3  # the ratio of the largest loss to the smallest, above which their axis is logarithmic


@dataclass(frozen=True)
class PathPlot:
    """`path` is shaped (alphas, coefficients), without the intercepts.

    `named` are the places of the largest coefficients, and `measure` says how that is judged.
    """

    alphas: Floats
    path: Floats
    labels: tuple[str, ...]
    chosen: int
    named: Ints
    measure: str

    @classmethod
    def of(
        cls, model: Description, spreads: Floats | None, alphas: Floats, path: Floats, chosen: int
    ) -> PathPlot:
        prefixes = [f"{name}: " for name in model.classes] or [""]
        texts = np.array(
            [prefix + text for prefix in prefixes for text in brief_texts(model.labels)]
        )
        slopes = np.tile([bool(label.parts) for label in model.labels], len(prefixes))
        sizes, measure = standardised(path.reshape(len(path), len(prefixes), -1), spreads)
        sizes = sizes.reshape(path.shape)[:, slopes]
        named = np.lexsort((-sizes.max(axis=0), -sizes[chosen]))[:MOST_NAMED]
        return cls(alphas, path[:, slopes], tuple(texts[slopes].tolist()), chosen, named, measure)

    @property
    def caption(self) -> Caption:
        reading = (
            "Each line is a coefficient, in its own units, which shrinks as the penalty grows to "
            "the right. The dashed upright marks the penalty in use."
        )
        named, count = len(self.named), len(self.labels)
        remark = f"The {named} of {count:,} that are largest {self.measure} are named."
        return Caption("Coefficient path", reading, remark if named < count else "")

    @property
    def size(self) -> tuple[float, float]:
        return canvas.size_with_legend([self.labels[i] for i in self.named])

    def draw(self, ax: Any) -> None:
        others, handles = np.delete(self.path, self.named, axis=1), []
        lines = [np.c_[self.alphas, values] for values in others.T if values.any()]
        collection = require("matplotlib.collections", "report").LineCollection
        _alpha_axis(ax, self.alphas, self.chosen)
        ax.add_collection(collection(lines, colors=canvas.FAINT, linewidths=0.7, zorder=1))
        for i, index in zip(self.named, overlay.free_styles(ax), strict=False):
            style = canvas.marker(index) if len(self.alphas) == 1 else canvas.dashes(index)
            handles += ax.plot(self.alphas, self.path[:, i], style, color=canvas.colour(index))
        canvas.name_axes(ax, "Penalty (alpha)", "Coefficient")
        if handles:
            canvas.add_legend(ax, handles, [self.labels[i] for i in self.named])


@dataclass(frozen=True)
class LossPlot:
    """The held-out loss at each alpha, with its standard error."""

    alphas: Floats
    losses: Floats
    errors: Floats
    chosen: int
    nonzero: int
    scale: str
    size: tuple[float, float] = canvas.SIZE

    @property
    def caption(self) -> Caption:
        reading = (
            "Lower is better, and the band is one standard error. Where the curve is flat, the "
            "choice of penalty hardly matters."
        )
        remark = f"Chosen: alpha = {self.alphas[self.chosen]:.3g}, with {self.nonzero:,} nonzero."
        return Caption("Choice of penalty", reading, remark)

    def draw(self, ax: Any) -> None:
        colour, accent = map(canvas.colour, islice(overlay.free_styles(ax), 2))
        limits = (self.losses - self.errors, self.losses + self.errors)
        ax.plot(self.alphas, self.losses, color=colour)
        ax.fill_between(self.alphas, *limits, color=colour, alpha=0.3, linewidth=0)
        ax.plot(self.alphas[self.chosen], self.losses[self.chosen], "o", color=accent)
        _alpha_axis(ax, self.alphas, self.chosen)
        # The loss of the largest penalties would flatten the band where the choice is made.
        if 0 < STEEP * np.nanmin(limits[0]) < np.nanmax(self.losses):
            set_log_scale(ax, "y")
        canvas.name_axes(ax, "Penalty (alpha)", self.scale)


def _alpha_axis(ax: Any, alphas: Floats, chosen: int) -> None:
    if alphas.all():
        overlay.cover(ax, "x", alphas.min() / 1.4, alphas.max() * 1.4)
        if ax.get_xlim()[0] > 0:  # an earlier plot's limits may reach zero
            ax.set_xscale("log")
    elif alphas.any():
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0].min())
    ax.axvline(alphas[chosen], **canvas.GUIDE)
