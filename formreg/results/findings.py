"""Find the estimates that are no finding: those that diverge, and rounding error."""

from __future__ import annotations

import numpy as np
import pandas as pd

from formreg.inference.estimates import Estimates
from formreg.inference.intervals import DIVERGED
from formreg.inference.parameters import Parameters
from formreg.numerics.arrays import Mask
from formreg.reports.findings import row_names, without_noise

ROUNDING = 64 * np.finfo(float).eps


def shown_tidy(parameters: Parameters, alpha: float) -> pd.DataFrame:
    """The coefficients as tables and plots take them. See `reports.findings`."""
    table = without_noise(parameters.tidy(alpha))
    table.loc[_lost_in_rounding(parameters, table), "estimate"] = 0.0
    table.loc[table["conf_low"].isna(), "std_error"] = np.nan  # as in an exact fit
    table.loc[parameters.diverging, "estimate"] = np.inf
    return table


def with_findings(table: pd.DataFrame, parameters: Parameters) -> pd.DataFrame:
    """A frame of coefficients that tells `formreg.table` which rows diverge, and which are zero."""
    flags = {"diverging": parameters.diverging}
    if "std_error" in table:
        flags["zero"] = _lost_in_rounding(parameters, table)
    for key, rows in flags.items():
        if rows.any():
            table.attrs[key] = row_names(parameters.index()[rows].to_frame())
    return table


def diverging_rows(labels: pd.DataFrame, found: Estimates) -> tuple[str, ...]:
    """The contrasts that grow with the diverging coefficients, as their errors show."""
    if not found.parameters.diverging.any():
        return ()
    errors = np.linalg.norm(found.roots, axis=1)
    return row_names(labels[errors > DIVERGED])


def _lost_in_rounding(parameters: Parameters, table: pd.DataFrame) -> Mask:
    """Where no error gives a scale, the estimates that add less to a prediction than rounding."""
    magnitude = np.resize(parameters.aliasing.magnitude, len(table))
    sizes = np.abs(parameters.values) * magnitude
    sizes[len(sizes) - parameters.ancillary :] = 0
    least = ROUNDING * sizes[~parameters.diverging].max(initial=0)
    # The errors of an exact fit are rounding error too.
    unscaled = ~(table["std_error"].to_numpy() * magnitude > least)
    return np.asarray(unscaled & (sizes > 0) & (sizes < least))
