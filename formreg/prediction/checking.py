"""Say, variable by variable, whether new data suits a model."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, FormregError, listed
from formreg.data.columns.column import Column, Labels, Numbers
from formreg.data.sample import Choice, Piece, Sample
from formreg.data.sources.source import Chunk, Source
from formreg.design.design import Design
from formreg.design.groups import Groups
from formreg.design.response import recode
from formreg.design.values.factors import Categorical, in_order
from formreg.numerics.arrays import Array, Mask, ratio
from formreg.numerics.merging import Span

COLUMNS = {
    "ok": bool,
    "problem": str,
    "present": bool,
    "fitted_type": str,
    "type": str,
    "unseen_levels": object,
    "share_missing": float,
    "share_outside": float,
}


class _Found(NamedTuple):
    rows: int = 0
    missing: int = 0
    outside: float = 0.0  # NaN if there is no fitted range to compare with
    kinds: frozenset[str] = frozenset()
    unseen: frozenset[Any] = frozenset()
    errors: frozenset[str] = frozenset()


class _Problems(NamedTuple):
    """What predicting would meet in one factor. `rows` are the places of the unseen levels."""

    unseen: frozenset[Any] = frozenset()
    rows: Array = np.zeros(0, np.intp)
    errors: frozenset[str] = frozenset()


def fitted_ranges(design: Design, sample: Sample) -> dict[str, Span]:
    """The range over the fitted rows of each input that holds numbers, dates or durations."""
    names = [name for name in design.formula.inputs if design.kinds[name] in ("number", "time")]
    return sample.reduce(partial(_ranges, names))


def check_source(design: Design, ranges: Mapping[str, Span], source: Source) -> pd.DataFrame:
    """A row for each column that the predictors use."""
    # An offset that was passed as values is named in brackets, and no new data has that column.
    inputs = [name for name in design.formula.inputs if name not in ("(offset)", "(exposure)")]
    available = set(source.names)
    present = [name for name in inputs if name in available]
    check = partial(_check_chunk, design, ranges)
    try:
        found = source.reduce(present, check) or {}
    except DataError:
        found = _unreadable(source, present)
        found |= source.reduce([name for name in present if name not in found], check) or {}
    rows = [
        _row(design.kinds[name], found.get(name, _Found()) if name in available else None)
        for name in inputs
    ]
    return pd.DataFrame(rows, pd.Index(inputs, name="variable"), list(COLUMNS)).astype(COLUMNS)


def _ranges(names: list[str], piece: Piece) -> dict[str, Span]:
    scales = ((name, _on_a_scale(piece.column(name))) for name in names)
    return {name: Span.of(values) for name, values in scales if values is not None}


def _on_a_scale(column: Column) -> Array | None:
    """The values as numbers, with dates and durations in seconds. Other labels have no scale."""
    if isinstance(column, Numbers):
        return column.values
    levels = column.levels
    if levels.inferred_type == "date":
        levels = pd.Index(levels.to_numpy().astype("datetime64[s]"))
    if isinstance(levels, pd.DatetimeIndex | pd.TimedeltaIndex):
        levels = pd.Index(levels.asi8 / (np.timedelta64(1, "s") / np.timedelta64(1, levels.unit)))
    if levels.dtype.kind not in "iuf":
        return None
    return np.asarray(np.r_[levels.to_numpy(np.float64), np.nan][column.values])


def _unreadable(source: Source, names: list[str]) -> dict[str, _Found]:
    """The columns that cannot be read at all, such as one whose name is repeated."""
    found = {}
    for name in names:
        try:
            source.reduce([name], lambda chunk: chunk.size)
        except DataError as error:
            found[name] = _Found(errors=frozenset([str(error)]))
    return found


def _check_chunk(design: Design, ranges: Mapping[str, Span], chunk: Chunk) -> dict[str, _Found]:
    factor_problems: dict[str, list[_Problems]] = {name: [] for name in chunk.columns}
    checks = [([name], partial(_check_factor, design, name)) for name in design.factors]
    checks += [(list(g.term.labels), partial(_check_groups, design, g)) for g in design.groups]
    for factors, check in checks:
        used = tuple(c for name in factors for c in design.formula.factors[name].named("column"))
        if all(name in factor_problems for name in used):
            piece = Choice(used).pick(chunk)[0]
            try:
                found = check(piece) if piece.size else _Problems()
            except FormregError as error:
                found = _Problems(errors=frozenset([str(error)]))
            for name in used:
                factor_problems[name].append(found)
    return {
        name: _check_column(column, design.kinds[name], ranges.get(name), factor_problems[name])
        for name, column in chunk.columns.items()
    }


def _check_column(
    column: Column, fitted: str, span: Span | None, factor_problems: list[_Problems]
) -> _Found:
    rows = len(column.values)
    missing = np.zeros(rows, bool) if column.missing is None else column.missing
    outside = _beyond(column, fitted, span)
    if outside is not None:
        for found in factor_problems:
            outside[found.rows] = True
    return _Found(
        rows,
        int(missing.sum()),
        0.0 if missing.all() else np.nan if outside is None else float((outside & ~missing).sum()),
        frozenset([] if missing.all() else [column.kind]),
        frozenset().union(*(found.unseen for found in factor_problems)),
        frozenset().union(*(found.errors for found in factor_problems)),
    )


def _beyond(column: Column, fitted: str, span: Span | None) -> Mask | None:
    """Which values lie outside the fitted range, or None if they cannot be compared with it."""
    values = _on_a_scale(column)
    if span is None or values is None or _changed(fitted, column.kind):
        return None if fitted == "number" or span else np.zeros(len(column.values), bool)
    return (values < span.low) | (values > span.high)


def _check_factor(design: Design, name: str, piece: Piece) -> _Problems:
    evaluator = design.evaluator(piece)
    if not isinstance(factor := design.factors[name], Categorical):
        design.numbers(name, evaluator)
        return _Problems()
    values = evaluator.factor(name, design.formula.factors[name])
    labels = values if isinstance(values, Labels) else values[0].labels()
    _, flags, unseen = recode(labels, factor.levels)
    return _Problems() if flags is None else _Problems(frozenset(unseen), piece.places[flags])


def _check_groups(design: Design, groups: Groups, piece: Piece) -> _Problems:
    evaluator = design.evaluator(piece)
    flags = groups.codes(design.formula, evaluator) < 0
    return _Problems(
        frozenset(groups.of_rows(design.formula, evaluator, flags)), piece.places[flags]
    )


def _changed(fitted: str, kind: str) -> bool:
    """A Categorical may hold anything, so it is judged by its values."""
    return kind not in ("", fitted) and "category" not in (kind, fitted)


def _row(fitted: str, found: _Found | None) -> tuple[Any, ...]:
    if found is None:
        return False, "the column is absent", False, fitted, "", [], np.nan, np.nan
    kind, unseen = ", ".join(sorted(found.kinds)), in_order(found.unseen)
    changed = _changed(fitted, kind)
    problems = [f"the type changed from {fitted} to {kind}"] if changed else []
    problems += [f"unseen levels: {listed(unseen)}"] if unseen else []
    problems += ["every value is missing"] if found.rows and not kind else []
    problems += [] if changed else sorted(found.errors)[:1]
    shares = ratio(np.array([found.missing, found.outside]), found.rows)
    return not problems, "; ".join(problems), True, fitted, kind, unseen, *shares
