"""The results of penalised models."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError
from formreg.models.penalized.fitting import Tuning
from formreg.models.penalized.plots import LossPlot, PathPlot
from formreg.models.penalized.solvers.calibration import has_log_link
from formreg.models.penalized.solvers.training import loss_name
from formreg.render import numbers
from formreg.render.plots.canvas import show
from formreg.results.result import Result
from formreg.results.showing.report import PlotMakers
from formreg.storage.codec import (
    ARRAY,
    INTEGER,
    optional,
    record,
)

TUNING = {"alphas": ARRAY, "path": ARRAY, "chosen": INTEGER, "held_out": optional(ARRAY)}


class PenalizedResult(Result[Tuning]):
    """A fitted lasso, ridge or elastic net."""

    _titles = {"lasso": "Lasso", "ridge": "Ridge regression", "elastic_net": "Elastic net"}
    _saved_details = record(Tuning, **TUNING)
    _needs = "a penalty, as lasso, ridge and elastic_net have"

    @property
    def alpha(self) -> float:
        """The strength of the penalty behind `params`."""
        return float(self._view.details.alphas[self._view.details.chosen])

    @property
    def path(self) -> pd.DataFrame:
        """The coefficients at each alpha, from the largest down, with a column for each."""
        path = self._view.details.path.swapaxes(1, 2)
        return pd.DataFrame(
            path.reshape(len(path), -1), self._alphas, self._view.parameters.index(), copy=True
        )

    @property
    def cv_results(self) -> pd.DataFrame | None:
        """At each alpha, the held-out `loss`, its `std_error`, and the `nonzero` coefficients.

        The loss is the mean squared error, the cross-entropy of classes, or else the mean deviance.
        None if alpha was given.
        """
        if (held_out := self._view.details.held_out) is None:
            return None
        columns = {"loss": held_out[0], "std_error": held_out[1], "nonzero": self._nonzero}
        return pd.DataFrame(columns, self._alphas)

    @property
    def selected_terms(self) -> list[str]:
        """The formula's terms that have a coefficient other than zero."""
        terms = self._view.design.layout.terms_with(self._view.predictor.coefficients.any(axis=1))
        return [term for term in terms if term != "Intercept"]

    def plot_path(self, *, ax: Any = None) -> Any:
        """Plot `path` on `ax` or a new Axes, and return it.

        It names the coefficients that are largest for one standard deviation of their columns.
        """
        return show(self._path_plot(), ax)

    def plot_cv(self, *, ax: Any = None) -> Any:
        """Plot the held-out loss at each alpha, on `ax` or a new Axes, and return it."""
        return show(self._loss_plot(), ax)

    def _path_plot(self) -> PathPlot:
        tuning, path = self._view.details, self.path.to_numpy()
        return PathPlot.of(
            self._description(), self._view.spreads, tuning.alphas, path, tuning.chosen
        )

    def _loss_plot(self) -> LossPlot:
        tuning = self._view.details
        if tuning.held_out is None:
            raise DataError('alpha was given, so there is no search to plot. Fit with alpha="cv".')
        (losses, errors), nonzero = tuning.held_out, int(self._nonzero[tuning.chosen])
        return LossPlot(tuning.alphas, losses, errors, tuning.chosen, nonzero, self._loss_name)

    def _plots(self) -> PlotMakers:
        search: PlotMakers = {"Penalty plots": lambda: [self._loss_plot(), self._path_plot()]}
        return {} if self._view.details.held_out is None else search

    @property
    def _loss_name(self) -> str:
        return f"Held-out {loss_name(self._view.family)}"

    @property
    def _alphas(self) -> pd.Index:
        return pd.Index(self._view.details.alphas, name="alpha", copy=True)

    @property
    def _nonzero(self) -> Any:
        slopes = self._view.details.path[:, int(self._view.design.layout.has_intercept) :]
        return np.count_nonzero(slopes, axis=(1, 2))

    def _statistics(self) -> dict[str, Any]:
        return {
            "alpha": self.alpha,
            "l1_ratio": self._view.record.options.get("l1_ratio", 0.0),
            "nonzero": int(self._nonzero[self._view.details.chosen]),
        }

    def _facts(self) -> dict[str, str]:
        options, fit_options = self._view.record.options, self._view.record.fit_options
        family = self._view.family
        settings = family.settings if has_log_link(family) else {}
        facts = {"Family": options["family"], **settings, "Alpha chosen": "as given"}
        if (held_out := self._view.details.held_out) is not None:
            facts["Alpha chosen"] = f"by cross-validation, rule {fit_options['rule']}"
            facts[self._loss_name] = numbers.number(held_out[0, self._view.details.chosen])
        if options["unpenalized"]:
            facts["Unpenalised"] = ", ".join(options["unpenalized"])
        return facts | ({"Terms": "penalised as wholes"} if options["group_terms"] else {})

    def _remarks(self) -> list[str]:
        return [
            "There are no standard errors or p-values: the penalty biases the coefficients and "
            "uses the data to choose among them, so the usual ones would mislead."
        ]


class PenalizedClassifierResult(PenalizedResult):
    """A fitted lasso, ridge or elastic net of the binomial or the multinomial family."""

    _titles = PenalizedResult._titles
