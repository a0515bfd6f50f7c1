"""Survival curves and cumulative incidences by group, as R's `survival::survfit`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from formreg.base.errors import DataError, FormregError, FormulaError, warn
from formreg.base.progress import showing
from formreg.covariance.choice import CovarianceChoice
from formreg.data.groups import grouped_by
from formreg.design.language.formula import Formula
from formreg.design.response import ResponseSpec
from formreg.fitting.fit import Record, covariance_options
from formreg.fitting.imputed import model_function
from formreg.fitting.model import Inputs, Model, wants_progress
from formreg.models.survival.curves.arms import Arms, with_groups_as_strata
from formreg.models.survival.curves.estimation import fit_curves, without_predictors
from formreg.models.survival.curves.result import SurvfitResult
from formreg.models.survival.curves.tables import check_variables


class Survfit(Model):
    """Curves by group, ready to be estimated."""

    def __init__(self, inputs: Inputs, event: Any, censored: Any) -> None:
        response = ResponseSpec("times", event, censored=censored)
        super().__init__("survfit", inputs, response, {"event": event, "censored": censored})
        self._spec = replace(self._spec, formula=with_groups_as_strata(self._spec.formula))

    def fit(
        self,
        *,
        cov_type: str | None = None,
        groups: Any = None,
        cov_kwds: Mapping[str, Any] | None = None,
        progress: bool | None = None,
    ) -> SurvfitResult:
        """Estimate the curves, and compare the groups.

        Parameters
        ----------
        cov_type : {"nonrobust", "HC0", "cluster"}, optional
            "nonrobust" is Greenwood's formula. "HC0" is R's `robust=TRUE`, and is the default under
            `weights`, and for cumulative incidences with late entry.
        groups : str or array, optional
            With "cluster", the units whose rows are not independent, such as a patient's two eyes.
        cov_kwds, progress
            As for `logit`.

        Returns
        -------
        SurvfitResult
        """
        choice = self._choice(cov_type, groups, cov_kwds, None)
        with showing(self._name, wants_progress(progress, None)):
            rows, notes = self._learned()
            rows = replace(rows, sample=grouped_by(rows.sample, choice.groups))
            if len(rows.sample.groups) > 1:
                raise FormregError("survfit takes one column of groups.")
            if not rows.design.response.causes:
                raise DataError(f"Every row of {self.endog_names} is censored, so it has no cause.")
            arms = Arms.of(rows.design)
            check_variables(arms.variables, len(rows.design.response.causes) > 1)
            record = Record(self._name, rows.tally, self._options, covariance_options(choice))
            fitted = fit_curves(without_predictors(rows), arms, record, choice.kind)
        fitted = replace(fitted, notes=(*rows.design.formula.notes, *notes, *fitted.notes))
        warn(*fitted.notes)
        return SurvfitResult(fitted)

    def _check(self, formula: Formula) -> None:
        if "low" in formula.times:
            raise FormulaError("survfit needs the order of the events. For intervals, use survreg.")

    def _choice(self, *options: Any) -> CovarianceChoice:
        reason = "Its curves have no coefficients."
        return super()._choice(*options).among(("HC0", "cluster"), self._name, reason)


@model_function
def survfit(
    formula: str,
    data: Any,
    *,
    event: Any = None,
    censored: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    subset: Any = None,
) -> Survfit:
    """Set up Kaplan-Meier curves, or Aalen-Johansen cumulative incidences if causes compete.

    Parameters
    ----------
    formula : str
        The response is ``Surv(time, event)`` or ``Surv(start, stop, event)``. Each combination of
        the variables on the right has a curve, and ``~ 1`` gives one. Beside them, a term
        ``strata(g)`` stratifies the test, and leaves the curves as they are.
    event : optional
        The value that is the event, unless the column is boolean or 0/1. Without `censored`, every
        other value is censoring. With it, this is the cause that is tested and drawn by default.
    censored : optional
        The value that means no event yet. Every other value is then a cause.
    weights : str or array, optional
        Sampling weights, which give robust errors.
    data, freq_weights, missing, env, subset
        As for `coxph`.

    Returns
    -------
    Survfit
        Call its `fit()`.
    """
    inputs = Inputs(formula, data, weights, freq_weights, missing, env, subset=subset)
    return Survfit(inputs._replace(baseline=True), event, censored)
