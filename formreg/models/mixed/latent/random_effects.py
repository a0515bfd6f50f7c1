"""The precision of random effects given the data: H = I + Λ′Z′WZΛ.

The effects are Λu, where u is standard normal. Each grouping has one small factor Λ, which serves
all its groups. The largest grouping's part of H is a tiny block for each group, so it is eliminated
first. What is left is factored in blocks as far as the groups are nested, and then densely.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from formreg.models.mixed.latent.block_cholesky import BlockCholesky, DenseCholesky, factored
from formreg.models.mixed.latent.ordering import Ordering, best_ordering, dense_ordering
from formreg.models.mixed.latent.stacks import (
    block_diagonal,
    sandwiched,
    stack_inverse,
    stack_product,
    stack_times,
)
from formreg.numerics.absorbed.cross_tables import Tables, as_sparse
from formreg.numerics.arrays import Floats, Ints, weighted
from formreg.numerics.blocks import Cells
from formreg.numerics.group_columns import GroupColumns


@dataclass(frozen=True)
class Groupings:
    """Each grouping's number of effects for one group, and its number of groups."""

    widths: tuple[int, ...]
    sizes: tuple[int, ...]
    ordering: Ordering | None = None  # until the rows have been seen

    def ordered(self, tables: Tables) -> Groupings:
        """The same with an ordering, which then serves under any other weights."""
        ordering = self.ordering or best_ordering(self.widths, self.sizes, tables)
        return self if self.ordering else replace(self, ordering=ordering)

    @property
    def largest(self) -> int:
        """The grouping that is eliminated first."""
        return self._ordering.order[0]

    @property
    def others(self) -> list[int]:
        return list(self._ordering.order[1:])

    @property
    def stages(self) -> list[int]:
        """The number of effects of each other grouping that is eliminated block by block."""
        return [self.widths[at] * self.sizes[at] for at in self.others[: self._ordering.staged - 1]]

    @cached_property
    def _ordering(self) -> Ordering:
        return self.ordering or dense_ordering(self.widths, self.sizes)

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
        """The places of the others, in their order."""
        places = (np.arange(*self.starts[at : at + 2]) for at in self.others)
        return np.concatenate([np.zeros(0, int), *places])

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
        groupings = groupings.ordered(tables)
        first = groupings.cells(groupings.largest)
        rest = [cell for at in groupings.others for cell in groupings.cells(at)]
        if not rest:
            return cls(groupings, own_blocks(tables, first), None, None)
        links, among = (_joined_tables(tables, down, rest) for down in (first, rest))
        return cls(groupings, own_blocks(tables, first), links, among)

    def times(self, effects: Floats) -> Floats:
        """Z′WZ times (effects, k) values."""
        first, rest, product = self.groupings.first, self.groupings.rest, np.empty_like(effects)
        product[first] = stack_times(self.own, effects[first])
        if len(rest):
            product[first] += self.links @ effects[rest]
            product[rest] = self.back_links @ effects[first] + self.among @ effects[rest]
        return product

    @cached_property
    def back_links(self) -> Any:
        """The transpose of `links`."""
        return self.links.T.tocsr()


