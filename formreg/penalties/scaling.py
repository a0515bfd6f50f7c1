"""The standardised columns that a penalised fit works in, and the penalty on each."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from formreg.numerics.arrays import EPSILON, Floats, Ints, Mask

# The mean squares along the principal axes of some columns, and the axes. It is given the columns'
# places, sizes and means as the fit sees them, and each one's rounding error relative to its size.
Axes = Callable[[Ints, Floats, Floats, Floats], tuple[Floats, Floats]]


@dataclass(frozen=True)
class Scheme:
    """What is penalised, and how.

    Attributes
    ----------
    free : (columns,) bool array
        The columns that are kept out of the penalty. An intercept is column 0.
    terms : tuple of range, or None
        The columns of each penalised term, if terms are penalised as wholes.
    shift : (columns,) array
        What was subtracted from the columns that the fit is given.
    switched_off : bool
        Whether the only alpha is 0, so that every column can be treated as free.
    """

    l1_ratio: float
    standardize: bool
    intercept: bool
    free: Mask
    terms: tuple[range, ...] | None
    shift: Floats
    switched_off: bool = False

    @property
    def bundles(self) -> list[Ints]:
        """The sets of columns that are each made orthonormal: the free ones, then each group."""
        free = np.flatnonzero(self.free | self.switched_off)[int(self.intercept) :]
        terms = () if self.switched_off else self.terms or ()
        return [free, *(np.asarray(term) for term in terms if len(term) > 1)]


@dataclass(frozen=True)
class Scaling:
    """Working columns of size one: the given columns, centred if there is an intercept, × `mix`.

    Per working column, `l1` weights the norm of its group, and `l2` its square. `curvatures` has
    the mean square of each penalised column, in the units of the ridge penalty. Rotating keeps it.
    """

    mix: Any  # (columns, working), sparse or dense
    centre: Floats
    groups: Ints
    l1: Floats
    l2: Floats
    curvatures: Floats

    def coefficients(self, positions: Floats) -> Floats:
        """(working, k) positions as (columns, k) coefficients of the given columns."""
        coefficients = np.asarray(self.mix @ positions)
        coefficients[0] -= self.centre @ coefficients
        return coefficients

    def columns(self, given: Floats) -> Floats:
        """(columns, rows) values, less `centre`, as (working, rows) values."""
        return np.asarray(self.mix.T @ given)

    def rotated(self, columns: Floats) -> Scaling:
        """For a pure ridge, the same fit with no more penalised columns than rows."""
        free, held = np.flatnonzero(self.l2 == 0), np.flatnonzero(self.l2 > 0)
        units = np.sqrt(self.l2[held])[:, None]
        axes, sizes, _ = np.linalg.svd(columns[held] / units, full_matrices=False)
        rank = int((sizes > sizes[0] * EPSILON * len(held)).sum())
        sizes = sizes[:rank] / np.sqrt(columns.shape[1])
        turn = np.zeros((len(self.l2), len(free) + rank))
        turn[free, np.arange(len(free))] = 1.0
        turn[held, len(free) :] = axes[:, :rank] / units / sizes
        l2 = np.r_[np.zeros(len(free)), sizes**-2]
        return replace(self, mix=self.mix @ turn, groups=np.arange(len(l2)), l1=0 * l2, l2=l2)


def scaling_of(scheme: Scheme, mean: Floats, variance: Floats, axes: Axes) -> Scaling:
    """Standardise on the training rows, whose axes are asked for only within bundles."""
    noise = 1e-13 * (variance + mean**2) + (16 * EPSILON * (mean + scheme.shift)) ** 2
    spread = np.sqrt(np.where(variance > noise, variance, 0.0))
    centre = mean * (np.arange(len(mean)) > 0) * scheme.intercept
    size = np.hypot(spread, 0.0 if scheme.intercept else mean)
    usable = size > 0

    def whitened(columns: Ints) -> _Part:
        sizes = size[columns]
        rounding = EPSILON * (1 + np.abs(mean + scheme.shift)[columns] / sizes)
        return _whitened(columns, sizes, *axes(columns, sizes, (mean - centre)[columns], rounding))

    parts = [_single(np.zeros(1, int), np.ones(1), np.zeros(1))] if scheme.intercept else []
    free, *groups = (bundle[usable[bundle]] for bundle in scheme.bundles)
    if len(free):
        part = whitened(free)
        parts.append(replace(part, l1=0 * part.l1, l2=0 * part.l2))
    parts += [whitened(group) for group in groups if len(group)]
    alone = usable.copy()
    alone[np.concatenate([free, *groups])] = False
    columns = np.flatnonzero(alone)
    factors = (spread[columns] if scheme.standardize else 1.0) / size[columns]
    parts.append(_single(columns, size[columns], factors))
    return _joined(parts, centre, scheme.l1_ratio)


def axes_of_products(
    covariance: Floats, columns: Ints, sizes: Floats, means: Floats, rounding: Floats
) -> tuple[Floats, Floats]:
    """`Axes` from a covariance matrix, which hides any axis shorter than about 1e-6."""
    moments = covariance[np.ix_(columns, columns)] + np.outer(means, means)
    values, vectors = np.linalg.eigh(moments / np.outer(sizes, sizes))
    real = values > max(1e-13 * len(values) * values[-1], 256 * rounding @ rounding)
    return values[real], vectors[:, real]


def axes_of_rows(
    centred: Floats, shares: Floats, columns: Ints, sizes: Floats, means: Floats, rounding: Floats
) -> tuple[Floats, Floats]:
    """`Axes` from the (columns, rows) values, which show all that the data's own digits do."""
    scaled = (centred[columns] + means[:, None]) * np.sqrt(shares) / sizes[:, None]
    vectors, lengths, _ = np.linalg.svd(scaled, full_matrices=False)
    real = lengths > 16 * (rounding @ np.abs(vectors) + EPSILON * lengths[0] * len(lengths))
    return lengths[real] ** 2, vectors[:, real]


