"""Check the arguments of the public metrics, and shape them (columns, rows)."""

from __future__ import annotations

import reprlib
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, counted, listed
from formreg.data.columns.column import factorise
from formreg.design.values.matching import level_codes
from formreg.metrics.events import mark_of
from formreg.numerics.arrays import Floats, Ints

SUM_TOLERANCE = 1e-6  # float32 probabilities add up to one only this well
REPEATS_ADVICE = (
    " A cross-validation with repeats predicts each row once in each repeat. Take one with "
    "predictions.loc[0], or use its own metrics, auc_interval() and calibration(), which use all."
)


def aligned(actual: Any, predicted: Any, weights: Any) -> tuple[Any, Any, Floats | None]:
    """The usual arguments with their rows matched. Only `actual` is needed."""
    optional = {"predicted": predicted, "weights": weights}
    given = matched_rows(actual=actual, **{k: v for k, v in optional.items() if v is not None})
    return given["actual"], given.get("predicted"), _weights(given.get("weights"))


def matched_rows(**given: Any) -> dict[str, Any]:
    """The arguments with their rows matched: by index among pandas objects, else by position."""
    for name, values in given.items():
        dimensions(name, values)
    sizes = {len(values) for values in given.values()}
    if len(sizes) > 1:
        lengths = ", ".join(f"{name} has {len(values)}" for name, values in given.items())
        advice = REPEATS_ADVICE if any(map(_has_repeats, given.values())) else ""
        raise DataError(f"The lengths differ: {lengths}.{advice}")
    if sizes == {0}:
        raise DataError("There are no rows to score.")
    labelled = [name for name, v in given.items() if isinstance(v, pd.Series | pd.DataFrame)]
    for name in labelled[1:]:
        index, own = given[labelled[0]].index, given[name].index
        if not own.equals(index):
            if not (own.is_unique and index.is_unique and index.isin(own).all()):
                raise DataError(
                    f"The indexes of {labelled[0]} and {name} differ. To match rows by position, "
                    "pass .to_numpy()."
                )
            given[name] = given[name].reindex(index)
    return given


def _has_repeats(values: Any) -> bool:
    return isinstance(values, pd.Series | pd.DataFrame) and "repeat" in values.index.names


def dimensions(name: str, values: Any) -> int:
    """How many dimensions an array has, refusing whatever is not one."""
    try:
        count = np.ndim(values)
    except ValueError as error:
        raise DataError(f"The rows of {name} differ in length.") from error
    if not count:
        raise DataError(f"{name} must be an array or a Series, not {reprlib.repr(values)}.")
    if np.ma.isMaskedArray(values) and values.mask.any():
        raise DataError(f"{name} has masked values. Drop those rows.")
    return int(count)


def finite(name: str, values: Any) -> Floats:
    """Finite numbers in one or two dimensions, with the rows last."""
    if (kind := getattr(getattr(values, "dtype", None), "kind", "f")) in "cmM":
        what = "complex" if kind == "c" else "times"
        raise DataError(f"{name} must be real numbers, not {what}.")
    try:
        if isinstance(values, pd.Series | pd.DataFrame):
            values = values.to_numpy(float, na_value=np.nan)
        array = np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must be numbers: {error}.") from error
    if array.ndim not in (1, 2) or not array.size:
        raise DataError(f"{name} must be a vector or a table, not of shape {array.shape}.")
    if count := int((~np.isfinite(array)).sum()):
        what = counted(count, "missing or infinite value")
        raise DataError(f"{name} has {what}. Drop those rows.")
    return np.atleast_2d(array.T)


def same_shape(actual: Floats, predicted: Floats, name: str = "predicted") -> None:
    """Refuse arrays with different columns."""
    if len(actual) != len(predicted):
        raise DataError(f"actual has {len(actual)} columns, but {name} has {len(predicted)}.")


def matched_columns(actual: Any, predicted: Any, name: str = "predicted") -> Any:
    """`predicted` with its columns in the order of `actual`, if both are DataFrames."""
    if not (isinstance(actual, pd.DataFrame) and isinstance(predicted, pd.DataFrame)):
        return predicted
    if set(actual.columns) != set(predicted.columns):
        first, second = listed(actual.columns), listed(predicted.columns)
        raise DataError(f"The columns differ: actual has {first}, but {name} has {second}.")
    return predicted[actual.columns]


