import numpy as np
import pandas as pd
import pytest

import formreg as fr


@pytest.mark.parametrize("rows", [30, 5000])  # many distinct values are summarised by quadrature
def test_poly_is_the_orthonormal_basis_of_the_powers(rows):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.gamma(2, size=rows), "y": rng.normal(size=rows)})
    q, r = np.linalg.qr(np.vander(data.x - data.x.mean(), 5, increasing=True))
    found = fr.ols("y ~ poly(x, 4)", data).fit().design_matrix()
    np.testing.assert_allclose(found.iloc[:, 1:], (q * np.sign(np.diag(r)))[:, 1:], atol=1e-11)


def test_poly_predicts_as_the_raw_powers_do(crime):
    new = {"poverty": [0.0, 12.5, 40.0]}
    expected = np.polyval(np.polyfit(crime.poverty, crime.murder, 3), new["poverty"])
    for terms in ("poly(poverty, 3)", "poly(poverty, degree=3, raw=True)"):
        np.testing.assert_allclose(fr.ols(f"murder ~ {terms}", crime).fit().predict(new), expected)


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ("poly(x, 3)", "under the 3 distinct values"),
        ("poly(x, 0)", "at least 1"),
        ("scale(same)", "all the same"),
        ("bs(x)", "df= or knots="),
        ("bs(x, df=2)", "at least 3"),
        ("bs(x, knots=[9])", "outside the range"),
        ("ns(x)", "df= or knots="),
        ("ns(x, df=1, intercept=True)", "at least 2"),
        ("ns(x, df=2, intercept='no')", "intercept"),
        ("ns(x, df=4, knots=[2])", "implies 3 knots"),
        ("ns(x, knots=[9])", "outside the range"),
        ("ns(x, knots=[3])", "strictly between"),
        ("ns(x, df=2, lower_bound=3, upper_bound=4)", "strictly between"),
        ("ns(x, df=2, lower_bound=5, upper_bound=6)", "no value lies between"),
        ("ns(same, df=3)", "range of values"),
        ("cr(same, df=3)", "range of values"),
        ("bs(x, df=10**6)", "at most"),
        ("bs(x, knots=np.arange(10**9))", "more than 10,000"),
    ],
)
def test_a_transform_that_cannot_be_learned_says_why(terms, cause):
    data = {"x": [1, 2, 3, 3], "same": [2.0] * 4, "y": [1.0, 2, 4, 3]}
    with pytest.raises(fr.FormulaError, match=cause):
        fr.ols(f"y ~ {terms}", data).fit()
