"""The building blocks of the schema. Each writes a value as JSON, and reads and checks it back."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from formreg.numerics.arrays import Array
from formreg.storage.labels import UnsavableError, read_label, write_label

DTYPES = {"float64": float, "int64": int, "bool": bool}
Kinds = dict[str, tuple[type, Mapping[str, Any]]]  # by its tag, each class with its entries


class Codec(NamedTuple):
    """Reading raises a built-in error for any form that writing would not give."""

    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


def record(build: Callable[..., Any], /, **entries: Codec | tuple[str, Codec]) -> Codec:
    """An object with these keys. A key whose attribute has another name gives that name too."""
    pairs = {key: (key, v) if isinstance(v, Codec) else v for key, v in entries.items()}
    return Codec(
        lambda value: {key: c.write(getattr(value, name)) for key, (name, c) in pairs.items()},
        lambda plain: build(**{name: c.read(plain[key]) for key, (name, c) in pairs.items()}),
    )


def one_of(kinds: Mapping[str, tuple[type, Mapping[str, Any]]]) -> Codec:
    """One of several records, which its key "type" tells apart."""
    records = {tag: record(kind, **entries) for tag, (kind, entries) in kinds.items()}
    tags = {kind: tag for tag, (kind, _) in kinds.items()}
    return Codec(
        lambda value: {"type": tags[type(value)]} | records[tags[type(value)]].write(value),
        lambda plain: records[plain["type"]].read(plain),
    )


def named(values: Mapping[str, Any]) -> Codec:
    """One of a few values, by its name."""
    return Codec({value: name for name, value in values.items()}.__getitem__, values.__getitem__)


def optional(codec: Codec) -> Codec:
    """A value, or null."""
    return Codec(
        lambda value: None if value is None else codec.write(value),
        lambda plain: None if plain is None else codec.read(plain),
    )


def sequence(codec: Codec) -> Codec:
    """A list, which is read as a tuple."""
    return Codec(
        lambda values: list(map(codec.write, values)),
        lambda plain: tuple(map(codec.read, _expect(list, plain))),
    )


def mapping(codec: Codec) -> Codec:
    """An object with any keys."""
    return Codec(
        lambda values: {key: codec.write(value) for key, value in values.items()},
        lambda plain: {key: codec.read(value) for key, value in _expect(dict, plain).items()},
    )


def _expect(kind: type, plain: Any) -> Any:
    if kind is float and (type(plain) is int or plain in ("nan", "inf", "-inf")):
        return float(plain)
    if type(plain) is not kind:  # to isinstance, true would pass as an integer
        raise TypeError(f"expected {kind.__name__}, but found {type(plain).__name__}")
    return plain


def _write_float(value: float) -> float | str:
    return float(value) if math.isfinite(value) else repr(float(value))


def _write_array(values: Array) -> dict[str, Any]:
    flat = values.ravel().tolist()
    flat = flat if np.isfinite(values).all() else list(map(_write_float, flat))
    dtype = {"f": "float64", "i": "int64", "b": "bool"}[values.dtype.kind]
    return {"dtype": dtype, "shape": list(values.shape), "values": flat}


def _read_array(plain: Any) -> Array:
    kind, values = DTYPES[plain["dtype"]], _expect(list, plain["values"])
    if set(map(type, values)) - {kind}:
        values = [_expect(kind, value) for value in values]
    return np.array(values, plain["dtype"]).reshape(sequence(INTEGER).read(plain["shape"]))


def _write_any_label(value: Any) -> Any:
    """A label with no JSON form is boxed. A pickle can hold the box, and a file refuses it."""
    try:
        return write_label(value)
    except UnsavableError:
        return SimpleNamespace(label=value)


TEXT, INTEGER, FLAG = (Codec(kind, partial(_expect, kind)) for kind in (str, int, bool))
FLOAT = Codec(_write_float, partial(_expect, float))
ARRAY = Codec(_write_array, _read_array)
LABEL = Codec(
    _write_any_label,
    lambda plain: plain.label if isinstance(plain, SimpleNamespace) else read_label(plain),
)
