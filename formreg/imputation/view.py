"""The fits to several imputations, seen as one fit."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Any, Self

import numpy as np

from formreg.base.errors import FormregError, Note
from formreg.fitting.fit import Fit
from formreg.inference.effects.postestimation import OfImputations, Postestimation
from formreg.inference.parameters import Parameters
from formreg.inference.pooling import pooled
from formreg.numerics.merging import Span
from formreg.prediction.predictor import Predictor
from formreg.results.view import View


@dataclass(frozen=True, eq=False)
class PooledView(View[Any]):
    """Its `fit` has the pooled coefficients, and its rows are those of the first imputation."""

    each: Sequence[View[Any]] = ()

    @classmethod
    def of(cls, each: Sequence[View[Any]], result_type: Any) -> Self:
        first = each[0]
        solved = pooled_parameters([view.solved for view in each], _complete_df(first))
        covariance = replace(solved.covariance, smoothing=first.solved.covariance.smoothing)
        notes = _notes([view.fit.notes for view in each])
        fit = Fit(_predictor(each, solved), first.details, notes, covariance)
        return cls(fit, first.record, first.origin, first.saved, result_type, each)

    @cached_property
    def solved(self) -> Parameters:
        found = Parameters.of(self.predictor, self.fit.covariance)
        return replace(found, warnings=tuple(note.text for note in self.fit.notes))

    @cached_property
    def parameters(self) -> Parameters:
        found = pooled_parameters([view.parameters for view in self.each], self.df_resid)
        return replace(found, warnings=self.solved.warnings)

    @property
    def rank(self) -> float:
        return float(np.mean([view.rank for view in self.each]))

    @property
    def df_resid(self) -> float:
        return _complete_df(self.each[0])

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

    def solution(self, purpose: str) -> Any:
        raise FormregError(f"{purpose} is not pooled over imputations. Ask each of `fits`.")

    def candidate(self, purpose: str) -> Any:
        return self.solution(purpose)

    def remade(self, remake: Callable[[View[Any]], View[Any]]) -> Self:
        return self.of(list(map(remake, self.each)), self.result_type)

    def averaged(self, measure: Callable[[View[Any]], Any]) -> Any:
        return sum(map(measure, self.each)) / len(self.each)

    def predicting(self, which: str) -> Self:
        own = super().predicting(which)
        return replace(own, each=[view.predicting(which) for view in self.each])

    def postestimation(self, purpose: str, random: str = "zero") -> Postestimation:
        """Every imputation takes the first one's usual values of a variable, so that rows agree."""
        each = [view.postestimation(purpose, random) for view in self.each]
        each = [replace(own, variables=each[0].variables, ranges=self.ranges) for own in each]
        whole = super().postestimation(purpose, random)
        whole = replace(whole, predictor=replace(whole.predictor, design=each[0].predictor.design))
        return OfImputations(**vars(whole), each=each, df_resid=self.df_resid)

    def at_time(self, *when: Any) -> Self:
        """As for a regression of times to an event."""
        return self.of([view.at_time(*when) for view in self.each], self.result_type)  # type: ignore[attr-defined]

    def notes_at(self, time: float) -> list[Note]:
        return list(_notes([view.notes_at(time) for view in self.each]))  # type: ignore[attr-defined]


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


def _complete_df(view: View[Any]) -> float:
    """As in mice, a Cox model's are its events less its coefficients."""
    events = getattr(view, "events", None)
    return max(events - view.rank, 1.0) if events else view.df_resid


def _predictor(each: Sequence[View[Any]], solved: Parameters) -> Predictor:
    first = each[0].predictor
    coefficients, ancillary = np.split(solved.values, [first.coefficients.size])
    effects = first.effects
    values = [own.values for view in each if (own := view.predictor.effects)]
    if effects and len({len(own) for own in values}) == 1:
        level = np.mean([own.mean for view in each if (own := view.predictor.effects)])
        effects = replace(effects, values=np.mean(values, axis=0), mean=float(level))
    return replace(
        first,
        coefficients=coefficients.reshape(first.coefficients.shape, order="F"),
        family=first.family.with_ancillary(ancillary),
        effects=effects,
    )


def _notes(each: Sequence[Sequence[Note]]) -> tuple[Note, ...]:
    """Each kind of warning once, with how many imputations gave it if not all did."""
    found: dict[tuple[type, str], list[Note]] = {}
    for note in (note for own in each for note in own):
        found.setdefault((note.category, "".join(filter(str.isalpha, note.text))), []).append(note)
    return tuple(
        same[0]
        if len(same) >= len(each)
        else Note(same[0].category, f"In {len(same)} of {len(each)} imputations: {same[0].text}")
        for same in found.values()
    )
