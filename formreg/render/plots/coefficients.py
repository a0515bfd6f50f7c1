"""The estimates, with their intervals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import Any

import numpy as np

from formreg.base.errors import DataError, check_count, listed
from formreg.numerics.arrays import Floats
from formreg.render import numbers
from formreg.render.findings import NOT_ESTIMABLE
from formreg.render.labels import (
    Label,
    brief_texts,
    cause_text,
    picked,
    ratio_notes,
    reference_notes,
)
from formreg.render.options import texts
from formreg.render.parts import has_parts, heading, ratios_text
from formreg.render.plots import canvas, overlay
from formreg.render.plots.canvas import Caption
from formreg.render.plots.intervals import draw_intervals, untested_remarks
from formreg.render.plots.ratio_axis import as_ratios, scale_name, set_log_scale
from formreg.render.ranking import Spreads, prominence
from formreg.render.summary import Description

USUAL_TOP = 25
MOST_HEIGHT = 200  # inches
AXES_SHARE, MARGINS = (
    0.77,
    1.4,
)  # new axes' share of their room, and the inches for titles and ticks
LABEL_SIZE, LEADING = 9.0, 1.25  # the size of type in points, and a line's height in that size
UNDER = "\N{INVISIBLE SEPARATOR}"  # joins a part's heading to a row's label, which keeps rows apart
HEADINGS = "formreg parts"  # marks what is drawn again when another fit is laid over the axes


@dataclass(frozen=True)
class CoefficientPlot:
    """`values` are shaped (classes, labels, 3): each estimate with its two limits."""

    labels: tuple[str, ...]
    classes: tuple[str, ...]
    values: Floats
    scale: str
    caption: Caption
    ratios: bool = False
    label: str | None = None

    @classmethod
    def of(
        cls,
        model: Description,
        spreads: Spreads,
        terms: Sequence[str] | None = None,
        top: int | None = USUAL_TOP,
        exponentiate: bool = False,
        rename: Mapping[str, str] | None = None,
    ) -> CoefficientPlot:
        response = (rename or {}).get(model.response, model.response)
        indices, remarks = _chosen(model, spreads, terms, top)
        labels = [model.labels[i] for i in indices]
        values = model.tidy[["estimate", "conf_low", "conf_high"]].to_numpy()
        if exponentiate and (others := [label.name for label in labels if label.ancillary]):
            raise DataError(f"{listed(others)} is no coefficient, so it has no ratio.")
        scale = _scale(model, response, exponentiate)
        if has_parts(labels):  # each has a scale of its own
            scale = (
                "Ratio"
                if exponentiate and model.ratio
                else scale_name(replace(model, ratio=None), exponentiate)
            )
            remarks += [f"The points are {ratios_text(labels, model.ratio)}."] * exponentiate
        if exponentiate:
            remarks += ratio_notes(labels, rename)
        reading = "Each point is an estimate, per unit of its variable or against its reference."
        if not np.isnan(values[:, 1]).all():
            scale += f", with {numbers.level(model.alpha)} interval"
            null = "one" if exponentiate else "zero"
            reading += f" Where a bar crosses {null}, the data does not settle the sign."
        values = values.reshape(-1, len(model.labels), 3)[:, indices]
        remarks += [*untested_remarks(model, values), *model.methods]
        title = _ratios_title(model, labels) if exponentiate else "Coefficients"
        return cls(
            _row_names(labels, rename),
            model.classes,
            as_ratios(values) if exponentiate else values,
            scale,
            Caption(title, reading, " ".join(remarks + reference_notes(labels, rename))),
            exponentiate,
        )

    @property
    def size(self) -> tuple[float, float]:
        lines = max(len(label.splitlines()) for label in _ticks(self.labels))
        row = max(0.04 + 0.16 * lines, 0.08 + 0.1 * len(self.classes))
        height = min(1.5 + row * max(len(self.labels), 3), MOST_HEIGHT)
        width = 4.9 + 0.9 * any(UNDER in label for label in self.labels)
        return width, canvas.size_with_legend(self._names, height)[1]

    @property
    def _names(self) -> list[str]:
        return canvas.series_names(self.label, self.classes)

    def draw(self, ax: Any) -> None:
        (rows, names), handles = overlay.places(ax.yaxis, self.labels), []
        styles = list(islice(overlay.free_styles(ax), len(self.values)))
        null = 1 if self.ratios else 0
        ax.axvline(null, **canvas.GUIDE)
        series = zip(styles, overlay.dodges(styles, 0.7), self.values, strict=True)
        for index, dodge, values in series:
            heights, colour = rows + dodge, canvas.colour(index)
            draw_intervals(ax, "x", heights, values, colour, ratios=self.ratios)
            estimates = np.where(np.isinf(values[:, 0]), np.nan, values[:, 0])
            handles += ax.plot(estimates, heights, canvas.marker(index), color=colour, ms=4.5)
        for row, own in zip(rows, self.values[:, :, 0].T, strict=True):
            if not np.isfinite(own).any():
                text = " aliased" if np.isnan(own).all() else f" {NOT_ESTIMABLE}"
                ax.text(null, row, text, va="center", fontsize="small", color=canvas.GREY)
        _name_rows(ax, names)
        _name_parts(ax, names)
        overlay.remember(ax.yaxis, names)
        ax.set_ylim(len(names) - 0.5, -0.5)
        ax.tick_params(axis="y", length=0)
        ax.grid(axis="y", color=canvas.FAINT, linewidth=0.4)
        ax.set_axisbelow(True)
        if self.ratios:
            set_log_scale(ax, "x")
        else:
            ax.locator_params(axis="x", nbins=5)
        canvas.name_axes(ax, self.scale, "")
        if self._names:
            canvas.add_legend(ax, handles, self._names)


def _ratios_title(model: Description, labels: Sequence[Label]) -> str:
    if not model.ratio:
        return "Exponentiated coefficients"
    return "Ratios in each part" if has_parts(labels) else f"{model.ratio} ratios".capitalize()


def _scale(model: Description, response: str, exponentiate: bool) -> str:
    """What the mean's estimates are."""
    scale = scale_name(model, exponentiate)
    if against := model.facts.get("Base class"):
        return f"{scale} against {against}"
    if event := model.facts.get("Event"):
        if "Events" in model.facts:  # the response is of times, and this is one of its causes
            return f"{scale} of {cause_text(event)}"
        return f"{scale} {'of' if model.log_odds else 'for'} {response} = {event}"
    return scale + f" of a higher {response}" * ("Classes" in model.facts and model.log_odds)


