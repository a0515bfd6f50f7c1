"""Tables as a Word document."""

from __future__ import annotations

import io
from typing import Any

from formreg.base.extras import require
from formreg.render.cells import LONGEST_LINE, Grid, Sheet, tail

# Lengths are in points, and leave room for a wider font where Times is missing.
TYPE_SIZE, LETTER, CHARACTER, BOLD_CHARACTER = 9, 4.8, 5.8, 6.4
CELL_MARGINS, MARGIN, LEAST_LABEL_WIDTH = 12, 54, 110
EMU = 12_700  # Word's units of length in one point


def as_docx(sheet: Sheet) -> bytes:
    """A document with real tables, ruled as a journal's are."""
    document = require("docx", "report").Document()
    properties = document.core_properties
    properties.author, properties.comments, properties.title = "", "", sheet.title[:255]
    normal = document.styles["Normal"]
    normal.font.name, normal.font.size = "Times New Roman", TYPE_SIZE * EMU
    normal.paragraph_format.space_after, normal.paragraph_format.line_spacing = 0, 1
    room = _set_page(document.sections[0], sheet)
    if sheet.title:
        title = document.add_paragraph()
        title.add_run(sheet.title).bold = True
        title.paragraph_format.space_after, title.paragraph_format.keep_with_next = 6 * EMU, True
    *leading, last = sheet.grids
    for index, grid in enumerate([*leading, *last.panels(lambda part: _least_width(part) <= room)]):
        if index:
            document.add_paragraph()
        _add_table(document, grid, room)
    for note in sheet.notes:
        paragraph = document.add_paragraph()
        paragraph.add_run(note).font.size = (TYPE_SIZE - 1) * EMU
        paragraph.paragraph_format.space_before = 3 * EMU
    content = io.BytesIO()
    document.save(content)
    return content.getvalue()


def _set_page(section: Any, sheet: Sheet) -> float:
    """Switch to landscape if the tables need it, and return the width between the margins."""
    section.left_margin = section.right_margin = MARGIN * EMU
    if _least_width(sheet.grids[-1]) > section.page_width / EMU - 2 * MARGIN:
        section.orientation = require("docx.enum.section", "report").WD_ORIENT.LANDSCAPE
        section.page_width, section.page_height = section.page_height, section.page_width
    return float(section.page_width / EMU - 2 * MARGIN)


def _extents(cells: tuple[str, ...]) -> tuple[float, float]:
    """The room that a column needs before its decimal points, and from them on."""
    before = max((len(cell) - len(tail(cell)) for cell in cells), default=0)
    after = max((len(tail(cell)) for cell in cells), default=0)
    return CHARACTER * (before + 0.5), CHARACTER * after


def _widths(grid: Grid) -> list[float]:
    headings = zip(grid.header or ("",) * grid.width, grid.columns(), strict=True)
    widths = []
    for at, (top, cells) in enumerate(headings):
        needed = sum(_extents(cells))
        if at in grid.worded:
            needed = LETTER * min(max(map(len, cells), default=0), LONGEST_LINE)
        widths.append(max(BOLD_CHARACTER * len(top), needed) + CELL_MARGINS)
    return widths


def _least_width(grid: Grid) -> float:
    labels, *others = _widths(grid)
    return min(labels, LEAST_LABEL_WIDTH) + sum(others)


def _fitted_widths(grid: Grid, room: float) -> list[float]:
    """Column widths that fit in `room`. The labels wrap before the numbers' columns shrink."""
    labels, *others = _widths(grid)
    widths = [min(labels, max(room - sum(others), LEAST_LABEL_WIDTH)), *others]
    return [width * min(room / sum(widths), 1) for width in widths]


def _add_table(document: Any, grid: Grid, room: float) -> None:
    table, widths = document.add_table(0, grid.width), _fitted_widths(grid, room)
    table.autofit = False
    for column, width in zip(table.columns, widths, strict=True):
        column.width = round(width * EMU)
    rows = _add_head(table, grid)
    points = [
        (width - CELL_MARGINS + before - after) / 2 + 1
        for width, (before, after) in zip(widths, map(_extents, grid.columns()), strict=True)
    ]
    for row, sides in zip(grid.rows, grid.sides(), strict=True):
        rows.append(cells := _add_row(table, "cantSplit"))
        if len(row) == 1:
            _write(cells[0].merge(cells[-1]), row[0], "left", heading=True)
            continue
        for cell, text, side, point in zip(cells, row, sides, points, strict=True):
            _write(cell, text, side, point)
    if grid.footer and grid.body:
        _rule(rows[-len(grid.footer)], "top", 4)
    _rule(rows[0], "top", 8)
    _rule(rows[-1], "bottom", 8)


def _add_head(table: Any, grid: Grid) -> list[Any]:
    rows = []
    if grid.spanners:
        rows.append(cells := _add_row(table, "tblHeader"))
        start = 1
        for text, width in grid.spanners:
            joined = cells[start].merge(cells[start + width - 1])
            _write(joined, text, "centre", heading=True)
            _rule([joined] if text else [], "bottom", 4)
            start += width
    if grid.header:
        rows.append(cells := _add_row(table, "tblHeader"))
        for index, (cell, text) in enumerate(zip(cells, grid.header, strict=True)):
            _write(cell, text, "left" if index in (0, *grid.worded) else "centre", heading=True)
        _rule(cells, "bottom", 4)
    return rows


def _add_row(table: Any, flag: str) -> Any:
    row = table.add_row()
    row._tr.get_or_add_trPr().append(_element(flag))
    return row.cells


def _write(cell: Any, text: str, align: str, point: float = 0, *, heading: bool = False) -> None:
    kinds, paragraph = require("docx.enum.text", "report"), cell.paragraphs[0]
    run, shape = paragraph.add_run(text), paragraph.paragraph_format
    shape.space_before = shape.space_after = EMU
    if heading:
        run.bold = shape.keep_with_next = True
    if align == "centre":
        shape.alignment = kinds.WD_ALIGN_PARAGRAPH.CENTER
    elif align == "point":  # in a cell, a decimal tab stop works without a tab
        shape.tab_stops.add_tab_stop(round(max(point, 1) * EMU), kinds.WD_TAB_ALIGNMENT.DECIMAL)


def _rule(cells: Any, side: str, eighths: int) -> None:
    """python-docx has no borders, so they are written as XML, in which top comes before bottom."""
    for cell in cells:
        properties = cell._tc.get_or_add_tcPr()
        if not (found := properties.xpath("w:tcBorders")):
            properties.append(borders := _element("tcBorders"))
            found = [borders]
        line = _element(side, val="single", sz=str(eighths), color="000000")
        found[0].insert(0 if side == "top" else len(found[0]), line)


def _element(tag: str, **attributes: str) -> Any:
    xml = require("docx.oxml", "report")
    return xml.OxmlElement(f"w:{tag}", {xml.ns.qn(f"w:{k}"): v for k, v in attributes.items()})
