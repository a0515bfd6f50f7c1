"""The derivatives of each row's loss that Laplace's approximation needs.

They are in the loss's variables: its linear predictors, and then its ancillary parameters.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from formreg.families.exponential import ExponentialFamily
from formreg.families.family import Family
from formreg.numerics.arrays import Array, Floats
from formreg.numerics.losses import Derivatives, output_pairs
from formreg.numerics.threads import in_threads

CHUNK_ROWS = 12_500
STEP = 1e-4  # of central differences in a linear predictor


class RowDerivatives(NamedTuple):
    """`third` is the derivative of the Hessian that the approximation uses."""

    first: Floats  # (variables, rows)
    second: Floats  # (predictors with random effects, variables, rows)
    third: Floats  # (pairs of those predictors, variables, rows)


def uses_expected(family: Family) -> bool:
    """Whether the approximation takes the expected Hessian, as lme4 does, and that one differs."""
    return isinstance(family, ExponentialFamily) and family.link.name != family.canonical


def row_derivatives(
    family: Family, units: Sequence[float], linear: Floats, y: Array
) -> RowDerivatives:
    """There is a unit for each linear predictor that has random effects, to size its step."""
    count, steps = len(units), np.multiply(STEP, units)
    shifts = (steps[:, None] * np.eye(count, len(linear)))[:, :, None]
    sides = [[family.derivatives(linear + s, y, True) for s in (shift, -shift)] for shift in shifts]
    seconds = [[second_derivatives(found, count) for found in pair] for pair in sides]
    # The order of differentiation is free, so a step in one predictor serves every variable.
    third = [(seconds[j][0][k] - seconds[j][1][k]) / (2 * steps[j]) for k, j in output_pairs(count)]
    first = first_derivatives(sides[0][0]) + first_derivatives(sides[0][1])
    return RowDerivatives(first / 2, (seconds[0][0] + seconds[0][1]) / 2, np.array(third))


def in_chunks(
    function: Callable[[Floats, Array], Sequence[Floats]], linear: Floats, y: Array
) -> Sequence[Floats]:
    """A function of the rows, worked out for as many at a time as stay in the processor's cache."""
    if len(y) <= CHUNK_ROWS:
        return function(linear, y)
    spans = [slice(start, start + CHUNK_ROWS) for start in range(0, len(y), CHUNK_ROWS)]

    def quietly(rows: slice) -> Sequence[Floats]:
        with np.errstate(all="ignore"):  # each thread has its own setting
            return function(linear[:, rows], y[rows])

    return [np.concatenate(own, axis=-1) for own in zip(*in_threads(quietly, spans), strict=True)]


def at_modes(family: Family, count: int, linear: Floats, y: Array) -> Sequence[Floats]:
    """The loss, with its gradient and Hessian in the predictors that have random effects."""
    found = family.first_derivatives(linear, y, count)
    return found.loss, found.gradient, np.asarray(found.hessian)


def information_slope(family: ExponentialFamily, linear: Floats) -> Floats:
    """The derivative of the expected Hessian, which is all that such a family still needs."""
    if not uses_expected(family):
        return family.link.hessian(linear[0])
    above, below = family.information(linear + STEP), family.information(linear - STEP)
    return np.asarray((above - below) / (2 * STEP))


def first_derivatives(found: Derivatives) -> Floats:
    """(variables, rows)."""
    ancillary = found.ancillary
    return np.vstack([found.gradient, ancillary.gradient]) if ancillary else found.gradient


def second_derivatives(found: Derivatives, count: int) -> Floats:
    """(count, variables, rows): those in the first so many predictors, and in any variable."""
    size, rows = found.gradient.shape
    hessian = dict(zip(output_pairs(size), found.hessian, strict=True))
    mixed = found.ancillary.mixed.reshape(size, -1, rows) if found.ancillary else [()] * size
    return np.array(
        [[*(hessian[min(k, j), max(k, j)] for j in range(size)), *mixed[k]] for k in range(count)]
    )
