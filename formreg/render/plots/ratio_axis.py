"""Draw coefficients as ratios, on a log axis."""

from __future__ import annotations

from typing import Any

import numpy as np

from formreg.base.errors import DataError
from formreg.base.extras import require
from formreg.numerics.arrays import Floats
from formreg.render.summary import Description

LARGEST_LOG = 100  # a log axis needs room for its margins and ticks before floats overflow


def scale_name(model: Description, exponentiate: bool) -> str:
    """What the estimates are, for the label of their axis."""
    if exponentiate:
        return f"{model.ratio} ratio".capitalize() if model.ratio else "exp(estimate)"
    return f"Log-{model.ratio}" if model.ratio else "Estimate"


def as_ratios(values: Floats) -> Floats:
    """The exponentials of (..., 3) estimates and limits. An extreme limit is cut short."""
    finite = np.isfinite(values)
    if (finite & (np.abs(values) > LARGEST_LOG))[..., 0].any():
        raise DataError(
            f"A coefficient is beyond ±{LARGEST_LOG}, so its exponential cannot be drawn. "
            "Rescale its variable, leave it out with terms=, or do not exponentiate."
        )
    return np.asarray(
        np.exp(np.where(finite, values.clip(-2 * LARGEST_LOG, 2 * LARGEST_LOG), values))
    )


def set_log_scale(ax: Any, axis: str) -> None:
    """Make the axis "x" or "y" logarithmic, with plain numbers such as 0.5, 1 and 2 as ticks."""
    ticker, ticks = require("matplotlib.ticker", "report"), getattr(ax, f"{axis}axis")
    ax.set(**{f"{axis}scale": "log"})
    ax.autoscale_view()
    decades = np.ptp(np.log10(ticks.get_view_interval()))
    if decades < 0.8:
        ticks.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    elif decades < 2.4:
        ticks.set_major_locator(ticker.LogLocator(subs=(1, 2, 5), numticks=10))
    elif decades < 3:
        ticks.set_major_locator(ticker.LogLocator(subs=(1, 3), numticks=10))
    else:
        ticks.set_major_locator(ticker.LogLocator(10 ** np.ceil(decades / 5), numticks=10))
    ticks.set_major_formatter(ticker.StrMethodFormatter("{x:.10g}" if decades < 1 else "{x:g}"))
    ticks.set_minor_locator(ticker.NullLocator())
