"""Read a design's columns as variables and levels, for readable labels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import isfinite
from numbers import Real

import numpy as np
import pandas as pd

from formreg.design.bases.contrasts import level_text
from formreg.design.design import Design
from formreg.design.groups import Groups
from formreg.design.language.algebra import Term, part_of
from formreg.design.language.indicators import indicator_text
from formreg.design.layout import term_name
from formreg.design.smooths import Smooth
from formreg.design.values.factors import Categorical
from formreg.inference.estimates import INFERRED
from formreg.inference.parameters import Parameters
from formreg.prediction.typical import plain_column
from formreg.render.labels import Label, Part, packed, ratio_notes
from formreg.render.parts import ratios_text
from formreg.render.phrases import named

CONTRASTS = {  # by the start of patsy's suffixes
    "[S.": "{} (vs mean)",
    "[H.": "{} (Helmert)",
    "[D.": "step from {}",
}


def parameter_labels(design: Design, parameters: Parameters) -> tuple[Label, ...]:
    """A label for each of a class's parameters. Some columns may have none, as in `ordinal`."""
    count = len(parameters.terms) - parameters.ancillary
    known = {label.name: label for label in column_labels(design)}
    own = (known.get(name) or _intercept_label(name) for name in parameters.terms[:count])
    return (*own, *(Label(name, name, (), ancillary=True) for name in parameters.terms[count:]))


def _intercept_label(name: str) -> Label:
    """That of a part with no formula, whose one value is reported as its intercept."""
    return Label(name, name, (), part=name.partition(".")[0])


def _argument(design: Design, term: Term) -> str:
    """It tells a hurdle from an inflation, though the coefficients of both are named "zero."."""
    return next((own.argument for own in design.formula.parts if own.name == part_of(term)), "")


def column_labels(design: Design) -> tuple[Label, ...]:
    """A label for each column of the design."""
    layout = design.layout
    parts = {name: _parts(design, name) for name in design.factors}
    constant = layout.coding.constant
    labels = [
        Label(
            layout.names[at],
            term_name(term),
            tuple(parts[f][end] for f, end in layout.pieces[at]),
            baseline=bool(term and constant is not None and constant[at]),
            part=_argument(design, term),
        )
        for term, span in layout.terms.items()
        for at in span
    ]
    counts = Counter(label.text() for label in labels)
    return tuple(  # two codings of one variable can read alike, and then keep patsy's names
        label
        if counts[label.text()] == 1
        else replace(
            label, parts=(Part(label.term, label.unprefixed(label.name), _columns(label)),)
        )
        for label in labels
    )


def exponentiated_notes(
    labels: Sequence[Label], ratio: str | None, with_errors: bool
) -> tuple[str, ...]:
    """How to read the frame of `tidy(exponentiate=True)`."""
    errors = ", with standard errors on the log scale" if with_errors else ""
    return f"The estimates are {ratios_text(labels, ratio)}{errors}.", *ratio_notes(labels)


def term_label(design: Design, term: Term) -> Label:
    """The label of a whole term."""
    for smooth in design.smooths:
        if term_name(smooth.term) == term_name(term):
            return smooth_label(design, smooth).whole_term()
    return Label(
        term_name(term),
        term_name(term),
        tuple(factor_name(design, name) for name in term),
        part=_argument(design, term),
    )


def smooth_label(design: Design, smooth: Smooth) -> Label:
    """The label of a smooth, whose own name has any `by` in it already."""
    own, *by = smooth.term
    columns = tuple(column for name in smooth.term for column in factor_name(design, name).columns)
    level = _parts(design, by[0])[smooth.level].level if by else None
    parts = (Part(own, own, columns, level),)
    return Label(smooth.name, term_name(smooth.term), parts, part=_argument(design, smooth.term))


def term_labels(design: Design) -> str:
    """The terms' labels, for a frame's `attrs`. Terms that read alike keep patsy's names."""
    labels = [term_label(design, term) for term in design.layout.terms]
    labels += [smooth_label(design, own) for own in design.smooths if own.level]
    counts = Counter(label.text() for label in labels)
    return packed(label for label in labels if counts[label.text()] == 1)


