"""Decide, in column order, which columns add something to the earlier ones.

A column is aliased when what the earlier ones leave of it is no larger than rounding error. That
error is set by the size of the columns as given, before centring. So a fixed threshold on the
pivots of the centred columns would not do.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from formreg.base.errors import DataError
from formreg.numerics.arrays import EPSILON, Floats, Mask, weighted
from formreg.numerics.matrix.triangles import Triangle, inverse, skipping_cholesky
from formreg.numerics.rows import Batch, Coding, Rows

DATA_ROUNDING = 16 * EPSILON  # of the columns as given
OWN_ROUNDING = 256 * EPSILON  # of the shifted columns, in our own sums
LEAST_PIVOT = 1e-9  # a squared pivot that X′X cannot tell from zero
TRUSTED_INFLATION = 1e10  # beyond this the Cholesky factor says little


@dataclass(frozen=True)
class Sizes:
    """The root mean square of each shifted column, with the coding that shifted it."""

    spread: Floats
    coding: Coding

    @cached_property
    def magnitude(self) -> Floats:
        """About the root mean square of each column as given."""
        return self.spread + np.abs(self.coding.shift)

    def noise(self, combinations: Floats) -> Floats:
        """The size up to which each combination of shifted columns is only rounding error."""
        given = self.magnitude @ np.abs(self.coding.unshifted(combinations))
        own = self.spread @ np.abs(combinations)
        computed = 0 if self.coding.noise is None else self.coding.noise @ np.abs(combinations)
        return np.asarray(DATA_ROUNDING * given + OWN_ROUNDING * own + computed)


@dataclass(frozen=True)
class Split:
    """Combinations of the shifted columns: orthonormal ones, and ones that vanish.

    `whitener` is (columns, rank), with zero rows for aliased columns. `null` is (columns,
    aliased). Orthonormal means a weighted mean square of one.
    """

    kept: Mask
    whitener: Floats
    null: Floats
    sizes: Sizes

    @cached_property
    def inflation(self) -> float:
        """The largest variance inflation factor, by which X′X magnifies its rounding errors."""
        scaled = self.whitener * self.sizes.spread[:, None]
        return float((scaled**2).sum(axis=1).max(initial=1.0))

    @property
    def nearly_aliased(self) -> Mask:
        """The kept columns of which less than 1e-7 is their own."""
        flags = np.zeros(len(self.kept), bool)
        flags[self.kept] = np.abs(self.whitener[self.kept].diagonal()) * self._spread > 1e7
        return flags

    @property
    def _spread(self) -> Floats:
        return self.sizes.spread[self.kept]


def sizes_of(gram: Floats, coding: Coding) -> Sizes:
    """The sizes of the columns, from their mean X′WX."""
    if not np.isfinite(gram.diagonal()).all():
        raise DataError("Products of the columns or weights overflow. Give them smaller units.")
    return Sizes(np.sqrt(np.maximum(gram.diagonal(), 0)), coding)


def split_by_cholesky(gram: Floats, sizes: Sizes) -> Split | None:
    """Split by the mean X′WX, or give None if it cannot be trusted. Aliases are unconfirmed."""
    units = np.where(sizes.spread > 0, sizes.spread, 1.0)
    factor, kept = skipping_cholesky(gram / np.outer(units, units), LEAST_PIVOT)
    split = _from_factor(factor * units, kept, sizes)
    trusted = split.inflation <= TRUSTED_INFLATION and (sizes.noise(split.whitener) < 1).all()
    return split if trusted else None


def confirmed(split: Split, rows: Rows) -> Split | None:
    """Measure on the rows what is left of each aliased column. None if one is more than noise."""
    if not split.sizes.spread[~split.kept].any():
        return split
    contrasts = rows.coding.contrasts
    squares, cross = rows.reduce(partial(_remainders, contrasts @ split.null), shifted=True)
    earlier = np.flatnonzero(split.kept)[:, None] < np.flatnonzero(~split.kept)
    explained = earlier * (split.whitener.T @ (contrasts.T @ cross)) / rows.weight
    null = split.null - split.whitener @ explained
    left = np.sqrt(np.maximum(squares / rows.weight - (explained**2).sum(axis=0), 0))
    if (left > split.sizes.noise(null)).any():
        return None
    return Split(split.kept, split.whitener, null, split.sizes)


def split_by_qr(rows: Rows, sizes: Sizes) -> Split:
    """Split by the merged QR factors of the blocks, which lose half as many digits."""
    triangle = rows.reduce(partial(block_triangle, rows.coding), shifted=True)
    columns = triangle.upper / np.sqrt(rows.weight)
    most, width = columns.shape
    axes, whitener, factor = np.zeros((most, most)), np.zeros((most, width)), np.zeros_like(columns)
    kept, rank = np.zeros(width, bool), 0
    for index, column in enumerate(columns.T):
        remainder = column
        for _ in range(2):  # the second Gram-Schmidt sweep removes what rounding left of the first
            shares = axes[:rank] @ remainder
            remainder = remainder - shares @ axes[:rank]
            factor[:rank, index] += shares
        combination = -factor[:rank, index] @ whitener[:rank]
        combination[index] = 1.0
        left = np.linalg.norm(remainder)
        if rank < most and left > sizes.noise(combination[:, None])[0]:
            axes[rank], whitener[rank] = remainder / left, combination / left
            factor[rank, index], kept[index], rank = left, True, rank + 1
    return _from_factor(factor[:rank], kept, sizes)


def _from_factor(factor: Floats, kept: Mask, sizes: Sizes) -> Split:
    whitener = np.zeros((len(kept), len(factor)))
    whitener[kept] = inverse(factor[:, kept])
    null = -whitener @ factor[:, ~kept]
    null[~kept] = np.eye(null.shape[1])
    return Split(kept, whitener, null, sizes)


def _remainders(combinations: Floats, batch: Batch) -> tuple[Floats, Floats]:
    values = batch.x.times(combinations)
    scaled = weighted(values, batch.weights)
    return (scaled * values).sum(axis=1).reshape(len(batch.x.parts), -1).sum(axis=0), batch.x.cross(
        scaled
    )


def block_triangle(coding: Coding, batch: Batch) -> Triangle:
    """The QR factor of a batch's weighted columns."""
    roots = None if batch.weights is None else np.sqrt(batch.weights)
    columns = weighted(coding.columns(batch.x), roots).T
    if coding.parts:  # no part can stand in for another, so each has its own copy of the rows
        columns = np.vstack([columns * (coding.owners == k) for k in range(len(coding.parts))])
    return Triangle.of(columns)
