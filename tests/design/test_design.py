"""`design_matrix()` against `patsy.dmatrix`: names, order and values."""

import math

import numpy as np
import pandas as pd
import patsy
import pytest
from every_model import quietly

import formreg as fr

ENV = {
    "double": lambda values: 2 * values,
    "order": ["c", "b", "a"],
    "knots": [2, 3],
    "rate": 2.5,
    "matrix": np.array([[1, 0], [0, 1], [-1, -1.0]]),
}
FORMULAS = r"""
    1; x; 0 + x; x - 1 + 1; a; 0 + a; a + b; 0 + a + b; a * b; a:b; 0 + a:b; a + a:b; a / b
    a / x; x:a; x * a; x:a + z; a * b * t; a:b:t; x:z:a + a; (x + z + a)**2; (a + b) / x
    t; t:x; ordered; integers; intervals; bands; signs; 0 + many; many * x; many:a + b
    C(k); C(whole); C(t); C(k > 2); C(k // 2); C(k / 2); C(k % 2); C(np.floor(z)); C(round(z))
    C(a, Treatment('b')); C(a, Treatment(reference="c")); C(k, Treatment(2)); C(a, Treatment(-1))
    C(a, Treatment(0)); C(a, Sum); C(a, Sum('a')); C(a, contrast=Helmert); C(a, Diff); C(k, Poly)
    C(k, Poly([1, 2, 4, 8])); 0 + C(a, Sum) * C(b, Helmert); 0 + C(a, Diff):x; C(ordered, Poly)
    C(a, levels=order); C(k, levels=range(1, 5)); C(a, matrix); C(a, [[1, 0], [0, 1], [-1, -1]])
    C(a, ContrastMatrix([[1], [0], [-1]], ["[trend]"])); C(many, Sum) * x; C(many, Helmert):b
    C(z.astype(int)); C(k.astype(str)); k.astype("category"); pd.Categorical(k); C(a + "_" + b)
    I(x ** 2); I( x  **2 ); I(1 / z); I(-x); I(2 ** k); I(1e3 * x + rate); I(1 - t); I(~t); I(t * x)
    I(x > 0); I((x > 0) & (z > 2)); I((x > 0) * (z > 2)); I(a == "a"):x; I(a > "a")
    I(dummy & (k > 1)); I(dummy | t.astype(int)); Q("x"); C(Q("a")); np.log(Q('z')); double(x):a
    np.log(z); np.log1p(z); np.power(x, 2); np.maximum(x, 0); np.where(x > 0, "up", "down")
    np.where(a == "a", x, 0); np.clip(x, 0, None); np.sin(2 * np.pi * z); I(x * math.log(2))
    np.vander(x, 3); np.interp(z, [1, 5], [0, 1]); np.isin(k, [1, 2]); pow(x, 2); abs(x)
    x.pow(2); x.div(z); x.gt(0); a.eq("a"); x.clip(lower=0); x.clip(0, z); x.where(x > 0, 0)
    x.values; round(z, 1); I(integers == 1)
    x.apply(np.exp); x.map(double); a.map({"a": 1, "b": 2, "c": 4}); a.replace({"a": "b"})
    a.replace("a", "b"); a.isin(["a", "b"]); a.isin({"a"}); a.str.upper(); C(bands.str[0])
    bands.str[:2].isin(["18"]); z.between(2, 3); k.astype(np.float64); pd.cut(z, [0, 2, 3, 6])
    C(pd.cut(z, bins=[0, 2, 6], labels=["low", "high"])); C(day.dt.month); I(day > "2021-01-01")
    I((day - pd.Timestamp("2020-01-01")) / pd.Timedelta(days=1)); pd.to_datetime(iso).dt.year
    I(iso >= "2021-01-01"); center(x) * a; standardize(x); scale(x, ddof=1); I(center(x) ** 2)
    center(np.log(z)); standardize(bs(x, 4)); C(center(x) > 0); bs(x, df=5); bs(k, df=5)
    bs(z, knots=knots, degree=2); bs(z, df=3, degree=0); 0 + bs(z, df=4, include_intercept=True)
    bs(z, knots=np.linspace(2, 4, 3)); bs(z, knots=np.arange(2, 4)); a * bs(x, 4); bs(x, 4):many
    bs(z, 4, lower_bound=0, upper_bound=6); bs(x, 4):bs(z, 3); cr(x, df=4); cr(z, knots=[3, 2, 2])
    cr(x, df=4, constraints="center"); cc(z, df=4); cc(z, df=4, constraints="center")
    cc(z, df=4, lower_bound=2, upper_bound=4); te(cr(x, df=3), cc(z, df=3)); te(bs(x, df=3), z)
    te(cr(x, df=3), cr(z, df=3), constraints="center")
"""
FACTORS = ["a", "b", "t", "C(k, Sum)", "C(a, Helmert)", "many", "C(many, Diff)"]
FACTORS += ["x", "z", "bs(z, 3)"]