def with_labels(table: pd.DataFrame, labels: Sequence[Label]) -> pd.DataFrame:
    """A frame of coefficients, with the readable labels that `formreg.table` publishes."""
    table.attrs["labels"] = packed(labels)
    return table


def with_effect_labels(table: pd.DataFrame, design: Design) -> pd.DataFrame:
    """The same for marginal effects, some of whose labels are in columns after the numbers."""
    keys = [name for name in table if name not in ("estimate", *INFERRED, "df")]
    table.attrs["label_columns"] = sorted(keys, key=lambda name: name in ("term", "contrast"))
    labels = [
        Label(f"{name}[T.{level}]", name, (factor_name(design, name)._replace(level=level),))
        for name, factor in design.factors.items()
        if isinstance(factor, Categorical)
        for level in map(level_text, factor.levels)
    ]
    return with_labels(table, labels)


def variable_name(design: Design, factor: str) -> str:
    """A factor's column if it has just that, or else its expression."""
    return plain_column(design, factor) or factor


def factor_name(design: Design, name: str) -> Part:
    """A whole factor, as a label or a note names it."""
    return Part(name, variable_name(design, name), design.formula.factors[name].named("column"))


def _columns(label: Label) -> tuple[str, ...]:
    return tuple(column for part in label.parts for column in part.columns)


def _parts(design: Design, name: str) -> dict[str, Part]:
    """A factor's part of a label, by the suffix in a column's name."""
    factor, whole = design.factors[name], factor_name(design, name)
    part = partial(Part, whole.factor, whole.variable, whole.columns)
    if not isinstance(factor, Categorical):
        return {f"[{k}]": part(f"part {k + 1}") for k in range(len(factor.centre))} | {"": part()}
    offsets = _offsets(factor)
    if factor.stem:
        texts = [f"::{indicator_text(level)}" for level in factor.levels]
        left_out = ", ".join(text[2:] for text in texts if text not in factor.full.suffixes)
        pairs = zip(texts, offsets, strict=True)
        return {text: part(text[2:], left_out or None, offset) for text, offset in pairs}
    parts: dict[str, Part] = {"": part()}  # an i() term takes True and False as 1 and 0
    levels = [level_text(level).strip() or repr(level) for level in factor.levels]
    if len(set(levels)) < len(levels):
        levels = list(map(repr, factor.levels))
    for contrast in (factor.full, factor.reduced):
        if contrast.matrix is not None:
            parts |= {end: part(_contrast_text(end)) for end in contrast.suffixes}
            continue
        reference = None if contrast.reference is None else levels[contrast.reference]
        for end, code in zip(contrast.suffixes, contrast.indicated, strict=True):
            parts[end] = part(levels[code], reference, offsets[code])
    return parts


def _offsets(factor: Categorical) -> list[float]:
    """How far each level is past the reference, if they are rising numbers or those of `i()`."""
    levels, coding = list(factor.levels), factor.reduced
    numeric = all(isinstance(level, Real) and isfinite(level) for level in levels)
    numeric = numeric and levels == sorted(levels)
    if not (numeric or factor.stem):
        return [0.0] * len(levels)
    places = np.array(levels if numeric else range(len(levels)), float)
    if coding.matrix is None:
        references = places[[coding.reference or 0]]
    else:
        references = places[~coding.matrix.any(axis=1)]
    # Of several references, a far one is a code, such as -1000 for the never treated.
    middle = np.median(places)
    return list(places - min(references, key=lambda place: abs(place - middle), default=0.0))


def _contrast_text(suffix: str) -> str:
    if suffix[:3] in CONTRASTS:
        return CONTRASTS[suffix[:3]].format(suffix[3:-1])
    return suffix.removeprefix("[").removesuffix("]").removeprefix(".")


def absorbed_name(groups: Groups) -> str:
    """A factor with its slopes, as a formula has it."""
    slopes = ", ".join(term_name(term) for term in groups.term.terms if term)
    return groups.term.name + (f"[{slopes}]" if slopes else "")


def group_name(design: Design, groups: Groups, rename: Mapping[str, str]) -> str:
    """The name of a grouping, with any new names for its columns."""
    return named(groups.term.name, design.formula.group_columns).renamed(rename)
