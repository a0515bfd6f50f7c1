"""The mark by which predictions say whose probabilities they are.

pandas hands `attrs` on to a slice, but to 1 − p as well, so the mark must tell the two apart.
"""

from __future__ import annotations

import zlib
from typing import Any, Self

import numpy as np
import pandas as pd

from formreg.numerics.arrays import Floats

EVENT = "formreg event"  # the key in `attrs`


class Mark(tuple[Any, int]):
    """The event and a checksum. It is a tuple because pandas writes `attrs` to Parquet as JSON.

    `values` holds the predictions, by which a part of them is known. No file or pickle gets them.
    """

    values: Floats = np.empty(0)

    def covers(self, predicted: Any) -> bool:
        """Whether these are the marked predictions, or some of them in any order."""
        given = np.asarray(predicted, np.float64).ravel()
        if _checksum(given) == self[1]:
            return True
        return bool(np.isin(given, self.values).all() and not np.isin(given, 1 - self.values).all())

    def __eq__(self, other: object) -> bool:
        """`pd.concat` drops marks that differ, and with them the sign that the event is unusual."""
        return isinstance(other, tuple | list) and list(self[:1]) == list(other[:1])

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self[0])

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Mark, (tuple(self),)


def mark_event(holder: pd.Series | pd.DataFrame, event: Any, values: Any = None) -> None:
    """Record whose probabilities these are. A frame gives the `values` of its column of them."""
    values = np.array(holder if values is None else values, np.float64)
    written = event if isinstance(event, str | int | float) else str(event)  # JSON has no dates
    holder.attrs[EVENT] = mark = Mark((written, _checksum(values)))
    mark.values = values


def mark_of(predicted: Any) -> Mark | None:
    """The mark of some predictions, if they have one."""
    found = getattr(predicted, "attrs", {}).get(EVENT)
    return found if isinstance(found, Mark | None) else Mark(found)


def _checksum(values: Floats) -> int:
    return zlib.crc32(values[~np.isnan(values)].tobytes())
