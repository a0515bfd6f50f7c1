"""What the results with standard errors add."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd

from formreg.base import progress
from formreg.base.errors import DataError, DataWarning, Note, check_count, warn
from formreg.covariance.choice import CovarianceChoice
from formreg.fitting.fit import Details, covariance_options
from formreg.inference.diagnostics.collinearity import inflation_table
from formreg.inference.diagnostics.linear import diagnostics_frame
from formreg.inference.estimates import with_warnings
from formreg.inference.intervals import Prediction, new_precisions, predictions
from formreg.prediction.new_rows import frame_source, read_new, with_new_offsets
from formreg.prediction.predictor import Labelled, Predictor
from formreg.prediction.simulation import at_scale, has_distribution, simulated
from formreg.render import numbers
from formreg.results.asking.basis_size import basis_findings
from formreg.results.asking.testing import Testing
from formreg.results.labels import term_labels
from formreg.results.members import only_if
from formreg.results.result import Result
from formreg.results.subgroups.members import BySubgroup

DEPENDENT = "There is no p-value, as this test needs independent rows without sampling weights."


class InferentialResult(Testing[Details], BySubgroup[Details], Result[Details]):
    """A fitted model with a likelihood and a covariance."""

    _needs = "the standard errors and the likelihood of an unpenalised regression"
    _prediction_heading: ClassVar[str] = "mean"

    @property
    def bse(self) -> Labelled:
        """The standard errors, shaped like `params`."""
        return self._view.parameters.shaped(self._view.covariance.standard_errors())

    @property
    def tvalues(self) -> Labelled:
        """Each coefficient over its standard error."""
        return self._view.parameters.shaped(self._view.parameters.each.statistics)

    @property
    def pvalues(self) -> Labelled:
        """The two-sided p-value of each coefficient, from t or z as `use_t` says."""
        p_values = self._view.parameters.each.p_values
        for at, test in self._view.parameters.own_tests.items():
            p_values[at] = test(0.05)[0]
        return self._view.parameters.shaped(p_values)

    @property
    def use_t(self) -> bool:
        """Whether tests and intervals use t, and not z."""
        return self._view.covariance.df is not None

    @property
    def cov_type(self) -> str:
        """The kind of covariance behind every test and interval."""
        return self._view.covariance.kind

    @property
    def aliased(self) -> list[str]:
        """The columns that add nothing to the earlier ones, and so have no coefficient."""
        return list(self._view.columns[~self._view.predictor.aliasing.kept])

    @property
    def llf(self) -> float:
        """The log-likelihood."""
        raise NotImplementedError

    @property
    def df_model(self) -> float:
        """The number of estimated coefficients, less the constants."""
        raise NotImplementedError

    @property
    def df_resid(self) -> float:
        """The observations less the estimated coefficients."""
        return self._view.df_resid

    @property
    def aic(self) -> float:
        """Akaike's information criterion. As in statsmodels, a variance is not counted."""
        return -2 * self._comparable_llf + 2 * self._estimated

    @property
    def bic(self) -> float:
        """The Bayesian information criterion."""
        return -2 * self._comparable_llf + math.log(self.nobs) * self._estimated

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """The 1 − alpha Wald interval of each coefficient.

        The columns are 0 and 1. A multinomial has "lower" and "upper", indexed by (class, term).
        """
        limits = self._view.parameters.tidy(alpha)[["conf_low", "conf_high"]].to_numpy()
        columns = [0, 1] if self._view.predictor.outputs is None else ["lower", "upper"]
        return pd.DataFrame(limits, self._view.parameters.index(), columns)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the coefficients, indexed by (class, term) for a multinomial."""
        index = self._view.parameters.index()
        return pd.DataFrame(self._view.covariance.matrix(), index, index)

    def get_robustcov_results(
        self,
        cov_type: str | None = "HC1",
        use_t: bool | None = None,
        *,
        groups: Any = None,
        cov_kwds: Mapping[str, Any] | None = None,
    ) -> Self:
        """The same estimates with another covariance. The options are those of `fit`."""
        origin = self._view.source("get_robustcov_results()")
        origin = origin.choosing(cov_type, groups, cov_kwds, use_t)
        choice = cast(CovarianceChoice, origin.choice)
        with progress.showing(choice.kind or "covariance"):
            fit = self._view.fit.with_covariance(choice, origin.rows.fresh(), origin.row_factor)
        warn(*(note for note in fit.notes if note not in self._view.fit.notes))
        options = {**self._view.record.fit_options, **covariance_options(choice)}
        return type(self)(fit, replace(self._view.record, fit_options=options), origin)

    def get_prediction(
        self,
        data: Any = None,
        *,
        which: str = "mean",
        weights: Any = None,
        unseen: str = "raise",
        offset: Any = None,
        exposure: Any = None,
        exog: Any = None,
    ) -> Prediction:
        """Predict with standard errors and intervals.

        Parameters
        ----------
        data, which, unseen, offset, exposure, exog
            As for `predict`.
        weights : number, str, Series or array, optional
            For `ols`, the precision of each new response, which its prediction interval needs.
            By default the fit's column of weights if `data` has it, and otherwise 1.

        Returns
        -------
        Prediction
            With `summary_frame(alpha)` and `conf_int(alpha)`.
        """
        data = exog if data is None else data
        predictor, data = with_new_offsets(self._view.predictor, data, offset, exposure)
        predictor = predictor.predicting(which)
        if data is None:
            sample = self._view.rows("get_prediction() without data").sample
            data = sample.as_source("get_prediction() without data")
            weights = sample.choice.precisions if weights is None else weights
        source = frame_source(data, "get_prediction()", self._view.design.formula.inputs)
        new, index = read_new(predictor, source, "get_prediction()", unseen)
        errors = self._view.row_errors(predictor, new)
        found = predictions(predictor, errors, new)
        warn(*new.notes())
        if errors.cause and (np.isnan(found.errors) & ~np.isnan(found.values)).any():
            warn(Note(DataWarning, f"Some predictions have no standard errors. {errors.cause}"))
        if weights is None and self._view.record.options.get("weights") in source.names:
            weights = self._view.record.options["weights"]
        variance = predictor.family.prediction_variance(errors.covariance.scale)
        noise = None if variance is None else variance / np.asarray(new_precisions(source, weights))
        return Prediction(found, noise, index, self._prediction_heading, predictor.response)

    @only_if(has_distribution, "a model of the response's whole distribution")
    def simulate(self, reps: int = 1, seed: int = 0) -> pd.DataFrame:
        """Draw new responses for the fitted rows, taking the estimates as the truth.

        Classes come as their labels, and successes as shares of each row's trials. Weights divide
        the variance where the fit takes them as precisions, as `ols` does.

        Parameters
        ----------
        reps : int
            The number of responses for each row.
        seed : int

        Returns
        -------
        DataFrame
            A column for each repetition, under the labels of the fitted rows. A row with a
            frequency weight appears that many times.
        """
        return self._simulated(reps, seed, lambda predictor, rng: predictor)

    def _simulated(
        self, reps: int, seed: int, vary: Callable[[Predictor, np.random.Generator], Predictor]
    ) -> pd.DataFrame:
        """`vary` gives the predictor of one repetition."""
        check_count("reps", reps, 1)
        check_count("seed", seed, 0)
        view, rng = self._view, np.random.default_rng(seed)
        rows, precise = view.rows("simulate()"), not self._by_sampling_weights
        scale = view.covariance.scale
        if not precise:
            scale *= rows.tally.observations / rows.weight
        if view.family.estimates_scale and np.isnan(scale):
            raise DataError("simulate() needs the variance, and no rows are left to estimate it.")
        fitted = at_scale(view.predictor, scale)
        return simulated(rows, (vary(fitted, rng) for _ in range(reps)), rng, precise)

    def vif(self) -> pd.DataFrame:
        """The generalised variance inflation factor of each term.

        Returns
        -------
        DataFrame
            `gvif`, which for one column is the usual VIF; `df`; and `gvif_adjusted`, which is
            gvif^(1 / (2 df)), the factor by which standard errors grow. Aliased columns are left
            out, and a term with no others is infinite. The `df` of a smooth is its effective one.
        """
        design = self._view.design
        table = inflation_table(design.layout, self._view.solved, design.formula.without_intercept)
        table.attrs["labels"] = term_labels(design)
        return table

    def _annotated(self, table: pd.DataFrame) -> pd.DataFrame:
        """A frame about the whole fit, with the warnings and the names that a table needs."""
        table.attrs["labels"] = term_labels(self._view.design)
        return with_warnings(table, self._view.parameters.warnings)

    @property
    def _independent(self) -> bool:
        """Whether the rows are independent and count as their weights say, as checks assume."""
        covariance = self._view.covariance
        related = covariance.clusters or covariance.lags is not None
        return not (related or self._by_sampling_weights)

    def _checks(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table of `diagnostics()`, without the tests that these rows would fool."""
        if not self._independent:
            tested = table["p_value"].notna() & (table.index != "Durbin-Watson")
            table.loc[tested, ["p_value", "reading"]] = (np.nan, DEPENDENT)
        if self._view.design.smooths:
            table = pd.concat([table, diagnostics_frame(basis_findings(self._view))])
        return self._annotated(table)

    @property
    def _estimated(self) -> float:
        """The number of parameters that the information criteria count."""
        return self._view.rank

    @property
    def _comparable_llf(self) -> float:
        """The log-likelihood in the information criteria. A survey's has no scale."""
        return np.nan if self.cov_type == "survey" else self.llf

    def _printed_statistics(self) -> dict[str, Any]:
        hidden = ("llf", "llnull", "aic", "bic") if self._by_sampling_weights else ()
        return {name: value for name, value in self._statistics().items() if name not in hidden}

    @property
    def _by_sampling_weights(self) -> bool:
        """Whether the likelihood is only a stand-in, as it is if the fit chose a sandwich."""
        by_default = (
            self._view.record.fit_options.get("cov_type") is None and self.cov_type == "HC1"
        )
        return by_default or self.cov_type == "survey"

    def _statistics(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("llf", "aic", "bic", "df_model", "df_resid")}

    def _facts(self) -> dict[str, str]:
        return {
            "Df model": numbers.degrees(self.df_model),
            "Df residuals": numbers.degrees(self.df_resid),
        }
