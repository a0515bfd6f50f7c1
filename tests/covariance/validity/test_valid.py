"""The default errors of weighted or overdispersed classes and counts, against named methods."""

import level_samples as samples
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import formreg as fr


def drawn(sample, seed=0):
    return sample(np.random.default_rng(seed))


PEOPLE = drawn(samples.weighted).assign(
    event=lambda d: 1 * (d["y"] > 0), grade=lambda d: np.digitize(d["y"], [-1, 1]), g=range(500)
)
PEOPLE["g"] %= 25
WEIGHTED = {
    "logit": lambda **w: fr.logit("event ~ x", PEOPLE, **w),
    "probit": lambda **w: fr.probit("event ~ x", PEOPLE, **w),
    "quasibinomial": lambda **w: fr.glm("event ~ x", PEOPLE, "quasibinomial", **w),
    "risks": lambda **w: fr.poisson("event ~ x", PEOPLE, **w),
    "mnlogit": lambda **w: fr.mnlogit("grade ~ x", PEOPLE, **w),
    "ordinal": lambda **w: fr.ordinal("grade ~ x", PEOPLE, **w),
    "feglm": lambda **w: fr.feglm("event ~ x | g", PEOPLE, "binomial", **w),
}
COUNTS, TRIALS = drawn(samples.counts), drawn(samples.trials)
OVERDISPERSED = {
    "poisson": (fr.poisson("y ~ x", COUNTS), fr.glm("y ~ x", COUNTS, "quasipoisson")),
    "feglm": tuple(fr.feglm("y ~ x | g", COUNTS, name) for name in ("poisson", "quasipoisson")),
    "logit": (
        fr.logit("cbind(y, 20 - y) ~ x", TRIALS),
        fr.glm("cbind(y, 20 - y) ~ x", TRIALS, "quasibinomial"),
    ),
}


@pytest.mark.parametrize("name", WEIGHTED)
def test_fractional_weights_get_a_sandwich(name):
    model = WEIGHTED[name](weights="w")
    fit = model.fit()
    assert fit.cov_type == "HC1" and np.isnan(fit.llr_pvalue)
    assert_allclose(fit.bse, model.fit(cov_type="HC1").bse)
    assert 'cov_type="nonrobust"' in str(fit.summary()) and "AIC" not in str(fit.summary())
    assert model.fit(cov_type="nonrobust").cov_type == "nonrobust"


@pytest.mark.parametrize("name", WEIGHTED)
def test_whole_weights_are_refused_and_both_remedies_run(name):
    with pytest.raises(fr.DataError, match=r'freq_weights=.*cov_type="HC1"'):
        WEIGHTED[name](weights="whole").fit()
    as_counts = WEIGHTED[name](freq_weights="whole").fit()
    sampled = WEIGHTED[name](weights="whole").fit(cov_type="HC1")
    assert (as_counts.bse < sampled.bse / 10).all(axis=None)
    assert WEIGHTED[name](weights=np.ones(500)).fit().cov_type == "nonrobust"


def test_whole_sampling_weights_on_counts_get_a_sandwich():
    assert fr.poisson("count ~ x", PEOPLE, weights="whole").fit().cov_type == "HC1"


def test_the_weights_of_least_squares_are_precisions():
    fit = fr.ols("y ~ x", PEOPLE, weights="w").fit()
    assert_allclose(fit.bse, smf.wls("y ~ x", PEOPLE, weights=PEOPLE["w"]).fit().bse)


def test_a_rate_weighted_by_its_exposure_has_the_errors_of_the_count():
    data = PEOPLE.assign(years=PEOPLE["w"] / 1000)
    data["count"] = np.random.default_rng(1).poisson(data["years"])
    data["rate"] = (data["count"] / data["years"]).round(4)
    fit = fr.poisson("rate ~ x", data, weights="years").fit()
    assert_allclose(fit.bse, fr.poisson("count ~ x", data, exposure="years").fit().bse, rtol=1e-4)


def test_proportions_with_no_trials_get_a_sandwich():
    assert fr.logit("I(y / 20) ~ x", TRIALS).fit().cov_type == "HC1"
    with pytest.warns(fr.DataWarning, match="freq_weights repeat each proportion"):
        fr.logit("I(y / 20) ~ x", TRIALS, freq_weights=np.full(60, 20)).fit()


