"""A penalised model's coefficients and held-out loss, along the strength of the penalty."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from formreg.extras import require
from formreg.numerics.arrays import Floats, Ints
from formreg.reports import canvas
from formreg.reports.canvas import Caption
from formreg.reports.summary import Description

MOST_NAMED = 6


@dataclass(frozen=True)
class PathPlot:
    """`path` is shaped (alphas, coefficients), without the intercepts."""

    alphas: Floats
    path: Floats
    labels: tuple[str, ...]
    chosen: int

    @classmethod
    def of(cls, model: Description, alphas: Floats, path: Floats, chosen: int) -> PathPlot:
        prefixes = [f"{name}: " for name in model.classes] or [""]
        texts = np.array([prefix + label.text() for prefix in prefixes for label in model.labels])
        not_intercept = np.tile([bool(label.parts) for label in model.labels], len(prefixes))
        return cls(alphas, path[:, not_intercept], tuple(texts[not_intercept].tolist()), chosen)

    @property
    def caption(self) -> Caption:
        reading = (
            "Each line is a coefficient, in its own units, which shrinks as the penalty grows to "
            "the right. The dashed upright marks the penalty in use."
        )
        named, count = len(self._named), len(self.labels)
        remark = f"The {named} largest of {count:,} are named." if named < count else ""
        return Caption("Coefficient path", reading, remark)

    @property
    def size(self) -> tuple[float, float]:
        return canvas.size_with_legend([self.labels[i] for i in self._named])

    @property
    def _named(self) -> Ints:
        sizes = np.abs(self.path)
        return np.lexsort((-sizes.max(axis=0), -sizes[self.chosen]))[:MOST_NAMED]

    def draw(self, ax: Any) -> None:
        others, handles = np.delete(self.path, self._named, axis=1), []
        lines = [np.c_[self.alphas, values] for values in others.T if values.any()]
        collection = require("matplotlib.collections", "report").LineCollection
        _alpha_axis(ax, self.alphas, self.chosen)
        ax.add_collection(collection(lines, colors=canvas.FAINT, linewidths=0.7, zorder=1))
        for index, i in enumerate(self._named):
            style = canvas.marker(index) if len(self.alphas) == 1 else canvas.dashes(index)
            handles += ax.plot(self.alphas, self.path[:, i], style, color=canvas.colour(index))
        canvas.name_axes(ax, "Penalty (alpha)", "Coefficient")
        if handles:
            canvas.add_legend(ax, handles, [self.labels[i] for i in self._named])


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
        colour, limits = canvas.colour(0), (self.losses - self.errors, self.losses + self.errors)
        ax.plot(self.alphas, self.losses, color=colour)
        ax.fill_between(self.alphas, *limits, color=colour, alpha=0.18, linewidth=0)
        ax.plot(self.alphas[self.chosen], self.losses[self.chosen], "o", color=canvas.colour(1))
        _alpha_axis(ax, self.alphas, self.chosen)
        canvas.name_axes(ax, "Penalty (alpha)", self.scale)


def _alpha_axis(ax: Any, alphas: Floats, chosen: int) -> None:
    if alphas.all():
        ax.set(xscale="log", xlim=(alphas.min() / 1.4, alphas.max() * 1.4))
    elif alphas.any():
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0].min())
    ax.axvline(alphas[chosen], **canvas.GUIDE)
