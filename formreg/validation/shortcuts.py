"""Exact held-out least squares without refitting: from fold sums, or from leverages.

Both need a design that learns nothing from the rows. A fold without which the columns would be
aliased, such as the only one with some level, is left to a plain refit. So is one that holds
nearly all of the squared error, which subtraction cannot take away accurately.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from formreg.data.sample import Piece
from formreg.design.rows import DesignRows
from formreg.families.exponential import ExponentialFamily
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.matrix.basis import Basis
from formreg.numerics.matrix.triangles import cholesky, inverse
from formreg.numerics.rows import Batch
from formreg.numerics.squares.fold_sums import MOST_ENTRIES, sums_by_fold
from formreg.prediction.predictor import Predictor
from formreg.prediction.scoring import Forecast
from formreg.validation.folds import Folds
from formreg.validation.held_out import Shortcut

# Removing a fold must leave this share of the residual sum of squares, and of X′X in every
# direction. Otherwise the subtraction loses too many digits.
LEAST_REMAINING = 1e-4


def least_squares_shortcut(
    predictor: Predictor, basis: Basis, rows: DesignRows, folds: Folds
) -> Shortcut | None:
    """Downdate the full fit to each fold's training rows, where that is exact."""
    if rows.design.states or folds.training_rows is not None:
        return None
    family = cast(ExponentialFamily, predictor.family)
    coefficients = basis.coefficients(basis.position(predictor.coefficients)[:, None])
    if folds.single_rows:
        return _from_leverages(family, basis, rows, folds, coefficients)
    if len(folds) * rows.coding.width**2 > MOST_ENTRIES:
        return None
    per_fold = partial(sums_by_fold, partial(_residuals, coefficients))
    summarise, shifted = basis.working(rows.coding, per_fold)
    by_fold = rows.reduce(summarise, shifted=shifted, tag=folds.assign)
    rss, predictors = sum(sums.squares for sums in by_fold.values()), {}
    for fold, sums in by_fold.items():
        factor = cholesky(np.eye(basis.rank) - basis.gram(sums.gram) / rows.weight)
        root = None if factor is None else inverse(factor)
        if root is None or (root**2).sum(axis=1).max() > 1 / LEAST_REMAINING:
            continue
        step = root.T @ basis.cross(sums.cross) / rows.weight
        rss_left = rss - sums.squares - rows.weight * step @ step
        if rss_left < LEAST_REMAINING * rss:
            continue
        updated = predictor.coefficients - (basis.to_params @ (root @ step))[:, None]
        training = replace(family, dispersion=rss_left / (rows.weight - sums.weight))
        predictors[fold] = replace(predictor, family=training, coefficients=updated)
    return Shortcut(predictors, np.setdiff1d(np.arange(len(folds)), list(predictors)))


def _residuals(coefficients: Floats, batch: Batch) -> Floats:
    return np.asarray(batch.y - batch.linear(coefficients)[0])


def _from_leverages(
    family: ExponentialFamily, basis: Basis, rows: DesignRows, folds: Folds, coefficients: Floats
) -> Shortcut:
    """Leave-one-out predictions. A row's held-out residual is its residual / (1 − leverage)."""
    middle = basis.middle(np.eye(basis.rank) / rows.weight)

    def per_row(batch: Batch) -> list[Floats]:
        weights = weighted(np.ones(len(batch.y)), batch.precisions)  # of the one copy left out
        leverages = weights * batch.x.quadratic(middle)
        return [np.stack([batch.y, _residuals(coefficients, batch), leverages, weights])]

    y, residuals, leverages, weights = np.hstack(basis.reduce(rows, per_row))
    safe = leverages < 1 - LEAST_REMAINING
    held_out = residuals / np.where(safe, 1 - leverages, 1.0)
    rss = weighted(weights * residuals**2, rows.sample.piece("").counts).sum()
    rss_left = rss - weights * residuals * held_out
    safe &= rss_left >= LEAST_REMAINING * rss
    mean = (y - held_out)[None]
    losses = replace(family, dispersion=rss_left / (rows.weight - weights)).losses(mean, y)

    def forecaster(piece: Piece) -> Forecast:
        return Forecast(y[None], mean, losses, safe)

    return Shortcut({}, folds.assign(rows.sample.piece(""))[~safe], forecaster)
