"""M-estimation by iteratively reweighted least squares, with Huber's three covariances."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from scipy import special

from formreg.base import progress
from formreg.base.errors import ConvergenceWarning, DataWarning, FormregError, Note, listed
from formreg.design.rows import DesignRows
from formreg.families.links import IDENTITY
from formreg.families.location import Location
from formreg.fitting.fit import Fit
from formreg.models.robust.held import Frame, Held
from formreg.models.robust.norms import Norm
from formreg.numerics.arrays import EPSILON, Floats, weighted
from formreg.numerics.losses import Derivatives
from formreg.numerics.matrix.triangles import cholesky
from formreg.numerics.quantiles import quantile
from formreg.numerics.rows import Batch

NORMAL_MAD = float(special.ndtri(0.75))
ROUNDING = 64 * EPSILON
SINGULAR = 1e-13  # an eigenvalue of X′WX, relative to the largest, that counts as zero
NO_CURVE = (
    "The {} standard errors are NaN, because the loss does not curve upwards in every direction: "
    "too few rows lie near the fit. Use bootstrap()."
)


@dataclass(frozen=True)
class Reweighting:
    """The options of `rlm`."""

    norm: Norm
    scale_est: Any
    update_scale: bool
    cov: str
    tol: float
    maxiter: int


@dataclass(frozen=True)
class Reweighted:
    """How the iterations ended. `norm` is its name, with its constants."""

    norm: str
    scale: float
    converged: bool
    constant: bool


def m_estimate(options: Reweighting, rows: DesignRows) -> Fit[Reweighted]:
    """Start from least squares, and reweight until the fitted values stand still."""
    held = Held.of(rows, "rlm")
    roots = None if held.precisions is None else np.sqrt(held.precisions)
    x, y = weighted(held.x, roots), weighted(held.y, roots)
    lengths = np.sqrt(np.einsum("ij,ij->j", x, x))
    coordinates = x @ weighted(y, held.counts)
    residuals, free = y - coordinates @ x, np.empty((len(x), 0))
    scale = _scale(held, options, residuals, ROUNDING * np.linalg.norm(coordinates) * lengths)
    converged = not scale
    for _ in range(options.maxiter - 1):  # statsmodels counts the start as an iteration
        if converged:
            break
        progress.begin_pass()
        weights = robust_weights(options.norm, residuals / scale)
        step, free = _step(held, x, weights, residuals, coordinates)
        coordinates = coordinates + step
        residuals, rounding = y - coordinates @ x, ROUNDING * np.linalg.norm(coordinates) * lengths
        scale = _scale(held, options, residuals, rounding) if options.update_scale else scale
        converged = not scale or (np.abs(step @ x) <= options.tol * scale + rounding / 16).all()
        progress.advance(len(y))
    matrix = _covariance(held, x, options, residuals / scale, scale) if scale else None
    details = Reweighted(_label(options.norm), scale, bool(converged), held.has_constant)
    notes = _notes(held, options, scale, converged) + _free_notes(held, free)
    covariance, flat = held.covariance(options.cov, matrix, None), []
    if scale and matrix is None:
        flat.append(Note(DataWarning, NO_CURVE.format(options.cov)))
    lost = None
    if not converged or free.size:
        lost = (notes[-1].text, free) if converged else (notes[0].text, None)
        covariance = covariance.withholding(*lost)
    frame = held.frame(coordinates)
    scores = partial(frame.scores, derivatives=partial(_derivatives, frame, options.norm, scale))
    fit = held.fit(Location(IDENTITY), coordinates, details, notes, (covariance, flat), scores)
    assert fit.classical is not None
    return replace(fit, classical=fit.classical.withholding(*lost)) if lost else fit


def _derivatives(frame: Frame, norm: Norm, scale: float, batch: Batch, second: bool) -> Derivatives:
    """ψ and its slope, in the units of the response. At a scale of 0 there is no slope."""
    residuals = frame.residuals(batch.x.times(frame.to_root), batch.target - frame.centre)
    roots = None if batch.precisions is None else np.sqrt(batch.precisions)
    z = weighted(residuals, roots) / (scale or np.inf)
    hessian = [np.asarray(norm.psi_deriv(z), float) * bool(scale)] if second else []
    return Derivatives(residuals, -(robust_weights(norm, z) * residuals)[None], hessian)


def robust_weights(norm: Norm, z: Floats) -> Floats:
    """The norm's weights, checked since the norm may be the user's own."""
    weights = np.asarray(norm.weights(z), float)
    if weights.shape != z.shape or not (np.isfinite(weights) & (weights >= 0)).all():
        raise FormregError(f"{_label(norm)} must give each row a finite weight of 0 or more.")
    return weights


def _scale(held: Held, options: Reweighting, residuals: Floats, rounding: Floats) -> float:
    """The scale of the residuals, which is 0 if it is only that of their rounding errors."""
    if not held.df_resid:
        return 0.0
    if isinstance(options.scale_est, str):
        scale = quantile(np.abs(residuals), 0.5, held.counts) / NORMAL_MAD
    else:
        repeated = residuals if held.counts is None else residuals.repeat(held.counts.astype(int))
        with np.errstate(divide="ignore", invalid="ignore"):
            scale = float(options.scale_est(held.df_resid, held.nobs, repeated))
    return scale if scale > held.mean(rounding) else 0.0


def _step(
    held: Held, x: Floats, weights: Floats, residuals: Floats, coordinates: Floats
) -> tuple[Floats, Floats]:
    """The step to the weighted least-squares fit, and the directions that it leaves free."""
    values, vectors = np.linalg.eigh(held.gram(x, weights))
    known = values > SINGULAR * values[-1]
    gradient = x @ weighted(weights * residuals, held.counts)
    step, free = (
        vectors[:, known] @ (gradient @ vectors[:, known] / values[known]),
        vectors[:, ~known],
    )
    if free.size:  # take the smallest coefficients, as statsmodels' pseudoinverse does
        coefficients = held.coefficients(coordinates + step)
        step -= free @ np.linalg.lstsq(held.to_params @ free, coefficients, rcond=None)[0]
    return step, free


def _covariance(
    held: Held, x: Floats, options: Reweighting, z: Floats, scale: float
) -> Floats | None:
    """The covariance of the coordinates, in which X′X is the identity."""
    psi, slopes = z * options.norm.weights(z), np.asarray(options.norm.psi_deriv(z), float)
    if (slope := held.mean(slopes)) <= 0:
        return None
    correction = 1 + len(x) / held.nobs * held.mean((slopes / slope - 1) ** 2)
    variance = scale**2 * held.mean(psi**2) * held.nobs / held.df_resid
    if options.cov == "H1":
        return np.eye(len(x)) * variance * (correction / slope) ** 2
    hessian = held.gram(x, slopes)
    if cholesky(hessian - SINGULAR * np.eye(len(x))) is None:
        return None
    inverse = np.linalg.inv(hessian)
    if options.cov == "H2":
        return np.asarray(inverse * variance * correction / slope)
    return np.asarray(inverse @ inverse * variance / correction)


def _notes(held: Held, options: Reweighting, scale: float, converged: bool) -> list[Note]:
    notes = []
    if not converged:
        text = (
            f"The fit did not converge in {options.maxiter:,} iterations, so it has no tests. "
            "Raise maxiter."
        )
        notes.append(Note(ConvergenceWarning, text))
    if not scale:
        text = (
            f"The fit is exact for half of the values of {held.rows.design.response.name} or more, "
            "so the scale is 0 and the standard errors are NaN."
        )
        notes.append(Note(DataWarning, text))
    return notes


def _free_notes(held: Held, free: Floats) -> list[Note]:
    if not free.size:
        return []
    moved, sizes = (np.linalg.norm(m, axis=1) for m in (held.to_params @ free, held.to_params))
    names = compress(held.rows.design.layout.names, moved > 1e-6 * sizes)
    text = (
        f"Every row that could determine {listed(names)} has a weight of 0, so those estimates "
        'mean nothing, and have no errors. Join rare levels, or use M="huber".'
    )
    return [Note(DataWarning, text)]


def _label(norm: Norm) -> str:
    constants = getattr(norm, "__dict__", {}).items()
    shown = (f"{name}={value:g}" for name, value in constants if isinstance(value, int | float))
    return f"{type(norm).__name__}({', '.join(shown)})"
