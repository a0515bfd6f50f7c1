"""Score a predictor on rows whose response is known."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from formreg.base import progress
from formreg.base.errors import DataError, Note
from formreg.data.gaps import lost_rows
from formreg.data.sample import Piece, Sample, no_rows
from formreg.design.design import Design
from formreg.design.response import Response
from formreg.metrics import sums
from formreg.metrics.sums import Agreement, Scores
from formreg.metrics.times import TimeScores
from formreg.numerics.arrays import Array, Floats, Ints, Mask, weighted
from formreg.numerics.rows import Summary
from formreg.numerics.sketch import Sketch
from formreg.prediction.new_rows import NewRows, WarningCounts
from formreg.prediction.predictor import Predictor, chosen_classes


class Forecast(NamedTuple):
    """Rows with their observed and their predicted values, both in the shape of predictions.

    For times, `actual` has the response's four columns, and then what ranks the rows by risk.
    """

    actual: Floats
    mean: Floats
    losses: dict[str, Floats]  # each row's value of the family's own metrics
    scorable: Mask

    @classmethod
    def blank(cls, design: Design, piece: Piece) -> Forecast:
        nothing = np.full((len(design.response.columns or [0]), piece.size), np.nan)
        actual = np.full((5, piece.size), np.nan) if design.response.timed else nothing.copy()
        return cls(actual, nothing, {}, np.zeros(piece.size, bool))

    def take(self, rows: Ints | Mask) -> Forecast:
        losses = {name: values[rows] for name, values in self.losses.items()}
        return Forecast(self.actual[:, rows], self.mean[:, rows], losses, self.scorable[rows])

    def put(self, rows: Ints, part: Forecast) -> None:
        """Write the forecast of some rows into this one."""
        self.actual[:, rows], self.mean[:, rows] = part.actual, part.mean
        self.scorable[rows] = part.scorable
        for name, values in part.losses.items():
            self.losses.setdefault(name, np.full(len(self.scorable), np.nan))[rows] = values


def response_values(design: Design, piece: Piece) -> Array:
    """The response of rows that the design was learned on, without any trials."""
    y = design.response_of(piece, design.evaluator(piece))[0]
    return y[:, 0] if design.response.with_trials else y


def forecast_of(predictor: Predictor, linear: Floats, y: Array, response: Response) -> Forecast:
    """The forecast of a response, of whose classes the predictor may lack some."""
    family, own, actual = predictor.family, predictor.response, response.observed(y)
    mean, scorable = family.mean(linear), np.ones(len(y), bool)
    if response.timed:
        actual = np.vstack([y.T, -linear if family.ratio_name == "time" else linear])
    if own.classes != response.classes:
        # A class that the training rows lack gets a probability of zero, and its rows no score.
        known = [response.classes.index(label) for label in own.classes]
        partial_mean, mean = own.by_class(mean), np.zeros(actual.shape)
        mean[known], scorable = partial_mean, actual[known].sum(axis=0) > 0
        y = actual[known[own.event]] if own.binary else actual[known].argmax(axis=0)
    return Forecast(actual, mean, family.losses(linear, y), scorable)


def over_forecasts(
    predictor: Predictor, sample: Sample, summarise: Callable[[Forecast, Floats | None], Summary]
) -> tuple[Summary, list[Note]]:
    """Merge the summaries of a sample's forecasts and weights, with warnings about its rows."""
    tally, found = sample.survey(partial(_of_piece, predictor, summarise))
    if found is None:
        raise no_rows(tally)
    summary, beyond, undetermined = found
    if summary is None:
        raise DataError(WarningCounts({}, undetermined).notes()[0].text)
    return summary, lost_rows(tally) + WarningCounts(beyond, undetermined).notes()


def scores_of(
    response: Response, exact: bool, forecast: Forecast, weights: Floats | None
) -> Scores:
    """The sums behind the metrics. Unless `exact`, those for the AUC take bounded memory."""
    actual, mean = scored(response, forecast)
    agreement = Agreement.of(actual, mean, weights)
    losses = {name: float(weighted(v, weights).sum()) for name, v in forecast.losses.items()}
    if not response.classes:
        return Scores(agreement, losses)
    if response.trials:
        losses["brier"] = float(weighted(_brier_of_trials(forecast), weights).sum())
    hits = float(weighted(_hits(response, forecast), weights).sum())
    ranked = sums.rankings(actual, mean if exact else spread_near_one(mean), weights, exact)
    return Scores(agreement, losses, hits, ranked)


