"""Give a fit the covariance that was asked for."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from formreg.design.rows import Rows
from formreg.errors import FormregError
from formreg.inference.robust import (
    LEVERAGE_POWERS,
    NEGATIVE_VARIANCE,
    NO_VARIANCE,
    CovarianceChoice,
    chosen_covariance,
)
from formreg.inference.solution import Solution
from formreg.models.fit import Fit, described
from formreg.numerics.likelihood import position_of
from formreg.numerics.squared import Squared
from formreg.prediction.predictor import class_loss


def solution_of(fit: Fit[Any], rows: Rows) -> Solution:
    """The fit on its rows."""
    assert fit.basis is not None
    response, position = fit.predictor.response, position_of(fit.basis, fit.predictor.coefficients)
    loss = class_loss(response) if response.classes else Squared()
    firth = getattr(fit.details, "method", None) == "firth"
    return Solution(rows, fit.basis, loss, position, fit.inverse_root, firth)


def check_available(model: str, method: str, choice: CovarianceChoice) -> None:
    """Refuse a covariance that the model does not have."""
    if model == "mnlogit" and choice.kind in LEVERAGE_POWERS:
        raise FormregError(
            f"mnlogit has no {choice.kind}, which needs one leverage for each row. "
            "Use HC0, HC1 or cluster."
        )
    if method == "firth" and choice.kind != "nonrobust":
        raise FormregError(
            f"A Firth fit has no {choice.kind} covariance: it solves other equations."
        )


def with_covariance(choice: CovarianceChoice, fit: Fit[Any], rows: Rows) -> Fit[Any]:
    """The same estimates with the chosen covariance."""
    assert fit.covariance is not None
    least_squares = not fit.predictor.response.classes
    usual = fit.covariance.meat is None and (fit.covariance.df is not None) == least_squares
    if usual and choice.kind == "nonrobust" and choice.use_t is None:
        return fit
    covariance, notes = chosen_covariance(
        fit.covariance, solution_of(fit, rows), choice, least_squares
    )
    earlier = tuple(note for note in fit.notes if note not in (NEGATIVE_VARIANCE, NO_VARIANCE))
    return replace(fit, covariance=covariance, notes=earlier + notes)


def covariance_options(choice: CovarianceChoice) -> dict[str, Any]:
    """The options to record."""
    return {"cov_type": choice.kind, "groups": described(choice.groups), "use_t": choice.use_t}
