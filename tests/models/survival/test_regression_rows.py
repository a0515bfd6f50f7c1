"""The same rows give the same answers, however they are counted, read, resampled or stored."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from cohorts import INFERT, LUNG, NEW
from numpy.testing import assert_allclose
from sources import CHUNKED

import formreg as fr

DATA = LUNG.assign(cause=LUNG["died"] * (1 + LUNG["age"] % 2), n=LUNG["age"] % 3)
MODELS = {
    "coxph": partial(fr.coxph, "Surv(entry, months, died) ~ age + grade + strata(sex)"),
    "finegray": partial(fr.finegray, "Surv(months, cause) ~ age + sex", event=1, censored=0),
    "survreg": partial(fr.survreg, "Surv(entry, months, died) ~ age + sex"),
    "intervals": partial(fr.survreg, "Surv(low, high, type='interval2') ~ age + sex"),
}
FRAILTY = {"frailty": partial(fr.coxph, "Surv(months, died) ~ age + sex + (1 | grade)")}
MATCHED = "case ~ spontaneous + induced + strata(set)"


def check_same(fit, other, rtol=1e-6):
    def answers(own):
        curves = own.get_prediction(NEW, times=[3, 12]).summary_frame()
        effects = own.marginal_effects(times=12)[["estimate", "std_error"]]
        return np.r_[own.params, own.bse, own.llf, own.nobs, np.ravel(curves), np.ravel(effects)]

    assert_allclose(answers(fit), answers(other), rtol, equal_nan=False)


def repeated(data):
    return data.loc[data.index.repeat(data["n"])].reset_index(drop=True)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("name", MODELS)
def test_frequency_weights_are_repeated_rows(name, weights):
    model = partial(MODELS[name], weights=weights)
    fit, other = model(DATA, freq_weights="n").fit(), model(repeated(DATA)).fit()
    check_same(fit, other)
    assert_allclose(fit.metrics, other.metrics, 1e-7)
    if name == "coxph":
        assert_allclose(fit.diagnostics()["statistic"], other.diagnostics()["statistic"], 1e-6)


@pytest.mark.parametrize("options", [{}, {"cov_type": "CR1"}])
def test_frequency_weights_are_repeated_members_of_a_set(options):
    data = INFERT.assign(n=1 + np.arange(len(INFERT)) % 2)
    fit = fr.clogit(MATCHED, data, freq_weights="n").fit(**options)
    other = fr.clogit(MATCHED, repeated(data)).fit(**options)
    for member in ("params", "bse", "llf", "llnull", "metrics"):
        assert_allclose(getattr(fit, member), getattr(other, member), 1e-7)


@pytest.mark.parametrize("source", ["folder", "function", "dask"])
@pytest.mark.parametrize("name", MODELS)
def test_chunked_sources(name, source, tmp_path):
    """The rows are sorted, so that some chunks lack a stratum, a level or any event."""
    data = DATA.sort_values(["sex", "died", "grade"])
    options = {"cov_type": "CR1", "groups": "centre"} if source == "function" else {}
    fit = MODELS[name](CHUNKED[source](data, tmp_path)).fit(**options)
    other = MODELS[name](DATA).fit(**options)
    check_same(fit, other)
    if name == "coxph":
        assert_allclose(fit.diagnostics()["statistic"], other.diagnostics()["statistic"], 1e-6)


def test_matched_sets_must_be_in_memory(tmp_path):
    with pytest.raises(fr.DataError, match="in memory"):
        fr.clogit(MATCHED, CHUNKED["function"](INFERT, tmp_path)).fit()


@pytest.mark.parametrize("name", MODELS | FRAILTY)
def test_a_saved_model_predicts_and_holds_no_row(name, tmp_path):
    """The last row at risk would be its risk set's mean, so its age is marked."""
    data = DATA.assign(age=DATA["age"].mask(DATA["days"] == DATA["days"].max(), 61.23456))
    fit = (MODELS | FRAILTY)[name](data).fit()
    fit.save(path := tmp_path / "model.json")
    assert "23456" not in path.read_text()
    assert len(path.read_text()) < 12_000
    loaded = fr.load(path)
    pd.testing.assert_frame_equal(
        loaded.predict(NEW, times=[3, 12]), fit.predict(NEW, times=[3, 12])
    )
    assert str(loaded.summary()) == str(fit.summary())


def test_cross_validation_scores_each_fold_by_the_others():
    data, model = DATA.assign(fold=DATA["age"] % 2), MODELS["coxph"]
    folds = model(data).fit().cross_validate(cv=2, groups="fold").folds
    expected = []
    for fold in (0, 1):
        own = data[data["fold"] == fold]
        linear = model(data[data["fold"] != fold]).fit().predict(own, which="linear")
        held = fr.coxph("Surv(entry, months, died) ~ strata(sex)", own, offset=linear).fit()
        expected.append(-2 * held.llf / own["died"].sum())
    assert_allclose(sorted(folds["partial_deviance"]), sorted(expected), 1e-8)


def test_the_bootstrap_of_a_chance_agrees_with_its_error():
    fit = MODELS["coxph"](DATA).fit()
    drawn = fit.bootstrap(lambda own: own.predict(NEW, times=12).iloc[:, 0], reps=60)
    assert_allclose(drawn.bse, fit.get_prediction(NEW, times=12).se.iloc[:, 0], 0.3)


@pytest.mark.parametrize("sets", ["set", "a, b"])
def test_resamples_and_folds_keep_the_sets_whole(sets):
    """With no terms, each whole set of three adds log 3 to the loss, and one of two log 2."""
    data = INFERT.assign(a=INFERT["set"] // 9, b=INFERT["set"] % 9)
    data = data[data.groupby("set")["case"].transform("size") == 3]
    fit = fr.clogit(f"case ~ spontaneous + strata({sets})", data).fit()
    assert_allclose(fit.bootstrap(lambda own: own.llnull, reps=5).draws, -82 * np.log(3), 1e-10)
    empty = fr.clogit(f"case ~ strata({sets})", data).fit()
    assert_allclose(empty.cross_validate().folds["partial_deviance"], 2 * np.log(3), 1e-10)


@pytest.mark.parametrize(
    "ask",
    [
        lambda model: model.fit(cov_type="cluster", groups="g"),
        lambda model: model.fit(cov_type="CR1", groups=["set", "g"]),
        lambda model: model.fit().get_robustcov_results("cluster", groups="g"),
        lambda model: model.fit().bootstrap(reps=5, groups="g"),
        lambda model: model.fit().cross_validate(groups="g"),
    ],
)
def test_groups_that_split_a_set_are_refused(ask):
    with pytest.raises(fr.DataError, match="split a matched set"):
        ask(fr.clogit(MATCHED, INFERT.assign(g=np.arange(len(INFERT)) % 20)))
