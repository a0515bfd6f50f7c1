"""Find the rows of totals that a spreadsheet keeps among its data.

A label such as "Total" is only a reason to look. It takes one more pass to see whether its rows
sum the others, so data without such a label pays only for a search of its distinct labels.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, DataWarning, Note, listed
from formreg.data.columns.column import Labels, Numbers
from formreg.data.sample import Choice, Piece, Sample
from formreg.data.sources.frames import FrameSource
from formreg.numerics.arrays import Floats

_STEMS = ("tot", "gesamt", "summe", "合計")
_TOTAL = r"(?:grand |sub[- ]?)?tot(?:als?|ale|aal|aux)|(?:ins)?gesamt|(?:zwischen)?summe|合計"
_OTHERS = r"all|overall|sum|ensemble|both|combined|average|mean"
_ALONE = re.compile(rf"\W*(?:{_TOTAL}|{_OTHERS})\W*", re.IGNORECASE)
_WITHIN = re.compile(rf"\b(?:{_TOTAL})\b|^\W*(?:{_OTHERS})\b", re.IGNORECASE)
_MERGED = {"count": "sum", "sum": "sum", "min": "min", "max": "max"}
_OTHER_LINE = re.compile(rf"\n\W*(?:{_OTHERS})\b")
ROUNDING = 1e-4  # for each row in a sum, by which printed values may miss their printed total
MOST_ROUNDING = 0.01
NEAR = 0.2  # a total that misses by this share may have lost some of its rows
# A real level may well be as large as a few others together, and small sums may then even be equal.
MANY_PARTS, SMALL_SUM = 5, 1e4
MOST_TRIED = 30  # labels that are tried one by one, as well as together
LEAST_SUMMED = 20  # with no label to go by, fewer rows than this could add up by chance


class SeenTotals(NamedTuple):
    """Each column's labels that suggest totals, the response's sums, and each piece's maximum.

    `total` is of the fitted rows, and `whole` is of the dropped ones too.
    """

    labels: dict[str, frozenset[str]]
    total: float
    whole: float
    largest: frozenset[float]


@dataclass(frozen=True)
class _ByLabel:
    """For each label, the count, sum and extremes of a column. No label is the label ""."""

    table: pd.DataFrame

    def __add__(self, other: _ByLabel) -> _ByLabel:
        both = pd.concat([self.table, other.table]).groupby(level=0, sort=False)
        return _ByLabel(both.agg(_MERGED))


def total_labels(labels: pd.Index) -> list[str]:
    """The labels that could be those of totals."""
    if labels.dtype.kind != "O":
        return []
    words = np.asarray(labels, object).tolist()
    if labels.inferred_type != "string":
        words = [label for label in words if isinstance(label, str)]
    text = "\n".join(["", *words]).lower()  # a quick look first, as there may be millions
    if not any(stem in text for stem in _STEMS) and not _OTHER_LINE.search(text):
        return []
    return [word for word in words if _WITHIN.search(word)]


def see_totals(columns: Sequence[str], piece: Piece) -> SeenTotals:
    """Summarise one piece. The first of the columns is the response's."""
    labels = {name: found for name in columns if (found := _suspects(name, piece))}
    if not isinstance(response := piece.column(columns[0]), Numbers) or response.infinite:
        return SeenTotals(labels, 0.0, 0.0, frozenset())
    with np.errstate(over="ignore", invalid="ignore"):
        total = float(response.values.sum(dtype=np.float64))
        every = piece.chunk.columns[columns[0]].values
        whole = total if piece.positions is None else float(np.nansum(every, dtype=np.float64))
    return SeenTotals(labels, total, whole, frozenset([float(response.values.max())]))


def total_notes(sample: Sample, seen: SeenTotals | None) -> list[Note]:
    """Refuse rows of totals in a sample, and warn of likely ones."""
    if seen is None:
        return []
    notes = [n for name, found in seen.labels.items() for n in check_totals(sample, name, found)]
    largest = max(seen.largest, default=0.0)
    for total in dict.fromkeys([seen.total, seen.whole]):
        notes = notes or _check_grand_total(sample, total, largest)
    return notes


def _suspects(name: str, piece: Piece) -> frozenset[str]:
    column = piece.chunk.columns[name]
    if not isinstance(column, Labels) or not (found := total_labels(column.levels)):
        return frozenset()
    codes = np.unique(column.values[piece.places])
    return frozenset(found) & frozenset(column.levels[codes[codes >= 0]])


