"""Cross-validate one or several models on the same folds, and tabulate the scores."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, DataWarning, Note, UnavailableError, check_count, counted
from formreg.data.aligning import reduce_together
from formreg.data.sample import Piece
from formreg.design.response import Response
from formreg.metrics.events import mark_event, mark_of
from formreg.metrics.sums import Scores, mean_or_nan, within_r2_corr
from formreg.numerics.arrays import Floats, Ints, Mask
from formreg.numerics.merging import merge
from formreg.numerics.sketch import Sketch
from formreg.prediction.predictor import labelled_predictions
from formreg.prediction.risks import INTERVAL, HeldOut, Risks, of_forecast, units_or_cause
from formreg.prediction.scoring import Forecast, row_metrics, scores_of, time_scores
from formreg.render.plots.canvas import show
from formreg.render.plots.classifier import (
    USUAL_BINS,
    CalibrationPlot,
    RocPlot,
    named_rankings,
    one_class,
)
from formreg.render.plots.decision import DecisionPlot
from formreg.validation.copies import joined
from formreg.validation.folds import Assign, Folds, make_folds, with_groups
from formreg.validation.held_out import Candidate, Forecaster, held_out_forecaster, rows_by_fold

POOLED = "On the held-out rows, pooled over the folds."


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation:
    """Scores on held-out rows.

    Attributes
    ----------
    metrics : Series
        Pooled over the held-out rows. `r2_corr` is pooled within folds, and `auc` is their mean.
    folds : DataFrame
        A row per fold, with the rows scored, those left out for an unseen level, and the metrics.
    """

    metrics: pd.Series
    folds: pd.DataFrame
    _predictions: Any = None
    _risks: Risks | None = None
    _single_rows: bool = False

    @property
    def predictions(self) -> Any:
        """The held-out predictions, shaped like `predict()`, with an outer level for repeats."""
        if self._predictions is None:
            raise DataError(
                "predictions needs all rows in memory, and this data is read in chunks. "
                "Use metrics and folds, or fit a pandas DataFrame."
            )
        return self._predictions

    def threshold_table(self, thresholds: Any = None) -> pd.DataFrame:
        """A binary classifier's `threshold_table`, of the held-out risks.

        With repeats, the counts are averages over them.
        """
        return self._binary("threshold_table").threshold_table(thresholds)

    def auc_interval(self, alpha: float = 0.05) -> tuple[float, float]:
        """DeLong's 1 − alpha interval for the AUC of the held-out risks, pooled over the folds.

        Its middle can differ from `metrics["auc"]`, which is the mean of the folds' own.
        It allows for the fit's clusters or design, or for the `groups` that the folds kept whole.
        """
        risks = self._binary("auc_interval")
        if self._single_rows:
            raise DataError(
                "Holding out one event lowers its own prediction, so folds of one row bias the "
                "pooled AUC, and give it no valid interval. Use cross_validate(cv=10)."
            )
        return risks.auc_interval(alpha)

    def calibration(self, *, alpha: float = 0.05) -> pd.DataFrame:
        """A binary classifier's `calibration`, of the held-out risks."""
        return self._binary("calibration").calibration(alpha)

    def plot_roc(self, *, label: str | None = None, ax: Any = None) -> Any:
        """A binary classifier's `plot_roc`, of the held-out risks pooled over the folds.

        Its area can differ from `metrics["auc"]`, which is the mean of the folds' own.
        """
        return show(RocPlot(self._ranking("plot_roc", label), POOLED), ax)

    def plot_calibration(
        self, *, bins: int = USUAL_BINS, label: str | None = None, ax: Any = None
    ) -> Any:
        """A binary classifier's `plot_calibration`, of the held-out risks."""
        check_count("bins", bins, 1)
        risks, ranking = self._binary("plot_calibration"), self._ranking("plot_calibration", label)
        return show(CalibrationPlot(ranking, POOLED, bins, risks.sampling, risks.repeats), ax)

    def plot_decision_curve(self, *, label: str | None = None, ax: Any = None) -> Any:
        """A binary classifier's `plot_decision_curve`, of the held-out risks."""
        return show(DecisionPlot.of(self._binary("plot_decision_curve"), label, POOLED), ax)

    def _ranking(self, member: str, label: str | None) -> dict[str, Sketch]:
        ranking = self._binary(member).over(partial(Sketch.of, exact=True))
        if not ranking.weights.any(axis=1).all():
            raise one_class()
        return named_rankings({"Held out": ranking}, label)

    def _binary(self, member: str) -> Risks:
        if self._risks is None:
            raise UnavailableError(
                f"This cross-validation has no {member}, which needs the held-out risks of two "
                "classes. cross_validate() keeps those if all rows are in memory."
            )
        return self._risks

    def __repr__(self) -> str:
        return f"Held-out scores over {len(self.folds):,} folds\n{self.metrics.to_string()}"


