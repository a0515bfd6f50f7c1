"""Compare fits by cross-validation."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd

from formreg.base import progress
from formreg.base.errors import FormregError, warn
from formreg.models.survival.curves.result import SurvfitResult
from formreg.results.result import Result
from formreg.results.view import own_view, view_of
from formreg.several.ranking import compare_candidates


def compare(
    fits: Mapping[Any, Result[Any]],
    cv: Any = 5,
    seed: int = 0,
    metric: str | None = None,
    *,
    groups: Any = None,
) -> pd.DataFrame:
    """Cross-validate models of one response on the same rows and folds, and rank them.

    Parameters
    ----------
    fits : dict
        Fitted models by name. Only the rows that all of them were fitted to are used.
    cv, seed, groups
        The folds, as for `cross_validate`.
    metric : str, optional
        What to rank by: by default `rmse`, `brier` for classifiers, or `check_loss` for
        quantile regressions at one q. Counts are ranked by `cross_entropy`, and so are any models
        beside one with several parts, or of a family such as the beta, if all are on one scale.
        Times to an event are ranked by `partial_deviance`, or `cross_entropy` for `survreg`, and by
        `concordance` if both kinds are there.

    Returns
    -------
    DataFrame
        A row per model, the best first, with its held-out metrics. `difference` is its metric
        less the best one's, and `std_error` is the standard error of the per-fold differences.
        That is NaN if the folds split a fit's clusters or groups.
    """
    if not isinstance(fits, Mapping):
        raise FormregError('compare takes a dict of fits by name, as in {"small": a, "large": b}.')
    check_fits("compare", list(fits.values()))
    candidates = {name: view_of(fit).candidate("compare") for name, fit in fits.items()}
    with progress.showing("compare"):
        table, notes = compare_candidates(candidates, cv, groups, seed, metric)
    warn(*notes)
    return table


def check_fits(function: str, fits: list[Any]) -> None:
    """Refuse anything but one or more results."""
    if not fits:
        raise FormregError(f"{function} needs at least one fit.")
    for fit in fits:
        if isinstance(fit, SurvfitResult):
            raise FormregError(
                f"{function} takes regressions, and curves have no coefficients. Use their "
                "summary(), medians() or logrank(), or fit coxph."
            )
        if own_view(fit) is None:
            raise FormregError(f"{function} takes formreg fits, not {fit!r}. Did you call .fit()?")
