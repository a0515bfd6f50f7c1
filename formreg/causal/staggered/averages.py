"""Averages of a panel's cells, weighted by the sizes of their cohorts, as R's `did::aggte`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formreg.causal.staggered.cells import Estimated
from formreg.causal.staggered.panel import Panel
from formreg.covariance.influence import Influence, Side
from formreg.numerics.arrays import Floats, Ints, Mask

TINY = 1e-3  # a cluster's share of a mean, below which no test needs correcting
PERSISTENCE = 0.8  # the correlation of successive errors that degrees of freedom are worked out for


@dataclass(frozen=True)
class Cells:
    """The estimated cells, by cohort and then period. `clusters` has each unit's, if any."""

    panel: Panel
    parts: Sequence[Estimated]
    clusters: Ints | None

    @cached_property
    def starts(self) -> Ints:
        return self._joined([np.full(len(p.effects), p.comparison.start) for p in self.parts])

    @cached_property
    def periods(self) -> Ints:
        return self._joined([part.comparison.periods for part in self.parts])

    @cached_property
    def effects(self) -> Floats:
        return self._joined([part.effects for part in self.parts])

    @cached_property
    def influence(self) -> Influence:
        """That on each cell."""
        unit = "unit" if self.clusters is None else "cluster"
        scores = self._by_cell([part.influence for part in self.parts])
        if self.clusters is None and max(part.shares.max() for part in self.parts) < TINY:
            return Influence(scores, unit=unit)
        treated = self._by_cell([p.influence * p.comparison.treated for p in self.parts])
        shares = (
            self._by_cell([part.shares * (part.comparison.treated == side) for part in self.parts])
            for side in (True, False)
        )
        fitted = self._joined([np.full((len(p.effects), 1), p.fitted) for p in self.parts])
        sides = [
            Side(treated, next(shares), 0 * fitted, np.ones(len(fitted))),
            Side(scores - treated, next(shares), fitted, np.ones(len(fitted))),
        ]
        return Influence(scores, sides, unit=unit)

    def averages(self, members: Mask) -> tuple[Floats, Influence]:
        """The mean of each of the (averages, cells) sets, with the influence on it.

        The cohorts' sizes are estimates too, so a treated unit also moves a mean toward its own.
        """
        panel, own = self.panel, self.influence
        weights = panel.weights[panel.first] * panel.have_bases
        sizes = np.bincount(panel.starts, weights, len(panel.periods) + 1)
        totals = (members @ sizes[self.starts])[:, None]
        mix = members * sizes[self.starts] / totals
        values = mix @ self.effects
        by_cohort = members * (self.effects - values[:, None]) @ np.eye(len(sizes))[self.starts]
        pull = self._by_cluster(
            (by_cohort / totals).take(panel.starts, axis=1) * weights, slice(None)
        )
        sides = [
            Side(*(mix @ part for part in side))._replace(spreads=self._spreads(mix, shared))
            for side, shared in zip(own.sides, self._shared, strict=True)
        ]
        if sides:
            sides[0] = sides[0]._replace(scores=sides[0].scores + pull)
        return values, Influence(mix @ own.scores + pull, sides, unit=own.unit)

    @cached_property
    def _shared(self) -> list[Floats]:
        """For each side, how far each pair of cells rests on the same clusters."""
        return [side.shares @ side.shares.T for side in self.influence.sides]

    def _spreads(self, mix: Floats, shared: Floats) -> Floats:
        """A control serves several cohorts in different periods, so its errors partly cancel."""
        steps = np.arange(len(self.panel.periods))
        changes = 1.0 * (steps == self.periods[:, None]) - (steps == self.starts[:, None] - 1)
        related = changes @ PERSISTENCE ** np.abs(steps - steps[:, None]) @ changes.T
        return np.asarray((mix @ (shared * related) * mix).sum(1) / (mix @ shared * mix).sum(1))

    @cached_property
    def _order(self) -> Ints:
        """The places of the cells among those of `parts`, which need not be in order."""
        keys = [(t, p.comparison.start) for p in self.parts for t in p.comparison.periods]
        return np.lexsort(np.transpose(keys))

    def _joined(self, each: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(each)[self._order]

    def _by_cell(self, each: Sequence[Floats]) -> Floats:
        """(cells, clusters), from the values of each part's own units."""
        count = len(self.panel.starts) if self.clusters is None else self.clusters.max() + 1
        table, places = np.zeros((len(self.effects), count)), iter(np.argsort(self._order))
        for part, values in zip(self.parts, each, strict=True):
            units = part.comparison.units
            columns = units if self.clusters is None else slice(None)
            for own in self._by_cluster(np.broadcast_to(values, part.influence.shape), units):
                table[next(places)][columns] = own
        return table

    def _by_cluster(self, values: Floats, units: Ints | slice) -> Floats:
        if self.clusters is None:
            return values
        count, codes = self.clusters.max() + 1, self.clusters[units]
        return np.array([np.bincount(codes, row, count) for row in values]).reshape(-1, count)
