"""The mean loss over all rows as a function of the coordinates, at one pass a call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.basis import Basis
from formreg.numerics.blocks import Gram
from formreg.numerics.losses import Loss, output_pairs
from formreg.numerics.rows import Batch, Rows


@dataclass(frozen=True)
class Point:
    """An objective's value and derivatives at a position."""

    position: Floats
    loss: float
    gradient: Floats
    hessian: Floats  # empty unless it was asked for


Objective = Callable[[Floats, bool], Point]


@dataclass(frozen=True)
class MeanLoss:
    """An objective whose position holds all of the first output's coordinates, then the next's.

    The loss is divided by `unit`, so that no tolerance depends on the units of the response.
    """

    rows: Rows
    basis: Basis
    loss: Loss
    unit: float = 1.0

    @property
    def weight(self) -> float:
        """What the total loss is divided by."""
        return self.rows.weight * self.unit

    @property
    def size(self) -> int:
        return self.basis.rank * self.loss.outputs

    def coordinates(self, position: Floats) -> Floats:
        """A position shaped (rank, outputs)."""
        return position.reshape(self.loss.outputs, -1).T

    def __call__(self, position: Floats, with_hessian: bool) -> Point:
        coefficients = self.basis.coefficients(self.coordinates(position))
        summarise = partial(loss_sums, self.loss, coefficients, with_hessian)
        total, cross, grams = self.basis.reduce(self.rows, summarise)
        weight = self.weight
        hessian = paired([self.basis.gram(gram) for gram in grams], self.loss.outputs) / weight
        return Point(position, total / weight, self.basis.cross(cross).T.ravel() / weight, hessian)


def loss_sums(
    loss: Loss, coefficients: Floats, with_hessian: bool, batch: Batch
) -> tuple[float, Floats, tuple[Gram, ...]]:
    """A batch's weighted loss, with its gradient and the parts of its Hessian."""
    values, gradient, hessian = loss.derivatives(batch.linear(coefficients), batch.y, with_hessian)
    grams = batch.x.grams([weighted(part, batch.weights) for part in hessian]) if hessian else ()
    total = float(weighted(values, batch.weights).sum())
    return total, batch.x.cross(weighted(gradient, batch.weights)), grams


def paired(parts: Sequence[Floats], outputs: int) -> Floats:
    """The symmetric matrix that has a part for each of `output_pairs`."""
    if len(parts) <= 1:
        return parts[0] if parts else np.empty((0, 0))
    size = len(parts[0])
    whole = np.empty((outputs, size, outputs, size))
    for (first, second), part in zip(output_pairs(outputs), parts, strict=True):
        whole[first, :, second], whole[second, :, first] = part, part.T
    return whole.reshape(outputs * size, outputs * size)


def restricted(objective: Objective, origin: Floats, directions: Floats) -> Objective:
    """The objective on the plane origin + directions @ position."""

    def on_plane(position: Floats, with_hessian: bool) -> Point:
        point = objective(origin + directions @ position, with_hessian)
        hessian = directions.T @ point.hessian @ directions if with_hessian else point.hessian
        return Point(position, point.loss, directions.T @ point.gradient, hessian)

    return on_plane
