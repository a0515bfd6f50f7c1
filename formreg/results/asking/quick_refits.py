"""The coefficients of many resamples at once, for a small fit that just minimises its loss."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from formreg.covariance.solution import Solution
from formreg.fitting.fit import Fit
from formreg.numerics.arrays import Floats
from formreg.numerics.newton.boundary import is_bounded
from formreg.numerics.newton.reweighted import Reweighted
from formreg.numerics.rows import Batch

MOST_PRODUCTS = 4_000_000  # rows × columns², which `Reweighted` holds in memory


@dataclass(frozen=True)
class QuickRefits:
    """A row that is drawn twice gives the coefficients that twice its weight does."""

    solution: Solution
    reweighted: Reweighted

    @classmethod
    def of(cls, fit: Fit[Any]) -> QuickRefits | None:
        """None if the fit is too large, or takes more than Newton's method on its loss."""
        if (
            fit.errors
            or not (solution := fit.solution)
            or not getattr(fit.details, "converged", True)
        ):
            return None
        family, basis = solution.family, solution.basis
        if solution.rows.size * basis.rank**2 > MOST_PRODUCTS:
            return None
        if (
            solution.projection
            or solution.firth
            or solution.penalties is not None
            or basis.to_raw is None
        ):
            return None
        if family.values or not solution.scores.has_leverages or is_bounded(family):
            return None
        if family.ordered:  # even with two classes, `params` has a cutpoint and no intercept
            return None

        def of_batch(batch: Batch) -> list[tuple[Floats, ...]]:
            columns = solution.to_root.T @ batch.x.expanded()
            return [(columns, batch.linear(solution.coefficients)[0], batch.y)]

        parts = zip(*solution.reduce(of_batch), strict=True)
        return cls(solution, Reweighted(family, *(np.concatenate(p, axis=-1) for p in parts)))

    def coefficients(self, weights: Floats) -> Floats:
        """A row for each row of weights, with zeros where aliased. It is NaN if left unsettled."""
        solution = self.solution
        changes = self.reweighted.changes(weights) @ solution.inverse_root.T
        return np.asarray((solution.position + changes) @ solution.to_params.T)
