"""What the result of every classifier adds."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formreg.errors import FormregError, check_share, warn
from formreg.models.fit import Details
from formreg.models.result import Result
from formreg.prediction.outputs import class_labels
from formreg.prediction.predictor import class_index
from formreg.prediction.scoring import confusion, over_forecasts


class ClassifierResult(Result[Details]):
    """A fitted model of classes."""

    @property
    def classes(self) -> list[Any]:
        """The response's classes, in order."""
        return list(self._predictor.response.classes)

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
        shape = partial(class_labels, self._predictor.response, threshold)
        return self._predicted(data, unseen, shape, "predict_class() without data")

    def pred_table(self, threshold: float = 0.5, *, data: Any = None) -> pd.DataFrame:
        """Count the actual classes (rows) against the predicted ones (columns).

        Parameters
        ----------
        threshold : float
            As for `predict_class`.
        data : DataFrame or other source, optional
            Rows with the response. By default, the fitted rows. Each counts by its weights.
        """
        self._check_threshold(threshold)
        sample = self._rows("pred_table()").sample if data is None else self._new_sample(data)
        counting = partial(confusion, self._predictor.response, threshold)
        table, notes = over_forecasts(self._predictor, sample, counting)
        warn(*([] if data is None else notes))
        whole = np.array_equal(table, table.round())
        actual, predicted = (class_index(self.classes, name) for name in ("actual", "predicted"))
        return pd.DataFrame(table.astype(np.int64) if whole else table, actual, predicted)

    def _check_threshold(self, threshold: float) -> None:
        check_share("threshold", threshold, ends=True)
        if threshold != 0.5 and len(self.classes) > 2:
            raise FormregError("A threshold needs two classes. With more, the likeliest is taken.")
