"""Checks of a generalised linear model's variance, zeros and link, each with a plain reading."""

from __future__ import annotations

from functools import partial
from typing import cast

import numpy as np
import pandas as pd
from scipy import special

from formreg.base.errors import DataError
from formreg.covariance.solution import Solution
from formreg.covariance.validity.dispersion import OVERDISPERSED, measured_dispersion
from formreg.families.exponential import ExponentialFamily
from formreg.inference.diagnostics.linear import (
    LEVEL,
    Finding,
    condition_row,
    diagnostics_frame,
    finding_of,
    score_gain,
)
from formreg.inference.diagnostics.zeros import zero_sums, zeros_finding
from formreg.inference.hypotheses.wald import WaldTest, joint_test
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.losses import Loss
from formreg.numerics.rows import Batch
from formreg.prediction.simulation import trials_of


def glm_diagnostics(solution: Solution, scale: float, pearson_chi2: float) -> pd.DataFrame:
    """The checks that apply to the family. Their tests assume independent rows."""
    solution = solution.as_glm()
    family, response = cast(ExponentialFamily, solution.family), solution.rows.design.response
    df = solution.df_resid
    if df <= 0 or not pearson_chi2 > 0:
        raise DataError("diagnostics() needs residuals, and this fit is exact.")
    rows: dict[str, Finding] = {}
    if response.kind != "event":  # the variance of a single trial follows from its mean
        rows["Dispersion"] = _dispersion(solution, family, pearson_chi2 / df, df)
    has_trials = (
        response.kind == "shares" and response.trials and not solution.rows.tally.fractional
    )
    if family.has_likelihood and (family.counts or has_trials):
        summarise = partial(_zero_sums, family, solution.coefficients)
        sums = solution.reduce(summarise, partial(trials_of, solution.rows.design))
        rows["Zeros"] = zeros_finding(family, *sums)
    rows["RESET"] = finding_of("RESET", _reset(solution, scale))
    return diagnostics_frame(rows | {"Condition number": condition_row(solution)})


def _dispersion(
    solution: Solution, family: ExponentialFamily, dispersion: float, df: float
) -> Finding:
    if family.estimates_scale:
        return dispersion, df, np.nan, "The standard errors allow for this dispersion."
    p_value = float(special.chdtrc(df, dispersion * df))
    if p_value < LEVEL and (checked := measured_dispersion(solution).p_value) >= LEVEL:
        p_value = checked  # a few events with tiny means have inflated Pearson's statistic
    if p_value >= LEVEL:
        reading = "No sign that the response varies more than the family allows."
    elif dispersion <= OVERDISPERSED:
        reading = "The response varies a little more than the family allows, which matters little."
    else:
        advice = family.overdispersion_advice or "Use robust errors."
        reading = f"The response varies more than the family allows. {advice}"
    return dispersion, df, p_value, reading


def _zero_sums(family: ExponentialFamily, coefficients: Floats, batch: Batch) -> Floats:
    return zero_sums(family, batch.linear(coefficients), batch)


def _reset(solution: Solution, scale: float) -> WaldTest:
    """The score test of adding the square and the cube of the linear predictor, less any offset."""
    coefficients, rows = solution.coefficients, solution.rows
    centre = 0.0
    if rows.coding.constant is not None:  # centring then changes nothing, but keeps the digits
        centre = solution.reduce(partial(_linear_sum, coefficients)) / rows.weight
    summarise = partial(_curve_sums, solution.loss, coefficients, centre)
    cross, products, scores, own = solution.reduce(summarise)
    # At Firth's estimates the columns' own scores are not zero, so their share is taken out.
    scores = scores - cross.T @ solution.scores.inverse_information @ own[:, 0]
    gain, added = score_gain(solution, cross, products, scores)
    return joint_test(gain / scale, added, None)


def _linear_sum(coefficients: Floats, batch: Batch) -> float:
    return float(weighted(batch.x.times(coefficients), batch.weights).sum())


def _curve_sums(
    loss: Loss, coefficients: Floats, centre: float, batch: Batch
) -> tuple[Floats, Floats, Floats, Floats]:
    found = loss.derivatives(batch.linear(coefficients), batch.y, True)
    curves = (batch.x.times(coefficients) - centre) ** np.array([[2], [3]])
    scaled = weighted(curves, batch.weights)
    informed = scaled * found.hessian[0]
    own = batch.x.cross(weighted(found.gradient, batch.weights))
    return batch.x.cross(informed), informed @ curves.T, scaled @ found.gradient[0], own
