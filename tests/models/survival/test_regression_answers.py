"""The regressions against R's survival, cmprsk and coxme, on rows in another order."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from cohorts import INFERT, LUNG, MGUS, NEW, shuffled
from numpy.testing import assert_allclose

import formreg as fr

R = json.loads(Path(__file__).with_name("regression_answers.json").read_text())
each_cox = pytest.mark.parametrize("name", R["coxph"])


def check_basics(fit, expected, rtol=1e-6):
    assert_allclose(fit.params, expected["params"], rtol)
    assert_allclose(fit.bse, expected["bse"], rtol)
    assert_allclose([fit.llnull, fit.llf], expected["loglik"][:2], rtol / 100)


@cache
def cox(name, **options):
    case = R["coxph"][name]
    model = fr.coxph(case["formula"], shuffled(LUNG), weights="w" if case["weighted"] else None)
    return model.fit(ties=case["ties"], **options or {"cov_type": "nonrobust"}), case


@each_cox
def test_cox_estimates(name):
    fit, expected = cox(name)
    check_basics(fit, expected)
    assert_allclose(fit.concordance, expected["concordance"], 1e-8)


@each_cox
def test_cox_robust_errors(name):
    if R["coxph"][name]["clustered"]:
        fit, expected = cox(name, cov_type="CR1", groups="centre")
        assert_allclose(fit.bse, expected["robust"], 1e-6)
    else:
        fit, expected = cox(name, cov_type="HC0")
        assert_allclose(fit.bse, expected["robust"], 1e-6)


@each_cox
def test_cox_residuals(name):
    fit, expected = cox(name)
    assert_allclose(fit.resid.sort_index()[::25], expected["martingale"], 1e-6)
    assert_allclose(fit.resid_deviance.sort_index()[::25], expected["deviance"], 1e-6)
    assert_allclose(fit.resid_schoenfeld.abs().sum(), expected["schoenfeld"], 1e-6)


@each_cox
def test_proportional_hazards(name):
    fit, expected = cox(name)
    assert_allclose(fit.diagnostics()["statistic"], expected["zph"], 1e-5)


@each_cox
def test_cox_curves(name):
    fit, expected = cox(name)
    curves = np.array(expected["curves"])
    assert_allclose(fit.get_prediction(NEW, times=[3, 12]).summary_frame(), curves, 1e-6)
    assert_allclose(fit.predict(NEW, times=[3, 12]), curves[:, :2], 1e-6)
    assert_allclose(fit.predict(NEW, times=[3, 12], which="risk"), 1 - curves[:, :2], 1e-6)


def test_cox_anova():
    assert_allclose(cox("efron")[0].anova()["chi2"], R["anova"], 1e-6)


@pytest.mark.parametrize("name", R["frailty"])
def test_frailties(name):
    """coxme stops its search for the variances early, so they agree to fewer digits."""
    expected = R["frailty"][name]
    fit = fr.coxph(expected["formula"], shuffled(LUNG)).fit()
    check_basics(fit, expected, 1e-3)
    assert_allclose(fit.variance_components["variance"], expected["variances"], 5e-3)
    assert_allclose(next(iter(fit.ranef().values()))["Intercept"], expected["effects"], atol=5e-4)


@pytest.mark.parametrize("name", R["survreg"])
def test_survreg(name):
    case = R["survreg"][name]
    weights = "w" if case["weighted"] else None
    model = fr.survreg(case["formula"], shuffled(LUNG), case["dist"], weights=weights)
    fit = model.fit(cov_type="nonrobust")
    check_basics(fit, case)
    assert_allclose(fit.scale, case["scale"], 1e-6)
    if not weights and "low" not in case["formula"]:  # test_written_out has the other sandwiches
        clustered = model.fit(cov_type="CR1", groups="centre")
        assert_allclose(clustered.bse, case["robust"], 1e-6)
    if not weights:  # R's predictions of new rows leave out the offset
        medians = fit.get_prediction(NEW)
        assert_allclose(np.r_[medians.predicted, medians.se], case["medians"], 1e-6)


@pytest.mark.parametrize(("low", "high"), [(0, np.inf), (0, np.nan), (-np.inf, np.inf)])
def test_open_ends_in_each_spelling(low, high):
    case, data = R["survreg"]["weibull_intervals"], LUNG.fillna({"low": low, "high": high})
    check_basics(fr.survreg(case["formula"], data).fit(), case)


@pytest.mark.parametrize("cause", R["finegray"])
def test_finegray(cause):
    formula, expected = "Surv(months, outcome) ~ sex + age + mspike", R["finegray"][cause]
    fit = fr.finegray(formula, shuffled(MGUS), event=cause, censored="censored").fit()
    check_basics(fit, expected)
    assert_allclose(fit.predict(NEW, times=[60, 240]), expected["risks"], 1e-6)


@pytest.mark.parametrize("sets", R["clogit"])
def test_clogit(sets):
    """The sets have one case each, or some have several, or one set has all 83."""
    fit = fr.clogit(f"case ~ spontaneous + induced + strata({sets})", shuffled(INFERT)).fit()
    check_basics(fit, R["clogit"][sets])
