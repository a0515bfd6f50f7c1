"""Awkward data and formulas for smooths."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from smooth_table import CURVED, MODELS, smooth_fit, smooth_model
from sources import CHUNKED, Counting, cut

import formreg as fr

NUMBERS = ["edf", "statistic", "p_value"]


def ols(formula, data=CURVED, **options):
    return fr.ols(formula, data, **options).fit()


def assert_same_smooths(found, expected, rtol=1e-3):
    assert_allclose(found.smooths[NUMBERS], expected.smooths[NUMBERS], rtol, atol=1e-5)


def test_few_distinct_values_take_fewer_knots():
    data = CURVED.assign(four=CURVED["x"] // 0.25, two=CURVED["x"] // 0.5, one=3)
    assert_same_smooths(ols("y ~ s(four)", data), ols("y ~ s(four, k=4)", data))
    curve, line = ols("y ~ s(two)", data), ols("y ~ two", data)
    assert_allclose(curve.smooths.loc[0, NUMBERS].tolist(), [1, line.fvalue, line.f_pvalue], 1e-6)
    assert "as many knots as it can have" in curve.diagnostics()["reading"]["k of s(two)"]
    with pytest.raises(fr.FormulaError, match="needs a range of values, but every row has 3"):
        ols("y ~ s(one)", data)


@pytest.mark.parametrize("by", ["g", "z"])
def test_by_brings_its_main_effect(by):
    assert_allclose(ols(f"y ~ s(x, by={by})").predict(), ols(f"y ~ {by} + s(x, by={by})").predict())


def test_an_empty_level_of_by_has_no_smooth():
    data = CURVED.assign(g=pd.Categorical(CURVED["g"], [*"abcd"]))
    assert_same_smooths(ols("y ~ s(x, by=g)", data), ols("y ~ s(x, by=g)"))


def test_a_level_of_one_row_has_no_test_and_changes_no_other():
    with pytest.warns(fr.CollinearityWarning, match=r"g\[d\]"):
        fit = ols("y ~ s(x, by=g)", CURVED.assign(g=CURVED["g"].mask(CURVED.index == 0, "d")))
    assert np.isnan(fit.smooths["p_value"][3])
    # The row still moves the knots a little.
    assert_allclose(fit.smooths["edf"][:3], ols("y ~ s(x, by=g)", CURVED[1:]).smooths["edf"], 0.01)


@pytest.mark.parametrize("unit", [1e-8, 1e8])
@pytest.mark.parametrize("name", ["ols", "gamma", "mixedlm", "dispersion"])
def test_the_unit_of_the_response_changes_nothing(name, unit):
    data = CURVED.assign(**CURVED[["y", "cost", "grouped"]] * unit)
    assert_same_smooths(smooth_model(name, data=data).fit(), smooth_fit(name))


@pytest.mark.parametrize("name", ["ols", "logit", "coxph", "mixedlm"])
@pytest.mark.parametrize("skewed", [False, True])
def test_the_unit_of_the_variable_changes_nothing(name, skewed):
    x = np.exp(12 * CURVED["x"]) if skewed else CURVED["x"]
    first, *others = (
        smooth_model(name, data=CURVED.assign(x=own)).fit()
        for own in (x, 1e-8 * x, 1.7e9 + 3e7 * x)
    )
    for other in others:
        assert_same_smooths(other, first)


@pytest.mark.parametrize("name", MODELS)
def test_the_order_of_the_rows_changes_nothing(name):
    assert_same_smooths(smooth_model(name, data=CURVED.sort_values("x")).fit(), smooth_fit(name))


@pytest.mark.parametrize("name", MODELS)
def test_frequency_weights_repeat_rows(name):
    data = CURVED.assign(copies=1 + (CURVED["w"] > 0.9))
    repeated = data.loc[data.index.repeat(data["copies"])]
    found = smooth_model(name, data=data, freq_weights="copies").fit(cov_type="nonrobust")
    assert_same_smooths(found, smooth_model(name, data=repeated).fit(cov_type="nonrobust"))


def test_beyond_its_range_a_smooth_warns_and_goes_straight_on():
    with pytest.warns(fr.ExtrapolationWarning, match=r"s\(x\) is extrapolated in 3 rows"):
        found = ols("y ~ s(x)").predict({"x": [2, 3, 4]})
    assert_allclose(*np.diff(found))
    with pytest.warns(fr.ExtrapolationWarning, match=r"s\(x, w\)"):
        ols("y ~ s(x, w)").predict({"x": [0.5], "w": [2]})


@pytest.mark.parametrize("kind", ["constant", "line", "curve"])
def test_an_exact_fit_has_no_tests(kind):
    y = {"constant": 3.0, "line": 2 * CURVED["x"], "curve": ols("y ~ s(x)").predict()}[kind]
    with pytest.warns(fr.DataWarning, match=r"The fit is exact, so 'Intercept', 's\(x\)' have"):
        fit = ols("y ~ s(x)", CURVED.assign(y=y))
    assert_allclose(fit.predict(), y, atol=1e-9)
    assert np.isnan([fit.smooths["p_value"][0], fit.f_pvalue]).all()


def test_separation_in_a_factor_leaves_the_smooth_its_test():
    separated = CURVED["g"] == "c"
    data = CURVED.assign(success=CURVED["success"].mask(separated, 1))
    with pytest.warns(fr.SeparationWarning, match=r"p-value for 'g\[T.c\]'. Join rare levels"):
        fit = fr.logit("success ~ s(x) + g", data).fit()
    others = fr.logit("success ~ s(x) + g", data[~separated]).fit()
    assert_allclose(fit.predict()[~separated], others.predict(), atol=0.01)
    with pytest.warns(fr.SeparationWarning, match="'g' has no Wald test"):
        assert list(fit.anova()["PR(>chi2)"].isna()) == [True, False]


@pytest.mark.parametrize("response", ["x > 0.5", "abs(x - 0.5) < 0.2"])
def test_a_smooth_that_separates_has_no_test(response):
    with pytest.warns(fr.SeparationWarning, match=r"'s\(x\)' can predict"):
        fit = fr.logit(f"I({response}) ~ s(x)", CURVED).fit()
    assert not fit.converged
    assert np.isnan(fit.smooths["p_value"][0])


def test_there_can_be_more_coefficients_than_rows():
    fit = ols("y ~ s(x) + s(z) + s(w)", CURVED[:20])
    x = fit.model.exog
    assert x.shape == (20, 28)
    assert_allclose(fit.df_resid, 20 - fit.get_influence().hat_matrix_diag.sum())
    assert fit.smooths["p_value"].notna().all()
    assert fit.diagnostics()["df"]["Breusch-Pagan"] == 19


@pytest.mark.parametrize("terms", ["s(x) + x", "x + s(x)"])
def test_a_line_beside_its_smooth_is_aliased(terms):
    with pytest.warns(fr.CollinearityWarning, match="Aliased"):
        fit = ols(f"y ~ {terms}")
    assert_allclose(fit.predict(), ols("y ~ s(x)").predict(), atol=1e-6)


@pytest.mark.parametrize("name", ["ols", "poisson", "coxph", "mixedlm", "mixedglm"])
def test_curves_by_level_beside_a_shared_one_test_their_departures(name):
    fit = smooth_fit(name, "s(x) + s(x, by=g) + z")
    assert list(fit.smooths["p_value"] < 0.01) == [True, False, False, False]
    assert "already hold a straight line of s(x, by=g)[c]" in str(fit.summary())


@pytest.mark.parametrize("wider", ["s(x, by=g)", "s(x, by=z > 0)", "s(x, w)"])
def test_the_simpler_of_two_smooths_keeps_their_line_in_either_order(wider):
    fit = ols(f"y ~ {wider} + s(x)")
    pd.testing.assert_frame_equal(fit.smooths, ols(f"y ~ s(x) + {wider}").smooths)
    assert list(fit.smooths["term"]) == ["s(x)", *ols(f"y ~ {wider}").smooths["term"]]
    assert fit.get_prediction(CURVED).summary_frame().notna().all(axis=None)


@pytest.mark.parametrize("terms", ["s(x) + s(twice)", "s(x) + s(x, twice)", "s(x) + s(x, k=5)"])
def test_smooths_that_repeat_each_other_by_mistake_are_aliased(terms):
    with pytest.warns(fr.CollinearityWarning, match="Aliased"):
        ols(f"y ~ {terms}", CURVED.assign(twice=2 * CURVED["x"]))


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("s(g)", "holds text, but numbers are needed"),
        ("s(x):g", r"write s\(x, by=g\)"),
        ("s(x) * g", r"write s\(x, by=g\)"),
        ("I(2 * s(x))", "a term of its own"),
        ("s(x, by=ns(w, df=2))", "a factor or one number"),
        ("s(x) + ti(x, w)", r"write s\(x, z\)"),
        ("s(x, df=4)", "The data choose"),
    ],
)
def test_a_smooth_that_means_nothing_is_refused(terms, message):
    with pytest.raises(fr.FormregError, match=message):
        ols(f"y ~ {terms}")


def test_te_of_bare_columns_says_that_it_is_no_surface():
    with pytest.warns(fr.DataWarning, match=r"te\(x, w\) is only the product"):
        assert_allclose(ols("y ~ te(x, w)").params, ols("y ~ x:w").params)


def test_a_column_or_a_function_of_the_users_may_be_named_s():
    assert_same_smooths(ols("y ~ s(s)", CURVED.assign(s=CURVED["x"])), ols("y ~ s(x)"))
    assert_same_smooths(ols("y ~ s + s(x)", CURVED.assign(s=CURVED["z"])), ols("y ~ z + s(x)"))
    assert_allclose(ols("y ~ s(x)", env={"s": np.sqrt}).params, ols("y ~ np.sqrt(x)").params)


def test_a_function_named_s_never_replaces_a_smooth_unasked():
    def s(x):
        return x**2

    with pytest.warns(fr.DataWarning, match=r"s\(\) is not a smooth here"):
        fit = fr.ols("y ~ s(x)", CURVED).fit()
    assert_allclose(fit.params, ols("y ~ I(x**2)").params)
    with pytest.warns(fr.DataWarning, match="is not a smooth here"):
        fr.glm("caught ~ x", CURVED, "poisson", zero="~ s(w)").fit()
    with pytest.raises(fr.FormulaError, match="is not a smooth here"):
        fr.ols("y ~ s(x, k=5)", CURVED).fit()
    assert_same_smooths(fr.ols("y ~ s(x)", CURVED, env={"s": None}).fit(), ols("y ~ s(x)"))


@pytest.mark.parametrize("name", ["quantreg", "rlm", "lasso", "ridge", "mnlogit", "lda"])
def test_the_other_models_refuse_smooths(name):
    with pytest.raises(fr.FormulaError, match=f"{name} takes no smooths.*ns"):
        getattr(fr, name)("grade ~ s(x)", CURVED)


def test_absorbed_factors_refuse_smooths():
    with pytest.raises(fr.FormulaError, match="feols takes no smooths"):
        fr.feols("y ~ s(x) | g", CURVED)


@pytest.mark.parametrize("source", CHUNKED)
@pytest.mark.parametrize("name", ["ols", "logit", "coxph"])
def test_every_source_gives_the_fit_in_memory(name, source, tmp_path):
    found = smooth_model(name, data=CHUNKED[source](CURVED, tmp_path)).fit()
    assert_same_smooths(found, smooth_fit(name))
    assert_allclose(found.params, smooth_fit(name).params, rtol=1e-4)


@pytest.mark.parametrize(("name", "more"), [("ols", 0), ("logit", 3), ("poisson", 3), ("coxph", 3)])
def test_a_smooth_takes_about_the_passes_of_a_spline(name, more):
    def passes(terms):
        source = Counting(cut(CURVED))
        smooth_model(name, terms, source).fit()
        return source.passes

    assert passes("s(x) + z") <= passes("cr(x, df=9, constraints='center') + z") + more
