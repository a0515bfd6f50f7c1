"""A fast path that reads one row of scalars, for which making a DataFrame is the main cost."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from formreg.data.columns.column import Column, Labels, Numbers
from formreg.data.sources.source import Chunk


def plain_row(data: Any, names: Sequence[str]) -> Chunk | None:
    """Read a dict or Series of text and finite numbers as a chunk. Otherwise return None."""
    label = 0
    if isinstance(data, pd.Series) and data.index.is_unique:
        label = 0 if data.name is None else data.name
        data = dict(zip(data.index.tolist(), data.tolist(), strict=True))
    if not isinstance(data, dict) or not all(map(pd.api.types.is_scalar, data.values())):
        return None
    columns = {name: column for name in names if (column := _column(data.get(name)))}
    if not columns or len(columns) < len(names):
        return None
    return Chunk(0, 1, columns, pd.RangeIndex(1) if label == 0 else pd.Index([label]))


def _column(value: Any) -> Column | None:
    if type(value) is str:
        return Labels(np.zeros(1, np.int8), pd.Index([value], dtype=object), "text")
    if isinstance(value, float) and math.isfinite(value):
        return Numbers(np.array([value]))
    if type(value) in (int, np.int64) and abs(int(value)) < 2**63:
        return Numbers(np.array([value], np.int64))
    return None
