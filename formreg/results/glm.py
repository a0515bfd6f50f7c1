"""The result of a generalised linear model."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from formreg.families.exponential import ExponentialFamily
from formreg.numerics.arrays import Floats, ratio
from formreg.prediction.predictor import labelled_predictions
from formreg.results.likelihood import LikelihoodResult


class GLMResult(LikelihoodResult):
    """A fitted generalised linear model."""

    _titles = {"glm": "Generalised linear model"}
    _needs = "the variance function of a generalised linear model"
    _prediction_heading = "mean"

    @property
    def fittedvalues(self) -> pd.Series:
        """The means of the fitted rows."""
        shape = partial(labelled_predictions, self._predictor.response)
        return self._predicted(self._predictor, None, "raise", shape, "fittedvalues")

    @property
    def deviance(self) -> float:
        """Twice the gap between the log-likelihoods of a perfect fit and this one, at scale 1."""
        return self._fit.details.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance of the model with only an intercept and any offset."""
        return self._fit.details.null_deviance

    @property
    def pearson_chi2(self) -> float:
        """The sum of the squared Pearson residuals."""
        return self._fit.details.pearson_chi2

    @property
    def scale(self) -> float:
        """The dispersion: `pearson_chi2` over `df_resid` if the family has one, and else 1."""
        return self._covariance.scale

    @property
    def llr(self) -> float:
        """The likelihood-ratio statistic against the model with only an intercept."""
        return float(ratio(self.null_deviance - self.deviance, self.scale))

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

    _deviance = deviance

    @property
    def _family(self) -> ExponentialFamily:
        return cast(ExponentialFamily, self._predictor.family)

    @property
    def _title(self) -> str:
        return f"{self._family.name.replace('_', ' ').capitalize()} regression"

    def _residuals(self, purpose: str, of: Callable[[Floats, Any], Floats]) -> pd.Series:
        rows = self._rows(purpose)
        encoded = rows.encoded(purpose)
        values, precisions = (
            of(self._predictor.linear(encoded), encoded.y),
            encoded.piece.precisions,
        )
        values = values if precisions is None else values * np.sqrt(precisions)
        return pd.Series(values, rows.sample.index(purpose))

    def _statistics(self) -> dict[str, Any]:
        names = ("deviance", "null_deviance", "pearson_chi2", "scale")
        return {name: getattr(self, name) for name in names} | super()._statistics()

    def _facts(self) -> dict[str, str]:
        return {"Link": self._family.link.name} | super()._facts()
