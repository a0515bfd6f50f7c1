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
from formreg.design.rows import DesignRows
from formreg.families.distributions.gaussian import Gaussian
from formreg.families.links import IDENTITY, LOGIT, PROBIT
from formreg.fitting.least_squares import ordinary_least_squares
from formreg.inference.hypotheses.wald import WaldTest, wald_test
from formreg.numerics.arrays import Floats
from formreg.results.inferential import InferentialResult
from formreg.results.result import Result
from formreg.results.view import View, view_of
from formreg.several.compare import check_fits
from formreg.several.nesting import has_random_terms, spans
from formreg.several.ranking import check_same_response
from formreg.several.steps import at_boundary, f_steps, likelihood_steps

# On fewer degrees of freedom between groups, a likelihood ratio rejects over 8% at the 5% level.
LEAST_DF = 12
LEAST_TRIALS = 6  # and so it does with fewer trials than this for each absorbed effect


def anova_lm(*fits: Any, typ: int | str = 1) -> pd.DataFrame:
    """Test nested fits against each other, or one fit's terms.

    Parameters
    ----------
    *fits : results with standard errors
        Fits of one kind to the same rows, each nested in the next. Beside mixed models, one may
        have no random terms. Beside negative binomial fits, one may be Poisson.
    typ : {1, 2, 3}
        For a single fit, the type of its `anova`.

    Returns
    -------
    DataFrame
        A row per fit, tested against the one before: by F on the largest fit's variance, or by
        the likelihood ratio over its dispersion. Mixed models that were fitted by REML are first
        refitted by maximum likelihood, with a warning, and fixed terms that rest on few groups
        are tested by F. From Poisson to negative binomial with the same terms, the p-value is
        halved, since alpha = 0 is at the end of its range.
    """
    check_fits("anova_lm", list(fits))
    views = [view_of(fit) for fit in fits]
    mixed = any(view.variance_parameters for view in views)
    kinds = {_kind(view, mixed) for view in views}
    if any(view.fit.covariance is None for view in views) or len(kinds) > 1:
        raise FormregError(
            "anova_lm needs unpenalised fits of one model, family and link, such as all ols."
        )
    if len(fits) == 1:
        return fits[0].anova(typ)
    if typ not in (1, "I"):
        raise FormregError("typ applies to a single fit. Several are compared in their order.")
    without_alpha = sum(not _estimates_alpha(fit) for fit in fits)
    for fit, view in zip(fits, views, strict=True):
        _check_likelihood(view, tests_dispersion=without_alpha == 1 and not _estimates_alpha(fit))
    _check_nested(fits)
    if mixed:
        return _with_few_groups(_ratio_steps(_by_likelihood(fits)), fits)
    family = views[0].family
    if not family.estimates_scale:
        return _ratio_steps(fits)
    df_resid = [fit.df_resid for fit in fits]
    scales = [view.covariance.scale if view.covariance.testable else np.nan for view in views]
    table = f_steps([view.full_details.deviance for view in views], df_resid, scales)
    what = "sum of squares" if family.quadratic else "deviance"
    table.attrs["headings"] = {"ssr": f"Residual {what}", "ss_diff": what.capitalize()}
    return table


def _kind(view: View[Any], beside_mixed: bool) -> tuple[Any, ...]:
    """What fits must share.

    A model of fixed effects is a mixed one whose variances are zero, and a Poisson model is a
    negative binomial one whose alpha is zero.
    """
    family, response = view.family, view.response
    mixed = beside_mixed and not view.design.formula.absorbs
    if family.counts and not family.estimates_scale:
        return "counts", mixed, *family.settings.values()
    order: tuple[Any, ...] = tuple(response.classes) if family.ordered else ()
    if response.binary and family.link not in (LOGIT, PROBIT, IDENTITY):  # no mirror image
        order = (response.classes[response.event],)
    return mixed or view.record.model, family.name, order, *family.settings.values()


