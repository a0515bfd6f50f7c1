"""Checks of any fitted distribution by its quantile residuals, which are normal if it is right.

A discrete response takes up a range of probability, and its randomised residual is a point drawn
within that range. The checks average over the draw exactly, so they need no seed, and the order of
the rows cannot matter. They take the estimates as known, which makes their tests cautious.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import special

from formreg.base.errors import DataError
from formreg.design.rows import DesignRows
from formreg.families.distribution import is_whole
from formreg.families.family import Family
from formreg.inference.diagnostics.linear import LEVEL, Finding
from formreg.inference.diagnostics.zeros import zero_sums, zeros_finding
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.rows import Batch
from formreg.prediction.predictor import Predictor
from formreg.prediction.simulation import trials_of

EDGE = 1e-16  # the least probability that can be told from 0 and from 1
POINT = 1e-9  # a narrower range of probability is taken as its middle
VARIANCES = np.array([2, 6, 24])  # of Hermite's polynomials of degrees 2 to 4, for a normal value
LEAST_KEPT = 0.25  # of the variance of a square, once the draw is averaged out
NOT_WHOLE = "diagnostics() needs whole counts, or whole successes out of trials."
WIDER = {
    "poisson": 'Try family="negative_binomial".',
    "binomial": 'Try family="beta_binomial".',
    "gaussian": "Look for outliers, or for a missing term.",
}


def quantile_checks(rows: DesignRows, predictor: Predictor, rank: float) -> dict[str, Finding]:
    """The uniformity, and where they have a meaning the dispersion and the zeros.

    `rank` counts the estimated coefficients.
    """
    family, response = predictor.family, predictor.response
    numeric = response.kind in ("numbers", "shares")
    summarise = partial(_sums, predictor, numeric and family.means[0] == 0)
    sums, within, zeros = rows.reduce(summarise, tag=partial(trials_of, rows.design))
    count, squares = rows.tally.observations, sums[0]
    # Each coefficient takes up about one square, so a shortfall of that size is no finding.
    sums[0] = max(squares, min(squares + rank, 0))
    chi2 = float((sums**2 / VARIANCES).sum() / count)
    found = {"Uniformity": _uniformity(chi2, len(sums))}
    if numeric:
        z = sums[0] / np.sqrt(max(2 * count - within, 2 * count * LEAST_KEPT))
        found["Dispersion"] = _dispersion(family, 1 + squares / count, z)
    if zeros is not None and zeros[1] > 0:
        found["Zeros"] = zeros_finding(family, *zeros)
    return found


def _sums(
    predictor: Predictor, with_zeros: bool, batch: Batch
) -> tuple[Floats, float, Floats | None]:
    """The polynomials' sums, the variance that the draws would add to the first, and the zeros."""
    family, linear = predictor.family, predictor.of_batch(batch)
    shares = predictor.response.kind == "shares"
    counts = predictor.response.observed(batch.y) * (batch.tags if shares else 1)
    if (family.counts or shares) and not is_whole(counts).all():
        raise DataError(NOT_WHOLE)
    limits = family.cumulative(linear, batch.y, batch.tags)
    assert limits is not None
    second, _, fourth = means = mean_polynomials(*limits)
    within = fourth + 4 * second + 2 - second**2
    sums = weighted(np.vstack([means, within]), batch.counts).sum(axis=1)
    return sums[:-1], float(sums[-1]), zero_sums(family, linear, batch) if with_zeros else None


def mean_polynomials(low: Floats, high: Floats) -> Floats:
    """(3, rows): the mean of Hermite's polynomials of a normal value between these quantiles."""
    degrees, width = np.arange(2, 5)[:, None], high - low
    start, end, middle = special.ndtri(np.clip([low, high, low + width / 2], EDGE, 1 - EDGE))
    at_start, at_end = (
        special.eval_hermitenorm(degrees - 1, z) * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
        for z in (start, end)
    )
    means = (at_start - at_end) / np.maximum(width, POINT)
    return np.asarray(np.where(width > POINT, means, special.eval_hermitenorm(degrees, middle)))


def _uniformity(chi2: float, df: int) -> Finding:
    """Neyman's smooth test, of the residuals' variance, skewness and kurtosis together."""
    p_value = float(special.chdtrc(df, chi2))
    reading = "No sign that the response follows another distribution than the family's."
    if p_value < LEVEL:
        reading = (
            "The response does not follow the family's distribution. See plot_diagnostics(), and "
            "try another family or link, or a missing term."
        )
    return chi2, df, p_value, reading


def _dispersion(family: Family, mean_square: float, z: float) -> Finding:
    p_value = float(2 * special.ndtr(-abs(z)))
    reading = "No sign that the response varies more or less than the family allows."
    if p_value < LEVEL and z > 0:
        advice = WIDER.get(family.name, "Try dispersion=, or look for a missing term.")
        reading = f"The response varies more than the family allows. {advice}"
    elif p_value < LEVEL:
        reading = "The response varies less than the family expects, so the errors are cautious."
    return mean_square, np.nan, p_value, reading
