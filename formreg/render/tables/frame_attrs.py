"""What formreg's frames say of themselves in `attrs`. A user's own may hold anything there."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from formreg.render.labels import Label, Part, unpacked


@dataclass(frozen=True)
class Attrs:
    """The entries of `attrs` that a table reads. One of another kind is passed over.

    Attributes
    ----------
    notes, warnings : list of str
    labels : list of Label
        From packed labels, or a dict of texts by name.
    label_columns : list of str
        The columns that label the rows, wherever those stand.
    headings : dict
        For columns whose usual ones would mislead.
    conf_alpha : float or None
        Of the intervals.
    diverging, zero : list of str
        The coefficients that have no finite estimate, and those that are only rounding error.
    unitless : list of str
        The columns that are written as shares are, such as standardised differences.
    ratios : bool
        Whether the estimates are exponentiated coefficients.
    """

    notes: list[str]
    warnings: list[str]
    labels: list[Label]
    label_columns: list[str]
    headings: dict[str, str]
    conf_alpha: float | None
    diverging: list[str]
    zero: list[str]
    unitless: list[str]
    ratios: bool

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Attrs:
        get, alpha = frame.attrs.get, frame.attrs.get("conf_alpha")
        return cls(
            _texts(get("notes")),
            _texts(get("warnings")),
            _labels(get("labels")),
            _texts(get("label_columns")),
            _texts_by_name(get("headings")),
            alpha if isinstance(alpha, float) and 0 < alpha < 1 else None,
            _texts(get("diverging")),
            _texts(get("zero")),
            _texts(get("unitless")),
            get("ratios") is True,
        )


def _texts(given: Any) -> list[str]:
    items = given if isinstance(given, list | tuple) else [given]
    return [item for item in items if isinstance(item, str)]


def _texts_by_name(given: Any) -> dict[str, str]:
    pairs = given.items() if isinstance(given, Mapping) else ()
    return {str(name): text for name, text in pairs if isinstance(text, str)}


def _labels(given: Any) -> list[Label]:
    if isinstance(given, str):
        return unpacked(given)
    return [Label(n, n, (Part(n, text, ()),)) for n, text in _texts_by_name(given).items()]
