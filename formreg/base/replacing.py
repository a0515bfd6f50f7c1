"""Write a file in one step, and never over a file of another kind."""

from __future__ import annotations

import os
import re
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

HEAD = 1 << 16  # the bytes at the start of a file that tell its kind


class Kind(NamedTuple):
    """A kind of file, with a way to tell that an existing file is one."""

    name: str
    includes: Callable[[Path], bool]

    @classmethod
    def starting(cls, name: str, pattern: str) -> Kind:
        """The files whose start matches a regular expression."""
        return cls(name, partial(_starts, pattern))


def write_atomically(path: str | os.PathLike[str], content: bytes, kind: Kind) -> None:
    """Replace a file in one step, so that a failure leaves the old one whole."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder {target.parent} does not exist.")
    if target.exists() and not target.is_file():
        raise OSError(f"{target} is a folder or a device. Give the path of a file.")
    if target.exists() and target.stat().st_size and not kind.includes(target):
        raise FileExistsError(
            f"{target} exists and is not a {kind.name} as formreg writes one, so it was not "
            "replaced. Give another path, or delete that file first."
        )
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():  # before writing, so that a private file is never readable
                draft.chmod(target.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _starts(pattern: str, path: Path) -> bool:
    with path.open(encoding="utf-8", errors="replace") as file:
        return re.match(pattern, file.read(HEAD)) is not None
