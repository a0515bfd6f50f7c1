"""The standardised columns that a penalised fit works in, and the penalty on each."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from formreg.numerics.arrays import EPSILON, Floats, Ints, Mask

# A function that finds the principal axes of some columns, and the mean square along each axis.
# It takes the columns' indices, sizes (root mean squares), means and relative rounding errors.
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
        The constant that was subtracted from each column before the fit received it.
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
    def column_sets(self) -> list[Ints]:
        """The sets of columns to whiten together: the unpenalised ones, then each grouped term."""
        free = np.flatnonzero(self.free | self.switched_off)[int(self.intercept) :]
        terms = () if self.switched_off else self.terms or ()
        return [free, *(np.asarray(term) for term in terms if len(term) > 1)]


@dataclass(frozen=True)
class Scaling:
    """The map from the design's columns to working columns, whose mean square is one.

    The columns are centred if there is an intercept, and then multiplied by `transform`. For each
    working column, `l1` weights the norm of its group and `l2` weights its square. `curvatures`
    has the mean square of each penalised column, in the units of the ridge penalty. `rotated`
    leaves it unchanged, so the default alphas do not depend on the rotation.
    """

    transform: Any  # (columns, working), sparse or dense
    centre: Floats
    groups: Ints
    l1: Floats
    l2: Floats
    curvatures: Floats

    def coefficients(self, positions: Floats) -> Floats:
        """Convert (working, k) positions to (columns, k) coefficients of the design's columns."""
        coefficients = np.asarray(self.transform @ positions)
        coefficients[0] -= self.centre @ coefficients
        return coefficients

    def columns(self, given: Floats) -> Floats:
        """Convert centred (columns, rows) values to (working, rows) values."""
        return np.asarray(self.transform.T @ given)

    def rotated(self, columns: Floats) -> Scaling:
        """Rotate a pure ridge onto its principal axes, of which there are no more than rows."""
        free, penalised = np.flatnonzero(self.l2 == 0), np.flatnonzero(self.l2 > 0)
        units = np.sqrt(self.l2[penalised])[:, None]
        axes, sizes, _ = np.linalg.svd(columns[penalised] / units, full_matrices=False)
        rank = int((sizes > sizes[0] * EPSILON * len(penalised)).sum())
        sizes = sizes[:rank] / np.sqrt(columns.shape[1])
        rotation = np.zeros((len(self.l2), len(free) + rank))
        rotation[free, np.arange(len(free))] = 1.0
        rotation[penalised, len(free) :] = axes[:, :rank] / units / sizes
        l2 = np.r_[np.zeros(len(free)), sizes**-2]
        transform = self.transform @ rotation
        return replace(self, transform=transform, groups=np.arange(len(l2)), l1=0 * l2, l2=l2)


def scaling_of(scheme: Scheme, mean: Floats, variance: Floats, axes: Axes) -> Scaling:
    """Standardise the columns on the training rows, and whiten each of `scheme.column_sets`."""
    # A variance within its own rounding error belongs to a constant column.
    noise = 1e-13 * (variance + mean**2) + (16 * EPSILON * (mean + scheme.shift)) ** 2
    deviation = np.sqrt(np.where(variance > noise, variance, 0.0))
    centre = mean * (np.arange(len(mean)) > 0) * scheme.intercept
    size = np.hypot(deviation, 0.0 if scheme.intercept else mean)
    usable = size > 0

    def whitened(columns: Ints) -> _Part:
        sizes = size[columns]
        rounding = EPSILON * (1 + np.abs(mean + scheme.shift)[columns] / sizes)
        return _whitened(columns, sizes, *axes(columns, sizes, (mean - centre)[columns], rounding))

    parts = [_single(np.zeros(1, int), np.ones(1), np.zeros(1))] if scheme.intercept else []
    free, *groups = (indices[usable[indices]] for indices in scheme.column_sets)
    if len(free):
        part = whitened(free)
        parts.append(replace(part, l1=0 * part.l1, l2=0 * part.l2))
    parts += [whitened(group) for group in groups if len(group)]
    alone = usable.copy()
    alone[np.concatenate([free, *groups])] = False
    columns = np.flatnonzero(alone)
    factors = (deviation[columns] if scheme.standardize else 1.0) / size[columns]
    parts.append(_single(columns, size[columns], factors))
    return _joined(parts, centre, scheme.l1_ratio)


def axes_of_gram(
    covariance: Floats, columns: Ints, sizes: Floats, means: Floats, rounding: Floats
) -> tuple[Floats, Floats]:
    """`Axes` from a covariance matrix. Rounding hides any axis shorter than about 1e-6."""
    moments = covariance[np.ix_(columns, columns)] + np.outer(means, means)
    values, vectors = np.linalg.eigh(moments / np.outer(sizes, sizes))
    resolved = values > max(1e-13 * len(values) * values[-1], 256 * rounding @ rounding)
    return values[resolved], vectors[:, resolved]


def axes_of_rows(
    centred: Floats, shares: Floats, columns: Ints, sizes: Floats, means: Floats, rounding: Floats
) -> tuple[Floats, Floats]:
    """`Axes` from an SVD of the (columns, rows) values, which is as precise as the data."""
    scaled = (centred[columns] + means[:, None]) * np.sqrt(shares) / sizes[:, None]
    vectors, lengths, _ = np.linalg.svd(scaled, full_matrices=False)
    resolved = lengths > 16 * (rounding @ np.abs(vectors) + EPSILON * lengths[0] * len(lengths))
    return lengths[resolved] ** 2, vectors[:, resolved]


@dataclass(frozen=True)
class _Part:
    """Some working columns: their entries in `transform`, and their groups numbered from zero."""

    rows: Ints
    columns: Ints
    entries: Floats
    groups: Ints
    l1: Floats
    l2: Floats


def _single(columns: Ints, sizes: Floats, factors: Floats) -> _Part:
    """Columns that are scaled one by one. `factors` multiply their penalties."""
    each = np.arange(len(columns))
    return _Part(columns, each, 1 / sizes, each, factors, factors**2)


def _whitened(columns: Ints, sizes: Floats, values: Floats, vectors: Floats) -> _Part:
    """One group of orthonormal columns. Its norm is ‖X w‖ / √n, however the term is coded."""
    transform, rank = vectors / np.sqrt(values) / sizes[:, None], len(values)
    rows, across = np.repeat(columns, rank), np.tile(np.arange(rank), len(columns))
    weights = np.full(rank, np.sqrt(rank))
    return _Part(rows, across, transform.ravel(), np.zeros(rank, int), weights, 1 / values)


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
