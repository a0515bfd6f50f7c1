"""The sandwiches of rlm and quantreg, against the stored answers of sandwich_answers.R."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formreg as fr

R = json.loads((Path(__file__).parent / "sandwich_answers.json").read_text())
GUNS = fr.datasets.load("guns").assign(w=lambda data: 1 + (data.index + 1) % 3)
FORMULA = "np.log(violent) ~ np.log(income) + np.log(prisoners) + law"
KINDS = {
    "HC0": {"cov_type": "HC0"},
    "HC1": {"cov_type": "HC1"},
    "CR1": {"cov_type": "CR1", "groups": "state"},
    "two_way": {"cov_type": "CR1", "groups": ["state", "year"]},
    "HAC": {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}},
    "kraay": {"cov_type": "driscoll-kraay", "cov_kwds": {"time": "year", "maxlags": 2}},
}
each_model = pytest.mark.parametrize("model", [fr.rlm, fr.quantreg])
pytestmark = pytest.mark.filterwarnings("ignore:The minimum at")


def noise(rows=300, seed=0):
    x, y = np.random.default_rng(seed).normal(size=(2, rows))
    return pd.DataFrame({"x": x, "y": y, "row": np.arange(rows), "g": np.arange(rows) // 30})


@pytest.mark.parametrize("name", KINDS)
def test_rlm_is_as_sandwich(name):
    fit = fr.rlm(FORMULA, GUNS).fit(tol=1e-12, **KINDS[name])
    assert_allclose(fit.cov_params(), R["rlm"][name], 1e-6)


@pytest.mark.parametrize("case", R["quantreg"], ids=lambda case: str(case["q"]))
def test_quantreg_has_the_bread_of_rq(case):
    model = fr.quantreg(FORMULA, GUNS, weights="w" if case["weighted"] else None)
    for name in ("HC0", "CR1"):
        fit = model.fit(case["q"], **KINDS[name])
        assert_allclose(fit.cov_params(), case[name], 1e-6)
    later = model.fit(case["q"], vcov="iid").get_robustcov_results(**KINDS["CR1"])
    assert_allclose(later.bse, fit.bse, 1e-9)
    if case["bootstrap"]:
        assert_allclose(fit.bse, case["bootstrap"], 0.35)


def test_the_weights_of_rlm_scale_its_rows():
    data = noise().assign(w=lambda data: 1 + data["row"] % 4)
    scaled = data.assign(**{c: data[c] * data["w"] ** 0.5 for c in "xy"}, one=data["w"] ** 0.5)
    options = {"cov_type": "CR3", "groups": "g"}
    fit = fr.rlm("y ~ x", data, M="bisquare", weights="w").fit(**options)
    assert_allclose(
        fit.bse, fr.rlm("y ~ 0 + one + x", scaled, M="bisquare").fit(**options).bse, 1e-6
    )


@each_model
@pytest.mark.parametrize("options", [{"cov_type": "HC1"}, {"cov_type": "cluster", "groups": "g"}])
def test_the_source_the_units_and_repeated_rows_change_nothing(model, options):
    data = noise().assign(w=lambda data: 1 + data["row"] % 4)
    repeated = data.loc[data.index.repeat(data["w"])].reset_index(drop=True)
    moved = repeated.assign(x=repeated["x"] + 1e4, y=(repeated["y"] + 1e3) * 1e3)
    expected = model("y ~ x", repeated).fit(**options).bse["x"]
    for other, unit in (
        (model("y ~ x", data, freq_weights="w"), 1),
        (model("y ~ x", lambda: (repeated[at::3] for at in range(3))), 1),
        (model("y ~ x", moved), 1e3),
    ):
        assert other.fit(**options).bse["x"] == pytest.approx(unit * expected, 1e-5)


@each_model
def test_few_clusters_are_corrected_and_all_that_follows_uses_the_errors(model, tmp_path):
    model = model("y ~ x + d", noise(180).assign(d=lambda data: data["g"] % 2))
    usual, fit = model.fit(), model.fit(cov_type="cluster", groups="g")
    assert fit.cov_type == "CR3" and "6 groups" in str(fit.summary())
    assert "clustered by g" in str(fr.summary_col([usual, fit]))
    assert_allclose(usual.get_robustcov_results("cluster", groups="g").pvalues, fit.pvalues)
    assert_allclose(fit.get_robustcov_results(None).pvalues, usual.pvalues)
    assert fit.t_test("x = 0").pvalue == pytest.approx(fit.pvalues["x"])
    assert fit.anova().loc["x", "PR(>F)"] == pytest.approx(fit.pvalues["x"])
    assert fit.marginal_effects()["std_error"].iloc[0] == pytest.approx(fit.bse["x"])
    fit.save(tmp_path / "fit.json")
    for copy in (fr.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert_allclose(copy.conf_int(), fit.conf_int())
    assert np.isfinite(fit.bootstrap(lambda fit: fit.bse[["x"]], reps=20).bse).all()


@each_model
def test_what_rests_on_one_cluster_is_withheld(model):
    with pytest.warns(fr.DataWarning, match="rests on one cluster"):
        fit = model("y ~ x + I(1 * (g == 3))", noise()).fit(cov_type="CR1", groups="g")
    assert list(fit.bse.isna()) == [False, False, True]


@each_model
def test_what_has_no_meaning_is_refused(model):
    for kind in ("HC2", "HC3", "pearson"):
        with pytest.raises(fr.FormregError, match=f"no {kind} covariance"):
            model("y ~ x", noise()).fit(cov_type=kind)
    with pytest.raises(fr.FormregError, match="no CR2 covariance"):
        model("y ~ x", noise()).fit().get_robustcov_results("CR2", groups="g")
    own = {"cov": "H2"} if model is fr.rlm else {"vcov": "iid"}
    with pytest.raises(fr.FormregError, match="takes the place of"):
        model("y ~ x", noise()).fit(cov_type="HC1", **own)


def test_a_sandwich_does_not_bring_back_errors_that_the_fit_cannot_have():
    with pytest.warns(fr.ConvergenceWarning):
        assert fr.rlm("y ~ x", noise()).fit(maxiter=2, cov_type="HC1").bse.isna().all()
    for model in (fr.rlm, fr.quantreg):
        with pytest.warns(fr.DataWarning):
            exact = model("y ~ x", noise().assign(y=lambda data: 2 * data["x"])).fit(cov_type="HC1")
        assert exact.bse.isna().all()


def test_the_default_of_quantreg_allows_for_a_rare_dummy():
    model = fr.quantreg("y ~ x + I(1 * (row < 6))", noise())
    default, named = model.fit(), model.fit(vcov="nid")
    assert "kernel" in str(default.summary()) and "kernel" not in str(named.summary())
    assert default.bse.iloc[2] > named.bse.iloc[2]
    assert_allclose(default.bse[:2], named.bse[:2], 0.02)
    for options in ({}, {"cov_type": "HC1"}):
        with pytest.warns(fr.DataWarning, match="row < 6.*is NaN"):
            assert list(model.fit(0.8, **options).bse.isna()) == [False, False, True]


@pytest.mark.parametrize("options", [{}, KINDS["HC0"], KINDS["CR1"]])
def test_an_upper_quantile_has_the_errors_of_the_negated_response_s_lower_one(options):
    upper = fr.quantreg("violent ~ income + law", GUNS).fit(q=0.93, **options)
    lower = fr.quantreg("I(-violent) ~ income + law", GUNS).fit(q=0.07, **options)
    assert_allclose(upper.bse, lower.bse, rtol=1e-6)


def test_a_far_tail_of_a_small_sample_has_capped_densities():
    model = fr.quantreg("y ~ x", noise(60))
    fit, plain = model.fit(q=0.9), model.fit(q=0.9, vcov="nid")
    assert fit.bse["x"] > plain.bse["x"] and "capped" in str(fit.summary())
