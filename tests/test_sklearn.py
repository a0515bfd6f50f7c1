"""The scikit-learn estimators, in its own tools and against its own models."""

import warnings
from functools import partial

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from model_table import CLASSES, TERMS, for_each, rows
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.inspection import permutation_importance
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import formreg as fr
from formreg.sklearn import FormulaClassifier, FormulaRegressor

DATA = rows()
X = DATA[["x", "u"]]
PAIRS = [
    (FormulaRegressor("x + u"), LinearRegression(), "amount"),
    (
        FormulaClassifier("x + u"),
        LogisticRegression(C=1e12, solver="newton-cg", tol=1e-10),
        "answer",
    ),
]
each_pair = pytest.mark.parametrize(("ours", "theirs", "response"), PAIRS)


def output(estimator, data):
    return getattr(estimator, "predict_proba", estimator.predict)(data)


@for_each()
def test_every_model_predicts_as_its_own_fit_does(case, tmp_path):
    kind = FormulaClassifier if case.classes else FormulaRegressor
    terms = case.formula(TERMS).partition("~")[2]
    estimator = clone(kind(terms, case.model.__name__, case.options, case.fit_options))
    estimator.fit(DATA.drop(columns=case.response), DATA[case.response], DATA["w"])
    joblib.dump(estimator, tmp_path / "estimator")
    estimator = joblib.load(tmp_path / "estimator")
    named = {"cov_type": "nonrobust"} if case.name in ("firth", "mixedglm") else {}
    fit = case.build(DATA, weights="w").fit(**case.fit_options | named)
    expected = fit.predict(DATA)
    if not case.classes:
        assert_allclose(estimator.predict(DATA), expected)
        return
    assert_array_equal(estimator.predict(DATA), fit.predict_class(DATA))
    if hasattr(estimator, "predict_proba"):
        columns = (
            np.c_[1 - expected, expected] if expected.ndim == 1 else expected.sort_index(axis=1)
        )
        assert_allclose(estimator.predict_proba(DATA), columns, atol=1e-12)


@each_pair
def test_weights_scores_and_importances_are_those_of_scikit_learns_model(ours, theirs, response):
    y = DATA[response]
    ours, theirs = (clone(e).fit(X, y, sample_weight=DATA["w"]) for e in (ours, theirs))
    assert_allclose(output(ours, X), output(theirs, X), 1e-5)
    assert_allclose(cross_val_score(ours, X, y), cross_val_score(theirs, X, y), 1e-6)
    found, expected = (permutation_importance(e, X, y, random_state=0) for e in (ours, theirs))
    assert_allclose(found.importances, expected.importances, 1e-6)


@each_pair
def test_a_search_over_formulas_in_a_pipeline(ours, theirs, response):
    scaler, y = StandardScaler().set_output(transform="pandas"), DATA[response]
    grid = {f"{type(ours).__name__.lower()}__formula": ["u", "x + u"]}
    search = GridSearchCV(make_pipeline(scaler, ours), grid).fit(X, y)
    assert search.best_estimator_[-1].formula == "x + u"
    assert search.best_score_ == pytest.approx(cross_val_score(theirs, X, y).mean())


@pytest.mark.parametrize("model", ["logit", "linear_classifier"])
def test_calibration(model):
    calibrated = CalibratedClassifierCV(FormulaClassifier("x + g", model), cv=3)
    risks = calibrated.fit(DATA[["x", "g"]], DATA["answer"]).predict_proba(DATA[["x", "g"]])[:, 1]
    assert np.corrcoef(risks, fr.logit("answer ~ x + g", DATA).fit().predict())[0, 1] > 0.98


def test_probabilities_follow_the_sorted_classes_whatever_the_event_or_order():
    plain = FormulaClassifier("x").fit(X, DATA["answer"])
    turned = FormulaClassifier("x", options={"event": "no"}).fit(X, DATA["answer"])
    assert_allclose(turned.predict_proba(X), plain.predict_proba(X), 1e-6)
    rating = DATA["rating"].astype(pd.CategoricalDtype(CLASSES["rating"][::-1], ordered=True))
    ordered = FormulaClassifier("x", "ordinal").fit(X, rating)
    expected = fr.ordinal("rating ~ x", DATA, levels=CLASSES["rating"]).fit().predict()
    assert_allclose(ordered.predict_proba(X), expected, 1e-5)


GRADES = ["low", "mid", "high"]
GRADE = pd.qcut(3 * X["x"] / X["x"].std() + np.sin(np.arange(len(X))), 3, labels=GRADES)


@pytest.mark.parametrize(
    ("model", "options", "y"),
    [
        ("ordinal", {"levels": GRADES}, GRADE),
        ("ordinal", {"levels": [5, 1, 3]}, GRADE.cat.rename_categories([5, 1, 3]).astype(int)),
        ("ordinal", {"levels": [2, 0, 1]}, GRADE.cat.rename_categories([2, 0, 1]).astype(int)),
        ("ordinal", {}, GRADE.cat.codes + 1),
        ("lda", {"priors": {"low": 0.7, "mid": 0.2, "high": 0.1}, "base": "mid"}, GRADE),
        ("mnlogit", {"base": "mid"}, GRADE),
        ("logit", {"event": "no"}, DATA["answer"]),
    ],
)
def test_options_that_name_classes_survive_their_recoding(model, options, y):
    estimator = FormulaClassifier("x", model, options)
    found = cross_val_predict(estimator, X, y, cv=KFold(2), method="predict_proba")
    train, test = next(KFold(2).split(X))
    expected = estimator.fit(X.iloc[train], y.iloc[train]).predict_proba(X.iloc[test])
    assert_allclose(found[test], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("model", "options", "y", "message"),
    [
        ("ordinal", {}, GRADE, "not in the order of their codes"),
        ("ordinal", {"levels": [*GRADES, "top"]}, GRADE, "only the classes that y has"),
        ("glm", {"event": "no", "link": "cloglog"}, DATA["answer"], "y == 'no'"),
    ],
)
def test_classes_that_recoding_has_lost_are_refused(model, options, y, message):
    with pytest.raises(fr.DataError, match=message):
        cross_val_predict(FormulaClassifier("x", model, options), X, y, method="predict_proba")


