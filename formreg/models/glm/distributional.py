"""The result of a fit by the full likelihood of a distribution, which may have several parts."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from formreg.families.distributional import Distributional
from formreg.families.family import Family
from formreg.fitting.fit import Details
from formreg.fitting.likelihood import MaximumLikelihood
from formreg.inference.diagnostics.linear import diagnostics_frame
from formreg.inference.diagnostics.quantile import quantile_checks
from formreg.inference.parameters import Parameters
from formreg.models.glm.likelihood import LikelihoodResult, LikelihoodView
from formreg.render.plots.residuals import Panel, diagnostic_panels
from formreg.render.summary import EXPONENTIATED
from formreg.results.members import unavailable
from formreg.results.showing.lift_plot import lift_plot
from formreg.results.showing.plots import DiagnosticPlots
from formreg.results.showing.report import PlotMakers
from formreg.results.showing.residual_sample import conditional_residuals
from formreg.results.view import Viewed

DISPERSION = "dispersion.Intercept"
MEANINGS = {  # of each part's coefficients, by its argument
    "zero": "The zero part gives the log-odds of an extra zero.",
    "hurdle": "The zero part gives the log-odds of a zero, and the mean part the other values.",
}


class DistributionalView(LikelihoodView):
    """A dispersion with no formula is reported as the intercept of one."""

    @cached_property
    def reported(self) -> Parameters:
        return with_dispersion(self.solved, self.family)


class FamilyParameters(Viewed[Details]):
    """The members of a result whose family may have parameters of its own."""

    @property
    def family_params(self) -> pd.Series:
        """The family's own parameters that have one value, such as `alpha`, `phi` or `power`."""
        return pd.Series(named_values(self._view.family), dtype=float)

    @property
    def theta(self) -> float:
        """The negative binomial's 1 / alpha, as in R."""
        return theta_of(self, self._view.family)


class DistributionalResult(DiagnosticPlots, FamilyParameters[MaximumLikelihood], LikelihoodResult):
    """A fitted model with a zero or a dispersion part, or of a family that is not exponential.

    `params` holds the mean's coefficients, and then those named `zero.` and `dispersion.`.
    """

    _titles = {"glm": "Generalised linear model"}
    _view_type = DistributionalView
    _needs = "a fit by its full likelihood, such as one with zero= or dispersion="
    _prediction_heading = "mean"

    @property
    def fittedvalues(self) -> pd.Series:
        """The means of the fitted rows."""
        return self._fitted_means()

    @property
    def df_model(self) -> float:
        """The number of estimated coefficients, less one for each part."""
        view = self._view
        return float(view.predictor.aliasing.kept.sum() - view.family.predictors - view.shrunk)

    def diagnostics(self) -> pd.DataFrame:
        """Checks of the quantile residuals' uniformity and dispersion, and of any zeros.

        Returns
        -------
        DataFrame
            A row for each, with its `statistic`, `df`, `p_value` and a plain `reading`.
        """
        view = self._view
        rows = view.optimum("diagnostics()").rows
        return self._checks(diagnostics_frame(quantile_checks(rows, view.predictor, view.rank)))

    def _reported_checks(self) -> pd.DataFrame:
        return self.diagnostics()

    def _panels(self) -> list[Panel]:
        rows = self._view.rows("plot_diagnostics()")
        return diagnostic_panels(conditional_residuals(rows, self._view.predictor, 1.0, True))

    def _plots(self) -> PlotMakers:
        return {"Lift chart": lambda: [lift_plot(self._view)[0]], "Residual plots": self._panels}

    @property
    def _title(self) -> str:
        return f"{family_title(self._view.family)} regression"

    def _statistics(self) -> dict[str, Any]:
        statistics = super()._statistics()
        del statistics["prsquared"]  # it has no meaning for a density, which can be above 1
        return statistics | dict(self.family_params)

    def _facts(self) -> dict[str, str]:
        return self._view.family.settings | super()._facts()

    def _remarks(self) -> list[str]:
        ratio = self._view.family.ratio_name
        remarks = [EXPONENTIATED.format(ratio).replace("the coef", "the mean's coef")] * bool(ratio)
        return remarks + part_remarks(self._view.family)


def with_dispersion(solved: Parameters, family: Family) -> Parameters:
    """The coefficients, and any scalar dispersion after them. A shape is left out."""
    if not isinstance(family, Distributional):
        return solved
    width, scalars = len(solved.values) - solved.ancillary, family.scalar_parameters
    shows = family.parts or not family.base.is_glm  # a GLM's dispersion is no part of its `params`
    places = [width + at for at, own in enumerate(scalars) if shows and own.part == "dispersion"]
    gradient, undefined = np.eye(len(solved.values))[places], solved.covariance.undefined[places]
    shown = dict.fromkeys([DISPERSION], float(solved.values[places[0]])) if places else {}
    return replace(solved.reported(slice(width), shown, gradient, undefined), ancillary=0)


def named_values(family: Family) -> dict[str, float]:
    """The family's estimated scalars. An exponential family's dispersion is known as its scale."""
    return {"scale" if name == "dispersion" else name: v for name, v in family.values.items()}


def family_title(family: Family) -> str:
    """The family as a title has it, such as "Zero-inflated Poisson"."""
    name = family.name.replace("_", " ").replace("quasi", "quasi-")
    if isinstance(family, Distributional):
        name = family.observed.title.format(name)
    words = {
        "poisson": "Poisson",
        "gaussian": "Gaussian",
        "tweedie": "Tweedie",
        "student": "Student",
    }
    for word, written in (words | {"beta binomial": "beta-binomial"}).items():
        name = name.replace(word, written)
    return name[0].upper() + name[1:]


def part_remarks(family: Family) -> list[str]:
    """What the coefficients of the further parts mean."""
    if not isinstance(family, Distributional):
        return []
    remarks = [MEANINGS[family.observed.argument]] if family.observed.argument else []
    spreads = [own for own in family.estimated if own.part == "dispersion"]
    return remarks + [
        f"The dispersion part gives the log of {own.written or own.name}." for own in spreads
    ]


def theta_of(result: object, family: Family) -> float:
    """The reciprocal of a family's alpha, or else the result's reason for having none."""
    if (alpha := (family.fixed | family.values).get("alpha")) is None:
        raise unavailable(result, "theta", "the negative binomial family, with one alpha")
    return 1 / alpha if alpha else np.inf
