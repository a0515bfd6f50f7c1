"""Firth's penalised likelihood, whose estimates are finite even under separation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import expit

from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.blocks import Gram
from formreg.numerics.losses import Likelihood
from formreg.numerics.matrix.triangles import cholesky, inverse
from formreg.numerics.newton.convergence import FINISHED, finish
from formreg.numerics.newton.maximum import Maximum
from formreg.numerics.newton.objective import MeanLoss, Point
from formreg.numerics.newton.optimisers import Run, Step, newton
from formreg.numerics.rows import Batch


@dataclass(frozen=True)
class FirthLoss:
    """A logistic mean loss less half the log-determinant of its information, at two passes a call.

    The Hessian leaves out a part that would cost n p³, so Newton's method converges linearly.
    """

    plain: MeanLoss

    def __call__(self, position: Floats, with_hessian: bool) -> Point:
        basis, rows, weight = self.plain.basis, self.plain.rows, self.plain.weight
        point = self.plain(position, True)
        factor = cholesky(point.hessian)
        if factor is None:
            return Point(position, np.inf, point.gradient, point.hessian)
        root = inverse(factor)
        covariance = basis.middle(root @ root.T / weight)
        coefficients = basis.coefficients(position[:, None])
        cross, gram = basis.reduce(rows, partial(_leverage_sums, coefficients, covariance))
        return Point(
            position,
            point.loss - np.log(factor.diagonal()).sum() / weight,
            point.gradient + basis.cross(cross)[:, 0] / weight,
            point.hessian + basis.gram(gram) / weight,
        )


def _leverage_sums(coefficients: Floats, covariance: Floats, batch: Batch) -> tuple[Floats, Gram]:
    linear = batch.linear(coefficients)[0]
    probability = expit(linear)
    variance = probability * expit(-linear)
    leverage = weighted(variance * batch.x.quadratic(covariance), batch.weights)
    return batch.x.cross((leverage * (probability - 0.5))[None]), batch.x.gram(leverage * variance)


def maximise_firth(
    objective: MeanLoss, loss: Likelihood, start: Floats, tol: float, maxiter: int
) -> Maximum:
    """The better of two optima, since an outlying row can give the penalised likelihood two."""
    best, lowest = _nearest(objective, start, tol, maxiter)
    if not best.converged:
        return best
    plain = finish(objective, loss, Run(Step.at(objective(best.position, True)), []))
    if not plain.converged:
        return best
    other, value = _nearest(plain.objective, plain.position, tol, maxiter)
    return other if other.converged and value < lowest - 1e-10 else best


def _nearest(objective: MeanLoss, start: Floats, tol: float, maxiter: int) -> tuple[Maximum, float]:
    """The nearest optimum, with its penalised loss in terms that do not depend on the basis."""
    penalised, basis = FirthLoss(objective), objective.basis
    point = penalised(start, True)
    if point.loss == np.inf:
        point = penalised(np.zeros(objective.size), True)
    run = newton(penalised, point, FINISHED / 10, maxiter)
    last = Step.at(objective(run.last.point.position, True))
    ended = Maximum.at(objective, Run(last, run.history), converged=False)
    volume = np.linalg.slogdet(basis.to_params[basis.aliasing.kept])[1]
    value = run.last.point.loss + volume / objective.weight
    return replace(ended, converged=run.last.decrement <= tol), value
