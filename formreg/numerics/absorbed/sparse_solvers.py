"""Solvers for a sparse system that is singular but consistent, with several right-hand sides.

Each takes the preconditioner, which also measures a residual, and a limit for each such measure.
Each gives the solutions, and whether all reached their limits.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import splu

from formreg.numerics.arrays import Floats, Ints, Mask, ratio
from formreg.numerics.threads import in_threads

Operator = Callable[[Floats], Floats]

# Within this factor of its limit, a step that gains nothing has met rounding errors.
STALLED = 300.0
TRIAL_STEPS = 5
MOST_REFINEMENTS = 30


def conjugate_gradients(
    preconditioner: Any, right: Floats, limits: Floats, times: Operator, start: Floats, most: int
) -> tuple[Floats, bool]:
    """Up to `most` steps. It gives up early if a short run has no hope of finishing in time."""

    def solve(columns: Ints) -> tuple[Floats, bool]:
        parts = (right[:, columns], limits[columns], times, start[:, columns])
        return _conjugate_gradients(preconditioner, *parts, most)

    count = 2 if min(right.shape[1] - 1, len(right) // 1000) > 0 else 1  # a thread for each half
    found = list(in_threads(solve, np.array_split(np.arange(right.shape[1]), count)))
    return np.hstack([solution for solution, _ in found]), all(reached for _, reached in found)


def narrow_order(matrix: sparse.csr_array) -> tuple[Ints, Ints]:
    """An order that keeps the entries near the diagonal, and a bound on the number of entries that
    each column of the factor then has. Rows that are nearly full, as a year's is, go last."""
    size = matrix.shape[0]
    full = np.diff(matrix.indptr) > max(size // 10, 100)
    order = np.flatnonzero(~full)
    if len(order):
        inner = sparse.csr_matrix(matrix[order][:, order])
        order = order[csgraph.reverse_cuthill_mckee(inner, symmetric_mode=True)]
    order = np.r_[order, np.flatnonzero(full)]
    entries, places = matrix.tocoo(), np.argsort(order)
    earliest = np.arange(size)
    np.minimum.at(earliest, places[entries.row], places[entries.col])
    # A row of the factor has entries only from its own first one up to the diagonal.
    return order, np.cumsum(np.bincount(earliest, minlength=size) - 1) + 1


def factored_solve(
    preconditioner: Any, right: Floats, limits: Floats, matrix: Any, ridged: Any, order: Ints
) -> tuple[Floats, bool]:
    """Factor the matrix with a ridge, and refine until the ridge has left no trace."""
    ordered = sparse.csc_matrix(ridged[order][:, order])
    factor = splu(ordered, "NATURAL", 0.0, options={"SymmetricMode": True})
    solution, residual, before = np.zeros_like(right), right, np.full(len(limits), np.inf)
    for _ in range(MOST_REFINEMENTS):
        solution[order] += factor.solve(residual[order])
        residual = right - matrix @ solution
        squares = _dots(residual, preconditioner @ residual)
        if _finished(squares, before, limits).all():
            return solution, True
        before = squares
    return solution, False


def _conjugate_gradients(
    preconditioner: Any, right: Floats, limits: Floats, times: Operator, start: Floats, most: int
) -> tuple[Floats, bool]:
    solution, residual = start.copy(), right - times(start) if start.any() else right.copy()
    direction = preconditioner @ residual
    squares = before = _dots(residual, direction)
    active = squares > limits**2
    for step in range(1, most + 1):
        if not active.any():
            break
        product = times(direction)
        curvature = _dots(direction, product)
        length = squares / np.where(active & (curvature > 0), curvature, np.inf)
        solution += length * direction
        residual -= length * product
        scaled = preconditioner @ residual
        before, squares = squares, _dots(residual, scaled)
        direction = scaled + squares / np.where(active, before, np.inf) * direction
        active &= ~_finished(squares, before, limits)
        if TRIAL_STEPS <= step < most <= 100:
            hoped = squares * np.minimum(ratio(squares, before), 1) ** (most - step)
            if (hoped > limits**2)[active].any():
                break
    return solution, not active.any()


def _finished(squares: Floats, before: Floats, limits: Floats) -> Mask:
    stalled = (squares <= (STALLED * limits) ** 2) & (squares >= 0.9 * before)
    return np.asarray((squares <= limits**2) | stalled)


def _dots(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", first, second))
