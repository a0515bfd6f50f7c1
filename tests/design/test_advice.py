"""Formulas in other programs' notation work, or the message says what to write."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import formreg as fr

RNG = np.random.default_rng(8)
SHOPS = pd.DataFrame(
    {
        "sales": RNG.normal(size=60),
        "price": RNG.uniform(1, 5, 60),
        "staff": RNG.uniform(1, 5, 60),
        "floor-area": RNG.uniform(1, 5, 60),
        "town": np.resize(["Ayr", "Ely", "Rye"], 60),
        "lead": np.resize([-4, -2, 1, 3], 60),
        "open": RNG.integers(0, 2, 60),
        "sale": RNG.integers(0, 2, 60),
    }
)


def fit_of(terms, data=SHOPS, **options):
    return fr.ols(f"sales ~ {terms}", data, **options).fit()


@pytest.mark.parametrize(
    ("terms", "advice"),
    [
        ("floor-area", "`floor-area`"),
        ("relevel(town, 'Ely')", "Treatment("),
        ("C(town, base='Ely')", "Treatment("),
        ("as.factor(lead)", "C(x)"),
        ("as.numeric(town)", "astype(float)"),
        ("price %in% town", "b/a"),
        ("poly(price, 2, raw=TRUE)", "Write True"),
        ("price, staff", "Join terms with +"),
        ("i.lead", "C(lead)"),
        ("ib3.lead", "C(lead, Treatment(3))"),
        ("ib2.town", "label of code 2"),
        ("rcs(price, 3)", "ns(x, df=2)"),
        ("us(price | town)", "covariance of residuals"),
        ("ar1(price | town)", "covariance of residuals"),
        ("town##price", "a*b"),
        ("shops$price", "data$x write x"),
        ("open && sale", "I(~a & b)"),
        ("price [pw=staff]", "weights="),
        ("price + cluster(town)", "groups="),
        ("price if open == 1", "data[mask]"),
        ("L.price", "compute a column"),
        ("price.diff()", "compute a column"),
        ("ln(price)", "np.log(x)"),
        ("price | town", "absorbs no fixed effects"),
        ("price + (price | town)", "mixedlm"),
        ("C(town, 'Ely')", "Treatment('Ely')"),
        ("C(town, contr.sum)", "C(x, Sum)"),
        ("C(town, Treatment(“Ely”))", "Retype"),
        ("price – staff", "Retype"),
        ("price + price²", "I(x**2)"),
        ("price > -1", "I(x > -1)"),
        ("cut(price, 3)", "pd.cut(x, [0, 10, 20])"),
        ("is.na(price)", "fill or flag"),
        ("log(price, 10)", "log10(x)"),
        ("I(town = 'Ely')", "=="),
        ("'floor-area'", "`floor-area`"),
        ("price + 2019", "`2019`"),
        ("I(~price)", "columns of 0 and 1"),
    ],
)
def test_the_error_says_what_to_write(terms, advice):
    with pytest.raises(fr.FormregError, match=re.escape(advice)) as error:
        fit_of(terms)
    assert "center(" not in str(error.value)


@pytest.mark.parametrize(
    ("terms", "meant", "advice"),
    [
        ("price - staff", "price", "I(x - staff)"),
        ("price * price", "price", "I(price**2)"),
        ("price / staff", "price + price:staff", "I(price / staff)"),
        ("open | sale", "I(open | sale)", "absorbs no fixed effects"),
        ("price - offset(staff)", "price", "+ offset(-x)"),
    ],
)
def test_a_likely_slip_keeps_patsys_meaning_and_warns(terms, meant, advice):
    with pytest.warns(fr.DataWarning, match=re.escape(advice)):
        fit = fit_of(terms)
    assert_allclose(fit.params, smf.ols(f"sales ~ {meant}", SHOPS).fit().params)


@pytest.mark.parametrize(
    "terms",
    [
        "price * staff - price:staff",
        ". - town",
        "town / price",
        "I(open | sale)",
        "`floor-area`",
        "C(lead, Treatment(-2))",
        "C(town, Treatment(-1))",
        "C(price > 2, Treatment(-1))",
    ],
)
def test_the_usual_uses_of_the_same_operators_do_not_warn(terms):
    fit_of(terms)


@pytest.mark.parametrize(
    ("levels", "text"),
    [
        (pd.period_range("2023-01", periods=3, freq="M"), "2023-02"),
        (pd.date_range("2023-01-01", periods=3), "2023-01-02"),
        (pd.interval_range(0, 3), "(1, 2]"),
    ],
)
def test_a_level_can_be_named_by_the_text_it_prints(levels, text):
    fit = fit_of(f"C(when, Treatment('{text}'))", SHOPS.assign(when=levels.repeat(20)))
    assert_allclose(fit.params["Intercept"], SHOPS["sales"][20:40].mean())


def test_a_tilde_negates_a_column_of_zeros_and_ones():
    assert_allclose(fit_of("I(~open & sale)").params, fit_of("I((1 - open) * sale)").params)
    assert_allclose(fit_of("C(~open)").params, fit_of("I(1 - open)").params)


def test_a_function_that_changes_after_the_fit_is_refused():
    settings = {"cap": 3}
    fit = fit_of("capped(price)", env={"capped": lambda x: np.minimum(x, settings["cap"])})
    before, settings["cap"] = fit.predict(SHOPS), 2
    with pytest.raises(fr.DataError, match=r"capped\(\) from env gives other values"):
        fit.predict(SHOPS)
    settings["cap"] = 3
    assert_allclose(fit.predict(SHOPS), before)


@pytest.mark.parametrize(
    "contrast", ["Treatment(-1)", "Treatment(0)", "Sum(0)", "Sum(-1)", "Sum(2)"]
)
@pytest.mark.parametrize("dtype", [int, float, str, "category"])
def test_among_numbers_a_reference_is_never_a_position(contrast, dtype):
    with pytest.raises(fr.DataError, match=r"has no rows\. Choose from '?-[24]"):
        fit_of(f"C(lead, {contrast})", SHOPS.astype({"lead": dtype}))


def test_effects_say_what_they_are_and_what_they_leave_out():
    table = fit_of("town + open").marginal_effects()
    assert list(table["contrast"]) == ["Ely - Ayr", "Rye - Ayr", "dY/dX"]
    with pytest.warns(fr.DataWarning, match=r"floor\(price\) changes only in steps"):
        fit_of("np.floor(price)").marginal_effects()
    fit_of("np.maximum(price, 2)").marginal_effects()


def test_the_rows_of_a_t_test_are_named_by_their_hypotheses():
    fit = fit_of("price + staff")
    table = fit.t_test("price = 2 * staff, staff = 1.5").summary_frame()
    assert list(table.index) == ["price - 2 * staff = 0", "staff = 1.5"]
    assert list(fit.t_test(np.eye(3)[1:]).summary_frame().index) == ["c0", "c1"]
