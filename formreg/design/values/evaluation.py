"""Evaluate a checked expression on rows of data."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, FormregError, FormulaError, counted, listed
from formreg.data.columns.column import (
    NUMERIC_OBJECTS,
    Column,
    Labels,
    Numbers,
    numbers,
    read_column,
)
from formreg.data.columns.digits import has_long, is_narrow
from formreg.data.columns.times import are_dates
from formreg.data.sample import Piece
from formreg.design.bases.smooths import SmoothBasis
from formreg.design.bases.splines import BSplineBasis, CubicBasis, NaturalBasis
from formreg.design.bases.transforms import State
from formreg.design.values import comparing
from formreg.design.values import vocabulary as words
from formreg.design.values.expressions import Node
from formreg.design.values.forms import Form, in_form
from formreg.design.values.inspection import text_for_numbers
from formreg.numerics.arrays import Floats


@contextmanager
def blaming(term: str) -> Iterator[None]:
    """Turn any error in the user's expression into one that names the term."""
    try:
        with np.errstate(all="ignore"):  # values that are not finite are counted afterwards
            yield
    except (DataError, FormulaError):
        raise
    except Exception as error:
        cause = str(error).rstrip(".") or type(error).__name__
        raise FormulaError(f"{term} cannot be computed: {cause}.") from error


