"""Gather what the diagnostic plots show, in one pass and in bounded memory."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from formreg.base.errors import DataError
from formreg.covariance.absorbed import Leverage
from formreg.covariance.solution import Solution
from formreg.data.sample import Piece
from formreg.design.rows import DesignRows
from formreg.inference.diagnostics.influence import leverages_and_residuals, one_minus
from formreg.numerics.arrays import Floats, scrambled, weighted
from formreg.numerics.rows import Batch
from formreg.numerics.sketch import Sketch
from formreg.prediction.predictor import Predictor
from formreg.prediction.scenarios import value_text
from formreg.render.plots.residuals import MOST_NAMED, Residuals
from formreg.results.showing.row_sample import AT_RANDOM, Smallest, random_keys

INFLUENTIAL = 20

# Gives the linear predictors, and (3, rows): the leverages, Pearson's and the deviance residuals.
Measure = Callable[[Batch], tuple[Floats, Floats]]


class _Kept(NamedTuple):
    """The rows that a pass keeps, and the distribution of the standardised residuals of all."""

    drawn: Smallest
    influential: Smallest
    outlying: Smallest
    distribution: Sketch | None


def is_discrete(predictor: Predictor, llf: float) -> bool:
    """Whether the response is whole counts or events, and so has quantile residuals."""
    response, family = predictor.response, predictor.family
    whole = getattr(family, "counts", False) or response.kind == "event" or response.trials
    return bool(whole and not np.isnan(llf))


def sample_residuals(solution: Solution, scale: float, quantiles: bool = False) -> Residuals:
    """A seeded sample of the rows, with the extreme and influential ones, which it would miss.

    With `quantiles`, the residuals are Dunn and Smyth's randomised quantile residuals.
    """
    if not scale > 0:
        raise DataError("The fit is exact, so there are no residuals to plot.")
    leverage = None
    if not solution.family.ordered:  # a row between two cutpoints has no single leverage
        solution = solution.as_glm()
        leverage = Leverage.of(solution.scores, "plot_diagnostics()")
    rows, family = solution.rows, solution.family
    measure = partial(_with_leverage, family, solution.coefficients, leverage)
    kept = solution.reduce(_keeper(rows, family, measure, scale, quantiles), _tags)
    return _residuals(rows, family, kept, quantiles, solution.basis.rank + solution.absorbed)


def conditional_residuals(
    rows: DesignRows, predictor: Predictor, scale: float, quantiles: bool
) -> Residuals:
    """The same without leverages. A mixed model's fitted values hold its groups' effects."""
    measure = partial(_given_groups, predictor, quantiles)
    keep = _keeper(rows, predictor.family, measure, scale, quantiles)
    return _residuals(rows, predictor.family, rows.reduce(keep, tag=_tags), quantiles)


def _with_leverage(
    family: Any, coefficients: Floats, leverage: Leverage | None, batch: Batch
) -> tuple[Floats, Floats]:
    found = np.zeros((3, len(batch.y)))
    if leverage is not None:
        found = leverages_and_residuals(family, coefficients, leverage, batch)[:3]
    return batch.linear(coefficients), found


def _given_groups(predictor: Predictor, quantiles: bool, batch: Batch) -> tuple[Floats, Floats]:
    family: Any = predictor.family
    linear, found = predictor.of_batch(batch), np.zeros((3, len(batch.y)))
    if not quantiles:
        precisions = weighted(np.ones(len(batch.y)), batch.precisions)
        found[2] = family.deviance_residuals(linear, batch.y) * np.sqrt(precisions)
    return linear, found


def _tags(piece: Piece) -> Floats:
    """Each row's random key, and its place in its chunk."""
    return np.array([random_keys(piece), piece.places], float)


def _keeper(
    rows: DesignRows, family: Any, measure: Measure, scale: float, quantiles: bool
) -> Callable[[Batch], _Kept]:
    trials = rows.design.response.trials if quantiles else None
    return partial(_of_batch, family, measure, scale, trials)


def _of_batch(
    family: Any, measure: Measure, scale: float, trials: bool | None, batch: Batch
) -> _Kept:
    """`trials` is None unless quantile residuals are wanted."""
    linear, (leverages, pearson, residuals) = measure(batch)
    complement = one_minus(leverages)
    influence = np.nan_to_num(pearson**2 * leverages / complement**2)
    standardised = residuals / np.sqrt(scale * complement)
    if trials is not None:
        residuals = standardised = _quantile_residuals(family, linear, trials, batch)
    counts = np.ones(len(batch.y)) if batch.counts is None else batch.counts
    columns = (linear[0], residuals, standardised, leverages, influence, counts)
    values = np.stack([*batch.tags, *columns])
    known = np.isfinite(standardised)
    return _Kept(
        Smallest(values[0], values, AT_RANDOM).trimmed(),
        Smallest(-influence[influence > 0], values[:, influence > 0], INFLUENTIAL).trimmed(),
        Smallest(-np.abs(standardised[known]), values[:, known], MOST_NAMED).trimmed(),
        Sketch.of(standardised[known], counts[None, known], exact=False) if known.any() else None,
    )


def _quantile_residuals(family: Any, linear: Floats, trials: bool, batch: Batch) -> Floats:
    """A discrete response takes up a range of probability, so each row draws a point within it."""
    low, high = family.cumulative(linear, batch.y, batch.precisions if trials else 1.0)
    uniform = (scrambled(batch.tags[0].astype(np.int64), 1) >> np.uint64(11)) / 2.0**53
    return np.asarray(special.ndtri(np.clip(low + uniform * (high - low), 1e-16, 1 - 1e-16)))


def _residuals(
    rows: DesignRows, family: Any, kept: _Kept, quantiles: bool, rank: int = 0
) -> Residuals:
    assert kept.distribution is not None  # some leverage is under 1, or the fit would be exact
    values = np.c_[kept.drawn.values, kept.influential.values, kept.outlying.values]
    _, places, *columns = values[:, np.sort(np.unique(values[0], return_index=True)[1])]
    fitted, residuals, standardised, leverages, influence, counts = columns
    name = "Weighted residual" if rows.sample.choice.precisions is not None else "Residual"
    name = "Quantile residual" if quantiles else name if family.quadratic else "Deviance residual"
    return Residuals(
        fitted,
        residuals,
        standardised,
        leverages,
        influence,
        counts,
        np.arange(len(fitted)) < len(kept.drawn.keys),
        _row_labels(rows, places),
        kept.distribution,
        rows.size,
        rank,
        name,
        "Fitted value" if family.is_linear else "Linear predictor",
        family.quadratic,
    )


def _row_labels(rows: DesignRows, places: Floats) -> tuple[str, ...]:
    """The frame's own labels. Rows that come in chunks have none that would find them again."""
    if not rows.in_memory:
        return ()
    return tuple(map(value_text, rows.sample.frame("").index[places.astype(np.intp)]))
