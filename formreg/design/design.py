"""A learned design, which turns any rows into blocks in the same way."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from formreg.base.errors import DataError, ExtrapolationWarning, Note, counted, listed, warn
from formreg.data.columns.column import Labels, Numbers
from formreg.data.columns.digits import LONG
from formreg.data.columns.row_major import LEAST_ROWS, side_by_side, transpose_into
from formreg.data.sample import Piece
from formreg.design.bases.transforms import State
from formreg.design.groups import Groups
from formreg.design.language.algebra import Term
from formreg.design.language.formula import Formula
from formreg.design.layout import Layout, Product
from formreg.design.offsets import total_offset
from formreg.design.response import Response, recode
from formreg.design.smooths import Smooth, penalties_of, smooths_of
from formreg.design.times import times_of
from formreg.design.values.evaluation import Evaluator, check_finite
from formreg.design.values.factors import Categorical, Factor, Numeric, count_not_finite
from formreg.design.values.forms import Form, new_zone_notes
from formreg.design.values.inspection import text_for_numbers
from formreg.numerics.arrays import Array, Floats, Ints, Mask, weighted
from formreg.numerics.blocks import Block, Cells
from formreg.numerics.group_columns import GroupColumns
from formreg.numerics.rows import Batch, Coding
from formreg.numerics.stacked import stacked
from formreg.numerics.threads import in_threads

BLOCK_ROWS = 32_008  # not a power of two, at which the columns would compete for cache lines
BLOCK_CELLS = 2_000_000  # a wide design gets fewer rows per block, so that a block stays in cache
TALL_CELLS, MOST_TALL = 32_000_000, 16  # the size and the count of blocks that have groups
HELD = {"number": "numbers", "text": "text", "bool": "True and False", "time": "dates or durations"}


@dataclass(frozen=True)
class Instruments:
    """The exogenous terms and the instruments, laid out together. Only a fit needs them."""

    factors: Mapping[str, Factor]
    layout: Layout


@dataclass(frozen=True)
class Design:
    """A formula with what was learned from the data, such as levels and knots. It keeps no rows."""

    formula: Formula
    states: Mapping[str, State]
    factors: Mapping[str, Factor]
    kinds: Mapping[str, str]  # the kind of each column used, such as "number" or "text"
    response: Response
    layout: Layout
    forms: Mapping[str, Form] | None = None  # format 1 did not record them
    groups: tuple[Groups, ...] = ()
    instruments: Instruments | None = None
    takes_new_groups: bool = False  # if so, they have no effects, and are not unseen levels
    strata: Groups | None = None

    def evaluator(self, piece: Piece) -> Evaluator:
        """What evaluates the factors on these rows as on the fitted ones."""
        return Evaluator(piece, self.formula.env, self.states, self.forms)

    @property
    def every_factor(self) -> dict[str, Factor]:
        """The factors of the terms, of the groups' slopes and of any instruments."""
        parts = [self.factors, *(groups.factors for groups in self.groups)]
        parts += [self.instruments.factors] if self.instruments else []
        return {name: factor for part in parts for name, factor in part.items()}

    @property
    def group_widths(self) -> list[int]:
        """Each grouping's number of effects for one group."""
        return [len(groups.layout.names) for groups in self.groups]

    @property
    def cell_places(self) -> tuple[int, ...]:
        """For each effect of a group, the number of the linear predictor that it enters."""
        places = [self.formula.place_of(groups.term.part) for groups in self.groups]
        return tuple(np.repeat(places, self.group_widths).tolist())

    @cached_property
    def smooths(self) -> tuple[Smooth, ...]:
        return tuple(smooths_of(self.formula, self.layout, self.states, self.factors))

    def names_of(self, flags: Any) -> list[str]:
        """Some columns, for a message. Those of a smooth have its one name between them."""
        own = {at: smooth.name for smooth in self.smooths for at in smooth.columns}
        return list(dict.fromkeys(own.get(a, self.layout.names[a]) for a in np.flatnonzero(flags)))

    @cached_property
    def coding(self) -> Coding:
        """The layout's, with the penalties of any smooths."""
        coding = self.layout.coding
        return replace(coding, penalties=penalties_of(self.smooths, coding.width))

    @cached_property
    def readers(self) -> dict[str, list[str]]:
        """The factors and offsets that read each column."""
        found: dict[str, list[str]] = {}
        for name in (*self.factors, *self.formula.offsets):
            for column in self.formula.factors[name].named("column"):
                found.setdefault(column, []).append(name)
        return found

    def only(self, names: Collection[str]) -> tuple[Design, Ints]:
        """The part of the design that has these factors or offsets, and its columns' places."""
        terms = list(dict.fromkeys(term for name in names for term in self._terms_of.get(name, ())))
        factors = {name: self.factors[name] for term in terms for name in term}
        offsets = tuple(name for name in self.formula.offsets if name in names)
        formula = replace(self.formula, predictors=tuple(factors), offsets=offsets, grouped=())
        layout, places = self.layout.only(terms, factors)
        parts: dict[str, Any] = {"factors": factors, "groups": (), "instruments": None}
        return replace(self, formula=formula, layout=layout, **parts), places

    @cached_property
    def _terms_of(self) -> dict[str, list[Term]]:
        found: dict[str, list[Term]] = {}
        for term in self.layout.terms:
            for name in term:
                found.setdefault(name, []).append(term)
        return found

    def without_groups(self) -> Design:
        """The design of the terms alone."""
        return replace(self, formula=replace(self.formula, grouped=()), groups=())

    def encode(self, piece: Piece, *, with_response: bool = False, strict: bool = True) -> Encoded:
        """Evaluate the factors. An unseen level is an error if `strict`, or else is flagged."""
        for name in self.formula.inputs:
            self._check_kind(name, piece)
        evaluator = self.evaluator(piece)
        values: dict[str, _Values] = {}
        masks: list[Mask | None] = []
        for name, factor in self.every_factor.items():
            if isinstance(factor, Categorical):
                found = evaluator.factor(name, self.formula.factors[name])
                labels = found if isinstance(found, Labels) else found[0].labels()
                codes, mask, unseen = recode(labels, factor.levels)
                if strict and unseen:
                    advice = 'Pass unseen="nan" to predict NaN'
                    raise _unseen_error(name, unseen, factor.levels, advice)
                values[name] = _Values([codes], None)
                masks.append(mask)
            else:
                values[name] = self.numbers(name, evaluator, factor)
        y = None
        if with_response:
            name, classes = self.response.name, self.response.classes or self.response.causes
            y, mask, unseen = self.response_of(piece, evaluator)
            if strict and unseen:
                raise _unseen_error(f"The response {name}", unseen, classes, "There is no score")
            masks.append(mask)
        members = list(in_threads(lambda g: (g, g.codes(self.formula, evaluator)), self.groups))
        for groups, codes in () if self.takes_new_groups else members:
            if codes.min() < 0 and strict:
                advice = 'unseen="nan" to predict NaN'
                advice += "" if self.formula.absorbs else ', or "population" to give no effect,'
                unseen = groups.of_rows(self.formula, evaluator, codes < 0)
                raise DataError(
                    f"{groups.term.name} has the level {listed(unseen)}, which the fit never saw, "
                    f"or dropped. Pass {advice} for those rows."
                )
            masks.append(codes < 0 if codes.min() < 0 else None)
        flagged = [mask for mask in masks if mask is not None]
        unseen_rows = np.logical_or.reduce(flagged) if flagged else None
        offset = total_offset(self.formula, evaluator)
        parts = (members, self.instruments.layout if self.instruments else None)
        return Encoded(self.layout, piece, values, y, offset, unseen_rows, evaluator.beyond, *parts)

    def response_of(
        self, piece: Piece, evaluator: Evaluator
    ) -> tuple[Array, Mask | None, list[Any]]:
        """The response as a family takes it, with the rows of unseen classes, and those classes."""
        name = self.response.name
        y, mask, unseen = self.response.values(evaluator.factor(name, self.formula.factors[name]))
        if self.response.with_trials:
            y = np.column_stack([y, self._trials(piece)])
        elif self.response.timed:
            y = times_of(self.formula, evaluator, y, self.strata)
        return np.ascontiguousarray(y), mask, unseen  # every pass reads it

    def numbers(self, name: str, evaluator: Evaluator, factor: Factor | None = None) -> _Values:
        """Evaluate a numeric factor, and check that it is finite and has its fitted width."""
        factor = factor or self.factors[name]
        assert isinstance(factor, Numeric)
        found, positions = numeric_source(name, evaluator, self.formula)
        if isinstance(found, Labels):
            if found.levels.dtype.kind not in "biuf":
                raise text_for_numbers(name, found)
            found = [Numbers(found.levels.to_numpy(np.float64)[found.values])]
        if len(found) != (width := len(factor.centre)):
            raise DataError(f"{name} gives {len(found)} columns here, but gave {width} in the fit.")
        check_finite(name, count_not_finite(found, positions))
        return _Values([column.values for column in found], positions)

    def _trials(self, piece: Piece) -> Floats:
        """They are the sum of the response's two counts, or else are given as the weights."""
        if self.formula.trials:
            return self.formula.trials(piece)
        return weighted(np.ones(piece.size), piece.precisions)

    def _check_kind(self, name: str, piece: Piece) -> None:
        fitted, found = self.kinds.get(name, "number"), piece.chunk.columns[name].kind
        if fitted == "number" and found in ("text", "time"):
            raise text_for_numbers(name, piece.column(name).labels())
        # In a plain factor, a change of type shows up as an unseen level. An expression such as
        # x == "1" would silently give other values, so its columns are checked here.
        kinds = {fitted, found}
        changed = len(kinds) > 1 and "category" not in kinds and kinds != {"number", "bool"}
        if changed and name in self.formula.computed_from:
            raise DataError(
                f"Column {name!r} held {HELD[fitted]} in the fit, but holds {HELD[found]} here. "
                "Convert it as the fitted data was."
            )
        if self.forms and name in self.forms and name in self.formula.computed_from:
            warn(*new_zone_notes(name, piece.chunk.columns[name], self.forms[name]))


