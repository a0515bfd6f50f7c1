"""Draw estimates' intervals, which may be missing or have no end."""

from __future__ import annotations

from typing import Any

import numpy as np

from formreg.numerics.arrays import Floats
from formreg.render.summary import Description


def draw_intervals(
    ax: Any, axis: str, places: Floats, values: Floats, colour: str, *, ratios: bool = False
) -> None:
    """Draw (rows, 3) estimates' limits along the axis "x" or "y". An arrow marks an open end."""
    estimates, limits = values[:, :1], values[:, 1:]
    endless = np.isinf(limits) | (ratios & (limits == 0))
    ends = np.where(endless, estimates, limits)
    known = np.isfinite(ends[:, 0]) & np.isfinite(ends[:, 1])
    if known.any():
        lines = ax.hlines if axis == "x" else ax.vlines
        lines(places[known], *ends[known].T, colour, linewidth=1.5)
    order = 1 if axis == "x" else -1
    for row, side in np.argwhere(endless & known[:, None]):
        ax.annotate(
            "",
            (side, places[row])[::order],
            (ends[row, side], places[row])[::order],
            xycoords=("axes fraction", "data")[::order],
            textcoords="data",
            arrowprops={"arrowstyle": "->", "color": colour, "lw": 1.5, "shrinkA": 0},
        )


def untested_remarks(model: Description, values: Floats) -> list[str]:
    """Why some of these (..., 3) estimates and limits have no point, or no bar."""
    estimates, low = values[..., 0], values[..., 1]
    remarks = {
        "An estimate that diverges has no point.": np.isinf(estimates),
        "Where a point has no bar, its interval is not estimable.": np.isfinite(estimates)
        & np.isnan(low),
    }
    return [text for text, flags in remarks.items() if model.statistic and flags.any()]
