import datetime as dt

import numpy as np
import pandas as pd
import pytest
from model_table import rows

import formreg as fr

DATA = rows().assign(day=pd.date_range("2020-01-01", periods=300))
FOUR = DATA.iloc[:4]


@pytest.fixture(scope="module")
def fit():
    return fr.ols("amount ~ np.log(x) + g + C(copies) + day.dt.day_of_year", DATA).fit()


def test_the_fitted_rows_pass_without_the_response(fit):
    found = fit.check_data(DATA.drop(columns="amount"))
    assert list(found.index) == ["x", "g", "copies", "day"]
    assert list(found["type"]) == list(found["fitted_type"]) == ["number", "text", "number", "time"]
    assert found["ok"].all()
    assert (found[["share_missing", "share_outside"]] == 0).all(axis=None)


@pytest.mark.parametrize(
    ("name", "new", "problem"),
    [
        ("g", FOUR.drop(columns="g"), "absent"),
        ("x", FOUR.assign(x="1,5"), "from number to text"),
        ("x", FOUR.assign(x=pd.Categorical(list("abab"))), "x"),
        ("x", FOUR.assign(x=-1.0), "not finite"),
        ("g", FOUR.assign(g=1), "from text to number"),
        ("g", FOUR.assign(g="z"), "unseen levels: 'z'"),
        ("copies", FOUR.assign(copies=2.5), "unseen levels: 2.5"),
        ("day", FOUR.assign(day="2020-01-01"), "from time to text"),
        ("g", FOUR.assign(g=[[1]] * 4), "neither numbers nor labels"),
        ("g", pd.concat([FOUR, FOUR["g"]], axis=1), "more than one column"),
    ],
)
def test_what_predict_refuses_is_reported_on_its_row(fit, name, new, problem):
    found = fit.check_data(new)
    assert list(found.index[~found["ok"]]) == [name]
    assert problem in found.loc[name, "problem"]
    with pytest.raises(fr.FormregError):
        fit.predict(new)


def test_shares_are_of_all_rows(fit):
    days = pd.to_datetime(["2019-12-31", "2020-01-01", "2021-01-01", None])
    x = [1.0, DATA["x"].max(), np.nan, np.nan]
    found = fit.check_data(FOUR.assign(x=x, g=["z", "y", "z", None], day=days))
    assert found["share_missing"].tolist() == [0.5, 0.25, 0, 0.25]
    assert found["share_outside"].tolist() == [0.25, 0.75, 0, 0.5]
    assert found["unseen_levels"].tolist() == [[], ["y", "z"], [], []]
    assert found["ok"].tolist() == [True, False, True, True]


@pytest.mark.parametrize("dtype", ["Int64", "float32", "category", object])
def test_the_range_holds_in_any_dtype(fit, dtype):
    found = fit.check_data(FOUR.assign(x=[50, 50, 500, None]).astype({"x": dtype})).loc["x"]
    assert (found["ok"], found["share_missing"], found["share_outside"]) == (True, 0.25, 0.25)


def test_dates_as_objects_have_a_range():
    data = DATA.assign(day=[dt.date(2020, 1, day) for day in DATA["copies"]])
    fit = fr.ols("amount ~ C(day)", data).fit()
    found = fit.check_data({"day": [dt.date(2020, 1, 2), dt.date(2021, 1, 1), None, None]})
    assert found.loc["day", ["share_missing", "share_outside"]].tolist() == [0.5, 0.25]


def test_text_is_neither_inside_nor_outside_a_range(fit):
    assert np.isnan(fit.check_data(FOUR.assign(x="a")).loc["x", "share_outside"])


def test_an_empty_column_is_a_problem_but_an_empty_frame_is_not(fit):
    assert fit.check_data(FOUR.assign(g=None)).loc["g", "problem"] == "every value is missing"
    assert fit.check_data(FOUR.iloc[:0])["ok"].all()


def test_a_model_without_predictors_has_no_rows_but_the_same_types(fit):
    found = fr.ols("amount ~ 1", DATA).fit().check_data(FOUR)
    assert found.empty
    assert found.dtypes.equals(fit.check_data(FOUR).dtypes)
