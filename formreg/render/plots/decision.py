"""A decision curve: the net benefit of acting on a risk score, at each threshold."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import FormregError
from formreg.numerics.arrays import Floats
from formreg.prediction.risks import Risks
from formreg.render.plots import canvas, overlay
from formreg.render.plots.canvas import Caption
from formreg.render.plots.classifier import one_class

THRESHOLDS = np.r_[0:20, 20:1000:10] / 1000  # finer near zero, where a rare event's risks are


@dataclass(frozen=True)
class DecisionPlot:
    """`table` is the `threshold_table` at `THRESHOLDS`."""

    table: pd.DataFrame
    name: str
    remark: str

    @classmethod
    def of(cls, risks: Risks, label: str | None, remark: str) -> DecisionPlot:
        if not risks.sampling.probabilistic:
            raise FormregError("A decision curve needs probabilities, and this model gives scores.")
        table = risks.threshold_table(THRESHOLDS)
        if table[["sensitivity", "specificity"]].isna().any(axis=None):
            raise one_class()
        return cls(table, "Model" if label is None else str(label), remark)

    @property
    def caption(self) -> Caption:
        reading = (
            "The model is of use at the thresholds where its curve lies above both treating "
            "everyone and treating no one."
        )
        return Caption("Decision curve", reading, self.remark)

    @property
    def size(self) -> tuple[float, float]:
        return canvas.size_with_legend(["Treat all", "Treat none", self.name])

    def draw(self, ax: Any) -> None:
        table, style = self.table, next(overlay.free_styles(ax))
        thresholds = table.index.to_numpy()
        tp, fp, fn, tn = table[["tp", "fp", "fn", "tn"]].to_numpy().T
        prevalence = (tp + fn)[0] / (tp + fp + fn + tn)[0]
        lines = self._references(ax, thresholds, prevalence)
        look = {"linestyle": canvas.dashes(style), "color": canvas.colour(style), "linewidth": 1.8}
        (curve,) = ax.plot(thresholds, table["net_benefit"].to_numpy(), **look)
        lines[curve] = self.name
        # Past the highest risk no one is treated, and far below zero no one would act.
        overlay.cover(ax, "x", 0, min(1.1 * thresholds[tp + fp > 0].max(initial=0.005), 1))
        overlay.cover(ax, "y", -0.2 * prevalence, 1.08 * prevalence)
        ax.locator_params(axis="x", nbins=6)
        canvas.name_axes(ax, "Threshold probability", "Net benefit")
        canvas.add_legend(ax, list(lines), list(lines.values()))

    def _references(self, ax: Any, thresholds: Floats, prevalence: float) -> dict[Any, str]:
        """The two policies that need no model. Models judged on the same rows share them."""
        everyone, no_one = (prevalence - thresholds) / (1 - thresholds), 0 * thresholds
        first, lines = not overlay.has_line(ax, thresholds, no_one), {}
        if not overlay.has_line(ax, thresholds, everyone):
            (line,) = ax.plot(thresholds, everyone, canvas.GREY if first else canvas.FAINT, lw=1)
            lines[line] = "Treat all" if first else f"Treat all ({self.name})"
        if first:
            (line,) = ax.plot(thresholds, no_one, **canvas.GUIDE)
            lines[line] = "Treat none"
        return lines
