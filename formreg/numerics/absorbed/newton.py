"""Newton's method over the coefficients and the absorbed effects together, at one pass a step.

The rows' columns must be nearly orthogonal to the groups', as within-transformed ones are. The
Hessian of the coefficients can then be had from sums, without losing digits.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from formreg.base.errors import DataError
from formreg.numerics.absorbed.absorbing import TIGHT, Equations
from formreg.numerics.absorbed.cross_tables import Tables, cross_tables
from formreg.numerics.absorbed.within import group_sums
from formreg.numerics.arrays import Floats, Mask, weighted
from formreg.numerics.losses import Likelihood, Loss
from formreg.numerics.matrix.triangles import forced_cholesky, solved
from formreg.numerics.merging import Span, merge
from formreg.numerics.rows import Batch, Rows

MOST_HALVINGS = 40
CLOSE = 1e-3  # a Newton decrement under which the moves of single rows are looked at
SETTLED = 1e-7  # a move of a row's linear predictor, relative to their size, that counts as none
APART = 1e-5  # how little the other rows must move, relative to the rows that are separated


class Effects(NamedTuple):
    """A position or a step."""

    coefficients: Floats
    groups: Floats

    def linear(self, batch: Batch) -> Floats:
        """Its part of the linear predictor, which leaves out the offset."""
        assert batch.groups is not None
        return np.asarray(self.coefficients @ batch.x.dense + batch.groups.matrix @ self.groups)

    def plus(self, step: Effects, share: float = 1.0) -> Effects:
        return Effects(*(own + share * other for own, other in zip(self, step, strict=True)))


class AbsorbedFit(NamedTuple):
    """Where the method ended.

    Attributes
    ----------
    fitted : (effects, columns) array
        The fit of each column on the groups' columns, under the final working weights.
    information : (columns, columns) array
        That of the coefficients, with the effects profiled out.
    separating : Effects or None
        A direction that fits some rows ever better, and leaves the others alone.
    """

    position: Effects
    loss: float
    fitted: Floats
    information: Floats
    history: list[tuple[float, float]]
    converged: bool
    separating: Effects | None = None


class _Sums(NamedTuple):
    loss: float
    tables: Tables
    by_group: Floats  # D′W[X r], where r is the working residual
    products: Floats  # [X r]′W[X r]


@dataclass(frozen=True)
class AbsorbedLikelihood:
    """A likelihood on rows with groups. `scoring` is the loss whose Hessian makes the steps."""

    rows: Rows
    widths: Sequence[int]
    likelihood: Likelihood
    scoring: Loss
    unit: float

    def maximise(self, start: Effects, safe: Effects, maxiter: int) -> AbsorbedFit:
        """From `start`, or from nearer to `safe` if some row has no valid mean there."""
        position, sums = self._descend(safe, start.plus(safe, -1), np.inf)
        fitted, decrement, history = np.zeros_like(sums.by_group), 1.0, []
        while True:
            # An inexact solution slows Newton's method little while it is still far off.
            accuracy = max(1e-3 * min(decrement, 1.0) if decrement > CLOSE else 0, 30 * TIGHT)
            fitted, information, step, reached = self._step(sums, fitted, accuracy)
            gain = step.coefficients @ sums.products[:-1, -1] + step.groups @ sums.by_group[:, -1]
            decrement = float(np.sqrt(abs(gain) / self.rows.weight / self.unit))
            history.append((sums.loss / self.rows.weight / self.unit, decrement))
            ended = AbsorbedFit(position, sums.loss, fitted[:, :-1], information, history, False)
            if decrement < CLOSE and accuracy < 1e-9:
                moves = self.rows.reduce(partial(_moves, self.likelihood, position, step))
                size, favourable, other = (span.high for span in moves)
                if max(favourable, other) <= SETTLED * size:
                    return ended._replace(position=position.plus(step), converged=reached)
                if favourable > 0.01 and other < APART * favourable:
                    scaled = Effects(*(part / favourable for part in step))
                    return ended._replace(separating=scaled)
            if len(history) > maxiter:
                return ended
            position, sums = self._descend(position, step, sums.loss)

    def at(self, best: AbsorbedFit, position: Effects) -> AbsorbedFit:
        """The fit at these coefficients, with the groups' effects that go best with them."""
        sums = self.rows.reduce(partial(_sums, self.scoring, position, self.rows.size))
        fitted = np.c_[best.fitted, np.zeros(len(best.fitted))]
        for _ in range(MOST_HALVINGS):
            fitted, information, _, _ = self._step(sums, fitted, 30 * TIGHT)
            if fitted[:, -1] @ sums.by_group[:, -1] < SETTLED**2 * self.rows.weight * self.unit:
                break
            step = Effects(0 * position.coefficients, fitted[:, -1])
            position, sums = self._descend(position, step, sums.loss)
        return AbsorbedFit(position, sums.loss, fitted[:, :-1], information, best.history, True)

    def _descend(self, position: Effects, step: Effects, loss: float) -> tuple[Effects, _Sums]:
        """Halve the step until the loss does not rise by more than rounding errors could."""
        ceiling = loss + 1e-11 * (abs(loss) + self.rows.weight * self.unit)
        for share in [*0.5 ** np.arange(MOST_HALVINGS), 0.0]:
            trial = position.plus(step, share)
            sums = self.rows.reduce(partial(_sums, self.scoring, trial, self.rows.size))
            if sums.loss < ceiling and np.isfinite(sums.products).all():
                return trial, sums
        raise DataError("No start gives every row a valid mean. Use another link, such as log.")

    def _step(
        self, sums: _Sums, before: Floats, accuracy: float
    ) -> tuple[Floats, Floats, Effects, bool]:
        before = np.c_[before[:, :-1], np.zeros(len(before))]
        limits = accuracy * np.sqrt(sums.products.diagonal())
        fitted, reached = Equations.of(sums.tables, self.widths).solve(
            sums.by_group, limits, before
        )
        within = sums.products - sums.by_group.T @ fitted
        information = (within[:-1, :-1] + within[:-1, :-1].T) / 2
        change = solved(forced_cholesky(information), within[:-1, -1])
        step = Effects(change, fitted[:, -1] - fitted[:, :-1] @ change)
        return fitted, information, step, reached


