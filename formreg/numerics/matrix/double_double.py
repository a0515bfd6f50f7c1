"""Sums and matrix products with about twice the digits of float64, from float64 alone."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from formreg.numerics.arrays import Floats


@dataclass(frozen=True)
class DoubleDouble:
    """The unrounded sum of two arrays, of which `low` is much the smaller."""

    high: Floats
    low: Floats

    @classmethod
    def sum(cls, first: Floats, second: Floats) -> DoubleDouble:
        """A sum with its rounding error, by Knuth's two-sum."""
        high = first + second
        taken = high - first
        return cls(high, (first - (high - taken)) + (second - taken))

    def __add__(self, other: DoubleDouble) -> DoubleDouble:
        total = DoubleDouble.sum(self.high, other.high)
        return DoubleDouble(total.high, total.low + self.low + other.low)

    def rounded(self) -> Floats:
        return self.high + self.low


def precise_product(left: Floats, right: Floats) -> DoubleDouble:
    """left @ right with 36 or more extra bits, by Ozaki's error-free splitting.

    Each factor is cut into slices so short that BLAS multiplies and sums them exactly.
    """
    # Powers of two even out the units along the shared axis, and round nothing.
    largest = np.abs(right).max(axis=1)
    units = np.ldexp(1.0, np.frexp(largest)[1])
    left, right = left * (units * (largest > 0)), right / units[:, None]
    bits = (52 - math.ceil(math.log2(max(len(right), 2)))) // 2
    left1, left2, left_rest = _slices(left, bits, axis=1)
    right1, right2, right_rest = _slices(right, bits, axis=0)
    rest = left1 @ right_rest + left2 @ (right - right1) + left_rest @ right
    return DoubleDouble.sum(left1 @ right1, left1 @ right2) + DoubleDouble(left2 @ right1, rest)


def _slices(values: Floats, bits: int, axis: int) -> tuple[Floats, Floats, Floats]:
    """The leading bits, the next as many, and the rest, on one grid along `axis`."""
    exponent = np.frexp(np.abs(values).max(axis=axis, keepdims=True))[1]
    pivot = np.ldexp(0.75, exponent + (53 - bits))
    first = (values + pivot) - pivot
    rest, pivot = values - first, pivot * 2.0**-bits
    second = (rest + pivot) - pivot
    return first, second, rest - second
