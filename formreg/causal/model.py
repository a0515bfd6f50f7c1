"""What the two estimators share: their formulas on the same rows, and their options."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from formreg.base.errors import DataError, FormregError, Note, check_choice
from formreg.covariance.choice import CovarianceChoice
from formreg.data.groups import grouped_by
from formreg.data.sample import describe_missing
from formreg.design.language.formula import Formula
from formreg.design.rows import DesignRows
from formreg.fitting.fit import Record, covariance_options, formula_notes
from formreg.fitting.model import Model
from formreg.imputation.imputations import Imputations

KINDS = (None, "cluster", "CR1", "CR2", "HC0")


class Part(Model):
    """One formula of an estimator."""

    def column(self, role: str, values: Any, required: bool = True) -> str:
        """Add a column by its name or its values, and give its name. Rows that lack it are left out."""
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

    def like(self, first: Part) -> Self:
        """The same, with the knots and centres of the first imputation."""
        self._spec = replace(self._spec, states=first._learned()[0].design.states)
        return self

    def rows(self, choice: CovarianceChoice) -> tuple[DesignRows, list[Note]]:
        rows, notes = self._learned()
        rows = replace(rows, sample=grouped_by(rows.sample, choice.groups))
        return rows, [*formula_notes(rows.design), *notes]

    def record(self, rows: DesignRows, method: str, choice: CovarianceChoice) -> Record:
        options = {"method": method, **covariance_options(choice)}
        return Record(self._name, rows.tally, self._options, options)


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
    data: Any, build: Callable[[Any], Sequence[Part]], also: Sequence[Any] = ()
) -> list[Sequence[Part]]:
    """The parts for the data, or for each imputation. Those must have used the columns `also`."""
    if not isinstance(data, Imputations):
        return [build(data)]
    first, *others = map(build, data)
    data.check_used(
        [
            *(name for part in first for name in part.columns),
            *(n for n in also if isinstance(n, str)),
        ]
    )
    each = [
        first,
        *([part.like(own) for part, own in zip(parts, first, strict=True)] for parts in others),
    ]
    for parts in each:
        if (tally := parts[0].rows(CovarianceChoice())[0].tally).incomplete:
            raise DataError(
                f"An imputation still has missing values ({describe_missing(tally)}). Impute those "
                "too, or choose the rows with subset=."
            )
    return each
