"""The plain model of a table that every format is written from."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, compress
from typing import Literal

Row = tuple[str, ...]

INDENT = "\N{EM SPACE}"  # starts the label of a level, under the heading of its factor
LONGEST_LINE = 44  # the characters after which a column of words wraps
NUMBER = re.compile(r"[(<]?[-+]?\d[\d,]*(?P<tail>(\.\d*)?(e[-+]\d+)?\)?\**)")
NAMED = re.compile(r"^(edf |\(p [<=] |exp\()")  # before a smooth's numbers, or an extreme ratio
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
    worded : tuple of int
        Those of them that hold words, which are set to the left whatever `align` is.
    stub : int
        How many columns label the rows, and so are repeated in each panel.
    """

    header: Row
    body: tuple[Row, ...]
    footer: tuple[Row, ...] = ()
    spanners: tuple[tuple[str, int], ...] = ()
    align: Literal["point", "centre", "left"] = "point"
    worded: tuple[int, ...] = ()
    stub: int = 1

    @property
    def rows(self) -> tuple[Row, ...]:
        return self.body + self.footer

    @property
    def width(self) -> int:
        return max(map(len, (self.header, *self.rows)))

    @property
    def alignments(self) -> list[str]:
        return ["left" if at in (0, *self.worded) else self.align for at in range(self.width)]

    def sides(self) -> list[list[str]]:
        """The alignment of each cell. At the foot, words and counts are centred among decimals."""
        sides = self.alignments

        def at_foot(cell: str, side: str) -> str:
            return "centre" if side == "point" and cell and not tail(cell) else side

        return [sides] * len(self.body) + [list(map(at_foot, row, sides)) for row in self.footer]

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
        columns = zip(self.columns(), self.alignments, strict=True)
        pads = (_padding(cells) if how == "point" else [""] * len(cells) for cells, how in columns)
        return list(zip(*pads, strict=True))

    def panels(self, fits: Callable[[Grid], bool]) -> list[Grid]:
        """Split the grid into parts that fit, between spanners if possible or else columns."""
        if fits(self) or self.stub >= self.width:
            return [self]
        edges = set(accumulate((width for _, width in self.spanners), initial=1))
        panels, start = [], self.stub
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
            parts = [row[: self.stub] + row[start:stop] for row in rows]
            shown = [len(row) == 1 or any(row[1:]) for row in parts]
            heading = 0
            for at, row in enumerate(parts):  # a factor's heading stays with its levels
                heading = heading if row[0].startswith(INDENT) else at
                shown[heading] |= shown[at] and row[0].startswith(INDENT)
            return tuple(compress(parts, shown))

        owners = [i for i, (_, width) in enumerate(self.spanners) for _ in range(width)]
        widths = Counter(owners[start - 1 : stop - 1])
        spanners = tuple((self.spanners[i][0], width) for i, width in widths.items())
        header = self.header[: self.stub] + self.header[start:stop]
        kept = [*range(self.stub), *range(start, stop)]
        worded = tuple(place for place, at in enumerate(kept) if at in self.worded)
        body, footer = cut(self.body), cut(self.footer)
        return Grid(header, body, footer, spanners, self.align, worded, self.stub)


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
    return found["tail"] if (found := NUMBER.fullmatch(NAMED.sub("", cell))) else ""


def _printable_grid(grid: Grid) -> Grid:
    body, footer = (tuple(map(_printable, rows)) for rows in (grid.body, grid.footer))
    spanners = tuple((one_line(text), width) for text, width in grid.spanners)
    return replace(
        grid, header=_printable(grid.header), body=body, footer=footer, spanners=spanners
    )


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
