"""Seeded simulations in which 95% intervals must cover the truth at that rate.

Each fit has five independent predictors, and so gives five intervals.
"""

import numpy as np
import pytest
from scipy import special

import formreg as fr

pytestmark = pytest.mark.slow

RUNS, NAMES = 100, list("abcde")
FORMULA = "y ~ a + b + c + d + e"
SLACK = 3 * np.sqrt(0.95 * 0.05 / (RUNS * len(NAMES)))


def rates(run):
    """For each (limits, truth) pair that a run yields, the share of intervals that cover."""
    rng = np.random.default_rng(0)
    covered = [[covers(*pair) for pair in run(rng)] for _ in range(RUNS)]
    return np.mean(covered, axis=(0, 2))


def covers(limits, truth):
    low, high = limits.to_numpy()[-len(NAMES) :].T
    return (low <= truth) & (truth <= high)


def table(x, **more):
    return dict(zip(NAMES, x, strict=True)) | more


def test_classical_intervals_cover():
    def run(rng):
        x, new = rng.normal(size=(5, 16)), rng.normal(size=(5, 5))
        fit = fr.ols(FORMULA, table(x, y=x.sum(axis=0) + rng.normal(size=16))).fit()
        prediction = fit.get_prediction(table(new))
        yield fit.conf_int(), 1
        yield prediction.conf_int(), new.sum(axis=0)
        yield prediction.conf_int(obs=True), new.sum(axis=0) + rng.normal(size=5)

    assert np.abs(rates(run) - 0.95).max() < SLACK


def test_only_robust_intervals_cover_under_unequal_variances():
    def run(rng):
        spread = np.tile([1, 1, 1, 4], 100)
        x, noise = spread * rng.normal(size=(5, 400)), spread * rng.normal(size=400)
        fit = fr.ols(FORMULA, table(x, y=x.sum(axis=0) + noise)).fit()
        return [(each.conf_int(), 1) for each in (fit, fit.get_robustcov_results("HC3"))]

    classical, robust = rates(run)
    assert classical < 0.85 and abs(robust - 0.95) < SLACK


def test_only_clustered_intervals_cover_under_clustering():
    g = np.repeat(np.arange(200), 5)

    def run(rng):
        shared = 0.8 * rng.normal(size=(6, 200))[:, g] + 0.6 * rng.normal(size=(6, len(g)))
        x, noise, total = shared[:5], shared[5], shared[:5].sum(axis=0)
        fit = fr.ols(FORMULA, table(x, y=total + noise)).fit()
        yield fit.conf_int(), 1
        yield fit.get_robustcov_results("cluster", groups=g).conf_int(), 1
        # The noise is standard normal in each row, so these are a logit's own probabilities.
        events = table(x, y=special.ndtr(noise) < special.expit(total / 4))
        yield fr.logit(FORMULA, events).fit(cov_type="cluster", groups=g).conf_int(), 0.25

    classical, *clustered = rates(run)
    assert classical < 0.85 and np.abs(np.subtract(clustered, 0.95)).max() < SLACK
