"""Peers that maximise a textbook's density directly, with or without a random intercept.

A density takes the response, the linear predictor and the further parameters. It must accept
complex numbers, since a tiny imaginary step gives a gradient with every digit.
"""

from types import SimpleNamespace

import numpy as np
import pandas as pd
from r_peers import with_tests
from scipy import optimize, special
from scipy.special import loggamma

STEP, NODES = 0.04, np.arange(-3.0, 4)  # of the differences in a random effect
FIRST, SECOND = np.linalg.inv(np.vander(NODES * STEP, increasing=True))[1:3] * [[1], [2]]


def logistic(linear):
    return 1 / (1 + np.exp(-linear))


def beta(y, linear, dispersion):
    a, b = logistic(linear) * np.exp(-dispersion), logistic(-linear) * np.exp(-dispersion)
    constant = loggamma(a + b) - loggamma(a) - loggamma(b)
    return constant + (a - 1) * np.log(y) + (b - 1) * np.log1p(-y)


def normal(y, linear, spread):
    return -(((y - linear) / np.exp(spread)) ** 2 + np.log(2 * np.pi)) / 2 - spread


def lognormal(y, linear, spread):
    return normal(np.log(y), linear, spread) - np.log(y)


def student_t(y, linear, spread, shape):
    df, z = np.exp(shape), (y - linear) / np.exp(spread)
    constant = loggamma((df + 1) / 2) - loggamma(df / 2) - np.log(df * np.pi) / 2 - spread
    return constant - (df + 1) / 2 * np.log(1 + z**2 / df)


def zero_inflated(y, linear, odds, dispersion):
    theta, total = np.exp(-dispersion), np.log(np.exp(linear) + np.exp(-dispersion))
    count = loggamma(y + theta) - loggamma(theta) - special.gammaln(y + 1)
    count = count - theta * (dispersion + total) + y * (linear - total)
    return np.log(logistic(odds) * (y == 0) + logistic(-odds) * np.exp(count))


def tobit(y, linear, spread):
    below = np.log(special.erfc(linear / np.exp(spread) / np.sqrt(2)) / 2 + 1e-300)
    return np.where(y > 0, normal(y, linear, spread), below)


def tobit_mean(linear, spread):
    z = linear / np.exp(spread)
    return linear * special.ndtr(z) + np.exp(spread - z**2 / 2) / np.sqrt(2 * np.pi)


def three_classes(y, linear, low, high):
    first, second = logistic(low - linear), logistic(high - linear)
    return np.log(np.where(y == 0, first, np.where(y == 1, second - first, 1 - second)))


def peer_of(density, start):
    """`start` has the further parameters. With `z`, the second is a slope of the first."""

    def peer(y, x, offset, groups=None, z=None, cov_type=None):
        x = x[:, 1:] if density is three_classes else x
        width, sloped = x.shape[1], z is not None and x.shape[1] > 1  # a null model has no slope
        further = start if z is None or sloped else np.delete(start, 1)
        members = None if groups is None else pd.get_dummies(groups, dtype=float).to_numpy()

        def of_rows(at, effects=0.0):
            """`at` is (parameters, points), and the result is (..., points, rows)."""
            others = list(at[width : width + len(further), :, None])
            if sloped:
                others[:2] = [others[0] + others[1] * z]
            return density(y, at[:width].T @ x.T + offset + effects, *others)

        def of_units(at):
            return of_rows(at) if groups is None else laplace(of_rows, members, at)[0]

        at = np.r_[np.zeros(width), further, [0.5] * (groups is not None)]
        at, covariance, scores = maximum(of_units, at)
        covariance = covariance @ scores @ scores.T @ covariance if cov_type else covariance
        size = width + len(further)
        found = SimpleNamespace(params=at[:size], covariance=covariance[:size, :size], scale=1.0)
        found.llf = of_units(at[:, None]).sum()
        if groups is not None:
            _, [modes], [precisions] = laplace(of_rows, members, at[:, None])
            effects = {"effect": at[-1] * modes, "error": abs(at[-1]) / np.sqrt(precisions)}
            found.effects, found.variance = pd.DataFrame(effects, np.unique(groups)), at[-1] ** 2
        found = with_tests(found, len(y))
        found.df_model = width - (density is not three_classes) + sloped
        return found

    return peer


def laplace(of_rows, members, at):
    """Each group's log-likelihood, mode and precision. The last parameter is the effects' SD."""
    spread, modes = at[-1][:, None], np.zeros((at.shape[1], members.shape[1]))
    for _ in range(8):
        each = of_rows(at, (spread * modes) @ members.T + STEP * NODES[:, None, None]) @ members
        precisions = 1 - spread**2 * np.tensordot(SECOND, each, 1)
        modes = modes + (spread * np.tensordot(FIRST, each, 1) - modes) / precisions
    return each[3] - (modes**2 + np.log(precisions)) / 2, modes, precisions


def maximum(of_units, start):
    """The estimates, the inverse of their information, and each unit's scores."""

    def scores(at):
        return of_units(at[:, None] + 1e-30j * np.eye(len(at))).imag / 1e-30

    def loss(at):
        return -of_units(at[:, None]).sum(), -scores(at).sum(axis=1)

    def inverse_information(at):
        steps = 1e-4 * np.eye(len(at))
        return np.linalg.inv([(scores(at - s) - scores(at + s)).sum(axis=1) / 2e-4 for s in steps])

    rough = np.linalg.inv(scores(start) @ scores(start).T + np.eye(len(start)))
    axes = np.linalg.cholesky(rough)
    found = optimize.minimize(
        lambda step: (lambda value, slope: (value, slope @ axes))(*loss(start + axes @ step)),
        0 * start,
        jac=True,
        options={"gtol": 1e-6},
    )
    at = start + axes @ found.x
    covariance = inverse_information(at)
    at = at + covariance @ scores(at).sum(axis=1)
    return at, covariance, scores(at)
