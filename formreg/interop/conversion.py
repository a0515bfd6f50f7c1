"""Hand a fit to statsmodels. This is the only place that imports it, and only when asked."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn, cast

import numpy as np
import pandas as pd
import scipy

from formreg.base.errors import DataError, FormregError, UnavailableError, listed
from formreg.base.extras import require
from formreg.families.distributional import Distributional
from formreg.fitting.hints import OWN_RESULT, borrowed, borrowed_method
from formreg.interop.arrays import Arrays
from formreg.numerics.arrays import Floats
from formreg.results.members import unavailable
from formreg.results.view import view_of

FAMILIES = {
    "gaussian": "Gaussian",
    "binomial": "Binomial",
    "quasibinomial": "Binomial",
    "poisson": "Poisson",
    "quasipoisson": "Poisson",
    "gamma": "Gamma",
    "inverse_gaussian": "InverseGaussian",
    "tweedie": "Tweedie",
    "negative_binomial": "NegativeBinomial",
}
LINKS = {
    "identity": "Identity",
    "log": "Log",
    "logit": "Logit",
    "probit": "Probit",
    "cloglog": "CLogLog",
    "inverse": "InversePower",
    "inverse_squared": "InverseSquared",
    "sqrt": "Sqrt",
}
LATENT = {"logit": "logistic", "probit": "norm", "cloglog": "gumbel_l"}  # SciPy's names
CLASSES = {
    "logit": "Logit",
    "probit": "Probit",
    "poisson": "Poisson",
    "negativebinomial": "NegativeBinomial",
    "mnlogit": "MNLogit",
}


@borrowed_method()
def to_statsmodels(fit: Any) -> Any:
    """See `Result.to_statsmodels`."""
    _check_has_counterpart(fit)
    arrays = Arrays.of(fit.model, "to_statsmodels()")
    kept = view_of(fit).parameters.kept
    estimates = view_of(fit).parameters.values[kept]
    covariance = view_of(fit).covariance.matrix()[np.ix_(kept, kept)]
    if view_of(fit).family.ordered:
        estimates, covariance = _with_log_gaps(
            estimates, covariance, view_of(fit).parameters.ancillary
        )
    theirs = FITTERS[view_of(fit).record.model](fit, arrays, estimates)
    gaps = np.abs(np.ravel(theirs.params, "F") - estimates)
    if (gaps > 1e-3 * np.sqrt(np.diag(covariance)) + 1e-6 * np.abs(estimates)).any():
        raise DataError(
            "statsmodels does not reach the same estimates on this design. Its columns may be "
            "nearly collinear, or the optimum may be on a boundary."
        )
    # The two libraries define some covariances differently, so ours is put in place of theirs.
    inner = theirs._results
    inner.cov_params_default, inner.cov_type, inner.use_t = covariance, fit.cov_type, fit.use_t
    inner.df_resid_inference = view_of(fit).covariance.df_denom(fit.df_resid)
    if view_of(fit).covariance.robust:
        inner.cov_kwds = {"description": f"The covariance is formreg's {fit.cov_type}."}
    return theirs


@borrowed("result", name="_results")
def _unwrapped(fit: Any) -> NoReturn:
    """statsmodels asks for this to get bare arrays.

    After an AttributeError it would go on, and take our labels for positions.
    """
    raise FormregError(f"A formreg result has no '_results'. {OWN_RESULT}")


def _check_has_counterpart(fit: Any) -> None:
    if view_of(fit).record.model not in FITTERS:
        raise _refusal(fit, f"one of the models {listed(FITTERS, 12)}")
    if view_of(fit).variance_parameters:
        raise _refusal(fit, "a model with no random terms")
    if view_of(fit).design.smooths:
        raise _refusal(fit, "a model with no smooths. Use a spline such as cr(x, df=5)")
    if view_of(fit).record.model == "glm" and isinstance(view_of(fit).family, Distributional):
        raise _refusal(fit, "one of statsmodels' GLM families, with no zero or dispersion part")
    if view_of(fit).record.fit_options.get("method") == "firth":
        raise _refusal(fit, "a method that statsmodels has, and it lacks Firth's")
    if view_of(fit).covariance.satterthwaite:
        needs = "one number of degrees of freedom for all tests, as statsmodels has"
        raise _refusal(fit, f'{needs}. Fit with cov_type="CR1"')
    if not getattr(fit, "converged", True):
        raise DataError("to_statsmodels() needs the maximum, and this fit did not converge.")


def _refusal(fit: Any, needs: str) -> UnavailableError:
    return unavailable(fit, "to_statsmodels", needs)


def _library(module: str = "api") -> Any:
    return require(f"statsmodels.{module}", "statsmodels")


def _least_squares(fit: Any, arrays: Arrays, estimates: Floats) -> Any:
    if arrays.encoded.offset is not None:
        return _glm(fit, arrays, estimates)
    if arrays.encoded.piece.precisions is None:
        return _model(_library().OLS, fit, arrays).fit()
    return _model(_library().WLS, fit, arrays, weights=arrays.precisions[arrays.copies]).fit()


def _glm(fit: Any, arrays: Arrays, estimates: Floats) -> Any:
    own, families = cast(Any, view_of(fit).family), _library().families
    settings = {"var_power" if k == "power" else k: v for k, v in (own.fixed | own.values).items()}
    name, settings = (
        ("Poisson", {}) if settings.get("alpha") == 0 else (FAMILIES[own.name], settings)
    )
    family = getattr(families, name)(
        link=getattr(families.links, LINKS[own.link.name])(), **settings
    )
    weights = arrays.precisions[arrays.copies]
    # It warns of any link that could leave the family's range, which this fit has not done.
    domain = _library("tools.sm_exceptions").DomainWarning
    with warnings.catch_warnings(action="ignore", category=domain):
        model = _model(_library().GLM, fit, arrays, family=family, var_weights=weights)
    # Given a number for the scale, statsmodels changes how it computes a Gaussian likelihood.
    usual = "X2" if own.estimates_scale else None
    scale = float(fit.scale) if view_of(fit).record.fit_options.get("scale") else usual
    return model.fit(start_params=estimates, scale=scale)


def _discrete(fit: Any, arrays: Arrays, estimates: Floats) -> Any:
    name = view_of(fit).record.model
    weighted = arrays.encoded.piece.precisions is not None
    if name in ("logit", "probit", "poisson") and weighted:
        return _glm(fit, arrays, estimates)
    _check_unweighted(fit, arrays)
    if name == "negativebinomial" and not estimates[-1]:
        raise _refusal(fit, "an alpha above zero. Fit poisson instead")
    model = _model(getattr(_library(), CLASSES[name]), fit, arrays)
    return model.fit(start_params=estimates, method="newton", disp=False)


def _ordinal(fit: Any, arrays: Arrays, estimates: Floats) -> Any:
    _check_unweighted(fit, arrays)
    endog, exog, options = _inputs(fit, arrays)
    labels = pd.Categorical.from_codes(endog.astype(int), fit.classes, ordered=True)
    latent = getattr(scipy.stats, LATENT[view_of(fit).family.link.name])
    model = _library("miscmodels.ordinal_model").OrderedModel(
        pd.Series(labels, endog.index, name=endog.name), exog.iloc[:, 1:], distr=latent, **options
    )
    return model.fit(start_params=estimates, method="bfgs", disp=False)


FITTERS: dict[str, Callable[[Any, Arrays, Floats], Any]] = {
    "ols": _least_squares,
    "glm": _glm,
    **dict.fromkeys(CLASSES, _discrete),
    "ordinal": _ordinal,
}


def _check_unweighted(fit: Any, arrays: Arrays) -> None:
    if arrays.encoded.piece.precisions is not None:
        raise _refusal(fit, "a fit without weights, since statsmodels' model takes none")


def _with_log_gaps(estimates: Floats, covariance: Floats, cutpoints: int) -> tuple[Floats, Floats]:
    """statsmodels holds the first cutpoint, and then the logs of the gaps."""
    later = np.arange(len(estimates) - cutpoints + 1, len(estimates))
    gaps, gradient = estimates[later] - estimates[later - 1], np.eye(len(estimates))
    gradient[later, later], gradient[later, later - 1] = 1 / gaps, -1 / gaps
    changed = np.r_[estimates[: len(estimates) - len(later)], np.log(gaps)]
    return changed, gradient @ covariance @ gradient.T


def _inputs(fit: Any, arrays: Arrays) -> tuple[pd.Series, pd.DataFrame, dict[str, Any]]:
    """The response, the columns that are not aliased and any offset, with rows repeated."""
    copies, offset, response = arrays.copies, arrays.encoded.offset, view_of(fit).response
    endog, exog = (
        arrays.endog.iloc[copies],
        arrays.exog.iloc[copies, view_of(fit).predictor.aliasing.kept],
    )
    if view_of(fit).family.output_classes:  # statsmodels' base is the first class
        endog = (endog + (endog < response.base)).mask(endog == response.base, 0)
    return endog, exog, {} if offset is None else {"offset": offset[copies]}


def _model(kind: Any, fit: Any, arrays: Arrays, **options: Any) -> Any:
    """The model from the formula if that gives the same arrays, so that it can read new data."""
    endog, exog, offset = _inputs(fit, arrays)
    plain = kind(endog, exog, **options, **offset)
    if view_of(fit).design.formula.env or offset:
        return plain
    # statsmodels lacks some of our syntax, and what it raises then depends on its parser.
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        model = _from_formula(kind, fit.formula, arrays.frame.iloc[arrays.copies], options)
        pairs = ((model.exog, plain.exog), (model.endog, plain.endog))
        if model.exog_names == plain.exog_names and all(_agree(*pair) for pair in pairs):
            return model
    return plain


def _from_formula(kind: Any, formula: str, frame: pd.DataFrame, options: Any) -> Any:
    """The formula is evaluated in this scope, which gives it `np` and `pd`."""
    return kind.from_formula(formula, frame, **options)


def _agree(first: Floats, second: Floats) -> bool:
    if first.shape != second.shape:
        return False
    return bool((np.abs(first - second) <= 1e-12 * np.abs(second).max(axis=0)).all())
