"""Judge the predicted risks of an event: at thresholds, by their ranking, and by calibration."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from formreg.base.errors import DataError, DataWarning, FormregError, Note, check_share, warn
from formreg.data.units import Units
from formreg.numerics.arrays import Floats, ratio

MOST_STEPS = 200
USUAL_THRESHOLDS = np.arange(1, 20) / 20
INFINITE = 1024.0  # stands for infinite log-odds: those of a float inside (0, 1) are within ±745


def at_thresholds(thresholds: Any, count: Callable[[Floats], Floats]) -> pd.DataFrame:
    """The threshold table, given a way to get `counts_between` some sorted thresholds."""
    wanted = USUAL_THRESHOLDS if thresholds is None else _checked(thresholds)
    ordered = np.unique(wanted)
    table = _threshold_frame(ordered, count(ordered)).loc[wanted]
    table.attrs["notes"] = ("A row is positive if its predicted risk exceeds the threshold.",)
    return table


def _checked(thresholds: Any) -> Floats:
    values = np.ravel(np.array(thresholds, object))
    if not len(values):
        raise FormregError("thresholds is empty.")
    for value in values:
        check_share("thresholds", value, ends=True)
    return values.astype(float)


def counts_between(thresholds: Floats, risks: Floats, outcomes: Floats) -> Floats:
    """(2, thresholds + 1): the non-events and events up to each sorted threshold, and beyond."""
    bins = np.searchsorted(thresholds, risks)
    return np.array([np.bincount(bins, weights, len(thresholds) + 1) for weights in outcomes])


def _threshold_frame(thresholds: Floats, counts: Floats) -> pd.DataFrame:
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
    """The AUC and its standard error, from the (2, risks) non-events and events by rising risk."""
    return auc_of(placements(outcomes), outcomes)


def auc_of(values: Floats, outcomes: Floats) -> tuple[float, float]:
    """The AUC and its standard error from placements, which is NaN where it would be zero."""
    return _unless_exact(*mean_placement(values, outcomes))


def auc_by_units(risks: Floats, outcomes: Floats, units: Units) -> tuple[float, float]:
    """The AUC of weighted rows, and its error from their units' totals (Obuchowski, 1997)."""
    if np.count_nonzero(units.totals(outcomes.T), axis=0).min() < 2:
        raise DataError("The AUC's standard error needs events and non-events in two units each.")
    ranks = np.unique(risks, return_inverse=True)[1]
    shares = outcomes / outcomes.sum(axis=1, keepdims=True)
    values = _placed(np.array([np.bincount(ranks, own) for own in shares]))[:, ranks]
    auc = float(shares[1] @ values[1])
    return _unless_exact(auc, np.sqrt(units.variance((shares * (values - auc)).sum(axis=0))))


def _unless_exact(auc: float, error: float) -> tuple[float, float]:
    if error >= 1e-12:
        return auc, error
    text = "The risks separate the classes or are all tied, so the AUC has no standard error."
    warn(Note(DataWarning, text))
    return auc, np.nan


def placements(outcomes: Floats) -> Floats:
    """At each risk, the share of events above a non-event, and of non-events below an event.

    Ties count as half. Each kind has the AUC as its mean.
    """
    if outcomes.sum(axis=1).min() < 2:
        raise DataError("The AUC's standard error needs at least two events and two non-events.")
    return _placed(outcomes)


def _placed(outcomes: Floats) -> Floats:
    below = (np.cumsum(outcomes, axis=1) - outcomes / 2) / outcomes.sum(axis=1, keepdims=True)
    return np.array([1 - below[1], below[0]])


def mean_placement(values: Floats, outcomes: Floats) -> tuple[float, float]:
    """The mean of placements, or of two scores' differences in them, with DeLong's error."""
    totals = outcomes.sum(axis=1)
    mean = outcomes[1] @ values[1] / totals[1]
    variances = (outcomes * (values - mean) ** 2).sum(axis=1) / (totals - 1)
    return float(mean), float(np.sqrt((variances / totals).sum()))


