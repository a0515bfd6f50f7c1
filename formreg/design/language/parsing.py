"""Read a formula's text, and check it against the names of the columns."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from formreg.base.errors import DataWarning, FormulaError, Note, listed
from formreg.design.language.algebra import Term, Terms, expand, terms_of
from formreg.design.language.formula import Formula
from formreg.design.language.indicators import indicators
from formreg.design.language.parts import (
    USAGE,
    GroupTerm,
    Parts,
    absorbed_items,
    bar_parts,
    random_parts,
    split,
    unbracketed,
)
from formreg.design.language.smooths import (
    plain_products,
    same_code,
    simplest_first,
    smooth_node,
    with_main_effects,
)
from formreg.design.language.survival import surv_node, with_strata_apart
from formreg.design.language.tokens import Token, bare_bars, pointing, tokenise, unquoted_columns
from formreg.design.language.trials import Trials
from formreg.design.values.expressions import Node, call_arguments, read_expression
from formreg.design.values.watched import WatchedFunction


def parse(
    text: str,
    columns: Sequence[str],
    env: Mapping[str, Any] | None,
    undotted: Collection[str] = (),
    syntax: str = "plain",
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
        return _parsed(reader, syntax)
    except FormulaError as error:
        # A column's name that needs backticks is the likely cause, whatever went wrong with it.
        raise FormulaError(
            "\n".join([*unquoted_columns(text, reader.columns), str(error)])
        ) from None


def _parsed(reader: _Factors, syntax: str) -> Formula:
    text = reader.text
    parts = bar_parts(text) if syntax == "absorbed" else Parts(range(len(text)))
    left, right = _sides(text, tokenise(text, reader.columns, parts.model))
    response, counts = _response(reader, left)
    grouped = _absorbed(reader, parts.absorbed) if parts.absorbed else ()
    if syntax == "random":
        right, grouped = _random(reader, right)
    endogenous, instruments = _instrumented(reader, parts.instrumented)
    others = [name for name in reader.factors if name != response]
    # The dot leaves out the columns that have another role.
    reader.undotted.update(c for node in reader.factors.values() for c in node.named("column"))
    for token in right:  # the dot leaves out an offset's columns, wherever the offset is written
        if token.code.startswith("offset("):
            [[name]] = reader.atom(token).terms.values()
            reader.undotted.update(reader.factors[name].named("column") * (name in reader.offsets))
    found, pitfalls = expand(text, right, reader.atom)
    terms = ([] if found.intercept is False and not parts.absorbed else [()]) + list(
        found.terms.values()
    )
    _check_roles(terms, endogenous, instruments)
    terms, strata = (terms, None) if "strata" in reader.env else with_strata_apart(terms)
    others += strata.labels if strata else ()
    terms, implied = with_main_effects(simplest_first(terms, reader.factors), reader.smooths)
    terms += endogenous
    offsets = tuple(term[0] for term in terms if len(term) == 1 and term[0] in reader.offsets)
    terms = [term for term in terms if not (len(term) == 1 and term[0] in offsets)]
    if not terms and not strata and not (grouped and syntax == "random"):
        advice = " To judge a published score, use metrics.validation_table." * bool(offsets)
        raise FormulaError(f"The formula {text!r} has no terms left to fit.{advice}")
    predictors = tuple(dict.fromkeys(name for term in terms for name in term))
    slopes = [term for group in grouped for term in group.terms]
    if response in (name for term in (*terms, *instruments, *slopes) for name in term):
        raise FormulaError(f"The response {response} is also a predictor. Remove it on the right.")
    if inside := reader.smooths.keys() & {response, *others}:
        raise FormulaError(f"{min(inside)} must be a term of its own, on the right of the ~.")
    if misplaced := reader.offsets & {response, *predictors, *others}:
        raise FormulaError(f"{min(misplaced)} must be a term of its own, on the right of the ~.")
    factors = {name: reader.factors[name] for name in (response, *predictors, *offsets, *others)}
    nodes = [node for factor in reader.factors.values() for node in factor.walk()]
    named = {node.name for node in nodes if node.kind == "column"}
    used = {n.name: _copied(reader.env[n.name]) for n in nodes if n.kind == "env"}
    called = {node.name for node in nodes if node.kind == "call"}
    used |= {name: WatchedFunction(name, reader.env[name]) for name in called}
    mentioned = tuple(name for name in reader.columns if name in named)
    left_out = tuple(name for name in mentioned if name in reader.undotted)
    pitfalls += unquoted_columns(text, reader.columns) + bare_bars(right) + plain_products(nodes)
    notes = tuple(Note(DataWarning, pitfall) for pitfall in pitfalls)
    return Formula(
        *(text, response, tuple(terms), factors, predictors, offsets, used, mentioned, left_out),
        counts and replace(counts, env=used),
        *(notes, syntax, grouped, endogenous, instruments),
        strata=strata,
        implied=implied,
    )


def _absorbed(reader: _Factors, span: range) -> tuple[GroupTerm, ...]:
    """The absorbed factors. Those with the same labels are joined, as in firm + firm[t]."""
    found: dict[frozenset[str], GroupTerm] = {}
    advice = "Join factors with +, and combine two as in firm^year."
    for written_as, label_spans, slope_spans in absorbed_items(reader.text, span):
        labels = tuple(dict.fromkeys(reader.labels(part, advice) for part in label_spans))
        slopes = [term for part in slope_spans for term in reader.terms(part)]
        name = written_as.partition("[")[0].replace("`", "")
        known = found.get(frozenset(labels), GroupTerm(name, labels))
        terms = tuple(dict.fromkeys([*known.terms, *slopes]))
        found[frozenset(labels)] = replace(known, terms=terms)
    return tuple(found.values())


def _random(reader: _Factors, tokens: list[Token]) -> tuple[list[Token], tuple[GroupTerm, ...]]:
    """The tokens with one empty term in place of each random one, and those random terms.

    Terms with the same groups come together.
    """
    found: dict[frozenset[str], list[GroupTerm]] = {}
    advice = "Write (1 | a) + (1 | b) for crossed groups, and (1 | a/b) for nested ones."
    for part in random_parts(reader.text):
        inside = [at for at, token in enumerate(tokens) if token.start in part.whole]
        tokens[inside[0] : inside[-1] + 1] = [
            Token("factor", "", part.whole.start, part.whole.stop)
        ]
        terms, labels = reader.terms(part.terms, with_intercept=True), list[str]()
        for level in split(reader.text, unbracketed(reader.text, part.groups), "/"):
            spans = split(reader.text, unbracketed(reader.text, level), ":")
            labels += [reader.labels(span, advice) for span in spans]
            name = ":".join(label[2:-1].replace("`", "") for label in labels)
            same = found.setdefault(frozenset(labels), [])
            first = same[0] if same else GroupTerm(name, tuple(dict.fromkeys(labels)))
            blocks = [terms] if part.correlated else [(term,) for term in terms]
            same += [replace(first, terms=block) for block in blocks]
    return tokens, tuple(term for same in found.values() for term in same)


def _instrumented(
    reader: _Factors, span: range | None
) -> tuple[tuple[Term, ...], tuple[Term, ...]]:
    """The endogenous terms and their instruments."""
    if span is None:
        return (), ()
    sides = split(reader.text, span, "~")
    if len(sides) != 2:
        raise pointing(reader.text, span.start, span.stop, f"This part needs one ~. {USAGE}")
    return reader.terms(sides[0]), reader.terms(sides[1])


def _check_roles(
    controls: Sequence[Term], endogenous: Sequence[Term], instruments: Sequence[Term]
) -> None:
    for first, second, roles in (
        (instruments, controls, "an instrument and a control. Controls instrument themselves"),
        (endogenous, controls, "endogenous and a control. Write it only after the |"),
        (endogenous, instruments, "endogenous and an instrument"),
    ):
        if both := [":".join(term) for term in first if frozenset(term) in map(frozenset, second)]:
            raise FormulaError(f"{listed(both)} cannot be both {roles}.")


class _Factors:
    """Collects a formula's factors. A column that is quoted in two ways keeps its first name."""

    def __init__(
        self, text: str, columns: Collection[str], env: Mapping[str, Any], undotted: set[str]
    ) -> None:
        self.text, self.columns, self.env, self.undotted = text, columns, env, undotted
        self.factors: dict[str, Node] = {}
        self.bare: dict[str, str] = {}
        self.offsets: set[str] = set()
        self.smooths: dict[str, Term] = {}

    @cached_property
    def dot(self) -> Terms:
        others = [name for name in self.columns if name not in self.undotted]
        return terms_of((self.add(name, Node("column", name)),) for name in others)

    def atom(self, token: Token) -> Terms:
        if not token.text:  # it stands for a random term
            return Terms({})
        if token.kind == "dot":
            return Terms(dict(self.dot.terms))  # a copy, because sums work in place
        if token.code.startswith("i(") and "i" not in self.env:
            return terms_of([tuple(self.add(*pair) for pair in indicators(token, self.read))])
        if token.code.startswith("strata(") and "strata" not in self.env:
            return terms_of([self.strata(token)])
        if token.code.startswith("s(") and not callable(self.env.get("s")):
            return terms_of([self.smooth(token)])
        node = self.read(token)
        if (node.kind, node.name) == ("function", "offset"):
            self.offsets.add(token.text)
        return terms_of([(self.add(token.text, node),)])

    def strata(self, token: Token) -> Term:
        """A factor of labels for each variable in `strata()`."""
        if not (codes := call_arguments(token.code)) or "=" in token.code.replace("==", ""):
            raise pointing(self.text, token.start, token.end, "Write strata(g), or strata(a, b).")
        names = [token.text] if len(codes) == 1 else [f"strata({code})" for code in codes]
        nodes = (self.read(token, f"C({code})") for code in codes)
        return tuple(map(self.add, names, nodes))

    def smooth(self, token: Token) -> Term:
        """The smooth's factor, and then any `by`."""
        try:
            node, by = smooth_node(
                token.code, partial(read_expression, columns=self.columns, env=self.env)
            )
        except FormulaError as error:
            raise pointing(self.text, token.start, token.end, str(error)) from None
        term = [self.add(token.text, node)]
        if by is not None:
            term.append(self.add(self._written(by), self.read(token, by)))
        return self.smooths.setdefault(term[0], tuple(term))

    def _written(self, code: str) -> str:
        """The name of a factor as the formula has it elsewhere, perhaps with other spaces."""
        tokens = (t for t in tokenise(self.text, self.columns, range(len(self.text))) if t.code)
        same = (t.text for t in tokens if t.kind == "factor" and same_code(t.code, code))
        return next(same, code)

    def terms(self, span: range, with_intercept: bool = False) -> tuple[Term, ...]:
        """The terms in a range that follows a bar."""
        tokens = tokenise(self.text, self.columns, span)
        if not tokens or any(token.kind == "dot" for token in tokens):
            raise pointing(self.text, span.start, span.stop, "Name one or more variables here.")
        found = expand(self.text, tokens, self.atom)[0]
        intercept = [()] if with_intercept and found.intercept is not False else []
        if not (terms := (*intercept, *found.terms.values())):
            raise pointing(self.text, span.start, span.stop, "Name one or more variables here.")
        return terms

    def labels(self, span: range, advice: str) -> str:
        """The name of the one factor in a range, which is read as labels whatever its type."""
        tokens = tokenise(self.text, self.columns, span)
        if [token.kind for token in tokens] != ["factor"] or len(split(self.text, span, ",")) > 1:
            raise pointing(self.text, span.start, span.stop, f"One variable goes here. {advice}")
        [token] = tokens
        name = token.text if token.code.startswith("C(") else f"C({token.text})"
        return self.add(name, self.read(token, f"C({token.code})" if name != token.text else None))

    def read(self, token: Token, code: str | None = None) -> Node:
        try:
            return read_expression(code or token.code, self.columns, self.env)
        except FormulaError as error:
            raise pointing(self.text, token.start, token.end, str(error)) from None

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
        advice = " For instruments, use feols." if len(tildes) == 2 and "|" in text else ""
        raise FormulaError(
            f"A formula is a response, one ~ and terms, as in 'y ~ x': {text!r}.{advice}"
        )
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
    elif parts[0].code.startswith("Surv(") and "Surv" not in reader.env:
        return reader.add(
            parts[0].text, surv_node(parts[0].code, partial(reader.read, parts[0]))
        ), None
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
