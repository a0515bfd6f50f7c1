"""Effects along event times, cohorts or periods, with bands that hold for all of them at once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from formreg.base.errors import FormregError
from formreg.causal.result import with_method
from formreg.causal.staggered.plot import EffectsPlot, period_names
from formreg.inference.estimates import Estimates
from formreg.numerics.arrays import Floats
from formreg.render.plots import canvas

DRAWS = 20_000  # they give the critical value to about 0.01
BASE = "The last period before treatment is the base, whose effect is zero by definition."
NAMES = {  # of a plot, and of its x axis
    "event_time": ("Event study", "Time since treatment began"),
    "cohort": ("Effects by cohort", "First treated period"),
    "time": ("Effects by period", "Period"),
}


@dataclass(frozen=True, repr=False, eq=False)
class Effects:
    """A `did` fit's effects by event time, cohort, period or cell."""

    _estimates: Estimates
    _others: pd.DataFrame  # the rows that have no estimate of their own, such as a base period
    _response: str
    _periods: pd.Index
    _tails: Floats | None

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """A row for each effect, with its test and its 1 − alpha interval.

        `simultaneous_low` and `simultaneous_high` are a band that holds every true effect at once,
        with that confidence. A base period has an effect of zero, and no error.
        """
        found = self._estimates
        table = with_method(found, found.tidy(alpha))
        margins = _simultaneous(found, self._tails, alpha) * found.errors
        place = table.columns.get_loc("conf_high") + 1
        table.insert(place, "simultaneous_high", found.values + margins)
        table.insert(place, "simultaneous_low", found.values - margins)
        if self._others.empty:
            return table
        whole = pd.concat([table, self._others])
        whole = whole.sort_values(list(found.labels), key=self._ranks, ignore_index=True)
        whole.attrs = table.attrs | {"notes": (BASE, *table.attrs.get("notes", ()))}
        return whole

    def plot(self, alpha: float = 0.05, *, ax: Any = None, label: str | None = None) -> Any:
        """Plot the effects, with their own 1 − alpha intervals and the simultaneous band.

        Parameters
        ----------
        alpha : float
        ax : matplotlib Axes, optional
            For `cells()`, an array with one for each cohort.
        label : str, optional
            For a legend, where several fits share the axes.

        Returns
        -------
        Axes
            For `cells()`, the Figure.
        """
        plots = effect_plots(self, alpha, label)
        if self._estimates.labels.shape[1] == 1:
            return canvas.show(plots[0], ax)
        if ax is not None and np.size(ax) < len(plots):
            raise FormregError(f"ax needs an Axes for each of the {len(plots)} cohorts.")
        return canvas.show_panels(plots, ax)

    def _ranks(self, column: pd.Series) -> Any:
        """Periods that are labels have an order of their own."""
        return (
            column if column.name == "event_time" else self._periods.get_indexer(pd.Index(column))
        )

    def __repr__(self) -> str:
        return str(self.tidy().to_string(index=False))


def effect_plots(effects: Effects, alpha: float, label: str | None = None) -> list[EffectsPlot]:
    """One plot, or for cells one for each cohort."""
    table, response = effects.tidy(alpha), effects._response
    if len(keys := list(effects._estimates.labels)) == 1:
        start = table[keys[0]][table[keys[0]] >= 0].min() if keys == ["event_time"] else None
        return [EffectsPlot(table, keys[0], *NAMES[keys[0]], response, start, label)]
    cohorts = table["cohort"].drop_duplicates()
    return [
        EffectsPlot(
            *(table[table["cohort"] == cohort], "time", f"Cohort {name}", "Period", response),
            *(cohort, label, cohort == cohorts.iloc[-1]),
        )
        for cohort, name in zip(cohorts, period_names(cohorts), strict=True)
    ]


def _simultaneous(found: Estimates, tails: Floats | None, alpha: float) -> Floats:
    """The critical values that the largest of the statistics exceeds with the chance alpha."""
    known = np.flatnonzero(found.errors > 0)
    if len(known) > 1:
        errors = found.errors[known]
        values, axes = np.linalg.eigh(found.joint.matrix(known) / np.outer(errors, errors))
        root = axes * np.sqrt(values.clip(0)) @ axes.T  # this one does not depend on any signs
        draws = np.random.default_rng(0).standard_normal((DRAWS, len(known))) @ root
        each = 2 * special.ndtr(-np.quantile(np.abs(draws).max(axis=1), 1 - alpha))
        alpha = float(np.clip(each, alpha / len(known), alpha))
    least = 0 if tails is None else -special.stdtrit(tails[0], alpha / 2) * tails[1]
    return np.asarray(np.maximum(found.critical(alpha), least))
