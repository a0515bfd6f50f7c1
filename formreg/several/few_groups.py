"""What replaces a likelihood ratio on few groups. `pairs` has each step's smaller fit first."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from formreg.base.errors import DataWarning, Note, warn
from formreg.inference.hypotheses.wald import WaldTest, wald_test
from formreg.models.repeated.nesting import corrected_ratio, rests_on_few_subjects
from formreg.results.labels import column_labels
from formreg.results.view import view_of

# On fewer degrees of freedom between groups, a likelihood ratio rejects over 8% at the 5% level.
LEAST_DF = 12


def with_few_groups(table: pd.DataFrame, pairs: Sequence[Sequence[Any]]) -> pd.DataFrame:
    """Where a step's fixed terms rest on few groups, F takes the likelihood ratio's place."""
    for step, (smaller, larger) in enumerate(pairs, 1):
        test = _added_columns_test(smaller, larger)
        if test is None or test.df_denom is None or not test.df_denom < _least_df(larger, test):
            continue
        table.loc[step, ["chi2", "PR(>chi2)"]] = np.nan
        text = (
            f"The fixed terms that {larger.formula!r} adds rest on few groups, where the "
            "likelihood ratio rejects too often. "
        )
        if test.df_num == abs(table["df_diff"][step]):
            table.loc[step, ["F", "df_denom", "Pr(>F)"]] = (
                test.statistic,
                test.df_denom,
                test.pvalue,
            )
            table.attrs["notes"] = (*table.attrs.get("notes", ()), text + "They are tested by F.")
        else:
            warn(Note(DataWarning, text + "So it is NaN. Use anova() or wald_test() on that fit."))
    return table


def with_few_subjects(table: pd.DataFrame, pairs: Sequence[Sequence[Any]]) -> pd.DataFrame:
    """Where a step's covariance of visits rests on few subjects, its ratio is corrected."""
    for step, pair in enumerate(pairs, 1):
        smaller, larger = map(view_of, pair)
        if np.isnan(table["chi2"][step]) or not rests_on_few_subjects(smaller, larger):
            continue
        text = f"Row {step} tests a covariance on too few subjects for the plain ratio. "
        if smaller.rank == larger.rank:
            chi2 = corrected_ratio(smaller, larger)
            p_value = special.chdtrc(abs(table["df_diff"][step]), chi2)
            table.loc[step, ["chi2", "PR(>chi2)"]] = chi2, p_value
            text += "So its ratio is by REML, with Bartlett's correction if that is unstructured."
            table.attrs["notes"] = (*table.attrs.get("notes", ()), text)
        else:
            table.loc[step, ["chi2", "PR(>chi2)"]] = np.nan
            warn(Note(DataWarning, text + "So it is NaN. Change the terms in a step of their own."))
    return table


def _least_df(fit: Any, test: WaldTest) -> float:
    """With a covariance of visits, the ratio needs more subjects the more columns it tests."""
    return LEAST_DF * (1 if view_of(fit).design.groups else test.df_num + 2)


def _added_columns_test(smaller: Any, larger: Any) -> WaldTest | None:
    """The test of the columns that only a larger mixed model has, if it has any."""
    if not (view_of(larger).variance_parameters and larger.use_t):
        return None
    # Maximum likelihood makes the variances too small where the groups are few.
    if min((groups.size for groups in view_of(larger).design.groups), default=0) < 3 * LEAST_DF:
        larger = view_of(larger).refitted(reml=True) or larger
    parameters, before = view_of(larger).reported, view_of(smaller)
    # Cutpoints, and the intercepts of other parts, are no fixed terms.
    terms = [x.name for x in column_labels(view_of(larger).design) if x.parts or not x.part]
    added = parameters.kept & np.isin(parameters.terms, list(set(terms) - set(before.columns)))
    more = view_of(larger).predictor.aliasing.kept.sum() > before.predictor.aliasing.kept.sum()
    if not (more and added.any()):
        return None
    matrix = np.eye(len(added))[added]
    return wald_test(parameters, matrix, np.zeros(len(matrix)), larger.df_resid)
