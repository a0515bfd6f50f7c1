"""What every result offers."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, ClassVar, Self

import pandas as pd

from formreg.fitting.fit import Details, Fit, Measured, Record
from formreg.fitting.hints import find_borrowed
from formreg.fitting.model import Model, Origin, model_without_rows
from formreg.prediction import outputs
from formreg.prediction.predictor import (
    Labelled,
    labelled,
    labelled_predictions,
)
from formreg.results.asking.bootstrapping import Bootstrapping
from formreg.results.asking.classifier import Classifying
from formreg.results.asking.marginal import Marginal
from formreg.results.asking.predicting import Predicting
from formreg.results.asking.validating import Validating
from formreg.results.members import (
    RESULT_TYPES,
    ResultType,
    missing_member,
)
from formreg.results.saving import document_of, restore
from formreg.results.showing.classifier_plots import ClassifierPlots
from formreg.results.showing.plots import Plotting
from formreg.results.showing.report import Reporting
from formreg.results.view import View
from formreg.storage.codec import Codec
from formreg.storage.designs import needed_env
from formreg.storage.files import write_document


class Result(
    Predicting[Details],
    Classifying[Details],
    Marginal[Details],
    Bootstrapping[Details],
    Validating[Details],
    Plotting[Details],
    ClassifierPlots[Details],
    Reporting[Details],
):
    """A fitted model. It never changes, and each table it gives is a fresh copy."""

    _view_type: ClassVar[type[View[Any]]] = View
    _saved_details: ClassVar[Codec | None] = None  # how the model file holds the details
    _needs: ClassVar[str]  # what a fit must have for the members that a subclass adds

    def __init__(
        self,
        fit: Fit[Details],
        record: Record,
        origin: Origin | None,
        saved: Measured | None = None,
    ) -> None:
        vars(self)["_view"] = self._view_type(fit, record, origin, saved, type(self))

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        kind = ResultType(cls, getattr(cls, "_needs", ""), cls._titles, cls._saved_details)
        RESULT_TYPES.setdefault(cls.__name__, kind)

    @property
    def model(self) -> Model:
        """The model that was fitted, with `exog`, `endog` and their names."""
        if self._view.origin is None:
            return model_without_rows(self._view.record.model, self._view.design)
        return self._view.origin.model

    @property
    def formula(self) -> str:
        """The formula, as it was given."""
        return self._view.design.formula.text

    @property
    def params(self) -> Labelled:
        """The coefficients: a Series, or a DataFrame with a column per class. NaN if aliased."""
        return self._view.parameters.shaped(self._view.parameters.estimates)

    @property
    def fittedvalues(self) -> Labelled:
        """The linear predictor of the fitted rows, so log-odds for a logit."""
        rows = self._view.rows("fittedvalues")
        linear = self._view.predictor.linear(rows.encoded("fittedvalues"))
        if self._view.response.binary and len(linear) == 1:
            return labelled_predictions(self._view.response, linear, rows.sample.index(""))
        return labelled(linear, rows.sample.index(""), self._view.predictor.outputs)

    @property
    def resid(self) -> Labelled:
        """The response, or a classifier's 0/1 indicator, less its prediction."""
        rows = self._view.rows("resid")
        residuals = outputs.residuals(self._view.predictor, rows.encoded("resid"))
        return labelled_predictions(self._view.response, residuals, rows.sample.index(""))

    @property
    def metrics(self) -> pd.Series:
        """The scores on the fitted rows, which flatter the model. See `evaluate`."""
        return pd.Series(self._view.metrics, dtype=float)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, without any row of data. `formreg.load` reads it back."""
        write_document(self._document(), path)

    def to_statsmodels(self) -> Any:
        """statsmodels' result with the same design, estimates and covariance.

        It is for libraries that insist on one, and serves `ols`, `glm`, `logit`, `probit`,
        `poisson`, `negativebinomial`, `mnlogit` and `ordinal`. Aliased columns are left out, and
        rows are repeated by their frequency weights.
        """
        return find_borrowed("result", self._view.record.model, "to_statsmodels")(self)()

    def __repr__(self) -> str:
        return f"<formreg {self._view.record.model} result: {self.formula}, {self.nobs:,} rows>"

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A result cannot be changed, so {name!r} cannot be set.")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"A result cannot be changed, so {name!r} cannot be deleted.")

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if hasattr(type(self), name):  # the member refused, so let it give its own reason
                return object.__getattribute__(self, name)
            view = vars(self).get("_view")
            if view and (give := find_borrowed("result", view.record.model, name)):
                return give(self)
            raise missing_member(self, name)

    def __reduce__(self) -> tuple[Any, ...]:
        env = needed_env(self._view.design.formula)
        return restore, (self._document(), env)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def _document(self) -> dict[str, Any]:
        name = next(c.__name__ for c in type(self).__mro__ if "_titles" in vars(c))
        return document_of(name, self._view)
