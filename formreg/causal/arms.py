"""The mean outcome that a population would have under one arm, with each row's influence on it.

It is the population's mean prediction, plus the arm's weighted mean residual. Without the first it
is weighting alone, and without the second standardisation. With both it is doubly robust.
"""

from __future__ import annotations

from functools import reduce
from operator import iadd
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from formreg.numerics.arrays import Floats, Mask

ESTIMANDS = ("ATE", "ATT", "overlap")


class Step(NamedTuple):
    """A model that was fitted in an earlier step, on every row.

    Attributes
    ----------
    columns : (rank, rows) array
        The design times a root of the bread.
    scores : array
        Each row's weighted score in its linear predictor. It is zero if the row was not fitted.
    fitted, slopes : array
        The predictions, and their derivatives in the linear predictor.
    """

    columns: Floats
    scores: Floats
    fitted: Floats
    slopes: Any = 1.0

    def influence(self, gradient: Floats) -> Floats:
        """What estimating it adds, given a value's gradient in the coefficients of `columns`."""
        return np.asarray(gradient @ self.columns * self.scores)


class Mean(NamedTuple):
    """Each outcome's mean, with the (outcomes, rows) influence on it.

    It has a gradient in the coefficients of each `Step` that it depends on, and otherwise None.
    """

    values: Floats
    influence: Floats
    by_outcome: Floats | None
    by_propensity: Floats | None


class Weights(NamedTuple):
    """Each row's weight in a mean, and any derivative of it in the log-odds of treatment."""

    values: Floats
    slopes: Floats | None = None

    def shares(self, sampling: Floats) -> Weights:
        """Times the sampling weights, and scaled to sum to 1."""
        sampling = sampling / (self.values @ sampling)
        return Weights(
            self.values * sampling, None if self.slopes is None else self.slopes * sampling
        )


def population(estimand: str, treated: Mask, log_odds: Floats) -> Weights:
    """Whom the effect is averaged over."""
    if estimand != "overlap":
        return Weights(1.0 * (treated | (estimand == "ATE")))
    chances = special.expit(log_odds)
    overlap = chances * special.expit(-log_odds)
    return Weights(overlap, overlap * (1 - 2 * chances))


def balancing(estimand: str, treated: Mask, log_odds: Floats, arm: bool) -> Weights:
    """The weights that make one arm resemble that population. The other arm has none."""
    own, sign = treated == arm, -1 if arm else 1
    if estimand == "ATT" and arm:
        return Weights(1.0 * own)
    odds = own * np.exp(sign * own * log_odds)  # those of being in the other arm
    if estimand == "overlap":
        return Weights(odds / (1 + odds), sign * odds / (1 + odds) ** 2)
    return Weights(odds + own * (estimand == "ATE"), sign * odds)


def arm_mean(
    y: Floats, target: Weights, own: Weights | None, outcome: Step | None, propensity: Step | None
) -> Mean:
    """For (outcomes, rows) of `y`. The weights are `shares`."""
    parts = [] if outcome is None else [(target, outcome.fitted)]
    parts += [] if own is None else [(own, y if outcome is None else y - outcome.fitted)]
    means, influences, gradients = [], [], []
    for weights, values in parts:
        means.append(mean := values @ weights.values)
        centred = values - mean[:, None]
        if propensity is not None and weights.slopes is not None:
            gradients.append(centred @ (propensity.columns * weights.slopes).T)
            influences.append(propensity.influence(gradients[-1]))
        influences.append(np.multiply(centred, weights.values, out=centred))
    by_outcome = None
    if outcome is not None:
        gaps = target.values - (0 if own is None else own.values)
        by_outcome = outcome.columns @ (gaps * outcome.slopes)
        influences.append(outcome.influence(by_outcome))
    by_propensity = np.sum(gradients, axis=0) if gradients else None
    return Mean(np.sum(means, axis=0), reduce(iadd, influences), by_outcome, by_propensity)
