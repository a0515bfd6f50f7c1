"""Group labels, for cluster-robust standard errors and for cross-validation folds."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, Note, counted
from formreg.data.columns.column import NUMERIC_OBJECTS, Labels
from formreg.data.columns.digits import has_long
from formreg.data.columns.lookalikes import similar_label_notes
from formreg.data.gaps import check_blank, fill_advice
from formreg.data.sample import Piece, Sample
from formreg.data.totals import check_totals, total_labels
from formreg.numerics.arrays import Ints


@dataclass(frozen=True)
class Grouping:
    """The distinct labels of a column, in sorted order, with warnings of any that look alike."""

    column: str
    labels: pd.Index
    notes: tuple[Note, ...] = ()

    @classmethod
    def of(cls, sample: Sample, column: str, role: str = "groups") -> Grouping:
        if column not in sample.groupings:
            sample.groupings[column] = cls._read(sample, column, role)
        return cast(Grouping, sample.groupings[column])

    @classmethod
    def _read(cls, sample: Sample, column: str, role: str) -> Grouping:
        labels = sample.reduce(partial(_distinct, column, role)).in_order()
        check_blank(sample, column, labels)
        notes = similar_label_notes(_described(column, role), labels)
        notes += check_totals(sample, column, total_labels(labels))
        return cls(column, labels, tuple(note.withholding(labels) for note in notes))

    def codes(self, piece: Piece) -> Ints:
        """The position of each row's label in `labels`."""
        labels = piece.column(self.column).labels()
        # An Index builds its hash table at first use. Threads would race, so each gets a view.
        own = self.labels[:]
        return np.asarray(own.get_indexer(labels.levels)[labels.values])


@dataclass(frozen=True)
class Distinct:
    """Distinct labels. Each merge drops duplicates, so the summary does not grow with the rows."""

    labels: pd.Index

    @classmethod
    def of(cls, column: Labels) -> Distinct:
        return cls(column.levels[np.bincount(column.values, minlength=len(column.levels)) > 0])

    def in_order(self) -> pd.Index:
        """The labels sorted by value, or as text if they are of mixed types."""
        labels = self.labels
        mixed = labels.dtype == object and labels.inferred_type not in ("string", *NUMERIC_OBJECTS)
        keys = np.array([str(label) for label in labels], object) if mixed else labels
        return labels.take(keys.argsort(kind="stable"))

    def __add__(self, other: Distinct) -> Distinct:
        parts = [self.labels, other.labels]
        long = any(part.dtype.kind in "iu" and has_long(part) for part in parts)
        if long and parts[0].dtype != parts[1].dtype:  # their common type would be float64
            # Of two equal labels the first is kept, and a float must stay to be warned of.
            parts = [p.astype(object) for p in sorted(parts, key=lambda p: p.dtype.kind in "iu")]
        if any(part.dtype == object for part in parts):
            distinct = dict.fromkeys([*parts[0].tolist(), *parts[1].tolist()])
            return Distinct(pd.Index(list(distinct), dtype=object, tupleize_cols=False))
        return Distinct(parts[0].append(parts[1]).unique())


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


def _described(column: str, role: str) -> str:
    return f"`{role}`" if column.strip("()") == role else f"`{role}` (column {column!r})"


def _distinct(column: str, role: str, piece: Piece) -> Distinct:
    labels = piece.column(column).labels()
    if labels.missing is not None and labels.missing.any():
        rows = counted(labels.missing.sum(), "fitted row")
        raise DataError(
            f"{_described(column, role)} is missing in {rows}. "
            "It never changes which rows are fitted, so fill it, or drop those rows first. "
            + fill_advice(column)
        )
    return Distinct.of(labels)
