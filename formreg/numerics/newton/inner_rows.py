"""The likelihood of the rows near the middle of the design, whose fit no outlying rows can bend."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.newton.objective import MeanLoss
from formreg.numerics.rows import Batch, Coding, Derived, Summary, after

ABOUT_ONE = 1.001  # in a balanced design, every row has the average leverage


@dataclass(frozen=True)
class _Reweighted(Derived):
    factors: Callable[[Batch], Floats]

    @property
    def coding(self) -> Coding:
        return self.rows.coding

    def reduce(self, summarise: Callable[[Batch], Summary], *, shifted: bool = False) -> Summary:
        return self.rows.reduce(partial(after, self._reweighted, summarise), shifted=shifted)

    def _reweighted(self, batch: Batch) -> Batch:
        return batch._replace(weights=weighted(self.factors(batch), batch.weights))


def of_inner_rows(objective: MeanLoss) -> MeanLoss:
    """The same loss, with no weight on the rows whose leverage in the mean is above average."""
    basis, rows = objective.basis, objective.rows
    in_mean = basis.owners(rows.coding) == 0
    middle = basis.middle(np.diag(in_mean / (basis.stride**2 * max(in_mean.sum(), 1))))
    factors = basis.working(rows.coding, partial(_is_inner, middle))[0]
    return replace(objective, rows=_Reweighted(rows, factors))


def _is_inner(middle: Floats, batch: Batch) -> Floats:
    x = batch.x.parts[0]
    return 1.0 * (x.quadratic(middle[: x.width, : x.width]) < ABOUT_ONE)