def check_totals(sample: Sample, column: str, suspects: Collection[str]) -> list[Note]:
    """Refuse the suspects among a column's labels that sum other rows, and warn of likely ones."""
    if not suspects:
        return []
    doubtful: set[str] = set()
    for measure, table in _tables(sample, column).items():
        totals = sorted(set(_totals(table, exact=True)) & set(suspects))
        if totals and not _by_chance(sample, column, measure, table):
            raise _refusal(column, totals, measure)
        doubtful |= {*_totals(table, exact=False), *filter(partial(_is_lone, table), suspects)}
    text = "{} has the label {}, as a row of totals would. If those rows sum others, drop them."
    labels = sorted(doubtful & set(suspects))
    return [Note(DataWarning, text.format(column, listed(labels)))] if labels else []


def _by_chance(sample: Sample, column: str, measure: str, table: pd.DataFrame) -> bool:
    """Whether small sums of a few rows each agree only as a whole, and not one by one."""
    own = table.loc[sorted(set(_totals(table, exact=True)))]
    rows = own["count"].sum()
    few = len(own) < rows and table["count"].sum() - rows < MANY_PARTS * rows
    if not few or abs(own["sum"].sum()) > SMALL_SUM:
        return False
    everything = Sample(sample.source, Choice(()), (column, measure))
    values = pd.concat(everything.reduce(partial(_labelled, column, measure))).dropna()
    sums, parts = values[values.index.isin(own.index)], values.drop(own.index)
    sums = sums[~np.isclose(sums, parts.sum())]  # a grand total may stand anywhere
    # The parts of a sum are next to each other, or have the same place among their label's rows.
    by_place = parts.iloc[np.argsort(parts.groupby(level=0).cumcount().to_numpy(), kind="stable")]
    return not any(_are_runs(sums.to_numpy(), order.to_numpy()) for order in (parts, by_place))


def _are_runs(sums: Floats, parts: Floats) -> bool:
    """Whether each of the sums is that of the next few parts."""
    ends, reached = sums.cumsum(), np.sort(parts.cumsum())
    slack = ROUNDING * MANY_PARTS * np.abs(ends)
    return bool(
        (reached.searchsorted(ends - slack) < reached.searchsorted(ends + slack, "right")).all()
    )


def _check_grand_total(sample: Sample, total: float, largest: float) -> list[Note]:
    """Look for a row of totals whose label the fit does not use, given the response's sum.

    A grand total is half of that sum, or a third of it if there are subtotals too.
    """
    times = total / largest if 1 < largest < np.inf else 0.0
    if min(abs(times - 2), abs(times - 3)) > ROUNDING:
        return []
    if isinstance(
        source := sample.source, FrameSource
    ):  # the fit's own must not keep unused columns
        sample = replace(sample, source=source.take(np.arange(source.size)))
    for column in (name for name in sample.source.names if name not in sample.names):
        suspects: frozenset[str] = frozenset()
        with suppress(DataError):  # a column that cannot be read has no bearing on the fit
            suspects = replace(sample, carried=(column,)).reduce(partial(_suspects, column))
        check_totals(sample, column, suspects)
    name = sample.choice.required[0]
    if round(times) == 3 or sample.reduce(partial(_nonzero, name)) <= LEAST_SUMMED:
        return []
    text = f"One row of {name} is the sum of all the others. If it is a row of totals, drop it."
    return [Note(DataWarning, text)]


def _nonzero(name: str, piece: Piece) -> int:
    return int(np.count_nonzero(piece.column(name).values))


def _tables(sample: Sample, column: str) -> dict[str, pd.DataFrame]:
    """The response and the weights by label, over every row: a total sums dropped rows too.

    Predictors do not count, since a treatment named "All" may well have the sum of the doses.
    """
    choice = sample.choice
    weights = [name for name in (choice.precisions, choice.counts) if name is not None]
    measures = (*choice.required[:1], *weights)
    everything = Sample(sample.source, Choice(()), (column, *measures))
    found = everything.reduce(partial(_by_label, column, measures))
    # Weights that balance two groups have the same sum in each.
    return {n: own.table for n, own in found.items() if n not in weights or len(own.table) > 2}


