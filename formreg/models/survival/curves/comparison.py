"""Tests that the groups have the same curve: the log-rank test, and Gray's where causes compete."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from formreg.data.groups import Grouping
from formreg.design.rows import DesignRows
from formreg.models.survival.curves.arms import Arms
from formreg.models.survival.follow_up import timeline_of
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.blocks import Block, Cells
from formreg.numerics.risk_sets.slot_sums import Exposure, SlotSums, Table
from formreg.numerics.risk_sets.timeline import EVENT, Timeline
from formreg.numerics.rows import Batch

NEGLIGIBLE = 1e-11  # of the largest variance


@dataclass(frozen=True, repr=False)
class CurveTest:
    """A chi-squared test that all groups have the same curve, of one `cause` if several compete."""

    method: str
    cause: Any
    statistic: float
    df: int

    @property
    def pvalue(self) -> float:
        """The chance of so large a statistic if the curves are the same."""
        return float(chdtrc(self.df, self.statistic))

    @property
    def title(self) -> str:
        """The method, and any cause."""
        return self.method if self.cause is None else f"{self.method} ({self.cause})"

    def tidy(self) -> pd.DataFrame:
        """One row: the `test`, `chi2`, `df` and `p_value`."""
        row = {"test": self.title, "chi2": self.statistic, "df": self.df, "p_value": self.pvalue}
        return pd.DataFrame([row])

    def __repr__(self) -> str:
        p_value = "< 1e-300" if self.pvalue < 1e-300 else f"= {self.pvalue:.3g}"
        return f"{self.title}: chi2({self.df}) = {self.statistic:.5g}, p {p_value}"


class RiskTable(NamedTuple):
    """The (slots, groups) weights at risk, and the (slots, causes, groups) ones of the events."""

    timeline: Timeline
    at_risk: Floats
    events: Floats

    @classmethod
    def of(cls, rows: DesignRows, arms: Arms, statuses: int) -> RiskTable:
        timeline = timeline_of(rows, statuses, arms.by_stratum)
        at_risk, ending = rows.reduce(partial(_by_group, arms, timeline)).totals(timeline)
        return cls(timeline, at_risk, ending[:, EVENT:])

    @property
    def shares(self) -> Floats:
        return _over(self.at_risk, self.at_risk.sum(axis=1, keepdims=True))

    @property
    def overlaps(self) -> bool:
        """Whether any event happens while two groups are at risk."""
        return bool((self.shares.max(axis=1) < 1 - NEGLIGIBLE)[self.events.any(axis=(1, 2))].any())


def compare_groups(
    rows: DesignRows, arms: Arms, robust: bool, clusters: Grouping | None
) -> tuple[CurveTest, ...]:
    """The test of each cause."""
    causes = rows.design.response.causes
    table = RiskTable.of(rows, arms, 1 + len(causes))
    within = f", stratified by {', '.join(arms.stratified_by)}" if arms.stratified_by else ""
    if len(causes) > 1:
        return tuple(
            CurveTest(f"Gray's test{within}", cause, *_chi_squared(*_gray(table, at)))
            for at, cause in enumerate(causes)
        )
    scores, covariance = _log_rank(table)
    if robust:
        covariance = _robust_covariance(rows, arms, table, clusters) * table.overlaps
    method = "Robust log-rank test" if robust else "Log-rank test"
    return (CurveTest(method + within, None, *_chi_squared(scores, covariance)),)


def _by_group(arms: Arms, timeline: Timeline, batch: Batch) -> SlotSums:
    size = len(batch.y)
    members = Block(np.empty((0, size)), (Cells(arms.group_of(batch.y), len(arms.labels)),))
    places = timeline.places(arms.by_stratum(batch.y))
    return SlotSums.of(timeline, places, weighted(np.ones(size), batch.weights), members)


def _log_rank(table: RiskTable) -> tuple[Floats, Floats]:
    """The observed less the expected events, and their hypergeometric covariance."""
    events, shares = table.events[:, 0], table.shares
    total = events.sum(axis=1)
    spread = total * _for_ties(total, table.at_risk.sum(axis=1))
    # From the pairs alone, so that groups which are never at risk together give an exact zero.
    pairs = (shares.T * spread) @ shares * (1 - np.eye(shares.shape[1]))
    covariance = np.diag(pairs.sum(axis=1)) - pairs
    return events.sum(axis=0) - total @ shares, covariance


def _robust_covariance(
    rows: DesignRows, arms: Arms, table: RiskTable, clusters: Grouping | None
) -> Floats:
    """That of a Cox model's robust score test, with Breslow's ties."""
    hazards = _over(table.events.sum(axis=(1, 2)), table.at_risk.sum(axis=1))[:, None]
    values = np.hstack([hazards, hazards * table.shares])
    exposure = Exposure.of(table.timeline, values, 0 * values)
    count = len(clusters.labels) if clusters else 0
    work = partial(_score_sums, arms, table.timeline, table.shares, exposure, count)
    found = rows.reduce(work, tag=clusters.codes if clusters else None)
    return np.asarray((sums := found.whole()).T @ sums if clusters else found)


def _score_sums(
    arms: Arms, timeline: Timeline, shares: Floats, exposure: Exposure, clusters: int, batch: Batch
) -> Any:
    """The rows' scores summed by cluster, or else their squares."""
    places = timeline.places(arms.by_stratum(batch.y))
    member, exposed = np.eye(len(arms.labels))[arms.group_of(batch.y)], exposure.of_rows(places)
    own = places.events[:, None] * (member - shares[places.ends // timeline.statuses])
    scores = weighted((own - member * exposed[:, :1] + exposed[:, 1:]).T, batch.weights)
    if clusters:
        return Table(clusters, ((batch.tags, scores.T),))
    return (scores if batch.counts is None else scores / batch.counts) @ scores.T


def _gray(table: RiskTable, cause: int) -> tuple[Floats, Floats]:
    """The scores and covariance of Gray (1988), Annals of Statistics 16, 1141, section 2."""
    timeline, at_risk, events = table.timeline, table.at_risk, table.events[:, cause]
    others, total = table.events.sum(axis=1) - events, events.sum(axis=1)
    survival = timeline.product(_over(events + others, at_risk))
    reaching = timeline.before(survival, 1.0)
    followed = _over(at_risk, reaching)  # the size of each group, less those censored so far
    spared = followed * (1 - timeline.before(timeline.through(_over(events, followed))))
    scores = events.sum(axis=0) - _over(total, spared.sum(axis=1)) @ spared

    everyone = followed.sum(axis=1)
    rise, shares = _over(total, everyone), _over(followed, everyone[:, None])
    free = 1 - timeline.through(rise)  # under the hypothesis, of this cause
    hazard = _over(rise, timeline.before(free, 1.0))
    covariance = np.zeros((len(scores), len(scores)))
    for group, member in enumerate(np.eye(len(scores))):
        size, rivals = followed[:, group], others[:, group]
        now = size[:, None] * (member - shares)
        later = timeline.after(timeline.onward(now * hazard[:, None]))
        odds = _over(free, survival[:, group])[:, None]
        of_cause = _over(rise, size) * _for_ties(total, everyone * reaching[:, group])
        of_others = _over(rivals, size**2) * _for_ties(rivals, at_risk[:, group])
        for effect, variance in ((now + (1 - odds) * later, of_cause), (odds * later, of_others)):
            covariance += (effect.T * variance) @ effect
    return scores, covariance


def _for_ties(events: Floats, at_risk: Floats) -> Floats:
    """The factor by which drawing tied events without replacement shrinks a variance."""
    return 1 - _over((events - 1).clip(0), at_risk - 1)


def _over(top: Floats, bottom: Floats) -> Floats:
    """A quotient that is zero where nobody is at risk."""
    return np.asarray(top / np.where(bottom == 0, np.inf, bottom))


def _chi_squared(scores: Floats, covariance: Floats) -> tuple[float, int]:
    """A group that is never at risk beside another costs a degree of freedom."""
    variances, directions = np.linalg.eigh(covariance)
    if not (kept := variances > NEGLIGIBLE * variances.max()).any():
        return np.nan, 0
    return float(((scores @ directions[:, kept]) ** 2 / variances[kept]).sum()), int(kept.sum())
