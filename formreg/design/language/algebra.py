"""Expand a formula's operators into terms, by patsy's rules.

Patsy's own parser is not used because it recurses once per term, which overflows the stack on a
long formula, and it expands products without any limit on their size.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

from formreg.base.errors import FormulaError
from formreg.design.language.tokens import MOST_BRACKETS, MOST_TERMS, Token, pointing

MOST_GENERATED_TERMS = 300_000  # in expanding one formula, counting repeats
PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, ":": 3, "**": 4}

Term: TypeAlias = tuple[str, ...]  # the names of its factors; the intercept has none


class PartTerm(tuple[str, ...]):
    """A term of `zero=` or `dispersion=`. It differs from the mean's term of the same factors."""

    part: str

    def __new__(cls, part: str, factors: Iterable[str]) -> Self:
        term = super().__new__(cls, factors)
        term.part = part
        return term

    def __eq__(self, other: object) -> bool:
        return part_of(other) == self.part and super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.part, *self))

    def __reduce__(self) -> tuple[Any, ...]:
        return PartTerm, (self.part, tuple(self))


def part_of(term: object) -> str:
    """The name of a term's part, or "" for the mean's."""
    return term.part if isinstance(term, PartTerm) else ""


@dataclass(frozen=True)
class Terms:
    """Terms in order, keyed by their set of factors.

    `intercept` is None if the formula has neither added nor removed the intercept.
    """

    terms: dict[frozenset[str], Term]
    intercept: bool | None = None
    literal: bool = False  # whether this is just the number 0 or 1


def terms_of(terms: Iterable[Term]) -> Terms:
    """The distinct terms, each as it was first written."""
    distinct: dict[frozenset[str], Term] = {}
    for term in terms:
        distinct.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
        if len(distinct) > MOST_TERMS:
            raise _too_many()
    return Terms(distinct)


def expand(
    formula: str, tokens: Sequence[Token], atom: Callable[[Token], Terms]
) -> tuple[Terms, list[str]]:
    """Expand one side of a formula. `atom` gives the terms of a single factor or of the dot.

    The sentences that come with the terms are about operators that look like arithmetic.
    """
    parser = _Parser(formula, tokens, atom)
    terms = parser.expression(0)
    if parser.place < len(tokens):
        token = parser.take()
        if formula[token.start] == "^":
            raise parser.error(token, "Write (a + b)**2 to cross terms, and I(x**2) for a power.")
        raise parser.error(token, "An operator such as + is missing, or a bracket is extra.")
    return terms, list(dict.fromkeys(parser.pitfalls))


