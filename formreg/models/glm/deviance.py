"""What a fit of an exponential family adds: deviances, residuals, influence and diagnostics."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from formreg.families.exponential import ExponentialFamily
from formreg.fitting.deviance import measured, with_sums
from formreg.fitting.likelihood import MaximumLikelihood
from formreg.inference.diagnostics.influence import Influence, influence_of
from formreg.models.glm.diagnostics import glm_diagnostics
from formreg.models.glm.likelihood import LIKELIHOOD, LikelihoodResult, LikelihoodView
from formreg.numerics.arrays import Floats
from formreg.render.plots.residuals import Panel, diagnostic_panels
from formreg.results.showing.plots import DiagnosticPlots
from formreg.results.showing.report import PlotMakers
from formreg.results.showing.residual_sample import is_discrete, sample_residuals
from formreg.storage.codec import (
    FLOAT,
    record,
)

DEVIANCE = LIKELIHOOD | dict.fromkeys(("deviance", "null_deviance", "pearson_chi2"), FLOAT)


class DevianceView(LikelihoodView):
    """A fit of an exponential family."""

    @cached_property
    def full_details(self) -> MaximumLikelihood:
        """A binary model leaves the deviances for later, since most users never ask for them."""
        if not np.isnan(self.details.deviance):
            return self.details
        family = cast(ExponentialFamily, self.family)
        return with_sums(self.details, measured(self.solution("A deviance"), family))


class DevianceResult(DiagnosticPlots, LikelihoodResult):
    """A fitted model whose variance is a function of its mean."""

    _needs = "a generalised linear model with no random effects"
    _view_type = DevianceView
    _saved_details = record(MaximumLikelihood, **DEVIANCE)

    @property
    def deviance(self) -> float:
        """Twice the gap between the log-likelihoods of a perfect fit and this one, at scale 1."""
        return self._view.full_details.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance of the model with only an intercept and any offset."""
        return self._view.full_details.null_deviance

    @property
    def pearson_chi2(self) -> float:
        """The sum of the squared Pearson residuals."""
        return self._view.full_details.pearson_chi2

    @property
    def scale(self) -> float:
        """The dispersion: `pearson_chi2` over `df_resid` if the family has one, and else 1."""
        return self._view.covariance.scale

    @property
    def resid_response(self) -> pd.Series:
        """The response less its mean, which `resid` is too."""
        return self.resid

    @property
    def resid_pearson(self) -> pd.Series:
        """Each residual over its standard deviation at scale 1."""
        return self._residuals("resid_pearson", self._family.pearson_residuals)

    @property
    def resid_deviance(self) -> pd.Series:
        """The root of each row's share of the deviance, with the sign of its residual."""
        return self._residuals("resid_deviance", self._family.deviance_residuals)

    def get_influence(self) -> Influence:
        """Leverages, studentised residuals, Cook's distances, DFFITS and DFBETAS."""
        return influence_of(self._view.solution("get_influence()"), self.scale, self.deviance)

    def diagnostics(self) -> pd.DataFrame:
        """The dispersion, the zeros of counts or of successes, RESET and the condition number.

        Returns
        -------
        DataFrame
            A row for each, with its `statistic`, `df`, `p_value` and a plain `reading`.
        """
        table = glm_diagnostics(self._view.optimum("diagnostics()"), self.scale, self.pearson_chi2)
        return self._checks(table)

    def _panels(self) -> list[Panel]:
        quantiles = is_discrete(self._view.predictor, self.llf)
        solution = self._view.solution("plot_diagnostics()")
        return diagnostic_panels(sample_residuals(solution, self.scale, quantiles))

    def _plots(self) -> PlotMakers:
        # The calibration curve says more of a classifier than its residuals do.
        return {} if self._view.response.kind == "event" else {"Residual plots": self._panels}

    @property
    def _family(self) -> ExponentialFamily:
        return cast(ExponentialFamily, self._view.family.in_submodels)

    def _residuals(self, purpose: str, of: Callable[[Floats, Any], Floats]) -> pd.Series:
        rows = self._view.rows(purpose)
        encoded = rows.encoded(purpose)
        values = of(self._view.predictor.linear(encoded), encoded.y)
        if encoded.piece.precisions is not None:
            values = values * np.sqrt(encoded.piece.precisions)
        return pd.Series(values, rows.sample.index(purpose))
