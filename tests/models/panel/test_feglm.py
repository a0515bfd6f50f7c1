"""feglm against glm with dummies, and where some rows can be fitted perfectly."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from inference_cases import close
from panels import fitted_rows, panel

import formreg as fr

DATA = panel(40, 6, years=8)
FAMILIES = [
    ("count", "poisson", None),
    ("count", "quasipoisson", None),
    ("flag", "binomial", None),
    ("flag", "binomial", "probit"),
    ("cost", "gamma", "log"),
    ("cost", "gamma", None),
    ("y", "gaussian", None),
    ("count", sm.families.NegativeBinomial(alpha=0.5), None),
]


def facts(fit):
    return {row[0]: row[1] for row in fit.summary().tables[0].data}


@pytest.mark.parametrize(("response", "family", "link"), FAMILIES)
def test_it_is_the_fit_with_dummies(response, family, link):
    data = DATA.assign(shift=DATA["u"] / 500)
    options = {"link": link, "weights": "copies", "offset": "shift"}
    fit = fr.feglm(f"{response} ~ x + g | worker + firm", data, family, **options)
    fit = fit.fit(cov_type="HC1", bias_correction=False)
    rows, names = fitted_rows(fit, data), fit.params.index
    peer = fr.glm(f"{response} ~ x + g + C(worker) + C(firm)", rows, family, **options)
    peer = peer.fit(cov_type="HC1")
    assert fit.converged
    close(fit.params, peer.params[names], 1e-6)
    for member in [
        "deviance",
        "null_deviance",
        "scale",
        "llf",
        "aic",
        "df_resid",
        "fittedvalues",
        "metrics",
    ]:
        close(getattr(fit, member), getattr(peer, member), 1e-6, 1e-7)
    close(fit.predict(rows), peer.fittedvalues, 1e-6, 1e-7)
    for kind in ("HC1", "HC3", "CR1"):
        groups = "year" if kind == "CR1" else None
        found, expected = (f.get_robustcov_results(kind, groups=groups) for f in (fit, peer))
        close(found.bse, expected.bse[names], 1e-6)


def test_term_tests_refit_the_effects():
    fit = fr.feglm("count ~ x + g | worker + firm", DATA, "poisson").fit()
    rows, family = fitted_rows(fit, DATA), sm.families.Poisson()
    full, *others = (
        smf.glm(f"count ~ {terms} + C(worker) + C(firm)", rows, family=family).fit()
        for terms in ("x + g", "x", "g")
    )
    close(fit.bse, full.bse[fit.params.index], 1e-5)
    close(fit.anova()["chi2"], [other.deviance - full.deviance for other in others])


def test_levels_with_one_outcome_go_and_are_counted():
    data = DATA.assign(flag=DATA["flag"].mask(DATA["worker"] == 1, 1).mask(DATA["worker"] == 2, 0))
    fit = fr.feglm("flag ~ x | worker", data, "binomial").fit()
    varied = data.groupby("worker")["flag"].transform("nunique") > 1
    assert list(fit.fittedvalues.index) == list(data.index[varied])
    assert facts(fit)["Perfect fits dropped"] == str((~varied).sum())


@pytest.mark.parametrize("term", ["s", "I(s + x)", "I(s + worker)", "I(1e6 * s * w)"])
def test_separation_by_a_predictor_drops_the_rows(term):
    data = DATA.assign(s=1.0 * (DATA["count"] == 0) * (DATA["year"] < 2005))
    with pytest.warns(fr.CollinearityWarning, match="Aliased.*a column that separates"):
        fit = fr.feglm(f"count ~ x + {term} | worker + firm", data, "poisson").fit()
    others = fr.feglm("count ~ x | worker + firm", data[data["s"] == 0], "poisson").fit()
    assert fit.converged and fit.aliased == [term]
    assert facts(fit)["Perfect fits dropped"] == str(len(data) - others.nobs)
    close([fit.params["x"], fit.bse["x"]], [others.params["x"], others.bse["x"]])


def test_separation_by_two_factors_together_drops_the_rows():
    # The only rows that link two sets of workers and firms have counts of zero.
    data = DATA.assign(firm=DATA["firm"] + 100 * (DATA["worker"] % 2))
    links = data[data["worker"] == 2].head(2).assign(firm=[101, 102], count=0)
    fit, plain = (
        fr.feglm("count ~ x | worker + firm", rows, "poisson").fit()
        for rows in (pd.concat([data, links], ignore_index=True), data)
    )
    assert fit.converged and fit.nobs == plain.nobs
    close(fit.tidy().iloc[:, 1:], plain.tidy().iloc[:, 1:])


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_the_units_of_the_response_change_no_slope(unit):
    fit, plain = (
        fr.feglm(f"I(count * {k}) ~ x | worker + firm", DATA, "poisson").fit(cov_type="HC1")
        for k in (unit, 1)
    )
    close(fit.tidy().iloc[:, 1:], plain.tidy().iloc[:, 1:])


def test_chunks_give_the_same_fit():
    data = DATA.assign(count=DATA["count"] * (DATA["worker"] > 2))
    fit, expected = (
        fr.feglm("count ~ x | worker + firm", source, "poisson", exposure="w").fit(cov_type="HC1")
        for source in (lambda: (data[at : at + 90] for at in range(0, 300, 90)), data)
    )
    close(fit.tidy().iloc[:, 1:], expected.tidy().iloc[:, 1:])
    assert facts(fit) == facts(expected)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_complete_separation_is_named(link):
    with pytest.raises(fr.DataError, match="a predictor separates"):
        fr.feglm("I(x > 0) ~ x | worker", DATA, "binomial", link=link).fit()


@pytest.mark.parametrize(
    ("response", "family", "link"), [("count", "poisson", "identity"), ("flag", "binomial", "log")]
)
def test_a_fit_that_ends_on_the_boundary_is_refused(response, family, link):
    with pytest.raises(fr.DataError, match="ends on the boundary"):
        fr.feglm(f"{response} ~ x | worker", DATA, family, link=link).fit()


def test_flows_that_span_many_powers_of_ten_solve_the_score_equations():
    random = np.random.default_rng(0)
    sizes = random.normal(0, 6, 40)[DATA["worker"]] + random.normal(0, 6, 6)[DATA["firm"]]
    data = DATA.assign(flow=DATA["count"] * np.exp(15 + sizes))
    fit = fr.feglm("flow ~ x | worker + firm", data, "poisson").fit(cov_type="HC1")
    assert fit.converged
    for factor in (data["worker"], data["firm"]):
        close(fit.fittedvalues.groupby(factor).sum(), data["flow"].groupby(factor).sum())
    close(fit.fittedvalues @ data["x"], data["flow"] @ data["x"])


def test_what_it_cannot_fit_is_refused():
    with pytest.raises(fr.FormulaError, match="Only feols has instruments"):
        fr.feglm("count ~ x | firm | d ~ z", DATA, "poisson")
    with pytest.raises(fr.FormregError, match="does not estimate alpha"):
        fr.feglm("count ~ x | firm", DATA, "negative_binomial")
    with pytest.raises(fr.DataError, match="zero or more"):
        fr.feglm("y ~ x | firm", DATA, "poisson").fit()


def test_tol_changes_no_answer():
    model = fr.feglm("count ~ x | firm", DATA, "poisson")
    pd.testing.assert_frame_equal(model.fit(tol=0.1).tidy(), model.fit().tidy(), check_exact=True)
