"""Gaussian classes with a shared covariance, from one pass of sums."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from formreg.numerics.arrays import EPSILON, Array, Floats, Mask, weighted
from formreg.numerics.blocks import Block, Gram
from formreg.numerics.matrix.basis import Basis, block_gram, find_basis
from formreg.numerics.matrix.triangles import forced_cholesky, inverse
from formreg.numerics.rows import Batch, Rows

Indicators = Callable[[Array], Floats]

CANCELLED = 1e-4  # a within-class share of the variance that subtraction gives too roughly
ONLY_BETWEEN = 1e-8  # the within-class standard deviation, as a share of the total one
ROUNDINGS = 4


@dataclass(frozen=True)
class ClassSums:
    """The sums of the shifted blocks, whose first column is the intercept."""

    gram: Gram
    by_class: Floats  # (raw, classes)

    def means(self, rows: Rows) -> Floats:
        """(classes, columns) means of the shifted columns."""
        return np.asarray(rows.coding.contrasts.T @ self.by_class / self.by_class[0]).T


@dataclass(frozen=True)
class Pooled:
    """The within-class covariance, with the sum of the weights as its divisor.

    `whitener` is (columns, rank − 1), and `whitener @ whitener.T` is its inverse. `between_only`
    flags
    the columns of any combination that varies only between the classes.
    """

    basis: Basis
    whitener: Floats
    log_determinant: float
    between_only: Mask


def class_sums(rows: Rows, indicators: Indicators) -> ClassSums:
    """Take the one pass."""
    return ClassSums(*rows.reduce(partial(_sums, indicators), shifted=True))


def pooled_covariance(rows: Rows, indicators: Indicators, sums: ClassSums) -> Pooled:
    """Alias on the total covariance, then take the between-class part from it."""
    basis, totals = find_basis(rows, sums.gram), sums.by_class[0]
    by_class = sums.by_class
    if basis.to_raw is None:
        by_class = basis.reduce(rows, partial(_sums, indicators))[1]
    # Past the constant, the coordinates have mean zero and the identity as total covariance.
    means = basis.cross(by_class)[1:] / totals
    shares, axes = np.linalg.eigh(np.eye(len(means)) - (means * totals / rows.weight) @ means.T)
    within = np.diag(shares)
    if shares.min(initial=1.0) < CANCELLED:
        rotation = basis.coefficients(np.vstack([np.zeros(len(axes)), axes]))
        summarise = partial(_within, indicators, rotation, axes.T @ means)
        within = basis.reduce(rows, summarise).matrix() / rows.weight
    directions = basis.to_params[:, 1:] @ axes * (np.arange(len(basis.to_params)) > 0)[:, None]
    factor = forced_cholesky(within)
    pivots = basis.to_params[basis.aliasing.kept].diagonal()[1:]
    log_determinant = 2 * (np.log(factor.diagonal()).sum() - np.log(np.abs(pivots)).sum())
    between_only = _between_only(rows, sums, directions, within)
    return Pooled(basis, directions @ inverse(factor), float(log_determinant), between_only)


def _sums(indicators: Indicators, batch: Batch) -> tuple[Gram, Floats]:
    return block_gram(batch), batch.x.cross(weighted(indicators(batch.y), batch.weights))


def _within(indicators: Indicators, rotation: Floats, means: Floats, batch: Batch) -> Gram:
    return Block(batch.x.times(rotation) - means @ indicators(batch.y)).gram(batch.weights)


def _between_only(rows: Rows, sums: ClassSums, directions: Floats, within: Floats) -> Mask:
    """The columns of each direction whose spread within classes is nil, or only their rounding."""
    _, sizes, axes = np.linalg.svd(forced_cholesky(within + 1e-30 * np.eye(len(within))))
    spread = np.sqrt(rows.coding.gram(sums.gram.matrix()).diagonal() / rows.weight)
    sizes_along = np.abs(directions @ axes.T)
    rounding = ROUNDINGS * EPSILON * np.hypot(spread, rows.coding.shift) @ sizes_along
    between_only = sizes < np.maximum(ONLY_BETWEEN, np.minimum(rounding, CANCELLED**0.5))
    loadings = sizes_along[:, between_only] * spread[:, None]
    least = np.maximum(
        1e-6 * loadings.max(axis=0), np.minimum(rounding[between_only], CANCELLED**0.5)
    )
    return np.asarray((loadings > least).any(axis=1))
