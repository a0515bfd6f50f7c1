"""Confirm separation by linear programming, and find the coefficients that it sends to infinity.

Each row pits its own class against every other. The classes are separated if some direction
raises the log-odds of one such pair and lowers none. Pairs that the fit has not yet decided must
stay level in that direction, which leaves few directions for the programme to search.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg, optimize, sparse

from formreg.numerics.arrays import Floats, Mask
from formreg.numerics.basis import find_basis
from formreg.numerics.blocks import Block
from formreg.numerics.losses import ClassLoss
from formreg.numerics.passes import Batch, Coding, Passes, Summary

DECIDED = 7.0  # log-odds beyond which a pair may be separated
MOST_PAIRS = 2000


@dataclass(frozen=True)
class Separation:
    """Masks shaped (columns, outputs)."""

    diverging: Mask  # the coefficients that have no finite estimate
    culprits: Mask  # a few that are enough to separate the classes


def find_separation(
    passes: Passes, loss: ClassLoss, coefficients: Floats, kept: Mask
) -> Separation | None:
    """Look for separation near a fit that will not settle."""
    coding = passes.coding
    shifted = coefficients
    if coding.constant is not None:
        shifted = coefficients + np.outer(coding.constant, coding.shift @ coefficients)
    pairs = partial(_pairs, coding, loss, kept, coding.contrasts @ shifted)
    null = find_basis(_LevelPairs(passes, pairs, kept.sum() * loss.outputs)).aliasing.null
    if not null.size:
        return None
    closest = passes.reduce(partial(_closest, pairs, null), shifted=True)
    if not len(closest.rows):
        return None
    scale = np.abs(closest.rows).mean(axis=0) + 1e-300
    moves = closest.rows @ null
    moves[np.abs(moves) <= 1] = 0
    units = np.abs(moves).max(axis=0) + 1
    moves, null = moves / units, null / units
    moves /= np.linalg.norm(moves, axis=1, keepdims=True)
    separated = _separable(moves)
    if not separated.any():
        return None
    free = linalg.null_space(moves[~separated], 1e-9) if not separated.all() else np.eye(len(units))
    directions, moves = null @ free, moves[separated] @ free
    sparse_direction = _sparsest(directions * scale[:, None], moves)
    involved = partial(_involved, coding, kept, np.abs(closest.rows).max(axis=0))
    return Separation(involved(directions), involved(directions @ sparse_direction))


@dataclass(frozen=True)
class _Pairs:
    """Rows of (own class − other class) ⊗ x, each with its fitted log-odds."""

    rows: Floats
    margins: Floats

    def __add__(self, other: _Pairs) -> _Pairs:
        rows, margins = np.vstack([self.rows, other.rows]), np.r_[self.margins, other.margins]
        return _Pairs(rows, margins).closest()

    def closest(self) -> _Pairs:
        order = np.argsort(self.margins, kind="stable")[:MOST_PAIRS]
        return _Pairs(self.rows[order], self.margins[order])


@dataclass(frozen=True)
class _LevelPairs:
    """The undecided pairs, as rows whose null space can be found like a design's."""

    passes: Passes
    pairs: Callable[[Batch], _Pairs]
    width: int

    @property
    def coding(self) -> Coding:
        return Coding(sparse.identity(self.width, format="csr"), np.zeros(self.width), None)

    @property
    def size(self) -> int:
        return self.passes.size

    @property
    def weight(self) -> float:
        return self.passes.size

    def reduce(self, summarise: Callable[[Batch], Summary], *, shifted: bool = False) -> Summary:
        return self.passes.reduce(partial(_summarise_level, self.pairs, summarise), shifted=True)

    def thinned(self) -> None:
        return None


def _pairs(
    coding: Coding, loss: ClassLoss, kept: Mask, coefficients: Floats, batch: Batch
) -> _Pairs:
    present, classes = loss.indicators(batch.y) > 0, len(loss.contrasts)
    own, other, row = np.nonzero(present[:, None] & ~np.eye(classes, dtype=bool)[:, :, None])
    signs = loss.contrasts[own] - loss.contrasts[other]
    rows = signs[:, :, None] * coding.columns(batch.x)[kept].T[row, None]
    margins = (signs * batch.x.times(coefficients).T[row]).sum(axis=1)
    # A proportion holds both classes, so it is never decided.
    return _Pairs(rows.reshape(len(row), -1), np.where(present[other, row], 0.0, margins))


def _summarise_level(
    pairs: Callable[[Batch], _Pairs], summarise: Callable[[Batch], Summary], batch: Batch
) -> Summary:
    found = pairs(batch)
    level = (found.rows * (found.margins < DECIDED)[:, None]).T
    return summarise(Batch(Block(level), found.margins))


def _closest(pairs: Callable[[Batch], _Pairs], null: Floats, batch: Batch) -> _Pairs:
    found = pairs(batch)
    moved = (found.margins >= DECIDED) & (np.abs(found.rows @ null) > 1).any(axis=1)
    return _Pairs(found.rows[moved], found.margins[moved]).closest()


def _separable(moves: Floats) -> Mask:
    """The largest set of pairs that one direction raises while it lowers none."""
    count, size = moves.shape
    result = optimize.linprog(
        np.r_[np.zeros(size), -np.ones(count)],
        sparse.hstack([sparse.csr_array(-moves), sparse.identity(count)]),
        np.zeros(count),
        bounds=[(None, None)] * size + [(0, 1)] * count,
    )
    return np.asarray(result.x[size:] > 0.5) if result.success else np.zeros(count, bool)


def _sparsest(directions: Floats, moves: Floats) -> Floats:
    """The mix of directions with the least absolute coefficients that raises every pair."""
    count, size = directions.shape
    directions = sparse.csr_array(directions / np.abs(directions).max())
    bound = -sparse.identity(count)
    result = optimize.linprog(
        np.r_[np.zeros(size), np.ones(count)],
        sparse.bmat([[directions, bound], [-directions, bound], [sparse.csr_array(-moves), None]]),
        np.r_[np.zeros(2 * count), -np.ones(len(moves))],
        bounds=(None, None),
    )
    return np.asarray(result.x[:size, None]) if result.success else np.eye(size)


def _involved(coding: Coding, kept: Mask, reach: Floats, directions: Floats) -> Mask:
    """Which of the design's coefficients move along any of these shifted directions."""
    outputs, count = len(directions) // kept.sum(), directions.shape[1]
    sizes = np.zeros(len(kept))
    sizes[kept] = reach.reshape(outputs, -1).max(axis=0)
    sizes = np.where(sizes > 0, sizes, 1.0)[:, None]
    changes = np.zeros((len(kept), outputs, count))
    changes[kept] = directions.reshape(outputs, -1, count).swapaxes(0, 1)
    noise = 1e-7 * (np.abs(changes) * sizes[..., None]).max(axis=(0, 1))
    changes[np.abs(changes) * sizes[..., None] <= noise] = 0
    given = coding.unshifted(changes.reshape(len(kept), -1)).reshape(changes.shape)
    return np.asarray((np.abs(given) * sizes[..., None] > noise).any(axis=2))
