"""The calibration slope of any model: the multiple of its linear predictor that fits some rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from formreg.data.sample import Piece
from formreg.families.family import Family
from formreg.families.location import Location
from formreg.metrics.times import partial_slope
from formreg.numerics.arrays import Array, Floats, weighted
from formreg.numerics.losses import output_pairs
from formreg.prediction.new_rows import NewRows
from formreg.prediction.predictor import Predictor

MOST_STEPS, MOST_HALVINGS = 30, 40
FINISHED = 1e-7  # a step in the slope, whose square is about the error that is left after it


def has_slope(family: Family) -> bool:
    """Scores that are no probabilities have no likelihood to find one by, and nor do quantiles."""
    return family.probabilistic and not isinstance(family, Location)


def calibration_slope(predictor: Predictor, piece: Piece) -> float:
    """Any intercepts, cutpoints and scale are fitted afresh, and an offset stays as it is.

    It is NaN if the predictions are all the same, or no finite slope is best.
    """
    rows = NewRows.of_piece(predictor, piece, strict=True, with_response=True)
    assert rows.encoded is not None and rows.encoded.y is not None
    used = np.ones(piece.size, bool) if rows.unusable is None else ~rows.unusable
    family, y, piece = predictor.family, rows.encoded.y[used], piece.take(used)
    linear = predictor.linear(rows.encoded)[:, used]
    scores = linear[: family.outputs]
    if predictor.design.formula.offsets:
        empty = replace(predictor, coefficients=0 * predictor.coefficients)
        scores = scores - empty.linear(rows.encoded)[: family.outputs, used]
    if not np.ptp(scores, axis=1).max() > 1e-12 * np.abs(linear).max():
        return np.nan
    scores = scores - scores.mean(axis=1, keepdims=True)
    if predictor.design.formula.baseline:
        return partial_slope(y, linear[0], scores[0], (piece.counts, piece.weights))
    size = np.abs(scores).max()
    # Each parameter moves the linear predictors: the slope by the scores, and an intercept by 1.
    moves = np.eye(len(linear) + 1, len(linear), -1)[:, :, None] * np.ones(len(y))
    moves[0, : family.outputs] = scores / size
    line = _Line(family, linear, moves, y, weighted(np.ones(len(y)), piece.weights))
    return float(1 + line.best(FINISHED * size)[0] / size)


@dataclass(frozen=True)
class _Line:
    """The loss as some parameters, and then the family's own, move away from the model's."""

    family: Family
    linear: Floats
    moves: Floats  # (parameters, predictors, rows)
    y: Array
    weights: Floats

    @np.errstate(all="ignore")  # a trial step may overflow, and is then halved
    def best(self, tolerance: float) -> Floats:
        position = np.zeros(len(self.moves) + len(self.family.ancillary))
        loss, step = self._at(position)
        for _ in range(MOST_STEPS if np.isfinite(step).all() else 0):
            if abs(step[0]) < tolerance and np.abs(step[1:]).max() < 1e3 * max(tolerance, FINISHED):
                return position + step
            for _ in range(MOST_HALVINGS):
                if (trial := self._at(position + step))[0] <= loss + 1e-12 * abs(loss):
                    break
                step = step / 2
            position, (loss, step) = position + step, trial
        return position * np.nan

    def _at(self, position: Floats) -> tuple[float, Floats]:
        """The loss, and Newton's step."""
        own, further = np.split(position, [len(self.moves)])
        family = self.family.with_ancillary(self.family.ancillary + further)
        found = family.derivatives(self.linear + np.tensordot(own, self.moves, 1), self.y, True)
        moves, count = self.moves * self.weights, len(self.linear)
        gradient, hessian = np.tensordot(moves, found.gradient), np.zeros((len(own), len(own)))
        for (k, j), curvatures in zip(output_pairs(count), found.hessian, strict=True):
            block = moves[:, k] * curvatures @ self.moves[:, j].T
            hessian += block if k == j else block + block.T
        if extra := found.ancillary:
            mixed = np.einsum("pkr,kar->pa", moves, extra.mixed.reshape(count, len(further), -1))
            gradient = np.r_[gradient, extra.gradient @ self.weights]
            hessian = np.block([[hessian, mixed], [mixed.T, extra.hessian(self.weights)]])
        loss = float(found.loss @ self.weights)
        if not np.isfinite([loss, hessian.sum()]).all():
            return np.inf, position * np.nan
        # Classes without a base share a constant, along which the loss is flat.
        sizes, axes = np.linalg.eigh(hessian)
        kept = np.abs(sizes) > 1e-12 * np.abs(sizes).max()
        return loss, -axes[:, kept] @ (gradient @ axes[:, kept] / np.abs(sizes[kept]))
