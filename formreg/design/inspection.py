"""Notice labels that were meant to be something else: numbers, dates, or one another."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from formreg.data.columns import Labels
from formreg.errors import DataError, DataWarning, Note, listed

_SIGNS = r"\s$€£¥₹%'’(+\-−–<>~"
_NUMBER = re.compile(rf"[{_SIGNS}]*[.,]?\d[\d.,'’\s]*(?:[eE][-+]?\d+)?[\s$€£¥₹%)\-]*")
_MEASURE = re.compile(r"\s*[-+]?\d[\d.,]*\s?[^\W\d]{1,6}\s*|\s*[A-Z]{3}\s[-+]?\d[\d.,]*\s*")
_DATE = re.compile(r"\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\w{1,3}[-/.]\d\d(\d\d)?)([ T].*)?\s*")
MANY_LABELS = 20  # a few labels such as "36 months" are categories, and many are measurements


def check_bare_labels(name: str, kind: str, counts: Mapping[Any, float]) -> None:
    """Refuse labels used without C() that are really numbers or dates."""
    if kind == "time":
        raise _dates(name, next(iter(counts)))
    if kind != "text":
        return
    if _mostly(counts, _DATE):
        raise _dates(name, next(iter(counts)))
    if _mostly(counts, _NUMBER) or (len(counts) > MANY_LABELS and _mostly(counts, _MEASURE)):
        raise DataError(
            f"Column {name!r} is text, but mostly numbers. {_conversion(name, list(counts))} "
            f"If its values are categories, write C({_written(name)})."
        )


def text_for_numbers(name: str, labels: Labels) -> DataError:
    """The error for labels where numbers are needed."""
    levels = labels.levels[np.unique(labels.values[labels.values >= 0])[:1000]].tolist()
    if labels.kind == "time":
        return _dates(name, levels[0])
    held = "is categorical" if labels.kind == "category" else "holds text"
    return DataError(f"Column {name!r} {held}, but numbers are needed. {_conversion(name, levels)}")


def lookalikes(name: str, levels: Sequence[Any]) -> list[Note]:
    """Warn of labels that differ only in case or outer spaces, and of blank ones."""
    spellings = defaultdict(list)
    for level in levels:
        if isinstance(level, str):
            spellings[level.strip().casefold()].append(level)
    texts = []
    if blanks := spellings.pop("", None):
        texts.append(
            f"{name} has the blank label {listed(blanks)}, which is kept as a level. "
            "If it means missing, replace it with None."
        )
    if alike := [level for same in spellings.values() if len(same) > 1 for level in same]:
        texts.append(
            f"{name} has labels that differ only in case or outer spaces: {listed(alike, 12)}. "
            "They are kept apart. To join them, use .str.strip().str.lower()."
        )
    return [Note(DataWarning, text) for text in texts]


def _mostly(counts: Mapping[Any, float], pattern: re.Pattern[str]) -> bool:
    """Whether most of the rows, or most of the distinct labels, match."""
    matched = [
        count
        for level, count in counts.items()
        if (isinstance(level, Number) and pattern is _NUMBER)
        or (isinstance(level, str) and len(level) < 60 and pattern.fullmatch(level))
    ]
    return 2 * len(matched) > len(counts) or 2 * sum(matched) > sum(counts.values())


def _conversion(name: str, levels: Sequence[Any]) -> str:
    """Show the values that are not plain numbers, with the remedy that suits them."""
    odd = [level for level in levels if not _plain_number(level)] or list(levels)
    column = f"df[{name!r}]"
    remedy = f"Convert it with pd.to_numeric({column}, errors='coerce'), which drops other text"
    if any("," in str(level) and _NUMBER.fullmatch(str(level)) for level in odd):
        remedy = (
            "Read the file with decimal=',' or thousands=',' as fits, or remove the marks and "
            f"use pd.to_numeric({column})"
        )
    elif any(re.search(r"\d", str(level)) and not _plain_number(level) for level in odd):
        remedy = f"Remove the signs and units with .str.replace, then use pd.to_numeric({column})"
    return f"It has values such as {listed(odd[:3])}. {remedy}."


def _plain_number(level: Any) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", str(level)))


def _dates(name: str, example: Any) -> DataError:
    column = f"df[{name!r}]"
    if "timedelta" in type(example).__name__.lower():
        number = f"{column}.dt.total_seconds()"
    else:
        number = f"(pd.to_datetime({column}) - pd.Timestamp('2020-01-01')).dt.days"
    return DataError(
        f"Column {name!r} holds dates or durations, such as {str(example)!r}. Make it a number, "
        f"as with {number}, or write C({_written(name)}) for a level per value."
    )


def _written(name: str) -> str:
    return name if name.isidentifier() or name.endswith(")") else f"`{name}`"