@dataclass(frozen=True)
class _Part:
    """Some working columns: the entries of their `mix`, and their groups counted from zero."""

    rows: Ints
    columns: Ints
    entries: Floats
    groups: Ints
    l1: Floats
    l2: Floats


def _single(columns: Ints, sizes: Floats, factors: Floats) -> _Part:
    each = np.arange(len(columns))
    return _Part(columns, each, 1 / sizes, each, factors, factors**2)


def _whitened(columns: Ints, sizes: Floats, values: Floats, vectors: Floats) -> _Part:
    """One group of orthonormal columns, whose norm is then ‖X w‖ / √n in any coding."""
    mix, rank = vectors / np.sqrt(values) / sizes[:, None], len(values)
    rows, across = np.repeat(columns, rank), np.tile(np.arange(rank), len(columns))
    weights = np.full(rank, np.sqrt(rank))
    return _Part(rows, across, mix.ravel(), np.zeros(rank, int), weights, 1 / values)


def _joined(parts: list[_Part], centre: Floats, l1_ratio: float) -> Scaling:
    starts = np.cumsum([0] + [len(part.l1) for part in parts])
    placed = list(zip(parts, starts, strict=False))
    rows = np.concatenate([part.rows for part in parts])
    columns = np.concatenate([part.columns + start for part, start in placed])
    entries = np.concatenate([part.entries for part in parts])
    groups = np.concatenate([part.groups + start for part, start in placed])
    l2 = np.concatenate([part.l2 for part in parts])
    return Scaling(
        sparse.csr_array((entries, (rows, columns)), (len(centre), starts[-1])),
        centre,
        np.unique(groups, return_inverse=True)[1],
        l1_ratio * np.concatenate([part.l1 for part in parts]),
        (1 - l1_ratio) * l2,
        1 / l2[l2 > 0],
    )
