"""A Cholesky factor that variables can join and leave, at a fraction of the cost of a new one."""

from __future__ import annotations

import numpy as np
from scipy.linalg import blas, lapack

from formreg.numerics.arrays import Floats, Ints, Mask
from formreg.numerics.matrix.triangles import forced_cholesky

PANEL = 16  # the block size of LAPACK's QR update


class ActiveFactor:
    """The upper triangle R, where R′R is the Hessian of the variables in `order`.

    R is stored in Fortran order, so LAPACK does not have to copy it.
    """

    def __init__(self) -> None:
        self.order: Ints = np.empty(0, np.intp)
        self.upper: Floats = np.empty((0, 0), order="F")

    def add(self, new: Ints, hessian: Floats) -> None:
        """Append variables, given their rows of the Hessian, shaped (new, old + new)."""
        old = len(self.order)
        upper = np.zeros((old + len(new),) * 2, order="F")
        off_diagonal = self.forward(hessian[:, :old].T) if old else np.empty((0, len(new)))
        upper[:old, :old], upper[:old, old:] = self.upper, off_diagonal
        upper[old:, old:] = forced_cholesky(hessian[:, old:] - off_diagonal.T @ off_diagonal)
        self.order, self.upper = np.concatenate([self.order, new]), upper

    def keep(self, kept: Mask) -> None:
        """Remove the other variables. A QR update merges their rows into the remaining triangle."""
        if kept.all():
            return
        columns, first = self.upper.T.compress(kept, axis=0), int(kept.argmin())
        self.order, self.upper = self.order[kept], columns.compress(kept, axis=1).T
        if tail := len(self.order) - first:
            rows = columns[first:].compress(~kept, axis=1).T
            updated = lapack.dtpqrt(0, min(PANEL, tail), self.upper[first:, first:], rows)[0]
            self.upper[first:, first:] = updated

    def forward(self, right: Floats) -> Floats:
        """The x with R′x = right, for a vector or for columns."""
        if right.ndim == 1:
            return np.asarray(blas.dtrsv(self.upper, right, trans=1))
        return np.asarray(blas.dtrsm(1.0, self.upper, right, trans_a=1))

    def backward(self, right: Floats) -> Floats:
        """The x with R x = right."""
        return np.asarray(blas.dtrsv(self.upper, right))
