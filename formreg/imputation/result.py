"""A model's result on imputed data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from formreg.imputation.view import PooledView
from formreg.inference.intervals import Prediction
from formreg.models.survival.result import TimesResult
from formreg.render import numbers
from formreg.results.inferential import InferentialResult
from formreg.results.members import never
from formreg.results.saving import READERS, restore
from formreg.results.showing.describing import description_of
from formreg.results.view import view_of
from formreg.storage.files import stamped

POOLED = (
    "The estimates are pooled by Rubin's rules, with Barnard and Rubin's degrees of freedom. fmi "
    "is the fraction of each one's information that the missing values lost."
)
_single = never("a single data set. Ask each of `fits`")


class PooledResult(InferentialResult[Any]):
    """The fits of one model to several imputations, pooled by Rubin's rules."""

    _view: PooledView
    _fits: tuple[Any, ...]
    _needs = "a fit to imputed data"

    def __init__(self, fits: Sequence[Any]) -> None:
        view = PooledView.of([view_of(fit) for fit in fits], type(self))
        vars(self).update(_fits=tuple(fits), _view=view)

    bootstrap = _single(InferentialResult.bootstrap)
    cross_validate = _single(InferentialResult.cross_validate)
    validate = _single(InferentialResult.validate)
    wild_bootstrap = _single(InferentialResult.wild_bootstrap)
    simulate = _single(InferentialResult.simulate)
    augment = _single(InferentialResult.augment)
    to_statsmodels = _single(InferentialResult.to_statsmodels)

    @property
    def fits(self) -> list[Any]:
        """The fit to each imputation."""
        return list(self._fits)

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
        return sum(fit.fittedvalues for fit in self._fits) / len(self._fits)

    @property
    def resid(self) -> Any:
        """The mean of the single fits' residuals."""
        return sum(fit.resid for fit in self._fits) / len(self._fits)

    def predict(self, data: Any = None, **options: Any) -> Any:
        """The mean of the single fits' predictions, taken on the scale of the link."""
        each = [fit.predict(data, **options) for fit in self._fits]
        view = self._view.predicting("mean" if "times" in options else options.get("which", "mean"))
        if "times" in options:
            return self.get_prediction(data, **options).predicted
        link = view.family.interval_link
        with np.errstate(all="ignore"):
            means = link.mean(np.mean([link.linear(own.to_numpy()) for own in each], axis=0))
        return each[0] * 0 + means

    def get_prediction(self, data: Any = None, **options: Any) -> Prediction:
        """Predict with pooled errors and intervals. The options are those of a single fit."""
        first, *others = (fit.get_prediction(data, **options) for fit in self._fits)
        return first.pooled_with(others, self._view.df_resid)  # type: ignore[no-any-return]

    def get_robustcov_results(self, *given: Any, **options: Any) -> Any:
        """The same estimates, pooled with another covariance of each fit."""
        return type(self)([fit.get_robustcov_results(*given, **options) for fit in self._fits])

    @property
    def _title(self) -> str:
        return description_of(self._fits[0]).title

    def _statistics(self) -> dict[str, Any]:
        return {"df_model": self.df_model, "df_resid": self.df_resid}

    def _facts(self) -> dict[str, str]:
        """Those that all the fits share."""
        first, *others = (description_of(fit).facts for fit in self._fits[:3])
        shared = {k: v for k, v in first.items() if all(own.get(k) == v for own in others)}
        return shared | {"Imputations": numbers.count(len(self._fits))}

    def _remarks(self) -> list[str]:
        return [POOLED]

    def _document(self) -> dict[str, Any]:
        return stamped(
            {"result": "PooledResult", "fits": [fit.__reduce__()[1][0] for fit in self._fits]}
        )


class PooledTimesResult(PooledResult, TimesResult[Any]):  # type: ignore[misc]
    """The same for a regression of times to an event, whose effects take `times=`."""


def pooled_result(fits: Sequence[Any]) -> PooledResult:
    """The result of the kind that suits these fits."""
    return (PooledTimesResult if isinstance(fits[0], TimesResult) else PooledResult)(fits)


def _read(document: dict[str, Any], env: Mapping[str, Any]) -> PooledResult:
    return pooled_result([restore(own, env) for own in document["fits"]])


READERS["PooledResult"] = _read
