"""Check on a few rows that an expression will treat new data as it treats the fitted data."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from formreg.base.errors import FormulaError, listed
from formreg.data.columns.column import Labels
from formreg.design.values.evaluation import Evaluator, blaming
from formreg.design.values.expressions import Node
from formreg.design.values.factors import in_order
from formreg.design.values.vocabulary import ORDERINGS
from formreg.design.values.watched import same_values
from formreg.numerics.arrays import Array

PROBED_ROWS = 64
ORDERED = (*ORDERINGS, "between", "clip")


def check_expression(name: str, node: Node, evaluator: Evaluator) -> None:
    """Refuse an expression whose value for one row could depend on the other rows."""
    for inner in node.walk():
        if inner.kind == "call" and inner.per_row:
            _check_row_wise(name, inner, evaluator)
        elif inner.kind in ("operator", "method") and inner.name in ORDERED:
            _check_order(name, inner.arguments, evaluator)


def _check_order(name: str, operands: tuple[Node, ...], evaluator: Evaluator) -> None:
    """Refuse to compare a Categorical whose categories are not in sorted order.

    Labels are compared by value, because new data may not carry the categories' order.
    """
    for operand in (operand for operand in operands if operand.kind == "column"):
        column = evaluator.piece.chunk.columns[operand.name]
        if isinstance(column, Labels) and column.kind == "category":
            levels = column.levels.tolist()
            if levels != in_order(levels):
                by = "alphabet" if isinstance(levels[0], str) else "value"
                raise FormulaError(
                    f"{name} would compare labels by {by}, and not in the order of the "
                    f"categories. Write {operand.name}.isin([...]) with some of {listed(levels)}."
                )


def _check_row_wise(name: str, call: Node, evaluator: Evaluator) -> None:
    """Check that a user's function gives the same values on a few rows and on subsets of them."""
    rows = np.unique(np.linspace(0, evaluator.piece.size - 1, PROBED_ROWS).astype(int))

    def evaluate(part: slice) -> Array:
        few = replace(evaluator, piece=evaluator.piece.take(rows[part]), beyond={})
        with blaming(name):
            return np.atleast_1d(np.asarray(few.value(call)))

    # A function such as x / x.max() changes only on a subset that lacks the maximum. One of the
    # halves usually lacks it, and if the maximum is a common value, one of the pairs should.
    middle, together = len(rows) // 2, evaluate(slice(None))
    pairs = [slice(start, start + 2) for start in range(0, len(rows), PROBED_ROWS // 8)]
    parts = [slice(middle + 1), slice(middle, None), *pairs]
    if not all(same_values(together[part], evaluate(part)) for part in parts):
        raise FormulaError(
            f"{call.name}() in {name} does not work row by row: its value for a row depends "
            "on the other rows. Use center(x) or standardize(x), or compute a column first."
        )
