"""The groups' random effects in order of size, with their intervals. No group is named."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from formreg.numerics.arrays import Floats
from formreg.render.plots import canvas
from formreg.render.plots.canvas import Caption

FEW, MOST_DRAWN = 30, 400


@dataclass(frozen=True)
class CaterpillarPlot:
    """One effect of each group, with its conditional standard deviation."""

    grouping: str
    term: str
    effects: Floats
    errors: Floats

    @property
    def size(self) -> tuple[float, float]:
        return canvas.SIZE

    @property
    def caption(self) -> Caption:
        reading = (
            "Each point is how far one group lies from the average. A bar that misses zero marks a "
            "group that stands out."
        )
        count = len(self.effects)
        remark = f"{MOST_DRAWN} of {count:,} groups, evenly spread by rank." * (count > MOST_DRAWN)
        return Caption(f"Random effects of {self.grouping}", reading, remark)

    def draw(self, ax: Any) -> None:
        count = len(self.effects)
        ranks = np.unique(np.linspace(0, count - 1, MOST_DRAWN).round().astype(int))
        chosen, few = np.argsort(self.effects, kind="stable")[ranks], count <= FEW
        effects, margins = self.effects[chosen], special.ndtri(0.975) * self.errors[chosen]
        ax.axvline(0, **canvas.GUIDE)
        ax.hlines(
            ranks + 1,
            effects - margins,
            effects + margins,
            canvas.colour(0),
            lw=1.2 if few else 0.3,
        )
        ax.plot(effects, ranks + 1, "o", color=canvas.colour(0), ms=4 if few else 1.5)
        ax.locator_params(axis="y", integer=True)
        canvas.name_axes(ax, f"{self.term}, with 95% interval", "Rank")
