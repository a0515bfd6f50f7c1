"""glm against R's stored answers, which glm_answers.R makes, and on awkward input."""

import json
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from inference_cases import close, hie
from scipy import optimize, stats

import formreg as fr
from formreg.families import FAMILIES
from formreg.numerics.newton.boundary import STEPS_BEFORE_BARRIER

R = json.loads((Path(__file__).parent / "glm_answers.json").read_text())
MODELS = [name for name in R if name.partition("-")[0] in FAMILIES]
TERMS = "health + diseases + deductible"

QUICK = ("binomial-log", "poisson-log", "gamma-inverse", "tweedie-log", "negative_binomial-log")

pytestmark = pytest.mark.filterwarnings("ignore:Overdispersion")
each_model = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in MODELS]
)
each_weighting = pytest.mark.parametrize("variant", ["plain", "weights"])


@cache
def fit_of(name, variant):
    (family, link), response = name.split("-"), R[name]["response"]
    counted = link == "log" and "binomial" not in family.split("quasi")
    offset = "np.log(years)" if counted else f"shift / {100 if link == 'inverse_squared' else 10}"
    options = {"link": link, "power": 1.5 if family == "tweedie" else None}
    weights = "w" if variant == "weights" else None
    formula = f"{response} ~ {TERMS} + offset({offset})"
    return fr.glm(formula, hie(), family, weights=weights, **options).fit(cov_type="nonrobust")


@each_model
@each_weighting
def test_estimates_deviances_and_residuals(name, variant):
    fit, expected = fit_of(name, variant), R[name][variant]
    for member in ("params", "pvalues", "scale", "deviance", "null_deviance", "pearson_chi2"):
        close(getattr(fit, member), expected[member])
    for member in ("resid_deviance", "resid_pearson"):
        close(getattr(fit, member).iloc[:5], expected[member])
    for member in ("theta", "llf", "aic"):
        if expected[member] is not None:
            close(getattr(fit, member), expected[member])


@each_model
@each_weighting
def test_influence(name, variant):
    found, expected = fit_of(name, variant).get_influence().summary_frame()[:5], R[name][variant]
    close(found["hat_diag"], expected["hat"])
    close(found["student_resid"], expected["student"])
    close(found["cooks_d"], expected["cooks"])


@each_model
@each_weighting
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster"])
def test_standard_errors(name, variant, cov_type):
    groups = "site" if cov_type == "cluster" else None
    fit = fit_of(name, variant).get_robustcov_results(
        cov_type.replace("cluster", "CR1"), groups=groups
    )
    close(fit.bse, R[name][variant]["errors"][cov_type])


@each_model
@each_weighting
def test_predictions_term_tests_and_effects(name, variant):
    fit, expected = fit_of(name, variant), R[name][variant]
    prediction = fit.get_prediction(hie().iloc[[2, 49, 399]])
    close(prediction.predicted_mean, expected["predicted"])
    close(prediction.se_mean, expected["se"])
    tests = fit.anova().iloc[:3]
    close(tests["F" if "F" in tests else "chi2"], expected["anova"])
    close(tests.iloc[:, -1], expected["anova_p"])
    effects = fit.marginal_effects().set_index("term")
    for term, values in expected["effects"].items():
        close(effects.loc[term, ["estimate", "std_error"]], values)


@pytest.mark.parametrize("factor", [1e-9, 1e12])
def test_the_units_of_the_response_change_only_the_intercept(factor):
    data = hie()
    fit, scaled = (fr.glm(f"I(visits * {k}) ~ {TERMS}", data, "poisson").fit() for k in (1, factor))
    assert scaled.converged
    close(scaled.params - fit.params, np.log(factor) * np.eye(6)[0], 1e-9, 1e-9)


def test_a_level_whose_counts_are_all_zero_is_separated():
    data = hie().assign(visits=lambda d: d["visits"].where(d["health"] != "poor", 0))
    with pytest.warns(fr.SeparationWarning, match=r"'health\[T.poor\]'"):
        fit = fr.glm(f"visits ~ {TERMS}", data, "poisson").fit()
    others = fr.glm(f"visits ~ {TERMS}", data[data["health"] != "poor"], "poisson").fit()
    assert not fit.converged and np.isnan(fit.bse["health[T.poor]"])
    close(fit.tidy().drop(3)[["estimate", "std_error"]], others.tidy()[["estimate", "std_error"]])


