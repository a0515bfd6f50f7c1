"""`get_margeff` keeps the offset and the fit's degrees of freedom, and no option is swallowed."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from every_model import quietly
from model_table import rows
from scipy import stats

import formreg as fr

pytestmark = pytest.mark.filterwarnings("ignore:Overdispersion")
DATA = rows().assign(shift=lambda d: np.log(d["w"]), event=lambda d: 1 * d["answer"].eq("yes"))
MODELS = {
    "logit": (fr.logit, "event", {}),
    "probit": (fr.probit, "event", {}),
    "poisson": (fr.poisson, "count", {}),
    "negativebinomial": (fr.negativebinomial, "claims", {}),
    "glm": (fr.glm, "cost", {"family": "gamma", "link": "log"}),
}
MIDDLES = {"mean": np.mean, "median": np.median, "zero": np.mean}


def fitted(name, **options):
    build, response, own = MODELS[name]
    return quietly(build(f"{response} ~ u", DATA, **own, **options).fit)


@pytest.mark.parametrize("at", ["overall", "all", *MIDDLES])
@pytest.mark.parametrize("name", MODELS)
def test_effects_are_the_slopes_of_the_predictions(name, at):
    fit, points = fitted(name, offset="shift"), DATA[["u", "shift"]]
    if at in MIDDLES:
        points = points[:1].assign(**{key: MIDDLES[at](own) for key, own in points.items()})
        points["u"] *= at != "zero"
    up, down = (fit.predict(points.assign(u=points["u"] + step)) for step in (1e-5, -1e-5))
    slopes = (up - down) / 2e-5
    expected = slopes if at == "all" else slopes.mean()
    np.testing.assert_allclose(fit.get_margeff(at).margeff.ravel(), expected, rtol=1e-6)


@pytest.mark.parametrize("name", ["poisson", "negativebinomial", "glm"])
def test_an_exposure_gives_the_average_effect_and_its_error(name):
    fit = fitted(name, exposure="w")
    found, expected = fit.get_margeff(), fit.marginal_effects()
    np.testing.assert_allclose(found.margeff, expected["estimate"], rtol=1e-6)
    np.testing.assert_allclose(found.margeff_se, expected["std_error"], rtol=1e-6)


def test_a_dummy_and_given_points_keep_the_offset():
    fit = fr.poisson("count ~ I(1 * flag)", DATA, exposure="w").fit()
    change = fit.predict(DATA.assign(flag=True)) - fit.predict(DATA.assign(flag=False))
    assert fit.get_margeff(dummy=True).margeff[0] == pytest.approx(change.mean())
    slope = fit.params.iloc[1] * np.exp(fit.params.sum() + DATA["shift"].mean())
    assert fit.get_margeff(atexog=[1, 1]).margeff[0] == pytest.approx(slope)


def test_few_clusters_keep_their_degrees_of_freedom():
    fit = fr.poisson("count ~ u", DATA).fit(cov_type="CR2", groups="ward")
    found, df = fit.get_margeff(), fit.marginal_effects()["df"]
    np.testing.assert_allclose(found.pvalues, 2 * stats.t.sf(abs(found.tvalues), df), rtol=1e-5)
    assert "P>|t|" in str(found.summary())


def test_options_that_would_be_ignored_are_refused():
    with pytest.raises(fr.FormregError, match="eql"):
        fr.glm("cost ~ u", DATA, sm.families.Tweedie(var_power=1.5, eql=True))
    altered = sm.families.Poisson()
    altered.variance = sm.families.varfuncs.mu_squared
    with pytest.raises(fr.FormregError, match="variance function"):
        fr.glm("cost ~ u", DATA, altered)
    with pytest.raises(fr.FormregError, match="atexog"):
        fitted("logit").get_margeff("zero", atexog={1: 2})
    with pytest.raises(fr.FormregError, match="contradicts"):
        fitted("logit").predict(linear=True, which="mean")


def test_the_listed_differences_from_statsmodels():
    binomial = sm.families.Binomial()
    ours, theirs = (m.glm("answer ~ u", DATA, family=binomial).fit() for m in (fr, smf))
    np.testing.assert_allclose(ours.params, -theirs.params, rtol=1e-6)
    ours = fr.glm("answer ~ u", DATA, binomial, event="no").fit()
    np.testing.assert_allclose(ours.params, theirs.params, rtol=1e-6)

    ours, theirs = (
        m.poisson("count ~ u", DATA, exposure=DATA["u"] + 9).fit(disp=0) for m in (fr, smf)
    )
    np.testing.assert_allclose(
        ours.fittedvalues, theirs.fittedvalues + np.log(DATA["u"] + 9), rtol=1e-6
    )
    np.testing.assert_allclose(ours.get_prediction().predicted, theirs.predict(), rtol=1e-6)
    rates = ours.get_prediction(DATA, exposure=1).predicted
    np.testing.assert_allclose(rates, theirs.get_prediction().predicted, rtol=1e-6)

    data = DATA.assign(lost=DATA["copies"] + 1)
    ours, theirs = (
        m.glm("count + lost ~ u", data, family=binomial).fit(scale="X2") for m in (fr, smf)
    )
    np.testing.assert_allclose(
        ours.resid_response * ours.model.n_trials, theirs.resid_response, atol=1e-7
    )
    assert ours.scale == pytest.approx(theirs.pearson_chi2 / theirs.df_resid)

    ours, theirs = (m.glm("amount ~ u", DATA, freq_weights=DATA["copies"]).fit() for m in (fr, smf))
    assert (ours.nobs, len(ours.resid)) == (DATA["copies"].sum(), theirs.nobs)
