"""Add the formulas of `zero=`, `hurdle=` and `dispersion=` to that of the mean."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from formreg.base.errors import FormulaError
from formreg.design.language.algebra import PartTerm
from formreg.design.language.formula import Formula, Part
from formreg.design.language.parsing import parse
from formreg.design.language.parts import GroupTerm, has_random_terms, split, written
from formreg.design.language.tokens import tokenise

PART_NAMES = {"zero": "zero", "hurdle": "zero", "dispersion": "dispersion"}  # by their arguments


def with_parts(
    formula: Formula,
    texts: Mapping[str, Any],
    columns: Sequence[str],
    env: Mapping[str, Any] | None,
) -> Formula:
    """The formula with a part for each text, which is keyed by its argument."""
    for argument, text in texts.items():
        try:
            own = _parsed(formula, text, columns, env)
        except FormulaError as error:
            raise FormulaError(f"In {argument}={text!r}: {error}") from None
        formula = _joined(formula, own, argument, text, columns)
    return formula


def _parsed(mean: Formula, text: Any, columns: Sequence[str], env: Any) -> Formula:
    """The part as a whole formula, with the mean's response."""
    if not isinstance(text, str) or not text.lstrip().startswith("~"):
        raise FormulaError('It must be a formula with no response, such as "~ 1" or "~ z".')
    if "".join(text.split()) == "~.":  # as in glmmTMB
        return replace(mean, predictors=mean.mean_predictors, offsets=(), grouped=(), notes=())
    response = written(mean.text, split(mean.text, range(len(mean.text)), "~")[0])
    whole = f"{response} {text.strip()}"
    if mean.syntax != "random" and has_random_terms(whole):
        raise FormulaError("Random terms need mixedglm.")
    own = parse(whole, columns, env, (), mean.syntax)
    if any(token.kind == "dot" for token in tokenise(whole, columns, range(len(whole)))):
        raise FormulaError('Name the terms, or write just "~ ." for those of the mean.')
    return own


def _joined(
    mean: Formula, own: Formula, argument: str, text: str, columns: Sequence[str]
) -> Formula:
    name = PART_NAMES[argument]
    part = Part(name, argument, text, tuple(PartTerm(name, term) for term in own.terms))
    # An offset belongs to one part, even if another has the same, so each has a name of its own.
    offsets = {f"{name}.{offset}": own.factors[offset] for offset in own.offsets}
    factors = {factor: own.factors[factor] for factor in (*own.predictors, *own.group_factors)}
    grouped = [_in_part(name, term) for term in own.grouped]
    mentioned = {*mean.mentioned, *own.mentioned}
    return replace(
        mean,
        factors={**factors, **mean.factors, **offsets},
        predictors=tuple(dict.fromkeys(mean.predictors + own.predictors)),
        offsets=(*mean.offsets, *offsets),
        env={**own.env, **mean.env},
        mentioned=tuple(column for column in columns if column in mentioned),
        # The mean's dot has been expanded, and must not gain these columns when it is read again.
        undotted=(*mean.undotted, *(c for c in own.mentioned if c not in mean.mentioned)),
        notes=tuple(dict.fromkeys(mean.notes + own.notes)),
        grouped=_by_grouping([*mean.grouped, *grouped]),
        parts=(*mean.parts, part),
        implied=(*mean.implied, *(PartTerm(name, term) for term in own.implied)),
    )


def _in_part(name: str, term: GroupTerm) -> GroupTerm:
    return replace(term, terms=tuple(PartTerm(name, own) for own in term.terms))


def _by_grouping(terms: Sequence[GroupTerm]) -> tuple[GroupTerm, ...]:
    """Terms with the same groups come together, under the name of the first."""
    found: dict[frozenset[str], list[GroupTerm]] = {}
    for term in terms:
        same = found.setdefault(frozenset(term.labels), [])
        same.append(replace(same[0], terms=term.terms) if same else term)
    return tuple(term for same in found.values() for term in same)
