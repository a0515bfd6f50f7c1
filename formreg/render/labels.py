"""Coefficients under labels that a reader can follow, such as "species: Gentoo"."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from formreg.base.errors import FormregError, listed, suggestion

TIMES = " × "
QUOTED = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`)"""
OPTION = re.compile(r",\s*\w+\s*=\s*(\[[^][]*\]|\([^()]*\)|[^,()]+(?=[,)]))")  # as in ", df=4"
BASES = {
    "bs": "B-spline",
    "ns": "natural spline",
    "cr": "cubic spline",
    "cc": "cyclic spline",
    "poly": "polynomial",
    "s": "smooth",
}
BASIS = re.compile(rf"({'|'.join(BASES)})\(`?([^,()`]+)`?(,.*)?\)")  # its column and options
SURFACE = re.compile(r"s\([^,]*, [^=]*[,)]")  # its second argument is no option
PACKED = "formreg labels: "  # tells them from a user's own text
PARTS = {"": "Mean", "zero": "Zero inflation", "hurdle": "Hurdle", "dispersion": "Dispersion"}


class Part(NamedTuple):
    """One factor of a column: as the formula has it, and as a reader would name it.

    `columns` are those of the data that it is computed from. If the levels lie on a line, as an
    event study's periods do, `offset` is how far this one is past the reference.
    """

    factor: str
    variable: str
    columns: tuple[str, ...]
    level: str | None = None
    reference: str | None = None
    offset: float = 0.0

    def renamed(self, rename: Mapping[str, str]) -> str:
        """The variable's new name, or its expression with the new names of its columns."""
        for key in (self.factor, self.variable):
            if key in rename:
                return rename[key]
        own = {column: rename[column] for column in self.columns if column in rename}
        basis = None if SURFACE.match(self.variable) else BASIS.fullmatch(self.variable)
        if basis and basis[2] in own:
            return f"{own[basis[2]]} ({BASES[basis[1]]}{substituted(basis[3] or '', own)})"
        return substituted(self.variable, own)


@dataclass(frozen=True)
class Label:
    """A column of the design, with patsy's names for it and for its term."""

    name: str
    term: str
    parts: tuple[Part, ...]
    ancillary: bool = False  # true of a parameter that has no column, such as a cutpoint
    baseline: bool = False  # true of a column that stands in for the intercept, as in "0 + group"
    part: str = ""  # the argument that gave its formula, such as "hurdle", unless it is the mean's

    def text(self, rename: Mapping[str, str] | None = None) -> str:
        """The readable label. `rename` has new names for columns, whole terms or variables."""
        return self.in_part(self.short(rename), rename)

    def in_part(self, text: str, rename: Mapping[str, str] | None = None) -> str:
        """A text that says which part it is about, unless that is the mean."""
        part = (rename or {}).get(PARTS[self.part], PARTS[self.part].lower())
        return f"{text} ({part})" if self.part else text

    def unprefixed(self, name: str) -> str:
        """The name of this column or of its term, without that of its part."""
        return name.partition(".")[2] if self.part else name

    def short(self, rename: Mapping[str, str] | None = None) -> str:
        """The same as `text`, for a row under the heading of its part."""
        rename = rename or {}
        for key in (self.name, self.unprefixed(self.name), self._joined({})):
            if self.part and key != self.name and self.term in rename:
                break  # the name of one part's term is more exact than those that all parts share
            if key in rename:
                return rename[key]
        for key in (self.term, self.unprefixed(self.term), self._plain_term):
            if key in rename:
                levels = TIMES.join(part.level for part in self.parts if part.level is not None)
                return f"{rename[key]}: {levels}" if levels else rename[key]
        return self._joined(rename)

    def whole_term(self) -> Label:
        """The label of the column's term."""
        factors = tuple(part._replace(level=None) for part in self.parts)
        return Label(self.term, self.term, factors, part=self.part)

    @property
    def offset(self) -> float:
        """That of its one level. With several, no order is better than the design's."""
        offsets = [part.offset for part in self.parts if part.level is not None]
        return offsets[0] if len(offsets) == 1 else 0.0

    @property
    def in_basis(self) -> bool:
        """Whether this is one of a spline's or a polynomial's columns, which mean nothing alone."""
        numbered = (p for p in self.parts if re.fullmatch(r"part \d+", p.level or ""))
        return any(re.search(rf"{re.escape(p.factor)}\[\d+\]", self.name) for p in numbered)

    @property
    def spellings(self) -> set[str]:
        """The names that pick this column: its own and its term's, patsy's and readable."""
        names = {self.name, self.term, self._plain_term, self._joined({}), PARTS[self.part]}
        return names | {self.unprefixed(self.name), self.unprefixed(self.term)}

    @property
    def uses(self) -> set[str]:
        """The factors and the variables that this column is made of."""
        return {name for p in self.parts for name in (p.factor, p.variable, *p.columns)}

    @property
    def _plain_term(self) -> str:
        return ":".join(part.variable for part in self.parts) or self.unprefixed(self.term)

    def _joined(self, rename: Mapping[str, str]) -> str:
        texts = (
            part.renamed(rename) + ("" if part.level is None else f": {part.level}")
            for part in self.parts
        )
        return TIMES.join(texts) or self.unprefixed(self.name)


def packed(labels: Iterable[Label]) -> str:
    """The labels as text for a frame's `attrs`, which pandas copies often and saves as JSON."""
    return PACKED + json.dumps([[x.name, x.term, x.parts, x.ancillary, x.part] for x in labels])


