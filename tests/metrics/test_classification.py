import numpy as np
import pandas as pd
import pytest
from model_table import rows
from pytest import approx
from sklearn import metrics

import formreg as fr

RANDOM = np.random.default_rng(0)
LABELS, GUESSES = RANDOM.choice(["a", "b", "c"], (2, 80))
CHANCES = RANDOM.multinomial(6, [1 / 3] * 3, 80) / 6  # many ties
EVENTS = LABELS == "b"
weighted = pytest.mark.parametrize("weights", [None, RANDOM.integers(0, 4, 80) / 3])


@weighted
@pytest.mark.parametrize(
    ("ours", "theirs", "actual", "predicted"),
    [
        (fr.metrics.accuracy, metrics.accuracy_score, LABELS, GUESSES),
        (fr.metrics.zero_one_loss, metrics.zero_one_loss, LABELS, GUESSES),
        (fr.metrics.brier, metrics.brier_score_loss, EVENTS, CHANCES[:, 0]),
        (fr.metrics.brier, metrics.brier_score_loss, LABELS, CHANCES),
        (fr.metrics.auc, metrics.roc_auc_score, EVENTS, CHANCES[:, 0]),
        (fr.metrics.auc, metrics.roc_auc_score, EVENTS + 1, 50 * CHANCES[:, 0] - 9),
    ],
)
def test_scores_equal_scikit_learn(ours, theirs, actual, predicted, weights):
    expected = theirs(actual, predicted, sample_weight=weights)
    assert ours(actual, predicted, weights=weights) == approx(expected, rel=1e-12)


@weighted
def test_auc_is_one_against_the_rest(weights):
    expected = metrics.roc_auc_score(LABELS, CHANCES, multi_class="ovr", sample_weight=weights)
    assert fr.metrics.auc(LABELS, CHANCES, weights=weights) == approx(expected, rel=1e-12)


def test_auc_is_a_mean_over_the_classes_present():
    labels, chances = LABELS[~EVENTS], CHANCES[~EVENTS]
    areas = [metrics.roc_auc_score(labels == "abc"[k], chances[:, k]) for k in (0, 2)]
    assert fr.metrics.auc(labels, chances, classes=["a", "b", "c"]) == approx(np.mean(areas))
    assert np.isnan(fr.metrics.auc([1, 1], [0.2, 0.4]))


def test_columns_are_matched_to_classes_by_label():
    frame, backwards = pd.DataFrame(CHANCES, columns=list("abc")), list("cba")
    found = [
        fr.metrics.brier(LABELS, frame[backwards]),
        fr.metrics.brier(LABELS, frame, classes=backwards),
        fr.metrics.brier(LABELS, CHANCES[:, ::-1], classes=backwards),
        fr.metrics.brier(pd.Categorical(LABELS, backwards), CHANCES[:, ::-1]),
        fr.metrics.brier(pd.get_dummies(LABELS), frame[backwards]),
    ]
    assert found == approx([metrics.brier_score_loss(LABELS, CHANCES)] * 5)


@pytest.mark.parametrize(
    ("metric", "actual", "predicted", "options", "message"),
    [
        ("accuracy", [0, 1], [0.2, 0.9], {}, "predict_class"),
        ("accuracy", ["0", "1"], [0, 1], {}, "never be equal"),
        ("brier", [0, 1], [0.2, 1.2], {}, "between 0 and 1"),
        ("brier", [0, 1], [[0.2, 0.7], [0.5, 0.5]], {}, "row 0 sums to 0.9"),
        ("brier", ["a", "a"], [0.2, 0.7], {}, "classes="),
        ("brier", ["a", "b"], [0.2, 0.7], {"classes": ["a", "c"]}, "label 'b'"),
        ("brier", ["a", "b"], [0.2, 0.7], {"classes": ["a", "b", "a"]}, "2 different classes"),
        ("auc", [0, 1, 2], [0.2, 0.7, 0.1], {}, "3 labels"),
    ],
)
def test_what_cannot_be_scored_is_refused(metric, actual, predicted, options, message):
    with pytest.raises(fr.DataError, match=message):
        getattr(fr.metrics, metric)(actual, predicted, **options)


@pytest.mark.parametrize("response", ["answer", "colour"])
def test_a_result_gives_the_same_numbers(response):
    data = rows()
    fit = fr.lda(f"{response} ~ x", data, weights="w").fit()
    for name in ("accuracy", "zero_one_loss", "brier", "auc", "cross_entropy"):
        guess = fit.predict_class() if name in ("accuracy", "zero_one_loss") else fit.predict()
        found = getattr(fr.metrics, name)(data[response], guess, weights=data["w"])
        assert found == approx(fit.metrics[name], rel=1e-12)
