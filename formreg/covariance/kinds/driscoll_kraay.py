"""Driscoll and Kraay's covariance: Newey and West's, on the summed scores of each period."""

from __future__ import annotations

import numpy as np

from formreg.base.errors import DataError
from formreg.covariance.kinds.hac import bartlett_products, check_lags
from formreg.covariance.meat import Meat
from formreg.covariance.scores import (
    Scores,
)
from formreg.data.groups import Grouping
from formreg.data.steps import time_steps


def driscoll_kraay_meat(scores: Scores, lags: int | None, time: str) -> Meat:
    """As `plm::vcovSCC`, whose default lag is the fourth root of the number of periods."""
    times = Grouping.of(scores.rows.sample, time, "time")
    count = len(times.labels)
    lags = int(count**0.25) if lags is None else lags
    steps, notes = time_steps(times.labels, lags)
    if count < 2:
        raise DataError("`time` has only one period in the rows fitted. It needs at least two.")
    check_lags(lags, steps)
    sums, order = scores.sums(times.codes, count), np.argsort(steps)
    matrix = bartlett_products(sums[order], steps[order], np.zeros(count, int), lags)
    return Meat(matrix, (sums.T @ sums,), (count,), notes, lags)
