"""The units that were sampled independently of each other: rows, or groups of rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from formreg.data.sample import Piece
from formreg.numerics.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class Units:
    """The independent units of some rows in memory.

    Attributes
    ----------
    codes : (rows,) array
        Each row's unit.
    copies : (units,) array
        How many each stands for: a row's frequency weight, or else 1.
    grouped : bool
        False if each row is a unit.
    strata : (units,) array or None
        In a survey, each unit's stratum. A last unit for each stands for those that have no row.
    """

    codes: Ints
    copies: Floats
    grouped: bool
    strata: Ints | None = None

    @classmethod
    def of_rows(cls, piece: Piece) -> Units:
        copies = np.ones(piece.size) if piece.counts is None else piece.counts
        return cls(np.arange(piece.size), copies, False)

    @classmethod
    def of_groups(cls, *labels: Ints) -> Units:
        """A unit for each combination of these codes."""
        codes = combined(*labels)
        return cls(codes, np.ones(codes.max() + 1), True)

    def stratified(self, strata: Ints, sizes: Floats) -> Units:
        """Given each row's stratum, and each stratum's number of units in the whole design."""
        own = np.zeros(len(self.copies), int)
        own[self.codes] = strata
        present = np.unique(own)
        absent = (sizes - np.bincount(own, self.copies, len(sizes)))[present]
        places = np.searchsorted(present, np.concatenate([own, present]))
        return replace(self, copies=np.r_[self.copies, absent], strata=places)

    @property
    def df(self) -> float:
        """The units that have rows, less the strata."""
        if self.strata is None:
            return float(self.copies.sum() - 1)
        count = self.strata.max() + 1
        return float(self.copies[:-count].sum() - count)

    def take(self, rows: Ints | Mask) -> Units:
        """The same units, for some of the rows or in another order."""
        return replace(self, codes=self.codes[rows])

    def contain(self, groups: Ints) -> bool:
        """Whether each of these groups of rows lies in one unit."""
        return is_within(groups, self.codes)

    def totals(self, values: Floats) -> Floats:
        """The sums of (rows, k) values over each unit."""
        rows = np.arange(len(self.codes))
        shape = (len(self.copies), len(rows))
        return np.asarray(
            sparse.csr_array((np.ones(len(rows)), (self.codes, rows)), shape) @ values
        )

    def effective(self, shares: Floats) -> Floats:
        """For (rows, k) shares of a variance, how many equal units would estimate it as well."""
        totals = self.totals(shares)
        return np.asarray(totals.sum(axis=0) ** 2 / ((1 / self.copies.clip(1)) @ totals**2))

    def variance(self, influence: Floats) -> float:
        """The variance of a sum over the rows, from how the units' totals vary in each stratum."""
        totals = self.totals(influence)
        strata = np.zeros(len(totals), int) if self.strata is None else self.strata
        sizes = np.bincount(strata, self.copies)
        means = (np.bincount(strata, totals) / sizes)[strata]
        squares = (totals - self.copies * means) ** 2 / self.copies.clip(1)
        return float(np.bincount(strata, squares) @ (sizes / np.maximum(sizes - 1, 1)))


def combined(*labels: Ints) -> Ints:
    """A code from zero up for each combination of some codes, in their order."""
    codes = np.zeros(len(labels[0]), np.int64)
    for own in labels:
        codes = np.unique(codes * (int(own.max()) + 1) + own, return_inverse=True)[1]
    return codes


def is_within(inner: Ints, outer: Ints) -> bool:
    """Whether the rows that share a code of the first always share one of the second."""
    one_of = np.zeros(int(inner.max()) + 1, np.int64)
    one_of[inner] = outer
    return bool((one_of[inner] == outer).all())
