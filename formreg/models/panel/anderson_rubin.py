"""Anderson and Rubin's test and confidence set, which hold however weak the instruments are.

A value b of the effect of d is rejected if the instruments predict the response less b times d.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import special
from scipy.linalg import block_diag, eigvals

from formreg.numerics.arrays import Floats


@dataclass(frozen=True)
class AndersonRubin:
    """The instruments' coefficients g and their covariance V, at b = centre + t · step.

    Attributes
    ----------
    estimates, covariances : arrays
        g and V at t = −1, 0 and 1. The first is linear in t and the second quadratic, so these
        give them everywhere.
    factor, df_denom : float
        g′V⁻¹g times the factor is F, with these degrees of freedom in its denominator.
    """

    centre: float
    step: float
    estimates: Floats
    covariances: Floats
    factor: float
    df_denom: float

    @property
    def p_value(self) -> float:
        """That of no effect."""
        t = -self.centre / self.step
        weights = np.array([t * (t - 1) / 2, 1 - t**2, t * (t + 1) / 2])
        estimate = self.estimates[1] + t * (self.estimates[2] - self.estimates[1])
        chi2 = estimate @ np.linalg.solve(np.tensordot(weights, self.covariances, 1), estimate)
        return float(special.fdtrc(len(estimate), self.df_denom, chi2 * self.factor))

    def test(self, alpha: float) -> tuple[float, float, float]:
        """The p-value, and the ends of the least interval that holds the set, or NaN if none."""
        found = self.accepted(alpha) or [(np.nan, np.nan)]
        return self.p_value, found[0][0], found[-1][1]

    def accepted(self, alpha: float) -> list[tuple[float, float]]:
        """The intervals of the 1 − alpha confidence set.

        Their ends are among the roots of det(critical · V − g g′), the eigenvalues of a pencil.
        """
        critical = special.fdtri(self.estimates.shape[1], self.df_denom, 1 - alpha) / self.factor
        whitener = np.linalg.inv(np.linalg.cholesky(self.covariances.sum(axis=0)))
        low, middle, high = (
            whitener @ (critical * covariance - np.outer(estimate, estimate)) @ whitener.T
            for estimate, covariance in zip(self.estimates, self.covariances, strict=True)
        )
        linear, quadratic = (high - low) / 2, (high + low) / 2 - middle
        zero, one = np.zeros_like(middle), np.eye(len(middle))
        roots = eigvals(np.block([[zero, one], [-middle, -linear]]), block_diag(one, quadratic))
        real = np.sort(roots[np.isfinite(roots) & (roots.imag == 0)].real)
        found: list[tuple[float, float]] = []
        for start, end in pairwise([-np.inf, *real.tolist(), np.inf]):
            t = np.tan((np.arctan(start) + np.arctan(end)) / 2)  # between them, even if infinite
            if np.linalg.eigvalsh(middle + t * linear + t**2 * quadratic)[0] >= 0:
                found.append((found.pop()[0] if found and found[-1][1] == start else start, end))
        return [(self.centre + a * self.step, self.centre + b * self.step) for a, b in found]
