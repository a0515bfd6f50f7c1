"""The plain model of a table that every format is written from."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

Row = tuple[str, ...]

NUMBER = re.compile(r"[(<]?[-+]?\d[\d,]*(?P<tail>(\.\d*)?(e[-+]\d+)?\)?\**)")
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Grid:
    """Cells of text, whose first column holds the labels.

    Attributes
    ----------
    body : tuple of rows
        A row of one cell heads those below it. One with an empty label continues the one above.
    footer : tuple of rows
        Set apart from the body by a rule.
    spanners : tuple of (text, width)
        Headings over runs of the columns after the first.
    align : {"point", "centre", "left"}
        Of the columns after the first.
    """

    header: Row
    body: tuple[Row, ...]
    footer: tuple[Row, ...] = ()
    spanners: tuple[tuple[str, int], ...] = ()
    align: Literal["point", "centre", "left"] = "point"

    @property
    def rows(self) -> tuple[Row, ...]:
        return self.body + self.footer

    @property
    def width(self) -> int:
        return max(map(len, (self.header, *self.rows)))

    def filled(self) -> list[Row]:
        """The rows, each with a cell for every column."""
        width = self.width
        return [row + ("",) * (width - len(row)) for row in self.rows]

    def columns(self) -> list[Row]:
        return list(zip(*self.filled(), strict=True)) or [()] * self.width

    def flat_header(self) -> Row:
        """The header with the spanners written into it, for formats that cannot join cells."""
        if not self.spanners:
            return self.header
        above = ["", *(text for text, width in self.spanners for _ in range(width))]
        return tuple(": ".join(filter(None, pair)) for pair in zip(above, self.header, strict=True))

    def padding(self) -> list[Row]:
        """For each cell, the invisible text to put after it so that decimal points line up."""
        labels, *others = self.columns()
        if self.align != "point":
            return [("",) * self.width] * len(labels)
        return list(zip([""] * len(labels), *map(_padding, others), strict=True))

    def panels(self, fits: Callable[[Grid], bool]) -> list[Grid]:
        """Split the grid into parts that fit, between spanners if possible or else columns."""
        if fits(self):
            return [self]
        edges = set(accumulate((width for _, width in self.spanners), initial=1))
        panels, start = [], 1
        while start < self.width:
            stop = start + 1
            while stop < self.width and fits(self._part(start, stop + 1)):
                stop += 1
            stop = max((edge for edge in edges if start < edge <= stop), default=stop)
            panels.append(self._part(start, stop))
            start = stop
        return panels

    def _part(self, start: int, stop: int) -> Grid:
        """The labels and these columns, without the rows that are empty in them."""

        def cut(rows: tuple[Row, ...]) -> tuple[Row, ...]:
            parts = (row[:1] + row[start:stop] for row in rows)
            return tuple(row for row in parts if len(row) == 1 or any(row[1:]))

        owners = [i for i, (_, width) in enumerate(self.spanners) for _ in range(width)]
        widths = Counter(owners[start - 1 : stop - 1])
        spanners = tuple((self.spanners[i][0], width) for i, width in widths.items())
        header = self.header[:1] + self.header[start:stop]
        return Grid(header, cut(self.body), cut(self.footer), spanners, self.align)


@dataclass(frozen=True)
class Sheet:
    """Tables under a title, with notes."""

    title: str
    grids: tuple[Grid, ...]
    notes: tuple[str, ...] = ()

    def printable(self) -> Sheet:
        """The same with each text on one line, and control characters spelled out."""
        grids = tuple(map(_printable_grid, self.grids))
        return Sheet(one_line(self.title), grids, _printable(self.notes))


def one_line(text: str) -> str:
    """Text without the characters that would break a row or an XML file."""
    return UNPRINTABLE.sub(lambda found: " " if found[0].isspace() else ascii(found[0])[1:-1], text)


def tail(cell: str) -> str:
    """What follows a number's integer part: decimals, exponent, parenthesis and stars."""
    return found["tail"] if (found := NUMBER.fullmatch(cell)) else ""


def _printable_grid(grid: Grid) -> Grid:
    body, footer = (tuple(map(_printable, rows)) for rows in (grid.body, grid.footer))
    spanners = tuple((one_line(text), width) for text, width in grid.spanners)
    return Grid(_printable(grid.header), body, footer, spanners, grid.align)


def _printable(row: Row) -> Row:
    return tuple(map(one_line, row))


def _padding(cells: Sequence[str]) -> list[str]:
    """Pad each cell with the characters that other cells' tails have and its own lacks.

    Tails made of the same characters are equally wide in any font with tabular digits.
    """
    tails = [Counter(re.sub(r"\d", "0", tail(cell))) for cell in cells]
    widest: Counter[str] = Counter()
    for own in tails:
        widest |= own
    return [
        "".join((widest - own).elements()) if cell else ""
        for cell, own in zip(cells, tails, strict=True)
    ]
