"""Read a linear hypothesis about named coefficients, in any of patsy's forms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import patsy

from formreg.errors import FormulaError, listed
from formreg.numerics.arrays import Floats


def read_hypothesis(hypothesis: Any, spellings: Sequence[Sequence[str]]) -> tuple[Floats, Floats]:
    """R and q of the hypothesis R β = q. Each spelling has a name for every coefficient."""
    count = len(spellings[0])
    worded = isinstance(hypothesis, str | Mapping) or (
        isinstance(hypothesis, list | tuple) and all(isinstance(item, str) for item in hypothesis)
    )
    if isinstance(hypothesis, pd.Series | pd.DataFrame):
        hypothesis = hypothesis.to_numpy()
    elif worded and isinstance(hypothesis, tuple):
        hypothesis = list(hypothesis)
    names = [name for spelling in spellings[: None if worded else 1] for name in spelling]
    try:
        found = patsy.DesignInfo(names).linear_constraint(hypothesis)
    except (patsy.PatsyError, ValueError, TypeError, IndexError, ZeroDivisionError) as error:
        raise FormulaError(
            f"The hypothesis cannot be read: {error}\nWrite it like 'a = 2 * b', or as a matrix "
            f"with {count} columns. The coefficients are {listed(spellings[0], 12)}."
        ) from None
    matrix = found.coefs.reshape(len(found.coefs), -1, count).sum(axis=1)
    if not (np.isfinite(matrix).all() and np.isfinite(found.constants).all()):
        raise FormulaError("The hypothesis holds a number that is not finite.")
    return matrix, found.constants[:, 0]
