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


def reworded(text: str | Part, rename: Mapping[str, str]) -> str:
    """The text with its new names. Plain text has none."""
    if isinstance(text, Phrase):
        return text.form.format(*(reworded(part, rename) for part in text.parts))
    return text.renamed(rename) if isinstance(text, Part) else text
