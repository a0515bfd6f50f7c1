"""Turn whatever was passed as `data` into a source."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd

from formreg.data.frames import FrameSource, frame_of
from formreg.data.source import Source
from formreg.errors import DataError


def open_source(data: Any, *, lasting: bool = True) -> Source:
    """The source for `data`. A `lasting` one is kept, and read again later."""
    if isinstance(data, Mapping | pd.Series):
        data = frame_of(data)
    if isinstance(data, pd.DataFrame):
        return FrameSource(data, lasting=lasting)
    raise DataError(f"`data` must be a DataFrame or a dict of columns, not {type(data).__name__}.")
