"""poisson, probit and negativebinomial against statsmodels' namesakes, and on awkward input."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from inference_cases import close, hie
from scipy import stats

import formreg as fr

TERMS = "health + diseases + deductible"
RESPONSES = {"poisson": "visits", "probit": "seen", "negativebinomial": "visits"}
MEMBERS = [
    "params",
    "bse",
    "tvalues",
    "pvalues",
    "llf",
    "llnull",
    "llr",
    "llr_pvalue",
    "prsquared",
    "aic",
    "bic",
    "df_model",
    "df_resid",
    "nobs",
]

each_model = pytest.mark.parametrize("model", RESPONSES)
overdispersed = pytest.mark.filterwarnings("ignore:Overdispersion")


def peer_fit(model, formula, data, offsets, **options):
    peer = getattr(smf, model)(formula, data, **offsets)
    return peer.fit(peer.fit(disp=0, maxiter=500).params, "newton", disp=0, tol=1e-11, **options)


@each_model
@overdispersed
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_the_numbers_are_statsmodels(model, cov_type):
    data, formula = hie(), f"{RESPONSES[model]} ~ {TERMS}"
    offsets = {"offset": data["shift"]} if model == "probit" else {"exposure": data["years"]}
    fit = getattr(fr, model)(formula, data, **offsets).fit(cov_type=cov_type)
    peer = peer_fit(model, formula, data, offsets, cov_type=cov_type)
    # statsmodels' own null model stops short of the optimum.
    peer.set_null_options(peer_fit(model, f"{RESPONSES[model]} ~ 1", data, offsets).llf)
    assert list(fit.params.index) == list(peer.params.index)
    for member in MEMBERS:
        close(getattr(fit, member), getattr(peer, member))
    close(fit.conf_int(), peer.conf_int())
    close(fit.predict(), peer.predict())


@each_model
def test_clusters_have_rs_factor_as_for_logit(model):
    data, formula = hie(), f"{RESPONSES[model]} ~ {TERMS}"
    fit = getattr(fr, model)(formula, data).fit(cov_type="CR1", groups="site")
    plain = {"groups": data["site"], "use_correction": False}
    peer = peer_fit(model, formula, data, {}, cov_type="cluster", cov_kwds=plain)
    close(fit.cov_params(), peer.cov_params() * 23 / 22)


@each_model
@overdispersed
def test_a_year_cubed_and_millions_give_the_fit_in_friendly_units(model):
    data = hie().assign(year=lambda d: 2000 + d["site"], size=lambda d: 1e7 * d["diseases"])
    awkward, friendly = (
        getattr(fr, model)(f"{RESPONSES[model]} ~ {terms}", data).fit()
        for terms in ("size + year + I(year**2) + I(year**3)", "diseases + poly(site, 3)")
    )
    close(awkward.predict(), friendly.predict())
    close(awkward.tvalues["size"], friendly.tvalues["diseases"])


@each_model
@overdispersed
def test_a_level_of_zeros_is_separated(model):
    data, build, name = hie(), getattr(fr, model), RESPONSES[model]
    data[name] = data[name].where(data["health"] != "poor", 0)
    with pytest.warns(fr.SeparationWarning, match=r"'health\[T.poor\]'"):
        fit = build(f"{name} ~ {TERMS}", data).fit()
    others = build(f"{name} ~ {TERMS}", data[data["health"] != "poor"]).fit()
    assert not fit.converged and np.isnan(fit.bse["health[T.poor]"])
    close(fit.tidy().drop(3)[["estimate", "std_error"]], others.tidy()[["estimate", "std_error"]])


def test_a_poisson_model_of_an_event_gives_risk_ratios():
    data = hie()
    fit = fr.poisson("seen ~ deductible", data).fit(cov_type="HC1")
    risks = data.groupby("deductible")["seen"].mean().to_numpy()
    close(fit.tidy(exponentiate=True)["estimate"], [risks[0], risks[1] / risks[0]])
    assert "risk ratios" in str(fit.summary())
    assert "Risk ratios" in str(fr.summary_col([fit], exponentiate=True))


def test_overdispersion_is_measured_unless_the_errors_allow_for_it():
    data, model = hie(), fr.poisson("visits ~ 1", hie())
    mean, variance = data["visits"].agg(["mean", "var"])
    advice = f"dispersion is {variance / mean:.2f}.*quasipoisson.*negative_binomial"
    with pytest.warns(fr.DataWarning, match=advice):
        model.fit()
    seen, expected = (data["visits"] == 0).sum(), len(data) * np.exp(-mean)
    reading = model.fit(cov_type="HC1").diagnostics().loc["Zeros", "reading"]
    assert f"{seen} zeros, and the model expects {expected:.1f}. That is too many" in reading


@pytest.mark.parametrize("response", ["seen", "I(0 * seen + 3)"])
def test_counts_with_no_overdispersion_give_the_poisson_limit(response):
    with pytest.warns(fr.DataWarning, match='that of family="poisson"'):
        fit = fr.negativebinomial(f"{response} ~ diseases", hie()).fit()
    limit = fr.poisson(f"{response} ~ diseases", hie()).fit()
    assert fit.converged and fit.theta == np.inf
    close(fit.params, [*limit.params, 0], atol=1e-12)
    close([*fit.bse, fit.llf, fit.llnull], [*limit.bse, np.nan, limit.llf, limit.llnull])


@pytest.mark.parametrize(("alpha", "size"), [(1e-5, 1e6), (200, 50), (5, 1e8), (0.5, 1e12)])
def test_extreme_alphas_and_counts_are_recovered(alpha, size):
    random = np.random.default_rng(0)
    x = random.normal(size=2000)
    y = random.poisson(random.gamma(1 / alpha, alpha, 2000) * size * np.exp(0.3 * x))
    fit = fr.negativebinomial("y ~ x", pd.DataFrame({"x": x, "y": y})).fit()
    assert fit.converged and len(fit.history) < 10
    assert (np.abs(fit.params - [np.log(size), 0.3, alpha]) < 4 * fit.bse).all()


def test_anova_lm_estimates_alpha_anew_and_anova_holds_it():
    small, large = (fr.negativebinomial(f"visits ~ {t}", hie()).fit() for t in ("1", "diseases"))
    close(fr.anova_lm(small, large)["chi2"].iloc[1], 2 * (large.llf - small.llf))
    theta, y = large.theta, hie()["visits"]
    held = stats.nbinom.logpmf(y, theta, theta / (theta + y.mean())).sum()
    close(large.anova()["chi2"], 2 * (large.llf - held))


@overdispersed
@pytest.mark.parametrize("model", [fr.poisson, fr.negativebinomial])
def test_counts_that_are_not_whole_have_no_likelihood(model):
    fit = model("I(visits * 1.5) ~ health", hie()).fit()
    close(fit.predict(), 1.5 * hie().groupby("health")["visits"].transform("mean"))
    assert np.isnan([fit.llf, fit.aic, fit.metrics["cross_entropy"]]).all()
    assert "no likelihood" in str(fit.summary())


@pytest.mark.parametrize("model", [fr.poisson, fr.negativebinomial])
def test_negative_counts_and_exposures_of_zero_are_counted(model):
    data = hie()
    with pytest.raises(fr.DataError, match=f"{(data['visits'] == 0).sum()} rows.*gaussian"):
        model("I(visits - 1) ~ health", data).fit()
    with pytest.raises(fr.DataError, match=f"positive.*{(data['shift'] == 0).sum()} rows"):
        model("visits ~ health", data, exposure="shift").fit()
