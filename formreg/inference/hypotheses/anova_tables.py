"""The tables of term tests, with the remarks and warnings that go with them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import (
    CollinearityWarning,
    ConvergenceWarning,
    DataWarning,
    Note,
    SeparationWarning,
    listed,
)
from formreg.covariance.covariance import Covariance
from formreg.design.design import Design
from formreg.design.language.algebra import Term
from formreg.design.layout import Layout, term_name
from formreg.design.values.factors import Categorical
from formreg.inference.hypotheses.anova import TYPES, Outcome, count_flagged
from formreg.inference.hypotheses.submodels import TermTest
from formreg.inference.hypotheses.wald import methods_of, singular_text
from formreg.inference.parameters import Parameters
from formreg.numerics.arrays import ratio

TYPE_MEANINGS = {
    1: "after those above it",
    2: "after all that do not contain it",
    3: "after all the others",
}


def f_table(
    tests: Sequence[TermTest],
    found: Sequence[Outcome],
    typ: Any,
    parameters: Parameters,
    residual: tuple[float, float],
) -> pd.DataFrame:
    """The table of F tests, given the sum of squared Pearson residuals and degrees of freedom."""
    covariance, rows = parameters.covariance, []
    for chi2, df, squares, test in found:
        squares = squares if covariance.meat is None else chi2 * covariance.scale
        rows.append((squares, float(df), test.statistic, test.pvalue))
    index = [*(term_name(test.term) for test in tests), "Residual"]
    table = pd.DataFrame(
        [*rows, (*residual, np.nan, np.nan)], index, ["sum_sq", "df", "F", "PR(>F)"]
    )
    if TYPES[typ] == 1:
        table["mean_sq"] = ratio(table["sum_sq"].to_numpy(), table["df"].to_numpy())
        table = table[["df", "sum_sq", "mean_sq", "F", "PR(>F)"]]
    own_df = covariance.satterthwaite or own_methods(found)
    return table.join(wald_f_table(tests, found)["df_denom"]) if own_df else table


def wald_f_table(tests: Sequence[TermTest], found: Sequence[Outcome]) -> pd.DataFrame:
    """A row of `F`, `df`, `PR(>F)` and `df_denom` for each term."""
    outcomes = [outcome.test for outcome in found]
    rows = [(test.statistic, float(test.df_num), test.pvalue, test.df_denom) for test in outcomes]
    index = [term_name(test.term) for test in tests]
    return pd.DataFrame(rows, index, ["F", "df", "PR(>F)", "df_denom"])


def chi2_table(tests: Sequence[TermTest], found: Sequence[Outcome]) -> pd.DataFrame:
    """A row of `chi2`, `df` and `PR(>chi2)` for each term."""
    rows = [(chi2 if df else np.nan, float(df), test.pvalue) for chi2, df, _, test in found]
    return pd.DataFrame(rows, [term_name(test.term) for test in tests], ["chi2", "df", "PR(>chi2)"])


def own_methods(found: Sequence[Outcome]) -> tuple[str, ...]:
    """The sentences about any tests that are not the usual ones."""
    return tuple(methods_of(outcome.test for outcome in found))


def table_remark(typ: Any, by_f: bool, covariance: Covariance, refits: bool) -> str:
    """A sentence that says which tests a table has."""
    kind = (
        "Wald" if covariance.robust else "F" if by_f else "Likelihood-ratio" if refits else "Wald"
    )
    remark = f"{kind} tests of type {TYPES[typ]}: each term {TYPE_MEANINGS[TYPES[typ]]}."
    return remark + f" Covariance: {covariance.kind}." * covariance.robust


def deviance_wording(by_ratio: bool) -> tuple[dict[str, str], str]:
    """The headings of an F table whose `sum_sq` is no sum of squares, and a remark on them."""
    name = "Deviance" if by_ratio else "Wald χ² × dispersion"
    remark = "The residual row has Pearson's chi-squared, which gives the dispersion."
    return {"sum_sq": name, "mean_sq": f"{name} / df"}, remark


def table_notes(
    design: Design,
    parameters: Parameters,
    tests: Sequence[TermTest],
    found: Sequence[Outcome],
    typ: Any,
) -> list[Note]:
    """Warnings about the tests that mean less than they seem to."""
    layout, notes = design.layout, []
    if TYPES[typ] == 3 and (factors := _uncentred_in_interactions(design)):
        text = (
            f"Type 3 tests of the lower-order terms hold only at the reference level of "
            f"{listed(factors)}. Use sum-to-zero contrasts, as in C(x, Sum), or typ=2."
        )
        notes.append(Note(DataWarning, text))
    outcomes = [(t.term, own.test.statistic, own.df) for t, own in zip(tests, found, strict=True)]
    kept = partial(count_flagged, layout, parameters, parameters.kept)
    if short := [term for term, _, df in outcomes if df < max(kept(term), 1)]:
        text = f"Aliasing leaves {listed(map(term_name, short))} not estimable, in part or whole."
        notes.append(Note(CollinearityWarning, text))
    failed = [term for term, chi2, df in outcomes if df and np.isnan(chi2)]
    return notes + _failure_notes(layout, parameters, failed)


def _failure_notes(layout: Layout, parameters: Parameters, failed: Sequence[Term]) -> list[Note]:
    """Why these terms have no statistic."""
    covariance, notes = parameters.covariance, []
    diverging = [t for t in failed if count_flagged(layout, parameters, parameters.diverging, t)]
    if (
        covariance.meat is None
        and not covariance.cause
        and not (diverging and covariance.smoothing)
    ):
        text = f"A submodel did not converge, so {listed(map(term_name, failed))} is NaN."
        # Least squares fails only with no residual variance, which its summary reports.
        return [Note(ConvergenceWarning, text)] if failed and covariance.scale > 0 else []
    if diverging:
        text = f"Under separation, {listed(map(term_name, diverging))} has no Wald test."
        notes.append(Note(SeparationWarning, text))
    if singular := [term_name(term) for term in failed if term not in diverging]:
        notes.append(Note(DataWarning, singular_text(covariance, listed(singular))))
    return notes


def _uncentred_in_interactions(design: Design) -> list[str]:
    smooths = {smooth.term for smooth in design.smooths}
    terms = {frozenset(term) for term in design.layout.terms if term not in smooths}
    crossed = {n for term in terms if len(term) > 1 for n in term if term - {n} in terms}
    return [
        name
        for name, factor in design.factors.items()
        if name in crossed and isinstance(factor, Categorical)
        if factor.reduced.matrix is None or np.abs(factor.reduced.matrix.sum(axis=0)).max() > 1e-8
    ]
