"""The plots that check an imputation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formreg.imputation.chained.variables import as_variable
from formreg.imputation.history import Filled
from formreg.numerics.arrays import Floats
from formreg.render.plots import canvas
from formreg.render.plots.canvas import Caption

SIDES = ["Observed", "Imputed"]


@dataclass(frozen=True)
class ChainPlot:
    """The mean of a column's imputed values in each chain, after each round."""

    name: str
    filled: Filled
    size = canvas.SIZE

    @property
    def caption(self) -> Caption:
        reading = "The lines should mingle, with no trend. If they drift, give more iterations."
        return Caption(f"Chains of {self.name}", reading, reading)

    def draw(self, ax: Any) -> None:
        rounds = np.arange(1, self.filled.means.shape[1] + 1)
        ax.plot(rounds, self.filled.means.T, ".-", color=canvas.colour(1), alpha=0.5, linewidth=0.8)
        ax.locator_params(axis="x", integer=True)
        what = "code of the imputed labels" if self.filled.levels else "of the imputed values"
        canvas.name_axes(ax, "Iteration", f"Mean {what}")


@dataclass(frozen=True)
class ValuesPlot:
    """Cumulative distributions, or the shares of `labels`: the observed, then each imputation's."""

    name: str
    values: Sequence[Floats]
    labels: Sequence[str]
    size = canvas.size_with_legend(SIDES)

    @classmethod
    def of(cls, name: str, filled: Filled, each: Sequence[pd.Series]) -> ValuesPlot:
        observed = each[0].iloc[np.setdiff1d(np.arange(len(each[0])), filled.rows)]
        parts = [observed, *(own.iloc[filled.rows] for own in each)]
        if not filled.levels:
            return cls(name, [np.sort(as_variable(name, own).values) for own in parts], ())
        shares = [own.value_counts(normalize=True) for own in parts]
        labels = shares[0].index[shares[0] > 0]
        values = [own.reindex(labels, fill_value=0).to_numpy(float) for own in shares]
        return cls(name, values, list(map(str, labels)))

    @property
    def caption(self) -> Caption:
        reading = "They may differ, as far as the other columns explain which values are missing."
        return Caption(f"Values of {self.name}", reading, reading)

    def draw(self, ax: Any) -> None:
        observed, *imputed = self.values
        lines = [self._line(ax, own, color=canvas.colour(1), alpha=0.4) for own in imputed]
        first = self._line(ax, observed, color=canvas.colour(0), linewidth=2.5, markersize=9)
        if self.labels:
            canvas.name_ticks(ax.xaxis, range(len(self.labels)), self.labels)
            ax.set_xlim(-0.5, len(self.labels) - 0.5)
        canvas.name_axes(ax, self.name, "Share" if self.labels else "Cumulative share")
        canvas.add_legend(ax, [first, lines[0]], SIDES)

    def _line(self, ax: Any, values: Floats, **look: Any) -> Any:
        if self.labels:
            return ax.plot(values, "o", **look)[0]
        shares = np.linspace(0, 1, len(values) + 1)
        return ax.step(np.r_[values[0], values], shares, where="post", **look)[0]
