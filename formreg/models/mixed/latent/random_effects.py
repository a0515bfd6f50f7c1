"""The precision of random effects given the data: H = I + Λ′Z′WZΛ.

The effects are Λu, where u is standard normal. Each grouping has one small factor Λ, which serves
all its groups. The largest grouping's part of H is a tiny block for each group, so it is eliminated
exactly. What is left is factored densely, as in MixedModels.jl.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from formreg.models.mixed.latent.stacks import sandwiched, stack_inverse, stack_product
from formreg.numerics.absorbed.cross_tables import Tables, as_sparse
from formreg.numerics.arrays import Floats, Ints, weighted
from formreg.numerics.group_columns import GroupColumns
from formreg.numerics.matrix.triangles import solved

MOST_CELLS = 20_000_000  # of a dense product that is held at once


@dataclass(frozen=True)
class Groupings:
    """Each grouping's number of effects for one group, and its number of groups."""

    widths: tuple[int, ...]
    sizes: tuple[int, ...]

    @cached_property
    def largest(self) -> int:
        return int(np.argmax(np.multiply(self.widths, self.sizes)))

    @property
    def others(self) -> list[int]:
        return [at for at in range(len(self.sizes)) if at != self.largest]

    @cached_property
    def starts(self) -> Ints:
        """Where each grouping starts in a vector of effects, and where the last one ends."""
        return np.cumsum([0, *np.multiply(self.widths, self.sizes)])

    @cached_property
    def first(self) -> slice:
        """The places of the largest grouping's effects."""
        return slice(self.starts[self.largest], self.starts[self.largest + 1])

    @cached_property
    def rest(self) -> Ints:
        """The places of the others."""
        return np.delete(np.arange(self.starts[-1]), self.first)

    def cells(self, grouping: int) -> range:
        """Its sets of cells among all."""
        return range(sum(self.widths[:grouping]), sum(self.widths[: grouping + 1]))

    def split(self, effects: Floats) -> list[Floats]:
        """Each grouping's part, with a row for each of its effects."""
        ends = zip(pairwise(self.starts), self.widths, strict=True)
        return [effects[low:high].reshape(width, -1) for (low, high), width in ends]

    def times(self, factors: Sequence[Floats], effects: Floats) -> Floats:
        """Each group's effects times its grouping's matrix."""
        parts = zip(factors, self.split(effects), strict=True)
        return np.concatenate([(f @ part).ravel() for f, part in parts]).reshape(effects.shape)

    def outer(self, left: Floats, right: Floats) -> list[Floats]:
        """For each grouping, the sum over its groups of left · right′."""
        return [a @ b.T for a, b in zip(self.split(left), self.split(right), strict=True)]


@dataclass(frozen=True)
class Information:
    """Z′WZ in three parts.

    Attributes
    ----------
    own : (width, width, groups) array
        The largest grouping's blocks.
    links, among : sparse arrays or None
        Its products with the other groupings, and theirs among themselves.
    """

    groupings: Groupings
    own: Floats
    links: Any
    among: Any

    @classmethod
    def of(cls, tables: Tables, groupings: Groupings) -> Information:
        first = groupings.cells(groupings.largest)
        rest = [cell for at in groupings.others for cell in groupings.cells(at)]
        if not rest:
            return cls(groupings, own_blocks(tables, first), None, None)
        links, among = (_joined_tables(tables, down, rest) for down in (first, rest))
        return cls(groupings, own_blocks(tables, first), links, among)

    def times(self, effects: Floats) -> Floats:
        """Z′WZ times (effects, k) values."""
        first, rest, product = self.groupings.first, self.groupings.rest, np.empty_like(effects)
        product[first] = _blocks_times(self.own, effects[first])
        if len(rest):
            product[first] += self.links @ effects[rest]
            product[rest] = self.links.T @ effects[first] + self.among @ effects[rest]
        return product