@pytest.fixture(scope="module")
def frame():
    rng, rows = np.random.default_rng(0), 150
    z, k = rng.uniform(1, 5, rows), rng.integers(1, 5, rows)
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D")
    levels = ["low", "mid", "high"]
    return pd.DataFrame(
        {
            "y": rng.normal(size=rows),
            "x": rng.normal(size=rows),
            "z": z,
            "k": k,
            "whole": k * 1.0,
            "dummy": rng.integers(0, 2, rows),
            "a": rng.choice(list("abc"), rows),
            "b": rng.choice(["u", "v"], rows),
            "t": rng.random(rows) < 0.5,
            "many": rng.choice(list("abcdefghijk"), rows),
            "bands": rng.choice(["18-24", "25-34", "35+"], rows),
            "signs": rng.choice(["<50", ">50"], rows),
            "ordered": pd.Categorical(rng.choice(levels, rows), levels, ordered=True),
            "integers": pd.Categorical(k),
            "intervals": pd.cut(z, 3),
            "day": day,
            "iso": day.strftime("%Y-%m-%d"),
        }
    )


def patsys(terms, frame):
    names = patsy.EvalEnvironment([{**ENV, "np": np, "pd": pd, "math": math}])
    return patsy.dmatrix(terms, frame, eval_env=names, return_type="dataframe")


def assert_equal(found, expected):
    assert list(found.columns) == list(expected.columns)
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(
    "terms", [terms.strip() for line in FORMULAS.strip().splitlines() for terms in line.split(";")]
)
def test_the_design_is_patsys_on_the_fitted_rows_and_on_a_few_of_them(terms, frame):
    fit, expected = quietly(fr.ols(f"y ~ {terms}", frame, env=ENV).fit), patsys(terms, frame)
    assert_equal(fit.design_matrix(), expected)
    assert_equal(fit.design_matrix(frame.iloc[[7, 2]]), expected.iloc[[7, 2]])


def generated(rng, factors, deepest):
    terms = [
        rng.choice([":", ":", ":", "*", "/"]).join(
            rng.choice(factors, rng.integers(1, deepest + 1), replace=False)
        )
        for _ in range(rng.integers(1, 5))
    ]
    return " + ".join([rng.choice(["0", "1"]), *terms])


@pytest.mark.parametrize("seed", range(40))
def test_generated_interactions_are_coded_as_by_patsy(seed, frame):
    rng = np.random.default_rng(seed)
    factors = [name for name in FACTORS if name != rng.choice(["many", "C(many, Diff)"])]
    terms = generated(rng, rng.choice(factors, 5, replace=False), 4)
    model, expected = fr.ols(f"y ~ {terms}", frame), patsys(terms, frame)
    assert model.exog_names == list(expected.columns), terms
    np.testing.assert_allclose(model.exog, expected, rtol=1e-12, atol=1e-12, err_msg=terms)


@pytest.mark.parametrize("seed", range(4))
def test_deep_interactions_of_factors_are_named_as_by_patsy(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: ["u", "v"] for name in "abcdef"}).assign(y=[0.0, 1.0])
    for _ in range(15):
        crossed = [rng.permutation(list("abcdef"))[: rng.integers(1, 7)] for _ in range(5)]
        terms = " + ".join([rng.choice(["0", "1"]), *map(":".join, crossed)])
        expected = patsy.dmatrix(terms, data).design_info.column_names
        assert fr.ols(f"y ~ {terms}", data).exog_names == expected, terms


@pytest.mark.parametrize("terms", ["many * x + a", "0 + C(many, Sum):b + z", "many:bs(z, 3) + t"])
def test_factors_that_stay_as_codes_give_the_dense_fit(terms, frame):
    expected = patsys(terms, frame).to_numpy()
    fitted = expected @ np.linalg.lstsq(expected, frame.y, rcond=None)[0]
    fit = quietly(fr.ols(f"y ~ {terms}", frame).fit)
    np.testing.assert_allclose(fit.predict(frame), fitted, atol=1e-8)


def test_new_rows_get_the_learned_means_and_knots(frame):
    terms = "center(x) + standardize(z):a + bs(z, df=5) + cr(x, df=4, constraints='center')"
    new = frame.iloc[:9].assign(x=np.linspace(-1, 1, 9), z=np.linspace(2, 4, 9))
    info = patsys(terms, frame).design_info
    expected = patsy.build_design_matrices([info], new, return_type="dataframe")[0]
    assert_equal(quietly(fr.ols(f"y ~ {terms}", frame).fit).design_matrix(new), expected)
