"""Read a linear hypothesis about named coefficients, in any of patsy's forms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import patsy

from formreg.base.errors import FormulaError, listed
from formreg.numerics.arrays import Floats


def read_hypothesis(hypothesis: Any, spellings: Sequence[Sequence[str]]) -> tuple[Floats, Floats]:
    """Return R and q of the hypothesis R β = q.

    `spellings` holds alternative lists of names, each with one name for every coefficient.
    """
    count = len(spellings[0])
    by_name = isinstance(hypothesis, str | Mapping) or (
        isinstance(hypothesis, list | tuple) and all(isinstance(item, str) for item in hypothesis)
    )
    if isinstance(hypothesis, tuple):
        parts = list(hypothesis)
        hypothesis = parts if by_name else (_by_label(parts[0], spellings), *parts[1:])
    else:
        hypothesis = _by_label(hypothesis, spellings)
    positions = _positions(spellings) if by_name else {n: at for at, n in enumerate(spellings[0])}
    try:
        with np.errstate(all="ignore"):  # numbers that are not finite are refused below
            found = patsy.DesignInfo(list(positions)).linear_constraint(hypothesis)
    except (patsy.PatsyError, ValueError, TypeError, IndexError, ZeroDivisionError) as error:
        raise FormulaError(
            f"The hypothesis cannot be read: {error}\nWrite it like 'a = 2 * b', or as a matrix "
            f"with {count} columns. The coefficients are {listed(spellings[0], 12)}."
        ) from None
    matrix = np.zeros((len(found.coefs), count))
    np.add.at(matrix.T, list(positions.values()), found.coefs.T)
    if not (np.isfinite(matrix).all() and np.isfinite(found.constants).all()):
        raise FormulaError("The hypothesis holds a number that is not finite.")
    return matrix, found.constants[:, 0]


def _positions(spellings: Sequence[Sequence[str]]) -> dict[str, int]:
    """Map each accepted name to its coefficient's position.

    Patsy writes I(x ** 2) where people type I(x**2), so both are accepted.
    """
    positions = {name: at for spelling in reversed(spellings) for at, name in enumerate(spelling)}
    return {name.replace(" ** ", "**"): at for name, at in positions.items()} | positions


def _by_label(matrix: Any, spellings: Sequence[Sequence[str]]) -> Any:
    """Put a Series' or DataFrame's entries in coefficient order, with zeros for absent names."""
    if not isinstance(matrix, pd.Series | pd.DataFrame):
        return matrix
    frame = matrix.to_frame().T if isinstance(matrix, pd.Series) else matrix
    if frame.columns.dtype.kind in "iu":
        return frame.to_numpy()
    positions = _positions(spellings)
    names = [":".join(map(str, name)) if isinstance(name, tuple) else name for name in frame]
    if unknown := [name for name in names if name not in positions]:
        raise FormulaError(
            f"The hypothesis names {listed(unknown)}, but the coefficients are "
            f"{listed(spellings[0], 12)}."
        )
    chosen = np.equal.outer([positions[name] for name in names], np.arange(len(spellings[0])))
    return frame.apply(pd.to_numeric, errors="coerce").to_numpy(np.float64) @ chosen
