"""Check the times that a user asks about, and what is asked of them."""

from __future__ import annotations

from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from formreg.base.errors import FormregError, check_choice
from formreg.numerics.arrays import Floats

CHANCES = ("mean", "survival", "risk")


def checked_times(times: Any) -> Floats:
    """One time or several, as an array."""
    if times is None:
        raise FormregError("A risk is by some time, so give times=, such as times=[365].")
    given = list(times) if is_list_like(times) else [times]
    found = np.array(given)
    if found.dtype.kind not in "iuf" or found.ndim != 1 or not (found.size and (found >= 0).all()):
        raise FormregError(
            f"times must be numbers of zero or more, in the units of the response, not {times!r}."
        )
    return found.astype(float)


def checked_which(which: Any) -> str:
    """One of `CHANCES`."""
    check_choice("which", which, CHANCES)
    return str(which)
