"""Write the numbers of a baseline table as a journal prints them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from formreg.baseline.statistics import Described, OfLabels, OfNumbers
from formreg.baseline.variables import Variable
from formreg.prediction.scenarios import level_label
from formreg.render import numbers
from formreg.render.cells import INDENT, Grid, Row, Sheet

TITLE, OVERALL, NOTHING = "Baseline characteristics", "Overall", "\N{EM DASH}"
FORMS = {"mean": "mean (SD)", "median": "median (IQR)", "flag": "n (%)", "labels": "n (%)"}
MANY_ROWS = 100  # with fewer, a percentage's decimal says nothing


@dataclass(frozen=True)
class Layout:
    """`sizes` counts all the rows, and then each group's. `known` gathers what can be renamed."""

    described: Sequence[Described]
    by: Variable | None
    sizes: Sequence[int]
    weighted: bool
    rename: Mapping[str, str]
    known: set[str] = field(default_factory=set)

    def sheet(self) -> Sheet:
        by, spanners = self.by, list[tuple[str, int]]()
        names = [self._named(OVERALL)]
        if by:
            names += [self._level(by, level) for level in by.levels]
            spanners = [("", 1), (self._named(by.name), len(by.levels))]
        pairs = zip(names, self.sizes, strict=True)
        header = [self._named("Characteristic"), *(f"{name} (n = {n:,})" for name, n in pairs)]
        if self._compares:
            header, spanners = [*header, self._named("SMD")], [*spanners, ("", 1)]
        body = tuple(row for own in self.described for row in self._rows(own))
        grid = Grid(tuple(header), body, spanners=tuple(spanners), align="centre")
        return Sheet(self._named(TITLE), (grid,), tuple(self._notes()))

    @property
    def _compares(self) -> bool:
        return len(self.sizes) > 2

    def _named(self, name: str) -> str:
        self.known.add(name)
        return self.rename.get(name, name)

    def _level(self, variable: Variable, level: object) -> str:
        """A new name for "sex: male" comes before one for every "male"."""
        text = level_label(level)
        self.known.add(own := f"{variable.name}: {text}")
        return self.rename.get(own, self._named(text))

    def _rows(self, own: Described) -> Iterator[Row]:
        variable, columns, blank = own.variable, own.columns, ("",) * self._compares
        name = self._named(variable.name)
        unit = variable.unit * (name == variable.name)  # a new name has its own
        label = ", ".join(filter(None, [name, unit, FORMS[variable.kind]]))
        difference = (_difference(own.difference),) * self._compares
        decimals = int(self.sizes[0] >= MANY_ROWS)
        if variable.kind == "labels":
            yield (label, *[""] * len(columns), *difference)
            for code, level in enumerate(variable.levels):
                cells = (_share(column, code, decimals) for column in columns)
                yield (INDENT + self._level(variable, level), *cells, *blank)
        elif variable.kind == "flag":
            yield (label, *(_share(column, 1, decimals) for column in columns), *difference)
        else:
            yield (label, *(_means if variable.kind == "mean" else _medians)(columns), *difference)
        if columns[0].missing:
            taken = "missing" in (str(level).casefold() for level in variable.levels)
            counts = (numbers.count(column.missing) for column in columns)
            yield (INDENT + self._named("No value" if taken else "Missing"), *counts, *blank)

    def _notes(self) -> Iterator[str]:
        kinds = {own.variable.kind for own in self.described}
        terms = ["IQR, interquartile range"] * ("median" in kinds)
        terms += ["SD, standard deviation"] * ("mean" in kinds)
        if self._compares:
            pairs = ", averaged over the pairs of groups" * (len(self.sizes) > 3)
            terms.append(f"{self._named('SMD')}, absolute standardised mean difference{pairs}")
        if terms:
            yield "; ".join(terms) + "."
        if self.weighted:
            yield "Counts are unweighted, and all else is weighted."
        if any(own.columns[0].missing and own.variable.levels for own in self.described):
            yield "Percentages are of those with a value."
        if self.by and (apart := self.sizes[0] - sum(self.sizes[1:])):
            overall, by = self._named(OVERALL), self._named(self.by.name)
            yield f"{overall} includes {apart:,} with no value of {by}."
        if any(np.isinf(own.difference) for own in self.described):
            yield "An infinite difference means that two of the groups have no value in common."


def _difference(value: float) -> str:
    return NOTHING if math.isnan(value) else "∞" if math.isinf(value) else f"{value:.2f}"


def _share(own: OfLabels, code: int, decimals: int) -> str:
    """Only none is 0%, and only all is 100%."""
    if not own.rows:
        return NOTHING
    count, step = own.counts[code], 10.0**-decimals
    text = f"{100 * own.shares[code]:.{decimals}f}"
    if 0 < count < own.rows:
        text = {0.0: f"<{step:g}", 100.0: f">{100 - step:g}"}.get(float(text), text)
    return f"{count:,} ({text})"


def _means(columns: Sequence[OfNumbers]) -> list[str]:
    pairs = [(own.spread.mean, math.sqrt(own.spread.variance)) for own in columns]
    # An outlier in one group must not cost the others their digits.
    deviations = [sd for _, sd in pairs if sd > 0]
    decimals = _decimals(float(np.median(deviations)) if deviations else pairs[0][0])
    return [_cell("{} ({})", pair, decimals) for pair in pairs]


def _medians(columns: Sequence[OfNumbers]) -> list[str]:
    """Quartiles are mostly values of the data, and get no more decimals than they have."""
    (middle, low, high), shown = columns[0].quartiles, np.array([c.quartiles for c in columns])
    most = _decimals(high - low or middle)
    exact = (n for n in range(most) if np.allclose(shown, shown.round(n), 1e-9, 0, equal_nan=True))
    decimals = next(exact, most)
    return [_cell("{} ({} to {})", own.quartiles, decimals) for own in columns]


def _decimals(spread: float) -> int:
    """Those that give a spread two digits, or three from 10 on, as papers do for ages."""
    if not abs(spread) > 0:
        return 0
    order = math.floor(math.log10(abs(spread)))
    return 0 if order > 1 else max(1 - order, 1)


def _cell(form: str, values: Sequence[float], decimals: int) -> str:
    if math.isnan(values[0]):
        return NOTHING
    return form.format(*(_number(value, decimals) for value in values))


def _number(value: float, decimals: int) -> str:
    if math.isnan(value):
        return NOTHING
    if decimals > 7 or abs(value) >= 1e15:
        return f"{value:.2e}"
    return f"{value:z{',' * (abs(value) >= 1e4)}.{decimals}f}"  # a year has no comma
