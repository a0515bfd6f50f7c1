"""One Arrow column as a pandas Series, sharing its memory where that is possible."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from formreg.base.extras import require

VIEWS = {"string_view": "large_string", "binary_view": "large_binary"}  # pandas cannot use these


def arrow_series(column: Any, field: Any = None) -> pd.Series:
    """Convert an array or a chunked array. Its `field` may say more of its type."""
    arrow = require("pyarrow", "arrow")
    column = arrow.chunked_array([column]) if isinstance(column, arrow.Array) else column
    metadata = (field and field.metadata) or {}
    if metadata.get(b"ARROW:extension:name", b"").startswith(b"pandas."):
        column = _with_pandas_type(column, field)
    values = _values(column)
    # A Polars Categorical lists its levels in order of appearance, so they are sorted.
    if any(key.startswith(b"_PL_CATEGORICAL") for key in metadata):
        values = np.asarray(values, object)
    return pd.Series(values, dtype=values.dtype, copy=False)


def index_names(schema: Any) -> list[str]:
    """The named levels of the pandas index that a table was made with."""
    names = [level["name"] if isinstance(level, dict) else level for level in _index(schema)]
    named = [name for name in names if isinstance(name, str) and not name.startswith("__")]
    return [name for name in named if (name in schema.names) == (name in _index(schema))]


def column_places(schema: Any) -> list[int]:
    """The places of the columns that are not a stored pandas index."""
    index = _index(schema)
    return [place for place, name in enumerate(schema.names) if name not in index]


def index_ranges(schema: Any, rows: int) -> dict[str, range]:
    """A named RangeIndex, which is stored as its bounds. They are void once rows are removed."""
    levels = [level for level in _index(schema) if isinstance(level, dict)]
    ranges = {v["name"]: range(v["start"], v["stop"], v["step"]) for v in levels}
    return {name: ranges[name] for name in index_names(schema) if len(ranges.get(name, ())) == rows}


def _index(schema: Any) -> list[Any]:
    return list((schema.pandas_metadata or {}).get("index_columns", []))


def _with_pandas_type(column: Any, field: Any) -> Any:
    """Restore periods and intervals, which are bare numbers until pandas registers their types."""
    arrow = require("pyarrow", "arrow")
    arrow.array(pd.array([], "period[D]"))  # the first conversion registers them
    kind = arrow.ipc.read_schema(arrow.schema([field]).serialize()).field(0).type
    return column if kind == column.type else kind.wrap_array(column)


def _values(column: Any) -> Any:
    arrow = require("pyarrow", "arrow")
    kind, types = column.type, arrow.types
    if types.is_floating(kind) or (types.is_integer(kind) and not column.null_count):
        return column.to_numpy()
    if types.is_dictionary(kind):
        return _categorical(column)
    if types.is_run_end_encoded(kind):
        return _values(require("pyarrow.compute", "arrow").run_end_decode(column))
    if types.is_null(kind):
        return np.full(len(column), None)
    if types.is_timestamp(kind) or types.is_duration(kind):
        return column.to_pandas().array
    if isinstance(kind, arrow.BaseExtensionType):
        if kind.extension_name.startswith("pandas."):
            return column.to_pandas().array
        return np.fromiter(column.to_pylist(), object, len(column))
    return pd.arrays.ArrowExtensionArray(column.cast(VIEWS.get(str(kind), kind)))


def _categorical(column: Any) -> pd.Categorical:
    """Each chunk has a dictionary of its own, which may repeat a value or hold a null."""
    arrow, kind = require("pyarrow", "arrow"), column.type
    entries = arrow.chunked_array([chunk.dictionary for chunk in column.chunks], kind.value_type)
    merged, levels = pd.factorize(arrow_series(entries))
    if isinstance(levels.dtype, pd.ArrowDtype):
        levels = pd.Index(levels.tolist())
    parts, start = [merged[:0]], 0
    for chunk in column.chunks:
        own = np.append(merged[start : (start := start + len(chunk.dictionary))], -1)
        parts.append(own[chunk.indices.cast(arrow.int32()).fill_null(-1).to_numpy()])
    return pd.Categorical.from_codes(np.concatenate(parts), levels, kind.ordered)
