"""Sandwich covariances, with the small-sample factors of R's `sandwich`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from formreg.errors import DataError, DataWarning, FormregError, Note, check_choice, counted
from formreg.inference.clusters import cluster_meat
from formreg.inference.covariance import Covariance
from formreg.inference.solution import Solution, precisions
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.blocks import Gram
from formreg.numerics.losses import Loss, output_pairs
from formreg.numerics.objective import paired
from formreg.numerics.passes import Batch

KINDS = ("nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster")
LEVERAGE_POWERS = {"HC2": 1, "HC3": 2}
NEGATIVE_VARIANCE = Note(
    DataWarning,
    "The two-way clustered covariance has a negative variance, whose standard error is NaN. "
    "That happens with few clusters: cluster by one grouping.",
)
NO_VARIANCE = Note(
    DataWarning,
    "Some robust standard errors are zero but for rounding, so their tests mean nothing. That "
    "happens to a coefficient that rests on one cluster or row, as when the groups are a term.",
)


@dataclass(frozen=True)
class CovarianceChoice:
    """The covariance options of a fit."""

    kind: str = "nonrobust"
    groups: Any = None
    use_t: bool | None = None

    @classmethod
    def of(
        cls, kind: str, groups: Any, cov_kwds: Mapping[str, Any] | None, use_t: bool | None
    ) -> CovarianceChoice:
        kind = (
            {k.lower(): k for k in KINDS}.get(kind.lower(), kind) if isinstance(kind, str) else kind
        )
        check_choice("cov_type", kind, KINDS)
        check_choice("use_t", use_t, (None, True, False))
        if not isinstance(cov_kwds, Mapping | None):
            raise FormregError('cov_kwds must be a dict, as in {"groups": "school"}.')
        for key in (cov_kwds or {}).keys() - {"groups"}:
            raise TypeError(f"cov_kwds takes only 'groups', not {key!r}.")
        if cov_kwds and groups is not None:
            raise FormregError("Give groups once: as groups=, or in cov_kwds.")
        groups = cov_kwds["groups"] if cov_kwds else groups
        if (kind == "cluster") != (groups is not None):
            raise FormregError('cov_type="cluster" and groups= go together. Give both or neither.')
        return cls(kind, groups, use_t)


def chosen_covariance(
    classical: Covariance, solution: Solution, choice: CovarianceChoice, least_squares: bool
) -> tuple[Covariance, tuple[Note, ...]]:
    """The covariance that was asked for. Any groups are those of the solution's sample."""
    count = solution.rows.tally.observations
    df = count - len(solution.position)
    meat = None
    clusters: tuple[int, ...] = ()
    if choice.kind != "nonrobust" and df <= 0:
        raise DataError("Robust errors need more rows than coefficients.")
    if choice.kind == "cluster":
        meat, clusters = cluster_meat(solution)
        meat, df = meat * ((count - 1) / df if least_squares else 1), min(clusters) - 1
    elif choice.kind != "nonrobust":
        meat = _row_meat(solution, choice.kind) * (count / df if choice.kind == "HC1" else 1)
    use_t = least_squares if choice.use_t is None else choice.use_t
    covariance = replace(
        classical,
        df=float(df) if use_t else None,
        kind=choice.kind,
        meat=None if meat is None else solution.inverse_root.T @ meat @ solution.inverse_root,
        clusters=clusters,
    )
    return covariance, () if meat is None else _notes(covariance)


def _notes(robust: Covariance) -> tuple[Note, ...]:
    root = robust.root[~robust.undefined]
    errors, classical = robust.errors(root), replace(robust, meat=None).errors(root)
    faults = {NEGATIVE_VARIANCE: np.isnan(errors), NO_VARIANCE: errors < 1e-7 * classical}
    return tuple(note for note, flags in faults.items() if flags.any())


def _row_meat(solution: Solution, kind: str) -> Floats:
    power = LEVERAGE_POWERS.get(kind, 0)
    middle = solution.inverse_information if power else None
    grams, decisive = solution.reduce(
        partial(_row_sums, solution.loss, solution.coefficients, middle, power)
    )
    if decisive:
        raise DataError(
            f"{kind} divides by 1 − leverage, and the leverage is 1 in {counted(decisive, 'row')}, "
            "as for the only row of a level. Join rare levels, or use HC1."
        )
    return paired([solution.basis.gram(gram) for gram in grams], solution.loss.outputs)


def _row_sums(
    loss: Loss, coefficients: Floats, middle: Floats | None, power: int, batch: Batch
) -> tuple[tuple[Gram, ...], int]:
    _, slopes, bends = loss.derivatives(batch.x.times(coefficients), batch.y, middle is not None)
    slopes, decisive = weighted(slopes, precisions(batch)), 0
    if middle is not None:
        room = 1 - weighted(bends[0] * batch.x.quadratic(middle), precisions(batch))
        decisive = int((room < 1e-9).sum())
        slopes = slopes / np.maximum(room, 1e-9) ** (power / 2)
    products = [weighted(slopes[k] * slopes[j], batch.counts) for k, j in output_pairs(len(slopes))]
    return batch.x.grams(products), decisive
