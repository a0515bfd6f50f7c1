"""The fitted rows, held in memory in the order of their subjects and visits."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from formreg.base.errors import DataError, counted
from formreg.data.groups import Grouping
from formreg.data.sample import Choice, Sample
from formreg.design.rows import DesignRows
from formreg.models.repeated.schedule import Schedule
from formreg.numerics.arrays import Floats, Ints, Mask
from formreg.numerics.blocks import Block
from formreg.numerics.matrix.basis import Basis
from formreg.numerics.rows import Batch
from formreg.results.asking.resampling import DRAW

IN_MEMORY = "A model of repeated measures"


class Repeated(NamedTuple):
    """The columns of the subjects and of any times, with the schedule of the whole study."""

    groups: str
    time: str | None
    schedule: Schedule | None


@dataclass(frozen=True)
class Subjects:
    """Each array has a value for each row, in that order. A row with copies comes that often.

    Attributes
    ----------
    rows : int array
        Its place among the fitted rows.
    codes, visits : int array
        Its subject, and its visit in `schedule`, which has only those that someone attended.
    """

    rows: Ints
    codes: Ints
    visits: Ints
    schedule: Schedule | None

    @classmethod
    def of(cls, sample: Sample, repeated: Repeated) -> Subjects:
        piece = sample.piece(IN_MEMORY)
        grouping = Grouping.of(sample, repeated.groups)
        codes, visits, schedule = grouping.codes(piece), np.zeros(piece.size, np.intp), None
        if DRAW in sample.groups:  # a subject that the bootstrap drew twice counts as two
            draws = Grouping.of(sample, DRAW).codes(piece)
            codes = np.unique(draws * len(grouping.labels) + codes, return_inverse=True)[1]
        if repeated.time and repeated.schedule:
            places = repeated.schedule.places(piece.column(repeated.time).labels())
            attended, visits = np.unique(places, return_inverse=True)
            schedule = repeated.schedule.take(attended)
        rows = np.argsort(codes * (visits.max() + 1) + visits, kind="stable")
        if schedule and piece.counts is not None and piece.counts.max() > 1:
            raise DataError(
                "freq_weights repeat a row within its subject, who would then have that visit "
                "twice. Repeat the rows of whole subjects, each under a label of its own."
            )
        rows = rows if piece.counts is None else rows.repeat(piece.counts[rows].astype(np.intp))
        found = cls(rows, codes[rows], visits[rows], schedule)
        if schedule and (twice := (np.diff(found.codes) == 0) & (np.diff(found.visits) == 0)).any():
            row = rows[np.argmax(twice)]
            raise DataError(
                f"A subject has a visit twice in {counted(twice.sum(), 'row')}, as "
                f"{repeated.groups} = {grouping.labels[grouping.codes(piece)[row]]} has at "
                f"{repeated.time} = {schedule.labels[visits[row]]}. Keep one row for each. If "
                "subjects are numbered within centres, give each a label of its own."
            )
        return found

    @cached_property
    def sizes(self) -> Ints:
        """The number of rows of each subject."""
        return np.bincount(self.codes)

    def sums(self, values: Floats) -> Floats:
        """Those of each subject, along the last axis."""
        return np.add.reduceat(values, np.cumsum(self.sizes) - self.sizes, axis=-1)

    def batch(self, rows: DesignRows, basis: Basis) -> Batch:
        """All the rows, with their columns in the basis, and the weights of single copies."""
        to_raw, encoded = basis.coefficients(np.eye(basis.rank)), rows.encoded(IN_MEMORY)
        columns = np.hstack(basis.reduce(rows, lambda batch: [batch.x.times(to_raw)]))
        assert encoded.y is not None
        whole = Batch(Block(columns), encoded.y, encoded.piece.precisions, offset=encoded.offset)
        in_order = len(self.rows) == rows.size and (np.diff(self.rows) == 1).all()
        return whole if in_order else whole.take(self.rows)

    def spread(self, values: Floats) -> Floats:
        """(k, rows) values as (subjects, visits, k), with zeros for the visits that were missed."""
        table = np.zeros((len(self.sizes), self.visits.max() + 1, len(values)))
        table[self.codes, self.visits] = values.T
        return table

    def gathered(self, table: Floats) -> Floats:
        """The reverse of `spread`."""
        return np.ascontiguousarray(table[self.codes, self.visits].T)

    @cached_property
    def patterns(self) -> tuple[Mask, Ints]:
        """Each distinct set of visits, and which of those each subject attended."""
        seen = self.spread(np.ones((1, len(self.rows))))[..., 0] > 0
        packed = np.packbits(seen, axis=1)
        keys = packed.view(f"V{packed.shape[1]}")[:, 0]
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        return seen[first], which

    def by_pattern(self, covariance: Floats) -> Floats:
        """The covariance of each pattern. A missed visit is independent, with a variance of 1."""
        seen = self.patterns[0]
        return np.where(seen[:, :, None] & seen[:, None], covariance, np.eye(len(covariance)))

    def whitened(self, values: Floats, covariance: Floats) -> Floats:
        """(k, rows) values, mixed within each subject so that this covariance becomes identity."""
        inverses = np.linalg.inv(np.linalg.cholesky(self.by_pattern(covariance)))
        return self.gathered(inverses[self.patterns[1]] @ self.spread(values))


def lost_subjects(rows: DesignRows, column: str, kept: int) -> int:
    """The number of subjects that have no complete row."""
    sample = rows.sample
    if not (rows.tally.incomplete or rows.tally.weightless) or sample.choice.filters:
        return 0
    every = Sample(sample.source, Choice((column,), subset=sample.choice.subset)).piece("")
    return max(len(np.unique(every.column(column).labels().values)) - kept, 0)
