"""The likelihood of a generalised linear mixed model, by Laplace's approximation or quadrature.

A position holds the variances' parameters, the coefficients, and then any of the family's own.
The gradient is exact: it follows the modes of the effects as they move, by one more solve.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy import special

from formreg.models.mixed.latent.random_effects import Information, Precision
from formreg.models.mixed.latent.variances import Variances
from formreg.numerics.absorbed.cross_tables import cross_tables
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.group_columns import GroupColumns
from formreg.numerics.losses import Loss
from formreg.numerics.matrix.triangles import forced_cholesky, inverse
from formreg.numerics.rows import Batch

MOST_STEPS, MOST_HALVINGS = 60, 30
SETTLED = 1e-9  # a step of the modes that counts as none
WIDEST = 10.0  # the most that a first step of the coefficients moves the linear predictor
STEP = 1e-5  # of central differences


class Scoring(NamedTuple):
    """A loss, with its expected Hessian unless that is the observed one."""

    loss: Loss
    information: Callable[[Floats], Floats] | None
    third: Callable[[Floats], Floats]  # the derivative of the Hessian that is in use


class Modes(NamedTuple):
    """The most likely u, with each row's linear predictor and weighted derivatives there."""

    values: Floats
    linear: Floats
    loss: Floats
    gradient: Floats
    hessian: Floats

    @property
    def penalised(self) -> float:
        return float(2 * self.loss.sum() + self.values @ self.values)


