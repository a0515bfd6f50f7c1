"""A fit on its rows, in the coordinates that it was solved in."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formreg.covariance.covariance import Covariance
from formreg.design.rows import DesignRows, Tagger
from formreg.families.family import Family
from formreg.numerics.arrays import Floats, Mask
from formreg.numerics.basis import Basis
from formreg.numerics.firth import FirthLoss
from formreg.numerics.objective import MeanLoss, Objective
from formreg.numerics.rows import Batch, Summary


@dataclass(frozen=True)
class Solution:
    """All that a further pass over the fitted rows needs.

    Attributes
    ----------
    estimates : (columns, outputs) array
        The coefficients of the design.
    inverse_root : array
        Times its transpose, it is the bread: the inverse of the information, in the basis.
    unit : float
        The natural size of the loss, as in `MeanLoss`.
    """

    rows: DesignRows
    basis: Basis
    family: Family
    estimates: Floats
    inverse_root: Floats
    unit: float = 1.0
    firth: bool = False

    @cached_property
    def position(self) -> Floats:
        """The estimates in the basis, one output after another."""
        return self.basis.position(self.estimates)

    @property
    def objective(self) -> Objective:
        """What the fit minimised."""
        plain = MeanLoss(self.rows, self.basis, self.family, self.unit)
        return FirthLoss(plain) if self.firth else plain

    @property
    def weight(self) -> float:
        """What turns the objective into a sum over the rows."""
        return self.rows.weight * self.unit

    @property
    def coefficients(self) -> Floats:
        """The estimates as coefficients of a working block."""
        return self.basis.coefficients(self.position.reshape(self.family.outputs, -1).T)

    @property
    def inverse_information(self) -> Floats:
        """For one output, the matrix whose quadratic form of a working row gives its leverage."""
        return self.basis.middle(self.inverse_root @ self.inverse_root.T)

    def classical(self, scale: float, undefined: Mask) -> Covariance:
        """The covariance that holds if the model does."""
        roots = np.split(self.inverse_root, self.family.outputs)
        df = self.rows.tally.observations - len(self.inverse_root)
        root = np.vstack([self.basis.to_params @ root for root in roots])
        return Covariance(root, scale, undefined, df if self.family.estimates_scale else None)

    def reduce(self, summarise: Callable[[Batch], Summary], tag: Tagger | None = None) -> Summary:
        """Run a pass over the working blocks."""
        working, shifted = self.basis.working(self.rows.coding, summarise)
        return self.rows.reduce(working, shifted=shifted, tag=tag)