def _check_likelihood(view: View[Any], tests_dispersion: bool) -> None:
    """Refuse a fit that is not at the maximum of a likelihood that it takes to be right."""
    formula = view.design.formula
    if view.stopped_short:
        raise DataError(f"anova_lm needs the maximum, and {formula.text!r} did not converge.")
    firth = not view.variance_parameters and view.solution("anova_lm of several fits").firth
    # Errors that a Poisson fit chose for its overdispersion must not stop the test of just that.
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
    for pair in pairwise(zip(fits, aligned, strict=True)):
        (smaller, few), (larger, more) = sorted(
            pair, key=lambda each: (_parameter_count(each[0]), -_estimates_alpha(each[0]))
        )
        random = not _is_mixed(smaller) or has_random_terms(more, few)
        if _estimates_alpha(smaller) > _estimates_alpha(larger):
            raise DataError(
                f"The Poisson fit {larger.formula!r} is not nested in the negative binomial "
                f"{smaller.formula!r}. Give both the same terms, or use formreg.compare."
            )
        if not (random and spans(_fixed(more), _fixed(few), _mix(smaller, few))):
            first, second = (rows.design.formula.with_arguments for rows in (few, more))
            raise DataError(f"{first!r} is not nested in {second!r}. Use formreg.compare instead.")


def _fixed(rows: DesignRows) -> DesignRows:
    """The rows without any random terms."""
    random = rows.design.formula.syntax == "random"
    return replace(rows, design=rows.design.without_groups()) if random else rows


def _mix(fit: Result[Any], rows: DesignRows) -> Floats:
    """Coefficients that mix a fit's orthonormal columns in an arbitrary way."""
    solution = (
        view_of(fit).fit.solution
        or ordinary_least_squares(Gaussian(IDENTITY), "normal", _fixed(rows)).solution
    )
    assert solution is not None
    return np.asarray(
        solution.basis.to_params @ (np.cos(np.arange(solution.basis.rank) ** 2.0) + 2)
    )


def _estimates_alpha(fit: Result[Any]) -> bool:
    return "alpha" in view_of(fit).family.values


def _is_mixed(fit: Result[Any]) -> bool:
    return view_of(fit).variance_parameters > 0


def _parameter_count(fit: InferentialResult[Any]) -> float:
    """The parameters with any variances and alpha."""
    variances = view_of(fit).variance_parameters + view_of(fit).family.estimates_scale
    return fit.nobs - fit.df_resid + _estimates_alpha(fit) + variances


def _by_likelihood(given: Sequence[Any]) -> list[Any]:
    fits = [view_of(fit).refitted(reml=False) or fit for fit in given]
    if len({view_of(fit).details.method for fit in fits if _is_mixed(fit)}) > 1:
        raise FormregError(
            "These likelihoods are approximated in different ways, which would pass for a "
            "difference in fit. Give every model the same quadrature."
        )
    if any(new is not old for new, old in zip(fits, given, strict=True)):
        text = "The REML fits were refitted by maximum likelihood, so that they can be compared."
        warn(Note(DataWarning, text))
    return fits


def _ratio_steps(fits: Sequence[Any]) -> pd.DataFrame:
    """Likelihood-ratio tests, in which any variances and alpha count among the parameters."""
    bounded = np.diff([_estimates_alpha(fit) for fit in fits])
    if bounded.any() and any(view_of(fit).record.fit_options.get("scale", 1) != 1 for fit in fits):
        raise FormregError(
            "The test of alpha needs fits of one model, family and link, with no scale=."
        )
    # Alpha is what models the dispersion, so its own test takes the likelihoods as they are.
    own = [
        (1.0, np.inf) if b else _dispersion(f, fits) for b, f in zip(bounded, fits[1:], strict=True)
    ]
    scales, df = np.transpose(own)
    gains = np.array([_gain(*pair) for pair in pairwise(fits)]) / scales
    df_resid = [float(fit.nobs - _parameter_count(fit)) for fit in fits]
    table = likelihood_steps([fit.llf for fit in fits], df_resid, gains, df)
    table = at_boundary(table, np.r_[False, bounded])
    notes = [
        f"The likelihood ratio is divided by the largest fit's dispersion, {scale:.3g}"
        + (f", and its p-value is from F with {df:,.0f} residual df." if df < np.inf else ".")
        for scale, df in dict.fromkeys(own)
        if scale != 1
    ]
    if bounded.any():
        notes.append(
            "Poisson against negative binomial tests alpha = 0, at the end of its range. So that "
            "p-value is halved, or if terms are added too, averaged with that on one df fewer."
        )
    table.attrs |= {"notes": tuple(notes)} if notes else {}
    return table


