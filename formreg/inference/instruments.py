"""Tests of instruments: their strength, whether they are needed, and whether they agree."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.linalg import block_diag, eigvals

from formreg.errors import DataWarning, Note
from formreg.inference.diagnostics import Finding, finding_of
from formreg.inference.hypotheses import WaldTest
from formreg.numerics.arrays import Floats

WEAK = 10.0  # Staiger and Stock's rule of thumb for a first stage's F


@dataclass(frozen=True)
class InstrumentTests:
    """`first_stages` has the F test of the excluded instruments for each endogenous column."""

    first_stages: Mapping[str, WaldTest]
    wu_hausman: WaldTest
    sargan: WaldTest

    def findings(self) -> dict[str, Finding]:
        """The rows of `diagnostics()`."""
        rows = {}
        for name, test in self.first_stages.items():
            reading = "The instruments predict it well."
            if not test.statistic >= WEAK:
                reading = f"The instruments are weak. {self._advice}"
            rows[f"First stage: {name}"] = (test.statistic, test.df_num, test.pvalue, reading)
        tests = {"Wu-Hausman": self.wu_hausman, "Sargan": self.sargan}
        return rows | {name: finding_of(name, test) for name, test in tests.items()}

    @property
    def _advice(self) -> str:
        if len(self.first_stages) > 1:
            return "Find stronger instruments, or treat fewer variables as endogenous."
        return "anderson_rubin() gives a set that holds."

    def notes(self) -> tuple[Note, ...]:
        """A warning for each weak first stage."""
        text = (
            "The instruments for {} are weak: the first-stage F is {:.3g}, under 10. The estimate "
            "may be biased, and its interval too narrow. " + self._advice
        )
        weak = {n: t.statistic for n, t in self.first_stages.items() if t.statistic < WEAK}
        return tuple(Note(DataWarning, text.format(*pair)) for pair in weak.items())


def accepted_set(
    estimates: Sequence[Floats], covariances: Sequence[Floats], critical: float
) -> list[tuple[float, float]]:
    """The t at which g(t)′ V(t)⁻¹ g(t) is at most `critical`, given both at −1, 0 and 1.

    g is linear in t and V is quadratic. So the ends of the set are among the roots of
    det(critical · V − g g′), which are the eigenvalues of a pencil.
    """
    whitener = np.linalg.inv(np.linalg.cholesky(sum(covariances)))
    low, middle, high = (
        whitener @ (critical * covariance - np.outer(estimate, estimate)) @ whitener.T
        for estimate, covariance in zip(estimates, covariances, strict=True)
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
    return found
