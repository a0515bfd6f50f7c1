"""The sums behind every score. Those of two sets of rows merge, so scores can be streamed.

Arrays are shaped (columns, rows): one column for numbers or an event, or else one per class.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from formreg.numerics.arrays import Floats, Ints, ratio, weighted
from formreg.numerics.merging import Moments
from formreg.numerics.sketch import Sketch


@dataclass(frozen=True)
class Agreement:
    """The sums that compare predictions with actual values.

    `cross` is each column's centred sum of products. `absolute` and `squared` are the sums of the
    absolute and squared residuals.
    """

    actual: Moments
    predicted: Moments
    cross: Floats
    absolute: float
    squared: float

    @classmethod
    def of(cls, actual: Floats, predicted: Floats, weights: Floats | None) -> Agreement:
        first, second = Moments.of(actual, weights), Moments.of(predicted, weights)
        products = (actual - first.mean[:, None]) * (predicted - second.mean[:, None])
        residuals = np.abs(actual - predicted)
        absolute, squared = (float(weighted(m, weights).sum()) for m in (residuals, residuals**2))
        return cls(first, second, weighted(products, weights).sum(axis=1), absolute, squared)

    def __add__(self, other: Agreement) -> Agreement:
        gaps = (other.actual.mean - self.actual.mean) * (other.predicted.mean - self.predicted.mean)
        between = gaps * self.weight * other.weight / (self.weight + other.weight)
        return Agreement(
            self.actual + other.actual,
            self.predicted + other.predicted,
            self.cross + other.cross + between,
            self.absolute + other.absolute,
            self.squared + other.squared,
        )

    @property
    def weight(self) -> float:
        return self.actual.weight

    @property
    def rmse(self) -> float:
        return float(np.sqrt(self.brier / len(self.cross)))

    @property
    def mae(self) -> float:
        return self.absolute / self.weight / len(self.cross)

    @property
    def brier(self) -> float:
        return self.squared / self.weight

    @property
    def r2(self) -> float:
        total = self.actual.squares.sum()
        return float(1 - self.squared / total) if total else np.nan

    @property
    def r2_corr(self) -> float:
        return within_r2_corr([self])


def within_r2_corr(parts: Sequence[Agreement]) -> float:
    """The squared correlation about each part's own means, over the columns that vary.

    The mean of the parts' own squared correlations would grow as they shrink, even for noise.
    """
    actual, predicted, cross = np.sum(
        [(p.actual.squares, p.predicted.squares, p.cross) for p in parts], axis=0
    )
    squared = ratio(cross**2, np.where(actual * predicted > 0, actual * predicted, np.nan))
    return mean_or_nan(np.minimum(squared, 1.0)[actual > 0])


class Scores(NamedTuple):
    """All that a model's metrics need. `hits` and `rankings` are a classifier's."""

    agreement: Agreement
    losses: dict[str, float]  # the totals of the family's own metrics
    hits: float | None = None
    rankings: tuple[Sketch, ...] | None = None

    def metrics(self) -> dict[str, float]:
        fit = self.agreement
        values = {"rmse": fit.rmse, "mae": fit.mae, "r2": fit.r2, "r2_corr": fit.r2_corr}
        values["cross_entropy"] = np.nan  # set below, but listed before a classifier's metrics
        if self.hits is not None:
            accuracy = self.hits / fit.weight
            values |= {"accuracy": accuracy, "zero_one_loss": 1 - accuracy, "brier": fit.brier}
            values["auc"] = mean_auc(self.rankings or ())
        return values | {name: total / fit.weight for name, total in self.losses.items()}


def mean_or_nan(values: Floats) -> float:
    """The mean, or NaN if there are no values."""
    return float(values.mean()) if len(values) else np.nan


def log_losses(shares: Floats, log_probabilities: Floats) -> Floats:
    """Each row's −Σ p ln q, in which 0 · ln 0 is 0."""
    terms = np.multiply(shares, log_probabilities, out=np.zeros(shares.shape), where=shares > 0)
    return np.asarray(0.0 - terms.sum(axis=0))


def hits(shares: Floats, chosen: Ints) -> Floats:
    """The share of each row that is in the chosen class."""
    return shares[chosen, np.arange(len(chosen))]


def rankings(
    shares: Floats, scores: Floats, weights: Floats | None, exact: bool
) -> tuple[Sketch, ...]:
    """For each class, the weight of its non-members and of its members at each score."""
    return tuple(
        Sketch.of(score, weighted(np.stack([1 - share, share]), weights), exact)
        for share, score in zip(shares, scores, strict=True)
    )


def mean_auc(ranked: tuple[Sketch, ...]) -> float:
    """The mean AUC of the classes that have both members and non-members. Ties count as half."""
    areas = [
        inside @ (np.cumsum(outside) - outside / 2) / (inside.sum() * outside.sum())
        for outside, inside in (sketch.weights for sketch in ranked)
        if inside.any() and outside.any()
    ]
    return mean_or_nan(np.array(areas))
