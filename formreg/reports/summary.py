"""Build the summary of one fit from its description."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import zip_longest

import pandas as pd

from formreg.reports import numbers
from formreg.reports.tables import Summary, Table


@dataclass(frozen=True)
class Description:
    """A fit as finished values.

    Attributes
    ----------
    facts, statistics : dict
        What was fitted and how well, as text under their headings.
    tidy : DataFrame
        The coefficients, with intervals at the level 1 − alpha.
    statistic : str or None
        "t" or "z", or None for a model without inference.
    """

    title: str
    formula: str
    facts: dict[str, str]
    statistics: dict[str, str]
    tidy: pd.DataFrame
    alpha: float
    statistic: str | None
    warnings: tuple[str, ...]
    remarks: tuple[str, ...]


def summarise(description: Description) -> Summary:
    """The facts as `tables[0]` and the coefficients as `tables[1]`, as in statsmodels."""
    pairs = zip_longest(
        description.facts.items(), description.statistics.items(), fillvalue=("", "")
    )
    facts = Table((), tuple(left + right for left, right in pairs), numeric=False)
    notes = (*(f"Warning: {text}" for text in description.warnings), *description.remarks)
    title = f"{description.title}: {description.formula}"
    return Summary(title, (facts, _coefficients(description)), notes)


def _coefficients(description: Description) -> Table:
    tidy, letter, tail = description.tidy, description.statistic, description.alpha / 2
    columns = {"": list(tidy["term"]), "coef": list(map(numbers.number, tidy["estimate"]))}
    if "class" in tidy:
        columns[""] = [f"{c}: {term}" for c, term in zip(tidy["class"], tidy["term"], strict=True)]
    if letter:
        columns |= {
            "std err": list(map(numbers.number, tidy["std_error"])),
            letter: [numbers.number(value, 3) for value in tidy["statistic"]],
            f"P>|{letter}|": list(map(numbers.p_value, tidy["p_value"])),
            f"[{tail:g}": list(map(numbers.number, tidy["conf_low"])),
            f"{1 - tail:g}]": list(map(numbers.number, tidy["conf_high"])),
        }
    return Table(tuple(columns), tuple(zip(*columns.values(), strict=True)))
