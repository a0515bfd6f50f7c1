"""How grids fit across a LaTeX page: long text wraps, then the type shrinks, then they are cut.

Widths are in ems of the table's own type, so they hold for an article at 10, 11 or 12 points.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from formreg.render.cells import NUMBER, Grid, Row
from formreg.render.tables.latex_text import width, wrapped


class Type(NamedTuple):
    """A size of type: the ems across an article's page, those between columns, and its lines."""

    command: str
    room: float
    gap: float
    lines: int


SMALL = Type(r"\small", 35.5, 0.9, 38)
SMALLER = Type(r"\footnotesize", 38.8, 0.7, 42)
SMALLEST = Type(r"\scriptsize", 42.3, 0.6, 50)

# What is wider than these wraps, if the table needs the room.
WIDEST_HEADING, WIDEST_WORDS, WIDEST_NUMBER = 4.0, 9.0, 17.0
WIDEST_STUB, NARROWEST_LABELS = 20.0, 6.0  # several columns of labels share the first
HANG = 1.0  # the indent of a wrapped cell's later lines
BOLD = 1.2  # how much wider bold type is


@dataclass(frozen=True)
class Panel:
    """A grid that fits across the page, and the width of each of its columns."""

    grid: Grid
    widths: tuple[float, ...]
    type: Type

    @property
    def width(self) -> float:
        return sum(self.widths) + self.type.gap * len(self.widths)

    @property
    def heading_room(self) -> float:
        """For a bold row that heads others, in ems of plain text."""
        return (self.type.room - self.type.gap) / BOLD

    def spanners(self) -> list[tuple[str, range, float]]:
        """Each one's text, columns and room."""
        return [
            (text, span, sum(self.widths[at] for at in span) + self.type.gap * (len(span) - 1))
            for text, span in _spans(self.grid)
        ]

    def lines(self, row: Row) -> int:
        """The lines that a row takes."""
        rooms = [self.heading_room] if len(row) == 1 else self.widths
        return max(map(lines_of, row, rooms), default=0)


def fitted(grids: Sequence[Grid]) -> list[Panel]:
    """The grids as panels, all in the largest type that suits them."""
    parts = [part for grid in grids for part in _cut(grid)]
    if all(_fits(_widths(part, wrap=False), SMALL) for part in parts):
        size = SMALL
    else:
        size = SMALLER if all(_fits(_widths(part), SMALLER) for part in parts) else SMALLEST
    return [Panel(part, _spread(part, size), size) for part in parts]


def is_numeric(cell: str) -> bool:
    """Whether it is a number, an interval, or both."""
    ends = re.split(r", | to | (?=\()", cell.removeprefix("[").removesuffix("]"))
    return all(map(NUMBER.fullmatch, ends))


def cell_width(cell: str, pad: str = "") -> float:
    """With the invisible text after it. A minus sign is wider than a hyphen."""
    minuses = pad.count("-") + (cell.count("-") if is_numeric(cell) else 0)
    return width(cell + pad) + minuses * (width("−") - width("-"))


def lines_of(cell: str, room: float) -> int:
    """The lines that a cell takes in `room` ems."""
    return 1 if cell_width(cell) <= room else len(wrapped(cell, room - HANG))


def _cut(grid: Grid) -> list[Grid]:
    """The grid whole if the smallest type allows that, or else panels in a larger type."""
    if _fits(_widths(grid), SMALLEST):
        return [grid]
    while grid.stub > 1 and not _leaves_room(grid):
        grid = replace(grid, stub=grid.stub - 1)
    return grid.panels(lambda part: _fits(_widths(part), SMALLER))


def _leaves_room(grid: Grid) -> bool:
    """Whether the labels, which each panel repeats, fit beside any other column."""
    least = _widths(grid)
    return _fits([*least[: grid.stub], max([WIDEST_WORDS, *least[grid.stub :]])], SMALLER)


def _fits(widths: Sequence[float], size: Type) -> bool:
    return sum(widths) + size.gap * len(widths) <= size.room


def _spread(grid: Grid, size: Type) -> tuple[float, ...]:
    """The least widths, and the spare room for what would wrap. The widest columns wrap first."""
    pairs = list(zip(_widths(grid), _widths(grid, wrap=False), strict=True))
    limits = (halves / 2 for halves in range(int(2 * size.room), -1, -1))
    choices = (tuple(max(least, min(whole, limit)) for least, whole in pairs) for limit in limits)
    return next(widths for widths in choices if _fits(widths, size))


def _widths(grid: Grid, wrap: bool = True) -> list[float]:
    """What each column needs, with its long text wrapped or else whole."""
    labels = min(WIDEST_WORDS, max(WIDEST_STUB / max(grid.stub, 1) - 1, NARROWEST_LABELS))

    def of_cell(at: int, cell: str, pad: str) -> float:
        words = labels if at < grid.stub else WIDEST_WORDS
        most = WIDEST_NUMBER if is_numeric(cell) else words
        return min(cell_width(cell, pad), most) if wrap else cell_width(cell, pad)

    def of_heading(text: str) -> float:
        word = min(max(map(width, text.split(" "))) + HANG, WIDEST_WORDS)
        return min(cell_width(text), max(word, WIDEST_HEADING)) if wrap else cell_width(text)

    widths = list(map(of_heading, grid.header or ("",) * grid.width))
    for row, pads in zip(grid.rows, grid.padding(), strict=True):
        for at, cell in enumerate(row if len(row) > 1 or grid.width == 1 else ()):
            widths[at] = max(widths[at], of_cell(at, cell, pads[at]))
    for text, span in _spans(grid):
        lacking = max(of_heading(text) - sum(widths[at] for at in span), 0)
        for at in span:
            widths[at] += lacking / len(span)
    return [round(ems + 0.06, 1) for ems in widths]  # upwards


def _spans(grid: Grid) -> list[tuple[str, range]]:
    spans, start = [], 1
    for text, count in grid.spanners:
        spans.append((text, range(start, start + count)))
        start += count
    return spans
