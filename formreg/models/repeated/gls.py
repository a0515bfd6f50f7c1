"""Generalised least squares for repeated measures, which in clinical trials is called the MMRM."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, FormregError, check_choice, check_count
from formreg.covariance.validity.exact import exact_fit_notes
from formreg.covariance.validity.valid import OwnErrors
from formreg.design.response import ResponseSpec
from formreg.design.rows import DesignRows
from formreg.families.distributions.gaussian import Gaussian
from formreg.families.links import IDENTITY
from formreg.fitting.fit import Fit
from formreg.fitting.hints import hinting
from formreg.fitting.imputed import model_function
from formreg.fitting.least_squares import ordinary_least_squares
from formreg.fitting.model import Inputs, Origin, wants_progress
from formreg.inference.intervals import Prediction
from formreg.models.mixed.mixedlm import BY_ML
from formreg.models.mixed.satterthwaite import (
    VarianceChanges,
    by_kenward_roger,
    check_df,
    df_remarks,
)
from formreg.models.repeated.likelihood import Profile, RepeatedNormal
from formreg.models.repeated.model import (
    VISITS,
    RepeatedModel,
    RepeatedResult,
    RepeatedView,
    Visits,
    with_subjects,
)
from formreg.models.repeated.scores import Whitened
from formreg.models.repeated.structures import CORRELATIONS, Correlation, Structure
from formreg.models.repeated.subjects import Repeated, Subjects
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.matrix.triangles import cholesky, inverse
from formreg.numerics.newton.optimisers import newton
from formreg.prediction.predictor import Predictor
from formreg.storage.codec import FLAG, FLOAT, INTEGER, record

FINISHED, CONVERGED, MOST_STEPS = 1e-7, 1e-4, 200  # Newton steps, in standard errors
MOST_VISITS, MOST_WITH_FEW = 40, 400  # the second is for a covariance of two parameters


@dataclass(frozen=True)
class Likelihood(Visits):
    """The details of a `gls` fit. The last two fields are as in `Mixed`."""

    llf: float
    reml: bool
    by_time: bool
    parameters: int
    full_llf: float
    find_full_llf: Callable[[], float] | None = None


class Options(NamedTuple):
    """What a fit is told, beside its rows."""

    repeated: Repeated
    correlation: str
    by_time: bool
    reml: bool
    df: str


class GLSView(RepeatedView[Likelihood]):
    """It has two likelihoods, as a linear mixed model does."""

    @cached_property
    def full_details(self) -> Likelihood:
        find = self.details.find_full_llf
        return replace(self.details, full_llf=find()) if find else self.details

    @property
    def variance_parameters(self) -> int:
        """Those beyond the one that least squares has too."""
        return self.details.parameters - 1

    def refitted(self, reml: bool) -> Any:
        if reml == self.details.reml:
            return None
        origin = self.source("anova_lm")
        options = _options_of(origin)._replace(reml=reml, df="satterthwaite")
        fit = _estimate(options, rows := origin.rows.fresh())
        fit = fit.with_covariance(origin.choice, rows, False) if origin.choice else fit
        return self.result_type(fit, self.record, origin)


class GLSResult(RepeatedResult[Likelihood]):
    """A fitted linear model of repeated measures."""

    _titles = {"gls": "Linear model for repeated measures"}
    _view_type = GLSView
    _needs = "the covariance of visits, as gls fits"
    _saved_details = record(
        Likelihood, **VISITS, llf=FLOAT, reml=FLAG, by_time=FLAG, parameters=INTEGER, full_llf=FLOAT
    )

    @property
    def residual_covariance(self) -> pd.DataFrame:
        """The covariance among a subject's visits, as a frame of times by times."""
        return self._by_visit()

    @property
    def llf(self) -> float:
        """The log-likelihood, which under REML is the restricted one."""
        return self._view.details.llf

    @property
    def scale(self) -> float:
        """The residual variance, averaged over the visits."""
        return self._view.covariance.scale

    @property
    def converged(self) -> bool:
        """True, since a covariance that cannot be estimated is an error."""
        return True

    def get_prediction(self, data: Any = None, **options: Any) -> Prediction:
        """Predict means, with their errors and intervals. The options are as for `ols`."""
        found = super().get_prediction(data, **options)
        return replace(found, _noise=None) if self._view.details.by_time else found

    def simulate(self, reps: int = 1, seed: int = 0) -> pd.DataFrame:
        """Draw new responses for the fitted rows, correlated within each subject."""
        check_count("reps", reps, 1)
        check_count("seed", seed, 0)
        repeated = _options_of(self._view.source("simulate()")).repeated
        sample, means = self._view.rows("simulate()").sample, self.fittedvalues
        subjects, root = Subjects.of(sample, repeated), self._view.details.matrix
        shape = (len(subjects.sizes), len(root), reps)
        draws = np.linalg.cholesky(root) @ np.random.default_rng(seed).standard_normal(shape)
        errors = subjects.gathered(draws)[:, np.argsort(subjects.rows)]
        errors /= np.sqrt(weighted(np.ones(len(means)), sample.piece("").precisions))
        return pd.DataFrame((means.to_numpy() + errors).T, means.index)

    @property
    def _comparable_llf(self) -> float:
        return self._view.full_details.full_llf

    @property
    def _estimated(self) -> float:
        return self._view.rank + self._view.details.parameters

    def _summary_methods(self) -> list[str]:
        return [BY_ML] * self._view.details.reml

    def _facts(self) -> dict[str, str]:
        details = self._view.details
        own = {"Variances": "by time" if details.by_time else "equal"}
        return super()._facts() | own | {"Method": "REML" if details.reml else "ML"}

    def _remarks(self) -> list[str]:
        return df_remarks(self._view.covariance) + super()._remarks()


