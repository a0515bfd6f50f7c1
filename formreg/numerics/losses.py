"""What a solver asks of a loss. The families provide it.

The linear predictor is called `linear`, and is shaped (predictors, rows). Most models have one.
There are several if each column has several coefficients, or outputs, as for classes, or if the
design is in parts, each with columns of its own.
Ancillary parameters are those that are estimated with the coefficients but multiply no column,
such as cutpoints. Most models have none.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import combinations_with_replacement
from typing import NamedTuple, Self

import numpy as np

from formreg.numerics.arrays import Array, Floats, Mask

# A row is saturated once the odds against its outcome are below exp(-7), about one in a thousand.
SATURATED_LOG_ODDS = 7.0


class AncillaryDerivatives(NamedTuple):
    """The derivatives that involve the ancillary parameters of a loss with one output."""

    gradient: Floats  # (ancillary, rows)
    mixed: Floats  # (predictors × ancillary, rows): the derivative of that in each predictor
    hessian: Callable[[Floats | None], Floats]  # its sum over the rows, given their weights


class Derivatives(NamedTuple):
    """Each row's loss, with its derivatives in the linear predictor."""

    loss: Floats  # (rows,)
    gradient: Floats  # (predictors, rows)
    hessian: list[Floats]  # (rows,) for each of `output_pairs`, or empty if it was not asked for
    ancillary: AncillaryDerivatives | None = None


class Margin(NamedTuple):
    """A direction of the linear predictor that favours each row's own outcome.

    A saturated row is fitted almost perfectly, and its loss would go on falling for ever in that
    direction. Only such rows can be separated.
    """

    signs: Floats  # (outputs, rows)
    saturated: Mask
    ancillary: Floats | None = None  # (ancillary, rows): the signs of those parameters

    def value(self, linear: Floats, ancillary: Floats) -> Floats:
        """Each row's margin."""
        own = np.asarray((self.signs * linear).sum(axis=0))
        return own if self.ancillary is None else own + ancillary @ self.ancillary


class Loss:
    """A loss that can be minimised by Newton's method."""

    @property
    def outputs(self) -> int:
        """The number of coefficients for each column of the design."""
        return 1

    @property
    def predictors(self) -> int:
        """The number of linear predictors for each row."""
        return self.outputs

    @property
    def ancillary(self) -> Floats:
        """The values of the ancillary parameters."""
        return np.empty(0)

    def with_ancillary(self, values: Floats) -> Self:
        """The same loss at other values of them."""
        return self

    def derivatives(self, linear: Floats, y: Array, with_hessian: bool) -> Derivatives:
        """The loss and its derivatives. It is not finite where `linear` gives no valid mean."""
        raise NotImplementedError

    def first_derivatives(self, linear: Floats, y: Array, count: int) -> Derivatives:
        """The same in only the first so many predictors, which a loss may find more quickly."""
        return self.derivatives(linear, y, True)


class Likelihood(Loss):
    """A negative log-likelihood up to a constant, which can be checked for separation."""

    has_margins = True  # if not, estimates that run off are told by the curvature that they lose

    @property
    def bounds(self) -> tuple[float, float]:
        """The open interval of linear predictors that give a valid mean."""
        return -np.inf, np.inf

    def margins(self, linear: Floats, y: Array) -> Iterator[Margin]:
        """A margin for each outcome that competes with a row's own."""
        raise NotImplementedError


def output_pairs(outputs: int) -> list[tuple[int, int]]:
    """The upper triangle of a Hessian, row by row."""
    return list(combinations_with_replacement(range(outputs), 2))
