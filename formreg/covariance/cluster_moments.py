"""How steady a clustered covariance is, which gives the degrees of freedom of its tests.

The estimate is matched to a Wishart matrix of the same mean and total variance. For one combination
that is Satterthwaite's rule, and for several it is Pustejovsky and Tipton's HTZ test.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from formreg.numerics.arrays import Floats, has_shape, ratio

MOST_CELLS = 2_000_000  # that are worked on at once
HEAVY = 100.0  # a squared loading above which sums over all pairs of clusters would lose digits
FEWEST_ROWS = 5  # the sums of a cluster with fewer rows come too near to being those rows


class Wishart(NamedTuple):
    """The degrees of freedom of an estimated covariance, and its mean as a share of the truth."""

    df: float
    bias: float = 1.0

    def hotelling(self, size: int) -> tuple[float, float]:
        """Hotelling's T² as an F test: the factor on the statistic, and the denominator's df."""
        df_denom = self.df - size + 1
        return (self.bias * df_denom / self.df, df_denom) if df_denom > 0 else (np.nan, np.nan)


class ClusterDegrees:
    """Degrees of freedom that follow from the clusters. Combinations are in the root's terms."""

    def each(self, roots: Floats) -> Floats:
        """The degrees of freedom of each combination on its own."""
        raise NotImplementedError

    def wishart(self, roots: Floats) -> Wishart:
        """The same for all these independent combinations together."""
        raise NotImplementedError

    def joint(self, roots: Floats) -> tuple[float, float]:
        """CR2 has no bias to correct, and that of CR3 is on the safe side."""
        return Wishart(self.wishart(roots).df).hotelling(len(roots))

    def suits(self, rank: int) -> bool:
        return True

    def shareable(self, root: Floats) -> ClusterDegrees:
        """What a file or a pickle holds in the place of this, for a covariance with this root."""
        return self


