"""Build the summary of one fit from its description."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest

import numpy as np
import pandas as pd

from formreg.render import numbers
from formreg.render.cells import Grid, Row, Sheet
from formreg.render.dispersion import with_valid_alpha
from formreg.render.findings import unless
from formreg.render.labels import Label, reference_notes
from formreg.render.parts import has_parts, headed, heading, ratio_of
from formreg.render.smooths import ABOUT_EDF, SmoothRow, smooth_grid
from formreg.render.tables.table import Summary

EXPONENTIATED = "Exponentiated, the coefficients are {} ratios."
AS_GIVEN = "as given"  # in the place of a column's name, for values passed beside the data
ROW_FACTS = {  # the facts that name a column, and the words for one that has no name
    "Weights": "weighted",
    "Frequency weights": "with frequency weights",
    "Offset": "with an offset",
    "Exposure": "with an exposure",
    "Subset": "on a subset of the rows",
}


@dataclass(frozen=True)
class Description:
    """The values that the tables and plots of one fit are made from.

    Attributes
    ----------
    facts, statistics : dict
        What was fitted and how well, as text under their headings.
    tidy : DataFrame
        The coefficients of one class after another, with intervals at the level 1 − alpha.
        An estimate that diverges is infinite.
    labels, classes : tuple
        The labels of the design's columns, and the classes if each has its own coefficients.
    response_columns : tuple of str
        The columns of the data that the response is computed from.
    statistic : str or None
        "t" or "z", or None for a model without inference.
    ratio : str or None
        What the coefficients' exponentials are ratios of, such as "odds", if anything.
    methods : tuple of str
        Sentences that say which method replaced the usual one, and how to get the usual one.
    smooths : tuple of SmoothRow
        Their columns are in neither `tidy` nor `labels`.
    """

    title: str
    formula: str
    facts: dict[str, str]
    statistics: dict[str, str]
    tidy: pd.DataFrame
    labels: tuple[Label, ...]
    classes: tuple[str, ...]
    response_columns: tuple[str, ...]
    alpha: float
    statistic: str | None
    ratio: str | None
    warnings: tuple[str, ...]
    remarks: tuple[str, ...]
    components: Grid | None = None  # the variances of any random effects
    methods: tuple[str, ...] = ()
    smooths: tuple[SmoothRow, ...] = ()

    @property
    def every_label(self) -> tuple[Label, ...]:
        """Those of the coefficients, and then those of the smooths."""
        return (*self.labels, *(row.label for row in self.smooths))

    @property
    def response(self) -> str:
        return self.facts["Response"]

    @property
    def log_odds(self) -> bool:
        return self.ratio == "odds"

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.methods, *(f"Warning: {text}" for text in self.warnings), *self.remarks)

    def by_class(self) -> list[pd.DataFrame]:
        """Each set of coefficients, with a row for each label."""
        count = len(self.labels)
        return [self.tidy.iloc[i * count : (i + 1) * count] for i in range(len(self.classes) or 1)]

    def with_valid_alpha(self) -> Description:
        """The same with no z test of a negative binomial's alpha, and its interval above zero."""
        tidy, remarks = with_valid_alpha(self.tidy, self.labels)
        return replace(self, tidy=tidy, remarks=(*self.remarks, *remarks))

    def sentence(self) -> str:
        """The kind of model, with its response, event or base, and weights."""
        extras = [
            ROW_FACTS[key] if key in ROW_FACTS and text == AS_GIVEN else f"{key.lower()}: {text}"
            for key in ("Event", "Base class", "Estimator", "Controls", *ROW_FACTS)
            if (text := self.facts.get(key)) is not None
        ]
        subject = f"{self.title} of {self.response}"
        if treatment := self.facts.get("Treatment"):
            subject = f"Effect of {treatment} on {self.response}"
        return f"{subject}{' (' + '; '.join(extras) + ')' if extras else ''}."


