"""The fits to several imputations, seen as one fit."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import add
from typing import Any, Self

import numpy as np

from formreg.base.errors import DataError, Note, notes_once
from formreg.covariance.smoothing import Smoothing
from formreg.design.design import Design
from formreg.fitting.fit import Fit
from formreg.fitting.model import Origin
from formreg.imputation.averages import (
    ONE_DATA_SET,
    mean_family,
    mean_of,
    typical_view,
    with_mean_floats,
)
from formreg.imputation.history import History
from formreg.inference.effects.postestimation import OfImputations, Postestimation
from formreg.inference.intervals import RowErrors
from formreg.inference.parameters import Parameters
from formreg.inference.pooling import pooled
from formreg.models.survival.view import TimesView
from formreg.numerics.arrays import Floats
from formreg.numerics.merging import Span
from formreg.prediction.new_rows import NewRows
from formreg.prediction.predictor import Predictor
from formreg.prediction.typical import Variable
from formreg.results.view import View, is_relative

COUNTS = ("rows", "observations")  # they differ if a subset depends on imputed values


@dataclass(frozen=True, eq=False)
class PooledView(View[Any]):
    """Its `fit` has the pooled coefficients. It has no rows, so that none pass for all of them."""

    each: Sequence[View[Any]] = ()
    history: History = field(default_factory=History)

    @classmethod
    def of(cls, each: Sequence[View[Any]], result_type: Any, history: History) -> Self:
        first = each[0]
        solved = pooled_parameters([view.solved for view in each], _complete_df(each))
        covariance = replace(solved.covariance, smoothing=_smoothing(each))
        notes = notes_once([view.fit.notes for view in each])
        fit = Fit(_predictor(each, solved), first.details, notes, covariance)
        tally = first.record.tally._replace(
            **{
                name: round(mean_of([getattr(v.record.tally, name) for v in each]))
                for name in COUNTS
            }
        )
        record = replace(first.record, tally=tally)
        return cls(fit, record, None, None, result_type, each, history)

    @property
    def imputations(self) -> Sequence[View[Any]]:
        return self.each

    @cached_property
    def solved(self) -> Parameters:
        values = mean_of([view.solved.values for view in self.each])
        found = replace(self.each[0].solved, values=values, _covariance=self.fit.covariance)
        at_limit = all(own.solved.at_limit or not own.solved.separated for own in self.each)
        warnings = tuple(note.text for note in self.fit.notes)
        return replace(found, warnings=warnings, at_limit=at_limit, own_tests={})

    @cached_property
    def parameters(self) -> Parameters:
        found = pooled_parameters([view.parameters for view in self.each], self.df_resid)
        return replace(found, warnings=self.solved.warnings)

    @property
    def rank(self) -> float:
        return float(np.mean([view.rank for view in self.each]))

    @property
    def absorbed(self) -> int:
        return max(view.absorbed for view in self.each)

    @property
    def variance_parameters(self) -> int:
        return self.each[0].variance_parameters

    @property
    def df_resid(self) -> float:
        return _complete_df(self.each)

    @property
    def refits(self) -> bool:
        return False

    @property
    def has_likelihood(self) -> bool:
        return False

    @cached_property
    def metrics(self) -> Mapping[str, float]:
        each = [view.metrics for view in self.each]
        return {name: float(np.mean([own[name] for own in each])) for name in each[0]}

    @cached_property
    def ranges(self) -> Mapping[str, Span]:
        each = [view.ranges for view in self.each]
        return {name: reduce(add, (own[name] for own in each)) for name in each[0]}

    @cached_property
    def spreads(self) -> Floats | None:
        each = [view.spreads for view in self.each]
        return None if any(own is None for own in each) else mean_of(each)

    @cached_property
    def variables(self) -> Mapping[str, Variable]:
        each = [view.variables for view in self.each]
        return {name: _variable([own[name] for own in each]) for name in each[0]}

    @property
    def settable_design(self) -> Design:
        return self.each[0].settable_design

    def source(self, purpose: str) -> Origin:
        raise DataError(f"{purpose or 'This'} needs {ONE_DATA_SET}.")

    def row_errors(self, predictor: Predictor, rows: NewRows) -> RowErrors:
        if type(self.each[0]).row_errors is not View.row_errors:
            raise DataError("Pooled, this model compares only averages. Give average=True.")
        return super().row_errors(predictor, rows)

    def variance_rows(self, rename: Mapping[str, str]) -> list[dict[str, str | float]]:
        return typical_view(self.each).variance_rows(rename)

    def remade(self, remake: Callable[[View[Any]], View[Any]]) -> Self:
        first = remake(self.each[0])
        self.history.check_fit(first)  # it may use more columns
        return self.of([first, *map(remake, self.each[1:])], self.result_type, self.history)

    def predicting(self, which: str) -> Self:
        own = super().predicting(which)
        return replace(own, each=[view.predicting(which) for view in self.each])

    def postestimation(self, purpose: str, random: str = "zero") -> Postestimation:
        """Every imputation takes the same usual values of a variable, so that their rows agree."""
        each = [view.postestimation(purpose, random) for view in self.each]
        shared: Any = {"variables": lambda: self.variables, "copies": [own.rows for own in each]}
        each = [replace(own, ranges=self.ranges, **shared) for own in each]
        whole = super().postestimation(purpose, random)
        whole = replace(whole, predictor=replace(whole.predictor, design=each[0].predictor.design))
        return OfImputations(**vars(whole), each=each, df_resid=self.df_resid)


class PooledTimesView(PooledView, TimesView[Any]):
    """The same for regressions of times to an event."""

    each: Sequence[TimesView[Any]]

    def at_time(self, time: float, which: str, random: bool = True) -> View[Any]:
        each = [view.at_time(time, which, random) for view in self.each]
        return PooledView.of(each, self.result_type, self.history)

    def notes_at(self, time: float) -> list[Note]:
        return list(notes_once([view.notes_at(time) for view in self.each]))

    def curve_times(self, count: int) -> tuple[Floats, bool]:
        return self.each[0].curve_times(count)

    @property
    def typical_time(self) -> float:
        return min(view.typical_time for view in self.each)

    def absolute(self) -> tuple[View[Any], str]:
        if not is_relative(self.predictor):
            return self, ""
        time = self.typical_time
        return self.at_time(time, "mean"), f" at {self.time_name} = {time:g}"


def pooled_parameters(each: Sequence[Parameters], df_resid: float) -> Parameters:
    """Rubin's rules. What has no finite estimate in one imputation has none when pooled."""
    found = pooled([replace(own.each, values=own.values) for own in each], df_resid)
    undefined = np.any([own.covariance.undefined for own in each], axis=0)
    assert found.joint.covariance is not None
    covariance = replace(found.joint.covariance, undefined=undefined)
    # A test that stands in for Wald's in a single fit cannot be pooled, and Wald's would not hold.
    if places := sorted({at for own in each for at in own.own_tests}):
        cause = "The instruments are weak, so pooled tests would not hold. See each of `fits`."
        covariance = covariance.without(cause, np.isin(range(len(undefined)), places))
    return replace(each[0], values=found.values, _covariance=covariance, own_tests={})


