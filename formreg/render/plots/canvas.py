"""What the plots share: their interface, their colours, and labels that are never read as TeX."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from formreg.base.errors import FormregError
from formreg.base.extras import require
from formreg.render.cells import one_line
from formreg.render.labels import TIMES
from formreg.render.plots import heading

# Okabe and Ito's colours. Series also differ in marker or dashes, for grey print.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P")
DASHES = ("-", "--", "-.", ":")
GREY, FAINT = "#666666", "#C4C4C4"
PLAIN = {"parse_math": False, "usetex": False}
# matplotlib reuses a title or a label for the user's next text, which may well be mathematics.
# So those keep parsing on, and our own text in them is `escaped`.
ESCAPED = {"parse_math": True, "usetex": False}
GUIDE = {"color": GREY, "linewidth": 0.8, "linestyle": "--", "zorder": 1}
SIZE = (4.6, 3.6)  # inches: narrow enough to be read on a phone
NBSP = "\N{NO-BREAK SPACE}"
LINE_HEIGHT = 0.19  # the height of a line of small text, in inches


class Caption(NamedTuple):
    """A plot's title, a sentence on how to read it, and a remark that is drawn on the plot."""

    title: str
    reading: str
    remark: str = ""


class Plot(Protocol):
    """A plot's computed values, with the code to draw them."""

    @property
    def caption(self) -> Caption: ...

    @property
    def size(self) -> tuple[float, float]: ...

    def draw(self, ax: Any) -> None: ...


def show(plot: Plot, ax: Any) -> Any:
    """Draw on the axes, or on a new figure, and give the axes."""
    ax = _new_figure(plot.size).subplots() if ax is None else _checked(ax, 1)[0]
    paint(plot, ax)
    return ax


def show_panels(plots: Sequence[Plot], ax: Any) -> Any:
    """Draw the plots on a new figure, or as many as there are axes, and give the figure."""
    rows = -(-len(plots) // 2)
    if ax is None:
        columns = min(len(plots), 2)
        ax = _new_figure((columns * SIZE[0], rows * SIZE[1])).subplots(rows, columns)
    panels = _checked(ax, 2 * rows)
    for plot, panel in zip(plots, panels, strict=False):
        paint(plot, panel)
    for spare in panels[len(plots) :]:
        spare.set_axis_off()
    return panels[0].figure


def paint(plot: Plot, ax: Any, *, titled: bool = True) -> None:
    """Draw a plot with its title and remark."""
    ax.spines[["top", "right"]].set_visible(False)
    plot.draw(ax)
    if not titled or heading.has_own_title(ax):
        return
    title, remark = plot.caption.title, heading.joined_note(ax, plot.caption.remark)
    inches = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
    unbroken = remark.replace(" = ", f"{NBSP}={NBSP}")  # a value stays on the line of its name
    remark = wrapped(unbroken, max(int(15 * inches), 30), 10).replace(NBSP, " ")
    heading.set_heading(ax, escaped(wrapped(title, 36)), escaped(remark), **ESCAPED)


def name_axes(ax: Any, x: str, y: str) -> None:
    """Label both axes."""
    ax.set_xlabel(escaped(wrapped(x, 44)), **ESCAPED)
    ax.set_ylabel(escaped(wrapped(y, 34)), **ESCAPED)


def name_ticks(axis: Any, places: Any, texts: Sequence[str], **look: Any) -> None:
    """Put texts at these places of an axis."""
    axis.set_ticks(places, list(map(escaped, texts)), **look, **ESCAPED)


def escaped(text: str) -> str:
    """The text in a form that matplotlib shows as it is, and not as mathematics."""
    return text.replace("$", r"\$")


def series_names(label: str | None, names: Sequence[str]) -> list[str]:
    """The legend's entries for a plot that the user has labelled, and whose series have names."""
    if label is None:
        return list(names)
    return _under(str(label), names) or [str(label)]


def add_legend(
    ax: Any, handles: Sequence[Any], texts: Sequence[str], title: str = "", *, beside: bool = False
) -> None:
    """A legend under the axes, where it hides no data, if the figure will make room for it.

    The entries of an earlier legend come first. One that stands `beside` the axes is a column.
    """
    for handle, text in zip(handles, texts, strict=True):
        # For the user's own `ax.legend()`, which would skip a label that starts with an underscore.
        handle.set_label(" " * text.startswith("_") + escaped(text))
    kept, looks = [], []
    if (earlier := ax.get_legend()) is not None:
        handles, entries = [*earlier.legend_handles, *handles], earlier.get_texts()
        kept = [one_line(entry.get_text()) for entry in entries]
        looks = [{"parse_math": e.get_parse_math(), "usetex": e.get_usetex()} for e in entries]
        if (its_title := earlier.get_title().get_text()) != wrapped(title, 40):
            kept, texts, title = _under(its_title, kept), _under(title, texts), ""
    texts, looks = [*kept, *texts], looks + [PLAIN] * len(texts)
    options: dict[str, Any] = {"loc": "best"}
    makes_room = ax.figure.figure.get_layout_engine() is not None
    if makes_room and beside:
        options = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False}
    elif makes_room:
        shift = require("matplotlib.transforms", "report").ScaledTranslation
        below = ax.transAxes + shift(0, -_x_labels_height(ax), ax.figure.dpi_scale_trans)
        options = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
        # A frame keeps the legend's title from reading as a second label of the axis.
        options |= {"ncols": _legend_columns(texts), "columnspacing": 1.2, "frameon": bool(title)}
    options |= {"fontsize": "small", "title_fontsize": "small"}
    # matplotlib drops an entry that starts with an underscore, so the texts are set afterwards.
    legend = ax.legend(handles, ["entry"] * len(texts), title=wrapped(title, 40) or None, **options)
    for entry, text, look in zip(legend.get_texts(), texts, looks, strict=True):
        entry.set(text=wrapped(text, 40), **look)
    legend.get_title().set(**PLAIN)


