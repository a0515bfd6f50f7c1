"""Assign rows to folds.

A row's fold depends only on the seed and on its position within its class, or its group's label.
The folds are therefore the same however the rows are cut into chunks.
"""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, FormregError, Note, check_count
from formreg.data.groups import Grouping, grouped_by
from formreg.data.sample import Filter, Piece, Sample
from formreg.design.design import Design
from formreg.design.rows import DesignRows
from formreg.design.values.factors import Categorical
from formreg.numerics.arrays import Array, Floats, Ints, Mask, scrambled
from formreg.prediction.scoring import response_values
from formreg.validation.copies import (
    MOST_COPIES,
    CopySplit,
    split_as_rows,
    split_at_random,
    without_one_copy,
)

Assign = Callable[[Piece], Ints]


@dataclass(frozen=True)
class Folds:
    """One round of folds over a sample.

    `assign` gives each row's fold, or -1 if the row is never held out. `training_rows` is None in
    the usual case, where each row is held out once and each fold trains on all the other rows.
    Otherwise it has the indices of the training rows of each fold that trains on something else.

    With frequency weights, `split` first shares out each row's copies, and the folds are then
    over the rows that `over` gives.
    """

    labels: pd.Index
    assign: Assign
    training_rows: Mapping[int, Ints] | None = None
    single_rows: bool = False
    split: Filter | None = None
    notes: tuple[Note, ...] = ()  # of labels of folds or groups that look alike

    def __len__(self) -> int:
        return len(self.labels)

    def over(self, rows: DesignRows) -> DesignRows:
        """The rows that these folds divide."""
        if self.split is None:
            return rows
        sample = rows.sample.where(self.split)
        return DesignRows(rows.design, sample, sample.tally())

    def training(self, sample: Sample, fold: int) -> Sample:
        if self.single_rows and sample.choice.counts is not None and self.split is None:
            return sample.where(partial(without_one_copy, fold))
        if self.training_rows and fold in self.training_rows:
            return sample.where(partial(_fixed, self.training_rows[fold]))
        return sample.where(partial(_in_fold, self.assign, fold, False))

    def testing(self, sample: Sample, fold: int) -> Sample:
        return sample.where(partial(_in_fold, self.assign, fold, True))


def make_folds(
    sample: Sample, design: Design, cv: Any, seed: int, repeats: int = 1
) -> tuple[Sample, list[Folds]]:
    """The rounds of folds that `cv` asks for, with the sample that they apply to."""
    check_count("seed", seed, 0)
    check_count("repeats", repeats, 1)
    if isinstance(cv, int | np.integer | float):
        check_count("cv", cv, 2)
        seeds = [(int(seed) << 32) + (n << 12) for n in range(repeats)]
        rounds = _random_folds(sample, design, int(cv), seeds)
        sample = sample if sample.in_memory or sample.groups else replace(sample, positional=True)
    elif repeats > 1:
        raise FormregError("repeats needs cv to be a count, as other folds are the same each time.")
    elif isinstance(cv, str) and cv == "loo":
        rounds = [_leave_one_out(sample)]
    elif hasattr(cv, "split") and not isinstance(cv, str):
        rounds = _from_splitter(sample, design, cv)
    elif cv in sample.source.names if isinstance(cv, str) else _is_flat(cv):
        sample, column = sample.carrying("cv", cv)
        given = Grouping.of(sample, column, "cv")
        if len(given.labels) < 2:
            raise DataError("`cv` puts every row in the same fold. It needs at least two.")
        rounds = [Folds(given.labels, given.codes, notes=given.notes)]
    else:
        raise FormregError(
            f'cv must be a count, "loo", a splitter or an array of folds, not {reprlib.repr(cv)}.'
        )
    if sample.in_memory:
        rounds = [_computed_once(folds, sample.piece("")) for folds in rounds]
    return sample, rounds


def with_groups(sample: Sample, groups: Any) -> Sample:
    """The sample with the groups that its folds are to keep together, if any are given."""
    grouped = grouped_by(sample, groups)
    if groups is not None and len(grouped.groups) > 1:
        raise DataError("Folds can keep only one column of `groups` together. Pass that one.")
    return grouped


