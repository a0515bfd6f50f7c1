"""Import an optional dependency when it is first needed."""

from __future__ import annotations

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """The module, or an error that says how to install the extra it belongs to."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}, from formreg's {extra!r} extra. "
            f'In your clone of formreg, run: pip install ".[{extra}]"'
        ) from error
