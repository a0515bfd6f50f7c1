"""Find a label among the fitted levels when it is the same value stored in another way."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import numpy as np

from formreg.data.columns.digits import LONG, as_printed
from formreg.data.columns.times import MIDNIGHT


def level_codes(labels: Iterable[Any], levels: Sequence[Any]) -> list[int]:
    """The place of each label among the levels, or -1 if it is not there."""
    known = {level: code for code, level in enumerate(levels)}
    # A float that a long whole number rounds to may have been any of its neighbours.
    lost = {float(v) for v in levels if _is_long(v) and float(v) != v}
    lost -= {level for level in levels if isinstance(level, float)}
    return [
        -1 if isinstance(label, float) and label in lost else _code(label, known, levels)
        for label in labels
    ]


def respelled(labels: Sequence[Any], levels: Sequence[Any]) -> list[Any]:
    """Each label as the levels have it, or unchanged if it is not among them."""
    codes = level_codes(labels, levels)
    return [
        label if code < 0 or label == levels[code] else levels[code]
        for label, code in zip(labels, codes, strict=True)
    ]


def _is_long(label: Any) -> bool:
    return type(label) is int and LONG <= abs(label) < 1e308


def _code(label: Any, known: dict[Any, int], levels: Sequence[Any]) -> int:
    if label in known:
        return known[label]
    if _is_long(label):  # only a float level can be its rounding
        code = known.get(float(label), -1)
        return code if isinstance(levels[code], float) else -1
    return next((known[twin] for twin in _twins(label) if twin in known), -1)


def _twins(label: Any) -> list[Any]:
    """The same value in forms that Python holds to be unequal to it."""
    if isinstance(label, str):  # pandas writes the time of day unless every row is at midnight
        return [label + MIDNIGHT, label.removesuffix(MIDNIGHT)]
    if isinstance(label, datetime):
        return [label.date()] if label == datetime.combine(label.date(), time()) else []
    if isinstance(label, date):
        return [datetime.combine(label, time())]
    if isinstance(label, Decimal):
        return [] if label == label.to_integral_value() else [float(label)]
    if (
        not isinstance(label, float | np.floating)
        or not abs(float(label)) < 2**24
        or label % 1 == 0
    ):
        return []
    narrow = np.array([label], np.float32)
    forms = [float(narrow[0]), float(as_printed(narrow)[0])]
    return [Decimal(repr(float(label))), *(forms if float(label) in forms else [])]
