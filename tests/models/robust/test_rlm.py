"""Robust linear regression against statsmodels, and with weights against R's MASS."""

import json
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from model_table import rows
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.robust import norms

import formreg as fr

R = json.loads(Path(__file__).with_name("robust_answers.json").read_text(encoding="utf-8"))
DATA, FORMULA = rows(), "amount ~ x + u + g"
DATA["amount"] += 12 * (np.arange(len(DATA)) % 15 == 0)
NAMED = {"huber": norms.HuberT(), "bisquare": norms.TukeyBiweight()}
OBJECTS = [
    *(norms.HuberT(2), norms.TukeyBiweight(3.5), norms.Hampel(1, 2, 6), norms.AndrewWave()),
    *(norms.RamsayE(), norms.TrimmedMean(), norms.LeastSquares()),
]


def assert_as_statsmodels(norm, data=DATA, **options):
    fit = fr.rlm(FORMULA, data, M=norm).fit(**options)
    peer = smf.rlm(FORMULA, data, M=NAMED.get(norm, norm)).fit(**options)
    for name in ("params", "bse", "scale", "weights", "pvalues"):
        expected = np.asarray(getattr(peer, name), float)
        assert_allclose(getattr(fit, name), expected, 1e-6, 1e-7, err_msg=name)


@pytest.mark.parametrize("norm", [*NAMED, *OBJECTS], ids=str)
@pytest.mark.parametrize("cov", ["H1", "H2", "H3"])
def test_each_norm_and_covariance(norm, cov):
    assert_as_statsmodels(norm, cov=cov)


@pytest.mark.parametrize(
    "options",
    [{"conv": conv} for conv in ("coefs", "weights", "sresid")]
    + [{"scale_est": sm.robust.scale.HuberScale()}, {"update_scale": False}],
    ids=lambda options: next(iter(options)),
)
def test_each_option(options):
    assert_as_statsmodels("bisquare", **options)


def test_weights_are_precisions_as_in_mass():
    data, norm = fr.datasets.load("statecrime"), norms.HuberT(1.345 * stats.norm.ppf(0.75) / 0.6745)
    fit = fr.rlm("murder ~ poverty + single + white", data, M=norm, weights="urban").fit()
    assert_allclose(fit.params, R["weighted_huber"]["params"], 1e-6)  # R rounds the MAD's constant
    assert_allclose(fit.weights, R["weighted_huber"]["weights"], 1e-6)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_of_the_response_changes_no_test(unit):
    scaled = fr.rlm(FORMULA, DATA.assign(amount=DATA["amount"] * unit)).fit()
    assert_allclose(scaled.tvalues, fr.rlm(FORMULA, DATA).fit().tvalues, 1e-9)


def test_an_outlier_pulls_no_harder_for_being_further():
    near, far = (
        fr.rlm(FORMULA, DATA.assign(amount=DATA["amount"].mask(DATA.index == 1000, value))).fit()
        for value in (100, 1e15)
    )
    assert_allclose(far.params, near.params, 1e-6)


def test_stopping_short_warns():
    with pytest.warns(fr.ConvergenceWarning, match="3 iterations"):
        fit = fr.rlm(FORMULA, DATA).fit(maxiter=3)
    assert not fit.converged
    assert_allclose(fit.params, smf.rlm(FORMULA, DATA).fit(maxiter=3).params)


@pytest.mark.parametrize("norm", NAMED)
def test_a_fit_that_is_exact_for_most_rows_has_no_errors(norm):
    data = DATA.assign(y=1 + 2 * DATA["x"] + 9 * (DATA.index % 30 == 0))
    with pytest.warns(fr.DataWarning, match="scale is 0"):
        fit = fr.rlm("y ~ x", data, M=norm).fit()
    assert_allclose(fit.params, [1, 2], 1e-9)
    assert fit.bse.isna().all()
    with pytest.raises(fr.DataError, match="scale is 0"):
        _ = fit.weights


def test_a_level_without_weight_is_named():
    data = DATA.copy()
    data.loc[[1000, 1001], "g"], data.loc[[1000, 1001], "amount"] = "rare", [-50, 90]
    with pytest.warns(fr.DataWarning, match=r"determine 'g\[T.rare\]' has a weight of 0"):
        fit = fr.rlm(FORMULA, data, M="bisquare").fit()
    peer = smf.rlm(FORMULA, data, M=NAMED["bisquare"]).fit()
    assert_allclose(fit.params, peer.params, 1e-6, 1e-7)
    assert_allclose(fit.bse, peer.bse.mask(peer.bse.index == "g[T.rare]"), 1e-6)


def test_bad_options_are_refused():
    for norm in ("cauchy", norms.HuberT, 1.345):
        with pytest.raises(fr.FormregError, match="M must be"):
            fr.rlm(FORMULA, DATA, M=norm)
    for name in ("cov", "conv", "scale_est", "tol", "maxiter"):
        with pytest.raises(fr.FormregError, match=f"{name} must be"):
            fr.rlm(FORMULA, DATA).fit(**{name: "other"})
