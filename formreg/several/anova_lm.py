"""Test nested fits against each other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import (
    DataError,
    DataWarning,
    FormregError,
    Note,
    listed,
    warn,
)
from formreg.data.aligning import common_rows
from formreg.families.distributional import Distributional
from formreg.families.exponential import ExponentialFamily
from formreg.families.observation import Observed
from formreg.fitting.deviance import measured
from formreg.fitting.distributional import full_likelihood
from formreg.fitting.model import own_threads
from formreg.models.repeated.nesting import (
    check_covariances,
)
from formreg.numerics.arrays import Floats
from formreg.numerics.newton.likelihood import Search
from formreg.results.asking.term_tests import uncounted_df
from formreg.results.inferential import InferentialResult
from formreg.results.result import Result
from formreg.results.view import View, view_of
from formreg.several.compare import check_fits
from formreg.several.few_groups import with_few_groups, with_few_subjects
from formreg.several.nesting import has_random_terms, spans_each_part
from formreg.several.pooled_steps import check_pooled, pooled_steps
from formreg.several.ranking import check_same_response
from formreg.several.special_cases import (
    ONE_MODEL,
    Assumed,
    check_related,
    limit_text,
    limits_tested,
)
from formreg.several.steps import at_boundary, f_steps, likelihood_steps

# With fewer trials for each absorbed effect, a likelihood ratio rejects over 8% at the 5% level.
LEAST_TRIALS = 6
WITH_SMOOTHS = (
    "The df of a step allow for the bias of smoothing and for the choice of the penalties, and are "
    "at least 1."
)


def anova_lm(*fits: Any, typ: int | str = 1) -> pd.DataFrame:
    """Test nested fits against each other, or one fit's terms.

    Parameters
    ----------
    *fits : results with standard errors
        Fits of one kind to the same rows, each nested in the next. They may differ in the terms of
        any part, in their random terms, by `zero="~ 1"`, or as a family does from its limit:
        negative binomial from Poisson, beta-binomial from binomial, and Student t from Gaussian.
        A Weibull `survreg` is tested against an exponential one. Cox fits must share their strata.
        `gls` fits may differ in their correlation and variances.
        `x` is nested in `s(x)`, and that step tests whether the curve is straight.
    typ : {1, 2, 3}
        For a single fit, the type of its `anova`.

    Returns
    -------
    DataFrame
        A row per fit, tested against the one before: by F on the largest fit's variance, or by
        the likelihood ratio over its dispersion. Mixed models that were fitted by REML are first
        refitted by maximum likelihood, with a warning, and fixed terms that rest on few groups
        are tested by F. Covariances of visits that rest on few subjects are tested by a corrected
        restricted ratio. A step that tests one parameter at the end of its range, such as
        a variance of zero, has its p-value halved.
    """
    check_fits("anova_lm", list(fits))
    views = [view_of(fit) for fit in fits]
    mixed = any(view.variance_parameters for view in views)
    if any(view.fit.covariance is None for view in views):
        raise FormregError(ONE_MODEL)
    if len(fits) > 1 and any(view.imputations for view in views):
        check_pooled(views)
        for singles in zip(*(fit.fits for fit in fits), strict=True):
            _check_nested(singles)
        return pooled_steps(views)
    if len(fits) > 1 and any(view.record.model == "finegray" for view in views):
        raise FormregError(
            "finegray's weighted likelihood is no true one, so it has no likelihood ratio. "
            "Use anova() or wald_test() on the largest fit."
        )
    for one, other in pairwise(views):
        check_related(one, other, mixed)
    if len(fits) == 1:
        return fits[0].anova(typ)
    if typ not in (1, "I"):
        raise FormregError("typ applies to a single fit. Several are compared in their order.")
    for view in views:
        _check_likelihood(view, views)
    _check_nested(fits)
    if mixed:
        pairs = [_in_order(*pair) for pair in pairwise(fits)]
        return with_few_subjects(with_few_groups(_ratio_steps(_by_likelihood(fits)), pairs), pairs)
    family = views[0].family
    if not all(view.family.estimates_scale for view in views):
        return _ratio_steps(fits)
    df_resid = [fit.df_resid for fit in fits]
    scales = [view.covariance.scale if view.covariance.testable else np.nan for view in views]
    table = f_steps(
        [view.full_details.deviance for view in views], df_resid, _df_steps(views, df_resid), scales
    )
    what = "sum of squares" if family.quadratic else "deviance"
    table.attrs["headings"] = {"ssr": f"Residual {what}", "ss_diff": what.capitalize()}
    table.attrs |= {"notes": (WITH_SMOOTHS,)} if any(v.design.smooths for v in views) else {}
    return table


def _df_steps(views: Sequence[View[Any]], df_resid: Sequence[float]) -> Floats:
    """Each fit's degrees of freedom beyond the one before.

    A penalty can leave a step next to none, on which any gain at all would be significant.
    """
    steps = [0.0]
    for (one, other), fall in zip(pairwise(views), 0 - np.diff(df_resid), strict=True):
        if one.design.smooths or other.design.smooths:
            sign = np.sign(_size(other) - _size(one))
            fall = sign * max(sign * (fall + uncounted_df(other) - uncounted_df(one)), 1)
        steps.append(fall)
    return np.array(steps)


def _check_likelihood(view: View[Any], views: Sequence[View[Any]]) -> None:
    """Refuse a fit that is not at the maximum of a likelihood that it takes to be right."""
    formula = view.design.formula
    if view.stopped_short:
        raise DataError(f"anova_lm needs the maximum, and {formula.text!r} did not converge.")
    firth = not view.variance_parameters and view.solution("anova_lm of several fits").firth
    # Errors that a fit chose for its overdispersion must not stop the test of just that.
    tests_dispersion = sum(_spread(other) == _spread(view) for other in views) == 1 and all(
        _spread_count(view) <= _spread_count(other) for other in views
    )
    chosen = (
        view.record.fit_options.get("cov_type") is None and "weights" not in view.record.options
    )
    if (
        (view.covariance.robust and not (chosen and tests_dispersion))
        or firth
        or formula.instruments
    ):
        raise FormregError(
            "anova_lm cannot compare robust or Firth fits, or those with instruments. "
            "Use anova() or wald_test() on the largest."
        )
    binomial = view.response.kind in ("event", "shares")
    short = binomial and view.record.tally.weight < LEAST_TRIALS * view.absorbed
    if short or (view.absorbed and not view.refits):
        raise DataError(
            "The absorbed levels are so short that they bias the likelihood ratio. "
            "Use wald_test() on the largest fit."
        )


def _check_nested(fits: Sequence[InferentialResult[Any]]) -> None:
    given = [view_of(fit).rows("anova_lm of several fits") for fit in fits]
    samples, sizes = common_rows([rows.sample for rows in given]), [rows.size for rows in given]
    if set(sizes) != {samples[0].tally().rows}:
        raise DataError(
            f"The models were fitted to different rows ({listed(sizes)} of them), so they cannot "
            "be tested against each other. Fit each again to the rows that all of them keep."
        )
    check_same_response([fit.formula for fit in fits], [rows.design for rows in given], samples)
    aligned = [replace(rows, sample=sample) for rows, sample in zip(given, samples, strict=True)]
    for pair in pairwise(zip(map(view_of, fits), aligned, strict=True)):
        (smaller, few), (larger, more) = sorted(pair, key=lambda each: _size(each[0]))
        limits_tested(smaller, larger)
        check_covariances(smaller, larger, (few.sample, more.sample))
        _check_weights(smaller, larger)
        random = not smaller.variance_parameters or has_random_terms(more, few)
        if not (random and spans_each_part(more, few, smaller.fit.solution)):
            first, second = (rows.design.formula.with_arguments for rows in (few, more))
            raise DataError(f"{first!r} is not nested in {second!r}. Use formreg.compare instead.")


def _check_weights(one: View[Any], other: View[Any]) -> None:
    if (
        "weights" in one.record.options
        and one.family.estimates_scale != other.family.estimates_scale
    ):
        raise FormregError(
            "The weights divide the variance of one of these fits, and multiply the log-likelihood "
            "of the other, so the fits are not nested. If they count rows, give freq_weights."
        )


def _spread(view: View[Any]) -> tuple[Any, ...]:
    """All that lets the response vary about the fixed part of its mean."""
    parts = tuple(part.name for part in view.design.formula.parts)
    return Assumed.of(view), parts, view.variance_parameters > 0


def _spread_count(view: View[Any]) -> int:
    assumed, parts, mixed = _spread(view)
    return int(len(assumed.parameters) + len(parts) + mixed + view.family.estimates_scale)


def _is_mixed(fit: Result[Any]) -> bool:
    return view_of(fit).variance_parameters > 0


def _parameter_count(view: View[Any]) -> float:
    """All that a likelihood is maximised over, with any variances and the family's parameters."""
    family = view.family
    held = 0 if len(family.ancillary) else len(family.values)  # the rank has the ancillary ones
    return view.rank + held + view.variance_parameters + family.estimates_scale


