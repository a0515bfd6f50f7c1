"""Standard errors that cannot be estimated are NaN with their cause, and the others hold."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import formreg as fr

pytestmark = pytest.mark.filterwarnings("ignore:Overdispersion")


def clinics(count=12, visits=15):
    """Clinic 3 alone starts a programme, halfway through its visits."""
    rng, size = np.random.default_rng(4), count * visits
    clinic, visit = np.divmod(np.arange(size), visits)
    dose = rng.normal(size=size)
    level = 0.5 * dose + rng.normal(0, 0.5, count)[clinic]
    columns = {
        "clinic": clinic,
        "late": 1 * (visit > 7),
        "pilot": 1 * (clinic == 3),
        "dose": dose,
        "age": rng.normal(size=size),
        "survey": rng.uniform(20, 90, size),
        "score": level + rng.normal(size=size),
        "cured": 1 * (level > rng.logistic(size=size)),
        "calls": rng.poisson(np.exp(1 + level / 2)),
        "ward": rng.choice(list("pqr"), size),
    }
    return pd.DataFrame(columns)


DATA = clinics()
MODELS = {
    "score": fr.ols,
    "cured": fr.logit,
    "ward": fr.mnlogit,
    "calls": lambda *arguments, **options: fr.glm(*arguments, "poisson", **options),
}
BY_CLINIC = {"cov_type": "cluster", "groups": "clinic"}


def model_of(response, terms, data=DATA, **options):
    return MODELS[response](f"{response} ~ {terms}", data, **options)


@pytest.mark.parametrize("response", MODELS)
def test_one_treated_cluster_is_named(response):
    with pytest.warns(fr.DataWarning, match="for 'pilot', so .* one cluster"):
        fit = model_of(response, "dose + pilot").fit(**BY_CLINIC)
    table = fit.tidy()
    assert (table["std_error"].isna() == (table["term"] == "pilot")).all()
    assert table.loc[table["term"] == "pilot", "statistic":"conf_high"].isna().all(axis=None)
    assert "not estimable" in str(fit.summary())
    model_of(response, "dose + I(clinic < 6)").fit(**BY_CLINIC)


@pytest.mark.parametrize("count", [5, 40], ids=["few clusters", "many clusters"])
def test_among_fixed_effects_only_the_treatment_is_named(count):
    data, formula = clinics(count), "score ~ C(clinic) + late + pilot:late + dose"
    with pytest.warns(fr.DataWarning, match="for 'pilot:late', so"):
        fit = fr.ols(formula, data).fit(cov_type="CR1", groups="clinic")
    assert fit.bse.filter(like="clinic").isna().all() and "own dummies" in str(fit.summary())
    peer = smf.ols(formula, data).fit(cov_type="cluster", cov_kwds={"groups": data["clinic"]})
    assert_allclose(fit.bse["dose"], peer.bse["dose"])


@pytest.mark.parametrize("kind", ["cluster", "CR2", "CR3"])
@pytest.mark.parametrize("treated", ["clinic == 3", "clinic != 3"])
def test_one_treated_or_one_untreated_cluster_has_no_test_among_absorbed_factors(kind, treated):
    model = fr.feols(f"score ~ I(late * ({treated})) + dose | clinic + late", DATA)
    with pytest.warns(fr.DataWarning, match="rests on one cluster"):
        fit = model.fit(cov_type=kind, groups="clinic")
    assert fit.pvalues.isna().tolist() == [True, False]
    with pytest.raises(fr.DataError, match="one cluster"):
        fit.wild_bootstrap([[1, 0]])


def test_contrasts_and_predictions_that_rest_on_one_cluster_have_no_errors(tmp_path):
    data = DATA.assign(arm=np.select([DATA["clinic"] == 3, DATA["clinic"] < 7], [*"ab"], "c"))
    with pytest.warns(fr.DataWarning, match="rests on one cluster"):
        fr.ols("score ~ arm", data).fit(**BY_CLINIC).save(tmp_path / "fit.json")
    fit = fr.load(tmp_path / "fit.json")
    assert fit.bse.isna().all()  # each compares with the reference, which is that cluster
    assert fit.t_test("arm[T.b] = arm[T.c]").pvalue > 0
    with pytest.warns(fr.DataWarning, match="no standard error.*one cluster"):
        assert np.isnan(fit.t_test("arm[T.b] = 0").pvalue)
    assert fit.get_prediction({"arm": [*"abc"]}).se.isna().tolist() == [True, False, False]
    assert fit.cov_params().isna().all(axis=None)


def test_many_rows_with_no_residuals_leave_the_contrast_with_them():
    data = DATA.assign(taken=DATA["late"] * DATA["cured"])
    with pytest.warns(fr.DataWarning, match="'Intercept' is NaN.*no residuals"):
        fit = fr.ols("taken ~ late", data).fit(cov_type="HC1")
    assert_allclose(fit.bse["late"], smf.ols("taken ~ late", data).fit(cov_type="HC1").bse["late"])


@pytest.mark.parametrize(
    "fitted",
    [
        lambda: fr.logit("cured ~ dose", DATA).fit(maxiter=1),
        lambda: fr.probit("cured ~ dose", DATA).fit(maxiter=1, **BY_CLINIC),
        lambda: fr.mnlogit("ward ~ dose", DATA).fit(maxiter=0),
        lambda: fr.glm("survey ~ dose", DATA, "gamma", link="log").fit(maxiter=0),
        lambda: fr.feglm("calls ~ dose | clinic", DATA, "poisson").fit(maxiter=1),
        lambda: fr.rlm("score ~ dose", DATA).fit(maxiter=2),
        lambda: fr.glm("I(cured | late) ~ late + dose", DATA, "binomial", link="log").fit(),
    ],
)
def test_a_fit_short_of_an_inner_optimum_has_no_tests(fitted, tmp_path):
    with pytest.warns(fr.ConvergenceWarning):
        fitted().save(tmp_path / "fit.json")
    fit = fr.load(tmp_path / "fit.json")
    assert fit.tidy().loc[:, "std_error":"conf_high"].isna().all(axis=None)
    assert np.isfinite(fit.params).all(axis=None) and "*" not in str(fr.summary_col(fit).tables[0])


def test_lags_that_span_the_series_are_refused():
    model = fr.ols("score ~ dose", DATA.assign(t=DATA.index))
    for kind in ("HAC", "driscoll-kraay"):
        with pytest.raises(fr.DataError, match="maxlags=180 is longer than the series"):
            model.fit(cov_type=kind, cov_kwds={"maxlags": 180, "time": "t"})


@pytest.mark.parametrize("response", ["score", "calls"])
def test_checks_that_need_independent_rows_have_no_p_values_under_clusters(response):
    model = model_of(response, "dose + age")
    plain = model.fit(cov_type="nonrobust").diagnostics()
    clustered = model.fit(**BY_CLINIC).diagnostics()
    assert_allclose(clustered["statistic"], plain["statistic"])
    assert plain.loc["RESET", "p_value"] > 0 and np.isnan(clustered.loc["RESET", "p_value"])


def test_fewer_clusters_than_coefficients_blame_no_coefficient():
    fr.ols("score ~ dose * age + ward", clinics(4)).fit(**BY_CLINIC)


@pytest.mark.parametrize("kind", ["HC0", "HC2", "HC3"])
def test_a_row_that_a_dummy_fits_leaves_the_other_errors(kind):
    data = DATA.assign(outage=1 * (DATA.index == 17))
    with pytest.warns(fr.DataWarning, match="for 'outage', so .* one row"):
        fit = fr.ols("score ~ dose + outage", data).fit(cov_type=kind)
    without = smf.ols("score ~ dose", data.drop(17)).fit(cov_type=kind)
    assert_allclose(fit.bse[:2], without.bse, rtol=1e-9)


def test_a_reference_level_of_one_row_spoils_every_contrast_with_it():
    data = DATA.assign(ward=DATA["ward"].mask(DATA.index == 5, "annex"))
    with pytest.warns(fr.DataWarning, match=r"'Intercept', 'ward\[T.p\]'.*'ward\[T.r\]', so"):
        fr.ols("score ~ ward + dose", data).fit(cov_type="HC1")


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
@pytest.mark.parametrize("kind", ["nonrobust", "HC1"])
def test_an_exact_fit_warns_and_a_nearly_exact_one_does_not(unit, kind):
    total = unit * (7 + DATA["dose"] / 3 - DATA["age"] / 7)
    with pytest.warns(fr.DataWarning, match="fit is exact.*'age'.* computed from total"):
        fit = fr.ols("total ~ dose + age", DATA.assign(total=total)).fit(cov_type=kind)
    assert fit.tidy().loc[:, "statistic":].isna().all(axis=None) and np.isnan(fit.f_pvalue)
    near = DATA.assign(total=total + unit * 1e-10 * DATA["score"])
    fr.ols("total ~ dose + age", near).fit(cov_type=kind)


def test_an_exact_fit_is_seen_beneath_a_large_offset():
    data = DATA.assign(base=1e5 * DATA["age"]).eval("total = base + dose / 3")
    with pytest.warns(fr.DataWarning, match="fit is exact"):
        fr.ols("total ~ dose", data, offset="base").fit()
    fr.ols("I(total + 1e-6 * score) ~ dose", data, offset="base").fit()


@pytest.mark.parametrize("response", ["cured", "ward", "calls"])
def test_a_robust_summary_tests_the_model_by_wald(response):
    classical = model_of(response, "dose + age").fit(cov_type="nonrobust")
    fit = classical.get_robustcov_results("CR1", groups="clinic")
    values = fit.params.to_numpy().ravel("F")
    slopes = np.arange(len(values)) % 3 > 0
    covariance = fit.cov_params().to_numpy()[np.ix_(slopes, slopes)]
    chi2 = values[slopes] @ np.linalg.solve(covariance, values[slopes])
    row = fit.glance().iloc[0]
    assert list(row.index) == [*classical.glance(), "wald", "wald_pvalue"]
    assert_allclose([row["wald"], row["wald_pvalue"]], [chi2, stats.chi2.sf(chi2, slopes.sum())])
    assert "Wald statistic" in str(fit.summary()) and "LR statistic" not in str(fit.summary())
    assert "LR statistic" in str(classical.summary())
    assert fit.llr_pvalue == classical.llr_pvalue


@pytest.mark.parametrize("model", [fr.ols, fr.logit])
@pytest.mark.parametrize("treated", [1, 3])
def test_one_treated_cluster_is_found_among_many_rows(model, treated):
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(70_000, 6))).add_prefix("x")
    state = random.integers(6, size=len(data))
    data = data.assign(y=random.integers(2, size=len(data)), law=1.0 * (state < treated))
    with warnings.catch_warnings(record=True, action="always") as caught:
        model("y ~ .", data).fit(cov_type="cluster", groups=state)
    named = [str(w.message) for w in caught if "rests on one cluster" in str(w.message)]
    assert len(named) == (treated == 1) and all("for 'law', so" in text for text in named)