def _by_label(column: str, measures: tuple[str, ...], piece: Piece) -> dict[str, _ByLabel]:
    labels, found = piece.column(column).labels(), {}
    names = np.array([*map(str, labels.levels), ""], object)
    for name in measures:
        table = _summed(name, piece).groupby(labels.values).agg(["count", "sum", "min", "max"])
        table = table.set_axis(names[table.index])
        found[name] = _ByLabel(table[:0]) + _ByLabel(table)
    return found


def _labelled(column: str, measure: str, piece: Piece) -> list[pd.Series]:
    labels = piece.column(column).labels()
    names = np.array([*map(str, labels.levels), ""], object)
    return [_summed(measure, piece).set_axis(names[labels.values])]


def _summed(name: str, piece: Piece) -> pd.Series:
    """What each row adds to a total. Classes have no sum."""
    if not isinstance(measure := piece.column(name), Numbers):
        return pd.Series(np.zeros(piece.size))
    return pd.Series(np.where(np.isfinite(measure.values), measure.values, np.nan), dtype=float)


def _totals(table: pd.DataFrame, exact: bool) -> Iterator[str]:
    """The labels whose rows sum other rows, or without `exact` come near to it."""
    suspects = total_labels(table.index)
    rest = table.drop(suspects)
    # Subtotals add up to the whole between them. A real level may have such a name too.
    alone = [label for label in suspects if _ALONE.fullmatch(label)]
    named = [label for label in suspects if label not in alone]
    parts = rest.groupby(_part).agg(_MERGED)
    by_part = [label for label in named if _part(label) in parts.index]
    for labels in (*([label] for label in (*alone, *named)[:MOST_TRIED]), named, by_part, suspects):
        own = table.loc[labels]
        wholes = [rest, rest.drop("", errors="ignore"), table.drop([*labels, *by_part])]
        wholes += [parts.loc[[_part(label)]] for label in labels[:1] if label in by_part]
        if labels and any(_is_sum(own, whole, exact) for whole in wholes):
            yield from labels
    yield from (label for label in alone if _is_mean(table.loc[label], rest))


def _part(label: str) -> str:
    """What a subtotal is of: "north" for "North total"."""
    return re.sub(r"\W+", " ", _WITHIN.sub("", label)).strip().casefold()


def _is_sum(own: pd.DataFrame, parts: pd.DataFrame, exact: bool) -> bool:
    """Whether these rows add up to the parts, or to twice them, as subtotals and their total do."""
    rows, whole = own["count"].sum(), parts["sum"].sum()
    if not rows or not whole or (own["max"].max() <= parts["max"].max() and _positive(parts)):
        return False
    for times in (1, 2) if exact else (1,):
        each = times * parts["count"].sum() / rows  # the number of rows in one sum
        bound = min(ROUNDING * each, MOST_ROUNDING) if exact else NEAR
        least = 1.5 * times if exact or rows == 1 else MANY_PARTS
        if each >= least and abs(own["sum"].sum() / (times * whole) - 1) <= bound:
            return True
    return False


def _positive(parts: pd.DataFrame) -> bool:
    return bool(parts["min"].min() >= 0)


def _is_mean(own: Any, rest: pd.DataFrame) -> bool:
    """Whether this is one row with the mean of the rest, as a pivot table's margin is."""
    if own["count"] != 1 or rest["count"].sum() < 3 or round(own["sum"], 1) == own["sum"]:
        return False  # a round number could be the mean by chance
    return bool(np.isclose(own["sum"], rest["sum"].sum() / rest["count"].sum(), 1e-9, 0))


def _is_lone(table: pd.DataFrame, label: str) -> bool:
    """Whether a label is in one row, and is not just a name such as "Total Recall"."""
    plain = _ALONE.fullmatch(label) or _ALONE.fullmatch(label.split()[-1])
    return bool(plain) and table.loc[label, "count"] == 1


def _refusal(column: str, totals: list[str], measure: str) -> DataError:
    labels = "labels" if column.startswith("(") else f"df[{column!r}]"  # if passed beside the data
    test = f"isin({totals!r})" if len(totals) <= 12 else "str.contains('total', case=False)"
    return DataError(
        f"{column} has rows of totals, labelled {listed(totals)}: their {measure} is the sum or "
        f"the mean of other rows, which the fit would count twice. Keep df[~{labels}.{test}]. "
        "If they are no totals, give them another label."
    )
