"""A checked formula: its response, its terms and its factors."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from formreg.design.advice import bare_bars, unquoted_columns
from formreg.design.algebra import Term, Terms, expand, terms_of
from formreg.design.expressions import Node, call_arguments, read_expression
from formreg.design.tokens import Token, pointing, tokenise
from formreg.design.trials import Trials
from formreg.design.watched import WatchedFunction
from formreg.errors import DataError, DataWarning, FormulaError, Note


@dataclass(frozen=True)
class Formula:
    """What a formula says, before any row is read.

    Attributes
    ----------
    factors : dict
        The expression of the response, of each factor in the terms and of each offset, by name.
    offsets : tuple of str
        The factors whose coefficient is fixed at 1: each `offset()` term, and the arguments
        `offset=` and `exposure=`, which are named "offset=" and "exposure=".
    mentioned : tuple of str
        The columns that the formula uses, including those that the dot stands for.
    undotted : tuple of str
        The mentioned columns that the dot leaves out. With `text`, `env` and `mentioned`, this is
        enough to parse the formula again without the data.
    trials : Trials or None
        The two counts of a response such as `cbind(successes, failures)`.
    notes : tuple of Note
        Warnings about parts that may not mean what their writer thought.
    """

    text: str
    response: str
    terms: tuple[Term, ...]
    factors: Mapping[str, Node]
    predictors: tuple[str, ...]  # the factors in the terms
    offsets: tuple[str, ...]
    env: Mapping[str, Any]
    mentioned: tuple[str, ...]
    undotted: tuple[str, ...]
    trials: Trials | None = None
    notes: tuple[Note, ...] = ()

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The columns that the terms use."""
        return self._columns_of(self.predictors)

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The columns that a prediction uses: those of the terms and of the offsets."""
        return self._columns_of(self.predictors + self.offsets)

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that a fit uses."""
        return tuple(dict.fromkeys(self.factors[self.response].named("column") + self.inputs))

    @cached_property
    def computed_from(self) -> frozenset[str]:
        """The columns that are used inside an expression, rather than as a factor on their own."""
        nodes = (self.factors[name] for name in self.predictors + self.offsets)
        inner = (node.arguments[0] if node.kind == "C" else node for node in nodes)
        return frozenset(name for n in inner if n.kind != "column" for name in n.named("column"))

    @property
    def offset_arguments(self) -> dict[str, str]:
        """The column that was given as `offset=` and as `exposure=`, if any."""
        return {name: self.factors[name].name for name in self.offsets if name.endswith("=")}

    @property
    def with_arguments(self) -> str:
        """The text, followed by any offset that was given as an argument."""
        return ", ".join([self.text, *(k + column for k, column in self.offset_arguments.items())])

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Put the notes before an error about the data, since a misread formula may cause it."""
        try:
            yield
        except (DataError, FormulaError) as error:
            if not self.notes:
                raise
            raise type(error)("\n".join([*(n.text for n in self.notes), str(error)])) from error

    def with_offset(self, argument: str, column: str) -> Formula:
        """The formula with a column as its "offset=" or its "exposure="."""
        factors = {**self.factors, argument: Node("column", column)}
        offsets = tuple(dict.fromkeys([*self.offsets, argument]))
        return replace(self, factors=factors, offsets=offsets)

    def _columns_of(self, names: Sequence[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(c for name in names for c in self.factors[name].named("column")))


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
    try:
        return _parsed(reader)
    except FormulaError as error:
        # A column's name that needs backticks is the likely cause, whatever went wrong with it.
        raise FormulaError(
            "\n".join([*unquoted_columns(text, reader.columns), str(error)])
        ) from None


def _parsed(reader: _Factors) -> Formula:
    text = reader.text
    left, right = _sides(text, tokenise(text, reader.columns))
    response, counts = _response(reader, left)
    reader.undotted.update(reader.factors[response].named("column"))
    for token in right:  # the dot leaves out an offset's columns, wherever the offset is written
        if token.code.startswith("offset("):
            [[name]] = reader.atom(token).terms.values()
            reader.undotted.update(reader.factors[name].named("column") * (name in reader.offsets))
    found, pitfalls = expand(text, right, reader.atom)
    terms = ([] if found.intercept is False else [()]) + list(found.terms.values())
    offsets = tuple(term[0] for term in terms if len(term) == 1 and term[0] in reader.offsets)
    terms = [term for term in terms if not (len(term) == 1 and term[0] in offsets)]
    if not terms:
        raise FormulaError(f"The formula {text!r} has no terms left to fit.")
    predictors = tuple(dict.fromkeys(name for term in terms for name in term))
    if response in predictors:
        raise FormulaError(f"The response {response} is also a predictor. Remove it on the right.")
    if misplaced := reader.offsets & {response, *predictors}:
        raise FormulaError(f"{min(misplaced)} must be a term of its own, on the right of the ~.")
    factors = {name: reader.factors[name] for name in (response, *predictors, *offsets)}
    nodes = [node for factor in reader.factors.values() for node in factor.walk()]
    named = {node.name for node in nodes if node.kind == "column"}
    used = {n.name: _copied(reader.env[n.name]) for n in nodes if n.kind == "env"}
    called = {node.name for node in nodes if node.kind == "call"}
    used |= {name: WatchedFunction(name, reader.env[name]) for name in called}
    mentioned = tuple(name for name in reader.columns if name in named)
    left_out = tuple(name for name in mentioned if name in reader.undotted)
    parts = (response, tuple(terms), factors, predictors, offsets)
    pitfalls += unquoted_columns(text, reader.columns) + bare_bars(right)
    notes = tuple(Note(DataWarning, pitfall) for pitfall in pitfalls)
    return Formula(
        text, *parts, used, mentioned, left_out, counts and replace(counts, env=used), notes
    )


class _Factors:
    """Collects a formula's factors. A column that is quoted in two ways keeps its first name."""

    def __init__(
        self, text: str, columns: Collection[str], env: Mapping[str, Any], undotted: set[str]
    ) -> None:
        self.text, self.columns, self.env, self.undotted = text, columns, env, undotted
        self.factors: dict[str, Node] = {}
        self.bare: dict[str, str] = {}
        self.offsets: set[str] = set()

    @cached_property
    def dot(self) -> Terms:
        others = [name for name in self.columns if name not in self.undotted]
        return terms_of((self.add(name, Node("column", name)),) for name in others)

    def atom(self, token: Token) -> Terms:
        if token.kind == "dot":
            return Terms(dict(self.dot.terms))  # a copy, because sums work in place
        try:
            node = read_expression(token.code, self.columns, self.env)
        except FormulaError as error:
            raise pointing(self.text, token.start, token.end, str(error)) from None
        if (node.kind, node.name) == ("function", "offset"):
            self.offsets.add(token.text)
        return terms_of([(self.add(token.text, node),)])

    def add(self, name: str, node: Node) -> str:
        if node.kind == "column":
            name = self.bare.setdefault(node.name, name)
        known = self.factors.setdefault(name, node)
        if "column" in (known.kind, node.kind) and known != node:
            raise FormulaError(f"{name} is both a column and an expression. Rename the column.")
        return name


