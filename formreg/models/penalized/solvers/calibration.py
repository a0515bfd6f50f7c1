"""Where a non-quadratic loss starts, and how large it is, so that any response converges alike."""

from __future__ import annotations

from typing import NamedTuple, TypeGuard

import numpy as np

from formreg.base.errors import DataError
from formreg.families.exponential import ExponentialFamily
from formreg.families.family import Family
from formreg.families.links import LOG
from formreg.numerics.arrays import Array, Floats, weighted


class Calibration(NamedTuple):
    """The defaults suit a cross-entropy, whose size is the same for all data.

    Attributes
    ----------
    intercept : float
        Where the intercept starts.
    size : float
        What the loss and the penalty are both divided by, to bring the Hessian near 1.
    curvature : float
        The Hessian of a typical row's loss, after that division.
    """

    intercept: float = 0.0
    size: float = 1.0
    curvature: float = 0.25


SQUARES = Calibration(curvature=1.0)


def has_log_link(family: Family | None) -> TypeGuard[ExponentialFamily]:
    """Whether the response is a count or an amount, whose loss is half the deviance."""
    return isinstance(family, ExponentialFamily) and family.link is LOG


def response_sums(y: Array, weights: Floats | None, offset: Floats | None) -> Floats:
    """The total weight, response and exposure."""
    ones = np.ones(len(y))
    series = np.stack([ones, y, ones if offset is None else np.exp(offset)])
    return np.asarray(weighted(series, weights).sum(axis=1))


def log_link_calibration(family: ExponentialFamily, sums: Floats) -> Calibration:
    """Start where the means add up to the responses, and divide by the information there."""
    weight, response, exposure = sums
    if response == 0:
        raise DataError("The response averages 0, which no mean can be under the log link.")
    information = family.information(np.log([[response / weight]]))
    return Calibration(float(np.log(response / exposure)), float(information[0]), 1.0)
