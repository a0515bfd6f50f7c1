"""Which two arms a fit is to compare, and where."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from formreg.base.errors import DataError, FormregError, listed
from formreg.data.sample import Piece
from formreg.design.design import Design
from formreg.design.language.algebra import Term, part_of
from formreg.design.language.smooths import smooth_in
from formreg.design.response import recode
from formreg.design.values.factors import Categorical, see_labels
from formreg.numerics.arrays import Floats, Ints, Mask
from formreg.prediction.scenarios import bad_at, chosen_variables, scenarios, set_to
from formreg.prediction.typical import plain_column

MOST_ARMS = 20


@dataclass(frozen=True)
class Treatment:
    """`arms` has the control first. `at` holds the variables that the treatment interacts with."""

    name: str
    arms: tuple[Any, ...]
    at: Mapping[str, Any]

    @classmethod
    def of(cls, design: Design, piece: Piece, treatment: Any, at: Any) -> Treatment:
        if len(chosen := chosen_variables(design, treatment)) != 1:
            raise FormregError("treatment must be one of the model's variables.")
        [(name, arms)] = chosen.items()
        terms = terms_with(design, name)
        factors = [design.formula.factors[factor] for term in terms for factor in term]
        if not terms or any(map(part_of, terms)) or any(map(smooth_in, factors)):
            raise DataError(
                f"{name!r} must be in plain terms of the mean alone, and not in a smooth, an "
                "offset or another part, to have one effect. See marginal_effects(by=)."
            )
        partners = {column for factor in factors for column in factor.named("column")} - {name}
        held = _held(design, name, sorted(partners), at)
        found = cls(name, arms or _two_arms(design, piece, name), held)
        if len(found.arms) != 2 or not all(rows.any() for rows in found.members(piece)):
            raise DataError(
                f"{name!r} needs two different values that fitted rows have, and not "
                f"{listed(found.arms)}."
            )
        return found

    def members(self, piece: Piece) -> list[Mask]:
        """The rows of each arm."""
        codes, others, _ = recode(piece.column(self.name).labels(), self.arms)
        return [(codes == arm) & (True if others is None else ~others) for arm in (0, 1)]

    def contrasts(self, design: Design, piece: Piece, rows: Ints) -> Floats:
        """(rows, columns): how the design of each of these rows differs between the arms."""
        some, design = piece.take(rows).compact(), design.without_groups()
        control, treated = (
            design.encode(set_to(some, {**self.at, self.name: arm})).matrix() for arm in self.arms
        )
        return np.asarray(treated - control)


def terms_with(design: Design, name: str) -> list[Term]:
    """The terms that read a column."""
    factors = design.formula.factors
    every = (term for terms in design.formula.terms_by_part for term in terms)
    return [term for term in every if any(name in factors[f].named("column") for f in term)]


def factor_of(design: Design, name: str) -> str | None:
    """The factor, if any, whose levels are a column's own values."""
    factors = (f for f, own in design.factors.items() if isinstance(own, Categorical))
    return next((factor for factor in factors if plain_column(design, factor) == name), None)


def _two_arms(design: Design, piece: Piece, name: str) -> tuple[Any, ...]:
    """The control is the formula's reference level, or else the first."""
    seen = see_labels(piece.column(name).labels(), None, MOST_ARMS)
    levels = [level for level in seen.declared() if level in seen.counts]
    if len(levels) != 2:
        raise DataError(
            f"{name!r} has {'more' if len(levels) > 2 else 'fewer'} than two values. Choose the "
            f"control and the treated, as in {{{name!r}: {levels[:2]}}}."
        )
    if isinstance(factor := design.factors.get(factor_of(design, name) or ""), Categorical):
        return factor.levels[:: 1 if factor.reduced.dense()[1].any() else -1]
    return tuple(levels)


def _held(design: Design, name: str, partners: list[str], at: Any) -> dict[str, Any]:
    if not isinstance(at, Mapping | None):
        raise bad_at(at)
    setting, *others = scenarios(design, at or None)
    if others:
        raise FormregError("at needs one value of each variable, as there is one effect to show.")
    if free := [partner for partner in partners if partner not in setting]:
        raise DataError(
            f"{name!r} interacts with {listed(free)}, so it has no one effect. Say where to take "
            f"it, as in at={{{free[0]!r}: ...}}, or fit the model without the interaction."
        )
    if idle := [variable for variable in setting if variable not in partners]:
        raise FormregError(
            f"The effect of {name!r} does not depend on {listed(idle)}, so leave that out of at."
        )
    return setting
