"""The one form that every fitted model takes in order to predict."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import expit

from formreg.design.design import Design, Encoded
from formreg.design.response import Response
from formreg.design.rows import per_row
from formreg.numerics.aliasing import Aliasing
from formreg.numerics.arrays import Floats, Ints, Mask
from formreg.numerics.losses import ClassLoss, Logistic, Softmax

# A Series, but a DataFrame for several classes. Any spares typed callers a check of which.
Labelled: TypeAlias = pd.Series | Any


@dataclass(frozen=True)
class Predictor:
    """A design and its coefficients.

    Attributes
    ----------
    coefficients : (columns, outputs) array
        One output for numbers or an event. Otherwise one per class, with or without the base.
    variance : float
        A regression's mean squared training error, which its cross-entropy needs.
    probabilistic : bool
        False if a classifier's scores are used as they are, and so are no probabilities.
    """

    design: Design
    coefficients: Floats
    aliasing: Aliasing
    variance: float = np.nan
    probabilistic: bool = True

    @property
    def response(self) -> Response:
        return self.design.response

    @property
    def softmax(self) -> Softmax:
        count = len(self.response.classes)
        return Softmax(
            count, None if self.coefficients.shape[1] == count else self.response.special
        )

    @property
    def outputs(self) -> list[Any] | None:
        """The class of each column of coefficients, or None if there is just one set."""
        if self.response.kind != "classes":
            return None
        return [self.response.classes[code] for code in self.softmax.scored]

    def linear(self, encoded: Encoded) -> Floats:
        """The (outputs, rows) linear predictor."""
        # One memory order gives one order of summation, so a loaded model matches bit for bit.
        raw = self.design.layout.coding.contrasts @ np.ascontiguousarray(self.coefficients)
        return per_row(encoded, lambda batch: batch.x.steady_times(raw))

    def expected(self, linear: Floats) -> Floats:
        """A row of means for a regression, or else a row of probabilities for each class."""
        if self.response.kind == "numbers":
            return linear
        if not self.response.binary:
            return np.exp(self.softmax.log_probabilities(linear)) if self.probabilistic else linear
        both = [expit(-linear), expit(linear)] if self.probabilistic else [1 - linear, linear]
        return self.response.by_class(np.concatenate(both))

    def log_chances(self, linear: Floats) -> Floats:
        """The log of each class's probability, which stays finite where that underflows."""
        if self.response.binary:
            return self.response.by_class(Logistic().log_probabilities(linear))
        return self.softmax.log_probabilities(linear)

    def undetermined(self, encoded: Encoded) -> Mask | None:
        """The rows that break a dependency among the fitted columns, and so have no prediction."""
        if self.aliasing.kept.all():
            return None
        null = self.design.layout.coding.contrasts @ self.aliasing.null
        flags = per_row(encoded, lambda batch: np.abs(batch.x.times(null)).max(axis=0)) > 1
        return flags if flags.any() else None


def class_loss(response: Response) -> ClassLoss:
    """The cross-entropy of an event, or of each class against the base."""
    return Logistic() if response.binary else Softmax(len(response.classes), response.special)


def shown(response: Response, by_class: Floats) -> Floats:
    """The rows that users see: all of them, but only the event's if there is one."""
    return by_class[response.special][None] if response.binary else by_class


def chosen_classes(response: Response, expected: Floats, threshold: float = 0.5) -> Ints:
    """The code of each row's predicted class. With two classes, the event must pass a threshold."""
    if len(response.classes) > 2:
        return np.asarray(expected.argmax(axis=0))
    event = event_code(response)
    return np.where(expected[event] > threshold, event, 1 - event)


def event_code(response: Response) -> int:
    """Of two classes, the event, or the one that is not the base."""
    return response.special if response.binary else 1 - response.special


def class_index(classes: Any, name: str | None = None) -> pd.Index:
    """Classes as an index, under their own labels."""
    return pd.Index(list(classes), name=name, tupleize_cols=False)


def labelled(values: Floats, index: pd.Index, classes: Any = None) -> Any:
    """(1, n) values as a Series, or (classes, n) values as a DataFrame."""
    if classes is None:
        return pd.Series(values[0], index=index, copy=True)
    return pd.DataFrame(values.T, index=index, columns=class_index(classes), copy=True)


def labelled_predictions(response: Response, by_class: Floats, index: pd.Index) -> Any:
    """Predictions or residuals in the shape that `predict` gives."""
    classes = response.classes if response.kind == "classes" else None
    return labelled(shown(response, by_class), index, classes)
