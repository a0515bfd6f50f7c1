"""What the results with standard errors add."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from formreg import progress
from formreg.data.groups import grouped_by
from formreg.design.constraints import read_hypothesis
from formreg.errors import DataError, Note, warn
from formreg.inference.collinearity import inflation_table
from formreg.inference.covariance import Covariance
from formreg.inference.effects import marginal_effects
from formreg.inference.hypotheses import Estimates, TTest, WaldTest, joint_test, singular_text
from formreg.inference.intervals import Prediction, new_precisions, prediction_of
from formreg.inference.robust import CovarianceChoice
from formreg.inference.solution import Solution
from formreg.models.fit import Details
from formreg.models.result import Result
from formreg.models.sandwich import (
    check_available,
    covariance_options,
    solution_of,
    with_covariance,
)
from formreg.numerics.arrays import Floats, ratio
from formreg.prediction.new_rows import frame_source, read_new
from formreg.prediction.predictor import Labelled
from formreg.reports import numbers


class InferentialResult(Result[Details]):
    """A fitted model with a likelihood and a covariance."""

    @property
    def bse(self) -> Labelled:
        """The standard errors, shaped like `params`."""
        return self._shaped(self._covariance.standard_errors())

    @property
    def tvalues(self) -> Labelled:
        """Each coefficient over its standard error."""
        return self._shaped(self._ratios)

    @property
    def pvalues(self) -> Labelled:
        """The two-sided p-value of each coefficient, from t or z as `use_t` says."""
        return self._shaped(self._covariance.p_values(self._ratios))

    @property
    def use_t(self) -> bool:
        """Whether tests and intervals use t, and not z."""
        return self._covariance.df is not None

    @property
    def cov_type(self) -> str:
        """The kind of covariance behind every test and interval."""
        return self._covariance.kind

    @property
    def aliased(self) -> list[str]:
        """The columns that add nothing to the earlier ones, and so have no coefficient."""
        return list(self._terms[~self._predictor.aliasing.kept])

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
        return float(self.nobs - self._rank)

    @property
    def aic(self) -> float:
        """Akaike's information criterion. As in statsmodels, a variance is not counted."""
        return -2 * self.llf + 2 * self._rank

    @property
    def bic(self) -> float:
        """The Bayesian information criterion."""
        return -2 * self.llf + float(np.log(self.nobs)) * self._rank

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """The 1 − alpha Wald interval of each coefficient.

        The columns are 0 and 1. A multinomial has "lower" and "upper", indexed by (class, term).
        """
        limits = self.tidy(alpha)[["conf_low", "conf_high"]].to_numpy()
        columns = [0, 1] if self._predictor.outputs is None else ["lower", "upper"]
        return pd.DataFrame(limits, self._stacked_index(), columns)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the coefficients, indexed by (class, term) for a multinomial."""
        index = self._stacked_index()
        return pd.DataFrame(self._covariance.matrix(), index, index)

    def get_robustcov_results(
        self,
        cov_type: str = "HC1",
        use_t: bool | None = None,
        *,
        groups: Any = None,
        cov_kwds: Mapping[str, Any] | None = None,
    ) -> Self:
        """The same estimates with another covariance. The options are those of `fit`."""
        choice = CovarianceChoice.of(cov_type, groups, cov_kwds, use_t)
        check_available(self._record.model, self._record.fit_options["method"], choice)
        origin = self._source("get_robustcov_results()")
        sample = grouped_by(replace(origin.rows.sample, groups=()), choice.groups)
        origin = replace(origin, rows=replace(origin.rows, sample=sample))
        with progress.showing(choice.kind):
            fit = with_covariance(choice, self._fit, origin.rows.fresh())
        warn(*(note for note in fit.notes if note not in self._fit.notes))
        options = {**self._record.fit_options, **covariance_options(choice)}
        return type(self)(fit, replace(self._record, fit_options=options), origin)

    def t_test(self, r_matrix: Any) -> TTest:
        """Test linear combinations of the coefficients, each on its own.

        Parameters
        ----------
        r_matrix : str, list of str, matrix, or (matrix, values)
            Such as ``"x1 = 2 * x2"`` or ``"x1 = 0, x2 = 1"``. A multinomial's coefficients are
            named as in ``"Gentoo:x1"``, and a matrix has the columns of `cov_params()`.

        Returns
        -------
        TTest
        """
        return self._inferred.t_test(*self._hypothesis(r_matrix))

    def f_test(self, r_matrix: Any) -> WaldTest:
        """Test a hypothesis, given as for `t_test`, as a whole by F."""
        return self.wald_test(r_matrix, use_f=True)

    def wald_test(
        self, r_matrix: Any, *, use_f: bool | None = None, scalar: bool = True
    ) -> WaldTest:
        """Test a hypothesis, given as for `t_test`, as a whole.

        The statistic is F if the fit uses t, and else chi-squared, unless `use_f` says. It is
        always a scalar: `scalar` is only accepted for code written for statsmodels.
        """
        chi2, df = self._inferred.chi2(*self._hypothesis(r_matrix))
        if np.isnan(chi2) and self._covariance.meat is not None:
            raise DataError(singular_text(self._covariance, "this hypothesis"))
        return joint_test(
            chi2, df, self._df_denom if (self.use_t if use_f is None else use_f) else None
        )

    def anova(self, typ: int | str = 2) -> pd.DataFrame:
        """Test each term as a whole.

        Parameters
        ----------
        typ : {1, 2, 3}
            Type 1 adds the terms in patsy's order. Type 2 tests each after all that do not contain
            it. Type 3 tests each after all the others, which needs sum-to-zero contrasts.

        Returns
        -------
        DataFrame
            A row per term: F tests for `ols`, and otherwise likelihood-ratio tests. Under a robust
            covariance they are Wald tests.
        """
        table, notes = self._term_tests(typ)
        warn(*notes)
        return table

    def get_prediction(
        self, data: Any = None, *, weights: Any = None, unseen: str = "raise", exog: Any = None
    ) -> Prediction:
        """Predict with standard errors and intervals.

        Parameters
        ----------
        data, unseen, exog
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
        if data is None:
            rows = self._rows("get_prediction() without data")
            piece = rows.sample.piece("get_prediction() without data")
            own = 1.0 if piece.precisions is None else piece.precisions
            data = rows.sample.frame("").take(piece.places)
            weights = own if weights is None else weights
        source = frame_source(data, "get_prediction()")
        new, index = read_new(self._predictor, source.frame, "get_prediction()", unseen)
        warn(*new.notes())
        if weights is None and self._record.options.get("weights") in source.names:
            weights = self._record.options["weights"]
        precisions = 1.0 if self._predictor.response.classes else new_precisions(source, weights)
        return prediction_of(self._predictor, self._covariance, new, index, precisions)

    def marginal_effects(self, at: Any = None, *, alpha: float = 0.05) -> pd.DataFrame:
        """How the predicted mean or probability changes with each variable, through the formula.

        Parameters
        ----------
        at : dict or DataFrame, optional
            Values to hold variables at, as in ``{"age": 40}``. The others keep their values in
            the fitted rows, over which the effects are averaged. Lists of values, or several rows,
            give the effects at each setting, under extra columns such as `at_age`.
        alpha : float
            For the 1 − alpha intervals.

        Returns
        -------
        DataFrame
            The columns of `tidy`, with a slope for each numeric variable, and a difference from
            the reference for each other level of a factor. A multinomial has them for each class.
        """
        rows = partial(self._rows, "marginal_effects(), unless at gives every variable,")
        with progress.showing("marginal effects"):
            table, notes = marginal_effects(
                self._predictor, self._inferred, self._ranges, rows, at, alpha
            )
        warn(*notes)
        return table

    def vif(self) -> pd.DataFrame:
        """The generalised variance inflation factor of each term.

        Returns
        -------
        DataFrame
            `gvif`, which for one column is the usual VIF; `df`; and `gvif_adjusted`, which is
            gvif^(1 / (2 df)), the factor by which standard errors grow. Aliased columns are left
            out, and a term with no others is infinite.
        """
        return inflation_table(self._predictor.design.layout, self._inferred)

    def _term_tests(self, typ: int | str) -> tuple[pd.DataFrame, list[Note]]:
        raise NotImplementedError

    def _solution(self, purpose: str) -> Solution:
        return solution_of(self._fit, self._rows(purpose))

    def _hypothesis(self, given: Any) -> tuple[Floats, Floats]:
        spellings = [self._inferred.names]
        if self._predictor.outputs is not None:  # also as a summary shows them, and as statsmodels
            forms = ("{}: {}", "y{}_{}")
            spellings += [[form.format(*pair) for pair in self._stacked_index()] for form in forms]
        matrix, null = read_hypothesis(given, spellings)
        warn(*self._inferred.check(matrix))
        return matrix, null

    @property
    def _inferred(self) -> Estimates:
        predictor, index = self._predictor, self._stacked_index()
        names = list(index) if predictor.outputs is None else [f"{k}:{term}" for k, term in index]
        return Estimates(
            predictor.coefficients.T.ravel(), names, self._covariance, predictor.aliasing
        )

    @property
    def _df_denom(self) -> float:
        clusters = self._covariance.clusters
        return float(min(clusters) - 1) if clusters else self.df_resid

    @property
    def _covariance(self) -> Covariance:
        assert self._fit.covariance is not None
        return self._fit.covariance

    @property
    def _rank(self) -> int:
        return int(self._covariance.root.shape[1])

    @property
    def _ratios(self) -> Floats:
        return np.asarray(ratio(self._estimates, self._covariance.standard_errors()))

    def _statistics(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("llf", "aic", "bic", "df_model", "df_resid")}

    def _facts(self) -> dict[str, str]:
        return {
            "Df model": numbers.count(self.df_model),
            "Df residuals": numbers.count(self.df_resid),
        }
