"""A smooth calibration curve: a logit of the outcomes on a natural spline of the predictions."""

from __future__ import annotations

import numpy as np
from scipy import special

from formreg.design.bases.splines import NaturalBasis
from formreg.numerics.arrays import Floats

STEPS, MOST_STEPS = 101, 100
FEWEST_OUTCOMES, FEWEST_RISKS = 15, 10  # of the rarer outcome, and of distinct predictions
MANY_OUTCOMES = 100  # from here on the spline has a fourth knot
KNOTS = {False: (0.1, 0.5, 0.9), True: (0.05, 0.35, 0.65, 0.95)}  # Harrell's quantiles
DRAWN = (0.01, 0.99)  # beyond these quantiles, too few rows inform the curve


def calibration_curve(
    risks: Floats, outcomes: Floats, weights: Floats, counts: Floats, robust: bool = False
) -> Floats | None:
    """(4, points): predicted risks, observed ones and their pointwise 95% limits, if there are any.

    The outcomes are shares, each of `counts` trials, and `weights` include those counts. With
    `robust` they are pseudo-values, which may lie outside [0, 1] and need a sandwich.
    """
    inside = np.flatnonzero((risks > 0) & (risks < 1) & (weights > 0))
    inside = inside[np.argsort(risks[inside])]
    log_odds, outcomes = special.logit(risks[inside]), outcomes[inside]
    weights, counts = weights[inside], counts[inside]
    rarer = float(min(counts @ outcomes, counts @ (1 - outcomes)))
    if rarer < FEWEST_OUTCOMES or np.count_nonzero(np.diff(log_odds) > 1e-9) < FEWEST_RISKS - 1:
        return None
    shares = weights.cumsum() / weights.sum() + 1e-9  # so that rounding never picks the row
    knots, ends = (
        log_odds[np.searchsorted(shares, at)] for at in (KNOTS[rarer >= MANY_OUTCOMES], DRAWN)
    )
    if len(knots := np.unique(knots)) < 2:
        return None
    low, high = special.expit(ends)
    basis, along = NaturalBasis(knots, True), np.linspace(low, high, STEPS)
    x, grid = basis.apply(log_odds), basis.apply(special.logit(along))
    if (found := logit_of_shares(x, 0.0, outcomes, weights)) is None:
        return None
    coefficients, covariance, influence = found
    covariance = influence / counts @ influence.T if robust else covariance
    margins = special.ndtri(0.975) * np.sqrt((grid @ covariance * grid).sum(axis=1))
    return np.vstack([along, special.expit(grid @ coefficients + np.outer([0, -1, 1], margins))])


def logit_of_shares(
    x: Floats, offset: Floats | float, outcomes: Floats, weights: Floats
) -> tuple[Floats, Floats, Floats] | None:
    """The coefficients, their usual covariance and the rows' influence, unless they diverge."""
    coefficients = np.zeros(x.shape[1])
    for _ in range(MOST_STEPS):
        means = special.expit(x @ coefficients + offset)
        information = x.T * (weights * means * (1 - means)) @ x
        if np.linalg.matrix_rank(information, hermitian=True) < len(information):
            break
        covariance = np.linalg.inv(information)
        influence = covariance @ (x.T * (weights * (outcomes - means)))
        size = np.abs(x @ (step := influence.sum(axis=1))).max()
        if size < 1e-10:
            return coefficients, covariance, influence
        coefficients += step / max(size / 2, 1)
    return None
