"""How much each row influences a fit, with no refitting and no n × n matrix."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from formreg.covariance.absorbed import Leverage
from formreg.covariance.solution import Solution
from formreg.families.exponential import ExponentialFamily
from formreg.numerics.arrays import Floats, ratio, weighted
from formreg.numerics.rows import Batch


@dataclass(frozen=True, repr=False)
class Influence:
    """Leverages, residuals and case-deletion measures, under statsmodels' names.

    They rest on the classical covariance. With frequency weights they are those of one copy of
    a row. A row of leverage 1 has NaN.

    For a generalised linear model, the residuals are Pearson's, the leverages come from the
    expected information, and a row's deletion is approximated by one step. The penalties of any
    smooths are taken as fixed.
    """

    _solution: Solution
    _index: pd.Index
    _leverages: Floats
    _residuals: Floats  # Pearson's
    _deviance_residuals: Floats
    _roots: Floats  # of each row's weight in the information, with the sign of the link's slope
    _scale: float
    _deviance: float
    _least_squares: bool

    @property
    def hat_matrix_diag(self) -> pd.Series:
        """Each row's leverage."""
        return self._series(self._leverages)

    @property
    def resid(self) -> pd.Series:
        """Each Pearson residual, which for unweighted least squares is the plain one."""
        return self._series(self._residuals)

    @property
    def resid_studentized_internal(self) -> pd.Series:
        """Each residual over its standard error."""
        return self._series(ratio(self._residuals, np.sqrt(self._scale * self._complement)))

    resid_studentized = resid_studentized_internal

    @property
    def resid_studentized_external(self) -> pd.Series:
        """Each residual over its standard error as estimated without that row, as R's rstudent."""
        added = self._leverages * self._residuals**2 / self._complement
        change = np.copysign(np.sqrt(self._deviance_residuals**2 + added), self._residuals)
        return self._series(ratio(change, self._sigmas))

    @property
    def cooks_distance(self) -> tuple[pd.Series, pd.Series]:
        """Cook's distances, and their upper tail areas in the F distribution."""
        rank = self._rank
        distances = self.resid_studentized_internal**2 * self._leverages / self._complement / rank
        return distances, self._series(special.fdtrc(rank, self._df, distances.to_numpy()))

    @property
    def dffits(self) -> tuple[pd.Series, float]:
        """How far each row moves its own prediction, in standard errors, and the usual cut-off."""
        cut_off = 2 * np.sqrt(self._rank / self._solution.rows.tally.observations)
        changes = self.resid_studentized_external * np.sqrt(self._leverages / self._complement)
        return changes, cut_off

    @property
    def dfbetas(self) -> pd.DataFrame:
        """How far each row moves each coefficient, in standard errors."""
        basis = self._solution.basis
        solution = replace(self._solution, rows=self._solution.rows.fresh())
        solution.rows.sample.verify()
        root = basis.to_params @ solution.inverse_root
        unit_root = ratio(root, np.linalg.norm(root, axis=1, keepdims=True))
        directions = basis.coefficients(solution.inverse_root @ np.nan_to_num(unit_root).T)
        changes = np.hstack(solution.reduce(lambda batch: [batch.x.times(directions)]))
        # As in statsmodels, only least squares uses the standard errors without the row.
        sigmas = self._sigmas if self._least_squares else np.sqrt(self._scale)
        changes = ratio(changes * (self._roots * self._residuals), self._complement * sigmas)
        changes[~basis.aliasing.kept] = np.nan
        design = solution.rows.design
        table = pd.DataFrame(changes.T, self._index, list(design.layout.names))
        return table.drop(
            columns=[table.columns[at] for own in design.smooths for at in own.columns]
        )

    def summary_frame(self) -> pd.DataFrame:
        """Every measure, with a row per fitted row."""
        internal = self.resid_studentized_internal
        columns = {
            "cooks_d": self.cooks_distance[0],
            "standard_resid": internal,
            "hat_diag": self.hat_matrix_diag,
            "dffits_internal": internal * np.sqrt(self._leverages / self._complement),
            "student_resid": self.resid_studentized_external,
            "dffits": self.dffits[0],
        }
        return self.dfbetas.add_prefix("dfb_").assign(
            **{k: v.to_numpy() for k, v in columns.items()}
        )

    def __repr__(self) -> str:
        return f"<formreg influence of {len(self._index):,} rows: see summary_frame()>"

    @property
    def _rank(self) -> float:
        return self._solution.basis.rank + self._solution.absorbed - self._solution.shrunk

    @property
    def _df(self) -> float:
        return self._solution.df_resid

    @property
    def _complement(self) -> Floats:
        return one_minus(self._leverages)

    @property
    def _sigmas(self) -> Floats:
        """The residual standard error without each row."""
        if not self._solution.family.estimates_scale:
            return np.full(len(self._index), np.sqrt(self._scale))
        squares = np.maximum(self._deviance - self._deviance_residuals**2 / self._complement, 0)
        return np.asarray(np.sqrt(squares / (self._df - 1 if self._df > 1 else np.nan)))

    def _series(self, values: Floats) -> pd.Series:
        return pd.Series(values, self._index, copy=True)


def one_minus(leverages: Floats) -> Floats:
    """1 − leverage, or NaN for a row that is fitted exactly whatever its response."""
    return np.where(leverages < 1 - 1e-10, 1 - leverages, np.nan)


def leverages_and_residuals(
    family: ExponentialFamily, coefficients: Floats, leverage: Leverage, batch: Batch
) -> Floats:
    """(4, rows): the leverages, Pearson's and the deviance residuals, and the weights' roots."""
    linear = batch.linear(coefficients)
    precisions = weighted(np.ones(len(batch.y)), batch.precisions)
    weights = precisions * family.information(linear)
    return np.stack(
        [
            np.clip(weights * leverage(batch), 0, 1),
            family.pearson_residuals(linear, batch.y) * np.sqrt(precisions),
            family.deviance_residuals(linear, batch.y) * np.sqrt(precisions),
            np.copysign(np.sqrt(weights), family.link.gradient(linear[0])),
        ]
    )


def influence_of(
    solution: Solution, scale: float, deviance: float, least_squares: bool = False
) -> Influence:
    """Take each row's leverage and residuals, in one pass."""
    index, solution = solution.rows.sample.index("get_influence()"), solution.as_glm()
    parts = (
        solution.family,
        solution.coefficients,
        Leverage.of(solution.scores, "get_influence()"),
    )
    leverages, residuals, deviances, roots = np.hstack(solution.reduce(partial(_per_row, *parts)))
    # Keep no blocks alive, and no clusters, whose labels would go into a pickle.
    sample = replace(solution.rows.sample, carried=(), groups=())
    solution = replace(solution, rows=replace(solution.rows.fresh(), sample=sample))
    return Influence(
        solution, index, leverages, residuals, deviances, roots, scale, deviance, least_squares
    )


def _per_row(family: Any, coefficients: Floats, leverage: Leverage, batch: Batch) -> list[Floats]:
    return [leverages_and_residuals(family, coefficients, leverage, batch)]
