"""The values that each variable takes, and a typical one to hold it at."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from formreg.data.columns.column import Numbers
from formreg.data.sample import Piece, Sample
from formreg.design.design import Design
from formreg.design.values.factors import Categorical, SeenLabels, see_labels
from formreg.numerics.arrays import Floats
from formreg.numerics.merging import Moments, Span
from formreg.numerics.sketch import Sketch

MOST_LEVELS = 10_000
STEPS = 101


@dataclass(frozen=True)
class Variable:
    """A variable's typical value, values that cover its range, and a few to compare at.

    `rule` says what the typical value is, such as "mean".
    """

    typical: Any
    values: tuple[Any, ...]
    few: tuple[Any, ...]
    continuous: bool
    rule: str


def usual_values(variable: Variable) -> tuple[Any, ...]:
    """Every level of a factor, or a few values of a number."""
    return variable.few if variable.continuous else variable.values


def observed_variables(design: Design, sample: Sample) -> dict[str, Variable]:
    """From one pass: the mean of a number, and the commonest of a factor's levels.

    A number from which a factor is computed gets its median, as its mean may have no level.
    """
    levels = factor_levels(design)
    computed = {
        column
        for name, factor in design.factors.items()
        if isinstance(factor, Categorical)
        for column in design.formula.factors[name].named("column")
    }
    found = sample.reduce(partial(_of_piece, design.formula.inputs, set(levels), computed))
    return {name: _observed(seen, levels.get(name)) for name, seen in found.items()}


def remembered_variables(design: Design, ranges: Mapping[str, Span]) -> dict[str, Variable]:
    """Without rows: the design's centres and first levels. It does not know of every variable."""
    found = {}
    for name, span in ranges.items():
        if design.kinds[name] == "number":
            centre, rule = _centre(design, name, span)
            found[name] = _number(centre, span, (span.low, centre, span.high), rule)
    flags = {name: (False, True) for name in design.formula.inputs if design.kinds[name] == "bool"}
    for name, levels in (flags | factor_levels(design)).items():
        found[name] = Variable(levels[0], levels, levels, False, "first level")
    return found


def factor_levels(design: Design) -> dict[str, tuple[Any, ...]]:
    """The levels of each column that is a factor as it stands."""
    return {
        column: factor.levels
        for name, factor in design.factors.items()
        if isinstance(factor, Categorical) and (column := plain_column(design, name))
    }


def plain_column(design: Design, factor: str) -> str | None:
    """The column that a factor takes as it is, whether bare, quoted or inside `C()`."""
    node = design.formula.factors[factor]
    inner = node.arguments[0] if node.kind == "C" else node
    return inner.name if inner.kind == "column" else None


def _centre(design: Design, column: str, span: Span) -> tuple[float, str]:
    for name, factor in design.factors.items():
        if not isinstance(factor, Categorical) and plain_column(design, name) == column:
            return float(factor.centre[0]), "rough median"
    return (span.low + span.high) / 2, "mid-range"


def _of_piece(
    names: tuple[str, ...], labelled: set[str], computed: set[str], piece: Piece
) -> dict[str, Any]:
    found: dict[str, Any] = {}
    weights = piece.weights
    for name in names:
        column = piece.column(name)
        if name in labelled or not isinstance(column, Numbers):
            found[name] = see_labels(column.labels(), weights, MOST_LEVELS)
            continue
        values = column.values.astype(np.float64, copy=False)
        if name in computed:
            each = np.ones(piece.size) if weights is None else weights
            found[name] = Sketch.of(values, each[None], exact=False)
        else:
            span = Span.of(values)
            ends = ((values == span.low) | (values == span.high)).all()
            distinct = frozenset([span.low, span.high] if ends else [None])
            found[name] = (Moments.of(values, weights), span, distinct)
    return found


def _observed(seen: Any, levels: tuple[Any, ...] | None) -> Variable:
    if isinstance(seen, SeenLabels):
        present = tuple(level for level in levels or seen.declared() if level in seen.counts)
        commonest = tuple(sorted(present, key=lambda level: -seen.counts[level]))
        dates = levels is None and seen.kind == "time"
        values = _thinned(present) if dates else present
        return Variable(commonest[0], values, commonest, dates, "commonest value")
    if isinstance(seen, Sketch):
        points, ends = seen.points(), np.cumsum(seen.weights[0])
        low, median, high = points[np.searchsorted(ends, ends[-1] * np.array([0.1, 0.5, 0.9]))]
        return Variable(
            median, _thinned(points), tuple(sorted({low, median, high})), True, "median"
        )
    moments, span, distinct = seen
    mean, deviation = float(moments.mean), float(np.sqrt(moments.squares / moments.weight))
    if None not in distinct and len(distinct) <= 2:  # an indicator has nothing in between
        return Variable(mean, tuple(sorted(distinct)), tuple(sorted(distinct)), False, "mean")
    digits = 1 - int(np.floor(np.log10(deviation or 1)))
    few = np.clip(np.round(mean + deviation * np.arange(-1, 2), digits), span.low, span.high)
    return _number(mean, span, tuple(few), "mean")


def _number(typical: float, span: Span, few: tuple[float, ...], rule: str) -> Variable:
    values = tuple(np.unique(np.linspace(span.low, span.high, STEPS)))
    return Variable(typical, values, tuple(sorted(set(few))), len(values) > 1, rule)


def _thinned(values: Floats | tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(values[at] for at in np.unique(np.linspace(0, len(values) - 1, STEPS).astype(int)))