def _complete_df(each: Sequence[View[Any]]) -> float:
    """As in mice, a Cox model's are its events less its coefficients."""
    own = [max(v.events - v.rank, 1.0) if hasattr(v, "events") else v.df_resid for v in each]
    return float(np.mean(own))


def _smoothing(each: Sequence[View[Any]]) -> Smoothing | None:
    """That of the mean information and the mean penalties, for the smooths' degrees of freedom."""
    found = [own for view in each if (own := view.solved.covariance.smoothing)]
    if not found:
        return None
    kept = found[0].root.any(axis=1)
    sizes = np.linalg.norm(found[0].root[kept], axis=1, keepdims=True)
    halves = np.vstack([np.linalg.inv(own.root[kept] / sizes) for own in found])
    root = np.zeros_like(found[0].root)
    root[kept] = sizes * np.linalg.inv(np.linalg.qr(halves / np.sqrt(len(found)), "r"))
    return Smoothing(mean_of([own.penalties for own in found]), root)


def _variable(each: Sequence[Variable]) -> Variable:
    """A number's typical value is the mean of theirs, and a factor's the commonest of theirs."""
    first, typical = each[0], [own.typical for own in each]
    few = sorted((own.few for own in each), key=str)[len(each) // 2]
    if first.rule in ("commonest value", "first level"):
        return replace(first, typical=max(sorted(typical, key=str), key=typical.count), few=few)
    return replace(first, typical=float(np.mean(typical)), few=few)


def _predictor(each: Sequence[View[Any]], solved: Parameters) -> Predictor:
    first = each[0].predictor
    coefficients = solved.values[: first.coefficients.size]
    effects = first.effects
    values = [own.values for view in each if (own := view.predictor.effects)]
    if effects and len({len(own) for own in values}) == 1:
        level = np.mean([own.mean for view in each if (own := view.predictor.effects)])
        effects = replace(effects, values=np.mean(values, axis=0), mean=float(level))
    design, totals = first.design, [view.response.totals for view in each]
    if totals[0] is not None:
        design = replace(design, response=replace(design.response, totals=mean_of(totals)))
    return replace(  # type: ignore[no-any-return]
        with_mean_floats([view.predictor for view in each]),
        design=design,
        coefficients=coefficients.reshape(first.coefficients.shape, order="F"),
        family=mean_family([view.family for view in each]),
        effects=effects,
    )
