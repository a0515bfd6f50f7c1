"""Judge the predicted risks of an event: at thresholds, by their ranking, and by calibration."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import special

from formreg.errors import DataError
from formreg.numerics.arrays import Floats, ratio

MOST_STEPS = 200


def counts_between(thresholds: Floats, risks: Floats, outcomes: Floats) -> Floats:
    """(2, thresholds + 1): the non-events and events up to each sorted threshold, and beyond."""
    bins = np.searchsorted(thresholds, risks)
    return np.array([np.bincount(bins, weights, len(thresholds) + 1) for weights in outcomes])


def threshold_frame(thresholds: Floats, counts: Floats) -> pd.DataFrame:
    """The rates and counts of calling a row positive where its risk exceeds each threshold."""
    tn, fn = np.cumsum(counts, axis=1)[:, :-1]
    fp, tp = np.cumsum(counts[:, ::-1], axis=1)[:, -2::-1]
    odds = thresholds / np.where(thresholds < 1, 1 - thresholds, np.nan)
    rates = {
        "sensitivity": ratio(tp, tp + fn),
        "specificity": ratio(tn, tn + fp),
        "ppv": ratio(tp, tp + fp),
        "npv": ratio(tn, tn + fn),
        "net_benefit": (tp - odds * fp) / counts.sum(),
    }
    cells = np.array([tp, fp, fn, tn])
    cells = cells.round().astype(np.int64) if are_whole(cells) else cells
    columns = rates | dict(zip(("tp", "fp", "fn", "tn"), cells, strict=True))
    return pd.DataFrame(columns, pd.Index(thresholds, name="threshold"))


def are_whole(counts: Floats) -> bool:
    """Whether these are whole numbers, but for the rounding of proportions times their trials."""
    return bool(np.allclose(counts, counts.round(), rtol=1e-12, atol=1e-8))


def delong(outcomes: Floats) -> tuple[float, float]:
    """The AUC and its standard error, from the (2, risks) non-events and events in order of risk.

    An event's placement is the share of non-events below it, and a non-event's is the share of
    events above it. Ties count as half. Each kind has the AUC as its mean.
    """
    totals = outcomes.sum(axis=1)
    if totals.min() < 2:
        raise DataError("auc_interval() needs at least two events and two non-events.")
    below = (np.cumsum(outcomes, axis=1) - outcomes / 2) / totals[:, None]
    placements = np.array([1 - below[1], below[0]])
    auc = outcomes[1] @ placements[1] / totals[1]
    variances = (outcomes * (placements - auc) ** 2).sum(axis=1) / (totals - 1)
    return float(auc), float(np.sqrt((variances / totals).sum()))


def calibration_line(log_odds: Floats, outcomes: Floats) -> Floats:
    """Rows for the intercept and the slope, with each estimate and its standard error.

    `log_odds` is sorted. The slope is NaN if the risks of the two classes do not overlap.
    """
    others, events = (log_odds[weights > 0] for weights in outcomes)
    if not (len(others) and len(events)):
        raise DataError("calibration() needs both events and non-events.")
    ones, slope = np.ones((1, len(log_odds))), np.full(2, np.nan)
    if events[0] < others[-1] and others[0] < events[-1]:
        centred = log_odds - np.average(log_odds, weights=outcomes.sum(axis=0))
        slope = _logit(np.vstack([ones, centred]), 0 * log_odds, outcomes)[1]
    return np.array([_logit(ones, log_odds, outcomes)[0], slope])


def _logit(columns: Floats, offset: Floats, outcomes: Floats) -> Floats:
    """Each coefficient of a small logistic regression with its error, by Newton's method."""

    def loss(coefficients: Floats) -> float:
        linear = offset + coefficients @ columns
        return float(outcomes[0] @ np.logaddexp(0, linear) + outcomes[1] @ np.logaddexp(0, -linear))

    estimates = np.zeros(len(columns))
    for _ in range(MOST_STEPS):
        linear = offset + estimates @ columns
        risks, rest = special.expit(linear), special.expit(-linear)
        gradient = columns @ (outcomes[0] * risks - outcomes[1] * rest)
        inverse = np.linalg.inv(columns * (outcomes.sum(axis=0) * risks * rest) @ columns.T)
        step, ceiling = inverse @ gradient, loss(estimates) * (1 + 1e-12)
        if gradient @ step < 1e-20 * outcomes.sum():
            return np.column_stack([estimates - step, np.sqrt(inverse.diagonal())])
        while loss(estimates - step) > ceiling:
            step = step / 2
        estimates = estimates - step
    raise DataError("The logistic regression of calibration() did not converge.")
