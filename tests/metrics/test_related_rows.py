"""Intervals of scores allow for the fit's clusters, random groups, design and weights."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import formreg as fr

RANDOM = np.random.default_rng(0)
PEOPLE = pd.DataFrame({"person": np.arange(120), "x": RANDOM.normal(size=120)})
PEOPLE["y"] = (RANDOM.logistic(size=120) < PEOPLE["x"]).astype(int)
COPIES = pd.concat([PEOPLE] * 5, ignore_index=True).assign(visit=np.arange(600) // 120)
CLUSTERED = {"cov_type": "cluster", "groups": "person"}


def test_copies_of_a_person_narrow_no_interval():
    single, fit = fr.logit("y ~ x", PEOPLE).fit(), fr.logit("y ~ x", COPIES).fit(**CLUSTERED)
    width = np.ptp(single.auc_interval())
    held_out = [fit.cross_validate(repeats=2), fit.model.fit().cross_validate(groups="person")]
    for judged in (fit, *held_out, pickle.loads(pickle.dumps(held_out[0]))):
        assert_allclose(np.ptp(judged.auc_interval()), width, 0.08)
    assert_allclose(fit.auc_interval(data=COPIES[:240]), fit.auc_interval())
    with pytest.raises(fr.DataError, match="new rows have none"):
        fit.auc_interval(data=COPIES[["x", "y"]])


def test_the_error_of_an_auc_is_from_the_clusters_sums_of_placements():
    data = PEOPLE.assign(person=PEOPLE["person"] // 3)
    fit = fr.logit("y ~ x", data).fit(**CLUSTERED)
    events, others = (data[data["y"] == y] for y in (1, 0))
    wins = pd.DataFrame(np.greater.outer(*(d["x"].to_numpy() for d in (events, others))))
    gaps = (wins - (auc := wins.mean(axis=None))) / wins.size
    sums = np.bincount(events["person"], gaps.sum(axis=1), 40)
    sums += np.bincount(others["person"], gaps.sum(axis=0), 40)
    counts = np.array(
        [np.bincount(d["person"]) @ np.bincount(d["person"]) for d in (events, others)]
    )
    df = min(np.array(wins.shape) ** 2 / counts) - 1
    expected = stats.t.interval(0.95, df, auc, np.sqrt(sums @ sums * 40 / 39))
    assert_allclose(fit.auc_interval(), expected)


def test_a_survey_s_calibration_has_the_errors_of_its_design():
    people = fr.datasets.load("nhanes").dropna()
    design = {"cov_type": "survey", "groups": "psu", "cov_kwds": {"strata": "stratum"}}
    fit = fr.logit("high_cholesterol ~ age + sex", people, weights="weight").fit(**design)
    people = people.assign(odds=special.logit(fit.predict()))
    intercept, slope = (
        fr.logit(f"high_cholesterol ~ {terms}", people, weights="weight").fit(**design).bse
        for terms in ("offset(odds)", "odds")
    )
    assert_allclose(fit.calibration()["std_error"], [intercept.iloc[0], slope["odds"]], 1e-6)
    assert_allclose(np.mean(fit.auc_interval()), fit.metrics["auc"])


def test_random_groups_are_the_units():
    herds = fr.datasets.load("cbpp")
    response = "cbind(incidence, size - incidence)"
    fit = fr.mixedglm(f"{response} ~ period + (1 | herd)", herds).fit()
    peer = fr.logit(f"{response} ~ odds", herds.assign(odds=special.logit(fit.predict())))
    peer = peer.fit(cov_type="survey", groups="herd")
    assert_allclose(fit.calibration()["std_error"][1], peer.bse["odds"], 1e-6)


def test_without_independent_units_only_the_intervals_are_refused():
    fit = fr.logit("y ~ x", COPIES).fit(cov_type="HAC")
    assert fit.threshold_table(0.5).iloc[0, -4:].sum() == 600
    for method in (fit.auc_interval, fit.calibration, fit.cross_validate().auc_interval):
        with pytest.raises(fr.DataError, match="over time"):
            method()


def test_folds_that_split_clusters_give_a_comparison_no_error():
    fits = {terms: fr.logit(f"y ~ {terms}", COPIES).fit(**CLUSTERED) for terms in ("1", "x")}
    assert fr.compare(fits)["std_error"].iloc[1] > 0
    with pytest.warns(fr.DataWarning, match="folds split"):
        assert fr.compare(fits, cv="visit")["std_error"].isna().all()