@each_pair
@pytest.mark.parametrize("table", [pa.table, pa.record_batch, pl.DataFrame])
def test_arrow_and_polars_tables_have_named_columns(ours, theirs, response, table):
    named, y = table(X.to_dict("list")), DATA[response]
    fitted = clone(ours).fit(named, pa.array(y.tolist()))
    assert list(fitted.feature_names_in_) == ["x", "u"]
    assert_allclose(output(fitted, named), output(clone(ours).fit(X, y), X))


def test_whole_weights_of_classes_are_taken_whatever_their_scale():
    small, large = (
        FormulaClassifier("x").fit(X, DATA["answer"], (DATA["copies"] + 1) * scale).result_
        for scale in (1, 1000)
    )
    assert_allclose([small.params, small.bse], [large.params, large.bse], 1e-6)


def test_a_search_reaches_one_option_and_keeps_the_others():
    given = {"standardize": False}
    ours = make_pipeline(FormulaRegressor("x + u", "lasso", given))
    alphas, y = [0.001, 0.1, 1.0], DATA["amount"]
    found = GridSearchCV(ours, {"formularegressor__fit_options__alpha": alphas}).fit(X, y)
    expected = GridSearchCV(Lasso(tol=1e-12), {"alpha": alphas}).fit(X, y)
    scores = [search.cv_results_["mean_test_score"] for search in (found, expected)]
    assert_allclose(*scores, atol=1e-7)
    changed = ours[0].set_params(options__family="gaussian", formula="x")
    assert changed.get_params()["options__family"] == "gaussian"
    assert changed.options == {"standardize": False, "family": "gaussian"}
    assert given == {"standardize": False}


def test_log_probabilities():
    ours, theirs, response = PAIRS[1]
    logs = [clone(own).fit(X, DATA[response]).predict_log_proba(X) for own in (ours, theirs)]
    assert_allclose(*logs, rtol=1e-6)
    assert not hasattr(FormulaClassifier("x", "linear_classifier"), "predict_log_proba")


def test_rows_go_by_position_and_a_column_may_be_called_y():
    data, y = X.rename(columns={"u": "y"}), DATA["amount"].reset_index(drop=True)
    expected = LinearRegression().fit(X, y).predict(X)
    assert_allclose(FormulaRegressor(".").fit(data, y).predict(data[["y", "x"]]), expected)


def test_a_mixed_model_predicts_the_population_for_a_new_group():
    data = X.assign(team=np.arange(len(X)) % 20)
    y, estimator = (
        DATA["amount"] + np.sin(data["team"]),
        FormulaRegressor("x + (1|team)", "mixedlm"),
    )
    scores = cross_val_score(estimator, data, y, groups=data["team"], cv=GroupKFold(2))
    assert np.isfinite(scores).all()


@pytest.mark.parametrize(
    ("estimator", "response", "message"),
    [
        (FormulaRegressor("amount ~ x"), "amount", "no response"),
        (FormulaRegressor("x", "load"), "amount", "model must be one of"),
        (FormulaRegressor("x", "mnlogit"), "copies", "FormulaClassifier"),
        (FormulaClassifier("x", "ols"), "flag", "FormulaRegressor"),
        (FormulaClassifier("x"), "colour", "mnlogit"),
        (FormulaRegressor("output(x)"), "amount", "env="),
    ],
)
def test_a_mistake_is_named(estimator, response, message):
    with pytest.raises(fr.FormregError, match=message):
        estimator.fit(X, DATA[response])


def test_a_row_with_a_missing_predictor_gets_no_class():
    with pytest.raises(fr.DataError, match="1 row"):
        FormulaClassifier("x").fit(X, DATA["answer"]).predict(X.shift())


# The checks of scikit-learn's that the estimators do not pass, with the reasons.
NOT_PASSED = {
    "check_sample_weight_equivalence_on_dense_data": (
        "It has more columns than rows, so some predictions are not estimable."
    ),
    "check_dataframe_column_names_consistency": (
        "A formula reads columns by name, so others, or another order, are no error."
    ),
}


def checks():
    """Before version 1.6, scikit-learn has no public generator of its checks."""
    if not hasattr(estimator_checks, "estimator_checks_generator"):
        return []
    estimators = FormulaRegressor("."), FormulaClassifier("."), FormulaClassifier(".", "mnlogit")
    names = estimator_checks.check_dataframe_column_names_consistency
    return [
        pytest.param(instance, check, id=f"{instance.model}-{check.func.__name__}")
        for estimator in estimators
        for instance, check in [
            *estimator_checks.estimator_checks_generator(estimator),
            (estimator, partial(names, type(estimator).__name__)),
        ]
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("estimator", "check"), checks())
def test_scikit_learns_own_checks(estimator, check):
    if reason := NOT_PASSED.get(check.func.__name__):
        pytest.skip(reason)
    with warnings.catch_warnings(action="ignore"):  # its toy data is separated and collinear
        check(estimator)


@pytest.mark.parametrize("model", ["quantreg", "rlm"])
def test_a_classifier_refuses_a_robust_regression(model):
    X = pd.DataFrame({"x": np.arange(20.0)})
    with pytest.raises(fr.FormregError, match="Use FormulaRegressor"):
        FormulaClassifier("x", model).fit(X, np.arange(20) % 2)
