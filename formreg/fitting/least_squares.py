"""Fit a linear model by least squares."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from formreg.covariance.solution import Solution
from formreg.design.rows import DesignRows
from formreg.families.exponential import ExponentialFamily
from formreg.fitting.fit import Fit, collinearity_notes
from formreg.fitting.smoothed import penalties_at
from formreg.numerics.arrays import Floats
from formreg.numerics.rows import Batch
from formreg.numerics.smoothing.squares import smoothed_squares
from formreg.numerics.squares import least_squares
from formreg.prediction.predictor import Predictor


@dataclass(frozen=True)
class Squares:
    """Weighted sums of squares. `total` is about the mean only if the columns span a constant."""

    residual: float
    total: float
    constant: Floats | None
    by_qr: bool

    @property
    def deviance(self) -> float:
        return self.residual


def ordinary_least_squares(
    family: ExponentialFamily, method: str, rows: DesignRows
) -> Fit[Squares]:
    """The fit to the response less its offset. `method` is "auto", "normal" or "qr"."""
    design = rows.design
    centre, logs = design.response.centre, None
    if design.smooths:
        found, root, logs = smoothed_squares(rows, _target, centre, rows.tally.observations)
    else:
        found = least_squares.solve(rows, _target, centre, method)
        root = np.eye(found.basis.rank) / np.sqrt(rows.weight)
    basis, response = found.basis, found.targets
    residual, total = float(found.residual_squares[0]), float(response.squares[0])
    if found.constant is None:
        total += rows.weight * float(response.mean[0]) ** 2
    family = replace(family, dispersion=residual / rows.weight)
    penalties = penalties_at(rows, logs)
    solution = Solution(rows, basis, family, found.coefficients, root, penalties=penalties)
    df = solution.df_resid
    return Fit(
        Predictor(design, family, found.coefficients, basis.aliasing),
        Squares(residual, total, found.constant, basis.by_qr),
        collinearity_notes(design, basis),
        solution.classical(residual / df if df else np.nan, ~basis.aliasing.kept),
        solution,
    )


def _target(batch: Batch) -> Floats:
    return batch.target[None]
