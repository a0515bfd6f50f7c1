import numpy as np
import patsy
import pytest
from numerics_cases import assert_close, assert_same, repeated, table
from scipy import special

import formreg as fr


def adjusted_scoring(columns, y, weights, start):
    """Firth's modified score equations, solved on the dense matrix by short scoring steps."""
    coefficients = start
    for _ in range(500):
        chances = special.expit(columns @ coefficients)
        variances = weights * chances * (1 - chances)
        covariance = np.linalg.inv(columns.T * variances @ columns)
        leverage = variances * (columns @ covariance * columns).sum(axis=1)
        score = (weights * (y - chances) + leverage * (0.5 - chances)) @ columns
        coefficients = coefficients + 0.5 * covariance @ score
    return coefficients, np.sqrt(covariance.diagonal())


@pytest.mark.parametrize("terms", ["x + z + g", "C(many) + x", "0 + x + z"])
@pytest.mark.parametrize("event", ["event", "x > 0", "event == 1 or g == 'b'"])
def test_estimates_solve_the_modified_score_equations(terms, event):
    data = table(80)
    data["y"] = data.eval(event).astype(float)
    fit = fr.logit(f"y ~ {terms}", data, weights="w").fit(method="firth", cov_type="nonrobust")
    columns = np.asarray(patsy.dmatrix(terms, data))
    y, weights = data[["y", "w"]].to_numpy().T
    coefficients, errors = adjusted_scoring(columns, y, weights, np.zeros(columns.shape[1]))
    assert fit.converged
    assert_close(fit.params, coefficients, 1e-7)
    assert_close(fit.bse, errors, 1e-7)


def test_a_two_by_two_table_gains_a_half_in_each_cell():
    data = {"x": [0, 0, 1], "y": [0, 1, 1], "n": [7, 3, 5]}
    fit = fr.logit("y ~ x", data, freq_weights="n").fit(method="firth")
    assert_close(fit.params, np.log([3.5 / 7.5, (5.5 / 0.5) / (3.5 / 7.5)]), 1e-9)


def test_frequencies_repeat_rows():
    data = table(60)
    fit = fr.logit("event ~ x + g", data, freq_weights="copies").fit(method="firth")
    long = fr.logit("event ~ x + g", repeated(data)).fit(method="firth")
    assert_same(fit, long, "params bse llf", 1e-8)


@pytest.mark.parametrize("far", [1e4, 1e12])
def test_a_far_point_does_not_hold_the_fit_at_a_lesser_optimum(far):
    data = table(800)
    data.loc[0, ["x", "event"]] = far, 1
    fit, rest = (fr.logit("event ~ x + z", d).fit(method="firth") for d in (data, data[1:]))
    assert_same(fit, rest, "params bse", 1e-8)


def test_stopping_short_is_reported():
    with pytest.warns(fr.ConvergenceWarning):
        assert not fr.logit("event ~ x", table()).fit(method="firth", maxiter=1).converged
