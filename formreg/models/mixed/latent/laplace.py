"""The likelihood of a generalised mixed model, by Laplace's approximation or by quadrature.

A position holds the variances' parameters, the coefficients, and then the ancillary parameters.
The gradient follows the modes of the effects as they move, by one more solve.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy import special

from formreg.families.exponential import ExponentialFamily
from formreg.families.family import Family
from formreg.models.mixed.latent.random_columns import RandomColumns
from formreg.models.mixed.latent.random_effects import Information, Precision
from formreg.models.mixed.latent.row_derivatives import (
    RowDerivatives,
    at_modes,
    first_derivatives,
    in_chunks,
    information_slope,
    row_derivatives,
    second_derivatives,
    uses_expected,
)
from formreg.models.mixed.latent.variances import Variances
from formreg.numerics.arrays import Floats, Ints, weighted
from formreg.numerics.losses import output_pairs
from formreg.numerics.rows import Batch

MOST_STEPS, MOST_HALVINGS = 60, 30
SETTLED = 1e-9  # a step of the modes that counts as none
ROUNDING = 1e-15  # of a linear predictor, which is felt where the response is far from zero


class Modes(NamedTuple):
    """The most likely u, with each row's linear predictors and weighted loss there.

    The derivatives are only those in the predictors that have random effects.
    """

    values: Floats
    linear: Floats
    loss: Floats
    gradient: Floats
    hessian: Floats

    @property
    def penalised(self) -> float:
        return float(2 * self.loss.sum() + self.values @ self.values)


class _Integral(NamedTuple):
    """The criterion, with its derivatives while the modes and their precision are held still.

    `shares` is its derivative in each group's log-determinant, and `row_shares` the same by row.
    """

    value: float
    in_variables: Floats
    in_factors: list[Floats]
    in_modes: Any = 0.0
    shares: Any = 1.0
    row_shares: Any = 1.0
    by_group: Floats | None = None  # the parts of `value`, under quadrature


@dataclass(frozen=True)
class GeneralisedMixed:
    """All rows as one batch of dense columns. `unit` is the size of the mean's linear predictor.

    With smooths, `sizes` and `tilt` add to the loss as they do in `Penalised`.
    """

    variances: Variances
    batch: Batch
    columns: RandomColumns
    family: Family
    nodes: int = 1
    unit: float = 1.0
    sizes: Any = 0.0
    tilt: Any = 0.0
    _last: list[Floats] = field(default_factory=list)  # the modes, which start the next search

    def parts(self, position: Floats) -> list[Floats]:
        """The variances' parameters, the coefficients and the ancillary parameters."""
        return np.split(position, np.cumsum([self.variances.count, self.batch.x.width]))

    def family_at(self, position: Floats) -> Any:
        """The family with these ancillary parameters."""
        return self.family.with_ancillary(self.parts(position)[2])

    @cached_property
    def owners(self) -> Ints:
        """The variable that each coefficient and ancillary parameter enters."""
        widths = [part.width for part in self.batch.x.parts] + [1] * len(self.family.ancillary)
        return np.arange(len(widths)).repeat(widths)

    @np.errstate(all="ignore")
    def at(self, position: Floats) -> tuple[Modes, Precision, Precision]:
        """The modes, with the precision of Newton's method, and that of the approximation."""
        factors, family = self.variances.factors(position), self.family_at(position)
        fixed = self.batch.linear(self.parts(position)[1][:, None])
        evaluate = partial(self._modes, family, factors, fixed)
        modes = evaluate(self._last[0]) if self._last else None
        if modes is None or not modes.penalised < 1e100:  # the last modes overflow here
            modes = evaluate(np.zeros(self.variances.groupings.starts[-1]))
        for _ in range(MOST_STEPS):
            precision = steering = self._precision(factors, modes.hessian)
            if not modes.penalised < np.inf:
                break
            if np.isnan(precision.log_determinant):  # a loss that is not convex curves downward
                steering = self._precision(factors, _upward(modes.hessian, len(modes.gradient)))
            slope = self._to_effects(factors, modes.gradient) + modes.values
            step = -steering.solve(slope[:, None])[:, 0]
            if not np.abs(step).max() > SETTLED + ROUNDING * np.abs(fixed[0]).max() / self.unit:
                break
            modes = _descend(evaluate, modes, step)
        self._last[:] = [modes.values] if np.isfinite(modes.penalised) else []
        if not uses_expected(family):
            return modes, precision, precision
        expected = weighted(family.information(modes.linear), self.batch.weights)
        return modes, precision, self._precision(factors, expected[None])

    @np.errstate(all="ignore")
    def __call__(self, position: Floats) -> tuple[float, Floats]:
        """Minus twice the log-likelihood, less whatever the loss leaves out, and its gradient."""
        modes, observed, precision = self.at(position)
        if not np.isfinite(modes.penalised + precision.log_determinant):
            return np.inf, 0 * position
        family, factors, groupings = (
            self.family_at(position),
            precision.factors,
            precision.groupings,
        )
        first, second, third = self._row_derivatives(family, modes)
        if self.nodes == 1:
            found = self._laplace(modes, precision, first)
        else:
            found = self._quadrature(family, modes, precision)
        # The determinant depends on each row's Hessian, and so on every variable.
        covariances = precision.row_covariances(self.columns.groups, self.columns.pairs)
        pull = np.einsum("pr,pvr->vr", covariances * found.row_shares, third)
        # The modes move with every parameter. One solve gives the effect of that for them all.
        adjoint = observed.solve((self._to_effects(factors, pull) + found.in_modes)[:, None])[:, 0]
        pull -= np.einsum("kr,kvr->vr", self._to_rows(factors, adjoint), second)
        slopes = zip(
            found.in_factors,
            precision.gradient(found.shares),
            groupings.outer(self.columns.sums(pull), modes.values),
            groupings.outer(-self.columns.sums(modes.gradient), adjoint),
            strict=True,
        )
        of_variances = self.variances.gradient([sum(parts[1:], parts[0]) for parts in slopes])
        linear, ancillary = np.split(found.in_variables + pull, [family.predictors])
        gradient = np.r_[of_variances, self.batch.x.cross(linear)[:, 0], ancillary.sum(axis=1)]
        usable = np.isfinite(found.value + gradient.sum())
        gradient += 2 * (self.sizes * position + self.tilt)
        return (
            (found.value + self.penalty(position), gradient) if usable else (np.inf, 0 * position)
        )

    def penalty(self, position: Floats) -> float:
        """What smooths add to the criterion."""
        return float((self.sizes * position + 2 * self.tilt) @ position)

    @np.errstate(all="ignore")
    def by_effect(self, position: Floats) -> Floats:
        """The criterion in a part for each effect, such that a cluster's parts sum to its own."""
        modes, _, precision = self.at(position)
        if self.nodes > 1:
            found = self._quadrature(self.family_at(position), modes, precision)
            return cast(Floats, found.by_group)
        losses = np.bincount(self.columns.groups.cells[0].codes, modes.loss, len(modes.values))
        return np.asarray(2 * losses + modes.values**2 + precision.effect_logs)

    def information(self, position: Floats) -> Floats:
        """That of the coefficients and the ancillary parameters, if the variances were known."""
        modes, precision, _ = self.at(position)
        x, weights = self.batch.x, self.batch.weights
        found = self.family_at(position).derivatives(modes.linear, self.batch.y, True)
        second = weighted(second_derivatives(found, len(modes.linear)), weights)
        scaled = second[:, self.owners]
        scaled[:, : x.width] *= x.expanded()
        top = x.cross(scaled.reshape(-1, x.rows))
        corner = found.ancillary.hessian(weights) if found.ancillary else np.empty((0, 0))
        right = self._to_effects(precision.factors, scaled.swapaxes(1, 2))
        own = np.vstack([top, np.c_[top[:, x.width :].T, corner]])
        own += np.diag((self.sizes + 0 * position)[self.variances.count :])
        return np.asarray(own - right.T @ precision.solve(right))

    def _row_derivatives(self, family: Family, modes: Modes) -> RowDerivatives:
        """They are weighted."""
        if isinstance(family, ExponentialFamily):
            third = weighted(information_slope(family, modes.linear), self.batch.weights)
            return RowDerivatives(modes.gradient, modes.hessian[None], third[None, None])
        units = [self.unit, *[1.0] * (self.columns.predictors - 1)]
        found = in_chunks(partial(row_derivatives, family, units), modes.linear, self.batch.y)
        first, second, third = (weighted(own, self.batch.weights) for own in found)
        first[: len(units)] = modes.gradient  # these are exact
        return RowDerivatives(first, second, third)

    def _laplace(self, modes: Modes, precision: Precision, gradient: Floats) -> _Integral:
        slopes = precision.groupings.outer(2 * self.columns.sums(modes.gradient), modes.values)
        # This is zero at the exact modes. With huge counts, their last digits leave a lot of it.
        left = 2 * (self._to_effects(precision.factors, modes.gradient) + modes.values)
        return _Integral(modes.penalised + precision.log_determinant, 2 * gradient, slopes, left)

    def _quadrature(self, family: Family, modes: Modes, precision: Precision) -> _Integral:
        """Gauss-Hermite nodes for one effect of each group, around its mode and at its spread."""
        [cells], (points, weights) = self.columns.groups.cells, hermegauss(self.nodes)
        factors, spreads = precision.factors, np.exp(-precision.group_logs / 2)
        values, losses, each = modes.values + np.outer(points, spreads), [], []
        for node in values:
            linear = self._moved(modes.linear, factors, node - modes.values)
            found = family.derivatives(linear, self.batch.y, False)
            losses.append(
                np.bincount(cells.codes, weighted(found.loss, self.batch.weights), cells.size)
            )
            each.append(weighted(first_derivatives(found), self.batch.weights))
        logs = (np.log(weights / weights.sum()) + points**2 / 2)[:, None] - losses - values**2 / 2
        totals = special.logsumexp(logs, axis=0)
        shares = np.exp(logs - totals)
        gradients = np.nan_to_num(each) * shares[:, None, cells.codes]
        sums = self.columns.sums(gradients.transpose(1, 2, 0)).T
        slopes = factors[0][0, 0] * sums + shares * values
        of_logs = 1 - spreads * (points @ slopes)
        return _Integral(
            value=float((precision.group_logs - 2 * totals).sum()),
            in_variables=2 * gradients.sum(axis=0),
            in_factors=[2 * (sums * values).sum().reshape(1, 1)],
            in_modes=2 * slopes.sum(axis=0),
            shares=of_logs,
            row_shares=of_logs[cells.codes],
            by_group=precision.group_logs - 2 * totals,
        )

    def _modes(
        self, family: Family, factors: Sequence[Floats], fixed: Floats, values: Floats
    ) -> Modes:
        linear = self._moved(fixed, factors, values)
        parts = in_chunks(partial(at_modes, family, self.columns.predictors), linear, self.batch.y)
        return Modes(values, linear, *(weighted(own, self.batch.weights) for own in parts))

    def _precision(self, factors: Sequence[Floats], weights: Floats) -> Precision:
        tables = self.columns.tables(list(weights))
        return Precision(Information.of(tables, self.variances.groupings), factors)

    def _to_effects(self, factors: Sequence[Floats], values: Floats) -> Floats:
        """Λ′Z′ times values of the rows."""
        return self.variances.groupings.times([f.T for f in factors], self.columns.sums(values))

    def _to_rows(self, factors: Sequence[Floats], values: Floats) -> Floats:
        """ZΛ times values of the effects."""
        return self.columns.times(self.variances.groupings.times(factors, values))

    def _moved(self, linear: Floats, factors: Sequence[Floats], values: Floats) -> Floats:
        """The linear predictors with that added."""
        moved = linear.copy()
        moved[: self.columns.predictors] += self._to_rows(factors, values)
        return moved


def _upward(hessian: Floats, predictors: int) -> Floats:
    """The rows' Hessians with only what is positive on their diagonals."""
    return np.where([[k == j] for k, j in output_pairs(predictors)], hessian.clip(0), 0)


def _descend(evaluate: Callable[[Floats], Modes], modes: Modes, step: Floats) -> Modes:
    noise = ROUNDING * np.abs(modes.gradient[0] * modes.linear[0]).sum()
    ceiling = modes.penalised + noise + 1e-12 * (abs(modes.penalised) + len(modes.loss))
    for share in 0.5 ** np.arange(MOST_HALVINGS):
        if (trial := evaluate(modes.values + share * step)).penalised <= ceiling:
            return trial
    return modes
