"""Tables as HTML. They use no template engine, so notebooks can show them without any extra."""

from __future__ import annotations

from html import escape

from formreg.render.cells import LONGEST_LINE, Grid, Row, Sheet

# Colours are inherited, so that the tables suit a dark notebook too.
STYLE = """\
.formreg .scroll { overflow-x: auto; margin: .6em 0; }
.formreg table { border-collapse: collapse; margin: 0; table-layout: auto;
  border-top: 2px solid; border-bottom: 2px solid; font-variant-numeric: tabular-nums; }
.formreg table tr { background: none !important; }
.formreg table th, .formreg table td { padding: .2em .6em; border: 0; vertical-align: baseline;
  font-weight: normal; text-align: right; white-space: nowrap; }
.formreg table thead th, .formreg table.centre td { text-align: center; }
.formreg table.left th, .formreg table.left td, .formreg table tr > th:first-child {
  text-align: left; white-space: normal; }
.formreg table tr > .words { text-align: left; }
.formreg table tr > .centred { text-align: center; }
.formreg table tr > .long { white-space: normal; min-width: 16em; max-width: 30em; }
.formreg table thead th, .formreg table tr.section th { font-weight: 600; }
.formreg table thead { border-bottom: 1px solid; }
.formreg table tfoot { border-top: 1px solid; display: table-row-group; }
.formreg table th.spanner {
  background: linear-gradient(currentColor 0 0) bottom / calc(100% - 1.2em) 1px no-repeat; }
.formreg table tr.section th { padding-top: .7em; }
.formreg table tr.continued td { padding-top: 0; padding-bottom: .45em; }
.formreg td::after { content: attr(data-pad); visibility: hidden; }
.formreg .title { font-weight: 600; margin: 0; }
.formreg .note { font-size: .875em; margin: .2em 0; max-width: 48em; }
"""
WORDS, LONG, SPANNER = ' class="words"', ' class="words long"', ' class="spanner"'


def as_html(sheet: Sheet) -> str:
    """A fragment that brings its own style."""
    return f"<style>\n{STYLE}</style>\n{unstyled(sheet)}"


def as_page(sheet: Sheet) -> str:
    """A whole page."""
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(sheet.title or 'Table')}</title>\n"
        f"<style>\nbody {{ font-family: system-ui, sans-serif; margin: 1.5em; }}\n{STYLE}</style>\n"
        f"</head>\n<body>\n{unstyled(sheet)}</body>\n</html>\n"
    )


def unstyled(sheet: Sheet) -> str:
    """A fragment for a page that has `STYLE`."""
    # The other two classes keep MathJax, old and new, from reading a label's dollar signs.
    lines = ['<div class="formreg tex2jax_ignore mathjax_ignore">']
    lines += [f'<p class="title">{escape(sheet.title)}</p>'] if sheet.title else []
    lines += map(_table, sheet.grids)
    lines += [f'<p class="note">{escape(note)}</p>' for note in sheet.notes]
    return "\n".join([*lines, "</div>\n"])


def _table(grid: Grid) -> str:
    rows = [
        _row(*each, grid.align)
        for each in zip(grid.rows, grid.padding(), grid.sides(), strict=True)
    ]
    body, footer = rows[: len(grid.body)], rows[len(grid.body) :]
    parts = {"thead": _head(grid), "tbody": body, "tfoot": footer}
    inside = "".join("\n".join([f"<{tag}>", *r, f"</{tag}>\n"]) for tag, r in parts.items() if r)
    return f'<div class="scroll"><table class="{grid.align}">\n{inside}</table></div>'


def _head(grid: Grid) -> list[str]:
    above = [
        f'<th{SPANNER * bool(text)} colspan="{width}">{escape(text)}</th>'
        for text, width in grid.spanners
    ]
    below = [
        f'<th scope="col"{WORDS * (at in grid.worded)}>{escape(text)}</th>'
        for at, text in enumerate(grid.header)
    ]
    rows = [["<th></th>", *above] if above else [], below]
    return [f"<tr>{''.join(cells)}</tr>" for cells in rows if cells]


def _row(row: Row, pads: Row, sides: list[str], usual: str) -> str:
    label = escape(row[0])
    if len(row) == 1:
        return f'<tr class="section"><th colspan="{len(pads)}">{label}</th></tr>'
    cells = "".join(_cell(row[at], pads[at], sides[at], usual) for at in range(1, len(row)))
    opening = "<tr>" if label else '<tr class="continued">'
    return f'{opening}<th scope="row">{label}</th>{cells}</tr>'


def _cell(text: str, pad: str, side: str, usual: str) -> str:
    if side != usual and side == "centre":
        return f'<td class="centred">{escape(text)}</td>'
    if side != usual:
        return f"<td{LONG if len(text) > LONGEST_LINE else WORDS}>{escape(text)}</td>"
    return f'<td data-pad="{pad}">{escape(text)}</td>' if pad else f"<td>{escape(text)}</td>"
