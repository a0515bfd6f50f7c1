"""Factor a positive definite matrix in stages: each is block diagonal, and the last is dense.

The inverse of a sparse matrix is full, so it is never formed. Its entries and traces are passed on
from stage to stage, in sparse products. What is not positive definite gives NaN.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse import csgraph

from formreg.numerics.absorbed.cross_tables import as_sparse
from formreg.numerics.arrays import Floats, Ints
from formreg.numerics.matrix.triangles import solved

MOST_CELLS = 20_000_000  # of a product with an inverse that is held at once


def factored(matrix: Any, stages: Sequence[int]) -> BlockCholesky | DenseCholesky:
    """The identity plus a matrix, which may be overwritten. `stages` has each one's rows."""
    if not stages:
        return DenseCholesky.of(_dense(matrix))
    size, matrix = stages[0], sparse.csr_array(matrix)
    blocks = Blocks.of(matrix[:size, :size])
    half = blocks.root @ matrix[:size, size:]
    loadings, identity = (blocks.root.T @ half).tocsr(), as_sparse(np.ones(half.shape[1]))
    onward = sparse.csr_array(sparse.vstack([-loadings, identity], "csr"))
    rest = factored(matrix[size:, size:] - half.T @ half, stages[1:])
    return BlockCholesky(blocks, onward, rest)


@dataclass(frozen=True)
class DenseCholesky:
    """The last stage, which may be empty."""

    upper: Floats

    @classmethod
    def of(cls, matrix: Floats) -> DenseCholesky:
        if not len(matrix):
            return cls(matrix)
        matrix[np.diag_indices_from(matrix)] += 1
        factor, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
        return cls(factor * np.nan if failed else factor)

    @property
    def logs(self) -> Floats:
        """The log-determinant in a part for each row."""
        return np.asarray(2 * np.log(self.upper.diagonal()))

    def solve(self, right: Floats) -> Floats:
        """The inverse times (rows, k) values."""
        return solved(self.upper, right)

    def inner(self, matrix: Any, start: int = 0) -> float:
        """The sum of a matrix's entries times those of the inverse, from the row `start` on."""
        return float(np.vdot(_dense(matrix), self._inverse[start : start + matrix.shape[0]]))

    def entries(self, outer: Any, down: Ints, across: Ints) -> Floats:
        """Some entries of outer · inverse · outer′. The rows `across` should be the sparser."""
        return _entries(outer, self._inverse, len(self.upper), down, across)

    @cached_property
    def _inverse(self) -> Floats:
        inverse = lapack.dpotri(self.upper)[0].T if len(self.upper) else self.upper
        inverse += np.tril(inverse, -1).T
        return np.asarray(inverse)


@dataclass(frozen=True)
class BlockCholesky:
    """A stage and those after it, with the same members as the last.

    The inverse is that of the `blocks`, in the top corner, plus onward · rest⁻¹ · onward′.
    """

    blocks: Blocks
    onward: Any
    rest: BlockCholesky | DenseCholesky

    @property
    def logs(self) -> Floats:
        return np.concatenate([self.blocks.logs, self.rest.logs])

    def solve(self, right: Floats) -> Floats:
        root, size = self.blocks.root, self.blocks.size
        solution = self.onward @ self.rest.solve(self.onward.T @ right)
        solution[:size] += root.T @ (root @ right[:size])
        return np.asarray(solution)

    def inner(self, matrix: Any, start: int = 0) -> float:
        size, rows = self.blocks.size, slice(start, start + matrix.shape[0])
        inverse = self.blocks.inverse[min(start, size) : rows.stop]
        own = inverse.multiply(matrix[: inverse.shape[0], :size]).sum()
        return float(own + self.rest.inner(self.onward[rows].T.tocsr() @ (matrix @ self.onward)))

    def entries(self, outer: Any, down: Ints, across: Ints) -> Floats:
        blocks = self.blocks
        own = _entries(outer[:, : blocks.size], blocks.inverse, blocks.widest, down, across)
        return np.asarray(own + self.rest.entries(outer @ self.onward, down, across))


