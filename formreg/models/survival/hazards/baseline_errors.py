"""How the log of the cumulative baseline hazard varies, together with the coefficients.

It moves with the coefficients, by minus the mean of the rows at risk. It also has noise of its own
from the events. That is Poisson's under the usual errors, as in R, and otherwise a sandwich.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from formreg.base.errors import DataError
from formreg.covariance.choice import CLUSTERED, carrying, robust_meat
from formreg.covariance.covariance import Covariance
from formreg.design.rows import DesignRows, Tagger
from formreg.models.survival.hazards.solution import RiskSolution, scores_of
from formreg.numerics.arrays import Floats, ratio
from formreg.numerics.blocks import Block, Cells
from formreg.numerics.matrix.aliasing import Aliasing
from formreg.numerics.matrix.basis import Basis
from formreg.numerics.risk_sets.partial import risks
from formreg.numerics.risk_sets.slot_sums import Exposure
from formreg.numerics.risk_sets.timeline import EVENT, STRATUM
from formreg.numerics.rows import Batch, Summary, after
from formreg.results.view import View

MOST_STRATA = 2000
SEPARATED = "It rests on a coefficient that has no finite estimate."


def with_baseline(view: View[Any], time: float, count: int) -> tuple[Covariance, Floats]:
    """The covariance of the coefficients, each stratum's log at a time and any frailties.

    The (count, columns) slopes of the last two in the coefficients come with it.
    """
    choice = view.source("The errors of a survival prediction").choice
    robust = choice is not None and choice.sandwich  # the fit's own is not, with no coefficients
    solution, fitted = cast(RiskSolution, view.fit.solution), view.solved.covariance
    hazards, coding = solution.hazards, view.design.layout.coding
    timeline, strata = hazards.timeline, view.design.strata.size if view.design.strata else 1
    if strata > MOST_STRATA:
        raise DataError(f"The errors of a baseline take up to {MOST_STRATA:,} strata.")
    reached = 1.0 * (timeline.times <= time + timeline.tolerance)
    totals = Cells(timeline.strata, strata).transposed(reached)
    cumulative = np.maximum(totals @ hazards.increments, 1e-300)
    means = totals @ hazards.slopes / cumulative[:, None]
    slopes = np.pad(-solution.in_columns(means), ((0, count - strata), (0, 0)))

    # The frailties move the baseline, even where a prediction leaves out their own effects.
    raw = coding.contrasts.shape[0]
    of_frailties = solution.raw_root[raw:]
    root = np.pad(np.vstack([fitted.root, slopes @ fitted.root]), ((0, 0), (0, len(of_frailties))))
    root[len(fitted.root) :] += np.vstack([-means[:, raw:] @ of_frailties, of_frailties])[:count]
    noise = np.ones(strata) if robust else np.sqrt(totals @ hazards.second[0])
    # Each baseline's own noise is one more column of the root, which any meat then scales.
    own = np.eye(len(root), strata, -len(fitted.root)) * noise / cumulative
    own[:, cumulative <= 1e-300] = 0
    covariance = replace(
        fitted,
        root=np.c_[root, own],
        undefined=np.pad(fitted.undefined, (0, count)),
        withheld=None if fitted.withheld is None else np.pad(fitted.withheld, ((0, count), (0, 0))),
        meat=_meat(view, solution, reached, strata) if robust else None,
        satterthwaite=None,
        plain_degrees=None,
        overall=None,
    )
    if (diverging := fitted.undefined & solution.basis.aliasing.kept).any():
        covariance = covariance.without(SEPARATED, np.pad(diverging, (0, count)))
    return covariance, slopes


def _meat(view: View[Any], solution: RiskSolution, reached: Floats, strata: int) -> Floats:
    """The middle of the sandwich, with the rows' influence on each baseline after their scores."""
    origin, hazards = view.source(""), solution.hazards
    assert origin.choice is not None and origin.choice.kind is not None
    events = hazards.timeline.weights[:, EVENT]
    own = np.zeros(hazards.timeline.weights.shape)
    own[:, EVENT] = reached * np.nan_to_num(ratio(hazards.increments, events))
    expected = Exposure.of(hazards.timeline, *(hazards.second[:2] * reached)[:, :, None])
    influence = partial(_influence, solution.raw, own.ravel(), expected)
    run = partial(_by_stratum, solution.score_pass(influence), strata)
    size = solution.basis.rank + strata
    basis = Basis(np.eye(size), None, Aliasing.none(size), np.zeros(size, bool), False)
    root = np.eye(size)
    if rank := solution.basis.rank:
        root[:rank, :rank] = solution.scores.inverse_root
    both = scores_of(origin.rows, basis, root, run)
    both, options = carrying(both, origin.choice)
    kind = "CR1" if origin.choice.kind in CLUSTERED else origin.choice.kind
    meat = robust_meat(both, kind, options, False).matrix
    meat[:rank, :rank] += view.solved.covariance.bias
    return meat


def _influence(raw: Floats, own: Floats, expected: Exposure, batch: Batch) -> Floats:
    places: Any = batch.y
    return np.asarray(own[places.ends] - risks(raw, batch) * expected.of_rows(places)[:, 0])[None]


def _by_stratum(
    run: Callable[..., Summary],
    strata: int,
    rows: DesignRows,
    summarise: Callable[[Batch], Summary],
    tag: Tagger | None,
) -> Summary:
    """The pass with its last column spread over the strata."""
    return run(rows, partial(after, partial(_spread, strata), summarise), tag)


def _spread(strata: int, batch: Batch) -> Batch:
    cells = Cells(batch.y[:, STRATUM].astype(np.intp), strata, batch.x.dense[-1])
    return batch._replace(x=Block(batch.x.dense[:-1], (cells,)))
