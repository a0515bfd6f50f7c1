"""Score the rows of groups that a fit has not seen, whose effects are unknown."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy import special

from formreg.design.rows import DesignRows
from formreg.families.family import Family
from formreg.fitting.fit import Fit
from formreg.models.mixed.fitting import Mixed
from formreg.numerics.arrays import Array, Floats, weighted
from formreg.numerics.rows import Batch

GRID = np.linspace(-7, 7, 29)  # in standard deviations of the mean's effect
MOST_ZOOMS = 6
OTHER_NODES = 9  # for the effect in any other part, which one row says little about


def for_new_groups(fit: Fit[Mixed], rows: DesignRows) -> Family:
    """The fit's family, in which the random effects add to the noise."""
    family: Any = fit.predictor.family
    if family.estimates_scale:
        return replace(family, dispersion=family.dispersion + fit.details.parts[1])  # type: ignore[no-any-return]
    if rows.design.response.classes:  # their scores are those of the predicted probabilities
        return fit.predictor.family
    sums = rows.reduce(partial(_variance_sums, fit.details.covariances))
    places = [rows.design.formula.place_of(groups.term.part) for groups in rows.design.groups]
    variances = np.bincount(places, sums / rows.tally.observations, family.predictors)
    return OverEffects(family.link, family, tuple(np.sqrt(variances.clip(0))))


def _variance_sums(covariances: Sequence[Floats], batch: Batch) -> Floats:
    """For each random term, its variance summed over the rows."""
    assert batch.groups is not None
    sums, ones = [], np.ones(batch.x.rows)
    for cells, covariance in zip(batch.groups.groupings, covariances, strict=True):
        columns = np.array([weighted(ones, part.values) for part in cells])
        sums.append((weighted(columns, batch.counts) @ columns.T * covariance).sum())
    return np.array(sums)


@dataclass(frozen=True)
class OverEffects(Family):
    """A family whose density is averaged over a normal effect in each of its linear predictors.

    With the effects at zero, a mixed Poisson would be scored as if its groups did not differ.
    """

    given: Family
    deviations: tuple[float, ...]

    @property
    def predictors(self) -> int:
        return self.given.predictors

    def mean(self, linear: Floats) -> Floats:
        return self.given.mean(linear)

    def losses(self, linear: Floats, y: Array) -> dict[str, Floats]:
        return self.given.losses(linear, y) | super().losses(linear, y)

    @np.errstate(all="ignore")
    def log_density(self, linear: Floats, y: Array) -> Floats:
        """By the trapezoid rule, on a grid that closes in on each row's own peak.

        A large count leaves its effect so little room that fixed nodes would miss it.
        """
        centre, width = np.zeros(len(y)), np.ones(len(y))
        for _ in range(MOST_ZOOMS):
            effects, step = centre + width * GRID[:, None], width * (GRID[1] - GRID[0])
            terms = np.array([self._given_effect(linear, y, own) for own in effects])
            terms += np.log(step / np.sqrt(2 * np.pi)) - effects**2 / 2
            total = special.logsumexp(terms, axis=0)
            shares = np.nan_to_num(np.exp(terms - total))
            centre = (shares * effects).sum(axis=0)
            spread = np.sqrt((shares * (effects - centre) ** 2).sum(axis=0))
            if ((spread > 1.5 * step) | ~np.isfinite(total)).all():
                break
            width = np.maximum(spread, step / 2)
        return np.asarray(total)

    def _given_effect(self, linear: Floats, y: Array, effect: Floats) -> Floats:
        """The log-density at these standardised effects in the mean, over those of other parts."""
        first, *others = self.deviations
        rules = (zip(*hermegauss(OTHER_NODES if own else 1), strict=True) for own in others)
        terms = []
        for point in product(*rules):
            nodes, weights = np.reshape(point, (-1, 2)).T
            moved = np.vstack([linear[0] + first * effect, linear[1:] + (nodes * others)[:, None]])
            log_weight = np.log(weights / np.sqrt(2 * np.pi)).sum()
            terms.append(self.given.log_density(moved, y) + log_weight)
        return np.asarray(np.logaddexp.reduce(terms))
