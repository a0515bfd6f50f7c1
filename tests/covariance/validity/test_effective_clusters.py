"""What cov_type="cluster" chooses, against the named kinds and formulas written out."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from covariance_cases import FIRMS, MODELS, WITHOUT_LEVERAGE, close
from scipy import stats

import formreg as fr
from formreg.covariance.validity import few_clusters

BEFORE = [f"t::{t}:d" for t in range(7)]


def states(treated, seed=0, count=50, periods=12):
    g, t = np.divmod(np.arange(count * periods), periods)
    x, y = np.random.default_rng(seed).normal(size=(2, len(g)))
    return pd.DataFrame({"g": g, "t": t, "d": 1 * (g < treated), "x": x, "y": y})


def study(data, cov_type="cluster"):
    return fr.feols("y ~ i(t, d, ref=7) | g + t", data).fit(cov_type=cov_type, groups="g")


def chunks(data):
    return lambda: (data.iloc[at : at + 70] for at in range(0, len(data), 70))


@pytest.mark.parametrize("model", ["ols", "logit"])
def test_fifty_balanced_clusters_keep_the_numbers_of_statsmodels(model):
    data = states(25).assign(y=lambda d: 1 * (d["y"] > 0))
    fit = getattr(fr, model)("y ~ d + x + t", data).fit(cov_type="cluster", groups="g")
    usual = getattr(fr, model)("y ~ d + x + t", data).fit(cov_type="CR1", groups="g")
    pd.testing.assert_frame_equal(fit.tidy(), usual.tidy(), check_exact=True)
    pd.testing.assert_frame_equal(fit.glance(), usual.glance(), check_exact=True)
    assert fit.cov_type == "cluster" and "usual" not in str(fit.summary())
    if model == "ols":
        peer = smf.ols("y ~ d + x + t", data).fit(cov_type="cluster", cov_kwds={"groups": data.g})
        close(fit.bse, peer.bse, 1e-10)


@pytest.mark.parametrize("name", ["ols", "weighted", "logit", "poisson", "gamma", "probit"])
def test_few_clusters_get_cr2_and_every_table_says_so(name):
    model = MODELS[name](FIRMS)
    fit, named = (model.fit(cov_type=kind, groups="firm") for kind in ("cluster", "CR2"))
    assert fit.cov_type == "CR2"
    pd.testing.assert_frame_equal(fit.tidy(), named.tidy(), check_exact=True)
    tables = [fit.summary(), fr.summary_col(fit), fr.table(fit.tidy()), fr.table(fit.anova())]
    for table in [*tables, fr.table(fit.marginal_effects())]:
        assert 'cov_type="CR1"' in str(table)
    assert 'cov_type="CR1"' not in str(named.summary())


def test_least_squares_gets_the_same_cr2_from_chunks():
    fit, named = MODELS["ols"](chunks(FIRMS)), MODELS["ols"](FIRMS)
    fit, named = (m.fit(cov_type="cluster", groups="firm") for m in (fit, named))
    close(fit.tidy().iloc[:, 1:], named.tidy().iloc[:, 1:], 1e-9)


@pytest.mark.parametrize("name", ["weighted", "logit", "poisson"])
def test_where_cr2_needs_the_rows_chunks_get_cr3_with_fewer_degrees_of_freedom(name):
    fit = MODELS[name](chunks(FIRMS)).fit(cov_type="cluster", groups="firm")
    close(fit.bse, MODELS[name](FIRMS).fit(cov_type="CR3", groups="firm").bse)
    assert fit.cov_type == "CR3" and fit.tidy()["df"].between(1, 10).all()


@pytest.mark.parametrize("name", WITHOUT_LEVERAGE)
def test_other_models_get_the_jackknife_of_their_clusters(name):
    data = states(0, count=12, periods=200).rename(columns={"x": "capital"})
    data["value"] = np.exp(data["t"] / 200 + data["g"] % 3 / 5)
    data["size"], data["capital"] = np.digitize(data["y"], [-0.5, 0.5]), np.exp(data["capital"])
    data["count"] = np.random.default_rng(1).negative_binomial(2, 0.4, len(data))
    fit = MODELS[name](data).fit(cov_type="cluster", groups="g")
    changes = [MODELS[name](data[data["g"] != g]).fit().params - fit.params for g in range(12)]
    assert fit.cov_type == "CR3"
    close(fit.bse, np.sqrt(np.square(changes).sum(axis=0)), 0.03)  # one step stands for a refit


def test_two_groupings_get_the_degrees_of_freedom_of_the_poorer():
    model = fr.ols("y ~ d", states(3, periods=40))
    fit = model.fit(cov_type="cluster", groups=["g", "t"])
    assert fit.cov_type == "CR3" and 2 < fit.tidy()["df"].iloc[1] < 2.5
    close(pickle.loads(pickle.dumps(fit)).pvalues, fit.pvalues, 1e-9)


@pytest.mark.parametrize("treated", [5, 45])
def test_five_clusters_cannot_test_seven_restrictions(treated):
    with pytest.raises(fr.DataError, match="too few clusters"):
        study(states(treated)).wald_test(BEFORE)
    assert study(states(treated), "CR1").wald_test(BEFORE).pvalue > 0


def test_a_joint_test_is_corrected_where_single_ones_hold():
    fit, usual = study(states(15)), study(states(15), "CR1")
    close(fit.pvalues, usual.pvalues, 1e-14)
    test, exact = fit.wald_test(BEFORE), study(states(15), "CR2").wald_test(BEFORE)
    assert test.pvalue > usual.wald_test(BEFORE).pvalue and "Hotelling" in repr(test)
    close([test.statistic, test.pvalue], [exact.statistic, exact.pvalue], 0.05)  # two estimators
    assert "Hotelling" in str(fit.summary()) and "Hotelling" in str(fr.table(fit.anova()))
    assert str(pickle.loads(pickle.dumps(fit)).summary()) == str(fit.summary())


def test_the_joint_test_of_balanced_clusters_stays():
    test = study(states(25)).wald_test(BEFORE)
    close(test.pvalue, stats.f.sf(test.statistic, 7, 49), 1e-12)


@pytest.mark.parametrize("treated", [4, 600])
def test_few_treated_clusters_are_found_among_many_rows(treated):
    model = fr.ols("y ~ d + x", states(treated, count=1200, periods=60))
    fit = model.fit(cov_type="cluster", groups="g")
    assert fit.cov_type == ("CR2" if treated == 4 else "cluster")


def test_a_fit_too_large_to_correct_withholds_only_what_rests_on_few(monkeypatch):
    monkeypatch.setattr(few_clusters, "MOST_CLUSTERS", 100)
    model = fr.ols("y ~ d + x", states(4, count=200))
    with pytest.warns(fr.DataWarning, match="of 'd' is NaN. Too few clusters"):
        fit = model.fit(cov_type="cluster", groups="g")
    close(fit.bse, model.fit(cov_type="CR1", groups="g").bse * [1, np.nan, 1])


def matrices_in(path):
    """Each square matrix of a file's degrees of freedom, in terms of the design's columns."""
    covariance = json.loads(path.read_text())["covariance"]
    parts = [covariance["root"], *covariance["satterthwaite"].values()]
    root, *stacks = (np.reshape(p["values"], p["shape"]) for p in parts if isinstance(p, dict))
    inverse = np.linalg.inv(root)
    return [inverse.T @ m @ inverse for stack in stacks if stack.ndim == 3 for m in stack]


def test_a_saved_fit_keeps_its_tests_but_no_cluster_of_its_own(tmp_path):
    data = states(0, count=40, periods=1)
    fit = fr.ols("y ~ x + g", data).fit(cov_type="CR2", groups="g")
    fit.save(tmp_path / "fit.json")
    found = [m[0, 1] / m[0, 0] for m in matrices_in(tmp_path / "fit.json") if m[0, 0]]
    assert found and not np.isclose(np.c_[found], data["x"].to_numpy(), rtol=1e-4).any()
    loaded = fr.load(tmp_path / "fit.json")
    close(loaded.t_test("x = 3 * g").pvalue, fit.t_test("x = 3 * g").pvalue, 1e-9)
    close(loaded.f_pvalue, fit.f_pvalue, 1e-9)


def test_few_small_clusters_are_saved_as_their_degrees_of_freedom_alone(tmp_path):
    fit = fr.ols("y ~ x + g", states(0, count=9, periods=2)).fit(cov_type="CR2", groups="g")
    fit.save(tmp_path / "fit.json")
    loaded = fr.load(tmp_path / "fit.json")
    assert matrices_in(tmp_path / "fit.json") == []
    close(loaded.pvalues, fit.pvalues, 1e-12)
    assert 1 <= loaded.t_test("x = g").df_denom <= fit.t_test("x = g").df_denom