def _row_names(labels: Sequence[Label], rename: Mapping[str, str] | None) -> tuple[str, ...]:
    """The mean's have no heading, so that they share their rows with a fit of one part."""
    pairs = zip(labels, brief_texts(labels, rename), strict=True)
    return tuple(heading(x.part, rename) + UNDER + text if x.part else text for x, text in pairs)


def _name_parts(ax: Any, names: Sequence[str]) -> None:
    """Rule off each part's rows, and write its heading beside them."""
    for artist in ax.findobj(lambda artist: artist.get_gid() == HEADINGS):
        artist.remove()
    parts, first = [name.rpartition(UNDER)[0] for name in names], 0
    for part, run in groupby(parts) if any(parts) else ():
        style = {"va": "center", "fontsize": LABEL_SIZE, "fontweight": "bold", "gid": HEADINGS}
        ax.text(1.02, first, part or heading(""), transform=ax.get_yaxis_transform(), **style)
        if first:
            ax.axhline(first - 0.5, color=canvas.GREY, linewidth=0.6, gid=HEADINGS)
        first += len(list(run))


def _name_rows(ax: Any, names: Sequence[str]) -> None:
    """Label the rows, on one line each and in smaller type if the axes are too low for more."""
    ticks, size = _ticks(names), LABEL_SIZE
    inches = ax.get_position().height * ax.figure.bbox.height / ax.figure.dpi
    if ax.figure.figure.get_layout_engine() is not None:  # it resizes the axes later
        inches = max(inches / AXES_SHARE - MARGINS, inches / 2)
    points = 72 * inches / len(names)
    if points < LEADING * size * max(len(tick.splitlines()) for tick in ticks):
        ticks = [canvas.wrapped(name.rpartition(UNDER)[2], 48, 1) for name in names]
        size = min(size, points / LEADING)
    canvas.name_ticks(ax.yaxis, range(len(names)), ticks, fontsize=size)


def _ticks(labels: Sequence[str]) -> list[str]:
    return [canvas.wrapped(label.rpartition(UNDER)[2], 24) for label in labels]


def _refuse_smooths(model: Description, terms: Sequence[str] | None) -> None:
    """Point to the right plot, if a smooth is all that there is or all that a name picks."""
    firsts = (min(picked("terms", model.every_label, name)) for name in texts(terms))
    alone = terms is None and not any(label.parts for label in model.labels)
    if alone or any(at >= len(model.labels) for at in firsts):
        raise DataError("A smooth has no single coefficient to plot. Use plot_smooths().")


def _chosen(
    model: Description, spreads: Spreads, terms: Sequence[str] | None, top: int | None
) -> tuple[list[int], list[str]]:
    """The columns to draw, and a remark if they are not all that were asked for."""
    if model.smooths:
        _refuse_smooths(model, terms)
    if not model.labels:
        raise DataError("The fit has no coefficients, so there is nothing to plot.")
    if terms is None:  # an intercept is on another scale, and would flatten the rest
        indices = [i for i, label in enumerate(model.labels) if label.parts] or [0]
    elif not (indices := picked("terms", model.labels, terms)):
        raise DataError("terms is empty, so there is nothing to plot.")
    if top is not None:
        check_count("top", top, 1)
    if top is None or len(indices) <= top:
        return indices, []
    found = prominence(model, spreads)
    sizes = found.sizes[indices]
    largest = np.argsort(-sizes, kind="stable")[: min(top, np.count_nonzero(sizes) or top)]
    remark = f"The {len(largest)} of {len(indices):,} that are largest {found.measure}."
    return [indices[i] for i in np.sort(largest)], [remark]
