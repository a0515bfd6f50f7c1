"""Choose which column of a two-level factor gives way when the two are aliased.

Without its main effects, `treated:post` has a column for each level of `post`. If other terms span
their sum, the later one is aliased, and the one for False that is left has the opposite sign of the
interaction. Turning the factor puts its reference last, and changes neither the span nor the names.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from formreg.design.bases.contrasts import Contrast
from formreg.design.design import Design
from formreg.design.values.factors import Categorical, Factor
from formreg.numerics.matrix.aliasing import Aliasing


def to_turn(design: Design, aliasing: Aliasing) -> tuple[str, ...]:
    """The two-level factors whose reference kept a column at the cost of the other level's."""
    if aliasing.kept.all():
        return ()
    pieces, found = design.layout.pieces, []
    # The curves of a smooth's `by` have no sign to mistake, so they keep their order.
    curves = {at for smooth in design.smooths for at in smooth.columns}
    places = {column: at for at, column in enumerate(pieces) if at not in curves}
    for at, null in zip(np.flatnonzero(~aliasing.kept), aliasing.unit_null().T, strict=True):
        for name, end in pieces[at] if len(pieces[at]) > 1 else ():
            if (ends := _ends(design.factors[name])) and end == ends[1]:
                twin = tuple((n, ends[0] if n == name else own) for n, own in pieces[at])
                if twin in places and abs(null[places[twin]]) > 1e-7:
                    found.append(name)
    return tuple(dict.fromkeys(found))


def turned(factor: Factor) -> Factor:
    """The factor with the columns of its full coding in the other order."""
    if not isinstance(factor, Categorical) or not (ends := _ends(factor)):  # a fold may lack one
        return factor
    return replace(factor, full=Contrast(ends[::-1], np.eye(2)[::-1].copy()))


def _ends(factor: Factor) -> tuple[str, ...]:
    """The suffixes of two indicators of which the first is the reference's, or else nothing."""
    if not isinstance(factor, Categorical) or factor.full.matrix is not None:
        return ()
    two = len(factor.levels) == factor.full.width == 2
    return factor.full.suffixes if two and factor.reduced.reference == 0 else ()
