"""Minimise a quadratic plus an elastic-net penalty exactly, with LAPACK on an active set.

A Python loop over coordinates would be too slow. Each round here takes one Cholesky factor.
"""

from __future__ import annotations

import numpy as np

from formreg.numerics.arrays import Floats, Mask
from formreg.numerics.triangles import forced_cholesky, solved
from formreg.penalties.penalty import Penalty

DAMPING = 1e-12  # keeps the factor defined when active columns repeat or outnumber the rows
MOST_ROUNDS = 200


def solve_lasso(
    hessian: Floats, gradient: Floats, start: Floats, penalty: Penalty, tol: float
) -> tuple[Floats, bool]:
    """The minimum and whether it was reached, from the Hessian and the gradient at `start`."""
    position, l1, l2 = start.copy(), penalty.l1, penalty.l2
    slope = gradient + l2 * position
    for _ in range(MOST_ROUNDS):
        signs = np.sign(position)
        resting = signs == 0
        excess = np.abs(slope + l1 * signs) - l1 * resting
        if excess.max(initial=0.0) <= tol:
            return position, True
        active = np.flatnonzero(~resting | (excess > tol) | (l1 == 0))
        signs = np.where(resting, -np.sign(slope), signs)[active] * (l1[active] > 0)
        rows = hessian.take(active, axis=0)
        curvature = rows.take(active, axis=1)
        curvature.flat[:: len(active) + 1] += l2[active] + DAMPING * curvature.diagonal()
        before, pull = position[active], slope[active] + l1[active] * signs
        change = _signed_step(curvature, pull, before, signs)
        position[active] = before + change
        slope += change @ rows
        slope[active] += l2[active] * change
    return position, False


def _signed_step(curvature: Floats, pull: Floats, position: Floats, signs: Floats) -> Floats:
    """A change that lowers the objective, in which no variable passes through zero."""
    newton = _PinnedNewton(curvature, pull, position)
    pinned = np.zeros(len(pull), bool)
    change = newton.change(pinned)
    # Pinning every variable that crosses is nearly always right, and takes few solves.
    while (crossing := (position + change) * signs < 0).any():
        pinned |= crossing
        change = newton.change(pinned)
    if not pinned.any() or change @ (pull + curvature @ change / 2) < 0:
        return change
    # Stopping at each first crossing is sure to descend.
    pinned[:], reached = False, np.zeros(len(pull))
    while (crossing := (position + (change := newton.change(pinned))) * signs < 0).any():
        room = np.maximum((position + reached) * signs, 0)[crossing]
        shares = room / (room - ((position + change) * signs)[crossing])
        reached += shares.min() * (change - reached)
        pinned[np.flatnonzero(crossing)[shares == shares.min()]] = True
    return change


class _PinnedNewton:
    """Newton steps that send chosen variables to zero, all from one factor."""

    def __init__(self, curvature: Floats, pull: Floats, position: Floats) -> None:
        self.factor, self.position = forced_cholesky(curvature), position
        self.unpinned = -solved(self.factor, pull)
        self.known = np.zeros(len(pull), bool)
        self.inverse = np.empty(curvature.shape)  # only the rows that are known

    def change(self, pinned: Mask) -> Floats:
        if not pinned.any():
            return self.unpinned
        if len(new := np.flatnonzero(pinned & ~self.known)):
            units = np.zeros((len(new), len(pinned)))
            units[np.arange(len(new)), new] = 1.0
            self.inverse[new], self.known[new] = solved(self.factor, units.T).T, True
        responses = self.inverse[pinned]
        gaps = (self.position + self.unpinned)[pinned]
        change = self.unpinned - solved(forced_cholesky(responses[:, pinned]), gaps) @ responses
        change[pinned] = -self.position[pinned]
        return change
