"""Notice when a user's function stops giving the values that a model was fitted with."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError
from formreg.numerics.arrays import Array

MOST_REPEATED_ROWS = 1000


class WatchedFunction:
    """A function from `env` that repeats its first call before each later one.

    A function can read a variable that changes after the fit, and would then silently change the
    predictions. The first call is on a few rows, so repeating it costs little.
    """

    def __init__(self, name: str, function: Any) -> None:
        self.name = name
        self.function: Any = (
            function.function if isinstance(function, WatchedFunction) else function
        )
        self.first: tuple[Any, Any] | None = None

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if self.first is not None and not same_values(self._repeat(self.first[0]), self.first[1]):
            raise DataError(
                f"{self.name}() from env gives other values than it did in the fit, so it or a "
                "variable that it reads has changed. Change that back, or set up the model again."
            )
        rows = max((len(value) for value in arguments if isinstance(value, pd.Series)), default=0)
        if self.first is None and 0 < rows <= MOST_REPEATED_ROWS:
            call = (tuple(map(_own, arguments)), options)
            self.first = call, self._repeat(call)
        return self.function(*arguments, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        """It pickles as the plain function, since the first call holds rows of data."""
        return operator.getitem, ([self.function], 0)

    def _repeat(self, call: Any) -> Array:
        return np.array(self.function(*map(_own, call[0]), **call[1]), ndmin=1)


def same_values(first: Array, second: Array) -> bool:
    """Whether two results of a function agree, but for rounding errors."""
    if first.shape != second.shape:
        return False
    if first.dtype.kind in "biuf" and second.dtype.kind in "biuf":
        first, second = first.astype(float), second.astype(float)
        size = np.abs(second[np.isfinite(second)]).max(initial=0)
        return np.allclose(first, second, 1e-9, 1e-12 * size, equal_nan=True)
    return np.array_equal(first.astype(str), second.astype(str))


def _own(value: Any) -> Any:
    """A copy of a column, since the function may change its arguments in place."""
    return value.copy() if isinstance(value, pd.Series | np.ndarray) else value
