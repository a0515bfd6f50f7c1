"""Test nested fits to the same imputations against each other, as `mice::D1` does."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from formreg.base.errors import DataError, FormregError
from formreg.inference.hypotheses.wald import WaldTest, wald_test
from formreg.numerics.arrays import Floats
from formreg.results.view import View

BY_D1 = "Each step is the pooled Wald test, D1, of what the larger fit adds."


def check_pooled(views: Sequence[View[Any]]) -> None:
    """Refuse pooled fits that differ in more than their coefficients."""
    if len({len(view.imputations) for view in views}) > 1:
        raise DataError("anova_lm needs every fit to be of the same imputations.")
    if len(set(map(_all_but_terms, views))) > 1 or any(view.design.smooths for view in views):
        raise FormregError(
            "Likelihoods are not pooled, so anova_lm can test only the terms of pooled fits. Give "
            "them one family, the same random terms, offsets and options, and no smooths."
        )


def pooled_steps(views: Sequence[View[Any]]) -> pd.DataFrame:
    """A row for each fit, with the test against the one before."""
    rows = [(np.nan,) * 4]
    for one, other in pairwise(views):
        test = _step(*sorted((one, other), key=lambda view: view.rank))
        rows.append((other.rank - one.rank, test.statistic, test.df_denom or np.nan, test.pvalue))
    table = pd.DataFrame(rows, columns=["df_diff", "F", "df_denom", "Pr(>F)"])
    table.insert(0, "df_resid", [view.df_resid for view in views])
    table.attrs["notes"] = (BY_D1,)
    return table


def _all_but_terms(view: View[Any]) -> str:
    formula, options = view.design.formula, view.record.options
    others = {key: value for key, value in options.items() if not str(value).startswith("~")}
    parts = [part.argument for part in formula.parts]
    return repr((view.record.model, others, parts, formula.offsets, formula.labelling))


def _step(smaller: View[Any], larger: View[Any]) -> WaldTest:
    matrix = np.kron(np.eye(larger.family.outputs), _restrictions(smaller, larger))
    matrix = np.pad(matrix, ((0, 0), (0, larger.solved.ancillary)))
    if not len(matrix) or larger.solved.diverging[matrix.any(axis=0)].any():
        return WaldTest(np.nan, np.nan, len(matrix), None)
    return wald_test(larger.solved, matrix, np.zeros(len(matrix)), larger.df_resid)


def _restrictions(smaller: View[Any], larger: View[Any]) -> Floats:
    """The combinations of the larger fit's coefficients that the smaller one holds at zero."""
    kept = larger.predictor.aliasing.kept
    few, more = smaller.columns[smaller.predictor.aliasing.kept], larger.columns[kept]
    if few.isin(more).all():
        return np.asarray(np.eye(len(kept))[kept][~more.isin(few)])
    if larger.design.formula.parts or larger.absorbed:
        raise DataError("For these models, the larger formula must have each term of the smaller.")
    # As for a line within a spline, the smaller's columns are mixes of the larger's.
    y, x = (
        view.imputations[0].rows("anova_lm").encoded("anova_lm").matrix()[:, flags]
        for view, flags in ((smaller, smaller.predictor.aliasing.kept), (larger, kept))
    )
    if larger.design.formula.baseline:
        y, x = y - y.mean(axis=0), x - x.mean(axis=0)
    sizes = np.linalg.norm(x, axis=0)
    mixes = np.linalg.lstsq(x / sizes, y / np.linalg.norm(y, axis=0), rcond=None)[0]
    return np.asarray(linalg.null_space(mixes.T).T * sizes @ np.eye(len(kept))[kept])
