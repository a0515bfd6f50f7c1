"""What a fit leaves behind: values that can be saved, and a way back to the rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from formreg.data.sample import Tally
from formreg.design.layout import Layout
from formreg.design.rows import Rows
from formreg.errors import CollinearityWarning, Note, listed
from formreg.inference.covariance import Covariance
from formreg.numerics.arrays import Floats
from formreg.numerics.basis import Basis
from formreg.prediction.predictor import Predictor
from formreg.version import VERSION

Details = TypeVar("Details")

VERSIONS = {"formreg": VERSION} | {n: version(n) for n in ("numpy", "scipy", "pandas", "patsy")}


@dataclass(frozen=True)
class Fit(Generic[Details]):
    """The estimates from one set of rows. `details` holds what is particular to the family.

    `basis` and `inverse_root` (the covariance's root in that basis) serve later passes over
    the rows, so they are not saved.
    """

    predictor: Predictor
    details: Details
    notes: tuple[Note, ...] = ()
    covariance: Covariance | None = None
    basis: Basis | None = None
    inverse_root: Any = None


Estimator = Callable[[Rows], Fit[Any]]


@dataclass(frozen=True)
class Record:
    """How a fit was made. Of `weights`, `freq_weights` and `groups`, only names are kept."""

    model: str
    tally: Tally
    options: Mapping[str, Any]
    fit_options: Mapping[str, Any]
    versions: Mapping[str, str] = field(default_factory=lambda: VERSIONS)


def described(values: Any) -> Any:
    """A column's name, or a stand-in for values that were passed beside the data."""
    if isinstance(values, list | tuple) and 0 < len(values) <= 2 and isinstance(values[0], Sized):
        return [described(item) for item in values]
    return values if isinstance(values, str | None) else f"<{type(values).__name__}>"


def history_frame(history: Floats) -> pd.DataFrame:
    """An optimiser's history under its labels."""
    steps = pd.DataFrame(history, columns=["loss", "gradient_norm"], copy=True)
    return steps.rename_axis("iteration")


def collinearity_notes(layout: Layout, basis: Basis) -> tuple[Note, ...]:
    """Warnings that name the aliased and the nearly aliased columns."""
    texts = []
    if aliased := [layout.names[at] for at in np.flatnonzero(~basis.aliasing.kept)]:
        texts.append(
            f"Aliased, with a coefficient of NaN: {listed(aliased, 12)}. In the rows fitted, "
            "each is empty or a combination of earlier columns. Remove a term, or join levels."
        )
    if nearly := [layout.names[at] for at in np.flatnonzero(basis.nearly_aliased)]:
        texts.append(
            f"Nearly a combination of earlier columns: {listed(nearly)}. The fit holds, but single "
            "coefficients hang on the data's last digits. Remove a term, or use center() or poly()."
        )
    return tuple(Note(CollinearityWarning, text) for text in texts)
