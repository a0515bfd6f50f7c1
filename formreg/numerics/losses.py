"""What a solver asks of a loss. The families provide it.

The linear predictor is called `linear`, and is shaped (outputs, rows). Most models have one output.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations_with_replacement
from typing import NamedTuple, Protocol

from formreg.numerics.arrays import Array, Floats, Mask

# A row is saturated once the odds against its outcome are below exp(-7), about one in a thousand.
SATURATED_LOG_ODDS = 7.0


class Derivatives(NamedTuple):
    """Each row's loss, with its derivatives in the linear predictor."""

    loss: Floats  # (rows,)
    gradient: Floats  # (outputs, rows)
    hessian: list[Floats]  # (rows,) for each of `output_pairs`, or empty if it was not asked for


class Margin(NamedTuple):
    """A direction of the linear predictor that favours each row's own outcome.

    A saturated row is fitted almost perfectly, and its loss would go on falling for ever in that
    direction. Only such rows can be separated.
    """

    signs: Floats  # (outputs, rows)
    saturated: Mask


class Loss(Protocol):
    """A loss that can be minimised by Newton's method."""

    @property
    def outputs(self) -> int:
        """The number of linear predictors for each row."""

    def derivatives(self, linear: Floats, y: Array, with_hessian: bool) -> Derivatives:
        """The loss and its derivatives. It is not finite where `linear` gives no valid mean."""


class Likelihood(Loss, Protocol):
    """A negative log-likelihood, which can be checked for separation."""

    def margins(self, linear: Floats, y: Array) -> Iterator[Margin]:
        """A margin for each outcome that competes with a row's own."""


def output_pairs(outputs: int) -> list[tuple[int, int]]:
    """The upper triangle of a Hessian, row by row."""
    return list(combinations_with_replacement(range(outputs), 2))
