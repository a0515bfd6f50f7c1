"""The reference grid of marginal means, and the average rows of the design over it.

A term depends on only a few variables, so each is averaged over its own small grid. The whole grid
is never built.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, Note
from formreg.data.columns.column import Numbers, read_column
from formreg.data.groups import Distinct
from formreg.data.sample import Piece, Sample
from formreg.data.sources.source import Chunk
from formreg.design.design import Design, Encoded, extrapolation_notes
from formreg.design.language.algebra import Term
from formreg.design.response import recode
from formreg.design.values.factors import in_order
from formreg.inference.effects.postestimation import Postestimation
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.merging import Moments
from formreg.prediction.scenarios import grid_of
from formreg.prediction.typical import MOST_LEVELS, factor_levels


@dataclass(frozen=True)
class ReferenceGrid:
    """The values of each variable. `factors` are those whose values are levels that rows have."""

    values: Mapping[str, tuple[Any, ...]]
    factors: frozenset[str]

    @classmethod
    def of(cls, fitted: Postestimation, design: Design, at: Mapping[str, Any]) -> ReferenceGrid:
        """Factors at all their levels and numbers at their means, unless `at` gives values."""
        variables = design.formula.variables
        levels: dict[str, tuple[Any, ...]] = {
            n: (False, True) for n in variables if design.kinds[n] == "bool"
        }
        levels |= factor_levels(design)
        values: dict[str, Any] = {name: at.get(name, levels.get(name)) for name in variables}
        if numbers := [name for name in variables if values[name] is None]:
            seen = fitted.rows().sample.reduce(partial(_seen, numbers))
            for name in numbers:
                values[name] = _usual(name, *seen[name])
                levels |= {name: values[name]} if len(values[name]) > 1 else {}
        return cls(values, frozenset(levels))

    def varying(self, design: Design, term: Term) -> tuple[str, ...]:
        """The variables of a term that have several values."""
        used = {c for name in term for c in design.formula.factors[name].named("column")}
        return tuple(sorted(name for name in used if len(self.values[name]) > 1))


def average_rows(
    design: Design, grid: ReferenceGrid, shown: Sequence[str], sample: Sample | None
) -> tuple[Floats, list[Note]]:
    """The mean row of the design for each combination of the `shown` variables.

    With a `sample`, the other factors are weighted by their frequencies, and otherwise equally.
    """
    by_variables: dict[tuple[str, ...], list[Term]] = {}
    for term in design.layout.terms:
        by_variables.setdefault(grid.varying(design, term), []).append(term)
    hidden = {names: tuple(n for n in names if n not in shown) for names in by_variables}
    shares = _shares(grid, set(hidden.values()), sample)
    cells = np.array(grid_of({name: range(len(grid.values[name])) for name in shown}))
    rows, beyond = np.zeros((len(cells), len(design.layout.names))), dict[str, int]()
    for names, terms in by_variables.items():
        own = [name for name in shown if name in names]
        encoded = _encoded(design, grid, terms, [*hidden[names], *own])
        layout, places = design.layout.only(terms, design.factors)
        weights = shares[hidden[names]]
        # The hidden variables vary fastest, so each run of rows is one cell of those shown.
        count = encoded.piece.size // len(weights)
        groups = np.arange(count).repeat(len(weights))
        block = replace(encoded, layout=layout).block(slice(None))
        means = block.grouped(np.tile(weights, count), groups, count) @ layout.coding.contrasts
        strides = np.cumprod([1, *(len(grid.values[name]) for name in own)])[:-1]
        rows[:, places] = means[cells[:, [shown.index(name) for name in own]].astype(int) @ strides]
        beyond = {**encoded.beyond, **beyond}
    return rows, extrapolation_notes(beyond)


def _encoded(
    design: Design, grid: ReferenceGrid, terms: Sequence[Term], names: Sequence[str]
) -> Encoded:
    """The factors of some terms, on the grid of the variables named."""
    factors = {name: design.factors[name] for term in terms for name in term}
    formula = replace(design.formula, predictors=tuple(factors))
    codes = np.array(grid_of({name: range(len(grid.values[name])) for name in names}), int)
    columns = {
        name: read_column(name, pd.Series(grid.values[name])).take(
            codes[:, names.index(name)] if name in names else np.zeros(len(codes), int)
        )
        for name in formula.variables
    }
    encoded = replace(design, formula=formula, factors=factors).encode(
        Piece(Chunk(0, len(codes), columns)), strict=False
    )
    if encoded.unseen is not None and encoded.unseen.any():
        given = {name: list(grid.values[name]) for name in formula.variables}
        raise DataError(
            f"{given} gives a factor a level that the fit never saw. Change it with at=."
        )
    return encoded


def _shares(
    grid: ReferenceGrid, sets: Collection[tuple[str, ...]], sample: Sample | None
) -> dict[tuple[str, ...], Floats]:
    """For each set of variables, the weight of each of their combinations."""
    totals = {names: np.ones(math.prod(len(grid.values[n]) for n in names)) for names in sets}
    if sample is not None:
        totals = sample.reduce(partial(_frequencies, grid, sets))
    if not all(total.any() for total in totals.values()):
        raise DataError('No fitted row has the levels given in at. Use weights="equal".')
    return {names: total / total.sum() for names, total in totals.items()}


def _frequencies(
    grid: ReferenceGrid, sets: Collection[tuple[str, ...]], piece: Piece
) -> dict[tuple[str, ...], Floats]:
    codes, inside = {}, np.ones(piece.size)
    for name in grid.factors:
        codes[name], outside, _ = recode(piece.column(name).labels(), grid.values[name])
        inside = inside if outside is None else inside * ~outside
    found, weights = {}, weighted(inside, piece.weights)
    for names in sets:
        shape = [len(grid.values[name]) if name in codes else 1 for name in names]
        places = np.zeros(piece.size, int)
        for name, size in zip(names[::-1], shape[::-1], strict=True):
            places = places * size + codes.get(name, 0)
        counts = np.bincount(places, weights, math.prod(shape)).reshape(shape, order="F")
        # Several values of a number count equally.
        found[names] = np.broadcast_to(counts, [len(grid.values[n]) for n in names]).ravel("F")
    return found


def _seen(names: Sequence[str], piece: Piece) -> dict[str, tuple[Moments | None, frozenset[Any]]]:
    """Each column's mean, which as in emmeans ignores `weights`, and enough of its values."""
    found: dict[str, tuple[Moments | None, frozenset[Any]]] = {}
    for name in names:
        column = piece.column(name)
        if isinstance(column, Numbers):
            mean = Moments.of(column.values.astype(float), piece.counts)
            found[name] = (mean, frozenset(pd.unique(column.values)[:3].tolist()))
        else:
            present = Distinct.of(column).labels[: MOST_LEVELS + 1]
            found[name] = (None, frozenset(present.tolist()))
    return found


def _usual(name: str, moments: Moments | None, distinct: frozenset[Any]) -> tuple[Any, ...]:
    if moments and len(distinct) > 2:
        return (float(moments.mean),)
    if len(distinct) > MOST_LEVELS:
        raise DataError(f"{name} is no factor and has no mean. Give its value with at=.")
    return tuple(in_order(distinct))
