"""Tables and summaries, which show themselves in every format."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from formreg.base.errors import FormregError, listed
from formreg.base.replacing import write_atomically
from formreg.render.cells import Grid, Sheet
from formreg.render.tables import latex, text, web, word
from formreg.render.tables.table_files import KINDS, marked


class _Printable:
    """The formats. Text and CSV are written from `_plain`, and the others from `_published`."""

    def as_text(self) -> str:
        """Aligned plain text."""
        return text.as_text(self._plain().printable())

    def as_csv(self) -> str:
        """The cells as comma-separated values, without the title and notes."""
        return text.as_csv(self._plain())

    def as_html(self) -> str:
        """An HTML fragment with its own style."""
        return web.as_html(self._published().printable())

    def as_latex(self) -> str:
        """LaTeX for a document that uses the booktabs package."""
        return latex.as_latex(self._published().printable())

    def as_markdown(self) -> str:
        """Markdown with pipe tables."""
        return text.as_markdown(self._published().printable())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file in the format of its suffix. It replaces only its own, unedited table.

        Parameters
        ----------
        path : str or path
            Ending in .txt, .csv, .html, .tex, .md or .docx. Word needs the `report` extra.
        """
        writers: dict[str, Callable[[], str | bytes]] = {
            ".txt": self.as_text,
            ".csv": self.as_csv,
            ".html": lambda: web.as_page(self._published().printable()),
            ".tex": self.as_latex,
            ".md": self.as_markdown,
            ".docx": lambda: word.as_docx(self._published().printable()),
        }
        if (suffix := Path(path).suffix.lower()) not in writers:
            raise FormregError(f"Cannot tell the format of {path}. End it in {listed(writers)}.")
        content = writers[suffix]()
        content = content if isinstance(content, bytes) else marked(content, suffix).encode()
        write_atomically(path, content, KINDS[suffix])

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()

    def _plain(self) -> Sheet:
        raise NotImplementedError

    def _published(self) -> Sheet:
        return self._plain()


@dataclass(frozen=True, repr=False)
class Table(_Printable):
    """One table of a summary."""

    _grid: Grid

    @property
    def data(self) -> list[list[str]]:
        """The cells as a list of rows, the header first."""
        return text.cells_of(self._grid)

    def _plain(self) -> Sheet:
        return Sheet("", (self._grid,))


@dataclass(frozen=True, repr=False)
class Summary(_Printable):
    """Tables under a title, with notes: what `summary()`, `summary_col` and `table` give."""

    _sheet: Sheet
    _readable: Sheet

    @property
    def title(self) -> str:
        """The title or caption."""
        return self._sheet.title

    @property
    def tables(self) -> tuple[Table, ...]:
        """The tables as the text shows them. A fit's are its facts, then its coefficients."""
        return tuple(map(Table, self._sheet.grids))

    @property
    def notes(self) -> tuple[str, ...]:
        """The notes under the tables."""
        return self._sheet.notes

    def _plain(self) -> Sheet:
        return self._sheet

    def _published(self) -> Sheet:
        return self._readable


def published(summary: Summary) -> Sheet:
    """Its readable form, for a page that holds several."""
    return summary._readable
