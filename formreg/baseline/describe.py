"""Describe a study's subjects, in all and by group."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, DataWarning, FormregError, Note, counted, listed, warn
from formreg.baseline.layout import OVERALL, Layout
from formreg.baseline.statistics import QUARTILES, Described
from formreg.baseline.variables import MOST_LEVELS, Variable, labelled, why_unsuited
from formreg.data.sample import Piece, no_rows, sample_of
from formreg.data.sources.source import locate
from formreg.numerics.arrays import weighted
from formreg.prediction.new_rows import frame_source
from formreg.render.labels import check_renamed
from formreg.render.options import new_names, texts
from formreg.render.tables.table import Summary

COLUMNS = ["variable", "level", "group", "n", "missing", "percent", "mean", "sd", *QUARTILES, "smd"]


@dataclass(frozen=True, repr=False)
class BaselineTable(Summary):
    """What `describe` gives: a `Summary` that also has its numbers."""

    _numbers: pd.DataFrame = field(compare=False)

    def tidy(self) -> pd.DataFrame:
        """The unrounded numbers, with a row for each `variable`, `level` and `group`.

        `n` counts the rows that have the level, or for numbers any value. The other columns are
        `missing`, `percent`, `mean`, `sd`, `median`, `q1`, `q3` and the variable's `smd`.
        """
        return self._numbers.copy()


def describe(
    data: Any,
    columns: str | Iterable[str] | None = None,
    *,
    by: str | None = None,
    weights: Any = None,
    median: str | Iterable[str] = (),
    rename: Mapping[Any, str] | None = None,
) -> BaselineTable:
    """Make a paper's baseline table, with standardised differences and no p-values.

    Numbers get their mean (SD), and labels n (%) for each level. True and False, or 0 and 1, get
    one row, for True or 1. Missing values are counted under their variable.

    Parameters
    ----------
    data : DataFrame
        A row for each subject. It must be in memory.
    columns : list of str, optional
        By default all, less identifiers, free text and dates, which a warning names.
    by : str, optional
        The groups, which each get a column. A row that has none counts only under "Overall".
    weights : str, Series or array, optional
        Sampling or propensity weights, for all but the counts. Rows of zero weight are left out.
    median : list of str
        The columns that get their median (quartiles).
    rename : dict, optional
        New names for columns, for levels, as in ``{"m": "Men"}`` or ``{"stage: 1": "I"}``, and for
        the table's own title and headings.

    Returns
    -------
    BaselineTable
        A `Summary`, so it prints as text and has `save(path)`. `tidy()` gives the numbers.

    Examples
    --------
    >>> import formreg as fr
    >>> table = fr.describe(fr.datasets.load("lung"), ["age"], by="sex")
    >>> table.tables[0].data[1]
    ['age, mean (SD)', '62.4 (9.1)', '61.1 (8.8)', '63.3 (9.1)', '0.25']
    """
    if not isinstance(by, str | None):
        raise FormregError("by must be the name of one column. To cross two, join them in a third.")
    source, medians = frame_source(data, "describe()"), texts(median)
    roles = {*source.indexed, by, weights if isinstance(weights, str) else None}
    names = [n for n in source.names if n not in roles] if columns is None else texts(columns)
    locate(source.names, needed := [*names, *medians, *texts(by)])
    if absent := [name for name in medians if name not in names]:
        raise FormregError(f"median names {listed(absent)}, which is not among the columns.")
    sample = replace(sample_of(source, (), weights), carried=tuple(needed))
    piece, tally = sample.piece("describe()"), sample.tally()
    if not piece.size:
        raise no_rows(tally)
    if tally.incomplete:
        rows = counted(tally.incomplete, "row")
        raise DataError(f"`weights` is missing in {rows}. Fill it, or drop those rows first.")
    variables = _variables(piece, list(dict.fromkeys(names)), medians, columns is not None)
    groups = None if by is None else _groups(piece, by)
    members = [np.ones(piece.size, bool)]
    if groups:
        members += [groups.known & (groups.values == code) for code in range(len(groups.levels))]
    each = weighted(np.ones(piece.size), piece.weights)
    described = [Described.of(variable, members, each) for variable in variables]
    sizes = [int(rows.sum()) for rows in members]
    layout = Layout(described, groups, sizes, weights is not None, new_names(rename))
    sheet = layout.sheet()
    check_renamed(layout.rename, layout.known)
    labels = [OVERALL, *(groups.levels if groups else ())]
    records = [record for own in described for record in own.records(labels)]
    return BaselineTable(sheet, sheet, _frame(records))


def _variables(
    piece: Piece, names: Sequence[str], medians: Sequence[str], named: bool
) -> list[Variable]:
    causes = {n: why_unsuited(n, piece.column(n), named or n in medians) for n in names}
    if unsuited := ", ".join(f"{name!r} ({cause})" for name, cause in causes.items() if cause):
        if named:
            raise DataError(
                f"A baseline table cannot summarise {unsuited}. Group the values, or of a date "
                "take its year or the days since a start. A Categorical gets a row for each level."
            )
        warn(Note(DataWarning, f"Left out of the table: {unsuited}. Choose with columns=."))
    if not (kept := [name for name in names if not causes[name]]):
        raise DataError("There is no column to describe.")
    return [Variable.of(name, piece.column(name), name in medians) for name in kept]


def _groups(piece: Piece, by: str) -> Variable:
    groups = labelled(by, piece.column(by).labels(), with_unused=False)
    if not 0 < len(groups.levels) <= MOST_LEVELS:
        raise DataError(
            f"by needs 1 to {MOST_LEVELS} groups, and {by!r} has {len(groups.levels):,} values. "
            "Cut a number into groups with pd.cut."
        )
    return groups


def _frame(records: list[dict[str, Any]]) -> pd.DataFrame:
    """Levels keep their own types, though one variable's may be 1 and another's True."""
    frame = pd.DataFrame(records, columns=COLUMNS)
    for name in ("level", "group"):
        frame[name] = pd.Series([record[name] for record in records], dtype=object)
    return frame
