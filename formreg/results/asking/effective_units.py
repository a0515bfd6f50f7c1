"""How many units a bootstrapped statistic rests on, which is few if few of them are treated."""

from __future__ import annotations

from typing import Any

import numpy as np

from formreg.data.units import Units
from formreg.design.rows import DesignRows
from formreg.fitting.fit import Fit
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.matrix.triangles import inverse
from formreg.numerics.rows import Batch

SPARE_DRAWS = 10  # beyond the coefficients, for a statistic to be regressed on those
OFTEN = 0.1  # a share of the resamples, well under the 37% that lack any one unit


def effective_units(
    fit: Fit[Any], rows: DesignRows, units: Units, coefficients: Floats, values: Floats
) -> Floats:
    """For each column of `values`, given the resamples' `coefficients` beside them.

    As far as a statistic moves with the coefficients, each unit has a share of its variance that
    follows from the design (Carter, Schnepel and Steigerwald, 2017). The rest is shared equally.
    """
    count, kept = units.df + 1, fit.predictor.aliasing.kept
    found = np.full(values.shape[1], count)
    coefficients = coefficients[:, np.tile(kept, fit.predictor.family.outputs)]
    if fit.covariance is None or not kept.any():
        return found
    slopes, explained = _dependence(values, coefficients)
    if not (explained > 0).any():
        return found
    whitened, root = _whitened(fit, rows)
    for at in np.flatnonzero(explained > 0):
        directions = slopes[:, at].reshape(-1, len(root)) @ root
        own = units.effective(((whitened @ directions.T) ** 2).sum(axis=1))
        found[at] = 1 / (explained[at] ** 2 / own + (1 - explained[at] ** 2) / count)
    return found.round(6).clip(max=count)


def _dependence(values: Floats, coefficients: Floats) -> tuple[Floats, Floats]:
    """Each column of values, `_regressed` on the coefficients that it needs.

    It needs none that it can often do without. A dummy for one unit is such a coefficient, and
    since that follows exactly from the others, it would take a part of their slopes.
    """
    slopes = np.zeros((coefficients.shape[1], values.shape[1]))
    explained, finite = np.zeros(values.shape[1]), np.isfinite(values)
    lacking = ~np.isfinite(coefficients)
    for drawn in np.unique(finite[:, finite.any(axis=0)].T, axis=0):
        parts = (drawn == finite.T).all(axis=1)
        needed = lacking[drawn].mean(axis=0) < OFTEN
        whole = drawn & ~lacking[:, needed].any(axis=1)
        if needed.any() and whole.sum() >= needed.sum() + SPARE_DRAWS:
            found = _regressed(values[whole][:, parts], coefficients[whole][:, needed])
            slopes[np.ix_(needed, parts)], explained[parts] = found
    return slopes, explained


def _regressed(values: Floats, columns: Floats) -> tuple[Floats, Floats]:
    """The slopes of each column of values, and its adjusted R²."""
    values, columns = values - values.mean(axis=0), columns - columns.mean(axis=0)
    sizes = np.linalg.norm(columns, axis=0).clip(1e-300)
    slopes = np.linalg.lstsq(columns / sizes, values, None)[0] / sizes[:, None]
    left = (values - columns @ slopes).var(axis=0) * (len(values) - 1)
    total = values.var(axis=0) * (len(values) - 1 - len(sizes))
    return slopes, np.where(total > 0, 1 - left / total.clip(1e-300), 0)


def _whitened(fit: Fit[Any], rows: DesignRows) -> tuple[Floats, Floats]:
    """The weighted rows in orthonormal coordinates, and what turns those into coefficients."""
    solution, kept = fit.solution, fit.predictor.aliasing.kept
    if (
        fit.errors
        or solution is None
        or not solution.scores.has_leverages
        or solution.family.values
    ):
        encoded = rows.encoded("")
        roots = np.sqrt(weighted(np.ones(rows.size), encoded.piece.weights))
        matrix = encoded.matrix()[:, kept]
        matrix -= matrix.mean(axis=0) * rows.design.formula.baseline  # which holds the constant
        whitened, triangle = np.linalg.qr(matrix * roots[:, None])
        return whitened, inverse(triangle)

    def of_batch(batch: Batch) -> list[Floats]:
        linear = batch.linear(solution.coefficients)
        hessian = solution.loss.derivatives(linear, batch.y, True).hessian[0]
        roots = np.sqrt(weighted(np.abs(hessian) * np.ones(batch.x.rows), batch.weights))
        return [batch.x.by_row(solution.to_root) * roots[:, None]]

    parts = solution.on(rows.sample).reduce(of_batch)
    return np.vstack(parts), (solution.to_params @ solution.inverse_root)[kept]
