"""What the results of quantile and robust regression share: errors, but no likelihood."""

from __future__ import annotations

from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd

from formreg.base.errors import FormregError, Note
from formreg.covariance.solution import Solution
from formreg.inference.hypotheses import anova, anova_tables
from formreg.results.inferential import InferentialResult
from formreg.results.members import never


class _Details(Protocol):
    @property
    def constant(self) -> bool:
        """Whether the columns span a constant."""


Details = TypeVar("Details", bound=_Details)


class RobustResult(InferentialResult[Details]):
    """A fit whose tests are all Wald's, from a covariance of its own."""

    _needs = "a quantile or robust regression"
    _refits = False

    @property
    def llf(self) -> float:
        """NaN, as are `aic` and `bic`, since the model has no likelihood."""
        return np.nan

    @property
    def df_model(self) -> float:
        """The number of estimated coefficients, less the constant."""
        return float(self._rank - self._fit.details.constant)

    get_robustcov_results = never(
        "a likelihood or least squares. For clustered errors, use bootstrap(groups=...)"
    )(InferentialResult.get_robustcov_results)

    def _term_tests(self, typ: int | str, refit: bool = True) -> tuple[pd.DataFrame, list[Note]]:
        design, parameters = self._predictor.design, self._solved
        tests = anova.term_tests(design.layout, typ, with_intercept=False)
        df_resid = self.df_resid if self.use_t else None
        found = anova.wald_tests(design.layout, parameters, tests, df_resid)
        table = (anova_tables.wald_f_table if self.use_t else anova_tables.chi2_table)(tests, found)
        return table, anova_tables.table_notes(design, parameters, tests, found, typ)

    def _solution(self, purpose: str) -> Solution:
        raise FormregError(
            f"{purpose} needs a likelihood, which {self._record.model} does not have. "
            "Use anova() or wald_test() on the largest fit."
        )

    def _statistics(self) -> dict[str, Any]:
        return {"df_model": self.df_model, "df_resid": self.df_resid}
