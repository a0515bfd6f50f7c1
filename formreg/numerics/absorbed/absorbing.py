"""Solve the normal equations of absorbed factors.

The largest factor is eliminated exactly, since its own table is diagonal. What is left, the Schur
complement, is solved by conjugate gradients. Those crawl where few rows link the levels, but just
there the complement is sparse enough to factor.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import groupby, pairwise
from operator import iadd, itemgetter

import numpy as np
from scipy import sparse

from formreg.numerics.absorbed.cross_tables import (
    Table,
    Tables,
    as_sparse,
    block_inverse,
    count_components,
)
from formreg.numerics.absorbed.sparse_solvers import (
    conjugate_gradients,
    factored_solve,
    narrow_order,
)
from formreg.numerics.arrays import Floats, Ints

# A solution's error is at most its residual over the root of the least eigenvalue. One row that
# links two halves of ten million gives an eigenvalue near 1e-7, so a relative residual of TIGHT
# keeps the error under ERROR. A coefficient's error is of the order of that error squared.
TIGHT, ERROR = 3e-12, 1e-8
RIDGE = 1e-10  # makes the complement, which is singular, fit for factoring
QUICK_STEPS, MOST_STEPS = 60, 20_000
MOST_ENTRIES = 200_000_000  # of the complement or its factor
MOST_DECOMPOSED = 1500  # columns of a complement whose rank is found by eigenvalues


@dataclass(frozen=True)
class Equations:
    """D′WD, split into the largest grouping's columns, `first`, and the others, `rest`.

    Attributes
    ----------
    links : list of (rows, columns, table)
        The tables between those two, each with its place.
    """

    tables: Tables
    groupings: list[range]  # the sets of cells of each
    largest: int
    first: slice
    rest: Ints
    links: list[tuple[slice, slice, Table]]
    inverses: list[tuple[sparse.csr_array, int]]

    @classmethod
    def of(cls, tables: Tables, widths: Sequence[int], largest: int | None = None) -> Equations:
        """`widths` has each grouping's number of effects for one group.

        `largest` chooses another grouping to eliminate.
        """
        groupings = [range(low, high) for low, high in pairwise(np.cumsum([0, *widths]))]
        sizes = np.array([len(tables[i, i]) for i in range(sum(widths))])
        if largest is None:
            largest = int(np.argmax([sizes[places].sum() for places in groupings]))
        own, starts = groupings[largest], np.cumsum([0, *sizes])
        first = slice(starts[own.start], starts[own.stop])
        others = [j for j in range(len(sizes)) if j not in own]
        links = [
            (down, across, tables[i, j] if i < j else tables[j, i].T)
            for i, down in zip(own, _slices(sizes[own]), strict=True)
            for j, across in zip(others, _slices(sizes[others]), strict=True)
        ]
        rest = np.delete(np.arange(starts[-1]), first)
        inverses = [block_inverse(tables, places) for places in groupings]
        return cls(tables, groupings, largest, first, rest, links, inverses)

    @property
    def diagonal(self) -> Floats:
        return np.concatenate([self.tables[i, i] for i in range(self.groupings[-1].stop)])

    def solve(
        self, sums: Floats, limits: Floats, start: Floats | None = None
    ) -> tuple[Floats, bool]:
        """The (effects, k) solutions for these sums, and whether each reached its limit.

        A limit is on the size of the residual, in the units of the root of a sum of squares.
        """
        effects, reached = np.zeros_like(sums), True
        eliminated = self._first_inverse @ sums[self.first]
        if len(self.rest):
            right = sums[self.rest] - self._to_rest(eliminated)
            guess = np.zeros_like(right) if start is None else start[self.rest]
            effects[self.rest], reached = self._solve_rest(right, limits, guess)
            eliminated -= self._first_inverse @ self._to_first(effects[self.rest])
        effects[self.first] = eliminated
        return effects, reached

    def times(self, effects: Floats) -> Floats:
        """D′WD times (effects, k) values."""
        first, rest, product = effects[self.first], effects[self.rest], np.empty_like(effects)
        product[self.first] = self._among(self.groupings[self.largest]) @ first
        if len(self.rest):
            product[self.first] += self._to_first(rest)
            product[self.rest] = self._to_rest(first) + self._among_rest @ rest
        return product

    def rank(self) -> int:
        """The number of parameters. As in fixest, only the first two factors are counted exactly.

        Slopes can be redundant in more ways, so they are counted by eigenvalues if that is quick.
        """
        ranks, slopes = [rank for _, rank in self.inverses], max(map(len, self.groupings)) > 1
        if len(ranks) == 1:
            return ranks[0]
        if slopes and len(self.rest) <= MOST_DECOMPOSED:
            return ranks[self.largest] + len(self._rest_root().T)
        pair = self.tables[0, self.groupings[1].start]
        return sum(ranks) - count_components(pair) - (len(ranks) - 2)

    def first_inverse(self) -> sparse.csr_array:
        """The inverse of the eliminated grouping's table, with zeros for all other columns."""
        place = sparse.csr_array(sparse.identity(len(self.diagonal)))[self.first]
        return sparse.csr_array(place.T @ self._first_inverse @ place)

    def orthonormal_rest(self) -> Floats:
        """Effects that give orthonormal columns, which span what the other groupings add."""
        if not len(self.rest):
            return np.zeros((len(self.diagonal), 0))
        root = self._rest_root()
        effects = np.zeros((len(self.diagonal), root.shape[1]))
        effects[self.rest], effects[self.first] = (
            root,
            -(self._first_inverse @ self._to_first(root)),
        )
        return effects

    def _rest_root(self) -> Floats:
        """A dense root of the complement's pseudo-inverse, shaped (rest, its rank)."""
        sizes = np.sqrt(self.diagonal[self.rest]) + 1e-150
        values, vectors = np.linalg.eigh(self._complement().toarray() / sizes / sizes[:, None])
        kept = values > RIDGE
        return np.asarray(vectors[:, kept] / np.sqrt(values[kept]) / sizes[:, None])

    @property
    def _first_inverse(self) -> sparse.csr_array:
        return self.inverses[self.largest][0]

    @cached_property
    def _among_rest(self) -> sparse.csr_array:
        own = self.groupings[self.largest]
        return self._among([j for j in range(self.groupings[-1].stop) if j not in own])

    @cached_property
    def _rest_inverse(self) -> sparse.csr_array:
        parts = [inverse for at, (inverse, _) in enumerate(self.inverses) if at != self.largest]
        return sparse.csr_array(sparse.block_diag(parts))

    def _among(self, places: Sequence[int]) -> sparse.csr_array:
        tables = {key: as_sparse(t) for key, t in self.tables.items() if set(key) <= set(places)}
        parts = [[tables[i, j] if i <= j else tables[j, i].T for j in places] for i in places]
        return parts[0][0] if len(parts) == 1 else sparse.csr_array(sparse.bmat(parts))

    def _to_first(self, rest: Floats) -> Floats:
        parts = [
            reduce(iadd, (table @ rest[across] for _, across, table in row))
            for _, row in groupby(self.links, itemgetter(0))
        ]
        return parts[0] if len(parts) == 1 else np.vstack(parts)

    def _to_rest(self, first: Floats) -> Floats:
        product = np.zeros((len(self.rest), first.shape[1]))
        for down, across, table in self.links:
            product[across] += table.T @ first[down]
        return product

    def _complement_times(self, rest: Floats) -> Floats:
        through_first = self._to_rest(self._first_inverse @ self._to_first(rest))
        return np.asarray(self._among_rest @ rest - through_first)

    @cached_property
    def _linking(self) -> sparse.csr_array:
        """The links as one matrix."""
        parts = [[as_sparse(t) for *_, t in row] for _, row in groupby(self.links, itemgetter(0))]
        matrix = sparse.csr_array(sparse.bmat(parts, "csr"))
        matrix.sum_duplicates()
        return matrix

    def _complement(self) -> sparse.csr_array:
        through_first = self._linking.T.tocsr() @ (self._first_inverse @ self._linking)
        return sparse.csr_array(self._among_rest - through_first)

    def _solve_rest(self, right: Floats, limits: Floats, guess: Floats) -> tuple[Floats, bool]:
        iterate = partial(conjugate_gradients, self._rest_inverse, right, limits)
        guess, reached = iterate(self._complement_times, guess, QUICK_STEPS)
        if reached:
            return guess, True
        entries = min((np.diff(self._linking.indptr) ** 2.0).sum(), len(self.rest) ** 2)
        if entries > MOST_ENTRIES:
            return iterate(self._complement_times, guess, MOST_STEPS)
        complement = self._complement()
        order, widths = narrow_order(complement)
        # Iterating on is worth as much work as factoring would take, and no more.
        affordable = (widths**2.0).sum() / (complement.nnz + 10_000) / right.shape[1]
        steps = MOST_STEPS if widths.sum() > MOST_ENTRIES else min(int(affordable), MOST_STEPS)
        guess, reached = iterate(complement.__matmul__, guess, steps)
        if reached or widths.sum() > MOST_ENTRIES:
            return guess, reached
        ridged = complement + as_sparse(RIDGE * self.diagonal[self.rest] + 1e-300)
        return factored_solve(self._rest_inverse, right, limits, complement, ridged, order)


def _slices(sizes: Ints) -> list[slice]:
    return [slice(low, high) for low, high in pairwise(np.cumsum([0, *sizes]))]
