"""The cells of a frame: which columns label its rows, and how each column is written."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formreg.numerics.arrays import Mask
from formreg.render import numbers
from formreg.render.cells import Grid, Row
from formreg.render.findings import denoised, row_names, unless, without_noise
from formreg.render.tables.frame_attrs import Attrs

P_VALUES = {"p_value", "PR(>F)", "Pr(>F)", "PR(>chi2)", "Pr(>chi2)", "P>|t|", "P>|z|"}
P_VALUES |= {"f_pvalue", "llr_pvalue", "wald_pvalue", "p_interaction"}
STATISTICS = {"statistic", "F", "chi2", "t", "z", "df", "df_denom"}
ESTIMATES = {"estimate", "odds_ratio", "std_error", "conf_low", "conf_high"}  # share their decimals
RATIOS = ESTIMATES - {"std_error"}  # beside ratios, a standard error stays on the log scale
DEGREES = {"df", "df_denom"}
COUNTS = DEGREES | {"df_model", "df_resid", "df_diff", "nobs", "tp", "fp", "fn", "tn"}
SHARES = {"partial_eta_sq", "sensitivity", "specificity", "ppv", "npv", "net_benefit"}

Column = tuple[str, pd.Series]  # a heading, and the values under it


def plain_grid(frame: pd.DataFrame, attrs: Attrs, float_format: str | None) -> Grid:
    """The cells under the frame's own headings and labels."""
    tested = frame.columns.is_unique and (attrs.conf_alpha or P_VALUES & set(frame.columns))
    labels, values = _split(without_noise(frame) if tested else frame, attrs.label_columns)
    lost = dict[str, Mask]()
    if attrs.conf_alpha or attrs.zero:
        values, lost = _findings(labels, values, attrs)
    sharing = RATIOS if attrs.ratios else ESTIMATES
    shown = (own[~lost[name]] if name in lost else own for name, own in values if name in sharing)
    estimates = [number for own in shown for number in _finite(own)]
    cells = [_label_cells(column) for _, column in labels]
    for name, column in values:
        alike = np.array(estimates) if name in sharing else _finite(column)
        own = _cells(name, column, _writer(name, alike, attrs, float_format))
        cells.append(unless(lost[name], own) if name in lost else own)
    header = tuple(name for name, _ in (*labels, *values))
    body: tuple[Row, ...] = tuple(zip(*cells, strict=True))
    others = (at for at, (_, column) in enumerate(values, len(labels)) if not _numeric(column))
    return Grid(header, body, worded=(*range(1, len(labels)), *others), stub=len(labels))


def _findings(
    labels: list[Column], values: list[Column], attrs: Attrs
) -> tuple[list[Column], dict[str, Mask]]:
    """The values without those that are no finding, and where to say so in each column."""
    found = dict(values)
    point = next((name for name in ("estimate", "odds_ratio") if name in found), None)
    if point is None or not labels or not _numeric(found[point]):
        return values, {}
    names = row_names(pd.DataFrame({at: own.array for at, (_, own) in enumerate(labels)}))
    diverging, zero = (
        np.array([name.endswith(tuple(rows)) for name in names], bool)
        for rows in (attrs.diverging, attrs.zero)
    )
    estimates = found[point].to_numpy(float, na_value=np.nan)
    # Exponentiated, rounding error is a ratio of 1.
    shown = pd.Series(np.where(zero, estimates.round(), estimates)).mask(diverging)
    spread = ["std_error"] if "std_error" in found else found.keys() & {"conf_low", "conf_high"}
    no_limits = found.get("conf_low", shown).isna().to_numpy()
    lost = {n: (found[n].isna().to_numpy() | no_limits) & ~np.isnan(estimates) for n in spread}
    values = [(name, shown if name == point else own) for name, own in values]
    return values, {point: diverging} | (lost if attrs.conf_alpha else {})


def _split(frame: pd.DataFrame, keys: list[str]) -> tuple[list[Column], list[Column]]:
    """The columns that label the rows, and the others. Labels take the place of row numbers."""
    columns = [(_heading(name), values) for name, values in frame.items()]
    columns.sort(key=lambda column: keys.index(column[0]) if column[0] in keys else len(keys))
    names = [name for name, _ in columns]
    worded = [not _numeric(values) for _, values in columns[:-1]]
    count = names.index("estimate") if "estimate" in names else [*worded, False].index(False)
    levels = [
        (_heading(name), frame.index.get_level_values(at).to_series())
        for at, name in enumerate(frame.index.names)
    ]
    numbered = frame.index.names == [None] and pd.api.types.is_integer_dtype(frame.index)
    if numbered and count and ("estimate" in names or isinstance(frame.index, pd.RangeIndex)):
        levels = []
    return levels + columns[:count], _degrees_together(columns[count:])


def _degrees_together(columns: list[Column]) -> list[Column]:
    """The degrees of freedom side by side, and before the p-value that comes from them."""
    first = next((at for at, (name, _) in enumerate(columns) if name in DEGREES | P_VALUES), 0)
    return columns[:first] + sorted(columns[first:], key=lambda column: column[0] not in DEGREES)


def _label_cells(column: pd.Series) -> list[str]:
    """Numbers get the decimals of the one that has most, unless some need an exponent."""
    cells = list(map(_text, column))
    if not _numeric(column) or any("e" in cell for cell in cells):
        return cells
    decimals = max((len(cell.partition(".")[2]) for cell in cells), default=0)
    if not decimals:
        return cells
    return [cell and f"{value:.{decimals}f}" for cell, value in zip(cells, column, strict=True)]


def _cells(name: str, column: pd.Series, write: numbers.Writer) -> list[str]:
    if not _numeric(column) or name.startswith("at_") or pd.api.types.is_integer_dtype(column):
        return _label_cells(column)
    values, missing = column.to_numpy(float, na_value=np.nan), "NaN" * (name == "estimate")
    return [missing if np.isnan(value) else write(denoised(name, value)) for value in values]


def _writer(name: str, values: Any, attrs: Attrs, float_format: str | None) -> numbers.Writer:
    """How to write a column of numbers, given the finite ones that are to be written alike."""
    whole = (values == values.round()).all()
    if name in P_VALUES:
        return numbers.published_p_value
    if float_format is not None and not (whole and name in COUNTS):
        return partial(numbers.formatted, float_format)
    if name in SHARES or name in attrs.unitless:
        return numbers.with_decimals(map(numbers.Unitless, values), 3)
    if whole and (np.abs(values) < 1e15).all():
        return numbers.Notation(0)
    if attrs.ratios and name in RATIOS:
        return numbers.of_ratios(values, 3)
    if name in STATISTICS:
        return numbers.column(map(numbers.Unitless, values), 3)
    return numbers.column((denoised(name, v) for v in values), 3 if name in ESTIMATES else 4)


def _finite(column: pd.Series) -> Any:
    values = column.to_numpy(float, na_value=np.nan) if _numeric(column) else np.empty(0)
    return values[np.isfinite(values)]


def _numeric(column: pd.Series) -> bool:
    kinds = ("integer", "floating", "mixed-integer-float")
    return pd.api.types.infer_dtype(column, skipna=True) in kinds


def _heading(name: Any) -> str:
    return ": ".join(filter(None, map(_text, name))) if isinstance(name, tuple) else _text(name)


def _text(value: Any) -> str:
    """A label or a word. A number keeps the digits that it has, up to seven."""
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if 1e7 <= abs(float(value)) < 1e15 else f"{value:.7g}"
    return str(value)
