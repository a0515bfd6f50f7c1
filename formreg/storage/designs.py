"""A design as plain values. Reading one parses and checks its formula afresh."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from formreg.base.errors import ModelFileError, listed
from formreg.design.bases.transforms import State
from formreg.design.design import Design
from formreg.design.groups import Groups
from formreg.design.language.formula import Formula
from formreg.design.language.further_parts import with_parts
from formreg.design.language.parsing import parse
from formreg.design.language.parts import GroupTerm
from formreg.design.layout import lay_out_parts
from formreg.design.response import Response
from formreg.design.values.expressions import Node
from formreg.design.values.factors import Factor
from formreg.design.values.forms import Form
from formreg.numerics.arrays import Ints
from formreg.storage.consistency import (
    require,
    valid_factor,
    valid_form,
    valid_response,
    valid_state,
)
from formreg.storage.labels import UnsavableError, write_label


@dataclass(frozen=True)
class SavedGroups:
    """The labels of a term's groups, as in `Groups`."""

    labels: Sequence[Sequence[Any]]
    combinations: Ints | None

    @classmethod
    def of(cls, groups: Groups) -> SavedGroups:
        return cls([labels.tolist() for labels in groups.labels], groups.combinations)

    def groups(self, term: GroupTerm, factors: Mapping[str, Factor]) -> Groups:
        labels = tuple(_index(values) for values in self.labels)
        require(len(labels) == len(term.labels) and all(i.is_unique for i in labels), "groups")
        require((self.combinations is None) == (len(labels) == 1), "groups")
        return Groups.of(term, labels, self.combinations, factors)


def _index(labels: Sequence[Any]) -> pd.Index:
    """Integers among floats must not be rounded, so mixed types stay objects."""
    mixed = len(set(map(type, labels))) > 1
    return pd.Index(list(labels), dtype=object if mixed else None, tupleize_cols=False)


@dataclass(frozen=True)
class SavedDesign:
    """What the file holds of a design. `required` names the functions to be given at loading."""

    formula: str
    offsets: Mapping[str, str]
    parts: Mapping[str, str]
    columns: tuple[str, ...]
    mentioned: tuple[str, ...]
    undotted: tuple[str, ...]
    constants: Mapping[str, Any]
    required: tuple[str, ...]
    kinds: Mapping[str, str]
    forms: Mapping[str, Form] | None
    response: Response
    factors: Mapping[str, Factor]
    transforms: Mapping[str, State]
    syntax: str
    groups: tuple[SavedGroups, ...]
    strata: SavedGroups | None
    baseline: bool

    @classmethod
    def of(cls, design: Design) -> SavedDesign:
        formula = design.formula
        needed = needed_env(formula)
        # What only learning used, such as a contrast, is kept as a bare name.
        values = {name: needed.get(name) for name in formula.env}
        constants = {name: value for name, value in values.items() if _savable(value)}
        return cls(
            formula.text,
            formula.offset_arguments,
            {part.argument: part.text for part in formula.parts},
            design.layout.names,
            formula.mentioned,
            formula.undotted,
            constants,
            tuple(name for name in needed if name not in constants),
            design.kinds,
            design.forms,
            design.response,
            design.every_factor,
            design.states,
            formula.syntax,
            tuple(map(SavedGroups.of, design.groups)),
            SavedGroups.of(design.strata) if design.strata else None,
            formula.baseline,
        )

    def design(self, env: Mapping[str, Any]) -> Design:
        """The design, given what the file could not hold."""
        offered = env if isinstance(env, Mapping) else {}
        if absent := [name for name in self.required if offered.get(name) is None]:
            example = ", ".join(f"{name!r}: {name}" for name in absent)
            raise ModelFileError(
                f"The formula uses {listed(absent)}, which a model file does not hold. "
                f"Load it with env={{{example}}}."
            )
        given = {name: env[name] for name in self.required}
        env = {**self.constants, **given}
        formula = parse(self.formula, self.mentioned, env, self.undotted, self.syntax)
        formula = with_parts(formula, self.parts, self.mentioned, env)
        formula = formula.with_baseline() if self.baseline else formula
        for argument, column in self.offsets.items():
            formula = formula.with_offset(argument, column)
        self._check_parts()
        layout = lay_out_parts(
            formula.terms_by_part,
            self.factors,
            len(self.columns) + len(formula.terms),
            formula.without_intercept,
            formula.strata.labels if formula.strata else (),
        )
        # A transform's key is its code as Python prints it, which can differ between versions.
        states = {ast.unparse(ast.parse(code)): state for code, state in self.transforms.items()}
        used = {name for node in formula.factors.values() for name in node.named("transform")}
        require((layout.names, formula.response) == (self.columns, self.response.name), "formula")
        require(used == set(states), "transforms")
        require(set(formula.fitted_columns) == set(self.kinds), "kinds")
        factors = {name: self.factors[name] for name in formula.predictors}
        pairs = zip(self.groups, formula.grouped, strict=True)
        groups = tuple(saved.groups(term, self.factors) for saved, term in pairs)
        strata = self.strata.groups(formula.strata, {}) if self.strata and formula.strata else None
        parts = (self.kinds, self.response, layout, self.forms, groups)
        return Design(formula, states, factors, *parts, strata=strata)

    def _check_parts(self) -> None:
        require(set(self.kinds.values()) <= {"number", "text", "bool", "time", "category"}, "kinds")
        require(all(map(valid_form, (self.forms or {}).values())), "forms")
        require(valid_response(self.response), "response")
        for name, factor in self.factors.items():
            require(valid_factor(factor), name)
        for name, state in self.transforms.items():
            require(valid_state(state), name)


def needed_env(formula: Formula) -> dict[str, Any]:
    """The part of `env` that evaluating the factors needs."""
    names = (name for node in formula.factors.values() for name in _needed(node))
    return {name: formula.env[name] for name in names}


def _needed(node: Node) -> Iterator[str]:
    if node.kind in ("env", "call"):
        yield node.name
    for child in (*node.arguments, *(option for _, option in node.options)):
        if child.per_row or node.kind not in ("C", "transform"):
            yield from _needed(child)


def _savable(value: Any) -> bool:
    try:
        write_label(value)
    except UnsavableError:
        return False
    return True
