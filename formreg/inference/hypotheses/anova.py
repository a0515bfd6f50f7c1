"""Tests of whole terms. Each compares two submodels, given by the terms that they drop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from formreg.base.errors import check_choice
from formreg.covariance.solution import Solution
from formreg.design.language.algebra import Term
from formreg.design.layout import Layout
from formreg.inference.hypotheses.profiles import least_loss
from formreg.inference.hypotheses.submodels import TermTest, dropped_axes, tested_axes
from formreg.inference.hypotheses.wald import WaldTest, joint_test, referred, wald_statistic
from formreg.inference.parameters import Parameters
from formreg.numerics.arrays import Floats, Mask, ratio

TYPES = {1: 1, 2: 2, 3: 3, "I": 1, "II": 2, "III": 3}


class Outcome(NamedTuple):
    """A term's chi-squared and degrees of freedom, with its sum of squares or its deviance.

    `test` has the p-value, which is by F if there is a `df_resid`.
    """

    chi2: float
    df: float
    squares: float
    test: WaldTest


def term_tests(layout: Layout, typ: Any, with_intercept: bool) -> list[TermTest]:
    """Type 1 drops the later terms, type 2 those that contain the term, and type 3 none."""
    check_choice("typ", typ, TYPES)
    if layout.parts:  # each part's terms are tested with the other parts whole
        return [test for part in layout.parts for test in term_tests(part, typ, with_intercept)]
    terms, tests = list(layout.terms), []
    if TYPES[typ] == 1 and layout.written and tuple(terms) != layout.written:
        # Patsy has moved factors before numbers. R moves only interactions, after what they cross.
        terms = sorted(layout.written, key=len)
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
    if not tests:
        return []
    covariance, kept = parameters.covariance, parameters.kept
    # In these coordinates the information is the identity, so submodels are projections.
    sizes = np.linalg.norm(covariance.root[kept], axis=1)
    factors = linalg.lu_factor(covariance.root[kept] / sizes[:, None], check_finite=False)

    def whitened(coefficients: Floats) -> Floats:
        return np.asarray(
            linalg.lu_solve(factors, coefficients[kept] / sizes[:, None], check_finite=False)
        )

    position, found = whitened(parameters.values[:, None])[:, 0], []
    roots_by_class = covariance.root.reshape(-1, len(parameters.terms), len(position))
    for test, inner, axes in tested_axes(layout, parameters, tests[::-1], whitened):
        if covariance.meat is not None and inner.size:
            # As in car, the test is of what is uncorrelated with the absent terms' estimates.
            weighted = inner.T @ covariance.meat
            axes = axes - inner @ np.linalg.lstsq(weighted @ inner, weighted @ axes, None)[0]
        gaps = axes.T @ position
        diverging = count_flagged(layout, parameters, parameters.diverging, test.term)
        chi2 = np.nan if diverging else wald_statistic(covariance, axes, gaps)
        roots = np.concatenate(roots_by_class[:, layout.terms[test.term]])
        outcome = referred(covariance, chi2, axes, roots, df_resid)
        found.append(Outcome(chi2, len(gaps), float(gaps @ gaps), outcome))
    return found[::-1]


def partial_eta_squared(
    layout: Layout, parameters: Parameters, typ: Any, residual: float
) -> Floats:
    """Each term's sum of squares, as a share of that plus the residual sum of squares."""
    classical = replace(parameters, _covariance=parameters.covariance.classical)
    found = wald_tests(layout, classical, term_tests(layout, typ, with_intercept=True), None)
    squares = np.array([outcome.squares if outcome.df else np.nan for outcome in found])
    return np.asarray(ratio(squares, squares + residual))


def ratio_tests(
    solution: Solution, scale: float, tests: Sequence[TermTest], df_resid: float | None
) -> list[Outcome]:
    """Each term's likelihood-ratio statistic, degrees of freedom and deviance, by refitting."""
    if solution.family.in_submodels is not solution.family:
        solution = solution.as_glm()
    layout, to_params = solution.rows.design.layout, solution.to_params
    aliasing = solution.basis.aliasing.padded(len(solution.family.ancillary))
    fitted: dict[frozenset[Term], tuple[float, int]] = {}

    def submodel(terms: Sequence[Term]) -> tuple[float, int]:
        if (key := frozenset(terms)) not in fitted:
            fixed = dropped_axes(layout, aliasing, to_params, terms)
            fitted[key] = least_loss(solution, fixed), fixed.shape[1]
        return fitted[key]

    found = []
    for test in tests:
        larger, smaller = submodel(test.absent), submodel((*test.absent, test.term))
        deviance = float(2 * solution.weight * np.maximum(smaller[0] - larger[0], 0.0))
        chi2, df = deviance / scale, smaller[1] - larger[1]
        found.append(Outcome(chi2, df, deviance, joint_test(chi2, df, df_resid)))
    return found


def count_flagged(layout: Layout, parameters: Parameters, flags: Mask, term: Term) -> int:
    """How many of a term's coefficients are flagged, over all classes."""
    return int(flags.reshape(-1, len(parameters.terms))[:, layout.terms[term]].sum())