@dataclass(frozen=True)
class Evaluator:
    """Evaluates factors on one piece.

    Attributes
    ----------
    forms : dict or None
        How columns were stored in the fit. A model of format 1 has None.
    exact : bool
        Whether numbers are read as they were written, as inside a label or a comparison.
    counted : bool
        Whether times are put in their fitted unit, as inside `pd.to_numeric`.
    whole_numbers : bool
        Whether integers stay integers, which shows the dtype that patsy would have computed.
    beyond : dict
        The count of rows outside each spline's fitted range.
    """

    piece: Piece
    env: Mapping[str, Any]
    states: Mapping[str, State]
    forms: Mapping[str, Form] | None = field(default_factory=dict)
    exact: bool = False
    counted: bool = False
    whole_numbers: bool = False
    beyond: dict[str, int] = field(default_factory=dict)

    def factor(self, name: str, node: Node) -> Labels | list[Numbers]:
        """A factor's labels, or its columns of numbers, for the piece's rows."""
        inner = node.arguments[0] if node.kind in ("C", "Surv") else node
        if inner.kind == "column":
            columns = [self._column(inner.name)]
        else:
            with blaming(name):
                reader = replace(self, exact=True) if node.kind == "C" else self
                columns = self._columns(name, reader.value(inner))
        first = columns[0]
        if isinstance(first, Numbers) and node.kind != "C":
            return [column for column in columns if isinstance(column, Numbers)]
        if len(columns) > 1:
            raise FormulaError(f"{name} must be one column of labels, not {len(columns)}.")
        labels = first.labels()
        if labels.missing is not None and labels.missing.any():
            rows = counted(labels.missing.sum(), "row")
            raise DataError(f"{name} gives no label in {rows}. Cover every value, or drop those.")
        if labels.levels.dtype.kind != "f":
            return labels
        check_finite(name, int(np.isinf(labels.levels.to_numpy())[labels.values].sum()))
        return labels if inner.kind == "column" else self._with_integer_levels(inner, labels)

    def arguments(self, node: Node) -> list[Floats]:
        """The columns that a transform is applied to."""
        values = []
        for argument in (argument for argument in node.arguments if argument.per_row):
            value = self.value(argument)
            self._refuse_labels(argument, value)
            values.append(np.asarray(value, np.float64))
            check_finite(node.name, int((~np.isfinite(values[-1])).sum()))
        return values

    def value(self, node: Node) -> Any:
        """A Series, a (rows, columns) array or a constant."""
        if node.kind == "column":
            return self._series(self._column(node.name))
        if node.kind in ("constant", "env"):
            return node.name if node.kind == "constant" else self.env[node.name]
        if node.kind == "transform":
            return _as_series(replace(self, exact=False)._transformed(node))
        given, options = self._operands(node)
        match node.kind:
            case "list":
                return given
            case "dict":
                return dict(zip(given[: len(given) // 2], given[len(given) // 2 :], strict=True))
            case "pick":
                return pd.Series(np.asarray(given[0])[:, given[1]])
            case "operator":
                return self._operation(node, given)
            case "call":
                result = self.env[node.name](*given, **options)
            case "function":
                result = self._function(node, given, options)
            case "method" if node.name in words.OWN_METHODS:
                result = words.OWN_METHODS[node.name](*given, **options)
            case _:
                path = words.RENAMED.get(node.name, node.name).split(".")
                member = reduce(getattr, path, given[0])
                result = member if node.kind == "property" else member(*given[1:], **options)
        return _as_series(result) if node.per_row else result

    def _column(self, name: str) -> Column:
        column = self.piece.column(name)
        if self.forms is None:  # format 1 learned its levels and thresholds from widened floats
            widen = isinstance(column, Numbers) and is_narrow(column.values.dtype)
            return replace(column, values=column.values.astype(np.float64)) if widen else column
        form = self.forms.get(name)
        return column if form is None else in_form(column, form, counted=self.counted)

    def _series(self, column: Column) -> pd.Series:
        if self.whole_numbers and isinstance(column, Numbers):
            return pd.Series(column.values)
        return column.series(self.exact)

    def _operands(self, node: Node) -> tuple[list[Any], dict[str, Any]]:
        """Evaluate an operation's arguments and options, in the form that it needs."""
        reader = replace(self, exact=True) if comparing.jumps(node) else self
        reader = replace(reader, counted=True) if comparing.counts(node) else reader
        given = [reader.value(argument) for argument in node.arguments]
        options = {key: reader.value(option) for key, option in node.options}
        if node.kind == "call" or node.name == "apply" or any(map(callable, given[1:2])):
            return list(map(self._as_the_user_has_it, node.arguments, given)), options
        if node.per_row:
            given = [comparing.as_instants(value) for value in given]
        if node.name not in comparing.TAKING_LONG:
            given = [v.astype(np.float64) if _is_python_numbers(v) else v for v in given]
        if node.per_row and node.name in comparing.COMPARING:
            return self._comparable(node, given, options)
        return given, options

    def _as_the_user_has_it(self, node: Node, value: Any) -> Any:
        """Give the user's own function its dates as dates, which it may look up in a set."""
        column = self.piece.chunk.columns[node.name] if node.kind == "column" else None
        if isinstance(column, Labels) and not self.counted and are_dates(column.levels):
            return value.dt.date
        return value

    def _comparable(
        self, node: Node, given: list[Any], options: dict[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """Put the constants that a column is compared with in that column's terms."""
        at = next((at for at, a in enumerate(node.arguments) if a.per_row), 0)
        if not isinstance(subject := given[at], pd.Series):
            return given, options
        stored = {self._column(n).values.dtype for n in node.arguments[at].named("column")}
        narrow = min(stored) if stored and all(map(is_narrow, stored)) else None
        last = 2 if node.name in (*comparing.LOOKUPS, "pd.cut") else len(given)
        for place, argument in enumerate(node.arguments[:last]):
            if not argument.per_row:
                given[place] = comparing.comparable(given[place], subject, narrow)
        for key, option in node.options:
            if key in ("bins", "left", "right", "values") and not option.per_row:
                options[key] = comparing.comparable(options[key], subject, narrow)
        if node.name in ("isin", "np.isin") and len(given) == 2:
            comparing.check_members(subject, given[1])
        return given, options

    def _transformed(self, node: Node) -> Floats:
        state, values = self.states[node.name], self.arguments(node)
        cyclic = isinstance(state, CubicBasis) and state.cyclic
        if isinstance(state, BSplineBasis | NaturalBasis | CubicBasis) and not cyclic:
            outside = (values[0] < state.knots[0]) | (values[0] > state.knots[-1])
            self.beyond.update({node.name: int(outside.sum())} if outside.any() else {})
        if isinstance(state, SmoothBasis) and (count := state.beyond(*values)):
            self.beyond[node.name] = count
        return state.apply(*values)

    def _function(self, node: Node, given: list[Any], options: dict[str, Any]) -> Any:
        if node.name in words.CONTRASTS:
            return words.CONTRASTS[node.name](*given, **options)
        function = words.FUNCTIONS[node.name][0]
        if isinstance(function, np.ufunc):
            for argument, value in zip(node.arguments, given, strict=True):
                self._refuse_labels(argument, value)
            logical = node.name.startswith(("np.logical", "np.bitwise", "np.invert"))
            logical = logical or node.name in comparing.COMPARING_UFUNCS
            given = given if logical else [self._number(value) for value in given]
        return function(*given, **options)

    def _operation(self, node: Node, given: list[Any]) -> Any:
        booleans = [_dtype_kind(value) == "b" for value in given]
        texts = [_is_text(value) for value in given]
        if any(texts) and not (all(texts) and node.name in (*words.COMPARISONS, ast.Add)):
            self._refuse_mixed(node, given)
        if node.name in words.COMPARISONS and node.per_row:
            _refuse_undefined(node, given)
        if node.name in (ast.BitAnd, ast.BitOr):
            given = [_condition(value) for value in given]
        if node.name is ast.Invert and _dtype_kind(given[0]) in "fiu":
            given = [_condition(self._number(given[0])) == 1]
        # As in patsy, a product of booleans stays boolean. A sum of them is a count.
        stays_boolean = all(booleans) and node.name is ast.Mult
        unrounded = given
        if node.name in (*words.ARITHMETIC, ast.USub) and not stays_boolean:
            given = [self._number(value) for value in given]
        if len(given) == 2 and {np.ndim(value) for value in given} == {1, 2}:
            given = [np.asarray(value).reshape(self.piece.size, -1) for value in given]
        result = words.OPERATORS[node.name](*given)
        if self.exact or comparing.jumps(node):
            result = comparing.whole_result(node.name, unrounded, result)
        whole = not node.per_row and isinstance(result, float) and result.is_integer()
        return int(result) if whole and abs(result) < 2**53 else result

    def _refuse_mixed(self, node: Node, given: list[Any]) -> None:
        """Refuse an operation between text and another type.

        Text may be compared with a date, or tested for equality with a column of mixed objects.
        """
        if any(_dtype_kind(value) in "Mm" for value in given) and node.name not in words.ARITHMETIC:
            return
        equality = node.name in (ast.Eq, ast.NotEq)
        for argument, value in zip(node.arguments, given, strict=True):
            is_object = isinstance(value, pd.Series) and value.dtype == object
            if is_object and equality and pd.api.types.infer_dtype(value) != "string":
                return
            self._refuse_labels(argument, value)
        raise TypeError("it mixes text with numbers")

    def _refuse_labels(self, node: Node, value: Any) -> None:
        if node.per_row and (_is_text(value) or _dtype_kind(value) in "Mm"):
            name = next(iter(node.named("column")))
            raise text_for_numbers(name, read_column(name, value).labels())

    def _number(self, value: Any) -> Any:
        """Convert booleans and integers to float64, so that arithmetic cannot wrap around."""
        if _dtype_kind(value) not in "biu" or (self.whole_numbers and _dtype_kind(value) != "b"):
            return value
        return value.astype(np.float64) if hasattr(value, "astype") else np.float64(value)

    def _columns(self, name: str, value: Any) -> list[Column]:
        if np.ndim(value) not in (1, 2) or len(value) != self.piece.size or not np.size(value):
            raise FormulaError(f"{name} must give one value for each row, so work row by row.")
        if np.ndim(value) == 1:
            return [read_column(name, pd.Series(value))]
        return [numbers(column) for column in np.ascontiguousarray(np.transpose(value), float)]

    def _with_integer_levels(self, node: Node, labels: Labels) -> Labels:
        """Make the levels integers if patsy would, so that the column names match patsy's.

        Arithmetic is done in float64, so one row is evaluated again with integers to find out.
        """
        first_row = self.piece.take(np.zeros(1, int))
        probe = replace(self, piece=first_row, whole_numbers=True, beyond={})
        whole = False
        # Some operations fail on integers, such as a negative power. The levels then stay floats.
        with suppress(FormregError), blaming(""):
            levels = read_column("", pd.Series(probe.value(node))).labels().levels
            whole = levels.dtype.kind in "iu"
        values = labels.levels.to_numpy()
        whole = whole and (values == np.round(values)).all() and not has_long(values)
        return replace(labels, levels=labels.levels.astype(np.int64)) if whole else labels


def check_finite(term: str, rows: int) -> None:
    """Refuse a term that is infinite or undefined in some rows."""
    if rows:
        raise DataError(
            f"{term} is not finite in {counted(rows, 'row')}: the data holds inf, or the term "
            "takes the log or root of zero or a negative, or divides by zero. Drop or mend them."
        )


def _refuse_undefined(node: Node, given: list[Any]) -> None:
    """Refuse to compare NaN. The result is False, which would hide an error such as log(-1)."""
    for argument, value in zip(node.arguments, given, strict=True):
        if argument.per_row and argument.kind != "column" and _dtype_kind(value) == "f":
            term = f"What is compared for {listed(argument.named('column'))}"
            check_finite(term, int(np.isnan(np.asarray(value)).sum()))


def _condition(value: Any) -> Any:
    """Convert a float column of 0 and 1 to integers, which & and | accept."""
    if _dtype_kind(value) != "f":
        return value
    if not np.isin(value, (0, 1)).all():
        raise TypeError("&, | and ~ take conditions, each in brackets, or columns of 0 and 1")
    return value.astype(np.int64)


def _as_series(value: Any) -> Any:
    """Wrap one value per row in a Series with a default index, so pandas aligns by position."""
    if isinstance(value, pd.Series):
        return value.reset_index(drop=True)
    if isinstance(value, pd.DataFrame):
        value = value.to_numpy()
    if isinstance(value, np.ndarray) and value.ndim == 2 and value.shape[1] == 1:
        value = value[:, 0]
    return pd.Series(value) if np.ndim(value) == 1 else value


def _dtype_kind(value: Any) -> str:
    if isinstance(value, bool | int | float):
        return "b" if isinstance(value, bool) else "i" if isinstance(value, int) else "f"
    if _is_python_numbers(value):
        return "i"
    return str(getattr(getattr(value, "dtype", None), "kind", "?"))


def _is_python_numbers(value: Any) -> bool:
    """Whether this is a column of numbers that no NumPy type can hold."""
    if not isinstance(value, pd.Series) or value.dtype != object or not len(value):
        return False
    return isinstance(value.iloc[0], Number) and pd.api.types.infer_dtype(value) in NUMERIC_OBJECTS


def _is_text(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, pd.Series) and _dtype_kind(value) in "OUT")
