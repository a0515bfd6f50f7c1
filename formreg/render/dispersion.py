"""The negative binomial's alpha in a published table.

Alpha cannot be negative, so Wald's test of zero is not valid, and his interval can be impossible.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd

from formreg.render.labels import Label

ALPHA = Label("alpha", "alpha", (), ancillary=True)
VARIANCE = "The variance is mean + alpha × mean²."
ON_LOG_SCALE = "The interval of alpha is made on the log scale."
HOW_TO_TEST = (
    "Alpha has no z test, since 0 is its limit. For the likelihood-ratio test, "
    "use anova_lm(poisson_fit, this_fit)."
)
TEST, LIMITS = ["statistic", "p_value"], ["conf_low", "conf_high"]


def with_valid_alpha(tidy: pd.DataFrame, labels: Iterable[Label]) -> tuple[pd.DataFrame, list[str]]:
    """The coefficients with no test of alpha and its interval as Stata's, and a note of that."""
    if ALPHA not in labels or not {"term", "estimate", *LIMITS} <= set(tidy):
        return tidy, []
    # A column may be called alpha too, but the dispersion comes last.
    row = ((tidy["term"] == ALPHA.name) & ~tidy["term"].duplicated(keep="last")).to_numpy()
    alpha, limits = tidy.loc[row, ["estimate"]].to_numpy(), tidy.loc[row, LIMITS].to_numpy()
    tidy = tidy.copy()
    tidy.loc[row, tidy.columns.intersection(TEST)] = np.nan
    with np.errstate(all="ignore"):
        tidy.loc[row, LIMITS] = alpha * np.exp(limits / alpha - 1)
    return tidy, [ON_LOG_SCALE] if np.isfinite(limits).any() else []
