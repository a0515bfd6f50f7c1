"""What the results of quantile and robust regression share: errors, but no likelihood."""

from __future__ import annotations

from typing import Any, Protocol, TypeVar

import numpy as np

from formreg.base.errors import FormregError
from formreg.covariance.solution import Solution
from formreg.results.inferential import InferentialResult
from formreg.results.members import never
from formreg.results.view import View

SANDWICHES = ("HC0", "HC1", "cluster", "CR1", "CR3", "HAC", "driscoll-kraay")


class _Details(Protocol):
    @property
    def constant(self) -> bool:
        """Whether the columns span a constant."""


Details = TypeVar("Details", bound=_Details)


class RobustView(View[Details]):
    """A fit with no likelihood to compare."""

    def solution(self, purpose: str) -> Solution:
        raise FormregError(
            f"{purpose} needs a likelihood, which {self.record.model} does not have. "
            "Use anova() or wald_test() on the largest fit."
        )

    @property
    def refits(self) -> bool:
        return False

    @property
    def has_likelihood(self) -> bool:
        return False


class RobustResult(InferentialResult[Details]):
    """A fit whose tests are all Wald's, from a covariance of its own."""

    _needs = "a quantile or robust regression"
    _view_type = RobustView

    @property
    def llf(self) -> float:
        """NaN, as are `aic` and `bic`, since the model has no likelihood."""
        return np.nan

    @property
    def df_model(self) -> float:
        """The number of estimated coefficients, less the constant."""
        return float(self._view.rank - self._view.details.constant)

    wild_bootstrap = never("least squares. Use bootstrap()")(InferentialResult.wild_bootstrap)

    def _statistics(self) -> dict[str, Any]:
        return {"df_model": self.df_model, "df_resid": self.df_resid}
