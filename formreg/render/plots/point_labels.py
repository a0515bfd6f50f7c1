"""Label points so that each label can be read."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from formreg.base.extras import require
from formreg.numerics.arrays import Floats
from formreg.render.plots import canvas

# These are in points. The margin allows for a layout that resizes the axes afterwards.
GAP, LEADER, LINE, MARGIN = 4, 12, 11, 2
LINES_UP = (0, -1, 1, -2, 2, -3, 3)  # from the point, in the order of preference
LEADER_LOOK = {"arrowstyle": "-", "color": canvas.GREY, "lw": 0.5, "shrinkA": 0, "shrinkB": 2}


def label_points(ax: Any, points: Floats, texts: Mapping[int, str]) -> None:
    """Label the points with these indices. A label that is not beside its point has a line."""
    ax.autoscale_view()
    spots = ax.transData.transform(points)
    look = {"textcoords": "offset points", "fontsize": 7, "va": "center", **canvas.PLAIN}
    for at, text in texts.items():
        trial = ax.annotate(text, tuple(points[at]), (0, 0), annotation_clip=False, **look)
        size = trial.get_window_extent().size
        trial.remove()
        x, y = _free_shift(ax, spots[at], size, spots)
        leader = LEADER_LOOK | {"relpos": (float(x < 0), 0.5)} if y else None
        side = "right" if x < 0 else "left"
        ax.annotate(text, tuple(points[at]), (x, y), ha=side, arrowprops=leader, **look)


def _free_shift(ax: Any, spot: Floats, size: Floats, spots: Floats) -> tuple[int, int]:
    """The nearest shift that hides no text, stays in the axes, and hides the fewest points."""
    bounds, pixels = require("matplotlib.transforms", "report").Bbox, ax.figure.dpi / 72
    taken = [text.get_window_extent() for text in ax.texts]

    def faults(shift: tuple[int, int]) -> tuple[int, int, int]:
        corner = spot + pixels * np.array(shift) - size * (shift[0] < 0, 0.5)
        box = bounds.from_bounds(*corner, *size)
        padded, inside = box.padded(MARGIN * pixels), ax.bbox.count_contains(box.corners())
        return padded.count_overlaps(taken), 4 - inside, padded.count_contains(spots)

    sides = (-1, 1) if spot[0] > ax.bbox.intervalx.mean() else (1, -1)
    shifts = [(side * (LEADER if up else GAP), up * LINE) for up in LINES_UP for side in sides]
    return min(shifts, key=faults)
