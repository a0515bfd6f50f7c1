"""Find the functions that a formula calls in the scope of the code that gave the formula."""

from __future__ import annotations

import inspect
import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from formreg.base.errors import DataWarning, Note
from formreg.design.language.formula import Formula
from formreg.design.values.vocabulary import is_builtin

CALLED = re.compile(r"(?<![\w.])([^\W\d]\w*)\s*\(")
SYNTAX = ("Q", "i", "cbind")  # built in too, but read by the parser itself
COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>")
NO_SMOOTH = (
    "s() is not a smooth here, since your code has a function named s, which the formula calls. "
    'For a smooth, pass env={"s": None}. If you mean your function, pass env={"s": s}.'
)


def with_callers_functions(text: str, env: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    """`env`, and the caller's function for each called name that is not in it or built in."""
    if not isinstance(env, Mapping | None):
        return env  # the parser says what is wrong with it
    names = {name for name in CALLED.findall(text) if not is_builtin(name) and name not in SYNTAX}
    scope = _callers_scope() if names else {}
    found = {name: scope[name] for name in names if callable(scope.get(name))}
    return {**found, **(env or {})} if found else env


def noting_callers_s(formula: Formula, given: Mapping[str, Any] | None) -> Formula:
    """The formula, with a warning if a function that was not in `env` took the place of smooths."""
    if "s" not in formula.env or "s" in (given or {}):
        return formula
    return replace(formula, notes=(*formula.notes, Note(DataWarning, NO_SMOOTH)))


def _callers_scope() -> Mapping[str, Any]:
    frame = inspect.currentframe()
    while frame and (module := frame.f_globals.get("__name__", "")).split(".")[0] == "formreg":
        if module == "formreg.sklearn":  # its caller is often scikit-learn, and not the user
            return {}
        frame = frame.f_back
    scopes = []
    # Before Python 3.12, a comprehension has a frame of its own.
    while frame and frame.f_code.co_name in COMPREHENSIONS:
        scopes.append(frame.f_locals)
        frame = frame.f_back
    return ChainMap(*scopes, frame.f_locals, frame.f_globals) if frame else {}
