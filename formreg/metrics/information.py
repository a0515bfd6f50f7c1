"""Entropy, cross-entropy and their difference, in nats. 0 · ln 0 is 0, and nothing is clipped."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from formreg.errors import DataError
from formreg.metrics import sums
from formreg.metrics.arguments import SUM_TOLERANCE, aligned, class_scores, distributions, finite
from formreg.numerics.arrays import Floats


def entropy(p: Any, *, weights: Any = None) -> float:
    """−Σ p ln p of one distribution, or its mean over a distribution in each row.

    Parameters
    ----------
    p : array, Series or DataFrame
    weights : array or Series, optional
        A weight for each row.

    Returns
    -------
    float
    """
    rows, _, weights = aligned(_as_rows(p), None, weights)
    shares = distributions("p", finite("p", rows))
    return _mean_surprise(shares, shares, weights)


def cross_entropy(
    actual: Any, predicted: Any, *, weights: Any = None, classes: Any = None
) -> float:
    """The mean of −Σ p ln q. It is infinite if something that happened was given no chance.

    Parameters
    ----------
    actual : array, Series or DataFrame
        A label for each row, a distribution in each row, or one distribution.
    predicted : array, Series or DataFrame
        The probability of the second of two classes, a column for each class, or one distribution.
    weights : array or Series, optional
    classes : sequence, optional
        The classes in order. By default the columns of a DataFrame, or else the sorted labels.

    Returns
    -------
    float
    """
    if classes is None and weights is None and _is_one_distribution(actual, predicted):
        actual, predicted = _as_rows(actual), _as_rows(predicted)
    actual, predicted, weights = aligned(actual, predicted, weights)
    shares, chances = class_scores(actual, predicted, classes)
    return _mean_surprise(shares, distributions("predicted", chances), weights)


def kl_divergence(p: Any, q: Any, *, weights: Any = None) -> float:
    """Σ p ln(p / q): the cross-entropy of q less the entropy of p.

    `p` and `q` are each one distribution, or a distribution in each row, which gives the mean.
    """
    first, second, weights = aligned(_as_rows(p), _as_rows(q), weights)
    shares, chances = class_scores(first, second, None)
    with np.errstate(divide="ignore", invalid="ignore"):
        return _mean_surprise(shares, distributions("q", chances) / shares, weights)


def _mean_surprise(shares: Floats, chances: Floats, weights: Floats | None) -> float:
    counted = slice(None) if weights is None else weights > 0
    with np.errstate(divide="ignore"):
        surprises = sums.surprises(shares[:, counted], np.log(chances[:, counted]))
    return float(np.average(surprises, weights=None if weights is None else weights[counted]))


def _as_rows(values: Any) -> Any:
    """One distribution as a table of one row, which keeps a Series' labels."""
    if isinstance(values, pd.Series):
        return values.rename(0).to_frame().T
    return [values] if np.ndim(values) == 1 else values


def _is_one_distribution(actual: Any, predicted: Any) -> bool:
    """Two vectors can be one distribution each, or labels with the chance of an event."""
    truth = np.asarray(actual)
    if truth.ndim != 1 or np.ndim(predicted) != 1 or truth.dtype.kind not in "iuf":
        return False
    if (truth % 1 > 0).any():
        return True
    chances = finite("predicted", predicted)[0]
    one_hot = len(truth) > 2 and np.count_nonzero(truth) == truth.sum() == 1
    if one_hot and abs(chances.sum() - 1) <= SUM_TOLERANCE and chances.max() < 1:
        raise DataError(
            "These could be labels with the chances of an event, or one distribution each. "
            "Pass classes=[0, 1] for the first, or [actual] and [predicted] for the second."
        )
    return False
