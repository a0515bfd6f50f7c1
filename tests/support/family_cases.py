"""Every family that has a likelihood, under each way of observing it, with rows that suit it."""

import numpy as np
import pytest

import formreg as fr
from formreg.families import FAMILIES
from formreg.families.distributional import Distributional
from formreg.families.distributions.gaussian import Gaussian
from formreg.families.links import IDENTITY
from formreg.families.naming import family_in_parts, family_named
from formreg.families.observation import Censored

TRIALS = 6.0
MEANS = np.array([0.5, 0.2, 0.9, 0.6, 0.35, 0.1])


def _allowed(name):
    """Each link alone, and then each combination of parts that is not refused."""
    asked = [(link, None, None, None) for link in FAMILIES[name].links]
    asked += [
        (None, *zeros, spread)
        for zeros in ((None, None), ("~ 1", None), (None, "~ 1"))
        for spread in (None, "~ 1")
    ][1:]
    for link, *parts in asked:
        try:
            yield family_in_parts(family_named(name, link), *parts)
        except fr.FormregError:
            continue


_LIMITS = ((0, np.inf), (-np.inf, 2), (0, 2))
_CENSORED = [Distributional.of(Censored(Gaussian(IDENTITY), *limits)) for limits in _LIMITS]
FULL = [
    family.with_ancillary(np.array([-0.7, 1.3])[2 - len(family.scalars) :])
    if family.base.name in ("student_t", "tweedie")
    else family.with_ancillary(np.full(len(family.scalars), -0.7))
    for family in (*(own for name in FAMILIES for own in _allowed(name)), *_CENSORED)
]


def _label(family):
    if not isinstance(family, Distributional):
        return f"{family.name}-{family.link.name}"
    words = (family.observed.title.format(family.name), family.link.name, *family.parts)
    return "-".join(("full", *words, family.which)).replace(" ", "-")


def each(families):
    return pytest.mark.parametrize("family", families, ids=_label)


def full_example(family):
    """Linear predictors whose means are valid, and responses that the family takes."""
    others = np.random.default_rng(0).normal(-0.5, 0.4, (len(family.parts), 6))
    linear, y = np.vstack([family.link.linear(MEANS), others]), np.array([0, 1, 2, 5, 0, 3.0])
    if family.base.response == "shares":
        return linear, np.c_[np.array([0, 1, 2, 6, 0, 3]) / TRIALS, np.full(6, TRIALS)]
    if isinstance(family.observed, Censored):
        return linear, y.clip(*family.observed.means)
    y = y if family.counts else y / 6
    return linear, np.where(family.base.in_support(y) | bool(family.observed.argument), y, 0.4)
