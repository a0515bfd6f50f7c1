"""Say, variable by variable, whether new data suits a model."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from formreg.data.columns import Labels, Numbers
from formreg.data.sample import Choice, Piece, Sample
from formreg.data.source import Chunk, Source
from formreg.design.design import Design
from formreg.design.evaluation import Evaluator
from formreg.design.factors import Categorical, in_order
from formreg.design.response import recode
from formreg.errors import FormregError, listed
from formreg.numerics.arrays import ratio
from formreg.numerics.merging import Span


class _Found(NamedTuple):
    rows: int = 0
    missing: int = 0
    outside: int = 0
    kinds: frozenset[str] = frozenset()
    unseen: frozenset[Any] = frozenset()
    errors: frozenset[str] = frozenset()


def fitted_ranges(design: Design, sample: Sample) -> dict[str, Span]:
    """The range of each numeric input over the fitted rows."""
    names = [name for name in design.formula.inputs if design.kinds[name] == "number"]
    return sample.reduce(lambda piece: {n: Span.of(piece.column(n).values) for n in names})


def check_source(design: Design, ranges: Mapping[str, Span], source: Source) -> pd.DataFrame:
    """A row for each column that the predictors use."""
    available = set(source.names)
    present = [name for name in design.formula.inputs if name in available]
    found = source.reduce(present, partial(_check_chunk, design, ranges)) or {}
    rows = [
        _row(design.kinds[name], found.get(name, _Found()) if name in available else None)
        for name in design.formula.inputs
    ]
    columns = ["ok", "problem", "present", "fitted_type", "type", "unseen_levels"]
    index = pd.Index(design.formula.inputs, name="variable")
    return pd.DataFrame(rows, index, [*columns, "share_missing", "share_outside"])


def _check_chunk(design: Design, ranges: Mapping[str, Span], chunk: Chunk) -> dict[str, _Found]:
    found = {}
    for name, column in chunk.columns.items():
        missing = 0 if column.missing is None else int(column.missing.sum())
        outside = 0
        if isinstance(column, Numbers) and name in ranges:
            beyond = (column.values < ranges[name].low) | (column.values > ranges[name].high)
            outside = int((beyond if column.missing is None else beyond & ~column.missing).sum())
        kinds = frozenset([column.kind] if missing < chunk.size else [])
        found[name] = _Found(chunk.size, missing, outside, kinds)
    for factor in design.factors:
        used = design.formula.factors[factor].named("column")
        if all(name in found for name in used):
            unseen, errors = _check_factor(design, factor, Choice(used).pick(chunk)[0])
            for name in used:
                was = found[name]
                found[name] = was._replace(unseen=was.unseen | unseen, errors=was.errors | errors)
    return found


def _check_factor(design: Design, name: str, piece: Piece) -> tuple[set[Any], set[str]]:
    """The factor's unseen levels, and the error that predicting would meet."""
    if not piece.size:
        return set(), set()
    evaluator = Evaluator(piece, design.formula.env, design.states)
    try:
        if not isinstance(factor := design.factors[name], Categorical):
            design.numbers(name, evaluator)
            return set(), set()
        values = evaluator.factor(name, design.formula.factors[name])
    except FormregError as error:
        return set(), {str(error)}
    labels = values if isinstance(values, Labels) else values[0].labels()
    return set(recode(labels, factor.levels)[2]), set()


def _row(fitted: str, found: _Found | None) -> tuple[Any, ...]:
    if found is None:
        return False, "the column is absent", False, fitted, None, [], np.nan, np.nan
    kind, unseen = ", ".join(sorted(found.kinds)) or None, in_order(found.unseen)
    changed = kind not in (None, fitted) and "category" not in (kind, fitted)
    problems = [f"the type changed from {fitted} to {kind}"] if changed else []
    problems += [f"unseen levels: {listed(unseen)}"] if unseen else []
    problems += ["every value is missing"] if found.rows and kind is None else []
    problems += [] if changed else sorted(found.errors)[:1]
    shares = ratio(np.array([found.missing, found.outside]), found.rows)
    return not problems, "; ".join(problems), True, fitted, kind, unseen, *shares
