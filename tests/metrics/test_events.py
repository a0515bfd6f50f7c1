"""No score flips with `event=`."""

import pickle
from datetime import date

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score

import formreg as fr

RNG = np.random.default_rng(6)
LOANS = pd.DataFrame({"debt": RNG.normal(size=90)})
BAD = LOANS["debt"] > RNG.logistic(size=90)
LOANS = LOANS.assign(end=np.where(BAD, "default", "repaid"), flag=~BAD, code=1 - BAD)
PEERS = {"auc": roc_auc_score, "brier": brier_score_loss, "cross_entropy": log_loss}


def fit_of(response="end", event="default"):
    return fr.logit(f"{response} ~ debt", LOANS, event=event).fit()


@pytest.mark.parametrize("name", PEERS)
def test_predictions_are_scored_as_those_of_their_event(name):
    fit, score = fit_of(), getattr(fr.metrics, name)
    for chances in (
        fit.predict(),
        fit.get_prediction().predicted,
        fit.cross_validate().predictions,
    ):
        expected = pytest.approx(PEERS[name](BAD, chances))
        assert score(LOANS["end"], chances) == expected
        assert score(LOANS["end"] == "default", chances) == expected


def test_the_fits_own_scores_are_the_same_for_either_event():
    first, second = fit_of(), fit_of(event="repaid")
    np.testing.assert_allclose(first.metrics, second.metrics)
    np.testing.assert_allclose(first.cross_validate().metrics, second.cross_validate().metrics)


PARTS = {
    "slice": lambda p: p[:40],
    "mask": lambda p: p[p > 0.3],
    "iloc": lambda p: p.iloc[::-2],
    "loc": lambda p: p.loc[10:60],
    "copy": lambda p: p.copy().rename("risk"),
    "sorted": lambda p: p.sort_values(),
    "concat": lambda p: pd.concat([p[50:], p[:20]]),
    "frame": lambda p: p.to_frame("risk")[:40],
    "one class": lambda p: p[BAD],
}


@pytest.mark.parametrize("part", PARTS)
def test_a_part_of_the_predictions_keeps_their_event(part):
    chances = PARTS[part](fit_of().predict())
    expected = np.mean((BAD[chances.index] - np.ravel(chances)) ** 2)
    assert fr.metrics.brier(LOANS["end"][chances.index], chances) == pytest.approx(expected)


def test_a_column_of_augment_and_a_repeat_of_a_validation_keep_their_event():
    fit = fit_of()
    repeats = fit.cross_validate(3, repeats=2).predictions
    for chances in (fit.augment(LOANS)["fitted"], repeats.loc[1]):
        expected = roc_auc_score(BAD[chances.index], chances)
        assert fr.metrics.auc(LOANS["end"], chances) == pytest.approx(expected)


def test_changed_predictions_are_refused_until_the_classes_are_given():
    fit = fit_of()
    joined = pd.concat([fit.predict(LOANS[:40]), fit.predict(LOANS[40:])])
    for chances in (1 - fit.predict(), fit.predict().round(2), joined):
        with pytest.raises(fr.DataError, match=r"changed or joined.*classes="):
            fr.metrics.auc(LOANS["end"], chances)
        found = fr.metrics.auc(LOANS["end"], chances, classes=["repaid", "default"])
        assert found == pytest.approx(roc_auc_score(BAD, chances))


def test_a_pickle_keeps_the_event_and_none_of_the_rows_that_were_cut():
    chances = fit_of().predict()
    copy = pickle.loads(pickle.dumps(chances))
    assert fr.metrics.auc(LOANS["end"], copy) == pytest.approx(roc_auc_score(BAD, chances))
    assert chances.to_numpy()[-1].tobytes() not in pickle.dumps(chances[:5].copy())


@pytest.mark.parametrize(("response", "event"), [("flag", False), ("code", 0)])
def test_flags_that_could_be_the_response_are_refused(response, event):
    chances, actual = fit_of(response, event).predict(), LOANS[response]
    for rows in (BAD | ~BAD, ~BAD):
        with pytest.raises(fr.DataError, match="either that response or flags"):
            fr.metrics.brier(actual[rows], chances[rows])
    expected = pytest.approx(roc_auc_score(BAD, chances))
    assert fr.metrics.auc(actual, chances, classes=[1, 0]) == expected


def test_the_order_of_categories_does_not_flip_a_score():
    backwards = pd.Categorical(LOANS["end"], ["repaid", "default"])
    chances = fr.logit("end ~ debt", LOANS.assign(end=backwards)).fit().predict()
    expected = pytest.approx(roc_auc_score(BAD, chances))
    assert fr.metrics.auc(LOANS["end"], chances) == expected
    assert fr.metrics.auc(backwards, chances) == expected
    assert fr.metrics.auc(backwards, 2 * chances) == expected


def test_predictions_of_a_date_can_be_scored_and_stored(tmp_path):
    first, second = date(2020, 1, 1), date(2021, 1, 1)
    data = LOANS.assign(due=np.where(BAD, first, second))
    chances = fr.logit("due ~ debt", data, event=first).fit().predict()
    assert fr.metrics.auc(data["due"], chances) == pytest.approx(roc_auc_score(BAD, chances))
    chances.to_frame("p").to_parquet(tmp_path / "chances.parquet")
    assert list(pd.read_parquet(tmp_path / "chances.parquet")["p"]) == list(chances)