class GLS(RepeatedModel):
    """A linear model of repeated measures, ready to be fitted."""

    @hinting
    def fit(
        self,
        *,
        reml: bool = True,
        df: str = "satterthwaite",
        cov_type: str | None = None,
        groups: Any = None,
        cov_kwds: Mapping[str, Any] | None = None,
        use_t: bool | None = None,
        progress: bool | None = None,
        disp: bool | int | None = None,
    ) -> GLSResult:
        """Fit the model.

        Parameters
        ----------
        reml : bool
            False maximises the full likelihood, which underestimates variances with few subjects.
        df : {"satterthwaite", "kenward-roger"}
            The degrees of freedom of tests. Kenward and Roger's method, in its linear form, also
            widens the errors to allow for estimating the covariance.
        cov_type : {"nonrobust", "cluster", "CR1", "CR2", "CR3"}, optional
            The clustered kinds hold even if the covariance of the visits is wrong.
        groups, cov_kwds, use_t, progress, disp
            As for `ols`. The clusters are by default the subjects, and must hold them whole.

        Returns
        -------
        GLSResult
        """
        check_choice("reml", reml, (True, False))
        choice = self._choice(cov_type, groups, cov_kwds, use_t)
        check_df(df, reml, choice.sandwich)
        structure = (self._options["correlation"], self._options["variances"] == "by_time")
        estimator = partial(_estimate, Options(self._repeated, *structure, reml, df))
        show = wants_progress(progress, disp)
        return GLSResult(*self._fit(estimator, {"reml": reml, "df": df}, show, choice))


@model_function
def gls(
    formula: str,
    data: Any,
    *,
    groups: Any = None,
    time: Any = None,
    correlation: str = "unstructured",
    variances: str | None = None,
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    subset: Any = None,
) -> GLS:
    """Set up a linear model of repeated measures: the MMRM of a clinical trial, as R's `mmrm`.

    Parameters
    ----------
    formula : str
        Such as ``"score ~ baseline + arm * visit"``.
    data : DataFrame
        A row for each visit that a subject attended, in any order. It must be in memory.
    groups, time : str, Series or array
        Each row's subject and visit. Both are needed.
    correlation : {"unstructured", "ar1", "exchangeable", "toeplitz"}
        That among a subject's visits.
    variances : {"by_time", "equal"}, optional
        The default is "by_time" when unstructured, and otherwise "equal".
    offset, weights, freq_weights, missing, env, subset
        As for `ols`.

    Returns
    -------
    GLS
        Call its `fit()`.
    """
    check_choice("correlation", correlation, CORRELATIONS)
    check_choice("variances", variances, (None, "by_time", "equal"))
    if groups is None or time is None:
        raise FormregError(
            "gls needs groups= for the subjects and time= for their visits. With no visits, use "
            "mixedlm or gee, and for known variances ols with weights=."
        )
    inputs = Inputs(formula, data, weights, freq_weights, missing, env, offset, subset=subset)
    variances = variances or ("by_time" if correlation == "unstructured" else "equal")
    options = {"correlation": correlation, "variances": variances}
    model = GLS("gls", inputs, ResponseSpec("numbers"), options, Gaussian(IDENTITY))
    few = correlation in ("ar1", "exchangeable") and variances == "equal"
    return with_subjects(model, groups, time, MOST_WITH_FEW if few else MOST_VISITS)


def _options_of(origin: Origin) -> Options:
    return cast(Options, cast(Any, origin.estimator).args[0])


