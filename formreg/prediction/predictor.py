"""The one form that every fitted model takes in order to predict."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from formreg.design.design import Design, Encoded
from formreg.design.language.formula import Formula
from formreg.design.response import Response
from formreg.design.rows import per_row
from formreg.design.values.factors import in_order
from formreg.families.family import Family
from formreg.metrics.events import mark_event
from formreg.numerics.arrays import Floats, Ints, Mask
from formreg.numerics.matrix.aliasing import Aliasing
from formreg.numerics.rows import Batch

# A Series, or a DataFrame for several classes. With Any, typed callers need not check which.
Labelled: TypeAlias = pd.Series | Any


@dataclass(frozen=True)
class GroupEffects:
    """The groups' own part of the linear predictor.

    Attributes
    ----------
    values : array
        An effect for each column of a batch's `groups`.
    mean : float
        The part that stands in for them where the groups are left out.
    null : array or None
        Of absorbed factors, a combination of the design's columns and then of the groups' that is
        within ±1 in just the rows whose prediction is determined. Under a baseline with no groups,
        its last entry is a constant.
    """

    values: Floats
    mean: float = 0.0
    null: Floats | None = None


@dataclass(frozen=True)
class Predictor:
    """A design, a family, and (columns, outputs) coefficients with zeros where they are aliased."""

    design: Design
    family: Family
    coefficients: Floats
    aliasing: Aliasing
    effects: GroupEffects | None = None

    @property
    def response(self) -> Response:
        return self.design.response

    @property
    def outputs(self) -> list[Any] | None:
        """The class of each column of coefficients, or None if there is just one set."""
        codes = self.family.output_classes
        return None if codes is None else [self.response.classes[code] for code in codes]

    @property
    def raw(self) -> Floats:
        """The coefficients of a block's raw columns."""
        # One memory order gives one order of summation, so a loaded model matches bit for bit.
        contrasts = self.design.layout.coding.contrasts
        return np.asarray(contrasts @ np.ascontiguousarray(self.coefficients))

    def linear(self, encoded: Encoded) -> Floats:
        """The (outputs, rows) linear predictor."""
        return per_row(encoded, partial(self.of_batch, raw=self.raw, steady=True))

    def of_batch(self, batch: Batch, raw: Floats | None = None, steady: bool = False) -> Floats:
        """The same for one unshifted batch. Passing `raw` saves working it out again."""
        linear = batch.linear(self.raw if raw is None else raw, steady=steady)
        if self.effects is None:
            return linear
        if not self.design.groups or batch.groups is None:
            return linear + self.effects.mean
        return np.asarray(linear + (batch.groups.matrix @ self._effects_by_part).T)

    @cached_property
    def _effects_by_part(self) -> Floats:
        """(effects, parts): each effect under the linear predictor that it enters."""
        assert self.effects is not None
        design, values = self.design, self.effects.values
        if not design.formula.parts:
            return values
        sizes = np.repeat([groups.size for groups in design.groups], design.group_widths)
        parts = np.eye(self.family.predictors)[np.repeat(design.cell_places, sizes)]
        return np.asarray(values[:, None] * parts)

    def predicting(self, which: str) -> Predictor:
        """The predictor of what `which=` asks for."""
        return self if which == "mean" else replace(self, family=self.family.predicting(which))

    def without_groups(self) -> Predictor:
        """The predictor for a typical group, which needs no labels."""
        if self.effects is None:
            return self
        effects = GroupEffects(np.empty(0), self.effects.mean)
        return replace(self, design=self.design.without_groups(), effects=effects)

    def with_formula(self, formula: Formula) -> Predictor:
        """The same predictor under a formula that differs in its offsets."""
        if formula is self.design.formula:
            return self
        return replace(self, design=replace(self.design, formula=formula))

    def undetermined(self, encoded: Encoded) -> Mask | None:
        """The rows that break a dependency among the fitted columns, and so have no prediction."""
        if self.effects and self.effects.null is not None:
            columns, groups = np.split(self.effects.null, [len(self.coefficients)])
            effects = GroupEffects(groups, float(groups[0]))
            probe = Predictor(self.design, self.family, columns[:, None], self.aliasing, effects)
            flags = np.abs(probe.linear(replace(encoded, offset=None))[0]) > 1
            return flags if flags.any() else None
        # Absorbed columns are aliased with the groups, so without those there is nothing to check.
        formula = self.design.formula
        if (
            self.aliasing.kept.all()
            or formula.baseline
            or (self.effects and formula.syntax == "absorbed")
        ):
            return None
        null = self.design.layout.coding.contrasts @ self.aliasing.null
        flags = per_row(encoded, lambda batch: np.abs(batch.x.times(null)).max(axis=0)) > 1
        return flags if flags.any() else None


def chosen_classes(response: Response, mean: Floats, threshold: float = 0.5) -> Ints:
    """The code of each row's predicted class. With two classes, the event must pass a threshold."""
    if len(response.classes) > 2:
        return np.asarray(mean.argmax(axis=0))
    return np.where(
        response.by_class(mean)[response.event] > threshold, response.event, response.base
    )


def class_index(classes: Any, name: str | None = None) -> pd.Index:
    """Classes as an index, under their own labels."""
    return pd.Index(list(classes), name=name, tupleize_cols=False)


def labelled(values: Floats, index: pd.Index, classes: Any = None) -> Any:
    """(1, n) values as a Series, or (classes, n) values as a DataFrame."""
    if classes is None:
        return pd.Series(values[0], index=index, copy=True)
    return pd.DataFrame(values.T, index=index, columns=class_index(classes), copy=True)


def labelled_predictions(response: Response, values: Floats, index: pd.Index) -> Any:
    """Predictions or residuals in the shape that `predict` gives."""
    predictions, classes = labelled(values, index, response.columns), response.classes
    if response.binary and (response.event == 0 or in_order(classes) != list(classes)):
        mark_event(predictions, classes[response.event])
    return predictions


def effects_by_group(design: Design, effects: Floats) -> list[Floats]:
    """Each grouping's effects as a (columns, groups) view."""
    sizes = [groups.size * len(groups.layout.names) for groups in design.groups]
    parts = zip(np.split(effects, np.cumsum(sizes)[:-1]), design.groups, strict=True)
    return [part.reshape(-1, groups.size) for part, groups in parts]
