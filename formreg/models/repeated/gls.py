"""Generalised least squares for repeated measures, which in clinical trials is called the MMRM."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import pandas as pd

from formreg.base.errors import FormregError, check_choice, check_count
from formreg.design.response import ResponseSpec
from formreg.families.distributions.gaussian import Gaussian
from formreg.families.links import IDENTITY
from formreg.fitting.hints import hinting
from formreg.fitting.imputed import model_function
from formreg.fitting.model import Inputs, wants_progress
from formreg.inference.intervals import Prediction
from formreg.models.mixed.mixedlm import BY_ML
from formreg.models.mixed.satterthwaite import (
    check_df,
    df_remarks,
)
from formreg.models.repeated.estimation import Likelihood, Options, estimate
from formreg.models.repeated.model import (
    VISITS,
    RepeatedModel,
    RepeatedResult,
    RepeatedView,
    with_subjects,
)
from formreg.models.repeated.structures import CORRELATIONS
from formreg.models.repeated.subjects import Subjects
from formreg.numerics.arrays import weighted
from formreg.render.plots.residuals import Panel, diagnostic_panels
from formreg.results.showing.plots import DiagnosticPlots
from formreg.results.showing.report import PlotMakers
from formreg.results.showing.residual_sample import conditional_residuals
from formreg.storage.codec import FLAG, FLOAT, INTEGER, record

MOST_VISITS, MOST_WITH_FEW = 40, 400  # the second is for a covariance of two parameters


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

    def variance_rows(self, rename: Mapping[str, str]) -> list[dict[str, str | float]]:
        *others, last = super().variance_rows(rename)
        return [*others, last | {"Variances": self.details.variances}]

    def options(self, purpose: str) -> Options:
        return cast(Options, cast(Any, self.source(purpose).estimator).args[0])

    def refitted(self, reml: bool) -> Any:
        if reml == self.details.reml:
            return None
        origin = self.source("anova_lm")
        options = self.options("anova_lm")._replace(reml=reml, df=None)
        fit = estimate(options, rows := origin.rows.fresh())
        fit = fit.with_covariance(origin.choice, rows, False) if origin.choice else fit
        return self.result_type(fit, self.record, origin)


class GLSResult(DiagnosticPlots, RepeatedResult[Likelihood]):
    """A fitted linear model of repeated measures."""

    _titles = {"gls": "Linear model for repeated measures"}
    _view_type = GLSView
    _view: GLSView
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
        repeated = self._view.options("simulate()").repeated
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

    def _panels(self) -> list[Panel]:
        """Each residual is weighted by its visit's variance, so that all have the same spread."""
        view, purpose = self._view, "plot_diagnostics()"
        rows, repeated = view.rows(purpose), view.options(purpose).repeated
        subjects, piece = Subjects.of(rows.sample, repeated), rows.sample.piece("")
        own = (
            self.scale / view.details.matrix.diagonal()[subjects.visits[np.argsort(subjects.rows)]]
        )
        weights = np.ones(piece.chunk.size)
        weights[piece.places] = weighted(own, piece.precisions)
        source, name = rows.sample.source.with_column("precisions", weights)
        choice = replace(rows.sample.choice, precisions=name)
        rows = replace(rows, sample=replace(rows.sample, source=source, choice=choice))
        return diagnostic_panels(conditional_residuals(rows, view.predictor, self.scale, False))

    def _plots(self) -> PlotMakers:
        return {"Residual plots": self._panels}

    def _summary_methods(self) -> list[str]:
        return [BY_ML] * self._view.details.reml

    def _facts(self) -> dict[str, str]:
        details = self._view.details
        own = {"Variances": details.variances, "Method": "REML" if details.reml else "ML"}
        return super()._facts() | own

    def _remarks(self) -> list[str]:
        return df_remarks(self._view.covariance) + super()._remarks()


class GLS(RepeatedModel):
    """A linear model of repeated measures, ready to be fitted."""

    @hinting
    def fit(
        self,
        *,
        reml: bool = True,
        df: str | None = None,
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
        df : {"satterthwaite", "kenward-roger"}, optional
            The degrees of freedom of tests. Kenward and Roger's method, in its linear form, also
            widens the errors to allow for estimating the covariance. The default is
            Satterthwaite's, but a joint test on too few subjects for that is Hotelling's.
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
        estimator = partial(estimate, Options(self._repeated, *structure, reml, df))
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
