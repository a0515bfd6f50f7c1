"""Callaway and Sant'Anna's effect on one cohort in one period, for each such cell.

A cell compares the changes since the cohort's last untreated period. Its covariates and weights
are those of the earlier of its two periods. Cells that have the same ones, and the same units,
share their two models, and are estimated together.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from formreg.causal.arms import Step, Weights, arm_mean, balancing
from formreg.causal.staggered.panel import Panel
from formreg.families.distributions.binomial import Binomial
from formreg.families.links import LOGIT
from formreg.numerics.arrays import Floats, Ints, Mask
from formreg.numerics.blocks import Block
from formreg.numerics.matrix.basis import find_basis
from formreg.numerics.newton.likelihood import Search, maximise
from formreg.numerics.rows import Batch, Coding
from formreg.numerics.subsample import Held

METHODS = {"doubly_robust": "doubly robust", "regression": "regression", "ipw": "weighting"}
CERTAIN = 0.999  # a propensity that leaves a treated unit no controls like it, as in R's did
NO_CONTROLS, NO_TREATED = "have no controls", "have no treated unit with both periods"
NO_OVERLAP = "have no controls whose covariates are like those of the treated"


class Comparison(NamedTuple):
    """Some `periods` of a cohort, with the `units` that are seen in those and in its base."""

    start: int
    periods: Ints
    units: Ints
    treated: Mask


class Estimated(NamedTuple):
    """A comparison's effects, with the (periods, units) influence on them.

    `shares` are of the weight of each unit's own side, and `fitted` is as in `Side`.
    """

    comparison: Comparison
    effects: Floats
    influence: Floats
    shares: Floats
    fitted: float


def comparisons(panel: Panel, controls: str) -> Iterator[Comparison]:
    """Those of every cohort. A control is untreated in both periods, and is of another cohort."""
    seen, starts, never = panel.rows >= 0, panel.starts, len(panel.periods)
    steady = panel.steady
    for start in np.flatnonzero(np.bincount(starts)[:never]).tolist():
        alike: dict[tuple[bytes, int], tuple[Mask, list[int]]] = {}
        for period in (period for period in range(never) if period != start - 1):
            later = starts > (max(period, start) if controls == "not_yet" else never - 1)
            members = (later | (starts == start)) & seen[period] & seen[start - 1]
            key = (np.packbits(members).tobytes(), 0 if steady else min(period, start - 1))
            alike.setdefault(key, (members, []))[1].append(period)
        for members, periods in alike.values():
            units = np.flatnonzero(members)
            yield Comparison(start, np.array(periods), units, starts[units] == start)


def estimated(panel: Panel, method: str, comparison: Comparison) -> Estimated | str:
    """The effects, or what keeps them from being estimated."""
    start, periods, units, treated = comparison
    if treated.all() or not treated.any():
        return NO_CONTROLS if treated.any() else NO_TREATED
    changes, earlier = panel.y[periods].take(units, axis=1), min(periods[0], start - 1)
    changes -= panel.y[start - 1].take(units)
    x, weights = panel.x[:, earlier].take(units, axis=1), panel.weights[earlier].take(units)
    weights, propensity, outcome = weights / weights.mean(), None, None
    if (
        len(x) > 1
        and method != "regression"
        and (propensity := _propensity(x, treated, weights)) is None
    ):
        return NO_OVERLAP
    if (
        len(x) > 1
        and method != "ipw"
        and (outcome := _outcome(x, changes, treated, weights)) is None
    ):
        return NO_OVERLAP
    target, plain = (Weights(1.0 * side).shares(weights) for side in (treated, ~treated))
    own = None if outcome else plain
    if propensity:
        own = balancing("ATT", treated, propensity.fitted, False).shares(weights)
    means, influence, *_ = arm_mean(changes, target, target, None, None)
    untreated, others, *_ = arm_mean(changes, target, own, outcome, propensity)
    influence -= others
    fitted = (len(outcome.columns) - 1) * float(plain.values @ plain.values) if outcome else 0.0
    return Estimated(comparison, means - untreated, influence, target.values + plain.values, fitted)


def _rows(x: Floats, y: Floats, weights: Floats) -> Held:
    """The first column is the intercept."""
    identity = np.eye(len(x))
    return Held(Batch(Block(x), y, weights), Coding(identity, np.zeros(len(x)), identity[0]))


def _propensity(x: Floats, treated: Mask, weights: Floats) -> Step | None:
    """Its `fitted` values are log-odds. Controls that are unlike any treated unit do no harm."""
    null = np.eye(len(x), 1) * special.logit(weights @ treated / weights.sum())
    best = maximise(_rows(x, 1.0 * treated, weights), Binomial(LOGIT), Search(), null)
    chances = special.expit(log_odds := best.coefficients[:, 0] @ x)
    if chances.max() > CERTAIN or not (best.converged or best.separation):
        return None
    root = best.objective.basis.to_params @ best.root
    return Step(root.T @ x, weights * (treated - chances), log_odds)


def _outcome(x: Floats, changes: Floats, treated: Mask, weights: Floats) -> Step | None:
    """Least squares on the controls, which in an orthonormal basis is only a product."""
    weights = weights * ~treated
    basis = find_basis(_rows(x, changes[0], weights))
    if not basis.aliasing.kept.all() and not basis.aliasing.estimable(x[:, treated].T).all():
        return None
    columns = basis.to_params.T @ x / np.sqrt(weights.sum())
    fitted = changes @ (columns * weights).T @ columns
    return Step(columns, weights * (changes - fitted), fitted)
