"""The members of statsmodels' model and result for estimating equations."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formreg.fitting.hints import borrowed, borrowed_method
from formreg.interop import likelihood, margins, models, tables
from formreg.interop.arrays import Arrays
from formreg.interop.family import exponential
from formreg.models.repeated.gee import GEEResult
from formreg.results.view import view_of

attribute = borrowed("result", "gee")

for _shared in (likelihood.mu, likelihood.family):
    attribute(_shared)
for _method in (margins.get_margeff, tables.wald_test_terms):
    borrowed_method("gee")(_method)
borrowed("model", "gee")(models.family)


@dataclass(frozen=True)
class WorkingCorrelation:
    """`dep_params` is None, the one parameter, or the whole matrix."""

    name: str
    dep_params: Any

    def summary(self) -> str:
        found = "" if self.dep_params is None else f":\n{np.round(self.dep_params, 3)}"
        return f"The working correlation is {self.name}{found}"


@attribute
def cov_struct(fit: GEEResult) -> WorkingCorrelation:
    details = view_of(fit).details
    return WorkingCorrelation(details.correlation, details.dependence)


@borrowed("model", "gee", name="cov_struct")
def given_structure(model: Any) -> Any:
    """statsmodels' own object, if the model was given one."""
    return vars(model).get("_given_structure")


@borrowed_method("gee")
def standard_errors(fit: GEEResult, cov_type: str = "robust") -> Any:
    return fit.get_robustcov_results(cov_type).bse.to_numpy()


@attribute
def cov_robust(fit: GEEResult) -> Any:
    return fit.get_robustcov_results("CR1").cov_params().to_numpy()


@attribute
def cov_naive(fit: GEEResult) -> Any:
    return fit.get_robustcov_results("nonrobust").cov_params().to_numpy()


@attribute
def resid_response(fit: GEEResult) -> pd.Series:
    return fit.resid


@attribute
def resid_pearson(fit: GEEResult) -> pd.Series:
    return _residuals(fit, "pearson")


@attribute
def resid_deviance(fit: GEEResult) -> pd.Series:
    return _residuals(fit, "deviance")


def _residuals(fit: GEEResult, kind: str) -> pd.Series:
    view, arrays = view_of(fit), Arrays.of(fit.model, f"resid_{kind}")
    of = getattr(exponential(view.family, arrays.purpose), f"{kind}_residuals")
    values = of(view.predictor.linear(arrays.encoded), arrays.endog.to_numpy())
    return pd.Series(values * np.sqrt(arrays.precisions), arrays.index)
