"""Fit a model whose linear predictor is bounded, where Newton's method has stuck at a bound.

Under a log link a probability must stay below 1, and under an identity link a count's mean must
stay above 0. Newton's steps can jam against such a bound far from the optimum. A barrier keeps them
away from it, and is then weakened in stages until it no longer matters.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self, cast

import numpy as np

from formreg.numerics.arrays import Array, Floats
from formreg.numerics.losses import Derivatives, Likelihood, Margin
from formreg.numerics.newton.convergence import finish
from formreg.numerics.newton.maximum import Maximum
from formreg.numerics.newton.objective import MeanLoss
from formreg.numerics.newton.optimisers import Run, newton
from formreg.numerics.rows import Batch

STRENGTHS = 10.0 ** -np.arange(1, 10)
STEPS_BEFORE_BARRIER = 15  # steps that have jammed against a bound are costly and lead nowhere
STEPS_PER_STAGE = 40
ON_BOUNDARY = 1e-6  # a distance from a bound, relative to the usual one, that counts as none


@dataclass(frozen=True)
class Barrier(Likelihood):
    """A loss plus strength · log(1 + usual / distance) for each bound.

    Unlike the plain logarithmic barrier, it levels off, so it pushes no row to infinity.
    """

    plain: Likelihood
    strength: float
    usual: float

    @cached_property
    def has_margins(self) -> bool:  # type: ignore[override]
        return self.plain.has_margins

    @property
    def ancillary(self) -> Floats:
        return self.plain.ancillary

    def with_ancillary(self, values: Floats) -> Self:
        return replace(self, plain=self.plain.with_ancillary(values))

    @np.errstate(all="ignore")
    def derivatives(self, linear: Floats, y: Array, with_hessian: bool) -> Derivatives:
        loss, gradient, hessian, ancillary = self.plain.derivatives(linear, y, with_hessian)
        for sign, distance in _distances(self.plain, linear[0]):
            near, far = 1 / distance, 1 / (distance + self.usual)
            loss = loss + np.where(distance > 0, self.strength * np.log(near / far), np.inf)
            gradient = np.vstack([gradient[0] - self.strength * sign * (near - far), gradient[1:]])
            hessian = [h + self.strength * (near**2 - far**2) for h in hessian[:1]] + hessian[1:]
        return Derivatives(loss, gradient, hessian, ancillary)

    def margins(self, linear: Floats, y: Array) -> Iterator[Margin]:
        return self.plain.margins(linear, y)


def is_bounded(loss: Likelihood) -> bool:
    """Whether some linear predictors give no valid mean."""
    return loss.bounds != (-np.inf, np.inf)


def follow_barrier(objective: MeanLoss, loss: Likelihood, start: Floats) -> Maximum:
    """The optimum inside the bounds or on them, from a start that is well inside."""
    position = start
    history: list[tuple[float, float]] = []
    for stage, tol in barrier_stages(objective, loss, start):
        run = newton(stage, stage(position, True), tol, STEPS_PER_STAGE)
        position, history = run.last.point.position, history + run.history[bool(history) :]
    best = finish(stage, cast(Barrier, stage.loss), Run(run.last, history))
    plain = replace(best.objective, loss=loss)
    return replace(best, objective=plain, loss=plain(best.position, False).loss * plain.weight)


def barrier_stages(
    objective: MeanLoss, loss: Likelihood, start: Floats
) -> Iterator[tuple[MeanLoss, float]]:
    """The objective under ever weaker barriers, each with the tolerance to minimise it to."""
    usual = _usual_distance(objective, loss, start)
    for strength in STRENGTHS:
        barrier = Barrier(loss, strength * objective.unit, usual)
        yield replace(objective, loss=barrier), strength**0.5 / 10


def rows_on_boundary(best: Maximum, loss: Likelihood) -> int:
    """The number of rows whose linear predictor is at a bound."""
    objective = best.objective
    least = ON_BOUNDARY * _usual_distance(objective, loss, best.position)
    return int(_summed(objective, loss, best.position, partial(np.greater, least)))


def _usual_distance(objective: MeanLoss, loss: Likelihood, position: Floats) -> float:
    return _summed(objective, loss, position, np.positive) / objective.rows.size


def _summed(
    objective: MeanLoss, loss: Likelihood, position: Floats, of: Callable[[Floats], Array]
) -> float:
    """The sum of a function of each row's distance from the nearest bound."""
    coefficients = objective.basis.coefficients(objective.coordinates(position))
    return objective.basis.reduce(objective.rows, partial(_batch_sum, loss, coefficients, of))


def _batch_sum(
    loss: Likelihood, coefficients: Floats, of: Callable[[Floats], Array], batch: Batch
) -> float:
    distances = [distance for _, distance in _distances(loss, batch.linear(coefficients)[0])]
    return float(of(np.min(distances, axis=0)).sum())


def _distances(loss: Likelihood, linear: Floats) -> Iterator[tuple[int, Floats]]:
    """For each finite bound, the sign of a move away from it, and each row's distance."""
    for sign, bound in zip((1, -1), loss.bounds, strict=True):
        if np.isfinite(bound):
            yield sign, sign * (linear - bound)