def size_with_legend(texts: Sequence[str], height: float = SIZE[1]) -> tuple[float, float]:
    """The size of a figure with room for a legend of these texts."""
    lines = sum(1 + (len(text) > 40) for text in texts) / _legend_columns(texts)
    return SIZE[0], height + LINE_HEIGHT * (np.ceil(lines) + 1) * bool(texts)


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def graded_colours(count: int) -> list[Any]:
    """Colours from dark to light, for ordered classes. Their order survives a print in grey."""
    return list(require("matplotlib", "report").colormaps["viridis"](np.linspace(0.1, 0.9, count)))


def marker(index: int) -> str:
    return MARKERS[index % len(MARKERS)]


def dashes(index: int) -> str:
    return DASHES[index % len(DASHES)]


def wrapped(text: str, width: int, most: int = 2) -> str:
    """Wrap text onto at most `most` lines, breaking an interaction at its × where that fits.

    Text that is too long loses its middle, because labels usually differ at their ends.
    """
    lines = textwrap.wrap(one_line(text), width, break_on_hyphens=False)
    by_factor = one_line(text).replace(TIMES, TIMES.rstrip() + "\n").splitlines()
    if len(lines) > 1 and len(by_factor) <= most and max(map(len, by_factor)) <= width:
        return "\n".join(by_factor)
    if len(lines) > most:
        lines[most - 1 :] = ["…" + one_line(text)[1 - width :]]
    return "\n".join(lines)


def _under(title: str, texts: Sequence[str]) -> list[str]:
    """Entries that carry their title, for a legend in which it does not hold for all."""
    return [f"{title}: {text}" if title else text for text in texts]


def _legend_columns(texts: Sequence[str]) -> int:
    """Columns are filled downwards, so a short list reads in order only as a row or a column."""
    columns = int(np.clip(52 // (max(map(len, texts), default=0) + 7), 1, 4))
    return 1 if columns < len(texts) <= 4 else columns


def _x_labels_height(ax: Any) -> float:
    """The inches that tick labels and the axis label take under the axes."""
    labels = ax.xaxis.get_tightbbox()
    return 0.0 if labels is None else float((ax.bbox.y0 - labels.y0) / ax.figure.dpi)


def _new_figure(size: tuple[float, float]) -> Any:
    return require("matplotlib.pyplot", "report").figure(figsize=size, layout="constrained")


def _checked(given: Any, most: int) -> Any:
    kind = require("matplotlib.axes", "report").Axes
    axes = np.ravel(np.array(given, object))
    if not 0 < len(axes) <= most or not all(isinstance(ax, kind) for ax in axes):
        wanted = "a matplotlib Axes" if most == 1 else f"one to {most} matplotlib Axes"
        raise FormregError(f"ax must be {wanted}, not {given!r}.")
    return axes