def test_negative_counts_are_counted():
    with pytest.raises(fr.DataError, match=f"{(hie()['visits'] == 0).sum()} rows.*zero or more"):
        fr.glm("I(visits - 1) ~ health", hie(), "poisson").fit()


@pytest.mark.parametrize("link", FAMILIES["gamma"].links)
@pytest.mark.parametrize("factor", [1e-11, 1e9])
def test_the_units_of_a_cost_change_no_test_and_no_step(link, factor):
    fit, scaled = (
        fr.glm(f"I(cost * {k}) ~ {TERMS}", hie(), "gamma", link=link).fit() for k in (1, factor)
    )
    assert scaled.converged and len(scaled.history) == len(fit.history) < STEPS_BEFORE_BARRIER
    close(scaled.tvalues[1:], fit.tvalues[1:], 1e-9)
    close(scaled.anova()["F"], fit.anova()["F"], 1e-9)


def constrained_minimum(model, loss, sign):
    """SciPy's minimum of the loss of the linear predictor, when that must have this sign."""
    x, y = model.exog / model.exog.max(axis=0), model.endog
    valid = optimize.LinearConstraint(sign * x, 1e-12)
    options = {"method": "SLSQP", "constraints": valid, "options": {"ftol": 1e-14, "maxiter": 500}}
    with np.errstate(all="ignore"):
        found = optimize.minimize(
            lambda b: loss(x @ b, y).mean(), sign * np.eye(len(x.T))[0], **options
        )
    return found.fun * len(y)


def risk_loss(linear, y):
    return -stats.bernoulli.logpmf(y, np.exp(np.minimum(linear, -1e-12)))


def count_loss(linear, y):
    return -stats.poisson.logpmf(y, np.maximum(linear, 1e-12))


def with_an_empty_level():
    return hie().assign(visits=lambda d: d["visits"].where(d["health"] != "poor", 0))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("response", "family", "link", "loss", "sign"),
    [("seen", "binomial", "log", risk_loss, -1), ("visits", "poisson", "identity", count_loss, 1)],
)
def test_an_optimum_on_the_boundary_is_reached_and_named(response, family, link, loss, sign):
    model = partial(fr.glm, data=with_an_empty_level(), family=family, link=link)
    with pytest.warns(fr.ConvergenceWarning, match="on the boundary: the mean of 1 row"):
        fit = model(f"{response} ~ {TERMS}").fit(cov_type="nonrobust")
    least = constrained_minimum(fit.model, loss, sign)
    without = constrained_minimum(model(f"{response} ~ health + diseases"), loss, sign)
    assert fit.converged
    close(-fit.llf, least, 1e-8)
    with warnings.catch_warnings(action="ignore", category=fr.ConvergenceWarning):
        close(fit.anova().loc["deductible", "chi2"], 2 * (without - least), 1e-5)


@pytest.mark.slow
def test_alpha_is_estimated_on_a_boundary_too():
    data = with_an_empty_level()
    with pytest.warns(fr.ConvergenceWarning, match="on the boundary: the mean of 10 rows"):
        fit = fr.glm("visits ~ health", data, "negative_binomial", link="identity").fit()
    others = fr.negativebinomial("visits ~ health", data[data["health"] != "poor"]).fit()
    close([fit.theta, fit.llf], [others.theta, others.llf])


def test_maxiter_holds_on_the_way_to_a_boundary():
    with pytest.warns(fr.ConvergenceWarning, match="did not converge in 2 iterations"):
        assert not fr.glm(f"seen ~ {TERMS}", hie(), "binomial", link="log").fit(maxiter=2).converged


@pytest.mark.parametrize("link", ["inverse", "inverse_squared"])
def test_an_interval_that_reaches_zero_on_an_inverse_scale_has_no_upper_limit(link):
    fit = fr.glm("cost ~ diseases", hie(), "gamma", link=link).fit()
    edge = -0.999 * fit.params["Intercept"] / fit.params["diseases"]
    row = fit.get_prediction({"diseases": [edge]}).summary_frame().iloc[0]
    assert 0 < row["mean_ci_lower"] < row["mean"] < row["mean_ci_upper"] == np.inf


def test_columns_that_can_give_no_valid_mean_are_refused():
    with pytest.raises(fr.DataError, match=r"No start was found.*Add an intercept"):
        fr.glm("cost ~ 0 + center(diseases)", hie(), "gamma").fit()


