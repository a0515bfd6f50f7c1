"""Brant's (1990) test that the slopes of an ordinal model are the same at every cutpoint.

It fits a binary model of the classes above each cutpoint against those below, and compares the
slopes of those fits by a Wald test.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from formreg.base.errors import DataError
from formreg.covariance.solution import Solution
from formreg.design.layout import term_name
from formreg.design.smooths import fitted_bends
from formreg.families.cumulative import Cumulative
from formreg.families.links import Link
from formreg.families.tails import lower_tail, upper_tail
from formreg.inference.hypotheses.wald import joint_test
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.blocks import Gram
from formreg.numerics.losses import output_pairs
from formreg.numerics.matrix.basis import find_basis
from formreg.numerics.newton.likelihood import Search, maximise
from formreg.numerics.newton.objective import paired
from formreg.numerics.rows import Batch, Coding, Derived, Recoded, Rows, Summary


@dataclass(frozen=True)
class _Split(Derived):
    """The rows with two classes: 1 for those above the class with this code, and 0 for the rest.

    `Transformed` would not serve, because the solver also needs unshifted and thinned passes.
    """

    code: int

    @property
    def coding(self) -> Coding:
        return self.rows.coding

    def reduce(self, summarise: Callable[[Batch], Summary], *, shifted: bool = False) -> Summary:
        return self.rows.reduce(partial(_split, self.code, summarise), shifted=shifted)

    def thinned(self) -> _Split | None:
        sample = self.rows.thinned()
        return None if sample is None else _Split(sample, self.code)


def brant_table(solution: Solution) -> pd.DataFrame:
    """A row for all the slopes together, and one for each term."""
    layout, count = solution.rows.design.layout, len(solution.rows.design.response.classes) - 1
    columns, solution = _without_penalties(solution)
    basis = solution.basis
    coordinates = np.column_stack([_binary_fit(columns, solution, code) for code in range(count)])
    covariance = _joint_covariance(columns, solution, coordinates)
    kept, rows = np.flatnonzero(basis.aliasing.kept), {}
    spans = {term_name(term): span for term, span in layout.terms.items() if term}
    for name, span in ({"Overall": range(1, len(layout.names))} | spans).items():
        axes = np.linalg.qr(basis.to_params[np.intersect1d(span, kept)].T)[0]
        differences = np.kron(np.diff(np.eye(count), axis=0), axes.T)
        gaps = differences @ coordinates.T.ravel()
        chi2 = gaps @ np.linalg.solve(differences @ covariance @ differences.T, gaps)
        test = joint_test(float(chi2), len(gaps), None)
        rows[name] = (test.statistic, float(test.df_num), test.pvalue)
    return pd.DataFrame(list(rows.values()), list(rows), ["chi2", "df", "PR(>chi2)"])


def _without_penalties(solution: Solution) -> tuple[Rows, Solution]:
    """The rows and the fit, with each smooth cut down to its straight part and its fitted bend."""
    design = solution.rows.design
    if not design.smooths:
        return solution.rows, solution
    bends, coding = fitted_bends(design.smooths, solution.estimates[:, 0]), design.layout.coding
    coding = replace(coding, contrasts=coding.contrasts @ bends, shift=coding.shift @ bends)
    rows = Recoded(solution.rows, coding)
    return rows, replace(solution, basis=find_basis(rows), estimates=bends.T @ solution.estimates)


def _binary_fit(rows: Rows, solution: Solution, code: int) -> Floats:
    """The coordinates, in the solution's basis, of the fit at one cutpoint."""
    start = solution.estimates.copy()
    start[0] -= cast(Cumulative, solution.family).thresholds[code]
    best = maximise(_Split(rows, code), Cumulative(solution.family.link), Search(), start)
    if not best.converged:
        label = solution.rows.design.response.classes[code]
        raise DataError(
            f"Brant's test needs a fit of the classes above {label!r} against the rest, and those "
            "are separated. Join rare levels or neighbouring classes."
        )
    return solution.basis.position(best.coefficients)


def _joint_covariance(rows: Rows, solution: Solution, coordinates: Floats) -> Floats:
    """The covariance of the binary fits' coordinates, which are correlated as they share rows."""
    basis, count = solution.basis, coordinates.shape[1]
    grams = basis.reduce(
        rows, partial(_grams, solution.family.link, basis.coefficients(coordinates))
    )
    parts = dict(zip(output_pairs(count), map(basis.gram, grams), strict=True))
    bread = block_diag(*(np.linalg.inv(parts[code, code]) for code in range(count)))
    return np.asarray(bread @ paired(list(parts.values()), count) @ bread)


def _grams(link: Link, coefficients: Floats, batch: Batch) -> tuple[Gram, ...]:
    """The covariance of a row's scores at two cutpoints is a product of the tails' gradients."""
    linear = -batch.linear(coefficients)
    below, above = lower_tail(link, linear).gradient, -upper_tail(link, linear).gradient
    pairs = output_pairs(len(linear))
    return batch.x.grams([weighted(above[low] * below[high], batch.weights) for low, high in pairs])


def _split(code: int, summarise: Callable[[Batch], Summary], batch: Batch) -> Summary:
    return summarise(batch._replace(y=(batch.y > code).astype(np.intp)))
