"""Write the code that repeats a fit."""

from __future__ import annotations

import re
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from formreg.design.design import Design
from formreg.fitting.fit import Record, described


def recipe(design: Design, record: Record, folds: Mapping[str, Any]) -> str:
    """The calls that repeat the fit. `...` stands for values that were passed beside the data."""
    options = dict(record.options)
    formula = design.formula
    if any(node.named("env", "call") for node in formula.factors.values()):
        options["env"] = described(formula.env)
    model = _call(f"fr.{record.model}", options, repr(" ".join(formula.text.split())), "data")
    lines = ["import formreg as fr", "", f"model = {model}"]
    lines.append(f"fit = {_call('model.fit', record.fit_options)}")
    if folds:
        kept = {k: int(v) if isinstance(v, Integral) else described(v) for k, v in folds.items()}
        lines.append(_call("fit.cross_validate", kept))
    return "\n".join(lines)


def _call(function: str, options: Mapping[str, Any], *first: str) -> str:
    named = [f"{name}={_literal(value)}" for name, value in options.items() if value is not None]
    return f"{function}({', '.join([*first, *named])})"


def _literal(value: Any) -> str:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_literal, value))}]"
    return "..." if isinstance(value, str) and re.fullmatch(r"<\w+>", value) else repr(value)
