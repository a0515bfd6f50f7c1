"""Many tiny matrices at once, shaped (rows, columns, groups) so that each entry is one array."""

from __future__ import annotations

import numpy as np

from formreg.numerics.arrays import Floats


def stack_product(first: Floats, second: Floats) -> Floats:
    """Each group's product."""
    return np.asarray(np.einsum("ikg,kjg->ijg", first, second))


def sandwiched(outer: Floats, stack: Floats) -> Floats:
    """outer · matrix · outer′ for each group's matrix."""
    return np.asarray(np.matmul(outer, np.tensordot(outer, stack, 1)))


def stack_inverse(stack: Floats) -> tuple[Floats, Floats]:
    """The inverse and the log-determinant of each positive definite matrix, by Gauss-Jordan."""
    inverse, logs = stack.copy(), np.zeros(stack.shape[-1])
    for k in range(len(stack)):
        pivot, column = inverse[k, k].copy(), inverse[:, k].copy()
        logs += np.log(pivot)
        inverse[:, k], inverse[k, k], column[k] = 0, 1, 0
        inverse[k] /= pivot
        inverse -= column[:, None] * inverse[k]
    return inverse, logs
