"""The members of statsmodels' result for a linear mixed model."""

from __future__ import annotations

from typing import Any

import pandas as pd

from formreg.base.errors import UnavailableError
from formreg.fitting.hints import borrowed
from formreg.models.mixed.result import MixedResult


@borrowed("result", "mixedlm")
def bse_fe(fit: MixedResult) -> pd.Series:
    return fit.bse


@borrowed("result", "mixedlm")
def random_effects(fit: MixedResult) -> dict[Any, pd.Series]:
    """Each group's effects. statsmodels calls the random intercept "Group"."""
    effects, *others = fit.ranef().values()
    if others:
        raise UnavailableError("random_effects needs a single grouping factor. Use ranef().")
    effects = effects.rename(columns={"Intercept": "Group"})
    return {level: row.rename(None) for level, row in effects.iterrows()}
