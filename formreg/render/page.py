"""One self-contained page, from finished tables and plots."""

from __future__ import annotations

import base64
import io
import os
import warnings
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from formreg.base.errors import FormregError
from formreg.base.extras import require
from formreg.base.replacing import Kind
from formreg.render.cells import Sheet, one_line
from formreg.render.plots import canvas
from formreg.render.plots.canvas import Caption, Plot
from formreg.render.summary import Description
from formreg.render.tables import web

# Labels stay as text in the SVG, because the browser has fonts for every script. A fixed salt
# makes the SVG's ids, and so the file, the same each time.
SVG_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "formreg"}
NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
PIXELS_PER_INCH = 96
KIND = Kind.starting("report", r"<!DOCTYPE html>\n(.*\n){4}.*Security-Policy(.*\n){4}\.formreg ")


@dataclass(frozen=True)
class Page:
    """What a report says.

    Attributes
    ----------
    left_out : dict
        The names of the parts that could not be computed, keyed by the reason.
    tables : dict
        The tables, keyed by their headings.
    recipe : str
        The code that repeats the fit.
    """

    title: str
    model: Description
    warnings: tuple[str, ...]
    left_out: dict[str, list[str]]
    tables: dict[str, Sheet]
    plots: tuple[Plot, ...]
    recipe: str
    versions: dict[str, str]


class _Picture(NamedTuple):
    source: str
    width: int
    height: int
    caption: Caption


def check_path(path: str | os.PathLike[str]) -> None:
    """Refuse a file that is not named as a web page is."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise FormregError(
            f"A report is a web page, so end {path} in .html. summary().save() has other formats."
        )


def check_extra() -> None:
    """Fail before any work is done if the page could not be written."""
    for module in ("matplotlib", "jinja2"):
        require(module, "report")


def as_html(page: Page) -> str:
    """The page, with its pictures and styles inside it."""
    jinja2 = require("jinja2", "report")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    source = resources.files("formreg.render").joinpath("page.html").read_text(encoding="utf-8")
    html: str = environment.from_string(source).render(
        page=page,
        table_style=web.STYLE,
        tables={heading: web.unstyled(sheet.printable()) for heading, sheet in page.tables.items()},
        pictures=list(map(_picture, page.plots)),
    )
    return "\n".join(map(one_line, html.split("\n")))


def _picture(plot: Plot) -> _Picture:
    """Draw without pyplot, and in the default style whatever the user's own is."""
    drawn, styles = io.BytesIO(), require("matplotlib.style", "report")
    with styles.context(["default", SVG_STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = require("matplotlib.figure", "report").Figure(plot.size, layout="constrained")
        canvas.paint(plot, figure.subplots(), titled=False)
        figure.savefig(drawn, format="svg", metadata=NO_METADATA)
    source = "data:image/svg+xml;base64," + base64.b64encode(drawn.getvalue()).decode()
    width, height = (round(PIXELS_PER_INCH * inches) for inches in plot.size)
    return _Picture(source, width, height, plot.caption)
