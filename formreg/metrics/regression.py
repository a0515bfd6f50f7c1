"""Scores of predicted numbers."""

from __future__ import annotations

from typing import Any

from formreg.metrics.arguments import aligned, finite, matched_columns, same_shape
from formreg.metrics.sums import Agreement


def rmse(actual: Any, predicted: Any, *, weights: Any = None) -> float:
    """The root of the mean squared error.

    Parameters
    ----------
    actual, predicted : array, Series or DataFrame
        A number for each row. With several columns, all cells are pooled.
    weights : array or Series, optional
        A weight for each row.

    Returns
    -------
    float
    """
    return _agreement(actual, predicted, weights).rmse


def mae(actual: Any, predicted: Any, *, weights: Any = None) -> float:
    """The mean absolute error. The parameters are those of `rmse`."""
    return _agreement(actual, predicted, weights).mae


def r2(actual: Any, predicted: Any, *, weights: Any = None) -> float:
    """1 − RSS/TSS about the mean of `actual`. The parameters are those of `rmse`.

    It is negative for predictions worse than that mean, and NaN if `actual` is constant.
    """
    return _agreement(actual, predicted, weights).r2


def r2_corr(actual: Any, predicted: Any, *, weights: Any = None) -> float:
    """The squared Pearson correlation. The parameters are those of `rmse`.

    Unlike `r2`, it forgives bias and wrong scale. With several columns it is their mean.
    """
    return _agreement(actual, predicted, weights).r2_corr


def _agreement(actual: Any, predicted: Any, weights: Any) -> Agreement:
    actual, predicted, weights = aligned(actual, predicted, weights)
    truth = finite("actual", actual)
    guess = finite("predicted", matched_columns(actual, predicted))
    same_shape(truth, guess)
    if weights is None:
        return Agreement.of(truth, guess, None)
    counted = weights > 0
    return Agreement.of(truth[:, counted], guess[:, counted], weights[counted])
