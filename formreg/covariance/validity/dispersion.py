"""Whether counts or trials vary more than their family allows, and errors that allow for it."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np
from scipy import special

from formreg.base.errors import DataWarning, Note
from formreg.covariance.covariance import Covariance
from formreg.covariance.solution import Solution
from formreg.design.response import Response
from formreg.families.exponential import ExponentialFamily
from formreg.families.family import Family
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.rows import Batch

OVERDISPERSED = 1.25  # a dispersion that makes standard errors a tenth too small
LEVEL = 0.01
METHOD = (
    "The response is overdispersed, so the errors are scaled by Pearson's dispersion, {:.3g}. "
    'cov_type="nonrobust" gives the usual ones.'
)


class Dispersion(NamedTuple):
    """Pearson's estimate, and Farrington's, which a few events with tiny means do not inflate."""

    pearson: float
    farrington: float
    df: float

    @classmethod
    def of(cls, sums: Floats, df: float, separated: bool = False) -> Dispersion:
        """From the `dispersion_sums` of all the rows.

        If the fit is `separated`, the rows that it fits perfectly say nothing of the dispersion.
        """
        df = df - float(sums[2]) + 1 if separated else df
        pearson, farrington = (sums[:2] / (df if df > 0 else np.nan)).tolist()
        return cls(pearson, farrington, df)

    @property
    def p_value(self) -> float:
        """That of the test that the dispersion is no more than 1."""
        return float(special.chdtrc(self.df, max(min(self[:2]), 0) * self.df))

    @property
    def excessive(self) -> bool:
        """Whether it is above 1 by enough to matter, and by more than chance."""
        return min(self[:2]) > OVERDISPERSED and self.p_value < LEVEL


def can_be_overdispersed(family: Family, response: Response) -> bool:
    """Whether the model fixes a variance that the data can contradict, as single events can't."""
    fixed = isinstance(family, ExponentialFamily) and family.fixes_variance
    return fixed and (response.kind == "numbers" or response.trials)


def measured_dispersion(solution: Solution, separated: bool = False) -> Dispersion:
    """The dispersion of a fit, in one pass."""
    family = cast(ExponentialFamily, solution.family)
    sums = solution.reduce(partial(_sums, family, solution.coefficients))
    return Dispersion.of(sums, solution.df_resid, separated)


@np.errstate(all="ignore")
def dispersion_sums(family: ExponentialFamily, linear: Floats, batch: Batch) -> Floats:
    """Pearson's chi-squared, the same less its linear part, and the rows at a limit of the mean."""
    mean, residuals = family.link.mean(linear[0]), family.pearson_residuals(linear, batch.y)
    squares = weighted(residuals**2, batch.precisions)
    slopes = family.variance_gradient(mean) / np.sqrt(family.variance(mean))
    skew = np.nan_to_num(residuals * slopes, posinf=0, neginf=0)  # a mean can round to its limit
    series = np.array([squares, squares - skew, family.variance(mean) < 1e-6])
    return np.asarray(weighted(series, batch.counts).sum(axis=1))


def scaled_by(dispersion: Dispersion, classical: Covariance, use_t: bool | None) -> Covariance:
    """The covariance of a quasi family, whose tests use t."""
    df = None if use_t is False else dispersion.df
    return replace(classical, kind="pearson", scale=dispersion.pearson, df=df)


def overdispersion_note(family: ExponentialFamily, dispersion: Dispersion) -> Note:
    """The errors allow for it, but the likelihood and the predicted distributions cannot."""
    text = (
        f"Overdispersion: the dispersion is {dispersion.pearson:.2f}, where the family takes it to "
        f"be 1. The standard errors allow for that. {family.overdispersion_advice}"
    )
    return Note(DataWarning, text.strip())


def _sums(family: ExponentialFamily, coefficients: Floats, batch: Batch) -> Floats:
    return dispersion_sums(family, batch.linear(coefficients), batch)
