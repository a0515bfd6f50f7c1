"""A fit on its rows, in the coordinates that it was solved in."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from formreg.design.rows import Rows, Tagger
from formreg.numerics.arrays import Floats
from formreg.numerics.basis import Basis
from formreg.numerics.firth import FirthLoss
from formreg.numerics.losses import Loss
from formreg.numerics.objective import MeanLoss, Objective
from formreg.numerics.passes import Batch, Summary


@dataclass(frozen=True)
class Solution:
    """All that a further pass over the fitted rows needs.

    `inverse_root @ inverse_root.T` is the inverse of the information, in the basis.
    """

    rows: Rows
    basis: Basis
    loss: Loss
    position: Floats
    inverse_root: Floats
    firth: bool = False

    @property
    def objective(self) -> Objective:
        """What the fit minimised."""
        plain = MeanLoss(self.rows, self.basis, self.loss)
        return FirthLoss(plain) if self.firth else plain

    @property
    def coefficients(self) -> Floats:
        """The estimates as coefficients of a working block."""
        return self.basis.coefficients(self.position.reshape(self.loss.outputs, -1).T)

    @property
    def inverse_information(self) -> Floats:
        """For one output, the matrix whose quadratic form of a working row gives its leverage."""
        return self.basis.middle(self.inverse_root @ self.inverse_root.T)

    def reduce(self, summarise: Callable[[Batch], Summary], tag: Tagger | None = None) -> Summary:
        """Run a pass over the working blocks."""
        working, shifted = self.basis.working(self.rows.coding, summarise)
        return self.rows.reduce(working, shifted=shifted, tag=tag)


def precisions(batch: Batch) -> Floats | None:
    """The weight of one copy of each row."""
    if batch.weights is None or batch.counts is None:
        return batch.weights
    return batch.weights / batch.counts