class _Round(NamedTuple):
    """The results of one round of folds.

    `held_out` and `scored` count each fold's rows. The tuples have an entry for each candidate.
    """

    held_out: Floats
    scored: Floats
    scores: tuple[dict[int, Any], ...]
    forecasts: tuple[list[Forecast], ...]
    risks: tuple[HeldOut | None, ...]
    places: tuple[Ints | None, ...]  # of the rows that have those risks


def cross_validate(
    candidate: Candidate, cv: Any, groups: Any, repeats: int, seed: int
) -> tuple[CrossValidation, list[Note]]:
    """Cross-validate one model."""
    rows = candidate.rows
    sample, rounds = make_folds(with_groups(rows.sample, groups), rows.design, cv, seed, repeats)
    candidate = replace(candidate, rows=replace(rows, sample=sample))
    if groups is not None:
        candidate = replace(candidate, sampling=replace(candidate.sampling, clustered=True))
    results, notes = validate([candidate], rounds, groups)
    return results[0], notes


def validate(
    candidates: Sequence[Candidate], rounds: Sequence[Folds], groups: Any = None
) -> tuple[list[CrossValidation], list[Note]]:
    """Score every candidate on the held-out rows that all of them can predict."""
    responses = [candidate.rows.design.response for candidate in candidates]
    if responses[0].timed:  # their scores compare the rows of a fold with each other
        candidates[0].rows.sample.piece("Cross-validation of times or matched sets")
        if rounds[0].single_rows:
            raise DataError("A fold of one row has no concordance. Use cv=10.")
    fit_notes: list[list[Note]] = [[] for _ in candidates]
    totals = []
    for folds in rounds:
        divided = [replace(c, rows=folds.over(c.rows)) for c in candidates]
        samples = [candidate.rows.sample for candidate in divided]
        forecasters, warned = zip(*(held_out_forecaster(c, folds) for c in divided), strict=True)
        fit_notes = [earlier + later for earlier, later in zip(fit_notes, warned, strict=True)]
        shape = (len(folds), folds.single_rows, samples[0].in_memory)
        score = partial(_score, responses, forecasters, folds.assign, *shape)
        totals.append(reduce_together(samples, score))
    if not any(total.scored.any() for total in totals):
        raise DataError(
            "No held-out row can be predicted: each has a level, class or combination that its "
            "training rows lack. Remove any term that marks the folds, or use fewer terms."
        )
    results = [_tabulated(c, index, rounds, totals, groups) for index, c in enumerate(candidates)]
    notes = left_out_notes(sum((total.held_out - total.scored).sum() for total in totals))
    for candidate, own in zip(candidates, fit_notes, strict=True):
        notes += _merged_notes(own, candidate.whose)
    return results, [*rounds[0].notes, *notes]


def left_out_notes(count: float) -> list[Note]:
    """The warning for held-out rows that their training set cannot predict."""
    text = (
        f"Left {counted(count, 'held-out row')} out of the scores, for a level, class or "
        "combination never seen in the training rows. Join rare levels to score every row."
    )
    return [Note(DataWarning, text)] if count else []


def _merged_notes(notes: list[Note], whose: str) -> list[Note]:
    """Merge the training fits' warnings into one for each category."""
    counts, first = Counter(n.category for n in notes), {n.category: n.text for n in notes[::-1]}
    text = "In {} of the cross-validation{}: {}"
    return [
        Note(kind, text.format(counted(count, "training set"), whose, first[kind]))
        for kind, count in counts.items()
    ]


