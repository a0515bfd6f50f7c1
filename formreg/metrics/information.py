"""Entropy, cross-entropy and their difference, in nats. 0 · ln 0 is 0, and nothing is clipped."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr, rel_entr

from formreg.base.errors import DataError
from formreg.metrics import sums
from formreg.metrics.arguments import (
    SUM_TOLERANCE,
    aligned,
    class_scores,
    dimensions,
    distributions,
    finite,
    matched_columns,
)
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
    rows, _, weights = aligned(_as_rows("p", p), None, weights)
    return _mean(entr(distributions("p", finite("p", rows))).sum(axis=0), weights)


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
        With one column of probabilities, put the event last.

    Returns
    -------
    float
    """
    if classes is None and weights is None and _is_one_distribution(actual, predicted):
        names = ("actual", "predicted")
        shares, probabilities, _ = _two_distributions(actual, predicted, None, names)
    else:
        actual, predicted, weights = aligned(actual, predicted, weights)
        shares, probabilities = class_scores(actual, predicted, classes)
        distributions("predicted", probabilities)
    with np.errstate(divide="ignore"):
        return _mean(sums.log_losses(shares, np.log(probabilities)), weights)


def kl_divergence(p: Any, q: Any, *, weights: Any = None) -> float:
    """Σ p ln(p / q): the cross-entropy of q less the entropy of p.

    `p` and `q` are each one distribution, or a distribution in each row, which gives the mean.
    """
    shares, probabilities, weights = _two_distributions(p, q, weights, ("p", "q"))
    return _mean(rel_entr(shares, probabilities).sum(axis=0), weights)


def _two_distributions(
    p: Any, q: Any, weights: Any, names: tuple[str, str]
) -> tuple[Floats, Floats, Floats | None]:
    p, q, weights = aligned(_as_rows(names[0], p), _as_rows(names[1], q), weights)
    first, second = finite(names[0], p), finite(names[1], matched_columns(p, q))
    if len(first) != len(second):
        lengths = f"{names[0]} is over {len(first)} classes, and {names[1]} over {len(second)}"
        raise DataError(f"The lengths differ: {lengths}.")
    return distributions(names[0], first), distributions(names[1], second), weights


def _mean(by_row: Floats, weights: Floats | None) -> float:
    """A row of zero weight counts for nothing, even if its value is infinite."""
    if weights is None:
        return float(by_row.mean())
    return float(np.average(by_row[weights > 0], weights=weights[weights > 0]))


def _as_rows(name: str, values: Any) -> Any:
    """One distribution as a table of one row, which keeps a Series' labels."""
    if isinstance(values, pd.Series):
        return values.rename(0).to_frame().T
    return [values] if dimensions(name, values) == 1 else values


def _is_one_distribution(actual: Any, predicted: Any) -> bool:
    """Whether two vectors are one distribution each, not labels and an event's probabilities."""
    if dimensions("actual", actual) != 1 or dimensions("predicted", predicted) != 1:
        return False
    if (truth := np.asarray(actual)).dtype.kind not in "iuf":
        return False
    truth = finite("actual", truth)[0]
    if (truth % 1 > 0).any():
        return True
    probabilities = finite("predicted", predicted)[0]
    one_hot = len(truth) > 2 and np.count_nonzero(truth) == truth.sum() == 1
    if one_hot and abs(probabilities.sum() - 1) <= SUM_TOLERANCE and probabilities.max() < 1:
        raise DataError(
            "These could be labels with the chances of an event, or one distribution each. "
            "Pass classes=[0, 1] for the first, or [actual] and [predicted] for the second."
        )
    return False
