"""What has no standard error is averaged over the imputations."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from formreg.families.family import Family
from formreg.results.view import View, view_of

ONE_DATA_SET = "a single data set. Ask each of `fits`"


def mean_of(each: Sequence[Any]) -> Any:
    """The mean of numbers, arrays or frames, or of each one in a dict or a tuple."""
    first = each[0]
    if isinstance(first, Mapping):
        return {key: mean_of([own[key] for own in each]) for key in first}
    if isinstance(first, tuple | list):
        return tuple(map(mean_of, zip(*each, strict=True)))
    mean = sum(each[1:], first) / len(each)
    if isinstance(first, pd.Series | pd.DataFrame):
        mean.attrs = dict(first.attrs)
    return mean


def with_mean_floats(each: Sequence[Any]) -> Any:
    """The first of some dataclasses, with the mean of any of its numbers that differ."""
    found = {field.name: [getattr(own, field.name) for own in each] for field in fields(each[0])}
    floats = {name: own for name, own in found.items() if isinstance(own[0], float)}
    return replace(each[0], **{k: mean_of(own) for k, own in floats.items() if len(set(own)) > 1})


def mean_family(each: Sequence[Family]) -> Family:
    """With the mean of each parameter, on the scale on which it was fitted."""
    ancillary = mean_of([np.asarray(own.ancillary) for own in each])
    family: Family = with_mean_floats(each) if is_dataclass(each[0]) else each[0]
    return family.with_ancillary(ancillary)


def typical_view(each: Sequence[View[Any]]) -> View[Any]:
    """The first fit with the mean of all the fits' variances, to show as a single fit's are."""
    first, details = each[0], each[0].details
    if hasattr(details, "covariances"):
        details = replace(details, covariances=mean_of([own.details.covariances for own in each]))
    if hasattr(details, "matrix"):  # of repeated visits
        details = replace(details, matrix=mean_of([own.details.matrix for own in each]))
    if getattr(details, "frailties", None):
        variances = mean_of([own.details.frailties.variances for own in each])
        details = replace(details, frailties=replace(details.frailties, variances=variances))
    assert first.fit.covariance is not None
    scale = mean_of([own.covariance.scale for own in each])
    predictor = replace(first.predictor, family=mean_family([own.family for own in each]))
    covariance = replace(first.fit.covariance, scale=scale)
    return replace(
        first, fit=replace(first.fit, predictor=predictor, details=details, covariance=covariance)
    )


def typical_fit(fits: Sequence[Any]) -> Any:
    view = typical_view([view_of(fit) for fit in fits])
    return view.result_type(view.fit, view.record, view.origin, view.saved)


def _mean(fits: Sequence[Any], name: str) -> Any:
    return mean_of([getattr(fit, name) for fit in fits])


def _of_typical(fits: Sequence[Any], name: str) -> Any:
    return getattr(typical_fit(fits), name)


def _by_fishers_z(fits: Sequence[Any], name: str) -> float:
    """As `mice::pool.r.squared`, which has no answer for a share below 0."""
    shares = np.array([getattr(fit, name) for fit in fits])
    if not ((shares >= 0) & (shares < 1)).all():
        return float(shares.mean())
    return float(np.tanh(np.arctanh(np.sqrt(shares)).mean()) ** 2)


AVERAGED: dict[str, Callable[[Sequence[Any], str], Any]] = {
    **dict.fromkeys(("rsquared", "rsquared_adj", "rsquared_within"), _by_fishers_z),
    **dict.fromkeys(("rsquared_marginal", "rsquared_conditional", "icc", "scale"), _mean),
    **dict.fromkeys(("residual_covariance", "working_correlation"), _mean),
    **dict.fromkeys(("variance_components", "cov_re", "family_params", "q"), _of_typical),
    "converged": lambda fits, name: all(fit.converged for fit in fits),
    "singular": lambda fits, name: any(fit.singular for fit in fits),
}
