"""Degrees of freedom from the mean and the variance of an estimated covariance.

For CR2, the joint test is Pustejovsky and Tipton's HTZ. For one combination it is Satterthwaite's.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from formreg.numerics.arrays import Floats, ratio

MOST_CELLS = 2_000_000  # that are worked on at once
HEAVY = 100.0  # a squared loading above which sums over all pairs of clusters would lose digits


@dataclass(frozen=True)
class ClusterMoments:
    """The covariances of the clusters' adjusted scores, in the coordinates of the root.

    Attributes
    ----------
    own : (clusters, rank, rank) array
        That of each cluster with itself.
    loadings : (clusters, width, rank) array
    middle : (width, width) array
        That of two clusters is loadings[g]′ · middle · loadings[h].
    """

    own: Floats
    loadings: Floats
    middle: Floats

    def each(self, roots: Floats) -> Floats:
        """The degrees of freedom of each combination on its own."""
        cells = len(roots) * len(self.middle) * (len(self.own) + len(self.middle))
        parts = np.array_split(roots[:, None], cells // MOST_CELLS + 1)
        return np.concatenate([self._wishart_df(part) for part in parts])

    def joint(self, roots: Floats) -> tuple[float, float]:
        """Hotelling's T² as an F test: the factor on the statistic, and the denominator's df."""
        df = float(self._wishart_df(roots[None])[0])
        df_denom = df - len(roots) + 1
        return (df_denom / df, df_denom) if df_denom > 0 else (np.nan, np.nan)

    def _wishart_df(self, tests: Floats) -> Floats:
        """For (tests, size, rank) combinations, the df of a Wishart of the same total variance."""
        size = tests.shape[1]
        values, vectors = np.linalg.eigh(tests @ self.own.sum(axis=0) @ tests.swapaxes(-1, -2))
        known = values[:, 0] > 1e-14 * (tests**2).sum(axis=(1, 2)) * np.abs(self.own).max()
        # From here on, the expected covariance of each test's combinations is the identity.
        tests = (
            vectors.swapaxes(-1, -2)
            @ tests
            / np.sqrt(np.where(known[:, None], values, 1))[..., None]
        )
        own = np.einsum("nsk,gkl,ntl->ngst", tests, self.own, tests, optimize=True)
        left = np.einsum("nsk,gik->ngsi", tests, self.loadings, optimize=True)
        variance = _spread(own) + _between_clusters(left, left @ self.middle)
        return np.where(known, ratio(size * (size + 1), variance), np.nan)


def _spread(blocks: Floats) -> Floats:
    """Σ tr(B²) + tr(B)² over the (tests, clusters, size, size) blocks of each test."""
    squares = np.einsum("ngst,ngts->n", blocks, blocks)
    return np.asarray(squares + (np.einsum("ngss->ng", blocks) ** 2).sum(axis=1))


def _between_clusters(left: Floats, right: Floats) -> Floats:
    """The `_spread` of left[g] · right[h]′ over all g ≠ h, without forming each pair.

    Both are (tests, clusters, size, width), and are overwritten.
    """
    tests, count, size, width = left.shape
    total = np.zeros(tests)
    for g in np.flatnonzero((np.abs(left * right).sum(axis=(2, 3)) > HEAVY).any(axis=0)):
        heavy = left[:, [g]]
        left[:, g] = right[:, g] = 0
        total += 2 * _spread(heavy @ right.swapaxes(-1, -2))
    for row in range(size):
        first, second = (
            (v[:, :, row].swapaxes(-1, -2) @ v.reshape(tests, count, size * width)).reshape(
                tests, width, size, width
            )
            for v in (left, right)
        )
        total += (first * (second + second.swapaxes(1, 3))).sum(axis=(1, 2, 3))
    return total - _spread(left @ right.swapaxes(-1, -2))


@dataclass(frozen=True)
class VarianceChanges:
    """The degrees of freedom of a linear mixed model, as in lmerTest.

    `changes` is (k, rank, rank): how the covariance moves, relative to itself, along independent
    directions of the variances that are each one standard error long.
    """

    changes: Floats

    def each(self, roots: Floats) -> Floats:
        """The degrees of freedom of each combination on its own."""
        spread = (((roots @ self.changes) * roots).sum(axis=2) ** 2).sum(axis=0)
        return np.asarray(ratio(2 * (roots**2).sum(axis=1) ** 2, spread))

    def joint(self, roots: Floats) -> tuple[float, float]:
        """Fai and Cornelius match the mean of F to that of the rows' squared t statistics."""
        df = self.each(roots)
        if np.ptp(df) < 1e-8 or df.min() <= 2:
            return 1.0, float(df[0]) if np.ptp(df) < 1e-8 else 2.0
        return 1.0, float(2 + len(df) / (1 / (df - 2)).sum())
