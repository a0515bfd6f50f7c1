"""Tests of whole terms. Each compares two submodels, given by the terms that they drop."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from formreg.covariance.covariance import Covariance
from formreg.covariance.solution import Solution
from formreg.design.algebra import Term
from formreg.design.design import Design
from formreg.design.factors import Categorical
from formreg.design.layout import Layout, term_name
from formreg.errors import (
    CollinearityWarning,
    ConvergenceWarning,
    DataWarning,
    Note,
    SeparationWarning,
    check_choice,
    listed,
)
from formreg.inference.hypotheses import WaldTest, f_test, joint_test, singular_text, wald_statistic
from formreg.inference.parameters import Parameters
from formreg.inference.profiles import complement, least_loss
from formreg.numerics.aliasing import Aliasing
from formreg.numerics.arrays import Floats, Mask, ratio

TYPES = {1: 1, 2: 2, 3: 3, "I": 1, "II": 2, "III": 3}
TYPE_MEANINGS = {
    1: "after those above it",
    2: "after all that do not contain it",
    3: "after all the others",
}
MANY_COLUMNS = 200  # from here on, it pays to find a term's axes from the columns that it leaves


@dataclass(frozen=True)
class TermTest:
    """A term, tested in the model that lacks the `absent` terms."""

    term: Term
    absent: tuple[Term, ...]


class Outcome(NamedTuple):
    """A term's chi-squared and degrees of freedom, with its sum of squares or its deviance.

    A Wald test has its F test too, if `wald_tests` was given a `df_resid`.
    """

    chi2: float
    df: int
    squares: float
    by_f: WaldTest | None = None


def term_tests(layout: Layout, typ: Any, with_intercept: bool) -> list[TermTest]:
    """Type 1 drops the later terms, type 2 those that contain the term, and type 3 none."""
    check_choice("typ", typ, TYPES)
    terms, tests = list(layout.terms), []
    for place, term in enumerate(terms):
        containing = [other for other in terms if set(term) < set(other)] if TYPES[typ] == 2 else []
        if term or (with_intercept and TYPES[typ] == 3):
            tests.append(
                TermTest(term, tuple(terms[place + 1 :] if TYPES[typ] == 1 else containing))
            )
    return tests


def wald_tests(
    layout: Layout, parameters: Parameters, tests: Sequence[TermTest], df_resid: float | None
) -> list[Outcome]:
    """Each term's Wald test."""
    covariance, kept = parameters.covariance, parameters.kept
    # In these coordinates the information is the identity, so submodels are projections.
    sizes = np.linalg.norm(covariance.root[kept], axis=1)
    factors = linalg.lu_factor(covariance.root[kept] / sizes[:, None], check_finite=False)

    def whitened(coefficients: Floats) -> Floats:
        return np.asarray(
            linalg.lu_solve(factors, coefficients[kept] / sizes[:, None], check_finite=False)
        )

    position, found = whitened(parameters.values[:, None])[:, 0], []
    for test, inner, axes in _tested_axes(layout, parameters, tests[::-1], whitened):
        if covariance.meat is not None and inner.size:
            # As in car, the test is of what is uncorrelated with the absent terms' estimates.
            weighted_inner = inner.T @ covariance.meat
            axes = (
                axes
                - inner @ np.linalg.lstsq(weighted_inner @ inner, weighted_inner @ axes, None)[0]
            )
        gaps = axes.T @ position
        diverging = _count(layout, parameters, parameters.diverging, test.term)
        chi2 = np.nan if diverging else wald_statistic(covariance, axes, gaps)
        own = covariance.root.reshape(-1, len(parameters.terms), len(position))[
            :, layout.terms[test.term]
        ]
        by_f = (
            None
            if df_resid is None
            else f_test(covariance, chi2, axes, np.concatenate(own), df_resid)
        )
        found.append(Outcome(chi2, len(gaps), float(gaps @ gaps), by_f))
    return found[::-1]


