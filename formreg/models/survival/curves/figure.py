"""The figure of curves, with bands, censoring marks and the numbers at risk."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from formreg.base.errors import FormregError
from formreg.base.extras import require
from formreg.models.survival.curves.curve import Curve
from formreg.models.survival.curves.fitted import FittedCurves, label_text
from formreg.numerics.arrays import Floats
from formreg.render import numbers
from formreg.render.labels import cause_text
from formreg.render.plots import canvas
from formreg.render.plots.canvas import PLAIN, Caption, wrapped

# Six patterns and seven colours, so that no two of 42 curves look alike.
DASHES = ((), (5, 2), (1, 1.3), (6, 1.5, 1, 1.5), (2.5, 2.5), (8, 1.5, 1, 1.5, 1, 1.5))
MOST_CURVES, MOST_STEPS, MOST_MARKS = 18, 3000, 120
FONT, LINE, UNDER_AXIS = 9, 12.5, 46  # in points
SHORT, LONG = 16, 70  # the characters of a name that fits beside its numbers, and on one line


class Look(NamedTuple):
    """The options of `plot`."""

    alpha: float
    bands: bool
    marks: bool
    at_risk: bool
    test: bool
    rename: Mapping[str, str]

    def name(self, label: Any) -> str:
        return self.rename.get(text := label_text(label), text)


@dataclass(frozen=True)
class CurvePlot:
    """Some causes' curves of every group, from time zero to `end`."""

    fitted: FittedCurves
    causes: tuple[int, ...]
    ticks: Floats
    end: float
    look: Look

    @classmethod
    def of(cls, fitted: FittedCurves, times: Floats | None, cause: Any, look: Look) -> CurvePlot:
        every = cause is None and fitted.record.options.get("event") is None
        causes = tuple(range(len(fitted.causes))) if every else (fitted.place_of(cause),)
        if (count := len(causes) * len(fitted.curves)) > MOST_CURVES:
            raise FormregError(
                f"A figure holds up to {MOST_CURVES} curves, not {count}. Each value of a variable "
                "is a group, so cut a number into a few classes, or choose one cause."
            )
        end = max(curve.times[-1] for curve in fitted.curves) if times is None else times[-1]
        end = float(end) or 1.0
        if times is None:
            locator = require("matplotlib.ticker", "report").MaxNLocator(7, steps=[1, 2, 5, 10])
            times = (ticks := locator.tick_values(0, end))[(ticks >= 0) & (ticks <= end)]
        return cls(fitted, causes, times, end, look)

    @property
    def caption(self) -> Caption:
        """A journal sets the title under the figure, so none is drawn."""
        return Caption("", "Bands are pointwise intervals, and ticks mark censored times.")

    @property
    def size(self) -> tuple[float, float]:
        rows, columns = self._series_names, self._legend_columns
        legend = sum(1 + wrapped(name, LONG).count("\n") for name in rows) / columns
        table = (1 + sum(self._row_lines)) * self.look.at_risk
        return 6.5, 3.7 + (np.ceil(legend) * (len(rows) > 1) + table) * LINE / 72

    def draw(self, ax: Any) -> None:
        pairs = [(curve, cause) for curve in self.fitted.curves for cause in self.causes]
        lines = [self._draw_curve(ax, *pair, at, len(pairs)) for at, pair in enumerate(pairs)]
        self._draw_axes(ax)
        if len(lines) > 1:
            self._draw_legend(ax, lines)
        if self.look.test and len(self.causes) == 1 and self.fitted.tests:
            self._draw_test(ax)
        if self.look.at_risk:
            self._draw_numbers(ax)

    @property
    def _group_names(self) -> list[str]:
        """A word stands alone, but a number or a truth value needs its variable."""
        name, variables = self.look.name, self.fitted.variables

        def part(variable: str, label: Any) -> str:
            alone = isinstance(label, str) or label_text(label) in self.look.rename
            return name(label) if alone else f"{name(variable)} = {name(label)}"

        return [", ".join(map(part, variables, labels)) for labels in self.fitted.labels]

    @property
    def _series_names(self) -> list[str]:
        several = len(self.causes) > 1
        causes = [self.look.name(self.fitted.causes[at]) * several for at in self.causes]
        return [": ".join(filter(None, (g, c))) for g in self._group_names for c in causes]

    @property
    def _legend_columns(self) -> int:
        names = self._series_names
        most = int(np.clip(80 // (max(map(len, names)) + 9), 1, len(names)))
        rows = -(-len(names) // most)
        return -(-len(names) // rows)

    @property
    def _row_lines(self) -> list[int]:
        """Each group's lines in the table. Long names stand above their numbers."""
        names = self._group_names
        above = max(map(len, names)) > SHORT
        return [1 + above * (1 + wrapped(name, LONG).count("\n")) for name in names]

    def _draw_curve(self, ax: Any, curve: Curve, cause: int, index: int, count: int) -> Any:
        end, colour = min(self.end, curve.times[-1]), canvas.colour(index) if count > 1 else "black"
        times = np.concatenate([[0], curve.times[curve.times < end], [end]])
        times = times if len(times) <= MOST_STEPS else np.linspace(0, end, MOST_STEPS)
        estimate, _, low, high = np.array(curve.at(times, self.look.alpha))[..., cause]
        if self.look.bands:
            # A band holds up to the next time, even if it has no limits there.
            edges, limits = times.repeat(2)[1:-1], (own[:-1].repeat(2) for own in (low, high))
            shade = {"color": colour, "alpha": 0.15 if count <= 3 else 0.08, "linewidth": 0}
            ax.fill_between(edges, *limits, **shade)
        if self.look.marks:
            marked = _censored_times(curve, self.end)
            heights = curve.at(marked, self.look.alpha).estimate[:, cause]
            ax.plot(marked, heights, "|", color=colour, markersize=5, markeredgewidth=0.8)
        style = {"color": colour, "linestyle": (0, DASHES[index % len(DASHES)]), "linewidth": 1.4}
        first = 1.0 - curve.competing  # an event at time zero is a step too
        return ax.step(np.append(0, times), np.append(first, estimate), where="post", **style)[0]

    def _draw_axes(self, ax: Any) -> None:
        fitted, top, name = self.fitted, 1.0, "Survival probability"
        if fitted.competing:
            top, name = min(1.0, 1.15 * ax.dataLim.y1) or 1.0, "Cumulative incidence"
            if len(self.causes) == 1:
                name += f" of {cause_text(self.look.name(fitted.causes[self.causes[0]]))}"
        ax.set_xticks(self.ticks)
        ax.set(xlim=(-0.02 * self.end, 1.02 * self.end), ylim=(-0.015 * top, 1.02 * top))
        canvas.name_axes(ax, self.look.name(fitted.time_name), name)

    def _draw_legend(self, ax: Any, lines: list[Any]) -> None:
        """It stands above the axes, where it hides no curve."""
        legend = ax.legend(
            lines,
            ["entry"] * len(lines),  # matplotlib drops an entry that starts with an underscore
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=self._legend_columns,
            frameon=False,
            fontsize=FONT,
            handlelength=3.4,
            columnspacing=1.4,
            borderaxespad=0.2,
        )
        for entry, name in zip(legend.get_texts(), self._series_names, strict=True):
            entry.set(text=wrapped(name, LONG), **PLAIN)

    def _draw_test(self, ax: Any) -> None:
        """It goes in a corner that the curves leave empty."""
        if not (test := self.fitted.tests[self.causes[0]]).df:
            return
        p_value = numbers.published_p_value(test.pvalue)
        method = test.method.replace(", stratified by ", ",\nstratified by ")
        text = f"{method}: p {'< ' + p_value[1:] if p_value[0] == '<' else '= ' + p_value}"
        late = [own.at(np.array([0.55 * self.end]), self.look.alpha) for own in self.fitted.curves]
        x, y, across, up = 0.98, 0.98, "right", "top"
        if self.fitted.competing:
            x, across = 0.03, "left"
        elif any(found.conf_high[0, 0] > 0.85 for found in late):
            x, y, across, up = 0.03, 0.04, "left", "bottom"
        ax.text(x, y, text, ha=across, va=up, transform=ax.transAxes, fontsize=FONT, **PLAIN)

    def _draw_numbers(self, ax: Any) -> None:
        """Each number is tied to its tick, so they stay aligned at any size of figure."""

        def write(text: str, at: float, line: float, shift: float = 0.0, **look: Any) -> None:
            offset = (shift, -UNDER_AXIS - line * LINE)
            where = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points"}
            ax.annotate(text, (at, 0), offset, va="top", fontsize=FONT, **where, **PLAIN, **look)

        first = self.ticks[0]
        rows = [list(map(numbers.count, own.at_risk(self.ticks))) for own in self.fitted.curves]
        margin = -0.32 * FONT * max(len(row[0]) for row in rows)  # half of the widest first number
        above = max(self._row_lines) > 1
        beside = not above and any(self._group_names)
        place: dict[str, Any] = {"shift": margin - 10 * beside, "ha": "right" if beside else "left"}
        weighted = "weights" in self.fitted.record.options
        title = "Weighted no. at risk" if weighted else "No. at risk"
        write(title, first, line := 0, fontweight="bold", **place)
        for name, row, lines in zip(self._group_names, rows, self._row_lines, strict=True):
            write(
                wrapped(name, LONG),
                first,
                line + 1,
                fontstyle="italic" if above else "normal",
                **place,
            )
            line += lines
            for tick, count in zip(self.ticks, row, strict=True):
                write(count, tick, line, ha="center")


def _censored_times(curve: Curve, end: float) -> Floats:
    """A row that ends as another starts is taken for one subject's. Marks that touch are joined."""
    places = np.searchsorted(curve.starts, curve.times - curve.tolerance).clip(
        max=len(curve.starts) - 1
    )
    going_on = (np.abs(curve.starts[places] - curve.times) <= curve.tolerance) & (curve.times > 0)
    lost = curve.ended[:, 0] > going_on * curve.entered[places] * (1 + 1e-9)
    times: Floats = curve.times[lost & (curve.times <= end)]
    return times.take(np.unique(np.floor(times / end * MOST_MARKS), return_index=True)[1])
