"""Tables as plain text, Markdown and CSV."""

from __future__ import annotations

import csv
import html
import io
import re
import textwrap
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

from formreg.render.cells import INDENT, LONGEST_LINE, Grid, Row, Sheet, tail

GAP = "  "
# What Markdown would read as markup. An underscore inside a word needs no escape, and neither
# does a bracket that cannot be part of a link.
MARKUP = re.compile(r"[\\`*|$~^{]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[]")
# Where a spreadsheet would run a label as a formula, an apostrophe keeps it text.
FORMULA_START = re.compile(r"^(?=[=@\t\r]|[-+](?!(inf|[\d.,]+(e[-+]?\d+)?)[*%]*$))")
BLOCK_START = re.compile(r"^(\d+(?=[.)] )|(?=[-+#=\[]))")


def as_text(sheet: Sheet) -> str:
    """Aligned plain text."""
    notes = "\n".join(textwrap.fill(note, 88, subsequent_indent="  ") for note in sheet.notes)
    return "\n\n".join(filter(None, [sheet.title, *map(_text_table, sheet.grids), notes]))


def as_markdown(sheet: Sheet) -> str:
    """Pipe tables, with a paragraph for each note."""
    title = f"**{_escaped(sheet.title.strip())}**" if sheet.title.strip() else ""
    notes = [BLOCK_START.sub(r"\1\\", _escaped(note.strip())) for note in sheet.notes]
    return "\n\n".join(filter(None, [title, *map(_markdown_table, sheet.grids), *notes])) + "\n"


def as_csv(sheet: Sheet) -> str:
    """The tables' cells, with an empty line between tables."""
    return "\n".join("".join(map(_csv_line, cells_of(grid))) for grid in sheet.grids)


def cells_of(grid: Grid) -> list[list[str]]:
    """The cells as a list of rows, the header first."""
    rows = (grid.flat_header(), *grid.filled())
    return [[_spaced(row[0]), *row[1:]] for row in rows if row]


def _csv_line(row: Sequence[str]) -> str:
    """The writer quotes only the line breaks that are in its line ending, so it is given both."""
    written = io.StringIO()
    csv.writer(written, lineterminator="\r\n").writerow(FORMULA_START.sub("'", c) for c in row)
    return written.getvalue().removesuffix("\r\n") + "\n"


def _spaced(label: str) -> str:
    return GAP + label[1:] if label.startswith(INDENT) else label


def _lines(row: Row, grid: Grid) -> list[Row]:
    """A row as lines of text, of which there are several if it has a long sentence."""
    cells = [[_spaced(row[0])], *([cell] for cell in row[1:])]
    for at in grid.worded:
        if grid.stub <= at < len(row) and len(row[at]) > LONGEST_LINE:
            cells[at] = textwrap.wrap(row[at], LONGEST_LINE, break_long_words=False)
    return list(zip_longest(*cells, fillvalue=""))


def _text_table(grid: Grid) -> str:
    body = [line for row in grid.body for line in _lines(row, grid)]
    if grid.width > 1 and any(len(row) == 1 for row in body):  # text has no bold for a heading
        body = [row if len(row) == 1 else (GAP + row[0], *row[1:]) for row in body]
    grid = replace(grid, body=tuple(body))
    rows = [row for row in (grid.header, *_decimal_aligned(grid)) if row]
    widths, sides, start = _widths(rows), grid.alignments, 1
    above = [" " * widths[0]]
    for text, count in grid.spanners:
        room = sum(widths[start : start + count]) + len(GAP) * (count - 1)
        widths[start] += max(_length(text) - room, 0)
        above.append(_padded(text, room, "centre" if count > 1 else grid.align))
        start += count
    lines = [GAP.join(_aligned(row, widths, sides)) for row in rows]
    rule = "-" * (sum(widths) + len(GAP) * (len(widths) - 1))
    if grid.footer:
        lines.insert(len(lines) - len(grid.footer), rule)
    if grid.header:
        lines.insert(1, rule)
    if grid.spanners:
        lines.insert(0, GAP.join(above))
    return "\n".join(line.rstrip() for line in lines)


def _markdown_table(grid: Grid) -> str:
    header = grid.flat_header() or ("",) * grid.width
    rows = [tuple(map(_escaped, row)) for row in (header, *_decimal_aligned(grid))]
    for index, row in enumerate(grid.rows, 1):
        if len(row) == 1:
            rows[index] = (f"**{rows[index][0].strip()}**", *rows[index][1:])
    widths = [max(width, 3) for width in _widths(rows)]
    ends = {"point": ("-", ":"), "centre": (":", ":"), "left": (":", "-")}
    sides = grid.alignments
    rules = (
        ("-" * (width - 2)).join(ends[side]) for side, width in zip(sides, widths, strict=True)
    )
    rows.insert(1, tuple(rules))
    return "\n".join(f"| {' | '.join(_aligned(row, widths, sides))} |" for row in rows)


def _escaped(text: str) -> str:
    return html.escape(MARKUP.sub(r"\\\g<0>", text), quote=False).replace(INDENT, "&emsp;")


def _decimal_aligned(grid: Grid) -> list[Row]:
    """The rows, with numbers padded on the right so that their decimal points line up."""
    columns = grid.columns()
    for index, (cells, side) in enumerate(zip(columns, grid.alignments, strict=True)):
        if side == "point":
            longest = max((len(tail(cell)) for cell in cells), default=0)
            columns[index] = tuple(cell + " " * (longest - len(tail(cell))) for cell in cells)
    return list(zip(*columns, strict=True))


def _widths(rows: Sequence[Row]) -> list[int]:
    return [max(map(_length, column)) for column in zip(*rows, strict=True)]


def _aligned(row: Row, widths: Sequence[int], sides: Sequence[str]) -> list[str]:
    return [_padded(*each) for each in zip(row, widths, sides, strict=True)]


def _padded(text: str, width: int, align: str) -> str:
    spare = max(width - _length(text), 0)
    before = {"left": 0, "centre": spare // 2, "point": spare}[align]
    return " " * before + text + " " * (spare - before)


def _length(text: str) -> int:
    """The columns that text takes on a terminal."""
    if text.isascii():
        return len(text)
    spacing = (char for char in text if not unicodedata.combining(char))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in spacing)
