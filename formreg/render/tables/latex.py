"""Tables as LaTeX that needs no package but booktabs, and stays within an article's margins."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise

from formreg.render.cells import Row, Sheet
from formreg.render.tables.latex_layout import (
    BOLD,
    HANG,
    SMALL,
    SMALLER,
    Panel,
    Type,
    cell_width,
    fitted,
    is_numeric,
)
from formreg.render.tables.latex_pages import paged
from formreg.render.tables.latex_text import TIE, breakable, escaped, width, wrapped

LONGEST_CAPTION = 300  # characters. A longer one is cut short, and is whole in the notes.
LONGEST_WORD = 12  # the ems of a word that a caption or a note keeps whole
CAPTION_ROOM, CAPTION_LINES = 30, 35  # the ems across a page in a caption's type, and its lines
MOST_NOTE_LINES = 24  # with the footer. More follow the table as text, which can run over pages.
LEFT = rf"\raggedright\hangindent={HANG:g}em"


def as_latex(sheet: Sheet) -> str:
    """A `table` environment, or one for each page of a big table. A bare grid is a `tabular`."""
    panels = fitted(sheet.grids)
    size, title, notes = panels[0].type, sheet.title, sheet.notes
    if not (title or notes or sheet.grids[1:]):
        parts = (part for page in paged(panels) for part in page)
        tabulars = (f"{{{_type_size(size)}\n\\noindent{_tabular(part)}}}\n" for part in parts)
        return "\\par\\medskip\n".join(tabulars)
    if len(title) > LONGEST_CAPTION:
        title, notes = title[:LONGEST_CAPTION] + "...", (title, *notes)
    share = min(max(max(panel.width for panel in panels) / size.room, 0.6), 1)
    font = SMALLER if size == SMALL else size  # never larger than the table's
    below = sum(len(wrapped(note, share * font.room)) for note in notes)
    apart = below + len(panels[-1].grid.footer) > MOST_NOTE_LINES
    caption = 1 + len(wrapped(f"Table 1: {title}", CAPTION_ROOM)) if title else 0
    above = caption * size.lines / CAPTION_LINES
    pages, tables = paged(panels, above, 0 if apart else below), []
    for page in pages:
        lines = [r"\begin{table}[htbp]", r"\centering"]
        if title and page is pages[0]:
            lines += [rf"\caption{{{_prose(title)}}}", r"\smallskip"]
        lines += [_type_size(size), "\n\\par\\medskip\n".join(map(_tabular, page))]
        if own := (notes if page is pages[-1] and not apart else ("Continued.",)):
            opening = rf"\par\smallskip\begin{{minipage}}{{{share:.2f}\linewidth}}"
            lines += [opening + _notes(own, font), r"\end{minipage}"]
        tables.append("\n".join([*lines, "\\end{table}\n"]))
    if apart:
        tables.append(f"{{{_notes(notes, font)}}}\n")
    return "\\clearpage\n".join(tables)


def _type_size(size: Type) -> str:
    return rf"{size.command}\setlength{{\tabcolsep}}{{{size.gap / 2:g}em}}"


def _notes(notes: Sequence[str], size: Type) -> str:
    return "\n".join([rf"{size.command}\raggedright", *(_prose(note) + r"\par" for note in notes)])


def _prose(text: str) -> str:
    return escaped(breakable(text, LONGEST_WORD))


def _tabular(panel: Panel) -> str:
    grid = panel.grid
    columns = "".join({"point": "r", "centre": "c", "left": "l"}[side] for side in grid.alignments)
    cells = zip(grid.rows, _wrap_labels(panel), grid.padding(), grid.sides(), strict=True)
    gap = "" if grid.align == "left" else "[2pt]"  # after an estimate and its error
    rows = [
        _row(panel, row, pads, sides) + ("" if given[0] else gap)
        for given, row, pads, sides in cells
    ]
    if grid.footer:
        rows.insert(len(grid.body), r"\midrule")
    opening = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
    return "\n".join([*opening, *_head(panel), *rows, r"\bottomrule", r"\end{tabular}"])


def _wrap_labels(panel: Panel) -> list[Row]:
    """Wrap a long label onto the next row, so the standard error stays under its estimate."""
    rows, room = list(panel.grid.rows), panel.widths[0]
    for index, (row, below) in enumerate(pairwise(panel.grid.rows)):
        if len(row) > 1 and not below[0] and width(row[0]) > room:
            first, *rest = wrapped(row[0], room)
            rows[index : index + 2] = (first.rstrip(), *row[1:]), ("".join(rest), *below[1:])
    return rows


def _head(panel: Panel) -> list[str]:
    grid, above, rules = panel.grid, [""], ""
    for text, span, room in panel.spanners():
        above.append(_centred(_heading(text, room, r"\centering"), len(span)))
        rules += rf"\cmidrule(lr){{{span.start + 1}-{span.stop}}}" * bool(text)
    lines = [_line(above), rules] if rules else []
    below = [
        _heading(text, room, r"\raggedright")
        if at in (0, *grid.worded)
        else _centred(_heading(text, room, r"\centering"))
        for at, (text, room) in enumerate(zip(grid.header, panel.widths, strict=False))
    ]
    return [*lines, _line(below), r"\midrule"] if below else []


def _heading(text: str, room: float, shape: str) -> str:
    tied = text.replace(" = ", f"{TIE}={TIE}")  # as in "(n = 68)"
    return escaped(text) if width(text) <= room else _box(tied, room, shape, "b")


def _row(panel: Panel, row: Row, pads: Row, sides: Sequence[str]) -> str:
    if len(row) == 1:
        text, room = row[0], panel.heading_room
        bold = rf"\textbf{{{escaped(text)}}}"
        if width(text) > room:
            bold = _box(breakable(text, LONGEST_WORD), room * BOLD, r"\raggedright\bfseries")
        return rf"\addlinespace \multicolumn{{{len(pads)}}}{{l}}{{{bold}}} \\"
    label, room = row[0], panel.widths[0]
    cells = [escaped(label) if width(label) <= room else _box(label, room, LEFT)]
    for at in range(1, len(row)):
        centred = sides[at] == "centre" != panel.grid.align
        cell = _cell(row[at], "" if centred else pads[at], panel.widths[at], sides[at])
        cells.append(_centred(cell) if centred else cell)
    return _line(cells)


def _cell(text: str, pad: str, room: float, side: str) -> str:
    if cell_width(text, pad) > room:
        return _box(text, room, LEFT if side == "left" else r"\centering")
    written = _number(text) if is_numeric(text) else escaped(text)
    return written + (rf"\phantom{{{_number(pad)}}}" if pad else "")


def _box(text: str, room: float, shape: str, anchor: str = "t") -> str:
    """Text that wraps, in line with its row at the top or the bottom."""
    inside = escaped(breakable(text, room - HANG))
    return rf"\parbox[{anchor}]{{{room:.1f}em}}{{{shape}\strut {inside}\strut}}"


def _centred(cell: str, columns: int = 1) -> str:
    return rf"\multicolumn{{{columns}}}{{c}}{{{cell}}}"


def _number(text: str) -> str:
    """A number with true minus signs and raised stars."""
    raised = re.sub(r"\*+", r"\\textsuperscript{\g<0>}", text)
    return raised.replace("-", "$-$").replace("<", "$<$")


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"
