"""Fine and Gray's regression of the cumulative incidence of one cause, where others compete."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from formreg.base.errors import FormregError, FormulaError
from formreg.covariance.choice import CovarianceChoice
from formreg.design.language.formula import Formula
from formreg.design.response import ResponseSpec
from formreg.fitting.imputed import model_function
from formreg.fitting.model import Inputs
from formreg.models.survival.hazards.model import PartialModel, relative_risk
from formreg.models.survival.hazards.result import HazardsResult


class FineGrayResult(HazardsResult):
    """A fitted model of a subdistribution hazard."""

    _titles = {"finegray": "Fine-Gray regression"}

    def _facts(self) -> dict[str, str]:
        return {"Event": str(self._view.response.causes[0])} | super()._facts()


class FineGray(PartialModel[FineGrayResult]):
    """Fine and Gray's model, ready to be fitted. Its errors are always robust."""

    _result_type = FineGrayResult

    def _check(self, formula: Formula) -> None:
        super()._check(formula)
        if "start" in formula.times:
            raise FormulaError(
                "finegray takes Surv(time, cause), with no late entry or changing predictors. "
                "For the hazard of one cause, use coxph with event=."
            )

    def _choice(self, *options: Any) -> CovarianceChoice:
        if not (choice := super()._choice(*options)).sandwich:
            raise FormregError(
                "finegray has only robust errors, since its weighted likelihood is no true one."
            )
        return choice

    @property
    def _is_robust(self) -> bool:
        return True


@model_function
def finegray(
    formula: str,
    data: Any,
    *,
    event: Any = None,
    censored: Any = None,
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    subset: Any = None,
) -> FineGray:
    """Set up Fine and Gray's regression for competing risks, as R's `cmprsk::crr`.

    Parameters
    ----------
    formula : str
        The response is ``Surv(time, cause)``. A term ``strata(g)`` gives each level its own
        baseline, and its own chances of censoring.
    event, censored
        The values of the cause's column that mean the event of interest, and no event yet. Any
        other value is a competing event.
    data, offset, weights, freq_weights, missing, env, subset
        As for `coxph`.

    Returns
    -------
    FineGray
        Call its `fit()`.
    """
    if event is None or censored is None:
        raise FormregError(
            "finegray needs the cause of interest and the value that means censoring, as in "
            "event=1, censored=0. Every other value then competes."
        )
    inputs = Inputs(formula, data, weights, freq_weights, missing, env, offset, subset=subset)
    response = ResponseSpec("times", event, censored=censored)
    return FineGray("finegray", inputs, response, relative_risk("fine_gray", "breslow"))
