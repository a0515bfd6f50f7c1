"""What a message recommends is taken from that message, run, and held to what was meant."""

import re
from datetime import time

import numpy as np
import pandas as pd
import pytest
from every_model import quietly
from numpy.testing import assert_allclose

import formreg as fr

RNG = np.random.default_rng(4)
X, Z, G = RNG.uniform(0.5, 19, 90), RNG.uniform(1, 9, 90), np.resize(["a", "b", "c"], 90)
CODE = np.resize([1, 2, 3, 2, 3], 90)
DATA = pd.DataFrame({"y": RNG.normal(size=90), "x": X, "z": Z, "g": G, "code": CODE})
DATA = DATA.assign(a=X > 9, b=Z > 4, id=np.arange(90) // 3)
A, B = DATA["a"].to_numpy(), DATA["b"].to_numpy()


def message_of(formula, data=DATA, model=fr.ols):
    with pytest.raises(fr.FormregError) as caught:
        model(formula, data).fit()
    return str(caught.value)


def dummies(values, *levels):
    return np.array([values == level for level in levels]).T


@pytest.mark.parametrize(
    ("written", "advised", "columns"),
    [
        ("ln(x)", "np.log(x)", np.log(X)),
        ("log(x, 5)", "I(log(x) / log(5))", np.emath.logn(5, X)),
        ("x**2", "I(x**2)", X**2),
        ("I(x^2)", "I(x**2)", X**2),
        ("2 * x", "I(2 * x)", 2 * X),
        ("pol(x, 2)", "poly(x, 2, raw=True)", np.c_[X, X**2]),
        ("pmax(x, 0)", "np.maximum(x, 0)", X),
        ("as.integer(x)", "np.trunc(x.astype(float))", X // 1),
        ("as.numeric(x)", "x.astype(float)", X),
        ("I(x - x.mean())", "center(x)", X - X.mean()),
        ("cut(x, 2)", "pd.cut(x, [0, 10, 20])", X > 10),
        ("ifelse(a, 1, 2)", "np.where(a, 1, np.where(b, 2, 0))", A + 2 * (~A & B)),
        ("!a && b", "I(~a & b)", ~A & B),
        ("i.code", "C(code)", dummies(CODE, 2, 3)),
        ("ib2.code", "C(code, Treatment(2))", dummies(CODE, 1, 3)),
        ("ibn.code", "0 + C(code)", dummies(CODE, 1, 2, 3)),
        ("i2.code", "I(code == 2)", CODE == 2),
        ("C(g, 'b')", "Treatment('b')", dummies(G, "a", "c")),
        ("(1 | g)", "C(g)", dummies(G, "b", "c")),
    ],
)
def test_an_advised_term_has_the_columns_that_were_meant(written, advised, columns):
    assert advised in message_of(f"y ~ {written}")
    term = f"C(g, {advised})" if advised.startswith("Treatment") else advised
    found = fr.ols(f"y ~ {term}", DATA).fit().design_matrix()
    assert_allclose(found.drop(columns="Intercept", errors="ignore"), np.c_[columns], atol=1e-12)


def cube(knot):
    return np.maximum(X - knot, 0) ** 3


@pytest.mark.parametrize(
    ("written", "advised", "basis"),
    [
        (
            "rcs(x, 3)",
            "ns(x, knots=[5], lower_bound=2, upper_bound=8)",
            [X, cube(2) - 2 * cube(5) + cube(8)],
        ),
        ("lsp(x, 5)", "bs(x, degree=1, knots=[5])", [X, np.maximum(X - 5, 0)]),
    ],
)
def test_an_advised_spline_is_the_curve_that_was_meant(written, advised, basis):
    assert advised in message_of(f"y ~ {written}")
    columns = np.c_[np.ones(90), np.transpose(basis)]
    expected = columns @ np.linalg.lstsq(columns, DATA["y"], None)[0]
    assert_allclose(quietly(fr.ols(f"y ~ {advised}", DATA).fit).fittedvalues, expected)


@pytest.mark.parametrize(
    ("written", "advised", "width"),
    [("rcs(x, 3)", "ns(x, df=2)", 2), ("C(x, contr.sum)", "Sum", 89)],
)
def test_an_advised_basis_has_its_degrees_of_freedom(written, advised, width):
    assert advised in message_of(f"y ~ {written}")
    term = advised if "(" in advised else f"C(x, {advised})"
    assert len(fr.ols(f"y ~ {term}", DATA).exog_names) == width + 1


def test_the_advised_lag_is_of_the_row_before_in_the_same_unit():
    code = re.search(r"(data\.groupby.*?shift\(1\))", message_of("y ~ L.x"))[1]
    assert_allclose(eval(code, {"data": DATA})[:5], [np.nan, X[0], X[1], np.nan, X[3]])


DAYS = pd.Series(pd.date_range("2020-01-01", periods=90))


@pytest.mark.parametrize(
    "times",
    [
        DAYS,
        DAYS.dt.date,
        DAYS.dt.tz_localize("Europe/Paris"),
        DAYS.dt.to_period("D"),
        DAYS.dt.strftime("%Y-%m-%d"),
        DAYS.dt.strftime("%d/%m/%Y"),
        pd.to_timedelta(np.arange(90), "s"),
        [time(0, *divmod(second, 60)) for second in range(90)],
    ],
)
def test_the_advised_number_counts_the_time(times):
    df = DATA.assign(when=times)
    code = re.search(r"as with (.*(?:days|seconds\(\)))", message_of("y ~ when", df))[1]
    assert list(eval(code, {"pd": pd, "df": df})) == list(range(90))


def test_classes_with_a_random_term_are_sent_to_clusters():
    model = fr.mnlogit
    assert 'cov_type="cluster"' in message_of("code ~ x + (1 | id)", model=model)
    assert model("code ~ x", DATA).fit(cov_type="cluster", groups="id").bse.notna().all(axis=None)


def test_a_structure_for_residuals_is_sent_to_models_that_fit():
    message = message_of("y ~ g + us(g | id)", model=fr.mixedlm)
    assert 'gls(formula, data, groups="id", time="visit")' in message
    data = DATA.assign(visit=DATA.groupby("id").cumcount())
    fit = fr.gls("y ~ g", data, groups="id", time="visit", correlation="exchangeable").fit()
    assert_allclose(fit.params, fr.ols("y ~ g", DATA).fit().params)


@pytest.mark.parametrize(("slope", "count"), [("a", 1), ("g", 1), ("z", 2)])
def test_each_simpler_term_of_a_singular_fit_can_be_fitted(slope, count):
    data = DATA.assign(team=np.arange(90) // 15)
    noise = fr.ols(f"y ~ C(team) * {slope}", data).fit().resid  # no team has a slope of its own
    data["y"] = noise + data["team"]
    with pytest.warns(fr.DataWarning, match="singular") as caught:
        fr.mixedlm(f"y ~ {slope} + ({slope} | team)", data).fit()
    terms = re.findall(r"\(.*?\)", str(caught[0].message).partition("simpler term")[2])
    assert len(terms) == count
    for term in terms:
        assert quietly(fr.mixedlm(f"y ~ {slope} + {term}", data).fit).nobs == 90
