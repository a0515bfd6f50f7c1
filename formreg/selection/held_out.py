"""Predict each row from a model that never saw it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from formreg import progress
from formreg.data.sample import Piece, Sample
from formreg.design.design import Design
from formreg.design.rows import Rows
from formreg.errors import DataError, Note
from formreg.numerics.arrays import Ints
from formreg.prediction.new_rows import NewRows
from formreg.prediction.predictor import Predictor
from formreg.prediction.scoring import Forecast, forecast_of, response_values
from formreg.selection.folds import Assign, Folds

Forecaster = Callable[[Piece], Forecast]


@dataclass(frozen=True)
class Shortcut:
    """What is known without refitting: some folds' predictors, or forecasts for their rows."""

    predictors: Mapping[int, Predictor]
    remaining: Ints
    forecaster: Forecaster | None = None


@dataclass(frozen=True)
class Contender:
    """A fit's rows, with the means to fit the same model to some of them."""

    rows: Rows
    refit: Callable[[Sample], tuple[Predictor, tuple[Note, ...]]]
    shortcut: Callable[[Rows, Folds], Shortcut | None] | None = None


def held_out_forecaster(contender: Contender, folds: Folds) -> tuple[Forecaster, list[Note]]:
    """Fit every training set. Gives the forecasts for any piece, and the fits' warnings."""
    rows = contender.rows
    notes: list[Note] = []
    known = contender.shortcut(rows, folds) if contender.shortcut else None
    known = known or Shortcut({}, np.arange(len(folds)))
    predictors = dict(known.predictors)
    for fold in known.remaining.tolist():
        progress.begin_stage(f"fold {fold + 1} of {len(folds)}")
        try:
            predictors[fold], remarks = contender.refit(folds.training(rows.sample, fold))
        except DataError as error:
            raise DataError(
                f"The training rows of fold {fold} cannot be fitted. {error}"
            ) from error
        notes += remarks
    return partial(_forecast, rows.design, folds.assign, predictors, known.forecaster), notes


def _forecast(
    design: Design,
    assign: Assign,
    predictors: Mapping[int, Predictor],
    shortcut: Forecaster | None,
    piece: Piece,
) -> Forecast:
    folds = assign(piece)
    whole = shortcut(piece) if shortcut else Forecast.blank(design, piece)
    for fold, predictor in predictors.items():
        if len(rows := np.flatnonzero(folds == fold)):
            part = _fold_forecast(design, predictor, piece.take(rows))
            for target, values in zip(whole, part, strict=True):
                target[..., rows] = values
    return whole


def _fold_forecast(design: Design, predictor: Predictor, piece: Piece) -> Forecast:
    """One fold's forecast in the whole fit's classes, of which its training rows may lack some."""
    rows = NewRows.of_piece(predictor, piece, strict=False, with_response=False)
    assert rows.encoded is not None
    linear = predictor.linear(rows.encoded)
    classes = design.response.classes
    y = response_values(design if classes else predictor.design, piece)
    forecast = forecast_of(predictor, linear, y, design.response)
    if rows.unusable is not None:
        forecast.expected[:, rows.unusable] = np.nan
        forecast.scorable[rows.unusable] = False
    return forecast
