"""How panels fit down a LaTeX page. Heights are in lines of the table's type."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from formreg.render.cells import Row
from formreg.render.tables.latex_layout import Panel, lines_of

FEWEST_LINES = 20  # with less room, a panel that would be split starts the next page
RULES, HEADING_SPACE, PAIR_SPACE = 1.6, 0.4, 0.2


def paged(panels: Sequence[Panel], above: float = 0, below: float = 0) -> list[list[Panel]]:
    """The panels of each page, with lines left `above` the first and `below` the last."""
    pages: list[list[Panel]] = [[]]
    used, most = above, panels[0].type.lines
    for panel in panels:
        head, groups = _head_lines(panel), _groups(panel.grid.body)
        heights = [_lines(panel, group) for group in groups]
        heights[-1] += _lines(panel, panel.grid.footer) + below * (panel is panels[-1])
        spare = most - used - head
        if pages[-1] and sum(heights) > spare and spare < max(FEWEST_LINES, heights[0]):
            pages.append([])
            used = 0
        rows: list[Row] = []
        used += head
        for group, height in zip(groups, heights, strict=True):
            if rows and used + height > most:
                part = replace(panel.grid, body=tuple(rows), footer=())
                pages[-1].append(replace(panel, grid=part))
                pages.append([])
                rows, used = [], head
            rows += group
            used += height
        pages[-1].append(replace(panel, grid=replace(panel.grid, body=tuple(rows))))
    return pages


def _groups(rows: Sequence[Row]) -> list[list[Row]]:
    """The rows that stay together: a heading and the next, or an estimate and its error."""
    groups: list[list[Row]] = [[]]
    for row in rows:
        last = groups[-1]
        if len(last) > 2 or (last and row[0] and len(last[-1]) > 1):
            groups.append([])
        groups[-1].append(row)
    return groups


def _lines(panel: Panel, rows: Sequence[Row]) -> float:
    spaces = (HEADING_SPACE if len(row) == 1 else PAIR_SPACE * (not row[0]) for row in rows)
    return sum(map(panel.lines, rows)) + sum(spaces)


def _head_lines(panel: Panel) -> float:
    spanners = (lines_of(text, room) + HEADING_SPACE for text, _, room in panel.spanners())
    return RULES + panel.lines(panel.grid.header) + max(spanners, default=0)
