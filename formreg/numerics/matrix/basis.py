"""Orthonormal coordinates for the design's columns, in which every solver works.

In these coordinates no tolerance depends on the data's units, and aliased columns are gone.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from formreg.base.errors import DataError
from formreg.numerics.arrays import Floats, Ints, Mask
from formreg.numerics.blocks import Block, Gram
from formreg.numerics.matrix import rank
from formreg.numerics.matrix.aliasing import Aliasing
from formreg.numerics.matrix.double_double import precise_product
from formreg.numerics.matrix.triangles import forced_cholesky, inverse
from formreg.numerics.rows import Batch, Coding, Recoded, Rows, Summary
from formreg.numerics.stacked import stacked

SAFE_INFLATION = 1e6  # up to this variance inflation factor, X′X still gives ten digits


@dataclass(frozen=True)
class Basis:
    """A change of coordinates, with the means to run a pass in it.

    Attributes
    ----------
    to_params : (columns, rank) array
        Turns coordinates into the design's coefficients.
    to_raw : (raw, rank) array or None
        Turns coordinates into coefficients of the shifted blocks. It is None for columns so
        ill-conditioned that this would lose digits. Each block is then rewritten in the
        coordinates, in extra precision. A "working block" is whichever of the two is in use.
    stride : float
        The size of the linear predictor that a coordinate of 1 gives. It is 1 unless the linear
        predictor has the units of the response.
    inflation : float
        The largest variance inflation factor of the shifted columns.
    """

    to_params: Floats
    to_raw: Floats | None
    aliasing: Aliasing
    nearly_aliased: Mask
    by_qr: bool
    stride: float = 1.0
    inflation: float = np.inf

    @property
    def rank(self) -> int:
        return int(self.to_params.shape[1])

    def working(self, coding: Coding, summarise: Callable[[Batch], Summary]) -> _Working[Summary]:
        """Adapt a function of working blocks to a pass, and say whether that pass is shifted."""
        if self.to_raw is not None:
            return summarise, True
        return partial(_rewritten, coding, self, summarise), False

    def reduce(self, rows: Rows, summarise: Callable[[Batch], Summary]) -> Summary:
        """Run a pass over working blocks, whose products the methods below translate."""
        summarise, shifted = self.working(rows.coding, summarise)
        return rows.reduce(summarise, shifted=shifted)

    def coefficients(self, coordinates: Floats) -> Floats:
        """The coefficients of a working block for these coordinates."""
        return coordinates if self.to_raw is None else self.to_raw @ coordinates

    def cross(self, product: Floats) -> Floats:
        """A working block's X′v in the coordinates."""
        return product if self.to_raw is None else self.to_raw.T @ product

    def gram(self, product: Gram) -> Floats:
        """A working block's X′WX in the coordinates."""
        return self.cross(self.cross(product.matrix()).T)

    def middle(self, form: Floats) -> Floats:
        """A quadratic form of the coordinates as one of a working block's rows."""
        return self.coefficients(self.coefficients(form).T)

    def position(self, coefficients: Floats) -> Floats:
        """The coordinates of (columns, outputs) coefficients, one output after another."""
        kept = self.aliasing.kept
        return np.asarray(np.linalg.solve(self.to_params[kept], coefficients[kept]).T.ravel())

    def owners(self, coding: Coding) -> Ints:
        """The number of each coordinate's part."""
        return coding.owners[self.aliasing.kept]

    def stretched(self, stride: float, coding: Coding) -> Basis:
        """The same directions, for a mean's linear predictor of about this size."""
        sizes = np.where(self.owners(coding) == 0, stride, 1.0)
        to_raw = None if self.to_raw is None else self.to_raw * sizes
        return replace(self, to_params=self.to_params * sizes, to_raw=to_raw, stride=stride)

    def rewriting(self) -> Basis:
        """The same coordinates, reached through extra-precise products."""
        return replace(self, to_raw=None)

    def whitened(self, gram: Floats) -> tuple[Basis, Floats]:
        """The basis that turns this Gram matrix into the identity, and the map into it."""
        factor = forced_cholesky(gram)
        return replace(self, to_params=self.to_params @ inverse(factor), to_raw=None), factor


_Working = tuple[Callable[[Batch], Summary], bool]


def block_gram(batch: Batch) -> Gram:
    """The weighted Gram matrix of a batch."""
    with np.errstate(over="ignore", invalid="ignore"):  # an overflow is reported after the merge
        return batch.x.gram(batch.weights)


