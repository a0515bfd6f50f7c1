"""Check that what a family says of itself agrees, before anything is fitted with it.

Otherwise a slip in one method would quietly fit another model. The density is the reference.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from formreg.base.errors import FormregError
from formreg.families.distribution import Distribution
from formreg.families.exponential import ExponentialFamily
from formreg.families.integrals import tail, unbounding_link
from formreg.families.links import LINKS, PROBABILITY
from formreg.numerics.arrays import Floats

TOLERANCE = 1e-4
TRIALS = 10.0
MOST_COUNT = 2000
DRAWS = 4000
STEP = 1e-5

# What is compared, the two values, and how far apart they may be.
Comparison = tuple[str, Any, Any, float]


@cache
@np.errstate(all="ignore")
def check_family(kind: type[Distribution]) -> None:
    """Refuse a family whose methods contradict each other."""
    family = kind(LINKS[kind.links[0]])
    # Values near the middle of each range, and none of them 1, which would hide a wrong power.
    mean = 0.35 if family.means == PROBABILITY else 2.3
    values = {p.name: p.value(-0.9 if p.part == "dispersion" else 1.7) for p in kind.parameters}
    values |= family.fixed
    arguments = [mean, *values.values(), *[TRIALS] * (family.response == "shares")]
    found: list[Comparison] = []
    if isinstance(family, ExponentialFamily):
        found += _of_variance(family.holding(values), arguments)
    if family.has_likelihood:
        found += _of_density(family, arguments)
    for what, stated, implied, tolerance in found:
        if not np.allclose(stated, implied, tolerance, tolerance):
            raise FormregError(
                f"The {kind.name} family disagrees with itself: {what} "
                f"({np.round(stated, 4)} against {np.round(implied, 4)}), so it is not fitted."
            )


def _of_variance(family: ExponentialFamily, arguments: list[Any]) -> Iterator[Comparison]:
    mean, *others = arguments
    y = np.array([0.1, 0.8] if family.means == PROBABILITY else [1.0, 7.0])
    means, low, high = (np.full(2, mean + step) for step in (0, -STEP, STEP))
    slope = (family.variance(high) - family.variance(low)) / (2 * STEP)
    yield (
        "variance_gradient is not the slope of variance",
        family.variance_gradient(means),
        slope,
        TOLERANCE,
    )
    linear = family.link.linear(np.array([low, high]))
    scores = (y - mean) / family.variance(means)
    slope = (family.deviances(linear[:1], y) - family.deviances(linear[1:], y)) / (4 * STEP)
    yield "unit_deviance does not follow from variance", slope, scores, TOLERANCE
    if family.has_likelihood:
        slope = (family.log_pdf(y, high, *others) - family.log_pdf(y, low, *others)) / (2 * STEP)
        scale = family.dispersion / (TRIALS if family.response == "shares" else 1)
        what = (
            "log_pdf is not that of an exponential family with its variance. Subclass Distribution"
        )
        yield what, slope * scale, scores, TOLERANCE


def _of_density(family: Distribution, arguments: list[Any]) -> Iterator[Comparison]:
    point, (below, total, expected) = _integrals(family, arguments)
    yield "exp(log_pdf) does not sum to 1", total, 1.0, TOLERANCE
    yield (
        "expectation is not the mean of log_pdf",
        family.expectation(*arguments),
        expected,
        TOLERANCE,
    )
    if type(family).cdf is not Distribution.cdf:
        stated = family.cdf(np.array([point]), *arguments)
        yield "cdf does not follow from log_pdf", stated[0], below, TOLERANCE
    if type(family).draw is not Distribution.draw:
        mean, *others = arguments
        drawn = family.draw(np.random.default_rng(0), np.full(DRAWS, mean), *others)
        yield "draw does not follow log_pdf", np.mean(drawn <= point), below, 1.5 / DRAWS**0.5


def _integrals(family: Distribution, arguments: list[Any]) -> tuple[float, Floats]:
    """A point under the mean, with the probability up to it, the total, and the mean."""

    def density(y: Floats) -> Floats:
        return np.asarray(np.exp(family.log_pdf(y, *arguments)))

    if family.discrete:
        y = np.arange(TRIALS + 1) / TRIALS if family.response == "shares" else np.arange(MOST_COUNT)
        chances = density(1.0 * y)
        return float(y[1]), np.array([chances[:2].sum(), chances.sum(), chances @ y])
    link, point = unbounding_link(family.means), 0.7 * arguments[0]
    starts, signs = np.full(2, point), np.array([-1, 1])
    shares = tail(density, link, starts, signs) + np.array([family.atom(*arguments), 0])
    expected = tail(lambda y: y * density(y), link, starts, signs).sum()
    return point, np.array([shares[0], shares.sum(), expected])
