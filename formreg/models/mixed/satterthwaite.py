"""The degrees of freedom of mixed models, which differ with what is tested."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from formreg.base.errors import FormregError, check_choice
from formreg.covariance.between_groups import BetweenGroups
from formreg.covariance.covariance import Covariance
from formreg.numerics.arrays import Floats, has_shape, ratio
from formreg.numerics.matrix.triangles import forced_cholesky, inverse
from formreg.storage.codec import (
    ARRAY,
    sequence,
)
from formreg.storage.schema import DEGREES

DF_METHODS = ("satterthwaite", "kenward-roger")
LEAST_FACTOR = 0.95  # below which Fai and Cornelius's F rejects over 7% at the 5% level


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

    def suits(self, rank: int) -> bool:
        return has_shape(self.changes, len(self.changes), rank, rank)


@dataclass(frozen=True)
class KenwardRoger:
    """Their degrees of freedom, for a root that has been widened. `to_plain` undoes that."""

    changes: Floats
    to_plain: Floats

    def each(self, roots: Floats) -> Floats:
        return VarianceChanges(self.changes).each(roots @ self.to_plain)

    def joint(self, roots: Floats) -> tuple[float, float]:
        """The scaled statistic has the first two moments of an F. The names are their paper's."""
        if (size := len(roots)) == 1:
            return 1.0, float(self.each(roots)[0])
        axes = np.linalg.qr((roots @ self.to_plain).T)[0]
        own = axes.T @ self.changes @ axes
        a1, a2 = (own.trace(axis1=1, axis2=2) ** 2).sum(), (own**2).sum()
        b, g = (a1 + 6 * a2) / (2 * size), ((size + 1) * a1 - (size + 4) * a2) / ((size + 2) * a2)
        c1, c2, c3 = np.array([g, size - g, size + 2 - g]) / (3 * size + 2 * (1 - g))
        if abs(1 - a2 / size) < 1e-9:  # an exact F on 2 degrees of freedom has no mean
            return 1.0, 2.0
        rho = ((1 - a2 / size) / (1 - c2 * b)) ** 2 * (1 + c1 * b) / (1 - c3 * b) / size
        df = 4 + (size + 2) / (size * rho - 1)
        factor = df * (1 - a2 / size) / (df - 2)
        return (float(factor), float(df)) if df > 0 and factor > 0 else (np.nan, np.nan)

    def suits(self, rank: int) -> bool:
        return VarianceChanges(self.changes).suits(rank) and has_shape(self.to_plain, rank, rank)


@dataclass(frozen=True)
class ScaledJointTests(VarianceChanges):
    """Satterthwaite's, but a joint test on few subjects is scaled as Kenward and Roger's is.

    The rows' t statistics share one estimated covariance, for which Fai and Cornelius do not allow.
    """

    def joint(self, roots: Floats) -> tuple[float, float]:
        scaled = KenwardRoger(self.changes, np.eye(roots.shape[1])).joint(roots)
        return super().joint(roots) if scaled[0] >= LEAST_FACTOR else scaled


def check_df(df: str | None, reml: bool, sandwich: bool) -> None:
    """Refuse a method of degrees of freedom that does not suit the fit."""
    check_choice("df", df, (*DF_METHODS, None))
    if df == "kenward-roger" and not reml:
        raise FormregError('df="kenward-roger" needs a fit by REML, and not by maximum likelihood.')
    if df == "kenward-roger" and sandwich:
        raise FormregError(
            'df="kenward-roger" is for the usual errors. Clustered errors have degrees of freedom '
            "of their own, so give df= or cov_type=, and not both."
        )


def by_kenward_roger(covariance: Covariance, first: VarianceChanges, second: Floats) -> Covariance:
    """The covariance that allows for estimating the variances, in the method's linear form.

    `second` is their Q, in the coordinates of the root and summed over the directions of `first`.
    """
    changes = first.changes
    upper = forced_cholesky(np.eye(len(second)) + 2 * (second - (changes @ changes).sum(axis=0)))
    degrees = KenwardRoger(changes, inverse(upper).T)
    return replace(covariance, root=covariance.root @ upper.T, satterthwaite=degrees)


def df_remarks(covariance: Covariance) -> list[str]:
    """Which degrees of freedom a linear model's tests have."""
    if isinstance(covariance.satterthwaite, KenwardRoger):
        return ["The errors and the degrees of freedom are Kenward and Roger's."]
    if isinstance(covariance.satterthwaite, ScaledJointTests):
        return ["The tests use Satterthwaite's df, and joint ones on few subjects Hotelling's F."]
    return ["The tests use Satterthwaite's degrees of freedom."] * bool(covariance.satterthwaite)


DEGREES["kenward_roger"] = (KenwardRoger, {"changes": ARRAY, "to_plain": ARRAY})
DEGREES["scaled_joint"] = (ScaledJointTests, {"changes": ARRAY})
DEGREES["variances"] = (VarianceChanges, {"changes": ARRAY})
DEGREES["groups"] = (BetweenGroups, {"axes": sequence(ARRAY), "df": ARRAY})
