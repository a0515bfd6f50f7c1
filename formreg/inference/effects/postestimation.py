"""What marginal effects, predictions and means need of a fit."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from formreg.base.errors import ExtrapolationWarning, Note
from formreg.design.rows import DesignRows
from formreg.design.values.expressions import Node
from formreg.families.links import INVERSE, LINKS, LOG, Link
from formreg.inference.estimates import Estimates, Joint
from formreg.inference.parameters import Parameters
from formreg.inference.pooling import pooled
from formreg.numerics.arrays import Floats
from formreg.numerics.merging import Span
from formreg.prediction.predictor import Predictor
from formreg.prediction.scenarios import value_text
from formreg.prediction.typical import Variable

FAR = 0.1  # a value is far outside a variable's range if by this share of the range's width
LINK_FUNCTIONS = {
    "log": (LOG, 1.0),
    "log2": (LOG, np.log(2)),
    "log10": (LOG, np.log(10)),
    "sqrt": (LINKS["sqrt"], 1.0),
}


class Transformation(NamedTuple):
    """The response times `factor` is the `link` of what it was computed from, `original`."""

    link: Link
    factor: float
    original: str


@dataclass(frozen=True)
class Postestimation:
    """A fit's predictor and parameters. Its rows are read only on demand, as it may hold none.

    A topic whose means depend on more than the coefficients overrides the members that come first.
    """

    predictor: Predictor
    parameters: Parameters
    ranges: Mapping[str, Span]
    rows: Callable[[], DesignRows]
    variables: Callable[[], Mapping[str, Variable]]
    # The rows of every imputation, over which a number's mean is then taken.
    copies: Sequence[Callable[[], DesignRows]] = field(default=(), kw_only=True)
    # The levels of any factor that has an order other than the design's, as visits do.
    orders: Mapping[str, tuple[Any, ...]] = field(default_factory=dict, kw_only=True)

    over_random: ClassVar[bool] = False  # whether means are integrated over random effects

    def rows_type(self, count: int) -> Callable[..., Any] | None:
        """What takes the place of `averaging.Rows` for so many averages, and adds to gradients."""
        return None

    @property
    def slope_variables(self) -> set[str]:
        """Those that move a mean through the variance of the random effects."""
        return set()

    def joint(self, gradients: Floats) -> Joint:
        """How averages over the fitted rows vary, given their gradients."""
        return self.parameters.joint(gradients)

    def typical_joint(self, gradients: Floats, slopes: Floats) -> Joint:
        """The same for a typical group's means. `slopes` are theirs in the linear predictor."""
        return self.parameters.joint(gradients)

    def for_differences(self) -> Postestimation:
        """The same, for differences of linear predictions, from which groups' effects cancel."""
        return self

    def estimates(self, labels: pd.DataFrame, values: Floats, joint: Joint) -> Estimates:
        return Estimates(labels, values, joint, warnings=self.parameters.warnings)

    @property
    def transformation(self) -> Transformation | None:
        """How to undo the response, if the model is linear in a log, a root or a reciprocal."""
        formula = self.predictor.design.formula
        response = formula.factors[formula.response]
        if not self.predictor.family.is_linear or response.kind != "function":
            return None
        if known := LINK_FUNCTIONS.get(response.name.removeprefix("np.")):
            return Transformation(*known, _after("(", formula.response))
        if response.name == "I" and (numerator := _numerator(response.arguments[0])):
            return Transformation(INVERSE, 1 / numerator, _after("/", formula.response))
        return None

    @property
    def log_of_base(self) -> float | None:
        """If the model is linear in a logarithm of the response, the natural log of its base."""
        found = self.transformation
        return found.factor if found and found.link is LOG else None

    def far_values(self, settings: Iterable[tuple[str, Any]]) -> list[Note]:
        """A warning for each variable that is set far outside its range. Offsets can be."""
        design, notes = self.predictor.design, {}
        for name, value in settings:
            span, is_number = self.ranges.get(name), design.kinds[name] == "number"
            if not (span and is_number and isinstance(value, Real)):
                continue
            beyond = max(span.low - float(value), float(value) - span.high)
            if name in design.formula.variables and beyond > FAR * (span.high - span.low):
                low, high = value_text(float(span.low)), value_text(float(span.high))
                notes[name] = Note(
                    ExtrapolationWarning,
                    f"{name} = {value_text(value)} is far outside the fitted range, {low} to "
                    f"{high}, so the answer there rests on the model's form alone.",
                )
        return list(notes.values())


@dataclass(frozen=True)
class OfImputations(Postestimation):
    """A pooled fit, whose means and effects are worked out in `each` imputation and then pooled."""

    each: Sequence[Postestimation]
    df_resid: float

    @property
    def over_random(self) -> bool:  # type: ignore[override]
        return self.each[0].over_random

    def pooled(
        self, ask: Callable[[Postestimation], tuple[Estimates, list[Note]]]
    ) -> tuple[Estimates, list[Note]]:
        """The pooled answer, with each of its warnings once."""
        found, notes = zip(*map(ask, self.each), strict=True)
        estimates = replace(pooled(found, self.df_resid), warnings=self.parameters.warnings)
        return estimates, list(dict.fromkeys(note for own in notes for note in own))


def _numerator(node: Node) -> float | None:
    """The constant in an expression such as `1000 / y`."""
    divides = node.kind == "operator" and node.name is ast.Div
    return node.arguments[0].name if divides and node.arguments[0].kind == "constant" else None


def _after(mark: str, call: str) -> str:
    """The text after the first such mark, without the brackets that close earlier ones."""
    before, _, after = call.partition(mark)
    unclosed = (before + mark).count("(") - before.count(")")
    return after[:-unclosed].strip()