def distributions(name: str, values: Floats) -> Floats:
    """Refuse (classes, rows) values unless each row is a distribution."""
    if values.min() < 0 or values.max() > 1 + SUM_TOLERANCE:
        worst = values.min() if values.min() < 0 else values.max()
        raise DataError(f"{name} must be probabilities, between 0 and 1, but it holds {worst:g}.")
    totals = values.sum(axis=0)
    if len(wrong := np.flatnonzero(np.abs(totals - 1) > SUM_TOLERANCE)):
        raise DataError(
            f"{name} is not a distribution: row {wrong[0]} sums to {totals[wrong[0]]:.7g}, not 1."
        )
    return values


def labels(name: str, values: Any) -> tuple[Ints, list[Any]]:
    """Each row's code, and the distinct labels that the codes stand for."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "mM" and values.ndim == 1:
        values = pd.Series(values)  # NumPy would turn nanoseconds into integers
    array = np.asarray(values, object)
    if array.ndim != 1:
        raise DataError(f"{name} must hold one label for each row.")
    if count := int(pd.isna(array).sum()):
        raise DataError(f"{name} has {counted(count, 'missing label')}. Drop those rows.")
    codes, found = factorise(pd.Series(array, dtype=object))
    return codes, list(found)


def class_scores(
    actual: Any, predicted: Any, classes: Any, name: str = "predicted"
) -> tuple[Floats, Floats]:
    """Indicators and scores, with a row per class. A single score is the event's.

    `name` is what the messages call `predicted`.
    """
    classes = None if classes is None else list(classes)
    if isinstance(predicted, pd.DataFrame) and predicted.shape[1] > 1:
        if classes is None:
            classes = list(predicted.columns)
        elif set(classes) == set(predicted.columns):  # match the columns by label
            predicted = predicted[classes]
    scores = finite(name, matched_columns(actual, predicted, name))
    scores = np.r_[1 - scores, scores] if len(scores) == 1 else scores
    classes = classes or _event_last(actual, predicted, name)
    if np.ndim(actual) == 1:
        return _indicators(actual, classes, len(scores), name), scores
    shares = distributions("actual", finite("actual", actual))
    same_shape(shares, scores, name)
    return shares, scores


def _event_last(actual: Any, predicted: Any, name: str) -> list[Any] | None:
    """The two classes with the event last, if the predictions say which class they are for."""
    mark = mark_of(predicted)
    if mark is None or np.ndim(actual) != 1:
        return None
    written, present = mark[0], labels("actual", actual)[1]
    if all(isinstance(v, bool | np.bool_) for v in present) and not isinstance(written, bool):
        return None  # `actual == event` has already made the event the second class
    event = next((label for label in present if written in (label, str(label))), None)
    if len(present) == 2 and event in (None, _classes(actual, present, 2, name)[1]):
        return None
    if set(present) <= {0, 1}:
        if written != 0 and event is None:
            return None
        reason = "but actual may hold either that response or flags of the event"
    elif not mark.covers(predicted):
        reason = "but has been changed or joined, and may be 1 − p"
    elif event is None:
        return None
    else:
        return [next((label for label in present if label != event), None), event]
    raise DataError(
        f"{name} comes from a fit whose event is {written!r}, {reason}. Pass classes=, with the "
        "class that it is the probability of last."
    )


def _indicators(actual: Any, classes: Any, count: int, name: str) -> Floats:
    codes, found = labels("actual", actual)
    if classes is None:
        classes = _classes(actual, found, count, name)
    if not len(classes) == len(set(classes)) == count:
        raise DataError(f"{name} is for {count} different classes, not {listed(classes)}.")
    places = np.array(level_codes(found, classes))
    if unknown := list(compress(found, places < 0)):
        raise DataError(
            f"actual has the label {listed(unknown)}, which is not among {listed(classes)}."
        )
    return np.asarray(np.arange(count)[:, None] == places[codes], float)


def _classes(actual: Any, found: list[Any], count: int, name: str) -> list[Any]:
    """Infer the class of each column of `predicted` from the labels in `actual`."""
    if isinstance(dtype := getattr(actual, "dtype", None), pd.CategoricalDtype):
        for option in (list(dtype.categories), [c for c in dtype.categories if c in found]):
            if len(option) == count:
                return option
    if len(found) == count:
        return sorted(found, key=lambda label: (isinstance(label, str), label))
    if set(found) <= set(range(count)) and (count == 2 or 0 in found):
        return list(range(count))
    raise DataError(
        f"actual has {counted(len(found), 'label')} ({listed(found)}), but {name} is for "
        f"{count} classes. Name them in order with classes=."
    )


def _weights(weights: Any) -> Floats | None:
    if weights is None:
        return None
    values = finite("weights", weights)
    if len(values) > 1 or values.min() < 0 or not values.any():
        raise DataError("weights must be one number for each row, none negative and not all zero.")
    return np.asarray(values[0])
