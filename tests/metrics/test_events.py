"""No score flips with `event=`."""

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


def test_changed_predictions_warn_until_the_classes_are_given():
    others = 1 - fit_of().predict()
    expected = pytest.approx(roc_auc_score(~BAD, others))
    with pytest.warns(fr.DataWarning, match="cut or changed"):
        assert fr.metrics.auc(LOANS["end"], others) == expected
    assert fr.metrics.auc(LOANS["end"], others, classes=["default", "repaid"]) == expected


@pytest.mark.parametrize(("response", "event"), [("flag", False), ("code", 0)])
def test_flags_that_could_be_the_response_stay_flags_of_the_event_and_warn(response, event):
    chances, actual = fit_of(response, event).predict(), LOANS[response]
    expected = pytest.approx(roc_auc_score(BAD, chances))
    with pytest.warns(fr.DataWarning, match="either that response or flags"):
        assert fr.metrics.auc((actual == event).astype(actual.dtype), chances) == expected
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
