"""Quantile regression, which minimises Σ wᵢ rᵢ (q − [rᵢ < 0]) for rᵢ = yᵢ − offsetᵢ − xᵢβ."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from formreg.base.errors import DataWarning, FormregError, Note, check_choice, check_share
from formreg.covariance.choice import CovarianceChoice
from formreg.design.response import ResponseSpec
from formreg.design.rows import DesignRows
from formreg.families.links import IDENTITY
from formreg.families.location import Location, Quantile
from formreg.fitting.fit import Fit
from formreg.fitting.imputed import model_function
from formreg.fitting.model import Inputs, Model, wants_progress
from formreg.models.robust.densities import Densities, local_covariance, quantile_scores
from formreg.models.robust.held import Held
from formreg.models.robust.nearby import starting_residuals
from formreg.models.robust.result import SANDWICHES, RobustResult
from formreg.models.robust.simplex import exact_minimum
from formreg.models.robust.sparsity import BANDWIDTHS, KERNELS, residual_bandwidth
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.quantiles import check_loss, quantile
from formreg.storage.codec import (
    FLAG,
    FLOAT,
    record,
)

METHOD = 'The errors allow for unequal spread (nid). vcov="robust" gives those of statsmodels.'


@dataclass(frozen=True)
class CheckLoss:
    """The mean loss of the fit and of a constant, and the density behind the errors."""

    loss: float
    null_loss: float
    sparsity: float
    bandwidth: float
    constant: bool


class QuantRegResult(RobustResult[CheckLoss]):
    """A fitted quantile regression. Its predictions, effects and means are of the quantile."""

    _titles = {"quantreg": "Quantile regression"}
    _saved_details = record(
        CheckLoss, loss=FLOAT, null_loss=FLOAT, sparsity=FLOAT, bandwidth=FLOAT, constant=FLAG
    )
    _needs = "a quantile regression, as quantreg fits"

    @property
    def q(self) -> float:
        """The quantile that was fitted."""
        return cast(Quantile, self._view.family).q

    @property
    def prsquared(self) -> float:
        """Koenker and Machado's pseudo R²: the share of a constant's loss that the fit removes."""
        details = self._view.details
        return 1 - details.loss / details.null_loss if details.null_loss else np.nan

    @property
    def sparsity(self) -> float:
        """One over the estimated density of the errors at the quantile."""
        return self._view.details.sparsity

    @property
    def bandwidth(self) -> float:
        """The bandwidth of that estimate, in the units of the response."""
        return self._view.details.bandwidth

    def _statistics(self) -> dict[str, Any]:
        names = ("q", "prsquared", "sparsity", "bandwidth")
        return {name: getattr(self, name) for name in names} | super()._statistics()


class QuantReg(Model):
    """A quantile regression, ready to be fitted at any number of quantiles."""

    def fit(
        self,
        q: float = 0.5,
        *,
        vcov: str | None = None,
        kernel: str | None = None,
        bandwidth: str = "hsheather",
        cov_type: str | None = None,
        groups: Any = None,
        cov_kwds: Mapping[str, Any] | None = None,
        use_t: bool | None = None,
        max_iter: int | None = None,
        p_tol: float | None = None,
        progress: bool | None = None,
        disp: bool | int | None = None,
    ) -> QuantRegResult:
        """Find the exact minimum, and warn if other coefficients reach it too.

        Parameters
        ----------
        q : float
            The quantile, between 0 and 1.
        vcov : {"nid", "robust", "iid"}, optional
            The covariance. "nid", the default, is that of R's `rq`, and lets the spread of the
            errors differ between rows. The others are statsmodels', and take it to be the same.
            Unless it is named, "nid" allows for coefficients that few rows inform.
        kernel : {"epa", "biw", "cos", "gau", "par"}, optional
            The kernel that estimates the errors' one density. Naming it chooses "robust".
        bandwidth : {"hsheather", "bofinger", "chamberlain"}
            The rule for the bandwidth of any of them.
        cov_type, groups, cov_kwds, use_t
            As for `ols`, but for "HC2", "HC3" and "CR2". A sandwich takes the place of `vcov`, and
            has the densities of "nid".
        max_iter, p_tol : optional
            statsmodels' limits on its search. They are accepted, and change no answer.
        progress : bool, optional
            As for `ols`. `disp` is a synonym.

        Returns
        -------
        QuantRegResult
        """
        check_share("q", q)
        vcov = "robust" if vcov is None and kernel is not None else vcov
        choice = self._choice(cov_type, groups, cov_kwds, use_t)
        if choice.sandwich and vcov is not None:
            raise FormregError("cov_type takes the place of vcov and kernel. Give one of them.")
        kernel = "epa" if kernel is None else kernel
        check_choice("vcov", "nid" if vcov is None else vcov, ("nid", "robust", "iid"))
        check_choice("kernel", kernel, KERNELS)
        check_choice("bandwidth", bandwidth, BANDWIDTHS)
        estimator = partial(_estimate, float(q), vcov, kernel, bandwidth)
        options = {"q": float(q), "vcov": vcov, "kernel": kernel, "bandwidth": bandwidth}
        return QuantRegResult(
            *self._fit(estimator, options, wants_progress(progress, disp), choice)
        )

    def _choice(self, *options: Any) -> CovarianceChoice:
        reason = "Its rows have no leverages, and its errors no dispersion."
        return super()._choice(*options).among((*SANDWICHES, "survey"), "quantreg", reason)


@model_function
def quantreg(
    formula: str,
    data: Any,
    *,
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    subset: Any = None,
) -> QuantReg:
    """Set up a regression for the median, or any other quantile, of the response.

    Parameters
    ----------
    formula, data, offset, freq_weights, missing, env, subset
        As for `ols`. The design is held in memory, whatever the source.
    weights : str, Series or array, optional
        They scale each row's loss, as in R's `rq`.

    Returns
    -------
    QuantReg
        Call its `fit(q)`.
    """
    inputs = Inputs(formula, data, weights, freq_weights, missing, env, offset, subset=subset)
    return QuantReg("quantreg", inputs, ResponseSpec("numbers"), {}, Location(IDENTITY))


def _estimate(
    q: float, vcov: str | None, kernel: str, rule: str, rows: DesignRows
) -> Fit[CheckLoss]:
    held = Held.of(rows, "quantreg")
    # The loss is linear on each side of zero, so a weight is the same as a factor on its row.
    x, y = weighted(held.x, held.precisions), weighted(held.y, held.precisions)
    problem = (weighted(x, held.counts), weighted(y, held.counts), q)
    coordinates, residuals, unique = exact_minimum(*problem, starting_residuals(*problem))
    own = residuals if held.counts is None else residuals / held.counts
    sparsity, bandwidth, notes = _sparsity(held, own, q, kernel, rule)
    densities = None
    if vcov in ("robust", "iid"):
        matrix = None if notes else sparsity**2 * _unit_covariance(held, x, own, q, vcov)
        usual = held.covariance(vcov, matrix, held.df_resid), notes
    else:
        densities = Densities.of(held, own, q, rule)
        covariance, notes = local_covariance(held, densities.plain() if vcov else densities, own)
        method = "" if vcov else f"{METHOD} {densities.method(rows)}".strip()
        usual = replace(covariance, method=method), notes
    notes = []
    if not unique:
        text = (
            f"The minimum at q={q:g} is not unique: other coefficients fit exactly as well, as any "
            "number between the middle two values is a median. Other programs may report those."
        )
        notes.append(Note(DataWarning, text))
    losses = (held.mean(check_loss(own, q)), _null_loss(held, q))
    details = CheckLoss(*losses, sparsity, bandwidth, held.has_constant)
    scores = partial(quantile_scores, held.frame(coordinates), q, rule, densities)
    return held.fit(Quantile(IDENTITY, q), coordinates, details, notes, usual, scores)


def _sparsity(
    held: Held, residuals: Floats, q: float, kernel: str, rule: str
) -> tuple[float, float, list[Note]]:
    """The sparsity and its bandwidth, or NaN and the reason."""
    response = weighted(held.y + held.centre, held.precisions)
    deviation = np.sqrt(held.mean((response - held.mean(response)) ** 2))
    reach = BANDWIDTHS[rule](held.nobs, q)
    bandwidth = residual_bandwidth(residuals, held.counts, deviation, q, reach)
    if bandwidth > 0:
        return bandwidth / held.mean(KERNELS[kernel](np.abs(residuals) / bandwidth)), bandwidth, []
    cause = "the middle half of them are equal" if bandwidth == 0 else "too few lie beyond it"
    text = (
        "The standard errors are NaN. They need the density of the residuals at the quantile "
        f"q={q:g}, and {cause}."
    )
    return np.nan, np.nan, [Note(DataWarning, text)]


def _unit_covariance(held: Held, x: Floats, residuals: Floats, q: float, vcov: str) -> Floats:
    """The covariance of the coordinates at a sparsity of 1."""
    bread = np.linalg.inv(held.gram(x))
    if vcov == "iid":
        return q * (1 - q) * bread
    # A row on the fit has no side. It takes that of the score which balances the other rows',
    # because that is the side from which statsmodels' iterations approach it.
    on_fit, above = residuals == 0, residuals > 0
    score = x @ weighted(np.where(on_fit, 0, q - ~above), held.counts)
    roots = np.sqrt(weighted(np.ones(len(residuals)), held.counts)[on_fit])
    above[on_fit] = np.linalg.lstsq(x[:, on_fit] * roots, -score, rcond=None)[0] > 0
    return np.asarray(bread @ held.gram(x, np.where(above, q, 1 - q) ** 2) @ bread)


def _null_loss(held: Held, q: float) -> float:
    """The mean loss about the response's own quantile, which statsmodels interpolates."""
    counts = held.counts
    if held.precisions is not None:
        counts = weighted(held.precisions / held.mean(held.precisions), counts)
    losses = check_loss(held.y - quantile(held.y, q, counts), q)
    return held.mean(weighted(losses, held.precisions))
