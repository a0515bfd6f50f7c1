"""fixest's `i(year, treated, ref=2010)`: an indicator for each level but the reference."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from formreg.base.errors import DataError, FormulaError, listed
from formreg.design.bases.contrasts import Contrast, find_level
from formreg.design.language.tokens import Token
from formreg.design.values.expressions import Node
from formreg.design.values.factors import Categorical
from formreg.design.values.matching import respelled

USAGE = "Write i(year, ref=2010), or i(year, treated, ref=2010) to multiply by a variable."


def indicators(token: Token, read: Callable[[Token, str], Node]) -> list[tuple[str, Node]]:
    """The factors of an `i()` term, by name: the labels, and any variable that multiplies them.

    The labels are a `C()` that has the option `ref`, which is None if it was not given.
    """
    with suppress(SyntaxError):
        match ast.parse(token.code, mode="eval").body:
            case ast.Call(ast.Name("i"), [labels, *others], options) if len(others) <= 1:
                return _factors(partial(read, token), labels, others, options)
    raise FormulaError(f"{token.text} cannot be read. {USAGE}")


def is_indicator(node: Node) -> bool:
    """Whether a factor is the labels of an `i()` term."""
    return node.kind == "C" and any(key == "ref" for key, _ in node.options)


def indicator_contrasts(
    name: str, stem: str, levels: Sequence[Any], ref: Any, lenient: bool
) -> Categorical:
    """The factor of an `i()` term. Without `ref`, the first level goes where it is redundant."""
    wanted = [] if ref is None else list(ref) if is_list_like(ref) else [ref]
    codes = [find_level(levels, level) for level in respelled(wanted, levels)]
    if None in codes and not lenient:
        raise DataError(
            f"ref={wanted[codes.index(None)]!r} is not a level of {name} in the rows fitted. "
            f"The levels are {listed(levels, 30)}."
        )
    left_out = {code for code in codes if code is not None} or {0}
    suffixes = [f"::{indicator_text(level)}" for level in levels]
    kept = [code for code in range(len(levels)) if code not in left_out]
    matrix = np.eye(len(levels))[:, kept] if len(left_out) > 1 else None
    reference = min(left_out) if matrix is None else None
    reduced = Contrast(tuple(suffixes[code] for code in kept), matrix, reference)
    return Categorical(
        tuple(levels), reduced, reduced if wanted else Contrast(tuple(suffixes)), stem
    )


def indicator_text(level: Any) -> str:
    """A level in a name. A missing value turns years into floats, which must not show here."""
    whole = isinstance(level, float) and level.is_integer()
    return str(int(level) if whole else level).removesuffix(" 00:00:00")


def _factors(
    read: Callable[[str], Node],
    labels: ast.expr,
    others: list[ast.expr],
    options: list[ast.keyword],
) -> list[tuple[str, Node]]:
    if unknown := [option.arg for option in options if option.arg != "ref"]:
        raise FormulaError(f"i() has no {unknown[0]}=. {USAGE}")
    ref = ast.unparse(options[0].value) if options else "None"
    node = read(f"C({ast.unparse(labels)}, levels={ref})")  # which checks that ref is a constant
    stem = _name(labels, node.arguments[0])
    name = f"i({stem}, ref={ref})" if options else f"i({stem})"
    factors = [(name, replace(node, name=stem, options=(("ref", node.options[0][1]),)))]
    for other in others:
        if isinstance(other, ast.Constant | ast.UnaryOp):
            raise FormulaError(f"The reference needs its name, as in ref=2010. {USAGE}")
        factors.append((_name(other, node := read(ast.unparse(other))), node))
    return factors


def _name(syntax: ast.expr, node: Node) -> str:
    return str(node.name) if node.kind == "column" else ast.unparse(syntax)