@dataclass(frozen=True)
class Moments(ClusterDegrees):
    """The covariances of the clusters' adjusted scores, in the coordinates of the root.

    Attributes
    ----------
    mean : (rank, rank) array
        The expected meat.
    own : (any, rank, rank) array
        The covariance of each cluster's scores with themselves.
    loadings : (any, width, rank) array
    middle : (width, width) array
        That of two clusters is loadings[g]′ · middle · loadings[h].
    overlap : (any, rank, rank) array
        What that product gives for a cluster with itself, and so must be taken out again.
    smallest : int or None
        The rows of the smallest cluster, or None once the clusters have been pooled.
    """

    mean: Floats
    own: Floats
    loadings: Floats
    middle: Floats
    overlap: Floats
    smallest: int | None = None

    @classmethod
    def of(
        cls,
        own: Floats,
        loadings: Floats,
        middle: Floats,
        smallest: int,
        fixed: Floats | float = 0.0,
    ) -> Moments:
        """From the `own` and the `loadings` of each cluster, and any `fixed` part of the meat."""
        overlap = loadings.swapaxes(1, 2) @ middle @ loadings
        light, stacks = np.ones(len(own), bool), [own]
        for g in np.flatnonzero(np.abs(overlap).max(axis=(1, 2), initial=0) > HEAVY):
            light[g] = False  # its pairs with the others are written out, and each counts twice
            stacks.append(np.sqrt(2) * loadings[g].T @ middle @ loadings[light])
        parts = (np.concatenate(stacks), loadings[light], middle, overlap[light])
        return cls(own.sum(axis=0) + fixed, *parts, smallest)

    def each(self, roots: Floats) -> Floats:
        cells = len(roots) * len(self.middle) * (len(self.own) + len(self.middle))
        parts = np.array_split(roots[:, None], cells // MOST_CELLS + 1)
        return np.concatenate([self._df(part) for part in parts])

    def wishart(self, roots: Floats) -> Wishart:
        axes = np.linalg.qr(roots.T)[0].T
        shares = np.linalg.eigvalsh(axes @ self.mean @ axes.T).clip(1e-300)
        return Wishart(float(self._df(axes[None])[0]), float(1 / np.mean(1 / shares)))

    def pooled(self) -> Moments:
        """Only sums of squares over the clusters matter, and a rotation of them keeps those.

        With fewer clusters than such a sum has entries, the rotation can be undone. If any cluster
        is then small, it would hide nothing, and is not made.
        """
        rank = len(self.mean)
        few = len(self.loadings) < rank * (rank + 1)
        if self.smallest is None or (few and self.smallest < FEWEST_ROWS):
            return self
        own, loadings, overlap = map(_pooled, (self.own, self.loadings, self.overlap))
        return Moments(self.mean, own, loadings, self.middle, overlap)

    def suits(self, rank: int) -> bool:
        squares = (self.mean[None], self.own, self.overlap)
        width = len(self.middle)
        return (
            all(has_shape(stack, len(stack), rank, rank) for stack in squares)
            and has_shape(self.loadings, len(self.loadings), width, rank)
            and has_shape(self.middle, width, width)
        )

    def shareable(self, root: Floats) -> ClusterDegrees:
        """The pooled moments, or else only the degrees of freedom themselves."""
        if (pooled := self.pooled()).smallest is None:
            return pooled
        # The fewest lie near what one cluster knows most about, so that is rounded down.
        leading = np.linalg.eigh(self.own + self.own.swapaxes(1, 2))[1][:, :, -1]
        fewest = np.fmin.reduce(self.each(np.vstack([root, leading])))
        return FixedDegrees(_unit(root), self.each(root), float(max(np.floor(fewest), 1)))

    def _df(self, tests: Floats) -> Floats:
        """For (tests, size, rank) combinations, the df of a Wishart of the same total variance."""
        size = tests.shape[1]
        values, vectors = np.linalg.eigh(tests @ self.mean @ tests.swapaxes(-1, -2))
        known = values[:, 0] > 1e-14 * (tests**2).sum(axis=(1, 2)) * np.abs(self.mean).max()
        # From here on, the expected covariance of each test's combinations is the identity.
        sizes = np.sqrt(np.where(known[:, None], values, 1))
        tests = vectors.swapaxes(-1, -2) @ tests / sizes[..., None]
        left = _times(tests, self.loadings.swapaxes(1, 2))
        variance = _spread(tests, self.own) - _spread(tests, self.overlap)
        variance += _spread_of_pairs(left, left @ self.middle)
        return np.where(known, ratio(size * (size + 1), variance), np.nan)


@dataclass(frozen=True)
class FixedDegrees(ClusterDegrees):
    """The `df` of the coefficients, whose `roots` have length 1. All else gets the `fewest`."""

    roots: Floats
    df: Floats
    fewest: float

    def each(self, roots: Floats) -> Floats:
        cosines = np.abs(_unit(roots) @ self.roots.T)
        same = cosines.max(axis=1) > 1 - 1e-12
        return np.where(same, self.df[cosines.argmax(axis=1)], self.fewest)

    def wishart(self, roots: Floats) -> Wishart:
        return Wishart(float(self.each(roots)[0]) if len(roots) == 1 else self.fewest)

    def suits(self, rank: int) -> bool:
        return has_shape(self.roots, len(self.df), rank) and has_shape(self.df, len(self.df))


@dataclass(frozen=True)
class TwoWayDegrees(ClusterDegrees):
    """A test can be no better than it is under the grouping that says less about it."""

    first: ClusterDegrees
    second: ClusterDegrees

    def each(self, roots: Floats) -> Floats:
        return np.asarray(np.minimum(self.first.each(roots), self.second.each(roots)))

    def wishart(self, roots: Floats) -> Wishart:
        return min(self.first.wishart(roots), self.second.wishart(roots))

    def suits(self, rank: int) -> bool:
        return self.first.suits(rank) and self.second.suits(rank)

    def shareable(self, root: Floats) -> ClusterDegrees:
        return TwoWayDegrees(self.first.shareable(root), self.second.shareable(root))


@dataclass(frozen=True)
class OneWishart(ClusterDegrees):
    """One answer for every joint test, where the clusters' own moments are not at hand."""

    df: float
    bias: float = 1.0

    def wishart(self, roots: Floats) -> Wishart:
        return Wishart(self.df, self.bias)


def _unit(roots: Floats) -> Floats:
    return np.asarray(roots / np.linalg.norm(roots, axis=1, keepdims=True).clip(1e-300))


def _pooled(stack: Floats) -> Floats:
    """Mixtures of the matrices, in which the products of any two entries have the same sums."""
    upper = np.linalg.qr(stack.reshape(len(stack), stack.shape[1] * stack.shape[2]), mode="r")
    # The last rows of a triangle can be of one cluster alone, so they are mixed once more.
    mixed = scipy.fft.dct(upper, axis=0, norm="ortho") if len(stack) else stack
    return np.ascontiguousarray(mixed).reshape(len(mixed), *stack.shape[1:])


def _times(tests: Floats, stack: Floats) -> Floats:
    """Each test times each matrix, shaped (tests, matrices, size, columns)."""
    return np.tensordot(tests, stack, (2, 1)).swapaxes(1, 2)


def _spread(tests: Floats, stack: Floats) -> Floats:
    """Σ tr(B²) + tr(B)² for each test, where B is each matrix as the test sees it."""
    blocks = _times(tests, stack) @ tests.swapaxes(1, 2)[:, None]
    squares = np.einsum("ngst,ngts->n", blocks, blocks)
    return np.asarray(squares + (np.einsum("ngss->ng", blocks) ** 2).sum(axis=1))


def _spread_of_pairs(left: Floats, right: Floats) -> Floats:
    """The same for B = left[g] · right[h]′ over all g and h, without forming each pair.

    Both are (tests, clusters, size, width).
    """
    tests, count, size, width = left.shape
    total = np.zeros(tests)
    for row in range(size):
        first, second = (
            (v[:, :, row].swapaxes(-1, -2) @ v.reshape(tests, count, size * width)).reshape(
                tests, width, size, width
            )
            for v in (left, right)
        )
        total += (first * (second + second.swapaxes(1, 3))).sum(axis=(1, 2, 3))
    return total
