"""A model of relative risks as a model of the chance of the event by one time.

The log of each stratum's cumulative hazard is then one more parameter, as is any frailty. Those
come after the coefficients, with a covariance that covers them all.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from scipy import sparse

from formreg.base.errors import DataError, ExtrapolationWarning, Note, listed
from formreg.covariance.covariance import Covariance
from formreg.design.bases.contrasts import contrasts_for
from formreg.design.design import Design
from formreg.design.groups import Groups
from formreg.design.values.factors import Categorical
from formreg.inference.effects.averaging import Rows, moved_by
from formreg.inference.effects.estimands import Level, Quantity, Setting, Slope
from formreg.inference.effects.postestimation import Postestimation
from formreg.inference.estimates import Joint
from formreg.inference.intervals import RowErrors
from formreg.inference.parameters import Parameters
from formreg.models.survival.hazards.baseline import Baseline
from formreg.models.survival.hazards.baseline_errors import with_baseline
from formreg.models.survival.hazards.family import Risk, Survival
from formreg.numerics.arrays import Floats, Ints
from formreg.numerics.rows import Batch
from formreg.prediction.new_rows import NewRows
from formreg.prediction.predictor import GroupEffects, Predictor
from formreg.results.view import View

MOST_SETTABLE = 50  # the strata of a variable that marginal predictions can set
NO_ROWS = "A saved model holds no rows, which the errors of its baseline need. Fit it again."


@dataclass(frozen=True)
class AtTime(Predictor):
    """With strata, their logs come first among the effects. Otherwise the one log is `constant`."""

    constant: float = 0.0

    def of_batch(self, batch: Batch, raw: Floats | None = None, steady: bool = False) -> Floats:
        return super().of_batch(batch, raw, steady) + self.constant

    def without_groups(self) -> Predictor:
        """A row always needs its stratum."""
        return self


def predictor_at(predictor: Predictor, baseline: Baseline, time: float, risk: bool) -> AtTime:
    """The predictor of the risk by this time, or of the survival."""
    design, logs, family = predictor.design, baseline.at(time), Risk() if risk else Survival()
    parts, effects = (predictor.coefficients, predictor.aliasing), predictor.effects
    frailties = effects.values if effects else np.empty(0)
    null = np.pad(baseline.null, (0, len(frailties))) if baseline.null.size else None
    if design.strata is None:
        effects = effects if design.groups or null is None else GroupEffects(frailties, null=null)
        return AtTime(design, family, *parts, effects, logs[0])
    effects = GroupEffects(np.r_[logs, frailties], null=null)
    return AtTime(with_strata(design), family, *parts, effects)


def with_strata(design: Design) -> Design:
    """The design with its strata as the first groups. If they are few, they can be set."""
    assert design.strata is not None
    strata, formula = design.strata, design.formula
    formula = replace(formula, grouped=(strata.term, *formula.grouped))
    design = replace(design, formula=formula, groups=(strata, *design.groups))
    # To set one variable of several, each row needs a stratum at every value of it.
    if strata.size > MOST_SETTABLE or strata.size < math.prod(map(len, strata.labels)):
        return design
    factors = {}
    for name, labels in zip(strata.term.labels, strata.labels, strict=True):
        if name not in design.factors:
            levels = tuple(labels.tolist())
            factors[name] = Categorical(levels, *contrasts_for(name, levels, None, levels, True))
    formula = replace(formula, predictors=(*formula.predictors, *factors))
    return replace(design, formula=formula, factors={**design.factors, **factors})


def follow_up_notes(design: Design, baseline: Baseline, time: float) -> list[Note]:
    """The warning for a time at which some stratum had no row left."""
    if not (over := baseline.ends < time).any():
        return []
    where = f"at {baseline.ends.max():.6g}"
    if design.strata and not over.all():
        where = f"earlier where {design.strata.term.name} is {listed(design.strata.index[over])}"
    text = f"The data say nothing of time {time:g}, as follow-up ends {where}. That answer is NaN."
    return [Note(ExtrapolationWarning, text)]


@dataclass(frozen=True, eq=False)
class AtTimeView(View[Any]):
    """`fitted` is the view of the fit itself."""

    fitted: View[Any] = field(kw_only=True)
    time: float = field(kw_only=True)

    @cached_property
    def solved(self) -> Parameters:
        own, effects = self.fitted.solved, self.predictor.effects
        count = (self.design.strata is None) + (len(effects.values) if effects else 0)
        aliasing, covariance = own.aliasing.padded(count), own.covariance
        if self.origin is None:
            root = np.pad(covariance.root, ((0, count), (0, 0)))
            covariance = Covariance(root, 1.0, np.zeros(len(root), bool), None).withholding(NO_ROWS)
        else:
            covariance, slopes = with_baseline(self.fitted, self.time, count)
            aliasing = replace(
                aliasing, null=np.vstack([own.aliasing.null, slopes @ own.aliasing.null])
            )
        values, terms = np.pad(own.values, (0, count)), (*own.terms, *["baseline"] * count)
        return Parameters(values, terms, None, aliasing, covariance, count, own.warnings)

    def postestimation(self, purpose: str, random: str = "zero") -> Postestimation:
        return _WithBaseline(**vars(super().postestimation(purpose, random)))

    @cached_property
    def ranges(self) -> Any:
        return self.fitted.ranges

    @cached_property
    def variables(self) -> Any:
        same = self.design.factors.keys() == self.fitted.design.factors.keys()
        return self.fitted.variables if same else super().variables

    def row_errors(self, predictor: Predictor, rows: NewRows) -> RowErrors:
        covariance = self.solved.covariance
        own, further = np.split(covariance.root, [len(predictor.coefficients)])
        of_groups = partial(_with_further, self.design, further)
        return RowErrors(
            replace(covariance, root=own, undefined=covariance.undefined[: len(own)]),
            of_groups,
            NO_ROWS * (self.origin is None),
        )


def _further_columns(design: Design, batch: Batch) -> Any:
    """The (rows, further parameters) indicators of each row's stratum and groups."""
    ones = [] if design.strata else [sparse.csr_array(np.ones((batch.x.rows, 1)))]
    return sparse.hstack([*ones, *([batch.groups.matrix] if batch.groups else [])], "csr")


