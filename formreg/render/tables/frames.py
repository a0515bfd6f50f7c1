"""Any DataFrame as a table that can be printed whole, and saved in every format."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import singledispatch
from typing import Any

import pandas as pd

from formreg.base.errors import FormregError
from formreg.render import numbers
from formreg.render.cells import Grid, Row, Sheet
from formreg.render.dispersion import with_valid_alpha
from formreg.render.labels import Label, check_renamed, reference_notes, relabelled
from formreg.render.options import check_flags, new_names, texts
from formreg.render.parts import has_parts, headed, heading
from formreg.render.phrases import reworded
from formreg.render.tables.frame_attrs import Attrs
from formreg.render.tables.frame_cells import P_VALUES, plain_grid
from formreg.render.tables.table import Summary

HEADINGS = {name: "p" for name in P_VALUES if not name.endswith("pvalue")} | {
    "p_interaction": "p for interaction",
    "term": "Term",
    "contrast": "Contrast",
    "hypothesis": "Hypothesis",
    "threshold": "Threshold",
    "reading": "Reading",
    "estimate": "Estimate",
    "std_error": "Std. error",
    "statistic": "Statistic",
    "conf_low": "CI low",
    "conf_high": "CI high",
    "simultaneous_low": "Band low",
    "simultaneous_high": "Band high",
    "odds_ratio": "Odds ratio",
    "sum_sq": "Sum of squares",
    "mean_sq": "Mean square",
    "df_denom": "Denominator df",
    "df_resid": "Residual df",
    "df_diff": "df",
    "chi2": "χ²",
    "partial_eta_sq": "Partial η²",
    "nobs": "N",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "net_benefit": "Net benefit",
    "tp": "TP",
    "fp": "FP",
    "fn": "FN",
    "tn": "TN",
}
# Any other label is a variable, and keeps its name.
OWN_LABELS = {"term", "contrast", "hypothesis", "threshold"}


def table(
    frame: Any,
    caption: str | None = None,
    notes: str | Iterable[str] | None = None,
    *,
    float_format: str | None = None,
    rename: Mapping[str, str] | None = None,
    auto_notes: bool = True,
) -> Summary:
    """Make a table of a frame, such as that of `tidy()`, `anova()` or `diagnostics()`.

    Text and CSV keep the frame's own headings and labels. The other formats have a journal's, such
    as "Std. error" and "species: Gentoo". A missing value is an empty cell, but a missing estimate
    is "NaN". An error that a fit withholds, or an estimate that diverges, is "not estimable".
    In every format, the rows of a fit in several parts stand under a heading for each.

    Parameters
    ----------
    frame : DataFrame, Series, or anything with a `tidy()`
        Its index and any columns before `estimate` label the rows.
    caption : str, optional
    notes : str or list of str, optional
        Added after the fit's warnings and the frame's own notes, in ``frame.attrs["notes"]``.
    float_format : str, optional
        Such as ``"%.2f"``, for every number but labels, counts and p-values. A number that it
        would show as zero gets more decimals.
    rename : dict, optional
        New names for headings, labels, terms or variables, in the notes too. One that the table
        lacks is passed over, but it is an error if all are. A label of None keeps the name.
        With it, text and CSV have the journal's headings and labels too.
    auto_notes : bool
        False leaves only your own `notes`, without even the warnings.

    Returns
    -------
    Summary
        It prints as text, and has `as_html()`, `as_latex()`, `as_markdown()` and `save(path)`.
    """
    check_flags(auto_notes=auto_notes)
    frame, renamed = _as_frame(frame), new_names(rename)
    if float_format is not None:
        numbers.check_form(float_format)
    attrs = Attrs.of(frame)
    frame, remarks = with_valid_alpha(frame, attrs.labels)
    attrs = replace(attrs, notes=attrs.notes + remarks)
    plain = plain_grid(frame, attrs, float_format)
    labels = _labels_shown(plain, attrs)
    if has_parts(labels) and "part" in frame:  # the headings say the same
        plain = plain_grid(frame.drop(columns="part"), attrs, float_format)
    if _own_notes(attrs, labels, renamed) == _own_notes(attrs, labels, {}):
        check_renamed(renamed, _names(plain, attrs))

    def sheet(grid: Grid, automatic: list[str]) -> Sheet:
        return Sheet(
            str(caption or ""), (grid,), (*(automatic if auto_notes else ()), *texts(notes))
        )

    published = sheet(
        _published(plain, attrs, labels, renamed),
        reference_notes(labels, renamed) + _own_notes(attrs, labels, renamed),
    )
    if rename is not None:
        return Summary(published, published)
    plain = _relabelled(plain, labels, lambda label: label.unprefixed(label.name), {})
    return Summary(sheet(plain, _level_notes(plain, attrs) + _own_notes(attrs, [], {})), published)


@singledispatch
def frame_of(given: Any) -> Any:
    """What a table shows of an object. Results register a way of their own."""
    tidy = None if isinstance(given, pd.DataFrame | pd.Series) else getattr(given, "tidy", None)
    return tidy() if callable(tidy) else given


def _as_frame(given: Any) -> pd.DataFrame:
    frame = frame_of(given)
    if isinstance(frame, pd.Series):
        frame = frame.to_frame("value" if frame.name is None else frame.name)
    if not isinstance(frame, pd.DataFrame):
        raise FormregError(
            f"table takes a DataFrame, or anything with a tidy(), not a {type(given).__name__}."
        )
    if frame.columns.empty:
        raise FormregError("table needs a frame with at least one column.")
    return frame


def _labels_shown(grid: Grid, attrs: Attrs) -> list[Label]:
    """The frame's labels, less those of any rows that were cut from it."""
    cells = {cell for row in grid.body for cell in row[: grid.stub]}
    return [label for label in attrs.labels if label.name in cells]


