"""Robust errors beside smooths, against the formulas written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg
from smooth_table import CURVED, MIXED, MODELS, smooth_fit, smooth_model

import formreg as fr
from formreg.results.view import view_of

COUNT, SITES = len(CURVED), CURVED["site"].to_numpy()


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3", "CR1", "CR2", "CR3"])
def test_a_sandwich_has_the_penalised_bread_and_the_bias(kind):
    fit = smooth_fit("ols", "s(x) + s(w) + z")
    x, penalty = fit.model.exog, np.diag(view_of(fit).covariance.smoothing.penalties)
    bread = np.linalg.inv(x.T @ x + penalty)
    units = SITES if kind[0] == "C" else np.arange(COUNT)
    power, scores = {"2": -0.5, "3": -1}.get(kind[2], 0), []
    for own in (units == unit for unit in np.unique(units)):
        left = np.eye(own.sum()) - x[own] @ bread @ x[own].T
        scores.append(fit.resid[own] @ linalg.fractional_matrix_power(left, power).real @ x[own])
    factors = {"HC1": COUNT / fit.df_resid, "CR1": 30 / 29 * (COUNT - 1) / fit.df_resid}
    meat = np.transpose(scores) @ scores * factors.get(kind, 1) + fit.scale * penalty
    robust = fit.get_robustcov_results(kind, groups="site" if kind[0] == "C" else None)
    expected = np.sqrt((x @ bread @ meat @ bread * x).sum(axis=1))
    assert_allclose(robust.get_prediction().summary_frame()["mean_se"], expected, rtol=1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_a_straight_smooth_has_the_robust_test_of_a_line(name):
    """No penalised column may pass for one that rests on a single cluster, or on few."""
    data = CURVED.assign(v=np.arange(COUNT) % 7, eight=SITES % 8)
    line, curve = (smooth_model(name, f"z + s(x) + {v}", data).fit() for v in ("v", "s(v, k=3)"))
    edf = curve.smooths["edf"][1]
    kinds = [("cluster", "site"), ("cluster", "eight")]
    kinds += [("HC0", None), ("survey", "site")] * (name not in MIXED)
    for kind, groups in kinds:
        plain, smooth = (fit.get_robustcov_results(kind, groups=groups) for fit in (line, curve))
        assert smooth.smooths["p_value"].notna().all()
        if edf < 1.001:
            assert smooth.cov_type == plain.cov_type
            assert_allclose(smooth.smooths["p_value"][1], plain.pvalues["v"], rtol=0.02)
        assert_allclose(smooth.bse["z"], plain.bse["z"], rtol=0.1)


def test_a_dummy_for_one_cluster_is_still_found():
    with pytest.warns(fr.DataWarning, match="rests on one cluster"):
        fit = smooth_model("ols", "s(x) + I(site == 0)").fit(cov_type="cluster", groups="site")
    assert list(fit.bse.isna()) == [False, True]
    assert fit.smooths["p_value"][0] < 1e-6


def test_a_chance_of_survival_has_about_the_same_error_by_a_sandwich():
    fit, row = smooth_fit("coxph"), CURVED[:5]
    fits = (fit, fit.get_robustcov_results("HC0"))
    assert_allclose(*(f.get_prediction(row, times=1).summary_frame().iloc[:, 1] for f in fits), 0.2)
