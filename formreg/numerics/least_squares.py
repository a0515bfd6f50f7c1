"""Weighted least squares: the normal equations, refined on the residuals."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from formreg.errors import DataError
from formreg.numerics.arrays import EPSILON, Array, Floats, weighted
from formreg.numerics.basis import SAFE_INFLATION, Basis, block_gram, find_basis
from formreg.numerics.blocks import Gram
from formreg.numerics.merging import Moments, Span
from formreg.numerics.passes import Batch, Coding, Passes
from formreg.numerics.twofold import Twofold, precise_product

SMALL_CELLS = 250_000  # up to here, the last digits cost only milliseconds
FULL_PRECISION_INFLATION = 16.0
MOST_REFINEMENTS = 6

Targets = Callable[[Array], Floats]


@dataclass(frozen=True)
class LeastSquares:
    """A solution for each target. Aliased columns have coefficients of zero."""

    coefficients: Floats  # (columns, targets)
    basis: Basis
    residual_squares: Floats
    targets: Moments
    constant: Floats | None  # the coefficients that give 1 in every row, if any do


def solve(passes: Passes, targets: Targets, centre: float, method: str = "auto") -> LeastSquares:
    """Fit the (targets, rows) series that `targets` makes of a batch's response.

    `centre` is a typical value of the targets. `method` is "auto", "normal" or "qr".
    """
    coding = passes.coding
    offset = 0.0 if coding.constant is None else centre
    gram, cross, moments = passes.reduce(partial(_sums, targets, centre, offset), shifted=True)
    small = method != "normal" and passes.in_memory and passes.size * coding.width <= SMALL_CELLS
    safe_inflation = FULL_PRECISION_INFLATION if small else SAFE_INFLATION
    basis = find_basis(passes, gram, by_qr=method == "qr", safe_inflation=safe_inflation)
    if basis.rank == 0:
        raise DataError("Every column of the design is zero, so there is nothing to fit.")
    constant = _constant(passes, basis, gram)
    coefficients = np.zeros((coding.width, cross.shape[1]))
    if constant is not None:
        coefficients += offset * constant[:, None]
    squares = None
    if basis.to_raw is not None:
        coordinates = basis.cross(cross) / passes.weight
        if not small:
            coordinates, squares = _refine(passes, basis, coordinates, targets, offset)
        coefficients = coefficients + basis.to_params @ coordinates
    if squares is None:
        coefficients, squares = _refine_precisely(passes, basis, coefficients, targets)
    moments = Moments(moments.weight, moments.mean + centre, moments.squares)
    return LeastSquares(coefficients, basis, squares, moments, constant)


def _sums(
    targets: Targets, centre: float, offset: float, batch: Batch
) -> tuple[Gram, Floats, Moments]:
    values = targets(batch.y)
    cross = batch.x.cross(weighted(values - offset, batch.weights))
    return block_gram(batch), cross, Moments.of(values - centre, batch.weights)


def _refine(
    passes: Passes, basis: Basis, coordinates: Floats, targets: Targets, offset: float
) -> tuple[Floats, Floats | None]:
    """One step in float64. The sums of squares are None if the fit is too close for that."""
    summarise = partial(_residual_sums, targets, offset, basis.coefficients(coordinates))
    squares, cross = basis.reduce(passes, summarise)
    step = basis.cross(cross) / passes.weight
    squares = squares - passes.weight * (step**2).sum(axis=0)
    explained = passes.weight * (coordinates**2).sum(axis=0)
    return coordinates + step, squares if (squares > 1e-10 * explained).all() else None


def _residual_sums(
    targets: Targets, offset: float, coefficients: Floats, batch: Batch
) -> tuple[Floats, Floats]:
    residuals = (targets(batch.y) - offset) - batch.x.times(coefficients)
    scaled = weighted(residuals, batch.weights)
    return (scaled * residuals).sum(axis=1), batch.x.cross(scaled)


def _refine_precisely(
    passes: Passes, basis: Basis, coefficients: Floats, targets: Targets
) -> tuple[Floats, Floats]:
    """Refine with extra-precise residuals of the unshifted columns, until nothing changes."""
    previous = np.inf
    for _ in range(MOST_REFINEMENTS):
        summarise = partial(_precise_residual_sums, passes.coding, targets, coefficients)
        squares, cross = passes.reduce(summarise)
        step = basis.to_params.T @ cross.rounded() / passes.weight
        change, gain = basis.to_params @ step, passes.weight * (step**2).sum(axis=0)
        coefficients = coefficients + change
        exact = (np.abs(change) <= 1e-10 * np.abs(coefficients)).all()
        if (exact and (gain <= EPSILON * squares).all()) or gain.sum() > previous / 4:
            break
        previous = gain.sum()
    return coefficients, np.maximum(squares - gain, 0)


def _precise_residual_sums(
    coding: Coding, targets: Targets, coefficients: Floats, batch: Batch
) -> tuple[Floats, Twofold]:
    columns = coding.columns(batch.x)
    rough = precise_product(-coefficients.T, columns) + Twofold(targets(batch.y), np.zeros(1))
    residuals = Twofold.sum(rough.high, rough.low)
    scaled = weighted(residuals.high, batch.weights)
    cross = precise_product(columns, scaled.T)
    low = cross.low + columns @ weighted(residuals.low, batch.weights).T
    return (scaled * residuals.high).sum(axis=1), Twofold(cross.high, low)


def _constant(passes: Passes, basis: Basis, gram: Gram) -> Floats | None:
    """How the columns add up to one, as shares or a full spline basis do without an intercept."""
    if passes.coding.constant is not None:
        return passes.coding.constant * basis.aliasing.kept
    means = passes.coding.contrasts.T @ gram.matrix()[0] / passes.weight
    coordinates = basis.to_params.T @ means
    if coordinates @ coordinates < 1 - 1e-6:
        return None
    constant = basis.to_params @ coordinates
    coefficients = passes.coding.contrasts @ constant[:, None]
    span = passes.reduce(lambda batch: Span.of(batch.x.times(coefficients)))
    return constant if span.high - span.low < 1e-9 else None
