"""Classifiers that minimise a squared error: of the scores, or of their sigmoid."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from formreg.base.errors import ConvergenceWarning, Note, check_choice
from formreg.design.layout import check_classes_width
from formreg.design.response import Response, ResponseSpec
from formreg.design.rows import DesignRows
from formreg.families.distributions.binomial import Binomial
from formreg.families.linear_probability import LinearProbability
from formreg.families.links import IDENTITY, LOGIT
from formreg.fitting.fit import Fit, collinearity_notes, history_frame
from formreg.fitting.imputed import model_function
from formreg.fitting.likelihood import convergence_notes
from formreg.fitting.model import Inputs, Model, wants_progress
from formreg.numerics.arrays import Array, Floats
from formreg.numerics.losses import Derivatives, Loss
from formreg.numerics.matrix.triangles import cholesky
from formreg.numerics.newton.convergence import FINISHED
from formreg.numerics.newton.likelihood import Search, maximise
from formreg.numerics.newton.objective import MeanLoss
from formreg.numerics.newton.optimisers import newton
from formreg.numerics.rows import Batch
from formreg.numerics.squares import least_squares
from formreg.prediction.predictor import Predictor
from formreg.results.result import Result
from formreg.storage.codec import (
    ARRAY,
    FLAG,
    record,
)

MOST_ITERATIONS = 200


@dataclass(frozen=True)
class Descent:
    """Whether a minimum was reached, with a row of (loss, gradient norm) for each iteration."""

    converged: bool
    history: Floats


class LinearClassifierResult(Result[Descent]):
    """A fitted squared-error classifier."""

    _titles = {"linear_classifier": "Linear classifier"}
    _saved_details = record(Descent, converged=FLAG, history=ARRAY)
    _needs = "an iterative fit by Newton's method"

    @property
    def converged(self) -> bool:
        """Whether the estimates are a finite minimum, which for the sigmoid may be a local one."""
        return self._view.details.converged

    @property
    def history(self) -> pd.DataFrame:
        """The mean loss and the gradient's norm at each iteration. Least squares has just one."""
        return history_frame(self._view.details.history)

    def _facts(self) -> dict[str, str]:
        return {"Loss": self._view.record.options["loss"], "Converged": str(self.converged)}

    def _remarks(self) -> list[str]:
        if self._view.family.probabilistic:
            return [
                "This loss is not convex. The search starts from the logistic fit, so the minimum "
                "may be a local one. There are no standard errors."
            ]
        return [
            "The scores can leave [0, 1], so they are not probabilities, and cross_entropy is NaN. "
            "There are no standard errors."
        ]


class LinearClassifier(Model):
    """A squared-error classifier, ready to be fitted."""

    def fit(
        self, *, progress: bool | None = None, disp: bool | int | None = None
    ) -> LinearClassifierResult:
        """Minimise the loss.

        Parameters
        ----------
        progress : bool, optional
            Whether to show a progress bar. `disp` is a synonym.

        Returns
        -------
        LinearClassifierResult
        """
        estimator = _squared if self._options["loss"] == "squared" else _sigmoid
        return LinearClassifierResult(*self._fit(estimator, {}, wants_progress(progress, disp)))


@model_function
def linear_classifier(
    formula: str,
    data: Any,
    *,
    loss: str = "squared",
    event: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    subset: Any = None,
) -> LinearClassifier:
    """Set up a classifier that minimises a squared error.

    Parameters
    ----------
    formula, data, event, weights, freq_weights, missing, env, subset
        As for `logit`.
    loss : {"squared", "sigmoid"}
        "squared" is least squares on 0/1 indicators of two or more classes. Its scores are not
        probabilities. "sigmoid" minimises the mean of (σ(w·x + b) − y)², for two classes.

    Returns
    -------
    LinearClassifier
        Call its `fit()`.
    """
    check_choice("loss", loss, ("squared", "sigmoid"))
    inputs = Inputs(formula, data, weights, freq_weights, missing, env, subset=subset)
    response = ResponseSpec("either" if loss == "squared" else "event", event)
    return LinearClassifier("linear_classifier", inputs, response, {"loss": loss, "event": event})


def _squared(rows: DesignRows) -> Fit[Descent]:
    design, response = rows.design, rows.design.response
    classes = len(response.classes)
    check_classes_width(design.layout, 1 if response.binary else classes, classes)
    solution = least_squares.solve(rows, partial(_indicators, response), 0)
    family = LinearProbability(IDENTITY, None if response.binary else classes)
    history = np.array([[solution.residual_squares.sum() / rows.weight, 0.0]])
    return Fit(
        Predictor(design, family, solution.coefficients, solution.basis.aliasing),
        Descent(True, history),
        collinearity_notes(design, solution.basis),
    )


def _indicators(response: Response, batch: Batch) -> Floats:
    return response.observed(batch.y)


class SquaredSigmoid(Loss):
    """The squared error of a sigmoid. It is not convex, so its Hessian can be negative."""

    def derivatives(self, linear: Floats, y: Array, with_hessian: bool) -> Derivatives:
        event, other = special.expit(linear[0]), special.expit(-linear[0])
        error, slope = (1 - y) * event - y * other, event * other
        hessian = [2 * slope * (slope + error * (other - event))] if with_hessian else []
        return Derivatives(error**2, (2 * error * slope)[None], hessian)


def _sigmoid(rows: DesignRows) -> Fit[Descent]:
    design, family = rows.design, Binomial(LOGIT)
    start = maximise(rows, family, Search())
    basis = start.objective.basis
    objective = MeanLoss(rows, basis, SquaredSigmoid())
    steps = 0 if start.separation else MOST_ITERATIONS
    run = newton(objective, objective(start.position, True), FINISHED, steps)
    last, notes = run.last, collinearity_notes(design, basis)
    # A bounded loss can keep falling as the weights grow, with steps that never shrink.
    settled = np.abs(last.change).max() < 1e-6 and cholesky(last.point.hessian) is not None
    converged = bool(settled and not start.separation)
    if start.separation:
        notes += convergence_notes(design, start)
    elif not converged:
        text = (
            "The fit did not converge: the sigmoid's squared error keeps falling as the "
            "coefficients grow, so they have no finite estimate. Use logit."
        )
        notes += (Note(ConvergenceWarning, text),)
    position = last.point.position + converged * last.change
    coefficients = basis.to_params @ position[:, None]
    details = Descent(converged, np.array(run.history))
    return Fit(Predictor(design, family, coefficients, basis.aliasing), details, notes)