def _score(
    responses: Sequence[Response],
    forecasters: Sequence[Forecaster],
    assign: Assign,
    count: int,
    single_rows: bool,
    in_memory: bool,
    pieces: Sequence[Piece],
) -> _Round:
    folds, weights = assign(pieces[0]), pieces[0].weights
    forecasts = [forecast(piece) for forecast, piece in zip(forecasters, pieces, strict=True)]
    common = np.logical_and.reduce([forecast.scorable for forecast in forecasts])
    by_fold = rows_by_fold(0 * folds if single_rows else folds, common)
    scores = tuple(
        {
            fold: time_scores(response, forecast.take(rows), pieces[0].take(rows))
            if response.timed
            else scores_of(response, in_memory, forecast.take(rows), _take(weights, rows))
            for fold, rows in by_fold.items()
        }
        for response, forecast in zip(responses, forecasts, strict=True)
    )
    counts = pieces[0].counts
    sizes = [np.bincount(folds[m], _take(counts, m), count) for m in (folds >= 0, common)]
    kept = tuple([f._replace(scorable=common)] if in_memory else [] for f in forecasts)
    risks = tuple(
        of_forecast(response, HeldOut, forecast.take(common), _take(weights, common))
        if in_memory and len(response.classes) == 2
        else None
        for response, forecast in zip(responses, forecasts, strict=True)
    )
    places = tuple(own and piece.places[common] for own, piece in zip(risks, pieces, strict=True))
    return _Round(sizes[0], sizes[1], scores, kept, risks, places)


def _take(values: Floats | None, rows: Ints | Mask) -> Floats | None:
    return None if values is None else values[rows]


def _tabulated(
    candidate: Candidate, index: int, rounds: Sequence[Folds], totals: Sequence[_Round], groups: Any
) -> CrossValidation:
    sample, response = candidate.rows.sample, candidate.rows.design.response
    tables, predictions = [], []
    for folds, total in zip(rounds, totals, strict=True):
        if folds.single_rows:
            table = pd.DataFrame(row_metrics(response, total.forecasts[index][0]))
            table = table.set_axis(folds.assign(sample.piece("")))
        else:
            by_fold = {fold: scores.metrics() for fold, scores in total.scores[index].items()}
            table = pd.DataFrame.from_dict(by_fold, orient="index")
        table = table.reindex(range(len(folds))).set_axis(folds.labels.rename("fold"))
        table.insert(0, "nobs", total.scored.astype(np.int64))
        table.insert(1, "left_out", (total.held_out - total.scored).astype(np.int64))
        tables.append(table)
        for forecast in total.forecasts[index]:
            mean = forecast.mean
            mean = joined(mean, sample.where(folds.split).piece("")) if folds.split else mean
            predictions.append(labelled_predictions(response, mean, sample.index("")))
    every = [scores for total in totals for scores in total.scores[index].values()]
    folds_table, single_rows = _stacked(tables), rounds[0].single_rows
    metrics = (
        reduce(merge, every).metrics()
        if response.timed
        else _pooled(every, folds_table, single_rows)
    )
    parts = (_stacked(predictions), _held_out_risks(candidate, index, totals, groups), single_rows)
    return CrossValidation(pd.Series(metrics, dtype=float), folds_table, *parts)


def _pooled(every: Sequence[Scores], by_fold: pd.DataFrame, single_rows: bool) -> dict[str, float]:
    metrics: dict[str, float] = reduce(merge, (s._replace(rankings=None) for s in every)).metrics()
    # Each fold has its own intercept, so these two compare only rows of the same fold.
    metrics["r2_corr"] = np.nan if single_rows else within_r2_corr([s.agreement for s in every])
    if "auc" in metrics:
        metrics["auc"] = mean_or_nan(by_fold["auc"].dropna().to_numpy())
    return metrics


def _held_out_risks(
    candidate: Candidate, index: int, totals: Sequence[_Round], groups: Any
) -> Risks | None:
    if not (held_out := reduce(merge, (total.risks[index] for total in totals))):
        return None
    risks = Risks(held_out, candidate.sampling, repeats=len(totals))
    if not candidate.sampling.clustered:
        return risks
    places = np.concatenate([cast(Ints, total.places[index]) for total in totals])
    return replace(risks, units=units_or_cause(partial(candidate.units, INTERVAL, groups, places)))


def _stacked(parts: list[Any]) -> Any:
    if len(parts) <= 1:
        return parts[0] if parts else None
    stacked = pd.concat(parts, keys=range(len(parts)), names=["repeat"])
    if mark := mark_of(parts[0]):  # so that a metric of any one repeat knows its event
        mark_event(stacked, mark[0])
    return stacked
