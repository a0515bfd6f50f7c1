"""Where a design's smooths are among its columns, and how each is penalised."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from formreg.base.errors import FormulaError
from formreg.design.bases.smooths import SmoothBasis
from formreg.design.bases.transforms import State
from formreg.design.language.algebra import Term, part_of
from formreg.design.language.formula import Formula
from formreg.design.language.smooths import smooth_in, variables_of
from formreg.design.layout import Layout
from formreg.design.values.expressions import Node
from formreg.design.values.factors import Factor, Numeric
from formreg.numerics.arrays import Floats, Ints, Mask
from formreg.numerics.matrix.aliasing import Aliasing


@dataclass(frozen=True, eq=False)
class Smooth:
    """One curve or surface. A term with a factor as its `by` has one for each level.

    Attributes
    ----------
    term : Term
        The smooth's factor, and then any `by`.
    level : str
        That of the `by`, as in "[male]", or empty.
    columns : int array
        Those of the basis. If the formula left out the main effect of a numeric `by`, that column
        follows them, since it is the smooth's constant.
    means : array
        What was subtracted from the columns of the basis to centre them.
    variables : tuple of Node
        The expression of each margin, and then that of any `by`.
    """

    term: Term
    level: str
    columns: Ints
    basis: SmoothBasis
    means: Floats
    variables: tuple[Node, ...]

    @property
    def name(self) -> str:
        part = part_of(self.term)
        return f"{part}." * bool(part) + self.term[0] + self.level

    def varying(self, column: int) -> set[Node]:
        """The numbers that one of its columns changes with."""
        sizes = [margin.size for margin in self.basis.margins]
        # The constant of the margins' product is left out of the basis, and may follow it.
        place = (self.columns.tolist().index(column) + 1) % (self.basis.width + 1)
        flags = (*np.unravel_index(place, sizes), not self.level)
        return set(compress(self.variables, flags))


def smooths_of(
    formula: Formula, layout: Layout, states: Mapping[str, State], factors: Mapping[str, Factor]
) -> Iterator[Smooth]:
    """Each smooth that has columns, in the formula's order."""
    for term in layout.written:
        if not term or not (call := smooth_in(node := formula.factors[term[0]])):
            continue
        if any(isinstance(own := factors[by], Numeric) and len(own.centre) > 1 for by in term[1:]):
            raise FormulaError(
                f"The by of {term[0]} must be a factor or one number. For a surface, write s(x, z)."
            )
        basis: Any = states[call.name]
        centring: Any = states[node.name]
        means = basis.means if call is node else centring.mean
        constants = [
            at
            for main in formula.implied
            if (main[:], part_of(main)) == (term[1:], part_of(term))
            and isinstance(factors[main[0]], Numeric)
            for at in layout.terms[main]
        ]
        variables = variables_of(term, formula.factors)
        for place, own in enumerate(np.reshape(layout.terms[term], (-1, basis.width))):
            level = "".join(suffix for _, suffix in layout.pieces[own[0]][1:])
            columns = np.array([*own, *constants[place : place + 1]])
            yield Smooth(term, level, columns, basis, means, variables)


def shared_lines(smooths: Sequence[Smooth], aliasing: Aliasing) -> Mask:
    """The aliased columns that repeat the straight line of another smooth, whatever the rows.

    Both smooths of s(x) + s(x, z) hold the line in x, and no other formula would avoid that.
    """
    owners = {at: smooth for smooth in smooths for at in smooth.columns.tolist()}

    def repeats(column: Any, other: Any) -> bool:
        if not {column, other} <= owners.keys():
            return False
        one, two = owners[column], owners[other]
        twice = set(one.variables) == set(two.variables)
        return not twice and one.varying(column) == two.varying(other)

    flags = np.zeros(len(aliasing.kept), bool)
    if smooths:
        involved = np.abs(aliasing.unit_null().T) > 1e-6
        for column, others in zip(np.flatnonzero(~aliasing.kept), involved, strict=True):
            flags[column] = any(repeats(column, other) for other in np.flatnonzero(others))
    return flags


def fitted_bends(smooths: Sequence[Smooth], coefficients: Floats) -> Floats:
    """A (columns, columns) map that leaves one of each smooth's penalised columns: its fitted bend.

    The others become zero. A check of a smooth then spends few degrees of freedom on it.
    """
    mixes = np.eye(len(coefficients))
    for smooth in smooths:
        own = smooth.columns[np.flatnonzero(smooth.basis.penalties.any(axis=0))]
        mixes[own, own] = 0
        if size := np.linalg.norm(coefficients[own]):
            mixes[own, own[0]] = coefficients[own] / size
    return mixes


def penalties_of(smooths: Sequence[Smooth], width: int) -> Floats | None:
    """(penalties, columns): the weight of each coefficient's square in each penalty."""
    found = []
    for smooth in smooths:
        for roughness in smooth.basis.penalties:
            found.append(np.bincount(smooth.columns[: len(roughness)], roughness, width))
    # A variable with two values gives a straight line, which has nothing to penalise.
    return np.array([own for own in found if own.any()]).reshape(-1, width) if smooths else None
