"""What a solver knows of the data: a way to pass over its rows, and how columns are coded."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from formreg.numerics.arrays import Array, Floats, Ints, Mask
from formreg.numerics.blocks import Block
from formreg.numerics.group_columns import GroupColumns
from formreg.numerics.merging import merge
from formreg.numerics.threads import in_threads

Summary = TypeVar("Summary")

MOST_HELD_CELLS = 100_000_000


class Batch(NamedTuple):
    """A block of the design, with the response and whatever else belongs to its rows.

    `weights` holds both kinds of weight multiplied, `counts` the frequency weights alone, and
    `tags` whatever else the pass asked for, such as folds or clusters. `groups` and `instruments`
    are those parts of the formula, if it has them.
    """

    x: Block
    y: Array
    weights: Floats | None = None
    counts: Floats | None = None
    tags: Any = None
    offset: Floats | None = None
    groups: GroupColumns | None = None
    instruments: Block | None = None
    regressors: Block | None = None  # set where `x` holds their first-stage fits

    @property
    def precisions(self) -> Floats | None:
        """The weight of one copy of each row."""
        if self.weights is None or self.counts is None:
            return self.weights
        return self.weights / self.counts

    @property
    def target(self) -> Floats:
        """The response less the offset, which is what least squares fits."""
        return self.y if self.offset is None else self.y - self.offset

    def take(self, rows: Ints) -> Batch:
        """Some of the rows, without their tags, groups or instruments."""
        weights, counts, offset = (
            None if v is None else v[..., rows] for v in (self.weights, self.counts, self.offset)
        )
        return Batch(self.x.take(rows), self.y[rows], weights, counts, offset=offset)

    def linear(self, coefficients: Floats, *, steady: bool = False) -> Floats:
        """The (predictors, rows) linear predictor. This is the one place that adds the offset."""
        linear = self.x.steady_times(coefficients) if steady else self.x.times(coefficients)
        return linear if self.offset is None else linear + self.offset


@dataclass(frozen=True)
class Coding:
    """How the design's columns come from a block's raw columns.

    Attributes
    ----------
    contrasts : (raw, columns) array, dense or sparse
        The design is the block times this. A block's first raw column is all ones.
    shift : (columns,) array
        What a shifted pass subtracts from each column, to keep the digits of large offsets.
    constant : (columns,) array or None
        The combination of columns that is 1 in every row. Without it nothing is shifted,
        unless absorbed factors hold the constant.
    noise : (columns,) array or None
        How far computed columns may be from their exact values, beyond ordinary rounding.
    parts : tuple of Coding
        That of each part, if the design has several. `constant` is then the first one's.
    penalties : (penalties, columns) array or None
        If there are smooths, the weight of each coefficient's square in each of their penalties.
    """

    contrasts: Any
    shift: Floats
    constant: Floats | None
    noise: Floats | None = None
    parts: tuple[Coding, ...] = ()
    penalties: Floats | None = None

    @property
    def width(self) -> int:
        return len(self.shift)

    @property
    def owners(self) -> Ints:
        """The number of each column's part."""
        widths = [part.width for part in self.parts or [self]]
        return np.arange(len(widths)).repeat(widths)

    @property
    def penalty_rows(self) -> Floats:
        """The `penalties`, with no rows if there are none."""
        return np.zeros((0, self.width)) if self.penalties is None else self.penalties

    @property
    def penalised(self) -> Mask:
        return np.asarray(self.penalty_rows.any(axis=0))

    def only(self, flags: Mask) -> Coding:
        """The coding of some columns, with no penalties. They must hold any constant."""
        constant, noise = (None if v is None else v[flags] for v in (self.constant, self.noise))
        parts = (part.only(flags[self.owners == k]) for k, part in enumerate(self.parts))
        contrasts = self.contrasts[:, np.flatnonzero(flags)]
        return Coding(contrasts, self.shift[flags], constant, noise, tuple(parts))

    def columns(self, block: Block) -> Floats:
        """The design's columns written out, shaped (columns, rows)."""
        return np.asarray(self.contrasts.T @ block.expanded())

    def gram(self, raw: Floats) -> Floats:
        """The design's X′WX from that of the raw columns."""
        return np.asarray(self.contrasts.T @ (self.contrasts.T @ raw).T)

    def shifted(self, coefficients: Floats) -> Floats:
        """Turn (columns, k) coefficients of the design's columns into those of the shifted ones."""
        return self._moved(coefficients, 1)

    def unshifted(self, coefficients: Floats) -> Floats:
        """Turn (columns, k) coefficients of the shifted columns into those of the design's."""
        return self._moved(coefficients, -1)

    def _moved(self, coefficients: Floats, sign: int) -> Floats:
        if self.parts:  # each has a constant of its own
            own = (coefficients[self.owners == k] for k in range(len(self.parts)))
            return np.vstack(
                [part._moved(c, sign) for part, c in zip(self.parts, own, strict=True)]
            )
        if self.constant is None:
            return coefficients
        return np.asarray(
            coefficients + sign * self.constant[:, None] * (self.shift @ coefficients)
        )


class Rows(Protocol):
    """Rows that can be passed over any number of times."""

    @property
    def coding(self) -> Coding: ...

    @property
    def size(self) -> int:
        """The number of rows."""

    @property
    def weight(self) -> float:
        """The sum of their weights."""

    @property
    def in_memory(self) -> bool:
        """Whether a pass costs only its arithmetic, and no reading."""

    def reduce(self, summarise: Callable[[Batch], Summary], *, shifted: bool = False) -> Summary:
        """Summarise each batch, and merge the summaries."""

    def thinned(self) -> Rows | None:
        """An evenly spread sample that is much cheaper to pass over, if there is one."""


@dataclass(frozen=True)
class Derived:
    """A base for rows that are made from others as they pass, and so share their size."""

    rows: Rows

    @property
    def size(self) -> int:
        return self.rows.size

    @property
    def weight(self) -> float:
        return self.rows.weight

    @property
    def in_memory(self) -> bool:
        return self.rows.in_memory

    def thinned(self) -> Rows | None:
        return None


@dataclass(frozen=True)
class Recoded(Derived):
    """The same blocks under another coding."""

    coding: Coding

    def reduce(self, summarise: Callable[[Batch], Summary], *, shifted: bool = False) -> Summary:
        return self.rows.reduce(summarise, shifted=shifted)


@dataclass(frozen=True)
class Transformed(Derived):
    """Other rows with each batch transformed. `held` has the new batches, if they are kept."""

    transform: Callable[[Batch], Batch]
    coding: Coding
    held: Sequence[Batch] = ()

    def reduce(self, summarise: Callable[[Batch], Summary], *, shifted: bool = True) -> Summary:
        """The transform always gets shifted batches."""
        if self.held:
            return reduce(merge, in_threads(summarise, self.held))
        return self.rows.reduce(partial(after, self.transform, summarise), shifted=True)

    def holding(self) -> Self:
        """The same rows, transformed once for all passes if there is room for that."""
        if not self.in_memory or self.size * self.coding.width > MOST_HELD_CELLS:
            return self
        return replace(self, held=self.reduce(lambda batch: [batch]))


def after(
    transform: Callable[[Batch], Batch], summarise: Callable[[Batch], Summary], batch: Batch
) -> Summary:
    """Summarise the transformed batch."""
    return summarise(transform(batch))
