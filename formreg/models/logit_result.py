"""The results of logistic and multinomial regressions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from formreg.errors import counted
from formreg.models.classifier import ClassifierResult
from formreg.models.fit import history_frame
from formreg.models.inferential import InferentialResult
from formreg.numerics.arrays import Floats


@dataclass(frozen=True)
class Likelihood:
    """The maximum, and the way there: a row of (loss, gradient norm) for each iteration."""

    llf: float
    method: str
    converged: bool
    history: Floats


class LikelihoodResult(InferentialResult[Likelihood], ClassifierResult[Likelihood]):
    """A classifier that was fitted by maximum likelihood."""

    @property
    def llf(self) -> float:
        """The log-likelihood, without the binomial coefficient or Firth's penalty."""
        return self._fit.details.llf

    @property
    def llnull(self) -> float:
        """The log-likelihood of the model with only an intercept."""
        totals = self._predictor.response.totals
        assert totals is not None
        return float(special.xlogy(totals, totals / totals.sum()).sum())

    @property
    def llr(self) -> float:
        """The likelihood-ratio statistic against the model with only an intercept."""
        return 2 * (self.llf - self.llnull)

    @property
    def llr_pvalue(self) -> float:
        """The p-value of `llr`."""
        return float(special.chdtrc(self.df_model, max(self.llr, 0))) if self.df_model else np.nan

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo R²."""
        return 1 - self.llf / self.llnull

    @property
    def df_model(self) -> float:
        """The number of estimated coefficients, less one for each class but the base."""
        return float(self._rank - self._predictor.coefficients.shape[1])

    @property
    def converged(self) -> bool:
        """Whether the estimates are a finite optimum."""
        return self._fit.details.converged

    @property
    def history(self) -> pd.DataFrame:
        """The mean loss and the gradient's norm at the start and after each iteration.

        The gradient is taken in orthonormal coordinates, so it has no units.
        """
        return history_frame(self._fit.details.history)

    def _statistics(self) -> dict[str, Any]:
        names = ("prsquared", "llnull", "llr", "llr_pvalue", "converged")
        return {name: getattr(self, name) for name in names} | super()._statistics()

    def _facts(self) -> dict[str, str]:
        details = self._fit.details
        steps = counted(len(details.history) - 1, "iteration")
        outcome = {"Method": details.method, "Converged": f"{details.converged} ({steps})"}
        return super()._facts() | outcome

    def _remarks(self) -> list[str]:
        if self._fit.details.method != "firth":
            return []
        return ["The estimates are Firth's. The log-likelihood shown leaves out his penalty."]


class LogitResult(LikelihoodResult):
    """A fitted logistic regression."""

    _details_type = Likelihood


class MNLogitResult(LikelihoodResult):
    """A fitted multinomial regression, whose `params` has a column for each class but the base."""

    _details_type = Likelihood