@dataclass(frozen=True)
class Precision:
    """H at some factors."""

    information: Information
    factors: Sequence[Floats]

    @property
    def groupings(self) -> Groupings:
        return self.information.groupings

    @property
    def log_determinant(self) -> float:
        rest = 2 * np.log(self._cholesky.diagonal()).sum() if self.groupings.others else 0
        return float(self.group_logs.sum() + rest)

    @property
    def effect_logs(self) -> Floats:
        """The log-determinant in a part for each effect. Those of separate clusters do not mix."""
        logs = np.zeros(self.groupings.starts[-1])
        logs[self.groupings.first][: len(self.group_logs)] = self.group_logs
        if self.groupings.others:
            logs[self.groupings.rest] = 2 * np.log(self._cholesky.diagonal())
        return logs

    @property
    def group_logs(self) -> Floats:
        """The log-determinant of each of the largest grouping's blocks."""
        return self._eliminated[1]

    def solve(self, right: Floats) -> Floats:
        """H⁻¹ times (effects, k) values."""
        first, rest, solution = self.groupings.first, self.groupings.rest, np.empty_like(right)
        inverses, links = self._eliminated[0], self.information.links
        solution[first] = _blocks_times(inverses, right[first])
        if len(rest):
            through = links.T @ self._first_times(self._first_factor, solution[first])
            solution[rest] = solved(self._cholesky, right[rest] - self._rest_times(through, True))
            back = links @ self._rest_times(solution[rest])
            solution[first] -= _blocks_times(
                inverses, self._first_times(self._first_factor.T, back)
            )
        return solution

    def gradient(self, shares: Any = 1.0) -> list[Floats]:
        """That of the log-determinant in each factor. `shares` weights the `group_logs`."""
        own, groupings = self.information.own, self.groupings
        width, size = len(own), own.shape[-1]
        left = np.eye(width)[:, :, None] - stack_product(own, self._first_covariance)
        slope = (stack_product(left, own) * shares).sum(axis=2)  # in the covariance of its effects
        found = {}
        if groupings.others:
            passed = _block_diagonal(left) @ self.information.links
            rows = [passed[at * size : (at + 1) * size] for at in range(width)]
            for i, j in combinations_with_replacement(range(width), 2):
                product = (rows[i].T.tocsr() @ rows[j]).toarray()
                slope[i, j] -= np.vdot(product, self._rest_covariance)
                slope[j, i] = slope[i, j]
            found = dict(zip(groupings.others, self._rest_gradients(), strict=True))
        found[groupings.largest] = 2 * slope @ self._first_factor
        return [found[at] for at in range(len(found))]

    def covariances(self) -> list[Floats]:
        """For each grouping, the (width, width, groups) covariances of the effects, given β."""
        groupings, first = self.groupings, self._first_covariance.copy()
        width, size, found = len(first), first.shape[-1], {groupings.largest: first}
        for at, places in zip(groupings.others, self._rest_places, strict=True):
            found[at] = self._rest_covariance[places[:, None], places]
        step = MOST_CELLS // (len(groupings.rest) + 1) + 1
        for start in range(0, size if groupings.others else 0, step):
            some = np.arange(start, min(start + step, size))
            rows = [self._loadings[at * size + some] for at in range(width)]
            for i in range(width):
                spread = rows[i] @ self._rest_covariance
                first[i][:, some] += [np.ravel(row.multiply(spread).sum(axis=1)) for row in rows]
        return [found[at] for at in range(len(found))]

    def row_variances(self, columns: GroupColumns) -> Floats:
        """The variance of the random part of each row's linear predictor."""
        groupings, cells, starts = self.groupings, columns.cells, columns.starts
        first, total = groupings.cells(groupings.largest), np.zeros(len(cells[0].codes))
        among_rest = np.zeros(starts[-1], int)
        among_rest[groupings.rest] = np.arange(len(groupings.rest))
        blocks = self.covariances()[groupings.largest]
        if groupings.others:  # the covariances of the largest grouping's effects with theirs
            between = -(self._loadings @ self._rest_covariance)
        for i, j in combinations_with_replacement(range(len(cells)), 2):
            i, j = (j, i) if j in first else (i, j)  # so that any of the largest's comes first
            down, across = starts[i] + cells[i].codes, starts[j] + cells[j].codes
            if j in first:
                entries = blocks[i - first.start, j - first.start].take(cells[i].codes)
            elif i in first:
                entries = between[down - groupings.first.start, among_rest[across]]
            else:
                entries = self._rest_covariance[among_rest[down], among_rest[across]]
            total += (1 + (i != j)) * weighted(weighted(entries, cells[i].values), cells[j].values)
        return total

    @property
    def _first_factor(self) -> Floats:
        return self.factors[self.groupings.largest]

    @cached_property
    def _eliminated(self) -> tuple[Floats, Floats]:
        blocks = sandwiched(self._first_factor.T, self.information.own)
        return stack_inverse(blocks + np.eye(len(blocks))[:, :, None])

    @cached_property
    def _first_covariance(self) -> Floats:
        """That of each of the largest grouping's effects, if all others were known."""
        return sandwiched(self._first_factor, self._eliminated[0])

    @cached_property
    def _loadings(self) -> Any:
        """How far those effects fall as each of the others rises."""
        return _block_diagonal(self._first_covariance) @ self.information.links

    @cached_property
    def _complement(self) -> Floats:
        """The information of the other groupings' effects, with the largest's integrated out."""
        complement = self.information.among.toarray()
        complement -= (self.information.links.T.tocsr() @ self._loadings).toarray()
        return np.asarray(complement)

    @cached_property
    def _rest_places(self) -> list[Ints]:
        """For each other grouping, the (width, groups) places of its effects among the rest."""
        parts = self.groupings.split(
            np.searchsorted(self.groupings.rest, np.arange(self.groupings.starts[-1]))
        )
        return [parts[at] for at in self.groupings.others]

    @cached_property
    def _cholesky(self) -> Floats:
        matrix = self._rest_times(self._rest_times(self._complement, True).T, True)
        matrix[np.diag_indices_from(matrix)] += 1
        factor, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
        return np.asarray(factor * np.nan if failed else factor)

    @cached_property
    def _half_covariance(self) -> Floats:
        """Λ H⁻¹ for the other groupings."""
        inverse = lapack.dpotri(self._cholesky)[0].T
        inverse += np.tril(inverse, -1).T
        return self._rest_times(inverse)

    @cached_property
    def _rest_covariance(self) -> Floats:
        return self._rest_times(self._half_covariance.T)

    def _rest_gradients(self) -> Iterator[Floats]:
        for places in self._rest_places:
            spans = [slice(own[0], own[-1] + 1) for own in places]
            rows, half = (self._complement[span] for span in spans), self._half_covariance
            yield 2 * np.array([[np.einsum("ij,ji", r, half[:, s]) for s in spans] for r in rows])

    def _rest_times(self, values: Floats, transposed: bool = False) -> Floats:
        """The other groupings' Λ, or its transpose, times (effects, k) values."""
        product = np.empty(values.shape)
        for at, places in zip(self.groupings.others, self._rest_places, strict=True):
            span, shape = slice(places[0, 0], places[-1, -1] + 1), (*places.shape, -1)
            factor = self.factors[at].T if transposed else self.factors[at]
            part, out = values[span].reshape(shape), product[span].reshape(shape)
            np.einsum("ij,jgk->igk", factor, part, out=out)
        return product

    def _first_times(self, matrix: Floats, effects: Floats) -> Floats:
        return np.asarray((matrix @ effects.reshape(len(matrix), -1)).reshape(effects.shape))


def own_blocks(tables: Tables, cells: range) -> Floats:
    """A grouping's (width, width, groups) blocks."""
    return np.array([[tables[min(i, j), max(i, j)] for j in cells] for i in cells])


def _joined_tables(tables: Tables, down: Sequence[int], across: Sequence[int]) -> Any:
    """The tables between two lists of sets of cells, as one sparse matrix."""
    parts = [[as_sparse(tables[i, j] if i <= j else tables[j, i].T) for j in across] for i in down]
    matrix = sparse.csr_array(sparse.bmat(parts, "csr"), copy=True)
    matrix.sum_duplicates()
    return matrix


def _blocks_times(blocks: Floats, effects: Floats) -> Floats:
    parts = effects.reshape(len(blocks), blocks.shape[-1], -1)
    return np.asarray(np.einsum("ijg,jgk->igk", blocks, parts).reshape(effects.shape))


def _block_diagonal(blocks: Floats) -> Any:
    width, size = len(blocks), blocks.shape[-1]
    columns = np.tile(np.arange(width * size).reshape(width, size).T.ravel(), width)
    ends = np.arange(0, blocks.size + 1, width)
    return sparse.csr_array((blocks.swapaxes(1, 2).ravel(), columns, ends), (width * size,) * 2)
