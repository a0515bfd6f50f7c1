"""Names for the kinds of array in use."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# NumPy's own annotations lose the dtype in most operations, so these names only document it.
Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[Any]
Ints: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[Any]

EPSILON = float(np.finfo(np.float64).eps)


def weighted(values: Floats, weights: Floats | None) -> Floats:
    """Values times weights along the last axis. No weights means weights of one."""
    return values if weights is None else values * weights


def ratio(top: Any, bottom: Any) -> Any:
    """A quotient that is NaN or infinite where the divisor is zero, without a warning."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.true_divide(top, bottom)


def scrambled(keys: Ints, seed: int) -> Ints:
    """A seeded 64-bit hash of each integer (the SplitMix64 finaliser)."""
    mixed = keys.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(mixed ^ (mixed >> np.uint64(31)))


def has_shape(values: Array | None, *shape: int, dtype: type = float) -> bool:
    """Whether this is an array of that shape and type."""
    return values is not None and values.shape == shape and values.dtype == dtype
