"""Penalised Cox models, against glmnet and the conditions for an optimum."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formreg as fr

R = json.loads(Path(__file__).with_name("cox_answers.json").read_text(encoding="utf-8"))
LUNG = pd.DataFrame(R["data"])
TERMS = "age + sex + ph_ecog + ph_karno + wt_loss"
PLAIN, LATE = f"Surv(time, status) ~ {TERMS}", f"Surv(start, time, status) ~ {TERMS} + strata(g)"
SEARCH = {"alphas": R["alphas"], "cv": "fold"}
CASES = {
    "lasso": (fr.lasso, PLAIN, {}),
    "ridge": (fr.ridge, PLAIN, {}),
    "unscaled": (fr.lasso, PLAIN, {"standardize": False}),
    "everything": (fr.elastic_net, LATE, {"weights": "w", "offset": "o"}),
}


def lasso(formula=PLAIN, data=LUNG, **options):
    return fr.lasso(formula, data, family="cox", **options)


def gradient(fit, data):
    """That of the mean loss in the coefficients of the standardised columns, event by event."""
    x = fit.design_matrix().to_numpy()
    risks, x = np.exp(x @ fit.params.to_numpy()), x / x.std(axis=0)
    times, events = data["time"].to_numpy(), data["status"].to_numpy() > 0
    starts = np.asarray(data.get("entry", -1))
    shares = ((starts < times[events, None]) & (times >= times[events, None])) * risks
    return (shares / shares.sum(axis=1, keepdims=True) @ x - x[events]).sum(axis=0) / len(x)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("age", ["age", "center(age)"], ids=["one design", "one for each fold"])
def test_the_path_and_its_held_out_losses_are_those_of_glmnet(case, age):
    (model, formula, options), answer = CASES[case], R["answers"][case]
    fit = model(formula.replace("age", age), LUNG, family="cox", **options).fit(**SEARCH)
    assert_allclose(fit.path, answer["path"], atol=1e-6)
    assert_allclose(fit.cv_results["loss"], answer["loss"], 1e-6)
    assert_allclose(fit.cv_results["std_error"], answer["std_error"], 1e-5)


def test_the_default_path_starts_where_glmnet_does():
    assert_allclose(lasso().fit(cv=2).path.index[0], R["top"], 1e-8)


@pytest.mark.parametrize(("l1_ratio", "alpha"), [(1, 0.02), (1, 0.001), (0.5, 0.02), (0, 0.02)])
def test_more_columns_than_rows_reach_the_optimum(l1_ratio, alpha):
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(50, 200))).add_prefix("x")
    data["time"] = random.exponential(np.exp(data["x1"] - data["x2"]))
    data["status"] = random.random(50) < 0.7
    data["entry"] = data["time"] * random.random(50) * 0.8
    model = lasso("Surv(entry, time, status) ~ .", data, l1_ratio=l1_ratio, unpenalized=["x0"])
    fit = model.fit(alpha=alpha)
    w, slopes = (fit.params * fit.design_matrix().std(ddof=0)).to_numpy(), gradient(fit, data)
    total = (slopes + alpha * ((1 - l1_ratio) * w + l1_ratio * np.sign(w)))[1:]
    assert abs(slopes[0]) < 1e-9 and np.count_nonzero(w) > 10
    assert (np.abs(total) <= alpha * l1_ratio * (w[1:] == 0) + 1e-9).all()


def test_a_grouped_term_enters_whole():
    model = lasso("Surv(time, status) ~ C(ph_ecog) + C(g) + sex", group_terms=True)
    fit = model.fit(alpha=0.08)
    x = fit.design_matrix()
    slopes = gradient(fit, LUNG) * x.std(ddof=0)
    for term in ("ph_ecog", "C(g)", "sex"):
        own = slopes.filter(like=term)
        squares = own @ np.linalg.solve(x[own.index].cov(ddof=0), own)
        assert fit.params[own.index].all()
        assert_allclose(squares / len(own), 0.08**2)


def test_with_no_penalty_it_is_coxph():
    options = {"weights": "w", "offset": "o"}
    fit = lasso(LATE, **options).fit(alpha=0)
    plain = fr.coxph(LATE, LUNG, **options).fit(ties="breslow")
    assert_allclose(fit.params, plain.params, 1e-7)
    assert_allclose(fit.resid, plain.resid, atol=1e-7)
    assert_allclose(fit.metrics, plain.metrics)
    assert fit.concordance == pytest.approx(plain.concordance)
    for asked in ({}, {"times": [10, 40]}, {"times": 30, "which": "risk"}):
        assert_allclose(fit.predict(LUNG, **asked), plain.predict(LUNG, **asked), 1e-6)


def test_a_column_that_the_baselines_hold_has_a_coefficient_of_zero():
    data = LUNG.assign(same=0.1, of_stratum=LUNG["g"] / 3)
    fit = lasso(f"{LATE} + same + of_stratum", data, unpenalized=["of_stratum"]).fit(alpha=0.03)
    assert_allclose(fit.params, [*lasso(LATE).fit(alpha=0.03).params, 0, 0], atol=1e-9)


@pytest.mark.parametrize("cv", ["fold", "loo"])
def test_frequency_weights_are_copies(cv):
    data = LUNG[:14].assign(n=np.arange(14) % 2 + 1)
    formula, search = "Surv(time, status) ~ age + sex", {"alphas": [0.2, 0.05], "cv": cv}
    fit = lasso(formula, data, freq_weights="n").fit(**search)
    copies = lasso(formula, data.loc[data.index.repeat(data["n"])]).fit(**search)
    assert_allclose(fit.cv_results["loss"], copies.cv_results["loss"], 1e-6)


def test_a_saved_fit_predicts_the_same(tmp_path):
    data = LUNG.assign(status=LUNG["status"].map({0: "alive", 1: "dead"}))
    fit = lasso(LATE, data, event="dead").fit(**SEARCH)
    fit.save(tmp_path / "fit.json")
    loaded = fr.load(tmp_path / "fit.json")
    assert loaded.predict(data, times=[20]).equals(fit.predict(times=[20]))
    assert str(loaded.summary()) == str(fit.summary()) and loaded.concordance == fit.concordance


def test_what_cannot_be_fitted_is_named():
    with pytest.raises(fr.DataError, match="penalised Cox model"):
        lasso(data=lambda: iter([LUNG[:100], LUNG[100:]])).fit()
    with pytest.raises(fr.DataError, match="no event"):
        lasso(data=LUNG.assign(status=0)).fit()
    with pytest.raises(fr.DataError, match=r"fold 1 .* None of the rows has the event"):
        lasso(data=LUNG.assign(status=LUNG["fold"] == 1)).fit(**SEARCH)
    with pytest.raises(fr.FormulaError, match="order of the events"):
        lasso('Surv(start, time, type="interval2") ~ age')


def test_an_unpenalised_level_with_no_events_is_separation():
    data = LUNG.assign(spared=(LUNG["status"] == 0) & (LUNG["g"] == 0))
    with pytest.warns(fr.SeparationWarning):
        lasso(f"{PLAIN} + spared", data, unpenalized=["spared"]).fit(alpha=0.05)
