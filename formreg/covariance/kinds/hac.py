"""Newey and West's covariance, for errors that are related over time."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from formreg.base.errors import DataError, FormregError, Note
from formreg.covariance.meat import Meat
from formreg.covariance.scores import (
    Scores,
)
from formreg.data.groups import Grouping
from formreg.data.sample import Piece
from formreg.data.steps import time_steps
from formreg.numerics.arrays import Floats, Ints


def hac_meat(
    scores: Scores, lags: int | None, corrected: bool, time: str | None, panel: str | None
) -> Meat:
    """The rows go in their order, or by the column `time`, within the column `panel`."""
    sample, count = scores.rows.sample, scores.rows.tally.observations
    if sample.choice.counts is not None:
        raise FormregError(
            "HAC errors cannot take freq_weights, as the copies of a row would share one time. "
            'Give each its own row, or use cov_type="driscoll-kraay".'
        )
    lags = int(4 * (count / 100) ** (2 / 9)) if lags is None else lags
    times = None if time is None else Grouping.of(sample, time, "time")
    panels = None if panel is None else Grouping.of(sample, panel, "panel")
    notes: tuple[Note, ...] = panels.notes if panels else ()
    if time is None and not sample.in_memory:
        scores = replace(scores, rows=replace(scores.rows, sample=replace(sample, positional=True)))
    each, (moments, units) = scores.each(partial(_codes, times, panels))
    steps = np.arange(len(each))
    if times:
        steps, remarks = time_steps(times.labels, lags)
        steps, notes = steps[moments], notes + remarks
    order = np.lexsort((steps, units))
    if times:
        _refuse_repeats(times, panels, moments[order], units[order])
        steps = steps[order]
    if not units.any():
        check_lags(lags, steps)
    matrix = bartlett_products(each[order], steps, units[order], lags)
    return Meat(matrix * (count / scores.df_resid if corrected else 1), notes=notes, lags=lags)


def check_lags(lags: int, steps: Ints) -> None:
    """The scores sum to zero, so a window that holds them all takes the errors towards zero too."""
    if lags > np.ptp(steps):
        raise DataError(
            f"maxlags={lags:,} is longer than the series, whose times span {np.ptp(steps):,} "
            "steps, and would shrink the errors towards zero. Give fewer lags, or leave it out."
        )


def bartlett_products(scores: Floats, steps: Ints, panels: Ints, lags: int) -> Floats:
    """Σ w sᵢ sⱼ′ over the pairs of rows in a panel, where w is 1 − gap / (lags + 1), or 0.

    The rows are sorted by panel and then by their time, which `steps` gives as whole numbers.
    """
    earlier = np.zeros_like(scores)
    for back in range(1, lags + 1):
        weights = np.maximum(1 - (steps[back:] - steps[:-back]) / (lags + 1), 0)
        weights *= panels[back:] == panels[:-back]
        if not weights.any():
            break
        earlier[back:] += weights[:, None] * scores[:-back]
    lagged = scores.T @ earlier
    return np.asarray(scores.T @ scores + lagged + lagged.T)


def _codes(times: Grouping | None, panels: Grouping | None, piece: Piece) -> Ints:
    return np.array([g.codes(piece) if g else np.zeros(piece.size, int) for g in (times, panels)])


def _refuse_repeats(times: Grouping, panels: Grouping | None, moments: Ints, units: Ints) -> None:
    for row in np.flatnonzero((np.diff(moments) == 0) & (np.diff(units) == 0))[:1]:
        text = f"The time {times.labels[moments[row]]} is repeated"
        if panels:
            raise DataError(
                f"{text} in the panel {panels.labels[units[row]]}. HAC errors need one row for "
                "each time in a panel."
            )
        raise DataError(
            f'{text}. For several series, name their column as "panel" in cov_kwds, or use '
            'cov_type="driscoll-kraay".'
        )
