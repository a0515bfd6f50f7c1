"""Classifiers that minimise a squared error: of the scores, or of their sigmoid."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formreg.design.layout import check_classes_width
from formreg.design.response import Goal
from formreg.design.rows import Rows
from formreg.errors import ConvergenceWarning, Note, check_choice
from formreg.models.classifier import ClassifierResult
from formreg.models.fit import Fit, collinearity_notes, history_frame
from formreg.models.hints import hinting
from formreg.models.logit import outcome_notes
from formreg.models.model import Inputs, Model, shown
from formreg.numerics import least_squares
from formreg.numerics.arrays import Floats
from formreg.numerics.likelihood import FINISHED, maximise
from formreg.numerics.losses import Logistic, SquaredSigmoid
from formreg.numerics.objective import MeanLoss
from formreg.numerics.optimisers import newton
from formreg.numerics.triangles import cholesky
from formreg.prediction.predictor import Predictor

MOST_ITERATIONS = 200


@dataclass(frozen=True)
class Descent:
    """Whether a minimum was reached, with a row of (loss, gradient norm) for each iteration."""

    converged: bool
    history: Floats


class LinearClassifierResult(ClassifierResult[Descent]):
    """A fitted squared-error classifier."""

    _details_type = Descent

    @property
    def converged(self) -> bool:
        """Whether the estimates are a finite minimum, which for the sigmoid may be a local one."""
        return self._fit.details.converged

    @property
    def history(self) -> pd.DataFrame:
        """The mean loss and the gradient's norm at each iteration. Least squares has just one."""
        return history_frame(self._fit.details.history)

    def _facts(self) -> dict[str, str]:
        return {"Loss": self._record.options["loss"], "Converged": str(self.converged)}

    def _remarks(self) -> list[str]:
        if self._predictor.probabilistic:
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
        return LinearClassifierResult(*self._fit(estimator, {}, shown(progress, disp)))


@hinting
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
) -> LinearClassifier:
    """Set up a classifier that minimises a squared error.

    Parameters
    ----------
    formula, data, event, weights, freq_weights, missing, env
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
    inputs = Inputs(formula, data, weights, freq_weights, missing, env)
    goal = Goal("either" if loss == "squared" else "event", event)
    return LinearClassifier("linear_classifier", inputs, goal, {"loss": loss, "event": event})


def _squared(rows: Rows) -> Fit[Descent]:
    design, response = rows.design, rows.design.response
    classes = len(response.classes)
    check_classes_width(design.layout, 1 if response.binary else classes, classes)
    solution = least_squares.solve(
        rows, np.atleast_2d if response.binary else response.indicators, 0
    )
    history = np.array([[solution.residual_squares.sum() / rows.weight, 0.0]])
    return Fit(
        Predictor(design, solution.coefficients, solution.basis.aliasing, probabilistic=False),
        Descent(True, history),
        collinearity_notes(design.layout, solution.basis),
    )


def _sigmoid(rows: Rows) -> Fit[Descent]:
    design, start = rows.design, maximise(rows, Logistic())
    objective = MeanLoss(rows, start.basis, SquaredSigmoid())
    steps = 0 if start.separation else MOST_ITERATIONS
    run = newton(objective, objective(start.position, True), FINISHED, steps)
    last, notes = run.last, collinearity_notes(design.layout, start.basis)
    # A bounded loss can keep falling as the weights grow, with steps that never shrink.
    settled = np.abs(last.change).max() < 1e-6 and cholesky(last.point.hessian) is not None
    converged = bool(settled and not start.separation)
    if start.separation:
        notes += outcome_notes(design, start)
    elif not converged:
        text = (
            "The fit did not converge: the sigmoid's squared error keeps falling as the "
            "coefficients grow, so they have no finite estimate. Use logit."
        )
        notes += (Note(ConvergenceWarning, text),)
    position = last.point.position + converged * last.change
    coefficients = start.basis.to_params @ position[:, None]
    details = Descent(converged, np.array(run.history))
    return Fit(Predictor(design, coefficients, start.basis.aliasing), details, notes)