@dataclass(frozen=True)
class _Values:
    """A factor's columns. If they are the chunk's uncopied arrays, `positions` picks the rows."""

    columns: Sequence[Array]
    positions: Ints | None

    def at(self, index: int, rows: slice | Ints) -> Array:
        column = self.columns[index]
        places = rows if self.positions is None else self.positions[rows]
        # `take` is faster than indexing, but it first copies a column that is not contiguous.
        plain = isinstance(places, slice) or not column.flags.c_contiguous
        return column[places] if plain else column.take(np.asarray(places), axis=0)


@dataclass(frozen=True)
class Encoded:
    """The evaluated factors of a piece, from which blocks of the design are built on demand.

    `unseen` flags the rows with an unseen level. `beyond` counts, for each spline, the rows outside
    the range that it was fitted on. `members` has each row's group in each grouping, or -1.
    """

    layout: Layout
    piece: Piece
    values: Mapping[str, _Values]
    y: Array | None
    offset: Floats | None
    unseen: Mask | None
    beyond: Mapping[str, int]
    members: Sequence[tuple[Groups, Ints]] = ()
    instruments: Layout | None = None

    def cuts(self, most: int | None = None) -> list[slice]:
        """Split the rows into one slice per block, of at most `most` rows each."""
        cached_rows = max(BLOCK_CELLS // self.layout.dense_width, 2 * self.layout.coding.width)
        rows = min(BLOCK_ROWS, most or BLOCK_ROWS, cached_rows)
        if self.members and not most:
            # A block's sums have an entry for each group, so many groups call for tall blocks.
            levels, size = sum(groups.size for groups, _ in self.members), self.piece.size
            tallest = TALL_CELLS // (self.layout.coding.width + 1)
            count = max(min(size // (8 * levels), MOST_TALL), size // tallest + 1)
            rows = max(rows, -(-size // (count + count % 2)))  # an even count suits two threads
        return [slice(start, start + rows) for start in range(0, self.piece.size, rows)]

    def block(self, rows: slice | Ints, shifted: bool = False) -> Block:
        """Build the block of these rows. With `shifted`, numeric columns are roughly centred."""
        if self.layout.parts:
            return stacked([part.block(rows, shifted) for part in self._by_part])
        count = len(range(self.piece.size)[rows]) if isinstance(rows, slice) else len(rows)
        dense = np.empty((self.layout.dense_width, count))
        dense[0] = 1.0
        cells, filled = [], 1
        codes: dict[tuple[tuple[str, int], ...], Ints] = {}
        copied = 0  # up to here, `dense` already holds the values of the products to come
        for place, own in enumerate(self.layout.products):
            if run := self._row_major.get(place):
                values = run.at(0, rows)
                transpose_into(dense[filled : (copied := filled + values.shape[1])], values)
            value = dense[filled] if filled < copied else self._product(own, rows)
            if not own.labels:
                assert value is not None
                np.subtract(value, own.shift * shifted, out=dense[filled], dtype=np.float64)
                filled += 1
                continue
            if own.labels not in codes:
                codes[own.labels] = self._cell_codes(own, rows)
            value = None if value is None else value.astype(np.float64, copy=False)
            if own.table is None:
                cells.append(Cells(codes[own.labels], own.cells, value))
                continue
            target = dense[filled : (filled := filled + len(own.table))]
            own.table.take(codes[own.labels], axis=1, out=target, mode="clip")
            if value is not None:
                target *= value
        return Block(dense, tuple(cells))

    def batch(self, rows: slice, shifted: bool = False, tags: Any = None) -> Batch:
        """The block of these rows, with their response, weights, tags and offset."""
        per_row = (self.piece.weights, self.piece.counts, tags, self.offset)
        cut: list[Any] = [None if values is None else values[..., rows] for values in per_row]
        y: Any = None if self.y is None else self.y[rows]
        batch = Batch(self.block(rows, shifted), y, *cut)
        if self.members:
            cells = (self._group_cells(*pair, rows, shifted) for pair in self.members)
            batch = batch._replace(groups=GroupColumns(tuple(cells)))
        if self.instruments:
            block = replace(self, layout=self.instruments).block(rows, shifted)
            batch = batch._replace(instruments=block)
        return batch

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

    def _group_cells(
        self, groups: Groups, codes: Ints, rows: slice, shifted: bool
    ) -> tuple[Cells, ...]:
        """An unknown group's columns are zero."""
        codes, layout = codes[rows].astype(np.intp, copy=False), groups.layout
        columns: Any = [None]
        if layout.names != ("Intercept",):
            columns = layout.coding.columns(replace(self, layout=layout).block(rows, shifted))
        if codes.min() < 0:
            columns = [weighted(1.0 * (codes >= 0), values) for values in columns]
            codes = np.maximum(codes, 0)
        return tuple(Cells(codes, groups.size, values) for values in columns)

    @cached_property
    def _by_part(self) -> list[Encoded]:
        return [replace(self, layout=layout) for layout in self.layout.parts]

    @cached_property
    def _row_major(self) -> dict[int, _Values]:
        """The runs of plain columns that are quicker to copy together, by their first product."""
        if self.piece.size < LEAST_ROWS:
            return {}
        products = self.layout.products
        plain = [None if p.labels or len(p.numbers) != 1 else p.numbers[0] for p in products]
        columns = [pick and self.values[pick[0]].columns[pick[1]] for pick in plain]
        return {
            run.start: _Values([rows], self.values[products[run.start].numbers[0][0]].positions)
            for run, rows in side_by_side(columns)
        }

    def _product(self, own: Product, rows: slice | Ints) -> Array | None:
        product = None
        for name, index in own.numbers:
            column = self.values[name].at(index, rows)
            product = column if product is None else np.multiply(product, column, dtype=np.float64)
        return product

    def _cell_codes(self, own: Product, rows: slice | Ints) -> Ints:
        """One code for each combination of levels, in which the first factor varies fastest."""
        codes = self.values[own.labels[-1][0]].at(0, rows).astype(np.intp)
        for name, count in reversed(own.labels[:-1]):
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
    """Return a factor's values, and the positions of the piece's rows in them if needed.

    A plain numeric column is returned whole, with positions, to avoid copying it.
    """
    node, piece = formula.factors[name], evaluator.piece
    if node.kind == "column" and isinstance(column := piece.chunk.columns[node.name], Numbers):
        return [column], piece.positions
    return evaluator.factor(name, node), None


def _unseen_error(name: str, unseen: list[Any], levels: Sequence[Any], advice: str) -> DataError:
    if any(isinstance(label, float) and abs(label) >= LONG for label in unseen):
        advice = f"A float rounds so long a label: keep it as an integer or as text. {advice}"
    return DataError(
        f"{name} has the level {listed(unseen)}, which the fit never saw. "
        f"It knows {listed(levels)}. {advice} for those rows."
    )
