"""The loss in working columns, from a Gram matrix, a matrix in memory, or passes over rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from formreg.models.penalized.solvers.active_set import DenseQuadratic
from formreg.models.penalized.solvers.path import Local
from formreg.numerics.arrays import Array, Floats, Ints
from formreg.numerics.blocks import Gram
from formreg.numerics.losses import Derivatives, Loss, output_pairs
from formreg.numerics.newton.objective import Products, loss_sums, paired
from formreg.numerics.rows import Batch, Rows

FLOAT32_EPSILON = float(np.finfo(np.float32).eps)


def _submatrix(matrix: Floats, members: Ints) -> Floats:
    return matrix if len(members) == len(matrix) else matrix[members].take(members, axis=1)


@dataclass(frozen=True)
class GramSquares(DenseQuadratic):
    """Half the mean squared error, less a constant. At zero its gradient is −X′y / n."""

    unit: float = 1.0
    quadratic = True

    def at(self, position: Floats) -> Local:
        gradient = self.gradient(position)
        loss = float(position @ (gradient + self.start_gradient) / 2)
        return Local(position, loss, gradient, partial(_submatrix, self.hessian))


class WideSquares:
    """Half the squared error of (working, rows) columns. It never forms all of X′X.

    The caller multiplies the columns and y by the square root of each row's share of the weight.
    """

    quadratic = True

    def __init__(self, columns: Floats, y: Floats, unit: float) -> None:
        self.columns, self.y, self.unit = columns, y, unit
        self.slots = np.full(len(columns), -1)  # each column's index in `gram`, or -1
        self.gram, self.float32 = np.empty((0, 0)), columns.astype(np.float32)

    def at(self, position: Floats) -> Local:
        active = np.flatnonzero(position)
        residuals = position[active] @ self.columns[active] - self.y
        loss = float(residuals @ residuals / 2)
        return Local(position, loss, self.columns @ residuals, self.hessian)

    def gradient(self, position: Floats, floor: Floats) -> Floats:
        """The gradient in float32, redone in float64 where it is active or may reach `floor`.

        Most entries are far below the floor, and float32 shows that in a third of the time.
        """
        active = np.flatnonzero(position != 0)
        selected = self.columns.take(active, axis=0)
        residuals = position[active] @ selected - self.y
        size = float(np.linalg.norm(residuals)) or 1.0
        gradient = (self.float32 @ (residuals / size).astype(np.float32)).astype(np.float64) * size
        near = np.abs(gradient) >= floor - len(residuals) * FLOAT32_EPSILON * size
        near[active] = False
        gradient[near] = self.columns[near] @ residuals
        gradient[active] = selected @ residuals
        return np.asarray(gradient)

    def hessian_block(self, rows: Ints, columns: Ints) -> Floats:
        return np.asarray(self.columns.take(rows, axis=0) @ self.columns.take(columns, axis=0).T)

    def hessian(self, members: Ints) -> Floats:
        """The Hessian of these variables, reusing the entries from the previous call."""
        slots, selected = self.slots[members], self.columns[members]
        new = np.flatnonzero(slots < 0)
        if len(new) == len(members):
            gram = selected @ selected.T
        else:
            gram = self.gram.take(slots, axis=0).take(slots, axis=1)
            gram[new] = selected[new] @ selected.T
            gram[:, new] = gram[new].T
        self.slots[:], self.gram = -1, gram
        self.slots[members] = np.arange(len(members))
        return np.asarray(gram)


@dataclass(frozen=True)
class WideLoss:
    """A non-quadratic loss of (working, rows) columns. Its Hessian is formed only as needed."""

    columns: Floats
    y: Array
    shares: Floats  # each row's share of the total weight, over the size of the loss
    offset: Floats
    loss: Loss
    unit: float = 1.0
    quadratic: bool = False

    @np.errstate(over="ignore", invalid="ignore")  # a trial step may overflow, and is then refused
    def at(self, position: Floats) -> Local:
        coefficients = position.reshape(self.loss.outputs, -1)
        active = np.flatnonzero(coefficients.any(axis=0))
        linear = coefficients[:, active] @ self.columns[active] + self.offset
        losses, row_gradients, row_hessians, _ = _Convex(self.loss).derivatives(
            linear, self.y, True
        )
        gradient = (self.columns @ (row_gradients * self.shares).T).T.ravel()
        hessian = partial(self.hessian, row_hessians)
        return Local(position, float(losses @ self.shares), gradient, hessian)

    def hessian(self, row_hessians: list[Floats], members: Ints) -> Floats:
        outputs, variables = np.divmod(members, len(self.columns))
        edges = np.searchsorted(outputs, np.arange(self.loss.outputs + 1))
        selected, hessian = self.columns[variables], np.empty((len(members), len(members)))
        pairs = output_pairs(self.loss.outputs)
        for (first, second), weights in zip(pairs, row_hessians, strict=True):
            down, across = (slice(edges[k], edges[k + 1]) for k in (first, second))
            hessian[down, across] = (selected[down] * (weights * self.shares)) @ selected[across].T
            hessian[across, down] = hessian[down, across].T
        return hessian


@dataclass(frozen=True)
class TallLoss:
    """A non-quadratic loss that takes one pass over the rows for each evaluation.

    `to_raw` maps a position to the coefficients of the raw columns that the blocks hold. The mean
    loss is divided by `size`.
    """

    rows: Rows
    shifted: bool
    to_raw: Floats
    loss: Loss
    size: float
    unit: float = 1.0
    quadratic: bool = False

    @np.errstate(over="ignore", invalid="ignore")
    def at(self, position: Floats) -> Local:
        outputs, weight = self.loss.outputs, self.rows.weight * self.size
        raw = self.to_raw @ position.reshape(outputs, -1).T
        summarise = partial(_trial_sums, self.loss, raw)
        total, cross, _, products = self.rows.reduce(summarise, shifted=self.shifted)
        gradient = (self.to_raw.T @ cross).T.ravel() / weight
        return Local(position, total / weight, gradient, partial(self.hessian, products.grams))

    def hessian(self, grams: tuple[Gram, ...], members: Ints) -> Floats:
        parts = [self.to_raw.T @ gram.matrix() @ self.to_raw for gram in grams]
        return _submatrix(paired(parts, self.loss.outputs), members) / (
            self.rows.weight * self.size
        )


@dataclass(frozen=True)
class _Convex(Loss):
    """A loss with no negative curvature in any row, as the active set's Cholesky factor needs.

    Only a Tweedie power above 2 has any. Leaving it out shortens the steps, but keeps the optimum.
    """

    loss: Loss

    def derivatives(self, linear: Floats, y: Array, with_hessian: bool) -> Derivatives:
        found = self.loss.derivatives(linear, y, with_hessian)
        if self.loss.outputs > 1:
            return found
        return found._replace(hessian=[np.maximum(part, 0) for part in found.hessian])


@np.errstate(over="ignore", invalid="ignore")  # set again, since another thread may run this
def _trial_sums(loss: Loss, raw: Floats, batch: Batch) -> tuple[float, Floats, Floats, Products]:
    return loss_sums(_Convex(loss), raw, True, batch)
