"""Draw the balance of the covariates, and the overlap of the propensities."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formreg.causal.adjusted.balance import STAGES
from formreg.numerics.arrays import Floats
from formreg.render.plots import canvas
from formreg.render.plots.canvas import Caption

ACCEPTED = 0.1  # the customary limit of a standardised difference
MOST_COVARIATES = 40
EDGES = np.linspace(0, 1, 41)


@dataclass(frozen=True)
class BalancePlot:
    """`table` is that of `balance()`."""

    table: pd.DataFrame

    @property
    def size(self) -> tuple[float, float]:
        rows = min(len(self.table), MOST_COVARIATES)
        return 1.2 * canvas.SIZE[0], 1.7 + canvas.LINE_HEIGHT * max(rows, 4)

    @property
    def caption(self) -> Caption:
        reading = (
            "Each row is how far the treated differ from the controls, in standard deviations. "
            f"After weighting, it should lie between the dashed lines at ±{ACCEPTED}."
        )
        remark = f"The {MOST_COVARIATES} of {len(self.table)} covariates that differ most."
        return Caption("Balance", reading, remark * (len(self.table) > MOST_COVARIATES))

    def draw(self, ax: Any) -> None:
        largest = self.table.abs().max(axis=1).nlargest(MOST_COVARIATES).index
        shown = self.table.loc[largest].sort_values("before", key=np.abs, kind="stable")
        rows, (before, after) = np.arange(len(shown)), shown[list(STAGES)].to_numpy().T
        ax.axvline(0, **canvas.GUIDE | {"linestyle": "-"})
        for limit in (-ACCEPTED, ACCEPTED):
            ax.axvline(limit, **canvas.GUIDE)
        ax.hlines(rows, before, after, canvas.FAINT, linewidth=1, zorder=1)
        handles = ax.plot(before, rows, "o", color=canvas.colour(1), mfc="white", ms=5)
        handles += ax.plot(after, rows, "o", color=canvas.colour(0), ms=5)
        names = [canvas.wrapped(name, 28, 1) for name in shown.index]
        canvas.name_ticks(ax.yaxis, rows, names, fontsize="small")
        ax.set_ylim(-0.7, len(shown) - 0.3)
        canvas.name_axes(ax, "Standardised difference", "")
        canvas.add_legend(ax, handles, ["Before weighting", "After weighting"])


@dataclass(frozen=True)
class OverlapPlot:
    """`shares` is of the controls and of the treated, in the bins between `EDGES`."""

    shares: Floats
    treatment: str

    size = canvas.size_with_legend(["Treated", "Controls"])

    @property
    def caption(self) -> Caption:
        reading = (
            "The estimated chances of treatment, of the treated above the line and of the controls "
            "below it. Where only one arm has rows, the data hold no comparison."
        )
        return Caption("Overlap", reading)

    def draw(self, ax: Any) -> None:
        look = {"width": EDGES[1], "align": "edge", "edgecolor": "white", "linewidth": 0.4}
        bars = [
            ax.bar(EDGES[:-1], 100 * sign * own, color=canvas.colour(index), **look)[0]
            for index, (sign, own) in enumerate(zip((1, -1), self.shares[::-1], strict=True))
        ]
        ax.axhline(0, **canvas.GUIDE | {"linestyle": "-"})
        ax.set_xlim(0, 1)
        ax.yaxis.set_major_formatter(lambda value, _: f"{abs(value):g}%")
        canvas.name_axes(ax, f"Chance of {self.treatment}", "Share of the arm")
        canvas.add_legend(ax, bars, ["Treated", "Controls"])
