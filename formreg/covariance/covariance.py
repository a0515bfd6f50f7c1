"""The covariance of the coefficients, and the tests and intervals that follow from it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from formreg.errors import check_share
from formreg.numerics.arrays import Floats, Mask


@dataclass(frozen=True)
class Covariance:
    """root · middle · root′, with the coefficients of one class after another.

    The product is kept apart because multiplying it out squares its condition number.

    Attributes
    ----------
    root : (coefficients, rank) array
        root · root′ is the inverse of the information, or of X′WX.
    scale : float
        The middle of the classical covariance.
    undefined : (coefficients,) bool array
        The coefficients that are aliased or diverge.
    df : float or None
        The degrees of freedom of t, or None for z.
    meat : (rank, rank) array or None
        The middle of a robust covariance.
    clusters : tuple of int
        The number of clusters in each grouping.
    """

    root: Floats
    scale: float
    undefined: Mask
    df: float | None
    kind: str = "nonrobust"
    meat: Floats | None = None
    clusters: tuple[int, ...] = ()

    @property
    def robust(self) -> bool:
        return self.meat is not None

    def df_denom(self, df_resid: float) -> float:
        """The denominator's degrees of freedom in an F test."""
        return float(min(self.clusters) - 1) if self.clusters else df_resid

    def between(self, roots: Floats) -> Floats:
        """The covariance of linear combinations, given as their products with `root`."""
        return self._middled(roots) @ roots.T

    def errors(self, roots: Floats) -> Floats:
        """The standard errors of such combinations. A negative variance gives NaN."""
        variances = (self._middled(roots) * roots).sum(axis=-1)
        # Only V₁ + V₂ − V₁₂ can be negative by more than a rounding error.
        floor = np.nan if len(self.clusters) == 2 else 0.0
        return np.sqrt(np.where(variances < 0, floor, variances))

    def standard_errors(self) -> Floats:
        return np.where(self.undefined, np.nan, self.errors(self.root))

    def matrix(self) -> Floats:
        return np.where(self.undefined | self.undefined[:, None], np.nan, self.between(self.root))

    def p_values(self, statistics: Floats) -> Floats:
        """Two-sided p-values of t or z statistics."""
        low = -np.abs(statistics)
        return np.asarray(
            2 * (special.ndtr(low) if self.df is None else special.stdtr(self.df, low))
        )

    def critical(self, alpha: float) -> float:
        """The multiple of a standard error that gives a 1 − alpha interval."""
        check_share("alpha", alpha)
        tail = alpha / 2
        return -float(special.ndtri(tail) if self.df is None else special.stdtrit(self.df, tail))

    def _middled(self, roots: Floats) -> Floats:
        return roots * self.scale if self.meat is None else roots @ self.meat
