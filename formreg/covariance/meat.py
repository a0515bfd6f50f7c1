"""What a robust estimator gives: the middle of the sandwich, with what tests must know of it."""

from __future__ import annotations

from dataclasses import dataclass

from formreg.base.errors import Note
from formreg.covariance.covariance import Satterthwaite
from formreg.numerics.arrays import Floats


@dataclass(frozen=True)
class Meat:
    """The attributes that are not described here are those of `Covariance`.

    Attributes
    ----------
    matrix : (rank, rank) array
        The middle, in the coordinates of the covariance's root.
    plain : tuple of arrays
        The plain outer products of the scores, for each grouping, if `matrix` is not just that.
        They show which coefficients rest on one cluster.
    fitted_exactly : (rank, any) array or None
        The directions in which one cluster leaves no residual, if they are known already.
    """

    matrix: Floats
    plain: tuple[Floats, ...] = ()
    clusters: tuple[int, ...] = ()
    notes: tuple[Note, ...] = ()
    lags: int | None = None
    strata: int = 0
    design_df: float | None = None
    satterthwaite: Satterthwaite | None = None
    fitted_exactly: Floats | None = None
