"""The tests and information criteria of mixed models, against exact arithmetic."""

import pickle

import level_samples as samples
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import formreg as fr

SLEEP = fr.datasets.load("sleepstudy")
SITES = samples.few_groups(np.random.default_rng(0)).assign(u=np.tile([0, 1], 60))


def test_what_varies_between_few_groups_is_tested_by_t():
    model = fr.mixedglm("y ~ x + u + (1 | g)", SITES, "poisson")
    usual = model.fit(use_t=False)
    for fit in (model.fit(), pickle.loads(pickle.dumps(model.fit()))):
        assert_allclose(fit.bse, usual.bse)
        # Six groups, less the two coefficients between them and the variance.
        assert_allclose(fit.pvalues["x"], 2 * stats.t.sf(abs(fit.tvalues["x"]), 3), rtol=1e-4)
        assert_allclose(fit.pvalues["u"], usual.pvalues["u"])
        assert_allclose(fit.anova()["PR(>F)"], fit.pvalues[["x", "u"]], rtol=1e-4)
        assert "is tested by t" in str(fit.summary())
    assert not usual.use_t and "use_t" not in str(usual.summary())


def test_a_slope_that_differs_between_few_groups_is_tested_by_t_too():
    data = SITES.assign(y=SITES["y"] * (1 + SITES["u"] * (SITES["g"] % 3)))
    fit = fr.mixedglm("y ~ u + (u | g)", data, "poisson").fit(cov_type="nonrobust")
    assert_allclose(fit.tidy()["df"], 4)


def test_many_groups_keep_z():
    random, g = np.random.default_rng(0), np.arange(400) // 10
    data = pd.DataFrame({"g": g, "y": random.poisson(np.exp(random.normal(1, 0.5, 40))[g])})
    assert not fr.mixedglm("y ~ I(g % 2) + (1 | g)", data, "poisson").fit().use_t


@pytest.mark.parametrize("size", [1e4, 1e6, 1e8])
def test_huge_counts_fix_each_effect_so_the_errors_are_those_of_means(size):
    random, g = np.random.default_rng(5), np.arange(180) // 6
    x, (level, slope) = random.normal(size=180), random.normal(0, 0.3, (2, 30))
    data = pd.DataFrame(
        {"g": g, "x": x, "y": random.poisson(size * np.exp(level[g] + slope[g] * x))}
    )
    fit = fr.mixedglm("y ~ x + (x | g)", data, "poisson").fit()
    assert_allclose(fit.bse, np.std([level, slope], axis=1) / np.sqrt(30), rtol=0.02)


def test_the_criteria_of_a_reml_fit_are_those_of_maximum_likelihood():
    fit = fr.mixedlm("reaction ~ I(days / 1000) + (days | subject)", SLEEP).fit()
    full = fr.mixedlm("reaction ~ days + (days | subject)", SLEEP).fit(reml=False)
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        assert_allclose([each.aic, each.bic], [full.aic, full.bic], rtol=1e-10)
        assert "maximum-likelihood fit" in str(each.summary())
    assert "maximum-likelihood fit" in str(fr.summary_col(fit, statistics=["aic"]))


def test_the_method_chooses_the_likelihood_or_is_refused():
    model = fr.mixedlm("reaction ~ days + (1 | subject)", SLEEP)
    assert model.fit(method="ML").llf == model.fit(reml=False).llf
    assert model.fit(method="REML").llf == model.fit(method=["lbfgs"]).llf == model.fit().llf
    for options in ({"method": "REML", "reml": False}, {"method": "kenward-roger"}):
        with pytest.raises(fr.FormregError, match="method"):
            model.fit(**options)


def test_a_model_with_no_fixed_term_has_the_likelihood_of_its_variances(tmp_path):
    data = SLEEP.eval("y = reaction - 300")
    fit = fr.mixedlm("y ~ 0 + (1 | subject)", data).fit()
    between, within = fit.variance_components["variance"]
    normal = stats.multivariate_normal(np.zeros(10), between + within * np.eye(10))
    assert_allclose(fit.llf, normal.logpdf(data["y"].to_numpy().reshape(18, 10)).sum())
    assert fit.params.empty and fit.anova().empty and "subject" in str(fr.summary_col(fit))
    fit.report(tmp_path / "page.html", cv=None)
