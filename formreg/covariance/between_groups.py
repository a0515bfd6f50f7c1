"""Degrees of freedom that are few only along some directions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from formreg.numerics.arrays import Floats, has_shape


@dataclass(frozen=True)
class BetweenGroups:
    """The degrees of freedom of a generalised mixed model, which its few groups set.

    For each grouping, `axes` has orthonormal columns that span what varies only between its
    groups, and `df` has the degrees of freedom there. What varies within groups is tested by z.
    A default sandwich has one axis for each coefficient that few rows inform.
    """

    axes: tuple[Floats, ...]
    df: Floats

    def each(self, roots: Floats) -> Floats:
        """Satterthwaite's rule, for a variance of which only a share lies between groups."""
        shares = [((roots @ axes) ** 2).sum(axis=1) for axes in self.axes]
        return self._df(np.array(shares) / (roots**2).sum(axis=1).clip(1e-300))

    def joint(self, roots: Floats) -> tuple[float, float]:
        """The degrees of freedom of the combination that has the fewest."""
        shares = [[np.linalg.norm(roots @ axes, 2) ** 2] for axes in self.axes]
        return 1.0, float(self._df(np.array(shares))[0])

    def suits(self, rank: int) -> bool:
        spans = all(has_shape(axes, rank, axes.shape[-1]) for axes in self.axes)
        return spans and has_shape(self.df, len(self.axes)) and bool((self.df > 0).all())

    def _df(self, shares: Floats) -> Floats:
        # The square of a share that is only rounding would give some huge, finite number.
        with np.errstate(divide="ignore"):
            return np.asarray((self.df[:, None] / np.where(shares < 1e-6, 0, shares) ** 2).min(0))
