"""Averages over the fitted rows of predictions and of slopes, with their gradients.

Changing a variable moves only the terms that have it. So each average builds just those columns,
and the whole design enters through products that many averages share.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from formreg.base.errors import DataError, DataWarning, Note
from formreg.data.columns.column import Numbers
from formreg.data.groups import Grouping
from formreg.data.sample import Piece
from formreg.design.design import Design, Encoded, extrapolation_notes
from formreg.design.layout import Layout
from formreg.design.offsets import total_offset
from formreg.families.family import Family
from formreg.inference.effects.differentiation import slope_batch, step_factors
from formreg.inference.effects.estimands import Level, Quantity, Setting, Slope
from formreg.numerics.arrays import Floats, Ints
from formreg.numerics.blocks import Block
from formreg.numerics.merging import Span, merge
from formreg.numerics.threads import in_threads
from formreg.prediction.predictor import Predictor
from formreg.prediction.scenarios import set_to

PART_ROWS = 16_008
PART_CELLS = 2_000_000  # the most derivatives of rows that a part holds
TOGETHER = 64  # how many quantities share one product with the whole design


class Averages(NamedTuple):
    """`sums` is shaped (quantities, classes, 1 + parameters): each value, then its gradient."""

    sums: Floats
    weight: float
    beyond: dict[str, int]  # the rows outside each spline's range
    steps: frozenset[tuple[str, str]]  # the factors that have steps, each with its variable

    def notes(self) -> list[Note]:
        text = (
            "{0} changes only in steps, so the slope of {1} leaves it out. Make it a column of its "
            "own, or wrap it in C() for the effect of each step."
        )
        steps = [Note(DataWarning, text.format(*pair)) for pair in sorted(self.steps)]
        return extrapolation_notes(self.beyond) + steps


@dataclass(frozen=True)
class Averager:
    """Sums some quantities over a piece's rows, for each subgroup."""

    predictor: Predictor
    quantities: Sequence[Quantity]
    ranges: Mapping[str, Span]
    at: Mapping[str, Any]
    by: Sequence[Grouping] = ()
    rows_type: Callable[..., Rows] | None = None

    def __call__(self, piece: Piece) -> dict[tuple[int, ...], Averages]:
        codes = np.array([grouping.codes(piece) for grouping in self.by]).reshape(-1, piece.size)
        order = np.lexsort(codes[::-1]) if self.by else np.arange(piece.size)
        ends = np.flatnonzero(np.diff(codes[:, order]).any(axis=0)) + 1
        size = self._part_rows
        parts = np.split(order, np.union1d(ends, np.arange(size, piece.size, size)))

        def of_part(rows: Ints) -> dict[tuple[int, ...], Averages]:
            part = set_to(piece.take(rows).compact(), self.at)
            return {tuple(codes[:, rows[0]].tolist()): self._of_part(part)}

        return reduce(merge, in_threads(of_part, parts))

    @property
    def _part_rows(self) -> int:
        """Each class has a derivative in each cutpoint or class, so many classes need few rows."""
        family = self.predictor.family
        width = family.predictors + len(family.ancillary)
        cells = width**2 * max(min(len(self.quantities), TOGETHER), 1)
        return min(PART_ROWS, max(PART_CELLS // cells, 64))

    @cached_property
    def _subdesigns(self) -> list[_Subdesign]:
        """For each quantity, the part of the design that it moves."""
        design, found = self.predictor.design, {}
        moved = [_moved_factors(design, quantity) for quantity in self.quantities]
        for names in set(moved):
            part, places = design.only(names)
            raw = part.layout.coding.contrasts @ self.predictor.coefficients[places]
            found[names] = _Subdesign(part, places, raw)
        return [found[names] for names in moved]

    def _of_part(self, piece: Piece) -> Averages:
        predictor, count = self.predictor, self.predictor.family.predictors
        encoded = encoded_at(predictor.design, piece, self.at)
        batch = encoded.batch(slice(None))
        weights = np.ones(piece.size) if piece.weights is None else piece.weights
        parts = (predictor.family, encoded, predictor.of_batch(batch), weights, self.ranges)
        rows = (self.rows_type or Rows)(*parts)
        sums, beyond, steps = [], dict(encoded.beyond), set[tuple[str, str]]()
        for start in range(0, len(self.quantities), TOGETHER):
            some = slice(start, start + TOGETHER)
            found = list(map(rows.sums, self.quantities[some], self._subdesigns[some]))
            series = np.array([each.series[:, :count] for each in found])
            for each, whole in zip(found, _crossed(predictor.design, batch.x, series), strict=True):
                sums.append(each.with_gradient(whole, rows.further(each.series)))
                beyond, steps = each.beyond | beyond, steps | each.steps
        return Averages(np.array(sums), float(weights.sum()), beyond, frozenset(steps))


class _Subdesign(NamedTuple):
    """The terms that have some factors."""

    design: Design
    places: Ints  # of its columns in the whole design
    raw: Floats  # its coefficients, for a block's columns before contrasts


class _Sums(NamedTuple):
    """One quantity, summed over some rows."""

    value: Floats  # (classes,)
    series: Floats  # each row's derivatives, (classes, predictors + ancillary, rows)
    places: Ints  # of the columns that it moves
    own: Floats  # the gradient through those, (classes, outputs, places)
    is_slope: bool
    beyond: dict[str, int]
    steps: set[tuple[str, str]]

    def with_gradient(self, whole: Floats, further: Floats) -> Floats:
        """The value and then its gradient, given the whole design's product with `series`.

        A prediction's moved columns take the place of the design's. A slope depends on both.
        """
        whole[..., self.places] = self.own + (whole[..., self.places] if self.is_slope else 0)
        return np.column_stack([self.value, whole.reshape(len(whole), -1), further])


@dataclass(frozen=True)
class Rows:
    """Some rows as they were fitted, with their linear predictor. A topic may extend it."""

    family: Family
    encoded: Encoded
    linear: Floats
    weights: Floats
    ranges: Mapping[str, Span]

    def sums(self, quantity: Quantity, part: _Subdesign) -> _Sums:
        design, piece = part.design, self.encoded.piece
        offset = total_offset(design.formula, design.evaluator(piece))
        values = {name: self.encoded.values[name] for name in design.factors}
        own = Encoded(design.layout, piece, values, None, offset, None, {})
        if isinstance(quantity, Slope):
            return self._slope(quantity.variable, part, own)
        return self._prediction(quantity, part, own)

    def further(self, series: Floats) -> Floats:
        """The (classes, any) gradient in what is no coefficient, from the rows' derivatives."""
        return np.asarray(series[:, self.family.predictors :].sum(axis=2))

    def _prediction(self, quantity: Setting | Level, part: _Subdesign, own: Encoded) -> _Sums:
        moved = moved_by(quantity, part.design, own)
        before, after = own.batch(slice(None)), moved.batch(slice(None))
        linear = self.linear + (after.linear(part.raw) - before.linear(part.raw))
        means, series = self._means(quantity, linear)
        series = series * self.weights
        gradient = _crossed(part.design, after.x, series[:, : self.family.predictors])
        value = means @ self.weights
        return _Sums(value, series, part.places, gradient, False, dict(moved.beyond), set())

    def _slope(self, variable: str, part: _Subdesign, own: Encoded) -> _Sums:
        """By the chain rule. The coefficients move both the linear predictor and its slope."""
        span = self.ranges.get(variable)
        slope = slope_batch(part.design, own, variable, span)
        value, series = self._slopes(variable, slope.linear(part.raw))
        gradient = _crossed(part.design, slope.x, self._mean_gradient)
        steps = step_factors(part.design, own.piece, variable, span) if span else set()
        return _Sums(value, series, part.places, gradient, True, {}, steps)

    def _means(self, quantity: Setting | Level, linear: Floats) -> tuple[Floats, Floats]:
        """Each row's means, and their gradient."""
        return self.family.mean(linear), self.family.mean_gradient(linear)

    def _slopes(self, variable: str, direction: Floats) -> tuple[Floats, Floats]:
        """The total of the rows' slopes, and each row's weighted gradient."""
        series = self.family.mean_hessian(self.linear, direction) * self.weights
        return (self._mean_gradient * direction).sum(axis=(1, 2)), series

    @cached_property
    def _mean_gradient(self) -> Floats:
        return self.family.mean_gradient(self.linear)[:, : self.family.predictors] * self.weights


def _moved_factors(design: Design, quantity: Quantity) -> tuple[str, ...]:
    if isinstance(quantity, Level):
        return (quantity.factor,)
    names = [quantity.variable] if isinstance(quantity, Slope) else dict(quantity.values)
    return tuple(dict.fromkeys(factor for name in names for factor in design.readers[name]))


def moved_by(quantity: Setting | Level, part: Design, own: Encoded) -> Encoded:
    piece = own.piece
    if isinstance(quantity, Level):
        return own.with_codes({quantity.factor: np.full(piece.size, quantity.code)})
    values = dict(quantity.values)
    if not quantity.shifted:
        return encoded_at(part, set_to(piece, values), values)
    for name, step in values.items():
        piece = piece.with_values(name, Numbers(piece.column(name).values + np.float64(step)))
    return encoded_at(part, piece, values)


def encoded_at(design: Design, piece: Piece, values: Mapping[str, Any]) -> Encoded:
    encoded = design.encode(piece, strict=False)
    if encoded.unseen is not None and encoded.unseen.any():
        raise DataError(f"at={dict(values)!r} gives a factor a level that the fit never saw.")
    return encoded


def _crossed(design: Design, block: Block, series: Floats) -> Floats:
    """Σ value × row for (..., predictors, rows) series, shaped (..., outputs, columns)."""
    if parts := design.layout.parts:
        each = zip(parts, block.parts, np.split(series, len(parts), axis=-2), strict=True)
        return np.concatenate([_of_part(*own) for own in each], axis=-1)
    return _of_part(design.layout, block, series)


def _of_part(layout: Layout, block: Block, series: Floats) -> Floats:
    flat = series.reshape(-1, block.rows)
    cross = np.zeros((len(flat), layout.coding.width))
    if len(used := np.flatnonzero(flat.any(axis=1))):  # a linear model's slopes have no curvature
        cross[used] = (layout.coding.contrasts.T @ block.cross(flat[used])).T
    return cross.reshape(*series.shape[:-1], layout.coding.width)
