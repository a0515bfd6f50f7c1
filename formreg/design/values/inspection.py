"""Detect text columns that were probably meant as numbers or dates, and misread files."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import time, timedelta
from numbers import Number
from typing import Any

import pandas as pd

from formreg.base.errors import DataError, listed, suggestion
from formreg.data.columns.column import Labels

_SIGNS = r"\s$€£¥₹%'’(+\-−–"
_NUMBER = re.compile(rf"[{_SIGNS}]*[.,]?\d[\d.,'’\s]*(?:[eE][-+]?\d+)?[\s$€£¥₹%)\-]*")
_MEASURE = re.compile(r"\s*[-+]?\d[\d.,]*\s?[^\W\d]{1,6}\s*|\s*[A-Z]{3}\s[-+]?\d[\d.,]*\s*")
_DATE = re.compile(r"\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\w{1,3}[-/.]\d\d(\d\d)?)([ T].*)?\s*")
_CURRENCY = r"[A-Z]{0,3}[$€£¥₹₩₽₺₪₫฿₦₱¢]|USD|EUR|GBP|CHF|Rs\.?|kr\.?"
_WITH_UNIT = re.compile(
    rf"\s*(?P<before>{_CURRENCY})?\s*[<>≤≥~≈]?\s*(?P<number>[-+−]?\.?\d(?:[\d.,'’]|\s\d{{3}})*)"
    r"\s*(?P<after>[^\d\s.,:+\-–_].{0,24}?)?\s*"
)
_ORDINAL = re.compile(r"\s*\d*(?:1st|2nd|3rd|\dth|1er|\dème)\b.*", re.IGNORECASE)
_LETTERED = re.compile(r"\s*(\d+)\s?[A-Za-z]\s*")
RARE = 0.05  # a label in at most this share of the rows may be a repeated header line
MOST_INSPECTED = 100_000
MANY_LABELS = 20  # with more levels than this, labels such as "36 months" count as numbers
# Numbers that share a unit are measurements past the second of these counts of labels, or past the
# first if most rows have a label of their own.
FEW_LABELS, SOME_LABELS = 5, 12
MOST_UNITS = 3


def check_bare_labels(name: str, kind: str, counts: Mapping[Any, float]) -> None:
    """Refuse labels used without C() that are really numbers or dates."""
    if kind == "time":
        raise _dates_error(name, next(iter(counts)))
    if kind != "text":
        return
    if _mostly(counts, _DATE):
        raise _dates_error(name, next(iter(counts)))
    if _mostly_numbers(counts):
        raise DataError(
            f"Column {name!r} is text, but mostly numbers. {_how_to_convert(name, list(counts))} "
            f"If its values are categories, write C({_quoted(name)})."
        )


def check_computed_labels(term: str, kind: str, counts: Mapping[Any, float]) -> None:
    """Refuse an expression whose labels are really numbers or dates."""
    if kind == "time" or (kind == "text" and (_mostly(counts, _DATE) or _mostly_numbers(counts))):
        raise DataError(
            f"{term} gives labels such as {listed(map(str, list(counts)[:3]))}. Make it a number, "
            f"as with .astype(float) or .dt.days, or write C({term}) for a level per value."
        )


def check_repeated_header(columns: Mapping[str, Mapping[Any, float]]) -> None:
    """Refuse data whose header line is repeated among the rows.

    The sign is that every text column holds its own name in the same small number of rows. In a
    single column that could be chance, so at least two are needed.
    """
    rows = {counts.get(name, 0) for name, counts in columns.items()}
    if len(columns) < 2 or len(rows) > 1:
        return
    name, counts = next(iter(columns.items()))
    if 0 < rows.pop() <= max(1, RARE * sum(counts.values())):
        raise DataError(
            f"Columns {listed(list(columns))} hold their own names, so the header seems to be "
            f"repeated among the rows. Keep df[df[{name!r}] != {name!r}], and convert any numbers "
            f"with pd.to_numeric. If these are true labels, write C({_quoted(name)})."
        )


def key_error(name: str) -> DataError:
    """The error for a Categorical that may be numbers from the names of Parquet folders."""
    return DataError(
        f"Column {name!r} is a Categorical of numbers, which is how Dask reads a partition key. "
        f"From the folder's path, it would be numeric. For one slope, write "
        f"{_quoted(name)}.astype(float), and for a level per value, write C({_quoted(name)})."
    )


def text_for_numbers(name: str, labels: Labels) -> DataError:
    """The error for labels where numbers are needed."""
    # The value that made the column text may be in a dropped row, so look at all the levels.
    levels = labels.levels[:MOST_INSPECTED].tolist()
    if labels.kind == "time":
        return _dates_error(name, levels[0])
    held = "is categorical" if labels.kind == "category" else "holds text"
    advice = _how_to_convert(name, levels)
    return DataError(f"Column {name!r} {held}, but numbers are needed. {advice}")


def why_absent(name: str, columns: Collection[str]) -> str:
    """A sentence with the nearest column, or with how a CSV file seems to have been misread."""
    names = list(columns)
    whole = [other for other in names if not re.search("[;\t|]", other)]
    has_title = len(names) == 1 or 2 * sum(n.startswith("Unnamed: ") for n in names) >= len(names)
    if not has_title and (nearest := suggestion(name, whole)):
        return nearest
    for mark in (";", "\t", "|", ","):
        if joined := [other for other in names if mark in other and name in other]:
            commas = ", and decimal=',' if its numbers have commas" if mark == ";" else ""
            return f" One column is named {joined[0]!r}: read the file with sep={mark!r}{commas}."
    if not names:
        return " The data has no columns."
    if has_title or len(names) == 2:
        return (
            f" The columns start with {names[0]!r}: if that is a title, read with skiprows=, "
            f"and if it is the whole header, with sep=.{suggestion(name, whole)}"
        )
    return f" The columns are {listed(names, 12)}."


def _mostly_numbers(counts: Mapping[Any, float]) -> bool:
    if _mostly(counts, _NUMBER):
        return True
    if _are_numbered_names(counts):
        return False
    if len(counts) > MANY_LABELS and _mostly(counts, _MEASURE):
        return True
    if len(counts) <= min(SOME_LABELS, max(FEW_LABELS, sum(counts.values()) / 2)):
        return False
    # Measurements share their unit, which labels such as "01 Alabama" do not.
    shared = [count for _, count in _units(counts).most_common(MOST_UNITS) if count > 2]
    return 2 * sum(shared) > len(counts)


def _are_numbered_names(counts: Mapping[Any, float]) -> bool:
    """Whether labels are ranks, as "4th Street" is, or numbers that letters divide, as "4B" is."""
    if not _mostly(counts, _LETTERED):
        return _mostly(counts, _ORDINAL)
    numbers = Counter(found[1] for v in counts if (found := _LETTERED.fullmatch(str(v))))
    return 2 * sum(count for count in numbers.values() if count > 1) > numbers.total()


def _units(levels: Collection[Any]) -> Counter[str]:
    """How many labels are a number with each unit or currency."""
    found = (_WITH_UNIT.fullmatch(v) for v in levels if isinstance(v, str) and len(v) < 60)
    return Counter(unit for match in found if match and (unit := match["after"] or match["before"]))


def _mostly(counts: Mapping[Any, float], pattern: re.Pattern[str]) -> bool:
    """Whether most of the rows, or most of the distinct labels, match."""
    matched = [
        count
        for level, count in counts.items()
        if (isinstance(level, Number) and pattern is _NUMBER)
        or (isinstance(level, str) and len(level) < 60 and pattern.fullmatch(level))
    ]
    return 2 * len(matched) > len(counts) or 2 * sum(matched) > sum(counts.values())


def _how_to_convert(name: str, levels: Sequence[Any]) -> str:
    """Show the values that are not plain numbers, with the remedy that suits them."""
    unparsed = [level for level in levels if not _plain_number(level)] or list(levels)
    column = f"df[{name!r}]"
    remedy = f"Convert it with pd.to_numeric({column}, errors='coerce'), which drops other text"
    if name in unparsed and any(map(_plain_number, levels)):
        remedy = f"The header seems to be repeated: drop those rows and use pd.to_numeric({column})"
    elif len(units := _units(unparsed)) > 1 and units.most_common(2)[1][1] > 1:
        remedy = (
            f"They are in several units ({listed(units)}): put them all in one, remove it with "
            f".str.replace, and use pd.to_numeric({column})"
        )
    elif len(units) == 1 and all(_plain_number(_without(min(units), v)) for v in unparsed):
        remedy = (
            f"Convert it with pd.to_numeric({column}.astype(str).str.replace({min(units)!r}, ''))"
        )
    elif any("," in str(level) and _NUMBER.fullmatch(str(level)[:60]) for level in unparsed):
        remedy = (
            "Read the file with decimal=',' or thousands=',' as fits, or remove the marks and "
            f"use pd.to_numeric({column})"
        )
    elif any(re.fullmatch(r"-?\d{1,3}(\.\d{3}){2,}", str(level)) for level in unparsed):
        # pd.to_numeric would make these NaN, and would read "1.234" as a decimal fraction.
        remedy = "Read the file with thousands='.' and decimal=','"
    elif any(_formatted_number(str(level)) for level in unparsed):
        remedy = (
            "With .str.replace, remove the units and write each number plainly, as in -1200.5. "
            f"Then use pd.to_numeric({column})"
        )
    elif not any(_plain_number(str(level).strip()) for level in levels):
        remedy = f"Give each label a score, as with {column}.map({{{unparsed[0]!r}: 1, ...}})"
    return f"It has values such as {listed(unparsed[:3])}. {remedy}."


def _without(unit: str, level: Any) -> str:
    return str(level).replace(unit, "").strip(" ")


def _formatted_number(text: str) -> bool:
    """Whether the text is a number with a currency sign, separators or a unit."""
    matched = any(pattern.fullmatch(text[:60]) for pattern in (_NUMBER, _MEASURE, _WITH_UNIT))
    return bool(matched) and not _plain_number(text.strip())


def _plain_number(level: Any) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", str(level)))


def _dates_error(name: str, example: Any) -> DataError:
    return DataError(
        f"Column {name!r} holds dates or durations, such as {str(example)!r}. Make it a number, "
        f"as with {_time_as_number(f'df[{name!r}]', example)}, or write C({_quoted(name)}) for a "
        "level per value."
    )


def _time_as_number(column: str, example: Any) -> str:
    if isinstance(example, timedelta):
        return f"{column}.dt.total_seconds()"
    if isinstance(example, time):
        return f"pd.to_timedelta({column}.astype(str)).dt.total_seconds()"
    dates, remark = f"pd.to_datetime({column})", ""
    if isinstance(example, pd.Period):
        dates = f"{column}.dt.to_timestamp()"
    elif getattr(example, "tzinfo", None):
        dates = f"{column}.dt.tz_localize(None)"
    elif isinstance(example, str) and not example.strip()[:4].isdigit():
        dates = f"pd.to_datetime({column}, dayfirst=True)"
        remark = " (if the day comes before the month)"
    return f"({dates} - pd.Timestamp('2020-01-01')).dt.days{remark}"


def _quoted(name: str) -> str:
    return name if name.isidentifier() else f"`{name}`"
