"""Tell a saved table from the data or the manuscript that may have the same suffix."""

from __future__ import annotations

import csv
import io
import zipfile
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path

from formreg.base.extras import require
from formreg.base.replacing import Kind

MOST_BYTES = 1 << 28  # a larger file is no table, and is not read
COMMENTS = {
    ".html": "<!-- formreg {:08x} -->",
    ".md": "\n<!-- formreg {:08x} -->",
    ".tex": "% formreg {:08x}",
}


def marked(text: str, suffix: str) -> str:
    """A table's text with a mark that its readers do not show.

    That is a last line with a checksum, so that an edited table is no longer formreg's own. Plain
    text has no comments, and spells it in spaces and tabs.
    """
    if suffix == ".csv":
        return _marked_csv(text)
    text = text.removesuffix("\n") + "\n"
    checksum = zlib.crc32(text.replace("\r\n", "\n").encode())
    blanks = f"{checksum:032b}".replace("0", " ").replace("1", "\t")
    return f"{text}{COMMENTS.get(suffix, blanks).format(checksum)}\n"


def _marked_csv(text: str) -> str:
    """A further line would be a row. So the last alone has every cell quoted and ends in CR LF."""
    rows, file = list(csv.reader(io.StringIO(text, newline=""))), io.StringIO()
    csv.writer(file, lineterminator="\n").writerows(rows[:-1])
    csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows[-1:])
    return file.getvalue()


def _is_marked(suffix: str, path: Path) -> bool:
    """Whether marking what the file holds would give that very file."""
    if path.stat().st_size > MOST_BYTES:
        return False
    text = path.read_bytes().decode(errors="replace")
    if suffix == ".csv":
        with suppress(csv.Error):
            return text.endswith('"\r\n') and _marked_csv(text) == text
        return False
    text = text.replace("\r\n", "\n")  # as Git may have changed them
    return marked(text[: 1 - len(marked("", suffix))], suffix) == text


def _is_unedited_docx(path: Path) -> bool:
    """A saved table has no author, and keeps its template's date until Word saves it again."""
    if not zipfile.is_zipfile(path):
        return False
    document = require("docx", "report").Document
    try:
        found = document(str(path)).core_properties
    except (KeyError, ValueError, SyntaxError, zipfile.BadZipFile):  # some other kind of zip
        return False
    return not found.author and found.modified == document().core_properties.modified


KINDS = {
    suffix: Kind("table", partial(_is_marked, suffix)) for suffix in (".txt", ".csv", *COMMENTS)
}
KINDS[".docx"] = Kind("table", _is_unedited_docx)
