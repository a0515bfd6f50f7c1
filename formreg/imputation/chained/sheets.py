"""Lay variables out for imputation: by row, or with the rows of each subject together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from formreg.imputation.chained.variables import Variable
from formreg.numerics.arrays import Ints, Mask

SUBJECTS_PER_VISIT = 3  # with fewer, a model for each visit has too many predictors
LEAST_ATTENDED = 0.5  # of all subjects' visits, for a column to be taken as the visit


@dataclass(frozen=True)
class Sheet:
    """Variables that impute one another.

    If there are `subjects`, a variable has a value for each row or, if shorter, for each subject.
    Otherwise all have the same units. `visits` names the column of the visits, if there is one.
    """

    variables: Sequence[Variable]
    subjects: Ints | None = None
    visits: str | None = None

    @cached_property
    def owners(self) -> Ints:
        """The variable behind each column of the predictors, after the constant's -1."""
        widths = [len(own.coded) for own in self.variables]
        return np.repeat(np.arange(-1, len(widths)), [1, *widths])

    @cached_property
    def predictors(self) -> list[Mask]:
        """For each variable, the columns that predict it."""
        return [self._predictors(place, own) for place, own in enumerate(self.variables)]

    def is_of_subjects(self, variable: Variable) -> bool:
        return self.subjects is not None and len(variable.values) < len(self.subjects)

    def _predictors(self, place: int, target: Variable) -> Mask:
        """If they are too many, other columns at other visits are the first to go."""
        others = self.owners != place
        if target.visit is None or others.sum() * SUBJECTS_PER_VISIT <= len(target.seen):
            return np.asarray(others)
        near = [v.name == target.name or v.visit in (None, target.visit) for v in self.variables]
        return np.asarray(others & np.array([*near, True])[self.owners])


def by_subject(
    variables: Sequence[Variable], subjects: Ints, columns: dict[str, pd.Series]
) -> Sheet:
    """What is constant within subjects gets one value for each.

    If they share a few visits, any other column becomes a variable for each visit. Each visit then
    has a model of its own, so no interaction with the visit or correlation among visits is lost.
    """
    found = [(own, _per_subject(own, subjects)) for own in variables]
    fixed = [constant for _, constant in found if constant]
    varying = [own for own, constant in found if not constant]
    visits = _visits([own for own in varying if own.name in columns], subjects)
    if visits is None:
        return Sheet([*fixed, *varying], subjects if varying else None)
    _, firsts, codes = np.unique(visits.values, return_index=True, return_inverse=True)
    if len(firsts) * SUBJECTS_PER_VISIT > subjects.max() + 1:
        return Sheet([*fixed, *varying, *_interactions(visits, fixed)], subjects)
    rows = np.full((len(firsts), subjects.max() + 1), -1)
    rows[codes, subjects] = np.arange(len(codes))
    labels = [f"{visits.name} {label}" for label in columns[visits.name].iloc[firsts]]
    wide = [
        own.at(rows[place], np.where(codes == place, subjects, -1), label)
        for place, label in enumerate(labels)
        for own in varying
        if own is not visits
    ]
    # A rare visit with no gap to fill is not worth imputing for the subjects who have no such row.
    least = 2 * sum(max(own.levels, 1) for own in (*fixed, *varying)) + len(labels)
    wide = [own for own in wide if len(own.seen) >= least or _is_needed(own)]
    return Sheet([*fixed, *wide], None, visits.name)


def _is_needed(variable: Variable) -> bool:
    return bool(not len(variable.gaps) or (variable.rows[variable.gaps] >= 0).any())


def _per_subject(variable: Variable, subjects: Ints) -> Variable | None:
    """The variable with one value for each subject, unless some subject has several."""
    rows, seen = np.full(subjects.max() + 1, -1), variable.seen
    rows[subjects[seen]] = seen
    constant = np.array_equal(variable.values[rows[subjects[seen]]], variable.values[seen])
    return variable.at(rows, subjects) if constant else None


def _visits(variables: Sequence[Variable], subjects: Ints) -> Variable | None:
    """The complete column with the fewest values, of those in which no subject repeats a value."""
    count, best, fewest = subjects.max() + 1, None, np.inf
    for own in variables:
        values, codes = np.unique(own.values, return_inverse=True)
        shared = len(codes) >= LEAST_ATTENDED * len(values) * count and len(values) < fewest
        if shared and not len(own.gaps) and len(np.unique(codes * count + subjects)) == len(codes):
            best, fewest = own, len(values)
    return best


def _interactions(visits: Variable, fixed: Sequence[Variable]) -> list[Variable]:
    """So that the arms of a small trial can still differ in their course."""
    columns = [c[own.units] for own in fixed if not len(own.gaps) for c in own.coded]
    return [replace(visits, name="", values=a * b, levels=0) for a in visits.coded for b in columns]
