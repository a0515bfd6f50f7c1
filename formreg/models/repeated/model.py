"""What the models and the results of `gls` and `gee` share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, FormregError
from formreg.covariance.choice import CLUSTERED, CovarianceChoice
from formreg.data.sample import Sample
from formreg.design.rows import DesignRows
from formreg.fitting.fit import described
from formreg.fitting.model import Model
from formreg.inference.effects.postestimation import Postestimation
from formreg.models.repeated.schedule import Schedule
from formreg.models.repeated.structures import BY_LAG
from formreg.models.repeated.subjects import IN_MEMORY, Repeated, Subjects, lost_subjects
from formreg.numerics.arrays import Floats, Ints
from formreg.prediction.typical import Variable, factor_levels
from formreg.render import numbers
from formreg.results.inferential import InferentialResult
from formreg.results.members import never
from formreg.results.view import View
from formreg.storage.codec import ARRAY, INTEGER, LABEL, TEXT, sequence


@dataclass(frozen=True)
class Visits:
    """The details that both models keep.

    Attributes
    ----------
    labels, steps
        Those of the visits that were attended, as in `Schedule`. Without times, there are none.
    matrix : array
        The covariance or the correlation among those visits, or else among any two rows.
    lost : int
        The subjects that have no complete row.
    """

    correlation: str
    labels: tuple[Any, ...]
    steps: Ints
    matrix: Floats
    subjects: int
    lost: int

    @classmethod
    def of(
        cls, correlation: str, matrix: Floats, subjects: Subjects, rows: DesignRows, column: str
    ) -> Visits:
        schedule, count = (
            subjects.schedule or Schedule(pd.Index([]), np.arange(0)),
            len(subjects.sizes),
        )
        labels = tuple(schedule.labels.tolist())
        return Visits(
            correlation, labels, schedule.steps, matrix, count, lost_subjects(rows, column, count)
        )


VISITS = {"correlation": TEXT, "labels": sequence(LABEL), "steps": ARRAY, "matrix": ARRAY}
VISITS |= {"subjects": INTEGER, "lost": INTEGER}
Details = TypeVar("Details", bound=Visits)


class RepeatedModel(Model):
    """A model whose subjects are its independent units."""

    _repeated: Repeated

    def _choice(self, *options: Any) -> CovarianceChoice:
        """The clusters are by default the subjects."""
        kind, groups, cov_kwds, use_t = options
        clustered = isinstance(kind, str) and kind.lower() in map(str.lower, CLUSTERED)
        named = isinstance(cov_kwds, Mapping) and cov_kwds.get("groups") is not None
        if clustered and groups is None and not named:
            groups = self._repeated.groups
        reason = "Only whole subjects are independent."
        return super()._choice(kind, groups, cov_kwds, use_t).among(CLUSTERED, self._name, reason)

    def _groups(self, choice: CovarianceChoice) -> Any:
        return self._repeated.groups if choice.groups is None else choice.groups


Chosen = TypeVar("Chosen", bound=RepeatedModel)


def with_subjects(model: Chosen, groups: Any, time: Any, most_visits: int | None) -> Chosen:
    """The model with its subjects and times read. A row that lacks either is left out.

    Without `most_visits` the times do not matter, and so can repeat within a subject.
    """
    assert model._sample is not None
    model._sample.frame(IN_MEMORY)
    model._options |= {"groups": described(groups), "time": described(time)}
    model._sample, groups = _requiring(model._sample, "groups", groups)
    model._repeated, correlation = Repeated(groups, None, None), model._options["correlation"]
    if most_visits is None:
        return model
    model._sample, time = _requiring(model._sample, "time", time)
    piece = model._sample.piece("")
    if (count := len(np.unique(piece.column(time).labels().values))) > most_visits:
        raise DataError(
            f"{time} has {count:,} distinct values, and this {correlation} correlation takes "
            f"{most_visits} visits. Give the planned visit and not its date, or use mixedlm."
        )
    schedule = Schedule.of(time, piece.chunk.columns[time].labels(), correlation in BY_LAG)
    model._repeated = Repeated(groups, time, schedule)
    return model


def _requiring(sample: Sample, role: str, values: Any) -> tuple[Sample, str]:
    source, name = sample.source.with_column(role, values)
    choice = replace(sample.choice, required=(*sample.choice.required, name))
    return replace(sample, source=source, choice=choice), name


class RepeatedView(View[Details]):
    """Its terms are tested by Wald's tests."""

    @property
    def refits(self) -> bool:
        return False

    @cached_property
    def variables(self) -> Mapping[str, Variable]:
        found = super().variables
        orders = self._orders.items()
        return {**found, **{n: replace(found[n], values=own, few=own) for n, own in orders}}

    def postestimation(self, purpose: str, random: str = "zero") -> Postestimation:
        return replace(super().postestimation(purpose, random), orders=self._orders)

    @property
    def _orders(self) -> dict[str, tuple[Any, ...]]:
        """The visits in order of time, where the design has only the alphabet's."""
        name, visits = self.record.options["time"], self.details.labels
        levels = factor_levels(self.design).get(name, ())
        is_text = visits and all(isinstance(visit, str) for visit in visits)
        return {name: visits} if is_text and list(levels) == sorted(visits) else {}

    def solution(self, purpose: str) -> Any:
        raise FormregError(
            f"{purpose} needs independent rows, which those of {self.record.model} are not. Use "
            "anova() or wald_test() on the largest fit."
        )

    def variance_rows(self, rename: Mapping[str, str]) -> list[dict[str, str | float]]:
        details = self.details
        rows: dict[str, str | float] = {"Correlation": details.correlation}
        return [{}, {}, {}, rows | {"Subjects": numbers.count(details.subjects)}]


class RepeatedResult(InferentialResult[Details]):
    """A fit of rows that are correlated within subjects."""

    _needs = "a model of repeated measures, as gls and gee fit"

    wild_bootstrap = never("independent rows. Use bootstrap()")(InferentialResult.wild_bootstrap)

    @property
    def fittedvalues(self) -> pd.Series:
        """The means of the fitted rows."""
        return self._fitted_means()

    @property
    def df_model(self) -> float:
        """The number of estimated coefficients, less the constant."""
        return float(self._view.rank - (self._view.design.layout.coding.constant is not None))

    def _by_visit(self) -> pd.DataFrame:
        details, name = self._view.details, self._view.record.options["time"]
        index = pd.Index(details.labels, name=None if name.startswith("<") else name)
        return pd.DataFrame(details.matrix, index, index, copy=True)

    def _facts(self) -> dict[str, str]:
        details = self._view.details
        facts = {"Subjects": numbers.count(details.subjects)}
        facts |= {"Subjects dropped": numbers.count(details.lost)} if details.lost else {}
        facts |= {"Visits": numbers.count(len(details.labels))} if details.labels else {}
        return facts | {"Correlation": details.correlation}

    def _remarks(self) -> list[str]:
        details = self._view.details
        if details.correlation not in BY_LAG:
            return []
        if missed := int(np.ptp(details.steps)) + 1 - len(details.steps):
            return [f"The lags count each visit as a step, and {missed} more that nobody attended."]
        return ["The lags count each visit as one step."]
