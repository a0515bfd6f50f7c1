"""Checks of a linear model's assumptions, from one pass, each with a plain reading."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from formreg.base.errors import DataError
from formreg.covariance.solution import Solution
from formreg.inference.diagnostics.collinearity import condition_numbers
from formreg.inference.hypotheses.wald import WaldTest, joint_test
from formreg.numerics.arrays import EPSILON, Floats, ratio, weighted
from formreg.numerics.blocks import Gram
from formreg.numerics.rows import Batch

Finding = tuple[float, float, float, str]  # a statistic, its df and p-value, and a reading

LEVEL = 0.05
READINGS = {
    "Breusch-Pagan": (
        "No sign that the error variance changes with the predictors.",
        "The error variance changes with the predictors. Use robust errors, such as HC3.",
    ),
    "Jarque-Bera": (
        "No sign that the errors are other than normal.",
        "The errors are not normal. That matters in small samples, and for prediction intervals.",
    ),
    "Parallel slopes": (
        "No sign that a slope differs between the cutpoints.",
        "Some slopes differ between the cutpoints. See parallel_test(), and consider mnlogit.",
    ),
    "Wu-Hausman": (
        "No sign that least squares is biased. If it is not, it is the more precise.",
        "The estimates differ from those of least squares, so the instruments are needed.",
    ),
    "Sargan": (
        "No sign that the instruments disagree. This test assumes errors of equal variance.",
        "The instruments disagree, so some may be invalid. This assumes errors of equal variance.",
    ),
    "RESET": (
        "No sign of curvature that the model misses.",
        "The model misses some curvature. Try a transform, a spline or an interaction.",
    ),
}


@dataclass(frozen=True)
class _Differences:
    """The squared differences between neighbouring values, with the values at the two ends."""

    first: float
    last: float
    squares: float

    def __add__(self, other: _Differences) -> _Differences:
        between = (other.first - self.last) ** 2
        return _Differences(self.first, other.last, self.squares + between + other.squares)


class _Sums(NamedTuple):
    powers: Floats  # of the standardised residuals, from the zeroth to the fourth
    differences: _Differences
    plain_gram: Gram  # without the precisions
    plain_cross: Floats  # with 1 and the squared residuals
    curve_cross: Floats  # with the fitted values' square and cube
    curve_products: Floats  # among those two and the residuals


def diagnostics_table(solution: Solution, ssr: float, constant: bool) -> pd.DataFrame:
    """The tests use the weighted residuals, and assume independent rows."""
    count, rank = solution.rows.tally.observations, solution.basis.rank - solution.shrunk
    # The position's length is the root mean square of the fitted values.
    rounding = (4 * EPSILON * np.linalg.norm(solution.position)) ** 2 * solution.rows.weight
    if count <= rank or ssr <= rounding:
        raise DataError("diagnostics() needs residuals, and this fit is exact.")
    centre = solution.rows.design.response.centre * constant
    sigma = np.sqrt(ssr / count)
    sums = solution.reduce(partial(_sums, solution.coefficients, centre, sigma))
    rows = {
        "Breusch-Pagan": _unequal_variance(solution, sums, constant),
        "Jarque-Bera": finding_of("Jarque-Bera", _jarque_bera(sums.powers)),
        "Durbin-Watson": _durbin_watson(sums.differences.squares / sums.powers[2], count),
        "RESET": finding_of("RESET", _reset(solution, sums)),
        "Condition number": condition_row(solution),
    }
    return diagnostics_frame(rows)


def diagnostics_frame(rows: Mapping[str, Finding]) -> pd.DataFrame:
    """The findings as the table that `diagnostics()` gives."""
    return pd.DataFrame(list(rows.values()), list(rows), ["statistic", "df", "p_value", "reading"])


def _sums(coefficients: Floats, centre: float, sigma: float, batch: Batch) -> _Sums:
    fitted, weights = batch.linear(coefficients)[0], batch.precisions
    plain, curve = (batch.y - fitted) / sigma, (fitted - centre) / sigma
    residuals = weighted(plain, None if weights is None else np.sqrt(weights))
    powers = weighted(np.vander(residuals, 5, increasing=True).T, batch.counts)
    extra = np.stack([curve**2, curve**2 * curve, plain])
    scaled = weighted(extra, batch.weights)
    return _Sums(
        powers.sum(axis=1),
        _Differences(residuals[0], residuals[-1], float((np.diff(residuals) ** 2).sum())),
        batch.x.gram(batch.counts),
        batch.x.cross(powers[[0, 2]]),
        batch.x.cross(scaled[:2]),
        scaled @ extra.T,
    )


def _unequal_variance(solution: Solution, sums: _Sums, constant: bool) -> Finding:
    """Koenker's Breusch-Pagan test: n R² of the squared residuals on the columns and a constant."""
    count, mean = sums.powers[0], sums.powers[2] / sums.powers[0]
    spread, df = sums.powers[4] / count - mean**2, solution.basis.rank - constant
    if spread <= 1e-12 or not df:
        return finding_of("Breusch-Pagan", joint_test(0, 0, None))
    totals, cross = solution.basis.cross(sums.plain_cross).T
    gram = solution.basis.gram(sums.plain_gram) - np.outer(totals, totals) / count
    if solution.penalties is not None:  # a penalty keeps columns that repeat others
        df = int(np.linalg.matrix_rank(gram, 1e-9 * count, hermitian=True))
    variances, axes = (part[..., len(gram) - df :] for part in np.linalg.eigh(gram))
    # Along each axis of the columns, these are standard normal if the variance is constant.
    scores = (cross - mean * totals) @ axes / np.sqrt(variances * spread)
    finding = finding_of("Breusch-Pagan", joint_test(scores @ scores, df, None))
    fitted = np.ravel(solution.position) @ axes * np.sqrt(variances)
    return *finding[:3], _growth_reading(scores, fitted) or finding[3]


