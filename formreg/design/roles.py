"""Refuse a formula that gives one variable two roles which cannot both hold."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from formreg.base.errors import FormulaError, listed
from formreg.design.language.algebra import Term
from formreg.design.language.formula import Formula
from formreg.design.layout import term_name

MOVE = "Write it with the endogenous terms, and give it an instrument, as in d + d:x ~ z + z:x."


def check_exogenous(formula: Formula) -> None:
    """Refuse whatever is taken as exogenous, but is built from all that an endogenous term is.

    A part of those columns will do: in `y ~ x | d + d:x ~ z + z:x`, x is exogenous.
    """
    for endogenous in formula.endogenous:
        columns = _columns(formula, endogenous)
        for term, role, advice in _taken_as_exogenous(formula):
            if columns <= _columns(formula, term):
                raise FormulaError(
                    f"{term_name(term)} is built from {listed(sorted(columns))}, as the endogenous "
                    f"{term_name(endogenous)} is. So it is endogenous too, and cannot be {role}. "
                    f"{advice}"
                )


def _taken_as_exogenous(formula: Formula) -> Iterator[tuple[Term, str, str]]:
    yield from ((term, "a control", MOVE) for term in formula.exogenous)
    yield from ((term, "an instrument", "Remove it.") for term in formula.instruments)
    subtract = "Subtract it from the response, as in I(y - d)."
    yield from (((name,), "an offset", subtract) for name in formula.offsets)
    for groups in formula.grouped:
        yield from (((*groups.labels, *term), "absorbed", MOVE) for term in groups.terms)


def _columns(formula: Formula, names: Sequence[str]) -> set[str]:
    return {column for name in names for column in formula.factors[name].named("column")}
