"""The within transformation: each column less its fit on the absorbed factors.

It works on the variables, which are the design's columns, then the instruments that are not among
them, and last the response less its offset. Anything that a fit needs is a mix of those.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from formreg.base.errors import DataError
from formreg.numerics.absorbed.absorbing import ERROR, TIGHT, Equations
from formreg.numerics.absorbed.cross_tables import Tables, cross_tables
from formreg.numerics.arrays import Floats, scrambled, weighted
from formreg.numerics.blocks import Block, Gram
from formreg.numerics.matrix.basis import Basis, block_gram, find_basis
from formreg.numerics.matrix.rank import DATA_ROUNDING
from formreg.numerics.merging import merge
from formreg.numerics.rows import Batch, Coding, Rows, Transformed


@dataclass(frozen=True)
class Variables:
    """How the variables come from a shifted batch."""

    columns: Coding
    instruments: Coding | None  # of the excluded instruments alone
    centre: float  # a typical value of the response

    @property
    def shift(self) -> Floats:
        """What has been taken from each variable."""
        codings = filter(None, [self.columns, self.instruments])
        return np.concatenate([*(coding.shift for coding in codings), [self.centre]])

    def mixed(self, batch: Batch, mix: Floats) -> Floats:
        """The (rows, k) values of (variables, k) mixes."""
        width = self.columns.width
        values = batch.x.by_row(self.columns.contrasts @ mix[:width])
        if self.instruments and batch.instruments:
            values += batch.instruments.by_row(self.instruments.contrasts @ mix[width:-1])
        for place in np.flatnonzero(mix[-1]):
            values[:, place] += mix[-1, place] * (batch.target - self.centre)
        return values


@dataclass(frozen=True)
class Projection:
    """Gives a batch new columns, each a mix of the variables less a mix of the groups' columns.

    The last such mix is no column. It is added to the offset with `level`, or if that is None, it
    takes the place of the response. With instruments, the new columns are first-stage fits, and
    `regressors` gives the columns that they stand for.
    """

    variables: Variables
    mix: Floats  # (variables, columns + 1)
    effects: Floats | None  # (effects, columns + 1)
    level: float | None = None
    regressors: Projection | None = None

    def __call__(self, batch: Batch) -> Batch:
        values = self.variables.mixed(batch, self.mix)
        if batch.groups and self.effects is not None:
            values -= batch.groups.matrix @ self.effects
        regressors = self.regressors(batch).x if self.regressors else None
        batch = batch._replace(x=Block(values[:, :-1].T), regressors=regressors)
        if self.level is None:
            return batch._replace(y=values[:, -1].copy(), offset=None)
        return batch._replace(offset=merge(batch.offset, values[:, -1] + self.level))

    def over(self, rows: Rows, noise: Floats | None = None) -> Transformed:
        """The rows with these columns."""
        width = self.mix.shape[1] - 1
        return Transformed(rows, self, Coding(np.eye(width), np.zeros(width), None, noise))


@dataclass(frozen=True)
class Within:
    """The variables with their fits on the groups' columns. With no groups, they stay as they are.

    Attributes
    ----------
    effects : (effects, variables) array or None
    noise : (variables,) array
        A bound on the root mean square of each transformed variable's error.
    null : (effects,) array or None
        A random combination of the effects that is zero in every fitted row.
    means : (effects,) array or None
        The weighted mean of each of the groups' columns.
    rank : int
        The number of absorbed parameters.
    """

    variables: Variables
    effects: Floats | None
    noise: Floats
    null: Floats | None = None
    means: Floats | None = None
    rank: int = 0
    reached: bool = True

    def projection(self, mix: Floats) -> Projection:
        """Gives these mixes of the transformed variables, the last as the response."""
        return Projection(self.variables, mix, None if self.effects is None else self.effects @ mix)

    def rows(self, rows: Rows, columns: Floats, target: Floats) -> Transformed:
        """The rows of the regression of one mix on some others."""
        projection = self.projection(np.column_stack([columns, target]))
        return projection.over(rows, self.noise @ np.abs(columns))


def absorb(rows: Rows, variables: Variables, widths: Sequence[int]) -> Within:
    """Fit every variable on the groups' columns, in one pass. See `Equations.of` for `widths`."""
    rounding = DATA_ROUNDING * np.abs(variables.shift)
    if not widths:
        return Within(variables, None, rounding)
    tables, sums, squares = rows.reduce(partial(_sums, variables, rows.size), shifted=True)
    if not np.isfinite(squares).all():
        raise DataError("Products of the columns or weights overflow. Give them smaller units.")
    equations = Equations.of(tables, widths)
    # What the equations cannot recover of some random effects is a random null vector.
    probe = _random_effects(equations, widths)[:, None]
    sums, squares = np.hstack([sums, equations.times(probe)]), np.r_[squares, rows.weight]
    effects, reached = equations.solve(sums, TIGHT * np.sqrt(squares))
    noise = rounding + ERROR * np.sqrt(squares[:-1] / rows.weight)
    null = probe[:, 0] - effects[:, -1]
    totals = np.concatenate([tables[g.start, j] for g in equations.groupings for j in g])
    return Within(
        variables,
        effects[:, :-1],
        noise,
        null,
        totals / tables[0, 0].sum(),
        equations.rank(),
        reached,
    )


