"""Predictions, residuals and design matrices as labelled frames."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formreg.base import progress
from formreg.base.errors import DataError, check_choice, warn
from formreg.data.sources.cluster import DaskSource
from formreg.data.sources.frames import FrameSource
from formreg.data.sources.one_row import plain_row
from formreg.data.sources.opening import open_source
from formreg.data.sources.source import Chunk
from formreg.design.design import Encoded
from formreg.design.offsets import check_given
from formreg.design.response import Response
from formreg.metrics.events import mark_event, mark_of
from formreg.numerics.arrays import Array, Floats, weighted
from formreg.prediction.new_rows import NewRows, WarningCounts, frame_source, read_new
from formreg.prediction.predictor import (
    Predictor,
    chosen_classes,
    class_index,
    labelled_predictions,
)

Shape = Callable[[Floats, pd.Index], Any]  # labels what `Family.mean` gives


def predicted(predictor: Predictor, data: Any, unseen: str, shape: Shape) -> Any:
    """The predictions for new data, with a row for each of its rows."""
    check_choice("unseen", unseen, ("raise", "nan"))
    inputs = predictor.design.formula.inputs
    if row := plain_row(data, inputs):
        return _labelled(predictor, shape, NewRows.of(predictor, row, unseen), row.index)
    if isinstance(source := open_source(data, lasting=False, wanted=inputs), FrameSource):
        return _predicted_frame(predictor, unseen, shape, source)
    check_given(predictor.design.formula, source.names)
    nothing = np.empty((len(predictor.response.columns or [0]), 0))
    if isinstance(source, DaskSource):
        empty = partial(shape, nothing)
        return source.lazily(inputs, partial(_predicted_frame, predictor, unseen, shape), empty)
    with progress.showing("predict"):
        found = source.reduce(inputs, partial(_predicted_chunk, predictor, unseen), in_order=True)
    parts, indexes, counts = found or ([nothing], [pd.RangeIndex(0)], WarningCounts({}))
    warn(*counts.notes())
    return shape(np.hstack(parts), indexes[0].append(indexes[1:]))


def _predicted_frame(predictor: Predictor, unseen: str, shape: Shape, data: Any) -> Any:
    return _labelled(predictor, shape, *read_new(predictor, data, "predict()", unseen))


def _labelled(predictor: Predictor, shape: Shape, rows: NewRows, index: pd.Index) -> Any:
    warn(*rows.notes())
    return shape(predictor.family.mean(rows.linear(predictor)), index)


def _predicted_chunk(
    predictor: Predictor, unseen: str, chunk: Chunk
) -> tuple[list[Floats], list[pd.Index], WarningCounts]:
    rows = NewRows.of(predictor, chunk, unseen)
    return [predictor.family.mean(rows.linear(predictor))], [chunk.index], rows.warning_counts()


def class_labels(response: Response, threshold: float, mean: Floats, index: pd.Index) -> pd.Series:
    """The predicted class of each row, missing where its prediction is."""
    labels = pd.Series(
        class_index(response.classes).take(chosen_classes(response, mean, threshold))
    )
    if (unknown := np.isnan(mean[0])).any():
        # A nullable dtype keeps 1 from becoming 1.0.
        labels = (labels.convert_dtypes() if labels.dtype.kind in "iub" else labels).mask(unknown)
    return labels.set_axis(index)


def residuals(predictor: Predictor, encoded: Encoded) -> Floats:
    """The response, or each class's indicator, less its prediction."""
    assert encoded.y is not None
    if predictor.response.timed:
        raise DataError("A censored time less a prediction means nothing, so there is no resid.")
    return predictor.response.observed(encoded.y) - predictor.family.mean(predictor.linear(encoded))


def design_frame(predictor: Predictor, data: Any) -> pd.DataFrame:
    """The design matrix of new data."""
    predictor = predictor.without_groups()
    predictor = predictor.with_formula(replace(predictor.design.formula, offsets=()))
    rows, index = read_new(predictor, data, "design_matrix()")
    names = list(predictor.design.layout.names)
    if rows.encoded is None:
        return pd.DataFrame(np.nan, index, names)
    warn(*rows.encoded.notes())
    return pd.DataFrame(rows.spread(rows.encoded.matrix().T, None).T, index, names, copy=False)


def augmented(predictor: Predictor, data: Any) -> pd.DataFrame:
    """The data with its predictions and, if it has the response, its residuals."""
    formula, response = predictor.design.formula, predictor.response
    source = frame_source(data, "augment()", formula.inputs)
    frame = source.table.whole()
    mean = predicted(predictor, source, "raise", lambda values, _: values)
    parts = {"fitted": mean}
    if set(formula.columns) <= set(source.names) and not response.timed:
        rows = NewRows.of(predictor, source.chunk(formula.columns), "nan", with_response=True)
        parts["resid"] = np.full_like(mean, np.nan)
        if rows.encoded is not None:
            parts["resid"] = rows.spread(residuals(predictor, rows.encoded), rows.unusable)
    ends = [f"_{label}" for label in response.columns] if response.columns else [""]
    added = [
        (name + end, column)
        for name, values in parts.items()
        for end, column in zip(ends, values, strict=True)
    ]
    if response.classes:
        added.append(("predicted_class", class_labels(response, 0.5, mean, frame.index).array))
    table = beside(frame, added)
    if mark := mark_of(labelled_predictions(response, mean[:, :0], frame.index[:0])):
        mark_event(table, mark[0], mean[0])
    return table


def beside(frame: pd.DataFrame, added: list[tuple[str, Any]]) -> pd.DataFrame:
    """A copy of the frame with more columns, none of which takes a name that is in use."""
    extra: dict[str, Any] = {}
    for name, column in added:
        while name in frame.columns or name in extra:
            name += "_"
        extra[name] = column
    joined = pd.concat([frame.reset_index(drop=True), pd.DataFrame(extra)], axis=1)
    return joined.set_axis(frame.index)


def within_sets(linear: Floats, sets: Array, copies: Floats | None) -> Floats:
    """Each row's share of its matched set's risk. One unknown risk leaves its whole set unknown."""
    codes = pd.factorize(sets)[0]
    highest = np.full(len(codes), -np.inf)
    np.fmax.at(highest, codes, linear)
    risks = np.exp(linear - highest[codes])
    return np.asarray(risks / np.bincount(codes, weighted(risks, copies))[codes])
