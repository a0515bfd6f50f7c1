"""Import an optional dependency when it is first needed."""

from __future__ import annotations

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """The module, or an error that says how to install the extra it belongs to."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0].replace("docx", "python-docx")
        raise ImportError(
            f"This needs {package}, from formreg's {extra!r} extra. "
            f'In your clone of formreg, run: pip install ".[{extra}]"'
        ) from error