def _estimate(options: Options, rows: DesignRows) -> Fit[Likelihood]:
    """To keep digits, the search has least squares' residuals and orthonormal columns."""
    subjects = Subjects.of(rows.sample, options.repeated)
    assert subjects.schedule is not None
    structure = Structure(Correlation(options.correlation, subjects.schedule), options.by_time)
    start = ordinary_least_squares(Gaussian(IDENTITY), "normal", rows)
    assert start.solution is not None and start.covariance is not None
    if start.solution.df_resid <= 0 or exact_fit_notes(start.solution, start.covariance.scale):
        raise DataError(f"The terms fit {rows.design.response.name} exactly, so nothing varies.")
    basis, origin = start.solution.basis, start.solution.position
    batch = subjects.batch(rows, basis)
    values = np.vstack([batch.x.dense, batch.target - origin @ batch.x.dense])
    values = values if batch.weights is None else values * np.sqrt(batch.weights)
    model = RepeatedNormal(subjects, subjects.spread(values), structure, options.reml)
    position, profile, directions = _maximum(model, model.start())

    matrix = structure.matrix(position)
    scale = float(matrix.diagonal().mean())
    root = profile.root / np.sqrt(scale)
    changes = VarianceChanges(profile.changes(directions))
    covariance = replace(
        start.covariance, root=basis.to_params @ root, scale=scale, satterthwaite=changes
    )
    if options.df == "kenward-roger":
        covariance = by_kenward_roger(
            covariance, changes, model.second_changes(profile, directions)
        )
    values[-1] -= profile.coefficients @ values[:-1]
    places = rows.sample.piece("").places[subjects.rows]
    whitened = Whitened.of(
        basis, root, subjects.whitened(values, matrix / scale), places, subjects.codes
    )

    constant = (rows.tally.log_precision - len(places) * np.log(2 * np.pi)) / 2
    llf, full = constant - profile.loss, partial(_full_llf, model, position, constant)
    if options.reml:  # that likelihood is of the design's own columns, not the orthonormal ones
        llf += np.linalg.slogdet(basis.to_params[basis.aliasing.kept] * np.sqrt(2 * np.pi))[1]
    visits = Visits.of(options.correlation, matrix, subjects, rows, options.repeated.groups)
    details = Likelihood(
        **vars(visits),
        llf=llf,
        reml=options.reml,
        by_time=options.by_time,
        parameters=structure.count,
        full_llf=np.nan if options.reml else llf,
        find_full_llf=full if options.reml else None,
    )
    estimates = basis.to_params @ (origin + profile.coefficients)[:, None]
    family = Gaussian(IDENTITY, scale * len(places) / rows.weight)
    errors = OwnErrors.fixed(
        (covariance, []), start.solution.df_resid, partial(whitened.scores, family)
    )
    predictor = Predictor(rows.design, family, estimates, basis.aliasing)
    return Fit(predictor, details, start.notes, covariance, errors=errors)


def _maximum(model: RepeatedNormal, start: Floats) -> tuple[Floats, Profile, Floats]:
    """The position and its fit, with independent changes of V that are a standard error long."""
    last = newton(model, model(start, True), FINISHED, MOST_STEPS).last
    position = last.point.position
    profile = model.at(position) if last.decrement < CONVERGED else None
    factor = profile and cholesky(model.derivatives(position, profile)[2])
    if profile is None or factor is None or _is_singular(model.structure.matrix(position), factor):
        raise DataError(
            f"The {model.structure.correlation.name} covariance of {model.table.shape[1]} visits "
            f"cannot be estimated from these {len(model.table):,} subjects, so the fit did not "
            "converge. That happens where few attend a visit, or one visit's response is constant "
            'or follows from the others. Choose a simpler correlation=, or variances="equal".'
        )
    return position, profile, np.tensordot(inverse(factor).T, model.structure.slopes(position), 1)


def _is_singular(covariance: Floats, factor: Floats) -> bool:
    """Whether some mix of the visits has no variance, or some parameter no information."""
    sizes = np.sqrt(covariance.diagonal())
    least = np.linalg.eigvalsh(covariance / np.outer(sizes, sizes))[0]
    return bool(least < 1e-10 or sizes.min() < 1e-8 * sizes.max() or factor.diagonal().min() < 1e-4)


def _full_llf(model: RepeatedNormal, start: Floats, constant: float) -> float:
    full = replace(model, reml=False)
    last = newton(full, full(start, True), FINISHED, MOST_STEPS).last
    return constant - last.point.loss if last.decrement < CONVERGED else np.nan
