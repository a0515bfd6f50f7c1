"""Draw on axes that may already hold a plot, so that neither plot spoils the other."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np

from formreg.base.extras import require
from formreg.numerics.arrays import Floats, Ints
from formreg.render.plots.canvas import COLOURS, GUIDE, colour, dashes

# Where each plot in turn puts a point, as a share of the room that the point has.
# The first three come in the order of their legend.
NUDGES = (0, 0.25, 0.5, -0.25, -0.5, 0.125, -0.125)
DIAGONAL, BARS = "_formreg diagonal", "_formreg bars"


def free_styles(ax: Any) -> Iterator[int]:
    """The indices of the colours, markers and dashes that no series on the axes has taken."""
    to_hex = require("matplotlib.colors", "report").to_hex
    scatter = require("matplotlib.collections", "report").PathCollection
    used = [line.get_color() for line in ax.lines]
    used += [
        c for each in ax.collections if type(each) is scatter for c in each.get_facecolor()[:1]
    ]
    uses = Counter(to_hex(each).upper() for each in used)
    return (index for index in count() if uses[colour(index)] <= index // len(COLOURS))


def dodges(styles: Sequence[int], room: float) -> Floats:
    """How far to move each series from its tick, so that it hides no other."""
    series = len(styles)
    nudge = NUDGES[styles[0] // series % len(NUDGES)]
    return np.asarray(room * (np.arange(series) - (series - 1) / 2 + nudge) / series)


def places(axis: Any, names: Sequence[str]) -> tuple[Ints, list[str]]:
    """Each name's place on an axis of names, and all that the axis then has, earlier ones first."""
    earlier = _numbered(getattr(axis.get_major_locator(), "formreg_names", ()))
    own = _numbered(names)
    found = {key: place for place, key in enumerate(dict.fromkeys(earlier + own))}
    return np.array([found[key] for key in own]), [name for name, _ in found]


def remember(axis: Any, names: Sequence[str]) -> None:
    """Keep an axis's names for `places`, as its tick labels may be shortened or thinned.

    They go on the locator, because shared axes have one between them and clearing replaces it.
    """
    axis.get_major_locator().formreg_names = tuple(names)


def cover(ax: Any, axis: str, low: float, high: float) -> None:
    """Set the limits of the axis "x" or "y", but keep in view what earlier limits showed."""
    if not getattr(ax, f"get_autoscale{axis}_on")():
        earlier = getattr(ax, f"get_{axis}lim")()
        low, high = min(low, *earlier), max(high, *earlier)
    ax.set(**{f"{axis}lim": (low, high)})


def diagonal(ax: Any, ends: Floats) -> None:
    """Draw the one diagonal of the axes.

    It stays the last line, because `ax.legend(["A", "B"])` names the lines in their order.
    """
    for earlier in [line for line in ax.lines if line.get_label() == DIAGONAL]:
        ends = np.r_[ends, earlier.get_xdata()]
        earlier.remove()
    ends = np.array([ends.min(), ends.max()])
    ax.plot(ends, ends, label=DIAGONAL, **GUIDE)


def bars(ax: Any, intervals: Sequence[tuple[Floats, str]]) -> None:
    """Draw each series' (x, low, high) in its colour. As with `diagonal`, all bars stay last."""
    for earlier in [each for each in ax.collections if each.get_label() == BARS]:
        earlier.remove()
        ax.add_collection(earlier)
    for interval, shade in intervals:
        ax.vlines(*interval, shade, linewidth=1, alpha=0.7, label=BARS)


def curves(ax: Any, each: Sequence[tuple[Floats, int]]) -> None:
    """Draw each series' (x, y, low, high) in its style. They count as bars, and so follow those."""
    lines = require("matplotlib.collections", "report").LineCollection
    for values, index in each:
        look = {"color": colour(index), "label": BARS}
        ax.add_collection(lines([values[:2].T], linestyle=dashes(index), linewidth=1.5, **look))
        if np.isfinite(values[2:]).all():
            ax.fill_between(values[0], *values[2:], alpha=0.15, linewidth=0, **look)


def has_line(ax: Any, x: Floats, y: Floats) -> bool:
    """Whether the axes already show this line."""
    points = np.c_[x, y]
    drawn = (line.get_xydata() for line in ax.lines)
    return any(each.shape == points.shape and np.allclose(each, points) for each in drawn)


def _numbered(names: Sequence[str]) -> list[tuple[str, int]]:
    """Each name with its count so far, since two levels can read alike."""
    seen: Counter[str] = Counter()
    keys = []
    for name in names:
        keys.append((name, seen[name]))
        seen[name] += 1
    return keys
