"""Where statsmodels' names stop, and the caller's functions."""

import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from model_table import rows

import formreg as fr
from formreg.fitting.hints import BORROWED

DATA = rows()


@pytest.mark.slow
def test_importing_and_using_borrowed_names_imports_no_slow_library():
    code = (
        "import sys, formreg as fr; fit = fr.glm('vote ~ age', fr.datasets.load('anes96'),"
        "'binomial').fit(); fit.family.link(fit.mu); fit.get_margeff().summary();"
        "slow = {'statsmodels', 'sklearn', 'scipy.stats', 'scipy.interpolate', 'matplotlib'};"
        "assert not slow & set(sys.modules);"
        "fr.sklearn.FormulaRegressor"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_borrowed_names_stay_out_of_dir():
    fit = fr.ols("amount ~ x", DATA).fit()
    assert {name for *_, name in BORROWED} & {*dir(fit), *dir(fit.model)} == {
        "predict",
        "to_statsmodels",
    }


def test_private_attributes_point_to_the_conversion():
    fit = fr.ols("amount ~ x", DATA).fit()
    for call in (
        partial(sm.graphics.plot_fit, fit, "x", ax=Figure().subplots()),
        partial(sm.stats.anova_lm, fit),
    ):
        with pytest.raises(fr.FormregError, match="to_statsmodels"):
            call()


def test_a_fits_family_serves_another_model():
    fit = fr.glm("claims ~ x", DATA, "tweedie", power=1.3, link="sqrt").fit()
    pd.testing.assert_series_equal(fr.glm("claims ~ x", DATA, fit.family).fit().params, fit.params)


@pytest.mark.parametrize(
    ("terms", "dummy"), [("x + I(x**2)", False), ("x * u", False), ("bs(x, df=4)", False), ("g", 1)]
)
def test_margins_warn_of_a_variable_in_several_columns(terms, dummy):
    with pytest.warns(fr.DataWarning, match="marginal_effects"):
        fr.logit(f"answer ~ {terms}", DATA).fit().get_margeff(dummy=dummy)


def test_frequency_weights_count_as_repeated_rows():
    repeated = DATA.loc[DATA.index.repeat(DATA["copies"])]
    given = ((DATA, {"freq_weights": "copies"}), (repeated, {}))
    first, second = (fr.logit("answer ~ x + g", d, **o).fit().get_margeff() for d, o in given)
    pd.testing.assert_frame_equal(first.summary_frame(), second.summary_frame())
    first, second = (fr.ols("I(amount**3) ~ x", d, **o).fit() for d, o in given)
    assert first.condition_number == pytest.approx(second.condition_number)
    pd.testing.assert_frame_equal(
        first.outlier_test("holm"), second.outlier_test("holm").groupby(level=0, sort=False).first()
    )


def test_fits_that_are_not_nested_are_not_compared():
    large, other = (fr.ols(f"amount ~ {terms}", DATA).fit() for terms in ("x + g", "u"))
    for compare in (large.compare_f_test, large.compare_lr_test):
        with pytest.raises(fr.FormregError, match="nested"):
            compare(other)


def test_linear_is_the_older_spelling_of_which():
    fit = fr.logit("answer ~ x", DATA).fit()
    np.testing.assert_allclose(fit.predict(DATA, linear=True), fit.model.exog @ fit.params)
    with pytest.raises(fr.FormregError, match="which must be"):
        fit.predict(which="var")
    with pytest.raises(TypeError, match="unknown"):
        fit.predict(which="linear", unknown=1)


def test_env_comes_first_then_the_built_ins_and_then_the_caller():
    def twice(x):
        return 2 * x

    def sqrt(x):
        raise AssertionError

    slope = fr.ols("amount ~ x", DATA).fit().params.iloc[1]
    fits = [fr.ols("amount ~ twice(x)", DATA, env=e).fit() for e in (None, {"twice": np.negative})]
    assert [fit.params.iloc[1] for fit in fits] == pytest.approx([slope / 2, -slope])
    np.testing.assert_allclose(fr.ols("amount ~ sqrt(x)", DATA).exog[:, 1], DATA["x"] ** 0.5)


def test_the_callers_variables_are_not_read_and_load_reads_nothing(tmp_path):
    def shifted(x, by=1):
        return x + by

    by = 2  # noqa: F841
    with pytest.raises(fr.FormulaError, match="'by' is not a column"):
        fr.ols("amount ~ shifted(x, by)", DATA)
    fr.ols("amount ~ shifted(x)", DATA).fit().save(tmp_path / "fit.json")
    with pytest.raises(fr.FormregError, match="env="):
        fr.load(tmp_path / "fit.json")


@pytest.mark.parametrize("model", [fr.ols, fr.glm, fr.quantreg, fr.rlm])
@pytest.mark.parametrize(("terms", "expected"), [("x", 1), ("0 + x", 0), ("0 + g + x", 1)])
def test_k_constant_says_whether_the_columns_span_a_constant(model, terms, expected):
    options = {"q": 0.337} if model is fr.quantreg else {}  # here the minimum is unique
    assert model(f"amount ~ {terms}", DATA).fit(**options).k_constant == expected


@pytest.mark.parametrize("option", ["offset", "exposure"])
def test_a_design_matrix_takes_no_offset(option):
    fit = fr.poisson("count ~ x", DATA).fit()
    with pytest.raises(fr.FormregError, match="transform=False takes no offset or exposure"):
        fit.predict(np.ones((1, 2)), transform=False, **{option: 2.0})
