"""Notes that know which of their words are names.

A column may be called "weights" or "a", so `rename` cannot simply search a sentence for it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Self

from formreg.render.labels import Part


class Phrase(str):
    """The text of `form` with `parts` in its braces. Each is a name, a phrase or plain text."""

    form: str
    parts: tuple[str | Part, ...]

    def __new__(cls, form: str, *parts: str | Part) -> Self:
        phrase = super().__new__(cls, form.format(*(reworded(part, {}) for part in parts)))
        phrase.form, phrase.parts = form, parts
        return phrase

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.form, *self.parts


def named(text: str, columns: tuple[str, ...] = ()) -> Part:
    """The name of a column, or an expression of some `columns`."""
    return Part(text, text, columns)


def joined(separator: str, parts: Iterable[str | Part]) -> Phrase:
    """As `str.join`, but the names stay names."""
    parts = list(parts)
    return Phrase(separator.join(["{}"] * len(parts)), *parts)


def lowered(text: str) -> str:
    """The text for the middle of a sentence. A name keeps its capital."""
    if isinstance(text, Phrase):
        return Phrase(lowered(text.form), *text.parts)
    return text[:1].lower() + text[1:]


def names_in(text: str | Part) -> set[str]:
    """The names by which `reworded` can change the text."""
    if isinstance(text, Phrase):
        return set().union(*map(names_in, text.parts))
    return {text.factor, text.variable, *text.columns} if isinstance(text, Part) else set()


def reworded(text: str | Part, rename: Mapping[str, str]) -> str:
    """The text with its new names. Plain text has none."""
    if isinstance(text, Phrase):
        return text.form.format(*(reworded(part, rename) for part in text.parts))
    return text.renamed(rename) if isinstance(text, Part) else text