def _dispersion(fit: Any, fits: Sequence[Any]) -> tuple[float, float]:
    """That of the largest fit of this one's family, with its df if its tests allow for those."""
    if view_of(fit).family.estimates_scale:  # the likelihood has it as a parameter
        return 1.0, np.inf
    alike = (other for other in fits if _estimates_alpha(other) == _estimates_alpha(fit))
    covariance = view_of(max(alike, key=_parameter_count)).covariance
    return covariance.scale, (covariance.kind == "pearson" and covariance.df) or np.inf


def _gain(before: Any, after: Any) -> float:
    """Twice the rise in the log-likelihood. Deviances give it for fractional counts too."""
    pair, family = (before, after), view_of(before).family
    alike = _is_mixed(before) == _is_mixed(after)
    if alike and not family.estimates_scale and not any(map(_estimates_alpha, pair)):
        first, second = (view_of(fit).details.deviance for fit in pair)
        if np.isfinite(first - second):
            return float(first - second)
    if np.isnan(gain := 2 * (after.llf - before.llf)):
        raise DataError(
            "A test of alpha or of variances needs likelihoods, and so counts that are whole."
        )
    return float(gain)


def _with_few_groups(table: pd.DataFrame, fits: Sequence[Any]) -> pd.DataFrame:
    """Where a step's fixed terms rest on few groups, F takes the likelihood ratio's place."""
    for step, pair in enumerate(pairwise(fits), 1):
        smaller, larger = sorted(pair, key=_parameter_count)
        test = _added_columns_test(smaller, larger)
        if test is None or test.df_denom is None or not test.df_denom < LEAST_DF:
            continue
        table.loc[step, ["chi2", "PR(>chi2)"]] = np.nan
        text = (
            f"The fixed terms that {larger.formula!r} adds rest on few groups, where the "
            "likelihood ratio rejects too often. "
        )
        if test.df_num == abs(table["df_diff"][step]):
            table.loc[step, ["F", "df_denom", "Pr(>F)"]] = (
                test.statistic,
                test.df_denom,
                test.pvalue,
            )
            table.attrs["notes"] = (*table.attrs.get("notes", ()), text + "They are tested by F.")
        else:
            warn(Note(DataWarning, text + "So it is NaN. Use anova() or wald_test() on that fit."))
    return table


def _added_columns_test(smaller: Any, larger: Any) -> WaldTest | None:
    """The test of the columns that only a larger mixed model has, if it has any."""
    if not (_is_mixed(larger) and larger.use_t):
        return None
    # Maximum likelihood makes the variances too small where the groups are few.
    if min(groups.size for groups in view_of(larger).design.groups) < 3 * LEAST_DF:
        larger = view_of(larger).refitted(reml=True) or larger
    parameters, before = view_of(larger).parameters, view_of(smaller)
    added = parameters.kept & ~np.isin(parameters.terms, before.columns)
    more = parameters.kept.sum() > before.predictor.aliasing.kept.sum()
    if not (more and added.any()):
        return None
    matrix = np.eye(len(added))[added]
    return wald_test(parameters, matrix, np.zeros(len(matrix)), larger.df_resid)
