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

MOST_DF = 1e9  # beyond which t is normal, to nine digits
WIDEST = 52.0  # a range of normal values whose tail is near the smallest float
AT_ONCE = 1024  # the number of tails that are integrated together

# The chances that the largest |t| exceeds some values, each at its own df.
Tail = Callable[[Floats, Floats], Floats]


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
    tail = _range_tail(means) if method == "tukey" else _largest_tail(correlations)
    distinct, first, places = np.unique(df, return_index=True, return_inverse=True)
    critical = _in_parts(partial(_critical, tail, alpha), bonferroni[first], distinct)
    # An exact p-value lies between the plain one and Bonferroni's, whatever the rounding.
    p_values = np.clip(_in_parts(tail, np.abs(statistics), df), plain, np.minimum(count * plain, 1))
    return p_values, critical[places]


def _in_parts(function: Tail, t: Floats, df: Floats) -> Floats:
    parts = [slice(start, start + AT_ONCE) for start in range(0, len(t), AT_ONCE)]
    return np.concatenate([function(t[part], df[part]) for part in parts])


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


def _critical(tail: Tail, alpha: float, bonferroni: Floats, df: Floats) -> Floats:
    """By the secant method. In logs the tail is concave, so it comes down without overshooting."""
    logs, step = np.log(bonferroni), np.full(len(df), -0.01)
    gaps = np.log(tail(bonferroni, df) / alpha)
    while len(open_ := np.flatnonzero(np.abs(step) > 1e-10)):
        logs[open_] += step[open_]
        new = np.log(tail(np.exp(logs[open_]), df[open_]) / alpha)
        step[open_] *= new / (gaps[open_] - new)
        gaps[open_] = new
    return np.asarray(np.exp(logs + step))


def _range_tail(means: float) -> Tail:
    """The tail of the studentised range at √2 t.

    Both integrals are of smooth peaks, for which the trapezoid rule is exact to many digits.
    SciPy's takes a hundred times as long, and has no digits far out in the tail.
    """
    widths = np.r_[np.arange(0, 12, 0.02), np.linspace(12, WIDEST, 201)]
    log_tail = scipy.interpolate.make_interp_spline(widths, np.log(_wider(means, widths)), k=5)

    def tail(t: Floats, df: Floats) -> Floats:
        logs, weights = _log_deviations(t, df)
        width = np.sqrt(2) * t[:, None] * np.exp(logs)
        chances = np.exp(log_tail(np.minimum(width, WIDEST))) * (width < WIDEST)
        return np.asarray((weights * chances).sum(axis=1))

    return tail


def _wider(means: float, widths: Floats) -> Floats:
    """The chances that the range of some standard normal values exceeds these widths."""
    top = widths[:, None] / 2 + np.arange(-8, 8, 0.125)  # the largest of the values
    below, far = special.log_ndtr(top), special.log_ndtr(top - widths[:, None])
    with np.errstate(divide="ignore"):
        wider = -np.expm1((means - 1) * np.log1p(-np.exp(np.minimum(far - below, 0))))
    density = means * np.exp((means - 1) * below - top**2 / 2) / np.sqrt(2 * np.pi)
    return np.asarray((density * wider).sum(axis=1) * 0.125)


def _log_deviations(t: Floats, df: Floats) -> tuple[Floats, Floats]:
    """Nodes and weights for the log of the estimated standard deviation, with a row for each t."""
    known = (df >= MOST_DF)[:, None]
    t, df = t[:, None], np.minimum(df, MOST_DF)[:, None]
    low, high = -np.maximum(40 / df, 9 / np.sqrt(df)), np.minimum(3, 7 / np.sqrt(df))
    steps = int(np.nanmax((high - low) / np.minimum(0.3 / np.sqrt(df), 0.04), initial=1)) + 1
    logs = low + (high - low) * np.arange(steps) / steps - np.log1p(t**2 / df) / 2
    constant = np.log(df / np.pi) / 2 - stirling_error(df / 2)
    weights = (high - low) / steps * np.exp(constant + df * (logs - np.expm1(2 * logs) / 2))
    return np.where(known, 0, logs), np.where(known, 1 / steps, weights)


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

    def tail(t: Floats, df: Floats) -> Floats:
        squares, known = (t[:, None] / reach) ** 2, df >= MOST_DF
        chances = np.empty_like(squares)
        chances[known] = special.chdtrc(rank, squares[known])
        chances[~known] = special.fdtrc(rank, df[~known, None], squares[~known] / rank)
        return np.asarray(chances.mean(axis=1))

    return tail