@dataclass(frozen=True)
class Precision:
    """H at some factors. Where it is not positive definite, its log-determinant is NaN."""

    information: Information
    factors: Sequence[Floats]

    @property
    def groupings(self) -> Groupings:
        return self.information.groupings

    @property
    def log_determinant(self) -> float:
        rest = self._rest.logs.sum() if self.groupings.others else 0
        return float(self.group_logs.sum() + rest)

    @property
    def effect_logs(self) -> Floats:
        """The log-determinant in a part for each effect. Those of separate clusters do not mix."""
        logs = np.zeros(self.groupings.starts[-1])
        logs[self.groupings.first][: len(self.group_logs)] = self.group_logs
        if self.groupings.others:
            logs[self.groupings.rest] = self._rest.logs
        return logs

    @property
    def group_logs(self) -> Floats:
        """The log-determinant of each of the largest grouping's blocks."""
        return self._eliminated[1]

    def solve(self, right: Floats) -> Floats:
        """H⁻¹ times (effects, k) values."""
        first, rest, solution = self.groupings.first, self.groupings.rest, np.empty_like(right)
        solution[first] = stack_times(self._eliminated[0], right[first])
        if len(rest):
            through = self.information.back_links @ self._first_times(solution[first])
            solution[rest] = self._rest.solve(right[rest] - self._rest_transposed @ through)
            back = self._first_times(self._links @ solution[rest], transposed=True)
            solution[first] -= stack_times(self._eliminated[0], back)
        return solution

    def gradient(self, shares: Any = 1.0) -> list[Floats]:
        """That of the log-determinant in each factor. `shares` weights the `group_logs`."""
        own, groupings = self.information.own, self.groupings
        width, size = len(own), own.shape[-1]
        left = np.eye(width)[:, :, None] - stack_product(own, self._first_covariance)
        slope = (stack_product(left, own) * shares).sum(axis=2)  # in the covariance of its effects
        found = {}
        if groupings.others:
            passed = block_diagonal(left) @ self._links
            rows = [passed[at * size : (at + 1) * size] for at in range(width)]
            for i, j in combinations_with_replacement(range(width), 2):
                slope[i, j] -= self._rest.inner(rows[i].T.tocsr() @ rows[j])
                slope[j, i] = slope[i, j]
            found = dict(zip(groupings.others, self._rest_gradients(), strict=True))
        found[groupings.largest] = 2 * slope @ self._first_factor
        return [found[at] for at in range(len(found))]

    def covariances(self) -> list[Floats]:
        """For each grouping, the (width, width, groups) covariances of the effects, given β."""
        places = self.groupings.split(np.arange(self.groupings.starts[-1]))
        found = self._from_rest([np.broadcast_arrays(own[:, None], own) for own in places])
        found[self.groupings.largest] += self._first_covariance
        return found

    def row_variances(self, columns: GroupColumns) -> Floats:
        """The variance of the random part of each row's linear predictor."""
        return np.asarray(
            self.row_covariances(columns, np.zeros((len(columns.cells),) * 2, int))[0]
        )

    def row_covariances(self, columns: GroupColumns, places: Ints) -> Floats:
        """The same in several parts. `places` says which part each two sets of cells add to."""
        groupings, cells, starts = self.groupings, columns.cells, columns.starts
        first = groupings.cells(groupings.largest)
        total = np.zeros((places.max() + 1, len(cells[0].codes)))
        order = [*first, *(cell for at in groupings.others for cell in groupings.cells(at))]
        pairs = list(combinations_with_replacement(order, 2))
        met = {(i, j): _meetings(cells[i], cells[j]) for i, j in pairs}
        found = self._from_rest(
            [(starts[i] + met[i, j][0], starts[j] + met[i, j][1]) for i, j in pairs]
        )
        for (i, j), entries in zip(pairs, found, strict=True):
            if j in first:
                entries += self._first_covariance[i - first.start, j - first.start]
            by_row = weighted(entries[met[i, j][2]], cells[i].values)
            total[places[i, j]] += (1 + (i != j)) * weighted(by_row, cells[j].values)
        return total

    def _from_rest(self, pairs: Sequence[Sequence[Ints]]) -> list[Floats]:
        """The covariances of pairs of effects, less those of `_first_covariance`.

        It is quickest if the first of a pair is eliminated first.
        """
        groupings, shapes = self.groupings, [down.shape for down, _ in pairs]
        if not groupings.others:
            return [np.zeros(shape) for shape in shapes]
        outer = sparse.csr_array(sparse.vstack([-self._loadings, self._rest_factor], "csr"))
        rows = np.argsort(np.r_[groupings.first, groupings.rest], kind="stable")
        down, across = (rows[np.concatenate(side, axis=None)] for side in zip(*pairs, strict=True))
        ends = np.cumsum([np.prod(shape) for shape in shapes])
        parts = np.split(self._rest.entries(outer, down, across), ends[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]

    @property
    def _first_factor(self) -> Floats:
        return self.factors[self.groupings.largest]

    def _first_times(self, effects: Floats, transposed: bool = False) -> Floats:
        factor = self._first_factor.T if transposed else self._first_factor
        return np.asarray(np.dot(factor, effects.reshape(len(factor), -1)).reshape(effects.shape))

    @cached_property
    def _eliminated(self) -> tuple[Floats, Floats]:
        blocks = sandwiched(self._first_factor.T, self.information.own)
        return stack_inverse(blocks + np.eye(len(blocks))[:, :, None])

    @cached_property
    def _first_covariance(self) -> Floats:
        """That of each of the largest grouping's effects, if all others were known."""
        return sandwiched(self._first_factor, self._eliminated[0])

    @cached_property
    def _rest_factor(self) -> Any:
        """The other groupings' Λ."""
        sizes, others = self.groupings.sizes, self.groupings.others
        return block_diagonal(*(self.factors[at][:, :, None].repeat(sizes[at], 2) for at in others))

    @cached_property
    def _rest_transposed(self) -> Any:
        return self._rest_factor.T

    @cached_property
    def _links(self) -> Any:
        return self.information.links @ self._rest_factor

    @cached_property
    def _loadings(self) -> Any:
        """How far the largest grouping's effects fall as each of the others' u rises."""
        return block_diagonal(self._first_covariance) @ self._links

    @cached_property
    def _complement(self) -> Any:
        """The others' information, with the largest grouping integrated out, times their Λ."""
        among = self.information.among @ self._rest_factor
        explained = self.information.back_links @ self._loadings
        if self.groupings.stages:
            return among - explained
        complement = among.toarray()
        complement -= explained.toarray()
        return complement

    @cached_property
    def _rest(self) -> BlockCholesky | DenseCholesky:
        """The precision of the others' u."""
        return factored(self._rest_transposed @ self._complement, self.groupings.stages)

    def _rest_gradients(self) -> Iterator[Floats]:
        end = 0
        for at in self.groupings.others:
            size = self.groupings.sizes[at]
            starts = range(end, end + size * self.groupings.widths[at], size)
            rows, end = (self._complement[low : low + size] for low in starts), starts[-1] + size
            yield 2 * np.array([[self._rest.inner(own, low) for low in starts] for own in rows])


def own_blocks(tables: Tables, cells: range) -> Floats:
    """A grouping's (width, width, groups) blocks."""
    return np.array([[tables[min(i, j), max(i, j)] for j in cells] for i in cells])


def _joined_tables(tables: Tables, down: Sequence[int], across: Sequence[int]) -> Any:
    """The tables between two lists of sets of cells, as one sparse matrix."""
    parts = [[as_sparse(tables[i, j] if i <= j else tables[j, i].T) for j in across] for i in down]
    joined = sparse.bmat(parts, "csr") if len(down) * len(across) > 1 else parts[0][0]
    matrix = sparse.csr_array(joined, copy=True)
    matrix.sum_duplicates()
    return matrix


def _meetings(first: Cells, second: Cells) -> tuple[Ints, Ints, Any]:
    """Pairs of groups, and which of them each row is in. A nested group is in just one."""
    groups = np.arange(first.size)
    if first.codes is second.codes:
        return groups, groups, first.codes
    outer = np.zeros(first.size, int)
    outer[first.codes] = second.codes
    if (outer[first.codes] == second.codes).all():
        return groups, outer, first.codes
    return first.codes, second.codes, slice(None)
