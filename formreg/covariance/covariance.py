"""The covariance of the coefficients, with what its tests must know."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from formreg.covariance.cluster_moments import ClusterDegrees, OneWishart
from formreg.covariance.smoothing import Smoothing
from formreg.numerics.arrays import Floats, Mask

# These are made for few clusters or estimate a dispersion, so no family uses z with them.
ALWAYS_T = ("CR2", "CR3", "survey", "pearson")
LOST_SHARE = 0.1  # of a variance, above which an error that leaves it out is too small to use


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

    def suits(self, rank: int) -> bool:
        """Whether its arrays fit a root of this rank, as those from a file may not."""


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
    withheld : (rank, any) array or None
        The directions along which the variance cannot be estimated. A combination that loads on
        them has no error. `cause` says why.
    method : str
        If this is not the usual covariance, sentences that say so, and how to get that one.
    plain_degrees : ClusterDegrees or None
        For plain clustered errors that hold for single coefficients, what tells whether they hold
        for a joint test too. A file keeps only `overall`, which is that of all the slopes.
    smoothing : Smoothing or None
        The penalties of any smooths. The information then has those too, so that the classical
        covariance is the Bayesian one.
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
    withheld: Floats | None = None
    cause: str = ""
    method: str = ""
    plain_degrees: ClusterDegrees | None = None
    overall: OneWishart | None = None
    smoothing: Smoothing | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self.shareable())

    def shareable(self) -> Covariance:
        """The covariance as a file or a pickle holds it, which reveals no cluster's rows."""
        degrees = self.satterthwaite
        if isinstance(degrees, ClusterDegrees):
            degrees = degrees.shareable(self.root)
        return replace(self, satterthwaite=degrees, plain_degrees=None)

    @property
    def robust(self) -> bool:
        return self.meat is not None

    @property
    def classical(self) -> Covariance:
        """The same root and scale, with nothing withheld."""
        return Covariance(self.root, self.scale, self.undefined, None, smoothing=self.smoothing)

    @property
    def prior(self) -> Floats | float:
        """The share of the information that is from the penalties of smooths."""
        return self.smoothing.bias(self.root) if self.smoothing else 0.0

    @property
    def bias(self) -> Floats | float:
        """The middle that a sandwich lacks for the bias of smoothing."""
        return self.scale * self.prior if self.smoothing else 0.0

    @property
    def unit(self) -> str:
        """What the scores are summed over."""
        return "row" if not self.clusters else "cluster" if self.lags is None else "period"

    @property
    def testable(self) -> bool:
        """False if no degrees of freedom are left, as in an exact fit."""
        return self.df is None or bool(np.ndim(self.df)) or self.df > 0

    def withholding(self, cause: str, directions: Floats | None = None) -> Covariance:
        """The same, with no errors along these directions, or by default with none at all."""
        directions = np.eye(self.root.shape[1]) if directions is None else directions
        if self.withheld is not None:
            directions, cause = np.hstack([self.withheld, directions]), f"{self.cause} {cause}"
        return replace(self, withheld=directions, cause=cause)

    def without(self, cause: str, flags: Mask) -> Covariance:
        """The same, with no errors for these coefficients, or for what depends on them."""
        roots = self.root[flags]
        return self.withholding(cause, roots.T / np.linalg.norm(roots, axis=1))

    def in_terms_of(self, root: Floats) -> Covariance:
        """What is undefined or withheld, on the root of another bread, to await its meat."""
        withheld = self.withheld
        if withheld is not None:
            kept = np.abs(self.root).any(axis=1)
            withheld = np.linalg.qr(np.linalg.solve(root[kept], self.root[kept] @ withheld))[0]
        return replace(self.classical, root=root, withheld=withheld, cause=self.cause)

    def withholds(self, roots: Floats) -> Mask:
        """Which of these combinations have no error."""
        if self.withheld is None:
            return np.zeros(roots.shape[:-1], bool)
        lost = ((roots @ self.withheld) ** 2).sum(axis=-1)
        return np.asarray(lost > LOST_SHARE * (roots**2).sum(axis=-1))

    def withholds_any(self, axes: Floats) -> bool:
        """Whether any combination of these columns has none, so that they have no joint test."""
        if self.withheld is None or not axes.size:
            return False
        return bool(np.linalg.norm(np.linalg.qr(axes)[0].T @ self.withheld, 2) ** 2 > LOST_SHARE)

    def df_denom(self, df_resid: float) -> float:
        """The denominator's degrees of freedom in an F test, if all tests share them."""
        return self.design_df or (float(min(self.clusters) - 1) if self.clusters else df_resid)

    def joint(self, roots: Floats, df_resid: float) -> tuple[float, float]:
        """The factor on Wald's F for these combinations, and its denominator's df."""
        if self.satterthwaite is None:
            return 1.0, self.df_denom(df_resid)
        return self.satterthwaite.joint(roots)

    def along(self, roots: Floats) -> Covariance:
        """The covariance with the `df` of these combinations."""
        if self.satterthwaite is None:
            return self
        df = self.satterthwaite.each(roots.reshape(math.prod(roots.shape[:-1]), roots.shape[-1]))
        return replace(self, df=df.reshape(roots.shape[:-1]), satterthwaite=None)

    def between(self, roots: Floats) -> Floats:
        """The covariance of linear combinations, given as their products with `root`."""
        return self._middled(roots) @ roots.T

    def errors(self, roots: Floats) -> Floats:
        """The standard errors of such combinations, or NaN where there is none."""
        variances = (self._middled(roots) * roots).sum(axis=-1)
        missing = self.withholds(roots)
        if self.meat is not None:  # no residuals give zero, and V₁ + V₂ − V₁₂ can be negative
            rounding = 1e-14 * self.meat.diagonal().max(initial=0) * (roots**2).sum(axis=-1)
            missing |= variances < rounding
        return np.sqrt(np.where(missing, np.nan, variances))

    def standard_errors(self) -> Floats:
        return np.where(self.undefined, np.nan, self.errors(self.root))

    def matrix(self) -> Floats:
        missing = self.undefined | self.withholds(self.root)
        return np.where(missing | missing[:, None], np.nan, self.between(self.root))

    def _middled(self, roots: Floats) -> Floats:
        return roots * self.scale if self.meat is None else roots @ self.meat