def unpacked(text: str) -> list[Label]:
    """The labels that were `packed`. Any other text has none."""
    rows = json.loads(text.removeprefix(PACKED)) if text.startswith(PACKED) else []
    return [
        Label(
            name,
            term,
            tuple(Part(*p)._replace(columns=tuple(p[2])) for p in parts),
            ancillary,
            part="".join(part),
        )
        for name, term, parts, ancillary, *part in rows
    ]


def brief_texts(
    labels: Sequence[Label], rename: Mapping[str, str] | None = None
) -> tuple[str, ...]:
    """Labels for a plot. A spline loses its options, unless they tell two labels apart."""

    def brief(part: Part) -> Part:
        in_basis = (part.level or "").startswith("part ")
        return part._replace(variable=OPTION.sub("", part.variable)) if in_basis else part

    briefs = [replace(x, parts=tuple(map(brief, x.parts))) for x in labels]
    distinct = len({x.text(rename) for x in briefs}) == len(labels)
    return tuple(x.short(rename) for x in (briefs if distinct else labels))


def cause_text(cause: str) -> str:
    """A cause's name, to follow "of". A bare code would read as an amount."""
    return f"cause {cause}" if cause.isdigit() else cause


def picked(option: str, labels: Sequence[Label], names: str | Iterable[str]) -> list[int]:
    """The indices of the labels that the names pick, in the order of the names.

    A name picks its own column or term. A variable that has neither picks the columns that use it.
    """
    names = [names] if isinstance(names, str) else list(names)
    spellings, uses = [label.spellings for label in labels], [label.uses for label in labels]
    own = set().union(*spellings)
    check_names(option, names, own.union(*uses))
    places = {name: place for place, name in enumerate(dict.fromkeys(names))}
    variables = places.keys() - own
    ranks = {}
    for index, label in enumerate(labels):
        if found := places.keys() & spellings[index]:
            ranks[index] = (min(places[name] for name in found), 0)
        elif found := variables & uses[index]:  # an interaction follows the last of its variables
            ranks[index] = (max(places[name] for name in found), len(label.parts))
    return sorted(ranks, key=ranks.__getitem__)


def check_names(option: str, names: Iterable[str], known: set[str]) -> None:
    """Refuse an unknown name, which would otherwise be silently ignored."""
    if unknown := [name for name in names if name not in known]:
        advice = suggestion(str(unknown[0]), sorted(known))
        raise FormregError(
            f"{option} has {listed(unknown)}, which is no variable, term or column.{advice}"
        )


def check_renamed(rename: Mapping[str, str], known: set[str]) -> None:
    """Refuse new names if none is of use. One dict may serve many tables, so some need not be."""
    if known.isdisjoint(rename):
        check_names("rename", rename, known)


def relabelled(warning: str, labels: Iterable[Label], rename: Mapping[str, str]) -> str:
    """A warning with the table's names: those in quotes, and those counted, as in "(age: 3)"."""
    quoted = (x for x in labels if repr(x.name) in warning or repr(x.term) in warning)
    shown = {**rename, **{y.name: y.text(rename) for x in quoted for y in (x.whole_term(), x)}}
    new = {repr(name): repr(text) for name, text in shown.items()}
    patterns = [*map(re.escape, new)]
    patterns += (rf"(?:(?<=\()|(?<=\d, )){re.escape(name)}(?=: \d)" for name in rename)
    new |= rename
    return re.sub("|".join(patterns), lambda found: new[found[0]], warning) if new else warning


def reference_notes(labels: Iterable[Label], rename: Mapping[str, str] | None = None) -> list[str]:
    """A sentence that says what the levels are compared with, if any are."""
    references = dict.fromkeys(
        f"{part.renamed(rename or {})} = {part.reference}"
        for label in labels
        for part in label.parts
        if part.reference is not None
    )
    plural = "s" if len(references) > 1 else ""
    return [f"Reference level{plural}: {', '.join(references)}."] if references else []


def ratio_notes(labels: Iterable[Label], rename: Mapping[str, str] | None = None) -> list[str]:
    """Sentences on the rows of a table of ratios that are not ratios."""
    labels = list(labels)
    baselines = dict.fromkeys(x.whole_term().text(rename) for x in labels if x.baseline)
    others = [label.text(rename) for label in labels if label.ancillary]
    sentences = {
        "With no intercept, the rows of {} are baselines, not ratios.": baselines,
        "Not exponentiated: {}.": others,
    }
    return [text.format(", ".join(names)) for text, names in sentences.items() if names]


def interaction_notes(labels: Iterable[Label]) -> list[str]:
    """A sentence on how to read a term that an interaction contains, if there is one."""
    terms = {frozenset((x.part, p.factor) for p in x.parts) for x in labels if x.parts}
    text = (
        "A term that is part of an interaction is estimated where the other parts are coded as "
        "zero, as at a reference level."
    )
    return [text] * any(term < other for other in terms if len(other) > 1 for term in terms)


def substituted(expression: str, rename: Mapping[str, str]) -> str:
    """New names for columns, but not for a function, an option or a text that is spelled alike."""
    if not rename:
        return expression
    forms = ("{}", "`{}`", "Q({!r})", "Q('{}')", 'Q("{}")')
    spelled = {form.format(old): new for old, new in rename.items() for form in forms}
    names = "|".join(map(re.escape, sorted(spelled, key=len, reverse=True)))
    pattern = rf"(?<![\w.])({names})(?![\w(]|=[^=])|{QUOTED}"
    return re.sub(pattern, lambda found: spelled.get(found[1], found[0]), expression)