@dataclass(frozen=True)
class Blocks:
    """The identity plus a sparse matrix, factored in the sets of rows that no entry links.

    Attributes
    ----------
    places : list of (blocks, width) arrays
        The rows of the blocks of each width.
    roots : list of (blocks, width, width) arrays
        The inverses of their lower Cholesky factors.
    """

    places: list[Ints]
    roots: list[Floats]

    @classmethod
    def of(cls, matrix: Any) -> Blocks:
        places, entries = _components(matrix), matrix.tocoo()
        starts, columns = np.empty((2, matrix.shape[0]), int)  # of each row among the cells
        ends = np.cumsum([0, *(own.size * own.shape[1] for own in places)])
        for own, end in zip(places, ends, strict=False):
            starts[own] = end + own.shape[1] * np.arange(own.size).reshape(own.shape)
            columns[own] = np.arange(own.shape[1])
        cells = np.zeros(ends[-1])
        cells[starts[entries.row] + columns[entries.col]] = entries.data
        cells[starts + columns] += 1
        parts = zip(places, np.split(cells, ends[1:-1]), strict=True)
        return cls(places, [_inverse_roots(part.reshape(*own.shape, -1)) for own, part in parts])

    @property
    def size(self) -> int:
        return sum(own.size for own in self.places)

    @property
    def widest(self) -> int:
        return int(self.places[-1].shape[1])

    @property
    def logs(self) -> Floats:
        return np.asarray(-2 * np.log(self.root.diagonal()))

    @cached_property
    def root(self) -> Any:
        return self._matrix(self.roots)

    @cached_property
    def inverse(self) -> Any:
        return self._matrix([root.swapaxes(1, 2) @ root for root in self.roots])

    def _matrix(self, stacks: Sequence[Floats]) -> Any:
        rows = np.concatenate([own.ravel() for own in self.places])
        widths = np.concatenate([np.full(own.size, own.shape[1]) for own in self.places])
        columns = np.concatenate([own.repeat(own.shape[1], 0).ravel() for own in self.places])
        entries = np.concatenate([stack.ravel() for stack in stacks])
        matrix = sparse.csr_array((entries, columns, np.r_[0, widths.cumsum()]), (self.size,) * 2)
        return matrix[np.argsort(rows, kind="stable")]


def _components(matrix: Any) -> list[Ints]:
    """For each size of connected component, from the least, the (components, size) rows."""
    labels = csgraph.connected_components(matrix, directed=False)[1]
    sizes = np.bincount(labels)[labels]
    order, counts = np.lexsort((labels, sizes)), np.bincount(sizes)
    found = np.flatnonzero(counts)
    parts = np.split(order, counts[found].cumsum()[:-1])
    return [part.reshape(-1, size) for part, size in zip(parts, found, strict=True)]


def _inverse_roots(stack: Floats) -> Floats:
    if stack.shape[1] == 1:  # a call of LAPACK for each number would be most of the time
        return np.asarray(1 / np.sqrt(np.where(stack > 0, stack, np.nan)))
    try:
        return np.asarray(np.linalg.inv(np.linalg.cholesky(stack)))
    except np.linalg.LinAlgError:
        return np.full_like(stack, np.nan)


def _entries(outer: Any, middle: Any, widest: int, down: Ints, across: Ints) -> Floats:
    """Some entries of outer · middle · outer′, where a row of middle has up to `widest`."""
    found, step = np.zeros(len(down)), MOST_CELLS // (widest + 1) + 1
    for start in range(0, outer.shape[0], step):
        some = np.flatnonzero((down >= start) & (down < start + step))
        if (right := outer[across[some]].tocoo()).nnz:
            left = outer[start : start + step] @ middle
            terms = left[(down[some] - start)[right.row], right.col] * right.data
            found[some] = np.bincount(right.row, terms, len(some))
    return found


def _dense(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)
