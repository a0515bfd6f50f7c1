"""Warn of labels that are kept apart but were probably meant as one."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from decimal import Decimal, InvalidOperation
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataWarning, Note, listed
from formreg.data.columns.dates import respelt_dates
from formreg.data.columns.digits import LONG
from formreg.data.columns.times import MIDNIGHT

# Dashes, quotes, and the Cyrillic and Greek letters that are drawn like Latin ones.
TWINS = str.maketrans("‐‑‒–—−‘’“”аеорсухіο", "------''\"\"aeopcyxio")
SHORTEST_WORD = 4  # in a shorter label, an accent or another alphabet is likely to be meant
ROUNDING = 1e-14


def similar_label_notes(name: str, levels: Collection[Any]) -> list[Note]:
    """The warnings for the distinct labels of a factor, a response or a column of groups.

    Labels that are surely one date are refused.
    """
    if isinstance(levels, pd.Index) and levels.dtype.kind != "O":
        texts = _of_floats(name, levels.to_numpy()) if levels.dtype.kind == "f" else []
    else:
        # An Index of Arrow text is much slower to list by itself.
        levels = np.asarray(levels, object).tolist() if isinstance(levels, pd.Index) else levels
        floats = np.array([level for level in levels if isinstance(level, float)])
        words = [level for level in levels if isinstance(level, str)]
        others = [level for level in levels if not isinstance(level, str)] if words else []
        texts = _of_words(name, words) + _of_types(name, words, others) + _of_floats(name, floats)
        texts += respelt_dates(name, others + words)
    return [Note(DataWarning, text) for text in texts]


def near_misses(levels: Iterable[Any], named: Collection[str]) -> frozenset[str]:
    """The labels that look like one of those named, but are none of them."""
    keys, words = set(map(_spelling, named)), (v for v in levels if isinstance(v, str))
    return frozenset(word for word in words if _spelling(word) in keys) - frozenset(named)


def near_miss_note(term: str, labels: Collection[str]) -> Note:
    """The warning for a comparison that passes over these labels."""
    text = (
        f"{term} does not match {listed(sorted(labels))}, though it names a label that looks "
        "alike. If they mean the same, join them with .replace() first."
    )
    return Note(DataWarning, text)


def _spelling(label: str) -> str:
    """What is left of a label without the differences that a reader would overlook."""
    if label.isascii() and label.isalnum():  # as most identifiers are, and there may be millions
        return label.lower()
    if label.isascii() and label.isprintable():
        text = label.lower()
    else:
        text = unicodedata.normalize("NFKC", label).casefold()
        text = "".join(c for c in text if c.isspace() or unicodedata.category(c) not in "Cc Cf")
        if len(text) >= SHORTEST_WORD:
            parts = unicodedata.normalize("NFD", text.translate(TWINS))
            text = "".join(c for c in parts if not "\u0300" <= c <= "\u036f")
    text = " ".join(text.split()).removesuffix(MIDNIGHT)
    return text.rstrip(".,;: ").strip("\"'") or text


def _of_words(name: str, words: list[str]) -> list[str]:
    spellings = list(map(_spelling, words))
    counts, texts = Counter(spellings), []
    if counts.pop("", 0):
        blanks = [word for word, key in zip(words, spellings, strict=True) if not key]
        texts.append(
            f"{name} has the blank label {listed(blanks)}, which is kept as a level. "
            "If it means missing, replace it with None."
        )
    if max(counts.values(), default=0) > 1:
        alike = sorted(pair for pair in zip(spellings, words, strict=True) if counts[pair[0]] > 1)
        texts.append(
            f"{name} has labels that differ only in case or outer spaces, in Unicode form, or in "
            f"a stray mark: {listed((word for _, word in alike), 12)}. They are kept apart. To "
            "join them, use .str.normalize('NFKC').str.strip().str.lower(), or .replace()."
        )
    return texts


def _of_types(name: str, words: list[str], others: list[Any]) -> list[str]:
    """Find text that spells a label of another type, as "3" and "03" do 3."""
    if not others:
        return []
    spelled = {_spelling(_written(level)): level for level in others}
    numbers: dict[Any, Any] = {level: level for level in others if isinstance(level, Number)}
    twins = ((spelled.get(_spelling(word), numbers.get(_number(word))), word) for word in words)
    if not (alike := [level for pair in twins if pair[0] is not None for level in pair]):
        return []
    return [
        f"{name} has labels that look alike but differ in type: {listed(alike, 12)}. They are "
        "kept apart. To join them, give the column one type, with pd.to_numeric if they are "
        "numbers, or else with .astype(str)."
    ]


def _written(level: Any) -> str:
    if isinstance(level, bytes):
        return level.decode(errors="replace")
    return str(level)


def _number(word: str) -> Decimal | None:
    try:
        number = Decimal(word)
    except InvalidOperation:
        return None
    return number if number.is_finite() else None


def _of_floats(name: str, levels: Any) -> list[str]:
    if not len(levels):
        return []
    levels = np.sort(levels[np.isfinite(levels)])
    # Beyond the range of integer types, a round number such as 1e30 is no identifier.
    long = [v for v in levels[np.abs(levels) >= LONG] if abs(v) < 2**64 or float(f"{v:.6g}") != v]
    if long:
        return [
            f"{name} has labels such as {float(long[0])!r}, which are too long for a float, so "
            "different ones may have been rounded to the same. Read them as integers or as text."
        ]
    gaps = np.diff(levels)
    close = np.flatnonzero((gaps < ROUNDING * np.abs(levels[1:])) & (gaps < 1))
    if not len(close):
        return []
    alike = levels[np.union1d(close, close + 1)].tolist()
    return [
        f"{name} has labels that differ only by rounding: {listed(alike, 12)}. They are kept "
        "apart. To join them, use .round()."
    ]
