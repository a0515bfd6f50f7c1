"""What every model shares: a formula on some data, and the steps around a fit."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from formreg import progress
from formreg.data.groups import grouped_by
from formreg.data.opening import open_source
from formreg.data.sample import Sample, sample_of
from formreg.design.design import Design
from formreg.design.formula import parse
from formreg.design.learning import MOST_COEFFICIENTS, Request, learn
from formreg.design.response import Goal
from formreg.design.rows import Rows
from formreg.errors import DataError, Note, check_choice, warn
from formreg.models.fit import Estimator, Fit, Record, described
from formreg.models.hints import no_attribute
from formreg.numerics.arrays import Array, Floats
from formreg.numerics.threads import blas_held
from formreg.prediction.predictor import Predictor

WIDE = 1000  # from here on, the solvers' own matrices gain from BLAS threads


@dataclass(frozen=True)
class Inputs:
    """The arguments that every model takes."""

    formula: str
    data: Any
    weights: Any
    freq_weights: Any
    missing: str
    env: Mapping[str, Any] | None


@dataclass(frozen=True)
class Origin:
    """The way from a result back to its rows, and to the same fit on other rows."""

    model: Model
    rows: Rows
    request: Request
    estimator: Estimator

    def refit(self, sample: Sample) -> tuple[Predictor, tuple[Note, ...]]:
        """Learn the design and the estimates afresh."""
        rows = relearned(self.request, sample)
        with own_threads(rows):
            fit = self.estimator(rows)
        return fit.predictor, fit.notes


class Model:
    """A formula on some data. Call `fit()` to get a result."""

    def __init__(
        self,
        name: str,
        inputs: Inputs,
        goal: Goal,
        options: Mapping[str, Any] | None = None,
        most_columns: int = MOST_COEFFICIENTS,
    ) -> None:
        check_choice("missing", inputs.missing, ("drop", "raise"))
        weights = {"weights": inputs.weights, "freq_weights": inputs.freq_weights}
        if not isinstance(inputs.formula, str):
            parse(inputs.formula, (), None)
        source = open_source(inputs.data)
        named = [getattr(values, "name", values) for values in weights.values()]
        undotted = [name for name in named if isinstance(name, str)]
        formula = parse(inputs.formula, source.names, inputs.env, undotted)
        self._name = name
        self._options = {
            key: described(value) for key, value in weights.items() if value is not None
        }
        self._options |= options or {}
        self._request = Request(formula, goal, inputs.missing, most_columns)
        self._sample: Sample | None = sample_of(source, formula.columns, *weights.values())
        self._design: Design | None = None

    @classmethod
    def _without_rows(cls, name: str, design: Design) -> Self:
        model = cls.__new__(cls)
        model._name, model._sample, model._design = name, None, design
        model._request = Request(design.formula, Goal(design.response.kind))
        return model

    @property
    def formula(self) -> str:
        """The formula, as it was given."""
        return self._request.formula.text

    @property
    def exog_names(self) -> list[str]:
        """The names of the design's columns."""
        return list((self._design or self._learned()[0].design).layout.names)

    @property
    def endog_names(self) -> str:
        """The name of the response."""
        return self._request.formula.response

    @property
    def exog(self) -> Floats:
        """The design matrix of the fitted rows. It is built at each use, and may be large."""
        return self._learned()[0].encoded("exog").matrix()

    @property
    def endog(self) -> Array:
        """The response of the fitted rows: numbers, 1 for the event, or the codes of classes."""
        rows = self._learned()[0]
        dtype = np.int64 if rows.design.response.kind == "classes" else np.float64
        return np.array(rows.encoded("endog").y, dtype)

    def __repr__(self) -> str:
        return f"<formreg {self._name} model: {self.formula}>"

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise no_attribute(f"{type(self).__name__!r} object", name)

    def _rows_sample(self, purpose: str) -> Sample:
        if self._sample is None:
            raise no_rows_kept(purpose)
        return self._sample

    def _learned(self) -> tuple[Rows, list[Note]]:
        sample = self._rows_sample("This")
        if self._design is None:
            self._design, self._tally, self._notes = learn(self._request, sample)
        else:
            sample.verify()
        return Rows(self._design, sample, self._tally), self._notes

    def _fit(
        self,
        estimator: Estimator,
        fit_options: Mapping[str, Any],
        show: bool | None,
        groups: Any = None,
        finish: Callable[[Fit[Any], Rows], Fit[Any]] | None = None,
    ) -> tuple[Fit[Any], Record, Origin]:
        """Learn, estimate and warn. `finish(fit, rows)` adds what cross-validation can skip."""
        with progress.showing(self._name, show):
            rows, notes = self._learned()
            rows = replace(rows, sample=grouped_by(rows.sample, groups))
            with own_threads(rows):
                fit = estimator(rows)
                fit = finish(fit, rows) if finish else fit
        fit = replace(fit, notes=(*notes, *fit.notes))
        warn(*fit.notes)
        record = Record(self._name, rows.tally, self._options, fit_options)
        return fit, record, Origin(self, rows.fresh(), self._request, estimator)


def relearned(request: Request, sample: Sample) -> Rows:
    """Training rows with a design of their own."""
    design, tally, _ = learn(request, sample)
    return Rows(design, sample, tally)


def own_threads(rows: Rows) -> AbstractContextManager[Any]:
    """Hold BLAS for a whole fit: NumPy's and SciPy's idle threads would spin against ours."""
    return blas_held() if rows.coding.width < WIDE else nullcontext()


def shown(progress: bool | None, disp: bool | int | None) -> bool | None:
    """The one choice behind `progress=` and statsmodels' `disp=`."""
    check_choice("progress", progress, (None, True, False))
    return bool(disp) if progress is None and disp is not None else progress


def no_rows_kept(purpose: str) -> DataError:
    """The error for asking a loaded model for its rows."""
    return DataError(
        f"{purpose} needs the fitted rows, and a saved or pickled model holds no rows. "
        "Pass data where the method takes it, or fit the model again."
    )
