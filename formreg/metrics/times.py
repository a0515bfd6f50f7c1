"""The scores of predictions of times to an event. They compare the rows with each other."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy

from formreg.numerics.arrays import Floats, ratio, weighted
from formreg.numerics.risk_sets.concordance import concordant_pairs
from formreg.numerics.risk_sets.exact import ExactSets
from formreg.numerics.risk_sets.hazards import Hazards
from formreg.numerics.risk_sets.slot_sums import SlotSums
from formreg.numerics.risk_sets.timeline import (
    COMPETING,
    EVENT,
    START,
    STATUS,
    Endings,
    Places,
    Timeline,
)


class TimeScores(NamedTuple):
    """Each metric as a sum and what that is divided by. Those of separate sets of rows add."""

    parts: dict[str, Floats]

    @classmethod
    def of(
        cls,
        y: Floats,
        risks: Floats,
        losses: dict[str, Floats],
        weights: tuple[Floats | None, Floats | None],
        matched: bool,
    ) -> TimeScores:
        """`risks` are log hazard ratios, or only rank the rows if there are `losses` by row.

        `weights` has the frequency weights, and then both kinds multiplied.
        """
        each = weighted(np.ones(len(y)), weights[1])
        parts = {name: np.array([own @ each, each.sum()]) for name, own in losses.items()}
        if np.isnan(y[:, START]).any():  # intervals have no order
            return cls({"concordance": np.full(2, np.nan)} | parts)
        timeline = _timeline(y, weights)
        places = timeline.places(y)
        if not losses:
            loss = (_matched_loss if matched else _partial_loss)(timeline, places, risks, weights)
            parts = {"partial_deviance": np.array([2 * loss, timeline.weights[:, EVENT].sum()])}
        pairs = np.array(concordant_pairs(timeline, places, risks, each))
        return cls({"concordance": pairs} | parts)

    def metrics(self) -> dict[str, float]:
        return {
            name: float(ratio(*pair)) if pair[1] else np.nan for name, pair in self.parts.items()
        }


@np.errstate(all="ignore")  # the search may try a slope that overflows
def partial_slope(
    y: Floats, risks: Floats, scores: Floats, weights: tuple[Floats | None, Floats | None]
) -> float:
    """The multiple of `scores`, which are part of `risks`, with the best partial likelihood."""
    places = (timeline := _timeline(y, weights)).places(y)

    def loss(slope: float) -> float:
        return _partial_loss(timeline, places, risks + (slope - 1) * scores, weights)

    found = scipy.optimize.minimize_scalar(loss, (0.9, 1.0), tol=1e-7)
    return float(found.x) if found.success else np.nan


def _timeline(y: Floats, weights: tuple[Floats | None, Floats | None]) -> Timeline:
    return Timeline.of(Endings.of(y, *weights, 2 + int(y[:, STATUS].max() >= COMPETING)))


def _partial_loss(
    timeline: Timeline, places: Places, risks: Floats, weights: tuple[Floats | None, Floats | None]
) -> float:
    """Ties are Efron's, unless causes compete."""
    means = np.bincount(places.strata, risks) / np.bincount(places.strata).clip(1)
    risks = risks - means[places.strata]
    sums = SlotSums.of(timeline, places, weighted(np.exp(risks), weights[1]), None)
    hazards = Hazards.of(timeline, sums, timeline.statuses <= COMPETING)
    return float(hazards.logs.sum() - weighted(risks, weights[1]) @ places.events)


def _matched_loss(
    _: Timeline, places: Places, risks: Floats, weights: tuple[Floats | None, Floats | None]
) -> float:
    counts, both = (weighted(np.ones(len(risks)), own) for own in weights)
    rows = np.arange(len(risks)).repeat(counts.astype(np.intp))
    parts = (risks[rows], (both / counts)[rows], places.strata[rows], places.events[rows])
    return ExactSets.of(np.empty((0, len(rows))), *parts).sums(np.empty(0), False)[0]
