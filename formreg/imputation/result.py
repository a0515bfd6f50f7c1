"""A model's result on imputed data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, FormregError, check_choice
from formreg.families.links import IDENTITY
from formreg.fitting.hints import find_borrowed
from formreg.imputation.averages import AVERAGED, ONE_DATA_SET, mean_of, typical_fit
from formreg.imputation.history import History
from formreg.imputation.view import PooledTimesView, PooledView
from formreg.inference.intervals import Prediction, pooled_prediction
from formreg.models.glm.likelihood import LikelihoodResult, odds_table
from formreg.models.survival.hazards.clogit import ConditionalLogitResult, only_relative
from formreg.models.survival.result import TimesResult
from formreg.render import numbers
from formreg.render.summary import EXPONENTIATED, Description
from formreg.results.inferential import InferentialResult
from formreg.results.members import missing_member, never, only_if, unavailable
from formreg.results.saving import READERS, restore
from formreg.results.showing.describing import description_of, method_notes_of
from formreg.results.view import view_of
from formreg.storage.consistency import require
from formreg.storage.files import stamped

POOLED = (
    "The estimates are pooled over {} imputations by Rubin's rules, with Barnard and Rubin's "
    "degrees of freedom."
)
ABOUT_FMI = "fmi is the fraction of an estimate's information that the missing values lost."
SHOWN = [name for name in AVERAGED if name.startswith("rsquared")] + ["icc", "q", "converged"]
_single = never(ONE_DATA_SET)


class PooledResult(InferentialResult[Any]):
    """The fits of one model to several imputations, pooled by Rubin's rules.

    What has no standard error, such as `rsquared`, `scale` or `variance_components`, is averaged.
    What belongs to a single data set, such as residual checks, is left to `fits`.
    """

    _view: PooledView
    _view_type: ClassVar[Any] = PooledView
    _fits: tuple[Any, ...]
    _needs = "a fit to imputed data"

    def __init__(self, fits: Sequence[Any], history: History | None = None) -> None:
        view = self._view_type.of(list(map(view_of, fits)), pooled_result, history or History())
        vars(self).update(_fits=tuple(fits), _view=view)

    bootstrap = _single(InferentialResult.bootstrap)
    cross_validate = _single(InferentialResult.cross_validate)
    wild_bootstrap = _single(LikelihoodResult.wild_bootstrap)
    simulate = _single(InferentialResult.simulate)
    to_statsmodels = _single(InferentialResult.to_statsmodels)

    @property
    def fits(self) -> list[Any]:
        """The fit to each imputation."""
        return list(self._fits)

    @property
    def model(self) -> Any:
        """Each of `fits` has its own."""
        raise unavailable(self, "model", ONE_DATA_SET)

    @property
    def llf(self) -> float:
        """NaN, as are `aic` and `bic`, since likelihoods are not pooled."""
        return np.nan

    @property
    def df_model(self) -> float:
        """The number of estimated coefficients, less the constants."""
        return float(np.mean([fit.df_model for fit in self._fits]))

    @property
    def fittedvalues(self) -> Any:
        """The mean of the single fits' `fittedvalues`."""
        return mean_of(self._of_same_rows([fit.fittedvalues for fit in self._fits]))

    @property
    def resid(self) -> Any:
        """The mean of the single fits' residuals."""
        return mean_of(self._of_same_rows([fit.resid for fit in self._fits]))

    def vif(self) -> pd.DataFrame:
        """The mean of the single fits' variance inflation factors."""
        return mean_of([fit.vif() for fit in self._fits])

    def tidy(self, alpha: float = 0.05, *, exponentiate: bool = False) -> pd.DataFrame:
        """A row per coefficient, ending with `df` and the fraction of missing information."""
        table = super().tidy(alpha, exponentiate=exponentiate)
        return table[sorted(table, key=lambda name: name in ("df", "fmi"))]

    @only_if(
        lambda predictor: predictor.family.ratio_name == "odds", "coefficients that are log-odds"
    )
    def odds_ratios(self, ci: str | None = None, *, alpha: float = 0.05) -> pd.DataFrame:
        """The exponentials of the pooled coefficients, with 1 − alpha intervals."""
        check_choice("ci", ci, (None, "wald", "profile"))
        if ci == "profile":
            raise FormregError('Likelihoods are not pooled, and so have no profile. Use ci="wald".')
        return odds_table(self._view, self.conf_int(alpha).to_numpy(), alpha)

    def predict(self, data: Any = None, **options: Any) -> Any:
        """The mean of the single fits' predictions, taken on the scale of the link."""
        if options.get("times") is not None:
            return self.get_prediction(data, **options).predicted
        each = self._of_same_rows([fit.predict(data, **options) for fit in self._fits])
        which = options.get("which", "mean")
        link = IDENTITY if which == "linear" else self._view.predicting(which).family.interval_link
        with np.errstate(all="ignore"):
            means = link.mean(np.mean([link.linear(own.to_numpy()) for own in each], axis=0))
        if means.ndim > 1 and which == "mean":  # the classes' chances
            means /= means.sum(axis=1, keepdims=True)
        pooled = each[0].copy()
        pooled.iloc[:] = means
        return pooled

    def get_prediction(self, data: Any = None, **options: Any) -> Prediction:
        """Predict with pooled errors and intervals. The options are those of a single fit."""
        each = [fit.get_prediction(data, **options) for fit in self._fits]
        self._of_same_rows([own.predicted for own in each])
        return pooled_prediction(each, self._view.df_resid)

    def get_robustcov_results(self, *given: Any, **options: Any) -> Any:
        """The same estimates, pooled with another covariance of each fit."""
        fits = [fit.get_robustcov_results(*given, **options) for fit in self._fits]
        self._view.history.check_fit(view_of(fits[0]))
        return type(self)(fits, self._view.history)

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, pooled over {len(self._fits)} imputations>"

    def __dir__(self) -> list[str]:
        return [
            *super().__dir__(),
            *(name for name in AVERAGED if hasattr(type(self._fits[0]), name)),
        ]

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if hasattr(type(self), name) or name.startswith("_"):
                return object.__getattribute__(self, name)
            if name == "fe_params" and hasattr(self._fits[0], name):
                return self.params
            if name in AVERAGED:
                return AVERAGED[name](self._fits, name)
            borrowed = find_borrowed("result", self._view.record.model, name)
            if borrowed or hasattr(type(self._fits[0]), name):
                raise unavailable(self, name, ONE_DATA_SET)
            raise missing_member(self, name)

    @staticmethod
    def _of_same_rows(each: list[Any]) -> list[Any]:
        if not isinstance(each[0], pd.Series | pd.DataFrame):
            raise DataError("Pooled predictions need rows in memory. Pass a pandas DataFrame.")
        if not all(own.index.equals(each[0].index) for own in each):
            raise DataError(
                "The fits kept different rows, so these cannot be pooled row by row. Give data "
                "where the method takes it, or ask each of `fits`."
            )
        return each

    @cached_property
    def _typical(self) -> Description:
        """That of a single fit with the mean of the variances, less the facts that differ."""
        found = description_of(typical_fit(self._fits))
        each = [description_of(fit) for fit in self._fits]
        facts = {
            key: text
            for key, text in found.facts.items()
            if all(own.facts.get(key) == text for own in each)
            or key.startswith(("SD of", "Correlation"))
        }
        return replace(found, facts=facts)

    @property
    def _title(self) -> str:
        return self._typical.title

    def _statistics(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in SHOWN if hasattr(self, name)}
        degrees = {"df_model": self.df_model, "df_resid": self.df_resid}
        return own | dict(self._view.family.values) | degrees

    def _facts(self) -> dict[str, str]:
        facts = self._typical.facts
        degrees = {key: text for key, text in super()._facts().items() if key in facts}
        return facts | degrees | {"Imputations": numbers.count(len(self._fits))}

    def _method_notes(self) -> list[str]:
        methods, (first, *others) = super()._method_notes(), map(method_notes_of, self._fits)
        if self._view.each[0].profiles(0.05) is not None:  # pooled tests are all Wald's
            return methods
        shared = (text for text in first if all(text in own for own in others))
        return methods + [text for text in shared if text not in "".join(methods)]

    def _tidy_notes(self) -> list[str]:
        return [POOLED.format(len(self._fits)), *self._method_notes()]

    def _remarks(self) -> list[str]:
        ratios = EXPONENTIATED.format(self._view.family.ratio_name)
        return [POOLED.format(len(self._fits)), *[ratios] * (ratios in self._typical.remarks)]

    def _description(self, alpha: float = 0.05, scored: bool = False) -> Description:
        found = super()._description(alpha, scored)
        remarks = (*found.remarks, *[ABOUT_FMI] * scored)
        return replace(found, remarks=remarks, components=self._typical.components)

    def _document(self) -> dict[str, Any]:
        return stamped(
            {"result": "PooledResult", "fits": [fit.__reduce__()[1][0] for fit in self._fits]}
        )


