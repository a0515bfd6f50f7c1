"""What covariances need to know of absorbed factors: their nesting, and their part in leverage."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from formreg.base.errors import DataError
from formreg.covariance.scores import (
    Differentiate,
    Scores,
    row_information,
)
from formreg.data.groups import Grouping
from formreg.design.rows import DesignRows
from formreg.design.values.expressions import Node
from formreg.numerics.absorbed.absorbing import Equations
from formreg.numerics.absorbed.cross_tables import Tables, cross_tables
from formreg.numerics.arrays import Floats, Ints, Mask, weighted
from formreg.numerics.rows import Batch, Coding

MOST_DUMMIES = 2500
MOST_DUMMY_CELLS = 100_000_000


@dataclass(frozen=True)
class _Clusters:
    """The lowest and the highest code of a cluster in each level."""

    low: Ints
    high: Ints

    def __add__(self, other: _Clusters) -> _Clusters:
        return _Clusters(np.minimum(self.low, other.low), np.maximum(self.high, other.high))


def nested_in_clusters(rows: DesignRows, counts: Sequence[int]) -> list[bool]:
    """For each absorbed factor, whether each of its levels lies in one cluster of some grouping."""
    design, sample = rows.design, rows.sample
    formula, nested = design.formula, [False] * len(design.groups)
    for column, count in zip(sample.groups, counts, strict=True):
        plain = Node("column", column)
        for at, groups in enumerate(design.groups):
            nested[at] |= any(formula.factors[n].arguments[0] == plain for n in groups.term.labels)
        unsure = [at for at, g in enumerate(design.groups) if not nested[at] and g.size >= count]
        if unsure:
            tag = Grouping.of(sample, column).codes
            found = rows.reduce(partial(clusters_of_levels, unsure), tag=tag)
            for at, clusters in zip(unsure, found, strict=True):
                nested[at] = bool((clusters.low == clusters.high).all())
    return nested


def clustered_parameters(scores: Scores, counts: Sequence[int]) -> float:
    """The K of the factor (n − 1) / (n − K). As in fixest, nested factors do not count."""
    groups, nested = scores.rows.design.groups, nested_in_clusters(scores.rows, counts)
    absorbed = sum(
        g.size * len(g.layout.names) - (g.size if inside else 1)
        for g, inside in zip(groups, nested, strict=True)
    )
    return len(scores.inverse_root) - scores.shrunk + (1 + absorbed if groups else 0)


@dataclass(frozen=True)
class Leverage:
    """Gives each row of a working batch its leverage, but for its weight.

    `first` is the inverse of the eliminated factor's table, placed among all the groups' columns,
    and `others` is as from `dummies`.
    """

    middle: Floats
    first: Any = None
    others: Floats | None = None

    @classmethod
    def of(cls, scores: Scores, purpose: str) -> Leverage:
        middle = scores.inverse_information
        if not scores.absorbed:
            return cls(middle)
        equations = equations_of(scores)
        return cls(middle, equations.first_inverse(), _others(equations, purpose))

    def __call__(self, batch: Batch) -> Floats:
        leverages = batch.x.quadratic(self.middle)
        if batch.regressors is not None:  # as in AER, the hat matrix is X (X̂′X̂)⁻¹ X̂′
            leverages = (self.middle @ batch.x.dense * batch.regressors.dense).sum(axis=0)
        if batch.groups is None or self.others is None:
            return leverages
        return leverages + self.of_groups(batch.groups.matrix)

    def of_groups(self, matrix: Any) -> Floats:
        """The absorbed factors' part, for the rows of a shifted batch's groups."""
        assert self.others is not None
        leverages = np.ravel((matrix @ self.first).multiply(matrix).sum(axis=1))
        for columns in np.array_split(self.others, self.others.shape[1] // 32 + 1, axis=1):
            leverages += ((matrix @ columns) ** 2).sum(axis=1)
        return leverages


def in_one_cluster(scores: Scores, way: int) -> Mask:
    """The design's columns that are zero outside one cluster, as a treatment of one state is."""
    sample = scores.rows.sample
    tag = Grouping.of(sample, sample.groups[way]).codes
    for rows in filter(None, [scores.rows.thinned(), scores.rows]):  # a sample often settles it
        found = rows.reduce(partial(_clusters_of_columns, rows.coding), tag=tag)
        if (found.low < found.high).all():
            break
    return np.asarray(found.low == found.high)


def dummies(scores: Scores, every: bool) -> Floats | None:
    """Effects whose products with the groups' columns are orthonormal under the working weights.

    They span the absorbed factors. Unless `every`, they leave out the largest one that is nested in
    the clusters, which changes nothing that is computed cluster by cluster.
    """
    if not scores.absorbed:
        return None
    sample, groups = scores.rows.sample, scores.rows.design.groups
    count = len(Grouping.of(sample, sample.groups[0]).labels)
    sizes = np.multiply(
        [g.size * (not every) for g in groups], nested_in_clusters(scores.rows, [count])
    )
    equations = equations_of(scores, int(sizes.argmax()) if sizes.any() else None)
    purpose = "CR2, CR3 or the wild bootstrap"
    return _others(equations, purpose) if sizes.any() else every_dummy(equations, purpose)


def every_dummy(equations: Equations, purpose: str) -> Floats:
    """Effects that give orthonormal columns, which span all the absorbed factors."""
    others = _others(equations, purpose)
    _check_size(len(others), len(others), purpose)
    values, vectors = np.linalg.eigh(equations.first_inverse().toarray())
    kept = values > 1e-13 * values.max()
    return np.asarray(np.c_[vectors[:, kept] * np.sqrt(values[kept]), others])


def equations_of(scores: Scores, eliminated: int | None = None) -> Equations:
    """D′WD under the working weights. See `Equations.of` for the factor to be `eliminated`."""
    summarise = partial(_tables, scores.derivatives, scores.rows.size)
    return Equations.of(scores.reduce(summarise), scores.rows.design.group_widths, eliminated)


def _others(equations: Equations, purpose: str) -> Floats:
    _check_size(len(equations.diagonal), len(equations.rest), purpose)
    return equations.orthonormal_rest()


def _check_size(effects: int, columns: int, purpose: str) -> None:
    if columns > MOST_DUMMIES or effects * columns > MOST_DUMMY_CELLS:
        raise DataError(
            f"{purpose} needs the leverage of the absorbed factors, and {columns:,} of their "
            'levels would have to be written out, which is too many. The covariances "HC1" and '
            '"cluster" have no such limit.'
        )


def _tables(derivatives: Differentiate, rows: int, batch: Batch) -> Tables:
    assert batch.groups is not None
    hessian = row_information(derivatives, batch)
    return cross_tables(batch.groups, weighted(hessian, batch.weights), rows)


def _clusters_of_columns(coding: Coding, batch: Batch) -> _Clusters:
    tags = [batch.tags[column != 0] for column in coding.columns(batch.x)]
    low = [some.min(initial=np.iinfo(np.int64).max) for some in tags]
    return _Clusters(np.array(low), np.array([some.max(initial=-1) for some in tags]))


def clusters_of_levels(places: Sequence[int], batch: Batch) -> tuple[_Clusters, ...]:
    """The range of the tags in each level, for the groupings at these places."""
    assert batch.groups is not None
    found = []
    for cells in (batch.groups.groupings[at][0] for at in places):
        low, high = np.full(cells.size, np.iinfo(np.int64).max), np.full(cells.size, -1)
        np.minimum.at(low, cells.codes, batch.tags)
        np.maximum.at(high, cells.codes, batch.tags)
        found.append(_Clusters(low, high))
    return tuple(found)
