"""Cut a formula at the bars that set off absorbed factors and instruments.

A part is a range of the formula's text, so that an error can still point into the whole.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from formreg.design.language.algebra import Term, part_of
from formreg.design.language.tokens import pointing, symbols

USAGE = "Write y ~ x | firm + year, y ~ x | d ~ z, or y ~ x | firm + year | d ~ z."


@dataclass(frozen=True)
class GroupTerm:
    """Effects that each group has of its own, as in `firm`, `firm^year` or `firm[t]`.

    A group is a combination of the values of the factors in `labels`. It has an effect for each
    column of `terms`, which is the intercept alone unless there are slopes.
    """

    name: str
    labels: tuple[str, ...]
    terms: tuple[Term, ...] = ((),)

    @property
    def part(self) -> str:
        """The name of the part that the effects enter, or "" for the mean."""
        return part_of(self.terms[0])

    @property
    def factors(self) -> tuple[str, ...]:
        """The factors in the terms."""
        return tuple(dict.fromkeys(name for term in self.terms for name in term))


class Parts(NamedTuple):
    """The ranges of the model itself, the absorbed factors, and `endogenous ~ instruments`."""

    model: range
    absorbed: range | None = None
    instrumented: range | None = None


def split(text: str, span: range, *separators: str) -> list[range]:
    """The ranges between those separators that are outside any bracket."""
    cuts = [t.start for t, depth in symbols(text, span) if t.text in separators and not depth]
    return [range(low + 1, high) for low, high in pairwise([span.start - 1, *cuts, span.stop])]


def unbracketed(text: str, span: range) -> range:
    """The range without any brackets that enclose all of it."""
    outer = [token for token, depth in symbols(text, span) if not depth]
    enclosed = [token.text for token in outer] == ["(", ")"]
    if enclosed and written(text, span) == text[outer[0].start : outer[1].end]:
        return range(outer[0].end, outer[1].start)
    return span


def written(text: str, span: range) -> str:
    """What the range holds."""
    return text[span.start : span.stop].strip()


def bar_parts(text: str) -> Parts:
    """The parts of a formula in fixest's form."""
    model, *others = split(text, range(len(text)), "|")
    others = [unbracketed(text, span) for span in others]
    instrumented = others.pop() if others and len(split(text, others[-1], "~")) > 1 else None
    for span in others[1:]:
        advice = 'For clusters, fit with cov_type="cluster" and groups=.'
        raise pointing(text, span.start, span.stop, f"This part is one too many. {USAGE} {advice}")
    for span in others:
        if not written(text, span) or len(split(text, span, "~")) > 1:
            raise pointing(text, span.start - 1, span.stop, f"Absorbed factors go here. {USAGE}")
    absorbed = others[0] if others and written(text, others[0]) != "0" else None
    return Parts(model, absorbed, instrumented)


def absorbed_items(text: str, span: range) -> Iterator[tuple[str, list[range], list[range]]]:
    """Each absorbed factor as it is written, with the ranges of its labels and of its slopes."""
    for item in split(text, span, "+"):
        labels, slopes = item, []
        outer = [token for token, depth in symbols(text, item) if not depth]
        if [token.text for token in outer[-2:]] == ["[", "]"]:
            labels = range(item.start, outer[-2].start)
            inside = range(outer[-2].end, outer[-1].start)
            if written(text, inside).startswith("["):
                advice = "Write firm[t], which absorbs a level and a slope for each firm."
                raise pointing(text, item.start, item.stop, f"A slope needs its level. {advice}")
            slopes = split(text, inside, ",", "+")
        yield "".join(written(text, item).split()), split(text, labels, "^", ":"), slopes


def has_bar(text: Any) -> bool:
    """Whether a formula has a bar outside any bracket."""
    return isinstance(text, str) and len(split(text, range(len(text)), "|")) > 1


def has_random_terms(text: Any) -> bool:
    """Whether a formula has a term such as (1 | g)."""
    return isinstance(text, str) and not has_bar(text) and any(random_parts(text))


class RandomPart(NamedTuple):
    """The ranges of `(terms | groups)`: all of it, and its two sides."""

    whole: range
    terms: range
    groups: range
    correlated: bool  # false of `||`


def random_parts(text: str) -> Iterator[RandomPart]:
    """Each random term of a formula in lme4's form."""
    for item in split(text, split(text, range(len(text)), "~")[-1], "+", "-"):
        inner = unbracketed(text, item)
        sides = split(text, inner, "|")
        if len(sides) == 1 and not _hides_bar(text, item):
            continue
        two_sides = len(sides) in (2, 3) and not any(sides[1:-1])  # nothing is between the bars
        if inner == item or not two_sides or text[item.start - 1] == "-":
            advice = "Add each random term in brackets, as in y ~ x + (1 + t | subject)."
            raise pointing(text, item.start, item.stop, f"This bar cannot be read. {advice}")
        yield RandomPart(item, sides[0], sides[-1], len(sides) == 2)


def _hides_bar(text: str, span: range) -> bool:
    """Whether a bar is outside any call, as in x * (t | g), but not in I(a | b)."""
    calls = [False]  # for each open bracket, whether it is in a call
    for token, _ in symbols(text, span):
        if token.text in ("(", "[", "{"):
            is_call = token.text != "(" or text[span.start : token.start].rstrip()[-1:].isalnum()
            calls.append(calls[-1] or is_call)
        elif token.text in (")", "]", "}") and len(calls) > 1:
            calls.pop()
        elif token.text == "|" and not calls[-1]:
            return True
    return False