def _copied(value: Any) -> Any:
    """Copy a collection from `env`, so that editing it later cannot change predictions."""
    return copy.copy(value) if isinstance(value, Collection) else value


def _sides(text: str, tokens: list[Token]) -> tuple[list[Token], list[Token]]:
    tildes = [place for place, token in enumerate(tokens) if token.kind == "~"]
    if len(tildes) != 1 or tildes[0] in (0, len(tokens) - 1):
        raise FormulaError(f"A formula is a response, one ~ and terms, as in 'y ~ x': {text!r}")
    return tokens[: tildes[0]], tokens[tildes[0] + 1 :]


def _response(reader: _Factors, tokens: list[Token]) -> tuple[str, Trials | None]:
    """The response's name and, if it is written as successes and failures, those counts."""
    text, start, end = reader.text, tokens[0].start, tokens[-1].end
    parts = [token for token in tokens if token.kind not in "()"]
    kinds = [token.kind for token in parts]
    if "dot" in kinds:
        raise pointing(text, start, end, "The dot belongs on the right.")
    if kinds == ["factor", "+", "factor"]:
        name, codes = f"{parts[0].text} + {parts[2].text}", [parts[0].code, parts[2].code]
    elif kinds != ["factor"]:
        advice = "For arithmetic, wrap it in I()."
        if kinds == ["factor", "/", "factor"]:
            top, bottom = parts[0].text, parts[2].text
            advice += f" For successes out of trials, write cbind({top}, {bottom} - {top})."
        raise pointing(text, start, end, f"The response must be one variable. {advice}")
    elif parts[0].code.startswith("cbind(") and "cbind" not in reader.env:
        name, codes = parts[0].text, call_arguments(parts[0].code)
    else:
        [[name]] = expand(text, tokens, reader.atom)[0].terms.values()
        return name, None
    if len(codes) != 2:
        raise pointing(text, start, end, "Write cbind(successes, failures), with those two counts.")
    successes, failures = (read_expression(code, reader.columns, reader.env) for code in codes)
    trials = Trials(successes, failures, {})
    return reader.add(name, trials.share), trials
