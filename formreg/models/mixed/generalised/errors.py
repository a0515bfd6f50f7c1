"""The covariances of a generalised mixed model: those that rest on it, and the sandwich."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from formreg.covariance.choice import CovarianceChoice
from formreg.covariance.covariance import Covariance
from formreg.covariance.scores import Scores, each_output
from formreg.covariance.validity.dispersion import Dispersion, dispersion_sums
from formreg.covariance.validity.valid import Chosen, check_counts, model_based_covariance
from formreg.design.rows import DesignRows
from formreg.families.exponential import ExponentialFamily
from formreg.families.family import Family, LinearPredictor
from formreg.families.links import IDENTITY
from formreg.models.mixed.generalised.between_groups import with_group_degrees
from formreg.models.mixed.generalised.setup import whole_batch
from formreg.models.mixed.group_scores import Augmented, effect_rows
from formreg.models.mixed.latent.laplace import GeneralisedMixed
from formreg.models.mixed.latent.random_columns import RandomColumns
from formreg.models.mixed.latent.random_effects import Precision
from formreg.models.mixed.latent.row_derivatives import first_derivatives, second_derivatives
from formreg.models.mixed.latent.variances import Minimum
from formreg.numerics.arrays import Array, Floats, weighted
from formreg.numerics.group_columns import GroupColumns
from formreg.numerics.matrix.basis import Basis
from formreg.numerics.matrix.triangles import forced_cholesky, inverse
from formreg.numerics.rows import Batch

NUDGE = 1e-3  # the step of central differences, in standard errors


@dataclass(frozen=True)
class Errors:
    """What the covariances need of a fit, without its rows.

    `model_of` gives the likelihood of a batch. `root` is that of `classical`, in the basis.
    """

    model_of: Callable[..., GeneralisedMixed]
    fitted: Family
    basis: Basis
    best: Minimum
    root: Floats
    classical: Covariance

    @classmethod
    def of(cls, model: GeneralisedMixed, *others: Any) -> Errors:
        options: dict[str, Any] = {"family": model.family, "nodes": model.nodes, "unit": model.unit}
        return cls(partial(GeneralisedMixed, model.variances, **options), *others)

    def usual(
        self, first: CovarianceChoice, known: Chosen, choice: CovarianceChoice, rows: DesignRows
    ) -> Chosen:
        """The errors that rest on the model. Those of the `first` choice are `known`."""
        if choice == first:
            return known
        model = self.model_of(*whole_batch(self.basis, rows))
        modes, _, precision = model.at(self.best.position)
        return self.usual_at(choice, rows, model, modes.linear, precision)

    def usual_at(
        self,
        choice: CovarianceChoice,
        rows: DesignRows,
        model: GeneralisedMixed,
        linear: Floats,
        precision: Precision,
    ) -> Chosen:
        """The same, given the modes."""
        measure = partial(_dispersion, self.fitted, rows, model.batch, linear, precision)
        check_counts(rows, self.fitted, choice, "A mixed model", partial(measure, False))
        covariance, notes = model_based_covariance(
            self.classical, rows, self.fitted, choice, measure
        )
        df = covariance.df or rows.tally.observations - len(self.root)
        return with_group_degrees(covariance, model, self.root, choice.use_t, df), notes

    def scores(self, rows: DesignRows) -> Scores:
        """A group's score is its pull on the coefficients, as the variances move with them.

        The shares of the information only judge and correct for few clusters. They are those of
        the last step of reweighted least squares.
        """
        model, position = self.model_of(*whole_batch(self.basis, rows)), self.best.position
        modes, _, precision = model.at(position)
        batch, groupings, factors = model.batch, precision.groupings, precision.factors
        size, places = len(self.root), model.columns.places
        x = _by_variable(self.fitted, batch, np.eye(size))
        second = _second(self.fitted, modes.linear, batch.y, model.columns.predictors)
        scaled = np.einsum("kvr,vpr->krp", weighted(second, batch.weights), x)
        columns = precision.solve(
            groupings.times([f.T for f in factors], model.columns.sums(scaled))
        )
        effects = groupings.times(factors, np.c_[columns, modes.values])
        at = position[model.variances.count :][:size]
        working, y = _working(self.fitted, places, np.c_[np.eye(size), at], effects, batch)
        information = working * weighted(y[:, 1], batch.weights) @ working.T + columns.T @ columns
        if smoothing := self.classical.smoothing:
            added = smoothing.penalties @ self.basis.to_params**2
            information += np.diag(np.pad(added, (0, size - len(added))))
        upper = forced_cholesky(information)
        root = inverse(upper)
        steps = NUDGE * upper @ self.best.root[model.variances.count :][:size] @ self.best.root.T
        pulls = [model.by_effect(position + s) - model.by_effect(position - s) for s in steps]
        added = effect_rows((columns @ root, 0.0, 1.0), (np.transpose(pulls) / NUDGE / 4, 1.0, 0.0))
        to_raw = each_output(self.fitted, self.basis.coefficients(np.eye(self.basis.rank)))
        effects = np.c_[effects[:, :-1] @ root, effects[:, -1]]
        of_batch = partial(_working, self.fitted, places, to_raw @ np.c_[root, at], effects)
        to_params = each_output(self.fitted, self.basis.to_params) @ root
        plain = isinstance(self.fitted, ExponentialFamily)
        family = self.fitted if plain else LinearPredictor(IDENTITY)
        return Augmented(self.basis, to_params, of_batch, added).scores(rows, family)


def _working(
    family: Family, places: tuple[int, ...], parameters: Floats, effects: Floats, batch: Batch
) -> tuple[Floats, Floats]:
    """The rows as `Augmented` takes them: their columns less their modes, and their derivatives.

    The last column of `parameters` and of `effects` has the estimates, and the others directions.
    A family with several variables has no single weight, so the row's own score stands for it.
    """
    random = RandomColumns(cast(GroupColumns, batch.groups), places).times(effects).swapaxes(1, 2)
    linear = batch.linear(parameters[: batch.x.width, -1:])
    linear[: len(random)] += random[:, -1]
    x = _by_variable(family, batch, parameters[:, :-1])
    x[: len(random)] -= random[:, :-1]
    zeros = np.zeros(batch.x.rows)
    if isinstance(family, ExponentialFamily):
        return x[0], np.c_[zeros, family.information(linear)]
    gradient = first_derivatives(family.derivatives(linear, batch.y, False))
    # The score of several trials is their mean, and so varies less than their weight implies.
    trials = batch.y[:, 1] if batch.y.shape[1:] == (2,) else 1.0
    return np.einsum("vr,vpr->pr", gradient, x), np.c_[zeros, zeros + trials]


def _by_variable(family: Family, batch: Batch, directions: Floats) -> Floats:
    """(variables, directions, rows): how each variable moves with the parameters."""
    coefficients, ancillary = np.split(directions, [batch.x.width])
    moves = batch.x.times(coefficients).reshape(family.predictors, -1, batch.x.rows)
    return np.concatenate([moves, ancillary[:, :, None].repeat(batch.x.rows, 2)])


def _second(family: Family, linear: Floats, y: Array, count: int) -> Floats:
    if isinstance(family, ExponentialFamily):
        return family.information(linear)[None, None]
    return second_derivatives(family.derivatives(linear, y, True), count)


def _dispersion(
    family: Any,
    rows: DesignRows,
    batch: Batch,
    linear: Floats,
    precision: Precision,
    separated: bool,
) -> Dispersion:
    """That about the groups' own means. Their effects use up as many df as their leverage."""
    assert batch.groups is not None
    weights = weighted(family.information(linear), batch.weights)
    df = rows.tally.observations - batch.x.width - weights @ precision.row_variances(batch.groups)
    return Dispersion.of(dispersion_sums(family, linear, batch), float(df), separated)
