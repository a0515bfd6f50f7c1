"""What a table or a plot shows of numbers that are no finding.

In the frames that they are made from, an estimate that diverges is infinite and an aliased one is
NaN.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd

from formreg.render.numbers import Unitless

NOT_ESTIMABLE = "not estimable"
NOISE = 1e-8  # a test statistic below this is rounding error, in any units
LEAST_SHARE = 1e-13  # and so is a share of the variance
SHARES = {"rsquared", "rsquared_within", "rsquared_marginal", "rsquared_conditional", "r2"}
SHARES |= {"r2_corr", "prsquared", "icc", "partial_eta_sq"}
TESTS = ("statistic", "F", "chi2", "t", "z")
FLOORS = dict.fromkeys(SHARES, LEAST_SHARE) | dict.fromkeys(("fvalue", "llr", "wald"), NOISE)


def denoised(name: str, value: float) -> float:
    """A fit's statistic. One with no units is marked so, and is zero if only rounding error."""
    if name not in FLOORS:
        return value
    return Unitless(0 if abs(value) < FLOORS[name] else value)


def without_noise(table: pd.DataFrame) -> pd.DataFrame:
    """A frame of tests, with zero for each statistic that is rounding error, and for its estimate.

    An estimate is judged against its own error, so one that is small only in its units stays.
    """
    table = table.copy()
    values = {name: own.to_numpy() for name, own in table.items() if own.dtype == float}
    noise = np.zeros(len(table), bool)
    for name in values.keys() & set(TESTS):
        noise |= (own := np.abs(values[name]) < NOISE)
        table.loc[own, name] = 0.0
    for name in values.keys() & {"sum_sq", "mean_sq", "ss_diff"}:
        table.loc[noise, name] = 0.0
    if "sum_sq" in values:
        squares = np.abs(values["sum_sq"])
        table.loc[squares < LEAST_SHARE**2 * np.nansum(squares), "sum_sq"] = 0.0
    if {"estimate", "std_error"} <= values.keys():
        # A tiny ratio is far from no effect, and its error may be on the log scale.
        near_null = noise | (values.get("conf_low", 0) < 0)
        small = np.abs(values["estimate"]) < NOISE * values["std_error"]
        table.loc[near_null & small, "estimate"] = 0.0
    return table


def row_names(labels: pd.DataFrame) -> tuple[str, ...]:
    """A name for each row, by which a frame's `attrs` can find it after sorting or filtering."""
    return tuple("".join(f"\t{label}" for label in row) for row in labels.to_numpy(object))


def unless(missing: Iterable[bool], cells: Iterable[str]) -> list[str]:
    """The cells, with words in the place of those that are missing."""
    return [NOT_ESTIMABLE if lost else cell for lost, cell in zip(missing, cells, strict=True)]
