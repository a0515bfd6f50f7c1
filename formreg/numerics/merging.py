"""How the summaries of two sets of rows become the summary of both."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from formreg.numerics.arrays import Floats, weighted


def merge(left: Any, right: Any) -> Any:
    """Merge tuples and dicts part by part, unite sets, and add the rest. None is no rows.

    Lists are joined by addition, so a pass can collect values in row order.
    """
    if left is None or right is None:
        return right if left is None else left
    if isinstance(left, tuple):
        parts = [merge(a, b) for a, b in zip(left, right, strict=True)]
        return type(left)(*parts) if hasattr(left, "_fields") else tuple(parts)
    if isinstance(left, dict):
        return left | {key: merge(left.get(key), value) for key, value in right.items()}
    if isinstance(left, frozenset):
        return left | right
    return left + right


@dataclass(frozen=True)
class Moments:
    """The total weight, and each series' mean and sum of squares about that mean."""

    weight: float
    mean: Floats
    squares: Floats

    @classmethod
    def of(cls, series: Floats, weights: Floats | None) -> Moments:
        """Summarise series whose rows run along the last axis."""
        weight = float(series.shape[-1] if weights is None else weights.sum())
        # Subtracting the first value keeps the digits of values far from zero, and gives a
        # constant series a sum of squares of exactly zero.
        offsets = series - series[..., :1]
        middle = weighted(offsets, weights).sum(axis=-1, keepdims=True) / weight
        squares = weighted((offsets - middle) ** 2, weights).sum(axis=-1)
        return cls(weight, series[..., 0] + middle[..., 0], np.asarray(squares))

    def __add__(self, other: Moments) -> Moments:
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        squares = self.squares + other.squares + gap**2 * self.weight * share
        return Moments(weight, self.mean + gap * share, squares)


@dataclass(frozen=True)
class Span:
    """The smallest and the largest value seen."""

    low: float
    high: float

    @classmethod
    def of(cls, values: Floats) -> Span:
        return cls(float(values.min()), float(values.max()))

    def __add__(self, other: Span) -> Span:
        return Span(min(self.low, other.low), max(self.high, other.high))
