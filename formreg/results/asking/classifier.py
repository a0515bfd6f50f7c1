"""The methods that a result has if its response is one of classes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import FormregError, check_share, warn
from formreg.data.sample import Sample
from formreg.fitting.fit import Details
from formreg.fitting.independence import units_of
from formreg.numerics.arrays import Floats
from formreg.prediction.outputs import class_labels
from formreg.prediction.predictor import Predictor, class_index
from formreg.prediction.risks import (
    INTERVAL,
    Risks,
    Summarise,
    of_forecast,
    units_or_cause,
)
from formreg.prediction.scoring import Forecast, confusion, over_forecasts
from formreg.results.asking.predicting import new_sample, predicted
from formreg.results.members import for_classifiers, for_two_classes, unavailable
from formreg.results.view import View, Viewed


@dataclass(frozen=True)
class Scored:
    """The rows that a classifier is judged on: new ones, or else those that it was fitted to."""

    predictor: Predictor
    sample: Sample
    new: bool

    @classmethod
    def of(cls, view: View[Any], data: Any, purpose: str) -> Scored:
        sample = view.rows(purpose).sample if data is None else new_sample(view, data)
        return cls(view.predictor, sample, data is not None)

    def summed(self, summarise: Callable[[Forecast, Floats | None], Any]) -> Any:
        found, notes = over_forecasts(self.predictor, self.sample, summarise)
        if self.new:  # the fit has already warned about its own rows
            warn(*notes)
        return found


class Classifying(Viewed[Details]):
    @property
    def classes(self) -> list[Any]:
        """The response's classes, in order."""
        if not self._view.response.classes:
            raise unavailable(self, "classes", "a response of classes")
        return list(self._view.response.classes)

    @for_classifiers
    def predict_class(
        self, data: Any = None, *, threshold: float = 0.5, unseen: str = "raise"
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
        self._check_threshold(threshold)
        shape = partial(class_labels, self._view.response, threshold)
        return predicted(
            self._view, self._view.predictor, data, unseen, shape, "predict_class() without data"
        )

    @for_classifiers
    def pred_table(self, threshold: float = 0.5, *, data: Any = None) -> pd.DataFrame:
        """Count the actual classes (rows) against the predicted ones (columns).

        Parameters
        ----------
        threshold : float
            As for `predict_class`.
        data : DataFrame or other source, optional
            Rows with the response. By default, the fitted rows. Each counts by its weights.
        """
        _check_not_data("pred_table", threshold)
        self._check_threshold(threshold)
        counting = partial(confusion, self._view.response, threshold)
        table = Scored.of(self._view, data, "pred_table()").summed(counting)
        whole = np.array_equal(table, table.round())
        rows, columns = (class_index(self.classes, name) for name in ("actual", "predicted"))
        return pd.DataFrame(table.astype(np.int64) if whole else table, rows, columns)

    @for_two_classes
    def threshold_table(self, thresholds: Any = None, *, data: Any = None) -> pd.DataFrame:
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
            Indexed by `threshold`: `sensitivity`, `specificity`, `ppv`, `npv`, `net_benefit`, and
            the true and false positives and negatives `tp`, `fp`, `fn` and `tn`.
        """
        _check_not_data("threshold_table", thresholds)
        return risks_of(self._view, data, "threshold_table() without data").threshold_table(
            thresholds
        )

    @for_two_classes
    def auc_interval(self, alpha: float = 0.05, *, data: Any = None) -> tuple[float, float]:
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
        return risks_of(self._view, data, "auc_interval() without data").auc_interval(alpha)

    @for_two_classes
    def calibration(self, data: Any = None, *, alpha: float = 0.05) -> pd.DataFrame:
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
        return risks_of(self._view, data, "calibration() without data").calibration(alpha)

    def _check_threshold(self, threshold: float) -> None:
        check_share("threshold", threshold, ends=True)
        if threshold != 0.5 and len(self.classes) > 2:
            raise FormregError("A threshold needs two classes. With more, the likeliest is taken.")


def risks_of(view: View[Any], data: Any, purpose: str) -> Risks:
    """The risks of `data` or of the fitted rows, with how those were sampled."""
    scored, response = Scored.of(view, data, purpose), view.response

    def over(summarise: Summarise) -> Any:
        return scored.summed(partial(of_forecast, response, summarise))

    risks = Risks(over, view.sampling(scored.sample), scored.sample.in_memory)
    if not risks.sampling.clustered:
        return risks
    units = units_or_cause(lambda: units_of(view.source(INTERVAL), INTERVAL, scored.sample))
    return replace(risks, units=units)


def _check_not_data(method: str, first: Any) -> None:
    """Most methods take new rows first, so it is an easy slip with those that do not."""
    if hasattr(first, "columns") or isinstance(first, Mapping):
        raise FormregError(f"Pass the frame as data=, as in {method}(data=test).")
