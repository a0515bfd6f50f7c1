"""What the two estimators share: their formulas on the same rows, and their options."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from formreg.base.errors import FormregError, Note, check_choice
from formreg.covariance.choice import CovarianceChoice
from formreg.data.groups import grouped_by
from formreg.data.sample import Tally
from formreg.design.language.formula import Formula
from formreg.design.rows import DesignRows
from formreg.fitting.fit import Record, covariance_options, formula_notes
from formreg.fitting.model import Model, rows_of, with_states
from formreg.imputation.imputations import Imputations, history_of
from formreg.imputation.model import check_complete
from formreg.results.showing.recipe import env_option

KINDS = (None, "cluster", "CR1", "CR2", "HC0")


class Part(Model):
    """One formula of an estimator."""

    def column(self, role: str, values: Any, required: bool = True) -> str:
        """Add a column by its name or values, and give its name. A row that lacks it is dropped."""
        assert self._sample is not None
        self._sample.frame(self._name)  # refuses rows that are not in memory
        source, name = self._sample.source.with_column(role, values)
        choice = self._sample.choice
        choice = (
            replace(choice, required=(*choice.required, name))
            if required and name not in choice.required
            else choice
        )
        self._sample = replace(self._sample, source=source, choice=choice)
        return name

    @property
    def parsed(self) -> Formula:
        return self._spec.formula

    @property
    def columns(self) -> tuple[str, ...]:
        return self._spec.formula.fitted_columns

    @property
    def response_columns(self) -> list[str]:
        return list(self.parsed.factors[self.parsed.response].named("column"))

    def rows(self, choice: CovarianceChoice) -> tuple[DesignRows, list[Note]]:
        rows, notes = self._learned()
        rows = replace(rows, sample=grouped_by(rows.sample, choice.groups))
        return rows, [*formula_notes(rows.design), *notes]

    def record(self, tally: Tally, method: str, choice: CovarianceChoice, *others: Part) -> Record:
        options = dict(self._options)
        for part in (self, *others):
            options |= env_option(part.parsed)
        return Record(self._name, tally, options, {"method": method, **covariance_options(choice)})


def chosen(kind: Any, groups: Any, cov_kwds: Mapping[str, Any] | None) -> CovarianceChoice:
    """The covariance. Here `groups` alone is enough to ask for clusters."""
    check_choice("cov_type", kind, KINDS)
    if cov_kwds and (set(cov_kwds) != {"groups"} or groups is not None):
        raise FormregError("cov_kwds takes only the groups, and those are given once.")
    groups = cov_kwds["groups"] if cov_kwds else groups
    if kind == "HC0" and groups is not None:
        raise FormregError('groups= goes with cov_type="cluster", "CR1" or "CR2".')
    return CovarianceChoice(kind, groups)


def of_each(
    data: Any, build: Callable[[Any], Sequence[Part]], unit: Any = None, treated: Any = None
) -> list[Sequence[Part]]:
    """The parts for the data, or for each imputation. A panel gives its `unit` and `treated`."""
    if not isinstance(data, Imputations):
        return [build(data)]
    first, *others = map(build, data)
    subjects, used = ([name] * isinstance(name, str) for name in (unit, treated))
    used += [name for part in first[1:] for name in part.columns]
    history_of(data).check(first[0].parsed, subjects, used)
    designs, each = [rows_of(part).design for part in first], [first]
    for parts in others:
        pairs = zip(parts, designs, strict=True)
        each.append([cast(Part, with_states(part, design.states)) for part, design in pairs])
    for parts in each:
        for part, design in zip(parts, designs, strict=True):
            check_complete(part, design.layout.names)
    return each
