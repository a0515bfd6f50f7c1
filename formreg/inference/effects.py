"""Marginal effects of the formula's variables, with delta-method errors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from formreg.data.sample import Piece
from formreg.data.source import Chunk
from formreg.design.contrasts import level_text
from formreg.design.design import Design, Encoded, extrapolation_notes
from formreg.design.factors import Categorical
from formreg.design.rows import DesignRows
from formreg.errors import (
    CollinearityWarning,
    DataError,
    DataWarning,
    Note,
    SeparationWarning,
    listed,
)
from formreg.inference.differentiation import slope_batch, step_factors
from formreg.inference.parameters import Parameters, estimates_table
from formreg.numerics.arrays import Floats, Ints
from formreg.numerics.blocks import Block
from formreg.numerics.merging import Span, merge
from formreg.numerics.rows import Batch
from formreg.numerics.threads import in_threads
from formreg.prediction.predictor import Predictor, class_index
from formreg.prediction.scenarios import scenarios, set_to

_Sums = tuple[Floats, float, dict[str, int], frozenset[tuple[str, str]]]
PART_ROWS = 16_008


@dataclass(frozen=True)
class Slope:
    """The derivative with respect to a numeric variable."""

    variable: str


@dataclass(frozen=True)
class LevelChange:
    """Moving every row between levels: of a variable, or else of the factor computed from some."""

    factor: str
    variable: str | None
    levels: tuple[Any, ...]
    reference: int


def marginal_effects(
    predictor: Predictor,
    parameters: Parameters,
    ranges: Mapping[str, Span],
    rows: Callable[[], DesignRows],
    at: Any,
    alpha: float,
) -> tuple[pd.DataFrame, list[Note]]:
    """The table of effects at each setting. It asks for the rows only if it must average."""
    design, tables = predictor.design, []
    (effects, notes), settings = _effects_of(design), scenarios(design, at)
    contrasts = [text for effect in effects for text in _contrasts(effect)]
    for setting in settings:
        summarise = partial(_effect_sums, predictor, effects, ranges, setting)
        if setting.keys() >= set(design.formula.inputs):
            sums, weight, beyond, steps = summarise(Piece(Chunk(0, 1, {})))
        else:
            sums, weight, beyond, steps = rows().sample.reduce(summarise)
        table, remarks = _effects_table(predictor, parameters, effects, sums / weight, alpha)
        notes += remarks + extrapolation_notes(beyond) + _step_notes(steps)
        shown_at = {f"at_{name}": value for name, value in setting.items() if len(settings) > 1}
        tables.append(
            table.assign(**shown_at, contrast=contrasts * len(predictor.response.columns or [0]))
        )
    return pd.concat(tables, ignore_index=True), list(dict.fromkeys(notes))


def _effects_of(design: Design) -> tuple[list[Slope | LevelChange], list[Note]]:
    """The effects that the formula has, in its order, and a warning for variables without one."""
    formula = design.formula
    direct: dict[str, LevelChange] = {}
    labelled = {n: f for n, f in design.factors.items() if isinstance(f, Categorical)}
    for name, factor in labelled.items():
        node = formula.factors[name]
        if (inner := node.arguments[0] if node.kind == "C" else node).kind == "column":
            # If no other factor reads the variable, new codes spare evaluating the formula.
            readers = sum(
                inner.name in formula.factors[n].named("column")
                for n in (*design.factors, *formula.offsets)
            )
            direct.setdefault(
                inner.name, _level_change(name, inner.name if readers > 1 else None, factor)
            )
    effects: dict[Any, Slope | LevelChange] = {}
    covered: set[str] = set()
    for name in formula.predictors:
        columns = formula.factors[name].named("column")
        for column in columns:
            if column in direct:
                effects.setdefault(column, direct[column])
            elif name not in labelled and design.kinds[column] == "number":
                effects.setdefault(column, Slope(column))
            elif name not in labelled and design.kinds[column] == "bool":
                effects.setdefault(column, LevelChange(column, column, (False, True), 0))
        if name in labelled and not direct.keys() >= set(columns):
            effects[(name,)] = _level_change(name, None, labelled[name])
            covered.update(columns)
    # Moving such a variable would move the groups' effects too, and those have no errors.
    absorbed = set(formula.group_columns) if formula.absorbs else set()
    effects = {key: effect for key, effect in effects.items() if key not in absorbed}
    covered |= absorbed
    without_effect = [
        name for name in formula.variables if name not in effects and name not in covered
    ]
    text = (
        f"There is no effect of {listed(without_effect)}, which is neither a number nor a "
        "factor here."
    )
    return list(effects.values()), [Note(DataWarning, text)] if without_effect else []


def _effect_sums(
    predictor: Predictor,
    effects: Sequence[Slope | LevelChange],
    ranges: Mapping[str, Span],
    at: Mapping[str, Any],
    piece: Piece,
) -> _Sums:
    """A piece's weighted effects, its weight, its rows beyond each spline, and any step factors.

    The effects are shaped (effects, classes, 1 + coefficients): each value, then its gradient.
    """
    starts = range(0, piece.size, PART_ROWS)
    parts = [np.arange(start, min(start + PART_ROWS, piece.size)) for start in starts]

    def of_part(rows: Ints) -> _Sums:
        part = set_to(piece.take(rows).compact(), at)
        encoded = predictor.design.encode(part, strict=False)
        if encoded.unseen is not None and encoded.unseen.any():
            raise DataError(f"at={dict(at)!r} gives a factor a level that the fit never saw.")
        weights = np.ones(part.size) if part.weights is None else part.weights
        batch, sums = encoded.batch(slice(None)), []
        linear = predictor.of_batch(batch)
        for effect in effects:
            if isinstance(effect, Slope):
                span = ranges.get(effect.variable)
                slope = slope_batch(predictor.design, encoded, effect.variable, span)
                sums.append(_slope_sums(predictor, batch, linear, slope, weights))
            else:
                sums.extend(_level_change_sums(predictor, effect, encoded, weights))
        slopes = [e.variable for e in effects if isinstance(e, Slope) and e.variable in ranges]
        steps = (step_factors(predictor.design, part, name, ranges[name]) for name in slopes)
        return np.array(sums), float(weights.sum()), dict(encoded.beyond), frozenset().union(*steps)

    return reduce(merge, in_threads(of_part, parts))


def _effects_table(
    predictor: Predictor,
    parameters: Parameters,
    effects: Sequence[Slope | LevelChange],
    means: Floats,
    alpha: float,
) -> tuple[pd.DataFrame, list[Note]]:
    """The mean effects in the form of `tidy`."""
    terms = [term for effect in effects for term in _names(effect)]
    labels, response = pd.DataFrame({"term": terms}), predictor.response
    if response.columns:
        index = pd.MultiIndex.from_product([class_index(response.classes), terms])
        labels = index.to_frame(index=False, name=["class", "term"])
    if not terms:
        return estimates_table(labels, np.empty(0)), []
    stacked = means.swapaxes(0, 1).reshape(len(labels), -1)
    values, gradients = stacked[:, 0], stacked[:, 1:]
    known, covariance = parameters.estimable(gradients), parameters.covariance
    roots = gradients @ covariance.root
    errors = np.where(known, covariance.errors(roots), np.nan)
    notes = []
    if parameters.diverging.any():
        errors[:] = np.nan
        notes.append(Note(SeparationWarning, "Under separation, effects have no standard errors."))
    elif predictor.design.formula.absorbs and not predictor.family.quadratic:
        errors[:] = np.nan
        text = "These effects depend on the absorbed factors, and so have no standard errors."
        notes.append(Note(DataWarning, text))
    if not known.all():
        unknown = listed(labels["term"][~known].unique())
        text = f"Aliasing leaves the effect of {unknown} not estimable."
        notes.append(Note(CollinearityWarning, text))
    values = np.where(known, values, np.nan)
    return estimates_table(labels, values, errors, covariance.along(roots), alpha), notes


def _level_change(name: str, variable: str | None, factor: Categorical) -> LevelChange:
    return LevelChange(name, variable, factor.levels, factor.reduced.reference or 0)


def _names(effect: Slope | LevelChange) -> list[str]:
    if isinstance(effect, Slope):
        return [effect.variable]
    others = (level for code, level in enumerate(effect.levels) if code != effect.reference)
    return [f"{effect.factor}[T.{level_text(level)}]" for level in others]


def _contrasts(effect: Slope | LevelChange) -> list[str]:
    """What each row of the effect is: a slope, or a difference between two levels."""
    if isinstance(effect, Slope):
        return ["dY/dX"]
    texts = list(map(level_text, effect.levels))
    reference = texts.pop(effect.reference)
    return [f"{text} - {reference}" for text in texts]


def _step_notes(steps: frozenset[tuple[str, str]]) -> list[Note]:
    text = (
        "{0} changes only in steps, so the slope of {1} leaves it out. Make it a column of its "
        "own, or wrap it in C() for the effect of each step."
    )
    return [Note(DataWarning, text.format(*pair)) for pair in sorted(steps)]


def _level_change_sums(
    predictor: Predictor, effect: LevelChange, encoded: Encoded, weights: Floats
) -> Iterator[Floats]:
    design, piece = predictor.design, encoded.piece

    def at_level(code: int) -> Floats:
        if effect.variable is None:
            moved = encoded.with_codes({effect.factor: np.full(piece.size, code)})
        else:
            moved = design.encode(set_to(piece, {effect.variable: effect.levels[code]}))
        return _level_sums(predictor, moved.batch(slice(None)), weights)

    reference = at_level(effect.reference)
    yield from (at_level(c) - reference for c in range(len(effect.levels)) if c != effect.reference)


def _level_sums(predictor: Predictor, batch: Batch, weights: Floats) -> Floats:
    family, linear = predictor.family, predictor.of_batch(batch)
    gradients = _gradients(predictor, batch.x, family.mean_gradient(linear) * weights)
    return np.column_stack([family.mean(linear) @ weights, gradients])


def _slope_sums(
    predictor: Predictor, batch: Batch, linear: Floats, slope: Batch, weights: Floats
) -> Floats:
    """By the chain rule. The coefficients move both the linear predictor and its slope."""
    family, direction = predictor.family, slope.linear(predictor.raw)
    gradient = family.mean_gradient(linear) * weights
    gradient[:, family.outputs :] = 0  # the ancillary parameters do not move that slope
    gradients = _gradients(predictor, slope.x, gradient)
    if not family.quadratic:
        gradients += _gradients(
            predictor, batch.x, family.mean_hessian(linear, direction) * weights
        )
    return np.column_stack([(gradient * direction).sum(axis=(1, 2)), gradients])


def _gradients(predictor: Predictor, block: Block, values: Floats) -> Floats:
    """Σ value × row for each class and output, and Σ value for each ancillary parameter.

    It is shaped (classes, parameters).
    """
    own, ancillary = np.split(values, [predictor.family.outputs], axis=1)
    cross = predictor.design.layout.coding.contrasts.T @ block.cross(own.reshape(-1, block.rows))
    return np.hstack([cross.T.reshape(len(values), -1), ancillary.sum(axis=2)])
