"""Put an analysis of subgroups into words: its table's notes, and its figure's cells."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formreg.prediction.scenarios import level_label
from formreg.render import numbers
from formreg.render.cells import one_line
from formreg.render.findings import NOT_ESTIMABLE
from formreg.render.labels import check_renamed
from formreg.render.phrases import Phrase, named, reworded
from formreg.render.plots.canvas import Caption, wrapped
from formreg.results.remarks import values_text
from formreg.results.subgroups.counts import ARMS
from formreg.results.subgroups.effects import OVERALL, Subgroups
from formreg.results.subgroups.forest import ForestPlot, Line
from formreg.results.view import View

LIMITS = ["estimate", "conf_low", "conf_high"]


@dataclass(frozen=True)
class Wording:
    found: Subgroups
    view: View[Any]
    alpha: float
    rename: Mapping[str, str]

    def notes(self) -> Iterator[str]:
        treatment = self.found.treatment
        control, treated = (named(level_label(arm)) for arm in treatment.arms)
        parts = (self._measure, named(treatment.name), treated, control)
        yield Phrase("{} for {} = {} (treated) against {} (control).", *parts)
        yield from self._remarks()
        yield "Each p-value is Wald's test that a variable's subgroups have the same effect."
        yield from self.found.errors

    def plot(self) -> ForestPlot:
        table, treatment = self.found.table, self.found.treatment
        check_renamed(self.rename, self._names())
        arms = [self._arm(treatment.arms[code]) for code in ARMS.values()]
        counted = "events / n" if "events_treated" in table else "n"
        measure, interval = self._measure, f"({numbers.level(self.alpha)} CI)"
        header = [self._named("Subgroup"), *(f"{wrapped(arm, 14)}\n{counted}" for arm in arms)]
        header += [f"{measure if self._ratios else 'Difference'}\n{interval}", "P for\ninteraction"]
        scale = measure
        if self.view.family.is_linear:
            scale += f" in {self._named(self.view.response.name)}"
        remark = " ".join(reworded(text, self.rename) for text in self._remarks())
        reading = "Each square is a subgroup's effect. The dashed line is the overall one."
        caption = Caption(" vs ".join(arms), reading, remark)
        lines = list(self._lines())
        return ForestPlot(tuple(header), lines, 1 + len(arms), scale, self._ratios, caption)

    @property
    def _ratios(self) -> bool:
        return self.view.family.ratio_name is not None

    @property
    def _measure(self) -> str:
        family = self.view.family
        if self._ratios:
            return f"{family.ratio_name} ratio".capitalize()
        return "Difference" if family.is_linear else f"Difference on the {family.link.name} scale"

    def _remarks(self) -> Iterator[str]:
        if at := self.found.treatment.at:
            yield Phrase("At {}.", values_text((n, level_label(v)) for n, v in at.items()))
        if subjects := self.found.subjects:
            yield Phrase("n counts each {} once.", named(subjects))

    def _names(self) -> set[str]:
        table, treatment = self.found.table, self.found.treatment
        pairs = [*zip(table["variable"], table["level"], strict=True)]
        pairs += [(treatment.name, arm) for arm in treatment.arms]
        spellings = ((name, text := level_label(own), f"{name}: {text}") for name, own in pairs)
        others = {"Subgroup", self.view.response.name, self.found.subjects or OVERALL}
        return others.union(treatment.at, *spellings)

    def _named(self, name: str) -> str:
        return one_line(self.rename.get(name, name))

    def _level(self, variable: str, level: Any) -> str:
        text = level_label(level)
        return one_line(self.rename.get(f"{variable}: {text}", self._named(text)))

    def _arm(self, arm: Any) -> str:
        """A bare 1 or True does not say what it is a value of."""
        name = self.found.treatment.name
        text = self._level(name, arm)
        bare = not isinstance(arm, str) and text == level_label(arm)
        return f"{self._named(name)} = {text}" if bare else text

    def _lines(self) -> Iterator[Line]:
        table = self.found.table
        write = _notation(table.loc[0, LIMITS].to_numpy(float))
        yield self._line(self._named(OVERALL), table.iloc[0], write)._replace(heads=True)
        for name, rows in table.iloc[1:].groupby("variable", sort=False):
            p_value = rows["p_interaction"].iloc[0]
            test = "\N{EM DASH}" if np.isnan(p_value) else numbers.published_p_value(p_value)
            yield Line((self._named(str(name)), "", "", "", test), heads=True)
            for _, row in rows.iterrows():
                yield self._line(self._level(str(name), row["level"]), row, write)

    def _line(self, label: str, row: pd.Series, write: numbers.Writer) -> Line:
        counts = (
            " / ".join(f"{row[key]:,}" for key in (f"events_{arm}", f"n_{arm}") if key in row)
            for arm in ARMS
        )
        values = row[LIMITS].to_numpy(float)
        point, low, high = (write(value).replace("-", "\N{MINUS SIGN}") for value in values)
        text = f"{point} ({low} to {high})" if np.isfinite(values[1]) else f"{point} (no interval)"
        cells = (label, *counts, NOT_ESTIMABLE if np.isnan(values[0]) else text, "")
        with np.errstate(divide="ignore"):
            return Line(cells, tuple(np.log(values) if self._ratios else values))


def _notation(overall: Any) -> numbers.Writer:
    """Every row has the decimals that the width of the overall interval calls for."""
    half = (overall[2] - overall[1]) / 2
    order = int(np.floor(np.log10(half))) if 0 < half < np.inf else -1
    decimals = 0 if order > 1 else 1 if order >= 0 else max(2, -order)
    return lambda value: f"{value:,.{decimals}f}" if abs(value) < 1e9 else f"{value:.1e}"
