"""Adjust the tests and intervals of a family of contrasts for multiple comparisons."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy
from scipy import special

from formreg.numerics.arrays import Floats
from formreg.numerics.stirling import stirling_error

ADJUSTMENTS = ("tukey", "dunnett", "holm", "bonferroni", "fdr", "none")
DIRECTIONS, BINS = 2**16, 1024

Tail = Callable[[float, float], float]  # the chance that the largest |t| exceeds a value, at a df


def adjusted(
    method: str, statistics: Floats, df: Floats, correlations: Floats, alpha: float
) -> tuple[Floats, Floats]:
    """The p-values, and the multiples of the standard errors for 1 − alpha intervals.

    `df` is infinite for z. Only Dunnett's method reads the `correlations`.
    """
    count, plain = len(statistics), 2 * special.stdtr(df, -np.abs(statistics))
    bonferroni = -special.stdtrit(df, alpha / 2 / count)
    if method == "none" or count == 1:
        return plain, -special.stdtrit(df, alpha / 2)
    if method not in ("tukey", "dunnett"):
        return np.minimum(_stepwise(method, plain), 1), bonferroni
    means = (1 + np.sqrt(1 + 8 * count)) / 2  # the number whose pairs these would be
    tail = partial(_range_tail, means) if method == "tukey" else _largest_tail(correlations)
    p_values = np.array([tail(abs(t), own) for t, own in zip(statistics, df, strict=True)])
    bounds = dict(zip(df, bonferroni, strict=True))
    critical = {own: _critical(tail, own, alpha, bound) for own, bound in bounds.items()}
    # An exact p-value lies between the plain one and Bonferroni's, whatever the rounding.
    p_values = np.clip(p_values, plain, np.minimum(count * plain, 1))
    return p_values, np.array([critical[own] for own in df])


def _stepwise(method: str, p_values: Floats) -> Floats:
    count, order = len(p_values), np.argsort(p_values)
    ranked, ranks = p_values[order], np.arange(count)
    if method == "holm":
        ranked = np.maximum.accumulate(ranked * (count - ranks))
    elif method == "fdr":
        ranked = np.minimum.accumulate((ranked * count / (ranks + 1))[::-1])[::-1]
    else:
        ranked = ranked * count
    return np.asarray(ranked[np.argsort(order)])


def _critical(tail: Tail, df: float, alpha: float, bonferroni: float) -> float:
    return float(
        scipy.optimize.brentq(lambda t: tail(t, df) - alpha, 1e-9, 2 * bonferroni, xtol=1e-12)
    )


def _range_tail(means: float, t: float, df: float) -> float:
    """The tail of the studentised range at √2 t.

    Both integrals are of smooth peaks, for which the trapezoid rule is exact to many digits.
    SciPy's takes a hundred times as long, and has no digits far out in the tail.
    """
    logs, weights = np.zeros(1), np.ones(1)
    if df < 1e9:  # over the log of the estimated standard deviation
        step = min(0.3 / np.sqrt(df), 0.04)
        centre = -np.log1p(t**2 / df) / 2
        logs = centre + np.arange(-max(40 / df, 9 / np.sqrt(df)), min(3, 7 / np.sqrt(df)), step)
        constant = np.log(df / np.pi) / 2 - stirling_error(df / 2)
        weights = step * np.exp(constant + df * (logs - np.expm1(2 * logs) / 2))
    width = np.minimum(np.sqrt(2) * t * np.exp(logs), 60)[:, None]
    top = width / 2 + np.arange(-8, 8, 0.125)  # the largest of the normal values
    below, far = special.log_ndtr(top), special.log_ndtr(top - width)
    with np.errstate(divide="ignore"):
        wider = -np.expm1((means - 1) * np.log1p(-np.exp(np.minimum(far - below, 0))))
    density = means * np.exp((means - 1) * below - top**2 / 2) / np.sqrt(2 * np.pi)
    return float(weights @ (density * wider).sum(axis=1) * 0.125)


def _largest_tail(correlations: Floats) -> Tail:
    """The tail of the largest |t| of a multivariate t.

    Its squared length follows from the F distribution, so only its directions are sampled.
    """
    values, vectors = np.linalg.eigh(correlations)
    root = (vectors * np.sqrt(values.clip(0)))[:, values > 1e-10]
    rank, largest = root.shape[1], []
    sobol = scipy.stats.qmc.Sobol(rank, seed=0)
    for _ in range(DIRECTIONS // 4096):
        directions = special.ndtri(sobol.random(4096).clip(1e-12))
        largest.append(np.abs(directions @ root.T).max(axis=1) / np.linalg.norm(directions, axis=1))
    reach = np.sort(np.concatenate(largest)).reshape(BINS, -1).mean(axis=1)

    def tail(t: float, df: float) -> float:
        squares = (t / reach) ** 2
        chances = (
            special.fdtrc(rank, df, squares / rank) if df < 1e9 else special.chdtrc(rank, squares)
        )
        return float(chances.mean())

    return tail
