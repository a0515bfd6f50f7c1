"""Cox's partial likelihood as a loss to penalise, with Breslow's method for ties as in glmnet."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from formreg.base.errors import DataError
from formreg.models.penalized.solvers.calibration import Calibration
from formreg.models.penalized.solvers.path import Local
from formreg.models.penalized.solvers.runs import Runs
from formreg.models.penalized.solvers.scaling import Scheme, axes_of_rows, scaling_of
from formreg.models.penalized.solvers.training import Problem, Wide, as_matrix, working_columns
from formreg.numerics.arrays import Floats, Ints, Mask
from formreg.numerics.risk_sets.timeline import EVENT, Endings, Timeline

LEAST_CURVATURE = 1e-10  # a direction that no risk set varies in must not take steps of noise


class Risks(NamedTuple):
    """The rows' weighted risks, and their total at each time of an event.

    They are relative to `centres`, the mean linear predictor of each stratum.
    """

    centres: Floats
    values: Floats
    totals: Floats
    half_deviance: float


@dataclass(frozen=True)
class FollowUp:
    """Weighted rows on their timeline. `runs` and `tied` cover only the slots with events."""

    timeline: Timeline
    strata: Ints
    weights: Floats
    events: Floats
    tied: Floats
    runs: Runs

    @classmethod
    def of(cls, y: Floats, weights: Floats) -> FollowUp:
        timeline = Timeline.of(Endings.of(y, None, weights, 2))
        ends, entries, events, strata = timeline.places(y)
        entries = np.searchsorted(timeline.strata, strata) if entries is None else entries
        if not len(slots := np.flatnonzero(timeline.weights[:, EVENT])):
            raise DataError("None of the rows has the event.")
        first, after = np.searchsorted(slots, [entries, ends // timeline.statuses + 1])
        runs = Runs.of(first, after, len(slots))
        return cls(
            timeline, strata, weights, weights * events, timeline.weights[slots, EVENT], runs
        )

    def risks(self, linear: Floats) -> Risks:
        centres = np.bincount(self.strata, linear) / np.bincount(self.strata).clip(1)
        linear = linear - centres[self.strata]
        totals = self.runs.by_slot(values := self.weights * np.exp(linear))
        loss = float(self.tied @ np.log(totals / self.tied) - self.events @ linear)
        return Risks(centres, values, totals, loss if np.isfinite(loss) else np.inf)

    def expected(self, risks: Risks) -> Floats:
        """The weighted number of events that is expected of each row."""
        return np.asarray(risks.values * self.runs.by_row(self.tied / risks.totals))

    def increments(self, risks: Risks) -> Floats:
        """The baseline hazard in every slot."""
        found = self.timeline.weights[:, EVENT].copy()
        found[found > 0] /= risks.totals
        return found


@dataclass(frozen=True)
class PartialLoss:
    """Half the deviance for each event, of (working, rows) columns."""

    columns: Floats
    offset: Floats
    rows: FollowUp
    unit: float = 1.0
    quadratic: bool = False

    @np.errstate(all="ignore")  # a trial step may overflow, and is then refused
    def at(self, position: Floats) -> Local:
        rows, active, events = self.rows, np.flatnonzero(position), self.rows.tied.sum()
        risks = rows.risks(position[active] @ self.columns[active] + self.offset)
        expected = rows.expected(risks)
        gradient = self.columns @ (expected - rows.events) / events
        hessian = partial(self.hessian, risks, expected)
        return Local(position, risks.half_deviance / events, gradient, hessian)

    def hessian(self, risks: Risks, expected: Floats, members: Ints) -> Floats:
        selected, tied = self.columns[members], self.rows.tied
        means = self.rows.runs.by_slot((selected * risks.values).T).T / risks.totals
        hessian = (selected * expected) @ selected.T - (means * tied) @ means.T
        return np.asarray(hessian / tied.sum() + LEAST_CURVATURE * np.eye(len(members)))


@dataclass(frozen=True)
class WideRisks(Wide):
    """Rows of times to an event. The baseline takes the place of an intercept, so it centres."""

    @cached_property
    def follow_up(self) -> FollowUp:
        return FollowUp.of(self.y, self.weights)

    def split(self, held_out: Mask) -> tuple[Wide, Added]:
        train = self.take(~held_out)
        return train, Added(self, train)

    def problem(self, scheme: Scheme) -> Problem:
        rows, shares = self.follow_up, self.weights / self.weights.sum()
        mean = self.columns @ shares
        centred = self.columns - mean[:, None]
        variance = np.einsum("ij,ij,j->i", centred, centred, shares) * self._varying()
        axes = partial(axes_of_rows, centred, shares)
        scaling = scaling_of(replace(scheme, shift=mean), 0 * mean, variance, axes)
        scaling, columns = working_columns(scheme, scaling, centred)
        calibration = Calibration(size=float(rows.tied.sum() / self.weights.sum()), curvature=1.0)
        return Problem(scheme, scaling, PartialLoss(columns, self.offset, rows), 1, calibration)

    def losses(self, coefficients: Floats) -> tuple[Floats, float]:
        linear = as_matrix(coefficients).T @ self.columns + self.offset
        deviances = [2 * self.follow_up.risks(each).half_deviance for each in linear]
        return np.array(deviances), float(self.weights.sum())

    def _varying(self) -> Mask:
        """The columns that vary within some stratum. The baselines take the place of the rest."""
        strata = self.follow_up.strata
        _, first, codes = np.unique(strata, return_index=True, return_inverse=True)
        return np.asarray((self.columns != self.columns[:, first[codes]]).any(axis=1))


class Added(NamedTuple):
    """Held-out rows, whose loss is what they add to the deviance of the training rows.

    That is Verweij and van Houwelingen's measure. A fold's own risk sets could be too small.
    """

    whole: Wide
    train: Wide

    def losses(self, coefficients: Floats) -> tuple[Floats, float]:
        (both, weight), (own, own_weight) = (rows.losses(coefficients) for rows in self)
        return both - own, weight - own_weight
