"""When one fit's covariance of the visits is a special case of another's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from formreg.base.errors import DataError
from formreg.data.sample import Sample
from formreg.data.units import combined
from formreg.models.repeated.estimation import Likelihood
from formreg.models.repeated.gls import GLSView
from formreg.models.repeated.structures import BY_LAG
from formreg.results.view import View

# The other correlations that each has as special cases.
HOLDS = {"unstructured": ("toeplitz", "ar1", "exchangeable"), "toeplitz": ("ar1", "exchangeable")}


def check_covariances(smaller: View[Any], larger: View[Any], samples: Sequence[Sample]) -> None:
    """Refuse a `gls` fit beside one that it is no special case of. Independence is one of all."""
    if not smaller.variance_parameters or not any(
        isinstance(v, GLSView) for v in (smaller, larger)
    ):
        return
    if not (isinstance(smaller, GLSView) and isinstance(larger, GLSView)):
        raise DataError(
            "A gls fit is tested only against another, or against ols. For a "
            'random intercept, fit gls with correlation="exchangeable". Or compare their aic.'
        )
    pairs = zip(*map(_subjects_and_visits, (smaller, larger), samples), strict=True)
    if not all(one.max() == other.max() == combined(one, other).max() for one, other in pairs):
        raise DataError("These fits differ in their groups= or time=, so they are not nested.")
    if not _is_special_case(few := smaller.details, more := larger.details):
        raise DataError(
            f"{_named(few)} is not nested in {_named(more)}. Compare their aic instead."
        )


def _subjects_and_visits(view: GLSView, sample: Sample) -> list[Any]:
    repeated, piece = view.options("anova_lm").repeated, sample.piece("")
    return [combined(piece.column(str(name)).labels().values) for name in repeated[:2]]


def _is_special_case(few: Likelihood, more: Likelihood) -> bool:
    held = few.correlation in (more.correlation, *HOLDS.get(more.correlation, ()))
    if few.correlation in BY_LAG and more.correlation in BY_LAG:
        held = held and few.labels == more.labels and np.array_equal(few.steps, more.steps)
    return (held or len(few.steps) == 2) and few.by_time <= more.by_time


def _named(details: Likelihood) -> str:
    return f"{details.correlation!r} (variances {details.variances})"
