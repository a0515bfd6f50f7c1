"""The linearised covariance of a stratified sample of groups, as `survey::svyglm` has it.

A stratum of n groups adds n / (n − 1) times the outer products of their summed scores about the
mean. A group with no fitted row is still part of the design, and has a sum of zero.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from formreg.base.errors import DataError, DataWarning, Note, listed
from formreg.covariance.meat import Meat
from formreg.covariance.scores import (
    Scores,
)
from formreg.data.groups import Grouping
from formreg.data.sample import Choice, Piece, Sample
from formreg.numerics.arrays import Floats, Ints
from formreg.numerics.rows import Batch

Coder = Callable[[Piece], Ints]


def survey_meat(scores: Scores, stratum: str | None) -> Meat:
    """Without groups in the sample, each row is one. Without `stratum`, there is one stratum."""
    fitted = scores.rows.sample
    roles = {"strata": stratum, "groups": next(iter(fitted.groups), None)}
    columns = {role: name for role, name in roles.items() if name is not None}
    # This also refuses a fitted row that has no label.
    notes = [n for role, name in columns.items() for n in Grouping.of(fitted, name, role).notes]
    # One of the formula's columns is carried, so that a chunk has rows even where nothing is
    # required.
    choice = Choice(tuple(columns.values()), counts=fitted.choice.counts)
    design = Sample(fitted.source, choice, fitted.names[:1])
    strata, groups = (
        None if name is None else Grouping.of(design, name) for name in roles.values()
    )
    sizes, used = (_sizes(sample, strata, groups) for sample in (design, fitted))
    _refuse_lonely(strata, (sizes == 1) & (used > 0))
    factors = sizes / np.maximum(sizes - 1, 1)
    if groups is None:
        matrix, plain = _between_rows(scores, partial(_codes, strata), sizes, factors)
    else:
        matrix, plain = _between_groups(scores, strata, groups, sizes, factors)
    count, present = round(used.sum()), int(np.count_nonzero(used))
    df = count - present + 1 - (scores.rows.tally.observations - scores.df_resid)
    if df <= 0:
        text = (
            "The design has too few groups for so many coefficients, so t and F have no degrees "
            "of freedom, and their p-values and intervals are NaN. Use fewer terms, or use_t=False."
        )
        notes.append(Note(DataWarning, text))
    meat = Meat(matrix, (plain,), (count,) if groups else (), tuple(notes))
    return replace(meat, strata=present if strata else 0, design_df=df if df > 0 else np.nan)


def _codes(grouping: Grouping | None, piece: Piece) -> Ints:
    return grouping.codes(piece) if grouping else np.zeros(piece.size, int)


def _pair_codes(strata: Grouping | None, groups: Grouping, piece: Piece) -> Ints:
    """A group is known by its stratum and its label, since strata often reuse the labels."""
    return np.asarray(_codes(strata, piece) * len(groups.labels) + groups.codes(piece))


def _pairs(sample: Sample, strata: Grouping | None, groups: Grouping) -> Ints:
    found = sample.reduce(partial(_distinct, partial(_pair_codes, strata, groups)))
    return np.array(sorted(found))


def _distinct(codes: Coder, piece: Piece) -> frozenset[int]:
    return frozenset(np.unique(codes(piece)).tolist())


def _sizes(sample: Sample, strata: Grouping | None, groups: Grouping | None) -> Floats:
    """The number of groups, or else of rows, in each stratum."""
    count = len(strata.labels) if strata else 1
    if groups is None:
        return np.asarray(sample.reduce(partial(_rows_by_stratum, strata, count)))
    return np.bincount(_pairs(sample, strata, groups) // len(groups.labels), minlength=count)


def _rows_by_stratum(strata: Grouping | None, count: int, piece: Piece) -> Floats:
    return np.bincount(_codes(strata, piece), piece.counts, count)


def _refuse_lonely(strata: Grouping | None, lonely: Ints) -> None:
    if strata is None and lonely.any():
        raise DataError("`groups` has only one group. It needs at least two.")
    if strata is not None and lonely.any():
        raise DataError(
            f"There is only one group in the stratum {listed(strata.labels[lonely].tolist())}, "
            "which gives no variance. Join it to a similar stratum. To fit a part of the sample, "
            "pass all its rows and choose with subset=."
        )


def _between_groups(
    scores: Scores, strata: Grouping | None, groups: Grouping, sizes: Floats, factors: Floats
) -> tuple[Floats, Floats]:
    """The meat, and the plain outer products."""
    pairs = _pairs(scores.rows.sample, strata, groups)
    places = partial(_places, pairs, partial(_pair_codes, strata, groups))
    sums, stratum = scores.sums(places, len(pairs)), pairs // len(groups.labels)
    totals = np.zeros((len(sizes), sums.shape[1]))
    np.add.at(totals, stratum, sums)
    products = (sums.T * factors[stratum]) @ sums
    return products - (totals.T * factors / sizes) @ totals, products


def _places(pairs: Ints, codes: Coder, piece: Piece) -> Ints:
    return np.asarray(np.searchsorted(pairs, codes(piece)))


def _between_rows(
    scores: Scores, strata: Coder, sizes: Floats, factors: Floats
) -> tuple[Floats, Floats]:
    """The same where each row is a group, without a sum for each."""
    products = scores.squares(partial(_of_stratum, np.sqrt(factors)), strata)
    totals = scores.sums(strata, len(sizes))
    return products - (totals.T * factors / sizes) @ totals, products


def _of_stratum(values: Floats, batch: Batch) -> Floats:
    return np.asarray(values[batch.tags])
