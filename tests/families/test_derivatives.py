"""One suite for every family and link, against finite differences."""

import numpy as np
import pytest
from family_cases import FULL, each, full_example
from numerics_cases import assert_close
from scipy import special

from formreg.families import FAMILIES
from formreg.families.cumulative import Cumulative
from formreg.families.distributional import Distributional
from formreg.families.distributions.binomial import Binomial
from formreg.families.exponential import ExponentialFamily
from formreg.families.links import LINKS, LOGIT
from formreg.families.multinomial import Multinomial
from formreg.models.classes.linear_classifier import SquaredSigmoid
from formreg.models.classes.ordinal import ORDINAL_LINKS
from formreg.numerics import jets
from formreg.numerics.losses import output_pairs

STEP = 1e-6
SETTINGS = {
    "tweedie": [{"power": power} for power in (1.01, 1.5, 2, 3)],
    "negative_binomial": [{"alpha": alpha} for alpha in (0, 1e-7, 0.7, 40)],
}
EXPONENTIAL = [
    kind(LINKS[link], **settings)
    for name, kind in FAMILIES.items()
    if issubclass(kind, ExponentialFamily)
    for link in kind.links
    for settings in SETTINGS.get(name, [{}])
]
MULTINOMIAL = [Multinomial(LOGIT, 3, base) for base in (0, 1, None)]
CUMULATIVE = [Cumulative(LINKS[link], (0.4, 1.1, 1.5)) for link in ORDINAL_LINKS]
EVERY = EXPONENTIAL + MULTINOMIAL + CUMULATIVE + FULL
PREDICTING = [
    family.predicting(which)
    for family in FULL
    if family.parts or family.observed.title != "{}"
    for which in family.predictions[1:]
]


def example(family):
    """A linear predictor whose means are valid, and responses that the family takes."""
    if isinstance(family, Distributional):
        return full_example(family)
    if family.ordered:
        return np.array([[-1.5, 0.2, 1, 2.5, 0.6, -0.3]]), np.array([0, 1, 2, 3, 4, 2])
    if family.output_classes:
        linear = 2 * np.random.default_rng(0).normal(size=(family.outputs, 6))
        return linear, np.array([0, 1, 2, 2, 1, 0])
    y = np.array([0, 1, 0.3, 1, 0, 0.9] if family.response == "shares" else [0, 1, 2, 5, 1, 3.0])
    y = np.where(family.in_support(y), y, 4)
    return family.link.linear(np.array([[0.5, 0.2, 0.9, 0.6, 0.35, 0.1]])), y


def difference(function, linear, direction):
    return (function(linear + STEP * direction) - function(linear - STEP * direction)) / (2 * STEP)


def assert_derivatives(loss, linear, y):
    _, gradient, hessian, _ = loss.derivatives(linear, y, True)
    for (first, second), part in zip(output_pairs(len(linear)), hessian, strict=True):
        along = np.eye(len(linear))[:, [first]]
        slope = difference(lambda at: loss.derivatives(at, y, False).loss, linear, along)
        curve = difference(lambda at: loss.derivatives(at, y, False).gradient, linear, along)
        assert_close(gradient[first], slope, 1e-7, 1e-8)
        assert_close(part, curve[second], 1e-7, 1e-8)


@each(EVERY)
def test_the_derivatives_of_the_loss(family):
    assert_derivatives(family, *example(family))


@each(CUMULATIVE + [family for family in FULL if family.scalars])
def test_the_derivatives_in_the_ancillary_parameters(family):
    (linear, y), weights = example(family), np.arange(1.0, 7)
    found = family.derivatives(linear, y, True).ancillary

    def change(part, along):
        def at(values):
            return part(family.with_ancillary(values).derivatives(linear, y, True))

        return difference(at, family.ancillary, along)

    for at, along in enumerate(np.eye(len(family.ancillary))):
        assert_close(found.gradient[at], change(lambda d: d.loss, along), 1e-7, 1e-8)
        mixed = found.mixed.reshape(len(linear), len(along), -1)[:, at]
        assert_close(mixed, change(lambda d: d.gradient, along), 1e-7, 1e-8)
        curve = change(lambda d: d.ancillary.gradient @ weights, along)
        assert_close(found.hessian(weights)[at], curve, 1e-6, 1e-8)


