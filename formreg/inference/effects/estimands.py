"""What is averaged over the rows, and which of those averages make up each variable's effect."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from formreg.base.errors import DataWarning, FormregError, Note, listed
from formreg.design.bases.contrasts import level_text
from formreg.design.values.factors import Categorical
from formreg.inference.effects.postestimation import Postestimation
from formreg.prediction.scenarios import (
    chosen_variables,
    value_text,
)
from formreg.prediction.typical import factor_levels, plain_column


@dataclass(frozen=True)
class Slope:
    """The derivative in a numeric variable."""

    variable: str


@dataclass(frozen=True)
class Setting:
    """The prediction with some variables at these values, or with `shifted`, that much higher."""

    values: tuple[tuple[str, Any], ...] = ()
    shifted: bool = False


@dataclass(frozen=True)
class Level:
    """The prediction with a factor at one level, whatever its variables are."""

    factor: str
    code: int


Quantity: TypeAlias = Slope | Setting | Level


class Effect(NamedTuple):
    """A slope, or a prediction against another. `sides` name those two."""

    term: str
    quantity: Quantity
    reference: Quantity | None = None
    sides: tuple[str, str] | None = None

    def contrast(self, sign: str) -> str:
        return "dY/dX" if self.sides is None else f" {sign} ".join(self.sides)


def chosen_effects(
    fitted: Postestimation, variables: Any, ratios: bool
) -> tuple[list[Effect], list[Note]]:
    """The effects that were asked for, or else all of the formula's in its order."""
    design, effects, without = fitted.predictor.design, list[Effect](), []
    # Moving such a variable would move the groups' effects too, and those have no errors.
    absorbed = set(design.formula.group_columns) if design.formula.absorbs else set()
    every = {name: None for name in design.formula.variables if name not in absorbed}
    chosen = every if variables is None else chosen_variables(design, variables)
    for name, values in chosen.items():
        found = (
            _effects_of_variable(fitted, name, ratios) if values is None else _change(name, values)
        )
        effects += found
        without += [] if found or name in factor_levels(design) else [name]
    text = f"There is no effect of {listed(without)}, which is neither a number nor a factor here."
    return list(dict.fromkeys(effects)), [Note(DataWarning, text)] if without else []


def _effects_of_variable(fitted: Postestimation, name: str, ratios: bool) -> list[Effect]:
    design = fitted.predictor.design
    readers = design.readers[name]
    labelled = {n: f for n in readers if isinstance(f := design.factors.get(n), Categorical)}
    if direct := [factor for factor in labelled if plain_column(design, factor) == name]:
        # If no other factor reads the variable, new codes spare evaluating the formula.
        shared = len(readers) > 1 or name in fitted.slope_variables
        return _level_effects(direct[0], labelled[direct[0]], name if shared else None)
    effects = []
    for factor in (factor for factor in readers if factor in design.factors):
        if factor in labelled:
            effects += _level_effects(factor, labelled[factor], None)
        elif design.kinds[name] == "bool":
            effects += [e._replace(term=f"{name}[T.True]") for e in _change(name, (False, True))]
        elif design.kinds[name] == "number" and not ratios:
            effects.append(Effect(name, Slope(name)))
        elif design.kinds[name] == "number" and not (found := fitted.variables()[name]).continuous:
            effects += _change(name, (found.values[0], found.values[-1]))
        elif design.kinds[name] == "number":
            effects.append(
                Effect(name, Setting(((name, 1),), True), Setting(), (f"({name} + 1)", name))
            )
    return effects


def _level_effects(name: str, factor: Categorical, variable: str | None) -> list[Effect]:
    levels, reference = factor.levels, factor.reduced.reference or 0
    at: list[Quantity] = [
        Level(name, code) if variable is None else Setting(((variable, level),))
        for code, level in enumerate(levels)
    ]
    base = value_text(levels[reference])
    return [
        Effect(f"{name}[T.{level_text(level)}]", at[code], at[reference], (value_text(level), base))
        for code, level in enumerate(levels)
        if code != reference
    ]


def _change(name: str, values: Sequence[Any]) -> list[Effect]:
    if len(values) != 2:
        raise FormregError(f"variables needs two values of {name!r}, from and to, not {values!r}.")
    low, high = (Setting(((name, value),)) for value in values)
    return [Effect(name, high, low, (value_text(values[1]), value_text(values[0])))]