def share_design(rows: DesignRows, folds: Folds) -> bool:
    """Whether every training set would learn the same design as all the rows did."""
    design = rows.design
    if design.states or folds.training_rows is not None:
        return False
    level_counts = {
        n: len(f.levels) for n, f in design.factors.items() if isinstance(f, Categorical)
    }
    if not level_counts and not design.response.classes:
        return True
    found = rows.sample.reduce(partial(_fold_moments, design, level_counts, folds.assign))
    # If all of a level's rows are in one fold, that fold's training set lacks the level. The fold
    # numbers of those rows then have zero variance.
    return all((count * squares > total**2 * (1 + 1e-12)).all() for count, total, squares in found)


def _fold_moments(
    design: Design, level_counts: dict[str, int], assign: Assign, piece: Piece
) -> tuple[Ints, ...]:
    """For each level and class: its row count, and the sum and sum of squares of its folds."""
    encoded, folds = design.encode(piece), assign(piece).astype(float)
    coded = [(encoded.codes(name), count) for name, count in level_counts.items()]
    coded.append((_strata(design, piece), _count_strata(design)))
    return tuple(
        np.array([np.bincount(codes, folds**power, count) for power in range(3)])
        for codes, count in coded
    )


def _is_flat(values: Any) -> bool:
    if isinstance(values, list | tuple):  # NumPy cannot measure a ragged list
        return all(map(pd.api.types.is_scalar, values))
    return np.ndim(values) == 1


def _fixed(values: Ints, piece: Piece) -> Ints:
    return values


def _in_fold(assign: Assign, fold: int, inside: bool, piece: Piece) -> Mask:
    return np.asarray((assign(piece) == fold) == inside)


def _count_strata(design: Design) -> int:
    response = design.response
    return len(response.classes) if response.kind in ("event", "classes") else 1


def _strata(design: Design, piece: Piece) -> Ints:
    """Each row's class, which does not depend on which one is the event."""
    if _count_strata(design) == 1:
        return np.zeros(piece.size, np.intp)
    y = response_values(design, piece).astype(np.intp)
    return 1 - y if design.response.binary and design.response.base else y


def _random_folds(sample: Sample, design: Design, count: int, seeds: list[int]) -> list[Folds]:
    """Shuffle the groups, or the rows of each class, and assign them to the folds in turn."""
    labels = pd.RangeIndex(count)
    if sample.groups:
        grouping = Grouping.of(sample, sample.groups[0])
        _check_enough(count, size := len(grouping.labels), "groups")
        assignments = [shuffled(np.arange(size), size, seed) % count for seed in seeds]
        assigns = [partial(_by_group, grouping, folds) for folds in assignments]
        return [Folds(labels, assign, notes=grouping.notes) for assign in assigns]
    counts = sample.reduce(partial(_class_counts, design))
    ends = np.cumsum([counts[number] for number in sorted(counts)], axis=0)
    _check_enough(count, int(ends[-1].sum()), "rows")
    starts = {n: end - counts[n] for n, end in zip(sorted(counts), ends, strict=True)}
    assigns = [partial(_by_class, design, starts, ends[-1], count, seed) for seed in seeds]
    if sample.choice.counts is None:
        return [Folds(labels, assign) for assign in assigns]
    splits = [partial(split_as_rows, assign, count) for assign in assigns]
    if ends[-1].sum() > MOST_COPIES:
        splits = [partial(split_at_random, count, seed) for seed in seeds]
    return [Folds(labels, _of_split_rows, split=_Splitter(split)) for split in splits]


@dataclass(frozen=True)
class _Splitter:
    """The filter that splits each piece in the way that `plan` gives for it."""

    plan: Callable[[Piece], CopySplit]

    def __call__(self, piece: Piece) -> Piece:
        return self.plan(piece)(piece)


def _of_split_rows(piece: Piece) -> Ints:
    assert piece.folds is not None
    return piece.folds


def _computed_once(folds: Folds, piece: Piece) -> Folds:
    """In memory there is one piece, so its folds need not be worked out at every pass."""
    if isinstance(folds.split, _Splitter):
        return replace(folds, split=folds.split.plan(piece))
    return replace(folds, assign=partial(_fixed, folds.assign(piece)))


def _check_enough(count: int, available: int, what: str) -> None:
    if count > available:
        raise DataError(f"cv={count} needs at least {count} {what}, but there are {available}.")


def _class_counts(design: Design, piece: Piece) -> dict[int, Floats]:
    return {
        piece.chunk.number: np.bincount(_strata(design, piece), piece.counts, _count_strata(design))
    }


def _by_group(grouping: Grouping, folds: Ints, piece: Piece) -> Ints:
    return np.asarray(folds[grouping.codes(piece)])


