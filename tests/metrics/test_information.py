import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from sklearn.metrics import log_loss

import formreg as fr
from formreg.metrics import cross_entropy, entropy, kl_divergence

RANDOM = np.random.default_rng(0)
P = RANDOM.multinomial(5, [0.25] * 4, 30) / 5  # with zeros
Q = RANDOM.dirichlet(np.ones(4), 30)
weighted = pytest.mark.parametrize("weights", [None, RANDOM.integers(0, 4, 30)])


@weighted
def test_rows_of_distributions_equal_scipy(weights):
    for found, by_row in [
        (entropy(P, weights=weights), stats.entropy(P, axis=1)),
        (kl_divergence(P, Q, weights=weights), stats.entropy(P, Q, axis=1)),
    ]:
        assert found == approx(np.average(by_row, weights=weights), rel=1e-12)


@pytest.mark.parametrize(("p", "q"), [(P, Q), *zip(P[:4], Q[:4], strict=True)])
def test_cross_entropy_is_entropy_plus_kl(p, q):
    assert cross_entropy(p, q) == approx(entropy(p) + kl_divergence(p, q), rel=1e-12)
    assert kl_divergence(p, p) == 0


@weighted
def test_labels_equal_log_loss(weights):
    labels = np.arange(30) % 4
    for actual, predicted in [(labels, Q), (labels > 1, Q[:, 0]), (np.eye(4)[labels], Q)]:
        expected = log_loss(actual, predicted, sample_weight=weights)
        assert cross_entropy(actual, predicted, weights=weights) == approx(expected, rel=1e-12)


def test_series_are_matched_by_class():
    p, q = pd.Series([0.2, 0.8], ["a", "b"]), pd.Series([0.6, 0.4], ["b", "a"])
    assert kl_divergence(p, q) == approx(stats.entropy([0.2, 0.8], [0.4, 0.6]))
    assert cross_entropy(p, q) == approx(-0.2 * np.log(0.4) - 0.8 * np.log(0.6))


def test_zero_times_log_zero_is_zero_and_nothing_is_clipped():
    assert entropy([0, 1]) == kl_divergence([1.0], [1.0]) == cross_entropy([0, 1], [0, 1]) == 0
    assert kl_divergence([0.5, 0.5], [0, 1]) == cross_entropy([1, 1], [0, 0.5]) == np.inf
    assert cross_entropy([1], [1e-300]) == approx(300 * np.log(10))
    assert cross_entropy([1, 1], [0, 0.5], weights=[0, 2]) == approx(np.log(2))
    assert kl_divergence([1e-320, 1], [0.5, 0.5]) == approx(np.log(2))


def test_two_vectors_with_two_readings_must_be_told_apart():
    actual, predicted = [0, 1, 0], [0.2, 0.7, 0.1]
    with pytest.raises(fr.DataError, match="could be labels"):
        cross_entropy(actual, predicted)
    assert cross_entropy([actual], [predicted]) == approx(-np.log(0.7))
    assert cross_entropy(actual, predicted, classes=[0, 1]) == approx(log_loss(actual, predicted))


@pytest.mark.parametrize("measure", [cross_entropy, kl_divergence])
@pytest.mark.parametrize(
    ("p", "q", "message"),
    [
        ([0.5, 0.5], [0.3], "lengths differ"),
        ([0.5, 0.5], [0.3, 0.3, 0.4], "lengths differ"),
        ([0.5, 0.6], [0.5, 0.5], "sums to 1.1"),
        ([0.5, 0.5], [1.5, -0.5], "between 0 and 1"),
        (P, 2 * Q / 3, "not a distribution"),
    ],
)
def test_what_is_not_a_distribution_is_refused(measure, p, q, message):
    with pytest.raises(fr.DataError, match=message):
        measure(p, q)


def test_entropy_does_not_normalise_counts():
    with pytest.raises(fr.DataError, match="p must be probabilities"):
        entropy([3, 4])
