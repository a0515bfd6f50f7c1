"""Build the summary of one fit from its description."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import zip_longest

import pandas as pd

from formreg.reports import numbers
from formreg.reports.cells import Grid, Row, Sheet
from formreg.reports.labels import Label, reference_notes
from formreg.reports.tables import Summary


@dataclass(frozen=True)
class Description:
    """A fit as finished values.

    Attributes
    ----------
    facts, statistics : dict
        What was fitted and how well, as text under their headings.
    tidy : DataFrame
        The coefficients of one class after another, with intervals at the level 1 − alpha.
    labels, classes : tuple
        Of the design's columns, and of each set of coefficients if there are several.
    statistic : str or None
        "t" or "z", or None for a model without inference.
    ratio : str or None
        What the coefficients' exponentials are ratios of, such as "odds", if anything.
    """

    title: str
    formula: str
    facts: dict[str, str]
    statistics: dict[str, str]
    tidy: pd.DataFrame
    labels: tuple[Label, ...]
    classes: tuple[str, ...]
    alpha: float
    statistic: str | None
    ratio: str | None
    warnings: tuple[str, ...]
    remarks: tuple[str, ...]

    @property
    def response(self) -> str:
        return self.facts["Response"]

    @property
    def log_odds(self) -> bool:
        return self.ratio == "odds"

    @property
    def notes(self) -> tuple[str, ...]:
        return (*(f"Warning: {text}" for text in self.warnings), *self.remarks)

    def by_class(self) -> list[pd.DataFrame]:
        """Each set of coefficients, with a row for each label."""
        count = len(self.labels)
        return [self.tidy.iloc[at : at + count] for at in range(0, len(self.tidy), count)]

    def sentence(self) -> str:
        """The kind of model, with its response, event or base, and weights."""
        headings = ("Event", "Base class", "Weights", "Frequency weights", "Offset", "Exposure")
        extras = [f"{key.lower()}: {self.facts[key]}" for key in headings if key in self.facts]
        return f"{self.title} of {self.response}{' (' + '; '.join(extras) + ')' if extras else ''}."


def summarise(description: Description) -> Summary:
    """The facts as `tables[0]` and the coefficients as `tables[1]`, as in statsmodels."""
    pairs = zip_longest(
        description.facts.items(), description.statistics.items(), fillvalue=("", "")
    )
    cells = 4 if description.statistics else 2
    facts = Grid((), tuple((left + right)[:cells] for left, right in pairs), align="left")
    title, notes = f"{description.title}: {description.formula}", description.notes
    references = reference_notes(description.labels)
    return Summary(
        Sheet(title, (facts, _as_statsmodels(description)), notes),
        Sheet(title, (facts, readable_coefficients(description)), (*references, *notes)),
    )


def readable_coefficients(description: Description) -> Grid:
    """The coefficients under readable labels and headings."""
    tidy, letter = description.tidy, description.statistic
    columns = {"Estimate": _written(tidy["estimate"])}
    if letter:
        level = numbers.level(description.alpha)
        columns |= {
            "Std. error": _written(tidy["std_error"]),
            letter: [numbers.number(value, 3) for value in tidy["statistic"]],
            "p": list(map(numbers.published_p_value, tidy["p_value"])),
            f"{level} low": _written(tidy["conf_low"]),
            f"{level} high": _written(tidy["conf_high"]),
        }
    return readable_grid(description, columns)


def readable_grid(description: Description, columns: Mapping[str, Iterable[str]]) -> Grid:
    """A row for each coefficient, under its readable label, with a section for each class."""
    cells, labels = zip(*columns.values(), strict=True), [x.text() for x in description.labels]
    base = description.facts.get("Base class")
    against = "" if base is None else f" (vs {base})"
    body: list[Row] = []
    for name in description.classes or [None]:
        body += [] if name is None else [(f"{description.response}: {name}{against}",)]
        body += [(label, *next(cells)) for label in labels]
    return Grid(("", *columns), tuple(body))


def _as_statsmodels(description: Description) -> Grid:
    tidy, letter, tail = description.tidy, description.statistic, description.alpha / 2
    columns = {"": list(tidy["term"]), "coef": _written(tidy["estimate"])}
    if "class" in tidy:
        columns[""] = [f"{c}: {term}" for c, term in zip(tidy["class"], tidy["term"], strict=True)]
    if letter:
        columns |= {
            "std err": _written(tidy["std_error"]),
            letter: [numbers.number(value, 3) for value in tidy["statistic"]],
            f"P>|{letter}|": list(map(numbers.p_value, tidy["p_value"])),
            f"[{tail:g}": _written(tidy["conf_low"]),
            f"{1 - tail:g}]": _written(tidy["conf_high"]),
        }
    return Grid(tuple(columns), tuple(zip(*columns.values(), strict=True)))


def _written(values: Iterable[float]) -> list[str]:
    return list(map(numbers.number, values))