def _tested_axes(
    layout: Layout,
    parameters: Parameters,
    tests: Sequence[TermTest],
    whitened: Callable[[Floats], Floats],
) -> Iterator[tuple[TermTest, Floats, Floats]]:
    """Each test, with the directions that dropping its absent terms sets to zero, and then the
    further directions that dropping its own term does.

    Type 1 tests are taken from the last term back, so that each can reuse the one before.
    """
    fixed = partial(_dropped, layout, parameters.aliasing, parameters.covariance.root)
    width = len(parameters.aliasing.kept)

    def large(terms: Sequence[Term]) -> bool:
        return sum(len(layout.terms[term]) for term in terms) > max(MANY_COLUMNS, width / 2)

    def free(terms: Sequence[Term]) -> Floats:
        left = _left_free(layout, parameters.aliasing, terms)
        return whitened(np.kron(np.eye(len(parameters.values) // width), left))

    gone: set[Term] = set()
    outer = fixed(())
    for test in tests:
        both = (*test.absent, test.term)
        if set(test.absent) == gone:
            inner = outer
        else:
            inner = complement(free(test.absent)) if large(test.absent) else fixed(test.absent)
        if large(test.absent):
            larger = np.linalg.qr(free(test.absent))[0]
            axes = larger @ complement(larger.T @ free(both))
        elif large(both):
            axes = complement(np.hstack([inner, free(both)]))
        elif parameters.kept.all():
            own = fixed((test.term,))
            axes = _beyond(inner, own, own.shape[1])
        else:  # a term can be estimable with the absent ones, though it is not alone
            own = fixed(both)
            axes = _beyond(inner, own, own.shape[1] - inner.shape[1])
        gone, outer = set(both), np.hstack([inner, axes])
        yield test, inner, axes


def _beyond(inner: Floats, own: Floats, df: int) -> Floats:
    """The `df` orthonormal axes that `own` adds to `inner`."""
    if not inner.size:
        return own
    for _ in range(2):  # the second round removes the rounding errors of the first
        own = own - inner @ (inner.T @ own)
    return np.asarray(np.linalg.svd(own, full_matrices=False)[0][:, :df])


def partial_eta_squared(
    layout: Layout, parameters: Parameters, typ: Any, residual: float
) -> Floats:
    """Each term's sum of squares, as a share of that plus the residual sum of squares."""
    classical = replace(parameters, _covariance=replace(parameters.covariance, meat=None))
    found = wald_tests(layout, classical, term_tests(layout, typ, with_intercept=True), None)
    squares = np.array([outcome.squares if outcome.df else np.nan for outcome in found])
    return np.asarray(ratio(squares, squares + residual))


def ratio_tests(solution: Solution, scale: float, tests: Sequence[TermTest]) -> list[Outcome]:
    """Each term's likelihood-ratio statistic, degrees of freedom and deviance, by refitting."""
    if solution.family.in_submodels is not solution.family:
        solution = solution.as_glm()
    layout, to_params = solution.rows.design.layout, solution.to_params
    aliasing = solution.basis.aliasing.padded(len(solution.family.ancillary))
    fitted: dict[frozenset[Term], tuple[float, int]] = {}

    def submodel(terms: Sequence[Term]) -> tuple[float, int]:
        if (key := frozenset(terms)) not in fitted:
            fixed = _dropped(layout, aliasing, to_params, terms)
            fitted[key] = least_loss(solution, fixed), fixed.shape[1]
        return fitted[key]

    found = []
    for test in tests:
        larger, smaller = submodel(test.absent), submodel((*test.absent, test.term))
        deviance = float(2 * solution.weight * np.maximum(smaller[0] - larger[0], 0.0))
        found.append(Outcome(deviance / scale, smaller[1] - larger[1], deviance))
    return found


def f_table(
    tests: Sequence[TermTest],
    found: Sequence[Outcome],
    typ: Any,
    parameters: Parameters,
    residual: tuple[float, float],
) -> pd.DataFrame:
    """The table of F tests, given the sum of squared Pearson residuals and degrees of freedom."""
    covariance, rows = parameters.covariance, []
    for chi2, df, squares, by_f in found:
        test = by_f or joint_test(chi2, df, residual[1])
        squares = squares if covariance.meat is None else chi2 * covariance.scale
        rows.append((squares, float(df), test.statistic, test.pvalue))
    index = [*(term_name(test.term) for test in tests), "Residual"]
    table = pd.DataFrame(
        [*rows, (*residual, np.nan, np.nan)], index, ["sum_sq", "df", "F", "PR(>F)"]
    )
    if TYPES[typ] == 1:
        table["mean_sq"] = ratio(table["sum_sq"].to_numpy(), table["df"].to_numpy())
        table = table[["df", "sum_sq", "mean_sq", "F", "PR(>F)"]]
    return table.join(wald_f_table(tests, found)["df_denom"]) if covariance.satterthwaite else table


def wald_f_table(tests: Sequence[TermTest], found: Sequence[Outcome]) -> pd.DataFrame:
    """A row of `F`, `df`, `PR(>F)` and `df_denom` for each term."""
    outcomes = [outcome.by_f for outcome in found if outcome.by_f]
    rows = [(test.statistic, float(test.df_num), test.pvalue, test.df_denom) for test in outcomes]
    index = [term_name(test.term) for test in tests]
    return pd.DataFrame(rows, index, ["F", "df", "PR(>F)", "df_denom"])


def chi2_table(tests: Sequence[TermTest], found: Sequence[Outcome]) -> pd.DataFrame:
    """A row of `chi2`, `df` and `PR(>chi2)` for each term."""
    outcomes = [joint_test(chi2, df, None) for chi2, df, *_ in found]
    rows = [(test.statistic, float(test.df_num), test.pvalue) for test in outcomes]
    return pd.DataFrame(rows, [term_name(test.term) for test in tests], ["chi2", "df", "PR(>chi2)"])


def table_remark(typ: Any, by_f: bool, covariance: Covariance, refits: bool) -> str:
    """A sentence that says which tests a table has."""
    kind = (
        "Wald" if covariance.robust else "F" if by_f else "Likelihood-ratio" if refits else "Wald"
    )
    remark = f"{kind} tests of type {TYPES[typ]}: each term {TYPE_MEANINGS[TYPES[typ]]}."
    return remark + f" Covariance: {covariance.kind}." * covariance.robust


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
    written = sorted((term for term in design.formula.terms if term), key=len)
    if TYPES[typ] == 1 and (tested := [test.term for test in tests]) not in (
        written,
        [t for t in design.formula.terms if t],
    ):
        text = (
            f"Type 1 tests add the terms in patsy's order, which is not the order written: "
            f"{listed(map(term_name, tested), 12)}. For another order, pass nested fits to "
            "anova_lm."
        )
        notes.append(Note(DataWarning, text))
    outcomes = [
        (test.term, by_f.statistic if by_f else chi2, df)
        for test, (chi2, df, _, by_f) in zip(tests, found, strict=True)
    ]
    kept = partial(_count, layout, parameters, parameters.kept)
    if short := [term for term, _, df in outcomes if df < max(kept(term), 1)]:
        text = f"Aliasing leaves {listed(map(term_name, short))} not estimable, in part or whole."
        notes.append(Note(CollinearityWarning, text))
    failed = [term for term, chi2, df in outcomes if df and np.isnan(chi2)]
    return notes + _failure_notes(layout, parameters, failed)


def _failure_notes(layout: Layout, parameters: Parameters, failed: Sequence[Term]) -> list[Note]:
    """Why these terms have no statistic."""
    covariance, notes = parameters.covariance, []
    if covariance.meat is None:
        text = f"A submodel did not converge, so {listed(map(term_name, failed))} is NaN."
        # Least squares fails only with no residual variance, which its summary reports.
        return [Note(ConvergenceWarning, text)] if failed and covariance.scale > 0 else []
    if diverging := [t for t in failed if _count(layout, parameters, parameters.diverging, t)]:
        text = f"Under separation, {listed(map(term_name, diverging))} has no Wald test."
        notes.append(Note(SeparationWarning, text))
    if singular := [term_name(term) for term in failed if term not in diverging]:
        notes.append(Note(DataWarning, singular_text(covariance, listed(singular))))
    return notes


def _count(layout: Layout, parameters: Parameters, flags: Mask, term: Term) -> int:
    """How many of a term's coefficients are flagged, over all classes."""
    return int(flags.reshape(-1, len(parameters.terms))[:, layout.terms[term]].sum())


def _uncentred_in_interactions(design: Design) -> list[str]:
    terms = {frozenset(term) for term in design.layout.terms}
    crossed = {n for term in terms if len(term) > 1 for n in term if term - {n} in terms}
    return [
        name
        for name, factor in design.factors.items()
        if name in crossed and isinstance(factor, Categorical)
        if factor.reduced.matrix is None or np.abs(factor.reduced.matrix.sum(axis=0)).max() > 1e-8
    ]


def _left_free(layout: Layout, aliasing: Aliasing, terms: Sequence[Term]) -> Floats:
    """The directions in which the coefficients can still move once the terms are dropped.

    They are the other columns, and what the aliased ones among those can stand in for.
    """
    dropped = np.zeros(len(aliasing.kept), bool)
    dropped[[column for term in terms for column in layout.terms[term]]] = True
    others = np.arange(len(dropped))[:, None] == np.flatnonzero(aliasing.kept & ~dropped)
    stand_ins = aliasing.unit_null()[:, ~dropped[~aliasing.kept]] * dropped[:, None]
    axes, overlaps, _ = np.linalg.svd(stand_ins, full_matrices=False)
    return np.hstack([others, axes[:, overlaps > 1e-10] / aliasing.magnitude[:, None]])


def _dropped(
    layout: Layout, aliasing: Aliasing, to_params: Floats, terms: Sequence[Term]
) -> Floats:
    """Orthonormal axes, in the coordinates of `to_params`, that dropping the terms sets to zero.

    Only estimable combinations count: an aliased column elsewhere can stand in for the others.
    """
    columns = [column for term in terms for column in layout.terms[term]]
    if not columns:
        return np.zeros((to_params.shape[1], 0))
    normals = to_params.reshape(-1, len(aliasing.kept), to_params.shape[1])[:, columns]
    if not aliasing.kept.all():
        axes, overlaps, _ = np.linalg.svd(aliasing.unit_null()[columns])
        combinations = axes[:, int((overlaps > 1e-10).sum()) :].T * aliasing.magnitude[columns]
        normals = combinations @ normals
    return np.asarray(np.linalg.qr(normals.reshape(-1, to_params.shape[1]).T)[0])
