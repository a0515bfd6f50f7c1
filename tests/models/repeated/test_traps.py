"""Studies that are easy to get wrong: each gives the right fit, or names its cause."""

import numpy as np
import pandas as pd
import pytest
from inference_cases import close
from visits import SETS, TRIAL, trial_fit

import formreg as fr

DATA = SETS["depression"]
STEP = DATA["month"].map({2: 1, 3: 2, 5: 3, 8: 4})
both = pytest.mark.parametrize("model", [fr.gls, fr.gee])


def by_lag(model, time, data=DATA):
    return trial_fit(data, "bdi ~ baseline + arm", model, time=time, correlation="ar1")


def matrix_of(fit):
    return fit.residual_covariance if isinstance(fit, fr.GLSResult) else fit.working_correlation


@both
def test_a_visit_twice_names_the_subject(model):
    twice = pd.concat([DATA, DATA.query("patient == 7 and month == 5")])
    with pytest.raises(fr.DataError, match="twice in 1 row, as patient = 7 has at month = 5"):
        by_lag(model, "month", twice)
    with pytest.raises(fr.DataError, match="freq_weights repeat a row within its subject"):
        trial_fit(model=model, correlation="ar1", freq_weights="month")


@both
@pytest.mark.parametrize(
    "labels",
    [
        ["week 2", "week 4", "week 12", "week 24"],
        ["day -7", "day -1", "day 3", "day 10"],
        ["1 month", "3 months", "6 months", "12 months"],
        pd.Categorical(["week 2", "week 4", "week 12", "week 24"]),
        pd.Categorical(names := ["start", "middle", "late", "end"], names, ordered=True),
        pd.date_range("2020-01-01", periods=4, freq="7D"),
    ],
    ids=lambda labels: str(labels[0]),
)
def test_times_are_put_in_their_own_order(model, labels):
    times = pd.Series(labels).iloc[STEP - 1].set_axis(DATA.index)
    fit = by_lag(model, times)
    close(fit.tidy().iloc[:, 1:], by_lag(model, STEP).tidy().iloc[:, 1:])
    assert list(matrix_of(fit).index) == list(labels)


@both
def test_text_of_no_known_order_is_refused_only_where_the_order_matters(model):
    times = STEP.map({1: "start", 2: "middle", 3: "late", 4: "end"})
    with pytest.raises(fr.DataError, match="depends on the order of the visits"):
        by_lag(model, times)
    fits = [trial_fit(model=model, time=own, correlation="exchangeable") for own in (times, STEP)]
    close(fits[0].bse, fits[1].bse)


@both
@pytest.mark.parametrize("given", ["no rows", "missing responses", "an unused level"])
@pytest.mark.filterwarnings("ignore:Dropped")
def test_a_visit_that_nobody_attended_counts_as_a_step(model, given):
    data, time = DATA.assign(step=STEP, bdi=DATA["bdi"].mask(STEP == 2)), "month"
    if given != "missing responses":
        data, time = data.dropna(), "step"
    if given == "an unused level":
        data["step"] = pd.Categorical(data["month"], [2, 3, 5, 8])
    fit = by_lag(model, time, data)
    first = matrix_of(fit).to_numpy()[0] / matrix_of(fit).iloc[0, 0]
    close(first, np.sqrt(first[1]) ** np.array([0, 2, 3]))
    assert "1 more that nobody attended" in str(fit.summary())


@both
@pytest.mark.parametrize("correlation", ["unstructured", "toeplitz"])
def test_two_visits_that_are_never_seen_together_are_named(model, correlation):
    apart = DATA[DATA["month"] != np.where(DATA["patient"] % 2, 2, 8)]
    with pytest.raises(fr.DataError, match="No subject has both visits 2 and 8"):
        trial_fit(apart, model=model, correlation=correlation)
    assert trial_fit(apart, model=model, correlation="ar1").converged


@both
def test_subjects_who_are_lost_entirely_are_counted(model):
    with pytest.warns(fr.DataWarning, match="Dropped 120 of 400 rows"):
        fit = trial_fit(TRIAL, model=model)
    text = " ".join(str(fit.summary()).split())
    assert "Subjects 97" in text and "Subjects dropped 3" in text
    assert ["Subjects", "97"] in map(str.split, str(fr.summary_col([fit])).splitlines())


@both
def test_a_row_with_no_subject_or_no_time_is_dropped(model):
    holed = DATA.assign(patient=DATA["patient"].drop(4), visit=STEP.drop(5))
    with pytest.warns(fr.DataWarning, match="Dropped 2 of 280 rows"):
        fit = by_lag(model, "visit", holed)
    close(fit.bse, by_lag(model, "visit", holed.dropna()).bse)


def test_a_covariance_that_cannot_be_estimated_is_not_replaced_by_a_simpler_one():
    few = DATA[DATA["patient"].isin([2, 4, 6])]
    with pytest.raises(fr.DataError, match=r"unstructured covariance of 4 visits .* 3 subjects"):
        trial_fit(few, "bdi ~ C(month)")
    before = DATA.drop_duplicates("patient").assign(month=0, bdi=lambda own: own["baseline"])
    with pytest.raises(fr.DataError, match="one visit's response is constant"):
        trial_fit(pd.concat([DATA, before]), "I(bdi - baseline) ~ arm * C(month)")


@both
def test_dates_in_place_of_planned_visits_are_refused(model):
    with pytest.raises(fr.DataError, match="280 distinct values"):
        trial_fit(model=model, time=np.arange(280), correlation="unstructured")


@both
def test_clusters_must_hold_whole_subjects(model):
    with pytest.raises(fr.DataError, match="hold each subject whole"):
        trial_fit(model=model, fit={"cov_type": "cluster", "groups": "month"})


def test_means_and_plots_have_text_visits_in_the_order_of_time():
    data = SETS["depression"].assign(week=lambda rows: "week " + (4 * rows["month"]).astype(str))
    fit = trial_fit(data, "bdi ~ baseline + arm * week", time="week")
    weeks = ["week 8", "week 12", "week 20", "week 32"]
    assert list(fit.marginal_means("arm", by="week").contrast("control")["week"]) == weeks
    assert list(fit.marginal_predictions("week")["week"]) == weeks
    trends = fit.marginal_means("week").contrast("poly")
    close(
        trends["estimate"], trial_fit().marginal_means("month").contrast("poly")["estimate"], 1e-6
    )