def group_sums(batch: Batch, values: Floats) -> Floats:
    """D′v for (rows, k) values."""
    assert batch.groups is not None
    return np.asarray(batch.groups.matrix.T @ values)


def _sums(variables: Variables, rows: int, batch: Batch) -> tuple[Tables, Floats, Floats]:
    assert batch.groups is not None
    values = variables.mixed(batch, np.eye(len(variables.shift)))
    scaled = values if batch.weights is None else values * batch.weights[:, None]
    with np.errstate(over="ignore", invalid="ignore"):
        squares = (scaled.T @ values).diagonal()
    return cross_tables(batch.groups, batch.weights, rows), group_sums(batch, scaled), squares


def _random_effects(equations: Equations, widths: Sequence[int]) -> Floats:
    """Effects that each move a row by about 1, whatever the units of the slopes."""
    diagonals = [equations.tables[i, i] for i in range(sum(widths))]
    sizes = np.concatenate([np.full(len(d), d.sum() / diagonals[0].sum() or 1) for d in diagonals])
    return np.asarray((scrambled(np.arange(len(sizes)), 0) / 2.0**63 - 1) / np.sqrt(sizes))


class Regression(NamedTuple):
    """A least-squares fit. `coordinates` are in `basis`, and `total` is the target's squares."""

    basis: Basis
    coordinates: Floats
    residual: float
    total: float

    @property
    def coefficients(self) -> Floats:
        return self.basis.to_params @ self.coordinates


def regress(rows: Transformed) -> Regression:
    """Least squares on transformed rows, refined on the residuals."""
    rows = rows.holding()
    gram, cross, total = rows.reduce(_normal_sums)
    basis = find_basis(rows, gram)
    coordinates = basis.to_params.T @ cross / rows.weight
    for _ in range(1 if basis.to_raw is not None else 3):
        squares, cross = basis.reduce(
            rows, partial(_residual_sums, basis.coefficients(coordinates))
        )
        coordinates = coordinates + (step := basis.cross(cross) / rows.weight)
    return Regression(
        basis, coordinates, max(float(squares - rows.weight * step @ step), 0.0), total
    )


def _normal_sums(batch: Batch) -> tuple[Gram, Floats, float]:
    scaled = weighted(batch.y, batch.weights)
    return block_gram(batch), batch.x.dense @ scaled, float(scaled @ batch.y)


def _residual_sums(coefficients: Floats, batch: Batch) -> tuple[float, Floats]:
    residuals = batch.y - coefficients @ batch.x.dense
    scaled = weighted(residuals, batch.weights)
    return float(scaled @ residuals), batch.x.dense @ scaled
