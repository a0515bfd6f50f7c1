"""Open the pickles that the release with format 1 made of things other than results.

A result pickles as its document, which the migrations see to. Models, tests, predictions and
influence measures were pickled attribute by attribute, under class names that have since changed.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from functools import partialmethod
from types import ModuleType, SimpleNamespace
from typing import Any

from formreg.covariance.covariance import Covariance
from formreg.families.links import IDENTITY, LOGIT
from formreg.fitting.model import Model
from formreg.inference.influence import Influence
from formreg.inference.intervals import Prediction
from formreg.models.lda import lda
from formreg.models.linear_classifier import linear_classifier
from formreg.models.logit import logit
from formreg.models.mnlogit import MNLogit, mnlogit
from formreg.models.ols import ols
from formreg.models.penalized import elastic_net, lasso, ridge
from formreg.numerics.rows import Coding

State = dict[str, Any]

# What each old name now opens as. A namespace stands in for a class that is only read from here.
MOVED: dict[str, type] = {
    "design.learning.Request": SimpleNamespace,
    "design.response.Goal": SimpleNamespace,
    "design.rows.Rows": SimpleNamespace,
    "inference.covariance.Covariance": Covariance,
    "inference.solution.Solution": SimpleNamespace,
    "models.logit.MNLogit": MNLogit,
    "models.penalty_fit.PenaltyOptions": SimpleNamespace,
    "numerics.passes.Coding": Coding,
    "numerics.squared.Squared": SimpleNamespace,
}
MODELS: list[Any] = [ols, logit, mnlogit, lda, linear_classifier, lasso, ridge, elastic_net]


def install() -> None:
    """Give pickle the old names, and the classes a way to bring an old state up to date."""
    for path, kind in MOVED.items():
        module, _, name = f"formreg.{path}".rpartition(".")
        setattr(sys.modules.setdefault(module, ModuleType(module)), name, kind)
    for kind, upgrade in ((Model, _model), (Prediction, _prediction), (Influence, _influence)):
        kind.__setstate__ = partialmethod(_set_state, upgrade)  # type: ignore[union-attr]


def _set_state(self: object, upgrade: Callable[[State], State], state: State) -> None:
    vars(self).update(upgrade(state))


def _model(state: State) -> State:
    if (request := state.get("_request")) is None:
        return state
    if state["_sample"] is None:
        return state | {"_spec": request}
    name, options = state["_name"], state["_options"]
    options = {key: v for key, v in options.items() if (name, key) != ("ridge", "l1_ratio")}
    model = _set_up(name, request.formula, state["_sample"], options | {"missing": request.missing})
    return {**vars(model)} | {"_options": options}


def _prediction(state: State) -> State:
    if "_link" in state:
        return state
    response = state["_response"]
    link, heading = (LOGIT, "predicted") if response.classes else (IDENTITY, "mean")
    return state | {"_classes": response.columns, "_link": link, "_heading": heading}


def _influence(state: State) -> State:
    if not isinstance(solution := state["_solution"], SimpleNamespace):
        return state
    model = _set_up("ols", solution.rows.design.formula, solution.rows.sample, {})
    with warnings.catch_warnings(action="ignore"):  # they were given when it was first fitted
        return dict(vars(model.fit().get_influence()))


def _set_up(name: str, formula: Any, sample: Any, options: State) -> Any:
    """The model made anew, from the rows that the pickle holds."""
    vars(sample.source).get("_read", {}).clear()
    weights = {"weights": sample.choice.precisions, "freq_weights": sample.choice.counts}
    function = next(function for function in MODELS if function.__name__ == name)
    return function(formula.text, sample.source, env=formula.env, **options | weights)
