"""A few small, real tables to try things on. The README beside them gives their sources."""

from __future__ import annotations

from importlib import resources
from io import StringIO

import pandas as pd

from formreg.base.errors import check_choice

__all__ = ["load", "names"]


def names() -> list[str]:
    """The names that `load` takes."""
    files = (file.name for file in resources.files(__name__).iterdir())
    return sorted(name.removesuffix(".csv") for name in files if name.endswith(".csv"))


def load(name: str) -> pd.DataFrame:
    """Read an example table.

    Parameters
    ----------
    name : str
        One of `names()`, such as "penguins".

    Returns
    -------
    DataFrame
        A fresh copy.
    """
    check_choice("name", name, names())
    text = resources.files(__name__).joinpath(f"{name}.csv").read_text(encoding="utf-8")
    # Python's own float reads every digit, which the parser of some pandas versions does not.
    floats = pd.read_csv(StringIO(text)).select_dtypes(float).columns
    frame = pd.read_csv(StringIO(text), dtype=dict.fromkeys(floats, object))
    return frame.astype(dict.fromkeys(floats, float))
