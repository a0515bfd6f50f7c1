"""How the predictions, effects and means of a fit depend on its absorbed effects."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from formreg.base.errors import DataError
from formreg.covariance.covariance import Covariance
from formreg.inference.effects.averaging import Rows
from formreg.inference.effects.postestimation import Postestimation
from formreg.inference.estimates import Joint
from formreg.inference.intervals import RowErrors
from formreg.models.panel.absorbed import group_totals
from formreg.models.panel.effect_errors import (
    FEW,
    MOST_CELLS,
    NEEDS,
    TOO_MANY,
    Widening,
    group_matrix,
)
from formreg.numerics.arrays import Floats
from formreg.prediction.new_rows import NewRows
from formreg.prediction.predictor import GroupEffects, Predictor
from formreg.results.view import View


class AbsorbingView(View[Any]):
    """Its means and predictions depend on the absorbed effects, whose errors need the rows."""

    @property
    def absorbed(self) -> int:
        return int(self.details.absorbed)

    def postestimation(self, purpose: str, random: str = "zero") -> Postestimation:
        fitted = super().postestimation(purpose, random)
        return _WithEffects(**vars(fitted), view=self, plain=fitted) if self.absorbed else fitted

    def row_errors(self, predictor: Predictor, rows: NewRows) -> RowErrors:
        if not self.absorbed or rows.encoded is None:
            return super().row_errors(predictor, rows)
        try:
            if predictor.design.groups:
                return self.widening().for_rows(rows.encoded, rows.unusable)
            covariance, roots = self.average_group
            return RowErrors(covariance, lambda _, own: own + roots)
        except DataError as error:
            blank = replace(self.covariance.classical, root=np.zeros((len(self.columns), 1)))
            return RowErrors(blank, lambda _, own: own + np.nan, str(error))

    def widening(self) -> Widening:
        return Widening(self.solved.covariance, self.solution(NEEDS), self.source(NEEDS))

    @cached_property
    def average_group(self) -> tuple[Covariance, Floats]:
        """A covariance that covers the mean of the rows' effects, and that mean's roots."""
        widening = self.widening()
        rows = widening.solution.rows
        shares = rows.reduce(group_totals) / rows.weight
        covariance, of_effects = widening.along(shares[None])
        return covariance, shares @ of_effects


class _GroupRows(Rows):
    def further(self, series: Floats) -> Floats:
        return np.asarray(series[:, 0] @ self._groups)

    @cached_property
    def _groups(self) -> Any:
        return group_matrix(self.encoded.batch(slice(None)))


class _TotalRows(Rows):
    """Where the gradients would not fit in memory, their totals say which values have any."""

    def further(self, series: Floats) -> Floats:
        return np.asarray(series.sum(axis=2))


@dataclass(frozen=True)
class _WithEffects(Postestimation):
    """Each gradient of an average ends with that in the absorbed effects."""

    view: AbsorbingView
    plain: Postestimation

    def rows_type(self, count: int) -> Callable[..., Rows]:
        too_many = count > FEW and count * len(self._effects.values) > MOST_CELLS
        return _TotalRows if too_many else _GroupRows

    @property
    def _effects(self) -> GroupEffects:
        return cast(GroupEffects, self.predictor.effects)

    def for_differences(self) -> Postestimation:
        return self.plain

    def joint(self, gradients: Floats) -> Joint:
        own, in_effects = np.split(gradients, [len(self.parameters.values)], axis=1)
        joint = self.parameters.joint(own)
        if in_effects.shape[1] < len(self._effects.values):
            return replace(joint, unmeasured=in_effects, cause=TOO_MANY.format(len(own)))
        # An absorbed column is aliased with the effects, and so only both tell what is estimable.
        null = cast(Floats, self._effects.null)
        loads, noise = gradients @ null, np.abs(in_effects).sum(axis=1)
        known = noise + 1e-7 * np.abs(gradients) @ np.abs(null)
        estimable = np.where(noise > 0, np.abs(loads) <= known, joint.estimable)
        joint = replace(joint, aliased=(loads * ~estimable)[:, None])
        try:
            covariance, of_effects = self.view.widening().along(in_effects[estimable])
        except DataError as error:
            return replace(joint, unmeasured=noise[:, None], cause=str(error))
        roots = own @ covariance.root + in_effects @ of_effects
        return replace(joint, roots=roots, covariance=covariance)

    def typical_joint(self, gradients: Floats, slopes: Floats) -> Joint:
        joint = self.parameters.joint(gradients)
        try:
            covariance, of_group = self.view.average_group
        except DataError as error:  # the group's effect still cancels from a contrast
            return replace(joint, unmeasured=slopes[:, None], cause=str(error))
        roots = gradients @ covariance.root + np.outer(slopes, of_group)
        return replace(joint, roots=roots, covariance=covariance)
