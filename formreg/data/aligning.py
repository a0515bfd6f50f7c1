"""Line up the rows that several fits have in common."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from formreg.base.errors import DataError
from formreg.data.sample import Piece, Sample
from formreg.numerics.arrays import Ints
from formreg.numerics.rows import Summary


def common_rows(samples: Sequence[Sample]) -> list[Sample]:
    """Each sample cut down to the rows that all of them have, in the same order."""
    if not all(sample.in_memory for sample in samples):
        return [_joint(samples)] * len(samples)
    keys = _row_keys(samples)
    shared = reduce(np.intersect1d, keys)
    if not len(shared := shared[shared >= 0]):
        raise DataError("The models have no fitted row in common. Fit them to the same frame.")
    common = []
    for sample, own in zip(samples, keys, strict=True):
        order = np.argsort(own)
        rows = order[np.searchsorted(own, shared, sorter=order)]
        common.append(sample.where(partial(_chosen, rows)))
    return common


def reduce_together(
    samples: Sequence[Sample], summarise: Callable[[Sequence[Piece]], Summary]
) -> Summary:
    """One pass over samples that have the same rows, with a piece of each."""
    if samples[0].in_memory:
        return summarise([sample.piece("") for sample in samples])
    return samples[0].reduce(partial(_repeated, summarise, len(samples)))


def _repeated(summarise: Callable[[Sequence[Piece]], Summary], count: int, piece: Piece) -> Summary:
    return summarise([piece] * count)


def _chosen(rows: Ints, piece: Piece) -> Ints:
    """A filter that picks fixed rows. Unlike a lambda, it can be pickled."""
    return rows


def _row_keys(samples: Sequence[Sample]) -> list[Ints]:
    """Each sample's rows as positions in the first one's frame, or -1 if they are not there."""
    first, keys = samples[0].frame("").index, []
    for sample in samples:
        index, places = sample.frame("").index, sample.piece("").places
        if not index.equals(first) and not (index.is_unique and first.is_unique):
            raise DataError(
                "The models were fitted to different frames whose index repeats, so their rows "
                "cannot be matched. Fit them to the same frame."
            )
        if index.nlevels != first.nlevels:
            raise DataError("The models' frames have unlike indexes. Fit them to the same frame.")
        keys.append(places if index.equals(first) else first.get_indexer(index)[places])
    return keys


def _joint(samples: Sequence[Sample]) -> Sample:
    """The rows of one chunked source that are complete for every sample."""
    first = samples[0]
    for sample in samples:
        if sample.in_memory or sample.source != first.source:
            raise DataError(
                "Models on data in chunks must share the same `data`: one path or object."
            )
        if replace(sample.choice, required=()) != replace(first.choice, required=()):
            raise DataError(
                "The models differ in their weights or subset. Give every model the same."
            )
    required = tuple(dict.fromkeys(name for s in samples for name in s.choice.required))
    grouped = next((sample for sample in samples if sample.groups), first)
    return replace(grouped, choice=replace(first.choice, required=required))
