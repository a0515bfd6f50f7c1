"""Training rows in each of the forms that a penalised fit can use, and the path fitted to them.

Columns are shifted if the model has an intercept, and a numeric response is then shifted too.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from formreg.families.family import Family
from formreg.numerics.arrays import EPSILON, Array, Floats, Ints, Mask
from formreg.numerics.basis import SAFE_INFLATION, block_gram
from formreg.numerics.fold_sums import Sums
from formreg.numerics.rank import block_triangle
from formreg.numerics.rows import Coding, Rows
from formreg.penalties.path import (
    Local,
    Smooth,
    follow,
    lasso_alphas,
    null_fit,
    ridge_alphas,
    with_stops,
)
from formreg.penalties.penalty import Penalty
from formreg.penalties.scaling import Scaling, Scheme, axes_of_products, axes_of_rows, scaling_of
from formreg.penalties.smooth import GramSquares, TallLoss, WideLoss, WideSquares


@dataclass(frozen=True)
class Path:
    """Coefficients of the shifted columns, shaped (alphas, columns, outputs)."""

    alphas: Floats
    coefficients: Floats
    converged: bool
    separated: bool
    squares: Floats | None = None  # the training error at each alpha, where the sums gave it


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
        grouped = self.scheme.terms is not None
        l1, l2 = (np.tile(values, self.outputs) for values in (self.scaling.l1, self.scaling.l2))
        return Penalty(l1, l2, groups if grouped and len(set(groups)) < len(groups) else None)

    def path(self, alphas: Sequence[float] | Floats | None, wide: bool, tol: float) -> Path:
        """Fit each alpha, from the largest down. None asks for the default ones."""
        penalty = self.penalty
        null = null_fit(self.smooth, penalty, tol)
        default = self._default_alphas(null, penalty, 1e-2 if wide else 1e-4)
        wanted = default if alphas is None else np.asarray(alphas, float)
        # After a long jump down, a wide fit would take in more columns than there are rows.
        visited = with_stops(default[0], wanted) if wide and penalty.l1.any() else wanted
        positions, last, converged = follow(self.smooth, penalty, null, visited, tol)
        shape = (len(visited), self.outputs, len(self.scaling.l1))
        stacked = np.reshape(positions, shape)[np.isin(visited, wanted)]
        separated = self._separated(last, penalty.times(wanted[-1]).free)
        return Path(wanted, self._coefficients(wanted, stacked), converged, separated)

    def _default_alphas(self, null: Local, penalty: Penalty, fraction: float) -> Floats:
        if penalty.l1.any():
            return lasso_alphas(null, penalty, fraction)
        most = 1.0 if self.smooth.quadratic else 0.25  # the largest Hessian of one row's loss
        return ridge_alphas(most * self.scaling.curvatures, fraction)

    def _coefficients(self, alphas: Floats, positions: Floats) -> Floats:
        flat = self.scaling.coefficients(np.concatenate(positions).T)
        path = flat.reshape(len(flat), -1, self.outputs).swapaxes(0, 1)
        return path - self._common_shift(alphas, path) + 0.0  # adding turns -0.0 into 0.0

    def _common_shift(self, alphas: Floats, path: Floats) -> Floats | float:
        """Shifting all classes alike changes no probability. Fix it where the penalty does not."""
        if self.outputs == 1:
            return 0.0
        free, mean = self.scheme.free[:, None], path.mean(axis=2, keepdims=True)
        if self.scheme.l1_ratio == 1 and self.scheme.terms is None:
            return np.where(free, mean, np.median(path, axis=2, keepdims=True))
        return np.where(free | (alphas == 0)[:, None, None], mean, 0.0)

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

    passes: Rows
    family: Family

    def problem(self, scheme: Scheme) -> Problem:
        raw = self.passes.reduce(block_gram, shifted=scheme.intercept).matrix() / self.passes.weight
        scaling, to_raw = _scaled(scheme, self.passes.coding, raw)
        smooth = TallLoss(self.passes, scheme.intercept, to_raw, self.family)
        return Problem(scheme, scaling, smooth, self.family.outputs)


@dataclass(frozen=True)
class Wide:
    """Rows as a (columns, rows) matrix, for when X′X would not do."""

    columns: Floats
    y: Array
    weights: Floats
    offset: Floats
    family: Family

    def take(self, rows: Mask) -> Wide:
        per_row = (self.y[rows], self.weights[rows], self.offset[rows])
        return Wide(self.columns.compress(rows, axis=1), *per_row, self.family)

    def problem(self, scheme: Scheme) -> Problem:
        shares = self.weights / self.weights.sum()
        mean = self.columns @ shares
        centred = self.columns - mean[:, None]
        variance = np.einsum("ij,ij,j->i", centred, centred, shares)
        scaling = scaling_of(scheme, mean, variance, partial(axes_of_rows, centred, shares))
        if scheme.intercept:
            centred[0] = 1.0
        given = centred if scheme.intercept else self.columns
        columns = scaling.columns(given)
        if scheme.l1_ratio == 0 and np.count_nonzero(scaling.l2) > len(shares):
            scaling = scaling.rotated(columns)
            columns = scaling.columns(given)
        if not self.family.quadratic:
            smooth = WideLoss(columns, self.y, shares, self.offset, self.family)
            return Problem(scheme, scaling, smooth, self.family.outputs)
        spread = np.sqrt((self.y - scheme.intercept * (self.y @ shares)) ** 2 @ shares)
        columns *= np.sqrt(shares)
        y, unit = self.y * np.sqrt(shares), _unit(spread, self.y**2 @ shares)
        if len(y) > 20 * len(columns):  # the rows were only needed for the scaling
            return Problem(scheme, scaling, GramSquares(columns @ columns.T, columns @ y, unit), 1)
        return Problem(scheme, scaling, WideSquares(columns, y, unit), 1)

    def losses(self, coefficients: Floats) -> tuple[Floats, float]:
        """The summed loss at each alpha, and the weight of the rows."""
        linear = side_by_side(coefficients).T @ self.columns + self.offset
        return row_losses(self.family, linear, self.y) @ self.weights, float(self.weights.sum())


def side_by_side(coefficients: Floats) -> Floats:
    """(alphas, columns, outputs) coefficients as (columns, alphas × outputs)."""
    return coefficients.swapaxes(0, 1).reshape(coefficients.shape[1], -1)


def row_losses(family: Family, linear: Floats, y: Array) -> Floats:
    """The (alphas, rows) squared errors or cross-entropies of several linear predictors."""
    if family.quadratic:
        return np.asarray((linear - y) ** 2)
    by_alpha = linear.reshape(-1, family.outputs, len(y))
    return np.array([family.derivatives(each, y, False).loss for each in by_alpha])


def needs_rows(scheme: Scheme, passes: Rows) -> bool:
    """Whether X′X would lose digits in making a bundle orthonormal, as for a cubic in the year."""
    if not (bundles := [bundle for bundle in scheme.bundles if len(bundle) > 1]):
        return False
    raw = passes.reduce(block_gram, shifted=scheme.intercept).matrix() / passes.weight
    moments = _moments(passes.coding, raw)[1] if scheme.intercept else passes.coding.gram(raw)
    varied = (bundle[moments.diagonal()[bundle] > 0] for bundle in bundles)
    blocks = (moments[np.ix_(at, at)] for at in varied if len(at) > 1)
    scaled = (b / np.outer(np.sqrt(b.diagonal()), np.sqrt(b.diagonal())) for b in blocks)
    return any(np.linalg.eigvalsh(block)[0] < 1 / SAFE_INFLATION for block in scaled)


def too_short_for_products(scheme: Scheme, passes: Rows) -> Ints:
    """The first bundle with a real axis that X′X would hide, as the blocks' QR factors show."""
    upper = passes.reduce(partial(block_triangle, passes.coding), shifted=scheme.intercept).upper
    rows = upper[int(scheme.intercept) :].T / np.sqrt(passes.weight)  # the intercept's row centres
    sizes = np.linalg.norm(rows, axis=1)
    magnitudes = np.linalg.norm(upper, axis=0) / np.sqrt(passes.weight) + np.abs(scheme.shift)
    for bundle in scheme.bundles:
        if len(at := bundle[sizes[bundle] > 1e-13 * magnitudes[bundle]]) > 1:
            rounding, ones = 16 * EPSILON * magnitudes[at] / sizes[at], np.ones(rows.shape[1])
            if axes_of_rows(rows, ones, at, sizes[at], 0 * sizes[at], rounding)[0].min() < 1e-10:
                return np.asarray(at)
    return np.empty(0, int)


def _moments(coding: Coding, raw: Floats) -> tuple[Floats, Floats]:
    """The columns' means and covariance, from the raw columns' mean Gram matrix."""
    mean = coding.contrasts.T @ raw[0]
    return mean, coding.gram(raw) - np.outer(mean, mean)


def _scaled(scheme: Scheme, coding: Coding, raw: Floats) -> tuple[Scaling, Floats]:
    """The scaling from the raw columns' mean Gram matrix, with its map to raw coefficients."""
    mean, covariance = _moments(coding, raw)
    scaling = scaling_of(scheme, mean, covariance.diagonal(), partial(axes_of_products, covariance))
    return scaling, coding.contrasts @ scaling.coefficients(np.eye(len(scaling.l1)))


def _unit(spread: float, mean_square: float) -> float:
    """The response's spread, but no less than the rounding in its products allows."""
    return float(max(spread, 1e-3 * np.sqrt(mean_square)))
