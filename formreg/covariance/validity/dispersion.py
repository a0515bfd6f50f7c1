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
# A dispersion that is this much higher where the information lies makes a 5% test reject 7%.
UNEVEN = 1.2
TREND = 2.0  # the z statistic beyond which a rise in the dispersion is more than chance
METHOD = (
    "The response is overdispersed, so the errors are scaled by Pearson's dispersion, {:.3g}. "
    'cov_type="nonrobust" gives the usual ones.'
)
GROWING = "the response is overdispersed, and more so in rows with a larger mean or more trials"


class Dispersion(NamedTuple):
    """Pearson's estimate, and Farrington's, which a few events with tiny means do not inflate.

    `growing` says that it rises with the mean or the trials, so that no one factor allows for it.
    """

    pearson: float
    farrington: float
    df: float
    growing: bool = False

    @classmethod
    def of(cls, sums: Floats, df: float, separated: bool = False) -> Dispersion:
        """From the `dispersion_sums` of all the rows.

        If the fit is `separated`, the rows that it fits perfectly say nothing of the dispersion.
        """
        df = df - float(sums[2]) + 1 if separated else df
        pearson, farrington = (sums[:2] / (df if df > 0 else np.nan)).tolist()
        return cls(pearson, farrington, df, _grows(sums[3:].reshape(4, 4)))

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
    return family.fixes_variance and (response.kind == "numbers" or response.trials)


def measured_dispersion(solution: Solution, separated: bool = False) -> Dispersion:
    """The dispersion of a fit, in one pass."""
    family = cast(ExponentialFamily, solution.family)
    sums = solution.reduce(partial(_sums, family, solution.coefficients))
    return Dispersion.of(sums, solution.df_resid, separated)


@np.errstate(all="ignore")
def dispersion_sums(family: ExponentialFamily, linear: Floats, batch: Batch) -> Floats:
    """Pearson's chi-squared, the same less its linear part, and the rows at a limit of the mean.

    Then come the cross-products for `_grows`, of the other rows.
    """
    mean, residuals = family.link.mean(linear[0]), family.pearson_residuals(linear, batch.y)
    squares = weighted(residuals**2, batch.precisions)
    slopes = family.variance_gradient(mean) / np.sqrt(family.variance(mean))
    skew = np.nan_to_num(residuals * slopes, posinf=0, neginf=0)  # a mean can round to its limit
    at_limit = family.variance(mean) < 1e-6
    totals = weighted(np.array([squares, squares - skew, at_limit]), batch.counts).sum(axis=1)
    sizes = weighted(family.variance(mean), batch.precisions)
    series = np.where(at_limit, 0, [np.ones(len(mean)), squares, sizes, np.log1p(sizes)])
    return np.append(totals, weighted(series, batch.counts) @ series.T)


@np.errstate(all="ignore")
def _grows(products: Floats) -> bool:
    """Whether the squared residuals rise with the rows' sizes, by enough and by more than chance.

    The products are of 1, those squares, the sizes and their logs. A size is a count's variance.
    """
    count, means = products[0, 0], products[0] / products[0, 0]
    spread = products / count - np.outer(means, means)
    uneven = products[1, 2] / count > UNEVEN * means[1] * means[2]
    return bool(uneven and spread[1, 3] > TREND * np.sqrt(spread[1, 1] * spread[3, 3] / count))


def scaled_by(dispersion: Dispersion, classical: Covariance, use_t: bool | None) -> Covariance:
    """The covariance of a quasi family, whose tests use t."""
    df = None if use_t is False else dispersion.df
    return replace(classical, kind="pearson", scale=dispersion.pearson, df=df)


def overdispersion_note(family: ExponentialFamily, dispersion: Dispersion, errors: str) -> Note:
    """The likelihood and the predicted distributions cannot allow for it, though `errors` may."""
    advice = family.overdispersion_advice
    if dispersion.growing:  # a quasi family would not allow for that
        advice = 'The family "negative_binomial" expects it.' * (
            family.counts and not family.parameters
        )
    text = (
        f"Overdispersion: the dispersion is {dispersion.pearson:.2f}, where the family takes it to "
        f"be 1. {errors} {advice}"
    )
    return Note(DataWarning, text.strip())


def _sums(family: ExponentialFamily, coefficients: Floats, batch: Batch) -> Floats:
    return dispersion_sums(family, batch.linear(coefficients), batch)