class _Parser:
    """A precedence-climbing parser. It loops over a sum, so a long formula needs no deep stack."""

    def __init__(self, formula: str, tokens: Sequence[Token], atom: Callable[[Token], Terms]):
        self.formula, self.tokens, self.atom = formula, tokens, atom
        self.place = self.generated = self.signs = 0
        self.pitfalls: list[str] = []

    def error(self, token: Token, message: str) -> FormulaError:
        return pointing(self.formula, token.start, token.end, message)

    def count_terms(self, terms: int) -> None:
        self.generated += terms
        if self.generated > MOST_GENERATED_TERMS:
            raise _too_many()

    def peek(self) -> str:
        return self.tokens[self.place].kind if self.place < len(self.tokens) else "end"

    def take(self) -> Token:
        if self.place == len(self.tokens):
            raise self.error(self.tokens[-1], "The formula ends too early: a term must follow.")
        self.place += 1
        return self.tokens[self.place - 1]

    def expression(self, min_precedence: int) -> Terms:
        left = self.operand()
        while PRECEDENCE.get(self.peek(), 0) > min_precedence:
            operator = self.take()
            if operator.kind == "**":
                left = self.power(left, operator)
            elif operator.kind in "+-":
                right = self.expression(1)
                self.note_arithmetic(left, operator.kind, right)
                left = _summed(left, operator.kind, right)
            else:
                right = self.expression(PRECEDENCE[operator.kind])
                self.note_arithmetic(left, operator.kind, right)
                left = self.product(left, operator, right)
        return left

    def note_arithmetic(self, left: Terms, operator: str, right: Terms) -> None:
        """Note an operator that changes no term, since it was most likely meant as arithmetic."""
        if operator == "+" or len(right.terms) != 1:
            return
        [(key, term)] = right.terms.items()
        name, dotted = ":".join(term), any(token.kind == "dot" for token in self.tokens)
        if operator == "-" and key not in left.terms and not dotted:
            advice = f"For a difference, write I(x - {name})."
            if name.startswith("offset("):
                advice = "To subtract an offset, write + offset(-x)."
            self.pitfalls.append(
                f"- {name} removes nothing, as it is not among the terms before it."
                + f" {advice}" * (len(term) == 1)
            )
        elif operator in "*:" and left.terms.keys() == {key}:
            self.pitfalls.append(
                f"{name}{operator}{name} is just {name}. For its square, write I({name}**2)."
            )

    def operand(self) -> Terms:
        token = self.take()
        if token.kind in ("+", "-"):
            return self.signed(token)
        if token.kind == "number" and token.text in ("0", "1"):
            return Terms({}, token.text == "1", literal=True)
        if token.kind in ("factor", "dot"):
            terms = self.atom(token)
            self.count_terms(len(terms.terms))
            return terms
        if token.kind == "number":
            advice = (
                "For arithmetic, wrap the term in I(), as in I(2 * x). "
                f"For a column of that name, write `{token.text}`."
            )
            raise self.error(token, f"The only numbers that are terms are 0 and 1. {advice}")
        if token.kind != "(":
            raise self.error(token, f"A term was expected before {token.text}.")
        inner = self.expression(0)
        if self.peek() != ")":
            raise self.error(token, "This bracket is not closed.")
        self.take()
        return inner

    def signed(self, sign: Token) -> Terms:
        """Parse a unary + or -, which has the same precedence as the binary one."""
        self.signs += 1
        if self.signs > MOST_BRACKETS:
            raise self.error(sign, f"The formula has more than {MOST_BRACKETS} nested signs.")
        inner = self.expression(PRECEDENCE[sign.kind])
        self.signs -= 1
        if sign.kind == "+":
            return replace(inner, literal=False)
        if not inner.literal:
            raise self.error(sign, "A leading minus applies only to 0 or 1. Write I(-x).")
        return Terms({}, not inner.intercept)

    def product(self, left: Terms, operator: Token, right: Terms) -> Terms:
        """Expand a:b, a*b (which is a + b + a:b) or a/b (which is a + a:b)."""
        if left.intercept or right.intercept:
            raise self.error(operator, "The intercept cannot interact. For arithmetic, use I().")
        firsts, seconds = list(left.terms.values()), list(right.terms.values())
        alone = {":": [], "*": firsts + seconds, "/": firsts}[operator.kind]
        if operator.kind == "/":
            firsts = [tuple(factor for term in firsts for factor in term)]
        self.count_terms(len(firsts) * len(seconds))
        crossed = terms_of(first + second for first in firsts for second in seconds)
        return terms_of([*alone, *crossed.terms.values()])

    def power(self, base: Terms, operator: Token) -> Terms:
        """Expand (a + b + c)**n into all interactions of up to n of the terms."""
        exponent = self.take()
        whole = exponent.kind == "number" and exponent.text.isdigit() and len(exponent.text) < 9
        if len(base.terms) == 1 and exponent.text != "1":
            term = next(iter(base.terms.values()))
            variable = term[0] if len(term) == 1 else f"({' * '.join(term)})"
            advice = f"Write I({variable}**{exponent.text}) for a power."
            raise self.error(operator, f"Outside I(), ** crosses terms with each other. {advice}")
        if not whole or int(exponent.text) < 1 or base.intercept:
            raise self.error(exponent, "** needs terms, and then a positive whole number.")
        every, crossed = list(base.terms.values()), base
        for _ in range(1, min(int(exponent.text), len(base.terms))):
            crossed = self.product(base, operator._replace(kind=":"), crossed)
            every += crossed.terms.values()
        return terms_of(every)


def _summed(left: Terms, sign: str, right: Terms) -> Terms:
    """Add or remove terms. The left dict is updated in place, so a long sum takes linear time."""
    for key, term in right.terms.items():
        if sign == "+":
            left.terms.setdefault(key, term)
        else:
            left.terms.pop(key, None)
    if len(left.terms) > MOST_TERMS:
        raise _too_many()
    if right.intercept or right.literal:
        return Terms(left.terms, right.intercept == (sign == "+"))
    return Terms(left.terms, left.intercept)


def _too_many() -> FormulaError:
    return FormulaError(
        f"The formula expands to more than {MOST_TERMS:,} terms. Each * doubles them: "
        "write (a + b + c)**2 to keep only the interactions of pairs."
    )
