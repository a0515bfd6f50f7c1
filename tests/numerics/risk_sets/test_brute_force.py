"""Sums over the risk sets, against loops over every event, pair and subset."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from formreg.numerics.blocks import Block
from formreg.numerics.risk_sets.concordance import concordant_pairs
from formreg.numerics.risk_sets.exact import ExactSets
from formreg.numerics.risk_sets.hazards import Hazards
from formreg.numerics.risk_sets.slot_sums import SlotSums
from formreg.numerics.risk_sets.timeline import COMPETING, EVENT, Endings, Timeline

each_shape = pytest.mark.parametrize(("strata", "late"), [(1, False), (3, True), (25, True)])


def sample(strata, late, statuses=2):
    """The response, its timeline, (3, rows) columns that start with ones, and weights."""
    random = np.random.default_rng(strata)
    stop = random.integers(1, 9, 80)
    start = random.integers(0, stop) if late else np.full(80, -np.inf)
    y = np.c_[start, stop, random.integers(0, statuses, 80), random.integers(0, strata, 80)] * 1.0
    x, weights = np.vstack([np.ones(80), random.normal(size=(2, 80))]), random.uniform(1, 3, 80)
    first, second = (Endings.of(y[at], None, weights[at], statuses) for at in np.s_[:30, 30:])
    return y, Timeline.of(first + second), x, weights


@each_shape
@pytest.mark.parametrize("efron", [False, True])
def test_hazards(strata, late, efron):
    y, timeline, x, weights = sample(strata, late)
    (start, stop, status, stratum), risks = y.T, weights * np.exp(x[1])
    logs, exposure, squares = 0.0, np.zeros(len(y)), np.zeros((3, 3))
    for own, time in set(zip(stratum[status == EVENT], stop[status == EVENT], strict=True)):
        at_risk = (stratum == own) & (start < time) & (time <= stop)
        tied = at_risk & (stop == time) & (status == EVENT)
        for turn in range(tied.sum()):
            shares, weight = at_risk - efron * tied * turn / tied.sum(), weights[tied].mean()
            total = shares @ risks
            logs += weight * np.log(total)
            exposure += weight * shares / total
            squares += weight * np.outer(*[x @ (shares * risks) / total] * 2)
    places = timeline.places(y)
    hazards = Hazards.of(timeline, SlotSums.of(timeline, places, risks, Block(x)), efron)
    assert_allclose(hazards.logs.sum(), logs, 1e-12)
    assert_allclose(hazards.exposure().of_rows(places)[:, 0], exposure, 1e-11, 1e-14)
    assert_allclose(hazards.mean_squares(), squares, 1e-11)


@pytest.mark.parametrize(
    ("strata", "late", "statuses"), [(1, False, 2), (3, True, 2), (25, True, 2), (3, False, 3)]
)
def test_concordance(strata, late, statuses):
    y, timeline, x, weights = sample(strata, late, statuses)
    (start, stop, status, stratum), risks = y.T, x[1].round(1)
    expected = np.zeros(2)
    for row in np.flatnonzero(status == EVENT):
        outlast = (stop > stop[row]) | (stop == stop[row]) & (status != EVENT)
        others = (stratum == stratum[row]) & (start < stop[row]) & (outlast | (status == COMPETING))
        pairs = weights[row] * weights * others
        expected += pairs @ (1 + np.sign(risks[row] - risks)) / 2, pairs.sum()
    assert_allclose(concordant_pairs(timeline, timeline.places(y), risks, weights), expected, 1e-12)


@each_shape
def test_running_totals_stay_within_a_stratum(strata, late):
    """The first stratum's values are so large that they would swamp any after them."""
    timeline = sample(strata, late)[1]
    values = np.where(timeline.strata == timeline.strata[0], 1e30, 1) * timeline.times
    earlier = (timeline.strata == timeline.strata[:, None]) & np.tri(len(values), dtype=bool)
    assert_allclose(timeline.through(values), earlier @ values, 1e-14)
    assert_allclose(timeline.onward(values), earlier.T @ values, 1e-14)


@pytest.mark.parametrize("size", [1, 300])
def test_exact_sets(size):
    """The sets have any number of cases, from none to all, and large risks would overflow."""
    random = np.random.default_rng(0)
    sets, cases = random.integers(0, 14, 70), random.uniform(size=70) < 0.5
    x, offset, weights = random.normal(size=(2, 70)), random.normal(size=70), 1.0 + sets % 3
    coefficients, expected = size * np.array([0.5, -1]), [0.0, 0.0, 0.0]
    for members in (np.flatnonzero(sets == own) for own in np.unique(sets)):
        chosen, weight = members[cases[members]], weights[members[0]]
        subsets = [list(subset) for subset in combinations(members, len(chosen))]
        gaps = np.array([x[:, own].sum(axis=1) - x[:, chosen].sum(axis=1) for own in subsets])
        logs = gaps @ coefficients + [offset[own].sum() - offset[chosen].sum() for own in subsets]
        chances = special.softmax(logs)
        centred = gaps - chances @ gaps
        parts = (special.logsumexp(logs), chances @ gaps, centred.T * chances @ centred)
        expected = [total + weight * part for total, part in zip(expected, parts, strict=True)]
    found = ExactSets.of(x, offset, weights, sets, cases).sums(coefficients, True)
    for own, other in zip(found, expected, strict=True):
        assert_allclose(own, other, 1e-9, 1e-12)
