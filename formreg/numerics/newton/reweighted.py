"""Refit a small model under many sets of weights at once, as a bootstrap does.

A small fit spends its time in Python and not in arithmetic, so one run of Newton's method takes
all the sets side by side. It has no rescues. What it cannot settle is left to the usual solver.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formreg.numerics.arrays import Array, Floats
from formreg.numerics.losses import Loss

MOST_STEPS = 12
SETTLED = 1e-8  # the last step, as a share of the whole way from the fit's own estimates
LEAST_CURVATURE = 1e-6  # in any direction, as a share of the fit's own
RIDGE = 1e-12  # keeps a singular Hessian solvable, and does not move the point where steps end


@dataclass(frozen=True)
class Reweighted:
    """The rows of a fit with one linear predictor, at its estimates.

    Attributes
    ----------
    columns : (rank, rows) array
        The design, in coordinates in which the Hessian of the fit's total loss is near the
        identity.
    linear : (rows,) array
        The fitted linear predictor.
    """

    loss: Loss
    columns: Floats
    linear: Floats
    y: Array

    @np.errstate(all="ignore")  # steps that run away are never taken for settled
    def changes(self, weights: Floats) -> Floats:
        """How the coordinates move under each row of weights. NaN marks a set left unsettled."""
        changes = np.zeros((len(weights), len(self.columns)))
        found, moving = np.full_like(changes, np.nan), np.arange(len(weights))
        rounding = np.spacing(np.abs(self.linear).max())  # no step can be known better than this
        for _ in range(MOST_STEPS):
            steps, hessians = self._newton(changes[moving], weights[moving])
            changes[moving] += steps
            way = np.abs(changes[moving]).max(axis=1)
            settled = (np.abs(steps).max(axis=1) + rounding <= SETTLED * way) & np.isfinite(way)
            # A resample that lacks a level has no curvature in that level's direction.
            curved = np.linalg.eigvalsh(hessians[settled])[:, 0] > LEAST_CURVATURE
            done, moving = moving[settled][curved], moving[~settled]
            found[done] = changes[done]
            if not len(moving):
                break
        return found

    def _newton(self, changes: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The step and the Hessian of each set."""
        sets, rank = changes.shape
        linear = self.linear + changes @ self.columns
        found = self.loss.derivatives(linear.reshape(1, -1), np.tile(self.y, sets), True)
        gradients = (weights * found.gradient.reshape(sets, -1)) @ self.columns.T
        hessians = (weights * found.hessian[0].reshape(sets, -1)) @ self._products.T
        ridges = RIDGE * (1 + np.abs(hessians).max(axis=1))
        hessians = hessians.reshape(sets, rank, rank)
        solvable = hessians + ridges[:, None, None] * np.eye(rank)
        return -np.linalg.solve(solvable, gradients[:, :, None])[:, :, 0], hessians

    @cached_property
    def _products(self) -> Floats:
        """The product of every pair of columns, from which one multiplication gives each X′WX."""
        return np.asarray(self.columns[:, None] * self.columns).reshape(-1, len(self.y))
