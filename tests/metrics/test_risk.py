"""Thresholds, the AUC's interval and calibration, against pROC and R's glm."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import formreg as fr
from formreg.prediction.risks import HeldOut, Risks, Sampling

ANSWERS = json.loads(Path(__file__).with_name("risk_answers.json").read_text())
FORMULAS = {
    "anes96": "vote ~ selfLR + age + income",
    "nhanes": "high_cholesterol ~ age + sex + race",
}
VOTE = FORMULAS["anes96"]
VOTERS = fr.datasets.load("anes96").assign(
    copies=lambda d: 1 + d.index % 3, fold=lambda d: d.index % 4
)


def answers(judged, **data):
    """All three, as one vector."""
    table, line = judged.threshold_table([0.2, 0.5], **data), judged.calibration(**data)
    line = line[["estimate", "std_error"]]
    return np.r_[np.ravel(table), judged.auc_interval(**data), np.ravel(line)]


def risks_of(risks, y):
    return Risks(HeldOut(np.array(risks), np.array([np.subtract(1, y), y], float)), Sampling())


@pytest.mark.parametrize("name", FORMULAS)
def test_the_answers_are_those_of_r(name):
    data, expected = fr.datasets.load(name).dropna(), ANSWERS[name]
    fit, new = fr.logit(FORMULAS[name], data[::2]).fit(), data[1::2]
    assert_allclose(fit.auc_interval(data=new), expected["auc"], 1e-9)
    assert_allclose(fit.auc_interval(0.1, data=new), expected["auc_90"], 1e-9)
    rates = pd.DataFrame(expected["thresholds"])
    assert_allclose(fit.threshold_table([0.1, 0.15], data=new)[rates.columns], rates, 1e-9)
    line = fit.calibration(new)
    assert list(line.columns) == list(fit.tidy().columns)
    assert_allclose(line.iloc[:, 1:4], [expected["intercept"][:3], expected["slope"][:3]], 1e-6)


@pytest.mark.parametrize("name", FORMULAS)
def test_plain_arrays_have_the_answers_of_r_too(name):
    data, expected = fr.datasets.load(name).dropna(), ANSWERS[name]
    fit, new = fr.logit(FORMULAS[name], data[::2]).fit(), data[1::2]
    y, risks = new[FORMULAS[name].split()[0]], fit.predict(new)
    table = fr.metrics.validation_table(y, risks).set_index("term")
    assert_allclose(table.loc["auc", ["conf_low", "conf_high"]], expected["auc"], 1e-9)
    rows = [expected[row][:2] for row in ("brier", "intercept", "slope")]
    assert_allclose(table.iloc[1:, :2], rows, 1e-6)
    p_values = [np.nan, np.nan, expected["intercept"][3], *expected["slope_of_one"]]
    assert_allclose(table["p_value"], p_values, 1e-6)
    assert f"On {len(y):,} rows, with {y.sum():.0f} events." in fr.table(table).as_text()
    assert f"slope of 1, p = {p_values[3]:.2g}" in fit.calibration(new).attrs["notes"][0]

    rates = pd.DataFrame(expected["thresholds"])
    assert_allclose(fr.metrics.threshold_table(y, risks, [0.1, 0.15])[rates.columns], rates, 1e-9)

    ages = new["age"].astype(str if name == "nhanes" else float).rank()
    test = fr.metrics.delong_test(y.to_numpy(), risks, ages[::-1])  # matched by their index
    assert_allclose([*test["estimate"][:2], *test.iloc[2, 3:]], expected["paired"], 1e-8)


def test_scores_that_rank_alike_have_no_test():
    test = fr.metrics.delong_test(VOTERS["vote"], VOTERS["selfLR"], VOTERS["selfLR"] ** 2)
    assert test["estimate"][2] == 0 and np.isnan(test["p_value"][2])


def test_a_paired_test_warns_of_an_auc_that_has_no_error():
    with pytest.warns(fr.DataWarning, match="no standard error"):
        test = fr.metrics.delong_test([0, 0, 1, 1], [1, 2, 3, 4], [1, 3, 2, 4])
    assert_allclose(test["estimate"], [1, 0.75, 0.25])
    assert test.loc[0, ["std_error", "conf_low", "conf_high"]].isna().all()


def test_a_risk_that_rounds_to_above_one_is_certain():
    y, risks = [0, 1, 0, 1, 1], np.array([0.2, 0.3, 0.6, 0.7, 1])
    rounded = fr.metrics.validation_table(y, np.c_[1 - risks, risks * (1 + 1e-9)])
    assert_allclose(rounded["estimate"], fr.metrics.validation_table(y, risks)["estimate"], 1e-6)


def test_plain_arrays_must_be_risks_of_two_classes():
    with pytest.raises(fr.DataError, match="must be probabilities"):
        fr.metrics.validation_table(VOTERS["vote"], VOTERS["selfLR"])
    with pytest.raises(fr.DataError, match="one of two classes"):
        fr.metrics.validation_table([0, 1, 2], np.eye(3))
    with pytest.raises(fr.FormulaError, match="validation_table"):
        fr.logit("vote ~ 0 + offset(selfLR)", VOTERS)


@pytest.mark.parametrize("method", ["auc_interval", "pred_table", "threshold_table"])
def test_a_frame_in_the_wrong_place_is_told_where_to_go(method):
    with pytest.raises(fr.FormregError, match=rf"{method}\(data=test\)"):
        getattr(fr.logit(VOTE, VOTERS).fit(), method)(VOTERS)


def test_a_risk_must_exceed_the_threshold_and_net_benefit_weighs_by_its_odds():
    table = risks_of([0.1, 0.2, 0.6, 0.9], [0, 1, 0, 1]).threshold_table([0.2, 0, 1])
    assert table[["tp", "fp", "fn", "tn"]].to_numpy().tolist() == [
        [1, 1, 1, 1],
        [2, 2, 0, 0],
        [0, 0, 2, 2],
    ]
    assert_allclose(table["net_benefit"], [(1 - 0.25) / 4, 0.5, np.nan])
    assert np.isnan(table.loc[1, "ppv"])


@pytest.mark.parametrize("kind", ["freq_weights", "weights"])
def test_counts_are_repeated_rows(kind):
    repeated = VOTERS.loc[VOTERS.index.repeat(VOTERS["copies"])]
    fit, other = (
        fr.probit(VOTE, VOTERS, **{kind: "copies"}).fit(cov_type="nonrobust"),
        fr.probit(VOTE, repeated).fit(),
    )
    assert_allclose(answers(fit), answers(other), 1e-6)
    assert_allclose(answers(fit, data=VOTERS[:300]), answers(other, data=repeated.loc[:299]), 1e-6)
    held_out = (
        f.cross_validate(d["fold"].to_numpy()) for f, d in ((fit, VOTERS), (other, repeated))
    )
    assert_allclose(*map(answers, held_out), 1e-6)


def test_copies_that_are_shared_among_folds_are_each_counted_once():
    found = fr.logit(VOTE, VOTERS, freq_weights="copies").fit().cross_validate(3).threshold_table(0)
    assert found.loc[0, "tp"] == VOTERS["copies"] @ VOTERS["vote"]
    assert found.loc[0, "fp"] == VOTERS["copies"] @ (1 - VOTERS["vote"])


@pytest.mark.parametrize("event", [0, 1])
def test_trials_are_single_rows(event):
    cells = VOTERS.groupby(["selfLR", "educ"])["vote"].agg(yes="sum", n="size").reset_index()
    single = answers(fr.probit("vote ~ selfLR + educ", VOTERS, event=event).fit())
    counted = fr.probit("cbind(yes, n - yes) ~ selfLR + educ", cells, event=event).fit()
    shares = fr.probit("I(yes / n) ~ selfLR + educ", cells, weights="n", event=event).fit()
    assert_allclose([answers(counted), answers(shares)], [single, single], 1e-6)


def test_the_other_event_mirrors_the_answers():
    one, zero = (fr.probit(VOTE, VOTERS, event=event).fit() for event in (1, 0))
    mirrored = zero.threshold_table(0.7)[["specificity", "sensitivity", "npv", "ppv"]]
    assert_allclose(one.threshold_table(0.3).iloc[:, :4], mirrored)
    assert_allclose(one.auc_interval(), zero.auc_interval())
    assert_allclose(one.calibration()["estimate"], zero.calibration()["estimate"] * [-1, 1], 1e-6)


def test_two_classes_of_a_multinomial_are_a_logit():
    fits = (model(VOTE, VOTERS[::2]).fit() for model in (fr.logit, fr.mnlogit))
    assert_allclose(*(answers(fit, data=VOTERS) for fit in fits), 1e-6)


def test_weights_that_are_no_counts_have_rates_but_no_errors():
    people = fr.datasets.load("nhanes").dropna().assign(weight=lambda d: d["weight"].round())
    model = fr.logit(FORMULAS["nhanes"], people, weights="weight")
    fit = model.fit(cov_type="survey")
    assert fit.threshold_table(0.1).loc[0.1, "tp"] == fit.pred_table(0.1).iloc[1, 1]
    halves = fr.lda(VOTE, VOTERS, weights=VOTERS["copies"] / 2).fit()
    for judged in (halves, halves.cross_validate(2)):
        for method in (judged.auc_interval, judged.calibration):
            with pytest.raises(fr.DataError, match="not counts"):
                method()


def test_an_auc_of_folds_of_one_row_has_no_interval():
    fit = fr.logit(VOTE, VOTERS[::20]).fit(method="firth")
    with pytest.raises(fr.DataError, match=r"cross_validate\(cv=10\)"):
        fit.cross_validate("loo").auc_interval()
    assert 0 < np.ptp(fit.cross_validate(cv=10).auc_interval()) < 0.5


def test_a_cross_validation_judges_its_held_out_risks_and_repeats_add_no_rows():
    fit = fr.logit(VOTE, VOTERS).fit()
    once, thrice = fit.cross_validate(), fit.cross_validate(repeats=3)
    assert_allclose(answers(once), answers(pickle.loads(pickle.dumps(once))))
    assert_allclose(
        once.auc_interval(), risks_of(once.predictions, VOTERS["vote"]).auc_interval(0.05)
    )
    assert_allclose(thrice.threshold_table().iloc[:, -4:].sum(axis=1), len(VOTERS))
    assert_allclose(np.diff(thrice.auc_interval()), np.diff(once.auc_interval()), 0.03)


def test_a_cross_validation_without_risks_says_why():
    with pytest.raises(fr.FormregError, match="needs the held-out risks of two classes"):
        fr.ols(VOTE, VOTERS).fit().cross_validate().auc_interval()


def test_chunks_give_the_same_answers(tmp_path):
    for part in range(3):
        VOTERS[part::3].to_parquet(tmp_path / f"{part}.parquet")
    fit = fr.probit(VOTE, VOTERS).fit()
    assert_allclose(answers(fit, data=tmp_path), answers(fit), 1e-9)


def test_risks_that_cannot_be_calibrated_say_why():
    with pytest.warns(fr.DataWarning, match="no slope"):
        line = risks_of([0.2, 0.2, 0.2, 0.2], [0, 1, 0, 1]).calibration(0.05)
    assert_allclose(line["estimate"], [np.log(4), np.nan])
    with pytest.raises(fr.DataError, match="probability is 0"):
        risks_of([0.0, 0.2, 0.5, 0.6], [1, 0, 1, 0]).calibration(0.05)
    with pytest.raises(fr.DataError, match="two events"):
        risks_of([0.1, 0.2, 0.5], [1, 0, 0]).auc_interval(0.05)


def test_risks_that_are_far_off_still_calibrate():
    line = risks_of([1e-30, 1e-30, 1e-20, 1e-20, 1e-20], [0, 1, 0, 1, 1]).calibration(0.05)
    assert_allclose(line["estimate"], [np.log(1e25 * 1.5**0.5), np.log(2) / np.log(1e10)], 1e-5)


@pytest.mark.parametrize("thresholds", [[], [1.5], "0.5", [np.nan]])
def test_bad_thresholds_are_refused(thresholds):
    with pytest.raises(fr.FormregError, match="thresholds"):
        risks_of([0.1, 0.2], [0, 1]).threshold_table(thresholds)


@pytest.mark.parametrize("event", ["female", "male"])
def test_repeated_predictions_are_refused_with_advice_that_works(event):
    birds = fr.datasets.load("penguins").dropna()
    fit = fr.logit("sex ~ bill_depth_mm", birds, event=event).fit()
    predictions = fit.cross_validate(repeats=2).predictions
    with pytest.raises(fr.DataError, match=r"predicted has 666\..*predictions\.loc\[0\]"):
        fr.metrics.validation_table(birds["sex"], predictions)
    table = fr.metrics.validation_table(birds["sex"], predictions.loc[0])
    assert_allclose(table["estimate"][0], roc_auc_score(birds["sex"] == event, predictions.loc[0]))


@pytest.mark.parametrize("name", ["first", "second"])
@pytest.mark.parametrize("bad", [[1, 2, 3], [1, 2, 3, np.nan], list("abcd"), None, np.eye(4)])
def test_delong_s_errors_name_the_score(name, bad):
    scores = {"first": [1, 3, 2, 4], "second": [1, 3, 2, 4]} | {name: bad}
    with pytest.raises(fr.DataError, match=name) as caught:
        fr.metrics.delong_test([0, 0, 1, 1], **scores)
    assert "predicted" not in str(caught.value)
