"""Any table in memory as a pandas frame."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import pandas as pd

from formreg.data.arrow import frame_of_arrow
from formreg.errors import DataError
from formreg.extras import require


def is_from(data: Any, module: str, *classes: str) -> bool:
    """Whether data is of one of these classes, without importing a module that is not in use."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(data, tuple(getattr(loaded, c) for c in classes))


def as_frame(data: Any) -> pd.DataFrame | None:
    """The frame of a table or of one row, or None if `data` is neither."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        label = 0 if data.name is None else data.name
        return pd.DataFrame({name: [value] for name, value in data.items()}, pd.Index([label]))
    if isinstance(data, Mapping):
        return _of_columns(data)
    if is_from(data, "polars", "DataFrame"):
        return _of_polars(data)
    return frame_of_arrow(data) if is_from(data, "pyarrow", "Table", "RecordBatch") else None


def _of_columns(columns: Mapping[Any, Any]) -> pd.DataFrame:
    if all(pd.api.types.is_scalar(value) for value in columns.values()):
        columns = {name: [value] for name, value in columns.items()}
    try:
        return pd.DataFrame(dict(columns), copy=False)
    except (ValueError, TypeError) as error:
        raise DataError(f"The dict does not make a table: {error}.") from error


def _of_polars(frame: Any) -> pd.DataFrame:
    """Convert a Polars frame. A Categorical's order is arbitrary, unlike an Enum's, so use text."""
    require("pyarrow", "arrow")
    polars = sys.modules["polars"]
    categorical = [name for name, kind in frame.schema.items() if kind == polars.Categorical]
    return frame_of_arrow(frame.cast(dict.fromkeys(categorical, polars.String)).to_arrow())
