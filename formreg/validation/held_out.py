"""Predict each row from a model that never saw it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from formreg.base import progress
from formreg.base.errors import FormregError, Note
from formreg.data.lockstep import in_lockstep
from formreg.data.sample import Piece, Sample
from formreg.data.units import Units
from formreg.design.design import Design
from formreg.design.rows import DesignRows
from formreg.families.family import Family
from formreg.numerics.arrays import Ints, Mask
from formreg.numerics.risk_sets.timeline import STRATUM
from formreg.prediction.new_rows import NewRows
from formreg.prediction.outputs import within_sets
from formreg.prediction.predictor import Predictor
from formreg.prediction.risks import Sampling
from formreg.prediction.scoring import Forecast, forecast_of
from formreg.validation.folds import Assign, Folds

Forecaster = Callable[[Piece], Forecast]


@dataclass(frozen=True)
class Shortcut:
    """What is known without refitting: some folds' predictors, or forecasts for their rows.

    `remaining` has the folds that must still be refitted.
    """

    predictors: Mapping[int, Predictor]
    remaining: Ints
    forecaster: Forecaster | None = None


@dataclass(frozen=True)
class Candidate:
    """A model to cross-validate: its rows, and a function that refits it to some of them.

    `units` takes a purpose, any `groups=` and some rows' places, and gives those rows' units.
    """

    rows: DesignRows
    family: Family
    refit: Callable[[Sample], tuple[Predictor, tuple[Note, ...]]]
    units: Callable[[str, Any, Ints], Units]
    shortcut: Callable[[DesignRows, Folds], Shortcut | None] | None = None
    whose: str = ""  # names the model in messages, as in " for 'small'"
    sampling: Sampling = field(default_factory=Sampling)


def held_out_forecaster(candidate: Candidate, folds: Folds) -> tuple[Forecaster, list[Note]]:
    """Fit every training set, and return a function that gives a piece's held-out forecasts.

    The notes are the first warning of each category from each fit.
    """
    rows = candidate.rows
    notes: list[Note] = []
    known = candidate.shortcut(rows, folds) if candidate.shortcut else None
    known = known or Shortcut({}, np.arange(len(folds)))
    predictors = dict(known.predictors)
    remaining = known.remaining.tolist()
    jobs = [partial(_refit, candidate, folds, fold) for fold in remaining]
    for fold, (predictor, fit_notes) in zip(remaining, in_lockstep(rows.sample, jobs), strict=True):
        predictors[fold] = predictor
        notes += {note.category: note for note in reversed(fit_notes)}.values()
    return partial(_forecast, rows.design, folds.assign, predictors, known.forecaster), notes


def _refit(
    candidate: Candidate, folds: Folds, fold: int, sample: Sample
) -> tuple[Predictor, tuple[Note, ...]]:
    progress.begin_stage(f"fold {fold + 1} of {len(folds)}")
    try:
        return candidate.refit(folds.training(sample, fold))
    except FormregError as error:
        label = folds.labels.tolist()[fold]
        raise type(error)(
            f"The training rows of fold {label!r} cannot be fitted{candidate.whose}. {error}"
        ) from error


def rows_by_fold(folds: Ints, wanted: Mask) -> dict[int, Ints]:
    """The indices of the wanted rows, for each fold that has any."""
    rows = np.flatnonzero(wanted)
    rows = rows[np.argsort(folds[rows], kind="stable")]
    present, starts = np.unique(folds[rows], return_index=True)
    return dict(zip(present.tolist(), np.split(rows, starts[1:]), strict=False))


def _forecast(
    design: Design,
    assign: Assign,
    predictors: Mapping[int, Predictor],
    shortcut: Forecaster | None,
    piece: Piece,
) -> Forecast:
    folds = assign(piece)
    whole = shortcut(piece) if shortcut else Forecast.blank(design, piece)
    for fold, rows in rows_by_fold(folds, np.isin(folds, list(predictors))).items():
        whole.put(rows, _fold_forecast(design, predictors[fold], piece.take(rows)))
    return whole


def _fold_forecast(design: Design, predictor: Predictor, piece: Piece) -> Forecast:
    """One fold's forecast, over all the classes even if its training rows lack some."""
    rows = NewRows.of_piece(predictor, piece, strict=False, with_response=False)
    assert rows.encoded is not None
    linear = predictor.linear(rows.encoded)
    own = design if design.response.classes else predictor.design
    y = own.response_of(piece, own.evaluator(piece))[0]
    forecast = forecast_of(predictor, linear, y, design.response)
    if rows.unusable is not None:
        forecast.mean[:, rows.unusable] = np.nan
        forecast.scorable[rows.unusable] = False
    if design.response.kind == "sets":
        known = np.where(forecast.scorable, linear[0], np.nan)
        forecast.mean[0] = within_sets(known, y[:, STRATUM], piece.counts)
    return forecast
