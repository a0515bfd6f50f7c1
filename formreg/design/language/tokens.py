"""Cut a formula into operators and factors, and name each factor as patsy does."""

from __future__ import annotations

import ast
import keyword
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from patsy import EvalFactor

from formreg.base.errors import FormulaError
from formreg.design.values.advice import ABOUT_RANDOM

MOST_TERMS = 20_000
MOST_BRACKETS = 50
OPERATORS = ("~", "+", "-", "*", "/", ":", "**", ")")

# A name is any run without spaces or ASCII punctuation, so that it can be in any script.
_LETTER = r"[^\s!-/:-@\[-^`{-~]"
_TOKEN = re.compile(
    rf"""(?P<text>[rb]?(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'))
    |(?P<quoted>`[^`]+`)
    |(?P<number>(?:[0-9][0-9_]*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?!{_LETTER}))
    |(?P<name>{_LETTER}+(?:\.{_LETTER}+)*)
    |(?P<symbol>\*\*|//|\S)""",
    re.VERBOSE,
)
_FOREIGN_SYMBOLS = {
    "#": "For Stata's a#b write a:b, and for a##b write a*b. ",
    "$": "For R's data$x write x. ",
}


class Token(NamedTuple):
    """An operator, a number, the dot, or a factor, with its place in the formula.

    A factor's `code` is Python, in which `Q` wraps each column name that Python cannot read.
    """

    kind: str
    text: str
    start: int
    end: int
    code: str = ""


def pointing(formula: str, start: int, end: int, message: str) -> FormulaError:
    """An error with carets under the offending part of the formula."""
    left = max(start - 40, 0)
    line = re.sub(r"\s", " ", formula[left : min(end, start + 60) + 30])
    carets = " " * (start - left) + "^" * min(max(end - start, 1), 60)
    return FormulaError(f"{message}\n    {line}\n    {carets}")


def symbols(formula: str, span: range) -> Iterator[tuple[Token, int]]:
    """Each symbol in a range of the formula, with the number of brackets around it."""
    depth = 0
    for match in _TOKEN.finditer(formula, span.start, span.stop):
        if match.lastgroup == "symbol":
            depth -= match.group() in (")", "]", "}")
            yield Token(match.group(), match.group(), *match.span()), depth
            depth += match.group() in ("(", "[", "{")


def tokenise(formula: str, columns: Collection[str], span: range | None = None) -> list[Token]:
    """The tokens of the formula, or of a range of it. All between two operators is one factor."""
    runs = list(_runs(formula, columns, range(len(formula)) if span is None else span))
    # Naming a factor is the slow step, so count them first.
    written = {formula[run[0].start : run[-1].end] for run in runs if isinstance(run, list)}
    if len(written) > MOST_TERMS + 1:
        raise FormulaError(f"The formula has more than {MOST_TERMS:,} terms.")
    return [_factor(formula, run) if isinstance(run, list) else run for run in runs]


def _runs(formula: str, columns: Collection[str], span: range) -> Iterator[Token | list[Token]]:
    """Yield each formula operator as a token, and each factor as the list of its tokens."""
    parts: list[Token] = []
    depth = inside = 0
    for part in _parts(formula, columns, span):
        step = (part.text in ("(", "[", "{")) - (part.text in (")", "]", "}"))
        depth += step * (part.kind == "symbol")
        if depth > MOST_BRACKETS:
            message = f"The formula has more than {MOST_BRACKETS} nested brackets."
            raise pointing(formula, part.start, part.end, message)
        separates = part.text in OPERATORS or (part.text == "(" and not parts)
        if part.kind == "symbol" and separates and not inside:
            yield from [parts] if parts else []
            yield Token(part.text, part.text, part.start, part.end)
            parts = []
        else:
            parts.append(part)
            inside += step * (part.kind == "symbol")
    if inside:
        raise pointing(formula, parts[0].start, len(formula), "A bracket is not matched.")
    yield from [parts] if parts else []


