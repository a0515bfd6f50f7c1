"""Write the code that repeats a fit."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from formreg.design.design import Design
from formreg.design.language.formula import Formula
from formreg.fitting.fit import Record, described


def env_option(formula: Formula) -> dict[str, Any]:
    """The option `env`, if the formula needs it."""
    used = any(node.named("env", "call") for node in formula.factors.values())
    return {"env": described(formula.env)} if used else {}


def recipe(design: Design, record: Record, folds: Mapping[str, Any]) -> str:
    """The calls that repeat the fit. `...` stands for values that were passed beside the data."""
    record = replace(record, options={**record.options, **env_option(design.formula)})
    return calls([design.formula.text], record, folds)


def calls(formulas: Sequence[str], record: Record, folds: Mapping[str, Any]) -> str:
    """The same, for a model of these formulas."""
    texts = (repr(" ".join(text.split())) for text in formulas)
    model = _call(f"fr.{record.model}", record.options, *texts, "data")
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