@pytest.mark.parametrize("weights", ["w", "whole"])
def test_models_with_no_sandwich_refuse_sampling_weights(weights):
    mixed = fr.mixedglm("event ~ x + (1 | g)", PEOPLE, weights=weights)
    firth = fr.logit("event ~ x", PEOPLE, weights=weights)
    for model, options in ((mixed, {}), (firth, {"method": "firth"})):
        with pytest.raises(fr.DataError, match=r'sampling weights.*cov_type="nonrobust"'):
            model.fit(**options)
        assert model.fit(cov_type="nonrobust", **options).bse["x"] < 0.01


def test_a_mixed_model_refuses_proportions_with_no_trials():
    with pytest.raises(fr.DataError, match=r"no trials.*cbind"):
        fr.mixedglm("I(y / 20) ~ x + (1 | g)", TRIALS.assign(g=TRIALS.index // 6)).fit()


@pytest.mark.parametrize("name", OVERDISPERSED)
def test_overdispersion_gets_the_tests_of_the_quasi_family(name):
    model, quasi = OVERDISPERSED[name][0], OVERDISPERSED[name][1].fit()
    with pytest.warns(fr.DataWarning, match=f"Overdispersion: the dispersion is {quasi.scale:.2f}"):
        fit = model.fit()
    pd.testing.assert_frame_equal(fit.tidy(), quasi.tidy())
    assert_allclose(fit.anova()["PR(>F)"], quasi.anova()["PR(>F)"].iloc[:-1], rtol=1e-6)
    assert_allclose(fit.llr_pvalue, quasi.llr_pvalue)
    assert 'cov_type="nonrobust"' in str(fr.summary_col(fit))
    assert_allclose(model.fit(cov_type="pearson").bse, fit.bse)
    assert_allclose(fit.get_robustcov_results("nonrobust").bse, fit.bse / quasi.scale**0.5)


def test_the_usual_errors_of_overdispersed_counts_are_those_of_statsmodels():
    peer = smf.glm("y ~ x", COUNTS, family=sm.families.Poisson()).fit()
    assert_allclose(fr.poisson("y ~ x", COUNTS).fit(cov_type="nonrobust").bse, peer.bse, 1e-6)


def test_an_overdispersed_mixed_model_scales_its_errors():
    model = fr.mixedglm("y ~ x + (1 | g)", COUNTS, "poisson")
    with pytest.warns(fr.DataWarning, match="Overdispersion"):
        fit = model.fit()
    squares = (fit.resid**2 / fit.fittedvalues).sum()
    assert squares / 198 < fit.scale < squares / 178  # the 20 effects are partly estimated
    assert_allclose(fit.bse, model.fit(cov_type="nonrobust").bse * fit.scale**0.5)


@pytest.mark.parametrize("seed", range(5))
def test_rare_events_over_uneven_exposures_are_not_overdispersed(seed):
    random = np.random.default_rng(seed)
    policies = pd.DataFrame({"x": random.normal(size=3000), "time": random.uniform(size=3000) ** 4})
    policies["y"] = random.poisson(0.5 * policies["time"])
    policies.loc[policies["time"].idxmin(), "y"] = 1
    for data in (policies, drawn(samples.lifetimes, seed)):
        fit = fr.poisson("y ~ x", data, exposure="time").fit()
        assert fit.pearson_chi2 > 1.25 * fit.df_resid and fit.cov_type == "nonrobust"
        assert fit.diagnostics().loc["Dispersion", "p_value"] > 0.05


def test_a_level_of_zeros_does_not_hide_overdispersion():
    data = pd.concat([COUNTS.assign(open=1), *[COUNTS.assign(open=0, y=0)] * 4], ignore_index=True)
    with pytest.warns(fr.FormregWarning):
        fit, rest = fr.poisson("y ~ x + open", data).fit(), fr.poisson("y ~ x", COUNTS).fit()
    assert_allclose([fit.scale, fit.pvalues["x"]], [rest.scale, rest.pvalues["x"]], rtol=1e-5)


def test_a_survey_has_no_information_criteria():
    fit = WEIGHTED["logit"](weights="w").fit(cov_type="survey", groups="g")
    assert np.isnan([fit.aic, fit.bic]).all() and "AIC" not in str(fit.summary())


SURVEYED, EXPOSED = drawn(samples.surveyed_counts), drawn(samples.uneven_exposures)


@pytest.mark.parametrize("weights", ["large", "small", "w"])
@pytest.mark.parametrize(
    ("function", "formula", "family"),
    [
        (fr.negativebinomial, "y ~ x", ()),
        (fr.glm, "y ~ x", ("negative_binomial",)),
        (fr.glm, "count ~ x", ("quasipoisson",)),
        (fr.glm, "cbind(event, 1 - event) ~ x", ("binomial",)),
        (fr.glm, "cbind(y, count + 1) ~ x", ("quasibinomial",)),
    ],
)
def test_sampling_weights_on_any_counts_get_a_sandwich(function, formula, family, weights):
    model = function(formula, SURVEYED, *family, weights=weights)
    assert_allclose(model.fit().bse, model.fit(cov_type="HC1").bse)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_a_mixed_model_refuses_whole_sampling_weights_on_counts(family):
    with pytest.raises(fr.DataError, match="cannot take sampling weights"):
        fr.mixedglm("y ~ x + (1 | g)", SURVEYED, family, weights="small").fit()


def test_a_quasi_poisson_rate_keeps_the_errors_of_its_count():
    rate = fr.glm("I(y / time) ~ x", EXPOSED, "quasipoisson", weights="time").fit()
    peer = smf.glm("y ~ x", EXPOSED, family=sm.families.Poisson(), exposure=EXPOSED["time"])
    assert_allclose(rate.bse, peer.fit(scale="X2").bse, rtol=1e-5)


def test_a_dispersion_that_grows_with_the_exposure_gets_hc2():
    with pytest.warns(fr.DataWarning, match="grows with the mean"):
        fit = fr.poisson("y ~ x", EXPOSED, exposure="time").fit()
    x, y = sm.add_constant(EXPOSED["x"].to_numpy()), EXPOSED["y"].to_numpy()
    mean = sm.GLM(y, x, sm.families.Poisson(), exposure=EXPOSED["time"].to_numpy()).fit().mu
    pulls = x @ np.linalg.inv(x.T * mean @ x)
    changes = pulls.T * (y - mean) / np.sqrt(1 - mean * (pulls * x).sum(axis=1))
    assert_allclose(fit.bse, np.linalg.norm(changes, axis=1), rtol=1e-6)
    assert "robust (HC2), since" in " ".join(str(fit.summary()).split())


def test_an_even_dispersion_over_uneven_exposures_is_scaled():
    data = EXPOSED.assign(y=4 * np.random.default_rng(1).poisson(EXPOSED["time"]))
    with pytest.warns(fr.DataWarning, match="Overdispersion"):
        assert fr.poisson("y ~ x", data, exposure="time").fit().cov_type == "pearson"


def test_a_mixed_model_has_no_errors_if_its_dispersion_grows():
    with pytest.warns(fr.DataWarning, match="no standard errors.*negative_binomial"):
        fit = fr.mixedglm("y ~ x + (1 | g)", EXPOSED, "poisson", exposure="time").fit()
    assert fit.bse.isna().all() and "larger mean" in " ".join(str(fit.summary()).split())


def test_a_small_level_is_tested_on_its_own_rows(tmp_path):
    data = drawn(samples.small_level).assign(w=0.5)
    model = fr.poisson("y ~ x", data, weights="w")
    fit, named = model.fit(), model.fit(cov_type="HC1")
    assert_allclose(fit.bse, named.bse)
    # The contrast of two means has the shares 1 / (size² · mean) in the rows of each.
    groups = data.groupby("x")["y"]
    shares = 1 / (groups.transform("size") ** 2 * groups.transform("mean"))
    df = shares.sum() ** 2 / (shares**2).sum() - 1.5
    assert_allclose(fit.pvalues["x"], 2 * stats.t.sf(abs(fit.tvalues["x"]), df))
    assert_allclose(fit.conf_int().iloc[0], named.conf_int().iloc[0], rtol=1e-4)
    fit.save(tmp_path / "fit.json")
    assert_allclose(fr.load(tmp_path / "fit.json").pvalues, fit.pvalues)


def test_many_weighted_rows_keep_the_tests_of_hc1():
    model = WEIGHTED["logit"](weights="w")
    pd.testing.assert_frame_equal(model.fit().tidy(), model.fit(cov_type="HC1").tidy())
