"""The result of a linear regression."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from formreg.fitting.least_squares import Squares
from formreg.inference.diagnostics.influence import Influence, influence_of
from formreg.inference.diagnostics.linear import diagnostics_table
from formreg.inference.hypotheses.wald import WaldTest, methods_of
from formreg.numerics.arrays import ratio
from formreg.render.plots.residuals import Panel, diagnostic_panels
from formreg.results.asking.term_tests import model_df, model_test
from formreg.results.inferential import InferentialResult
from formreg.results.showing.plots import DiagnosticPlots
from formreg.results.showing.report import PlotMakers
from formreg.results.showing.residual_sample import sample_residuals
from formreg.results.view import View
from formreg.storage.codec import (
    ARRAY,
    FLAG,
    FLOAT,
    optional,
    record,
)

SQUARES = {"residual": FLOAT, "total": FLOAT, "constant": optional(ARRAY), "by_qr": FLAG}


class OLSView(View[Squares]):
    """The sum of squares is known even where no degrees of freedom are left."""

    @property
    def residual_squares(self) -> float:
        return self.details.residual


class OLSResult(DiagnosticPlots, InferentialResult[Squares]):
    """A fitted linear regression."""

    _titles = {"ols": "Linear regression"}
    _view_type = OLSView
    _saved_details = record(Squares, **SQUARES)
    _needs = "a linear regression by least squares, as ols fits"

    @property
    def ssr(self) -> float:
        """The weighted sum of squared residuals."""
        return self._view.details.residual

    @property
    def ess(self) -> float:
        """The explained sum of squares."""
        return max(self._view.details.total - self.ssr, 0.0) if self.df_model else 0.0

    @property
    def df_model(self) -> float:
        """The number of estimated coefficients, less the constant."""
        return float(self._view.rank - (self._view.details.constant is not None))

    @property
    def scale(self) -> float:
        """The estimated variance of the errors."""
        return self._view.covariance.scale

    @property
    def mse_resid(self) -> float:
        """The residual sum of squares over its degrees of freedom."""
        return self.scale

    @property
    def mse_model(self) -> float:
        """The explained sum of squares over its degrees of freedom."""
        return float(ratio(self.ess, self.df_model))

    @property
    def rsquared(self) -> float:
        """The share of variance explained. As in statsmodels, uncentred without a constant."""
        return float(ratio(self.ess, self._view.details.total))

    @property
    def rsquared_adj(self) -> float:
        """R² adjusted for the number of coefficients."""
        df_total = self.df_model + self.df_resid
        return float(1 - ratio(df_total * (1 - self.rsquared), self.df_resid or np.nan))

    @property
    def fvalue(self) -> float:
        """The F statistic of all coefficients but the constant, under the chosen covariance."""
        if not self._view.covariance.testable:
            return np.nan
        if not self._view.covariance.robust or not self.df_model:
            return float(ratio(ratio(self.ess, model_df(self._view, self.df_model)), self.scale))
        return self._wald_f.statistic

    @property
    def f_pvalue(self) -> float:
        """The p-value of `fvalue`."""
        if self._view.covariance.robust:
            return self._wald_f.pvalue
        return float(special.fdtrc(model_df(self._view, self.df_model), self.df_resid, self.fvalue))

    @cached_property
    def _wald_f(self) -> WaldTest:
        return model_test(self._view, self._view.details.constant, True)

    @property
    def llf(self) -> float:
        """The Gaussian log-likelihood."""
        with np.errstate(divide="ignore"):
            unweighted = -self.nobs / 2 * (np.log(2 * np.pi * self.ssr / self.nobs) + 1)
        return float(unweighted + self._view.record.tally.log_precision / 2)

    def get_influence(self) -> Influence:
        """Leverages, studentised residuals, Cook's distances, DFFITS and DFBETAS."""
        return influence_of(self._view.solution("get_influence()"), self.scale, self.ssr, True)

    def diagnostics(self) -> pd.DataFrame:
        """Breusch-Pagan, Jarque-Bera, Durbin-Watson, RESET and the condition number.

        Returns
        -------
        DataFrame
            A row for each, with its `statistic`, `df`, `p_value` and a plain `reading`.
        """
        constant = self._view.details.constant is not None
        table = diagnostics_table(self._view.solution("diagnostics()"), self.ssr, constant)
        return self._checks(table)

    def _panels(self) -> list[Panel]:
        return diagnostic_panels(
            sample_residuals(self._view.solution("plot_diagnostics()"), self.scale)
        )

    def _plots(self) -> PlotMakers:
        return {"Residual plots": self._panels}

    def _summary_methods(self) -> list[str]:
        return methods_of([self._wald_f]) if self._view.covariance.clusters else []

    def _statistics(self) -> dict[str, Any]:
        return {
            "rsquared": self.rsquared,
            "rsquared_adj": self.rsquared_adj,
            "sigma": self.scale**0.5,
            "fvalue": self.fvalue,
            "f_pvalue": self.f_pvalue,
        } | super()._statistics()

    def _facts(self) -> dict[str, str]:
        return super()._facts() | {
            "Method": "QR" if self._view.details.by_qr else "normal equations"
        }

    def _remarks(self) -> list[str]:
        remarks = []
        if self._view.details.constant is None and not self._view.absorbed:
            remarks.append("The model has no constant, so R-squared is uncentred.")
        if not self.df_resid:
            remarks.append("There are as many coefficients as rows, so no errors can be estimated.")
        return remarks
