"""Wood's tests of 2013 that a smooth is zero, as in `mgcv::summary.gam`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from formreg.covariance.covariance import Covariance
from formreg.design.smooths import Smooth
from formreg.inference.hypotheses.wald import WaldTest, all_at_null, referred
from formreg.inference.parameters import Parameters
from formreg.numerics.arrays import Floats
from formreg.numerics.chi_squares import weighted_tail

UNINFORMED = 1e-10  # no penalty leaves so few df, unless the rows say nothing, as one row does
SLIGHT = 0.05  # a part of a degree of freedom that is not worth one more component


class SmoothTest(NamedTuple):
    """The statistic is F on about `df`, or chi-squared if there is no `df_denom`."""

    edf: float
    df: float = np.nan
    statistic: float = np.nan
    p_value: float = np.nan
    df_denom: float | None = None


class _Form(NamedTuple):
    """Equally good statistics, each a sum of χ²(1) with these `weights`, along some `axes`."""

    statistics: list[float]
    weights: Floats
    df: float
    axes: Floats


def smooth_test(parameters: Parameters, smooth: Smooth, df_resid: float | None) -> SmoothTest:
    """The test, which is by F if there is a `df_resid`."""
    covariance, smoothing = parameters.covariance, parameters.covariance.smoothing
    assert smoothing is not None
    kept = parameters.kept[smooth.columns]
    columns = smooth.columns[kept]
    edf, roots = float(smoothing.edf[columns].sum()), covariance.root[columns]
    # Along these axes of the covariance's root, the classical covariance is the identity.
    axes, triangle = np.linalg.qr(roots.T)
    untestable = covariance.undefined[columns].any() or covariance.withholds_any(axes)
    if untestable or not len(columns) or not covariance.testable or not covariance.scale > 0:
        return SmoothTest(edf)
    gaps = linalg.solve_triangular(triangle.T, parameters.values[columns], lower=True)
    middle = covariance.between(axes.T)
    if smoothing.penalties[columns].all():
        if edf < UNINFORMED:
            return SmoothTest(edf)
        form = _of_random_effect(covariance, axes, gaps, middle)
    else:
        first = np.resize(np.append(smooth.basis.first_of_mgcv(smooth.means), 0), len(kept))[kept]
        information = smoothing.information(columns)
        squares = triangle @ information @ triangle.T
        rank = min(float(smoothing.test_df[columns].sum()), len(columns))
        form = _of_rank(rank, gaps, middle, squares, triangle @ information @ first)
    tested = axes @ np.linalg.qr(form.axes)[0]
    reference = referred(covariance, 1.0, tested, tested.T, df_resid)
    factor, df_denom = reference.fvalue * reference.df_num, reference.df_denom
    p_values = [weighted_tail(factor * own, form.weights, df_denom) for own in form.statistics]
    statistic = factor * form.statistics[0] / (1 if df_denom is None else form.df)
    return SmoothTest(edf, form.df, statistic, float(np.mean(p_values)), df_denom)


def leading_test(parameters: Parameters, matrix: Floats, df_resid: float | None) -> WaldTest:
    """Wald's test that independent combinations are zero, as far as the rows inform them.

    What the penalties have fixed at zero would add degrees of freedom, and no evidence.
    """
    covariance = parameters.covariance
    axes, triangle = np.linalg.qr((matrix @ covariance.root).T)
    shares, mixes = np.linalg.eigh(axes.T @ covariance.prior @ axes)
    count = max(int(np.ceil((1 - shares**2).sum() - SLIGHT)), 1)
    leading = linalg.solve_triangular(triangle, mixes[:, :count]).T @ matrix
    return all_at_null(parameters.combinations(pd.DataFrame(), leading, np.zeros(count)), df_resid)


def _of_rank(rank: float, gaps: Floats, middle: Floats, squares: Floats, first: Floats) -> _Form:
    """Wald's test of the curve's leading components, of which the last counts only in part.

    `squares` measures the size of a curve over the rows. The sign of a component is arbitrary, and
    is set by its product with the `first` column.
    """
    variances, directions = np.linalg.eigh(middle)
    half = directions * np.sqrt(variances.clip(0))
    sizes, components = (part[..., ::-1] for part in np.linalg.eigh(half.T @ squares @ half))
    rank = max(min(rank, int((sizes > 1e-14 * sizes[0]).sum())), 1)
    whole, part, count = int(rank), rank % 1, int(np.ceil(rank))
    curves = half @ components[:, :count]
    axes = squares @ curves * np.where(first @ curves < 0, -1, 1) / sizes[:count]
    z, weights = gaps @ axes, np.ones(count)
    axes = axes[:, : round(rank)]  # a component that hardly counts must not set the clusters' df
    if not part:
        return _Form([z @ z], weights, rank, axes)
    plain = z[:whole] @ z[:whole] + part * z[-1] ** 2
    cross = np.sqrt(2 * part * (1 - part)) * z[-2] * z[-1]
    weights[-2:] = (1 + part + np.array([1, -1]) * np.sqrt(1 - part**2)) / 2
    return _Form([plain + cross, plain - cross], weights, rank, axes)


def _of_random_effect(covariance: Covariance, axes: Floats, gaps: Floats, middle: Floats) -> _Form:
    """A cyclic smooth can be penalised to nothing, so its test is that of a variance of zero."""
    varying = (middle - axes.T @ covariance.bias @ axes) / covariance.scale
    weights, directions = np.linalg.eigh(varying)
    leading = directions[:, weights >= weights.max() / 2]
    return _Form([gaps @ gaps / covariance.scale], weights.clip(0), len(gaps), leading)
