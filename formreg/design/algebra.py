"""Expand a formula's operators into terms, by patsy's rules.

Patsy's own parser recurses once per term, and expands products before anyone can count them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from formreg.design.tokens import Token, pointing
from formreg.errors import FormulaError

MOST_TERMS = 20_000
MOST_PRODUCTS = 500_000  # pairs of terms multiplied in a whole formula, repeats included
BINDING = {"+": 1, "-": 1, "*": 2, "/": 2, ":": 3, "**": 4}

Term: TypeAlias = tuple[str, ...]  # the names of its factors; the intercept has none


@dataclass(frozen=True)
class Terms:
    """Terms in order, keyed by their set of factors. `intercept` is None where nothing was said."""

    terms: dict[frozenset[str], Term]
    intercept: bool | None = None


def terms_of(terms: Iterable[Term]) -> Terms:
    """The distinct terms, each as it was first written."""
    distinct: dict[frozenset[str], Term] = {}
    for term in terms:
        distinct.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
        if len(distinct) > MOST_TERMS:
            raise _too_many()
    return Terms(distinct)


def expand(formula: str, tokens: Sequence[Token], atom: Callable[[Token], Terms]) -> Terms:
    """The terms of one side of a formula. `atom` gives those of a factor or of the dot."""
    parser = _Parser(formula, tokens, atom)
    terms = parser.expression(0)
    if parser.place < len(tokens):
        raise parser.error(
            parser.take(), "An operator such as + is missing, or a bracket is extra."
        )
    return terms


class _Parser:
    """Precedence climbing, which loops over a long sum and recurses only into brackets."""

    def __init__(self, formula: str, tokens: Sequence[Token], atom: Callable[[Token], Terms]):
        self.formula, self.tokens, self.atom = formula, tokens, atom
        self.place = self.products = 0

    def error(self, token: Token, message: str) -> FormulaError:
        return pointing(self.formula, token.start, token.end, message)

    def peek(self) -> str:
        return self.tokens[self.place].kind if self.place < len(self.tokens) else "end"

    def take(self) -> Token:
        if self.place == len(self.tokens):
            raise self.error(self.tokens[-1], "The formula ends too early: a term must follow.")
        self.place += 1
        return self.tokens[self.place - 1]

    def expression(self, looser: int) -> Terms:
        left = self.operand()
        while BINDING.get(self.peek(), 0) > looser:
            operator = self.take()
            if operator.kind == "**":
                left = self.power(left, operator)
            elif operator.kind in "+-":
                left = _summed(left, operator.kind, self.expression(1))
            else:
                left = self.product(left, operator, self.expression(BINDING[operator.kind]))
        return left

    def operand(self) -> Terms:
        token, minuses = self.take(), []
        while token.kind in ("+", "-"):
            minuses += [token] if token.kind == "-" else []
            token = self.take()
        if token.kind == "number" and token.text in ("0", "1"):
            return Terms({}, (token.text == "1") != len(minuses) % 2)
        if minuses:
            raise self.error(minuses[0], "A leading minus applies only to 0 or 1. Write I(-x).")
        if token.kind in ("factor", "dot"):
            return self.atom(token)
        if token.kind == "number":
            advice = "For arithmetic, wrap the term in I(), as in I(2 * x)."
            raise self.error(token, f"The only numbers that are terms are 0 and 1. {advice}")
        if token.kind != "(":
            raise self.error(token, f"A term was expected before {token.text}.")
        inner = self.expression(0)
        if self.peek() != ")":
            raise self.error(token, "This bracket is not closed.")
        self.take()
        return inner

    def product(self, left: Terms, operator: Token, right: Terms) -> Terms:
        if left.intercept or right.intercept:
            raise self.error(operator, "The intercept cannot interact. For arithmetic, use I().")
        firsts, seconds = list(left.terms.values()), list(right.terms.values())
        alone = {":": [], "*": firsts + seconds, "/": firsts}[operator.kind]
        if operator.kind == "/":
            firsts = [tuple(factor for term in firsts for factor in term)]
        self.products += len(firsts) * len(seconds)
        if self.products > MOST_PRODUCTS:
            raise _too_many()
        crossed = terms_of(first + second for first in firsts for second in seconds)
        return terms_of([*alone, *crossed.terms.values()])

    def power(self, base: Terms, operator: Token) -> Terms:
        exponent = self.take()
        whole = exponent.kind == "number" and exponent.text.isdigit() and len(exponent.text) < 9
        if len(base.terms) == 1 and exponent.text != "1":
            variable = ":".join(next(iter(base.terms.values())))
            advice = f"Write I({variable}**{exponent.text}) for a power."
            raise self.error(operator, f"Outside I(), ** crosses terms with each other. {advice}")
        if not whole or int(exponent.text) < 1 or base.intercept:
            raise self.error(exponent, "** needs terms, and then a positive whole number.")
        every, crossed = list(base.terms.values()), base
        for _ in range(1, min(int(exponent.text), len(base.terms))):
            crossed = self.product(base, replace(operator, kind=":"), crossed)
            every += crossed.terms.values()
        return terms_of(every)


def _summed(left: Terms, sign: str, right: Terms) -> Terms:
    """A sum or a difference. It reuses the left side's dict, so a long sum takes linear time."""
    for key, term in right.terms.items():
        if sign == "+":
            left.terms.setdefault(key, term)
        else:
            left.terms.pop(key, None)
    if len(left.terms) > MOST_TERMS:
        raise _too_many()
    if right.intercept is None or (not right.intercept and right.terms):
        return left
    return Terms(left.terms, right.intercept == (sign == "+"))


def _too_many() -> FormulaError:
    return FormulaError(
        f"The formula expands to more than {MOST_TERMS:,} terms. Each * doubles them: "
        "write (a + b + c)**2 to keep only the interactions of pairs."
    )