@each(FULL + PREDICTING)
def test_no_family_of_the_library_needs_numerical_derivatives(family, monkeypatch):
    monkeypatch.setattr(jets, "by_differences", lambda *_: pytest.fail("It fell back."))
    linear, y = example(family)
    assert np.isfinite(family.derivatives(linear, y, True).hessian).all()
    assert np.isfinite(family.mean_gradient(linear)).all()


def test_the_derivatives_of_the_squared_sigmoid():
    assert_derivatives(SquaredSigmoid(), *example(Binomial(LOGIT)))


def assert_gradient(family, gradient, function):
    """`function(family, linear)` has this gradient, in the outputs and the ancillary parameters."""
    random, (linear, _) = np.random.default_rng(1), example(family)
    direction, along = random.normal(size=linear.shape), random.normal(size=len(family.ancillary))

    def moved(step):
        return function(
            family.with_ancillary(family.ancillary + step * along), linear + step * direction
        )

    both = np.vstack([direction, np.outer(along, np.ones(6))])
    assert_close((gradient * both).sum(axis=1), difference(moved, 0, 1), 1e-7, 1e-8)


@each(EVERY + PREDICTING)
def test_the_derivatives_of_the_mean(family):
    linear, _ = example(family)
    assert_gradient(family, family.mean_gradient(linear), lambda moved, at: moved.mean(at))
    direction = np.random.default_rng(1).normal(size=linear.shape)
    curve = difference(family.mean_gradient, linear, direction)
    assert_close(family.mean_hessian(linear, direction), curve, 1e-7, 1e-8)


@each(EVERY + PREDICTING)
def test_the_scale_of_intervals(family):
    linear, _ = example(family)
    centres, gradient = family.on_link_scale(linear)
    assert_close(family.interval_link.mean(centres), family.mean(linear), 1e-12)
    assert_gradient(family, gradient, lambda moved, at: moved.on_link_scale(at)[0])


@each(EXPONENTIAL)
def test_the_deviance_and_the_density_are_of_one_likelihood(family):
    linear, y = example(family)
    gradient = family.derivatives(linear, y, False).gradient[0]
    assert_close(
        difference(lambda at: family.deviances(at, y), linear, 1), 2 * gradient, 1e-7, 1e-8
    )
    slope = difference(lambda at: family.log_density(at, y), linear, 1)
    if "quasi" in family.name:
        assert np.isnan(slope).all()
    else:
        assert_close(slope, -gradient, 1e-7, 1e-8)
    exact = np.array([0.25, 0.5])
    assert_close(family.deviances(family.link.linear(exact)[None], exact), [0, 0], 0, 1e-14)


@each(EXPONENTIAL)
def test_the_information_is_the_hessian_where_the_response_is_its_mean(family):
    linear, _ = example(family)
    [hessian] = family.derivatives(linear, family.mean(linear)[0], True).hessian
    assert_close(family.information(linear), hessian, 1e-12)


@pytest.mark.parametrize("family", [Binomial(LOGIT), Multinomial(LOGIT, 2, 0)])
def test_a_near_certain_row_keeps_its_digits(family):
    loss, gradient, [hessian], _ = family.derivatives(np.array([[50.0]]), np.array([1]), True)
    assert_close([loss, -gradient[0], hessian], np.full((3, 1), np.exp(-50)), 1e-14)


@pytest.mark.parametrize("family", [Binomial(LOGIT), Multinomial(LOGIT, 2, 0)])
def test_huge_log_odds_stay_finite_and_right(family):
    linear, y = np.array([[-1e4, -1e4, 1e4, 1e4, 0.5]]), np.array([0, 1, 0, 1, 1])
    expected = special.log_softmax(np.vstack([np.zeros(5), linear]), axis=0)
    loss, gradient, *_ = family.derivatives(linear, y, True)
    assert_close(family.log_density(linear, y), expected[y, np.arange(5)], 1e-14)
    assert_close(loss, -expected[y, np.arange(5)], 1e-14)
    assert_close(gradient[0], np.exp(expected[1]) - y, 1e-14)
