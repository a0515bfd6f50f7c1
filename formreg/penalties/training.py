"""Training rows in each of the forms that a penalised fit can use, and the path fitted to them.

Columns are shifted if the model has an intercept, and a numeric response is then shifted too.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from formreg.numerics.arrays import Array, Floats, Ints, Mask, weighted
from formreg.numerics.basis import block_gram
from formreg.numerics.fold_sums import Sums
from formreg.numerics.losses import Loss
from formreg.numerics.passes import Coding, Passes
from formreg.penalties.path import Local, Smooth, default_alphas, follow, null_fit
from formreg.penalties.penalty import Penalty
from formreg.penalties.scaling import Scaling, Scheme, scaling_of
from formreg.penalties.smooth import GramSquares, TallLoss, WideLoss, WideSquares


@dataclass(frozen=True)
class Path:
    """Coefficients of the shifted columns, shaped (alphas, columns, outputs)."""

    alphas: Floats
    coefficients: Floats
    converged: bool
    separated: bool


@dataclass(frozen=True)
class Problem:
    """A loss in working columns, ready to be penalised."""

    scheme: Scheme
    scaling: Scaling
    smooth: Smooth
    outputs: int

    @property
    def penalty(self) -> Penalty:
        groups = np.tile(self.scaling.groups, self.outputs)
        grouped = self.scheme.terms is not None and self.scheme.l1_ratio > 0
        l1, l2 = (np.tile(values, self.outputs) for values in (self.scaling.l1, self.scaling.l2))
        return Penalty(l1, l2, groups if grouped and len(set(groups)) < len(groups) else None)

    def path(self, alphas: Sequence[float] | None, wide: bool, tol: float) -> Path:
        """Fit each alpha, from the largest down. None asks for the default ones."""
        penalty = self.penalty
        null = null_fit(self.smooth, penalty, tol)
        default = default_alphas(null, penalty, wide, 1.0 if self.smooth.quadratic else 0.25)
        wanted = default if alphas is None else np.asarray(alphas, float)
        # From a cold start far down, a wide fit would take in more columns than there are rows.
        approach = default[default > wanted[0]][::5] if wide and penalty.l1.any() else []
        positions, last, converged = follow(self.smooth, penalty, null, [*approach, *wanted], tol)
        stacked = np.array(positions[len(approach) :]).reshape(len(wanted), self.outputs, -1)
        separated = self._separated(last, penalty.times(wanted[-1]).free)
        return Path(wanted, self._coefficients(stacked), converged, separated)

    def _coefficients(self, positions: Floats) -> Floats:
        """A shift common to all classes changes no probability, so fix it by convention."""
        scaling, several = self.scaling, self.outputs > 1
        if several:
            free = (scaling.l1 == 0) & (scaling.l2 == 0)
            positions = positions - free * positions.mean(axis=1, keepdims=True)
        if several and self.scheme.l1_ratio == 1 and self.scheme.terms is None:
            positions = positions - ~free * np.median(positions, axis=1, keepdims=True)
        flat = scaling.coefficients(positions.reshape(-1, positions.shape[2]).T)
        return flat.reshape(len(flat), -1, self.outputs).swapaxes(0, 1) + 0.0

    def _separated(self, local: Local, free: Mask) -> bool:
        """Unpenalised columns that separate the classes leave the loss flat along them."""
        if self.smooth.quadratic or free.sum() <= self.outputs * self.scheme.intercept:
            return False
        members = np.flatnonzero(free)
        flat = np.linalg.eigvalsh(local.hessian(members)) < 1e-8
        at_zero = self.smooth.at(0 * local.position).hessian(members)
        return bool(flat.sum() > (np.linalg.eigvalsh(at_zero) < 1e-8).sum())


@dataclass(frozen=True)
class Summed:
    """Rows as their sums of products, which is all that a squared loss needs."""

    sums: Sums
    coding: Coding

    def problem(self, scheme: Scheme) -> Problem:
        raw, weight = self.sums.gram.matrix(), self.sums.weight
        scaling, to_raw = _scaled(scheme, self.coding, raw / weight)
        mean_square = self.sums.squares / weight
        spread = np.sqrt(
            max(mean_square - scheme.intercept * (self.sums.cross[0] / weight) ** 2, 0)
        )
        gram, cross = to_raw.T @ raw @ to_raw / weight, to_raw.T @ self.sums.cross / weight
        return Problem(scheme, scaling, GramSquares(gram, cross, _unit(spread, mean_square)), 1)

    def losses(self, coefficients: Floats) -> tuple[Floats, float]:
        """The sum of squared errors at each alpha, and the weight of the rows."""
        raw = self.coding.contrasts @ coefficients[:, :, 0].T
        explained = (raw * (2 * self.sums.cross[:, None] - self.sums.gram.matrix() @ raw)).sum(
            axis=0
        )
        return np.maximum(self.sums.squares - explained, 0), self.sums.weight


@dataclass(frozen=True)
class Tall:
    """Rows that a cross-entropy passes over again and again."""

    passes: Passes
    loss: Loss

    def problem(self, scheme: Scheme) -> Problem:
        raw = self.passes.reduce(block_gram, shifted=scheme.intercept).matrix() / self.passes.weight
        scaling, to_raw = _scaled(scheme, self.passes.coding, raw)
        smooth = TallLoss(self.passes, scheme.intercept, to_raw, self.loss)
        return Problem(scheme, scaling, smooth, self.loss.outputs)


@dataclass(frozen=True)
class Wide:
    """Rows as a (columns, rows) matrix, for when X′X would be the larger. No loss means squared."""

    columns: Floats
    y: Array
    weights: Floats
    loss: Loss | None

    def take(self, rows: Mask) -> Wide:
        return Wide(
            self.columns.compress(rows, axis=1), self.y[rows], self.weights[rows], self.loss
        )

    def problem(self, scheme: Scheme) -> Problem:
        shares = self.weights / self.weights.sum()
        mean = self.columns @ shares
        centred = self.columns - mean[:, None]
        variance = np.einsum("ij,ij,j->i", centred, centred, shares)
        scaling = scaling_of(
            scheme, mean, variance, lambda at: (centred[at] * shares) @ centred[at].T
        )
        columns = scaling.columns(self.columns)
        if scheme.l1_ratio == 0 and np.count_nonzero(scaling.l2) > len(shares):
            scaling = scaling.rotated(columns)
            columns = scaling.columns(self.columns)
        if self.loss is not None:
            smooth = WideLoss(columns, self.y, shares, self.loss)
            return Problem(scheme, scaling, smooth, self.loss.outputs)
        spread = np.sqrt((self.y - scheme.intercept * (self.y @ shares)) ** 2 @ shares)
        columns *= np.sqrt(shares)
        unit = _unit(spread, self.y**2 @ shares)
        return Problem(scheme, scaling, WideSquares(columns, self.y * np.sqrt(shares), unit), 1)

    def losses(self, coefficients: Floats) -> tuple[Floats, float]:
        """The summed loss at each alpha, and the weight of the rows."""
        scores = side_by_side(coefficients).T @ self.columns
        return path_losses(self.loss, scores, self.y, self.weights), float(self.weights.sum())


def side_by_side(coefficients: Floats) -> Floats:
    """(alphas, columns, outputs) coefficients as (columns, alphas × outputs)."""
    return coefficients.swapaxes(0, 1).reshape(coefficients.shape[1], -1)


def path_losses(loss: Loss | None, scores: Floats, y: Array, weights: Floats | None) -> Floats:
    """The summed squared error or cross-entropy for each alpha's rows of scores."""
    if loss is None:
        return np.asarray(weighted((scores - y) ** 2, weights).sum(axis=1))
    by_alpha = scores.reshape(-1, loss.outputs, len(y))
    return np.array([weighted(loss.derivatives(s, y, False)[0], weights).sum() for s in by_alpha])


def _scaled(scheme: Scheme, coding: Coding, raw: Floats) -> tuple[Scaling, Floats]:
    """The scaling from the raw columns' mean Gram matrix, with its map to raw coefficients."""
    mean = coding.contrasts.T @ raw[0]
    covariance = coding.gram(raw) - np.outer(mean, mean)
    scaling = scaling_of(scheme, mean, covariance.diagonal(), partial(_block, covariance))
    return scaling, coding.contrasts @ scaling.coefficients(np.eye(len(scaling.l1)))


def _block(matrix: Floats, members: Ints) -> Floats:
    return matrix[members].take(members, axis=1)


def _unit(spread: float, mean_square: float) -> float:
    """The response's spread, but no less than the rounding in its products allows."""
    return float(max(spread, 1e-3 * np.sqrt(mean_square)))
