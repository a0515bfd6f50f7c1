"""A checked formula: its response, its terms and its factors."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from formreg.design.algebra import Term, Terms, expand, terms_of
from formreg.design.expressions import Node, read_expression
from formreg.design.tokens import Token, pointing, tokenise
from formreg.errors import FormulaError


@dataclass(frozen=True)
class Formula:
    """What a formula says, before any row is read.

    Attributes
    ----------
    factors : dict
        The expression of the response and of each factor in the terms, by name.
    mentioned, undotted : tuple of str
        The columns that the formula names, with the dot written out, and those of them that the
        dot leaves out. With `text` and `env`, they are enough to parse it again.
    """

    text: str
    response: str
    terms: tuple[Term, ...]
    factors: Mapping[str, Node]
    predictors: tuple[str, ...]  # the factors in the terms
    inputs: tuple[str, ...]  # the columns that they use
    env: Mapping[str, Any]
    mentioned: tuple[str, ...]
    undotted: tuple[str, ...]

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that a fit uses."""
        return tuple(dict.fromkeys(self.factors[self.response].named("column") + self.inputs))

    @cached_property
    def computed_from(self) -> frozenset[str]:
        """The columns that predictors compute with, as against those taken as they are."""
        nodes = (self.factors[name] for name in self.predictors)
        inner = (node.arguments[0] if node.kind == "C" else node for node in nodes)
        return frozenset(name for n in inner if n.kind != "column" for name in n.named("column"))


def parse(
    text: str, columns: Sequence[str], env: Mapping[str, Any] | None, undotted: Collection[str] = ()
) -> Formula:
    """Parse and check a formula against the data's column names."""
    if not isinstance(text, str):
        raise FormulaError(
            f"The formula must be text such as 'y ~ x', not {type(text).__name__}. It comes first."
        )
    if not isinstance(env, Mapping | None):
        raise FormulaError("env must be a dict of the functions and constants the formula uses.")
    reader = _Factors(text, dict.fromkeys(columns), env or {}, set(undotted))
    left, right = _sides(text, tokenise(text, reader.columns))
    response = _response(text, left, expand(text, left, reader.response))
    reader.undotted.update(reader.factors[response].named("column"))
    found = expand(text, right, reader.atom)
    terms = ([] if found.intercept is False else [()]) + list(found.terms.values())
    if not terms:
        raise FormulaError(f"The formula {text!r} has no terms left to fit.")
    predictors = tuple(dict.fromkeys(name for term in terms for name in term))
    if response in predictors:
        raise FormulaError(f"The response {response} is also a predictor. Remove it on the right.")
    factors = {name: reader.factors[name] for name in (response, *predictors)}
    inputs = dict.fromkeys(column for n in predictors for column in factors[n].named("column"))
    nodes = [node for factor in reader.factors.values() for node in factor.walk()]
    named = {node.name for node in nodes if node.kind == "column"}
    used = {n.name: _kept(reader.env[n.name]) for n in nodes if n.kind in ("env", "call")}
    mentioned = tuple(name for name in reader.columns if name in named)
    left_out = tuple(name for name in mentioned if name in reader.undotted)
    return Formula(
        text, response, tuple(terms), factors, predictors, tuple(inputs), used, mentioned, left_out
    )


class _Factors:
    """Collects the factors. A column keeps the name it first had, however it is quoted later."""

    def __init__(
        self, text: str, columns: Collection[str], env: Mapping[str, Any], undotted: set[str]
    ) -> None:
        self.text, self.columns, self.env, self.undotted = text, columns, env, undotted
        self.factors: dict[str, Node] = {}
        self.bare: dict[str, str] = {}

    def response(self, token: Token) -> Terms:
        if token.kind == "dot":
            raise pointing(self.text, token.start, token.end, "The dot belongs on the right.")
        return self.atom(token)

    @cached_property
    def dot(self) -> Terms:
        others = [name for name in self.columns if name not in self.undotted]
        return terms_of((self.add(name, Node("column", name)),) for name in others)

    def atom(self, token: Token) -> Terms:
        if token.kind == "dot":
            return Terms(dict(self.dot.terms))  # a copy, as a sum changes its left side
        try:
            node = read_expression(token.code, self.columns, self.env)
        except FormulaError as error:
            raise pointing(self.text, token.start, token.end, str(error)) from None
        return terms_of([(self.add(token.text, node),)])

    def add(self, name: str, node: Node) -> str:
        if node.kind == "column":
            name = self.bare.setdefault(node.name, name)
        known = self.factors.setdefault(name, node)
        if "column" in (known.kind, node.kind) and known != node:
            raise FormulaError(f"{name} is both a column and an expression. Rename the column.")
        return name


def _kept(value: Any) -> Any:
    """A copy of a table of constants, so that a later edit changes no prediction."""
    return copy.copy(value) if isinstance(value, Collection) else value


def _sides(text: str, tokens: list[Token]) -> tuple[list[Token], list[Token]]:
    tildes = [place for place, token in enumerate(tokens) if token.kind == "~"]
    if len(tildes) != 1 or tildes[0] in (0, len(tokens) - 1):
        raise FormulaError(f"A formula is a response, one ~ and terms, as in 'y ~ x': {text!r}")
    return tokens[: tildes[0]], tokens[tildes[0] + 1 :]


def _response(text: str, tokens: list[Token], found: Terms) -> str:
    names = [name for term in found.terms.values() for name in term]
    if len(names) != 1 or sum(token.kind not in "()" for token in tokens) != 1:
        message = "The response must be one variable. For arithmetic, wrap it in I()."
        raise pointing(text, tokens[0].start, tokens[-1].end, message)
    return names[0]