def time_scores(response: Response, forecast: Forecast, piece: Piece) -> TimeScores:
    """The same for times, whose rows are compared with each other."""
    y, weights = forecast.actual[:-1].T, (piece.counts, piece.weights)
    return TimeScores.of(y, forecast.actual[-1], forecast.losses, weights, response.kind == "sets")


def rankings_of(
    response: Response, exact: bool, forecast: Forecast, weights: Floats | None
) -> tuple[Sketch, ...]:
    """The weight outside and inside each scored class, at each of its predictions."""
    return sums.rankings(*scored(response, forecast), weights, exact)


def spread_near_one(scores: Floats) -> Floats:
    """The same order, with the probabilities near 1 spread out, as floats spread those near 0."""
    near_one = 0.25 / np.maximum(1 - scores, 2.0**-54) * np.maximum(scores, 1)
    return np.where(scores > 0.5, near_one, scores)


def row_metrics(response: Response, forecast: Forecast) -> dict[str, Floats]:
    """The metrics of each row on its own. Those that need several rows are NaN."""
    residuals = np.subtract(*scored(response, forecast))
    values = {"rmse": np.sqrt((residuals**2).mean(axis=0)), "mae": np.abs(residuals).mean(axis=0)}
    values |= {"r2": np.nan, "r2_corr": np.nan, "cross_entropy": forecast.losses["cross_entropy"]}
    if response.classes:
        hits = _hits(response, forecast)
        values |= {"accuracy": hits, "zero_one_loss": 1 - hits}
        values |= {"brier": (residuals**2).sum(axis=0), "auc": np.nan}
    values |= forecast.losses | ({"brier": _brier_of_trials(forecast)} if response.trials else {})
    return {name: np.where(forecast.scorable, value, np.nan) for name, value in values.items()}


def confusion(
    response: Response, threshold: float, forecast: Forecast, weights: Floats | None
) -> Floats:
    """The weight of each actual class (rows) in each predicted class (columns)."""
    chosen = chosen_classes(response, forecast.mean, threshold)
    shares = weighted(response.by_class(forecast.actual), weights)
    return np.array([np.bincount(chosen, share, len(shares)) for share in shares])


def scored(response: Response, forecast: Forecast) -> tuple[Floats, Floats]:
    """Two classes are scored on the event's column."""
    columns = [response.event] if len(forecast.mean) == 2 else slice(None)
    return forecast.actual[columns], forecast.mean[columns]


def _hits(response: Response, forecast: Forecast) -> Floats:
    return sums.hits(response.by_class(forecast.actual), chosen_classes(response, forecast.mean))


def _brier_of_trials(forecast: Forecast) -> Floats:
    """The mean squared error of the single 0/1 trials behind each proportion."""
    share, probability = forecast.actual[0], forecast.mean[0]
    return np.asarray(share * (1 - probability) ** 2 + (1 - share) * probability**2)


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


def score(predictor: Predictor, sample: Sample) -> tuple[dict[str, float], list[Note]]:
    """The metrics of a sample, with any warnings about its rows."""
    if predictor.response.timed:
        return _score_times(predictor, sample)
    summarise = partial(scores_of, predictor.response, sample.in_memory)
    with progress.showing("metrics"):
        scores, notes = over_forecasts(predictor, sample, summarise)
    return scores.metrics(), notes


def _score_times(predictor: Predictor, sample: Sample) -> tuple[dict[str, float], list[Note]]:
    tally, piece = sample.tally(), sample.piece("The concordance")
    if not piece.size:
        raise no_rows(tally)
    rows = NewRows.of_piece(predictor, piece, strict=True, with_response=True)
    assert rows.encoded is not None and rows.encoded.y is not None
    linear, response = predictor.linear(rows.encoded), predictor.response
    forecast = forecast_of(predictor, linear, rows.encoded.y, response)
    if (unusable := rows.unusable) is not None:
        forecast, piece = forecast.take(~unusable), piece.take(~unusable)
    if not piece.size:
        raise DataError(rows.notes()[0].text)
    return time_scores(response, forecast, piece).metrics(), lost_rows(tally) + rows.notes()
