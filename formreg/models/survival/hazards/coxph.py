"""Cox regression: a row's hazard is its stratum's baseline times exp(offset + xβ)."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from formreg.base import progress
from formreg.base.errors import DataError, FormregError, check_choice
from formreg.covariance.choice import CovarianceChoice
from formreg.design.language.formula import Formula
from formreg.design.language.parts import has_random_terms
from formreg.design.response import ResponseSpec
from formreg.fitting.imputed import model_function
from formreg.fitting.model import Inputs
from formreg.inference.diagnostics.linear import diagnostics_frame
from formreg.inference.intervals import Prediction
from formreg.models.survival.hazards.frailty import Frailties, check_frailty_terms
from formreg.models.survival.hazards.model import PartialModel, relative_risk
from formreg.models.survival.hazards.proportional import proportional_hazards
from formreg.models.survival.hazards.result import HazardsResult
from formreg.prediction.predictor import Labelled, effects_by_group
from formreg.render import numbers
from formreg.results.members import only_if, unavailable

_FRAILTY = "a frailty, such as (1 | g)"


class CoxResult(HazardsResult):
    """A fitted Cox model."""

    _titles = {"coxph": "Cox regression"}
    _needs = "a Cox model"

    def diagnostics(self) -> pd.DataFrame:
        """Test whether each term's hazard ratio is constant over time, as R's `cox.zph` does.

        Returns
        -------
        DataFrame
            A row for each term and one named `Global`, with its `statistic`, `df`, `p_value` and a
            plain `reading`.
        """
        if not self.df_model:
            raise DataError("The test of proportional hazards needs at least one coefficient.")
        with progress.showing("diagnostics"):
            found = proportional_hazards(self._view.risk_solution("diagnostics()"))
        return self._checks(diagnostics_frame(found))

    def predict(self, data: Any = None, *, times: Any = None, **options: Any) -> Labelled:
        result = self._heeding(options.pop("random", None))
        return super(CoxResult, result).predict(data, times=times, **options)

    def get_prediction(self, data: Any = None, *, times: Any = None, **options: Any) -> Prediction:
        result = self._heeding(options.pop("random", None))
        return super(CoxResult, result).get_prediction(data, times=times, **options)

    predict.__doc__ = HazardsResult.predict.__doc__
    get_prediction.__doc__ = HazardsResult.get_prediction.__doc__

    def _heeding(self, random: bool | None) -> CoxResult:
        """The fit, with every frailty at zero if `random` is False."""
        check_choice("random", random, (None, True, False))
        if random is not False:
            return self
        view = self._view
        fit = replace(view.fit, predictor=view.predictor.without_groups())
        return type(self)(fit, view.record, view.origin, view.saved)

    @property
    def variance_components(self) -> pd.DataFrame:
        """A row for each frailty's `group` and `term`, with its `variance` and `sd`."""
        variances = self._frailties("variance_components").variances
        groups = [own.term.name for own in self._view.design.groups]
        columns = {"group": groups, "term": "Intercept", "variance": variances}
        return pd.DataFrame(columns | {"sd": np.sqrt(variances)})

    @only_if(lambda predictor: predictor.design.groups, _FRAILTY)
    def ranef(self, se: bool = False) -> dict[str, pd.DataFrame]:
        """Each group's log frailty, or with `se` its standard error, as for a mixed model."""
        design, effects = self._view.design, self._view.predictor.effects
        assert effects is not None
        parts = effects_by_group(design, self._frailties("ranef").errors if se else effects.values)
        return {
            groups.term.name: pd.DataFrame(part.T, groups.index, ["Intercept"], copy=True)
            for groups, part in zip(design.groups, parts, strict=True)
        }

    def _frailties(self, member: str) -> Frailties:
        if (found := self._view.details.frailties) is None:
            raise unavailable(self, member, _FRAILTY)
        return found

    def _facts(self) -> dict[str, str]:
        facts, groups = super()._facts(), self._view.design.groups
        if len((response := self._view.response).censored) > 1:  # other causes count as censoring
            facts = {"Event": str(response.causes[0])} | facts
        for own, sd in zip(groups, self.variance_components["sd"] if groups else (), strict=True):
            facts[f"Groups: {own.term.name}"] = numbers.count(own.size)
            facts[f"SD of frailty: {own.term.name}"] = f"{sd:.4f}"
        return facts

    def _printed_statistics(self) -> dict[str, Any]:
        """The null model has no frailties, so a ratio to it would test those too."""
        hidden = ("llr", "llr_pvalue") if self._view.design.groups else ()
        return {k: v for k, v in super()._printed_statistics().items() if k not in hidden}

    def _reported_checks(self) -> pd.DataFrame:
        return self.diagnostics()


class Cox(PartialModel[CoxResult]):
    """A Cox model, ready to be fitted."""

    _result_type = CoxResult
    _ties = "efron"

    def fit(self, *, ties: str | None = None, **options: Any) -> CoxResult:
        """Fit by maximum partial likelihood.

        Parameters
        ----------
        ties : {"efron", "breslow"}
            How events at one time are taken. Efron's method is the default, and is nearer the
            exact one.
        **options
            As for `logit`. `cov_type` is "nonrobust", "HC0", "HC1", "cluster", "CR1", "CR3" or
            "survey". "HC0" is R's `robust=TRUE`, and is the default under `weights`. If a subject
            can have several events, give "cluster" with `groups`.

        Returns
        -------
        CoxResult
        """
        check_choice("ties", ties := ties or self._ties, ("efron", "breslow"))
        model = copy.copy(self)
        model._family, model._own_options = relative_risk("cox", ties), {"ties": ties}
        model._ties = ties
        return super(Cox, model).fit(**options)

    def _check(self, formula: Formula) -> None:
        super()._check(formula)
        check_frailty_terms(formula)

    def _choice(self, *options: Any) -> CovarianceChoice:
        choice = super()._choice(*options)
        if self._spec.formula.grouped and choice.sandwich:
            raise FormregError(
                "A model with frailties has no robust errors, and so takes no sampling weights. "
                'Leave the term out, and fit with cov_type="cluster" and groups=.'
            )
        return choice

    def _groups(self, choice: CovarianceChoice) -> Any:
        """Folds keep the groups of a frailty whole."""
        formula = self._spec.formula
        return formula.group_columns[0] if formula.grouped else choice.groups


@model_function
def coxph(
    formula: str,
    data: Any,
    *,
    event: Any = None,
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    subset: Any = None,
) -> Cox:
    """Set up Cox's regression of times to an event, as R's `survival::coxph`.

    Parameters
    ----------
    formula : str
        The response is ``Surv(time, event)``, or ``Surv(start, stop, event)`` for rows that are at
        risk after `start`, up to and at `stop`. A term ``strata(g)`` gives each level a baseline of
        its own, and ``(1 | g)`` a Gaussian frailty.
    event : optional
        The value of the event's column that counts. The rest are then censored. It is needed
        unless that column is 0 and 1, or True and False.
    weights : str, Series or array, optional
        Sampling weights, or inverse-probability weights. The errors are then robust.
    data, offset, freq_weights, missing, env, subset
        As for `ols`.

    Returns
    -------
    Cox
        Call its `fit()`.
    """
    inputs = Inputs(formula, data, weights, freq_weights, missing, env, offset, subset=subset)
    inputs = inputs._replace(syntax="random") if has_random_terms(formula) else inputs
    return Cox("coxph", inputs, ResponseSpec("times", event), relative_risk("cox", "efron"))