def summarise(description: Description) -> Summary:
    """The facts as `tables[0]` and the coefficients as `tables[1]`, as in statsmodels."""
    description = description.with_valid_alpha()
    pairs = zip_longest(
        description.facts.items(), description.statistics.items(), fillvalue=("", "")
    )
    cells = 4 if description.statistics else 2
    facts = Grid((), tuple((left + right)[:cells] for left, right in pairs), align="left")
    title, notes = f"{description.title}: {description.formula}", description.notes
    references = reference_notes(description.labels)
    extra = [description.components] if description.components else []
    plain, readable = [_as_statsmodels(description)], [readable_coefficients(description)]
    if smooths := description.smooths:
        kept = bool(description.labels)  # a Cox model may have nothing else
        plain = [*plain[:kept], smooth_grid(smooths, readable=False)]
        readable, notes = [*readable[:kept], smooth_grid(smooths)], (ABOUT_EDF, *notes)
    return Summary(
        Sheet(title, (facts, *plain, *extra), notes),
        Sheet(title, (facts, *readable, *extra), (*references, *notes)),
    )


def readable_coefficients(description: Description) -> Grid:
    """The coefficients under readable labels and headings."""
    letter, level = description.statistic or "", numbers.level(description.alpha)
    headings = ("Estimate", "Std. error", letter, "p", f"{level} low", f"{level} high")
    return readable_grid(description, _columns(description, headings, numbers.published_p_value))


def readable_grid(
    description: Description, columns: Mapping[str, Iterable[str]], ratios: bool = False
) -> Grid:
    """A row for each coefficient under its readable label, and a section for each class or part."""
    cells, labels = zip(*columns.values(), strict=True), [x.short() for x in description.labels]
    base = description.facts.get("Base class")
    against = "" if base is None else f" (vs {base})"
    body: list[Row] = []
    for name in description.classes or [None]:
        body += [] if name is None else [(f"{description.response}: {name}{against}",)]
        body += [(label, *next(cells)) for label in labels]
    return Grid(("", *columns), _in_parts(description, body, ratios))


def _in_parts(model: Description, rows: Iterable[Row], ratios: bool = False) -> tuple[Row, ...]:
    """The rows of the model's labels, under a heading for each part if it has several."""
    if not has_parts(model.labels):
        return tuple(rows)

    def name(part: str) -> str:
        return heading(part, ratio=ratio_of(part, model.ratio) if ratios else None)

    return tuple(headed(zip((label.part for label in model.labels), rows, strict=True), name))


def _as_statsmodels(description: Description) -> Grid:
    tidy, letter, tail = description.tidy, description.statistic or "", description.alpha / 2
    terms = list(tidy["term"])
    if "class" in tidy:
        terms = [f"{name}: {term}" for name, term in zip(tidy["class"], terms, strict=True)]
    else:
        terms = [label.unprefixed(label.name) for label in description.labels]
    headings = ("coef", "std err", letter, f"P>|{letter}|", f"[{tail:g}", f"{1 - tail:g}]")
    columns = _columns(description, headings, numbers.p_value)
    return Grid(("", *columns), _in_parts(description, zip(terms, *columns.values(), strict=True)))


def _columns(
    description: Description, headings: Sequence[str], write_p: Callable[[float], str]
) -> dict[str, list[str]]:
    """The estimates as text, followed by the tests and intervals if the model has them."""
    tidy = description.tidy
    if not description.statistic:
        return {headings[0]: numbers.aligned(tidy["estimate"])}
    columns = inferred_cells(tidy, write_p)
    return dict(zip([*headings, "df", "fmi"], columns.values(), strict=False))


def inferred_cells(tidy: pd.DataFrame, write_p: Callable[[float], str]) -> dict[str, list[str]]:
    """The numbers of `tidy` as text. Words take the place of a missing error, and of its test."""
    writers: dict[str, Callable[[pd.Series], Iterable[str]]] = {
        "statistic": numbers.aligned_statistics,
        "p_value": partial(map, write_p),
        "conf_low": numbers.aligned,
        "conf_high": numbers.aligned,
        **({"df": numbers.aligned_statistics} if "df" in tidy else {}),
        **({"fmi": partial(map, "{:.2f}".format)} if "fmi" in tidy else {}),
    }
    estimates, errors = tidy["estimate"], tidy["std_error"]
    untested = errors.isna() & estimates.notna()
    columns = {
        "estimate": unless(np.isinf(estimates), numbers.aligned(estimates)),
        "std_error": unless(untested, numbers.aligned(errors)),
    }
    for name, write in writers.items():
        cells = zip(write(tidy[name]), estimates.notna() & tidy[name].isna(), strict=True)
        columns[name] = ["" if empty else cell for cell, empty in cells]
    return columns
