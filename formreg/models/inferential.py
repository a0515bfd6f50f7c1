"""What the results with standard errors add."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from formreg.inference.covariance import Covariance
from formreg.models.fit import Details
from formreg.models.result import Result
from formreg.numerics.arrays import Floats, ratio
from formreg.reports import numbers


class InferentialResult(Result[Details]):
    """A fitted model with a likelihood and a covariance."""

    @property
    def bse(self) -> Any:
        """The standard errors, shaped like `params`."""
        return self._shaped(self._covariance.standard_errors())

    @property
    def tvalues(self) -> Any:
        """Each coefficient over its standard error."""
        return self._shaped(self._ratios)

    @property
    def pvalues(self) -> Any:
        """The two-sided p-value of each coefficient, from t or z as `use_t` says."""
        return self._shaped(self._covariance.p_values(self._ratios))

    @property
    def use_t(self) -> bool:
        """Whether tests and intervals use t, and not z."""
        return self._covariance.df is not None

    @property
    def cov_type(self) -> str:
        """The kind of covariance behind every test and interval."""
        return self._covariance.kind

    @property
    def aliased(self) -> list[str]:
        """The columns that add nothing to the earlier ones, and so have no coefficient."""
        return list(self._terms[~self._predictor.aliasing.kept])

    @property
    def llf(self) -> float:
        """The log-likelihood."""
        raise NotImplementedError

    @property
    def df_model(self) -> float:
        """The number of estimated coefficients, less the constants."""
        raise NotImplementedError

    @property
    def df_resid(self) -> float:
        """The observations less the estimated coefficients."""
        return float(self.nobs - self._rank)

    @property
    def aic(self) -> float:
        """Akaike's information criterion. As in statsmodels, a variance is not counted."""
        return -2 * self.llf + 2 * self._rank

    @property
    def bic(self) -> float:
        """The Bayesian information criterion."""
        return -2 * self.llf + float(np.log(self.nobs)) * self._rank

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """The 1 − alpha Wald interval of each coefficient.

        The columns are 0 and 1. A multinomial has "lower" and "upper", indexed by (class, term).
        """
        limits = self.tidy(alpha)[["conf_low", "conf_high"]].to_numpy()
        columns = [0, 1] if self._predictor.outputs is None else ["lower", "upper"]
        return pd.DataFrame(limits, self._stacked_index(), columns)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the coefficients, indexed by (class, term) for a multinomial."""
        index = self._stacked_index()
        return pd.DataFrame(self._covariance.matrix(), index, index)

    @property
    def _covariance(self) -> Covariance:
        assert self._fit.covariance is not None
        return self._fit.covariance

    @property
    def _rank(self) -> int:
        return int(self._covariance.root.shape[1])

    @property
    def _ratios(self) -> Floats:
        return np.asarray(ratio(self._estimates, self._covariance.standard_errors()))

    def _statistics(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("llf", "aic", "bic", "df_model", "df_resid")}

    def _facts(self) -> dict[str, str]:
        return {
            "Df model": numbers.count(self.df_model),
            "Df residuals": numbers.count(self.df_resid),
        }
