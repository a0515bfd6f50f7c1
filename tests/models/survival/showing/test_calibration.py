"""Calibration by a time, under censoring and competing causes."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special

import formreg as fr
from tests.support.cohorts import LUNG, MGUS

R = json.loads(Path(__file__).with_name("plot_answers.json").read_text())
COX = fr.coxph("Surv(days, died) ~ age + sex + ecog", LUNG).fit()
CAUSES = {"event": "progression", "censored": "censored"}


def line_of(outcomes, risks):
    """statsmodels' intercept and slope, with robust errors."""
    log_odds, ones = special.logit(np.ravel(risks)), np.ones(len(outcomes))
    family = sm.families.Binomial()
    fits = [
        sm.GLM(outcomes, ones, family, offset=log_odds),
        sm.GLM(outcomes, np.c_[ones, log_odds], family),
    ]
    fits = [model.fit(cov_type="HC0", tol=1e-12) for model in fits]
    return np.array([[fit.params[-1], fit.bse[-1]] for fit in fits])


def test_with_no_censoring_the_line_is_a_classifiers():
    fit = fr.finegray("Surv(months, outcome) ~ age + mspike", MGUS, **CAUSES).fit()
    data = MGUS[(MGUS["outcome"] != "censored") | (MGUS["months"] > 120)]
    outcomes = 1.0 * ((data["outcome"] == "progression") & (data["months"] <= 120)).to_numpy()
    expected = line_of(outcomes, fit.predict(data, times=120))
    expected[:, 1] *= np.sqrt(len(data) / (len(data) - 1))
    assert_allclose(fit.calibration(data, times=120)[["estimate", "std_error"]], expected, 1e-6)


def test_the_line_solves_the_equations_of_rs_pseudo_values():
    data = LUNG[:80]
    intercept = COX.calibration(data, times=365)["estimate"][0]
    risks = COX.predict(data, times=365, which="risk").to_numpy()
    assert_allclose(special.expit(special.logit(risks) + intercept).sum(), np.sum(R["pseudo"]))


def test_intervals_cover_where_censoring_depends_on_the_risk():
    rng = np.random.default_rng(1)
    model = fr.survreg(
        "Surv(time, event) ~ x", {"time": [1, 2, 2, 5.0], "event": [1] * 4, "x": [1, 0, 1, 0]}
    )
    fit, covered = model.fit(), []
    for _ in range(100):
        x = rng.normal(0.5, 0.3, 400)
        times = np.exp(fit.params.iloc[0] + fit.params.iloc[1] * x)
        times *= rng.exponential(size=400) ** fit.scale
        ends = rng.exponential(10 * np.exp(-x))
        data = pd.DataFrame({"time": np.minimum(times, ends), "event": 1 * (times < ends), "x": x})
        table = fit.calibration(data, times=2)
        covered.append((table["conf_low"] < [0, 1]) & (table["conf_high"] > [0, 1]))
    assert (np.mean(covered, axis=0) >= 0.9).all()


def test_the_plot_has_each_groups_kaplan_meier_risk():
    fit = fr.coxph("Surv(days, died) ~ sex", LUNG).fit()
    predicted, observed = fit.plot_calibration(times=365).lines[0].get_data()
    plt.close("all")
    for at, (_, own) in enumerate(LUNG.groupby("sex")):
        curve = sm.SurvfuncRight(own["days"], own["died"])
        assert_allclose(observed[at], 1 - curve.surv_prob[curve.surv_times <= 365][-1])
        assert_allclose(predicted[at], 1 - fit.predict(own[:1], times=365).iloc[0, 0])


def test_a_saved_model_is_calibrated_as_the_fit_is(tmp_path):
    COX.save(path := tmp_path / "model.json")
    data = LUNG.assign(age=LUNG["age"].mask(LUNG.index == 3))
    with pytest.warns(fr.DataWarning, match="Dropped 1"):
        found = fr.load(path).calibration(data, times=[180, 365])
    pd.testing.assert_frame_equal(
        found, COX.calibration(data.dropna(subset="age"), times=[180, 365])
    )


@pytest.mark.parametrize(
    ("times", "text"), [(None, "give times="), (5000, "No row is followed"), (1, "No row has")]
)
def test_a_time_that_cannot_be_checked_is_refused(times, text):
    with pytest.raises(fr.FormregError, match=text):
        COX.calibration(times=times)


def test_the_line_refuses_late_entry():
    with pytest.raises(fr.DataError, match="from time zero"):
        fr.coxph("Surv(entry, months, died) ~ age", LUNG).fit().calibration(times=12)


def test_few_clusters_give_no_errors():
    fit = fr.coxph("Surv(days, died) ~ age + (1 | grade)", LUNG).fit()
    table = fit.calibration(times=365)
    assert table["estimate"].notna().all() and table["std_error"].isna().all()
