"""`metrics`, `evaluate` and `pred_table` against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from model_table import rows
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics as sk

import formreg as fr

DATA, NEW = rows(), rows(120, seed=1)
WEIGHTS = pytest.mark.parametrize(
    "weights",
    [{}, {"weights": "w"}, {"freq_weights": "copies"}, {"weights": "w", "freq_weights": "copies"}],
    ids="+".join,
)


def weight_of(data, weights):
    return data[list(weights.values())].prod(axis=1).to_numpy(float)


def squared_correlation(actual, predicted, w):
    c = np.cov(actual, predicted, aweights=w)
    return c[0, 1] ** 2 / (c[0, 0] * c[1, 1])


def agreement(actual, predicted, w):
    pooled = {"sample_weight": w, "multioutput": "variance_weighted"}
    return {
        "rmse": sk.mean_squared_error(actual, predicted, sample_weight=w) ** 0.5,
        "mae": sk.mean_absolute_error(actual, predicted, sample_weight=w),
        "r2": sk.r2_score(actual, predicted, **pooled),
    }


def assert_scores(found, expected):
    pd.testing.assert_series_equal(found, pd.Series(expected)[found.index], rtol=1e-10)
    assert set(found.index) == set(expected)


@WEIGHTS
def test_a_regression(weights):
    fit = fr.ols("amount ~ 0 + x + u", DATA, **weights).fit()
    variance = np.average(fit.resid**2, weights=weight_of(DATA, weights))
    for data, found in ((DATA, fit.metrics), (NEW, fit.evaluate(NEW))):
        y, means, w = data["amount"], fit.predict(data), weight_of(data, weights)
        expected = agreement(y, means, w) | {
            "r2_corr": squared_correlation(y, means, w),
            "cross_entropy": -np.average(stats.norm.logpdf(y, means, variance**0.5), weights=w),
        }
        assert_scores(found, expected)


@WEIGHTS
@pytest.mark.parametrize(
    ("model", "options", "event"),
    [(fr.logit, {}, "yes"), (fr.logit, {"event": "no"}, "no"), (fr.mnlogit, {"base": "yes"}, "no")],
)
def test_two_classes(weights, model, options, event):
    fit = model("answer ~ g + flag", DATA, **options, **weights).fit()  # its scores tie
    for data, found in ((DATA, fit.metrics), (NEW, fit.evaluate(NEW))):
        y, p, w = 1.0 * (data["answer"] == event), fit.predict(data), weight_of(data, weights)
        p = p if p.ndim == 1 else p[event]
        expected = agreement(y, p, w) | {
            "r2_corr": squared_correlation(y, p, w),
            "cross_entropy": sk.log_loss(y, p, sample_weight=w),
            "accuracy": sk.accuracy_score(y, p > 0.5, sample_weight=w),
            "zero_one_loss": sk.zero_one_loss(y, p > 0.5, sample_weight=w),
            "brier": sk.brier_score_loss(y, p, sample_weight=w),
            "auc": sk.roc_auc_score(y, p, sample_weight=w),
        }
        assert_scores(found, expected)


@WEIGHTS
def test_three_classes_even_if_one_is_absent(weights):
    fit = fr.mnlogit("colour ~ x + g", DATA, base="green", **weights).fit()
    two = NEW[NEW["colour"] != "blue"]
    for data, found in ((DATA, fit.metrics), (NEW, fit.evaluate(NEW)), (two, fit.evaluate(two))):
        labels, p, w = data["colour"], fit.predict(data), weight_of(data, weights)
        y, present = pd.DataFrame({c: 1.0 * (labels == c) for c in p}), labels.unique()
        squares = np.average(((y - p) ** 2).sum(axis=1), weights=w)
        spread = np.average(((y - np.average(y, 0, w)) ** 2).sum(axis=1), weights=w)
        expected = agreement(y, p, w) | {
            "r2": 1 - squares / spread,
            "r2_corr": np.mean([squared_correlation(y[c], p[c], w) for c in present]),
            "cross_entropy": sk.log_loss(labels, p, sample_weight=w, labels=fit.classes),
            "accuracy": sk.accuracy_score(labels, p.idxmax(axis=1), sample_weight=w),
            "zero_one_loss": sk.zero_one_loss(labels, p.idxmax(axis=1), sample_weight=w),
            "brier": squares,
            "auc": np.mean([sk.roc_auc_score(y[c], p[c], sample_weight=w) for c in present]),
        }
        assert_scores(found, expected)


@WEIGHTS
@pytest.mark.parametrize("threshold", [0, 0.3, 0.5, 1])
def test_the_table_has_actual_classes_in_rows(weights, threshold):
    fit = fr.logit("answer ~ x", DATA, event="no", **weights).fit()
    chosen = np.where(fit.predict(NEW) > threshold, "no", "yes")
    assert list(fit.predict_class(NEW, threshold=threshold)) == list(chosen)
    expected = sk.confusion_matrix(NEW["answer"], chosen, sample_weight=weight_of(NEW, weights))
    assert_allclose(fit.pred_table(threshold, data=NEW), expected, rtol=1e-12)


def test_rows_without_the_weights_column_count_alike():
    fit = fr.ols("amount ~ x", DATA, weights="w").fit()
    assert_allclose(fit.evaluate(NEW.drop(columns="w")), fit.evaluate(NEW.assign(w=1)), rtol=1e-12)


def test_incomplete_rows_are_left_out_with_a_warning():
    fit, holed = fr.ols("amount ~ x", DATA).fit(), NEW.assign(x=NEW["x"].mask(NEW["flag"]))
    with pytest.warns(fr.DataWarning, match=f"x: {NEW['flag'].sum()}"):
        assert_allclose(fit.evaluate(holed), fit.evaluate(holed.dropna()), rtol=1e-12)


def test_what_cannot_be_scored_is_refused():
    fit = fr.mnlogit("colour ~ x", DATA).fit()
    with pytest.raises(fr.DataError, match="colour"):
        fit.evaluate(NEW.drop(columns="colour"))
    with pytest.raises(fr.DataError, match="pink"):
        fit.evaluate(NEW.assign(colour="pink"))
    with pytest.raises(fr.DataError, match="no rows"):
        fit.evaluate(NEW.iloc[:0])
    with pytest.raises(fr.FormregError, match="two classes"):
        fit.pred_table(0.3)
    with pytest.raises(fr.FormregError, match="between 0 and 1"):
        fit.predict_class(threshold=50)
