"""Firth's penalised likelihood, whose estimates are finite even under separation."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit

from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.blocks import Gram
from formreg.numerics.objective import MeanLoss, Point
from formreg.numerics.passes import Batch
from formreg.numerics.triangles import cholesky, inverse


@dataclass(frozen=True)
class FirthLoss:
    """A logistic mean loss less half the log-determinant of its information, at two passes a call.

    The Hessian leaves out a part that would cost n p³, so Newton's method converges linearly.
    """

    plain: MeanLoss

    def __call__(self, position: Floats, curvature: bool) -> Point:
        basis, passes = self.plain.basis, self.plain.passes
        point = self.plain(position, True)
        factor = cholesky(point.hessian)
        if factor is None:
            return Point(position, np.inf, point.gradient, point.hessian)
        root = inverse(factor)
        covariance = basis.middle(root @ root.T / passes.weight)
        coefficients = basis.coefficients(position[:, None])
        cross, gram = basis.reduce(passes, partial(_leverage_sums, coefficients, covariance))
        return Point(
            position,
            point.loss - np.log(factor.diagonal()).sum() / passes.weight,
            point.gradient + basis.cross(cross)[:, 0] / passes.weight,
            point.hessian + basis.gram(gram) / passes.weight,
        )


def _leverage_sums(coefficients: Floats, covariance: Floats, batch: Batch) -> tuple[Floats, Gram]:
    scores = batch.x.times(coefficients)[0]
    chance = expit(scores)
    variance = chance * expit(-scores)
    leverage = weighted(variance * batch.x.quadratic(covariance), batch.weights)
    return batch.x.cross((leverage * (chance - 0.5))[None]), batch.x.gram(leverage * variance)
