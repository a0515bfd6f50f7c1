"""Offsets: the parts of the linear predictor whose coefficient is 1."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from formreg.base.errors import DataError, FormregError, FormulaError, counted
from formreg.data.columns.column import Labels
from formreg.data.sources.source import Source
from formreg.design.language.formula import Formula
from formreg.design.values.evaluation import Evaluator, check_finite
from formreg.design.values.inspection import text_for_numbers
from formreg.families.family import Family
from formreg.numerics.arrays import Floats
from formreg.numerics.merging import merge


def with_offsets(
    formula: Formula, source: Source, offset: Any, exposure: Any
) -> tuple[Formula, Source]:
    """Add `offset=` and `exposure=` to the formula and source. Each is a column name or values."""
    for argument, values in (("offset=", offset), ("exposure=", exposure)):
        if values is not None:
            if isinstance(values, str) and "(" in values and values not in source.names:
                raise FormulaError(
                    f"{argument} takes a column's name. For an expression, add offset(...) to the "
                    "formula."
                )
            source, column = source.with_column(argument[:-1], values)
            formula = formula.with_offset(argument, column)
    return formula, source


def check_given(formula: Formula, available: Collection[str]) -> None:
    """Refuse new data that lacks an offset which the fit was given as an argument."""
    for argument, column in formula.offset_arguments.items():
        if column not in available:
            was_array = column[0] == "("  # values passed directly are named like "(offset)"
            remedy = "fit with a column's name" if was_array else f"add the column {column!r}"
            raise DataError(
                f"The model was fitted with {argument}, so new rows need it too. Pass {argument} "
                f"to predict(), get_prediction() or evaluate(), or {remedy}."
            )


def offset_values(name: str, formula: Formula, evaluator: Evaluator) -> Floats:
    """Evaluate one offset. An exposure is logged, so it is not finite where it is not positive."""
    found = evaluator.factor(name, formula.factors[name])
    if isinstance(found, Labels):
        raise text_for_numbers(formula.factors[name].named("column")[0], found)
    if len(found) > 1:
        raise FormulaError(f"{name} must be one column, not {len(found)}.")
    values = found[0].values.astype(np.float64, copy=False)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(values) if name == "exposure=" else values


def check_offset(name: str, undefined: int) -> None:
    """Refuse an offset that is not finite in this many rows."""
    if undefined and name == "exposure=":
        raise DataError(
            f"exposure must be positive and finite, which fails in {counted(undefined, 'row')}. "
            "A row with no exposure says nothing of the rate, so drop it."
        )
    check_finite(name, undefined)


def total_offset(formula: Formula, evaluator: Evaluator) -> Floats | None:
    """The sum of the offsets, or None if there are none."""
    total = None
    for name in formula.offsets:
        values = offset_values(name, formula, evaluator)
        check_offset(name, int((~np.isfinite(values)).sum()))
        total = merge(total, in_its_part(formula, name, values))
    return total


def in_its_part(formula: Formula, name: str, values: Floats) -> Floats:
    """An offset's values. If there are several parts, the others have zeros in their place."""
    if not formula.parts:
        return values
    return np.outer(np.arange(1 + len(formula.parts)) == formula.offset_place(name), values)


def check_offsets(formula: Formula, family: Family | None) -> None:
    """Refuse an offset or an exposure that would have no meaning in the model."""
    if formula.offsets and (family is None or family.output_classes is not None):
        raise FormulaError(
            "An offset needs a model that is fitted through one linear predictor, such as ols, "
            "logit or glm."
        )
    if family and "exposure=" in formula.offsets and family.link.name not in ("log", "cloglog"):
        raise FormregError(
            f"exposure= needs a log or cloglog link, and this model's is {family.link.name}. "
            "To add a term with a coefficient of 1, use offset=."
        )
