"""Whether one fit is a special case of another, judged by their values and not by their names."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from formreg.covariance.solution import Solution
from formreg.data.aligning import reduce_together
from formreg.data.sample import Piece
from formreg.data.units import combined
from formreg.design.design import Design
from formreg.design.groups import group_labels
from formreg.design.language.algebra import Term
from formreg.design.layout import lay_out_parts
from formreg.design.rows import DesignRows, Tagger, per_row
from formreg.families.distributions.gaussian import Gaussian
from formreg.families.links import IDENTITY
from formreg.fitting.least_squares import ordinary_least_squares
from formreg.numerics.absorbed.within import Variables, absorb, regress
from formreg.numerics.arrays import Floats, scrambled
from formreg.numerics.rows import Batch, Coding, Derived, Summary, after
from formreg.results.spreads import fitted_spreads

UNEXPLAINED = 1e-9  # the share of a probe's squares that may be left to rounding


def spans_each_part(larger: DesignRows, smaller: DesignRows, solution: Solution | None) -> bool:
    """Whether the larger's fixed terms span the smaller's, whose solution this is, in each part."""
    parts = {part.name for rows in (larger, smaller) for part in rows.design.formula.parts}
    for name in ("", *parts):
        few = _of_part(smaller, name)
        own = None if name or smaller.design.formula.parts else solution
        more = _with_constant(_of_part(larger, name))
        if few.coding.width + len(few.design.groups) and not spans(more, few, _mix(own, few)):
            return False
    return True


def _of_part(rows: DesignRows, name: str) -> DesignRows:
    """One part's fixed terms and offsets, as a design. A part with no formula is a constant."""
    design = rows.design.without_groups() if rows.design.formula.syntax == "random" else rows.design
    formula = design.formula
    place = formula.place_of(name)
    layout = design.layout.parts[place] if formula.parts else design.layout
    offsets = tuple(own for own in formula.offsets if formula.offset_place(own) == place)
    if name and not place:
        layout, offsets = lay_out_parts([[()]], {}, 1), ()
        design = design.without_groups()
    response = replace(design.response, with_trials=False)
    formula = replace(design.formula, offsets=offsets, parts=())
    return replace(rows, design=replace(design, formula=formula, layout=layout, response=response))


def _with_constant(rows: DesignRows) -> DesignRows:
    """A baseline takes up any constant, so such a design spans one without having its column."""
    design = rows.design
    if not design.formula.baseline:
        return rows
    layout = lay_out_parts([design.formula.terms], design.factors, sys.maxsize)
    return replace(rows, design=replace(design, layout=layout))


def _mix(solution: Solution | None, rows: DesignRows) -> Floats:
    """Coefficients that mix a design's orthonormal columns in an arbitrary way."""
    if solution is None and rows.design.response.timed:  # least squares cannot take this response
        spreads = fitted_spreads(rows)
        return _arbitrary(len(spreads)) / np.where(spreads > 0, spreads, 1.0)
    solution = solution or ordinary_least_squares(Gaussian(IDENTITY), "normal", rows).solution
    assert solution is not None
    basis = solution.basis
    return np.asarray(basis.to_params @ _arbitrary(basis.rank))


def _arbitrary(count: int) -> Floats:
    return np.asarray(np.cos(np.arange(count) ** 2.0) + 2)


def spans(larger: DesignRows, smaller: DesignRows, mix: Floats) -> bool:
    """Whether the larger's columns and absorbed factors span the smaller's, on aligned rows.

    One arbitrary mix of the smaller's columns and groups stands for them all. Any difference
    between the offsets is added to it, since the larger must span that too.
    """
    own = smaller.sample.piece("") if smaller.in_memory else None
    probed = _Probed(larger, partial(_probe, smaller.design, mix, own))
    variables = Variables(probed.coding, None, 0.0)
    within, each = (
        absorb(probed, variables, larger.design.group_widths),
        np.eye(len(variables.shift)),
    )
    found = regress(within.rows(probed, each[:, :-1], each[-1]))
    return bool(found.residual <= UNEXPLAINED * max(found.total, larger.weight))


def random_covariances(design: Design) -> set[tuple[frozenset[str], frozenset[Term]]]:
    """The variances and covariances that the random terms leave free, each with its groups."""
    return {
        (frozenset(groups.labels), frozenset(pair))
        for groups in design.formula.grouped
        for pair in product(groups.terms, repeat=2)
    }


def has_random_terms(larger: DesignRows, smaller: DesignRows) -> bool:
    """Whether the larger has the smaller's random terms, with the same groups and slopes."""
    if not random_covariances(smaller.design) <= random_covariances(larger.design):
        return False
    same = partial(_same_factors, smaller.design, larger.design)
    return all(reduce_together([smaller.sample, larger.sample], same))


def _same_factors(smaller: Design, larger: Design, pieces: Sequence[Piece]) -> list[bool]:
    pairs = [(d, d.evaluator(piece)) for d, piece in zip((smaller, larger), pieces, strict=True)]
    same = []
    for groups in smaller.groups:
        for name in groups.term.labels:
            one, other = (combined(group_labels(d.formula, name, e).values) for d, e in pairs)
            same.append(one.max() == other.max() == combined(one, other).max())
    columns = (
        replace(smaller.formula, predictors=g.term.factors).variables for g in smaller.groups
    )
    for name in set().union(*columns):
        labels = (piece.column(name).labels() for piece in pieces)
        same.append(np.array_equal(*(own.levels.take(own.values) for own in labels)))
    return same


@dataclass(frozen=True)
class _Probed(Derived):
    """A design's rows, with a probe in place of their response."""

    rows: DesignRows
    probe: Tagger

    @property
    def coding(self) -> Coding:
        return self.rows.design.layout.coding  # with no penalties

    def reduce(self, summarise: Callable[[Batch], Summary], *, shifted: bool = True) -> Summary:
        return self.rows.reduce(
            partial(after, _as_response, summarise), shifted=True, tag=self.probe
        )


def _as_response(batch: Batch) -> Batch:
    return batch._replace(y=batch.tags)


def _probe(design: Design, mix: Floats, own: Piece | None, piece: Piece) -> Floats:
    raw = design.layout.coding.contrasts @ mix
    return np.ravel(per_row(design.encode(own or piece), partial(_mixed, raw)))


def _mixed(raw: Floats, batch: Batch) -> Floats:
    linear = batch.linear(raw[:, None])
    if batch.groups is None:
        return linear
    matrix = batch.groups.matrix
    return np.asarray(linear + matrix @ (scrambled(np.arange(matrix.shape[1]), 0) / 2.0**63 - 1))
