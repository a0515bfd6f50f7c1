"""The derivative of a block's columns with respect to a variable, through any formula."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from formreg.base.errors import DataError
from formreg.data.columns.column import Numbers
from formreg.data.sample import Piece
from formreg.design.design import Design, Encoded
from formreg.design.offsets import in_its_part
from formreg.design.values.factors import Numeric
from formreg.numerics.arrays import EPSILON, Floats, Ints
from formreg.numerics.blocks import Block
from formreg.numerics.merging import Span, merge
from formreg.numerics.rows import Batch
from formreg.numerics.stacked import stacked

FIRST_STEP = 1e-3 / np.pi  # of the range; irrational, so that it is no multiple of a period
LEAST_STEP = 1e-7  # of the value
PROBES = 64  # values across a variable's range, at which a factor is tried for steps
SHRINKAGE = 16
SMOOTH, NEARLY_SMOOTH = 1e-6, 1e-2

Curve = Callable[[Ints, Floats], Floats]  # some rows at other values, shaped (columns, rows)


def slope_batch(design: Design, encoded: Encoded, variable: str, span: Span | None) -> Batch:
    """The derivatives of the columns and of the offset, with the categorical factors held still."""
    piece, blocks, offset = encoded.piece, [], None
    x = piece.column(variable).values.astype(np.float64)
    widths = {n: len(f.centre) for n, f in design.factors.items() if isinstance(f, Numeric)}
    for name, width in (widths | dict.fromkeys(design.formula.offsets, 1)).items():
        node = design.formula.factors[name]
        if variable not in node.named("column"):
            continue
        slopes = np.ones((1, len(x))) / (x if name == "exposure=" else 1)
        if node.kind != "column":
            curve = partial(_factor_at, design, name, piece, variable)
            slopes = derivative(curve, x, span or Span.of(x), width)
        if (broken := ~np.isfinite(slopes).all(axis=0)).any():
            raise DataError(f"{name} has no slope where {variable} is {x[broken][0]:g}.")
        if name not in widths:
            offset = merge(offset, in_its_part(design.formula, name, slopes[0]))
            continue
        # A column is linear in each factor, so this difference keeps the columns that have it.
        moved, still = (_block_with(encoded, name, values) for values in (slopes, 0 * slopes))
        blocks.append(_combined(np.subtract, moved, still))
    return Batch(reduce(partial(_combined, np.add), blocks), x, offset=offset)


def step_factors(design: Design, piece: Piece, variable: str, span: Span) -> set[tuple[str, str]]:
    """The numeric factors that change with the variable but have no slope, each paired with it."""
    found, rows = set(), np.arange(PROBES) % piece.size
    grid = span.low + (span.high - span.low) * (np.arange(PROBES) + 1 / np.pi) / PROBES
    for name, factor in design.factors.items():
        node = design.formula.factors[name]
        if (
            isinstance(factor, Numeric)
            and node.kind != "column"
            and variable in node.named("column")
        ):
            curve = partial(_factor_at, design, name, piece.take(rows).compact(), variable)
            with suppress(DataError):  # the grid may pair values that no row has
                there, back = (
                    curve(np.arange(PROBES), x) for x in (grid, np.roll(grid, PROBES // 2))
                )
                slopes = derivative(curve, grid, span, len(factor.centre))
                if (np.abs(there - back) > 0).any() and not np.nan_to_num(slopes).any():
                    found.add((name, variable))
    return found


def derivative(curve: Curve, x: Floats, span: Span, columns: int) -> Floats:
    """The (columns, rows) slopes by differences, or NaN where the curve is undefined on one side.

    Wide steps lose the fewest digits, so a row's step shrinks only until its curve looks smooth.
    """
    steps, least = _steps(x, span)
    slopes, roughness = np.full((columns, len(x)), np.nan), np.full(len(x), np.inf)
    rows = np.arange(len(x))
    while len(rows):
        points = x[rows] + np.arange(-2, 3)[:, None] * steps[rows]
        shrinking = steps[rows] > least[rows]
        try:
            found, rough = _differences(np.stack([curve(rows, at) for at in points]), points)
        except DataError:  # a nested term refuses all rows, most likely for one that crosses zero
            if not shrinking.any():
                break
            crossing = shrinking & (points[0] * points[-1] <= 0)
            steps[rows[crossing if crossing.any() else shrinking]] /= SHRINKAGE
            continue
        noisier = (roughness[rows] < NEARLY_SMOOTH) & (rough >= roughness[rows])
        slopes[:, rows[~noisier]], roughness[rows] = found[:, ~noisier], rough
        rows = rows[shrinking & ~noisier & ~(rough <= SMOOTH)]
        steps[rows] /= SHRINKAGE
    return slopes


def _steps(x: Floats, span: Span) -> tuple[Floats, Floats]:
    """Each row's first step, and the size under which it stops shrinking."""
    width, sizes = span.high - span.low or max(abs(span.high), 1.0), np.abs(x)
    least = LEAST_STEP * np.minimum(np.where(sizes > 0, sizes, 1.0), width)
    least = np.maximum(least, 16 * SHRINKAGE * np.spacing(sizes))
    return np.maximum(FIRST_STEP * np.clip(sizes, width, 10 * width), least), least


def _differences(values: Floats, points: Floats) -> tuple[Floats, Floats]:
    """The slopes at the middle of five points, and how rough each row's curve is there."""
    with np.errstate(all="ignore"):  # a curve that is undefined nearby counts as rough
        left, near, far, right = (
            (values[high] - values[low]) / (points[high] - points[low])
            for low, high in ((0, 1), (1, 3), (0, 4), (3, 4))
        )
        step = points[3] - points[2]
        misfit = np.abs(far - near) + np.abs(np.diff(values, 4, axis=0)[0]) / step
        misfit = (misfit - 32 * EPSILON * np.abs(values).max(axis=0) / step).max(axis=0)
        rough = np.where(misfit <= 0, 0.0, misfit / np.abs([left, near, right]).max(axis=(0, 1)))
        smooth = rough < NEARLY_SMOOTH
        # The median of three slopes ignores a jump, such as that of np.where(x > 1, 1, 0).
        median = np.clip(near, np.minimum(left, right), np.maximum(left, right))
        return np.where(smooth, near + (near - far) / 3, median), rough


def _factor_at(
    design: Design, name: str, piece: Piece, variable: str, rows: Ints, values: Floats
) -> Floats:
    some = piece if len(rows) == piece.size else piece.take(rows).compact()
    moved = some.with_values(variable, Numbers(values))
    evaluator = design.evaluator(moved)
    found = evaluator.factor(name, design.formula.factors[name])  # may hold NaN, unlike a block
    columns = found if isinstance(found, list) else [found]
    return np.array([column.series() for column in columns], np.float64)


def _block_with(encoded: Encoded, name: str, columns: Floats) -> Block:
    values = replace(encoded.values[name], columns=list(columns), positions=None)
    return replace(encoded, values={**encoded.values, name: values}).block(slice(None))


def _combined(operation: np.ufunc, first: Block, second: Block) -> Block:
    """The sum or the difference of two blocks whose rows fill the same cells."""
    if len(first.parts) > 1:
        return stacked(list(map(partial(_combined, operation), first.parts, second.parts)))
    ones = np.ones(first.rows)
    cells = [
        replace(a, values=operation(*(ones if c.values is None else c.values for c in (a, b))))
        for a, b in zip(first.cells, second.cells, strict=True)
    ]
    return Block(operation(first.dense, second.dense), tuple(cells))
