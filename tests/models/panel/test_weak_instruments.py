"""Weak instruments, against regressions that statsmodels runs on the same rows."""

import pickle

import level_samples as samples
import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import formreg as fr


def rows(strength, seed=2):
    return samples.instruments(np.random.default_rng(seed), strength)


def weakly(formula, data, **options):
    with pytest.warns(fr.DataWarning, match="weak"):
        return fr.feols(formula, data).fit(**options)


@pytest.mark.parametrize("kind", ["nonrobust", "HC1"])
def test_tables_give_anderson_and_rubins_test_and_set(kind):
    data = rows(0.15)
    live = weakly("y ~ 1 | x ~ z", data, cov_type=kind)

    def p_value(effect):
        peer = smf.ols("I(y - effect * x) ~ z", data.assign(effect=effect))
        return peer.fit(cov_type=kind, use_t=True).pvalues["z"]

    for fit in (live, pickle.loads(pickle.dumps(live))):
        assert np.isnan(fit.bse["x"]) and "Anderson and Rubin" in str(fr.summary_col(fit))
        assert_allclose([fit.pvalues["x"], fit.tidy()["p_value"].iloc[-1]], p_value(0))
        assert_allclose([p_value(end) for end in fit.conf_int(0.2).loc["x"]], 0.2)


def test_an_unbounded_set_has_infinite_limits_and_wald_can_be_asked_for():
    data = rows(0.0)
    assert weakly("y ~ 1 | x ~ z", data).conf_int().loc["x"].tolist() == [-np.inf, np.inf]
    fit = weakly("y ~ 1 | x ~ z", data, weak="wald")
    z = data["z"] - data["z"].mean()
    assert_allclose(fit.bse["x"], np.sqrt(fit.scale * z @ z) / abs(z @ data["x"]))


def test_strength_is_sanderson_and_windmeijers():
    data = rows(1.0)
    fit = weakly("y ~ 1 | x + twin ~ z + u", data)
    data["fitted"] = smf.ols("twin ~ z + u", data).fit().fittedvalues
    data["left"] = data["x"] - smf.ols("x ~ fitted", data).fit().params["fitted"] * data["twin"]
    found = fit.diagnostics()["statistic"]
    assert_allclose(found["Conditional: x"], 2 * smf.ols("left ~ z + u", data).fit().fvalue)
    assert found["First stage: x"] > 100 and fit.glance()["first_stage_f"].item() < 10
    assert fit.tidy().iloc[1:, 2:].isna().all(axis=None)


def test_instruments_that_are_the_clusters_have_no_strength():
    fit = weakly("y ~ 1 | x ~ C(judge)", rows(0.0), cov_type="cluster", groups="judge")
    assert np.isnan([fit.glance()["first_stage_f"].item(), fit.pvalues["x"]]).all()


def test_an_invitation_that_alone_gives_the_treatment_is_strong():
    data = rows(0.0).eval("invited = 1 * (z > 0)").eval("taken = invited * (u > 0)")
    assert fr.feols("y ~ 1 | taken ~ invited", data).fit(cov_type="HC1").bse.notna().all()


def test_sargans_test_allows_for_clusters():
    data = rows(1.0).assign(g=np.arange(300))
    single, copies = (
        fr.feols("y ~ 1 | x ~ z + u", data.loc[data.index.repeat(times)].reset_index())
        .fit(cov_type="cluster", groups="g")
        .diagnostics()
        for times in (1, 8)
    )
    assert_allclose(copies.loc["Sargan", "p_value"], single.loc["Sargan", "p_value"], rtol=0.02)
