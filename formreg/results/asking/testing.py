"""The members that test hypotheses and terms, for the results with standard errors."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from formreg.base import progress
from formreg.base.errors import DataError, DataWarning, FormregError, Note, warn
from formreg.covariance.choice import CLUSTERED
from formreg.inference.hypotheses import anova_tables
from formreg.inference.hypotheses import wald as hypotheses
from formreg.inference.hypotheses.anova import partial_eta_squared
from formreg.inference.hypotheses.wald import (
    TTest,
    WaldTest,
    checked_hypothesis,
    hypothesis_labels,
    singular_text,
)
from formreg.inference.hypotheses.wild_bootstrap import WildBootstrap, wild_cluster_test
from formreg.inference.parameters import with_warnings
from formreg.numerics.arrays import Floats
from formreg.results.labels import term_labels

if TYPE_CHECKING:
    from formreg.results.inferential import InferentialResult

Test = TypeVar("Test", WaldTest, WildBootstrap)


def t_test(self: InferentialResult[Any], r_matrix: Any) -> TTest:
    """Test linear combinations of the coefficients, each on its own.

    Parameters
    ----------
    r_matrix : str, list of str, matrix, or (matrix, values)
        Such as ``"x1 = 2 * x2"`` or ``"x1 = 0, x2 = 1"``. A multinomial's coefficients are
        named as in ``"Gentoo:x1"``, and a matrix has the columns of `cov_params()`.

    Returns
    -------
    TTest
    """
    matrix, null = checked_hypothesis(self._parameters, r_matrix)
    roots = matrix @ self._covariance.root
    if self._covariance.withholds(roots).any():
        warn(Note(DataWarning, f"A combination has no standard error. {self._covariance.cause}"))
    return TTest(
        matrix @ self._parameters.values,
        self._covariance.errors(roots),
        null,
        self._covariance.along(roots),
        hypothesis_labels(self._parameters, r_matrix, matrix, null),
        self._parameters.warnings,
    )


def f_test(self: InferentialResult[Any], r_matrix: Any) -> WaldTest:
    """Test a hypothesis, given as for `t_test`, as a whole by F."""
    return self.wald_test(r_matrix, use_f=True)


def wald_test(
    self: InferentialResult[Any], r_matrix: Any, *, use_f: bool | None = None, scalar: bool = True
) -> WaldTest:
    """Test a hypothesis, given as for `t_test`, as a whole.

    The statistic is F if the fit uses t, and else chi-squared, unless `use_f` says. It is
    always a scalar: `scalar` is only accepted for code written for statsmodels.
    """
    matrix, null = checked_hypothesis(self._parameters, r_matrix)
    use_f = self.use_t if use_f is None else use_f
    test = hypotheses.wald_test(self._parameters, matrix, null, self.df_resid if use_f else None)
    if np.isnan(test.statistic) and self._covariance.robust:
        raise DataError(singular_text(self._covariance, "this hypothesis"))
    if np.isnan(test.statistic) and self._covariance.cause:
        warn(Note(DataWarning, singular_text(self._covariance, "this hypothesis")))
    return _labelled(self, test, r_matrix, matrix, null)


def wild_bootstrap(
    self: InferentialResult[Any],
    r_matrix: Any,
    reps: int = 9999,
    seed: int = 0,
    *,
    weights: str = "rademacher",
) -> WildBootstrap:
    """Test one linear combination by the restricted wild cluster bootstrap.

    Parameters
    ----------
    r_matrix
        One hypothesis, given as for `t_test`, such as ``"treated = 0"``.
    reps : int
        The number of replications. If there are no more patterns of signs, each is used once.
    seed : int
    weights : {"rademacher", "webb"}
        The signs. Webb's six values give finer p-values with fewer than about 12 clusters.

    Returns
    -------
    WildBootstrap
        With `pvalue` and `conf_int(alpha)`.
    """
    if self.cov_type not in CLUSTERED or len(self._covariance.clusters) != 1:
        raise FormregError(
            'The wild bootstrap needs a fit with cov_type="cluster" and one column of groups.'
        )
    matrix, null = checked_hypothesis(self._parameters, r_matrix)
    if len(matrix) != 1:
        raise FormregError(f"The wild bootstrap tests one combination, not {len(matrix)}.")
    solution, root = self._solution("wild_bootstrap()"), matrix[0] @ self._covariance.root
    if self._covariance.withholds(root):
        raise DataError(f"This combination has no test. {self._covariance.cause}")
    effect = float(matrix[0] @ self._parameters.values)
    with progress.showing("wild bootstrap"):
        test = wild_cluster_test(solution, root, effect, float(null[0]), weights, reps, seed)
    return _labelled(self, test, r_matrix, matrix, null)


def anova(
    self: InferentialResult[Any], typ: int | str = 2, *, effect_size: bool = False
) -> pd.DataFrame:
    """Test each term as a whole.

    Parameters
    ----------
    typ : {1, 2, 3}
        Type 1 adds the terms in patsy's order. Type 2 tests each after all that do not contain
        it. Type 3 tests each after all the others, which needs sum-to-zero contrasts.
    effect_size : bool
        For a linear fit, add `partial_eta_sq`: a term's sum of squares over that plus the
        residual one. It does not depend on the covariance.

    Returns
    -------
    DataFrame
        A row per term: F tests where the scale is estimated, as for `ols`, and otherwise
        likelihood-ratio tests. Under a robust covariance they are Wald tests.
    """
    design, family = self._predictor.design, self._predictor.family
    linear = family.quadratic and family.estimates_scale and not design.formula.instruments
    if effect_size and not (linear and self._refits):
        raise FormregError("effect_size needs the sums of squares of a linear fit, such as ols.")
    table, notes = self._term_tests(typ)
    warn(*notes)
    remark = anova_tables.table_remark(typ, "F" in table, self._covariance, self._refits)
    if effect_size:
        shares = partial_eta_squared(design.layout, self._solved, typ, self._residual_squares)
        table["partial_eta_sq"] = [*shares, np.nan]
        if self._covariance.robust:
            remark += " The effect sizes are from the ordinary sums of squares, not these."
    remarks = (remark, *table.attrs.get("notes", ()), *filter(None, [self._covariance.method]))
    table.attrs |= {"notes": remarks, "labels": term_labels(design)}
    if "sum_sq" in table and not family.quadratic:
        by_ratio = self._refits and not self._covariance.robust
        table.attrs["headings"], residual = anova_tables.deviance_wording(by_ratio)
        table.attrs["notes"] += (residual,) if "Residual" in table.index else ()
    return with_warnings(table, (*self._parameters.warnings, *(note.text for note in notes)))


def _labelled(
    fit: InferentialResult[Any], test: Test, given: Any, matrix: Floats, null: Floats
) -> Test:
    """The test with its hypothesis in words, and the fit's warnings, for its table."""
    label = ", ".join(hypothesis_labels(fit._parameters, given, matrix, null))
    return replace(test, _label=label or test._label, _warnings=fit._parameters.warnings)
