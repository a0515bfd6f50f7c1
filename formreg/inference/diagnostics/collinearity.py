"""How much the columns overlap: variance inflation by term, and the condition number."""

from __future__ import annotations

import numpy as np
import pandas as pd

from formreg.base.errors import DataError
from formreg.design.layout import Layout, term_name
from formreg.inference.parameters import Parameters
from formreg.numerics.arrays import Floats, Ints
from formreg.numerics.matrix.triangles import inverse


def inflation_table(layout: Layout, parameters: Parameters, absorbs: bool) -> pd.DataFrame:
    """Fox and Monette's generalised VIF, from the classical covariance as in `car::vif`."""
    if not layout.has_intercept and not absorbs:
        raise DataError("vif() needs a model with an intercept, as it compares centred columns.")
    if parameters.diverging.any():
        raise DataError("vif() needs finite estimates, and this fit has separation.")
    columns = np.arange(len(parameters.values)) % len(parameters.terms)
    if layout.parts:  # columns compete only within their part
        starts = np.cumsum([0, *(len(part.names) for part in layout.parts)])
        own = zip(layout.parts, starts, strict=False)
        return pd.concat([_of_part(part, parameters, columns - start) for part, start in own])
    return _of_part(layout, parameters, columns)


def _of_part(layout: Layout, parameters: Parameters, columns: Ints) -> pd.DataFrame:
    """`columns` has each parameter's place in this layout, or one outside it."""
    intercept = any(not term for term in layout.terms)
    slopes = parameters.kept & (columns >= intercept) & (columns < len(layout.names))
    root, columns = parameters.covariance.root[slopes], columns[slopes]
    smoothing = parameters.covariance.smoothing
    root = root / np.linalg.norm(root, axis=1, keepdims=True)
    inverse_root = inverse(np.asarray(np.linalg.qr(root.T, mode="r")))
    rows = {}
    for term, span in layout.terms.items():
        if term and span:
            own = (span.start <= columns) & (columns < span.stop)
            df: float = int(own.sum())
            log = (
                _log_determinant(root[own]) + _log_determinant(inverse_root[own]) if df else np.inf
            )
            df = float(smoothing.edf[np.flatnonzero(slopes)[own]].sum()) if smoothing else df
            with np.errstate(over="ignore"):
                rows[term_name(term)] = (np.exp(log), df, np.exp(log / max(2 * df, 1)))
    return pd.DataFrame(list(rows.values()), list(rows), ["gvif", "df", "gvif_adjusted"])


def condition_numbers(root: Floats) -> tuple[float, float]:
    """The condition number of the weighted design, as given and with columns of length one."""
    factor = inverse(root)  # the R of its QR factorisation
    lengths = np.linalg.norm(factor, axis=0)
    given = np.linalg.norm(factor, 2) * np.linalg.norm(root, 2)
    scaled = np.linalg.norm(factor / lengths, 2) * np.linalg.norm(root * lengths[:, None], 2)
    return float(given), float(scaled)


def _log_determinant(root: Floats) -> float:
    """The log of the determinant of root @ root.T."""
    return float(2 * np.log(np.abs(np.asarray(np.linalg.qr(root.T, mode="r")).diagonal())).sum())
