"""Frozen dataclasses to JSON values and back, guided and checked by their annotations.

So the names of the classes and fields that a fit holds are part of the file format.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from formreg import errors
from formreg.numerics.arrays import Array
from formreg.storage.labels import UnsavableError, read_label, write_label

_DTYPES = {"f": "float64", "i": "int64", "b": "bool"}


def write(value: Any, kind: Any, *, any_label: bool = False) -> Any:
    """The JSON form of a value of this type. With `any_label`, unusual labels pass as they are."""
    origin, inner = get_origin(kind), get_args(kind)
    if kind is Any:
        return _label(value, any_label)
    if value is None:
        return None
    if kind == Array:
        return _write_array(value)
    if origin in (Union, UnionType):
        options = [option for option in inner if option is not NoneType]
        if len(options) == 1:
            return write(value, options[0], any_label=any_label)
        return {"type": type(value).__name__} | write(value, type(value), any_label=any_label)
    if origin is tuple:
        return [write(item, inner[0], any_label=any_label) for item in value]
    if origin in (dict, Mapping):
        return {key: write(item, inner[1], any_label=any_label) for key, item in value.items()}
    if origin is type:
        return value.__name__
    if kind in (str, int, bool, float):
        return _write_float(value) if kind is float else kind(value)
    fields = _fields(kind).items()
    return {name: write(getattr(value, name), hint, any_label=any_label) for name, hint in fields}


def read(plain: Any, kind: Any) -> Any:
    """The value of this type with this JSON form. Any other form raises a built-in error."""
    origin, inner = get_origin(kind), get_args(kind)
    if kind is Any:
        return read_label(plain)
    if kind == Array:
        return _read_array(plain)
    if origin in (Union, UnionType):
        options = {getattr(o, "__name__", ""): o for o in inner if o is not NoneType}
        if plain is None and NoneType in inner:
            return None
        return read(
            plain, next(iter(options.values())) if len(options) == 1 else options[plain["type"]]
        )
    if origin is tuple:
        return tuple(read(item, inner[0]) for item in _expect(plain, list))
    if origin in (dict, Mapping):
        return {key: read(item, inner[1]) for key, item in _expect(plain, dict).items()}
    if origin is type:
        return {c.__name__: c for c in errors.FormregWarning.__subclasses__()}[plain]
    if kind in (str, int, bool, float):
        return _read_float(plain) if kind is float else _expect(plain, kind)
    return kind(**{name: read(plain[name], hint) for name, hint in _fields(kind).items()})


@cache
def _fields(kind: type) -> dict[str, Any]:
    hints = get_type_hints(kind)
    if dataclasses.is_dataclass(kind):
        return {field.name: hints[field.name] for field in dataclasses.fields(kind)}
    return hints


def _expect(plain: Any, kind: type) -> Any:
    if type(plain) is not kind:  # to isinstance, true would pass as an integer
        raise TypeError(f"expected {kind.__name__}, but found {type(plain).__name__}")
    return plain


def _label(value: Any, any_label: bool) -> Any:
    try:
        return write_label(value)
    except UnsavableError:
        if any_label:
            return value
        raise


def _write_float(value: float) -> float | str:
    return float(value) if math.isfinite(value) else repr(float(value))


def _read_float(plain: Any) -> float:
    if type(plain) is int or plain in ("nan", "inf", "-inf"):
        return float(plain)
    return float(_expect(plain, float))


def _read_array(plain: Any) -> Array:
    kind = {"float64": float, "int64": int, "bool": bool}[plain["dtype"]]
    values = _expect(plain["values"], list)
    if set(map(type, values)) - {kind}:
        values = [read(value, kind) for value in values]
    return np.array(values, plain["dtype"]).reshape(read(plain["shape"], tuple[int, ...]))


def _write_array(values: Array) -> dict[str, Any]:
    flat = values.ravel().tolist()
    if not np.isfinite(values).all():
        flat = [_write_float(value) for value in flat]
    return {"dtype": _DTYPES[values.dtype.kind], "shape": list(values.shape), "values": flat}
