"""Ill-conditioned problems against their exact solutions."""

import numpy as np
import pandas as pd
import pytest
from numerics_cases import assert_close, count_passes, exact_least_squares, table

import formreg as fr
from formreg.design import design
from formreg.numerics.squares import least_squares

ROWS = 40


def powers(x, degree):
    return np.vander(x, degree + 1, increasing=True)


PROBLEMS = {
    "plain": lambda x, z: np.c_[x**0, x, z],
    "cubic in the year": lambda x, z: powers(np.round(2000 + 10 * x), 3),
    "degree eight": lambda x, z: powers(4 + x, 8),
    "epoch milliseconds": lambda x, z: np.c_[x**0, 1.7e12 + np.round(1e6 * x), z],
    "odd units": lambda x, z: np.c_[x**0, 1e12 * x, 1e-12 * z],
    "close twins": lambda x, z: np.c_[x**0, x, x + 1e-2 * z],
    "very close twins": lambda x, z: np.c_[x**0, x, x + 1e-6 * z],
    "far point": lambda x, z: np.c_[x**0, np.r_[1e9, x[1:]], z],
}


def fitted(columns, y, intercept, weights=None, method="auto"):
    data = pd.DataFrame(columns).add_prefix("c")
    terms = " + ".join(["1", *data.columns[1:]] if intercept else ["0", *data.columns])
    return fr.ols(f"y ~ {terms}", data.assign(y=y), weights=weights).fit(method=method)


@pytest.fixture(scope="module", params=PROBLEMS)
def problem(request):
    x, z, noise = np.random.default_rng(0).normal(size=(3, ROWS))
    columns, y = PROBLEMS[request.param](x, z), 1 + x - z + noise
    return columns, y, exact_least_squares(columns, y)


@pytest.mark.parametrize("intercept", [True, False])
def test_small_problems_reach_the_exact_answer(problem, intercept):
    columns, y, (coefficients, errors, ssr) = problem
    fit = fitted(columns, y, intercept)
    assert_close(fit.params, coefficients, 1e-13)
    assert_close(fit.bse, errors, 1e-13)
    assert_close(fit.ssr, ssr, 1e-13)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("method", ["auto", "normal", "qr"])
def test_the_route_of_large_problems_keeps_ten_digits(problem, intercept, method, monkeypatch):
    monkeypatch.setattr(least_squares, "SMALL_CELLS", 0)
    monkeypatch.setattr(design, "BLOCK_ROWS", 7)
    columns, y, (coefficients, errors, ssr) = problem
    fit = fitted(columns, y, intercept, method=method)
    assert_close(fit.params, coefficients, 1e-10)
    assert_close(fit.bse, errors, 1e-10)
    assert_close(fit.ssr, ssr, 1e-10)


@pytest.mark.parametrize("small_cells", [0, least_squares.SMALL_CELLS])
class TestBothRoutes:
    @pytest.fixture(autouse=True)
    def route(self, small_cells, monkeypatch):
        monkeypatch.setattr(least_squares, "SMALL_CELLS", small_cells)

    def test_weights_of_very_different_sizes(self):
        x, z, y = np.random.default_rng(1).normal(size=(3, ROWS))
        columns, weights = np.c_[x**0, x, z], np.r_[1e12, np.ones(ROWS - 1)]
        coefficients, errors, _ = exact_least_squares(columns, y, weights)
        fit = fitted(columns, y, True, weights)
        assert_close(fit.params, coefficients, 1e-10)
        assert_close(fit.bse, errors, 1e-10)

    @pytest.mark.parametrize(("offset", "noise"), [(0, 1e-11), (1e12, 1)])
    def test_residuals_far_smaller_than_the_response(self, offset, noise):
        x, z = np.random.default_rng(2).normal(size=(2, ROWS))
        columns, y = np.c_[x**0, x], offset + 3 + 2 * x + noise * z
        coefficients, errors, _ = exact_least_squares(columns, y)
        fit = fitted(columns, y, True)
        assert_close(fit.params, coefficients, 1e-12)
        assert_close(fit.bse, errors, 1e-10)


@pytest.mark.parametrize(("noise", "expected"), [(1, 1), (0.01, 2)])
def test_only_a_close_fit_takes_a_second_pass(noise, expected, monkeypatch):
    data = table(20_000)
    data["amount"] = data["x"] + noise * data["x"].std() * np.random.default_rng(5).normal(
        size=20_000
    )
    passes = count_passes(monkeypatch)
    fr.ols("amount ~ x + income + C(many) + g * h", data).fit()
    assert len(passes) == expected


@pytest.mark.parametrize("seed", range(40))
def test_both_routes_keep_their_digits_near_where_they_refine(seed, monkeypatch):
    random = np.random.default_rng(seed)
    x, z, noise = random.normal(size=(3, ROWS))
    columns = np.c_[x**0, x, x + 10 ** random.uniform(-1.2, 0.5) * z]
    y = columns.sum(axis=1) + 10 ** random.uniform(-1.2, 0.5) * noise
    coefficients, errors, ssr = exact_least_squares(columns, y)
    for cells, tolerance in ((least_squares.SMALL_CELLS, 1e-13), (0, 1e-10)):
        monkeypatch.setattr(least_squares, "SMALL_CELLS", cells)
        fit = fitted(columns, y, True)
        assert_close(fit.params, coefficients, tolerance)
        assert_close(fit.bse, errors, tolerance)
        assert_close(fit.ssr, ssr, tolerance)


def test_a_design_of_zeros_is_refused():
    with pytest.raises(fr.DataError, match="Every column"):
        fr.ols("amount ~ 0 + x", table().assign(x=0.0)).fit()
