"""What a fit by maximum likelihood adds."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from formreg.base import progress
from formreg.base.errors import DataError, FormregError, check_choice, counted
from formreg.fitting.fit import history_frame
from formreg.fitting.likelihood import MaximumLikelihood
from formreg.inference.hypotheses.profiles import profile_limits
from formreg.inference.hypotheses.wald import WaldTest, joint_test, methods_of
from formreg.models.glm.firth import TIDY_BY_WALD, profiles, with_profiles
from formreg.numerics.arrays import Floats
from formreg.render.summary import Description
from formreg.results.asking.term_tests import model_df, model_test
from formreg.results.findings import with_findings
from formreg.results.inferential import InferentialResult
from formreg.results.labels import parameter_labels, with_labels
from formreg.results.members import only_if
from formreg.results.view import View
from formreg.storage.codec import (
    ARRAY,
    FLAG,
    FLOAT,
    TEXT,
    record,
)

LIKELIHOOD = {"llf": FLOAT, "llnull": FLOAT, "method": TEXT, "converged": FLAG, "history": ARRAY}


class LikelihoodView(View[MaximumLikelihood]):
    """A search can stop short, and a Firth fit has profiles."""

    @property
    def stopped_short(self) -> bool:
        return not self.details.converged and not self.solved.diverging.any()

    @property
    def is_profiled(self) -> bool:
        plain = self.covariance.kind == "nonrobust" and self.covariance.df is None
        return self.details.method == "firth" and plain and self.details.converged

    def profiles(self, alpha: float) -> Floats | None:
        """Those of a Firth fit. Without its rows, only the 95% ones that it was saved with."""
        return self._usual_profiles if alpha == 0.05 else self._profiled(alpha)

    @cached_property
    def _usual_profiles(self) -> Floats | None:
        """They take many refits, and every table and every save asks for them."""
        return self.saved.profiles if self.saved else self._profiled(0.05)

    def _profiled(self, alpha: float) -> Floats | None:
        if self.is_profiled:
            with suppress(DataError, OSError):
                return profiles(self.optimum(""), ~self.covariance.undefined, alpha)
        return None


class LikelihoodResult(InferentialResult[MaximumLikelihood]):
    """A model that was fitted by maximum likelihood."""

    _saved_details = record(MaximumLikelihood, **LIKELIHOOD)
    _view_type = LikelihoodView
    _view: LikelihoodView
    _needs = "a fit by maximum likelihood with no random effects, such as logit's or glm's"
    _prediction_heading = "predicted"

    @property
    def llf(self) -> float:
        """The log-likelihood. That of `logit` has no binomial coefficient or Firth's penalty."""
        return self._view.details.llf

    @property
    def llnull(self) -> float:
        """The log-likelihood of the model with only an intercept and any offset."""
        return self._view.details.llnull

    @property
    def llr(self) -> float:
        """The likelihood-ratio statistic against the model with only an intercept."""
        return 2 * (self.llf - self.llnull) / self._view.covariance.scale

    @property
    def llr_pvalue(self) -> float:
        """The p-value of `llr`, by F if the scale is estimated. It ignores a named sandwich.

        It is NaN short of the maximum, and under sampling weights.
        """
        if (
            self._view.stopped_short
            or self._by_sampling_weights
            or not self._view.covariance.testable
        ):
            return np.nan
        scaled = self._view.family.estimates_scale or self.cov_type == "pearson"
        df_denom = self.df_resid if scaled else None
        return joint_test(max(self.llr, 0), model_df(self._view, self.df_model), df_denom).pvalue

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo R²."""
        return 1 - self.llf / self.llnull

    @property
    def df_model(self) -> float:
        """The number of estimated coefficients, less one for each class but the base."""
        view = self._view
        return float((view.predictor.aliasing.kept.sum() - 1) * view.family.outputs - view.shrunk)

    @property
    def converged(self) -> bool:
        """Whether the estimates are a finite optimum."""
        return self._view.details.converged

    @property
    def history(self) -> pd.DataFrame:
        """The mean loss and the gradient's norm at the start and after each iteration.

        The gradient is taken in orthonormal coordinates, so it has no units.
        """
        return history_frame(self._view.details.history)

    @only_if(
        lambda predictor: predictor.family.ratio_name == "odds", "coefficients that are log-odds"
    )
    def odds_ratios(self, ci: str | None = None, *, alpha: float = 0.05) -> pd.DataFrame:
        """The exponentials of the coefficients, with 1 − alpha intervals.

        Parameters
        ----------
        ci : {"wald", "profile"}, optional
            Profile-likelihood intervals are better in small samples, but refit the model many
            times. They are the default only for a Firth fit, which profiles its penalised
            likelihood.
        alpha : float

        Returns
        -------
        DataFrame
            `odds_ratio`, `conf_low` and `conf_high`, indexed like `conf_int()` but without
            cutpoints.
        """
        check_choice("ci", ci, (None, "wald", "profile"))
        parameters, limits = self._view.parameters, self.conf_int(alpha).to_numpy()
        count = len(limits) - parameters.ancillary
        if ci is None and (profiled := self._view.profiles(alpha)) is not None:
            limits = profiled[:, :2]
        elif ci == "profile":
            if self.cov_type != "nonrobust":
                raise FormregError(
                    f'A profile interval cannot use the {self.cov_type} covariance. Use ci="wald".'
                )
            solution = self._view.optimum("A profile interval")
            with progress.showing("profiles"):
                # The coefficients that are reported are the last ones.
                rows = np.arange(solution.estimates.size)[solution.estimates.size - count :]
                limits = profile_limits(
                    solution, rows, ~self._view.covariance.undefined[:count], alpha
                )
        return odds_table(self._view, limits, alpha)

    def _statistics(self) -> dict[str, Any]:
        names = ("prsquared", "llnull", "llr", "llr_pvalue", "converged")
        statistics = {name: getattr(self, name) for name in names} | super()._statistics()
        if not self._view.covariance.robust:
            return statistics
        return statistics | {"wald": self._wald.statistic, "wald_pvalue": self._wald.pvalue}

    @cached_property
    def _wald(self) -> WaldTest:
        return model_test(self._view, self._view.design.layout.coding.constant, self.use_t)

    def _summary_methods(self) -> list[str]:
        return methods_of([self._wald]) if self._view.covariance.clusters else []

    def _printed_statistics(self) -> dict[str, Any]:
        """The likelihood-ratio test needs the classical covariance, and a nested null model."""
        nested = self._view.design.layout.coding.constant is not None
        hidden = () if nested and not self._view.covariance.robust else ("llr", "llr_pvalue")
        statistics = super()._printed_statistics()
        return {name: value for name, value in statistics.items() if name not in hidden}

    def _facts(self) -> dict[str, str]:
        details = self._view.details
        steps = counted(len(details.history) - 1, "iteration")
        outcome = {"Method": details.method, "Converged": f"{details.converged} ({steps})"}
        return super()._facts() | outcome

    def _tidy_notes(self) -> list[str]:
        return [TIDY_BY_WALD] * self._view.is_profiled + super()._tidy_notes()

    def _description(self, alpha: float = 0.05, scored: bool = False) -> Description:
        model = super()._description(alpha, scored)
        return with_profiles(model, self._view.profiles(alpha)) if self._view.is_profiled else model

    def _remarks(self) -> list[str]:
        if self._view.details.method != "firth":
            return []
        return ["The estimates are Firth's. The log-likelihood shown leaves out his penalty."]


def odds_table(view: View[Any], limits: Floats, alpha: float) -> pd.DataFrame:
    """The frame of `odds_ratios`, given the limits of the coefficients."""
    parameters = view.parameters
    count = len(parameters.values) - parameters.ancillary
    with np.errstate(over="ignore"):
        ratios = np.exp(np.column_stack([parameters.estimates[:count], limits[:count]]))
    table = pd.DataFrame(
        ratios, parameters.index()[:count], ["odds_ratio", "conf_low", "conf_high"]
    )
    table.attrs = {"conf_alpha": float(alpha), "warnings": parameters.warnings, "ratios": True}
    table = with_findings(table, parameters)
    return with_labels(table, parameter_labels(view.design, parameters))
