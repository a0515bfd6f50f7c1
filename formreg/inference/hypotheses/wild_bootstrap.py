"""The restricted wild cluster bootstrap of one linear combination, from sums over the clusters.

Each replication gives every cluster's restricted residuals a random sign, and takes the clustered
t statistic again. Its numerator is linear in the hypothesis and its variance is quadratic, so five
numbers serve for every hypothesis (Roodman, MacKinnon, Nielsen and Webb, 2019).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, check_choice, check_count, check_share
from formreg.covariance.kinds.working import working_clusters
from formreg.covariance.solution import Solution
from formreg.inference.estimates import with_warnings
from formreg.numerics.arrays import Floats

SIGNS = {
    "rademacher": np.array([-1.0, 1.0]),
    "webb": np.outer([-1, 1], np.sqrt([0.5, 1.0, 1.5])).ravel(),
}
MOST_SIGNS = 1_000_000  # how many are drawn at once
TIE = 1e-9  # statistics this close, relatively, are equal
STATISTICS = np.r_[0, np.geomspace(0.1, 1e5, 300)]  # where the search for a limit looks first


@dataclass(frozen=True, repr=False)
class WildBootstrap:
    """A two-sided test by the wild cluster bootstrap.

    Attributes
    ----------
    effect : float
        The estimate of the combination.
    """

    effect: float
    _null: float
    _error: float  # the clustered standard error, with no small-sample factor
    _numerators: Floats  # (2, reps): polynomials in the fit's t statistic, in units of `_error`
    _variances: Floats  # (3, reps)
    _label: str = "c0"
    _warnings: tuple[str, ...] = ()

    @property
    def reps(self) -> int:
        """The number of replications, which is at most the number of patterns of signs."""
        return int(self._numerators.shape[1])

    @property
    def pvalue(self) -> float:
        """The share of replications whose t statistic is at least as far from zero as the fit's."""
        return self._p_value((self.effect - self._null) / self._error)

    def conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        """The lowest and the highest value that the test does not reject at the level alpha.

        They are infinite if there are too few clusters to reject any.
        """
        check_share("alpha", alpha)
        low, high = (self.effect - self._error * self._limit(side, alpha) for side in (1, -1))
        return low, high

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """One row: the `hypothesis`, `estimate`, `p_value`, `conf_low` and `conf_high`."""
        low, high = self.conf_int(alpha)
        row = {"hypothesis": self._label, "estimate": self.effect, "p_value": self.pvalue}
        table = pd.DataFrame([row | {"conf_low": low, "conf_high": high}])
        table.attrs = {"conf_alpha": float(alpha), "notes": (f"{self._title}.",)}
        return with_warnings(table, self._warnings)

    @property
    def _title(self) -> str:
        return f"Wild cluster bootstrap, {self.reps:,} replications"

    def __repr__(self) -> str:
        low, high = self.conf_int()
        return (
            f"{self._title}\n"
            f"effect {self.effect:.4g}, p {self.pvalue:.4f}, 95% interval [{low:.4g}, {high:.4g}]"
        )

    def _p_value(self, t: float) -> float:
        numerators, variances = [1, t] @ self._numerators, [1, t, t**2] @ self._variances
        return float(np.mean(numerators**2 >= (1 - TIE) * t**2 * variances))

    def _limit(self, side: int, alpha: float) -> float:
        """The furthest t statistic on one side that is not rejected."""
        last = max(at for at, t in enumerate(STATISTICS) if self._p_value(side * t) > alpha)
        if last == len(STATISTICS) - 1:
            return side * np.inf
        inside, outside = side * STATISTICS[last : last + 2]
        for _ in range(50):
            half = (inside + outside) / 2
            inside, outside = (half, outside) if self._p_value(half) > alpha else (inside, half)
        return float(inside)


def wild_cluster_test(
    solution: Solution, root: Floats, effect: float, null: float, signs: str, reps: int, seed: int
) -> WildBootstrap:
    """The test that a combination, given as its product with the covariance's root, is `null`."""
    check_choice("weights", signs, SIGNS)
    check_count("reps", reps, 1)
    check_count("seed", seed, 0)
    clusters, to_root = working_clusters(solution.coefficients, solution.scores, True)
    direction = to_root @ root
    size, direction = np.linalg.norm(direction), direction / np.linalg.norm(direction)
    scores = np.array([c.residuals @ c.columns for c in clusters])
    leverages = np.array([(c.columns @ direction) @ c.columns for c in clusters])
    error = np.linalg.norm(scores @ direction)
    squares = sum(c.residuals @ c.residuals for c in clusters)
    if not error > 1e-7 * np.sqrt(squares / solution.rows.size):
        raise DataError(
            "The clustered standard error of this hypothesis is zero, so it has no test."
        )
    # Under a hypothesis with the statistic t, the restricted scores are the first plus t times the
    # second.
    parts = (scores / error, leverages)
    draws = [_draws(parts, direction, v) for v in _signs(SIGNS[signs], len(clusters), reps, seed)]
    numerators, variances = np.split(np.hstack(draws), [2])
    return WildBootstrap(effect, null, float(size * error), numerators, variances)


def _draws(parts: tuple[Floats, Floats], direction: Floats, signs: Floats) -> Floats:
    """The five coefficients of each replication, given its row of signs."""
    changes = [signs @ part for part in parts]
    constant, slope = (
        signs * (part @ direction) - change @ parts[1].T
        for part, change in zip(parts, changes, strict=True)
    )
    variances = [(constant**2).sum(1), 2 * (constant * slope).sum(1), (slope**2).sum(1)]
    return np.array([*(change @ direction for change in changes), *variances])


def _signs(values: Floats, clusters: int, reps: int, seed: int) -> Iterator[Floats]:
    """Blocks of (replications, clusters) signs: every pattern if there are few, or else a draw."""
    patterns, random = len(values) ** clusters, np.random.default_rng(seed)
    count, step = min(patterns, reps), max(MOST_SIGNS // clusters, 1)
    for start in range(0, count, step):
        numbers = np.arange(start, min(start + step, count))
        if patterns <= reps:
            yield values[numbers[:, None] // len(values) ** np.arange(clusters) % len(values)]
        else:
            yield values[random.integers(len(values), size=(len(numbers), clusters))]
