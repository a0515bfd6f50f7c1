"""Triangular factors of small dense matrices."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from formreg.numerics.arrays import EPSILON, Floats, Mask


def cholesky(matrix: Floats) -> Floats | None:
    """The upper R with R′R = matrix, or None if the matrix is not positive definite."""
    if not len(matrix):
        return matrix
    factor, failed = lapack.dpotrf(matrix)
    return None if failed or not np.isfinite(factor.diagonal()).all() else np.asarray(factor)


def forced_cholesky(matrix: Floats) -> Floats:
    """The Cholesky factor, after the least ridge that rounding errors make necessary."""
    factor, ridge = cholesky(matrix), EPSILON * max(np.abs(matrix).max(initial=0.0), 1e-290)
    while factor is None:
        if not np.isfinite(ridge := ridge * 10):
            raise FloatingPointError("The matrix is not finite.")
        factor = cholesky(matrix + ridge * np.eye(len(matrix)))
    return factor


def inverse(upper: Floats) -> Floats:
    """The inverse of an upper triangular matrix."""
    return np.asarray(lapack.dtrtri(upper)[0]) if len(upper) else upper


def solved(factor: Floats, right: Floats) -> Floats:
    """The x with R′R x = right."""
    return np.asarray(lapack.dpotrs(factor, right)[0]) if len(factor) else right


def skipping_cholesky(gram: Floats, least: float) -> tuple[Floats, Mask]:
    """Factor in column order, skipping each column whose squared pivot is under `least`.

    Gives R, with a row per kept column and a column per column, and which were kept.
    """
    factor = cholesky(gram)
    if factor is not None and factor.diagonal().min(initial=1) ** 2 >= least:
        return factor, np.ones(len(gram), bool)
    factor, kept, rank = np.zeros_like(gram), np.zeros(len(gram), bool), 0
    for column in range(len(gram)):
        if gram[column, column] - factor[:rank, column] @ factor[:rank, column] >= least:
            row = gram[column, column:] - factor[:rank, column] @ factor[:rank, column:]
            factor[rank, column:] = row / np.sqrt(row[0])
            kept[column], rank = True, rank + 1
    return factor[:rank], kept


@dataclass(frozen=True)
class Triangle:
    """The R of a QR factorisation. Those of two sets of rows merge into that of both."""

    upper: Floats

    @classmethod
    def of(cls, rows: Floats) -> Triangle:
        return cls(np.asarray(np.linalg.qr(rows, mode="r")))

    def __add__(self, other: Triangle) -> Triangle:
        return Triangle.of(np.vstack([self.upper, other.upper]))
