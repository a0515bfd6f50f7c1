"""Find the estimates that are no finding: those that diverge, and rounding error."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from formreg.inference.parameters import Parameters
from formreg.numerics.arrays import Floats, Mask
from formreg.render.findings import row_names, without_noise

ROUNDING = 64 * np.finfo(float).eps


def shown_tidy(parameters: Parameters, alpha: float) -> pd.DataFrame:
    """The coefficients as tables and plots take them. See `reports.findings`."""
    table = without_noise(parameters.tidy(alpha))
    table.loc[_lost_in_rounding(parameters, table), "estimate"] = 0.0
    table.loc[table["conf_low"].isna(), "std_error"] = np.nan  # as in an exact fit
    table.loc[_diverging(parameters), "estimate"] = np.inf
    return table


def with_findings(table: pd.DataFrame, parameters: Parameters) -> pd.DataFrame:
    """A frame of coefficients that tells `formreg.table` which rows diverge, and which are zero."""
    flags = {"diverging": _diverging(parameters)}
    if "std_error" in table:
        flags["zero"] = _lost_in_rounding(parameters, table)
    for key, rows in flags.items():
        if rows.any():
            table.attrs[key] = row_names(parameters.index()[rows].to_frame())
    return table


def without_rounding(statistics: Mapping[str, Any], parameters: Parameters) -> dict[str, Any]:
    """A fit's statistics, with zero for the residuals of an exact fit."""
    least = ROUNDING * _sizes(parameters).max(initial=0)
    exact = [name for name in ("sigma", "rmse", "mae") if statistics.get(name, np.inf) < least]
    return {**statistics, **dict.fromkeys(exact, 0.0)}


def _diverging(parameters: Parameters) -> Mask:
    """A dispersion at its limit of zero has no error either, but is a finding."""
    return np.asarray(parameters.diverging & (parameters.values != 0))


def _sizes(parameters: Parameters) -> Floats:
    """How much each finite coefficient adds to a typical prediction."""
    values = parameters.values
    sizes = np.abs(values) * np.resize(parameters.aliasing.magnitude, len(values))
    sizes[len(sizes) - parameters.ancillary :] = 0
    return np.where(parameters.diverging, 0, sizes)


def _lost_in_rounding(parameters: Parameters, table: pd.DataFrame) -> Mask:
    """Where no error gives a scale, the estimates that add less to a prediction than rounding."""
    sizes = _sizes(parameters)
    least = ROUNDING * sizes.max(initial=0)
    errors = table["std_error"].to_numpy() * np.resize(parameters.aliasing.magnitude, len(sizes))
    # The errors of an exact fit are rounding error too.
    return np.asarray(~(errors > least) & (sizes > 0) & (sizes < least))
