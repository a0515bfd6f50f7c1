"""Recognise a fit whose residuals are only rounding errors, as every test of it then is."""

from __future__ import annotations

import numpy as np

from formreg.base.errors import DataWarning, Note
from formreg.covariance.solution import Solution
from formreg.design.values.forms import NARROW
from formreg.numerics.absorbed.absorbing import TIGHT
from formreg.numerics.arrays import EPSILON, weighted
from formreg.numerics.rows import Batch

CLOSE_FIT = 1e-4  # only a fit as close as this is worth a pass to measure its offset


def exact_fit_notes(solution: Solution, scale: float) -> list[Note]:
    """A warning if the fit is exact, given its estimate of the dispersion."""
    if not solution.family.estimates_scale:
        return []
    rows, basis = solution.rows, solution.basis
    size = basis.aliasing.magnitude @ np.abs(solution.estimates[:, 0])
    mean_square = scale * solution.df_resid / rows.weight
    offsets = rows.design.formula.offsets or solution.absorbed  # whose effects are in the offset
    if not solution.family.quadratic:  # turn the linear predictor's size into a residual's
        size = np.sqrt(solution.unit) * (1 + size / basis.stride)
    elif offsets and mean_square <= (CLOSE_FIT * size) ** 2:
        size += np.sqrt(solution.reduce(_offset_squares) / rows.weight)
    narrow = any(form.precision in NARROW for form in (rows.design.forms or {}).values())
    rounding = float(np.finfo(np.float32).eps) if narrow else 16 * EPSILON
    if mean_square > (max(rounding, 10 * TIGHT * bool(solution.absorbed)) * size) ** 2:
        return []
    names = solution.scores.named(basis.aliasing.kept)
    text = (
        f"The fit is exact, so {names} have errors of zero, but for "
        "rounding, and no tests or intervals. Check that no term was computed from "
        f"{rows.design.response.name}."
    )
    if not solution.df_resid:
        text = "The fit is exact, as it has a coefficient for each row, so no test can be made."
    return [Note(DataWarning, text)]


def _offset_squares(batch: Batch) -> float:
    return float(weighted((batch.y - batch.target) ** 2, batch.weights).sum())
