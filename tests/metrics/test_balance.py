"""Standardised differences, against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.stats.weightstats import DescrStatsW

from formreg.metrics.balance import (
    Spread,
    difference_of_means,
    difference_of_shares,
    over_pairs,
    shares_of,
)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_only_the_ratios_of_weights_matter(unit):
    values, weights = np.random.default_rng(0).uniform(1, 3, (2, 20))
    peer = DescrStatsW(values, weights / weights.mean(), ddof=1)
    assert_allclose(Spread.of(values, weights * unit), (peer.mean, peer.var))


def test_means_differ_with_a_sign_and_pairs_are_averaged_without():
    groups = [Spread(0, 1), Spread(2, 7), Spread(1, 1)]
    assert difference_of_means(*groups[:2]) == -1
    assert_allclose(over_pairs(difference_of_means, groups), (1 + 1 + 0.5) / 3)


def test_constants_differ_by_nothing_or_without_limit():
    weights = np.random.default_rng(0).uniform(size=7)
    same, again, other = (
        Spread.of(np.full(n, v), weights[:n]) for n, v in ((7, 0.1), (3, 0.1), (5, 1))
    )
    assert (difference_of_means(same, again), difference_of_means(same, other)) == (0, -np.inf)
    assert np.isnan(difference_of_means(same, Spread.of(np.ones(1), np.ones(1))))


def test_two_levels_have_the_usual_formula():
    found = difference_of_shares(np.array([0.7, 0.3]), np.array([0.5, 0.5]))
    assert_allclose(found, 0.2 / np.sqrt((0.21 + 0.25) / 2))


def test_several_levels_have_the_distance_of_their_dummies():
    codes = np.random.default_rng(0).choice([1, 2, 4], (2, 40), p=[0.2, 0.3, 0.5])
    dummies = np.eye(5)[codes]
    gap = dummies[0].mean(axis=0) - dummies[1].mean(axis=0)
    inverse = np.linalg.pinv(sum(np.cov(own.T, ddof=0) for own in dummies) / 2, 1e-10)
    found = difference_of_shares(*(shares_of(own, np.ones(40), 5) for own in codes))
    assert_allclose(found, np.sqrt(gap @ inverse @ gap))


def test_levels_that_are_all_or_never_shared():
    assert difference_of_shares(np.array([0.0, 1]), np.array([0.0, 1])) == 0
    assert difference_of_shares(np.array([0.5, 0.5, 0]), np.array([0.0, 0, 1])) == np.inf
