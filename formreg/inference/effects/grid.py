"""The reference grid of marginal means, and the average rows of the design over it.

A term depends on only a few variables, so each is averaged over its own small grid. The whole grid
is never built.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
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
from formreg.inference.effects.nesting import Nesting
from formreg.inference.effects.postestimation import Postestimation
from formreg.numerics.arrays import Floats, Ints, weighted
from formreg.numerics.merging import Moments, merge
from formreg.prediction.scenarios import grid_of
from formreg.prediction.typical import MOST_LEVELS, factor_levels


@dataclass(frozen=True)
class ReferenceGrid:
    """The values of each variable. `factors` are those whose values are levels that rows have."""

    values: Mapping[str, tuple[Any, ...]]
    factors: frozenset[str]
    nesting: Nesting

    @classmethod
    def of(cls, fitted: Postestimation, design: Design, at: Mapping[str, Any]) -> ReferenceGrid:
        """Factors at all their levels and numbers at their means, unless `at` gives values."""
        variables = design.formula.variables
        levels: dict[str, tuple[Any, ...]] = {
            n: (False, True) for n in variables if design.kinds[n] == "bool"
        }
        levels |= {n: fitted.orders.get(n, own) for n, own in factor_levels(design).items()}
        values: dict[str, Any] = {name: at.get(name, levels.get(name)) for name in variables}
        if numbers := [name for name in variables if values[name] is None]:
            samples = (rows().sample for rows in fitted.copies or [fitted.rows])
            seen = reduce(merge, (own.reduce(partial(_seen, numbers)) for own in samples))
            for name in numbers:
                values[name] = _usual(name, *seen[name])
                levels |= {name: values[name]} if len(values[name]) > 1 else {}
        return cls(values, frozenset(levels), Nesting.of(fitted, levels, values))

    def codes(self, names: Sequence[str]) -> dict[str, Ints]:
        """Every combination of these variables' values. The first varies fastest."""
        cells = grid_of({name: range(len(self.values[name])) for name in names})
        return dict(zip(names, np.array(cells, int).T, strict=True))

    def places(self, names: Sequence[str], codes: Mapping[str, Ints]) -> Any:
        """Where some cells stand among those combinations."""
        strides = np.cumprod([1, *(len(self.values[name]) for name in names)])
        return sum(codes[name] * stride for name, stride in zip(names, strides, strict=False))

    def with_parents(self, names: Sequence[str]) -> list[str]:
        """These variables, and then any that they are nested in and that have several values."""
        above = [name for name in self.nesting.above(names) if len(self.values[name]) > 1]
        return list(dict.fromkeys([*names, *above]))

    def varying(self, design: Design, term: Term) -> tuple[str, ...]:
        """The variables of a term that have several values."""
        used = {c for name in term for c in design.formula.factors[name].named("column")}
        return tuple(sorted(name for name in used if len(self.values[name]) > 1))


def average_rows(
    design: Design, grid: ReferenceGrid, cells: Mapping[str, Ints], sample: Sample | None
) -> tuple[Floats, list[Note]]:
    """The mean row of the design in each of some cells of the variables that are shown.

    With a `sample`, the other factors are weighted by their frequencies, and otherwise equally.
    """
    # As in emmeans, frequencies are counted within a shown factor that has a hidden one in it.
    above = grid.nesting.above(name for name in grid.values if name not in cells)
    within = tuple(name for name in cells if name in above and sample is not None)
    by_variables: dict[tuple[str, ...], list[Term]] = {}
    for term in design.layout.terms:
        names = tuple(grid.with_parents([*grid.varying(design, term), *within]))
        by_variables.setdefault(names, []).append(term)
    hidden = {names: tuple(n for n in names if n not in cells) for names in by_variables}
    sets = {own + within for own in hidden.values()}
    totals = sample.reduce(partial(_frequencies, grid, sets)) if sample else None
    rows = np.zeros((len(next(iter(cells.values()))), len(design.layout.names)))
    beyond = dict[str, int]()
    for names, terms in by_variables.items():
        own, counted = [name for name in cells if name in names], hidden[names] + within
        codes = grid.codes([*hidden[names], *own])
        encoded = _encoded(design, grid, terms, codes)
        layout, places = design.layout.only(terms, design.factors)
        weights = np.ones(encoded.piece.size) * (
            totals[counted][grid.places(counted, codes)]
            if totals
            else grid.nesting.shares(hidden[names], codes)
        )
        # The hidden variables vary fastest, so each run of rows is one cell of those shown.
        count = math.prod(len(grid.values[name]) for name in own)
        groups = np.arange(count).repeat(len(weights) // count)
        sums, wanted = np.bincount(groups, weights), grid.places(own, cells)
        if not sums[wanted].all():
            raise DataError('No fitted row has the levels given in at. Use weights="equal".')
        block = replace(encoded, layout=layout).block(slice(None))
        means = block.grouped(weights, groups, count)[wanted] @ layout.coding.contrasts
        rows[:, places] = means / sums[wanted, None]
        beyond = {**encoded.beyond, **beyond}
    return rows, extrapolation_notes(beyond)


def _encoded(
    design: Design, grid: ReferenceGrid, terms: Sequence[Term], codes: Mapping[str, Ints]
) -> Encoded:
    """The factors of some terms, in these cells."""
    factors = {name: design.factors[name] for term in terms for name in term}
    formula = replace(design.formula, predictors=tuple(factors))
    first = np.zeros(max(map(len, codes.values()), default=1), int)
    columns = {
        name: read_column(name, pd.Series(grid.values[name])).take(codes.get(name, first))
        for name in formula.variables
    }
    encoded = replace(design, formula=formula, factors=factors).encode(
        Piece(Chunk(0, len(first), columns)), strict=False
    )
    if encoded.unseen is not None and encoded.unseen.any():
        given = {name: list(grid.values[name]) for name in formula.variables}
        raise DataError(
            f"{given} gives a factor a level that the fit never saw. Change it with at=."
        )
    return encoded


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
