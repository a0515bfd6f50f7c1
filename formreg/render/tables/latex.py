"""Tables as LaTeX that needs no package but booktabs."""

from __future__ import annotations

import re
import textwrap
from dataclasses import replace
from itertools import pairwise

from formreg.render.cells import LONGEST_LINE, NUMBER, Grid, Row, Sheet
from formreg.render.tables.latex_text import escaped

PAGE_LINES, FEWEST_LINES = 38, 16
LINE_CHARACTERS = 76  # about what fits across an article's page in small type
MOST_CHARACTERS = 95  # and in the smallest type
NARROWEST_LABELS = 22
WRAP_WIDTH = 36  # the characters in a line of a column that wraps


def as_latex(sheet: Sheet) -> str:
    """A `table` environment, or one for each page of a big table. A bare grid is a `tabular`."""
    *leading, last = sheet.grids
    panels = last.panels(lambda grid: _characters(grid) <= MOST_CHARACTERS)
    widest = max(panels, key=_characters)
    if not (sheet.title or sheet.notes or leading):
        parts = (part for panel in panels for part in _parts(panel, 0, PAGE_LINES))
        return "\n".join(f"{{{_type_size(widest)}\n{_tabular(part)}}}\n" for part in parts)
    below = sum(1 + len(note) // LINE_CHARACTERS for note in sheet.notes)
    pages = _pages(leading, panels, PAGE_LINES)
    pages[-1:] = _above_notes(pages[-1], max(PAGE_LINES - below, FEWEST_LINES))
    tables = []
    for index, grids in enumerate(pages):
        lines = [r"\begin{table}[htbp]", r"\centering"]
        if sheet.title and not index:
            lines += [rf"\caption{{{escaped(sheet.title)}}}", r"\smallskip"]
        lines += [_type_size(widest), "\n\\par\\medskip\n".join(map(_tabular, grids))]
        lines += _notes(sheet.notes if index == len(pages) - 1 else ("Continued.",), widest)
        tables.append("\n".join([*lines, "\\end{table}\n"]))
    return "\\clearpage\n".join(tables)


def _pages(leading: list[Grid], panels: list[Grid], most: int) -> list[list[Grid]]:
    """The grids of each page. Panels share a page while it has lines to spare."""
    first, *others = _parts(panels[0], sum(map(_lines, leading)), most)
    pages = [[*leading, first], *([part] for part in others)]
    for part in (part for panel in panels[1:] for part in _parts(panel, 0, most)):
        if sum(map(_lines, [*pages[-1], part])) > most:
            pages.append([])
        pages[-1].append(part)
    return pages


def _above_notes(page: list[Grid], most: int) -> list[list[Grid]]:
    """The last page, cut again if the notes leave it too few lines."""
    *others, last = page
    if others and _lines(last) <= most < sum(map(_lines, page)):
        return [others, [last]]
    return _pages(others, [last], most)


def _lines(grid: Grid) -> int:
    room = _label_room(grid)
    return 2 + sum(_row_lines(row, room) for row in grid.rows)


def _row_lines(row: Row, label_room: int) -> int:
    wrapped = (len(cell) // WRAP_WIDTH for cell in row[1:] if len(cell) > LONGEST_LINE)
    return 1 + max([len(row[0]) // (label_room + 1), *wrapped])


def _wrapping(grid: Grid) -> list[int]:
    """The columns of words that are too long for one line."""
    columns = grid.columns() if grid.worded else []
    return [at for at in grid.worded if any(len(cell) > LONGEST_LINE for cell in columns[at])]


def _parts(grid: Grid, used: int, most: int) -> list[Grid]:
    """Split the grid into pages of `most` lines. `used` lines of the first are already taken."""
    pages: list[list[Row]] = [[]]
    room = _label_room(grid)
    for row in grid.body:
        if used + len(grid.footer) >= most and row[0] and pages[-1] and len(pages[-1][-1]) > 1:
            pages.append([])
            used = 0
        pages[-1].append(row)
        used += _row_lines(row, room)
    earlier = [replace(grid, body=tuple(rows), footer=()) for rows in pages[:-1]]
    return [*earlier, replace(grid, body=tuple(pages[-1]))]


def _lengths(grid: Grid) -> list[int]:
    """The characters that each column needs, with the space between columns."""
    rows = [grid.header] if grid.header else []
    for row, pads in zip(grid.rows, grid.padding(), strict=True):
        rows += [tuple(map(str.__add__, row, pads))] if len(row) > 1 else []
    lengths = (max(map(len, column)) for column in zip(*rows, strict=True))
    wrapping = _wrapping(grid)
    return [2 + (WRAP_WIDTH if at in wrapping else length) for at, length in enumerate(lengths)]


def _label_room(grid: Grid) -> int:
    """How many characters the column of labels may take."""
    return max(LINE_CHARACTERS - sum(_lengths(grid)[1:]), NARROWEST_LABELS)


def _characters(grid: Grid) -> int:
    """The grid's width in characters, once long labels are wrapped."""
    labels, *others = _lengths(grid)
    return min(labels, _label_room(grid)) + sum(others)


def _font(grid: Grid) -> str:
    excess = _characters(grid) / LINE_CHARACTERS
    return r"\small" if excess <= 1 else r"\footnotesize" if excess < 1.2 else r"\scriptsize"


def _type_size(grid: Grid) -> str:
    font = _font(grid)
    gap = 4 if font == r"\small" else 3
    return rf"{font}\setlength{{\tabcolsep}}{{{gap}pt}}"


def _tabular(grid: Grid) -> str:
    room = _label_room(grid)
    wraps = grid.align != "left" and _lengths(grid)[0] - 2 > room
    first = rf"p{{{room / 2:g}em}}" if wraps else "l"
    others = "".join(
        {"point": "r", "centre": "c", "left": "l"}[side] for side in grid.alignments[1:]
    )
    wrapping = _wrapping(grid)
    cells = zip(_wrap_labels(grid.rows, room) if wraps else grid.rows, grid.padding(), strict=True)
    rows = [
        _row(row, pads, sides, grid.align, wraps, wrapping) + ("" if given[0] else "[2pt]")
        for given, sides, (row, pads) in zip(grid.rows, grid.sides(), cells, strict=True)
    ]
    if grid.footer:
        rows.insert(len(grid.body), r"\midrule")
    opening = [rf"\begin{{tabular}}{{{first}{others}}}", r"\toprule"]
    return "\n".join([*opening, *_head(grid), *rows, r"\bottomrule", r"\end{tabular}"])


def _wrap_labels(rows: tuple[Row, ...], room: int) -> list[Row]:
    """Wrap a long label onto the next row, so the standard error stays under its estimate."""
    wrapped = list(rows)
    for index, (row, below) in enumerate(pairwise(rows)):
        lines = textwrap.wrap(row[0], room - 2, break_long_words=False, break_on_hyphens=False)
        if len(lines) > 1 and not below[0]:
            wrapped[index : index + 2] = (lines[0], *row[1:]), (" ".join(lines[1:]), *below[1:])
    return wrapped


def _head(grid: Grid) -> list[str]:
    above, rules, start = [""], "", 2
    for text, width in grid.spanners:
        above.append(rf"\multicolumn{{{width}}}{{c}}{{{escaped(text)}}}")
        rules += rf"\cmidrule(lr){{{start}-{start + width - 1}}}" * bool(text)
        start += width
    lines = [_line(above), rules] if rules else []
    below = [
        rf"\multicolumn{{1}}{{c}}{{{escaped(text)}}}"
        if index not in (0, *grid.worded)
        else escaped(text)
        for index, text in enumerate(grid.header)
    ]
    return [*lines, _line(below), r"\midrule"] if below else []


def _row(
    row: Row, pads: Row, sides: list[str], usual: str, wraps: bool, wrapping: list[int]
) -> str:
    label = escaped(row[0])
    if len(row) == 1:
        return rf"\addlinespace \multicolumn{{{len(pads)}}}{{l}}{{\textbf{{{label}}}}} \\"
    cells = [
        _cell(cell) + (rf"\phantom{{{_number(pad)}}}" if pad else "")
        for cell, pad in zip(row[1:], pads[1:], strict=True)
    ]
    for at in (at for at, side in enumerate(sides) if side == "centre" != usual):
        cells[at - 1] = rf"\multicolumn{{1}}{{c}}{{{_cell(row[at])}}}"
    for at in wrapping:
        cells[at - 1] = rf"\parbox[t]{{{WRAP_WIDTH / 2:g}em}}{{\raggedright {cells[at - 1]}\strut}}"
    return _line([rf"\raggedright\hangindent=1em {label}" if wraps and label else label, *cells])


def _cell(text: str) -> str:
    ends = re.split(r", | to | (?=\()", text.removeprefix("[").removesuffix("]"))
    return _number(text) if all(map(NUMBER.fullmatch, ends)) else escaped(text)


def _number(text: str) -> str:
    """A number with true minus signs and raised stars."""
    raised = re.sub(r"\*+", r"\\textsuperscript{\g<0>}", text)
    return raised.replace("-", "$-$").replace("<", "$<$")


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _notes(notes: tuple[str, ...], grid: Grid) -> list[str]:
    if not notes:
        return []
    share = min(max(_characters(grid) / LINE_CHARACTERS, 0.6), 1)
    font = _font(grid).replace(r"\small", r"\footnotesize")  # never larger than the table's
    opening = rf"\par\smallskip\begin{{minipage}}{{{share:.2f}\linewidth}}{font}\raggedright"
    return [opening, *(escaped(note) + r"\par" for note in notes), r"\end{minipage}"]