def _size(view: View[Any]) -> int:
    """The same, with every coefficient of a smooth counted whole, as nesting goes by those."""
    return round(_parameter_count(view) + view.shrunk)


def _in_order(*fits: Any) -> list[Any]:
    return sorted(fits, key=lambda fit: _size(view_of(fit)))


def _by_likelihood(given: Sequence[Any]) -> list[Any]:
    fits = [view_of(fit).refitted(reml=False) or fit for fit in given]
    # A linear mixed model's likelihood is exact, and so agrees with any approximation of it.
    views = (view_of(fit) for fit in fits if _is_mixed(fit))
    if len({view.details.method for view in views if not view.family.estimates_scale}) > 1:
        raise FormregError(
            "These likelihoods are approximated in different ways, which would pass for a "
            "difference in fit. Give every model the same quadrature."
        )
    if any(new is not old for new, old in zip(fits, given, strict=True)):
        text = "The REML fits were refitted by maximum likelihood, so that they can be compared."
        warn(Note(DataWarning, text))
    return fits


def _ratio_steps(fits: Sequence[Any]) -> pd.DataFrame:
    """Likelihood-ratio tests, in which the variances and the family's parameters count too."""
    views = [view_of(fit) for fit in fits]
    bounded = [_at_ends(*map(view_of, _in_order(*pair))) for pair in pairwise(fits)]
    # These steps test what models the dispersion, so they take the likelihoods as they are.
    plain = [_spread(one) != _spread(other) for one, other in pairwise(views)]
    if any(plain) and any(view.record.fit_options.get("scale", 1) != 1 for view in views):
        raise FormregError(
            "A test of the dispersion needs fits of one model, family and link, with no scale=."
        )
    own = [
        (1.0, np.inf) if p else _dispersion(v, views) for p, v in zip(plain, views[1:], strict=True)
    ]
    scales, df = np.transpose(own)
    llf = list(map(_maximum, fits)) if any(plain) else [fit.llf for fit in fits]
    gains = np.array(list(map(_gain, views, views[1:], 2 * np.diff(llf)))) / scales
    df_resid = [float(fit.nobs - _parameter_count(view_of(fit))) for fit in fits]
    table = likelihood_steps(llf, df_resid, _df_steps(views, df_resid), gains, df)
    table = at_boundary(table, np.array([False, *map(bool, bounded)]))
    notes = [
        f"The likelihood ratio is divided by the largest fit's dispersion, {scale:.3g}"
        + (f", and its p-value is from F with {df:,.0f} residual df." if df < np.inf else ".")
        for scale, df in dict.fromkeys(own)
        if scale != 1
    ]
    notes += [_boundary_note(step, ends) for step, ends in enumerate(bounded, 1) if ends]
    notes += [WITH_SMOOTHS] * any(view.design.smooths for view in views)
    table.attrs |= {"notes": tuple(notes)} if notes else {}
    return table


