"""What the models that are fitted by a partial likelihood share."""

from __future__ import annotations

from typing import Any, ClassVar

from formreg.base.errors import FormulaError
from formreg.covariance.choice import CovarianceChoice
from formreg.design.language.formula import Formula
from formreg.design.response import ResponseSpec
from formreg.families.links import LOG
from formreg.fitting.likelihood import Fitted, LikelihoodModel
from formreg.fitting.model import Inputs
from formreg.models.survival.hazards.estimation import relative_risks
from formreg.models.survival.hazards.family import RelativeRisk


class PartialModel(LikelihoodModel[Fitted]):
    """A model of relative risks, ready to be fitted."""

    _methods: ClassVar[tuple[str, ...]] = ("newton", "lbfgs", "bfgs")
    _estimate: Any = staticmethod(relative_risks)
    _kinds: ClassVar[tuple[str, ...]] = ("HC0", "HC1", "cluster", "CR1", "CR3", "survey")

    def __init__(
        self, name: str, inputs: Inputs, response: ResponseSpec, family: RelativeRisk
    ) -> None:
        options = {"event": response.event}
        if family.kind == "fine_gray":
            options["censored"] = response.censored
        super().__init__(name, inputs._replace(baseline=True), response, options, family)

    def _check(self, formula: Formula) -> None:
        if "low" in formula.times:
            raise FormulaError(
                f"{self._name} needs the order of the events. For intervals, use survreg."
            )

    def _choice(self, *options: Any) -> CovarianceChoice:
        """Weights are taken for sampling weights, which need a sandwich."""
        kind, *others = options
        kind = "HC0" if kind is None and self._is_robust else kind
        reason = "Its rows have no leverages, and no order but that of their times."
        return super()._choice(kind, *others).among(self._kinds, self._name, reason)

    @property
    def _is_robust(self) -> bool:
        return "weights" in self._options


def relative_risk(kind: str, ties: str) -> RelativeRisk:
    """The family."""
    return RelativeRisk(LOG, kind, ties)
