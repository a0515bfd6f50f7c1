"""Test each term of a fit, or all of them at once."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from formreg.base import progress
from formreg.base.errors import Note
from formreg.covariance.covariance import ALWAYS_T
from formreg.design.language.algebra import part_of
from formreg.inference.hypotheses import anova, anova_tables
from formreg.inference.hypotheses.smooths import SmoothTest, smooth_test
from formreg.inference.hypotheses.wald import WaldTest, joint_test, wald_test
from formreg.numerics.arrays import Floats
from formreg.results.view import View


def term_tests(
    view: View[Any], typ: int | str, refit: bool = True
) -> tuple[pd.DataFrame, list[Note]]:
    """Without `refit`, Wald tests take the place of likelihood-ratio tests."""
    design, family, parameters = view.design, view.family, view.solved
    tests = anova.term_tests(design.layout, typ, with_intercept=family.quadratic)
    covariance, scaled = parameters.covariance, family.estimates_scale and view.has_likelihood
    own_df = covariance.kind in ALWAYS_T or covariance.satterthwaite or not view.has_likelihood
    df_denom = view.df_resid if scaled or (covariance.df is not None and own_df) else None
    if refit and view.refits and not (family.quadratic or covariance.robust):
        solution = view.optimum("A likelihood-ratio test")
        scale = covariance.scale if covariance.testable else np.nan
        with progress.showing("term tests"):
            found = anova.ratio_tests(solution, scale, tests, df_denom)
    else:
        found = anova.wald_tests(design.layout, parameters, tests, df_denom)
    if scaled:
        residual = (view.residual_squares, view.df_resid)
        table = anova_tables.f_table(tests, found, typ, parameters, residual)
        # Random effects leave no one residual that the terms are tested against.
        table = table.iloc[:-1] if view.variance_parameters and "sum_sq" in table else table
    elif df_denom is None:
        table = anova_tables.chi2_table(tests, found)
    else:
        table = anova_tables.wald_f_table(tests, found)
    table.attrs["notes"] = anova_tables.own_methods(found)
    return table, anova_tables.table_notes(design, parameters, tests, found, typ)


def smooth_tests(view: View[Any]) -> dict[str, SmoothTest]:
    """The test of each smooth, by its name."""
    df_resid = None if view.covariance.df is None else view.df_resid
    return {own.name: smooth_test(view.solved, own, df_resid) for own in view.design.smooths}


def model_test(view: View[Any], constant: Floats | None, use_f: bool) -> WaldTest:
    """Wald's test of the hypothesis that the estimates are a multiple of `constant`."""
    aliasing = view.predictor.aliasing
    matrix: Floats = np.eye(len(aliasing.kept))
    if constant is not None:
        anchor = int(np.argmax(np.abs(constant) * aliasing.magnitude))
        matrix[:, anchor] -= constant / constant[anchor]
    # Any other part keeps its intercept, as it does in the null model.
    kept = [
        span.start for term, span in view.design.layout.terms.items() if part_of(term) and not term
    ]
    matrix[kept] = 0
    matrix = matrix[aliasing.kept & matrix.any(axis=1)]
    matrix = np.kron(np.eye(view.family.outputs), matrix)
    if not len(matrix) or view.solved.diverging.any():
        return joint_test(np.nan, len(matrix), np.nan)
    matrix = np.pad(matrix, ((0, 0), (0, view.solved.ancillary)))
    return wald_test(view.solved, matrix, np.zeros(len(matrix)), view.df_resid if use_f else None)
