"""Read the options that tables and plots share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_scalar

from formreg.base.errors import FormregError, check_choice, listed

USUAL_STARS = (0.1, 0.05, 0.01)  # statsmodels' levels


def texts(given: Iterable[Any] | None) -> list[str]:
    """No text, one or several, as a list."""
    return [] if given is None else [given] if isinstance(given, str) else list(map(str, given))


def new_names(rename: Mapping[Any, Any] | None) -> dict[str, str]:
    """The dict of `rename`, as text. A name whose label is missing or empty stays as it is."""
    if not isinstance(rename, Mapping | None):
        raise FormregError('rename must be a dict, as in {"age": "Age in years"}.')
    labels = {str(name): text for name, text in (rename or {}).items()}
    if odd := [name for name, text in labels.items() if not is_scalar(text)]:
        raise FormregError(f"rename needs a text for each name, and has none for {listed(odd)}.")
    return {name: name if pd.isna(text) else str(text) or name for name, text in labels.items()}


def star_levels(stars: Any) -> tuple[float, ...]:
    """The p-value under which each further star is given."""
    if stars is None or (is_scalar(stars) and stars in (True, False)):
        return USUAL_STARS if stars else ()
    levels = list(stars) if isinstance(stars, list | tuple | np.ndarray) else [stars]
    if not all(isinstance(level, Real) and 0 < float(level) < 1 for level in levels):
        raise FormregError(f"stars must be True, or levels such as [0.05, 0.01], not {stars!r}.")
    return tuple(sorted(set(map(float, levels)), reverse=True))


def check_flags(**flags: Any) -> None:
    """Refuse a switch that is set to something else, which would be read as True."""
    for name, value in flags.items():
        check_choice(name, value, (True, False, None))