def _growth_reading(scores: Floats, fitted: Floats) -> str | None:
    """The same test along the fitted values alone, which can find what that of all axes misses."""
    score = float(ratio(scores @ fitted, np.linalg.norm(fitted)))
    p_value = joint_test(score**2, 1, None).pvalue
    if not (score > 0 and p_value < LEVEL):
        return None
    return (
        f"The error variance grows with the fitted values (for those alone, p = {p_value:.2g}). "
        "Try the log, root or reciprocal of a positive response, or use robust errors, such as HC3."
    )


def _jarque_bera(powers: Floats) -> WaldTest:
    count, (mean, second, third, fourth) = powers[0], powers[1:] / powers[0]
    variance = second - mean**2
    if variance < 1e-12:
        return joint_test(0, 0, None)
    skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
    return joint_test(count / 6 * (skewness**2 + (kurtosis - 3) ** 2 / 4), 2, None)


def _reset(solution: Solution, sums: _Sums) -> WaldTest:
    """The F test of adding the square and the cube of the fitted values."""
    products = sums.curve_products
    gain, added = score_gain(solution, sums.curve_cross, products[:2, :2], products[2, :2])
    df = sums.powers[0] - solution.basis.rank - added
    return joint_test(gain / max(products[2, 2] - gain, 1e-300) * df, added * (df > 0), df)


def score_gain(
    solution: Solution, cross: Floats, products: Floats, scores: Floats
) -> tuple[float, int]:
    """The score statistic at scale 1 for adding some columns, and how many of them are new.

    It takes their weighted products with a working block, with each other, and with the residuals.
    """
    if solution.penalties is not None:  # the residuals still hold some of the fitted values
        return 0.0, 0
    sizes = np.sqrt(products.diagonal()) + 1e-150
    shares = solution.inverse_root.T @ solution.basis.cross(cross) / sizes
    variances, axes = np.linalg.eigh(products / sizes / sizes[:, None] - shares.T @ shares)
    new = variances > 1e-11
    return float(((scores / sizes @ axes[:, new]) ** 2 / variances[new]).sum()), int(new.sum())


def finding_of(name: str, test: WaldTest) -> Finding:
    """The finding of one of the tests in `READINGS`."""
    reading = READINGS[name][test.pvalue < LEVEL]
    reading = "This test does not apply to this model." if np.isnan(test.pvalue) else reading
    return test.statistic, test.df_num, test.pvalue, reading


def _durbin_watson(statistic: float, count: float) -> Finding:
    reading = "No sign that neighbouring rows have related errors."
    # Its standard deviation is about 2 / √n, and a correlation under 0.05 hardly matters.
    if abs(statistic - 2) > max(4 / np.sqrt(count), 0.1):
        how = "alike" if statistic < 2 else "opposite"
        reading = (
            f"Neighbouring rows have {how} errors. That matters if the rows' order has meaning."
        )
    return statistic, np.nan, np.nan, reading


def condition_row(solution: Solution) -> Finding:
    """The condition number of the weighted design. Of a smooth, only the straight part counts."""
    kept, free = solution.basis.aliasing.kept, ~solution.rows.coding.penalised
    root = solution.basis.to_params[np.ix_(kept & free, free[kept])]
    given, scaled = condition_numbers(root) if root.size else (1.0, 1.0)
    verdict = "so some columns, the intercept included, overlap strongly. See vif()."
    verdict = verdict if scaled > 30 else "so the columns are well apart."
    reading = f"This depends on the units. Without them it is {scaled:.3g}, {verdict}"
    return given, np.nan, np.nan, reading
