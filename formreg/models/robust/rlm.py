"""Robust linear regression, which solves Σ ψ(rᵢ / s) √wᵢ xᵢ = 0 for rᵢ = √wᵢ (yᵢ − offsetᵢ − xᵢβ).

The scale s is estimated from the residuals, and ψ limits what any one of them can do.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, FormregError, check_choice, check_count, check_share
from formreg.covariance.choice import CovarianceChoice
from formreg.design.response import ResponseSpec
from formreg.families.links import IDENTITY
from formreg.families.location import Location
from formreg.fitting.fit import described
from formreg.fitting.imputed import model_function
from formreg.fitting.model import Inputs, Model, wants_progress
from formreg.models.robust.norms import NORMS, Norm
from formreg.models.robust.result import SANDWICHES, RobustResult
from formreg.models.robust.reweighting import Reweighted, Reweighting, m_estimate, robust_weights
from formreg.storage.codec import (
    FLAG,
    FLOAT,
    TEXT,
    record,
)


class RLMResult(RobustResult[Reweighted]):
    """A fitted robust linear regression."""

    _titles = {"rlm": "Robust linear regression"}
    _saved_details = record(Reweighted, norm=TEXT, scale=FLOAT, converged=FLAG, constant=FLAG)
    _needs = "a robust linear regression, as rlm fits"

    @property
    def scale(self) -> float:
        """The robust estimate of the errors' standard deviation. It is not a variance."""
        return self._view.details.scale

    @property
    def weights(self) -> pd.Series:
        """The final weight that the norm gives each fitted row. Outliers have small ones."""
        origin = self._view.source("weights")
        precisions = origin.rows.sample.piece("weights").precisions
        if not self.scale:
            raise DataError("weights needs residuals over the scale, and this fit's scale is 0.")
        z = self.resid / self.scale * (1 if precisions is None else np.sqrt(precisions))
        return pd.Series(robust_weights(cast(RLM, origin.model)._norm, z.to_numpy()), z.index)

    @property
    def converged(self) -> bool:
        """Whether the iterations came to rest before `maxiter`."""
        return self._view.details.converged

    def _statistics(self) -> dict[str, Any]:
        return {"sigma": self.scale, "converged": self.converged} | super()._statistics()

    def _facts(self) -> dict[str, str]:
        return super()._facts() | {"Norm": self._view.details.norm}


class RLM(Model):
    """A robust linear regression, ready to be fitted."""

    _norm: Norm

    def fit(
        self,
        *,
        cov: str = "H1",
        cov_type: str | None = None,
        groups: Any = None,
        cov_kwds: Mapping[str, Any] | None = None,
        use_t: bool | None = None,
        scale_est: Any = "mad",
        update_scale: bool = True,
        tol: float = 1e-8,
        maxiter: int = 1000,
        conv: str = "dev",
        progress: bool | None = None,
        disp: bool | int | None = None,
    ) -> RLMResult:
        """Fit by iteratively reweighted least squares, from the least-squares fit.

        Parameters
        ----------
        cov : {"H1", "H2", "H3"}
            Huber's three covariances, as in statsmodels.
        cov_type, groups, cov_kwds, use_t
            As for `ols`, but for "HC2", "HC3", "CR2" and "survey". A sandwich takes the place of
            `cov`, and holds the scale fixed, as R's `sandwich` does.
        scale_est : "mad" or statsmodels' HuberScale
            By default, the median absolute residual over 0.6745.
        update_scale : bool
            False keeps the scale of the least-squares residuals.
        tol : float
            Stop once no fitted value moves by more than this share of the scale.
        maxiter : int
        conv : {"dev", "coefs", "weights", "sresid"}
            statsmodels' choice of what to watch. All lead to the same estimates, so it changes
            no answer.
        progress : bool, optional
            As for `ols`. `disp` is a synonym.

        Returns
        -------
        RLMResult
        """
        cov = cov.upper() if isinstance(cov, str) else cov
        check_choice("cov", cov, ("H1", "H2", "H3"))
        choice = self._choice(cov_type, groups, cov_kwds, use_t)
        if choice.sandwich and cov != "H1":
            raise FormregError("cov_type takes the place of cov. Give one of them.")
        check_choice("conv", conv, ("dev", "coefs", "weights", "sresid"))
        check_choice("update_scale", update_scale, (True, False))
        check_share("tol", tol, ends=True)
        check_count("maxiter", maxiter, 1)
        if scale_est != "mad" and not (callable(scale_est) and hasattr(scale_est, "d")):
            raise FormregError(
                f'scale_est must be "mad" or statsmodels\' HuberScale(), not {scale_est!r}.'
            )
        options = {"cov": cov, "scale_est": described(scale_est), "update_scale": update_scale}
        options |= {"tol": tol, "maxiter": maxiter}
        estimator = partial(
            m_estimate, Reweighting(self._norm, scale_est, update_scale, cov, tol, maxiter)
        )
        return RLMResult(*self._fit(estimator, options, wants_progress(progress, disp), choice))

    def _choice(self, *options: Any) -> CovarianceChoice:
        reason = "It has no leverages or dispersion, and its weights are not sampling weights."
        return super()._choice(*options).among(SANDWICHES, "rlm", reason)


@model_function
def rlm(
    formula: str,
    data: Any,
    *,
    M: Any = "huber",
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    subset: Any = None,
) -> RLM:
    """Set up a linear regression that gives less weight to outliers in the response.

    Parameters
    ----------
    formula, data, offset, weights, freq_weights, missing, env, subset
        As for `ols`. The design is held in memory, whatever the source.
    M : {"huber", "bisquare"} or a norm of statsmodels
        Huber's loss limits an outlier's pull, and Tukey's bisquare ignores far ones. For other
        losses or constants, pass an object such as ``sm.robust.norms.HuberT(t=2)``.

    Returns
    -------
    RLM
        Call its `fit()`.
    """
    chosen = "huber" if M is None else M
    norm = NORMS.get(chosen) if isinstance(chosen, str) else chosen
    if not isinstance(norm, Norm) or isinstance(norm, type):
        raise FormregError(
            f'M must be "huber", "bisquare" or a norm such as statsmodels\' HuberT(), not {M!r}.'
        )
    inputs = Inputs(formula, data, weights, freq_weights, missing, env, offset, subset=subset)
    options = {"M": described(chosen)}
    model = RLM("rlm", inputs, ResponseSpec("numbers"), options, Location(IDENTITY))
    model._norm = norm
    return model
