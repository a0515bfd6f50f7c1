"""The weights that two-way fixed effects give to the effects of a staggered treatment.

De Chaisemartin and D'Haultfœuille (2020) show that its coefficient is a weighted sum of the effects
in the treated cells. Each weight is the treatment's residual there, on all the other columns.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from formreg.covariance.solution import Solution
from formreg.design.rows import DesignRows
from formreg.numerics.arrays import Floats, Ints, Mask, weighted
from formreg.storage.codec import FLOAT, INTEGER, TEXT, optional, record

SCREENED = 500  # rows, in which almost any column of numbers shows that it is not 0 or 1
NOISE = 1e-6  # of the largest weight


@dataclass(frozen=True)
class Staggering:
    """Of the weights on `cells` treated cells, so many are `negative`, and those sum to `total`."""

    column: str
    cells: int
    negative: int
    total: float

    @property
    def remark(self) -> str:
        signs = "None of the weights is negative."
        if self.negative:
            share = self.negative / self.cells
            signs = (
                f"Of the weights, {f'{share:.0%}' if share >= 0.01 else 'under 1%'} are negative, "
                f"and those sum to {self.total:.2g}."
            )
        return (
            f"{self.column} starts at different times, so its coefficient weights the effects in "
            f"{self.cells:,} treated cells unevenly. {signs} If the effect changes with time or "
            "differs by cohort, use did."
        )


SAVED_STAGGERING = optional(
    record(Staggering, column=TEXT, cells=INTEGER, negative=INTEGER, total=FLOAT)
)


def may_be_staggered(rows: DesignRows) -> bool:
    """What can be told without a look at the rows."""
    return rows.in_memory and len(rows.design.groups) > 1 and not rows.design.formula.instruments


def staggering(solution: Solution) -> Staggering | None:
    """That of the first term that only switches on, in each level of one factor along another."""
    rows, design = solution.rows, solution.rows.design
    for at, treated in _indicators(rows, solution.basis.aliasing.kept):
        evaluator = design.evaluator(rows.encoded("").piece)
        codes = [(groups, groups.codes(design.formula, evaluator)) for groups in design.groups]
        for (_, units), (clock, times) in permutations(codes, 2):
            if len(clock.labels) == 1 and _is_staggered(treated, units, times):
                cells = np.unique(
                    (units * np.int64(clock.size) + times)[treated], return_inverse=True
                )[1]
                weights = np.bincount(cells, _row_weights(solution, at)[treated])
                negative = weights[weights < -NOISE * weights.max()]
                name = design.layout.names[at].removesuffix("[T.True]")
                return Staggering(name, len(weights), len(negative), float(negative.sum()))
    return None


def _indicators(rows: DesignRows, kept: Mask) -> Iterator[tuple[int, Mask]]:
    """The terms that have one column, of zeros and ones."""
    encoded, coding = rows.encoded(""), rows.coding
    likely = np.isin(coding.columns(encoded.block(slice(SCREENED))), (0, 1)).all(axis=1) & kept
    for term, span in rows.design.layout.terms.items():
        if term and len(span) == 1 and likely[at := span[0]]:
            own = coding.contrasts @ np.eye(coding.width, 1, -at)
            values = np.concatenate(rows.reduce(lambda batch: [batch.x.times(own)[0]]))  # noqa: B023
            if np.isin(values, (0, 1)).all():
                yield at, values == 1


def _is_staggered(treated: Mask, units: Ints, times: Ints) -> bool:
    """No unit switches off, and no one period can be the start of all that switch on."""
    end = times.max() + 1
    last_before, first = np.full(units.max() + 1, -1), np.full(units.max() + 1, end)
    np.maximum.at(last_before, units[~treated], times[~treated])
    np.minimum.at(first, units[treated], times[treated])
    switch = (last_before >= 0) & (first < end)
    if not switch.any() or (last_before >= first).any():
        return False
    return bool(last_before[switch].max() >= first[switch].min())


def _row_weights(solution: Solution, at: int) -> Floats:
    """What each row's response is multiplied by, in the sum that gives this coefficient."""
    scores = solution.scores
    direction = scores.to_root @ scores.root[at][:, None]
    each = scores.reduce(lambda batch: [weighted(batch.x.times(direction)[0], batch.weights)])
    return np.concatenate(each)
