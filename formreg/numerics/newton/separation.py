"""Confirm separation by linear programming, and find the coefficients that it sends to infinity.

The rows are separated if some direction of the coefficients raises one margin and lowers none.
Margins that are not saturated must stay level in that direction, which leaves few directions for
the programme to search. It starts from a sample of the saturated margins, and takes in more until
its answer holds for them all.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy
from scipy import linalg, sparse

from formreg.numerics.arrays import Floats, Ints, Mask, scrambled
from formreg.numerics.blocks import Gram
from formreg.numerics.losses import Likelihood
from formreg.numerics.matrix.basis import find_basis
from formreg.numerics.matrix.rank import sizes_of
from formreg.numerics.matrix.triangles import Triangle
from formreg.numerics.newton.margins import Margins
from formreg.numerics.rows import Batch, Coding, Rows

MOST_MARGINS = 500  # that one round adds to the programme
MOST_ROUNDS = 40


@dataclass(frozen=True)
class Separation:
    """Masks shaped (columns, outputs)."""

    diverging: Mask  # the coefficients that have no finite estimate
    sufficient: Mask  # a few that are enough to separate the rows
    ancillary: Mask  # the ancillary parameters that have no finite estimate


def find_separation(
    rows: Rows, loss: Likelihood, coefficients: Floats, kept: Mask
) -> Separation | None:
    """Look for separation near a fit that will not settle."""
    margins = Margins.of(rows, loss, coefficients, kept)
    null = find_basis(margins).aliasing.null
    cone = _search(margins, null) if null.size else None
    if cone is None:
        return None
    coding = rows.coding
    gram = coding.gram(rows.reduce(_plain_gram, shifted=True).matrix())
    sizes = sizes_of(gram / rows.size, coding).spread
    directions = (null / cone.units) @ cone.free
    own, ones = kept.sum() * loss.outputs, np.ones(len(loss.ancillary))
    scaled = directions * np.r_[np.tile(sizes[kept], loss.outputs), ones][:, None]
    constant = np.zeros(len(kept)) if coding.constant is None else coding.constant
    constants = np.r_[np.tile(constant[kept], loss.outputs), ones] != 0
    mix = _fewest_columns(margins, null, cone, scaled, constants)
    involved = partial(_involved, coding, kept, sizes)
    moving = np.abs(scaled[own:]) > 1e-7 * np.abs(scaled).max(axis=0)
    return Separation(
        involved(directions[:own]), involved(directions[:own] @ mix), moving.any(axis=1)
    )


@dataclass(frozen=True)
class _Cone:
    """What some margins say of the directions that keep the unsaturated ones level."""

    units: Floats  # a typical move along each direction
    free: Floats  # orthonormal mixes of them, which move only separated margins
    separating: Floats  # one mix that raises every separated margin
    separated: Floats  # the moves of those margins

    @classmethod
    def of(cls, moves: Floats) -> _Cone:
        units = np.array([np.median(m[m > 0]) if m.any() else 1.0 for m in np.abs(moves.T)])
        moves = _normalised(moves / units)
        separated, separating = _separable(moves)
        # The triangle has the same null space as the rows, and is far smaller.
        level = Triangle.of(np.vstack([moves[~separated], np.zeros(len(units))])).upper
        free = linalg.null_space(level, 1e-9) if level.any() else np.eye(len(units))
        return cls(units, free, separating, moves[separated])

    def explains(self, moves: Floats) -> Mask:
        moves = _normalised(moves / self.units)
        still = np.abs(moves @ self.free).max(axis=1, initial=0.0) < 1e-7
        return np.asarray(still | (moves @ self.separating > 1e-6))


@dataclass(frozen=True)
class _Sample:
    """The distinct (margins, directions) moves with the least hashes, however rows are split."""

    moves: Floats
    hashes: Ints

    @classmethod
    def of(cls, moves: Floats, hashes: Ints) -> _Sample:
        chosen = np.unique(hashes, return_index=True)[1][:MOST_MARGINS]
        return cls(moves[chosen], hashes[chosen])

    def __add__(self, other: _Sample) -> _Sample:
        return _Sample.of(np.vstack([self.moves, other.moves]), np.r_[self.hashes, other.hashes])


def _search(margins: Margins, null: Floats) -> _Cone | None:
    """The cone that holds for all margins, or None if none is separated."""
    directions, cone = margins.coding.contrasts @ null, None
    moves = np.empty((0, null.shape[1]))
    for _ in range(MOST_ROUNDS):
        more = margins.reduce(partial(_unexplained, directions, cone)).moves
        if not len(more):
            return cone if cone and len(cone.separated) and cone.free.size else None
        moves = np.vstack([moves, more])
        cone = _Cone.of(moves)
    return None


def _unexplained(directions: Floats, cone: _Cone | None, batch: Batch) -> _Sample:
    moves = batch.x.times(directions).T
    moves[np.abs(moves) <= 1] = 0  # the null vectors are scaled so that this much is rounding
    moves = moves[(batch.weights == 0) & moves.any(axis=1)]
    if cone is not None:
        moves = moves[~cone.explains(moves)]
    hashes = scrambled(moves.view(np.int64) + np.arange(moves.shape[1]), 0).sum(axis=1)
    return _Sample.of(moves, hashes)


def _normalised(moves: Floats) -> Floats:
    return np.asarray(moves / np.linalg.norm(moves, axis=1, keepdims=True))


def _separable(moves: Floats) -> tuple[Mask, Floats]:
    """The largest set of margins that one direction raises while it lowers none, with it."""
    count, size = moves.shape
    result = scipy.optimize.linprog(
        np.r_[np.zeros(size), -np.ones(count)],
        sparse.hstack([sparse.csr_array(-moves), sparse.identity(count)]),
        np.zeros(count),
        bounds=[(None, None)] * size + [(0, 1)] * count,
    )
    solution = result.x if result.success else np.zeros(size + count)
    return solution[size:] > 0.5, solution[:size]


def _fewest_columns(
    margins: Margins, null: Floats, cone: _Cone, scaled: Floats, constant: Mask
) -> Floats:
    """A mix of the free directions that raises every separated margin and uses few columns."""
    directions, moves = margins.coding.contrasts @ null, cone.separated
    mix = _sparsest(scaled, moves @ cone.free, np.ones(len(scaled), bool))
    if mix is None:
        return np.eye(scaled.shape[1])
    # The best direction uses a little of every column, so try to do without the minor ones.
    shares = np.abs(scaled @ mix) * ~constant
    major = constant | (shares >= 0.1 * shares.max())
    for _ in range(MOST_ROUNDS):
        reduced = _sparsest(scaled, moves @ cone.free, major)
        if reduced is None:
            break
        trial = replace(cone, separating=cone.free @ reduced)
        more = margins.reduce(partial(_unexplained, directions, trial)).moves
        if not len(more):
            return reduced[:, None]
        moves = np.vstack([moves, _normalised(more / cone.units)])
    return mix[:, None]


def _sparsest(directions: Floats, moves: Floats, allowed: Mask) -> Floats | None:
    """The mix with the least absolute coefficients that raises every margin, if one does."""
    count, size = directions.shape
    directions = sparse.csr_array(directions / np.abs(directions).max())
    bound = -sparse.identity(count)
    result = scipy.optimize.linprog(
        np.r_[np.zeros(size), np.ones(count)],
        sparse.bmat([[directions, bound], [-directions, bound], [sparse.csr_array(-moves), None]]),
        np.r_[np.zeros(2 * count), -np.ones(len(moves))],
        bounds=[(None, None)] * size + [(0, None if may else 0) for may in allowed],
    )
    return np.asarray(result.x[:size]) if result.success else None


def _involved(coding: Coding, kept: Mask, sizes: Floats, directions: Floats) -> Mask:
    """Which of the design's coefficients move along any of these shifted directions."""
    outputs, count = len(directions) // kept.sum(), directions.shape[1]
    changes, sizes = np.zeros((len(kept), outputs, count)), sizes[:, None, None]
    changes[kept] = directions.reshape(outputs, -1, count).swapaxes(0, 1)
    noise = 1e-7 * (np.abs(changes) * sizes).max(axis=(0, 1))
    changes[np.abs(changes) * sizes <= noise] = 0
    given = coding.unshifted(changes.reshape(len(kept), -1)).reshape(changes.shape)
    return np.asarray((np.abs(given) * sizes > noise).any(axis=2))


def _plain_gram(batch: Batch) -> Gram:
    return batch.x.gram(None)