def _by_class(
    design: Design, starts: Mapping[int, Ints], totals: Ints, count: int, seed: int, piece: Piece
) -> Ints:
    strata, folds = _strata(design, piece), np.empty(piece.size, np.intp)
    for stratum, start in enumerate(starts[piece.chunk.number]):
        rows = np.flatnonzero(strata == stratum)
        indices = shuffled(int(start) + np.arange(len(rows)), int(totals[stratum]), seed + stratum)
        # Each class starts at the fold where the last one stopped, which keeps fold sizes equal.
        folds[rows] = (indices + int(totals[:stratum].sum())) % count
    return folds


def shuffled(indices: Ints, size: int, seed: int) -> Ints:
    """Where a seeded permutation of range(size) sends these indices, without building it.

    A Feistel network permutes the range up to the next power of two. A value that lands at or
    beyond `size` is permuted again until it is in range (cycle walking).
    """
    bits = max((size - 1).bit_length(), 2)
    result, outside = indices.astype(np.int64), np.arange(len(indices))
    while len(outside):
        values, low_bits = result[outside], bits // 2
        for round_ in range(6):
            high, low = values >> low_bits, values & ((1 << low_bits) - 1)
            low_bits = bits - low_bits
            noise = (scrambled(low, 6 * seed + round_) >> np.uint64(64 - low_bits)).astype(np.int64)
            values = (low << low_bits) | (high ^ noise)
        result[outside] = values
        outside = outside[values >= size]
    return result


def _leave_one_out(sample: Sample) -> Folds:
    if sample.groups:
        grouping = Grouping.of(sample, sample.groups[0])
        _check_enough(2, len(grouping.labels), "groups")
        return Folds(grouping.labels, grouping.codes, notes=grouping.notes)
    size = sample.piece('cv="loo"').size
    _check_enough(2, size, "rows")
    return Folds(pd.RangeIndex(size), partial(_fixed, np.arange(size)), single_rows=True)


def _from_splitter(sample: Sample, design: Design, splitter: Any) -> list[Folds]:
    """A scikit-learn splitter's splits. A row that is held out again starts a new round."""
    piece, split = sample.piece("A splitter"), None
    if piece.counts is not None:
        if piece.counts.sum() > MOST_COPIES:
            raise DataError(
                f"A splitter sees each copy of a row, and freq_weights give over {MOST_COPIES:,}. "
                "Pass a number of folds as cv."
            )
        split = CopySplit.into_copies(piece)
        piece = split(piece)
    y = _strata(design, piece) if design.response.classes else response_values(design, piece)
    groupings = [Grouping.of(sample, name) for name in sample.groups[:1]]
    groups = [grouping.codes(piece) for grouping in groupings]
    rounds: list[tuple[Ints, dict[int, Ints]]] = []
    for train, test in _splits(splitter, y, groups):
        if not rounds or (rounds[-1][0][test] >= 0).any():
            rounds.append((np.full(piece.size, -1), {}))
        folds, training_rows = rounds[-1]
        folds[test] = fold = int(folds.max()) + 1
        if not np.array_equal(train, np.flatnonzero(folds != fold)):
            training_rows[fold] = train
    if not rounds:
        raise DataError("The splitter gave no splits.")
    notes = groupings[0].notes if groupings else ()
    return [replace(_explicit(*each), split=split, notes=notes) for each in rounds]


def _splits(splitter: Any, y: Array, groups: list[Ints]) -> Iterator[tuple[Ints, Ints]]:
    """Each split's training and test rows, as sorted indices."""
    indices = np.arange(len(y))
    try:
        for split in splitter.split(np.zeros((len(y), 1)), y, *groups):
            train, test = (np.sort(indices[part]) for part in split)
            if not (len(train) and len(test)) or np.isin(test, train).any():
                raise ValueError("training and test rows must be separate, and neither empty.")
            yield train, test
    except (ValueError, IndexError) as error:
        raise DataError(f"The splitter cannot split the {len(y):,} fitted rows: {error}") from error


def _explicit(folds: Ints, training_rows: dict[int, Ints]) -> Folds:
    count, plain = int(folds.max()) + 1, folds.min() >= 0 and not training_rows
    single = bool(plain and count == len(folds))
    assign = partial(_fixed, folds)
    return Folds(pd.RangeIndex(count), assign, None if plain else training_rows, single)
