import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from inference_cases import R, cached_fit, close, each_variant, fit_of, separated, written_out
from statsmodels.stats.outliers_influence import variance_inflation_factor

import formreg as fr
from formreg.design import design


def whitened(variant, terms="species + bill + depth"):
    """statsmodels' weighted fit, and the same as a plain fit of rescaled rows."""
    data = written_out(variant)
    fit = smf.wls(f"mass ~ {terms}", data, weights=data["w"]).fit()
    return fit, sm.OLS(fit.model.wendog, fit.model.wexog).fit()


@each_variant
def test_influence_equals_statsmodels(variant):
    expected, rows = whitened(variant)[1].get_influence(), written_out(variant).index
    found = cached_fit("ols", variant).get_influence()
    frame = found.summary_frame()
    assert frame.index.equals(rows.unique())
    assert list(frame)[-6:] == list(expected.summary_frame())[-6:]
    if variant == "aliased":
        assert frame.pop("dfb_twice").isna().all()
    close(frame.loc[rows], expected.summary_frame(), atol=1e-10)
    close(found.cooks_distance[1].loc[rows], expected.cooks_distance[1])
    close(found.dffits[1], expected.dffits[1])


def test_a_row_of_leverage_one_has_no_measures():
    frame = fit_of("ols", terms="bill + I(mass > 6200)").get_influence().summary_frame()
    lone = frame[frame.isna().any(axis=1)]
    close(lone.pop("hat_diag"), [1])
    assert lone.isna().all(axis=None)


@each_variant
@pytest.mark.parametrize("terms", ["species + bill + depth", "0 + species + bill", "0 + bill"])
def test_diagnostics_equal_statsmodels(variant, terms, monkeypatch):
    monkeypatch.setattr(design, "BLOCK_ROWS", 100)
    fit = whitened(variant, terms)[0]
    x, residuals = fit.model.exog, fit.wresid.to_numpy()
    table = fit_of("ols", variant, terms).diagnostics()
    found = table[["statistic", "p_value"]]
    with_constant = sm.add_constant(x[:, 1:] if fit.k_constant else x)
    close(found.loc["Breusch-Pagan"], sm.stats.het_breuschpagan(residuals, with_constant)[:2])
    close(found.loc["Jarque-Bera"], sm.stats.jarque_bera(residuals)[:2])
    close(found["statistic"]["Durbin-Watson"], sm.stats.durbin_watson(residuals))
    close(found["statistic"]["Condition number"], fit.condition_number)
    powers = (fit.fittedvalues.to_numpy()[:, None] / 4000) ** [2, 3]
    curved = sm.WLS(fit.model.endog, np.hstack([x, powers]), fit.model.weights).fit()
    close(found.loc["RESET"], curved.compare_f_test(fit)[:2])


def test_readings_name_what_is_wrong():
    rng = np.random.default_rng(3)
    x, noise = np.linspace(1, 5, 400), rng.normal(size=400)
    good, bad = (
        fr.ols("y ~ x", {"x": x, "y": y}).fit().diagnostics()["reading"]
        for y in (x + noise, x**4 + x**3 * noise**2)
    )
    assert good[:4].str.startswith("No sign").all()
    for reading, word in zip(
        bad[:4], ("robust errors", "not normal", "alike", "spline"), strict=True
    ):
        assert word in reading and not reading.startswith("No sign")


def test_reset_does_not_apply_to_group_means():
    assert "does not apply" in fit_of("ols", terms="species").diagnostics()["reading"]["RESET"]


def test_an_exact_fit_has_no_diagnostics():
    x = np.random.default_rng(0).normal(size=50)
    with pytest.warns(fr.DataWarning, match="The fit is exact"):
        fit = fr.ols("y ~ x", {"x": x, "y": 1 + 0.3 * x}).fit()
    with pytest.raises(fr.DataError, match="exact"):
        fit.diagnostics()


@each_variant
@pytest.mark.parametrize("model", ["ols", "logit"])
def test_vif_equals_car(model, variant):
    table = cached_fit(model, variant).vif()
    close(table[:3], R[model]["plain" if variant == "aliased" else variant]["vif"])
    assert np.isinf(table["gvif"][3:]).all()


def test_vif_of_single_columns_equals_statsmodels(crime):
    fit = fr.ols("murder ~ poverty + single + urban", crime).fit(cov_type="HC1")
    x = np.asarray(fit.model.exog)
    close(fit.vif()["gvif"], [variance_inflation_factor(x, k) for k in (1, 2, 3)])


def test_multinomial_vif_is_a_ratio_of_determinants():
    fit = cached_fit("mnlogit", "both")
    covariance = fit.cov_params().drop("Intercept", level=1).drop(columns="Intercept", level=1)
    own, matrix = covariance.index.get_level_values(1) == "bill", covariance.to_numpy()
    parts = [np.linalg.det(matrix[np.ix_(rows, rows)]) for rows in (own, ~own)]
    close(fit.vif()["gvif"]["bill"], np.prod(parts) / np.linalg.det(matrix))


def test_vif_refusals():
    with pytest.raises(fr.DataError, match="intercept"):
        fit_of("ols", terms="0 + bill + depth").vif()
    with pytest.raises(fr.DataError, match="separation"):
        separated()[0].vif()


@pytest.mark.parametrize("terms", ["x + g", "0 + x + g", "0 + x"])
def test_a_spread_that_grows_with_the_mean_suggests_a_transformation(terms):
    rng = np.random.default_rng(0)
    x, g = rng.uniform(1, 3, 100), rng.choice(list("abcd"), 100)
    data = pd.DataFrame({"x": x, "g": g, "y": np.exp(x + rng.normal(0, 0.3, 100))})
    peer = smf.ols(f"y ~ {terms}", data).fit()
    p_value = sm.stats.het_breuschpagan(peer.resid, sm.add_constant(peer.fittedvalues))[1]
    grows, shrinks = (
        fr.ols(f"{y} ~ {terms}", data).fit().diagnostics()["reading"]["Breusch-Pagan"]
        for y in ("y", "I(-y)")
    )
    assert f"p = {p_value:.2g}" in grows and "reciprocal" in grows
    assert "reciprocal" not in shrinks


def test_overdispersion_is_read_at_the_level_of_the_other_checks():
    doctors, formula = fr.datasets.load("doctors"), "deaths ~ smoker + C(age)"
    peer = smf.glm(formula, doctors, family=sm.families.Poisson(), exposure=doctors["years"]).fit()
    dispersion = f"{peer.pearson_chi2 / peer.df_resid:.2f}"
    fit = fr.poisson(formula, doctors, exposure="years").fit()
    row = fit.diagnostics().loc["Dispersion"]
    assert 0.01 < row["p_value"] < 0.05 and "quasipoisson" in row["reading"]
    assert f"fixed at 1. Pearson's estimate of it is {dispersion}" in str(fit.summary())
    assert "fixed" not in str(fr.glm(formula, doctors, "quasipoisson").fit().summary())


@pytest.mark.parametrize(("small", "kind"), [([0, 6], "pearson"), ([2, 2], "nonrobust")])
def test_an_alpha_of_zero_does_not_hide_overdispersion(small, kind):
    data = {"y": small * 10 + [1000] * 12, "g": ["small"] * 20 + ["large"] * 12}
    with pytest.warns(fr.DataWarning, match=r"limit of zero|Overdispersion"):
        fit = fr.negativebinomial("y ~ g", data).fit()
    assert fit.params["alpha"] == 0 and fit.cov_type == kind
