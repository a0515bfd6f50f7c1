"""The whole design in memory, for fits that depend on the order of the residuals.

No small summary of the rows gives a median, so these fits gather the rows from any source.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from formreg.base.errors import DataError, Note
from formreg.covariance.covariance import Covariance
from formreg.covariance.scores import Differentiate, Scores
from formreg.covariance.validity.valid import Chosen, OwnErrors
from formreg.design.rows import DesignRows
from formreg.families.distributions.gaussian import Gaussian
from formreg.families.family import Family
from formreg.families.links import IDENTITY
from formreg.families.location import Location
from formreg.fitting.fit import Fit
from formreg.fitting.least_squares import Squares, ordinary_least_squares
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.matrix.basis import Basis
from formreg.numerics.quantiles import quantile
from formreg.numerics.rows import MOST_HELD_CELLS, Batch
from formreg.prediction.predictor import Predictor

Details = TypeVar("Details")


@dataclass(frozen=True)
class Frame:
    """A fit's `coordinates`, with what leads to them from a working block. It holds no rows.

    `size` is that of a typical response, less the `centre`.
    """

    basis: Basis
    to_root: Floats
    coordinates: Floats
    centre: float
    size: float

    def residuals(self, x: Floats, y: Floats) -> Floats:
        """Those of rows as `Held` has them. One that is only rounding error is exactly zero."""
        residuals = y - self.coordinates @ x
        return np.where(np.abs(residuals) > 1e-11 * (np.abs(y) + self.size), residuals, 0)

    def scores(self, rows: DesignRows, derivatives: Differentiate) -> Scores:
        """The scores of a fit whose rows have these derivatives."""
        return Scores.of(rows, self.basis, Location(IDENTITY), derivatives)


@dataclass(frozen=True)
class Held:
    """The rows in the coordinates of their least-squares fit, `start`.

    Attributes
    ----------
    x : (rank, rows) array
        Orthonormal under the weights. `to_params` turns its coordinates into coefficients.
    y : (rows,) array
        The response less the offset and the `centre`, which is its median if there is a constant.
    precisions, counts : (rows,) array or None
        The weights and the frequency weights.
    """

    rows: DesignRows
    start: Fit[Squares]
    to_params: Floats
    x: Floats
    y: Floats
    centre: float
    precisions: Floats | None
    counts: Floats | None

    @classmethod
    def of(cls, rows: DesignRows, model: str) -> Held:
        if rows.size * rows.coding.width > MOST_HELD_CELLS:
            raise DataError(
                f"{model} holds its design in memory, and {rows.size:,} rows by "
                f"{rows.coding.width:,} columns are over its limit of {MOST_HELD_CELLS:,} cells. "
                "Fit a sample of the rows, or fewer terms."
            )
        start = ordinary_least_squares(Gaussian(IDENTITY), "normal", rows)
        assert start.solution is not None and start.covariance is not None
        parts = start.solution.reduce(partial(_gathered, start.solution.to_root))
        x, y, precisions, counts = (
            None if each[0] is None else np.concatenate(each, axis=-1)
            for each in zip(*parts, strict=True)
        )
        assert x is not None and y is not None
        centre = 0.0 if start.details.constant is None else quantile(y, 0.5, counts)
        return cls(rows, start, start.covariance.root, x, y - centre, centre, precisions, counts)

    @property
    def nobs(self) -> float:
        return self.rows.tally.observations

    @property
    def df_resid(self) -> float:
        return self.nobs - len(self.x)

    @property
    def has_constant(self) -> bool:
        return self.start.details.constant is not None

    def mean(self, values: Floats) -> float:
        """The mean over the observations."""
        return float(weighted(values, self.counts).sum() / self.nobs)

    def gram(self, x: Floats, weights: Floats | None = None) -> Floats:
        """X′WX over the observations."""
        return np.asarray(weighted(weighted(x, weights), self.counts) @ x.T)

    def coefficients(self, coordinates: Floats) -> Floats:
        """The design's coefficients."""
        constant = self.start.details.constant
        level = 0 if constant is None else self.centre * constant
        return np.asarray(self.to_params @ coordinates + level)

    def covariance(self, kind: str, matrix: Floats | None, df: float | None) -> Covariance:
        """The covariance from that of the coordinates, which is None if it cannot be estimated."""
        aliased = ~self.start.predictor.aliasing.kept
        return Covariance(
            self.to_params, np.nan if matrix is None else 1.0, aliased, df, kind, matrix
        )

    def frame(self, coordinates: Floats) -> Frame:
        """What a later pass over the rows needs of the fit at these coordinates."""
        solution = self.start.solution
        assert solution is not None
        size = float(np.median(np.abs(self.y[:: len(self.y) // 1000 + 1])))
        return Frame(solution.basis, solution.to_root, coordinates, self.centre, size)

    def fit(
        self,
        family: Family,
        coordinates: Floats,
        details: Details,
        notes: list[Note],
        usual: Chosen,
        scores: Callable[[DesignRows], Scores],
    ) -> Fit[Details]:
        """The fit at these coordinates, with its `usual` errors. It keeps none of the rows."""
        coefficients, aliasing = self.coefficients(coordinates), self.start.predictor.aliasing
        predictor = Predictor(self.rows.design, family, coefficients[:, None], aliasing)
        plain = self.covariance("nonrobust", np.eye(len(self.x)), None).classical
        errors = OwnErrors.fixed(usual, self.df_resid, scores)
        fit = Fit(predictor, details, (*self.start.notes, *notes), plain, errors=errors)
        return fit.with_chosen(*usual)


def _gathered(to_root: Floats, batch: Batch) -> list[tuple[Floats | None, ...]]:
    return [(batch.x.times(to_root), batch.target, batch.precisions, batch.counts)]
