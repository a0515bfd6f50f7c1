"""One plain model of a table, and of a summary made of several."""

from __future__ import annotations

import re
import textwrap
from dataclasses import dataclass

Row = tuple[str, ...]


@dataclass(frozen=True)
class Table:
    """Cells of text, whose first column holds the labels."""

    header: Row
    body: tuple[Row, ...]
    numeric: bool = True

    @property
    def data(self) -> list[list[str]]:
        """The cells as a list of rows, the header first."""
        return [list(row) for row in (self.header, *self.body) if row]

    def as_text(self) -> str:
        """The table as aligned plain text."""
        columns = [list(column) for column in zip(*self.body, strict=True)]
        if self.numeric:
            columns[1:] = map(_on_the_point, columns[1:])
        if self.header:
            columns = [[top, *cells] for top, cells in zip(self.header, columns, strict=True)]
        widths = [max(map(len, column)) for column in columns]
        lines = [
            "  ".join(
                cell.rjust(width) if self.numeric and place else cell.ljust(width)
                for place, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in zip(*columns, strict=True)
        ]
        if self.header:
            lines.insert(1, "-" * (sum(widths) + 2 * len(widths) - 2))
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.as_text()

    __repr__ = __str__


@dataclass(frozen=True)
class Summary:
    """A fit's facts, its coefficients and notes on them."""

    title: str
    tables: tuple[Table, ...]
    notes: tuple[str, ...]

    def as_text(self) -> str:
        """The summary as plain text."""
        notes = "\n".join(textwrap.fill(note, 88, subsequent_indent="  ") for note in self.notes)
        return "\n\n".join(filter(None, [self.title, *map(str, self.tables), notes]))

    def __str__(self) -> str:
        return self.as_text()

    __repr__ = __str__


def _on_the_point(cells: list[str]) -> list[str]:
    """Pad numbers on the right, so that their decimal points line up."""
    tails = [len(found.group()) if (found := re.search(r"\..*", c)) else 0 for c in cells]
    return [cell + " " * (max(tails) - tail) for cell, tail in zip(cells, tails, strict=True)]
