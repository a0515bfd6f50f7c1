"""The mean outcome that a population would have under one arm, with each row's influence on it.

It is the population's mean prediction, plus the arm's weighted mean residual. Without the first it
is weighting alone, and without the second standardisation. With both it is doubly robust.
"""

from __future__ import annotations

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
        """What estimating it adds, given a value's gradient in each row's linear predictor."""
        return np.asarray(gradient @ self.columns.T @ self.columns * self.scores)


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
) -> tuple[Floats, Floats]:
    """For (outcomes, rows) of `y`, each mean and its influence. The weights are `shares`."""
    fitted = 0.0 if outcome is None else outcome.fitted
    parts = [] if outcome is None else [(target, outcome.fitted)]
    parts += [] if own is None else [(own, y - fitted)]
    total, influence = np.zeros(len(y)), np.zeros(y.shape)
    for weights, values in parts:
        total += (mean := values @ weights.values)
        centred = values - mean[:, None]
        influence += centred * weights.values
        if propensity is not None and weights.slopes is not None:
            influence += propensity.influence(centred * weights.slopes)
    if outcome is not None:
        gaps = target.values - (0 if own is None else own.values)
        influence += outcome.influence(gaps * outcome.slopes)
    return total, influence
