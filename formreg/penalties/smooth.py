"""The loss in working columns, from a Gram matrix, a matrix in memory, or passes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from formreg.numerics.arrays import Array, Floats, Ints
from formreg.numerics.blocks import Gram
from formreg.numerics.losses import Loss, output_pairs
from formreg.numerics.objective import loss_sums, paired
from formreg.numerics.rows import Rows
from formreg.penalties.path import Local

FLOAT32_EPSILON = float(np.finfo(np.float32).eps)


def _among(matrix: Floats, members: Ints) -> Floats:
    return matrix if len(members) == len(matrix) else matrix[members].take(members, axis=1)


@dataclass(frozen=True)
class GramSquares:
    """Half the mean squared error, less a constant, from X′X and X′y."""

    gram: Floats
    cross: Floats
    unit: float
    quadratic: bool = True

    def at(self, position: Floats) -> Local:
        gradient = self.gram @ position - self.cross
        loss = float(position @ (gradient - self.cross) / 2)
        return Local(position, loss, gradient, partial(_among, self.gram))

    def slopes(self, position: Floats, floor: Floats) -> Floats:
        return np.asarray(self.gram @ position - self.cross)

    def products(self, rows: Ints, columns: Ints) -> Floats:
        return self.gram.take(rows, axis=0).take(columns, axis=1)


class WideSquares:
    """Half the squared error of (working, rows) columns. It never forms all of X′X.

    Columns and response come multiplied by the root of each row's share of the weight.
    """

    quadratic = True

    def __init__(self, columns: Floats, y: Floats, unit: float) -> None:
        self.columns, self.y, self.unit = columns, y, unit
        self.slots = np.full(len(columns), -1)
        self.gram, self.rough = np.empty((0, 0)), columns.astype(np.float32)

    def at(self, position: Floats) -> Local:
        active = np.flatnonzero(position)
        residuals = position[active] @ self.columns[active] - self.y
        return Local(
            position, float(residuals @ residuals / 2), self.columns @ residuals, self.hessian
        )

    def slopes(self, position: Floats, floor: Floats) -> Floats:
        """Most columns are far below their floor, and float32 shows that in a third of the time."""
        active = np.flatnonzero(position != 0)
        held = self.columns.take(active, axis=0)
        residuals = position[active] @ held - self.y
        size = float(np.linalg.norm(residuals)) or 1.0
        gradient = (self.rough @ (residuals / size).astype(np.float32)).astype(np.float64) * size
        near = np.abs(gradient) >= floor - len(residuals) * FLOAT32_EPSILON * size
        near[active] = False
        gradient[near], gradient[active] = (
            self.columns.compress(near, axis=0) @ residuals,
            held @ residuals,
        )
        return np.asarray(gradient)

    def products(self, rows: Ints, columns: Ints) -> Floats:
        return np.asarray(self.columns.take(rows, axis=0) @ self.columns.take(columns, axis=0).T)

    def hessian(self, members: Ints) -> Floats:
        """The products among the members, reusing those from the last call."""
        slots, held = self.slots[members], self.columns[members]
        new = np.flatnonzero(slots < 0)
        if len(new) == len(members):
            gram = held @ held.T
        else:
            gram = self.gram.take(slots, axis=0).take(slots, axis=1)
            gram[new] = held[new] @ held.T
            gram[:, new] = gram[new].T
        self.slots[:], self.gram = -1, gram
        self.slots[members] = np.arange(len(members))
        return np.asarray(gram)


@dataclass(frozen=True)
class WideLoss:
    """A cross-entropy of (working, rows) columns, whose Hessian is taken only where needed."""

    columns: Floats
    y: Array
    shares: Floats  # of the total weight
    offset: Floats
    loss: Loss
    unit: float = 1.0
    quadratic: bool = False

    def at(self, position: Floats) -> Local:
        coefficients = position.reshape(self.loss.outputs, -1)
        active = np.flatnonzero(coefficients.any(axis=0))
        linear = coefficients[:, active] @ self.columns[active] + self.offset
        values, by_row, parts = self.loss.derivatives(linear, self.y, True)
        gradient = (self.columns @ (by_row * self.shares).T).T.ravel()
        return Local(position, float(values @ self.shares), gradient, partial(self.hessian, parts))

    def hessian(self, parts: list[Floats], members: Ints) -> Floats:
        outputs, variables = np.divmod(members, len(self.columns))
        edges = np.searchsorted(outputs, np.arange(self.loss.outputs + 1))
        held, whole = self.columns[variables], np.empty((len(members), len(members)))
        for (first, second), part in zip(output_pairs(self.loss.outputs), parts, strict=True):
            down, across = (slice(edges[k], edges[k + 1]) for k in (first, second))
            whole[down, across] = (held[down] * (part * self.shares)) @ held[across].T
            whole[across, down] = whole[down, across].T
        return whole


@dataclass(frozen=True)
class TallLoss:
    """A cross-entropy at one pass a call. `to_raw` turns positions into blocks' coefficients."""

    rows: Rows
    shifted: bool
    to_raw: Floats
    loss: Loss
    unit: float = 1.0
    quadratic: bool = False

    def at(self, position: Floats) -> Local:
        outputs, weight = self.loss.outputs, self.rows.weight
        summarise = partial(
            loss_sums, self.loss, self.to_raw @ position.reshape(outputs, -1).T, True
        )
        total, cross, grams = self.rows.reduce(summarise, shifted=self.shifted)
        gradient = (self.to_raw.T @ cross).T.ravel() / weight
        return Local(position, total / weight, gradient, partial(self.hessian, grams))

    def hessian(self, grams: tuple[Gram, ...], members: Ints) -> Floats:
        parts = [self.to_raw.T @ gram.matrix() @ self.to_raw for gram in grams]
        return _among(paired(parts, self.loss.outputs), members) / self.rows.weight
