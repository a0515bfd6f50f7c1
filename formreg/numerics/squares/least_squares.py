"""Weighted least squares: the normal equations, refined on the residuals."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from formreg.base.errors import DataError
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.blocks import Gram
from formreg.numerics.matrix.basis import SAFE_INFLATION, Basis, block_gram, find_basis
from formreg.numerics.merging import Moments, Span
from formreg.numerics.rows import Batch, Rows
from formreg.numerics.squares.refinement import Targets, refine_precisely

SMALL_CELLS = 250_000  # up to this many cells, refining to the last digit takes only milliseconds
FULL_PRECISION_INFLATION = 16.0
# Rounding errors are magnified by the variance inflation, and by total / residual squares. Up to
# this factor, the normal equations are as accurate as a QR factorisation, and need no refinement.
MOST_MAGNIFICATION = 100.0
# Shares of the total squares. A fit that leaves less of them needs extra-precise residuals: to get
# every digit if the problem is small, and to get ten digits if it is large.
CLOSE_FIT, EXACT_FIT = 0.05, 1e-10


@dataclass(frozen=True)
class LeastSquares:
    """A solution for each target. Aliased columns have coefficients of zero."""

    coefficients: Floats  # (columns, targets)
    basis: Basis
    residual_squares: Floats
    targets: Moments
    constant: Floats | None  # the coefficients that give 1 in every row, if any do


def solve(rows: Rows, targets: Targets, centre: float, method: str = "auto") -> LeastSquares:
    """Fit the (targets, rows) series that `targets` makes of a batch.

    `centre` is a typical value of the targets. `method` is "auto", "normal" or "qr".
    """
    coding = rows.coding
    shift = 0.0 if coding.constant is None else centre
    gram, cross, moments = rows.reduce(partial(target_sums, targets, centre, shift), shifted=True)
    small = method != "normal" and rows.in_memory and rows.size * coding.width <= SMALL_CELLS
    safe_inflation = FULL_PRECISION_INFLATION if small else SAFE_INFLATION
    basis = find_basis(rows, gram, by_qr=method == "qr", safe_inflation=safe_inflation)
    if basis.rank == 0:
        raise DataError("Every column of the design is zero, so there is nothing to fit.")
    constant = _constant(rows, basis, gram)
    coefficients = np.zeros((coding.width, cross.shape[1]))
    if constant is not None:
        coefficients += shift * constant[:, None]
    precise = basis.to_raw is None
    if not precise:
        coordinates = basis.cross(cross) / rows.weight
        total = moments.squares + rows.weight * (moments.mean + (centre - shift)) ** 2
        squares = total - rows.weight * (coordinates**2).sum(axis=0)
        if small or (basis.inflation * total >= MOST_MAGNIFICATION * squares).any():
            coordinates, squares = _refine(rows, basis, coordinates, targets, shift)
        coefficients = coefficients + basis.to_params @ coordinates
        precise = (squares <= (CLOSE_FIT if small else EXACT_FIT) * total).any()
    if precise:
        coefficients, squares = refine_precisely(rows, basis, coefficients, targets)
    moments = Moments(moments.weight, moments.mean + centre, moments.squares)
    return LeastSquares(coefficients, basis, squares, moments, constant)


def target_sums(
    targets: Targets, centre: float, shift: float, batch: Batch
) -> tuple[Gram, Floats, Moments]:
    """X′WX, X′W times the targets less `shift`, and their moments about `centre`."""
    values = targets(batch)
    cross = batch.x.cross(weighted(values - shift, batch.weights))
    return block_gram(batch), cross, Moments.of(values - centre, batch.weights)


def _refine(
    rows: Rows, basis: Basis, coordinates: Floats, targets: Targets, shift: float
) -> tuple[Floats, Floats]:
    """The coordinates after one step of refinement, and the residual sums of squares."""
    summarise = partial(residual_sums, targets, shift, basis.coefficients(coordinates))
    squares, cross = basis.reduce(rows, summarise)
    step = basis.cross(cross) / rows.weight
    return coordinates + step, squares - rows.weight * (step**2).sum(axis=0)


def residual_sums(
    targets: Targets, shift: float, coefficients: Floats, batch: Batch
) -> tuple[Floats, Floats]:
    """The residuals' sums of squares, and X′W times them."""
    residuals = (targets(batch) - shift) - batch.x.times(coefficients)
    scaled = weighted(residuals, batch.weights)
    return (scaled * residuals).sum(axis=1), batch.x.cross(scaled)


def _constant(rows: Rows, basis: Basis, gram: Gram) -> Floats | None:
    """How the columns add up to one, as shares or a full spline basis do without an intercept."""
    if rows.coding.constant is not None:
        return rows.coding.constant * basis.aliasing.kept
    means = rows.coding.contrasts.T @ gram.matrix()[0] / rows.weight
    coordinates = basis.to_params.T @ means
    if coordinates @ coordinates < 1 - 1e-6:
        return None
    constant = basis.to_params @ coordinates
    coefficients = rows.coding.contrasts @ constant[:, None]
    span = rows.reduce(lambda batch: Span.of(batch.x.times(coefficients)))
    return constant if span.high - span.low < 1e-9 else None
