"""A file with only the attended visits is imputed as one with a row for each planned visit is."""

import pandas as pd
import pytest

import formreg as fr

VISITS = fr.datasets.load("depression").sort_values(["patient", "month"])
ATTENDED = VISITS.dropna().sample(frac=1, random_state=0)
PLANNED = VISITS[VISITS["patient"].isin(ATTENDED["patient"])].reset_index(drop=True)


def test_the_missed_visits_are_added_and_imputed():
    found = fr.impute(ATTENDED, 2, groups="patient", time="month", iterations=2)
    expected = fr.impute(PLANNED, 2, groups="patient", iterations=2)
    pd.testing.assert_frame_equal(found[1], expected[1])


def test_a_visits_label_is_copied_and_an_event_is_drawn():
    rows = ATTENDED.assign(visit="month " + ATTENDED["month"].astype(str), bdi=ATTENDED["bdi"] > 9)
    imputed = fr.impute(rows.set_index("patient"), 2, groups="patient", time="month", iterations=2)
    assert imputed[0]["visit"].tolist() == [f"month {month}" for month in PLANNED["month"]]
    assert fr.gee("bdi ~ arm", imputed, groups="patient", family="binomial").fit().nobs == len(
        PLANNED
    )


@pytest.mark.parametrize(
    ("rows", "groups", "time", "message"),
    [
        (ATTENDED, None, "month", "groups="),
        (ATTENDED, "patient", "moth", "no column 'moth'"),
        (ATTENDED, "patient", "arm", "two rows at one 'arm'"),
        (ATTENDED.assign(day=range(len(ATTENDED))), "patient", "day", "planned visit"),
    ],
)
def test_visits_that_make_no_plan_are_refused(rows, groups, time, message):
    with pytest.raises(fr.DataError, match=message):
        fr.impute(rows, groups=groups, time=time)
