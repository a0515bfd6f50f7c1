"""Each script runs under `statsmodels.formula.api` and under formreg, and yields the same."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api
from matplotlib.figure import Figure
from model_table import rows
from statsmodels.graphics.regressionplots import influence_plot, plot_leverage_resid2
from statsmodels.stats.diagnostic import acorr_breusch_godfrey

import formreg

DATA = rows().assign(
    yes=lambda d: 1 * (d["answer"] == "yes"),
    grade=lambda d: d["colour"].map({"blue": 0, "green": 1, "red": 2}),
    flag=lambda d: 1 * d["flag"],
    x=lambda d: d["x"] / 10,
)
NEW = DATA.iloc[:7]
TERMS = "x + u + flag + copies"
SCRIPTS = []


def script(*cases):
    def enter(function):
        SCRIPTS.extend(
            pytest.param(function, case, id="-".join([function.__name__, *map(str, case)]))
            for case in cases or [()]
        )

    return enter


def tight(model, **options):
    return model.fit(tol=1e-12, **options)


def glm_of(smf, name):
    families, links = sm.families, sm.families.links
    arrays = {key: DATA[key].to_numpy() for key in ("copies", "w", "u")}
    response, family, options = {
        "gamma": ("cost", families.Gamma(links.Log()), {"var_weights": arrays["w"]}),
        "counts": ("count", families.Poisson(), {"freq_weights": arrays["copies"]}),
        "rates": ("count", families.Poisson(), {"exposure": arrays["w"]}),
        "cloglog": ("yes", families.Binomial(links.CLogLog()), {}),
        "trials": ("count + copies", families.Binomial(), {}),
        "gaussian": ("amount", None, {}),
    }[name]
    options |= {"family": family} if family else {}
    usual = {"cov_type": "nonrobust"} if name == "rates" else {}  # these are overdispersed
    return tight(smf.glm(f"{response} ~ x + u + flag", DATA, **options), **usual)


@script(*zip(["gamma", "counts", "rates", "cloglog", "trials", "gaussian"]))
def glm_members(smf, name):
    fit = glm_of(smf, name)
    yield from (fit.params, fit.bse, fit.mu, fit.bic_llf, fit.bic_deviance)
    # For successes and failures, statsmodels multiplies these by the trials squared.
    yield fit.resid_working / (1 if smf is formreg else fit.model.n_trials**2)
    yield from (fit.model.freq_weights, fit.model.var_weights, fit.normalized_cov_params)
    for family in (fit.family, fit.model.family):
        linear = family.link(fit.mu)
        yield from (linear, family.link.inverse(linear), family.link.deriv(fit.mu))
        yield from (family.fitted(linear), family.predict(fit.mu))
        if name != "trials":  # statsmodels leaves the trials in the object when it fits
            yield from (family.variance(fit.mu), family.weights(fit.mu))
    yield fit.predict(which="linear")
    yield fit.wald_test_terms(scalar=True).statistic


@script(("cloglog",), ("trials",), ("rates",), ("gamma",))
def pseudo_rsquared(smf, name):
    fit = glm_of(smf, name)
    yield from (fit.pseudo_rsquared(), fit.pseudo_rsquared("mcf"))


@script()
def prediction_at_the_means(smf):
    fit = glm_of(smf, "cloglog")
    yield fit.predict(DATA[["x", "u", "flag"]].mean())
    yield fit.predict(fit.model.exog.mean(axis=0), transform=False)
    yield fit.predict(NEW, which="linear")
    yield glm_of(smf, "rates").predict(NEW, exposure=NEW["w"], which="linear")


def discrete(smf, name, **options):
    response = {"poisson": "count", "negativebinomial": "claims", "mnlogit": "grade"}
    model = getattr(smf, name)(f"{response.get(name, 'yes')} ~ {TERMS}", DATA)
    if name == "negativebinomial" and smf is not formreg:  # BFGS stops early
        options["start_params"] = model.fit(disp=0).params
    return model.fit(disp=0, method="newton", **options)


MARGINS = [
    *({"at": at} for at in ("overall", "mean", "median", "zero")),
    *({"method": method} for method in ("eyex", "dyex", "eydx")),
    {"at": "mean", "atexog": {1: 4.0, 3: 1}},
    {"dummy": True},
    {"dummy": True, "count": True, "at": "mean"},
    {"dummy": True, "method": "eydx"},
    {"count": True},
]


@script(("logit",), ("probit",), ("poisson",))
def margins(smf, name):
    fit = discrete(smf, name)
    for options in MARGINS:
        effects = fit.get_margeff(**options)
        yield from (effects.summary_frame(alpha=0.1), effects.margeff, effects.conf_int())
        assert "flag" in str(effects.summary())
    yield fit.get_margeff(at="all").margeff
    yield fit.get_margeff(atexog=fit.model.exog[:3]).summary_frame()
    yield discrete(smf, name, cov_type="HC0").get_margeff().margeff_cov


@script(("mnlogit",), ("negativebinomial",), ("glm",))
def other_margins(smf, name):
    fit = glm_of(smf, "cloglog") if name == "glm" else discrete(smf, name)
    for options in ({}, {"at": "mean"}, {"method": "eydx"}):
        effects = fit.get_margeff(**options)
        yield from (effects.margeff, effects.margeff_se, effects.summary_frame())


@script(("logit",), ("probit",), ("poisson",))
def discrete_members(smf, name):
    fit = discrete(smf, name)
    yield fit.model.cdf(fit.fittedvalues)
    yield from (fit.mle_retvals["converged"], fit.mle_retvals["fopt"])
    yield from (fit.predict(NEW, which="linear"), fit.predict(NEW, which="mean"))
    yield from (fit.summary2().tables[1], fit.wald_test_terms(scalar=True).table)
    if name != "poisson":
        yield from (fit.model.pdf(fit.fittedvalues), fit.resid_dev)


@script(("ols",), ("wls",))
def least_squares(smf, name):
    options = {"weights": DATA["w"]} if name == "wls" else {}
    fit = getattr(smf, name)("amount ~ x * g + u", DATA, **options).fit()
    small = getattr(smf, name)("amount ~ x", DATA, **options).fit()
    yield from (fit.HC0_se, fit.HC1_se, fit.HC2_se, fit.HC3_se, fit.normalized_cov_params)
    yield from (fit.compare_f_test(small), fit.compare_lr_test(small))
    yield from (fit.k_constant, fit.model.weights, fit.condition_number, fit.eigenvals)
    yield from (fit.centered_tss, fit.uncentered_tss, fit.mse_total, fit.wresid, fit.resid_pearson)
    yield fit.wald_test_terms(scalar=True).summary_frame()
    yield fit.wald_test_terms(skip_single=True, combine_terms=["g"], scalar=True).table
    yield fit.summary2(alpha=0.1).tables[1]
    yield [smf.ols(f"amount ~ 0 + {term}", DATA).fit().k_constant for term in "xg"]


@script(*zip(["bonf", "sidak", "holm", "holm-sidak", "simes-hochberg", "fdr_bh", "fdr_by"]))
def outliers(smf, method):
    fit = smf.ols("I(amount**3) ~ x + g", DATA).fit()
    yield fit.outlier_test(method)
    yield fit.outlier_test(method, order=True, cutoff=0.5)


@script(("ols", "amount"), ("logit", "yes"), ("glm", "cost"), ("poisson", "count"))
def labelled_data(smf, name, response):
    data = getattr(smf, name)(f"{response} ~ x + g", DATA.assign(x=DATA["x"].shift())).data
    yield from (data.row_labels, data.orig_endog, data.orig_exog)


@script()
def functions_that_take_a_fit(smf):
    fit = smf.ols("amount ~ x + g", DATA).fit()
    yield from (fit.get_influence().resid, acorr_breusch_godfrey(fit, nlags=3)[:4])
    first, second = Figure().subplots(2)
    influence_plot(fit, ax=first)
    plot_leverage_resid2(fit, ax=second)
    yield from (first.collections[0].get_offsets(), first.collections[0].get_sizes())
    yield second.lines[0].get_xydata()
    yield [int(text.get_text()) for ax in (first, second) for text in ax.texts]


@script()
def callers_function(smf):
    def hinge(x, knee):
        return np.maximum(x - knee, 0)

    fit = smf.ols("amount ~ x + hinge(x, 5)", DATA).fit()
    yield from (fit.params, fit.predict(NEW))


@pytest.mark.parametrize(("run", "case"), SCRIPTS)
@pytest.mark.filterwarnings("ignore:Overdispersion", "ignore::FutureWarning")
def test_a_script_gives_the_same_under_both_imports(run, case):
    with warnings.catch_warnings(action="ignore"):
        expected = list(run(statsmodels.formula.api, *case))
    for at, (ours, theirs) in enumerate(zip(run(formreg, *case), expected, strict=True)):
        if isinstance(theirs, pd.DataFrame):
            assert list(ours.columns) == list(theirs.columns)
        if isinstance(theirs, pd.DataFrame) or all(
            isinstance(v, pd.Series) for v in (ours, theirs)
        ):
            assert list(ours.index) == list(theirs.index)
        ours, theirs = (np.squeeze(np.asarray(v, float)) for v in (ours, theirs))
        np.testing.assert_allclose(ours, theirs, 1e-5, 1e-8, err_msg=f"Value {at}")


def test_random_effects_are_statsmodels():
    data = DATA.assign(team=np.arange(len(DATA)) % 20)
    data["amount"] += np.sin(data["team"]) * 2
    ours = formreg.mixedlm("amount ~ x", data, groups=data["team"]).fit()
    with warnings.catch_warnings(action="ignore"):
        model = statsmodels.formula.api.mixedlm("amount ~ x", data, groups=data["team"])
        theirs = model.fit(gtol=1e-9)
    pd.testing.assert_frame_equal(
        pd.DataFrame(ours.random_effects), pd.DataFrame(theirs.random_effects), rtol=1e-4
    )
    # statsmodels inverts the Hessian of the variances too, where lme4 takes them as known.
    pd.testing.assert_series_equal(ours.bse_fe, theirs.bse_fe, rtol=1e-2)


@pytest.mark.parametrize("name", ["quantreg", "rlm"])
def test_the_tables_of_robust_fits_are_statsmodels(name):
    data = sm.datasets.engel.load_pandas().data
    ours, theirs = (
        getattr(smf, name)("foodexp ~ income", data).fit(
            **{"vcov": "robust"} if name == "quantreg" else {}
        )
        for smf in (formreg, statsmodels.formula.api)
    )
    pd.testing.assert_frame_equal(ours.summary2().tables[1], theirs.summary2().tables[1])
    tests = (fit.wald_test_terms(scalar=True).statistic for fit in (ours, theirs))
    np.testing.assert_allclose(*tests, 1e-5)
