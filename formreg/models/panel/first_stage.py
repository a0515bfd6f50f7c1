"""The first stages of a fit with instruments, as fits of their own."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real

from formreg.base.errors import DataError
from formreg.design.design import Design
from formreg.design.language.formula import Formula
from formreg.design.language.parts import bar_parts, written
from formreg.design.values.factors import Numeric
from formreg.prediction.typical import plain_column


def first_stage_formulas(design: Design) -> dict[str, str]:
    """For each endogenous column, the formula of its regression on all the exogenous ones."""
    formula, layout = design.formula, design.layout
    terms = (*formula.exogenous, *formula.instruments)
    right = [":".join(_code(formula, name) for name in term) for term in terms if term]
    right += [] if () in terms else ["0"]
    absorbed = bar_parts(formula.text).absorbed
    tail = " + ".join(right) + (f" | {written(formula.text, absorbed)}" if absorbed else "")
    return {
        layout.names[at]: f"{_column_code(design, layout.pieces[at])} ~ {tail}"
        for term in formula.endogenous
        for at in layout.terms[term]
    }


def _code(formula: Formula, name: str) -> str:
    """A factor as a formula must write it."""
    plain = formula.factors[name].kind == "column" and not name.isidentifier()
    return f"`{name}`" if plain and not name.startswith("Q(") else name


def _column_code(design: Design, pieces: Sequence[tuple[str, str]]) -> str:
    """An expression for one column of the design."""
    parts = []
    for name, suffix in pieces:
        factor, code = design.factors[name], _code(design.formula, name)
        if isinstance(factor, Numeric):
            parts.append(f"{code}[:, {suffix[1:]}" if suffix else code)
            continue
        contrast = factor.reduced if suffix in factor.reduced.suffixes else factor.full
        column = plain_column(design, name)
        if contrast.matrix is not None or (
            column is None and design.formula.factors[name].kind == "C"
        ):
            raise DataError(f"first_stage cannot write out {name}. Make its indicators columns.")
        level = factor.levels[contrast.indicated[contrast.suffixes.index(suffix)]]
        level = level if isinstance(level, Real) else str(level)
        parts.append(f"({code if column is None else f'`{column}`'} == {level!r}) * 1")
    whole = len(pieces) == 1 and not pieces[0][1] and isinstance(factor, Numeric)
    return parts[0] if whole else f"I({' * '.join(parts)})"
