"""What exists only so that code written for statsmodels runs.

Each module enters its names with `hints.borrowed`. Results and models find them in `__getattr__`,
so they stay out of `dir()`, `help()` and the reference.
"""

from formreg.interop import (
    conversion,
    least_squares,
    likelihood,
    margins,
    mixed,
    models,
    predicting,
    repeated,
    survival,
    tables,
)

__all__ = [
    "conversion",
    "least_squares",
    "likelihood",
    "margins",
    "mixed",
    "models",
    "predicting",
    "repeated",
    "survival",
    "tables",
]