def _parts(formula: str, columns: Collection[str], span: range) -> Iterator[Token]:
    after_dot = False
    for match in _TOKEN.finditer(formula, span.start, span.stop):
        kind, text, (start, end) = str(match.lastgroup), match.group(), match.span()
        if kind == "quoted":
            yield Token("column", text, start, end, f"Q({text[1:-1]!r})")
        elif kind == "name" and not after_dot and (name := _column_to_quote(text, columns)):
            yield Token("column", name, start, start + len(name), f"Q({name!r})")
            if name != text:
                yield Token("name", text[len(name) :], start + len(name), end)
        elif kind == "symbol" and text in "#;\\'\"`$?":
            advice = "Put backticks around a column name with unusual characters."
            advice = _FOREIGN_SYMBOLS.get(text, "") + advice
            raise pointing(formula, start, end, f"{text} is out of place here. {advice}")
        else:
            yield Token(kind, text, start, end)
        after_dot = text == "."


def _column_to_quote(dotted: str, columns: Collection[str]) -> str | None:
    """The column that a dotted name starts with, if Python would not read it as that name."""
    while dotted and dotted not in columns:
        dotted = dotted.rpartition(".")[0]
    plain = dotted.isidentifier() and dotted.isascii() and not keyword.iskeyword(dotted)
    return None if plain or not dotted else dotted


def _factor(formula: str, parts: list[Token]) -> Token:
    first, start, end = parts[0], parts[0].start, parts[-1].end
    if len(parts) == 1 and (first.kind == "number" or first.text == "."):
        return Token("number" if first.kind == "number" else "dot", first.text, start, end)
    if len(parts) == 1 and "." not in (first.text if first.kind == "name" else ""):
        return Token("factor", first.text.strip("`"), start, end, first.code or first.text)
    # Patsy normalises the spacing, but it reads only Python. So each column name that needs
    # quoting is swapped for a placeholder first, and put back afterwards.
    quoted = [part for part in parts if part.kind == "column"]
    marker = "_column" + "_" * (formula[start:end].count("_") + 1)
    pieces, done = [], start
    for number, part in enumerate(quoted):
        pieces += [formula[done : part.start], f" {marker}{number} "]
        done = part.end
    try:
        spaced = EvalFactor(re.sub(r"[\r\n]", " ", "".join(pieces) + formula[done:end]).strip())
    except Exception as error:  # Python's tokenizer has several ways to fail
        raise pointing(formula, start, end, "This is not a valid expression.") from error
    name = re.sub(rf"{marker}(\d+)", lambda found: quoted[int(found[1])].text, spaced.name())
    code = re.sub(rf"{marker}(\d+)", lambda found: quoted[int(found[1])].code, spaced.name())
    return Token("factor", name, start, end, code)


def unquoted_columns(text: str, columns: Collection[str]) -> list[str]:
    """A sentence for each column whose name is in the formula, but would be read as several."""
    unquoted = re.sub(r"""`[^`]*`|"[^"]*"|'[^']*'""", "", text)
    return [
        f"To use the column {name!r}, put it in backticks: `{name}`."
        for name in columns
        if not name.replace(".", "_").isidentifier() and name.strip() and name in unquoted
        if re.search(r"[^\W\d]", name)
        and re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", unquoted)
        if re.search(r"[ -\-/:-@\[-^`{-~]|^\d", name)
    ]


def bare_bars(tokens: Sequence[Token]) -> list[str]:
    """A sentence for each factor with a | outside any bracket, where others put fixed effects."""
    return [
        f"In {token.text}, | is a logical or, and absorbs no fixed effects. For those, use feols "
        f"or feglm, or write + C(...). {ABOUT_RANDOM} For the logical or, write I({token.text})."
        for token in tokens
        if "|" in token.code and token.kind == "factor"
        if isinstance(getattr(ast.parse(token.code, mode="eval").body, "op", None), ast.BitOr)
    ]
