"""New rows are matched to the fitted ones by value."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from every_model import every_classifier, every_model, skip_without_arrow, survey
from scipy.special import expit, softmax

import formreg as fr

TERMS = "center(x) + poly(size, 2) + C(count) + group + flag"
INPUTS = ["x", "size", "count", "group", "flag"]
FORMS = {
    "frame": lambda rows: rows,
    "series": lambda rows: rows.iloc[0],
    "scalars": lambda rows: rows.iloc[0].to_dict(),
    "lists": lambda rows: rows.to_dict("list"),
    "reversed columns": lambda rows: rows.iloc[:, ::-1],
    "objects": lambda rows: rows.astype(object),
    "arrow": lambda rows: rows.convert_dtypes(dtype_backend="pyarrow"),
    "floats for levels": lambda rows: rows.astype({"count": float, "flag": float}),
    "fewer categories": lambda rows: rows.astype({"group": "category", "count": "category"}),
    "other categories": lambda rows: rows.assign(
        group=pd.Categorical(rows.group, ["west", "unused", "south", "north"])
    ),
}


@pytest.fixture
def data():
    return survey()


@every_model
@pytest.mark.parametrize("form", FORMS)
def test_a_row_in_any_form_gets_its_fitted_prediction(kind, form, data):
    skip_without_arrow(form)
    fit = kind.fit(TERMS, data)
    found = fit.predict(FORMS[form](data.loc[[5], INPUTS]))
    np.testing.assert_allclose(found, fit.predict().loc[[5]], rtol=1e-12)


@every_model
def test_rows_keep_their_index_and_gaps_give_nan(kind, data):
    fit = kind.fit(TERMS, data)
    new = data[:4].set_axis(list("baab")).assign(group=[data.group[0], None, *data.group[2:4]])
    expected = fit.predict()[:4].set_axis(new.index)
    expected.iloc[1] = np.nan
    assert list(fit.predict(new).index) == list("baab")
    np.testing.assert_allclose(fit.predict(new), expected)
    assert np.isnan(fit.predict(new.assign(x=None))).all(axis=None)
    assert len(fit.predict(new[:0])) == 0


@every_model
@pytest.mark.parametrize(("name", "value"), [("group", "east"), ("count", 9), ("count", 1.5)])
def test_an_unseen_level_is_named_or_gives_nan(kind, name, value, data):
    fit = kind.fit(TERMS, data)
    new = data[:3].assign(**{name: [value, *data[name][1:3]]})
    with pytest.raises(fr.DataError, match=f"{name}.*{value}.*unseen="):
        fit.predict(new)
    found = fit.predict(new, unseen="nan")
    assert np.isnan(found.iloc[0]).all()
    np.testing.assert_allclose(found[1:], fit.predict()[1:3])


@every_model
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: rows.drop(columns="size"), "'size'"),
        (lambda rows: rows.assign(x="1,5"), "'x' holds text"),
        (lambda rows: rows.assign(x=pd.Timestamp(0)), "'x' holds dates"),
        (lambda rows: rows.assign(x=np.inf), "not finite in 3 rows"),
    ],
)
def test_new_data_that_does_not_suit_names_the_column(kind, change, cause, data):
    with pytest.raises(fr.DataError, match=cause):
        kind.fit(TERMS, data).predict(change(data[:3]))


@every_model
@pytest.mark.parametrize("terms", ["I(group == 'west')", "group.isin(['west'])", "I(flag * x)"])
def test_a_column_that_changed_its_type_inside_an_expression_is_refused(kind, terms, data):
    with pytest.raises(fr.DataError, match=r"'group'|'flag'"):
        kind.fit(terms, data).predict(data[:3].assign(group=1, flag="yes"))


@every_model
def test_a_b_spline_continues_its_end_polynomial_with_a_warning(kind, data):
    new = {"size": [-1.0, 5.0, 11.0]}
    with pytest.warns(fr.ExtrapolationWarning, match=r"bs\(size, 3\).*2 rows"):
        found = kind.fit("bs(size, 3)", data).predict(new)
    if kind.penalised:  # a penalty depends on the basis, so continue this fit's own scores
        cubic = np.polyfit(data["size"], kind.fit("bs(size, 3)", data).fittedvalues, 3)
        link = {"lasso": np.asarray, "ridge": expit, "elastic_net": partial(softmax, axis=1)}
        expected = link[kind.name](np.vander(new["size"], 4) @ cubic)
    else:
        expected = kind.fit("size + I(size**2) + I(size**3)", data).predict(new)
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_a_natural_spline_continues_in_a_straight_line(data):
    fit, top = fr.ols("score ~ 0 + cr(size, df=4)", data).fit(), data["size"].max()
    with pytest.warns(fr.ExtrapolationWarning):
        steps = np.diff(fit.predict({"size": top + np.array([-1e-5, 0, 1, 2])}))
    np.testing.assert_allclose(steps[1:], steps[0] / 1e-5, rtol=1e-6)


@every_classifier
def test_rows_that_lack_a_class_are_scored_against_the_models_classes(kind, data):
    fit, last = kind.fit(TERMS, data), data[kind.response].max()
    rows = data[data[kind.response] == last]
    chances = np.asarray(fit.predict(rows)).reshape(len(rows), -1)[:, -1]
    metrics = fit.evaluate(rows)
    assert metrics["accuracy"] == pytest.approx((fit.predict_class(rows) == last).mean())
    # The scores of least squares are not probabilities.
    expected = np.nan if kind.name == "squared" else -np.log(chances).mean()
    assert metrics["cross_entropy"] == pytest.approx(expected, nan_ok=True)
