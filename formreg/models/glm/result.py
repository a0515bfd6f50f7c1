"""The result of a generalised linear model."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from formreg.models.glm.deviance import DevianceResult, DevianceView
from formreg.models.glm.distributional import family_title, theta_of
from formreg.numerics.arrays import ratio
from formreg.render.dispersion import HOW_TO_TEST, VARIANCE
from formreg.render.summary import EXPONENTIATED


class GLMView(DevianceView):
    """As in statsmodels, an estimated alpha takes no degree of freedom."""

    @property
    def df_resid(self) -> float:
        return super().df_resid + self.solved.ancillary


class GLMResult(DevianceResult):
    """A fitted generalised linear model."""

    _titles = {"glm": "Generalised linear model"}
    _view_type = GLMView
    _needs = "a fit by glm, poisson or negativebinomial"
    _prediction_heading = "mean"

    @property
    def fittedvalues(self) -> pd.Series:
        """The means of the fitted rows."""
        return self._fitted_means()

    @property
    def llr(self) -> float:
        """The likelihood-ratio statistic against the model with only an intercept."""
        return float(ratio(self.null_deviance - self.deviance, self.scale))

    @property
    def theta(self) -> float:
        """The negative binomial's 1 / alpha, as in R. It is infinite in the Poisson limit."""
        return theta_of(self, self._family)

    @property
    def _estimates_alpha(self) -> bool:
        return "alpha" in self._family.values

    @property
    def _estimated(self) -> float:
        return self.df_model + 1 + len(self._family.values)

    @property
    def _title(self) -> str:
        return f"{family_title(self._family)} regression"

    def _statistics(self) -> dict[str, Any]:
        names = ["deviance", "null_deviance", "pearson_chi2", "scale"]
        names += ["theta"] * self._estimates_alpha
        return {name: getattr(self, name) for name in names} | super()._statistics()

    def _printed_statistics(self) -> dict[str, Any]:
        """Without a likelihood, all that rests on it is left out."""
        statistics = super()._printed_statistics()
        return {name: value for name, value in statistics.items() if not np.isnan(value)}

    def _facts(self) -> dict[str, str]:
        return self._family.settings | super()._facts()

    def _remarks(self) -> list[str]:
        family, remarks = self._family, []
        if family.ratio_name:
            remarks.append(EXPONENTIATED.format(family.ratio_name))
        if self._estimates_alpha:
            remarks += [VARIANCE, HOW_TO_TEST] if self._view.parameters.ancillary else [VARIANCE]
        elif not family.estimates_scale and self.scale == 1 and not self._view.covariance.robust:
            remarks.append(self._fixed_dispersion())
        risks = family.ratio_name == "risk" and family.counts and not self._view.absorbed
        if risks and not self._view.covariance.robust:
            remarks.append(
                "For a 0/1 response these errors are cautious, and HC1 gives smaller ones."
            )
        if family.counts and not family.estimates_scale and np.isnan(self.llf):
            remarks.append("Some counts are not whole numbers, so there is no likelihood.")
        return remarks

    def _fixed_dispersion(self) -> str:
        text = "The dispersion is fixed at 1."
        # The variance of a single trial follows from its mean, so there is nothing to estimate.
        if self._view.response.kind == "event" or self.df_resid <= 0:
            return text
        return f"{text} Pearson's estimate of it is {self.pearson_chi2 / self.df_resid:.2f}."
