"""The simplex method, which takes a quantile regression from near its minimum to exactly there.

A vertex is a fit through as many rows as there are columns, which are its basic rows. Each pivot
frees one of them, and follows that edge for as long as the loss falls.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from formreg.base.errors import DataError
from formreg.models.robust.interior_point import nearly_optimal_residuals
from formreg.numerics.arrays import EPSILON, Floats, Ints

ROUNDING = 16 * EPSILON
INDEPENDENT = 1e-4  # the least share of a row that must lie outside the span of the earlier ones
PARALLEL = 1e-10  # the cosine under which a row's residual counts as constant along an edge
PIVOTS_PER_COLUMN = 1000
MANY_TIES = 50  # for each column


class Minimum(NamedTuple):
    """The residuals are exactly zero for the rows that the fit passes through."""

    coordinates: Floats
    residuals: Floats
    unique: bool


@dataclass(frozen=True)
class Vertex:
    """A fit through some basic rows.

    Attributes
    ----------
    edges : (rank, rank) array
        Each column is the direction that raises the fit of one basic row, and holds the others.
    nudges : (rows,) array
        The residuals of an infinitely small change to the response. They put each tied row on one
        side of the fit, so that the pivots cannot cycle.
    signs : (rows,) array
        The side that each row is on, and 0 for the basic ones.
    """

    edges: Floats
    coordinates: Floats
    residuals: Floats
    nudges: Floats
    signs: Floats


def exact_minimum(x: Floats, y: Floats, q: float, start: Floats) -> Minimum:
    """Minimise the check loss, for columns shaped (rank, rows), from a fit with these residuals."""
    lengths = np.sqrt(np.einsum("ij,ij->j", x, x))
    nudge = lengths * np.random.default_rng(0).uniform(-1, 1, len(y))
    basic = nearest_rows(x, lengths, start)
    basic = _among_ties(x, q, lengths, _vertex(x, y, nudge, lengths, basic), basic)
    for _ in range(PIVOTS_PER_COLUMN * len(x)):
        vertex = _vertex(x, y, nudge, lengths, basic)
        pull = x @ np.where(vertex.signs, q - (vertex.signs < 0), 0) @ vertex.edges
        edges, slopes = np.c_[vertex.edges, -vertex.edges], np.r_[1 - q - pull, q + pull]
        sizes = np.linalg.norm(edges, axis=0)
        rounding = ROUNDING * sizes * lengths.sum()
        if (slopes >= -rounding).all():
            unique = not _can_move(x, lengths, vertex, (edges / sizes)[:, slopes <= rounding])
            return Minimum(vertex.coordinates, vertex.residuals, unique)
        best = np.argmin((slopes + rounding) / sizes)
        rises = edges[:, best] @ x
        rises[np.abs(rises) <= PARALLEL * sizes[best] * lengths] = 0
        basic[best % len(x)] = _entering_row(vertex, rises, slopes[best] + rounding[best])
    raise DataError(
        "Rounding errors hide the minimum of the quantile regression. Look for extreme values or "
        "weights, and for columns that nearly repeat others."
    )


def nearest_rows(x: Floats, lengths: Floats, residuals: Floats) -> Ints:
    """The linearly independent rows that lie nearest to the fit."""
    order = np.flatnonzero(lengths)
    order = order[np.argsort(np.abs(residuals[order]) / lengths[order])]
    chosen: list[int] = []
    outside, run = np.eye(len(x)), max(4 * len(x), 1000)
    for rows in np.split(order, range(run, len(order), run)):
        parts = outside @ (x[:, rows] / lengths[rows])
        while (new := np.linalg.norm(parts, axis=0) > INDEPENDENT).any():
            chosen.append(rows[new][0])
            if len(chosen) == len(x):
                return np.array(chosen)
            rows, parts = rows[new], parts[:, new]
            unit = parts[:, 0] / np.linalg.norm(parts[:, 0])
            parts, outside = (each - np.outer(unit, unit @ each) for each in (parts, outside))
    raise AssertionError("Orthonormal columns have as many independent rows.")


def _among_ties(x: Floats, q: float, lengths: Floats, vertex: Vertex, basic: Ints) -> Ints:
    """Better basic rows for the same fit, if it passes through very many, as it does for counts.

    Choosing among them is a quantile regression of the nudges, which takes many pivots but few
    interior steps. The other rows are put far off, so that they keep their sides.
    """
    tied = vertex.residuals == 0
    if tied.sum() < MANY_TIES * len(x):
        return basic
    nudges = np.where(tied, vertex.nudges, vertex.signs * 100 * np.abs(vertex.nudges[tied]).max())
    chosen = nearest_rows(x, lengths, nearly_optimal_residuals(x, nudges, q))
    return chosen if tied[chosen].all() else basic


def _vertex(x: Floats, y: Floats, nudge: Floats, lengths: Floats, basic: Ints) -> Vertex:
    rows = (x[:, basic] / lengths[basic]).T
    right = np.c_[y[basic], nudge[basic], np.eye(len(basic))] / lengths[basic, None]
    found = np.linalg.solve(rows, right)
    coordinates, edges = found[:, 0], found[:, 2:]
    residuals, nudges = y - coordinates @ x, nudge - found[:, 1] @ x
    growth = np.linalg.norm(edges * lengths[basic]) * np.linalg.norm(coordinates)
    residuals[np.abs(residuals) <= ROUNDING * growth * lengths] = 0
    residuals[basic] = nudges[basic] = 0
    signs = np.sign(np.where(residuals, residuals, nudges))
    return Vertex(edges, coordinates, residuals, nudges, signs)


def _entering_row(vertex: Vertex, rises: Floats, slope: float) -> int:
    """The row at which the loss stops falling. Each row that the fit crosses adds to the slope."""
    rows = np.flatnonzero(vertex.signs * rises > 0)
    rises = rises[rows]
    order = np.lexsort((vertex.nudges[rows] / rises, vertex.residuals[rows] / rises))
    return int(rows[order[np.searchsorted(np.cumsum(np.abs(rises[order]))[:-1], -slope)]])


def _can_move(x: Floats, lengths: Floats, vertex: Vertex, level: Floats) -> bool:
    """Whether some mix of the edges on which the loss is level crosses none of the tied rows."""
    tied = (vertex.residuals == 0) & (vertex.signs != 0)
    if not level.size or not tied.any():
        return bool(level.size)
    crossings = (level.T @ x[:, tied] * (vertex.signs[tied] / lengths[tied])).T
    crossings[np.abs(crossings) <= PARALLEL] = 0
    zeros, gains = np.zeros(len(crossings)), -np.ones(level.shape[1])
    return bool(scipy.optimize.linprog(gains, crossings, zeros, bounds=(0, 1)).fun < -0.5)
