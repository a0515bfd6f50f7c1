"""Adjusted curves: the average chance over time, if every row had each value of a variable."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from formreg.base.errors import DataError, FormregError, Note, check_share
from formreg.inference.effects.marginal import marginal_predictions
from formreg.models.survival.view import TimesView
from formreg.numerics.arrays import Floats
from formreg.prediction.scenarios import chosen_variables, scenarios, value_text
from formreg.prediction.typical import usual_values
from formreg.render import numbers
from formreg.render.labels import check_renamed
from formreg.render.phrases import Phrase, joined, reworded
from formreg.render.plots import canvas, overlay
from formreg.render.plots.canvas import Caption
from formreg.results.remarks import group_remarks, prediction_name, values_text
from formreg.results.showing.effect_plot import MOST_GROUPS

FEWEST_TIMES, MOST_TIMES = 20, 200
MOST_WORK = 2e6  # rows × times, since each time costs a pass over the rows


@dataclass(frozen=True)
class SurvivalPlot:
    """`values` is (groups, times, 3): each chance with its limits. It is NaN after follow-up."""

    variable: str
    groups: tuple[str, ...]
    times: Floats
    values: Floats
    steps: bool
    along: str
    scale: str
    remark: str
    label: str | None = None

    def renamed(self, rename: Mapping[str, str], known: Iterable[str]) -> SurvivalPlot:
        """With new names for variables and levels. The model may have others that are `known`."""
        names = (self.variable, self.along, *self.groups)
        check_renamed(rename, {*known, *names})
        variable, along, *groups = (rename.get(name, name) for name in names)
        remark = reworded(self.remark, rename)
        return replace(self, variable=variable, along=along, groups=tuple(groups), remark=remark)

    @property
    def caption(self) -> Caption:
        reading = (
            f"What the model predicts on average, if every row had each value of {self.variable} "
            "and kept its other values. Bands show the uncertainty at each time by itself."
        )
        return Caption(f"Adjusted curves by {self.variable}", reading, self.remark)

    @property
    def size(self) -> tuple[float, float]:
        return canvas.size_with_legend(self._names)

    @property
    def _names(self) -> list[str]:
        return canvas.series_names(self.label, self.groups)

    def draw(self, ax: Any) -> None:
        handles = []
        band, line = ({"step": "post"}, {"drawstyle": "steps-post"}) if self.steps else ({}, {})
        for values, style in zip(self.values, overlay.free_styles(ax), strict=False):
            known, colour = np.isfinite(values[:, 0]), canvas.colour(style)
            times, (middle, low, high) = self.times[known], values[known].T
            ax.fill_between(times, low, high, color=colour, alpha=0.18, linewidth=0, **band)
            handles += ax.plot(times, middle, canvas.dashes(style), color=colour, **line)
        top = min(1.1 * np.nanmax(self.values) or 1, 1)
        overlay.cover(ax, "y", -0.02 * top, 1.02 * top)
        ax.locator_params(axis="x", nbins=6)
        canvas.name_axes(ax, self.along, self.scale)
        canvas.add_legend(ax, handles, self._names, self.variable)


def survival_plot(
    view: TimesView[Any],
    variable: Any,
    at: Mapping[str, Any] | None = None,
    times: Floats | None = None,
    which: str = "mean",
    alpha: float = 0.05,
    most: int = MOST_TIMES,
) -> tuple[SurvivalPlot, list[Note]]:
    """The curves, each of whose points is a row of `marginal_predictions(times=)`."""
    check_share("alpha", alpha)
    rows = sum(own.rows("plot_survival()").size for own in view.singles)
    count = int(np.clip(MOST_WORK / rows, FEWEST_TIMES, most))
    times, steps = view.curve_times(count) if times is None else (np.unique(times), False)
    first = view.at_time(times[0], which).postestimation("plot_survival()", "average")
    chosen = chosen_variables(first.predictor.design, variable)
    if len(chosen) != 1 or len(settings := scenarios(first.predictor.design, at)) != 1:
        raise FormregError("plot_survival takes one variable, and in at one value for any other.")
    [(name, given)] = chosen.items()
    groups = usual_values(first.variables()[name]) if given is None else given
    if len(groups) > MOST_GROUPS:
        raise DataError(
            f"{name} has {len(groups):,} values, and {MOST_GROUPS} curves are the most that can be "
            f"told apart. Choose some, as in {{{name!r}: {list(groups[:2])!r}}}."
        )
    values, notes = np.empty((len(groups), len(times), 3)), list[Note]()
    for place, time in enumerate(times):
        fitted = view.at_time(time, which).postestimation("plot_survival()", "average")
        found, own = marginal_predictions(fitted, {name: groups}, None, at)
        values[:, place] = np.column_stack([found.means, *found.limits(alpha)])
        notes += own if np.isfinite(found.means).all() else []
    if np.isnan(values[..., 0]).all():
        raise DataError("No curve can be estimated at these values and times.")
    held = values_text((other, value_text(value)) for other, value in settings[0].items())
    remarks = ["Averaged over the fitted rows.", Phrase("Held at {}.", held) if held else ""]
    remarks.append(f"{numbers.level(alpha)} intervals." * bool(np.isfinite(values[..., 1]).any()))
    remarks += group_remarks(first.predictor, first) if first.over_random else []
    if np.isnan(values[..., 0]).any():
        remarks.append("A curve ends with the follow-up of any stratum that it needs.")
    words = (view.time_name, prediction_name(first.predictor), joined(" ", filter(None, remarks)))
    plot = SurvivalPlot(name, tuple(map(value_text, groups)), times, values, steps, *words)
    return plot, list(dict.fromkeys(notes))
