import pickle

import numpy as np
import pandas as pd
import pytest
from model_table import rows
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.model_selection import TimeSeriesSplit

import formreg as fr

DATA = rows(150).assign(event=lambda d: 1 * (d["answer"] == "yes"), site=np.arange(150) % 10)
PLACE = np.arange(150)


def ols(terms, data=DATA, **options):
    return fr.ols(f"amount ~ {terms}", data, **options).fit()


def assert_as_alone(table, fits, **options):
    for name, fit in fits.items():
        expected = fit.cross_validate(**options).metrics
        assert_allclose(table.loc[name, expected.index], expected, atol=1e-12)


@pytest.mark.parametrize("cv", [4, TimeSeriesSplit(3), PLACE % 3], ids=["count", "times", "array"])
def test_differences_are_paired_over_the_folds(cv):
    fits = {"poor": ols("u"), "good": ols("x + flag"), 3: fr.ridge("amount ~ x", DATA).fit(alpha=1)}
    table = fr.compare(fits, cv=cv, seed=2)
    assert table.index.tolist() == ["good", 3, "poor"]
    assert_as_alone(table, fits, cv=cv, seed=2)
    poor, good = (fits[name].cross_validate(cv, seed=2) for name in ("poor", "good"))
    difference = poor.metrics["rmse"] - good.metrics["rmse"]
    error = stats.sem(poor.folds["rmse"] - good.folds["rmse"])
    assert_allclose(table[["difference", "std_error"]].iloc[[0, 2]], [[0, 0], [difference, error]])


@pytest.mark.slow
def test_every_kind_of_classifier_is_ranked_by_brier():
    formula = "answer ~ x + flag"
    fits = {
        "logit": fr.logit(formula, DATA, event="no").fit(),
        "mnlogit": fr.mnlogit(formula, DATA).fit(),
        "lda": fr.lda(formula, DATA).fit(),
        "squared": fr.linear_classifier(formula, DATA).fit(),
        "sigmoid": fr.linear_classifier(formula, DATA, loss="sigmoid").fit(),
        "lasso": fr.lasso(formula, DATA, family="binomial").fit(alpha=0.05),
    }
    table = fr.compare(fits)
    assert table["brier"].is_monotonic_increasing
    assert_as_alone(table, fits)
    assert_allclose(table.loc["logit"], table.loc["mnlogit"], atol=1e-9)
    assert fr.compare(fits, metric="auc")["auc"].is_monotonic_decreasing
    assert fr.compare(fits, metric="cross_entropy").index[-1] == "squared"


def test_a_regression_on_an_indicator_stands_beside_classifiers():
    models = {"ols": fr.ols, "squared": fr.linear_classifier, "logit": fr.logit}
    fits = {name: model("event ~ x", DATA).fit() for name, model in models.items()}
    table = fr.compare(fits)
    assert_allclose(table.loc["ols", "rmse"], table.loc["squared", "rmse"])
    assert_as_alone(table, {"logit": fits["logit"]})
    assert table["cross_entropy"].dropna().index.tolist() == ["logit"]
    with pytest.raises(fr.FormregError, match="gives a density"):
        fr.compare(fits, metric="cross_entropy")


@pytest.mark.parametrize("index", [DATA.index, PLACE % 2], ids=["unique", "repeated"])
def test_models_that_lose_different_rows_are_scored_on_the_shared_ones(index):
    data = DATA.assign(x=DATA["x"].mask(PLACE < 10), u=DATA["u"].mask(PLACE >= 130)).set_axis(index)
    with pytest.warns(fr.DataWarning):
        fits = {"x": ols("x", data), "u": ols("bs(u, df=4)", data)}
    with pytest.warns(fr.DataWarning, match="130, 140 rows, and are scored on the 120 shared"):
        table = fr.compare(fits)
    assert table["nobs"].tolist() == [120, 120]
    assert_as_alone(table, {"x": ols("x", data[10:130]), "u": ols("bs(u, df=4)", data[10:130])})


def test_different_frames_are_matched_by_index():
    fits = {"a": ols("x"), "b": ols("u + g", DATA.sort_index())}
    assert_as_alone(fr.compare(fits), {"a": fits["a"], "b": ols("u + g")})
    with pytest.warns(fr.DataWarning, match="100 shared"):
        table = fr.compare({"a": fits["a"], "b": ols("u", DATA[50:].sort_index())})
    assert_as_alone(table, {"a": ols("x", DATA[50:]), "b": ols("u", DATA[50:])})


