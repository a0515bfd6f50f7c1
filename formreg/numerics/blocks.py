"""A block of rows that keeps its structure, with the products that fits need.

A block has `width` raw columns: the dense ones, then one for each cell of each factor.
Coefficients are shaped (width, outputs), and anything with a value per row is (..., rows).
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy import sparse

from formreg.numerics.arrays import Floats, Ints, weighted


@dataclass(frozen=True)
class Cells:
    """The `size` indicator columns of a factor, stored as codes, and times `values` if given."""

    codes: Ints
    size: int
    values: Floats | None = None

    def sums(self, weights: Floats | None) -> Floats:
        """Each column's product with the weights."""
        return np.bincount(self.codes, _product(self.values, weights), self.size)

    def cross(self, other: Cells, weights: Floats | None) -> Floats:
        """The weighted product with other cells: just its diagonal if they share their codes."""
        weights = _product(other.values, weights)
        if other.codes is self.codes:
            return self.sums(weights)
        pairs = Cells(self.codes * other.size + other.codes, self.size * other.size, self.values)
        return pairs.sums(weights).reshape(self.size, other.size)

    def take(self, rows: Ints) -> Cells:
        """Some of the rows."""
        values = None if self.values is None else self.values[rows]
        return Cells(self.codes[rows], self.size, values)

    def transposed(self, weights: Floats | None) -> sparse.csc_array:
        """The weighted columns as a sparse (size, rows) matrix."""
        rows, entries = len(self.codes), _product(self.values, weights)
        entries = np.ones(rows) if entries is None else entries
        return sparse.csc_array((entries, self.codes, np.arange(rows + 1)), (self.size, rows))


@dataclass(frozen=True)
class Gram:
    """The upper blocks of X′WX, kept apart so that merging skips the zeros."""

    parts: dict[tuple[int, int], Floats]
    width: int

    def __add__(self, other: Gram) -> Gram:
        return Gram({at: part + other.parts[at] for at, part in self.parts.items()}, self.width)

    def matrix(self) -> Floats:
        """The whole symmetric matrix."""
        whole = np.zeros((self.width, self.width))
        for (top, left), part in self.parts.items():
            down, across = slice(top, top + len(part)), slice(left, left + part.shape[-1])
            if part.ndim == 1:
                np.fill_diagonal(whole[down, across], part)
                np.fill_diagonal(whole[across, down], part)
            else:
                whole[down, across], whole[across, down] = part, part.T
        return whole


