"""The methods that a result has if its response is one of classes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formreg.base.errors import FormregError, check_count, check_share, warn
from formreg.data.sample import Sample
from formreg.design.bases.contrasts import level_text
from formreg.fitting.independence import relates_rows, units_of
from formreg.numerics.arrays import Floats
from formreg.numerics.sketch import Sketch
from formreg.prediction.outputs import class_labels
from formreg.prediction.predictor import Predictor, class_index
from formreg.prediction.risks import (
    INTERVAL,
    Risks,
    Sampling,
    Summarise,
    of_forecast,
    units_or_cause,
)
from formreg.prediction.scoring import Forecast, confusion, over_forecasts, rankings_of
from formreg.render.plots.canvas import Plot, show
from formreg.render.plots.classifier import (
    USUAL_BINS,
    CalibrationPlot,
    RocPlot,
    named_rankings,
    one_class,
)
from formreg.render.plots.decision import DecisionPlot
from formreg.results.asking.predicting import new_sample, predicted

if TYPE_CHECKING:
    from formreg.results.result import Result


@dataclass(frozen=True)
class _Scored:
    """The rows that a classifier is judged on: new ones, or else those that it was fitted to."""

    predictor: Predictor
    sample: Sample
    new: bool

    @classmethod
    def of(cls, result: Result[Any], data: Any, purpose: str) -> _Scored:
        sample = result._rows(purpose).sample if data is None else new_sample(result, data)
        return cls(result._predictor, sample, data is not None)

    def summed(self, summarise: Callable[[Forecast, Floats | None], Any]) -> Any:
        found, notes = over_forecasts(self.predictor, self.sample, summarise)
        if self.new:  # the fit has already warned about its own rows
            warn(*notes)
        return found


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
    return predicted(self, self._predictor, data, unseen, shape, "predict_class() without data")


def pred_table(self: Result[Any], threshold: float = 0.5, *, data: Any = None) -> pd.DataFrame:
    """Count the actual classes (rows) against the predicted ones (columns).

    Parameters
    ----------
    threshold : float
        As for `predict_class`.
    data : DataFrame or other source, optional
        Rows with the response. By default, the fitted rows. Each counts by its weights.
    """
    _check_not_data("pred_table", threshold)
    _check_threshold(self, threshold)
    counting = partial(confusion, self._predictor.response, threshold)
    table = _Scored.of(self, data, "pred_table()").summed(counting)
    whole = np.array_equal(table, table.round())
    rows, columns = (class_index(self.classes, name) for name in ("actual", "predicted"))
    return pd.DataFrame(table.astype(np.int64) if whole else table, rows, columns)


def threshold_table(self: Result[Any], thresholds: Any = None, *, data: Any = None) -> pd.DataFrame:
    """What follows from calling a row positive where its risk exceeds each threshold.

    Parameters
    ----------
    thresholds : number or list of numbers, optional
        By default 0.05, 0.10 and so on to 0.95.
    data : DataFrame or other source, optional
        Rows with the response. By default, the fitted rows. Each counts by its weights.

    Returns
    -------
    DataFrame
        Indexed by `threshold`: `sensitivity`, `specificity`, `ppv`, `npv`, `net_benefit`, and the
        true and false positives and negatives `tp`, `fp`, `fn` and `tn`.
    """
    _check_not_data("threshold_table", thresholds)
    return _risks(self, data, "threshold_table() without data").threshold_table(thresholds)


def auc_interval(
    self: Result[Any], alpha: float = 0.05, *, data: Any = None
) -> tuple[float, float]:
    """DeLong's 1 − alpha interval for the area under the ROC curve, as (low, high).

    It allows for the fit's clusters, random groups, survey design or sampling weights.

    Parameters
    ----------
    alpha : float
    data : DataFrame or other source, optional
        Rows with the response. By default, the fitted rows. New rows need the fit's columns of
        clusters and strata too.
    """
    _check_not_data("auc_interval", alpha)
    return _risks(self, data, "auc_interval() without data").auc_interval(alpha)


def calibration(self: Result[Any], data: Any = None, *, alpha: float = 0.05) -> pd.DataFrame:
    """The calibration intercept and slope, which are 0 and 1 for risks that are right.

    Parameters
    ----------
    data, alpha
        As for `auc_interval`. On its own rows, a logit has 0 and 1 by construction.

    Returns
    -------
    DataFrame
        The columns of `tidy`. The `intercept` is that of a logit with the predicted log-odds as
        its offset, and the `slope` that of a logit on them. The p-values test against 0, and
        `attrs["notes"]` has that of a slope of 1.
    """
    return _risks(self, data, "calibration() without data").calibration(alpha)


def _risks(self: Result[Any], data: Any, purpose: str) -> Risks:
    scored, response = _Scored.of(self, data, purpose), self._predictor.response

    def over(summarise: Summarise) -> Any:
        return scored.summed(partial(of_forecast, response, summarise))

    risks = Risks(over, sampling_of(self, scored.sample), scored.sample.in_memory)
    if not risks.sampling.clustered:
        return risks
    units = units_or_cause(lambda: units_of(self._source(INTERVAL), INTERVAL, scored.sample))
    return replace(risks, units=units)


def sampling_of(self: Result[Any], sample: Sample) -> Sampling:
    """How the rows were sampled.

    Weights count as independent trials where the fit's own standard errors treat them so, or if it
    has none, where the response is a proportion.
    """
    covariance, predictor = self._fit.covariance, self._predictor
    weighted, trials = sample.choice.precisions is not None, bool(predictor.response.trials)
    related = predictor.design.formula.syntax == "random"
    related = related or (self._origin is not None and relates_rows(self._origin))
    if covariance is None:
        return Sampling(predictor.family.probabilistic, weighted and not trials, related)
    related = related or bool(covariance.clusters or covariance.lags) or covariance.kind == "survey"
    whole_rows = covariance.robust or covariance.scale != 1
    clustered = related or (whole_rows and (weighted or trials))
    return Sampling(predictor.family.probabilistic, whole_rows and weighted, clustered)


def plot_roc(
    self: Result[Any], data: Any = None, *, label: str | None = None, ax: Any = None
) -> Any:
    """Plot the ROC curve of the event, or of each class against the rest, and return the Axes.

    Parameters
    ----------
    data : DataFrame or other source, optional
        Rows with the response. By default, the fitted rows.
    label : str, optional
        Names this plot in the legend, to tell it from others on the same axes.
    ax : matplotlib Axes, optional
    """
    scored = _Scored.of(self, data, "plot_roc() without data")
    return show(RocPlot(_rankings(self, scored, label), _rows_text(data)), ax)


def plot_calibration(
    self: Result[Any],
    data: Any = None,
    *,
    bins: int = USUAL_BINS,
    label: str | None = None,
    ax: Any = None,
) -> Any:
    """Plot how often each class occurs against its prediction, and return the Axes.

    Each point has Wilson's 95% interval, unless the rows are related or their weights not counts.

    Parameters
    ----------
    data, label, ax
        As for `plot_roc`.
    bins : int
        The rows are sorted by prediction, and cut into this many groups of about equal weight.
    """
    check_count("bins", bins, 1)
    scored = _Scored.of(self, data, "plot_calibration() without data")
    rankings, sampling = _rankings(self, scored, label), sampling_of(self, scored.sample)
    return show(CalibrationPlot(rankings, _rows_text(data), bins, sampling), ax)


def plot_decision_curve(
    self: Result[Any], data: Any = None, *, label: str | None = None, ax: Any = None
) -> Any:
    """Plot the net benefit at each threshold, beside treating all or none, and return the Axes.

    Parameters
    ----------
    data, label, ax
        As for `plot_roc`.
    """
    risks = _risks(self, data, "plot_decision_curve() without data")
    return show(DecisionPlot.of(risks, label, _rows_text(data)), ax)


def _rows_text(data: Any) -> str:
    return "On the fitted rows." if data is None else "On the rows given."


def _rankings(self: Result[Any], scored: _Scored, label: str | None = None) -> dict[str, Sketch]:
    """The ranking of each class with rows both in and outside it."""
    response = self._predictor.response
    found = scored.summed(partial(rankings_of, response, scored.sample.in_memory))
    classes = self.classes if len(self.classes) > 2 else [self.classes[response.event]]
    rankings = {
        level_text(name): ranking
        for name, ranking in zip(classes, found, strict=True)
        if ranking.weights.any(axis=1).all()
    }
    if not rankings:
        raise one_class()
    return named_rankings(rankings, label)


def _check_not_data(method: str, first: Any) -> None:
    """Most methods take new rows first, so it is an easy slip with those that do not."""
    if hasattr(first, "columns") or isinstance(first, Mapping):
        raise FormregError(f"Pass the frame as data=, as in {method}(data=test).")


def _check_threshold(self: Result[Any], threshold: float) -> None:
    check_share("threshold", threshold, ends=True)
    if threshold != 0.5 and len(self.classes) > 2:
        raise FormregError("A threshold needs two classes. With more, the likeliest is taken.")


def curves(self: Result[Any]) -> list[Plot]:
    """The ROC and the calibration curve, for a report."""
    scored = _Scored.of(self, None, "This")
    ranked, sampling = (_rankings(self, scored), _rows_text(None)), sampling_of(self, scored.sample)
    return [RocPlot(*ranked), CalibrationPlot(*ranked, USUAL_BINS, sampling)]
