"""The penalty Σ l1 · ‖group‖ + ½ Σ l2 · position².

Throughout this package, a position is the vector of coefficients of the standardised columns.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from formreg.numerics.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class Penalty:
    """Weights for each variable. `groups` is None if every variable is a group of its own."""

    l1: Floats
    l2: Floats
    groups: Ints | None

    def times(self, alpha: float) -> Penalty:
        return Penalty(alpha * self.l1, alpha * self.l2, self.groups)

    def on(self, members: Ints) -> Penalty:
        """The penalty on some variables, which must be whole groups."""
        groups = None if self.groups is None else self.groups[members]
        return Penalty(self.l1[members], self.l2[members], groups)

    @property
    def free(self) -> Mask:
        """Which variables are unpenalised."""
        return np.asarray((self.l1 == 0) & (self.l2 == 0))

    def group_sums(self, values: Floats) -> Floats:
        """For each variable, the sum over its group."""
        return values if self.groups is None else np.bincount(self.groups, values)[self.groups]

    def norms(self, values: Floats) -> Floats:
        """For each variable, the norm of its group."""
        return np.abs(values) if self.groups is None else np.sqrt(self.group_sums(values**2))

    def directions(self, position: Floats) -> Floats:
        """The gradient of each group's norm, and zero for a group at zero."""
        if self.groups is None:
            return np.sign(position)
        norms = self.norms(position)
        return np.asarray(position / np.where(norms > 0, norms, 1.0))

    def value(self, position: Floats) -> float:
        return float((self.l1 * self.directions(position) + self.l2 * position / 2) @ position)

    def violation(self, position: Floats, gradient: Floats) -> float:
        """How far the optimality conditions are from holding, given the loss's gradient."""
        total = self.norms(gradient + self.l2 * position + self.l1 * self.directions(position))
        return float((total - self.l1 * (self.norms(position) == 0)).max(initial=0.0))
