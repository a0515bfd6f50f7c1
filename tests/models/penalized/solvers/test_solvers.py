"""The solvers for a penalised quadratic, against enumeration and closed forms."""

from itertools import product

import numpy as np
import pytest

from formreg.models.penalized.solvers.active_set import solve_lasso
from formreg.models.penalized.solvers.group_solver import solve_groups
from formreg.models.penalized.solvers.path import with_stops
from formreg.models.penalized.solvers.penalty import Penalty


def by_every_sign(hessian, cross, l1):
    """The minimum is the one stationary point whose signs and zeros are consistent."""
    for signs in map(np.array, product([-1, 0, 1], repeat=len(cross))):
        on, w = signs != 0, np.zeros(len(cross))
        w[on] = np.linalg.solve(hessian[np.ix_(on, on)], (cross - l1 * signs)[on])
        if (np.sign(w) == signs).all() and (np.abs(cross - hessian @ w) <= l1)[~on].all():
            return w
    raise AssertionError("No signs are consistent.")


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("solve", [solve_lasso, solve_groups])
def test_any_start_reaches_the_one_minimum(solve, seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(6, 4)) + 2 * random.normal(size=(6, 1))
    hessian, cross, start = x.T @ x / 6, random.normal(size=4), 3 * random.normal(size=4)
    l1, l2 = random.uniform(0.1, 1, 4), np.full(4, 0.1 * (seed % 2))
    penalty = Penalty(l1, l2, np.arange(4) if solve is solve_groups else None)
    found, reached = solve(hessian, hessian @ start - cross, start, penalty, 1e-12)
    expected = by_every_sign(hessian + np.diag(l2), cross, l1)
    assert reached
    np.testing.assert_allclose(found, expected, rtol=1e-8, atol=0)


def test_orthonormal_groups_shrink_as_wholes():
    cross = np.array([3.0, 4.0, 0.6, -0.7, 2.0])
    penalty = Penalty(np.array([1.0, 1, 1, 1, 0]), np.zeros(5), np.array([0, 0, 1, 1, 2]))
    found, _ = solve_groups(np.eye(5), -cross, np.zeros(5), penalty, 1e-13)
    np.testing.assert_allclose(found, [2.4, 3.2, 0, 0, 2], rtol=1e-11, atol=0)


def test_stops_fill_only_the_long_gaps():
    close = np.geomspace(1, 0.01, 100)
    np.testing.assert_array_equal(with_stops(1.0, close), close)
    filled = with_stops(1.0, np.array([0.01, 1e-5, 0.0]))
    assert {0.01, 1e-5} < set(filled)
    assert filled[-2:].tolist() == [1e-5, 0]
    assert (filled[:-1] / np.r_[1, filled[:-2]]).min() > 0.6
