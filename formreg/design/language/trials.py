"""A binomial response that is written as its successes and its failures."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from formreg.base.errors import DataError, counted
from formreg.data.columns.column import Labels
from formreg.data.sample import Piece
from formreg.design.values.evaluation import Evaluator
from formreg.design.values.expressions import Node
from formreg.design.values.inspection import text_for_numbers
from formreg.numerics.arrays import Floats


@dataclass(frozen=True)
class Trials:
    """The expressions of the two counts. Called on a piece, it gives each row's trials."""

    successes: Node
    failures: Node
    env: Mapping[str, Any] = field(compare=False)

    @property
    def share(self) -> Node:
        """The expression of the share of successes, which is zero in a row with no trials."""
        total = Node("operator", ast.Add, (self.successes, self.failures))
        divisor = Node("function", "np.maximum", (total, Node("constant", 1e-300)))
        return Node("operator", ast.Div, (self.successes, divisor))

    def __call__(self, piece: Piece) -> Floats:
        evaluator, total = Evaluator(piece, self.env, {}), np.zeros(piece.size)
        for role, node in (("successes", self.successes), ("failures", self.failures)):
            found = evaluator.factor(f"The count of {role}", node)
            if isinstance(found, Labels) and found.kind != "bool":
                raise text_for_numbers(node.named("column")[0], found)
            values = (found if isinstance(found, Labels) else found[0]).values
            if wrong := int((~((values >= 0) & (values < np.inf))).sum()):
                raise DataError(
                    f"The count of {role} is negative or not finite in {counted(wrong, 'row')}. "
                    "Write the successes and then the failures, as in cbind(y, n - y)."
                )
            total += values
        return total
