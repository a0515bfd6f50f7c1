"""Draw new responses from a fitted distribution."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, counted
from formreg.data.sample import Piece
from formreg.design.design import Design
from formreg.design.response import Response
from formreg.design.rows import DesignRows
from formreg.families.distribution import is_whole
from formreg.families.family import Family
from formreg.numerics.arrays import Array, Floats, weighted
from formreg.prediction.predictor import Predictor, class_index


def has_distribution(predictor: Predictor) -> bool:
    """Whether the model says how the response is distributed, and not only where its centre is."""
    family, response = predictor.family, predictor.response
    draws = type(family).draw_at is not Family.draw_at and getattr(family, "has_likelihood", True)
    no_trials = response.kind == "shares" and not (response.trials or response.with_trials)
    return draws and not no_trials and not predictor.design.formula.instruments


def at_scale(predictor: Predictor, scale: float) -> Predictor:
    """The predictor whose family has this dispersion at a weight of 1, if it estimates one."""
    family: Any = predictor.family
    if not family.estimates_scale:
        return predictor
    return replace(predictor, family=replace(family, dispersion=scale))


def trials_of(design: Design, piece: Piece) -> Floats:
    """Each row's trials, or else its precision. A row that has a class is a single trial."""
    if design.formula.trials:
        return design.formula.trials(piece)
    single = design.response.kind == "event"
    return weighted(np.ones(piece.size), None if single else piece.precisions)


def simulated(
    rows: DesignRows, predictors: Iterable[Predictor], rng: np.random.Generator, precise: bool
) -> pd.DataFrame:
    """A column of new responses from each predictor, with a row for each copy of a row.

    Unless `precise`, the weights are a sample's, and say nothing of a response's variance.
    """
    encoded, response = rows.encoded("simulate()"), rows.design.response
    piece, copies = encoded.piece, np.arange(rows.size)
    if piece.counts is not None:
        copies = copies.repeat(piece.counts.astype(np.intp))
    trials = trials_of(rows.design, piece if precise else replace(piece, precisions=None))
    if response.kind == "shares":
        trials = _whole(trials_of(rows.design, piece))
    columns = (
        _as_given(response, own.family.draw_at(rng, own.linear(encoded)[:, copies], trials[copies]))
        for own in predictors
    )
    return pd.DataFrame(dict(enumerate(columns))).set_axis(rows.sample.index("")[copies])


def _whole(trials: Floats) -> Floats:
    if broken := int((~is_whole(trials)).sum()):
        raise DataError(
            f"simulate() needs whole numbers of trials, which fails in {counted(broken, 'row')}."
        )
    return np.round(trials)


def _as_given(response: Response, values: Array) -> Any:
    """Undo the coding of the response, so that the same formula can fit the new values."""
    if response.kind in ("numbers", "shares"):
        return 1 - values if response.kind == "shares" and response.base else values
    if response.kind == "event":
        values = np.where(values, response.event, response.base)
    classes = class_index(response.classes)
    if response.ordered:
        return pd.Categorical.from_codes(values, classes, ordered=True)
    return classes.take(values)
