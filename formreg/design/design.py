"""A learned design, which turns any rows into blocks in the same way."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from formreg.data.columns import Labels, Numbers
from formreg.data.sample import Piece
from formreg.design.evaluation import Evaluator, check_finite
from formreg.design.factors import Categorical, Factor, Numeric, not_finite
from formreg.design.formula import Formula
from formreg.design.inspection import text_for_numbers
from formreg.design.layout import Layout, Part
from formreg.design.offsets import total_offset
from formreg.design.response import Response, recode
from formreg.design.transforms import State
from formreg.errors import DataError, ExtrapolationWarning, Note, counted, listed
from formreg.numerics.arrays import Array, Floats, Ints, Mask
from formreg.numerics.blocks import Block, Cells
from formreg.numerics.rows import Batch

BLOCK_ROWS = 32_008  # at a power of two, the columns would compete for the same cache lines
BLOCK_CELLS = 2_000_000  # fewer rows where that many dense columns would crowd the cache
HELD = {"number": "numbers", "text": "text", "bool": "True and False", "time": "dates or durations"}


@dataclass(frozen=True)
class Design:
    """A formula with all that was learned from the rows. It holds no row."""

    formula: Formula
    states: Mapping[str, State]
    factors: Mapping[str, Factor]
    kinds: Mapping[str, str]  # of each column used
    response: Response
    layout: Layout

    def encode(self, piece: Piece, *, with_response: bool = False, strict: bool = True) -> Encoded:
        """Evaluate the factors. Unless `strict`, a level never seen is flagged and not refused."""
        for name in self.formula.inputs:
            self._check_kind(name, piece)
        evaluator = Evaluator(piece, self.formula.env, self.states)
        values: dict[str, _Values] = {}
        unseen: list[Mask | None] = []
        for name, factor in self.factors.items():
            node = self.formula.factors[name]
            if isinstance(factor, Categorical):
                found = evaluator.factor(name, node)
                labels = found if isinstance(found, Labels) else found[0].labels()
                codes, flags, strangers = recode(labels, factor.levels)
                if strict and strangers:
                    raise _unseen(
                        name, strangers, factor.levels, 'Pass unseen="nan" to predict NaN'
                    )
                values[name] = _Values([codes], None)
                unseen.append(flags)
            else:
                values[name] = self.numbers(name, evaluator)
        y = None
        if with_response:
            name = self.response.name
            y, flags, strangers = self.response.values(
                evaluator.factor(name, self.formula.factors[name])
            )
            if strict and strangers:
                raise _unseen(
                    f"The response {name}", strangers, self.response.classes, "There is no score"
                )
            unseen.append(flags)
        flagged = [flags for flags in unseen if flags is not None]
        anywhere = np.logical_or.reduce(flagged) if flagged else None
        offset = total_offset(self.formula, evaluator)
        return Encoded(self.layout, piece, values, y, offset, anywhere, evaluator.beyond)

    def numbers(self, name: str, evaluator: Evaluator) -> _Values:
        """The checked values of a numeric factor."""
        factor = self.factors[name]
        assert isinstance(factor, Numeric)
        return _numeric(name, len(factor.centre), evaluator, self.formula)

    def _check_kind(self, name: str, piece: Piece) -> None:
        fitted, found = self.kinds.get(name, "number"), piece.chunk.columns[name].kind
        if fitted == "number" and found in ("text", "time"):
            raise text_for_numbers(name, piece.column(name).labels())
        # A changed label is an unseen level, but an expression would take it in silence.
        kinds = {fitted, found}
        changed = len(kinds) > 1 and "category" not in kinds and kinds != {"number", "bool"}
        if changed and name in self.formula.computed_from:
            raise DataError(
                f"Column {name!r} held {HELD[fitted]} in the fit, but holds {HELD[found]} here. "
                "Convert it as the fitted data was."
            )


@dataclass(frozen=True)
class _Values:
    """A factor's columns. With `positions` they are the chunk's own, and were not copied."""

    columns: Sequence[Array]
    positions: Ints | None

    def at(self, index: int, rows: slice | Ints) -> Array:
        column = self.columns[index]
        places = rows if self.positions is None else self.positions[rows]
        # take is quicker than indexing, but would first copy a whole column that has strides.
        plain = isinstance(places, slice) or not column.flags.c_contiguous
        return column[places] if plain else column.take(np.asarray(places))


@dataclass(frozen=True)
class Encoded:
    """A piece's evaluated factors, from which blocks are cut as they are needed."""

    layout: Layout
    piece: Piece
    values: Mapping[str, _Values]
    y: Array | None
    offset: Floats | None
    unseen: Mask | None
    beyond: Mapping[str, int]

    def cuts(self, most: int | None = None) -> list[slice]:
        """The rows of each block."""
        width = self.layout.coding.width
        rows = min(
            BLOCK_ROWS, most or BLOCK_ROWS, max(BLOCK_CELLS // self.layout.dense_width, 2 * width)
        )
        return [slice(start, start + rows) for start in range(0, self.piece.size, rows)]

    def block(self, rows: slice | Ints, shifted: bool = False) -> Block:
        """Some of the piece's rows as a block."""
        count = len(range(self.piece.size)[rows]) if isinstance(rows, slice) else len(rows)
        dense = np.empty((self.layout.dense_width, count))
        dense[0] = 1.0
        cells, filled = [], 1
        codes: dict[tuple[tuple[str, int], ...], Ints] = {}
        for part in self.layout.parts:
            value = self._product(part, rows)
            if not part.labels:
                assert value is not None
                np.subtract(value, part.shift * shifted, out=dense[filled], dtype=np.float64)
                filled += 1
                continue
            if part.labels not in codes:
                codes[part.labels] = self._cell_codes(part, rows)
            value = None if value is None else value.astype(np.float64, copy=False)
            if part.table is None:
                cells.append(Cells(codes[part.labels], part.cells, value))
                continue
            target = dense[filled : (filled := filled + len(part.table))]
            part.table.take(codes[part.labels], axis=1, out=target, mode="clip")
            if value is not None:
                target *= value
        return Block(dense, tuple(cells))

    def batch(self, rows: slice, shifted: bool = False, tags: Any = None) -> Batch:
        """Some of the piece's rows as a block, with all that belongs to them."""
        per_row = (self.y, self.piece.weights, self.piece.counts, tags, self.offset)
        cut: list[Any] = [None if values is None else values[..., rows] for values in per_row]
        return Batch(self.block(rows, shifted), *cut)

    def matrix(self) -> Floats:
        """The whole (rows, columns) design matrix."""
        whole = np.empty((self.piece.size, self.layout.coding.width), order="F")
        for rows in self.cuts():
            whole[rows] = self.layout.coding.columns(self.block(rows)).T
        return whole

    def codes(self, factor: str) -> Ints:
        """Each row's level of a categorical factor."""
        return self.values[factor].columns[0]

    def with_codes(self, codes: Mapping[str, Ints]) -> Encoded:
        """The same rows with other levels of some categorical factors."""
        changed = {name: _Values([values], None) for name, values in codes.items()}
        return replace(self, values={**self.values, **changed})

    def notes(self) -> list[Note]:
        """A warning for each spline that was evaluated beyond its range."""
        return extrapolation_notes(self.beyond)

    def _product(self, part: Part, rows: slice | Ints) -> Array | None:
        product = None
        for name, index in part.numbers:
            column = self.values[name].at(index, rows)
            product = column if product is None else np.multiply(product, column, dtype=np.float64)
        return product

    def _cell_codes(self, part: Part, rows: slice | Ints) -> Ints:
        """One code for each combination of levels, in which the first factor varies fastest."""
        codes = self.values[part.labels[-1][0]].at(0, rows).astype(np.intp)
        for name, count in reversed(part.labels[:-1]):
            codes = codes * count + self.values[name].at(0, rows)
        return codes


def extrapolation_notes(beyond: Mapping[str, int]) -> list[Note]:
    """A warning for each spline, given its count of rows beyond the fitted range."""
    text = "{} is extrapolated in {}, beyond the range it was fitted on."
    return [
        Note(ExtrapolationWarning, text.format(k, counted(n, "row"))) for k, n in beyond.items()
    ]


def numeric_source(
    name: str, evaluator: Evaluator, formula: Formula
) -> tuple[Labels | list[Numbers], Ints | None]:
    """A factor's values, with the positions to pick from them if it is a plain numeric column."""
    node, piece = formula.factors[name], evaluator.piece
    if node.kind == "column" and isinstance(column := piece.chunk.columns[node.name], Numbers):
        return [column], piece.positions
    return evaluator.factor(name, node), None


def _numeric(name: str, width: int, evaluator: Evaluator, formula: Formula) -> _Values:
    found, positions = numeric_source(name, evaluator, formula)
    if isinstance(found, Labels):
        if found.levels.dtype.kind not in "biuf":
            raise text_for_numbers(name, found)
        found = [Numbers(found.levels.to_numpy(np.float64)[found.values])]
    if len(found) != width:
        raise DataError(f"{name} gives {len(found)} columns here, but gave {width} in the fit.")
    flaws = [flags for column in found if (flags := not_finite(column, positions)) is not None]
    check_finite(name, int(np.logical_or.reduce(flaws).sum()) if flaws else 0)
    return _Values([column.values for column in found], positions)


def _unseen(name: str, strangers: list[Any], levels: Sequence[Any], advice: str) -> DataError:
    return DataError(
        f"{name} has the level {listed(strangers)}, which the fit never saw. "
        f"It knows {listed(levels)}. {advice} for those rows."
    )
