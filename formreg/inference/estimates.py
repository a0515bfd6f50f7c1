"""The table of estimates that `tidy` and its relatives share."""

from __future__ import annotations

import numpy as np
import pandas as pd

from formreg.inference.covariance import Covariance
from formreg.numerics.arrays import Floats, ratio

INFERRED = ("std_error", "statistic", "p_value", "conf_low", "conf_high")


def estimates_table(
    labels: pd.DataFrame,
    estimates: Floats,
    errors: Floats | None = None,
    covariance: Covariance | None = None,
    alpha: float = 0.05,
) -> pd.DataFrame:
    """The labels, the estimates and their Wald inference, which is NaN without a covariance."""
    if errors is None or covariance is None:
        return labels.assign(estimate=estimates, **dict.fromkeys(INFERRED, np.nan))
    statistics, margins = ratio(estimates, errors), covariance.critical(alpha) * errors
    limits = (estimates - margins, estimates + margins)
    values = (errors, statistics, covariance.p_values(statistics), *limits)
    return labels.assign(estimate=estimates, **dict(zip(INFERRED, values, strict=True)))
