"""Tell a saved table from the data or the manuscript that may have the same suffix."""

from __future__ import annotations

import os
import zipfile
from pathlib import Path

from formreg.base.extras import require
from formreg.base.replacing import HEAD, Kind


def marked_csv(text: str) -> str:
    """A table's CSV, whose last line alone ends in CR LF.

    Nothing else tells it from data, and readers of CSV take either ending.
    """
    return text.removesuffix("\n") + "\r\n"


def _is_marked_csv(path: Path) -> bool:
    with path.open("rb") as file:
        first, is_last = file.readline(HEAD), not file.read(1)
        file.seek(-min(2, file.tell()), os.SEEK_END)
        return file.read() == b"\r\n" and (is_last or not first.endswith(b"\r\n"))


def _is_unedited_docx(path: Path) -> bool:
    """A saved table has no author, and keeps its template's date until Word saves it again."""
    if not zipfile.is_zipfile(path):
        return False
    document = require("docx", "report").Document
    found, template = document(str(path)).core_properties, document().core_properties
    return not found.author and found.modified == template.modified


KINDS = {
    # After any title come a summary's facts, or headings over a rule.
    ".txt": Kind.starting("table", r"(.+\n\n)?(Response  |(.*\n)?(.*  .*)?\n-{3,}\n)"),
    ".csv": Kind("table", _is_marked_csv),
    ".html": Kind.starting("table", r"<!DOCTYPE html>\n(.*\n){6}body \{.*\n\.formreg "),
    ".tex": Kind.starting("table", r"\\begin\{table\}\[htbp\]\n|\{\\\w+\\setlength\{\\tabcolsep\}"),
    ".md": Kind.starting("table", r"(\*\*.*\*\*\n\n)?\|.*\|\n\| :-"),
    ".docx": Kind("table", _is_unedited_docx),
}