@pytest.mark.parametrize(
    ("link", "response"), [("log", "np.exp(years)"), ("inverse", "I(1e9 / years)")]
)
def test_an_exact_fit_is_named(link, response):
    with pytest.warns(fr.DataWarning, match="The fit is exact"):
        fr.glm(f"{response} ~ years + diseases", hie(), "gamma", link=link).fit()


def test_a_cost_of_zero_is_counted_and_sent_to_tweedie():
    with pytest.raises(fr.DataError, match=f"{(hie()['visits'] == 0).sum()} rows.*tweedie"):
        fr.glm("visits ~ health", hie(), "gamma").fit()


@pytest.mark.parametrize(
    ("family", "options"),
    [
        (sm.families.Gamma(sm.families.links.Log()), {"family": "gamma", "link": "log"}),
        (sm.families.InverseGaussian(), {"family": "inverse_gaussian"}),
        (sm.families.Tweedie(var_power=1.2), {"family": "tweedie", "power": 1.2}),
    ],
)
def test_a_statsmodels_family_is_read(family, options):
    found, expected = (
        fr.glm("paid ~ health", hie(), **each).fit() for each in ({"family": family}, options)
    )
    close(found.params, expected.params, 0)


def test_a_statsmodels_family_fixes_alpha():
    family = sm.families.NegativeBinomial(alpha=2)
    fit, peer = (glm(f"visits ~ {TERMS}", hie(), family=family) for glm in (fr.glm, smf.glm))
    fit, peer = fit.fit(), peer.fit(tol=1e-13, tol_criterion="params")
    for member in ("params", "bse", "llf", "aic", "deviance", "null_deviance"):
        close(getattr(fit, member), getattr(peer, member))


# Poisson against negative binomial

RATES = f"visits ~ {TERMS} + offset(np.log(years))"


@each_weighting
@pytest.mark.parametrize(
    "wider", [fr.negativebinomial, partial(fr.glm, family="negative_binomial")]
)
def test_alpha_is_tested_by_the_likelihoods_of_glm_and_glm_nb(wider, variant):
    llf = [R[name][variant]["llf"] for name in ("poisson-log", "negative_binomial-log")]
    weights = "w" if variant == "weights" else None
    fits = [
        model(RATES, hie(), weights=weights).fit(cov_type="nonrobust")
        for model in (fr.poisson, wider)
    ]
    table = fr.anova_lm(*fits)
    close(table["llf"], llf)
    close(table.loc[1, ["df_diff", "chi2"]], [1, 2 * (llf[1] - llf[0])])
    close(fr.anova_lm(*fits[::-1])["chi2"], table["chi2"])


def test_only_the_step_that_adds_alpha_allows_for_the_boundary():
    data = hie()[:60].assign(visits=lambda d: d["visits"].clip(upper=4))
    small, large = (fr.poisson(f"visits ~ {terms}", data).fit() for terms in ("1", "shift"))
    wider = fr.negativebinomial("visits ~ shift", data).fit()
    chi2 = 2 * np.diff([small.llf, large.llf, wider.llf])
    close(fr.anova_lm(small, large, wider)["PR(>chi2)"][1:], stats.chi2.sf(chi2, 1) * [1, 0.5])
    close(fr.anova_lm(small, wider)["PR(>chi2)"][1], stats.chi2.sf(chi2.sum(), [1, 2]).mean())


def test_alpha_at_its_limit_has_a_p_value_of_a_half():
    with pytest.warns(fr.DataWarning, match='that of family="poisson"'):
        wider = fr.negativebinomial("seen ~ diseases", hie()).fit()
    table = fr.anova_lm(fr.poisson("seen ~ diseases", hie()).fit(), wider)
    close(table.loc[1, ["chi2", "PR(>chi2)"]], [0, 0.5], atol=1e-5)


@pytest.mark.parametrize(
    ("terms", "options", "scale", "message"),
    [
        ("diseases + health", {}, None, "Poisson fit .* is not nested"),
        ("shift", {}, None, "not nested"),
        ("diseases", {"subset": hie()["site"] > 0}, None, "different rows"),
        ("diseases", {"link": "sqrt"}, None, "one model, family and link"),
        ("diseases", {}, "X2", "one model, family and link"),
    ],
)
def test_alpha_is_not_tested_against_another_poisson_model(terms, options, scale, message):
    plain = fr.glm(f"visits ~ {terms}", hie(), "poisson", **options).fit(scale=scale)
    with pytest.raises(fr.FormregError, match=message):
        fr.anova_lm(plain, fr.negativebinomial("visits ~ diseases", hie()).fit())
