import numpy as np
import pandas as pd
import pytest
from model_table import rows
from pytest import approx
from scipy import stats
from sklearn import metrics

import formreg as fr

ACTUAL, NOISE, WEIGHTS = np.random.default_rng(0).uniform(size=(3, 50))
PREDICTED = ACTUAL + NOISE


@pytest.mark.parametrize("weights", [None, WEIGHTS, WEIGHTS.round()])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (fr.metrics.rmse, metrics.root_mean_squared_error),
        (fr.metrics.mae, metrics.mean_absolute_error),
        (fr.metrics.r2, metrics.r2_score),
    ],
)
def test_scores_equal_scikit_learn(ours, theirs, weights):
    expected = theirs(ACTUAL, PREDICTED, sample_weight=weights)
    assert ours(ACTUAL, PREDICTED, weights=weights) == approx(expected, rel=1e-12)


def test_r2_corr_is_pearson_on_repeated_rows_at_any_offset():
    copies = np.arange(50) % 3
    expected = stats.pearsonr(ACTUAL.repeat(copies), PREDICTED.repeat(copies)).statistic ** 2
    assert fr.metrics.r2_corr(ACTUAL + 1e8, -3 * PREDICTED, weights=copies) == approx(expected)


def test_a_constant_has_no_r2():
    assert np.isnan(fr.metrics.r2([0.1] * 3, [1, 2, 3]))
    assert np.isnan(fr.metrics.r2([5, 0.1, 0.1], [1, 2, 3], weights=[0, 1, 2]))
    assert np.isnan(fr.metrics.r2_corr([1, 2, 3], [0.1] * 3))


def test_small_integers_do_not_wrap():
    assert fr.metrics.rmse(np.uint8([0, 200]), np.uint8([200, 0])) == 200


def test_columns_are_pooled_and_matched_by_name():
    actual = pd.DataFrame({"a": ACTUAL, "b": 3 * NOISE})
    predicted = pd.DataFrame({"b": WEIGHTS, "a": PREDICTED})
    expected = metrics.r2_score(actual, predicted[["a", "b"]], multioutput="variance_weighted")
    assert fr.metrics.r2(actual, predicted) == approx(expected)


def test_a_result_gives_the_same_numbers():
    data = rows()
    fit = fr.ols("amount ~ x", data, weights="w").fit()
    for name in ("rmse", "mae", "r2", "r2_corr"):
        found = getattr(fr.metrics, name)(data["amount"], fit.predict(), weights=data["w"])
        assert found == approx(fit.metrics[name], rel=1e-12)
