"""What the models of every family with random terms share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Generic, TypeVar

from formreg.base.errors import FormregError, check_count
from formreg.covariance.choice import CovarianceChoice
from formreg.design.rows import DesignRows
from formreg.families.distributional import Distributional
from formreg.fitting.distributional import full_likelihood
from formreg.fitting.fit import Fit
from formreg.fitting.likelihood import maximum_likelihood
from formreg.fitting.model import wants_progress
from formreg.models.mixed.fitting import MixedModel
from formreg.models.mixed.generalised.estimation import estimate
from formreg.numerics.newton.likelihood import Search

Fitted = TypeVar("Fitted")
MOST_NODES = 100


class GeneralisedModel(MixedModel, Generic[Fitted]):
    """A family with random effects, ready to be fitted."""

    _plain = "glm"
    _why_no_others = "Only whole groups of its rows are independent, and they have no leverages."
    _result_type: Callable[..., Fitted]

    @property
    def _kinds(self) -> tuple[str, ...]:
        assert self._family is not None
        return (*["pearson"] * self._family.fixes_variance, "cluster", "CR1", "CR3")

    def fit(
        self,
        *,
        quadrature: int = 1,
        cov_type: str | None = None,
        groups: Any = None,
        cov_kwds: Mapping[str, Any] | None = None,
        use_t: bool | None = None,
        progress: bool | None = None,
        disp: bool | int | None = None,
    ) -> Fitted:
        """Fit by maximum likelihood.

        Parameters
        ----------
        quadrature : int
            The number of nodes. 1 is Laplace's approximation. More are more exact for small groups,
            and need a single random effect, such as ``(1 | subject)``.
        cov_type : {"nonrobust", "pearson", "cluster", "CR1", "CR3"}, optional
            "pearson" scales the errors by Pearson's dispersion, and is the default where counts or
            trials are evenly overdispersed. The clustered kinds are the sandwich of the marginal
            likelihood, and "cluster" chooses between them, as for `ols`.
        groups, cov_kwds
            The clusters, as for `mixedlm`.
        use_t : bool, optional
            Whether to test by t, on degrees of freedom that follow from the number of groups. By
            default, only if they are few.
        progress : bool, optional
            As for `ols`. `disp` is a synonym.

        Returns
        -------
        Result
            Of the model's own type, such as `MixedGLMResult`.
        """
        check_count("quadrature", quadrature, 1)
        if quadrature > MOST_NODES:
            raise FormregError(f"quadrature takes up to {MOST_NODES} nodes, and 25 are plenty.")
        choice = self._choice(cov_type, groups, cov_kwds, use_t)
        # No sandwich mends estimates that take sampling weights for counts, so those are refused.
        usual = CovarianceChoice(None if choice.sandwich else choice.kind, use_t=use_t)
        assert self._family is not None
        plain = partial(self._estimate, self._family, Search())
        estimator = partial(estimate, self._family, plain, quadrature, usual)
        show = wants_progress(progress, disp)
        fitted = self._fit_mixed(estimator, {"quadrature": quadrature}, show, choice)
        return self._result_type(*fitted)

    @staticmethod
    def _estimate(family: Any, search: Search, rows: DesignRows) -> Fit[Any]:
        """The fit without the random effects."""
        if isinstance(family, Distributional):
            return full_likelihood(family, search, rows, with_null=False)
        return maximum_likelihood(family, search, rows)
