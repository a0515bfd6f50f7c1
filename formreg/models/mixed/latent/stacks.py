"""Many tiny matrices at once, shaped (rows, columns, groups) so that each entry is one array."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from formreg.numerics.arrays import Floats


def stack_product(first: Floats, second: Floats) -> Floats:
    """Each group's product."""
    return np.asarray(np.einsum("ikg,kjg->ijg", first, second))


def stack_times(stack: Floats, effects: Floats) -> Floats:
    """Each group's matrix times its rows of (effects, k) values."""
    parts = effects.reshape(len(stack), stack.shape[-1], -1)
    return np.asarray(np.einsum("ijg,jgk->igk", stack, parts).reshape(effects.shape))


def block_diagonal(*stacks: Floats) -> Any:
    """The sparse matrix that multiplies effects in that way, for one grouping after another."""
    columns, widths, end = [], [np.zeros(1, int)], 0
    for stack in stacks:
        width, size = len(stack), stack.shape[-1]
        places = np.arange(end, end := end + width * size).reshape(width, size)
        columns += [places.T.ravel()] * width
        widths.append(np.full(places.size, width))
    entries = np.concatenate([stack.swapaxes(1, 2).ravel() for stack in stacks])
    ends = np.concatenate(widths).cumsum()
    return sparse.csr_array((entries, np.concatenate(columns), ends), (end, end))


def sandwiched(outer: Floats, stack: Floats) -> Floats:
    """outer · matrix · outer′ for each group's matrix."""
    return np.asarray(np.matmul(outer, np.tensordot(outer, stack, 1)))


@np.errstate(all="ignore")
def stack_inverse(stack: Floats) -> tuple[Floats, Floats]:
    """Each inverse, by Gauss-Jordan, and log-determinant, which is NaN unless positive definite."""
    inverse, logs = stack.copy(), np.zeros(stack.shape[-1])
    for k in range(len(stack)):
        pivot, column = inverse[k, k].copy(), inverse[:, k].copy()
        logs += np.log(np.where(pivot > 0, pivot, np.nan))
        inverse[:, k], inverse[k, k], column[k] = 0, 1, 0
        inverse[k] /= pivot
        inverse -= column[:, None] * inverse[k]
    return inverse, logs
