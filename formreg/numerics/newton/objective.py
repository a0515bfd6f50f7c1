"""The mean loss over all rows as a function of the coordinates, at one pass a call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.blocks import Block, Gram
from formreg.numerics.losses import Derivatives, Loss, output_pairs
from formreg.numerics.matrix.basis import Basis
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

    Any ancillary parameters come last.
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
        """The number of coordinates, without the ancillary parameters."""
        return self.basis.rank * self.loss.outputs

    def coordinates(self, position: Floats) -> Floats:
        """A position's coordinates, shaped (rank, outputs)."""
        return position[: self.size].reshape(self.loss.outputs, -1).T

    def position(self, coefficients: Floats | None) -> Floats:
        """The position of (columns, outputs) coefficients, or of zeros, and of the loss's own."""
        own = np.zeros(self.size) if coefficients is None else self.basis.position(coefficients)
        return np.concatenate([own, self.loss.ancillary])

    @np.errstate(over="ignore", invalid="ignore")  # a trial step may overflow, and is then refused
    def __call__(self, position: Floats, with_hessian: bool) -> Point:
        coefficients = self.basis.coefficients(self.coordinates(position))
        loss, weight = self.loss.with_ancillary(position[self.size :]), self.weight
        summarise = partial(loss_sums, loss, coefficients, with_hessian)
        total, cross, ancillary, products = self.basis.reduce(self.rows, summarise)
        gradient = np.concatenate([self.basis.cross(cross).T.ravel(), ancillary])
        hessian = products.matrix(self.basis, loss.outputs)
        return Point(position, total / weight, gradient / weight, hessian / weight)


class Products(NamedTuple):
    """The sums behind a symmetric matrix over all parameters, such as a Hessian or a meat."""

    grams: tuple[Gram, ...] = ()  # for each of `output_pairs`
    mixed: Floats | None = None  # (raw, ancillary)
    corner: Floats | None = None  # (ancillary, ancillary)

    def matrix(self, basis: Basis, outputs: int) -> Floats:
        """The matrix in the basis."""
        main = paired([basis.gram(gram) for gram in self.grams], outputs)
        if self.mixed is None or self.corner is None:
            return main
        mixed = basis.cross(self.mixed)
        return np.block([[main, mixed], [mixed.T, self.corner]])


def loss_sums(
    loss: Loss, coefficients: Floats, with_hessian: bool, batch: Batch
) -> tuple[float, Floats, Floats, Products]:
    """A batch's weighted loss, the two parts of its gradient, and the sums behind its Hessian."""
    found = loss.derivatives(batch.linear(coefficients), batch.y, with_hessian)
    ancillary = np.empty(0)
    if found.ancillary:
        ancillary = weighted(found.ancillary.gradient, batch.weights).sum(axis=1)
    total = float(weighted(found.loss, batch.weights).sum())
    cross = batch.x.cross(weighted(found.gradient, batch.weights))
    return total, cross, ancillary, hessian_sums(found, batch.x, batch.weights)


def hessian_sums(found: Derivatives, block: Block, weights: Floats | None) -> Products:
    """The sums behind the Hessian of a block's rows, if their derivatives include it."""
    if not found.hessian:
        return Products()
    grams = block.grams([weighted(part, weights) for part in found.hessian])
    if not found.ancillary:
        return Products(grams)
    mixed = block.cross(weighted(found.ancillary.mixed, weights))
    return Products(grams, mixed, found.ancillary.hessian(weights))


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
