import numpy as np
import pandas as pd
import pytest
from model_table import assert_identical, rows
from numpy.testing import assert_allclose, assert_array_equal

import formreg as fr

DATA = rows()


@pytest.mark.parametrize("labels", [(1, 2), (False, True), ("a", "b"), (0.5, 2.5)], ids=str)
def test_predicted_classes_keep_their_type_beside_a_gap(labels):
    data = DATA.assign(y=np.where(DATA["answer"] == "yes", labels[1], labels[0]))
    found = fr.logit("y ~ x", data).fit().predict_class({"x": [0, np.nan, 100]})
    assert found.isna().tolist() == [False, True, False]
    assert [(v, type(v)) for v in found.dropna().tolist()] == [(v, type(v)) for v in labels]


def test_augment_keeps_every_row_and_any_index():
    fit = fr.ols("amount ~ x", DATA).fit()
    new = pd.DataFrame({"x": [40, np.nan, 60], "amount": [1, 2, np.nan]})
    new.index = pd.MultiIndex.from_tuples([("b", 1), ("b", 1), ("a", 0)], names=["i", "j"])
    found, means = fit.augment(new), fit.params["Intercept"] + fit.params["x"] * new["x"]
    assert_identical(found[["x", "amount"]], new)
    assert_allclose(found["fitted"], means, rtol=1e-12)
    assert_allclose(found["resid"], new["amount"] - means, rtol=1e-12)
    assert list(fit.augment(new[["x"]]).columns) == ["x", "fitted"]


def test_augment_overwrites_no_column_of_the_data_or_its_own():
    data = DATA.assign(y=DATA["colour"].map({"blue": "a", "green": "a_", "red": "b"}))
    fit = fr.mnlogit("y ~ x", data).fit()
    found = fit.augment(data[["x"]].assign(fitted_a=-1.0))
    assert found.columns.is_unique
    assert (found["fitted_a"] == -1).all()
    assert_array_equal(found.iloc[:, 2:-1], fit.predict())
    assert list(found["predicted_class"]) == list(fit.predict_class())


def test_the_design_of_an_incomplete_row_is_nan():
    fit = fr.ols("amount ~ x + g", DATA).fit()
    found = fit.design_matrix({"x": [2.0, 3.0], "g": ["c", None]})
    assert_array_equal(found, [[1, 0, 1, 2], [np.nan] * 4])
    assert fit.design_matrix({"x": np.nan, "g": "a"}).isna().all(axis=None)


def test_extrapolation_warns_once_at_the_users_line():
    fit = fr.ols("amount ~ bs(u, df=4)", DATA).fit()
    for method in (fit.predict, fit.augment, fit.design_matrix):
        with pytest.warns(fr.ExtrapolationWarning, match="1 row") as caught:
            method({"u": [0.5, 2.0], "amount": [0, 0]})
        assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("response", "family", "link"),
    [
        ("answer", "binomial", "log"),
        ("count", "poisson", "identity"),
        ("cost", "gamma", "inverse"),
        ("cost", "inverse_gaussian", None),
    ],
)
def test_a_mean_outside_the_range_of_the_family_is_counted(response, family, link):
    fit = fr.glm(f"{response} ~ u", rows(), family, link=link).fit(cov_type="HC1")
    new = pd.DataFrame({"u": [0.5, 1e4, -1e4, np.nan, 1e4, -1e4]})
    fit.predict(new[:1])
    for data in (new, lambda: iter([new[:3], new[3:]])):
        with pytest.warns(fr.ExtrapolationWarning, match="allow in 2 rows") as caught:
            fit.predict(data)
        assert len(caught) == 1