def find_basis(
    rows: Rows,
    gram: Gram | None = None,
    *,
    by_qr: bool = False,
    safe_inflation: float = SAFE_INFLATION,
) -> Basis:
    """Find the basis from the shifted blocks' Gram matrix, with more passes only if needed."""
    coding = rows.coding
    gram = rows.reduce(block_gram, shifted=True) if gram is None else gram
    mean_gram = _mean_gram(rows, gram)
    if coding.penalised.any():
        free = find_basis(Recoded(rows, coding.only(~coding.penalised)), gram, by_qr=by_qr)
        return with_penalised(free, coding, mean_gram.diagonal())
    sizes = rank.sizes_of(mean_gram, coding)
    split = None if by_qr else rank.split_by_cholesky(mean_gram, sizes)
    split = split and rank.confirmed(split, rows)
    by_qr = split is None
    split = split or rank.split_by_qr(rows, sizes)
    basis = _basis_of(split, by_qr)
    if basis.rank == 0 or (not by_qr and split.inflation <= safe_inflation):
        return basis
    # The Cholesky factor has lost digits. A second pass measures how far the coordinates are from
    # orthonormal, and corrects them.
    basis = basis.rewriting()
    return basis.whitened(basis.reduce(rows, block_gram).matrix() / rows.weight)[0]


def full_rank_basis(rows: Rows) -> Basis | None:
    """The basis from a sample, if its columns are so clearly independent that all rows' are too."""
    mean_gram = _mean_gram(rows, rows.reduce(block_gram, shifted=True))
    if (penalised := rows.coding.penalised).any():
        free = full_rank_basis(Recoded(rows, rows.coding.only(~penalised)))
        return free and with_penalised(free, rows.coding, mean_gram.diagonal())
    split = rank.split_by_cholesky(mean_gram, rank.sizes_of(mean_gram, rows.coding))
    clear = split is not None and split.kept.all() and split.inflation <= SAFE_INFLATION / 10
    return _basis_of(split, by_qr=False) if split and clear else None


def with_penalised(free: Basis, coding: Coding, squares: Floats) -> Basis:
    """The basis of the unpenalised columns, joined by the others, which have these mean squares.

    Those are only scaled, so that their penalties stay diagonal. A penalty identifies its column,
    so none of them is aliased.
    """
    penalised, old = coding.penalised, free.aliasing
    sizes = np.sqrt(np.where(squares > 0, squares, 1.0))
    kept, nearly, magnitude = penalised.copy(), np.zeros(coding.width, bool), sizes.copy()
    kept[~penalised], nearly[~penalised] = old.kept, free.nearly_aliased
    magnitude[~penalised] = old.magnitude
    place = np.eye(coding.width)[:, ~penalised]
    scaled, into = np.diag(penalised / sizes)[:, kept], np.eye(kept.sum())[~penalised[kept]]
    return replace(
        free,
        to_params=place @ free.to_params @ into + scaled,
        to_raw=None if free.to_raw is None else free.to_raw @ into + coding.contrasts @ scaled,
        aliasing=Aliasing(kept, place @ old.null, magnitude),
        nearly_aliased=nearly,
    )


def _mean_gram(rows: Rows, gram: Gram) -> Floats:
    if not 1e-100 < (mean := rows.weight / rows.size) < 1e100:
        raise DataError(f"The weights are near {mean:.0e}. Give them units nearer to 1.")
    with np.errstate(over="ignore", invalid="ignore"):
        return rows.coding.gram(gram.matrix()) / rows.weight


def _basis_of(split: rank.Split, by_qr: bool) -> Basis:
    coding = split.sizes.coding
    to_params = coding.unshifted(split.whitener) * split.kept[:, None]
    to_raw = coding.contrasts @ split.whitener
    aliasing, nearly = Aliasing.of(split), split.nearly_aliased
    return Basis(to_params, to_raw, aliasing, nearly, by_qr, inflation=split.inflation)


def _rewritten(
    coding: Coding, basis: Basis, summarise: Callable[[Batch], Summary], batch: Batch
) -> Summary:
    columns = precise_product(basis.to_params.T, coding.columns(batch.x)).rounded()
    parts = np.split(columns, np.searchsorted(basis.owners(coding), range(1, len(coding.parts))))
    return summarise(batch._replace(x=stacked(list(map(Block, parts)))))
