"""One model of several imputations."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from itertools import compress
from typing import Any

from formreg.base import progress
from formreg.base.errors import DataError, FormregWarning, listed, warn
from formreg.data.sample import describe_missing
from formreg.fitting.model import Model, rows_of, with_states
from formreg.imputation.history import History
from formreg.imputation.result import PooledResult, pooled_result
from formreg.results.view import view_of


class PooledModel:
    """A model of imputed data, ready to be fitted."""

    def __init__(self, models: Sequence[Model], history: History) -> None:
        """Knots and centres are learned from the first, so that every fit has the same columns."""
        self._history, self._models = history, models

    @property
    def formula(self) -> str:
        """The formula, as it was given."""
        return self._models[0].formula

    def fit(self, *given: Any, **options: Any) -> PooledResult:
        """Fit each imputation, with the options of the model's own `fit`, and pool the fits."""
        first = rows_of(self._models[0]).design
        self._history.check(first.formula, ())
        models = [
            self._models[0],
            *(with_states(model, first.states) for model in self._models[1:]),
        ]
        show, fits = options.pop("progress", None), []
        with warnings.catch_warnings(), progress.showing("imputations", show):
            warnings.simplefilter("ignore", FormregWarning)  # the pooled fit gives each one once
            for model in models:
                check_complete(model, first.layout.names)
                fits.append(model.fit(*given, **options))  # type: ignore[attr-defined]
                if len(fits) == 1:  # only a fit knows its clusters
                    self._history.check_fit(view_of(fits[0]))
        _check_aliasing(fits)
        result = pooled_result(fits, self._history)
        warn(*view_of(result).fit.notes)
        return result

    def __repr__(self) -> str:
        return f"{repr(self._models[0])[:-1]}, on {len(self._models)} imputations>"


def check_complete(model: Model, names: Sequence[str]) -> None:
    """Refuse an imputation that has gaps, or whose design has other columns than these."""
    rows = rows_of(model)
    if rows.tally.incomplete:
        raise DataError(
            f"An imputation still has missing values ({describe_missing(rows.tally)}). Impute "
            "those too, or choose the rows with subset=."
        )
    if others := set(names) ^ set(rows.design.layout.names):
        raise DataError(
            f"Only some imputations have {listed(sorted(others))}, so the fits cannot be pooled. "
            "Join rare levels."
        )


def _check_aliasing(fits: Sequence[Any]) -> None:
    first, *others = (view_of(fit).predictor for fit in fits)
    for other in others:
        if (differs := other.aliasing.kept != first.aliasing.kept).any():
            names = listed(compress(first.design.layout.names, differs))
            raise DataError(
                f"{names} is aliased in only some imputations, so the fits cannot be pooled. Join "
                "rare levels, or remove the term."
            )
