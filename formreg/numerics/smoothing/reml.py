"""Choose penalties by REML, for a loss that is quadratic.

A penalty is a normal prior on some coordinates, as the variance of a random effect is. Each is
diagonal, and has one number to choose. The search needs no rows, only the small Hessian.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from formreg.numerics.arrays import Floats, Mask
from formreg.numerics.matrix.triangles import Triangle, cholesky, forced_cholesky, inverse, solved

LEVEL = 1e-7  # a slope that counts as none, as a curve has about that many degrees of freedom left
LONGEST_STEP, MOST_STEPS = 3.0, 100
LOWEST = 35.0  # how far below its start the log of a penalty can go, as it does in an exact fit


@dataclass(frozen=True)
class Penalties:
    """`shapes` is (penalties, coordinates), and each is multiplied by the exponential of its log.

    The `integrated` coordinates are those that the criterion integrates out. REML has them all,
    and maximum likelihood only the penalised ones.
    """

    shapes: Floats
    integrated: Mask

    @cached_property
    def penalised(self) -> Mask:
        return np.asarray(self.shapes.any(axis=0))

    @property
    def free(self) -> int:
        """The number of coordinates that are integrated out, and have no penalty."""
        return int((self.integrated & ~self.penalised).sum())

    def sizes(self, logs: Floats) -> Floats:
        """What the penalties add to the diagonal of the Hessian."""
        return np.exp(logs) @ self.shapes

    def start(self, hessian: Floats) -> Floats:
        """The logs at which each penalty about halves its coordinates."""
        curvatures, own = np.abs(hessian.diagonal()), self.shapes > 0
        curvatures = np.maximum(curvatures, 1e-9 * curvatures.max(initial=1e-200))
        ratios = np.log(curvatures / np.where(own, self.shapes, 1))
        return np.asarray((ratios * own).sum(axis=1) / own.sum(axis=1))


@dataclass(frozen=True)
class Quadratic:
    """A loss, from its value and derivatives at an `origin`.

    Attributes
    ----------
    observations : float or None
        Given where the loss is to be divided by a scale that is unknown, as a variance is.
    tilt : array or None
        For a loss that is not truly quadratic, the gradient of half its log-determinant.
    """

    origin: Floats
    loss: float
    gradient: Floats
    hessian: Floats
    observations: float | None = None
    tilt: Floats | None = None

    def minimum(self, sizes: Floats) -> tuple[Floats, Floats]:
        """The penalised one, with the Cholesky factor of its Hessian."""
        factor = forced_cholesky(self._convex + np.diag(sizes))
        return solved(factor, self._convex @ self.origin - self.gradient), factor

    def penalised(self, position: Floats, sizes: Floats) -> float:
        """How much the loss with the penalty exceeds the plain loss at the origin."""
        step = position - self.origin
        return float(step @ (self.gradient + self._convex @ step / 2) + sizes @ position**2 / 2)

    @cached_property
    def _convex(self) -> Floats:
        """The Hessian without any negative curvature, which would make the criterion unbounded."""
        diagonal = np.abs(self.hessian.diagonal())
        floor = np.diag(1e-13 * np.maximum(diagonal, 1e-3 * diagonal.mean()))
        if cholesky(self.hessian + floor) is not None:
            return np.asarray(self.hessian + floor)
        values, axes = np.linalg.eigh(self.hessian)
        return np.asarray(axes * values.clip(0) @ axes.T + floor)


class _Score(NamedTuple):
    """Minus the log of the restricted likelihood, with its derivatives in the penalties' logs."""

    value: float
    gradient: Floats
    hessian: Floats


def best_logs(penalties: Penalties, loss: Quadratic, start: Floats | None = None) -> Floats:
    """The logs of the penalties that REML chooses, by Newton's method."""
    usual = penalties.start(loss.hessian)
    logs = usual if start is None else start
    score = _score(penalties, loss, logs)
    for _ in range(MOST_STEPS):
        # A penalty that leaves nothing of its coordinates has gone as far as it needs to.
        ended = (
            (score.gradient <= 0)
            & (score.gradient > -LEVEL)
            & (score.hessian.diagonal() < 9 * LEVEL)
        )
        moving = ~ended & ~((logs < usual - LOWEST) & (score.gradient > 0))
        step = np.zeros(len(logs))
        step[moving] = _step(score.gradient[moving], score.hessian[np.ix_(moving, moving)])
        while np.abs(step).max(initial=0) > LEVEL:
            trial = _score(penalties, loss, logs + step)
            if trial.value <= score.value + 1e-10 * (1 + abs(score.value)):
                break
            step /= 4
        else:
            return logs + step
        logs, score = logs + step, trial
    return logs


def _step(gradient: Floats, hessian: Floats) -> Floats:
    """Newton's, with any negative curvature turned positive."""
    sizes = np.sqrt(np.abs(hessian.diagonal()) + np.abs(gradient) + 1e-12)
    values, axes = np.linalg.eigh(hessian / np.outer(sizes, sizes))
    step = -axes @ (gradient / sizes @ axes / np.maximum(np.abs(values), 1e-2)) / sizes
    return np.asarray(step / max(np.abs(step).max(initial=0) / LONGEST_STEP, 1))


def _score(penalties: Penalties, loss: Quadratic, logs: Floats) -> _Score:
    each = np.exp(logs)[:, None] * penalties.shapes
    sizes = each.sum(axis=0)
    position, factor = loss.minimum(sizes)
    pulls = each * position
    moves = -solved(factor, pulls.T).T  # those of the minimum, as each log rises
    own = pulls @ position / 2
    fit = _Score(loss.penalised(position, sizes), own, np.diag(own) + pulls @ moves.T)
    parts = [
        fit if loss.observations is None else _with_scale(fit, loss, penalties.free),
        _determinants(penalties, each, factor),
    ]
    if loss.tilt is not None:
        slopes, cross = moves @ loss.tilt, each * solved(factor, loss.tilt) @ moves.T
        parts.append(_Score(float(loss.tilt @ position), slopes, np.diag(slopes) - cross - cross.T))
    return _Score(*map(sum, zip(*parts, strict=True)))  # type: ignore[arg-type]


def _with_scale(fit: _Score, loss: Quadratic, free: int) -> _Score:
    """The same with the scale at its best, which leaves the log of the loss."""
    assert loss.observations is not None
    half_df, before = max(loss.observations - free, 1e-3) / 2, max(loss.loss, 1e-280)
    change = max(fit.value / before, 1e-14 - 1)  # rounding must not take the loss below zero
    total = before * (1 + change)
    slopes = fit.gradient / total
    curvatures = fit.hessian / total - np.outer(slopes, slopes)
    return _Score(half_df * np.log1p(change), half_df * slopes, half_df * curvatures)


def _determinants(penalties: Penalties, each: Floats, factor: Floats) -> _Score:
    """Half the log-determinant of the penalised Hessian, less that of the penalty."""
    if not (integrated := penalties.integrated).all():
        factor = Triangle.of(factor[:, integrated]).upper
    root, sizes = inverse(factor), each.sum(axis=0)[penalties.penalised]
    covariance, shares = root @ root.T, each[:, penalties.penalised] / sizes
    each = each[:, integrated]
    slopes = (each @ covariance.diagonal() - shares.sum(axis=1)) / 2
    curvatures = np.diag(slopes) + (shares @ shares.T - each @ covariance**2 @ each.T) / 2
    value = np.log(np.abs(factor.diagonal())).sum() - np.log(sizes).sum() / 2
    return _Score(float(value), slopes, curvatures)
