"""What a fit with aliased columns can still estimate."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from formreg.numerics.arrays import Floats, Mask
from formreg.numerics.matrix.rank import Split


@dataclass(frozen=True)
class Aliasing:
    """The combinations of columns that vanish on the fitted rows.

    Attributes
    ----------
    kept : (columns,) bool array
    null : (columns, aliased) array
        Scaled so that a row's product with it is within ±1 where the row keeps the dependency.
    magnitude : (columns,) array
        The typical size of each column, which takes the units out of comparisons.
    """

    kept: Mask
    null: Floats
    magnitude: Floats

    @classmethod
    def of(cls, split: Split) -> Aliasing:
        sizes, null = split.sizes, split.null
        if null.size:
            tolerance = 1e-8 * (sizes.spread @ np.abs(null)) + 1e3 * sizes.noise(null)
            null = sizes.coding.unshifted(null) / np.where(tolerance > 0, tolerance, 1e-30)
        return cls(split.kept, null, np.where(sizes.magnitude > 0, sizes.magnitude, 1.0))

    @classmethod
    def none(cls, width: int) -> Aliasing:
        return cls(np.ones(width, bool), np.zeros((width, 0)), np.ones(width))

    def padded(self, count: int) -> Aliasing:
        """The same with this many ancillary parameters after the columns. None is aliased."""
        if not count:
            return self
        null = np.vstack([self.null, np.zeros((count, self.null.shape[1]))])
        return Aliasing(np.r_[self.kept, [True] * count], null, np.r_[self.magnitude, [1] * count])

    def unit_null(self) -> Floats:
        """The null vectors with length one, for coefficients of columns of size one."""
        scaled = self.null * self.magnitude[:, None]
        return np.asarray(scaled / np.linalg.norm(scaled, axis=0))

    def estimable(self, combinations: Floats) -> Mask:
        """Whether each (k, columns) combination of coefficients is the same in every best fit."""
        scaled = combinations / self.magnitude
        overlap = np.abs(scaled @ self.unit_null()).max(axis=1, initial=0.0)
        return np.asarray(overlap <= 1e-7 * np.linalg.norm(scaled, axis=1))
