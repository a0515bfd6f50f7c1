"""The derivative of a block's columns with respect to a variable, through any formula."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from formreg.data.columns import Numbers
from formreg.design.design import Design, Encoded
from formreg.design.factors import Categorical
from formreg.errors import DataError
from formreg.numerics.arrays import Floats
from formreg.numerics.blocks import Block, Cells
from formreg.numerics.merging import Span

STEP = 1e-5  # near the cube root of the rounding error, which suits central differences


def slope_block(design: Design, encoded: Encoded, variable: str, span: Span | None) -> Block:
    """The block of derivatives, by differences, with the categorical factors held still.

    It takes the median of the slopes over three neighbouring intervals. That is the central one
    where a term is smooth, and it ignores a jump, such as that of np.where(x > 1, 1, 0).
    """
    piece = encoded.piece
    x = piece.column(variable).values.astype(np.float64)
    step = _steps(x, span or Span.of(x))
    bare = all(
        node.kind == "column" or variable not in node.named("column")
        for node in map(design.formula.factors.__getitem__, design.factors)
    )
    # Every column is linear in a variable that is only used bare, so any one interval is exact.
    points = [np.zeros_like(x), np.ones_like(x)] if bare else [x + k * step for k in (-2, -1, 1, 2)]
    held = {n: encoded.codes(n) for n, f in design.factors.items() if isinstance(f, Categorical)}
    try:
        moved = [
            design.encode(piece.with_values(variable, Numbers(p)), strict=False) for p in points
        ]
    except DataError as error:
        raise DataError(f"The model has no slope in {variable!r} at some rows. {error}") from error
    blocks = [nearby.with_codes(held).block(slice(None)) for nearby in moved]
    cells = []
    for versions in zip(*(block.cells for block in blocks), strict=True):
        values = [np.ones(len(x)) if v.values is None else v.values for v in versions]
        cells.append(Cells(versions[0].codes, versions[0].size, _median_slope(values, points)))
    return Block(_median_slope([block.dense for block in blocks], points), tuple(cells))


def _steps(x: Floats, span: Span) -> Floats:
    """Steps that suit the variable's range, and never cross zero if its values do not."""
    width = span.high - span.low or max(abs(span.high), 1.0)
    least = max(0.1 * min(width, 1.0), 1e-4 * width)
    sizes = np.abs(x) if span.low > 0 or span.high < 0 else np.maximum(np.abs(x), least)
    sizes = np.where(sizes > 0, np.minimum(sizes, width), least)
    return np.asarray(np.maximum(STEP * sizes, 16 * np.spacing(np.abs(x))))


def _median_slope(values: Sequence[Floats], points: Sequence[Floats]) -> Floats:
    slopes = [
        (values[k + 1] - values[k]) / (points[k + 1] - points[k]) for k in range(len(points) - 1)
    ]
    if len(slopes) == 1:
        return np.asarray(slopes[0])
    left, middle, right = slopes
    return np.asarray(np.clip(middle, np.minimum(left, right), np.maximum(left, right)))
