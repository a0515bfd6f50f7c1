"""Group labels, for cluster-robust standard errors and for cross-validation folds."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formreg.data.sample import Piece, Sample
from formreg.errors import DataError, counted
from formreg.numerics.arrays import Ints


@dataclass(frozen=True)
class Grouping:
    """The distinct labels of a column, in sorted order."""

    column: str
    labels: pd.Index

    @classmethod
    def of(cls, sample: Sample, column: str, role: str = "groups") -> Grouping:
        labels = sample.reduce(partial(_distinct, column, role)).labels
        order = np.argsort(labels.astype(str)) if labels.dtype == object else labels.argsort()
        return cls(column, labels.take(order))

    def codes(self, piece: Piece) -> Ints:
        """The position of each row's label in `labels`."""
        labels = piece.column(self.column).labels()
        # An Index builds its hash table at first use. Threads would race, so each gets a view.
        own = self.labels[:]
        return np.asarray(own.get_indexer(labels.levels)[labels.values])


@dataclass(frozen=True)
class _Distinct:
    """Distinct labels. Each merge drops duplicates, so the summary does not grow with the rows."""

    labels: pd.Index

    def __add__(self, other: _Distinct) -> _Distinct:
        return _Distinct(self.labels.append(other.labels).unique())


def grouped_by(sample: Sample, groups: Any) -> Sample:
    """The sample with one or two columns of groups, each a name, a Series or an array."""
    if groups is None:
        return sample
    columns = _each_grouping(groups)
    if not 1 <= len(columns) <= 2:
        raise DataError(f"`groups` must be one or two columns, not {len(columns)}.")
    names = []
    for values in columns:
        sample, name = sample.carrying("groups", values)
        names.append(name)
    return replace(sample, groups=tuple(names))


def _each_grouping(groups: Any) -> list[Any]:
    if isinstance(groups, pd.DataFrame):
        return [column for _, column in groups.items()]
    if isinstance(groups, np.ndarray) and groups.ndim == 2:
        return list(groups.T)
    few = isinstance(groups, list | tuple) and len(groups) <= 3
    if few and all(isinstance(item, str) or np.ndim(item) for item in groups):
        return list(groups)
    return [groups]


def _distinct(column: str, role: str, piece: Piece) -> _Distinct:
    labels = piece.column(column).labels()
    if labels.missing is not None and labels.missing.any():
        where = "" if column.strip("()") == role else f" (column {column!r})"
        raise DataError(
            f"`{role}`{where} is missing in {counted(labels.missing.sum(), 'fitted row')}. "
            "It never changes which rows are fitted, so fill it, or drop those rows first."
        )
    return _Distinct(labels.levels[np.bincount(labels.values, minlength=len(labels.levels)) > 0])
