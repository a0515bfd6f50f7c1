"""One suite for every family and link, against finite differences."""

import numpy as np
import pytest
from numerics_cases import assert_close
from scipy import special

from formreg.families import FAMILIES
from formreg.families.binomial import Binomial
from formreg.families.links import LINKS, LOGIT
from formreg.families.multinomial import Multinomial
from formreg.models.linear_classifier import SquaredSigmoid
from formreg.numerics.losses import output_pairs

STEP = 1e-6
EXPONENTIAL = [kind(LINKS[link]) for kind in FAMILIES.values() for link in kind.links]
MULTINOMIAL = [Multinomial(LOGIT, 3, base) for base in (0, 1, None)]


def each(families):
    return pytest.mark.parametrize("family", families, ids=lambda f: f"{f.name}-{f.link.name}")


def example(family):
    """A linear predictor whose means are valid, and responses that the family takes."""
    if family.output_classes:
        linear = 2 * np.random.default_rng(0).normal(size=(family.outputs, 6))
        return linear, np.array([0, 1, 2, 2, 1, 0])
    y = np.array([0, 1, 0.3, 1, 0, 0.9] if family.response == "shares" else [0, 1, 2, 5, 1, 3.0])
    y = np.where(family.in_support(y), y, 4)
    return family.link.linear(np.array([[0.5, 0.2, 0.9, 0.6, 0.35, 0.1]])), y


def difference(function, linear, direction):
    return (function(linear + STEP * direction) - function(linear - STEP * direction)) / (2 * STEP)


def assert_derivatives(loss, linear, y):
    _, gradient, hessian = loss.derivatives(linear, y, True)
    for (first, second), part in zip(output_pairs(loss.outputs), hessian, strict=True):
        along = np.eye(loss.outputs)[:, [first]]
        slope = difference(lambda at: loss.derivatives(at, y, False).loss, linear, along)
        curve = difference(lambda at: loss.derivatives(at, y, False).gradient, linear, along)
        assert_close(gradient[first], slope, 1e-7, 1e-8)
        assert_close(part, curve[second], 1e-7, 1e-8)


@each(EXPONENTIAL + MULTINOMIAL)
def test_the_derivatives_of_the_loss(family):
    assert_derivatives(family, *example(family))


def test_the_derivatives_of_the_squared_sigmoid():
    assert_derivatives(SquaredSigmoid(), *example(Binomial(LOGIT)))


@each(EXPONENTIAL + MULTINOMIAL)
def test_the_derivatives_of_the_mean(family):
    linear, _ = example(family)
    direction = np.random.default_rng(1).normal(size=linear.shape)
    change = (family.mean_gradient(linear) * direction).sum(axis=1)
    assert_close(change, difference(family.mean, linear, direction), 1e-7, 1e-8)
    curve = difference(family.mean_gradient, linear, direction)
    assert_close(family.mean_hessian(linear, direction), curve, 1e-7, 1e-8)


@each(EXPONENTIAL + MULTINOMIAL)
def test_the_scale_of_intervals(family):
    linear, _ = example(family)
    direction = np.random.default_rng(1).normal(size=linear.shape)
    centres, gradient = family.on_link_scale(linear)
    assert_close(family.link.mean(centres), family.mean(linear), 1e-12)
    change = difference(lambda at: family.on_link_scale(at)[0], linear, direction)
    assert_close((gradient * direction).sum(axis=1), change, 1e-7, 1e-8)


@each(EXPONENTIAL)
def test_the_deviance_and_the_density_are_of_one_likelihood(family):
    linear, y = example(family)
    gradient = family.derivatives(linear, y, False).gradient[0]
    assert_close(
        difference(lambda at: family.deviances(at, y), linear, 1), 2 * gradient, 1e-7, 1e-8
    )
    assert_close(difference(lambda at: family.log_density(at, y), linear, 1), -gradient, 1e-7, 1e-8)
    exact = np.array([0.25, 0.5])
    assert_close(family.deviances(family.link.linear(exact)[None], exact), [0, 0], 0, 1e-14)


@pytest.mark.parametrize("family", [Binomial(LOGIT), Multinomial(LOGIT, 2, 0)])
def test_a_near_certain_row_keeps_its_digits(family):
    loss, gradient, [hessian] = family.derivatives(np.array([[50.0]]), np.array([1]), True)
    assert_close([loss, -gradient[0], hessian], np.full((3, 1), np.exp(-50)), 1e-14)


@pytest.mark.parametrize("family", [Binomial(LOGIT), Multinomial(LOGIT, 2, 0)])
def test_huge_log_odds_stay_finite_and_right(family):
    linear, y = np.array([[-1e4, -1e4, 1e4, 1e4, 0.5]]), np.array([0, 1, 0, 1, 1])
    expected = special.log_softmax(np.vstack([np.zeros(5), linear]), axis=0)
    loss, gradient, _ = family.derivatives(linear, y, True)
    assert_close(family.log_density(linear, y), expected[y, np.arange(5)], 1e-14)
    assert_close(loss, -expected[y, np.arange(5)], 1e-14)
    assert_close(gradient[0], np.exp(expected[1]) - y, 1e-14)
