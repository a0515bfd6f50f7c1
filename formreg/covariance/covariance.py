"""The covariance of the coefficients, and the tests and intervals that follow from it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from scipy import special

from formreg.errors import check_share
from formreg.numerics.arrays import Floats, Mask

ALWAYS_T = ("CR2", "CR3", "survey")  # these are made for few clusters, so no family uses z


class Satterthwaite(Protocol):
    """Degrees of freedom that depend on what is tested.

    Linear combinations are given as the rows of their product with the covariance's root.
    """

    def each(self, roots: Floats) -> Floats:
        """The degrees of freedom of t, for each combination on its own."""

    def joint(self, roots: Floats) -> tuple[float, float]:
        """For all together, the factor on Wald's F, and its denominator's degrees of freedom.

        The rows are the principal components of what is tested.
        """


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
    df : float, array or None
        The degrees of freedom of t, or None for z. Only `along` makes it an array.
    meat : (rank, rank) array or None
        The middle of a robust covariance.
    clusters : tuple of int
        The number of clusters in each grouping.
    lags, strata : int
        The number of each, for the kinds that have them.
    design_df : float or None
        The degrees of freedom, where a survey's design sets them.
    satterthwaite : Satterthwaite or None
        Takes the place of `df`, where that differs by combination.
    """

    root: Floats
    scale: float
    undefined: Mask
    df: Any
    kind: str = "nonrobust"
    meat: Floats | None = None
    clusters: tuple[int, ...] = ()
    lags: int | None = None
    strata: int = 0
    design_df: float | None = None
    satterthwaite: Satterthwaite | None = None

    @property
    def robust(self) -> bool:
        return self.meat is not None

    @property
    def unit(self) -> str:
        """What the scores are summed over."""
        return "row" if not self.clusters else "cluster" if self.lags is None else "period"

    def df_denom(self, df_resid: float) -> float:
        """The denominator's degrees of freedom in an F test, if all tests share them."""
        return self.design_df or (float(min(self.clusters) - 1) if self.clusters else df_resid)

    def joint(self, roots: Floats, df_resid: float) -> tuple[float, float]:
        """The factor on Wald's F for these combinations, and its denominator's df."""
        if self.satterthwaite is None:
            return 1.0, self.df_denom(df_resid)
        return self.satterthwaite.joint(roots)

    def along(self, roots: Floats) -> Covariance:
        """The covariance with the `df` of these combinations, for `p_values` and `critical`."""
        if self.satterthwaite is None:
            return self
        df = self.satterthwaite.each(roots.reshape(-1, roots.shape[-1]))
        return replace(self, df=df.reshape(roots.shape[:-1]), satterthwaite=None)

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
        assert self.satterthwaite is None  # `along` comes first
        low = -np.abs(statistics)
        return np.asarray(
            2 * (special.ndtr(low) if self.df is None else special.stdtr(self.df, low))
        )

    def critical(self, alpha: float) -> Any:
        """The multiple of a standard error that gives a 1 − alpha interval."""
        check_share("alpha", alpha)
        assert self.satterthwaite is None  # `along` comes first
        tail = alpha / 2
        return -(special.ndtri(tail) if self.df is None else special.stdtrit(self.df, tail))

    def _middled(self, roots: Floats) -> Floats:
        return roots * self.scale if self.meat is None else roots @ self.meat