@dataclass(frozen=True)
class Block:
    """Some rows of a design. `dense` is (columns, rows), so that each column is contiguous."""

    dense: Floats
    cells: tuple[Cells, ...] = ()

    @property
    def rows(self) -> int:
        return int(self.dense.shape[1])

    @property
    def width(self) -> int:
        return len(self.dense) + sum(cells.size for cells in self.cells)

    @property
    def parts(self) -> tuple[Block, ...]:
        """A block for each part of the design. Most designs have only the mean's."""
        return (self,)

    def placed(self) -> Iterator[tuple[slice, Cells]]:
        """Each set of cells with the raw columns it stands for."""
        start = len(self.dense)
        for cells in self.cells:
            yield slice(start, start + cells.size), cells
            start += cells.size

    def take(self, rows: Ints) -> Block:
        """Some of the rows."""
        return Block(self.dense[:, rows], tuple(cells.take(rows) for cells in self.cells))

    def times(self, coefficients: Floats) -> Floats:
        """X B, shaped (outputs, rows)."""
        return self._with_cells(np.dot(coefficients[: len(self.dense)].T, self.dense), coefficients)

    def by_row(self, coefficients: Floats) -> Floats:
        """X B, shaped (rows, outputs), which is how sparse products want it."""
        products: Floats = self.dense.T @ coefficients[: len(self.dense)]
        for place, cells in self.placed():
            products += weighted(coefficients[place].take(cells.codes, axis=0).T, cells.values).T
        return products

    def by_predictor(self, matrix: Floats) -> Floats:
        """X M for each linear predictor, shaped (predictors, k, rows).

        The matrix has a row for each raw column of one output after another.
        """
        return np.array([self.times(own) for own in np.split(matrix, len(matrix) // self.width)])

    def steady_times(self, coefficients: Floats) -> Floats:
        """X B, computed so that equal rows give exactly equal results, and ties stay ties.

        BLAS rounds a row differently according to its place in the block, so this uses einsum.
        That sums a single row in another order than it does several, so a single row is doubled.
        """
        dense = self.dense if self.rows > 1 else np.repeat(self.dense, 2, axis=1)
        products = [np.einsum("i,ij->j", output, dense) for output in coefficients[: len(dense)].T]
        return self._with_cells(np.array(products)[:, : self.rows], coefficients)

    def _with_cells(self, products: Floats, coefficients: Floats) -> Floats:
        for place, cells in self.placed():
            products += weighted(coefficients[place].T.take(cells.codes, axis=1), cells.values)
        return products

    def cross(self, series: Floats) -> Floats:
        """X′v for each of the (outputs, rows) series, shaped (width, outputs)."""
        product = np.empty((self.width, len(series)))
        product[: len(self.dense)] = np.dot(self.dense, series.T)
        for place, cells in self.placed():
            for output, values in enumerate(series):
                product[place, output] = cells.sums(values)
        return product

    def gram(self, weights: Floats | None) -> Gram:
        """X′WX."""
        return self.grams([weights])[0]

    def grams(self, weightings: Sequence[Floats | None]) -> tuple[Gram, ...]:
        """X′WX for each set of weights."""
        by_row = np.ascontiguousarray(self.dense.T) if self.cells else self.dense.T
        return tuple(self._gram(weights, by_row) for weights in weightings)

    def _gram(self, weights: Floats | None, by_row: Floats) -> Gram:
        parts = {(0, 0): _dense_gram(self.dense, weights)}
        placed = list(self.placed())
        for place, cells in placed:
            parts[0, place.start] = (cells.transposed(weights) @ by_row).T
        for (down, first), (across, second) in combinations_with_replacement(placed, 2):
            parts[down.start, across.start] = first.cross(second, weights)
        return Gram(parts, self.width)

    def quadratic(self, middle: Floats) -> Floats:
        """x′Mx for each row x, given a symmetric M."""
        count, placed = len(self.dense), list(self.placed())
        mixed = middle[:count, :count] @ self.dense
        for place, cells in placed:
            mixed += weighted((2 * middle[:count, place]).take(cells.codes, axis=1), cells.values)
        forms: Floats = np.einsum("ij,ij->j", mixed, self.dense)
        for (down, first), (across, second) in combinations_with_replacement(placed, 2):
            entries = middle[down, across][first.codes, second.codes] * (1 + (down != across))
            forms += weighted(entries, _product(first.values, second.values))
        return forms

    def grouped(self, values: Floats, groups: Ints, count: int) -> Floats:
        """The sum of value × row within each group, shaped (groups, width)."""
        sums, members = np.zeros((count, self.width)), Cells(groups, count, values)
        sums[:, : len(self.dense)] = members.transposed(None) @ np.ascontiguousarray(self.dense.T)
        for place, cells in self.placed():
            entries = groups * self.width + (cells.codes + place.start)
            np.add.at(sums.ravel(), entries, weighted(values, cells.values))
        return sums

    def each_grouped(self, series: Floats, groups: Ints, count: int) -> Floats:
        """The same for a series of each linear predictor, side by side."""
        sums = [self.grouped(values, groups, count) for values in series]
        return sums[0] if len(sums) == 1 else np.hstack(sums)

    def expanded(self) -> Floats:
        """Every raw column written out, shaped (width, rows)."""
        if not self.cells:
            return self.dense
        whole = np.zeros((self.width, self.rows))
        whole[: len(self.dense)] = self.dense
        for place, cells in self.placed():
            filling = 1.0 if cells.values is None else cells.values
            whole[place.start + cells.codes, np.arange(self.rows)] = filling
        return whole


def _product(first: Floats | None, second: Floats | None) -> Floats | None:
    return second if first is None else weighted(first, second)


def _dense_gram(dense: Floats, weights: Floats | None) -> Floats:
    if weights is not None and not weights.min() >= 0:
        return np.asarray((dense * weights) @ dense.T)
    # NumPy sees a product of an array with its own transpose, and does half the work.
    scaled = dense if weights is None else dense * np.sqrt(weights)
    return np.asarray(scaled @ scaled.T)
