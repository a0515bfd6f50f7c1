"""The degrees of freedom of estimates that are pooled over imputations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from formreg.covariance.covariance import Covariance
from formreg.numerics.arrays import Floats, ratio

MOST_DF = 1e12  # it stands for infinity, which the formulas cannot take


@dataclass(frozen=True)
class Rubin:
    """It goes with a covariance whose root is that of the total variance.

    Attributes
    ----------
    between : (rank, imputations) array
        A root of the part of that variance which is due to the missing values.
    each_covariance : sequence of Covariance
        That of each single fit. `to_each` turns a combination into its coordinates.
    df_resid : float
        The degrees of freedom that complete data would have, where the fits' tests use z.
    """

    between: Floats
    each_covariance: Sequence[Covariance]
    to_each: Sequence[Floats]
    df_resid: float

    @property
    def count(self) -> int:
        return len(self.to_each)

    def shares(self, roots: Floats) -> Floats:
        """The share of each combination's variance that is due to the missing values."""
        return np.asarray(
            ratio(((roots @ self.between) ** 2).sum(axis=-1), (roots**2).sum(axis=-1))
        )

    def each(self, roots: Floats) -> Floats:
        pairs = zip(self.each_covariance, self.to_each, strict=True)
        own = [
            covariance.along(roots @ to).df if covariance.satterthwaite else covariance.df
            for covariance, to in pairs
        ]
        return barnard_rubin(self.shares(roots), self.count, complete_df(own, self.df_resid))

    def chi_squared(self, axes: Floats, gaps: Floats) -> float:
        """The statistic of D1, times its number of restrictions.

        Few imputations cannot tell the whole of the variance between them, so it is taken to be
        in proportion to the variance within.
        """
        within, increase = self._within(axes.T)
        if np.linalg.eigvalsh(within)[0] < 1e-11:
            return np.nan
        return float(gaps @ np.linalg.solve(within, gaps) / (1 + increase))

    def joint(self, roots: Floats) -> tuple[float, float]:
        """Reiter's degrees of freedom, as `mice::D1` has them."""
        pairs = zip(self.each_covariance, self.to_each, strict=True)
        own = [c.joint(np.linalg.qr((roots @ to).T)[0].T, self.df_resid) for c, to in pairs]
        factor, complete = np.mean(own, axis=0).clip(max=MOST_DF)
        increase, t = self._within(roots)[1], len(roots) * (self.count - 1)
        most = (complete + 1) / (complete + 3) * complete
        a = increase * t / (t - 2) if t > 4 else np.inf
        c1, c2 = most - 2 * (1 + a), most - 4 * (1 + a)
        if not c2 > 0:  # his approximation fails for the smallest samples
            return factor, float(barnard_rubin(increase / (1 + increase), t + 1, complete))
        terms = c1 / ((1 + a) ** 2 * c2) + 8 * c1 / ((1 + a) * c2**2) + 4 / ((1 + a) * c2)
        terms += 4 / (c2 * c1) + 16 * c1 / c2**3 + 8 / c2**2
        return factor, float(4 + 1 / (1 / c2 + a**2 * terms / (t - 4)))

    def suits(self, rank: int) -> bool:
        return len(self.between) == rank

    def _within(self, roots: Floats) -> tuple[Floats, float]:
        """The variance within imputations, and the average relative increase on it."""
        between = roots @ self.between @ (roots @ self.between).T
        within = roots @ roots.T - between
        return within, float(np.trace(np.linalg.pinv(within) @ between) / len(roots))


def complete_df(each: Sequence[Floats | float | None], df_resid: float) -> Floats:
    """The mean of the single fits' degrees of freedom. As in mice, z counts as `df_resid`."""
    own = np.broadcast_arrays(*(df_resid if df is None else df for df in each))
    return np.asarray(np.mean(own, axis=0).clip(max=MOST_DF))


def barnard_rubin(share: Floats | float, count: int, complete: Floats) -> Floats:
    """Their degrees of freedom, given the `share` of the variance that is due to missing values."""
    observed = (1 - share) * complete * (complete + 1) / (complete + 3)
    return np.asarray((count - 1) * observed / (count - 1 + share**2 * observed))


def missing_information(share: Floats, df: Floats) -> Floats:
    """Rubin's fraction of missing information."""
    return np.asarray(share + (1 - share) * 2 / (df + 3))
