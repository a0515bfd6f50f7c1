"""The tables that test each of some nested fits against the one before."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from formreg.numerics.arrays import Floats, Mask, ratio


def f_steps(
    ssr: Sequence[float], df_resid: Sequence[float], df_diff: Floats, scales: Sequence[float]
) -> pd.DataFrame:
    """F tests of each fit's deviance against the one before, on the largest's scale, as in R."""
    largest = int(np.argmin(df_resid))
    table = pd.DataFrame({"df_resid": df_resid, "ssr": ssr, "df_diff": df_diff})
    table["ss_diff"] = 0 - table["ssr"].diff()
    df = table["df_diff"].replace(0, np.nan).to_numpy()
    table["F"] = ratio(table["ss_diff"].to_numpy() / df, scales[largest])
    return table.assign(
        **{"Pr(>F)": special.fdtrc(np.abs(df), df_resid[largest], table["F"].clip(0))}
    )


def likelihood_steps(
    llf: Sequence[float],
    df_resid: Sequence[float],
    df_diff: Floats,
    gains: Floats,
    df_scale: Floats,
) -> pd.DataFrame:
    """Likelihood-ratio tests of each fit against the one before.

    `gains` has twice what each step adds to the log-likelihood, over any dispersion. Where
    that was estimated on `df_scale` degrees of freedom, and not infinitely many, F allows for it.
    """
    table = pd.DataFrame({"df_resid": df_resid, "llf": llf, "df_diff": df_diff})
    df = table["df_diff"].replace(0, np.nan)
    table["chi2"] = (np.r_[np.nan, gains] * np.sign(df)).clip(0)
    df, df_scale = df.abs(), np.r_[np.inf, df_scale]
    by_f = special.fdtrc(df, df_scale, table["chi2"] / df)
    return table.assign(
        **{"PR(>chi2)": by_f.where(df_scale < np.inf, special.chdtrc(df, table["chi2"]))}
    )


def at_boundary(table: pd.DataFrame, bounded: Mask) -> pd.DataFrame:
    """`likelihood_steps`, where the `bounded` steps test one parameter at the end of its range.

    Its estimate is then at that end half of the time, and adds nothing to the statistic (Self and
    Liang, 1987). So if it is all that a step tests, the p-value is halved. With several such
    parameters, the same mixture is an upper bound (Kodde and Palm, 1986).
    """
    others = table["df_diff"].abs() - 1
    without = special.chdtrc(others, table["chi2"]).where(others > 0, 0)
    mixture = (table["PR(>chi2)"] + without) / 2
    return table.assign(**{"PR(>chi2)": mixture.where(bounded, table["PR(>chi2)"])})
