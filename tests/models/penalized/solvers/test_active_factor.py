import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from formreg.models.penalized.solvers.active_factor import PANEL, ActiveFactor

SIZE = 4 * PANEL
COLUMNS = np.random.default_rng(0).normal(size=(3 * SIZE, SIZE))
GRAM = COLUMNS.T @ COLUMNS / len(COLUMNS)


def add(factor, new):
    factor.add(new, GRAM[np.ix_(new, np.r_[factor.order, new])])


def full_factor():
    factor = ActiveFactor()
    add(factor, np.arange(SIZE))
    return factor


def assert_fresh(factor, order):
    assert_array_equal(factor.order, order)
    signs = np.sign(factor.upper.diagonal())  # a reflection may negate a row
    fresh = np.linalg.cholesky(GRAM[np.ix_(order, order)]).T
    assert_allclose(signs[:, None] * factor.upper, fresh, rtol=0, atol=1e-13)
    assert factor.upper.flags.f_contiguous  # or BLAS would copy it for every solve


@pytest.mark.parametrize(
    "leaving",
    [[], [0], [SIZE - 1], [SIZE - 2], [3, 4, 40], range(0, SIZE, 2), range(1, SIZE), range(SIZE)],
    ids=str,
)
def test_leaving_and_joining_again_give_the_fresh_factor(leaving):
    factor, kept = full_factor(), ~np.isin(np.arange(SIZE), leaving)
    factor.keep(kept)
    assert_fresh(factor, np.flatnonzero(kept))
    if not kept.all():
        add(factor, np.flatnonzero(~kept))
        assert_fresh(factor, np.r_[np.flatnonzero(kept), leaving])


def test_many_updates_do_not_wear_the_factor():
    rng, factor, order = np.random.default_rng(1), full_factor(), np.arange(SIZE)
    for _ in range(200):
        kept = rng.random(len(order)) > 0.2
        kept[rng.integers(len(order))] = False
        new = rng.permutation(np.setdiff1d(np.arange(SIZE), order[kept]))[: rng.integers(1, 20)]
        factor.keep(kept)
        add(factor, new)
        order = np.r_[order[kept], new]
        assert_fresh(factor, order)


def test_solves_match_numpy_and_leave_their_argument():
    factor = full_factor()
    factor.keep(np.arange(SIZE) % 3 > 0)
    gram = GRAM[np.ix_(factor.order, factor.order)]
    right = np.asfortranarray(np.random.default_rng(2).normal(size=(len(gram), 3)))
    expected, before = np.linalg.solve(gram, right), right.copy()
    assert_allclose(factor.backward(factor.forward(right[:, 0])), expected[:, 0], atol=1e-12)
    halves = factor.forward(right)
    assert_allclose(halves.T @ halves, right.T @ expected, atol=1e-11)
    assert_array_equal(right, before)