@dataclass(frozen=True)
class GeneralisedMixed:
    """All rows as one batch. `scoring_at` takes the family's own parameters, if it has any."""

    variances: Variances
    batch: Batch
    scoring_at: Callable[[Floats], Scoring]
    nodes: int = 1
    _last: list[Floats] = field(default_factory=list)  # the modes, which start the next search

    def parts(self, position: Floats) -> list[Floats]:
        """The variances' parameters, the coefficients and the family's own."""
        return np.split(position, np.cumsum([self.variances.count, self.batch.x.width]))

    @np.errstate(all="ignore")
    def at(self, position: Floats) -> tuple[Modes, Precision, Precision]:
        """The modes, with the precision of Newton's method, and that of the approximation.

        As in lme4, the second uses the expected Hessian.
        """
        _, coefficients, own = self.parts(position)
        factors, scoring = self.variances.factors(position), self.scoring_at(own)
        evaluate = partial(
            self._modes, scoring.loss, factors, self.batch.linear(coefficients[:, None])[0]
        )
        modes = evaluate(self._last[0]) if self._last else None
        if modes is None or not modes.penalised < 1e100:  # the last modes overflow here
            modes = evaluate(np.zeros(self.variances.groupings.starts[-1]))
        for _ in range(MOST_STEPS):
            precision = self._precision(factors, modes.hessian)
            slope = self._to_effects(factors, modes.gradient) + modes.values
            step = -precision.solve(slope[:, None])[:, 0]
            if not np.abs(step).max() > SETTLED:
                break
            modes = _descend(evaluate, modes, step)
        self._last[:] = [modes.values] if np.isfinite(modes.penalised) else []
        if scoring.information is None:
            return modes, precision, precision
        expected = weighted(scoring.information(modes.linear[None]), self.batch.weights)
        return modes, precision, self._precision(factors, expected)

    @np.errstate(all="ignore")
    def __call__(self, position: Floats) -> tuple[float, Floats]:
        """Minus twice the log-likelihood, less a constant, and its gradient."""
        modes, observed, precision = self.at(position)
        _, _, own = self.parts(position)
        scoring, factors, groupings = self.scoring_at(own), precision.factors, precision.groupings
        if self.nodes == 1:
            found = self._laplace(modes, precision)
        else:
            found = self._quadrature(scoring, modes, precision)
        if not np.isfinite(found.value):
            return np.inf, 0 * position
        # The determinant depends on each row's weight, and so on its linear predictor.
        variances = precision.row_variances(self._groups) * found.row_shares
        pull = variances * weighted(scoring.third(modes.linear[None]), self.batch.weights)
        # The modes move with every parameter. One solve gives the effect of that for them all.
        adjoint = observed.solve((self._to_effects(factors, pull) + found.in_modes)[:, None])[:, 0]
        moved = self._to_rows(factors, adjoint)
        pull -= modes.hessian * moved
        slopes = zip(
            found.in_factors,
            precision.gradient(found.shares),
            groupings.outer(self._sums(pull), modes.values),
            groupings.outer(-self._sums(modes.gradient), adjoint),
            strict=True,
        )
        gradient = [self.variances.gradient([sum(parts[1:], parts[0]) for parts in slopes])]
        gradient.append(self.batch.x.dense @ (found.in_linear + pull))
        for step in STEP * np.eye(len(own)):
            high, low = (
                self._as_family_moves(own + sign * step, modes, found, variances, moved)
                for sign in (1, -1)
            )
            gradient.append(np.array([(high - low).sum() / (2 * STEP)]))
        return found.value, np.concatenate(gradient)

    @np.errstate(all="ignore")
    def by_effect(self, position: Floats) -> Floats:
        """The criterion in a part for each effect, such that a cluster's parts sum to its own."""
        modes, _, precision = self.at(position)
        if self.nodes > 1:
            scoring = self.scoring_at(self.parts(position)[2])
            return cast(Floats, self._quadrature(scoring, modes, precision).by_group)
        losses = np.bincount(self._groups.cells[0].codes, modes.loss, len(modes.values))
        return np.asarray(2 * losses + modes.values**2 + precision.effect_logs)

    def coefficient_root(self, position: Floats) -> Floats:
        """A root of the coefficients' covariance if the variances were known."""
        modes, precision, _ = self.at(position)
        scaled = self.batch.x.dense * modes.hessian
        right = precision.groupings.times([f.T for f in precision.factors], self._sums(scaled.T))
        information = scaled @ self.batch.x.dense.T - right.T @ precision.solve(right)
        # Under separation a direction has none, and a step of its standard error would overflow.
        least = self.batch.x.dense @ self.batch.x.dense.T / (self.batch.x.rows * WIDEST**2)
        return inverse(forced_cholesky(information + least))

    def _laplace(self, modes: Modes, precision: Precision) -> _Integral:
        slopes = precision.groupings.outer(2 * self._sums(modes.gradient), modes.values)
        value = modes.penalised + precision.log_determinant
        # This is zero at the exact modes. With huge counts, their last digits leave a lot of it.
        left = 2 * (self._to_effects(precision.factors, modes.gradient) + modes.values)
        return _Integral(value, 2 * modes.gradient, slopes, [(1.0, modes.linear)], left)

    def _quadrature(self, scoring: Scoring, modes: Modes, precision: Precision) -> _Integral:
        """Gauss-Hermite nodes for one effect of each group, around its mode and at its spread."""
        [cells], (points, weights) = self._groups.cells, hermegauss(self.nodes)
        factors, spreads = precision.factors, np.exp(-precision.group_logs / 2)
        fixed = modes.linear - self._to_rows(factors, modes.values)
        nodes = [
            self._modes(scoring.loss, factors, fixed, modes.values + p * spreads) for p in points
        ]
        logs = np.array(
            [-np.bincount(cells.codes, n.loss, cells.size) - n.values**2 / 2 for n in nodes]
        )
        logs += (np.log(weights / weights.sum()) + points**2 / 2)[:, None]
        totals = special.logsumexp(logs, axis=0)
        shares, values = np.exp(logs - totals), np.array([node.values for node in nodes])
        gradients = np.nan_to_num([node.gradient for node in nodes]) * shares[:, cells.codes]
        sums = self._sums(gradients.T).T
        slopes = factors[0][0, 0] * sums + shares * values
        of_logs = 1 - spreads * (points @ slopes)
        return _Integral(
            value=float((precision.group_logs - 2 * totals).sum()),
            in_linear=2 * gradients.sum(axis=0),
            in_factors=[2 * (sums * values).sum().reshape(1, 1)],
            nodes=[(s[cells.codes], node.linear) for s, node in zip(shares, nodes, strict=True)],
            in_modes=2 * slopes.sum(axis=0),
            shares=of_logs,
            row_shares=of_logs[cells.codes],
            by_group=precision.group_logs - 2 * totals,
        )

    def _as_family_moves(
        self, own: Floats, modes: Modes, found: _Integral, variances: Floats, moved: Floats
    ) -> Floats:
        """Each row's part of the criterion, to first order in the family's own parameters."""
        scoring, y = self.scoring_at(own), self.batch.y
        assert scoring.information is not None
        total = variances * scoring.information(modes.linear[None])
        total -= moved * scoring.loss.derivatives(modes.linear[None], y, False).gradient[0]
        for shares, linear in found.nodes:
            total += 2 * shares * scoring.loss.derivatives(linear[None], y, False).loss
        return weighted(total, self.batch.weights)

    def _modes(self, loss: Loss, factors: Sequence[Floats], fixed: Floats, values: Floats) -> Modes:
        linear = fixed + self._to_rows(factors, values)
        losses, gradient, [hessian], _ = loss.derivatives(linear[None], self.batch.y, True)
        return Modes(
            values,
            linear,
            *(weighted(v, self.batch.weights) for v in (losses, gradient[0], hessian)),
        )

    def _precision(self, factors: Sequence[Floats], weights: Floats) -> Precision:
        tables = cross_tables(self._groups, weights, len(weights))
        return Precision(Information.of(tables, self.variances.groupings), factors)

    @property
    def _groups(self) -> GroupColumns:
        return cast(GroupColumns, self.batch.groups)

    @cached_property
    def _transposed(self) -> Any:
        return self._groups.matrix.T

    def _sums(self, values: Floats) -> Floats:
        """Z′ times values of the rows."""
        return np.asarray(self._transposed @ values)

    def _to_effects(self, factors: Sequence[Floats], values: Floats) -> Floats:
        """Λ′Z′ times values of the rows."""
        return self.variances.groupings.times([f.T for f in factors], self._sums(values))

    def _to_rows(self, factors: Sequence[Floats], values: Floats) -> Floats:
        """ZΛ times values of the effects."""
        return np.asarray(self._groups.matrix @ self.variances.groupings.times(factors, values))


class _Integral(NamedTuple):
    """The criterion, with its derivatives while the modes and their precision are held still.

    `shares` is its derivative in each group's log-determinant, and `row_shares` the same by row.
    `nodes` has each row's weight and linear predictor at each node.
    """

    value: float
    in_linear: Floats
    in_factors: list[Floats]
    nodes: list[tuple[Any, Floats]]
    in_modes: Any = 0.0
    shares: Any = 1.0
    row_shares: Any = 1.0
    by_group: Floats | None = None  # the parts of `value`, under quadrature


def _descend(evaluate: Callable[[Floats], Modes], modes: Modes, step: Floats) -> Modes:
    ceiling = modes.penalised + 1e-12 * (abs(modes.penalised) + len(modes.loss))
    for share in 0.5 ** np.arange(MOST_HALVINGS):
        if (trial := evaluate(modes.values + share * step)).penalised <= ceiling:
            return trial
    return modes