def is_separated(direction: Effects, batch: Batch) -> Mask:
    """The rows that a separating direction fits ever better."""
    return np.asarray(np.abs(direction.linear(batch)) > 1000 * APART)


@np.errstate(all="ignore")  # a trial step may leave the range of the mean, and is then refused
def _sums(loss: Loss, position: Effects, rows: int, batch: Batch) -> _Sums:
    assert batch.groups is not None
    found = loss.derivatives(merge(position.linear(batch), batch.offset)[None], batch.y, True)
    weights = weighted(np.maximum(found.hessian[0], 1e-300), batch.weights)
    gradient = weighted(found.gradient[0], batch.weights)
    scaled = np.empty((len(weights), batch.x.width + 1))
    np.multiply(batch.x.dense.T, weights[:, None], out=scaled[:, :-1])
    np.negative(gradient, out=scaled[:, -1])
    products = np.vstack([batch.x.dense @ scaled, (-gradient / weights) @ scaled])
    total = float(weighted(found.loss, batch.weights).sum())
    tables = cross_tables(batch.groups, weights, rows)
    return _Sums(total, tables, group_sums(batch, scaled), products)


def _moves(
    likelihood: Likelihood, position: Effects, step: Effects, batch: Batch
) -> tuple[Span, Span, Span]:
    """The linear predictor's size, the moves of saturated rows in their favour, and the rest."""
    linear, moves = merge(position.linear(batch), batch.offset), step.linear(batch)
    [margin] = likelihood.margins(linear[None], batch.y)
    favourable = margin.saturated & (margin.signs[0] * moves > 0)
    sizes = np.abs(moves)
    return Span.of(np.abs(linear) + 1e-6), Span.of(sizes * favourable), Span.of(sizes * ~favourable)
