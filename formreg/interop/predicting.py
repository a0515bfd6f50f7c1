"""statsmodels' options of `predict`: `which`, `linear` and `transform`."""

from __future__ import annotations

from inspect import unwrap
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, FormregError, check_choice, warn
from formreg.fitting.hints import borrowed_method
from formreg.numerics.arrays import Floats
from formreg.prediction.new_rows import read_new, with_new_offsets
from formreg.prediction.predictor import labelled, labelled_predictions
from formreg.results.result import Result
from formreg.results.view import view_of

own = unwrap(Result.predict)


@borrowed_method()
def predict(
    fit: Result[Any],
    data: Any = None,
    *,
    which: str | None = None,
    linear: bool | None = None,
    transform: bool = True,
    unseen: str = "raise",
    offset: Any = None,
    exposure: Any = None,
    exog: Any = None,
) -> Any:
    """Predict means or the linear predictor. Without `transform`, the data is a design matrix."""
    check_choice("which", which, (None, "mean", "linear"))
    data, predictor = exog if data is None else data, view_of(fit).predictor
    if None not in (linear, which) and linear != (which == "linear"):
        raise FormregError(f"linear={linear} contradicts which={which!r}. Give one of them.")
    linear = linear or which == "linear"
    if linear and predictor.family.ordered:
        raise FormregError("For ordered classes, predict gives only probabilities.")
    if transform or data is None:
        if not (linear and predictor.outputs):
            options = {"unseen": unseen, "offset": offset, "exposure": exposure}
            return own(fit, data, which="linear" if linear else "mean", **options)
        values, index = _of_data(fit, data, unseen, offset, exposure)
    elif offset is not None or exposure is not None:
        raise FormregError("transform=False takes no offset or exposure. Pass the data's columns.")
    else:
        values, index = _of_matrix(fit, data)
    if linear:
        return labelled(values, index, predictor.outputs)
    return labelled_predictions(predictor.response, predictor.family.mean(values), index)


def _of_data(
    fit: Result[Any], data: Any, unseen: str, offset: Any, exposure: Any
) -> tuple[Floats, pd.Index]:
    purpose = 'predict(which="linear")'
    predictor, data = with_new_offsets(view_of(fit).predictor, data, offset, exposure)
    if data is None:
        rows = view_of(fit).rows(purpose)
        return predictor.linear(rows.encoded(purpose)), rows.sample.index(purpose)
    new, index = read_new(predictor, data, purpose, unseen)
    warn(*new.notes())
    return new.linear(predictor), index


def _of_matrix(fit: Result[Any], matrix: Any) -> tuple[Floats, pd.Index]:
    predictor, values = view_of(fit).predictor, np.atleast_2d(np.asarray(matrix, float))
    if (
        predictor.design.formula.offsets
        or predictor.effects
        or predictor.design.formula.parts
        or not predictor.aliasing.kept.all()
    ):
        raise FormregError(
            "transform=False needs a fit with no offset, groups, parts or aliased columns. "
            "Pass the data's own columns."
        )
    if values.shape[1] != (width := len(predictor.coefficients)):
        raise DataError(f"The design has {width} columns, and this matrix has {values.shape[1]}.")
    index = matrix.index if isinstance(matrix, pd.DataFrame) else pd.RangeIndex(len(values))
    return (values @ predictor.coefficients).T, index
