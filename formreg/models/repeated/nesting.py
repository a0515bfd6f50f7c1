"""When one fit's covariance of the visits is a special case of another's, and its test."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from formreg.base.errors import DataError
from formreg.data.sample import Sample
from formreg.data.units import combined
from formreg.models.repeated.estimation import Likelihood
from formreg.models.repeated.gls import GLSView
from formreg.models.repeated.structures import BY_LAG
from formreg.models.repeated.subjects import Subjects
from formreg.results.view import View, view_of

# The other correlations that each has as special cases.
HOLDS = {"unstructured": ("toeplitz", "ar1", "exchangeable"), "toeplitz": ("ar1", "exchangeable")}
MOST_LEVEL = 0.075  # of a plain likelihood ratio at the 5% level
LEAST_ROWS = 15  # for each coefficient. With fewer, maximum likelihood biases a correlation.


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


def rests_on_few_subjects(smaller: View[Any], larger: View[Any]) -> bool:
    """Whether the plain likelihood ratio of two covariances would reject too often."""
    df = larger.variance_parameters - smaller.variance_parameters
    if not (isinstance(larger, GLSView) and df > 0):
        return False
    # Maximum likelihood does not allow for the coefficients, which inflates the ratio further.
    rows = larger.record.tally.rows
    inflation = _bartlett_factor(smaller, larger) * rows / (rows - larger.rank)
    level = special.chdtrc(df, special.chdtri(df, 0.05) / inflation)
    return bool(level > MOST_LEVEL or rows < LEAST_ROWS * larger.rank)


def corrected_ratio(smaller: View[Any], larger: View[Any]) -> float:
    """The restricted likelihood ratio of fits with the same terms, with Bartlett's correction."""
    gain = 2 * (_restricted_loss(smaller) - _restricted_loss(larger))
    return max(gain, 0.0) / _bartlett_factor(smaller, larger)


def _restricted_loss(view: View[Any]) -> float:
    if not isinstance(view, GLSView):
        return float(view.df_resid * (np.log(view.covariance.scale) + 1) / 2)
    refit = view.refitted(reml=True)
    return float((view_of(refit) if refit else view).details.loss)


def _bartlett_factor(smaller: View[Any], larger: View[Any]) -> float:
    """The mean of the restricted ratio over its df. A structure's few parameters add little."""
    df = larger.variance_parameters - smaller.variance_parameters
    few, more = (
        isinstance(view, GLSView) and view.details.correlation == "unstructured"
        for view in (smaller, larger)
    )
    if few or not more:
        return 1.0
    # With dropout, the likelihood is that of each visit's regression on those before it.
    assert isinstance(larger, GLSView)
    subjects = Subjects.of(larger.rows("anova_lm").sample, larger.options("anova_lm").repeated)
    attending = np.sort(np.bincount(subjects.visits))[::-1]
    before = np.arange(len(attending))
    left = np.maximum(attending - larger.rank / len(attending), before + 1)
    means = left * (np.log(left / 2) - special.digamma((left - before) / 2))
    return float(1 + (means - before - 1).sum() / df)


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
