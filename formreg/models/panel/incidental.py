"""The bias that absorbed factors with short levels give a binomial model's coefficients.

Each level's effect is estimated from its own few rows, and that noise inflates the slopes. The
correction is the analytic one of Fernández-Val and Weidner (2016), as in `alpaca::biasCorr`.
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from formreg.base.errors import DataError, DataWarning, Note
from formreg.covariance.solution import Solution
from formreg.families.exponential import ExponentialFamily
from formreg.fitting.fit import Fit
from formreg.numerics.arrays import Floats, Mask, ratio, weighted
from formreg.numerics.rows import Batch

MATERIAL = 0.3  # a bias, in standard errors, that makes a test at 5% reject 6% of the time
MOST_LEFT = 0.5  # and one that makes it reject 8% of the time
FEWEST_TRIALS = 5.0  # for each absorbed parameter, below which the correction is itself far off
METHOD = (
    "The absorbed factors' levels are short, so the coefficients are corrected for the bias that "
    "this gives them. bias_correction=False gives those of maximum likelihood."
)
STILL_BIASED = Note(
    DataWarning,
    "The levels are so short and so many that the bias left after its correction is large beside "
    "the standard errors. The slopes concerned have no tests. bias_correction=True gives them.",
)


class Correction(NamedTuple):
    """The step that takes the bias from a position, and the coefficients that keep too much."""

    step: Floats
    still_biased: Mask
    matched: Fit[Any] | None = None  # the conditional fit, if the step leads to its estimates


def bias_correction(solution: Solution, forced: bool) -> Correction | None:
    """The correction, or None if the bias does not matter.

    Unless it is `forced`, levels that are too short to be corrected are refused.
    """
    rows, family = solution.rows, cast(ExponentialFamily, solution.family)
    if not forced and is_too_short(solution):
        raise DataError(
            f"The absorbed factors have too few rows in a level, about {_length(solution):.1f}, "
            "for a binomial model. Its slopes would be inflated, by up to twice. That bias can be "
            "removed only from a logit with one factor, of unweighted events in memory. "
            "Use clogit, mixedglm or feols, or give bias_correction=False for the biased fit."
        )
    blocks = solution.reduce(partial(_level_information, family, solution.coefficients))
    variances = [np.linalg.pinv(own, hermitian=True) for own in blocks]
    pull = solution.reduce(partial(_pull, family, solution.coefficients, variances))
    # Weights on single events are sampling weights, which add nothing to what a level knows.
    spread = 1.0 if rows.design.response.trials else float(ratio(*solution.reduce(_weight_sums)))
    root = solution.to_params @ solution.inverse_root
    step = spread * solution.inverse_root.T @ pull / 2
    sizes = np.abs(ratio(root @ step, np.sqrt(spread) * np.linalg.norm(root, axis=1)))
    if not (forced or (sizes > MATERIAL).any()):
        return None
    # In simulations, a correction of a share s of the slopes leaves about s / 2 of the bias.
    whole = np.linalg.solve(solution.inverse_root, solution.position)
    left = sizes * ratio(np.linalg.norm(step), np.linalg.norm(whole)) / 2
    return Correction(solution.inverse_root @ step, (left > MOST_LEFT) & (not forced))


def is_too_short(solution: Solution) -> bool:
    """Whether the levels are so short that the correction would itself be far off."""
    return _length(solution) < FEWEST_TRIALS


def _length(solution: Solution) -> float:
    rows = solution.rows
    trials = rows.weight if rows.design.response.trials else rows.tally.observations
    return trials / solution.absorbed


def _level_information(
    family: ExponentialFamily, coefficients: Floats, batch: Batch
) -> tuple[Floats, ...]:
    """For each factor, the (levels, effects, effects) information about each level's effects."""
    assert batch.groups is not None
    weights = weighted(family.information(batch.linear(coefficients)), batch.weights)
    return tuple(
        np.array([[a.cross(b, weights) for b in cells] for a in cells]).T
        for cells in batch.groups.groupings
    )


def _pull(
    family: ExponentialFamily, coefficients: Floats, variances: list[Floats], batch: Batch
) -> Floats:
    """Twice the mean of the coefficients' scores, given the noise in the levels' effects."""
    assert batch.groups is not None
    linear, ones = batch.linear(coefficients), np.ones(batch.x.rows)
    noise = np.zeros(batch.x.rows)
    for cells, own in zip(batch.groups.groupings, variances, strict=True):
        values = np.array([weighted(ones, part.values) for part in cells])
        noise += np.einsum("ar,rab,br->r", values, own[cells[0].codes], values)
    bend = np.nan_to_num(ratio(family.link.hessian(linear[0]), family.link.gradient(linear[0])))
    return np.asarray(
        batch.x.dense @ weighted(family.information(linear) * bend * noise, batch.weights)
    )


def _weight_sums(batch: Batch) -> Floats:
    weights = weighted(np.ones(batch.x.rows), batch.weights)
    return np.array([weighted(weights, batch.precisions).sum(), weights.sum()])
