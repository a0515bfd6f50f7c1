"""What is asked of a fit with smooths, in every model that takes them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from smooth_table import CURVED, MODELS, TIMED, curved_rows, smooth_fit, smooth_model

import formreg as fr
from formreg.results.view import view_of
from formreg.sklearn import FormulaClassifier, FormulaRegressor

every_model = pytest.mark.parametrize("name", MODELS)
pytestmark = pytest.mark.filterwarnings("ignore:The REML fits were refitted")


def p_values(table):
    return table.filter(regex=r"^P[Rr]\(").iloc[:, 0]


def means(name, fit, data):
    """The mean of each row, or its chance of the first class or of surviving."""
    options = {"times": 1.0} if name in TIMED else {"random": False} if "mixed" in name else {}
    return np.asarray(fit.predict(data, **options)).reshape(len(data), -1)[:, 0]


def averaging(name):
    return {"times": 1.0} if name in TIMED else {"random": "zero"} if "mixed" in name else {}


@every_model
def test_anova_has_woods_test_of_a_smooth_and_walds_of_the_other_terms(name):
    fit = smooth_fit(name)
    found, smooths = p_values(fit.anova()), fit.smooths.set_index("term")["p_value"]
    assert_allclose(found[smooths.index], smooths)
    assert_allclose(found["z"], fit.pvalues["z"], rtol=1e-6)
    assert_allclose(found["g"], fit.wald_test("g[T.b] = 0, g[T.c] = 0").pvalue, rtol=1e-6)


@pytest.mark.parametrize("typ", [1, 2, 3])
def test_anova_has_a_row_for_each_curve_and_none_for_a_numeric_by(typ):
    fit = smooth_fit("ols", "s(x, by=g) + s(w, by=z)")
    table = fit.anova(typ).drop(["Intercept", "Residual"], errors="ignore")
    assert list(table.index) == ["g", *fit.smooths["term"]]
    assert_allclose(table["F"]["g"], fit.f_test("g[T.b] = 0, g[T.c] = 0").statistic)


@every_model
def test_a_line_is_nested_in_a_smooth(name):
    table = fr.anova_lm(smooth_fit(name, "x + z + g"), smooth_fit(name))
    assert p_values(table)[1] < 0.05
    assert smooth_fit(name).smooths["edf"][0] - 1 < table["df_diff"][1] < 9


def test_a_step_is_tested_on_the_df_of_the_fit_without_its_bias():
    line, curve = smooth_fit("ols", "x"), smooth_fit("ols", "s(x)")
    x, penalties = curve.model.exog, view_of(curve).covariance.smoothing.penalties
    hat = x @ np.linalg.solve(x.T @ x + np.diag(penalties), x.T)
    df = np.trace(2 * hat - hat @ hat) - 2 + 0.5
    statistic = (line.ssr - curve.ssr) / df / curve.scale
    expected = [statistic, stats.f.sf(statistic, df, curve.df_resid), df]
    for fits, sign in (((line, curve), 1), ((curve, line), -1)):
        step = fr.anova_lm(*fits).iloc[1]
        assert_allclose([step["F"], step["Pr(>F)"], sign * step["df_diff"]], expected, 1e-6)
    assert_allclose(curve.compare_f_test(line), expected, 1e-6)
    overall = curve.ess / (df + 1) / curve.scale
    assert_allclose(curve.f_pvalue, stats.f.sf(overall, df + 1, curve.df_resid), 1e-6)


def test_a_smooth_that_is_straight_is_no_better_than_a_line():
    line, curve = smooth_fit("logit", "s(x) + z"), smooth_fit("logit", "s(x) + s(z)")
    assert curve.smooths["edf"][1] < 1.001
    assert p_values(fr.anova_lm(line, curve))[1] > 0.9


@pytest.mark.parametrize("terms", ["w", "s(x, k=7)", "np.sin(x)"])
def test_what_a_smooth_does_not_span_is_not_nested(terms):
    with pytest.raises(fr.DataError, match="not nested"):
        fr.anova_lm(smooth_fit("ols", terms), smooth_fit("ols", "s(x)"))


def test_the_overall_tests_of_a_straight_smooth_are_near_those_of_a_line():
    line, curve = (smooth_model("logit", terms) for terms in ("z", "s(z)"))
    assert curve.fit().smooths["edf"][0] < 1.001
    assert_allclose(curve.fit().llr_pvalue, stats.chi2.sf(line.fit().llr, 1.5), rtol=1e-3)
    robust = (model.fit(cov_type="HC0").glance()["wald_pvalue"] for model in (line, curve))
    assert_allclose(*robust, rtol=1e-3)


@every_model
def test_effects_are_the_differences_of_predictions(name):
    fit, step = smooth_fit(name), 1e-5
    with pytest.warns(fr.ExtrapolationWarning):
        low, high = (means(name, fit, CURVED.assign(x=CURVED["x"] + s)) for s in (-step, step))
    found = fit.marginal_effects(**averaging(name)).query("term == 'x'")
    assert_allclose(found["estimate"].iloc[0], (high - low).mean() / (2 * step), rtol=1e-5)
    at = fit.marginal_predictions({"x": [0.25]}, **averaging(name))
    assert_allclose(at["estimate"].iloc[0], means(name, fit, CURVED.assign(x=0.25)).mean())


def test_the_errors_of_effects_and_means_have_the_whole_covariance():
    fit = smooth_fit("ols")
    x, penalties = fit.model.exog, view_of(fit).covariance.smoothing.penalties
    covariance = fit.scale * np.linalg.inv(x.T @ x + np.diag(penalties))
    inner = CURVED.assign(x=0.25)
    row = fit.design_matrix(inner).mean().to_numpy()
    found = fit.marginal_predictions({"x": [0.25]})["std_error"]
    assert_allclose(found, np.sqrt(row @ covariance @ row))
    grid = CURVED.groupby("g").head(1).sort_values("g").assign(**CURVED[["x", "z"]].mean())
    found, expected = fit.marginal_means("g").tidy(), fit.get_prediction(grid).summary_frame()
    assert_allclose(found[["estimate", "std_error"]], expected[["mean", "mean_se"]])


@pytest.mark.filterwarnings("ignore::formreg.ExtrapolationWarning")
@pytest.mark.parametrize("name", ["ols", "logit"])
def test_each_fold_chooses_its_own_penalties(name):
    folds = CURVED.index.to_series() % 2
    expected = smooth_model(name, data=CURVED[folds == 1]).fit().predict(CURVED[folds == 0])
    assert_allclose(smooth_fit(name).cross_validate(folds).predictions[folds == 0], expected, 1e-6)
    ranked = fr.compare({"line": smooth_fit(name, "x + z + g"), "curve": smooth_fit(name)})
    assert ranked.index[0] == "curve"


@pytest.mark.parametrize("name", ["ols", "logit"])
def test_each_resample_chooses_its_own_penalties(name):
    fit = smooth_fit(name)
    assert fit.bootstrap(lambda own: own.smooths["edf"], reps=5).draws.std().iloc[0] > 0.05
    assert_allclose(fit.bootstrap(reps=3).draws, fit.bootstrap(lambda f: f.params, 3).draws)


def test_influence_is_that_of_leaving_out_a_row_under_the_same_penalties():
    fit = smooth_fit("ols")
    x, y = fit.model.exog, fit.model.endog
    information = x.T @ x + np.diag(view_of(fit).covariance.smoothing.penalties)
    without = np.linalg.solve(information - np.outer(x[0], x[0]), x[1:].T @ y[1:])
    change, influence = np.linalg.solve(information, x.T @ y) - without, fit.get_influence()
    assert_allclose(influence.hat_matrix_diag.sum(), fit.df_model + 1)
    expected = change @ information @ change / (fit.df_model + 1) / fit.scale
    assert_allclose(influence.cooks_distance[0][0], expected)
    assert list(influence.dfbetas) == list(fit.params.index)


def test_a_straight_smooth_has_the_inflation_and_the_condition_of_a_line():
    data = CURVED.assign(near=CURVED["z"] + CURVED["w"])
    line, curve = (smooth_model("logit", f"near + {z}", data).fit() for z in ("z", "s(z)"))
    assert_allclose(curve.vif(), line.vif(), rtol=1e-3)
    readings = (own.diagnostics()["reading"]["Condition number"] for own in (line, curve))
    assert all("well apart" in reading for reading in readings)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "survreg"])
def test_diagnostics_say_when_k_is_too_small(name):
    few, enough = (smooth_fit(name, f"s(x, k={k}) + z + g").diagnostics() for k in (3, 6))
    assert "Try k=5" in few["reading"]["k of s(x, k=3)"]
    assert enough["p_value"]["k of s(x, k=6)"] > 0.05


@pytest.mark.parametrize("terms", ["s(x, w, k=3)", "s(x, k=3, by=g)", "s(x, k=3, by=I(w + 1))"])
def test_k_is_checked_for_every_kind_of_smooth(terms):
    fit = smooth_model("ols", f"{terms} + z").fit(cov_type="cluster", groups="site")
    found = fit.diagnostics()["p_value"]["k of " + fit.smooths["term"]]
    assert (found < 0.05).all()


def test_a_check_of_a_smooth_takes_its_line_and_its_bend():
    assert smooth_fit("ordinal").parallel_test()["df"]["s(x)"] == 2 * 2
    assert smooth_fit("coxph").diagnostics()["df"]["s(x)"] == 2
    data = curved_rows(600)
    late = data["time"] > 0.5  # from here on, the wave is turned over
    rate = np.exp(-np.sin(6 * data["x"]))
    data["time"] = data["time"].mask(late, 0.5 + np.random.default_rng(0).exponential(1 / rate))
    assert smooth_model("coxph", "s(x)", data).fit().diagnostics()["p_value"]["s(x)"] < 1e-4


@pytest.mark.parametrize(
    "ask",
    [
        lambda: smooth_fit("logit").odds_ratios("profile"),
        lambda: smooth_fit("logit").get_margeff(),
        lambda: smooth_fit("ols").to_statsmodels(),
        lambda: smooth_fit("ols").wald_test_terms(),
        lambda: smooth_fit("ols").wild_bootstrap("z = 0"),
        lambda: smooth_fit("ols").anova(effect_size=True),
    ],
)
def test_what_would_ignore_the_penalties_says_so(ask):
    with pytest.raises(fr.FormregError, match="smooths"):
        ask()


def test_the_scikit_learn_estimators_take_smooths():
    x = CURVED[["x", "z", "g"]]
    found = FormulaRegressor("s(x) + z + g").fit(x, CURVED["y"]).predict(x)
    assert_allclose(found, smooth_fit("ols").predict())
    found = FormulaClassifier("s(x) + z + g").fit(x, CURVED["success"]).predict_proba(x)
    assert_allclose(found[:, 1], smooth_fit("logit").predict())
