"""List the files of a Parquet folder, and read partition columns from its subfolders' names."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd

from formreg.base.errors import DataError
from formreg.data.columns.series import as_series

IGNORED_SUFFIXES = (".md", ".txt", ".json", ".yaml", ".yml", ".log", ".html", ".crc")
NULL = "__HIVE_DEFAULT_PARTITION__"
INTEGER = r"-?(0|[1-9]\d*)"  # a leading zero marks a code, such as a postcode
TEXT = ("str", "string", "unicode")
PARSERS: dict[str, Any] = {"decimal": Decimal, "time": time.fromisoformat, "bytes": str.encode}


def data_files(path: str) -> list[str]:
    """The files in the order they were written: part.2 comes before part.10."""
    if not os.path.isdir(path):
        return [path]
    if os.path.isdir(os.path.join(path, "_delta_log")):
        raise DataError(
            f"{path} is a Delta table, whose files may hold deleted rows. "
            "Pass a function that reads it in batches."
        )
    files = []
    for folder, inner, names in os.walk(path, onerror=_unreadable, followlinks=True):
        inner[:] = [name for name in inner if "=" in name or not _hidden(name)]
        kept = (n for n in names if not _hidden(n) and not n.lower().endswith(IGNORED_SUFFIXES))
        files += [os.path.join(folder, name) for name in kept]
    if not files:
        raise DataError(f"The folder {path} has no Parquet files.")
    return sorted(files, key=_natural_sort_key)


def partition_keys(path: str, file: str) -> dict[str, str | None]:
    """The text of each `name=value` folder between the path and one of its files."""
    pairs = (part.split("=", 1) for part in Path(file).relative_to(path).parts[:-1] if "=" in part)
    return {unquote(name): None if value == NULL else unquote(value) for name, value in pairs}


def partition_values(
    keys: Sequence[Mapping[str, str | None]], name: str, written: Mapping[str, Any]
) -> pd.Series:
    """A partition column's value for each file, in the type that pandas recorded or a guess."""
    text = pd.Series([each.get(name) for each in keys], dtype=object)
    kind, dtype = written.get("pandas_type", ""), written.get("numpy_type", "")
    if kind in TEXT or dtype in TEXT:
        return text
    if kind.startswith("float"):
        return text.astype(kind)
    if kind in PARSERS:
        return _each(PARSERS[kind], text)
    values = _parsed(text)
    if kind == "categorical":  # the type of its levels is not recorded
        padded = values.dtype.kind == "f" and text.str.fullmatch(r".*\.\d+0").any()
        return (text if padded else values).astype("category")
    if (unit := re.match(r"(?:timedelta64|duration)\[(\w+)", dtype)) and values.dtype.kind in "if":
        return _each(lambda count: pd.Timedelta(int(count), unit[1]), text)
    zone = (written.get("metadata") or {}).get("timezone")
    return values.dt.tz_convert(zone) if zone and getattr(values.dtype, "tz", None) else values


def _parsed(text: pd.Series) -> pd.Series:
    """The values that the text spells, unless that would join two of them, such as 1.1 and 1.10."""
    try:
        values = _guessed(text)
    except ValueError:
        return text
    return values if values.nunique() == text.nunique() else text


def _guessed(text: pd.Series) -> pd.Series:
    def all_match(pattern: str) -> bool:
        return all(re.fullmatch(pattern, value, re.IGNORECASE) for value in text.dropna())

    if all_match("true|false"):
        return _each(lambda value: value.lower() == "true", text).astype("boolean")
    if all_match(r"-?(0|[1-9]\d{0,17})"):
        return _each(int, text).astype("Int64")
    if all_match(INTEGER):
        return _each(int, text)
    if all_match(rf"{INTEGER}(\.\d+)?(e[-+]\d+)?"):
        return text.astype(float)
    if all_match(r"\d{4}-\d\d-\d\d"):
        return _each(date.fromisoformat, text)
    if all_match(r"\d{4}-\d\d-\d\d([ T][\d:.]+Z?)?"):
        return pd.to_datetime(text, format="ISO8601")
    return text


def _each(parse: Callable[[str], Any], text: pd.Series) -> pd.Series:
    return as_series([None if value is None else parse(value) for value in text])


def _hidden(name: str) -> bool:
    return name.startswith(("_", "."))


def _natural_sort_key(file: str) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", file)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], file


def _unreadable(error: OSError) -> None:
    raise DataError(f"The folder {error.filename} cannot be read. {error.strerror}.") from error