def _with_further(design: Design, root: Floats, batch: Batch, own: Floats) -> Floats:
    return np.asarray(own + _further_columns(design, batch) @ root)


@dataclass(frozen=True)
class _WithBaseline(Postestimation):
    def rows_type(self, count: int) -> Callable[..., Rows]:
        return partial(_BaselineRows, predictor=self.predictor)

    def joint(self, gradients: Floats) -> Joint:
        """A value that is NaN, as it is after the end of follow-up, has no error either."""
        unknown = np.isnan(gradients).any(axis=1, keepdims=True)
        joint = self.parameters.joint(np.nan_to_num(gradients))
        return replace(joint, roots=np.where(unknown, np.nan, joint.roots))


@dataclass(frozen=True)
class _BaselineRows(Rows):
    """Each gradient ends with that in the further parameters."""

    predictor: Predictor
    moved: Ints | None = None  # the rows' strata, if those are not their own

    def sums(self, quantity: Quantity, part: Any) -> Any:
        if isinstance(quantity, Slope) or (codes := self._moved_strata(quantity)) is None:
            return super().sums(quantity, part)
        # A row's own stratum may have no baseline by now, so its log cannot be subtracted.
        predictor, values = self.predictor, cast(GroupEffects, self.predictor.effects).values
        others = np.where(np.arange(len(values)) < self._strata, 0, values)
        linear = replace(predictor, effects=GroupEffects(others)).linear(self.encoded)
        return Rows.sums(replace(self, linear=linear + values[codes], moved=codes), quantity, part)

    def further(self, series: Floats) -> Floats:
        found = np.asarray(series[:, 0] @ self._columns)
        if series.shape[1] > 1:  # the rows were moved to other strata
            found[:, : series.shape[1] - 1] = series[:, 1:].sum(axis=2)
        return found

    def _means(self, quantity: Setting | Level, linear: Floats) -> tuple[Floats, Floats]:
        means, gradient = super()._means(quantity, linear)
        if self.moved is None:
            return means, gradient
        by_stratum = gradient * (self.moved == np.arange(self._strata)[:, None])
        return means, np.concatenate([gradient, by_stratum], axis=1)

    @property
    def _strata(self) -> int:
        return self.predictor.design.groups[0].size

    def _moved_strata(self, quantity: Setting | Level) -> Any:
        """The rows' strata under a quantity that changes them, and otherwise None."""
        design = self.predictor.design
        if design.strata is None:
            return None
        labels = design.strata.term.labels
        if isinstance(quantity, Level):
            return self._at_level(design.strata, quantity) if quantity.factor in labels else None
        if set(design.formula.strata_columns).isdisjoint(dict(quantity.values)):
            return None
        if design.strata.size > MOST_SETTABLE:
            raise DataError(f"A variable of over {MOST_SETTABLE} strata can only be set with at=.")
        return moved_by(quantity, design, self.encoded).members[0][1]

    def _at_level(self, strata: Groups, level: Level) -> Ints:
        """The rows' strata, with one of their variables at this level."""
        shape = tuple(map(len, strata.labels))
        if strata.size < math.prod(shape):
            raise DataError(f"{level.factor} cannot be set, as some strata would have no rows.")
        codes = np.array(np.unravel_index(self.encoded.members[0][1], shape))
        codes[strata.term.labels.index(level.factor)] = level.code
        return np.asarray(np.ravel_multi_index(tuple(codes), shape))

    @cached_property
    def _columns(self) -> Any:
        return _further_columns(self.predictor.design, self.encoded.batch(slice(None)))
