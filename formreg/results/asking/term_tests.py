"""Test each term of a fit, or all of them at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from formreg.base import progress
from formreg.base.errors import Note
from formreg.covariance.covariance import ALWAYS_T
from formreg.design.design import Design
from formreg.design.language.algebra import part_of
from formreg.inference.hypotheses import anova, anova_tables
from formreg.inference.hypotheses.smooths import SmoothTest, leading_test, smooth_test
from formreg.inference.hypotheses.submodels import TermTest
from formreg.inference.hypotheses.wald import WaldTest, joint_test, wald_test
from formreg.numerics.arrays import Floats
from formreg.results.view import View

# What the choice of one penalty adds to the degrees of freedom of a likelihood ratio. Without it,
# three smooths of noise are significant together 12% of the time.
PENALTY_DF = 0.5
WOODS = "Each smooth has Wood's test, after all the other terms."


def term_tests(
    view: View[Any], typ: int | str, refit: bool = True
) -> tuple[pd.DataFrame, list[Note]]:
    """Without `refit`, Wald tests take the place of likelihood-ratio tests."""
    design, family, parameters = view.design, view.family, view.solved
    tests = anova.term_tests(design.layout, typ, with_intercept=family.quadratic)
    tests = _beside_smooths(design, tests)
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
    notes = anova_tables.table_notes(design, parameters, tests, found, typ)
    for name, own in smooth_tests(view).items():
        tests.append(TermTest((name,), ()))
        found.append(_as_outcome(own, covariance.scale))
    if scaled:
        residual = (view.residual_squares, view.df_resid)
        table = anova_tables.f_table(tests, found, typ, parameters, residual)
        # Random effects leave no one residual to test against, and visits not even one variance.
        if view.variance_parameters and "sum_sq" in table:
            table = table.iloc[:-1] if design.groups else table.iloc[:-1].drop(columns="sum_sq")
    elif df_denom is None:
        table = anova_tables.chi2_table(tests, found)
    else:
        table = anova_tables.wald_f_table(tests, found)
    table.attrs["notes"] = anova_tables.own_methods(found)
    table.attrs["notes"] += (WOODS,) * bool(design.smooths)
    return table, notes


def _beside_smooths(design: Design, tests: Sequence[TermTest]) -> list[TermTest]:
    """The tests of the other terms, in which every smooth stays in the model."""
    hidden = {at for smooth in design.smooths for at in smooth.columns}
    own = {term for term, span in design.layout.terms.items() if hidden.intersection(span)}
    return [
        TermTest(test.term, tuple(term for term in test.absent if term not in own))
        for test in tests
        if test.term not in own
    ]


def _as_outcome(own: SmoothTest, scale: float) -> anova.Outcome:
    chi2 = own.statistic * (1 if own.df_denom is None else own.df)
    test = WaldTest(own.statistic, own.p_value, own.df, own.df_denom)
    return anova.Outcome(chi2, own.df, chi2 * scale, test)


def smooth_tests(view: View[Any]) -> dict[str, SmoothTest]:
    """The test of each smooth, by its name."""
    df_resid = None if view.covariance.df is None else view.df_resid
    return {own.name: smooth_test(view.solved, own, df_resid) for own in view.design.smooths}


def uncounted_df(view: View[Any]) -> float:
    """What a likelihood ratio must count for a fit's smooths, beyond their effective df."""
    if not (smoothing := view.covariance.smoothing):
        return 0.0
    chosen = PENALTY_DF * len(view.design.coding.penalty_rows)
    return float((smoothing.test_df - smoothing.edf).sum() + chosen)


def model_df(view: View[Any], df_model: float) -> float:
    """The degrees of freedom of the likelihood ratio against the null model."""
    return max(df_model + uncounted_df(view), 1) if view.design.smooths else df_model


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
    df_resid = view.df_resid if use_f else None
    if view.design.smooths:
        return leading_test(view.solved, matrix, df_resid)
    return wald_test(view.solved, matrix, np.zeros(len(matrix)), df_resid)
