"""Coefficients under labels that a reader can follow, such as "species: Gentoo"."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from formreg.errors import FormregError, listed, suggestion

TIMES = " × "


class Part(NamedTuple):
    """One factor of a column: as the formula has it, and as a reader would name it."""

    factor: str
    variable: str
    level: str | None = None
    reference: str | None = None


@dataclass(frozen=True)
class Label:
    """A column of the design, with patsy's names for it and for its term."""

    name: str
    term: str
    parts: tuple[Part, ...]

    def text(self, rename: Mapping[str, str] | None = None) -> str:
        """The readable label. `rename` has new names for columns, whole terms or variables."""
        rename = rename or {}
        for key in (self.name, self._joined({})):
            if key in rename:
                return rename[key]
        for key in (self.term, self._plain_term):
            if key in rename:
                levels = TIMES.join(part.level for part in self.parts if part.level is not None)
                return f"{rename[key]}: {levels}" if levels else rename[key]
        return self._joined(rename)

    def whole_term(self) -> Label:
        """The label of the column's term."""
        return Label(self.term, self.term, tuple(part._replace(level=None) for part in self.parts))

    @property
    def spellings(self) -> set[str]:
        """The names that pick this column: its own and its term's, patsy's and readable."""
        return {self.name, self.term, self._plain_term, self._joined({})}

    @property
    def _plain_term(self) -> str:
        return ":".join(part.variable for part in self.parts) or self.term

    def _joined(self, rename: Mapping[str, str]) -> str:
        texts = (
            _variable(part, rename) + ("" if part.level is None else f": {part.level}")
            for part in self.parts
        )
        return TIMES.join(texts) or self.name


def picked(option: str, labels: Sequence[Label], names: str | Iterable[str]) -> list[int]:
    """The indices of the labels that the names pick, in the order of the names."""
    names = [names] if isinstance(names, str) else list(names)
    spellings = [label.spellings for label in labels]
    check_names(option, names, set().union(*spellings))
    indices = (i for name in names for i, known in enumerate(spellings) if name in known)
    return list(dict.fromkeys(indices))


def check_names(option: str, names: Iterable[str], known: set[str]) -> None:
    """Refuse an unknown name, which would otherwise be silently ignored."""
    if unknown := [name for name in names if name not in known]:
        advice = suggestion(str(unknown[0]), sorted(known))
        raise FormregError(f"{option} has {listed(unknown)}, which is no term or column.{advice}")


def reference_notes(labels: Iterable[Label], rename: Mapping[str, str] | None = None) -> list[str]:
    """A sentence that says what the levels are compared with, if any are."""
    references = dict.fromkeys(
        f"{_variable(part, rename or {})} = {part.reference}"
        for label in labels
        for part in label.parts
        if part.reference is not None
    )
    plural = "s" if len(references) > 1 else ""
    return [f"Reference level{plural}: {', '.join(references)}."] if references else []


def _variable(part: Part, rename: Mapping[str, str]) -> str:
    return rename.get(part.factor, rename.get(part.variable, part.variable))
