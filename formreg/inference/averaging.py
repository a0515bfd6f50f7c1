"""Averages over the fitted rows of predictions and of slopes, with their gradients.

Changing a variable moves only the terms that have it. So each average builds just those columns,
and the whole design enters through products that many averages share.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from formreg.data.columns import Numbers
from formreg.data.groups import Grouping
from formreg.data.sample import Piece
from formreg.design.design import Design, Encoded, extrapolation_notes
from formreg.design.offsets import total_offset
from formreg.errors import DataError, DataWarning, Note
from formreg.inference.differentiation import slope_batch, step_factors
from formreg.numerics.arrays import Floats, Ints
from formreg.numerics.blocks import Block
from formreg.numerics.merging import Span, merge
from formreg.numerics.threads import in_threads
from formreg.prediction.predictor import Predictor
from formreg.prediction.scenarios import set_to

PART_ROWS = 16_008
TOGETHER = 64  # the series that share one product with the whole design


@dataclass(frozen=True)
class Slope:
    """The derivative in a numeric variable."""

    variable: str


@dataclass(frozen=True)
class Setting:
    """The prediction with some variables at these values, or with `shifted`, that much higher."""

    values: tuple[tuple[str, Any], ...] = ()
    shifted: bool = False


@dataclass(frozen=True)
class Level:
    """The prediction with a factor at one level, whatever its variables are."""

    factor: str
    code: int


Quantity: TypeAlias = Slope | Setting | Level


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

    def __call__(self, piece: Piece) -> dict[tuple[int, ...], Averages]:
        codes = np.array([grouping.codes(piece) for grouping in self.by]).reshape(-1, piece.size)
        order = np.lexsort(codes[::-1]) if self.by else np.arange(piece.size)
        ends = np.flatnonzero(np.diff(codes[:, order]).any(axis=0)) + 1
        parts = np.split(order, np.union1d(ends, np.arange(PART_ROWS, piece.size, PART_ROWS)))

        def of_part(rows: Ints) -> dict[tuple[int, ...], Averages]:
            part = set_to(piece.take(rows).compact(), self.at)
            return {tuple(codes[:, rows[0]].tolist()): self._of_part(part)}

        return reduce(merge, in_threads(of_part, parts))

    @cached_property
    def _parts(self) -> list[tuple[Design, Ints, Floats]]:
        """For each quantity, the part of the design that it moves, with its raw coefficients."""
        design, found = self.predictor.design, {}
        moved = [_moved_factors(design, quantity) for quantity in self.quantities]
        for names in set(moved):
            part, places = design.only(names)
            raw = part.layout.coding.contrasts @ self.predictor.coefficients[places]
            found[names] = (part, places, raw)
        return [found[names] for names in moved]

    def _of_part(self, piece: Piece) -> Averages:
        predictor, width = self.predictor, len(self.predictor.coefficients)
        encoded, outputs = _encoded(predictor.design, piece, self.at), predictor.family.outputs
        batch = encoded.batch(slice(None))
        weights = np.ones(piece.size) if piece.weights is None else piece.weights
        rows, beyond = (
            _Rows(predictor, encoded, predictor.of_batch(batch), weights),
            dict(encoded.beyond),
        )
        steps: set[tuple[str, str]] = set()
        sums, pairs = [], list(zip(self.quantities, self._parts, strict=True))
        for start in range(0, len(pairs), TOGETHER):
            some = pairs[start : start + TOGETHER]
            found = [
                rows.sums(quantity, design, raw, self.ranges) for quantity, (design, _, raw) in some
            ]
            series = np.array([each.series for each in found])
            whole = _crossed(predictor.design, batch.x, series[:, :, :outputs])
            for each, gradient, (_, (_, places, _)) in zip(found, whole, some, strict=True):
                gradient[..., places] = each.own + gradient[..., places] * each.adds
                ancillary = each.series[:, outputs:].sum(axis=2)
                sums.append(np.c_[each.value, gradient.reshape(-1, outputs * width), ancillary])
                beyond, steps = each.beyond | beyond, steps | each.steps
        return Averages(np.array(sums), float(weights.sum()), beyond, frozenset(steps))


class _Sums(NamedTuple):
    """One quantity on some rows.

    Its gradient is the whole design's product with `series`. In the columns that it moves, `own`
    is added to that or takes its place.
    """

    value: Floats  # (classes,)
    series: Floats  # (classes, outputs + ancillary, rows)
    own: Floats  # (classes, outputs, moved columns)
    adds: bool
    beyond: dict[str, int]
    steps: set[tuple[str, str]]


@dataclass(frozen=True)
class _Rows:
    predictor: Predictor
    encoded: Encoded
    linear: Floats
    weights: Floats

    def sums(
        self, quantity: Quantity, part: Design, raw: Floats, ranges: Mapping[str, Span]
    ) -> _Sums:
        offset = total_offset(part.formula, part.evaluator(self.encoded.piece))
        values = {name: self.encoded.values[name] for name in part.factors}
        own = Encoded(part.layout, self.encoded.piece, values, None, offset, None, {})
        if isinstance(quantity, Slope):
            return self._slope(quantity.variable, part, raw, own, ranges.get(quantity.variable))
        moved, family = _moved(quantity, part, own), self.predictor.family
        batch = moved.batch(slice(None))
        linear = self.linear + (batch.linear(raw) - own.batch(slice(None)).linear(raw))
        series = family.mean_gradient(linear) * self.weights
        gradient = _crossed(part, batch.x, series[:, : family.outputs])
        return _Sums(
            family.mean(linear) @ self.weights, series, gradient, False, dict(moved.beyond), set()
        )

    def _slope(
        self, variable: str, part: Design, raw: Floats, own: Encoded, span: Span | None
    ) -> _Sums:
        """By the chain rule. The coefficients move both the linear predictor and its slope."""
        family, slope = self.predictor.family, slope_batch(part, own, variable, span)
        direction, gradient = slope.linear(raw), self._gradient
        series = family.mean_hessian(self.linear, direction) * self.weights
        steps = step_factors(part, own.piece, variable, span) if span else set()
        value = (gradient * direction).sum(axis=(1, 2))
        return _Sums(value, series, _crossed(part, slope.x, gradient), True, {}, steps)

    @cached_property
    def _gradient(self) -> Floats:
        family = self.predictor.family
        return family.mean_gradient(self.linear)[:, : family.outputs] * self.weights


def _moved_factors(design: Design, quantity: Quantity) -> tuple[str, ...]:
    if isinstance(quantity, Level):
        return (quantity.factor,)
    names = [quantity.variable] if isinstance(quantity, Slope) else dict(quantity.values)
    return tuple(dict.fromkeys(factor for name in names for factor in design.readers[name]))


def _moved(quantity: Setting | Level, part: Design, own: Encoded) -> Encoded:
    piece = own.piece
    if isinstance(quantity, Level):
        return own.with_codes({quantity.factor: np.full(piece.size, quantity.code)})
    values = dict(quantity.values)
    if not quantity.shifted:
        return _encoded(part, set_to(piece, values), values)
    for name, step in values.items():
        piece = piece.with_values(name, Numbers(piece.column(name).values + np.float64(step)))
    return _encoded(part, piece, values)


def _encoded(design: Design, piece: Piece, values: Mapping[str, Any]) -> Encoded:
    encoded = design.encode(piece, strict=False)
    if encoded.unseen is not None and encoded.unseen.any():
        raise DataError(f"at={dict(values)!r} gives a factor a level that the fit never saw.")
    return encoded


def _crossed(design: Design, block: Block, series: Floats) -> Floats:
    """Σ value × row for (..., rows) series, shaped (..., columns)."""
    flat = series.reshape(-1, block.rows)
    cross = np.zeros((len(flat), design.layout.coding.width))
    if len(used := np.flatnonzero(flat.any(axis=1))):  # a linear model's slopes have no curvature
        cross[used] = (design.layout.coding.contrasts.T @ block.cross(flat[used])).T
    return cross.reshape(*series.shape[:-1], design.layout.coding.width)
