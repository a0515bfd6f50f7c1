"""Say why some estimates of a full likelihood have no finite value."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress

import numpy as np

from formreg.base.errors import DataWarning, Note, SeparationWarning, listed
from formreg.design.design import Design
from formreg.families.distribution import Parameter
from formreg.families.distributional import Distributional
from formreg.numerics.arrays import Mask
from formreg.numerics.merging import Span

AT_LIMIT = 7.0  # how far out a parameter must be on the scale of its link, to have reached a limit
NO_INFLATION = (
    "The probability of an extra zero is estimated at its limit of zero, so the zero part has no "
    "finite coefficients or tests. The family needs no extra zeros: leave out zero=."
)


def limit_notes(
    family: Distributional, design: Design, diverging: Mask, spans: Sequence[Span]
) -> tuple[Note, ...]:
    """The warnings for these coefficients and scalars. `spans` are those of the linear predictors.

    A part that is at a limit in every row leaves a simpler model, and is no separation.
    """
    spans = (*spans, *(Span(value, value) for value in family.scalars))
    owners = np.r_[design.layout.coding.owners, np.arange(family.predictors, len(spans))]
    notes = []
    for at, parameter in enumerate(family.estimated, 1):
        end = np.sign(parameter.limit[0]) if parameter.limit else 0.0
        if (
            diverging[owners == at].any()
            and min(end * spans[at].low, end * spans[at].high) > AT_LIMIT
        ):
            notes.append(Note(DataWarning, _limit_text(parameter)))
            diverging = diverging & (owners != at)
    scalars = (parameter.name for parameter in family.scalar_parameters)
    if names := list(compress([*design.layout.names, *scalars], diverging)):
        cause = (
            f"some rows of {design.response.name} are all zero or all at a limit, or need no extra "
            "zeros or dispersion"
        )
        text = (
            f"Separation: there is no finite estimate or p-value for {listed(names)}. The "
            "likelihood keeps rising toward infinity there, as when "
            f"{'a level has no events' if design.response.timed else cause}. The other estimates "
            "hold. Join rare levels, or simplify that part."
        )
        notes.append(Note(SeparationWarning, text))
    return tuple(notes)


def _limit_text(parameter: Parameter) -> str:
    assert parameter.limit is not None
    end, simpler = parameter.limit
    if parameter.part == "zero":
        return NO_INFLATION
    value = float(parameter.value(end))
    written = {0: "zero", np.inf: "infinity"}.get(value, f"{value:g}")
    return (
        f"The estimate of {parameter.name} is at its limit of {written}, so it has no test, and "
        f'the fit is that of family="{simpler}". Use that family.'
    )