def test_a_class_that_one_model_lost_is_scored_by_none():
    kept = DATA[DATA["colour"] != "blue"]
    fits = {"all": fr.lda("colour ~ x", DATA).fit(), "two": fr.lda("colour ~ x", kept).fit()}
    with pytest.warns(fr.DataWarning, match="shared"):
        table = fr.compare(fits)
    assert_as_alone(table, {"all": fits["two"], "two": fits["two"]})


def test_a_row_that_one_model_cannot_predict_is_left_out_for_all():
    data = DATA.assign(g=DATA["g"].mask(PLACE == 0, "rare"))
    fits = {"with": ols("x + g", data), "without": ols("x", data)}
    with pytest.warns(fr.DataWarning, match="Left 1 held-out row"):
        table = fr.compare(fits)
    misses = (fits["without"].cross_validate().predictions - data["amount"])[1:]
    assert_allclose(table.loc["without", ["nobs", "mae"]], [149, misses.abs().mean()])


def test_groups_come_from_any_fit_unless_they_disagree():
    lasso = fr.lasso("amount ~ x + u", DATA)
    fits = {"ols": ols("x"), "site": lasso.fit(alpha=0.1, groups="site")}
    assert_as_alone(fr.compare(fits), fits, groups="site")
    fits["other"] = lasso.fit(alpha=0.1, groups=PLACE % 7)
    with pytest.raises(fr.DataError, match="different groups"):
        fr.compare(fits)
    assert_as_alone(fr.compare(fits, groups=PLACE % 6), fits, groups=PLACE % 6)


def test_warnings_and_errors_name_the_model():
    with pytest.warns(fr.CollinearityWarning):
        fits = {name: fr.logit(f"answer ~ {name}", DATA).fit() for name in ("x", "x + I(-x)")}
    with pytest.warns(fr.CollinearityWarning, match=r"5 training sets .* for 'x \+ I"):
        fr.compare(fits)
    with pytest.raises(fr.DataError, match="cannot be fitted for 'x'"):
        fr.compare(fits, cv="answer")


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: fr.ols("exp(amount) ~ x", DATA).fit(), r"'a' \(amount\) and 'b' \(exp"),
        (lambda: fr.logit("answer ~ x", DATA).fit(), "differ in their response"),
        (lambda: ols("x", DATA.assign(amount=-DATA["amount"])), "differ in their response"),
        (lambda: ols("x", weights="w"), "differ in their weights"),
        (lambda: ols("x", DATA.reset_index()), "no fitted row in common"),
        (lambda: ols("x", DATA.set_axis(PLACE % 2)), "index repeats"),
        (lambda: ols("x", DATA.set_index("g", append=True)), "unlike indexes"),
        (lambda: fr.ols("amount ~ x", DATA), r"\.fit\(\)"),
        (lambda: pickle.loads(pickle.dumps(ols("x"))), "holds no rows"),
    ],
)
def test_models_that_cannot_be_compared_are_refused(other, message):
    with pytest.raises(fr.FormregError, match=message):
        fr.compare({"a": ols("x"), "b": other()})


def test_other_refusals():
    fit = ols("x")
    weighted = {role: ols("x", **{role: "copies"}) for role in ("weights", "freq_weights")}
    for fits, options, message in [
        ([fit], {}, "dict of fits"),
        ({}, {}, "at least one"),
        ({"a": fit}, {"metric": "auc"}, "metric must be"),
        ({"a": fit}, {"metric": "r2_corr", "cv": "loo"}, "NaN for every model"),
        ({"a": fr.lda("colour ~ x", DATA).fit(), "b": fit}, {}, "'a' .* and 'b'"),
        (weighted, {}, "differ in their weights"),
    ]:
        with pytest.raises(fr.FormregError, match=message):
            fr.compare(fits, **options)


def test_names_may_be_tuples():
    table = fr.compare({("x", 1): ols("x"), ("u", 2): ols("u")})
    assert table.index.equals(pd.Index([("x", 1), ("u", 2)], tupleize_cols=False))
