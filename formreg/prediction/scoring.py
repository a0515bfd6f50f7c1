"""Score a predictor on rows whose response is known."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from formreg.data.sample import Piece, Sample, no_rows
from formreg.design.design import Design, extrapolation_notes
from formreg.design.evaluation import Evaluator
from formreg.design.learning import lost_rows
from formreg.design.response import Response
from formreg.errors import DataError, Note
from formreg.metrics import sums
from formreg.metrics.sums import Agreement, Scores
from formreg.numerics.arrays import Array, Floats, Ints, Mask, weighted
from formreg.numerics.passes import Summary
from formreg.numerics.sketch import Sketch
from formreg.prediction.new_rows import NewRows, undetermined_notes
from formreg.prediction.predictor import Predictor, chosen_classes, event_code


class Forecast(NamedTuple):
    """Rows with their outcome and its prediction, as (1, rows) or (classes, rows) arrays."""

    actual: Floats
    expected: Floats
    surprises: Floats  # each row's negative log-likelihood
    scorable: Mask

    @classmethod
    def blank(cls, design: Design, piece: Piece) -> Forecast:
        shape = (max(len(design.response.classes), 1), piece.size)
        nothing = np.full(shape, np.nan)
        return cls(nothing, nothing.copy(), nothing[0].copy(), np.zeros(piece.size, bool))

    def take(self, rows: Ints | Mask) -> Forecast:
        return Forecast(*(values[..., rows] for values in self))


def response_values(design: Design, piece: Piece) -> Array:
    """The response of rows that the design was learned on."""
    name, formula = design.response.name, design.formula
    found = Evaluator(piece, formula.env, design.states).factor(name, formula.factors[name])
    return design.response.values(found)[0]


def forecast_of(predictor: Predictor, linear: Floats, y: Array, response: Response) -> Forecast:
    """The forecast of a response. A class that the predictor lacks has no chance and no score."""
    expected = predictor.expected(linear)
    if not response.classes:
        surprises = gaussian_surprises(y - expected[0], predictor.variance)
        return Forecast(y[None], expected, surprises, np.ones(len(y), bool))
    shares = response.indicators(y)
    known = [response.classes.index(label) for label in predictor.response.classes]
    surprises = np.full(len(y), np.nan)
    if predictor.probabilistic:
        surprises = sums.surprises(shares[known], predictor.log_chances(linear))
    everywhere = np.zeros(shares.shape)
    everywhere[known] = expected
    return Forecast(shares, everywhere, surprises, shares[known].sum(axis=0) > 0)


def gaussian_surprises(misses: Floats, variance: float | Floats) -> Floats:
    """The negative log-density of each residual."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray((np.log(2 * np.pi * variance) + misses**2 / variance) / 2)


def over_forecasts(
    predictor: Predictor, sample: Sample, summarise: Callable[[Forecast, Floats | None], Summary]
) -> tuple[Summary, list[Note]]:
    """Merge the summaries of a sample's forecasts and weights, with warnings about its rows."""
    tally, found = sample.survey(partial(_of_piece, predictor, summarise))
    if found is None:
        raise no_rows(tally)
    summary, beyond, undetermined = found
    if summary is None:
        raise DataError(undetermined_notes(undetermined)[0].text)
    return summary, lost_rows(tally) + extrapolation_notes(beyond) + undetermined_notes(
        undetermined
    )


def scores_of(
    response: Response, exact: bool, forecast: Forecast, weights: Floats | None
) -> Scores:
    """The sums behind the metrics. Unless `exact`, those for the AUC take bounded memory."""
    actual, expected = _scored(response, forecast)
    agreement = Agreement.of(actual, expected, weights)
    surprise = float(weighted(forecast.surprises, weights).sum())
    if not response.classes:
        return Scores(agreement, surprise)
    hits = float(weighted(_hits(response, forecast), weights).sum())
    ranked = sums.rankings(actual, expected if exact else _opened(expected), weights, exact)
    return Scores(agreement, surprise, hits, ranked)


def rankings_of(
    response: Response, exact: bool, forecast: Forecast, weights: Floats | None
) -> tuple[Sketch, ...]:
    """The weight outside and inside each scored class, at each of its predictions."""
    return sums.rankings(*_scored(response, forecast), weights, exact)


def _opened(scores: Floats) -> Floats:
    """The same order, with the probabilities near 1 spread out, as floats spread those near 0."""
    near_one = 0.25 / np.maximum(1 - scores, 2.0**-54) * np.maximum(scores, 1)
    return np.where(scores > 0.5, near_one, scores)


def row_metrics(response: Response, forecast: Forecast) -> dict[str, Floats]:
    """The metrics of each row on its own. Those that need several rows are NaN."""
    misses = np.subtract(*_scored(response, forecast))
    values = {"rmse": np.sqrt((misses**2).mean(axis=0)), "mae": np.abs(misses).mean(axis=0)}
    values |= {"r2": np.nan, "r2_corr": np.nan, "cross_entropy": forecast.surprises}
    if response.classes:
        hits = _hits(response, forecast)
        values |= {"accuracy": hits, "zero_one_loss": 1 - hits}
        values |= {"brier": (misses**2).sum(axis=0), "auc": np.nan}
    return {name: np.where(forecast.scorable, value, np.nan) for name, value in values.items()}


def confusion(
    response: Response, threshold: float, forecast: Forecast, weights: Floats | None
) -> Floats:
    """The weight of each actual class (rows) in each predicted class (columns)."""
    chosen = chosen_classes(response, forecast.expected, threshold)
    shares = weighted(forecast.actual, weights)
    return np.array([np.bincount(chosen, share, len(shares)) for share in shares])


def _scored(response: Response, forecast: Forecast) -> tuple[Floats, Floats]:
    """Two classes are scored on the event's column."""
    columns = [event_code(response)] if len(response.classes) == 2 else slice(None)
    return forecast.actual[columns], forecast.expected[columns]


def _hits(response: Response, forecast: Forecast) -> Floats:
    return sums.hits(forecast.actual, chosen_classes(response, forecast.expected))


def _of_piece(
    predictor: Predictor, summarise: Callable[[Forecast, Floats | None], Summary], piece: Piece
) -> tuple[Summary | None, dict[str, int], int]:
    rows = NewRows.of_piece(predictor, piece, strict=True, with_response=True)
    assert rows.encoded is not None and rows.encoded.y is not None
    linear = predictor.linear(rows.encoded)
    forecast, usable = forecast_of(predictor, linear, rows.encoded.y, predictor.response), piece
    if (unusable := rows.unusable) is not None:
        forecast, usable = forecast.take(~unusable), piece.take(~unusable)
    summary = summarise(forecast, usable.weights) if usable.size else None
    return summary, dict(rows.encoded.beyond), piece.size - usable.size
