"""Validate risks of an event on plain arrays, whether they come from a fit or from a paper."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, check_share, counted
from formreg.metrics import risk
from formreg.metrics.arguments import class_scores, distributions, matched_rows
from formreg.numerics.arrays import Floats
from formreg.numerics.sketch import Sketch

LABELS = {
    "auc": "AUC",
    "brier": "Brier score",
    "intercept": "Calibration intercept",
    "slope": "Calibration slope",
}


def validation_table(
    actual: Any, predicted: Any, *, alpha: float = 0.05, classes: Any = None
) -> pd.DataFrame:
    """The AUC, the Brier score and the calibration of predicted risks, on independent rows.

    Parameters
    ----------
    actual, predicted, classes
        As for `brier`, with two classes.
    alpha : float
        For the 1 − alpha intervals. The AUC's is DeLong's.

    Returns
    -------
    DataFrame
        The columns of `tidy`, and the rows `auc`, `brier`, `intercept` and `slope`. The tests are
        of an intercept of 0 and a slope of 1. `attrs["notes"]` counts the rows and the events.
    """
    check_share("alpha", alpha)
    outcomes, risks = _outcomes_and_risks(actual, predicted, classes)
    ranked, squares = Sketch.of(risks, outcomes, exact=True), (outcomes[1] - risks) ** 2
    auc = risk.delong(ranked.weights)
    brier = squares.mean(), squares.std(ddof=1) / np.sqrt(len(squares))
    line, notes = risk.calibration_line(risk.log_odds_of(ranked.values), ranked.weights)
    table = risk.wald_table(list(LABELS), [auc, brier, *line], alpha, null=[np.nan, np.nan, 0, 1])
    tests = "The tests are of intercept 0 and slope 1, which calibrated risks have."
    return _finished(table, outcomes, tests, *notes, labels=dict(LABELS))


def delong_test(
    actual: Any, first: Any, second: Any, *, alpha: float = 0.05, classes: Any = None
) -> pd.DataFrame:
    """DeLong's paired test of whether two scores of the same rows have the same AUC.

    Parameters
    ----------
    actual, classes
        As for `auc`, with two classes.
    first, second : array or Series
        Any scores that rise with the chance of the event. Neither may be fitted to these rows.
    alpha : float
        For the 1 − alpha intervals.

    Returns
    -------
    DataFrame
        The columns of `tidy`, with a row for each AUC, and the test in that of their difference.
    """
    check_share("alpha", alpha)
    actual, first, second = matched_rows(actual=actual, first=first, second=second).values()
    outcomes, one = _placements(*_two_classes(actual, first, classes, "first"))
    other = _placements(*_two_classes(actual, second, classes, "second"))[1]
    found = [risk.auc_of(one, outcomes), risk.auc_of(other, outcomes)]
    found.append(risk.mean_placement(one - other, outcomes))
    table = risk.wald_table(
        ["first", "second", "first - second"], found, alpha, [np.nan, np.nan, 0]
    )
    return _finished(table, outcomes, "The AUCs of two scores, and DeLong's paired test.")


def threshold_table(
    actual: Any, predicted: Any, thresholds: Any = None, *, classes: Any = None
) -> pd.DataFrame:
    """A classifier's `threshold_table`, for any predicted risks.

    Parameters
    ----------
    actual, predicted, classes
        As for `brier`, with two classes.
    thresholds : number or list of numbers, optional
        By default 0.05, 0.10 and so on to 0.95.

    Returns
    -------
    DataFrame
        The rates, the net benefit and the counts, indexed by `threshold`.
    """
    outcomes, risks = _outcomes_and_risks(actual, predicted, classes)
    count = partial(risk.counts_between, risks=risks, outcomes=outcomes)
    return risk.at_thresholds(thresholds, count)


def _two_classes(actual: Any, predicted: Any, classes: Any, name: str) -> tuple[Floats, Floats]:
    """The (2, rows) indicators and scores, with the event's last."""
    outcomes, scores = class_scores(actual, predicted, classes, name)
    if len(outcomes) != 2 or not np.isin(outcomes, (0, 1)).all():
        raise DataError(f"actual must hold one of two classes in each row, and {name} a number.")
    return outcomes, scores


def _outcomes_and_risks(actual: Any, predicted: Any, classes: Any) -> tuple[Floats, Floats]:
    actual, predicted = matched_rows(actual=actual, predicted=predicted).values()
    outcomes, scores = _two_classes(actual, predicted, classes, "predicted")
    return outcomes, distributions("predicted", scores)[1].clip(0, 1)  # it allows for rounding


def _placements(outcomes: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """The outcomes, and each row's placement among the rows of the other class."""
    ranks = np.unique(scores[1], return_inverse=True)[1]
    counts = np.array([np.bincount(ranks, flags) for flags in outcomes])
    own = (risk.placements(counts)[:, ranks] * outcomes).sum(axis=0)
    return outcomes, np.array([own, own])  # the outcomes pick each row's one of the two


def _finished(table: pd.DataFrame, outcomes: Floats, *notes: str, **attrs: Any) -> pd.DataFrame:
    """The table with its notes. Its first two rows are shares, so their limits stop at 0 and 1."""
    limits = ["conf_low", "conf_high"]
    table.loc[:1, limits] = table.loc[:1, limits].clip(0, 1)
    size = f"On {counted(outcomes.shape[1], 'row')}, with {counted(outcomes[1].sum(), 'event')}."
    table.attrs.update(attrs, notes=(size, *notes))
    return table
