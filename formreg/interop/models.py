"""The attributes of statsmodels' models: their data, weights, family and distribution."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pandas as pd

from formreg.base.errors import UnavailableError
from formreg.fitting.hints import OWN_RESULT, borrowed
from formreg.fitting.model import Model, setup_of
from formreg.interop.arrays import Arrays
from formreg.interop.family import FamilyFunctions, exponential
from formreg.numerics.arrays import Floats


@dataclass(frozen=True)
class ModelData:
    """The fitted rows, with their labels."""

    _model: Model

    @property
    def row_labels(self) -> pd.Index:
        return Arrays.of(self._model, "data.row_labels").index

    @property
    def orig_exog(self) -> pd.DataFrame:
        return Arrays.of(self._model, "data.orig_exog").exog

    @property
    def orig_endog(self) -> pd.DataFrame:
        """One column, or an indicator of each class."""
        arrays = Arrays.of(self._model, "data.orig_endog")
        endog, response = arrays.endog, arrays.rows.design.response
        if not response.columns:
            return endog.to_frame()
        labels = enumerate(response.columns)
        return pd.DataFrame({f"{endog.name}[{name}]": 1.0 * (endog == at) for at, name in labels})

    @property
    def frame(self) -> pd.DataFrame:
        return Arrays.of(self._model, "data.frame").frame

    def __getattr__(self, name: str) -> Any:
        same = {"xnames": "exog_names", "ynames": "endog_names", "exog": "exog", "endog": "endog"}
        if name in same:
            return getattr(self._model, same[name])
        raise UnavailableError(f"model.data has no {name!r} in formreg. {OWN_RESULT}")


@borrowed("model")
def data(model: Model) -> ModelData:
    return ModelData(model)


@borrowed("model", "ols")
def weights(model: Model) -> Floats:
    return Arrays.of(model, "weights").precisions


@borrowed("model", "glm")
def freq_weights(model: Model) -> Floats:
    return Arrays.of(model, "freq_weights").counts


@borrowed("model", "glm")
def var_weights(model: Model) -> Floats:
    return Arrays.of(model, "var_weights").precisions / n_trials(model)


@borrowed("model", "glm")
def n_trials(model: Model) -> Floats:
    """Those of a response that is written as successes and failures, and otherwise ones."""
    arrays = Arrays.of(model, "n_trials")
    if not arrays.rows.design.formula.trials:
        return arrays.precisions**0
    if "weights" in setup_of(model).options:
        raise UnavailableError(
            "With successes, failures and weights, formreg keeps only the product of the trials "
            "and the weights. Take each from the data."
        )
    return arrays.precisions


@borrowed("model", "glm")
def family(model: Any) -> Any:
    """statsmodels' own object, if the model was given one."""
    given = vars(model).get("_given_family", "")
    if not isinstance(given, str):
        return given
    return FamilyFunctions(exponential(_family_of(model), "model.family"))


@borrowed("model", "logit", "probit")
def cdf(model: Model) -> Any:
    return FamilyFunctions(_family_of(model)).link.inverse


@borrowed("model", "logit", "probit")
def pdf(model: Model) -> Any:
    return FamilyFunctions(_family_of(model)).link.inverse_deriv


@borrowed("model", "poisson", name="cdf")
def poisson_cdf(model: Model) -> Any:
    """The probability of no more than each fitted count, as a function of the linear predictor."""
    own = _family_of(model)
    return lambda linear: own.cdf(model.endog, own.link.mean(linear))


def _family_of(model: Model) -> Any:
    if (family := setup_of(model).family) is None:
        raise UnavailableError("The model of a saved or pickled fit has only its names.")
    return family