def _names(grid: Grid, attrs: Attrs) -> set[str]:
    """All that `rename` can replace, outside the notes."""
    names = {*grid.header, *_published_header(grid, attrs, {})}
    names |= {name.removeprefix("at_") for name in grid.header[: grid.stub]}
    names |= {cell for row in grid.body for cell in row[: grid.stub]}
    return names.union(*(label.spellings | label.uses for label in attrs.labels))


def _published(
    grid: Grid, attrs: Attrs, labels: Sequence[Label], rename: Mapping[str, str]
) -> Grid:
    """The same numbers under a journal's headings and labels."""
    grid = _relabelled(grid, labels, lambda label: label.short(rename), rename)
    return replace(grid, header=tuple(_published_header(grid, attrs, rename)))


def _relabelled(
    grid: Grid, labels: Sequence[Label], write: Callable[[Label], str], rename: Mapping[str, str]
) -> Grid:
    """The rows with their labels written anew, and under their parts' headings if they have any."""
    new = {**rename, **{label.name: write(label) for label in labels}}
    body: list[Row] = [
        (*(new.get(cell, cell) for cell in row[: grid.stub]), *row[grid.stub :])
        for row in grid.body
    ]
    if has_parts(labels):
        known = {label.name: label.part for label in labels if label.part}
        parts = (next(filter(None, map(known.get, row[: grid.stub])), "") for row in grid.body)
        body = headed(zip(parts, body, strict=True), lambda part: heading(part, rename))
    return replace(grid, body=tuple(body))


def _published_header(grid: Grid, attrs: Attrs, rename: Mapping[str, str]) -> Iterator[str]:
    headings = HEADINGS | attrs.headings
    if attrs.conf_alpha:
        level = numbers.level(attrs.conf_alpha)
        headings |= {name: f"{level} {HEADINGS[name]}" for name in ("conf_low", "conf_high")}
    # The new name of a variable called p or F is not meant for a column of tests.
    variables = {name for label in attrs.labels for name in label.uses}
    others = {name: text for name, text in rename.items() if name not in variables}
    for at, name in enumerate(grid.header):
        if at < grid.stub and name not in OWN_LABELS:
            yield rename.get(name, rename.get(name.removeprefix("at_"), name))
        else:
            text = headings.get(name, name)
            yield others.get(name, others.get(text, text))


def _own_notes(attrs: Attrs, labels: Sequence[Label], rename: Mapping[str, str]) -> list[str]:
    warnings = (f"Warning: {relabelled(text, labels, rename)}" for text in attrs.warnings)
    return [*(reworded(note, rename) for note in attrs.notes), *warnings]


def _level_notes(grid: Grid, attrs: Attrs) -> list[str]:
    """The level of the intervals, which the frame's own headings do not give."""
    if not attrs.conf_alpha or "conf_low" not in grid.header:
        return []
    return [f"{numbers.level(attrs.conf_alpha)} confidence intervals."]
