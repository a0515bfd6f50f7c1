"""Score a predictor on rows whose response is known."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from formreg.data.sample import Piece, Sample, no_rows
from formreg.design.design import extrapolation_notes
from formreg.design.learning import lost_rows
from formreg.errors import DataError, Note
from formreg.metrics import sums
from formreg.metrics.sums import Agreement, Scores
from formreg.numerics.arrays import Array, Floats, Mask, weighted
from formreg.numerics.passes import Summary
from formreg.prediction.new_rows import NewRows, undetermined_notes
from formreg.prediction.predictor import Predictor, chosen_classes, event_code


class Outcomes(NamedTuple):
    """Rows with their response and their linear predictor."""

    y: Array
    linear: Floats
    weights: Floats | None

    def take(self, rows: Mask) -> Outcomes:
        weights = None if self.weights is None else self.weights[rows]
        return Outcomes(self.y[rows], self.linear[:, rows], weights)


def outcomes_of(predictor: Predictor, rows: NewRows) -> Outcomes:
    """The outcomes of all the encoded rows, usable or not."""
    assert rows.encoded is not None and rows.encoded.y is not None
    return Outcomes(rows.encoded.y, predictor.linear(rows.encoded), rows.encoded.piece.weights)


def over_outcomes(
    predictor: Predictor, sample: Sample, summarise: Callable[[Outcomes], Summary]
) -> tuple[Summary, list[Note]]:
    """Merge the summaries of a sample's outcomes, with warnings about its rows."""
    tally, found = sample.survey(partial(_of_piece, predictor, summarise))
    if found is None:
        raise no_rows(tally)
    summary, beyond, undetermined = found
    if summary is None:
        raise DataError(undetermined_notes(undetermined)[0].text)
    return summary, lost_rows(tally) + extrapolation_notes(beyond) + undetermined_notes(
        undetermined
    )


def scores_of(predictor: Predictor, exact: bool, outcomes: Outcomes) -> Scores:
    """The sums behind the metrics. Unless `exact`, those for the AUC take bounded memory."""
    (y, linear, weights), response = outcomes, predictor.response
    if response.kind == "numbers":
        return regression_scores(y, linear[0], weights, predictor.variance)
    shares, expected = response.indicators(y), predictor.expected(linear)
    scored = [event_code(response)] if len(shares) == 2 else slice(None)
    probabilistic = predictor.probabilistic
    return Scores(
        Agreement.of(shares[scored], expected[scored], weights),
        sums.surprise(shares, predictor.log_chances(linear), weights) if probabilistic else np.nan,
        sums.hits(shares, chosen_classes(response, expected), weights),
        sums.rankings(shares[scored], expected[scored], weights, exact),
    )


def regression_scores(
    y: Floats, means: Floats, weights: Floats | None, variance: float | Floats
) -> Scores:
    """A regression's scores. Its cross-entropy is Gaussian, with the training variance."""
    with np.errstate(divide="ignore", invalid="ignore"):
        surprises = (np.log(2 * np.pi * variance) + (y - means) ** 2 / variance) / 2
    return Scores(Agreement.of(y[None], means[None], weights), weighted(surprises, weights).sum())


def confusion(predictor: Predictor, threshold: float, outcomes: Outcomes) -> Floats:
    """The weight of each actual class (rows) in each predicted class (columns)."""
    response = predictor.response
    chosen = chosen_classes(response, predictor.expected(outcomes.linear), threshold)
    shares = weighted(response.indicators(outcomes.y), outcomes.weights)
    return np.array([np.bincount(chosen, share, len(shares)) for share in shares])


def _of_piece(
    predictor: Predictor, summarise: Callable[[Outcomes], Summary], piece: Piece
) -> tuple[Summary | None, dict[str, int], int]:
    rows = NewRows.of_piece(predictor, piece, strict=True, with_response=True)
    assert rows.encoded is not None
    outcomes, unusable = outcomes_of(predictor, rows), rows.unusable
    if unusable is not None:
        outcomes = outcomes.take(~unusable)
    summary = summarise(outcomes) if len(outcomes.y) else None
    return summary, dict(rows.encoded.beyond), piece.size - len(outcomes.y)
