"""The methods that a result has if its response is one of classes."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formreg.design.contrasts import level_text
from formreg.errors import DataError, FormregError, check_count, check_share, warn
from formreg.numerics.sketch import Sketch
from formreg.prediction.outputs import class_labels
from formreg.prediction.predictor import class_index
from formreg.prediction.scoring import confusion, over_forecasts, rankings_of
from formreg.reports.canvas import Plot, show
from formreg.reports.classifier_plots import CalibrationPlot, RocPlot

if TYPE_CHECKING:
    from formreg.results.result import Result

USUAL_BINS = 10


def predict_class(
    self: Result[Any], data: Any = None, *, threshold: float = 0.5, unseen: str = "raise"
) -> pd.Series:
    """Predict each row's class.

    Parameters
    ----------
    data, unseen
        As for `predict`.
    threshold : float
        With two classes, the probability that the event must exceed. With more, the most
        likely class is taken, and the threshold cannot be changed.
    """
    _check_threshold(self, threshold)
    shape = partial(class_labels, self._predictor.response, threshold)
    return self._predicted(self._predictor, data, unseen, shape, "predict_class() without data")


def pred_table(self: Result[Any], threshold: float = 0.5, *, data: Any = None) -> pd.DataFrame:
    """Count the actual classes (rows) against the predicted ones (columns).

    Parameters
    ----------
    threshold : float
        As for `predict_class`.
    data : DataFrame or other source, optional
        Rows with the response. By default, the fitted rows. Each counts by its weights.
    """
    _check_threshold(self, threshold)
    sample = self._rows("pred_table()").sample if data is None else self._new_sample(data)
    counting = partial(confusion, self._predictor.response, threshold)
    table, notes = over_forecasts(self._predictor, sample, counting)
    warn(*([] if data is None else notes))
    whole = np.array_equal(table, table.round())
    actual, predicted = (class_index(self.classes, name) for name in ("actual", "predicted"))
    return pd.DataFrame(table.astype(np.int64) if whole else table, actual, predicted)


def plot_roc(self: Result[Any], data: Any = None, *, ax: Any = None) -> Any:
    """Plot the ROC curve of the event, or of each class against the rest, and return the Axes.

    Parameters
    ----------
    data : DataFrame or other source, optional
        Rows with the response. By default, the fitted rows.
    ax : matplotlib Axes, optional
    """
    return show(RocPlot(*_rankings(self, data, "plot_roc() without data")), ax)


def plot_calibration(
    self: Result[Any], data: Any = None, *, bins: int = USUAL_BINS, ax: Any = None
) -> Any:
    """Plot how often each class occurs against its prediction, and return the Axes.

    Parameters
    ----------
    data, ax
        As for `plot_roc`.
    bins : int
        The rows are sorted by prediction, and cut into this many groups of about equal weight.
    """
    check_count("bins", bins, 1)
    ranked = _rankings(self, data, "plot_calibration() without data")
    return show(CalibrationPlot(*ranked, bins, self._predictor.family.probabilistic), ax)


def _rankings(self: Result[Any], data: Any, purpose: str) -> tuple[dict[str, Sketch], str]:
    """The ranking of each class that has rows both in and outside it, and whose rows."""
    response = self._predictor.response
    sample = self._rows(purpose).sample if data is None else self._new_sample(data)
    scoring = partial(rankings_of, response, sample.in_memory)
    found, notes = over_forecasts(self._predictor, sample, scoring)
    warn(*([] if data is None else notes))
    classes = self.classes if len(self.classes) > 2 else [self.classes[response.event]]
    rankings = {
        level_text(label): ranking
        for label, ranking in zip(classes, found, strict=True)
        if ranking.weights.any(axis=1).all()
    }
    if not rankings:
        raise DataError("This plot needs rows of at least two classes, and these have one.")
    return rankings, "On the fitted rows." if data is None else "On the rows given."


def _check_threshold(self: Result[Any], threshold: float) -> None:
    check_share("threshold", threshold, ends=True)
    if threshold != 0.5 and len(self.classes) > 2:
        raise FormregError("A threshold needs two classes. With more, the likeliest is taken.")


def curves(self: Result[Any]) -> list[Plot]:
    """The ROC and the calibration curve, for a report."""
    ranked, probabilistic = _rankings(self, None, "This"), self._predictor.family.probabilistic
    return [RocPlot(*ranked), CalibrationPlot(*ranked, USUAL_BINS, probabilistic)]
