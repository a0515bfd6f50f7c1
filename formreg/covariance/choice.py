"""The covariance that a user asks for, with the small-sample factors of R's `sandwich`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from formreg.covariance.cautions import (
    dispersion_notes,
    exact_fit_notes,
    robust_notes,
    weight_notes,
)
from formreg.covariance.clusters import cluster_meat
from formreg.covariance.covariance import Covariance
from formreg.covariance.sandwich import row_meat
from formreg.covariance.solution import Solution
from formreg.errors import DataError, FormregError, Note, check_choice
from formreg.numerics.arrays import Floats

KINDS = ("nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster")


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
    classical: Covariance, solution: Solution, choice: CovarianceChoice, row_factor: bool
) -> tuple[Covariance, tuple[Note, ...]]:
    """The covariance that was asked for. Any groups are those of the solution's sample.

    `row_factor` says whether clustered errors have the factor (n − 1) / (n − k), as for `lm`.
    """
    count, root = solution.rows.tally.observations, solution.inverse_root
    df, meat = count - len(root), None
    meats: list[Floats] = []
    clusters: tuple[int, ...] = ()
    of_labels: tuple[Note, ...] = ()
    if choice.kind != "nonrobust" and solution.firth:
        raise FormregError(
            f"A Firth fit has no {choice.kind} covariance: it solves other equations."
        )
    if choice.kind != "nonrobust" and df <= 0:
        raise DataError("Robust errors need more rows than coefficients.")
    if choice.kind == "cluster":
        meat, meats, clusters, of_labels = cluster_meat(solution)
        meat, df = meat * ((count - 1) / df if row_factor else 1), min(clusters) - 1
    elif choice.kind != "nonrobust":
        meat = row_meat(solution, choice.kind) * (count / df if choice.kind == "HC1" else 1)
    use_t = solution.family.estimates_scale if choice.use_t is None else choice.use_t
    meat = None if meat is None else root.T @ meat @ root
    df_t = float(df) if use_t else None
    covariance = replace(classical, df=df_t, kind=choice.kind, meat=meat, clusters=clusters)
    notes = exact_fit_notes(solution, covariance)
    if meat is not None and not notes:
        notes = robust_notes(solution, covariance, [root.T @ m @ root for m in meats] or [meat])
    notes += dispersion_notes(solution, covariance)
    return covariance, (*of_labels, *weight_notes(solution, covariance), *notes)
