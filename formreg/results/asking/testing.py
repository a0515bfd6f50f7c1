"""The members that test hypotheses and terms, for the results with standard errors."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from formreg.base import progress
from formreg.base.errors import DataError, DataWarning, FormregError, Note, warn
from formreg.covariance.choice import CLUSTERED
from formreg.fitting.fit import Details
from formreg.inference.estimates import with_warnings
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
from formreg.numerics.arrays import Floats
from formreg.results.asking.term_tests import smooth_tests, term_tests
from formreg.results.labels import smooth_label, term_labels, with_labels
from formreg.results.members import only_if
from formreg.results.view import Viewed

Test = TypeVar("Test", WaldTest, WildBootstrap)


_for_linear_models = only_if(
    lambda predictor: (
        predictor.family.quadratic
        and not (predictor.design.formula.instruments or predictor.design.smooths)
    ),
    "a linear model without instruments or smooths",
)


class Testing(Viewed[Details]):
    @property
    def smooths(self) -> pd.DataFrame:
        """A row for each smooth: its `term`, its `edf`, and Wood's `statistic` and `p_value`.

        An `edf` of 1 is a straight line. The test is that the smooth has no effect at all. Its
        statistic is F where the tests of coefficients use t, and otherwise chi-squared.
        """
        tests = smooth_tests(self._view)
        rows = [(name, own.edf, own.statistic, own.p_value) for name, own in tests.items()]
        table = pd.DataFrame(rows, columns=["term", "edf", "statistic", "p_value"])
        labels = [smooth_label(self._view.design, own) for own in self._view.design.smooths]
        return with_labels(with_warnings(table, self._view.parameters.warnings), labels)

    def t_test(self, r_matrix: Any) -> TTest:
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
        parameters, covariance = self._view.parameters, self._view.covariance
        matrix, null = checked_hypothesis(parameters, r_matrix)
        names = hypothesis_labels(parameters, r_matrix, matrix, null)
        labels = pd.DataFrame({"hypothesis": names or [f"c{row}" for row in range(len(matrix))]})
        found = parameters.combinations(labels, matrix, null)
        if covariance.withholds(found.joint.roots).any():
            warn(Note(DataWarning, f"A combination has no standard error. {covariance.cause}"))
        return TTest(found)

    def f_test(self, r_matrix: Any) -> WaldTest:
        """Test a hypothesis, given as for `t_test`, as a whole by F."""
        return self.wald_test(r_matrix, use_f=True)

    def wald_test(
        self, r_matrix: Any, *, use_f: bool | None = None, scalar: bool = True
    ) -> WaldTest:
        """Test a hypothesis, given as for `t_test`, as a whole.

        The statistic is F if the fit uses t, and else chi-squared, unless `use_f` says. It is
        always a scalar: `scalar` is only accepted for code written for statsmodels.
        """
        matrix, null = checked_hypothesis(self._view.parameters, r_matrix)
        use_f = self._view.covariance.df is not None if use_f is None else use_f
        test = hypotheses.wald_test(
            self._view.parameters, matrix, null, self._view.df_resid if use_f else None
        )
        if np.isnan(test.statistic) and self._view.covariance.robust:
            raise DataError(singular_text(self._view.covariance, "this hypothesis"))
        if np.isnan(test.statistic) and self._view.covariance.cause:
            warn(Note(DataWarning, singular_text(self._view.covariance, "this hypothesis")))
        return self._labelled(test, r_matrix, matrix, null)

    @_for_linear_models
    def wild_bootstrap(
        self,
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
        if self._view.covariance.kind not in CLUSTERED or len(self._view.covariance.clusters) != 1:
            raise FormregError(
                'The wild bootstrap needs a fit with cov_type="cluster" and one column of groups.'
            )
        matrix, null = checked_hypothesis(self._view.parameters, r_matrix)
        if len(matrix) != 1:
            raise FormregError(f"The wild bootstrap tests one combination, not {len(matrix)}.")
        solution, root = (
            self._view.solution("wild_bootstrap()"),
            matrix[0] @ self._view.covariance.root,
        )
        if self._view.covariance.withholds(root):
            raise DataError(f"This combination has no test. {self._view.covariance.cause}")
        effect = float(matrix[0] @ self._view.parameters.values)
        with progress.showing("wild bootstrap"):
            test = wild_cluster_test(solution, root, effect, float(null[0]), weights, reps, seed)
        return self._labelled(test, r_matrix, matrix, null)

    def anova(self, typ: int | str = 2, *, effect_size: bool = False) -> pd.DataFrame:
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
            likelihood-ratio tests. Under a robust covariance they are Wald tests, and so they are
            beside smooths. Each smooth then has a last row, with its test from `smooths`.
        """
        design, family = self._view.design, self._view.family
        linear = family.quadratic and family.estimates_scale and not design.formula.instruments
        if effect_size and not (linear and self._view.refits):
            raise FormregError(
                "effect_size needs the sums of squares of a linear fit, such as ols"
                + (", with no smooths." if design.smooths else ".")
            )
        table, notes = term_tests(self._view, typ)
        warn(*notes)
        remark = anova_tables.table_remark(
            typ, "F" in table, self._view.covariance, self._view.refits
        )
        if effect_size:
            shares = partial_eta_squared(
                design.layout, self._view.solved, typ, self._view.residual_squares
            )
            table["partial_eta_sq"] = [*shares, np.nan]
            if self._view.covariance.robust:
                remark += " The effect sizes are from the ordinary sums of squares, not these."
        remarks = (
            remark,
            *table.attrs.get("notes", ()),
            *filter(None, [self._view.covariance.method]),
        )
        table.attrs |= {"notes": remarks, "labels": term_labels(design)}
        if "sum_sq" in table and not family.quadratic:
            by_ratio = self._view.refits and not self._view.covariance.robust
            table.attrs["headings"], residual = anova_tables.deviance_wording(by_ratio)
            table.attrs["notes"] += (residual,) if "Residual" in table.index else ()
        return with_warnings(
            table, (*self._view.parameters.warnings, *(note.text for note in notes))
        )

    def _labelled(self, test: Test, given: Any, matrix: Floats, null: Floats) -> Test:
        """The test with its hypothesis in words, and the fit's warnings, for its table."""
        label = ", ".join(hypothesis_labels(self._view.parameters, given, matrix, null))
        test = replace(test, _warnings=self._view.parameters.warnings)
        return replace(test, _label=label) if label else test
