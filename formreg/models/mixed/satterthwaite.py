"""The degrees of freedom of mixed models, which differ with what is tested."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from formreg.covariance.between_groups import BetweenGroups
from formreg.numerics.arrays import Floats, has_shape, ratio
from formreg.storage.codec import (
    ARRAY,
    sequence,
)
from formreg.storage.schema import DEGREES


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


DEGREES["variances"] = (VarianceChanges, {"changes": ARRAY})
DEGREES["groups"] = (BetweenGroups, {"axes": sequence(ARRAY), "df": ARRAY})
