"""Training rows in each of the forms that a penalised fit can use, and the path fitted to them.

Columns are shifted if the model has an intercept, and a Gaussian response is then shifted too.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol, Self

import numpy as np

from formreg.base.errors import DataError
from formreg.families.family import Family
from formreg.models.penalized.solvers.calibration import (
    SQUARES,
    Calibration,
    has_log_link,
    log_link_calibration,
    response_sums,
)
from formreg.models.penalized.solvers.path import (
    Local,
    Smooth,
    default_alphas,
    follow,
    null_fit,
    with_stops,
)
from formreg.models.penalized.solvers.penalty import Penalty
from formreg.models.penalized.solvers.scaling import (
    Scaling,
    Scheme,
    axes_of_gram,
    axes_of_rows,
    scaling_of,
)
from formreg.models.penalized.solvers.smooth import GramSquares, TallLoss, WideLoss, WideSquares
from formreg.models.survival.hazards.family import RelativeRisk
from formreg.numerics.arrays import EPSILON, Array, Floats, Ints, Mask
from formreg.numerics.matrix.basis import SAFE_INFLATION, block_gram
from formreg.numerics.matrix.rank import block_triangle
from formreg.numerics.rows import Batch, Coding, Rows
from formreg.numerics.squares.fold_sums import Sums


@dataclass(frozen=True)
class Path:
    """Coefficients of the shifted columns, shaped (alphas, columns, outputs)."""

    alphas: Floats
    coefficients: Floats
    converged: bool
    separated: bool
    squares: Floats | None = None  # the residual sum of squares at each alpha, if already known


@dataclass(frozen=True)
class Problem:
    """A loss in working columns, ready to be penalised."""

    scheme: Scheme
    scaling: Scaling
    smooth: Smooth
    outputs: int
    calibration: Calibration = SQUARES

    @property
    def penalty(self) -> Penalty:
        groups = np.tile(self.scaling.groups, self.outputs)
        grouped = self.scheme.terms is not None
        l1, l2 = (np.tile(values, self.outputs) for values in (self.scaling.l1, self.scaling.l2))
        penalty = Penalty(l1, l2, groups if grouped and len(set(groups)) < len(groups) else None)
        return penalty.times(1 / self.calibration.size)

    def path(self, alphas: Sequence[float] | Floats | None, wide: bool, tol: float) -> Path:
        """Fit each alpha, from the largest down. None asks for the default ones."""
        penalty, start = self.penalty, self._start()
        null = null_fit(self.smooth, penalty, start, tol)
        row_hessian = self.calibration.curvature * self.calibration.size
        curvatures = row_hessian * self.scaling.curvatures
        default = default_alphas(null, penalty, curvatures, 1e-2 if wide else 1e-4)
        wanted = default if alphas is None else np.asarray(alphas, float)
        # After a large drop in alpha, a wide fit would activate more columns than there are rows.
        visited = with_stops(default[0], wanted) if wide and penalty.l1.any() else wanted
        positions, last, converged = follow(self.smooth, penalty, null, visited, tol)
        shape = (len(visited), self.outputs, len(self.scaling.l1))
        stacked = np.reshape(positions, shape)[np.isin(visited, wanted)]
        separated = self._separated(start, last, penalty.times(wanted[-1]).free)
        return Path(wanted, self._coefficients(wanted, stacked), converged, separated)

    def _start(self) -> Local:
        position = np.zeros(len(self.scaling.l1) * self.outputs)
        if self.scheme.intercept:
            position[0] = self.calibration.intercept
        start = self.smooth.at(position)
        if not (np.isfinite(start.loss) and np.isfinite(start.gradient).all()):
            raise DataError("The loss overflows before the fit starts. Rescale the response.")
        return start

    def _coefficients(self, alphas: Floats, positions: Floats) -> Floats:
        flat = self.scaling.coefficients(np.concatenate(positions).T)
        path = flat.reshape(len(flat), -1, self.outputs).swapaxes(0, 1)
        return path - self._common_shift(alphas, path) + 0.0  # adding turns -0.0 into 0.0

    def _common_shift(self, alphas: Floats, path: Floats) -> Floats | float:
        """What to subtract from every class's coefficients to make them unique.

        Adding the same amount to all classes changes no probability. Unpenalised coefficients are
        centred on their mean, and a lasso's on their median, which minimises the penalty.
        """
        if self.outputs == 1:
            return 0.0
        free, mean = self.scheme.free[:, None], path.mean(axis=2, keepdims=True)
        if self.scheme.l1_ratio == 1 and self.scheme.terms is None:
            return np.where(free, mean, np.median(path, axis=2, keepdims=True))
        return np.where(free | (alphas == 0)[:, None, None], mean, 0.0)

    def _separated(self, start: Local, local: Local, free: Mask) -> bool:
        """Whether unpenalised columns separate classes or zeros, and so lose their curvature."""
        if self.smooth.quadratic or free.sum() <= self.outputs * self.scheme.intercept:
            return False
        members = np.flatnonzero(free)
        flat = np.linalg.eigvalsh(local.hessian(members)) < 1e-8
        return bool(flat.sum() > (np.linalg.eigvalsh(start.hessian(members)) < 1e-8).sum())


class Scored(Protocol):
    """Held-out rows."""

    def losses(self, coefficients: Floats) -> tuple[Floats, float]:
        """The summed loss at each alpha, and the weight of the rows."""


@dataclass(frozen=True)
class Summed:
    """Rows as their sums of products, which is all that a squared loss needs."""

    sums: Sums
    coding: Coding

    def problem(self, scheme: Scheme) -> Problem:
        raw, weight = self.sums.gram.matrix(), self.sums.weight
        scaling, to_raw = _scaled(scheme, self.coding, raw / weight)
        mean_square = self.sums.squares / weight
        variance = mean_square - scheme.intercept * (self.sums.cross[0] / weight) ** 2
        gram, cross = to_raw.T @ raw @ to_raw / weight, to_raw.T @ self.sums.cross / weight
        smooth = GramSquares(gram, -cross, unit=_unit(variance, mean_square))
        return Problem(scheme, scaling, smooth, 1)

    def losses(self, coefficients: Floats) -> tuple[Floats, float]:
        """The sum of squared errors at each alpha, and the weight of the rows."""
        raw = self.coding.contrasts @ coefficients[:, :, 0].T
        terms = raw * (2 * self.sums.cross[:, None] - self.sums.gram.matrix() @ raw)
        return np.maximum(self.sums.squares - terms.sum(axis=0), 0), self.sums.weight


@dataclass(frozen=True)
class Tall:
    """Rows that are read again at each step, as a non-quadratic loss requires."""

    rows: Rows
    family: Family

    def problem(self, scheme: Scheme) -> Problem:
        raw = self.rows.reduce(block_gram, shifted=scheme.intercept).matrix() / self.rows.weight
        scaling, to_raw = _scaled(scheme, self.rows.coding, raw)
        calibration = self._calibration()
        smooth = TallLoss(self.rows, scheme.intercept, to_raw, self.family, calibration.size)
        return Problem(scheme, scaling, smooth, self.family.outputs, calibration)

    def _calibration(self) -> Calibration:
        if not has_log_link(family := self.family):
            return Calibration()
        return log_link_calibration(family, self.rows.reduce(_response_sums))


@dataclass(frozen=True)
class Wide:
    """Rows as a (columns, rows) matrix in memory, for when X′X is too large or too imprecise."""

    columns: Floats
    y: Array
    weights: Floats
    offset: Floats
    family: Family

    def take(self, rows: Mask) -> Self:
        per_row = (self.y[rows], self.weights[rows], self.offset[rows])
        return type(self)(self.columns.take(np.flatnonzero(rows), axis=1), *per_row, self.family)

    def split(self, held_out: Mask) -> tuple[Wide, Scored]:
        return self.take(~held_out), self.take(held_out)

    def problem(self, scheme: Scheme) -> Problem:
        shares = self.weights / self.weights.sum()
        mean = self.columns @ shares
        centred = self.columns - mean[:, None]
        variance = np.einsum("ij,ij,j->i", centred, centred, shares)
        scaling = scaling_of(scheme, mean, variance, partial(axes_of_rows, centred, shares))
        if scheme.intercept:
            centred[0] = 1.0
        given = centred if scheme.intercept else self.columns
        scaling, columns = working_columns(scheme, scaling, given)
        if not self.family.quadratic:
            calibration = self._calibration()
            smooth = WideLoss(columns, self.y, shares / calibration.size, self.offset, self.family)
            return Problem(scheme, scaling, smooth, self.family.outputs, calibration)
        y_variance = (self.y - scheme.intercept * (self.y @ shares)) ** 2 @ shares
        columns *= np.sqrt(shares)
        y, unit = self.y * np.sqrt(shares), _unit(y_variance, self.y**2 @ shares)
        if len(y) > 20 * len(columns):  # the rows were only needed for the scaling
            squares = GramSquares(columns @ columns.T, -(columns @ y), unit=unit)
            return Problem(scheme, scaling, squares, 1)
        return Problem(scheme, scaling, WideSquares(columns, y, unit), 1)

    def losses(self, coefficients: Floats) -> tuple[Floats, float]:
        """The summed loss at each alpha, and the weight of the rows."""
        linear = as_matrix(coefficients).T @ self.columns + self.offset
        return row_losses(self.family, linear, self.y) @ self.weights, float(self.weights.sum())

    def _calibration(self) -> Calibration:
        if not has_log_link(family := self.family):
            return Calibration()
        return log_link_calibration(family, response_sums(self.y, self.weights, self.offset))


def working_columns(scheme: Scheme, scaling: Scaling, given: Floats) -> tuple[Scaling, Floats]:
    """The scaling and its (working, rows) columns, of which a ridge needs no more than rows."""
    if scheme.l1_ratio == 0 and np.count_nonzero(scaling.l2) > given.shape[1]:
        scaling = scaling.rotated(scaling.columns(given))
    return scaling, scaling.columns(given)


def as_matrix(coefficients: Floats) -> Floats:
    """(alphas, columns, outputs) coefficients as (columns, alphas × outputs)."""
    return coefficients.swapaxes(0, 1).reshape(coefficients.shape[1], -1)


def row_losses(family: Family, linear: Floats, y: Array) -> Floats:
    """The (alphas, rows) squared errors, deviances or cross-entropies of linear predictors."""
    if family.quadratic:
        return np.asarray((linear - y) ** 2)
    by_alpha = linear.reshape(-1, family.outputs, len(y))
    if has_log_link(family):
        return np.array([family.deviances(each, y) for each in by_alpha])
    return np.array([family.derivatives(each, y, False).loss for each in by_alpha])


def loss_name(family: Family) -> str:
    """What the mean of `row_losses` is called."""
    if family.quadratic:
        return "squared error"
    if isinstance(family, RelativeRisk):
        return "partial-likelihood deviance"
    return "mean deviance" if has_log_link(family) else "cross-entropy"


def needs_rows(scheme: Scheme, rows: Rows) -> bool:
    """Whether whitening a set of columns from X′X would lose digits, as for a cubic in the year."""
    if not (sets := [columns for columns in scheme.column_sets if len(columns) > 1]):
        return False
    raw = rows.reduce(block_gram, shifted=scheme.intercept).matrix() / rows.weight
    moments = _moments(rows.coding, raw)[1] if scheme.intercept else rows.coding.gram(raw)
    varied = (columns[moments.diagonal()[columns] > 0] for columns in sets)
    blocks = (moments[np.ix_(kept, kept)] for kept in varied if len(kept) > 1)
    scaled = (b / np.outer(np.sqrt(b.diagonal()), np.sqrt(b.diagonal())) for b in blocks)
    return any(np.linalg.eigvalsh(block)[0] < 1 / SAFE_INFLATION for block in scaled)


def collinear_columns(scheme: Scheme, rows: Rows) -> Ints:
    """The first set of columns that is too collinear for X′X, as a QR factorisation shows."""
    upper = rows.reduce(partial(block_triangle, rows.coding), shifted=scheme.intercept).upper
    # Dropping the intercept's row of the triangle centres the other columns.
    factor = upper[int(scheme.intercept) :].T / np.sqrt(rows.weight)
    sizes = np.linalg.norm(factor, axis=1)
    magnitudes = np.linalg.norm(upper, axis=0) / np.sqrt(rows.weight) + np.abs(scheme.shift)
    for columns in scheme.column_sets:
        if len(kept := columns[sizes[columns] > 1e-13 * magnitudes[columns]]) > 1:
            rounding, ones = 16 * EPSILON * magnitudes[kept] / sizes[kept], np.ones(factor.shape[1])
            variances, _ = axes_of_rows(factor, ones, kept, sizes[kept], 0 * sizes[kept], rounding)
            if variances.min() < 1e-10:
                return np.asarray(kept)
    return np.empty(0, int)


def _response_sums(batch: Batch) -> Floats:
    return response_sums(batch.y, batch.weights, batch.offset)


def _moments(coding: Coding, raw: Floats) -> tuple[Floats, Floats]:
    """The columns' means and covariance, from the raw columns' mean Gram matrix."""
    mean = coding.contrasts.T @ raw[0]
    return mean, coding.gram(raw) - np.outer(mean, mean)


def _scaled(scheme: Scheme, coding: Coding, raw: Floats) -> tuple[Scaling, Floats]:
    """The scaling from the raw columns' mean Gram matrix, with its map to raw coefficients."""
    mean, covariance = _moments(coding, raw)
    scaling = scaling_of(scheme, mean, covariance.diagonal(), partial(axes_of_gram, covariance))
    return scaling, coding.contrasts @ scaling.coefficients(np.eye(len(scaling.l1)))


def _unit(variance: float, mean_square: float) -> float:
    """The response's standard deviation, with a floor that keeps tolerances above rounding."""
    return float(max(np.sqrt(max(variance, 0)), 1e-3 * np.sqrt(mean_square)))