def wald_table(
    terms: Sequence[str], found: Any, alpha: float, null: Any = 0, df: float = np.inf
) -> pd.DataFrame:
    """The columns of `tidy`, from each term's estimate and error. A NaN `null` gives no test."""
    estimates, errors = np.transpose(found)
    margins, statistics = critical(alpha, df) * errors, ratio(estimates - null, errors)
    low = -np.abs(statistics)
    table = pd.DataFrame({"term": terms, "estimate": estimates}).assign(
        std_error=errors,
        statistic=statistics,
        p_value=2 * (special.stdtr(df, low) if df < np.inf else special.ndtr(low)),
        conf_low=estimates - margins,
        conf_high=estimates + margins,
    )
    table.attrs["conf_alpha"] = float(alpha)
    return table


def critical(alpha: float, df: float) -> float:
    """The multiple of an error that gives a 1 − alpha interval."""
    return -float(special.stdtrit(df, alpha / 2) if df < np.inf else special.ndtri(alpha / 2))


def log_odds_of(risks: Floats) -> Floats:
    """The log-odds, with `INFINITE` for certainty."""
    return np.asarray(np.clip(special.logit(risks), -INFINITE, INFINITE))


def calibration_line(
    log_odds: Floats, outcomes: Floats, units: Units | None = None
) -> tuple[Floats, list[str]]:
    """The intercept and the slope, each with its error, and any notes. `log_odds` is sorted.

    With `units`, the errors are from their totals of the scores.
    """
    if outcomes[1, log_odds == -INFINITE].any() or outcomes[0, log_odds == INFINITE].any():
        raise DataError(
            "Calibration needs finite log-odds, and some rows have an outcome whose predicted "
            "probability is 0. Use plot_calibration(), or a penalised fit."
        )
    certain = np.abs(log_odds) == INFINITE
    line = _line(log_odds[~certain], outcomes[:, ~certain], units and units.take(~certain))
    if np.isnan(line[1, 0]):
        text = "The risks separate the classes or are all tied, so there is no slope."
        warn(Note(DataWarning, text))
    left_out = "Rows that were rightly given a probability of 0 or 1 are left out of calibration."
    return line, [left_out] if certain.any() else []


def _line(log_odds: Floats, outcomes: Floats, units: Units | None) -> Floats:
    """The slope is NaN if the risks of the two classes do not overlap."""
    others, events = (log_odds[weights > 0] for weights in outcomes)
    if not (len(others) and len(events)):
        raise DataError("Calibration needs both events and non-events.")
    ones, slope = np.ones((1, len(log_odds))), np.full(2, np.nan)
    if events[0] < others[-1] and others[0] < events[-1]:
        centred = log_odds - np.average(log_odds, weights=outcomes.sum(axis=0))
        slope = _logit(np.vstack([ones, centred]), 0 * log_odds, outcomes, units)[1]
    return np.array([_logit(ones, log_odds, outcomes, units)[0], slope])


def _logit(columns: Floats, offset: Floats, outcomes: Floats, units: Units | None) -> Floats:
    """Each coefficient of a small logistic regression with its error, by Newton's method."""

    def loss(coefficients: Floats) -> float:
        linear = offset + coefficients @ columns
        return float(outcomes[0] @ np.logaddexp(0, linear) + outcomes[1] @ np.logaddexp(0, -linear))

    estimates = np.zeros(len(columns))
    for _ in range(MOST_STEPS):
        linear = offset + estimates @ columns
        risks, rest = special.expit(linear), special.expit(-linear)
        gradient = columns @ (scores := outcomes[0] * risks - outcomes[1] * rest)
        inverse = np.linalg.inv(columns * (outcomes.sum(axis=0) * risks * rest) @ columns.T)
        step, ceiling = inverse @ gradient, loss(estimates) * (1 + 1e-12)
        if gradient @ step < 1e-20 * outcomes.sum():
            variances = inverse.diagonal()
            if units:
                variances = np.array([*map(units.variance, inverse @ columns * scores)])
            return np.column_stack([estimates - step, np.sqrt(variances)])
        while loss(estimates - step) > ceiling:
            step = step / 2
        estimates = estimates - step
    raise DataError("The logistic regression of calibration() did not converge.")