def _at_ends(smaller: View[Any], larger: View[Any]) -> list[str]:
    """Each hypothesis of a step that puts a parameter at the end of its range."""
    few, more = (
        sum(v.design.group_widths) * bool(v.variance_parameters) for v in (smaller, larger)
    )
    return [*map(limit_text, limits_tested(smaller, larger)), *["a variance of 0"] * (more - few)]


def _boundary_note(step: int, ends: Sequence[str]) -> str:
    if len(ends) == 1:
        return (
            f"Row {step} tests {ends[0]}, at the end of its range. So that p-value is halved, or "
            "if other parameters are added too, averaged with that on one df fewer."
        )
    return (
        f"Row {step} tests {len(ends)} parameters at the ends of their ranges. Its p-value is "
        "averaged with that on one df fewer, which is an upper bound. Add them one at a time."
    )


def _dispersion(view: View[Any], views: Sequence[View[Any]]) -> tuple[float, float]:
    """That of the largest fit of this one's kind, with its df if its tests allow for those."""
    if view.family.estimates_scale:  # the likelihood has it as a parameter
        return 1.0, np.inf
    alike = (other for other in views if _spread(other) == _spread(view))
    covariance = max(alike, key=_size).covariance
    return covariance.scale, (covariance.kind == "pearson" and covariance.df) or np.inf


def _maximum(fit: Any) -> float:
    """The highest log-likelihood, with every constant.

    A GLM's own is at Pearson's dispersion, and that of `logit` has no binomial coefficients.
    """
    view, family, purpose = view_of(fit), view_of(fit).family, "anova_lm of several fits"
    if view.variance_parameters or not isinstance(family, ExponentialFamily) or np.isnan(fit.llf):
        return float(fit.llf)
    if view.response.kind == "shares":
        return measured(view.solution(purpose), family).llf
    if not family.estimates_scale or family.quadratic:
        return float(fit.llf)
    rows, full = view.rows(purpose), Distributional.of(Observed(family))
    with own_threads(rows):
        return full_likelihood(full, Search(), rows, with_null=False).details.llf


def _gain(before: View[Any], after: View[Any], twice_the_rise: float) -> float:
    """Twice the rise in the log-likelihood. Deviances give it for fractional counts too."""
    family = before.family
    known = not (family.estimates_scale or family.values or isinstance(family, Distributional))
    if known and _spread(before) == _spread(after):
        fall = before.details.deviance - after.details.deviance
        if np.isfinite(fall):
            return float(fall)
    if np.isnan(twice_the_rise):
        raise DataError(
            "A test of a family's parameters or of variances needs likelihoods, and so counts that "
            "are whole."
        )
    return float(twice_the_rise)
