"""Write a document with a version and a checksum, and read it back."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from formreg.base.errors import FormregError, ModelFileError
from formreg.base.replacing import Kind, write_atomically

FORMAT = "formreg model"
FORMAT_VERSION = 3


def stamped(content: dict[str, Any]) -> dict[str, Any]:
    """The content under the format's name and version."""
    return {"format": FORMAT, "format_version": FORMAT_VERSION, **content}


def check_version(document: Any, where: str) -> None:
    """Refuse what is no model, or is a model in a format that this release does not know."""
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelFileError(f"{where} is not a formreg model file.")
    version = document.get("format_version")
    if type(version) is not int or version < 1:
        raise ModelFileError(f"{where} is damaged: its format version is {version!r}.")
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"{where} has format version {version}, from a newer formreg. This one reads up to "
            f"version {FORMAT_VERSION}, so upgrade it."
        )


def write_document(document: dict[str, Any], path: str | os.PathLike[str]) -> None:
    """Write a model file."""
    signed = document | {"checksum": _checksum(document)}
    text = json.dumps(signed, indent=1, ensure_ascii=False, allow_nan=False)
    kind = Kind.starting("model file", rf'\s*\{{\s*"format":\s*"{FORMAT}"')
    write_atomically(path, (text + "\n").encode(errors="backslashreplace"), kind)


def read_document(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read a model file, refusing one that is not exactly as it was saved."""
    content = Path(path).expanduser().read_bytes()
    with reading(str(path)):
        document: dict[str, Any] = json.loads(content)
        check_version(document, str(path))
        if document.pop("checksum", None) != _checksum(document):
            raise ModelFileError(f"{path} was edited or damaged: its checksum does not match.")
    return document


@contextmanager
def reading(where: str) -> Iterator[None]:
    """Report whatever goes wrong in making sense of a file as damage to it."""
    try:
        yield
    except ModelFileError:
        raise
    except Exception as error:
        cause = error if isinstance(error, FormregError) else f"{type(error).__name__}: {error}"
        raise ModelFileError(f"{where} is damaged, or is no model file. {cause}") from error


def _checksum(document: dict[str, Any]) -> str:
    return hashlib.sha256(
        json.dumps(document, sort_keys=True, default=_refuse).encode()
    ).hexdigest()


def _refuse(box: Any) -> None:
    raise ModelFileError(
        f"A model file cannot hold the level {box.label!r}, of type {type(box.label).__name__}. "
        "Convert that column to text, and refit."
    )
