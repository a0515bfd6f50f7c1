"""Scores of predicted classes and of their probabilities."""

from __future__ import annotations

from itertools import compress
from typing import Any

import numpy as np

from formreg.base.errors import DataError, warn
from formreg.data.columns.lookalikes import similar_label_notes
from formreg.design.values.matching import level_codes
from formreg.metrics import sums
from formreg.metrics.arguments import aligned, class_scores, distributions, labels


def accuracy(actual: Any, predicted: Any, *, weights: Any = None) -> float:
    """The share of rows whose predicted label is the actual one.

    Parameters
    ----------
    actual, predicted : array or Series
        A label for each row, such as `predict_class` gives.
    weights : array or Series, optional

    Returns
    -------
    float
    """
    actual, predicted, weights = aligned(actual, predicted, weights)
    (truth, known), (guess, given) = labels("actual", actual), labels("predicted", predicted)
    places = np.array(level_codes(given, known))
    unknown = list(compress(given, places < 0))
    if any(isinstance(label, float) and not label.is_integer() for label in unknown):
        raise DataError("predicted holds fractions, but must hold labels. Use predict_class().")
    if isinstance(known[0], str) != isinstance(given[0], str) and (places < 0).all():
        raise DataError(f"Labels such as {known[0]!r} and {given[0]!r} can never be equal.")
    warn(*similar_label_notes("The scored data", known + unknown))
    return float(np.average(truth == places[guess], weights=weights))


def zero_one_loss(actual: Any, predicted: Any, *, weights: Any = None) -> float:
    """The share of rows whose predicted label is wrong. The parameters are those of `accuracy`."""
    return 1 - accuracy(actual, predicted, weights=weights)


def brier(actual: Any, predicted: Any, *, weights: Any = None, classes: Any = None) -> float:
    """The mean squared difference between probabilities and 0/1 indicators.

    Two classes are scored on the event alone. With more, each row's squares are summed.

    Parameters
    ----------
    actual : array, Series or DataFrame
        A label for each row, or a distribution in each row.
    predicted : array, Series or DataFrame
        The probability of the second of two classes, or a column for each class.
    weights : array or Series, optional
    classes : sequence, optional
        The classes in order. By default the columns of a DataFrame, or else the sorted labels.
        With one column of probabilities, put the event last.

    Returns
    -------
    float
    """
    actual, predicted, weights = aligned(actual, predicted, weights)
    shares, probabilities = class_scores(actual, predicted, classes)
    distributions("predicted", probabilities)
    first = int(len(shares) == 2)  # two classes are scored on the event alone
    return sums.Agreement.of(shares[first:], probabilities[first:], weights).brier


def auc(actual: Any, predicted: Any, *, weights: Any = None, classes: Any = None) -> float:
    """The area under the ROC curve, with ties counted as half.

    The parameters are those of `brier`, but `predicted` may be any scores. With more than two
    classes, it is the mean of each class present against the rest. It is NaN with only one.
    """
    actual, predicted, weights = aligned(actual, predicted, weights)
    shares, scores = class_scores(actual, predicted, classes)
    first = int(len(shares) == 2)  # two classes are scored on the event alone
    return sums.mean_auc(sums.rankings(shares[first:], scores[first:], weights, exact=True))
