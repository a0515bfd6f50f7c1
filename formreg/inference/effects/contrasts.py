"""The weights of contrasts among some means, each under its name."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from formreg.base.errors import DataError, check_choice, listed
from formreg.numerics.arrays import Floats
from formreg.prediction.scenarios import cell_text

DEGREES = ("linear", "quadratic", "cubic", "quartic", "degree 5", "degree 6")
KINDS = ("pairwise", "control", "consecutive", "poly")


def contrast_weights(kind: Any, cells: Sequence[str], sign: str) -> tuple[list[str], Floats]:
    """The names, and the (contrasts, cells) weights. `sign` goes between the names of two cells."""
    count = len(cells)
    if isinstance(kind, Mapping) and kind:
        named = kind if any(map(is_list_like, kind.values())) else {"contrast": kind}
        return list(map(str, named)), np.array([_given(w, cells) for w in named.values()])
    check_choice("kind", kind, KINDS)
    if count < 2:
        raise DataError(
            "A contrast needs two means or more. For a number, give its values with at=."
        )
    if kind == "poly":
        degrees = min(count - 1, len(DEGREES))
        return list(DEGREES[:degrees]), _polynomials(count, degrees)
    later = range(1, count)
    pairs = {
        "pairwise": combinations(range(count), 2),
        "control": ((code, 0) for code in later),
        "consecutive": ((code, code - 1) for code in later),
    }
    first, second = np.array(list(pairs[kind])).T
    names = [f"{cells[i]} {sign} {cells[j]}" for i, j in zip(first, second, strict=True)]
    return names, np.eye(count)[first] - np.eye(count)[second]


def _given(weights: Any, cells: Sequence[str]) -> Floats:
    """A weight for each cell, from a list of them or from a dict by level."""
    if isinstance(weights, Mapping | pd.Series):
        by_cell = {cell_text(k if isinstance(k, tuple) else [k]): w for k, w in weights.items()}
        if unknown := [name for name in by_cell if name not in cells]:
            raise DataError(f"There is no mean of {listed(unknown)}. They are {listed(cells, 12)}.")
        weights = [by_cell.get(cell, 0) for cell in cells]
    values = pd.to_numeric(np.ravel(weights), errors="coerce").astype(float)
    if len(values) != len(cells) or not np.isfinite(values).all() or not values.any():
        raise DataError(f"A contrast needs a number for each of {listed(cells, 12)}, not all zero.")
    return np.asarray(values)


def _polynomials(count: int, degrees: int) -> Floats:
    """Orthogonal polynomials of evenly spaced levels, in the least whole numbers, as in tables."""
    x = np.array([Fraction(2 * code - count + 1) for code in range(count)])
    found = [x * 0, x**0]
    for degree in range(degrees):
        norms = Fraction(degree**2 * (count**2 - degree**2), 4 * degree**2 - 1)
        found.append(x * found[-1] - norms * found[-2])
    whole = [[int(v * math.lcm(*(w.denominator for w in row))) for v in row] for row in found[2:]]
    return np.array([[value // math.gcd(*row) for value in row] for row in whole], float)