class PooledTimesResult(PooledResult, TimesResult[Any]):  # type: ignore[misc]
    """The same for a regression of times to an event, whose effects take `times=`."""

    _view_type = PooledTimesView


class PooledSetsResult(PooledResult):
    """The same for matched sets, whose odds are only known relative to others in a set."""

    def predict(self, data: Any = None, **options: Any) -> Any:
        """The mean of the single fits' predictions, so that a set's chances still add up to 1."""
        return mean_of(self._of_same_rows([fit.predict(data, **options) for fit in self._fits]))

    def marginal_effects(self, at: Any = None, **options: Any) -> pd.DataFrame:
        """As for any model, with `scale="ratio"` or `which="linear"`."""
        return super().marginal_effects(at, **only_relative(options))

    def marginal_predictions(self, variables: Any, **options: Any) -> pd.DataFrame:
        """As for any model, with `which="linear"`."""
        return super().marginal_predictions(variables, **only_relative(options))


def pooled_result(fits: Sequence[Any], history: History | None = None) -> PooledResult:
    """The result of the kind that suits these fits."""
    if isinstance(fits[0], ConditionalLogitResult):
        return PooledSetsResult(fits, history)
    kind = PooledTimesResult if isinstance(fits[0], TimesResult) else PooledResult
    return kind(fits, history)


def _read(document: dict[str, Any], env: Mapping[str, Any]) -> PooledResult:
    fits = [restore(own, env) for own in document["fits"]]
    require(len(fits) > 1 and len({(type(fit), fit.formula) for fit in fits}) == 1, "fits")
    return pooled_result(fits)


READERS["PooledResult"] = _read
