"""A Cholesky factor that variables can join and leave, at a fraction of the cost of a new one."""

from __future__ import annotations

import numpy as np
from scipy.linalg import blas, lapack

from formreg.numerics.arrays import Floats, Ints, Mask
from formreg.numerics.triangles import forced_cholesky

PANEL = 16  # columns that LAPACK reflects at a time


class ActiveFactor:
    """R′R is the curvature among the variables in `order`. R is in LAPACK's memory order."""

    def __init__(self) -> None:
        self.order: Ints = np.empty(0, np.intp)
        self.upper: Floats = np.empty((0, 0), order="F")

    def add(self, new: Ints, products: Floats) -> None:
        """Append variables, given their (new, old + new) curvature."""
        old = len(self.order)
        upper = np.zeros((old + len(new),) * 2, order="F")
        across = self.forward(products[:, :old].T) if old else np.empty((0, len(new)))
        upper[:old, :old], upper[:old, old:] = self.upper, across
        upper[old:, old:] = forced_cholesky(products[:, old:] - across.T @ across)
        self.order, self.upper = np.concatenate([self.order, new]), upper

    def keep(self, kept: Mask) -> None:
        """Remove the other variables, by folding their rows into the triangle that is left."""
        if kept.all():
            return
        columns, first = self.upper.T.compress(kept, axis=0), int(kept.argmin())
        self.order, self.upper = self.order[kept], columns.compress(kept, axis=1).T
        if tail := len(self.order) - first:
            rows = columns[first:].compress(~kept, axis=1).T
            folded = lapack.dtpqrt(0, min(PANEL, tail), self.upper[first:, first:], rows)[0]
            self.upper[first:, first:] = folded

    def forward(self, right: Floats) -> Floats:
        """The x with R′x = right, for a vector or for columns."""
        if right.ndim == 1:
            return np.asarray(blas.dtrsv(self.upper, right, trans=1))
        return np.asarray(blas.dtrsm(1.0, self.upper, right, trans_a=1))

    def backward(self, right: Floats) -> Floats:
        """The x with R x = right."""
        return np.asarray(blas.dtrsv(self.upper, right))
