"""Errors, warnings, and the small helpers that word them."""

from __future__ import annotations

import difflib
import inspect
import re
import warnings
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real

import numpy as np


class FormregError(ValueError):
    """The base of every error that formreg raises about its input."""


class FormulaError(FormregError):
    """The formula cannot be read, or asks for something that is not allowed."""


class DataError(FormregError):
    """The data cannot give the answer that was asked for."""


class ModelFileError(FormregError):
    """A model file is damaged, edited, or from a newer release."""


class UnavailableError(FormregError, AttributeError):
    """A member has no meaning for this model. As an AttributeError, it makes `hasattr` False."""


class FormregWarning(UserWarning):
    """The base of every warning that formreg gives."""


class CollinearityWarning(FormregWarning):
    """Some columns repeat, or nearly repeat, what other columns say."""


class SeparationWarning(FormregWarning):
    """The predictors split the classes perfectly, so some estimates are infinite."""


class ConvergenceWarning(FormregWarning):
    """An optimiser stopped before it reached the optimum."""


class ExtrapolationWarning(FormregWarning):
    """A spline was evaluated beyond the range it was fitted on."""


class DataWarning(FormregWarning):
    """Rows were left out, or the data looks other than intended."""


@dataclass(frozen=True)
class Note:
    """A warning as a value, so that it can leave a worker and be repeated in a summary.

    `text` goes into tables, reports and files. Only the warning itself shows `live`, if it is set.
    """

    category: type[FormregWarning]
    text: str
    live: str = field(default="", compare=False)

    def withholding(self, labels: Iterable[object]) -> Note:
        """The note with these labels, of clusters or subjects, in the live warning alone."""
        quoted = {repr(label) for label in labels if str(label).strip()}
        found = sorted((label for label in quoted if label in self.text), key=len, reverse=True)
        if not found:
            return self
        one = rf"(?<![\w.])(?:{'|'.join(map(re.escape, found))})(?!\w|[.,]\d| more| rows?\b)"
        text = re.sub(f"{one}(?:, {one})*", "[withheld]", self.text)
        return Note(self.category, text, self.live or self.text)


def warn(*notes: Note) -> None:
    """Give each note as a warning that points at the user's own line."""
    if not notes:
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").split(".")[0] in ("formreg", "functools"):
        frame, level = frame.f_back, level + 1
    for note in notes:
        warnings.warn(note.live or note.text, note.category, stacklevel=level)


def listed(items: Iterable[object], most: int = 6) -> str:
    """Quote the first few items, and count the rest."""
    items = list(items)
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(number: float, noun: str) -> str:
    """Write "1 row" or "2,000 rows"."""
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing if none is near."""
    folded = {option.casefold().strip(): option for option in known}
    nearest = difflib.get_close_matches(name.casefold().strip(), folded, n=1)
    return f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse an option that is not one of its choices."""
    if not isinstance(value, str | Integral | np.bool_ | None) or value not in choices:
        raise FormregError(f"{name} must be one of {listed(choices, 12)}, not {value!r}.")


def check_count(name: str, value: object, least: int) -> None:
    """Refuse an option that is not a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise FormregError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_share(name: str, value: object, *, ends: bool = False) -> None:
    """Refuse an option that is not between 0 and 1, or at one of them if `ends` allows it."""
    if not isinstance(value, Real) or not (0 < float(value) < 1 or (ends and value in (0, 1))):
        raise FormregError(f"{name} must be a number between 0 and 1, not {value!r}.")


def notes_once(each: Sequence[Sequence[Note]]) -> tuple[Note, ...]:
    """Each kind of warning of some imputations once, with how many gave it if not all did."""
    found: dict[tuple[type, str], list[Note]] = {}
    for note in (note for own in each for note in own):
        found.setdefault((note.category, "".join(filter(str.isalpha, note.text))), []).append(note)
    notes = []
    for alike in found.values():  # they differ only in their numbers, so a middle one is shown
        note = sorted(alike, key=lambda own: own.text)[len(alike) // 2]
        some = f"In {len(alike)} of {len(each)} imputations: {note.text}"
        notes.append(Note(note.category, some) if len(alike) < len(each) else note)
    return tuple(notes)
