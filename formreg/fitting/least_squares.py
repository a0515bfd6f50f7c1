"""Fit a linear model by least squares."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from formreg.covariance.solution import Solution
from formreg.design.rows import DesignRows
from formreg.families.exponential import ExponentialFamily
from formreg.fitting.fit import Fit, collinearity_notes
from formreg.numerics.arrays import Floats
from formreg.numerics.rows import Batch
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
    found = least_squares.solve(rows, _target, design.response.centre, method)
    basis, response = found.basis, found.targets
    residual, total = float(found.residual_squares[0]), float(response.squares[0])
    if found.constant is None:
        total += rows.weight * float(response.mean[0]) ** 2
    df = rows.tally.observations - basis.rank
    family = replace(family, dispersion=residual / rows.weight)
    root = np.eye(basis.rank) / np.sqrt(rows.weight)
    solution = Solution(rows, basis, family, found.coefficients, root)
    return Fit(
        Predictor(design, family, found.coefficients, basis.aliasing),
        Squares(residual, total, found.constant, basis.by_qr),
        collinearity_notes(design.layout, basis),
        solution.classical(residual / df if df else np.nan, ~basis.aliasing.kept),
        solution,
    )


def _target(batch: Batch) -> Floats:
    return batch.target[None]
