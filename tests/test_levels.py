"""A small run of the study of levels, which `benchmarks/levels.py` runs in full."""

import numpy as np
import pytest
from levels import MOST_RATE, SITUATIONS, outcomes
from scipy import stats

SAMPLES = 40


@pytest.mark.parametrize("name", [name for name, own in SITUATIONS.items() if own.limited])
def test_a_default_seldom_rejects_a_true_hypothesis(name):
    default = np.array([outcomes(name, seed, usual=False)[0] for seed in range(SAMPLES)])
    assert (default == 1).sum() <= stats.binom.ppf(0.99, SAMPLES, MOST_RATE)


@pytest.mark.parametrize("name", ["leads", "whole-weights", "quantile-spread", "levels-4", "weak"])
def test_the_study_can_see_a_test_that_does_not_hold(name):
    assert np.mean([outcomes(name, seed)[1] for seed in range(10)]) > 0.3
